// Before LLVM 16, the address of a thread-local variable is a plain constant, in phis and constant expressions too.
#include <pthread.h>

static _Thread_local struct { int first, second[3]; } own = {1, {2, 3, 4}};
_Thread_local int other = 5;
volatile int choice = 1;

static void *change(void *unused) {
    for (int step = 0; step < 2; step++) *(choice++ & 1 ? &own.second[1] : &other) += 10;
    return (void *)(long)(own.second[1] + other + ((long)&own.second[2] - (long)&own));
}

int main(void) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, 0, change, 0);
    pthread_join(thread, &result);
    return (long)result != 40 || own.second[1] != 3 || other != 5;
}
