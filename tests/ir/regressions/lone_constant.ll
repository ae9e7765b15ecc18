; A module's only function skips the simplifier.
; passes: lower

define i1 @known() {
  %answer = call i1 @llvm.is.constant.i32(i32 5)
  ret i1 %answer
}
