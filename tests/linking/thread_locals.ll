; Thread-locals of each model: ours, the program's and those of another shared library.

@general = thread_local global i32 1
@local = internal thread_local global [4 x i32] [i32 0, i32 0, i32 2, i32 0], align 64
@zeroed = private thread_local global i32 0
@initial = thread_local(initialexec) global i32 4
@synonym = thread_local alias i32, ptr @general
@in_program = external thread_local global i32
@in_library = external thread_local global i32
@in_library_initial = external thread_local(initialexec) global i32

declare ptr @llvm.threadlocal.address.p0(ptr)

define void @addresses(ptr %out) {
  %general = call ptr @llvm.threadlocal.address.p0(ptr @general)
  call void @note(ptr %out, i64 0, ptr %general)
  %local = call ptr @llvm.threadlocal.address.p0(ptr @local)
  %third = getelementptr i32, ptr %local, i64 2
  call void @note(ptr %out, i64 1, ptr %third)
  %zeroed = call ptr @llvm.threadlocal.address.p0(ptr @zeroed)
  call void @note(ptr %out, i64 2, ptr %zeroed)
  %initial = call ptr @llvm.threadlocal.address.p0(ptr @initial)
  call void @note(ptr %out, i64 3, ptr %initial)
  %in_program = call ptr @llvm.threadlocal.address.p0(ptr @in_program)
  call void @note(ptr %out, i64 4, ptr %in_program)
  %in_library = call ptr @llvm.threadlocal.address.p0(ptr @in_library)
  call void @note(ptr %out, i64 5, ptr %in_library)
  %in_library_initial = call ptr @llvm.threadlocal.address.p0(ptr @in_library_initial)
  call void @note(ptr %out, i64 6, ptr %in_library_initial)
  ret void
}

define i32 @increment() {
  %zeroed = call ptr @llvm.threadlocal.address.p0(ptr @zeroed)
  %old = load i32, ptr %zeroed
  %new = add i32 %old, 1
  store i32 %new, ptr %zeroed
  ret i32 %new
}

define private void @note(ptr %out, i64 %index, ptr %address) {
  %place = getelementptr ptr, ptr %out, i64 %index
  store ptr %address, ptr %place
  ret void
}

; The linker turns the addition that makes this address into a `lea`, after which the flags are still those of the `or`.
define i32 @is_negative() {
  call void asm sideeffect "orl $$-1, %eax", "~{eax},~{flags}"()
  %address = call ptr @llvm.threadlocal.address.p0(ptr @in_program)
  %bits = ptrtoint ptr %address to i64
  %is_negative = icmp slt i64 %bits, 0
  br i1 %is_negative, label %yes, label %no
yes:
  store volatile i32 0, ptr %address
  ret i32 1
no:
  ret i32 0
}
