; passes: copies
; run: @built_in_place(5) = 5
; run: @read_in_place(@data) = 7
; run: @source_changes(@data) = 7
; run: @both_live(3) = 7
; run: @told_apart() = 0

@data = global [2 x i64] [i64 7, i64 8]

define void @fill(ptr captures(none) %out, i64 %x) noinline {
  store i64 %x, ptr %out
  %second = getelementptr i8, ptr %out, i64 8
  store i64 0, ptr %second
  ret void
}

define i64 @first(ptr readonly captures(none) %in) noinline memory(argmem: read) {
  %value = load i64, ptr %in
  ret i64 %value
}

define i1 @same(ptr readonly captures(address) %a, ptr readonly captures(address) %b) noinline memory(none) {
  %result = icmp eq ptr %a, %b
  ret i1 %result
}

define i64 @built_in_place(i64 %x) {
  %inner = alloca [16 x i8], align 8
  %outer = alloca [24 x i8], align 8
  call void @fill(ptr %inner, i64 %x)
  %field = getelementptr i8, ptr %outer, i64 8
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %field, ptr align 8 %inner, i64 16, i1 false)
  %result = call i64 @first(ptr %field)
  ret i64 %result
}

define i64 @read_in_place(ptr %p) {
  %copy = alloca [16 x i8], align 8
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %copy, ptr align 8 %p, i64 16, i1 false)
  %result = call i64 @first(ptr %copy)
  ret i64 %result
}

define i64 @source_changes(ptr %p) {
  %copy = alloca [16 x i8], align 8
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %copy, ptr align 8 %p, i64 16, i1 false)
  store i64 1, ptr %p
  %result = call i64 @first(ptr %copy)
  ret i64 %result
}

define i64 @both_live(i64 %x) {
  %original = alloca [16 x i8], align 8
  %copy = alloca [16 x i8], align 8
  call void @fill(ptr %original, i64 %x)
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %copy, ptr align 8 %original, i64 16, i1 false)
  store i64 4, ptr %copy
  %a = call i64 @first(ptr %original)
  %b = call i64 @first(ptr %copy)
  %result = add i64 %a, %b
  ret i64 %result
}

define i1 @told_apart() {
  %original = alloca [16 x i8], align 8
  %copy = alloca [16 x i8], align 8
  call void @fill(ptr %original, i64 1)
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %copy, ptr align 8 %original, i64 16, i1 false)
  %result = call i1 @same(ptr %original, ptr %copy)
  ret i1 %result
}

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
