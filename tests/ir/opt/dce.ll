; passes: dce
; run: @dead_cycle(4) = 4
; run: @unread_slot(2) = 2
; run: @effects_stay() = 1

@count = global i32 0

define i32 @dead_cycle(i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %unused = phi i32 [ 1, %entry ], [ %product, %loop ]
  %product = mul i32 %unused, 3
  %next = add i32 %i, 1
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret i32 %next
}

define i64 @unread_slot(i64 %index) {
  %slot = alloca [4 x i32]
  %element = getelementptr i32, ptr %slot, i64 %index
  store i32 1, ptr %element
  ret i64 %index
}

define i32 @reads() {
  %now = load i32, ptr @count
  ret i32 %now
}

define i32 @writes() {
  store i32 1, ptr @count
  ret i32 0
}

; Inferred attributes let the first call go, but not the second.
define i32 @effects_stay() {
  %first = call i32 @reads()
  %second = call i32 @writes()
  %result = load i32, ptr @count
  ret i32 %result
}
