; A parameter that stands for the result of a recursive call is not dead, though it is only passed on and returned.
; run: @entry(7, 3) = 28
@total = internal global i32 0

define internal i32 @walk(i32 %x, i32 %n) noinline {
  %done = icmp eq i32 %n, 0
  br i1 %done, label %end, label %more
more:
  %m = sub i32 %n, 1
  %y = call i32 @walk(i32 %x, i32 %m)
  %old = load i32, ptr @total
  %new = add i32 %old, %y
  store i32 %new, ptr @total
  br label %end
end:
  ret i32 %x
}

define i32 @entry(i32 %x, i32 %n) noinline {
  %r = call i32 @walk(i32 %x, i32 %n)
  %t = load i32, ptr @total
  %s = add i32 %r, %t
  ret i32 %s
}
