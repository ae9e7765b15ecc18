// Ways to call and to leave a function that instrumentation must keep. It prints one number.
#include <csetjmp>
#include <cstdarg>
#include <cstdio>
#include <thread>

#define APART __attribute__((noinline))

struct Guard {
    long &total;
    ~Guard() { total += 1; }
};

APART void fail_at(int limit, long &total) {
    Guard guard{total};
    for (int index = 0;; index++)
        if (index == limit) throw index;
}

APART long catches() {
    long total = 0;
    for (int round = 0; round < 3; round++) {
        try {
            fail_at(round, total);
        } catch (int thrown) {
            total += 10 * thrown;
        }
    }
    return total;
}

APART double variadic(int count, ...) {
    va_list rest;
    va_start(rest, count);
    double total = 0;
    while (count--) total += va_arg(rest, double) + va_arg(rest, int);
    va_end(rest);
    return total;
}

struct Large {
    long words[9];
};

APART Large by_value(Large large, long a, long b, long c, long d, long e, long f, long double g) {
    for (long &word : large.words) word += a + b + c + d + e + f + long(g);
    return large;
}

APART long interpret(const char *code) {
    static void *const labels[] = {&&add, &&twice, &&stop};
    long total = 0;
    goto *labels[*code++ - '0'];
add:
    total += 3;
    goto *labels[*code++ - '0'];
twice:
    total *= 2;
    goto *labels[*code++ - '0'];
stop:
    return total;
}

APART long deep(long left, long total) {
    if (left == 0) return total;
    [[clang::musttail]] return deep(left - 1, total + left);
}

static std::jmp_buf state;

APART void jump_at(int limit) {
    for (int index = 0;; index++)
        if (index == limit) std::longjmp(state, 1);
}

APART long jumps(int size) {
    volatile char room[size];
    volatile long total = 0;
    for (volatile int round = 0; round < size; round = round + 1)
        if (setjmp(state)) room[round] = 5, total = total + room[round];
        else jump_at(round);
    return total;
}

static long chosen() { return 7; }
extern "C" void *resolve() {
    for (volatile int round = 0; round < 2; round = round + 1) {}
    return (void *)chosen;
}
long indirect() __attribute__((ifunc("resolve")));

int main() {
    long total = 0;
    std::thread([&] { total = catches(); }).join();
    total += long(variadic(2, 1.5, 2, 2.5, 3)) + by_value({{1, 2, 3, 4, 5, 6, 7, 8, 9}}, 1, 2, 3, 4, 5, 6, 7).words[8];
    std::printf("%ld\n", total + interpret("01012") + deep(100, 0) + jumps(3) + indirect());
}
