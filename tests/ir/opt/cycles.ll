; passes: specialize,simplify,dce
; run: @keeps_value(3) = 5
; run: @sees_write(3) = 0

@cell = global i32 0

define i1 @is_even(i32 %n) {
entry:
  %is_zero = icmp eq i32 %n, 0
  br i1 %is_zero, label %base, label %step
base:
  ret i1 true
step:
  %less = add i32 %n, -1
  %result = call i1 @is_odd(i32 %less)
  ret i1 %result
}

define i1 @is_odd(i32 %n) {
  %even = call i1 @is_even(i32 %n)
  %result = xor i1 %even, true
  ret i1 %result
}

; It only reads through %p, and keeps no copy.
define i32 @reads(ptr %p, i32 %n) {
entry:
  store i32 %n, ptr @cell
  %is_zero = icmp eq i32 %n, 0
  br i1 %is_zero, label %base, label %step
base:
  %value = load i32, ptr %p
  ret i32 %value
step:
  %less = add i32 %n, -1
  %result = call i32 @reads(ptr %p, i32 %less)
  ret i32 %result
}

define i32 @keeps_value(i32 %n) {
  %slot = alloca i32
  store i32 5, ptr %slot
  call i32 @reads(ptr %slot, i32 %n)
  %kept = load i32, ptr %slot
  store i32 %kept, ptr @cell
  call i1 @is_odd(i32 %n)
  %result = load i32, ptr @cell
  ret i32 %result
}

; Its first parameter is written only once it has become the second.
define void @swaps(ptr %p, ptr %q, i32 %n) {
entry:
  %is_zero = icmp eq i32 %n, 0
  br i1 %is_zero, label %base, label %step
base:
  store i32 0, ptr %q
  ret void
step:
  %less = add i32 %n, -1
  call void @swaps(ptr %q, ptr %p, i32 %less)
  ret void
}

define i32 @sees_write(i32 %n) {
  %slot = alloca i32
  store i32 5, ptr %slot
  call void @swaps(ptr %slot, ptr @cell, i32 %n)
  %result = load i32, ptr %slot
  ret i32 %result
}
