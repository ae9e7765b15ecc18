// What the optimizer drops, delays or merges must not show as a wrong value.

#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

volatile int five = 5;
int sink;

APART void stop(void) { __asm__ volatile(""); }
APART void fill(int *to, int count) { for (int i = 0; i < count; i++) to[i] = five; }
APART void use(const void *what) { __asm__ volatile("" : : "r"(what) : "memory"); }

APART long wide(__int128 number) {
    stop();
    return number >> 3;
}

struct Many { int of[20]; };
APART void bump(struct Many *many) { many->of[0] += five; }
APART struct Many make(void) { struct Many many; fill(many.of, 20); return many; }

APART int copied(void) {
    struct Many original = make();
    struct Many copy = original;
    bump(&copy);
    stop();
    return copy.of[0];
}

APART void promoted(int count, int *quotients) {
    int pair[2];
    fill(pair, 2);
    for (int i = 0; i < count; i++) {
        pair[1] = pair[1] * 3 + i;
        quotients[i] = quotients[i] / count + pair[1];
    }
    use(pair);
}

APART void overwritten(int choice) {
    int left[4], right[4], *chosen = choice ? left : right;
    fill(left, 4), fill(right, 4);
    chosen[0] = 1;
    sink = choice * 7; // overwritten
    chosen[0] = 3;
    use(left), use(right);
}

APART void shortened(void) {
    int all[32];
    fill(all, 32);
    memset(all, 0, sizeof all);
    sink = 2; // shortened
    memset(all + 16, 1, 64);
    use(all);
}

APART static int twice(int unused, int number) { return number * 2; }

APART void check(int first, int second) {
    if (first > 100)
        abort(); // innocent
    stop();
    if (second > 3)
        abort();
}

int quotients[5];

int main(void) {
    sink = wide(five) + copied() + twice(five, five);
    promoted(five, quotients);
    overwritten(five);
    shortened();
    for (int i = 0; i < 2; i++) {
        if (i == five - 5)
            continue; // continue
        sink++;
    }
    check(five, five);
}
