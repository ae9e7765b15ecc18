; passes: common,reassociate,sink,dce
; run: @both_arms(@data, 1)
; run: @both_arms(@data, 0)
; run: @twins(0, 0) = 0
; run: @cancels(5, 7) = 8
; run: @balanced(1, 2, 3, 4) = 20
; run: @ranked(3, 4, 5) = 30
; run: @sunk(@data, 3, 1)
; run: @not_into_loop(3, 2) = 9

@data = global [2 x i64] [i64 7, i64 8]

define void @both_arms(ptr %p, i1 %c) {
entry:
  br i1 %c, label %left, label %right
left:
  %a = load i64, ptr %p, !range !0
  %up = add nsw i64 %a, 1
  store i64 %up, ptr %p
  br label %join
right:
  %b = load i64, ptr %p
  %down = lshr i64 %b, 1
  store i64 %down, ptr %p
  br label %join
join:
  ret void
}

define i32 @twins(i1 %c, i1 %d) {
entry:
  br i1 %c, label %first, label %next
first:
  call void @abort()
  unreachable
next:
  br i1 %d, label %second, label %done
second:
  call void @abort()
  unreachable
done:
  ret i32 0
}

define i32 @cancels(i32 %a, i32 %b) {
  %first = add nsw i32 %a, 1
  %second = sub nsw i32 %a, %b
  %result = sub nsw i32 %first, %second
  ret i32 %result
}

define i32 @balanced(i32 %a, i32 %b, i32 %c, i32 %d) {
  %s1 = add nsw i32 %a, %b
  %s2 = add nsw i32 %s1, %c
  %s3 = add nsw i32 %s2, %d
  %s4 = add nsw i32 %s3, %a
  %s5 = add nsw i32 %s4, %b
  %s6 = add nsw i32 %s5, %c
  %s7 = add nsw i32 %s6, %d
  ret i32 %s7
}

define i32 @ranked(i32 %n, i32 %a, i32 %b) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %s3, %loop ]
  %s1 = add i32 %sum, %a
  %s2 = add i32 %s1, %i
  %s3 = add i32 %s2, %b
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret i32 %s3
}

; The second load cannot pass the store.
define i64 @sunk(ptr %p, i64 %x, i1 %c) {
entry:
  %old = load i64, ptr %p
  store i64 %x, ptr %p
  %second = getelementptr i8, ptr %p, i64 8
  %other = load i64, ptr %second
  %product = mul i64 %other, %old
  br i1 %c, label %use, label %done
use:
  ret i64 %product
done:
  ret i64 0
}

define i64 @not_into_loop(i64 %x, i64 %n) {
entry:
  %square = mul i64 %x, %x
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i64 %i, %n
  br i1 %more, label %body, label %done
body:
  %next = add i64 %i, %square
  br label %loop
done:
  ret i64 %i
}

declare void @abort() noreturn

!0 = !{i64 0, i64 100}
