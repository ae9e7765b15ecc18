// The checks that toy makes, for the twins of its examples. Integers wrap there, so compile with -fwrapv.

#include <stdio.h>
#include <stdlib.h>

#define ARRAY(element) struct { element *elements; long length; }
#define AT(array, index) (array).elements[checked(index, (array).length)]

__attribute__((cold, noinline, noreturn)) static void fail(const char *format, long first, long second) {
  fflush(NULL);
  fprintf(stderr, format, first, second);
  exit(1);
}

static inline long checked(long index, long length) {
  if ((unsigned long)index >= (unsigned long)length) fail("the index is %ld, but the length is %ld\n", index, length);
  return index;
}

static inline void *allocate(long count, long size) {
  void *memory = calloc(count, size);
  if (count < 0 || !memory) fail("cannot make an array of %ld elements\n", count, 0);
  return memory;
}
