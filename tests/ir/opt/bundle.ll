; passes: bundle
; run: @butterfly(@out, @in, 0.5)
; run: @in_order(@out, @in)
; run: @overlapping()
; run: @pair(@out, @in)
; run: @two_sums(@in, 2) = -2.0
; run: @watched_sums(@in, @out, 2) = 3.0
; run: @dot(@shorts) = 1331

@in = global [2 x double] [double 1.0, double 3.0]
@out = global [3 x double] zeroinitializer
@shorts = global [8 x i16] [i16 30, i16 -20, i16 4, i16 2, i16 0, i16 1, i16 -1, i16 3]

define void @butterfly(ptr noalias %out, ptr %in, double %factor) {
  %in1 = getelementptr double, ptr %in, i64 1
  %out1 = getelementptr double, ptr %out, i64 1
  %a = load double, ptr %in
  %b = load double, ptr %in1
  %scaled_a = fmul double %a, %factor
  %scaled_b = fmul double %factor, %b
  %x = fdiv double %scaled_a, %b
  store double %x, ptr %out
  %y = fdiv double %scaled_b, %a
  store double %y, ptr %out1
  ret void
}

; Not vectorized: the second load may see the first store.
define void @in_order(ptr %out, ptr %in) noinline {
  %in1 = getelementptr double, ptr %in, i64 1
  %out1 = getelementptr double, ptr %out, i64 1
  %a = load double, ptr %in
  %x = fdiv double %a, 3.0
  store double %x, ptr %out
  %b = load double, ptr %in1
  %y = fdiv double %b, 3.0
  store double %y, ptr %out1
  ret void
}

define void @overlapping() {
  call void @in_order(ptr getelementptr (i8, ptr @out, i64 8), ptr @out)
  ret void
}

; Not vectorized: the two integers may just have been stored one by one.
define void @pair(ptr noalias %out, ptr %in) {
  %in1 = getelementptr i64, ptr %in, i64 1
  %out1 = getelementptr i64, ptr %out, i64 1
  %a = load i64, ptr %in
  %b = load i64, ptr %in1
  store i64 %a, ptr %out
  store i64 %b, ptr %out1
  ret void
}

define i32 @dot(ptr %p0) {
  %p1 = getelementptr i16, ptr %p0, i64 1
  %p2 = getelementptr i16, ptr %p0, i64 2
  %p3 = getelementptr i16, ptr %p0, i64 3
  %p4 = getelementptr i16, ptr %p0, i64 4
  %p5 = getelementptr i16, ptr %p0, i64 5
  %p6 = getelementptr i16, ptr %p0, i64 6
  %p7 = getelementptr i16, ptr %p0, i64 7
  %s0 = load i16, ptr %p0
  %w0 = sext i16 %s0 to i32
  %m0 = mul i32 %w0, %w0
  %s1 = load i16, ptr %p1
  %w1 = sext i16 %s1 to i32
  %m1 = mul i32 %w1, %w1
  %s2 = load i16, ptr %p2
  %w2 = sext i16 %s2 to i32
  %m2 = mul i32 %w2, %w2
  %s3 = load i16, ptr %p3
  %w3 = sext i16 %s3 to i32
  %m3 = mul i32 %w3, %w3
  %s4 = load i16, ptr %p4
  %w4 = sext i16 %s4 to i32
  %m4 = mul i32 %w4, %w4
  %s5 = load i16, ptr %p5
  %w5 = sext i16 %s5 to i32
  %m5 = mul i32 %w5, %w5
  %s6 = load i16, ptr %p6
  %w6 = sext i16 %s6 to i32
  %m6 = mul i32 %w6, %w6
  %s7 = load i16, ptr %p7
  %w7 = sext i16 %s7 to i32
  %m7 = mul i32 %w7, %w7
  %a1 = add i32 %m0, %m1
  %a2 = add i32 %a1, %m2
  %a3 = add i32 %a2, %m3
  %a4 = add i32 %a3, %m4
  %a5 = add i32 %a4, %m5
  %a6 = add i32 %a5, %m6
  %a7 = add i32 %a6, %m7
  ret i32 %a7
}

define double @two_sums(ptr %in, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %even = phi double [ 0.0, %entry ], [ %new_even, %loop ]
  %odd = phi double [ 0.0, %entry ], [ %new_odd, %loop ]
  %first = getelementptr double, ptr %in, i64 %i
  %second = getelementptr double, ptr %first, i64 1
  %a = load double, ptr %first
  %b = load double, ptr %second
  %new_even = fadd double %even, %a
  %new_odd = fadd double %odd, %b
  %next = add i64 %i, 2
  %goes_on = icmp ult i64 %next, %count
  br i1 %goes_on, label %loop, label %exit
exit:
  %difference = fsub double %new_even, %new_odd
  ret double %difference
}

; Not vectorized: the loop needs one sum by itself.
define double @watched_sums(ptr %in, ptr %out, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %even = phi double [ 0.0, %entry ], [ %new_even, %loop ]
  %odd = phi double [ 0.0, %entry ], [ %new_odd, %loop ]
  %first = getelementptr double, ptr %in, i64 %i
  %second = getelementptr double, ptr %first, i64 1
  %a = load double, ptr %first
  %b = load double, ptr %second
  %new_even = fadd double %even, %a
  %new_odd = fadd double %odd, %b
  store double %new_even, ptr %out
  %next = add i64 %i, 2
  %goes_on = icmp ult i64 %next, %count
  br i1 %goes_on, label %loop, label %exit
exit:
  ret double %new_odd
}
