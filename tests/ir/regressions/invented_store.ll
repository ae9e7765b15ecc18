; A store that never runs says nothing of its slot: neither what type it holds, nor that it is alive.
; passes: promote
; run: @other_type(false) = 42.0
; run: @dead_slot(false) = 49

define float @other_type(i1 %writes) noinline {
entry:
  %cell = alloca i32
  store float 0.0, ptr %cell, !tbaa !4
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  br i1 %writes, label %integer, label %float
integer:
  store i32 %i, ptr %cell, !tbaa !3
  br label %latch
float:
  %zero = and i32 %i, 4
  %address = getelementptr float, ptr %cell, i32 %zero
  store float 42.0, ptr %address, !tbaa !4
  br label %latch
latch:
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, 3
  br i1 %more, label %loop, label %done
done:
  %result = load float, ptr %cell, !tbaa !4
  ret float %result
}

define i32 @dead_slot(i1 %writes) noinline {
entry:
  %dead = alloca i32
  %live = alloca i32
  br i1 %writes, label %start, label %before
start:
  call void @llvm.lifetime.start(ptr %dead)
  br label %before
before:
  call void @llvm.lifetime.start(ptr %live)
  store volatile i32 49, ptr %live
  br label %loop
loop:
  %i = phi i32 [ 0, %before ], [ %next, %latch ]
  br i1 %writes, label %write, label %latch
write:
  store i32 %i, ptr %dead
  br label %latch
latch:
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, 3
  br i1 %more, label %loop, label %done
done:
  %result = load volatile i32, ptr %live
  ret i32 %result
}

!0 = !{!"root"}
!1 = !{!"int", !0, i64 0}
!2 = !{!"float", !0, i64 0}
!3 = !{!1, !1, i64 0}
!4 = !{!2, !2, i64 0}
