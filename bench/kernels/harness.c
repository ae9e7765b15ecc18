/* harness OURS.so THEIRS.so NAME...: prints for each kernel both checksums, and both best times of one call. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "kernel.h"

enum { N = 2003, ROOM = 16 * N, BATCHES = 150 };
static const double BATCH_SECONDS = 2e-4;

typedef uint64_t kernel(const struct data *);

static _Alignas(64) uint8_t bytes[ROOM], out[8 * ROOM];
static _Alignas(64) char text[ROOM];
static _Alignas(64) int16_t shorts[ROOM];
static _Alignas(64) int32_t ints[ROOM];
static _Alignas(64) float floats[ROOM];
static _Alignas(64) double doubles[ROOM];
static const struct data data = {N, bytes, text, shorts, ints, floats, doubles, out};

static void fill(void) {
    static const char letters[] = "The quick brown fox, na\xc3\xafve as ever,\njumps over 12 lazy dogs.\n";
    uint64_t state = 1;
    for (int i = 0; i < ROOM; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        bytes[i] = state >> 56, shorts[i] = state >> 40, ints[i] = (int32_t)(state >> 32) >> 12;
        text[i] = letters[(state >> 33) % (sizeof letters - 1)];
        doubles[i] = floats[i] = ((int)(state >> 58) - 32) / 16.0f;
    }
}

static uint64_t checksum(kernel *run) {
    memset(out, 0, sizeof out);
    run(&data);
    uint64_t hash = run(&data);
    for (size_t i = 0; i < sizeof out; i++) hash = (hash ^ out[i]) * 1099511628211u;
    return hash;
}

static double seconds_each(kernel *run, int calls) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < calls; i++) run(&data);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) * 1e-9) / calls;
}

int main(int argc, char **argv) {
    fill();
    for (int arg = 3; arg < argc; arg++) {
        char symbol[100];
        snprintf(symbol, sizeof symbol, "run_%s", argv[arg]);
        kernel *sides[2];
        double best[2];
        printf("%s", argv[arg]);
        for (int side = 0; side < 2; side++) {
            void *library = dlopen(argv[1 + side], RTLD_NOW);
            if (!library || !(sides[side] = (kernel *)dlsym(library, symbol))) return fputs(dlerror(), stderr), 1;
            printf(" %llx", (unsigned long long)checksum(sides[side]));
            best[side] = seconds_each(sides[side], 4);
        }
        /* Short batches in turn: drift hits both alike, and some batch escapes every interruption. */
        int calls[2] = {1 + BATCH_SECONDS / best[0], 1 + BATCH_SECONDS / best[1]};
        for (int batch = 0; batch < 2 * BATCHES; batch++) {
            double taken = seconds_each(sides[batch % 2], calls[batch % 2]);
            if (taken < best[batch % 2]) best[batch % 2] = taken;
        }
        printf(" %g %g\n", best[0], best[1]);
    }
    return 0;
}
