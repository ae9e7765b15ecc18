// Prints what the interpreter's C library does, to be compared with glibc's.
#include <errno.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void say(const char *format, ...) {
  va_list list;
  va_start(list, format);
  vfprintf(stdout, format, list);
  va_end(list);
}

static void formats(void) {
  const char *integers[] = {"%d", "%5d", "%-5d|", "%05d", "%+d", "% d", "%.3d", "%.0d", "%u", "%#x", "%#X", "%#o", "%hhd", "%hu", "%08.3x"};
  int numbers[] = {0, 1, -1, 255, 70000, -2147483647 - 1};
  for (size_t f = 0; f < sizeof integers / sizeof *integers; f++)
    for (int n = 0; n < 6; n++) printf(integers[f], numbers[n]), putchar(n == 5 ? '\n' : ' ');
  const char *floats[] = {"%f", "%.0f", "%#.0f", "%10.2f", "%-+10.2f|", "%010.3f", "%e", "%.0E", "%g", "%G", "%.17g", "%#g", "%.1g"};
  double values[] = {0, -0.0, 0.5, 1.5, 2.5, 9.9999999, 1e-5, 123456789, 1e100, 5e-324, -INFINITY, 0.0001, 99999.95};
  for (size_t f = 0; f < sizeof floats / sizeof *floats; f++)
    for (int n = 0; n < 13; n++) printf(floats[f], values[n]), putchar(n == 12 ? '\n' : ' ');
  say("%s %.2s %*s %-*c| %% %lld %zu %.20Lf %p\n", "text", "text", 6, "text", 3, 'c', -1LL << 63, (size_t)-1, 1.0L / 3, NULL);
  say("%d %d %d %d %d %d %d %g %g %g %g %g %g %g %g %g %Lg %d\n", 1, 2, 3, 4, 5, 6, 7, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.L, 8);
  char small[6];
  printf("%d %s\n", snprintf(small, sizeof small, "%d", 12345678), small);
}

static void strings(void) {
  char buffer[32], *end, *copy = strdup("hello, world");
  strncat(strcat(strcpy(buffer, "one"), "two"), "three", 2);
  printf("%s %zu %s %s %s %zu %zu\n", buffer, strlen(buffer), strchr(copy, 'o'), strrchr(copy, 'o'), strstr(copy, "lo"), strspn(copy, "leh"), strcspn(copy, " "));
  printf("%d %d %d %d\n", strcmp(copy, "help") < 0, strncmp(copy, "help", 3), memcmp("b", "a", 1) > 0, memchr(copy, 'z', 12) == NULL);
  copy = realloc(copy, 100);
  puts(memmove(copy + 1, copy, 13));
  free(copy);
  const char *texts[] = {" -42x", "0x1F", "017", "99999999999999999999", "x", "1.5e3e", "0x1.8p1"};
  for (int n = 0; n < 7; n++) {
    errno = 0;
    long number = strtol(texts[n], &end, 0);
    printf("%ld [%s] %d %lu ", number, end, errno, strtoul(texts[n], NULL, 10));
    double real = strtod(texts[n], &end);
    printf("%g [%s]\n", real, end);
  }
}

static int by_tens(const void *left, const void *right) { return *(const int *)left / 10 - *(const int *)right / 10; }
static jmp_buf back;
static void escape(int depth) { depth ? escape(depth - 1) : longjmp(back, 7); }
static void goodbye(void) { puts("goodbye"); }

int main(int count, char **words) {
  atexit(goodbye);
  formats();
  strings();
  int numbers[] = {31, 12, 95, 3, 47, 58, 66, 24, 70, 89};
  qsort(numbers, 10, sizeof *numbers, by_tens);
  for (int n = 0; n < 10; n++) printf("%d ", numbers[n]);
  if (setjmp(back) == 0) escape(10);
  volatile double x = 2.5;
  printf("%.12g %.12g %.17g %g %ld %g %.19Lg %g\n", sin(x), pow(x, x), sqrt(x), fmod(11, x), lround(x), rint(x), sqrtl(x), ldexp(x, 3));
  printf("%d %s\n", count, words[1]);
  exit(0);
}
