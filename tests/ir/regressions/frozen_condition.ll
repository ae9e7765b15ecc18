; The compare is false only if the sum is not poison, so the branch must still ask the frozen value.
; passes: thread

declare void @use(i32, i1)

define void @f(i1 %c, i8 %p, i8 %q) {
  br i1 %c, label %add, label %join
add:
  %sum = add nuw i8 %p, 5
  br label %join
join:
  %chosen = phi i8 [ %sum, %add ], [ %q, %0 ]
  %small = icmp ult i8 %chosen, 5
  %frozen = freeze i1 %small
  br i1 %frozen, label %yes, label %no
yes:
  call void @use(i32 1, i1 %frozen)
  ret void
no:
  call void @use(i32 0, i1 %frozen)
  ret void
}
