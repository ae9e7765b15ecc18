/* What the harness hands to each kernel. `iterators.rs` repeats the layout. */
#include <stddef.h>
#include <stdint.h>

/* Each array has 16 * n random elements. The floating-point ones are sixteenths, so their sums are exact in any order. */
struct data {
    size_t n;
    const uint8_t *bytes;
    const char *text;
    const int16_t *shorts;
    const int32_t *ints;
    const float *floats;
    const double *doubles;
    void *out;
};

#ifdef __cplusplus
#define LINKAGE extern "C"
#else
#define LINKAGE
#endif

/* Keeps a kernel from seeing its arguments, as if it were in a library. */
#define EXPORTED __attribute__((noinline))
/* Defines the entry point of a kernel. Its result and all of `out` are compared. */
#define RUN(name) LINKAGE uint64_t run_##name(const struct data *d)
