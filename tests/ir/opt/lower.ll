; passes: lower,divide,simplify,returns
; run: @small_copy() = 7
; run: @not_constant(1) = 0
; run: @by_seven(100) = 14
; run: @signed_remainder(-17) = -7
; run: @divisible(-300) = true
; run: @divisible(50) = false
; run: @small_code(100) = 14
; run: @tail_position(1, 100) = 14
; run: @tail_position(0, 100) = 0

@from = global i32 7
@to = global i32 0

define i32 @small_copy() {
  call void @llvm.memcpy.p0.p0.i64(ptr @to, ptr @from, i64 4, i1 false)
  %result = load i32, ptr @to
  ret i32 %result
}

define i32 @not_constant(i32 %x) {
  %known = call i1 @llvm.is.constant.i32(i32 %x)
  %result = zext i1 %known to i32
  ret i32 %result
}

define i64 @by_seven(i64 %x) {
  %result = udiv i64 %x, 7
  ret i64 %result
}

define i32 @signed_remainder(i32 %x) {
  %result = srem i32 %x, 10
  ret i32 %result
}

define i64 @small_code(i64 %x) minsize {
  %result = udiv i64 %x, 7
  ret i64 %result
}

define i64 @tail_position(i1 %divide, i64 %x) {
entry:
  br i1 %divide, label %call, label %done
call:
  %quotient = call i64 @by_seven(i64 %x)
  br label %done
done:
  %result = phi i64 [ 0, %entry ], [ %quotient, %call ]
  ret i64 %result
}

define i1 @divisible(i64 %x) {
  %remainder = srem i64 %x, 100
  %is_zero = icmp eq i64 %remainder, 0
  ret i1 %is_zero
}
