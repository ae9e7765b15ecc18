; passes: inline,cfg,sroa,simplify,cfg,dce
; run: @two_returns(-4) = 4
; run: @by_value() = 11
; run: @refused() = 6
; run: @factorial(5) = 120
; run: @never_written() = 42

@answer = internal global i32 42

define internal i32 @magnitude(i32 %x) {
entry:
  %negative = icmp slt i32 %x, 0
  br i1 %negative, label %flip, label %keep
flip:
  %flipped = sub i32 0, %x
  ret i32 %flipped
keep:
  ret i32 %x
}

define i32 @two_returns(i32 %x) {
  %result = call i32 @magnitude(i32 %x)
  ret i32 %result
}

define internal i32 @changes_copy(ptr byval(i32) align 4 %p) {
  store i32 10, ptr %p
  %result = load i32, ptr %p
  ret i32 %result
}

define i32 @by_value() {
  %slot = alloca i32
  store i32 1, ptr %slot
  %changed = call i32 @changes_copy(ptr byval(i32) align 4 %slot)
  %own = load i32, ptr %slot
  %result = add i32 %changed, %own
  ret i32 %result
}

define weak i32 @replaceable() {
  ret i32 1
}

define i32 @forbidden() noinline {
  ret i32 2
}

define i32 @needs_more() "target-features"="+sse4.2" {
  ret i32 3
}

define i32 @refused() {
  %a = call i32 @replaceable()
  %b = call i32 @forbidden()
  %c = call i32 @needs_more()
  %ab = add i32 %a, %b
  %result = add i32 %ab, %c
  ret i32 %result
}

define i32 @factorial(i32 %n) {
entry:
  %is_zero = icmp eq i32 %n, 0
  br i1 %is_zero, label %base, label %step
base:
  ret i32 1
step:
  %less = add i32 %n, -1
  %rest = call i32 @factorial(i32 %less)
  %result = mul i32 %rest, %n
  ret i32 %result
}

define i32 @never_written() {
  %result = load i32, ptr @answer
  ret i32 %result
}
