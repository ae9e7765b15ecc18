; passes: rotate,simplify,hoist,cfg,dce
; run: @call_invariant(4) = 84
; run: @call_invariant(0) = 0
; run: @null_is_not_read() = 0
; run: @call_written(3) = 3

@factor = global i32 7
@counter = global i32 0

define i32 @invariant(ptr %p, i32 %n) {
entry:
  br label %test
test:
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  %sum = phi i32 [ 0, %entry ], [ %new, %body ]
  %more = icmp slt i32 %i, %n
  br i1 %more, label %body, label %done
body:
  %factor = load i32, ptr %p
  %term = mul i32 %factor, 3
  %new = add i32 %sum, %term
  %next = add i32 %i, 1
  br label %test
done:
  ret i32 %sum
}

define i32 @call_invariant(i32 %n) {
  %result = call i32 @invariant(ptr @factor, i32 %n)
  ret i32 %result
}

; The load leaves the loop, but stays behind its first test.
define i32 @null_is_not_read() {
  %result = call i32 @invariant(ptr null, i32 0)
  ret i32 %result
}

define i32 @written(ptr %p, ptr %q, i32 %n) {
entry:
  store i32 0, ptr %q
  br label %loop
loop:
  %old = load i32, ptr %p
  %new = add i32 %old, 1
  store i32 %new, ptr %q
  %more = icmp slt i32 %new, %n
  br i1 %more, label %loop, label %done
done:
  ret i32 %new
}

define i32 @call_written(i32 %n) {
  %result = call i32 @written(ptr @counter, ptr @counter, i32 %n)
  ret i32 %result
}
