; The temporary is read on a path where the destination of its copy is null.
; run: @fill_or_save(null)

@saved = global [64 x i8] zeroinitializer

define void @fill(ptr %t) noinline {
  store i64 1, ptr %t
  ret void
}

define void @save(ptr %t) noinline {
  call void @llvm.memcpy.p0.p0.i64(ptr @saved, ptr %t, i64 64, i1 false)
  ret void
}

define void @fill_or_save(ptr %p) {
  %t = alloca [64 x i8], align 8
  %is_null = icmp eq ptr %p, null
  br i1 %is_null, label %no, label %yes
yes:
  call void @fill(ptr %t)
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %p, ptr align 8 %t, i64 64, i1 false)
  ret void
no:
  call void @save(ptr %t)
  ret void
}
