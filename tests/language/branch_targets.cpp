// Looks at its own code for `endbr64` and `notrack`. Exits with 0, or with the number of the line whose check failed.
#include <cstdlib>
#include <cstring>
#include <unwind.h>

#define CHECK(condition) if (!(condition)) std::exit(__LINE__)

static bool is_marked(const void *volatile code) { return std::memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0; }

static __attribute__((noinline, returns_twice)) bool returns_to_mark() { return is_marked(__builtin_return_address(0)); }

// The call is `notrack call *` and a register or a short address.
static __attribute__((noinline, nocf_check)) bool is_untracked() {
    return memmem(static_cast<char *>(__builtin_return_address(0)) - 9, 9, "\x3e", 1);
}
static __attribute__((nocf_check)) bool (*volatile untracked)() = is_untracked;

volatile int selector = 3, sink;
static __attribute__((noinline)) void dispatch() {
    switch (selector) {
    case 0: sink = 1; case 1: sink = 2; case 2: sink = 3; case 3: sink = 4; case 4: sink = 5; case 5: sink = 6;
    }
}

static bool has_untracked_jump(const unsigned char *code) {
    for (int at = 0; at < 100; at++) {
        int modrm = at + 2 + (code[at + 1] == 0x41);
        if (code[at] == 0x3e && code[modrm - 1] == 0xff && (code[modrm] & 0xf8) == 0xe0) return true;
    }
    return false;
}

// The personality routine sets each landing pad's address through this function.
static int pads;
extern "C" void __real__Unwind_SetIP(_Unwind_Context *, _Unwind_Ptr);
extern "C" void __wrap__Unwind_SetIP(_Unwind_Context *context, _Unwind_Ptr pad) {
    pads += is_marked(reinterpret_cast<void *>(pad));
    __real__Unwind_SetIP(context, pad);
}

int main() {
    CHECK(is_marked(reinterpret_cast<void *>(dispatch)) && !is_marked(reinterpret_cast<void *>(untracked)));
    CHECK(returns_to_mark() && untracked());
    dispatch();
    CHECK(sink == 6 && has_untracked_jump(reinterpret_cast<unsigned char *>(dispatch)));
    try { throw 1; } catch (int) { CHECK(pads == 1); }
    void *volatile labels[] = {&&first, &&second};
    CHECK(is_marked(labels[0]) && is_marked(labels[1]));
    goto *labels[selector & 1];
first:
    return 1;
second:
    return 0;
}
