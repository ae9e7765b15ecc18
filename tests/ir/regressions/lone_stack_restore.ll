; A stack restore that is alone on one side of a branch must not run on the other side.
; run: @keep(64, 3) = 7
; run: @keep(64, -3) = 0
@seen = global i32 0

define void @scribble() noinline {
  %a = alloca [256 x i8], align 16
  call void @llvm.memset.p0.i64(ptr %a, i8 -1, i64 256, i1 true)
  ret void
}

define i32 @keep(i64 %bytes, i32 %n) noinline {
entry:
  store volatile i32 0, ptr @seen
  %saved = call ptr @llvm.stacksave()
  %a = alloca i8, i64 %bytes, align 16
  store volatile i32 7, ptr %a
  %early = icmp slt i32 %n, 2
  br i1 %early, label %free, label %use
free:
  call void @llvm.stackrestore(ptr %saved)
  br label %done
use:
  call void @scribble()
  %v = load volatile i32, ptr %a
  store volatile i32 %v, ptr @seen
  br label %done
done:
  call void @scribble()
  %got = load volatile i32, ptr @seen
  ret i32 %got
}

