// Code as people write it with <immintrin.h>. It prints what it computes.

#include <immintrin.h>
#include <setjmp.h>
#include <stdio.h>
#include <x86intrin.h>

#define WITH(features) __attribute__((target(features), noinline))

_Alignas(8) unsigned char data[4096];

static void show(const char *name, const void *bytes, int size) {
  printf("%s ", name);
  for (int i = 0; i < size; i++) printf("%02x", ((const unsigned char *)bytes)[i]);
  putchar('\n');
}
#define SHOW(expression) do { __typeof__(expression) value = expression; show(#expression, &value, sizeof value); } while (0)

WITH("sse2") int probe(const unsigned char *group, char tag) {
  __m128i bytes = _mm_loadu_si128((const __m128i *)group);
  return _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(tag))) << 16 | _mm_movemask_epi8(bytes);
}

WITH("avx2") long find(const unsigned char *text, long length, char wanted) {
  __m256i needle = _mm256_set1_epi8(wanted);
  for (long at = 0; at + 32 <= length; at += 32) {
    unsigned hits = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *)(text + at)), needle));
    if (hits) return at + __builtin_ctz(hits);
  }
  return -1;
}

WITH("avx2") __m256i count_bits(__m256i bytes) {
  __m256i table = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
  __m256i nibble = _mm256_set1_epi8(15);
  __m256i low = _mm256_shuffle_epi8(table, _mm256_and_si256(bytes, nibble));
  __m256i high = _mm256_shuffle_epi8(table, _mm256_and_si256(_mm256_srli_epi16(bytes, 4), nibble));
  return _mm256_sad_epu8(_mm256_add_epi8(low, high), _mm256_setzero_si256());
}

WITH("avx2,fma,f16c") void wide(void) {
  __m256i a = _mm256_loadu_si256((const __m256i *)(data + 1)), b = _mm256_loadu_si256((const __m256i *)(data + 77));
  __m256 x = _mm256_cvtepi32_ps(_mm256_srai_epi32(a, 20)), y = _mm256_cvtepi32_ps(_mm256_srai_epi32(b, 20));
  SHOW(count_bits(a));
  _mm256_zeroupper();
  SHOW(_mm256_mul_epi32(a, b));
  _mm256_zeroall();
  SHOW(_mm256_mul_epu32(a, b));
  SHOW(_mm256_alignr_epi8(a, b, 5));
  SHOW(_mm256_permute2x128_si256(a, b, 0x21));
  SHOW(_mm256_i32gather_epi32((const int *)data, _mm256_srli_epi32(a, 24), 4));
  SHOW(_mm256_fnmadd_ps(x, y, x));
  SHOW(_mm256_blendv_ps(x, y, _mm256_cmp_ps(x, y, _CMP_GT_OQ)));
  SHOW(_mm256_cvtph_ps(_mm256_cvtps_ph(x, 0)));
  static jmp_buf again;
  __m256i kept = _mm256_add_epi16(a, b);
  if (!setjmp(again)) longjmp(again, 1);
  SHOW(kept);
}

WITH("aes,pclmul,sha,sse4.2") void cryptography(void) {
  __m128i a = _mm_loadu_si128((const __m128i *)(data + 3)), b = _mm_loadu_si128((const __m128i *)(data + 41));
  SHOW(_mm_aesenclast_si128(_mm_aesenc_si128(a, b), _mm_aeskeygenassist_si128(b, 0x1b)));
  SHOW(_mm_clmulepi64_si128(a, b, 0x10));
  SHOW(_mm_sha256rnds2_epu32(a, b, _mm_sha256msg1_epu32(b, a)));
  SHOW(_mm_crc32_u8(_mm_crc32_u64(1, _mm_extract_epi64(a, 1)), data[9]));
  SHOW(_mm_cmpistri(a, b, _SIDD_CMP_RANGES));
}

WITH("xsave,rdrnd,rdseed") void state(void) {
  unsigned long long start = __rdtsc(), first, second;
  unsigned processor, mode = _mm_getcsr();
  _mm_pause();
  _mm_lfence();
  SHOW(__rdtscp(&processor) > start && start >> 32);
  SHOW(_xgetbv(0));
  while (!_rdrand64_step(&first)) {}
  while (!_rdseed64_step(&second)) {}
  SHOW(first != second && (first | second) >> 32);
  _mm_setcsr(mode | _MM_ROUND_UP);
  SHOW(_mm_getcsr() & _MM_ROUND_MASK);
  _mm_setcsr(mode);
}

int main(void) {
  unsigned seed = 1;
  for (int i = 0; i < sizeof data; i++) data[i] = (seed = seed * 1103515245 + 12345) >> 16;
  SHOW(probe(data + 5, data[11]));
  SHOW(find(data, sizeof data, data[700]));
  unsigned long long sum[4], *limbs = (unsigned long long *)data;
  unsigned char carry = 0;
  for (int i = 0; i < 4; i++) carry = _addcarry_u64(carry, limbs[i], limbs[i + 4], &sum[i]);
  show("sum", sum, sizeof sum);
  wide();
  cryptography();
  state();
}
