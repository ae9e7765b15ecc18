; Prints the first ten Fibonacci numbers.

@format = private constant [15 x i8] c"fib(%d) = %ld\0A\00"

declare i32 @printf(ptr, ...)

define internal i64 @fib(i32 %n) {
entry:
  %small = icmp slt i32 %n, 2
  br i1 %small, label %base, label %recurse
base:
  %wide = sext i32 %n to i64
  ret i64 %wide
recurse:
  %n1 = sub i32 %n, 1
  %n2 = sub i32 %n, 2
  %a = call i64 @fib(i32 %n1)
  %b = call i64 @fib(i32 %n2)
  %sum = add i64 %a, %b
  ret i64 %sum
}

define i32 @main() {
entry:
  br label %loop
loop:
  %i = phi i32 [ 1, %entry ], [ %next, %loop ]
  %value = call i64 @fib(i32 %i)
  call i32 (ptr, ...) @printf(ptr @format, i32 %i, i64 %value)
  %next = add i32 %i, 1
  %more = icmp sle i32 %next, 10
  br i1 %more, label %loop, label %done
done:
  ret i32 0
}
