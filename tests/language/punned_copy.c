// A copy separates accesses of different types, also from a callee that is inlined only into the caller's caller.
#include <string.h>

struct Words { unsigned at[16]; };

#define STIR s = s * 3 ^ s >> 1, s = s * 5 ^ s >> 2, s = s * 7 ^ s >> 3, s = s * 9 ^ s >> 4, s = s * 11 ^ s >> 5
#define STIR_WELL STIR, STIR, STIR, STIR

static unsigned pick(const struct Words *words, int stirs, int index) {
    unsigned s = words->at[index];
    if (stirs) STIR_WELL, STIR_WELL, STIR_WELL;
    return s;
}

unsigned bits(const float *numbers, int stirs, int index) {
    struct Words words;
    memcpy(&words, numbers, sizeof words);
    return pick(&words, stirs, index);
}

unsigned other_caller(const struct Words *words, int stirs, int index) { return pick(words, stirs, index); }

__attribute__((noinline)) int misses_store(float *numbers, float *same, int index) {
    unsigned before = bits(numbers, 0, index);
    *same = 2;
    return before == bits(numbers, 0, index);
}

float numbers[16];

int main(void) { return misses_store(numbers, numbers, 0); }
