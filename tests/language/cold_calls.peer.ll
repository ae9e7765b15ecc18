; LLVM keeps the arguments in their registers from the first call to the second.

declare hidden coldcc i64 @cold(i64, double)
@number = global i64 12345
@real = global double 3.0

define i32 @main() {
  %number = load volatile i64, ptr @number
  %real = load volatile double, ptr @real
  %first = call coldcc i64 @cold(i64 %number, double %real)
  %second = call coldcc i64 @cold(i64 %number, double %real)
  %sum = add i64 %first, %second
  %wrong = icmp ne i64 %sum, 30
  %result = zext i1 %wrong to i32
  ret i32 %result
}
