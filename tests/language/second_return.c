// Constants in a loop around `setjmp` must be right after a `longjmp` from code with many spills of its own.
#include <setjmp.h>

#define TIMES4(f, n) f(4 * (n)) f(4 * (n) + 1) f(4 * (n) + 2) f(4 * (n) + 3)
#define TIMES16(f, n) TIMES4(f, 4 * (n)) TIMES4(f, 4 * (n) + 1) TIMES4(f, 4 * (n) + 2) TIMES4(f, 4 * (n) + 3)
#define TIMES64(f, n) TIMES16(f, 4 * (n)) TIMES16(f, 4 * (n) + 1) TIMES16(f, 4 * (n) + 2) TIMES16(f, 4 * (n) + 3)
#define TIMES448(f) TIMES64(f, 0) TIMES64(f, 1) TIMES64(f, 2) TIMES64(f, 3) TIMES64(f, 4) TIMES64(f, 5) TIMES64(f, 6)

jmp_buf buffer;
volatile unsigned long cells[1024], sum;
volatile int has_jumped, rounds;
volatile double level;

__attribute__((noinline)) void pause(void) { cells[1023] = 1; }

__attribute__((noinline)) void jump_once(void) {
    if (!has_jumped++) longjmp(buffer, 1);
}

#define MIX(n) sum = (sum != 0x1234567800 + (n) * 77777L) + (sum ^ (0x7654321000 + (n) * 999L)) * 3; if (level < (n) + 0.5) pause();
#define CALL(n) pause(); pause();

__attribute__((noinline)) void run(void) {
    do {
        rounds++;
        if (setjmp(buffer)) pause();
        TIMES4(MIX, 0) TIMES4(MIX, 1) TIMES4(MIX, 2)
    } while (rounds < 3);
    long first[224], second[224];
#define LOAD(n) *((n) < 224 ? &first[(n) % 224] : &second[(n) % 224]) = cells[n] + (n);
#define STORE(n) cells[n] = (n) < 224 ? first[(n) % 224] : second[(n) % 224];
    TIMES448(LOAD) TIMES448(CALL) TIMES448(STORE)
    jump_once();
}

int main(void) {
    run();
    long got = sum;
    sum = 0;
    for (int round = 0; round < 4; round++)
        for (volatile int n = 0; n < 12; n++) { MIX(n) }
    return got != sum;
}
