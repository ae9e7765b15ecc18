// Compiled twice, by us and with PEER by clang, so that each side calls the other's functions and its own.
// Exits with 0, or with the number of the line whose check failed.
#include <stdint.h>
#include <stdlib.h>

#define CHECK(condition) if (!(condition)) exit(__LINE__)
#ifdef PEER
#define OWN(name) peer_##name
#define OTHER(name) our_##name
#else
#define OWN(name) our_##name
#define OTHER(name) peer_##name
#endif
#define DEFINE(convention, result, name, ...) \
    __attribute__((convention)) result OTHER(name)(__VA_ARGS__); \
    __attribute__((convention, noinline)) result OWN(name)(__VA_ARGS__)

// Changes every register that System V lets it change.
void spoil(void);
#ifdef PEER
__attribute__((noinline)) void spoil(void) {
    __asm__ volatile(".irp r,ax,cx,dx,si,di,8,9,10,11\nmov $-1,%%r\\r\n.endr\n"
                     ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\npcmpeqd %%xmm\\n,%%xmm\\n\n.endr" :::
                     "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4",
                     "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}
#endif

#define MIXED long a, double b, int c, float d, long e, double f, char g
#define MIX(convention) DEFINE(convention, double, convention, MIXED) { return spoil(), a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g; }
MIX(ms_abi) MIX(sysv_abi) MIX(preserve_most) MIX(preserve_none)

DEFINE(preserve_most, void, nothing, void) { spoil(); }

typedef struct { long words[3]; } Triple;
DEFINE(ms_abi, Triple, rotate, Triple in) { return (Triple){{in.words[1], in.words[2], in.words[0]}}; }

DEFINE(ms_abi, double, sum, int pairs, ...) {
    __builtin_ms_va_list list;
    __builtin_ms_va_start(list, pairs);
    double total = 0;
    while (pairs--) total += __builtin_va_arg(list, double), total *= __builtin_va_arg(list, int);
    return total;
}

#define WORDS long n, long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l
DEFINE(preserve_none, long, bounce, WORDS) {
#ifdef PEER // clang runs out of registers for an indirect jump.
#define next our_bounce
#else
    static __attribute__((preserve_none)) long (*volatile next)(WORDS) = peer_bounce;
#endif
    if (n == 0) return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k + 12 * l;
    __attribute__((musttail)) return next(n - 1, b, c, d, e, f, g, h, i, j, k, l, a);
}

typedef struct { _Alignas(128) long words[2]; } Aligned;
DEFINE(sysv_abi, long, aligned, long double first, Aligned second) {
    volatile uintptr_t address = (uintptr_t)&second;
    return address % 128 + first + second.words[1];
}

// Enough values live across `condition` to fill all the registers that the caller trusts.
static volatile long one = 1;
#define EACH(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9) step(10) step(11) step(12)
#define LOAD(n) long word##n = one + n; double real##n = one + n;
#define COMPARE(n) && word##n == one + n && real##n == one + n
#define CROWDED(condition) { EACH(LOAD) CHECK((condition) EACH(COMPARE)); }

#define BOTH(...) CROWDED((peer_##__VA_ARGS__)) CROWDED((our_##__VA_ARGS__))

DEFINE(sysv_abi, int, calls, void) {
    BOTH(ms_abi(1, 2, 3, 4, 5, 6, 7) == 140)
    BOTH(sysv_abi(1, 2, 3, 4, 5, 6, 7) == 140)
    BOTH(preserve_most(1, 2, 3, 4, 5, 6, 7) == 140)
    BOTH(preserve_none(1, 2, 3, 4, 5, 6, 7) == 140)
    CROWDED((peer_nothing(), our_nothing(), 1))
    BOTH(rotate((Triple){{1, 2, 3}}).words[1] == 3)
    BOTH(sum(3, 1.5, 2, 2.5, 4, 3.0, 2) == 50)
    BOTH(bounce(1200000, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12) == 650)
    BOTH(aligned(1, (Aligned){{2, 3}}) == 4)
    return 1;
}

#ifdef PEER
int main(void) { CROWDED(peer_calls() && our_calls()) }
#endif
