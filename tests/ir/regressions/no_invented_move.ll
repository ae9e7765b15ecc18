; passes: simplify
; run: @relay(@data, @data)

@data = global [100 x i8] zeroinitializer

; Copying straight from the source would take a `memmove`, which this program may not have.
define void @relay(ptr %to, ptr %from) "no-builtins" {
  %buffer = alloca [100 x i8]
  call void @llvm.memcpy.p0.p0.i64(ptr %buffer, ptr %from, i64 100, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %buffer, i64 100, i1 false)
  ret void
}

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
