// A run-time library for coverage, which prints what it is told between `begin` and `end`.
#include <stdint.h>
#include <stdio.h>

__thread uintptr_t __sancov_lowest_stack = -1;
static int is_on;
static uint32_t *guards, *guards_end;
static uint8_t *counters, *counters_end, *flags, *flags_end;
static const uintptr_t *pcs, *pcs_end;
static unsigned pc_calls, guard_calls, near_pc;

void __sanitizer_cov_trace_pc_guard_init(uint32_t *start, uint32_t *end) { guards = start, guards_end = end; }
void __sanitizer_cov_8bit_counters_init(uint8_t *start, uint8_t *end) { counters = start, counters_end = end; }
void __sanitizer_cov_bool_flag_init(uint8_t *start, uint8_t *end) { flags = start, flags_end = end; }
void __sanitizer_cov_pcs_init(const uintptr_t *start, const uintptr_t *end) { pcs = start, pcs_end = end; }
void __sanitizer_cov_trace_pc(void) { pc_calls++; }

void __sanitizer_cov_trace_pc_guard(uint32_t *guard) {
    ++*guard, guard_calls++;
    near_pc += pcs && (uintptr_t)__builtin_return_address(0) - pcs[2 * (guard - guards)] < 200;
}

#define REPORT(name, parameters, ...) \
    void __sanitizer_cov_##name parameters { if (is_on) printf(#name " " __VA_ARGS__), putchar('\n'); }
#define COMPARES(size, type) \
    REPORT(trace_cmp##size, (type a, type b), "%lu %lu", (long)a, (long)b) \
    REPORT(trace_const_cmp##size, (type a, type b), "%lu %lu", (long)a, (long)b)
#define ACCESSES(size) REPORT(load##size, (void *at), "") REPORT(store##size, (void *at), "")
COMPARES(1, uint8_t) COMPARES(2, uint16_t) COMPARES(4, uint32_t) COMPARES(8, uint64_t)
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
REPORT(trace_switch, (uint64_t x, uint64_t *t), "%lu of %lu in %lu bits: %lu to %lu", x, t[0], t[1], t[2], t[t[0] + 1])
REPORT(trace_div4, (uint32_t by), "%u", by)
REPORT(trace_div8, (uint64_t by), "%lu", by)
REPORT(trace_gep, (uintptr_t index), "%lu", index)
REPORT(trace_pc_indir, (void *callee), "%s", callee == (void *)puts ? "puts" : "other")

void begin(void) { is_on = 1; }

// All kinds of array must tell the same story.
void end(void) {
    long count = guards_end - guards, reached = 0, entries = 0;
    is_on = 0;
    if (!count) return;
    int agree = counters_end - counters == count && flags_end - flags == count && pcs_end - pcs == 2 * count;
    for (long point = 0; agree && point < count; point++) {
        agree = (uint8_t)guards[point] == counters[point] && flags[point] == (guards[point] != 0);
        reached += flags[point], entries += pcs[2 * point + 1];
    }
    agree &= pc_calls == guard_calls && near_pc == guard_calls;
    printf("%s: %ld functions, %ld of %ld points, stack %s\n", agree ? "consistent" : "WRONG", entries, reached, count,
           __sancov_lowest_stack < (uintptr_t)__builtin_frame_address(0) ? "deeper" : "not deeper");
}
