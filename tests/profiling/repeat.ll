source_filename = "repeat.c"

; A call may end its loop.
define void @repeat(ptr %action, i64 %times) uwtable {
entry:
  br label %body
body:
  %left = phi i64 [ %times, %entry ], [ %fewer, %body ]
  call void %action()
  %fewer = add i64 %left, -1
  %goes_on = icmp ne i64 %fewer, 0
  br i1 %goes_on, label %body, label %done
done:
  ret void
}
