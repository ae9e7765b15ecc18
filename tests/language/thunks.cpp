// Symbols that only pass a call on: a thunk that forwards variadic arguments, and the alias of an ifunc.
#include <cstdarg>
#include <cstdio>
#include <cstring>

struct First {
    long padding = 1;
    virtual ~First() {}
};

struct Logger {
    virtual void log(const char *format, ...) = 0;
};

struct Both : First, Logger {
    char text[64];
    void log(const char *format, ...) override;
};

void Both::log(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
}

__attribute__((target_clones("avx2", "default"))) int twice(int x) { return 2 * x; }

int main(int count, char **) {
    Both both;
    Logger *volatile logger = &both;
    logger->log("%d %g %d %d %d %d %d %g", twice(count), 2.5, 3, 4, 5, 6, 7, 8.5);
    return std::strcmp(both.text, "2 2.5 3 4 5 6 7 8.5") != 0;
}
