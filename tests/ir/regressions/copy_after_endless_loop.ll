; The destination need not exist if the loop before the copy never ends.
; passes: copies

declare void @fill(ptr captures(none)) nounwind willreturn memory(argmem: write)

define void @may_spin(ptr %p, i1 %spins) {
entry:
  %t = alloca [64 x i8], align 8
  call void @fill(ptr %t)
  br label %loop
loop:
  br i1 %spins, label %loop, label %done
done:
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %p, ptr align 8 %t, i64 64, i1 false)
  ret void
}

define void @returns(ptr %p, i1 %spins) willreturn {
entry:
  %t = alloca [64 x i8], align 8
  call void @fill(ptr %t)
  br label %loop
loop:
  br i1 %spins, label %loop, label %done
done:
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %p, ptr align 8 %t, i64 64, i1 false)
  ret void
}
