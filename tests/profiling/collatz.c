#include <stdio.h>
#include <stdlib.h>

int longest;

int steps(long n) {
    int count = 0;
    for (; n != 1; count++)
        n = n % 2 ? 3 * n + 1 : n / 2;
    return count;
}

int main(int argc, char **argv) {
    for (long n = atol(argv[1]); n > 1; n--) {
        int own = steps(n);
        if (own > longest)
            longest = own;
    }
    printf("%d\n", longest);
}
