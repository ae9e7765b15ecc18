; Arguments and results of every kind of type reach a function and come back.
; run: @narrow(-3, 200) = 197
; run: @wide(18446744073709551616, 1) = 18446744073709551617
; run: @real(1.5, 0xK4000C000000000000000) = 4.5
; run: @lanes(<i32 1, i32 2, i32 3, i32 4>) = <i32 2, i32 4, i32 6, i32 8>
; run: @pair({ i8 1, double 2.0 }) = { i8 7, double 2.0 }
; run: @bump(@counter)
; run: @bump(@counter) = 42

@counter = global i32 40

define i32 @narrow(i8 signext %signed, i8 zeroext %unsigned) {
  %left = sext i8 %signed to i32
  %right = zext i8 %unsigned to i32
  %sum = add i32 %left, %right
  ret i32 %sum
}

define i128 @wide(i128 %left, i128 %right) {
  %sum = add i128 %left, %right
  ret i128 %sum
}

define double @real(float %left, x86_fp80 %right) {
  %wider = fpext float %left to double
  %narrower = fptrunc x86_fp80 %right to double
  %product = fmul double %wider, %narrower
  ret double %product
}

define <4 x i32> @lanes(<4 x i32> %vector) {
  %twice = add <4 x i32> %vector, %vector
  ret <4 x i32> %twice
}

define { i8, double } @pair({ i8, double } %pair) {
  %changed = insertvalue { i8, double } %pair, i8 7, 0
  ret { i8, double } %changed
}

define i32 @bump(ptr %address) {
  %old = load i32, ptr %address
  %new = add i32 %old, 1
  store i32 %new, ptr %address
  ret i32 %new
}
