define void @wait(ptr %flag) {
entry:
  br label %loop
loop:
  call void @llvm.x86.sse2.pause()
  %busy = load volatile i1, ptr %flag
  br i1 %busy, label %loop, label %done
done:
  ret void
}
