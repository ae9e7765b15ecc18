; run: @probe_keeps_arguments(7) = 7
; run: @realigned(24) = 24
; run: @shared_slots(3) = 10

; The last argument arrives in r11.
define preserve_nonecc i64 @last(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %g, i64 %h, i64 %i, i64 %j, i64 %k) noinline "probe-stack"="inline-asm" {
  %large = alloca [40000 x i8]
  store volatile i8 0, ptr %large
  ret i64 %k
}

define i64 @probe_keeps_arguments(i64 %x) {
  %result = call preserve_nonecc i64 @last(i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 %x)
  ret i64 %result
}

define i64 @realigned(i64 %n) "stackrealign" {
  %fixed = alloca i64, align 16
  store volatile i64 %n, ptr %fixed
  %dynamic = alloca i8, i64 %n
  call void @llvm.memset.p0.i64(ptr %dynamic, i8 -1, i64 %n, i1 true)
  %kept = load volatile i64, ptr %fixed
  ret i64 %kept
}

; %outer is alive around the loop, so %inner may not take its place. %after may take either's.
define i64 @shared_slots(i64 %n) {
entry:
  %outer = alloca i64
  %inner = alloca i64
  %after = alloca i64
  call void @llvm.lifetime.start.p0(ptr %outer)
  store volatile i64 7, ptr %outer
  br label %test
test:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i64 %i, %n
  br i1 %more, label %body, label %done
done:
  %seven = load volatile i64, ptr %outer
  call void @llvm.lifetime.end.p0(ptr %outer)
  call void @llvm.lifetime.start.p0(ptr %after)
  store volatile i64 %i, ptr %after
  %count = load volatile i64, ptr %after
  call void @llvm.lifetime.end.p0(ptr %after)
  %sum = add i64 %seven, %count
  ret i64 %sum
body:
  call void @llvm.lifetime.start.p0(ptr %inner)
  store volatile i64 %i, ptr %inner
  call void @llvm.lifetime.end.p0(ptr %inner)
  %next = add i64 %i, 1
  br label %test
}
