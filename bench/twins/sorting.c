// toy/examples/sorting.toy in C.

#include "toy.h"

typedef ARRAY(long) Numbers;

static Numbers random_numbers(long count) {
  Numbers numbers = {allocate(count, sizeof(long)), count};
  long state = 1;
  for (long index = 0; index < count; index++) {
    state = state * 6364136223846793005 + 1442695040888963407;
    AT(numbers, index) = state >> 33 & 0xfffffff;
  }
  return numbers;
}

static void swap(Numbers numbers, long a, long b) {
  long saved = AT(numbers, a);
  AT(numbers, a) = AT(numbers, b);
  AT(numbers, b) = saved;
}

static void quicksort(Numbers numbers, long first, long last) {
  if (first >= last) return;
  long pivot = AT(numbers, (first + last) / 2), left = first, right = last;
  while (left <= right) {
    while (AT(numbers, left) < pivot) left++;
    while (AT(numbers, right) > pivot) right--;
    if (left <= right) swap(numbers, left++, right--);
  }
  quicksort(numbers, first, right);
  quicksort(numbers, left, last);
}

static void sift(Numbers heap, long parent, long end) {
  while (2 * parent + 1 < end) {
    long child = 2 * parent + 1;
    if (child + 1 < end && AT(heap, child) < AT(heap, child + 1)) child++;
    if (AT(heap, parent) >= AT(heap, child)) break;
    swap(heap, parent, child);
    parent = child;
  }
}

static void heapsort(Numbers numbers) {
  long count = numbers.length;
  for (long step = 0; step < count / 2; step++) sift(numbers, count / 2 - 1 - step, count);
  for (long step = 1; step < count; step++) {
    swap(numbers, 0, count - step);
    sift(numbers, 0, count - step);
  }
}

int main(int words, char **arguments) {
  long count = words > 1 ? atol(arguments[1]) : 1000000;
  Numbers quick = random_numbers(count), heap = random_numbers(count);
  quicksort(quick, 0, count - 1);
  heapsort(heap);
  for (long index = 0; index < count; index++)
    if (AT(quick, index) != AT(heap, index)) fail("the sorts disagree\n", 0, 0);
  printf("least %ld, median %ld, greatest %ld\n", AT(quick, 0), AT(quick, count / 2), AT(quick, count - 1));
}
