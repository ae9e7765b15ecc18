; Without AVX a 32-byte vector travels in two `xmm` registers, and with it in one `ymm`. So a call that passes one must
; not move into a function with other features than its own.
; passes: inline
; run: @with_avx(3) = 8

define i64 @last(<4 x i64> %vector) noinline {
  %lane = extractelement <4 x i64> %vector, i64 3
  ret i64 %lane
}

define internal i64 @passes_vector(i64 %x) {
  %vector = insertelement <4 x i64> zeroinitializer, i64 %x, i64 3
  %lane = call i64 @last(<4 x i64> %vector)
  ret i64 %lane
}

define internal i64 @passes_none(i64 %x) {
  %sum = add i64 %x, 2
  ret i64 %sum
}

define i64 @with_avx(i64 %x) "target-features"="+avx" {
  %a = call i64 @passes_vector(i64 %x)
  %b = call i64 @passes_none(i64 %x)
  %sum = add i64 %a, %b
  ret i64 %sum
}
