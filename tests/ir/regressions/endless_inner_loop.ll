; The load stays behind a loop that may never end.
; passes: promote

define void @f(ptr %p, i32 %seed, i32 %n) noinline {
e:
  br label %h
h:
  %i = phi i32 [0, %e], [%i1, %b]
  br label %w
w:
  %x = phi i32 [%seed, %h], [%y, %w]
  %y = mul i32 %x, %x
  %c = icmp eq i32 %y, 0
  br i1 %c, label %b, label %w
b:
  %v = load i32, ptr %p
  %v1 = mul i32 %v, 3
  store i32 %v1, ptr %p
  %i1 = add i32 %i, 1
  %d = icmp eq i32 %i1, %n
  br i1 %d, label %x1, label %h
x1:
  ret void
}

define void @irreducible(ptr %p, i1 %first, i1 %stays, i1 %again) {
entry:
  br label %header
header:
  br i1 %first, label %left, label %right
left:
  br label %right
right:
  br i1 %stays, label %left, label %latch
latch:
  %old = load i32, ptr %p
  %new = mul i32 %old, 3
  store i32 %new, ptr %p
  br i1 %again, label %header, label %exit
exit:
  ret void
}
