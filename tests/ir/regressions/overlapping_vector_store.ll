; A scalar store overwrites lane 2 of a vector store. The vector store's lanes 0 and 1 must still be written.
; passes: bundle
; run: @f(@p, @q, 7.0) = 7.0
@p = global [6 x float] zeroinitializer
@q = global [4 x float] [float 1.0, float 2.0, float 3.0, float 4.0]

define float @f(ptr noalias %p, ptr noalias %q, float %a) noinline {
  %q1 = getelementptr float, ptr %q, i64 1
  %q2 = getelementptr float, ptr %q, i64 2
  %q3 = getelementptr float, ptr %q, i64 3
  %l0 = load float, ptr %q
  %l1 = load float, ptr %q1
  %l2 = load float, ptr %q2
  %l3 = load float, ptr %q3
  %m0 = fmul float %l0, 3.0
  %m1 = fmul float %l1, 3.0
  %m2 = fmul float %l2, 3.0
  %m3 = fmul float %l3, 3.0
  %v0 = insertelement <4 x float> poison, float %a, i32 0
  %v1 = insertelement <4 x float> %v0, float %l0, i32 1
  %v2 = insertelement <4 x float> %v1, float %a, i32 2
  %v3 = insertelement <4 x float> %v2, float %m1, i32 3
  store <4 x float> %v3, ptr %p, align 4
  %p2 = getelementptr float, ptr %p, i64 2
  %p4 = getelementptr float, ptr %p, i64 4
  %p5 = getelementptr float, ptr %p, i64 5
  store float %m0, ptr %p2
  store float %m2, ptr %p4
  store float %m3, ptr %p5
  %first = load volatile float, ptr %p
  ret float %first
}

define i32 @main() {
  %x = call float @f(ptr @p, ptr @q, float 7.0)
  %r = fptosi float %x to i32
  ret i32 %r
}
