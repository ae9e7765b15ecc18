; passes: carry,dce
; run: @prefix_sums(4) = 10
; run: @overwritten(4, getelementptr (i32, ptr @cells, i64 2)) = 10

@cells = global [4 x i32] [i32 1, i32 2, i32 3, i32 4]

define i32 @prefix_sums(i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 1, %entry ], [ %next, %loop ]
  %here = getelementptr i32, ptr @cells, i64 %i
  %before = getelementptr i8, ptr %here, i64 -4
  %earlier = load i32, ptr %before
  %own = load i32, ptr %here
  %sum = add i32 %earlier, %own
  store i32 %sum, ptr %here
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %sum
}

; The other store may change what the next iteration loads.
define i32 @overwritten(i64 %count, ptr %other) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 1, %entry ], [ %next, %loop ]
  %here = getelementptr i32, ptr @cells, i64 %i
  %before = getelementptr i8, ptr %here, i64 -4
  %earlier = load i32, ptr %before
  %own = load i32, ptr %here
  %sum = add i32 %earlier, %own
  store i32 %sum, ptr %here
  store i32 0, ptr %other
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %sum
}
