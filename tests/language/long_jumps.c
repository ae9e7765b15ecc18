// Exits with 0 if `__builtin_longjmp` comes back with the locals and the callers' registers intact.
static void *buffer[5];
static volatile long one = 1;

#define EACH(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6)
#define LOAD(n) long word##n = one + n;
#define ADD(n) + word##n

static __attribute__((noinline)) long descend(int depth) {
    if (depth == 0) __builtin_longjmp(buffer, 1);
    EACH(LOAD)
    return descend(depth - 1) * one EACH(ADD);
}

static __attribute__((noinline)) long catches(long kept) {
    volatile long jumps = 0;
    char *dynamic = __builtin_alloca(one);
    *dynamic = 5;
    if (__builtin_setjmp(buffer)) jumps++;
    return jumps < 3 ? descend(4) : kept + jumps + *dynamic;
}

int main(void) {
    EACH(LOAD)
    return catches(one * 100) EACH(ADD) != 136;
}
