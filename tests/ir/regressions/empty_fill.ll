; passes: stores
; run: @z(@data)

@data = global [2 x i64] zeroinitializer

define void @z(ptr %p) {
 store i32 1, ptr %p
 %q = getelementptr i8, ptr %p, i64 4
 store i32 0, ptr %q
 %r = getelementptr i8, ptr %p, i64 8
 call void @llvm.memset.p0.i64(ptr %r, i8 1, i64 0, i1 false)
 ret void
}
