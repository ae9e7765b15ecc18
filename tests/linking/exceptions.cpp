// Throws through the frames of exceptions.ll, and through frames of its own between them.
#include <cassert>
#include <cstdio>

using Callback = void (*)();
extern "C" {
int catches_in_group(Callback, int *cleanups);
int catches_all(Callback);
bool filters(Callback);
void cleans_up(Callback, int *cleanups);
void never_returns(Callback);
}

static int cleanups, destroyed, countdown;

struct Guard {
    ~Guard() { destroyed++; }
};

template <typename T> static void throws() {
    Guard guard;
    throw T(42);
}

template <typename T> static bool escapes(Callback callback) {
    try {
        callback();
    } catch (T value) {
        return value == 42;
    }
    return false;
}

static void throws_later() {
    if (--countdown == 0) throw 42;
}

int main() {
    assert(catches_in_group([] {}, &cleanups) == 0 && cleanups == 0);
    assert(catches_in_group(throws<int>, &cleanups) == 42 && catches_in_group(throws<long>, &cleanups) == -1);
    assert(escapes<double>([] { catches_in_group(throws<double>, &cleanups); }) && cleanups == 3 && destroyed == 3);

    for (int call : (const int[]){1, 2, 4}) {
        countdown = call;
        assert(catches_all(throws_later) == call);
    }
    countdown = 3;
    assert(escapes<int>([] { catches_all(throws_later); }));

    assert(filters(throws<long>) && escapes<int>([] { filters(throws<int>); }));
    assert(escapes<double>([] { filters(throws<double>); }));

    destroyed = 0;
    Callback nested = [] {
        Guard guard;
        cleans_up([] { never_returns(throws<int>); }, &cleanups);
    };
    int outer = 0;
    assert(catches_in_group(nested, &outer) == 42 && outer == 1 && cleanups == 7 && destroyed == 2);
    std::puts("hello");
}
