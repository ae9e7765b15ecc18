// Calls count.ll and repeat.ll in the way that its argument names.
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

extern volatile long ticks;
long sum(const long *items, long count);
const char *skip(const char *text);
void tick(void);
void repeat(void (*action)(void), long times);
__attribute__((weak)) int hardie_variant_set(const char *function, const char *variant);
__attribute__((weak)) const char *hardie_variant_get(const char *function);

static const long items[10] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};

static void *work(void *rounds) {
    for (long round = 0; round < (long)rounds; round++) {
        assert(sum(items, 10) == 55 && skip("four")[-2] == 'r');
    }
    return NULL;
}

static void in_threads(long rounds, void (*meanwhile)(void)) {
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) assert(!pthread_create(&threads[index], NULL, work, (void *)rounds));
    meanwhile();
    for (int index = 0; index < 4; index++) assert(!pthread_join(threads[index], NULL));
}

static void idle(void) {}

static void toggle(void) {
    for (int round = 0; round < 2000; round++) assert(hardie_variant_set(NULL, round % 2 ? "trace" : "loops") > 0);
}

static void exit_at_third(void) {
    static int calls;
    if (++calls == 3) exit(0);
}

static void die(void) { raise(SIGKILL); }

static void on_signal(int number) { tick(); }

static void switch_variants(void) {
    sum(items, 1);
    assert(hardie_variant_set("sum", "loops") == 1 && !strcmp(hardie_variant_get("sum"), "loops"));
    assert(!strcmp(hardie_variant_get("skip"), "plain") && !hardie_variant_get("absent"));
    assert(hardie_variant_set("absent", "loops") == 0 && hardie_variant_set("sum", "absent") == 0);
    sum(items, 2), skip("plain");
    assert(hardie_variant_set("sum", "plain") == 1 && hardie_variant_set("repeat", "loops") == 1);
    sum(items, 4), repeat(tick, 3);
    assert(hardie_variant_set(NULL, NULL) == 5 && hardie_variant_set("tick", "trace") == 1);
    repeat(tick, 1);
}

// Whichever descriptor the log has, it now belongs to a file of the program.
static void take_descriptors(void) {
    int free = open("/dev/null", O_RDONLY);
    close(free), errno = EDOM, work((void *)1);
    assert(errno == EDOM && open("own", O_RDWR | O_CREAT, 0600) == free);
    for (int file = free + 1; file < 256; file++) dup2(free, file);
    work((void *)100);
    assert(lseek(free, 0, SEEK_END) == 0);
}

int main(int count, char **words) {
    const char *mode = words[1];
    if (!strcmp(mode, "once")) printf("%p %p\n", items, items + sum(items, 2) - 2);
    if (!strcmp(mode, "threads")) in_threads(atol(words[2]), idle);
    if (!strcmp(mode, "toggle")) in_threads(5000, toggle);
    if (!strcmp(mode, "modules")) repeat(tick, 2);
    if (!strcmp(mode, "exit")) repeat(exit_at_third, 10);
    if (!strcmp(mode, "die")) repeat(die, 10);
    if (!strcmp(mode, "switch")) switch_variants();
    if (!strcmp(mode, "descriptors")) take_descriptors();
    if (!strcmp(mode, "fork")) {
        sum(items, 1);
        if (fork()) wait(NULL);
        else skip("");
    }
    if (!strcmp(mode, "signals")) {
        signal(SIGALRM, on_signal);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
        while (ticks < 50) work((void *)1);
        signal(SIGALRM, SIG_IGN);
    }
}
