// Older forms of the IR. With -O1 -g -fdebug-compilation-dir=. -emit-llvm, clang 14 made the text and clang 15 the bitcode.
struct node { struct node *next; __int128 weight; } last = {0, 30}, first = {&last, 10};
_Thread_local int bonus = 2;

__attribute__((noinline)) static void copy(void *to, const void *from, unsigned long size) {
    __builtin_memcpy(to, from, size);
}

int answer(void) {
    struct node head;
    copy(&head, &first, sizeof head);
    int total = bonus;
    for (struct node *node = &head; node; node = node->next)
        total += node->weight;
    return total;
}
