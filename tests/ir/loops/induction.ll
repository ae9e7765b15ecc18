; passes: induction,simplify,cfg,dce
; run: @triangle(100) = 4950
; run: @triangle(-3) = 0
; run: @wrapping(250, 4) = 174
; run: @logarithm(1) = 1
; run: @logarithm(1000) = 10
; run: @may_not_end(8) = 8
; run: @fill(9) = -1
; run: @copy_down(9) = 9
; run: @shift(9) = 10
; run: @smear(9) = 2
; run: @without_builtins(9) = -1
; run: @bzero(@copy, 36)

@cells = global [16 x i32] [i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15, i32 16]
@copy = global [16 x i32] zeroinitializer

define i32 @triangle(i32 %count) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %more, %loop ]
  %more = add i32 %sum, %i
  %next = add nsw i32 %i, 1
  %again = icmp slt i32 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}

define i32 @wrapping(i8 %from, i8 %to) {
entry:
  br label %loop
loop:
  %i = phi i8 [ %from, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %more, %loop ]
  %more = add i32 %sum, 1
  %next = add i8 %i, 3
  %again = icmp ne i8 %next, %to
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}

; An odd count is never met, so the loop stays.
define i32 @may_not_end(i32 %count) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %next = add i32 %i, 2
  %again = icmp ne i32 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %count
}

define i32 @fill(i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %to = getelementptr i32, ptr @copy, i64 %i
  store i32 -1, ptr %to
  %next = add nuw nsw i64 %i, 1
  %again = icmp ult i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  %result = load i32, ptr getelementptr (i32, ptr @copy, i64 8)
  ret i32 %result
}

define i32 @copy_down(i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ %count, %entry ], [ %next, %loop ]
  %from = getelementptr i32, ptr @cells, i64 %i
  %to = getelementptr i32, ptr @copy, i64 %i
  %cell = load i32, ptr %from
  store i32 %cell, ptr %to
  %next = add nsw i64 %i, -1
  %again = icmp sgt i64 %i, 0
  br i1 %again, label %loop, label %done
done:
  %result = load i32, ptr getelementptr (i32, ptr @copy, i64 8)
  ret i32 %result
}

define i32 @shift(i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %from = getelementptr i32, ptr getelementptr (i32, ptr @cells, i64 1), i64 %i
  %to = getelementptr i32, ptr @cells, i64 %i
  %cell = load i32, ptr %from
  store i32 %cell, ptr %to
  %next = add nuw nsw i64 %i, 1
  %again = icmp ult i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  %result = load i32, ptr getelementptr (i32, ptr @cells, i64 8)
  ret i32 %result
}

; Each iteration reads what the one before wrote, which no `memmove` does.
define i32 @smear(i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %from = getelementptr i32, ptr @cells, i64 %i
  %to = getelementptr i32, ptr getelementptr (i32, ptr @cells, i64 1), i64 %i
  %cell = load i32, ptr %from
  store i32 %cell, ptr %to
  %next = add nuw nsw i64 %i, 1
  %again = icmp ult i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  %result = load i32, ptr getelementptr (i32, ptr @cells, i64 8)
  ret i32 %result
}

define i32 @without_builtins(i64 %count) "no-builtins" {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %to = getelementptr i32, ptr @copy, i64 %i
  store i32 -1, ptr %to
  %next = add nuw nsw i64 %i, 1
  %again = icmp ult i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  %result = load i32, ptr getelementptr (i32, ptr @copy, i64 8)
  ret i32 %result
}

define void @bzero(ptr %base, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %to = getelementptr i8, ptr %base, i64 %i
  store i8 0, ptr %to
  %next = add nuw nsw i64 %i, 1
  %again = icmp ult i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret void
}

define i32 @logarithm(i32 %number) {
entry:
  br label %loop
loop:
  %left = phi i32 [ %number, %entry ], [ %half, %loop ]
  %count = phi i32 [ 0, %entry ], [ %more, %loop ]
  %half = lshr i32 %left, 1
  %more = add i32 %count, 1
  %again = icmp ne i32 %half, 0
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}
