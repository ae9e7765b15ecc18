; passes: inline,hoist,scopes
; run: @once(3) = 21
; run: @each_round(3) = 43
; run: @declared_in_loop(3) = 43
; run: @through_escape(3) = 8

@cells = global [2 x i32] zeroinitializer
@first = global ptr @cells
@second = global ptr getelementptr (i32, ptr @cells, i64 1)
@saved = global ptr null

define internal void @add_to(ptr noalias %to, ptr %from, i32 %count) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %step = load i32, ptr %from
  %old = load i32, ptr %to
  %new = add i32 %old, %step
  store i32 %new, ptr %to
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret void
}

; The load of the step leaves the inlined loop.
define i32 @once(i32 %count) {
  %to = load ptr, ptr @first
  %from = load ptr, ptr @second
  store i32 0, ptr %to
  store i32 7, ptr %from
  call void @add_to(ptr %to, ptr %from, i32 %count)
  %sum = load i32, ptr %to
  ret i32 %sum
}

; It must not leave the outer loop, where the next call writes what this one reads.
define i32 @each_round(i32 %count) {
entry:
  %a = load ptr, ptr @first
  %b = load ptr, ptr @second
  store i32 1, ptr %a
  store i32 1, ptr %b
  br label %loop
loop:
  %again = phi i1 [ true, %entry ], [ false, %loop ]
  call void @add_to(ptr %a, ptr %b, i32 %count)
  call void @add_to(ptr %b, ptr %a, i32 %count)
  br i1 %again, label %loop, label %done
done:
  %sum = load i32, ptr %a
  ret i32 %sum
}

; A scope that starts in each iteration says nothing of the next: the first stores where the second loads.
define i32 @declared_in_loop(i32 %count) {
entry:
  %a = load ptr, ptr @first
  %b = load ptr, ptr @second
  store i32 1, ptr %a
  br label %loop
loop:
  %reads = phi i1 [ false, %entry ], [ true, %write ]
  %to = phi ptr [ %a, %entry ], [ %b, %write ]
  %value = phi i32 [ 43, %entry ], [ 0, %write ]
  call void @llvm.experimental.noalias.scope.decl(metadata !0)
  br i1 %reads, label %read, label %write
read:
  %seen = load i32, ptr @cells, !noalias !0
  br label %write
write:
  %result = phi i32 [ %seen, %read ], [ 0, %loop ]
  store i32 %value, ptr %to, !alias.scope !0
  br i1 %reads, label %done, label %loop
done:
  ret i32 %result
}

; A pointer that is loaded may be a copy of a parameter that has escaped.
define internal void @double(ptr noalias %cell, i32 %count) {
entry:
  store volatile ptr %cell, ptr @saved
  %copy = load volatile ptr, ptr @saved
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %old = load i32, ptr %copy
  %new = shl i32 %old, 1
  store i32 %new, ptr %cell
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret void
}

define i32 @through_escape(i32 %count) {
  store i32 1, ptr @cells
  call void @double(ptr @cells, i32 %count)
  %result = load i32, ptr @cells
  ret i32 %result
}

declare void @llvm.experimental.noalias.scope.decl(metadata)

!0 = !{!1}
!1 = distinct !{!1, !2}
!2 = distinct !{!2}
