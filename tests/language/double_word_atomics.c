// Links without libatomic. Exits with 0, or with the number of the line whose check failed.
#include <pthread.h>
#include <stdlib.h>

#define CHECK(condition) if (!(condition)) exit(__LINE__)
#define PAIR(high, low) ((unsigned __int128)(high) << 64 | (low))

static _Atomic unsigned __int128 shared;

static void *count(void *unused) {
    for (int step = 0; step < 50000; step++) {
        shared += PAIR(1, 1);
        unsigned __int128 seen = shared;
        CHECK(seen >> 64 == (unsigned long)seen);
    }
    return unused;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, 0, count, 0);
    count(0);
    pthread_join(other, 0);
    CHECK(__c11_atomic_exchange(&shared, PAIR(1, 2), __ATOMIC_ACQ_REL) == PAIR(100000, 100000));
    unsigned __int128 expected = PAIR(3, 2);
    CHECK(!__c11_atomic_compare_exchange_strong(&shared, &expected, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    CHECK(expected == PAIR(1, 2));
    CHECK(__c11_atomic_compare_exchange_strong(&shared, &expected, PAIR(4, 5), __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    CHECK(shared == PAIR(4, 5));
    shared = PAIR(6, 7);
    CHECK(shared == PAIR(6, 7));
}
