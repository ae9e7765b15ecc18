// Lines that tests stop at end in a comment with their name.
#include <stdio.h>
#include <stdlib.h>

enum colour { RED, GREEN = 5, BLUE = -1 };
typedef int lanes __attribute__((vector_size(16)));
struct point { int x; long y; };
struct shape {
  struct point corner;
  enum colour colour;
  unsigned filled : 1, sides : 5;
  union { float ratio; char tag[4]; };
  const char *name;
};

_Thread_local int visits = 41;
struct shape square = {{3, 4}, GREEN, 1, 4, {0.5f}, "square"};
lanes ramp = {1, 2, 3, 4};
static volatile long sink;

__attribute__((noinline)) void observe(long value) {
  sink = value; // observe
}

static inline long scale(long side, int factor) {
  long scaled = side * factor;
  observe(scaled); // scale
  return scaled + side + factor;
}

__attribute__((noinline)) long area(struct shape *shape, int factor) {
  struct point far = {shape->corner.x + factor, shape->corner.y * 2}; // area
  long total = scale(far.y, factor); // call
  for (int step = 0; step < factor; step++) {
    observe(total ^ step); // loop
  }
  return total + far.x + far.y + shape->sides;
}

int main(int count, char **words) {
  static int calls = 7;
  int lengths[count + 2];
  lengths[0] = lengths[1] = lengths[2] = 9;
  visits += count;
  calls += count;
  long result = area(&square, count + 2); // main
  if (words[1]) {
    int *freed = malloc(4);
    free(freed);
    observe(*(volatile int *)freed); // stale
  }
  printf("%ld %d %d\n", result, calls, lengths[count]);
}
