; passes: sroa
; run: @sum(5) = 10
; run: @sum(0) = 0
; run: @escapes(3) = 4
; run: @volatile_stays(7) = 7

define i32 @sum(i32 %n) {
entry:
  %i = alloca i32
  %total = alloca i32
  store i32 0, ptr %i
  store i32 0, ptr %total
  br label %test
test:
  %now = load i32, ptr %i
  %more = icmp slt i32 %now, %n
  br i1 %more, label %body, label %done
body:
  %old = load i32, ptr %total
  %new = add i32 %old, %now
  store i32 %new, ptr %total
  %next = add i32 %now, 1
  store i32 %next, ptr %i
  br label %test
done:
  %result = load i32, ptr %total
  ret i32 %result
}

define void @increment(ptr %p) {
  %old = load i32, ptr %p
  %new = add i32 %old, 1
  store i32 %new, ptr %p
  ret void
}

define i32 @escapes(i32 %x) {
  %slot = alloca i32
  store i32 %x, ptr %slot
  call void @increment(ptr %slot)
  %result = load i32, ptr %slot
  ret i32 %result
}

define i32 @volatile_stays(i32 %x) {
  %slot = alloca i32
  store volatile i32 %x, ptr %slot
  %result = load i32, ptr %slot
  ret i32 %result
}
