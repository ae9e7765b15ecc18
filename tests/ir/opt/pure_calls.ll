; passes: simplify,hoist
; run: @twice(@data) = 14
; run: @changed_between(@data) = 8
; run: @in_loop(@data, 3) = 3

@data = global i32 7

define i32 @get(ptr %p) noinline nounwind willreturn memory(argmem: read) {
  %value = load i32, ptr %p
  ret i32 %value
}

define i32 @twice(ptr %p) {
  %a = call i32 @get(ptr %p)
  %b = call i32 @get(ptr %p)
  %sum = add i32 %a, %b
  ret i32 %sum
}

define i32 @changed_between(ptr %p) {
  %a = call i32 @get(ptr %p)
  store i32 1, ptr %p
  %b = call i32 @get(ptr %p)
  %sum = add i32 %a, %b
  ret i32 %sum
}

define i32 @in_loop(ptr %p, i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %step = call i32 @get(ptr %p)
  %next = add i32 %i, %step
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret i32 %next
}
