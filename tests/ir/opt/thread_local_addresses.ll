; passes: simplify
; run: @is_null() = false

@counter = thread_local global i32 0

define i1 @is_null() {
  %address = call ptr @llvm.threadlocal.address.p0(ptr @counter)
  %is_null = icmp eq ptr %address, null
  ret i1 %is_null
}

; Nothing is known of an offset that may leave the variable.
define i1 @is_null_beyond(i64 %offset) {
  %address = call ptr @llvm.threadlocal.address.p0(ptr @counter)
  %beyond = getelementptr i8, ptr %address, i64 %offset
  %is_null = icmp eq ptr %beyond, null
  ret i1 %is_null
}
