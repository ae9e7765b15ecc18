// Each kind of frame: none, pushes, a large one, a dynamic one, an aligned one, and one that only some paths need.
#define APART __attribute__((noinline))
static volatile long sink;

APART long leaf(long x) { return x * 3 + sink; }

APART long crowded(long x) {
  long a = leaf(x), b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d), f = leaf(e), g = leaf(f);
  return a * b + c * d + e * f + g * x;
}

APART long early(long x) {
  if (x & 1) return x;
  long kept = leaf(x);
  if (x & 2) return leaf(kept + 1);
  return kept + leaf(x + kept);
}

APART long large(long x) {
  volatile char bytes[40000];
  bytes[x] = 1;
  return leaf(bytes[x]) + x;
}

APART long dynamic(long x) {
  volatile long words[x + 1];
  _Alignas(64) volatile long aligned = x;
  words[x] = aligned;
  return leaf(words[x]) + x;
}

APART __attribute__((force_align_arg_pointer)) long realigned(long x) { return crowded(x) + x; }

long subject(long x) {
  switch (x % 6) {
  case 0: return crowded(x) + 1;
  case 1: return early(x) + early(x + 1) + early(x + 3);
  case 2: return large(x);
  case 3: return dynamic(x) * x;
  case 4: return realigned(x) - x;
  default: return 0;
  }
}
