; The temporary is read in a later life, when the destination of its copy is gone.
; passes: copies

declare void @fill(ptr captures(none)) nounwind willreturn memory(argmem: write)
declare void @look(ptr captures(none)) memory(argmem: read)
declare void @unmap(ptr)

define void @f(ptr %p) {
  %t = alloca [64 x i8], align 8
  call void @llvm.lifetime.start(ptr %t)
  call void @fill(ptr %t)
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %p, ptr align 8 %t, i64 64, i1 false)
  call void @llvm.lifetime.end(ptr %t)
  call void @unmap(ptr %p)
  call void @llvm.lifetime.start(ptr %t)
  call void @look(ptr %t)
  ret void
}
