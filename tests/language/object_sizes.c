// Exits with 0, or with the number of the line whose check failed.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) if (!(condition)) exit(__LINE__)

char global[40];
volatile int choice, length = 17;
static inline unsigned long most(void *object) { return __builtin_object_size(object, 0); }
static inline unsigned long least(void *object) { return __builtin_object_size(object, 2); }
static void stopped(int signal) { _exit(0); }

int main(int count, char **arguments) {
    char local[16], *either = choice ? global + 1 : local;
    CHECK(most(local + 4) == 12 && most(global + 10) == 30 && most(local + 16) == 0);
    CHECK(most(either + 2) == 37 && least(either + 2) == 14);
    CHECK(most(malloc(7)) == 7 && most((char *)calloc(3, 5) + 1) == 14);
    CHECK(most(arguments[0]) == -1ul && least(arguments[0]) == 0);
    char *copy = local;
    signal(SIGABRT, stopped);
    close(STDERR_FILENO);
    memcpy(copy, global, length);
    return __LINE__ + local[choice];
}
