; A call of another type takes nothing from its callee's declaration, nor does a guaranteed tail call.
; passes: dce

declare i64 @takes_copy(ptr byval([4 x i64]))
declare void @fills(ptr sret([4 x i64]))

define i64 @other_type(ptr %p) {
  %result = call i64 @takes_copy(ptr %p, i64 1)
  ret i64 %result
}

define void @tail(ptr %p) {
  musttail call void @fills(ptr %p)
  ret void
}
