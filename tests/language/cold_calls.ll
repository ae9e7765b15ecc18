; `coldcc` preserves nearly every register, and C cannot ask for it. Compiled by us, and called by `cold_calls.peer.ll`.

declare double @pow(double, double)
declare i32 @snprintf(ptr, i64, ptr, ...)
@format = private constant [7 x i8] c"%ld %f\00"

define coldcc i64 @cold(i64 %number, double %real) {
  %power = call double @pow(double %real, double %real)
  %length = call i32 (ptr, i64, ptr, ...) @snprintf(ptr null, i64 0, ptr @format, i64 %number, double %power)
  %result = sext i32 %length to i64
  ret i64 %result
}
