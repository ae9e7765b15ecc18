// Overruns objects on purpose, a byte further each time, until the protector of their frame notices.
// Exits with 0, or with the number of the line whose check failed.
#include <setjmp.h>
#include <stdlib.h>

#define CHECK(condition) if (!(condition)) exit(__LINE__)

static jmp_buf noticed;
#ifdef GLOBAL_GUARD
unsigned long __stack_chk_guard = 0x0123456789abcdef;
#endif
void __stack_chk_fail(void) { longjmp(noticed, 1); }

static volatile int length;
static __attribute__((noinline)) int flip(void *object) {
    for (int index = 0; index < length; index++) ((volatile char *)object)[index] ^= 1;
    return 0;
}

static int array(void) {
    volatile long before = 1;
    char buffer[32] = {0};
    volatile long after = 2;
    flip(buffer);
    CHECK(before == 1 && after == 2);
    return 0;
}

static int helper(void) { char buffer[32] = {0}; return flip(buffer); }
static int inlines(void) { return helper(); }
static __attribute__((no_stack_protector)) int unprotected_caller(void) { return array(); }

static __attribute__((noinline)) int target(void) { return length < 0; }
static int must_jump(void) {
    char buffer[32] = {0};
    flip(buffer);
    __attribute__((musttail)) return target();
}

static int scalar(void) { long word = 0; return flip(&word); }

// Only padding may lie between the object and the guard.
static int is_noticed(int (*volatile function)(void), int size) {
    if (setjmp(noticed)) return length > size;
    for (length = size; length <= size + 16; length++) function();
    return 0;
}

int main(void) {
    CHECK(is_noticed(array, 32));
    CHECK(is_noticed(inlines, 32));
    CHECK(is_noticed(unprotected_caller, 32));
    CHECK(is_noticed(must_jump, 32));
#if defined __SSP_STRONG__ || defined __SSP_ALL__
    CHECK(is_noticed(scalar, 8));
#endif
}
