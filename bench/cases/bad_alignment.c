// An allocation that nothing reads still fails if its alignment is invalid.
#include <stdlib.h>

int main(int count, char **words) {
    void *block = aligned_alloc(-(size_t)count, 8);
    int is_granted = block != 0;
    free(block);
    return is_granted;
}
