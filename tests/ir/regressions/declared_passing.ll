; Only the callee says how its arguments are passed.
; run: @caller(511) = 510

define i64 @callee(ptr byval(i64) %copy, i8 signext %small) noinline {
  %old = load i64, ptr %copy
  store i64 0, ptr %copy
  %wide = sext i8 %small to i64
  %sum = add i64 %old, %wide
  ret i64 %sum
}

define i64 @caller(i64 %x) {
  %slot = alloca i64
  store i64 %x, ptr %slot
  %small = trunc i64 %x to i8
  %sum = call i64 @callee(ptr %slot, i8 %small)
  %kept = load i64, ptr %slot
  %lost = sub i64 %x, %kept
  %result = add i64 %sum, %lost
  ret i64 %result
}
