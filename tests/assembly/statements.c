// Inline and module assembly as C programs write it. Prints `hello` if all is well.
#include <cpuid.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define APART __attribute__((noinline)) static

static volatile long one = 1;
static long named_only_in_text = 77;
long counter;

APART void registers(void) {
    long a = one, b = 2, sum, early;
    asm("lea (%1,%2), %0" : "=r"(sum) : "r"(a), "r"(b));
    CHECK(sum == 3);
    asm("mov %1, %0; add %2, %0; add %1, %0" : "=&r"(early) : "r"(a), "r"(b));
    CHECK(early == 4);
    asm("xchg %0, %1" : "+r"(a), "+r"(b));
    CHECK(a == 2 && b == 1);
    asm("add %1, %0; add %1, %0" : "+&r"(a) : "r"(a));
    CHECK(a == 6);
    uint64_t low, high;
    asm("mulq %3" : "=a"(low), "=d"(high) : "0"(one << 63), "rm"(6L) : "cc");
    CHECK(low == 0 && high == 3);
    uint16_t pair = 0x1234 * one;
    asm("xchgb %b0, %h0" : "+Q"(pair));
    CHECK(pair == 0x3412);
    asm("add{q %1, %0| %0, %1}" : "+r,m"(b) : "m,r"(a));
    CHECK(b == 7);
    register long ten asm("r10") = 10, twelve asm("r12") = 12;
    asm("add %%r12, %%r10" : "+r"(ten) : "r"(twelve));
    CHECK(ten == 22);
}

APART long crowded(long x) {
    long sum;
    asm("mov %1, %0; add %2, %0; add %3, %0; add %4, %0; add %5, %0; add %6, %0; add %7, %0; add %8, %0\n"
        "xor %%ebx, %%ebx; xor %%r12d, %%r12d; xor %%r13d, %%r13d; xor %%r14d, %%r14d; xor %%r15d, %%r15d"
        : "=&r"(sum)
        : "r"(x), "r"(x + 1), "r"(x + 2), "r"(x + 3), "r"(x + 4), "r"(x + 5), "rm"(x + 6), "rm"(x + 7)
        : "rbx", "r12", "r13", "r14", "r15", "rcx");
    return sum + x;
}

APART void constants(void) {
    long x = one, *address;
    asm("shl %1, %0; add $%n2, %0; lea %c3(%0), %0" : "+r"(x) : "I"(4), "i"(6), "n"(100));
    CHECK(x == 110);
    asm("add %1, %0" : "+r"(x) : "er"(1L << 40));
    CHECK(x == 110 + (1L << 40));
    static long cells[4];
    asm("lea %c1(%%rip), %0" : "=r"(address) : "i"(&cells[2]));
    CHECK(address == &cells[2]);
    asm("mov named_only_in_text(%%rip), %0" : "=r"(x));
    CHECK(x == 77 && named_only_in_text == 77);
    asm volatile("incq named_only_in_text(%%rip)" ::: "memory");
    CHECK(named_only_in_text == 78);
}

APART void memory(long *far) {
    long local[2] = {5, 6}, seen, old = 5;
    _Bool swapped, below;
    asm volatile("lock; cmpxchgq %3, %1" : "=@ccz"(swapped), "+m"(local[0]), "+a"(old) : "r"(9L));
    CHECK(swapped && local[0] == 9);
    asm("cmp %2, %1" : "=@ccb"(below) : "r"(one), "re"(2L));
    CHECK(below);
    asm("mov %H1, %0" : "=r"(seen) : "o"(local));
    CHECK(seen == 6);
    asm volatile("lock xaddq %0, %1; lock incq %2" : "+r"(seen), "+m"(*far), "+m"(counter));
    CHECK(seen == 1 && *far == 7 && counter == 1);
    asm("incq %0" : "+g"(*far));
    CHECK(*far == 8);
    char text[8], *to = text;
    const char *from = "strings";
    size_t count = 8;
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count)::"memory");
    CHECK(!strcmp(text, "strings") && count == 0);
    void *self;
    asm("mov %%fs:0, %0" : "=r"(self));
    CHECK(*(void **)self == self);
}

APART void system_instructions(void) {
    unsigned a, b, c, d;
    CHECK(__get_cpuid(1, &a, &b, &c, &d) && d & bit_SSE2);
    asm volatile("lfence; rdtsc; rep; nop" : "=a"(a), "=d"(d));
    CHECK(a | d);
    long result;
    asm volatile("syscall" : "=a"(result) : "a"(39L) : "rcx", "r11", "memory");
    CHECK(result == getpid());
    asm volatile("pushfq; popq %0" : "=r"(result));
    CHECK(result & 2);
}

typedef int lanes __attribute__((vector_size(16)));

APART void reals(void) {
    double x = 9 * one;
    asm("sqrtsd %0, %0" : "+x"(x));
    CHECK(x == 3);
    long bits;
    asm("mov %1, %0" : "=r"(bits) : "r"(x));
    CHECK(bits == 0x4008000000000000);
    lanes v = {1, 2, 3, one};
    asm("paddd %1, %0; pshufd $0x1b, %0, %0" : "+x"(v) : "xm"(v));
    CHECK(v[0] == 2 && v[1] == 6 && v[3] == 2);
    for (int round = 0; round < 20; round++) {
        long double sine, cosine, sum, angle;
        asm("fsincos" : "=t"(cosine), "=u"(sine) : "0"(0.0L));
        asm("fpatan" : "=t"(angle) : "0"(1.0L), "u"(0.0L) : "st(1)");
        asm("fadd %2, %0" : "=&t"(sum) : "0"(cosine), "f"((long double)x));
        int whole;
        asm("fistpl %0" : "=m"(whole) : "t"(x) : "st");
        CHECK(sine == 0 && angle == 0 && sum == 4 && whole == 3);
    }
}

static inline long triangle(long n) {
    long sum = 0;
    asm("jmp .Ltest%=\n.p2align 5\n1: add %1, %0; dec %1\n.Ltest%=: test %1, %1; jnz 1b" : "+r"(sum), "+r"(n));
    return sum;
}

APART int classify(long x) {
    long twice;
    asm goto("lea (%1,%1), %0; test %1, %1; jz %l[zero]; js %l[negative]" : "=&r"(twice) : "r"(x) : "cc" : zero, negative);
    return twice;
zero:
    return 100;
negative:
    return twice - 100;
}

static int helper(void) { return 5; }
int (*const keep_helper)(void) = helper;

APART void symbols(void) {
    long x;
    char *where;
    asm volatile("mov %%rsp, %%rbx; and $-16, %%rsp; sub $128, %%rsp; mov $-3, %%rdi; call labs@PLT; mov %%rax, %%r12\n"
                 "call helper; add %%r12, %%rax; mov %%rbx, %%rsp"
                 : "=a"(x)::"rbx", "r12", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
    CHECK(x == 8);
    asm("mov getpid@GOTPCREL(%%rip), %0" : "=r"(where));
    CHECK(where == (char *)getpid);
    asm volatile(".pushsection marks, \"a\"; .balign 4; 2: .long 1f - .; .asciz \"a;#\"; .popsection\n"
                 "lea 2b(%%rip), %0; 1: lea 1b(%%rip), %1"
                 : "=r"(where), "=r"(x));
    CHECK(where + *(int *)where == (char *)x && !strcmp(where + 4, "a;#"));
    asm volatile("mov $1, %0; .subsection 1; ud2; .subsection 0; inc %0" : "=r"(x));
    CHECK(x == 2);
}

asm(".macro twice operation:vararg\n.rept 2\n\\operation\n.endr\n.endm\n"
    ".set STEP, 3\n"
    ".text\n.globl plus_six\n.type plus_six, @function\n"
    "plus_six: mov %rdi, %rax\n twice add $STEP, %rax\n ret\n.size plus_six, . - plus_six\n"
    ".intel_syntax noprefix\n"
    "relay: .cfi_startproc\n push rbx\n .cfi_adjust_cfa_offset 8\n .cfi_rel_offset rbx, 0\n"
    " call qword ptr [rip + table + 8]\n pop rbx\n .cfi_def_cfa_offset 8\n ret\n .cfi_endproc\n"
    ".att_syntax\n"
    ".set add_six, plus_six\n"
    ".data\n.p2align 3\ntable: .quad 0, depth\n.lcomm scratch, 64\n.text");
long plus_six(long), add_six(long);
int relay(void);

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *count) { return ++*(int *)count, 0; }

__attribute__((used, noinline)) static int depth(void) {
    int count = 0;
    _Unwind_Backtrace(count_frame, &count);
    return count;
}

__attribute__((naked)) static long bare(long a, long b) { asm("lea (%rdi,%rsi,2), %rax; ret"); }

__attribute__((naked, ms_abi)) static long fourth(long a, ...) { asm("mov %r9, %rax; ret"); }

__attribute__((noinline)) long triple(long x) {
    long sum = x;
    asm("add %1, %0; add %1, %0" : "+&r"(sum) : "r"(x) : "cc");
    return sum;
}

int main(void) {
    long kept[] = {one + 1, one + 2, one + 3, one + 4}, cell = 1;
    registers();
    CHECK(crowded(one) == 37);
    constants();
    memory(&cell);
    system_instructions();
    reals();
    CHECK(triangle(one + 3) + triangle(one + 2) == 16);
    CHECK(classify(one) == 2 && classify(0) == 100 && classify(-one) == -102);
    symbols();
    CHECK(plus_six(1) == 7 && add_six(2) == 8 && bare(1, 2) == 5);
    CHECK(fourth(1L, 2L, 3L, 4L) == 4 && triple(one + 9) == 30);
    CHECK(relay() == depth() + 1);
    CHECK(kept[0] + kept[1] + kept[2] + kept[3] == 14);
    puts("hello");
}
