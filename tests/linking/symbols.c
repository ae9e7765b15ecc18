// Checks the symbols of symbols.ll.
#include <assert.h>
#include <stdint.h>
#include <string.h>

int overridden = 2, peer_number = 3, elsewhere = 14;
int peer_function(int x) { return x + 1; }

__asm__(".pushsection .text.inline,\"axG\",@progbits,inline,comdat\n"
        ".weak inline\n"
        ".type inline, @function\n"
        "inline: movl %edi, %eax; ret\n"
        ".popsection");

int jump(long), calls(int), twice(int), chosen(int);
void *follow(long);
double scaled(double);
void addresses(int **);

int main(void) {
    int *at[19];
    addresses(at);
    const int expected[] = {7, 8, 2, 9, 11, 12, 14, 123, 17};
    for (int index = 0; index < 9; index++) assert(*at[index] == expected[index]);
    assert(at[10] - at[9] == 2 && at[9][0] + at[9][1] == 300);
    assert(!at[11] && at[12] != at[13]);
    assert((uintptr_t)at[14] % 4096 == 0 && at[14][16777215]++ == 0);
    assert((*at[15])++ == 0 && (*at[16])++ == 1);
    assert(*at[17] == 30 && (uintptr_t)at[17] % 64 == 8);

    void **pointers = (void **)at[18];
    assert(!strcmp(pointers[0], "hello") && !strcmp(pointers[1], "o") && pointers[2] == &peer_number);
    assert(*(int *)pointers[3] == 13 && *(long *)pointers[4] == 16);
    assert(!strcmp(follow(0), "hello") && !strcmp(follow(1), "lo") && ((int (*)(int))follow(2))(4) == 8);

    assert(jump(0) == 31 && jump(1) == 32 && scaled(2) == -5);
    assert(calls(3) == 13 && twice(5) == 10 && chosen(6) == 12);
}
