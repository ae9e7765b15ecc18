// Checks that each thread has its own copy of the variables of thread_locals.ll, and that both sides find the same one.
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

__thread int in_program = 5;
extern __thread int general, synonym, initial, in_library, in_library_initial;
void addresses(int **);
int increment(void), is_negative(void);

static void *check(void *unused) {
    int *at[7];
    addresses(at);
    assert(!is_negative());
    assert(increment() == 1 && increment() == 2 && increment() == 3);
    for (int index = 0; index < 7; index++) assert((*at[index])++ == index + 1);
    assert(general == 2 && synonym == 2 && initial == 5 && (uintptr_t)at[1] % 64 == 8);
    assert(at[4] == &in_program && at[5] == &in_library && at[6] == &in_library_initial);
    return unused;
}

int main(void) {
    pthread_t thread;
    check(0);
    assert(!pthread_create(&thread, 0, check, 0) && !pthread_join(thread, 0));
    puts("hello");
}
