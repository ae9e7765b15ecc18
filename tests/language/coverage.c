static inline int never_emitted(int number) { return number; }
static int choose(int number) { return number % 3 ? 1 : 2; }

int main(void) {
    int total = 0;
    for (int number = 0; number < 9; number++) total += choose(number);
    return total != 12;
}
