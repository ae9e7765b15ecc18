// Constructs that instrumentation could break. Each prints a number or two.
#include <csetjmp>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <pthread.h>

#define OPAQUE __attribute__((noinline))

// Without tail calls, this would overflow the stack.
static long even(long left, long sum);
static long (*volatile continuation)(long, long) = even;
OPAQUE static long odd(long left, long sum) {
    if (left == 0) return sum;
    [[clang::musttail]] return continuation(left - 1, sum + 1);
}
OPAQUE static long even(long left, long sum) {
    if (left == 0) return -sum;
    [[clang::musttail]] return odd(left - 1, sum + 2);
}

OPAQUE static int assembly(int x) {
    int is_zero;
    asm("addl $-3, %1" : "=@ccz"(is_zero), "+r"(x));
    asm goto("testl %0, %0; js %l[negative]" : "+r"(x) : : "cc" : negative);
    return x + 100 * is_zero;
negative:
    return 7 * x;
}

__attribute__((naked)) static int bare(int) { asm("leal 5(%rdi), %eax; ret"); }

OPAQUE static int interpret(const char *code) {
    static void *const steps[] = {&&stop, &&add, &&twice};
    int value = 0;
add:
    value++;
    goto *steps[*code++ - '0'];
twice:
    value *= 2;
    goto *steps[*code++ - '0'];
stop:
    return value;
}

struct Counted {
    Counted(int &count) : count(count) {}
    int &count;
    virtual ~Counted() { count++; }
    virtual int thrown() const { return 20; }
};
struct Derived : virtual Counted {
    Derived(int &count) : Counted{count} {}
    int thrown() const override { return 30; }
};
OPAQUE static void descend(int depth, int &count) {
    Derived local(count);
    Counted *volatile base = &local;
    if (depth == 0) throw base->thrown();
    descend(depth - 1, count);
}
static int unwind() {
    int count = 0;
    try {
        descend(3, count);
    } catch (long) {
    } catch (int value) {
        count += value;
    }
    return count;
}

static std::jmp_buf place;
OPAQUE static void leave(int value) { std::longjmp(place, value); }
OPAQUE static int jump(int length) {
    volatile char row[length];
    row[length - 1] = 0;
    if (setjmp(place) < 4) leave(++row[length - 1]);
    return row[length - 1];
}

static int mean(int count, ...) {
    std::va_list list;
    va_start(list, count);
    double sum = 0;
    for (int index = 0; index < count; index++) sum += va_arg(list, double);
    va_end(list);
    return sum / count;
}

static thread_local long own;
static long total;
static void *work(void *) {
    for (int round = 0; round < 1000; round++) own += continuation(round % 5, 0);
    __atomic_fetch_add(&total, own, __ATOMIC_RELAXED);
    return nullptr;
}
static long in_threads() {
    pthread_t threads[4];
    for (auto &thread : threads) pthread_create(&thread, nullptr, work, nullptr);
    for (auto &thread : threads) pthread_join(thread, nullptr);
    return total;
}

// Its address is in an aggregate constant only.
namespace {
struct Private {
    OPAQUE int value() { return 11; }
};
}

int main(int count, char **) {
    int (Private::*volatile member)() = &Private::value;
    int (*volatile variadic)(int, ...) = mean;
    int (*volatile naked)(int) = bare;
    int row[] = {3, 1, 2};
    std::qsort(row, 3, sizeof(int), [](const void *a, const void *b) { return *(const int *)a - *(const int *)b; });
    std::printf("%ld %d %d %d %d %d ", even(2000001, 0), assembly(count), assembly(count + 2), naked(count),
                interpret(count ? "21220" : "0"), unwind());
    std::printf("%d %d %ld %d %d %d\n", jump(count + 9), variadic(2, 3.0, 5.0), in_threads(), (Private().*member)(),
                row[0], continuation == even);
}
