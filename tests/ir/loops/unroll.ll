; passes: unroll,simplify,cfg,unroll-late,simplify,cfg,dce
; run: @table() = 10
; run: @several(1) = 1
; run: @several(4) = 10
; run: @several(5) = 15
; run: @several(15) = 120
; run: @small(15) = 120

@constants = constant [4 x i32] [i32 1, i32 2, i32 3, i32 4]
@cells = global [16 x i32] [i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15, i32 16]

define i32 @table() {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %more, %loop ]
  %from = getelementptr i32, ptr @constants, i64 %i
  %cell = load i32, ptr %from
  %more = add i32 %sum, %cell
  %next = add nuw nsw i64 %i, 1
  %again = icmp ult i64 %next, 4
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}

define i32 @several(i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %more, %loop ]
  %from = getelementptr i32, ptr @cells, i64 %i
  %cell = load i32, ptr %from
  %more = add i32 %sum, %cell
  %next = add nuw nsw i64 %i, 1
  %again = icmp ne i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}

; Size matters more here.
define i32 @small(i64 %count) optsize {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %more, %loop ]
  %from = getelementptr i32, ptr @cells, i64 %i
  %cell = load i32, ptr %from
  %more = add i32 %sum, %cell
  %next = add nuw nsw i64 %i, 1
  %again = icmp ne i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}
