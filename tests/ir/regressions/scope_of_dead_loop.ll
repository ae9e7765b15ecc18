; The accesses on the two sides of the loop are in different instances of the scope, also once the loop is gone.
; passes: induction
; run: @f(@cell, 3) = 2

@cell = global i32 1

define i32 @f(ptr %p, i32 %count) noinline {
entry:
  call void @llvm.experimental.noalias.scope.decl(metadata !0)
  store i32 2, ptr %p, !alias.scope !0
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  call void @llvm.experimental.noalias.scope.decl(metadata !0)
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %count
  br i1 %more, label %loop, label %done
done:
  %seen = load i32, ptr @cell, !noalias !0
  ret i32 %seen
}

declare void @llvm.experimental.noalias.scope.decl(metadata)

!0 = !{!1}
!1 = distinct !{!1, !2}
!2 = distinct !{!2}
