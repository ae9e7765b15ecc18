; passes: reduce,dce
; run: @widened(@cells, 5) = 35
; run: @column(@cells, 4, 4) = 28
; run: @wraps(@cells, 14) = 34
; run: @already(@cells, 3) = 6

@cells = global [16 x i32] [i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15, i32 16]

define i32 @widened(ptr %base, i32 %count) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %more, %loop ]
  %thrice = mul nsw i32 %i, 3
  %wide = sext i32 %thrice to i64
  %from = getelementptr i32, ptr %base, i64 %wide
  %cell = load i32, ptr %from
  %more = add i32 %sum, %cell
  %next = add nsw i32 %i, 1
  %again = icmp slt i32 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}

define i32 @column(ptr %base, i64 %width, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %more, %loop ]
  %row = mul i64 %i, %width
  %from = getelementptr i32, ptr %base, i64 %row
  %cell = load i32, ptr %from
  %more = add i32 %sum, %cell
  %next = add nuw nsw i64 %i, 1
  %again = icmp ult i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}

; The counter wraps, so it cannot be widened.
define i32 @wraps(ptr %base, i4 %first) {
entry:
  br label %loop
loop:
  %i = phi i4 [ %first, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %more, %loop ]
  %wide = zext i4 %i to i64
  %from = getelementptr i32, ptr %base, i64 %wide
  %cell = load i32, ptr %from
  %more = add i32 %sum, %cell
  %next = add i4 %i, 1
  %again = icmp ne i4 %next, 2
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}

; Nothing would be gained.
define i32 @already(ptr %base, i64 %count) {
entry:
  %end = getelementptr inbounds i32, ptr %base, i64 %count
  br label %loop
loop:
  %i = phi ptr [ %base, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %more, %loop ]
  %cell = load i32, ptr %i
  %more = add i32 %sum, %cell
  %next = getelementptr inbounds i32, ptr %i, i64 1
  %again = icmp ne ptr %next, %end
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}
