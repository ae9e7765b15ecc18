; Frames of each shape. `unwinding.c` unwinds from every instruction that runs here.

; Called through the GOT, since lld gives its PLT no unwind entries.
declare void @consume(ptr) nonlazybind

; Keeps six values across a call, and leaves in three ways.
define internal i64 @saves_registers(ptr %values, i64 %way) noinline uwtable {
  %a = load volatile i64, ptr %values
  %b = load volatile i64, ptr %values
  %c = load volatile i64, ptr %values
  %d = load volatile i64, ptr %values
  %e = load volatile i64, ptr %values
  call void @consume(ptr %values)
  switch i64 %way, label %sum [i64 0, label %early i64 1, label %tail]
early:
  ret i64 %a
tail:
  %result = tail call i64 @leaf(i64 %b)
  ret i64 %result
sum:
  store volatile i64 %c, ptr %values
  store volatile i64 %d, ptr %values
  store volatile i64 %e, ptr %values
  ret i64 %way
}

define internal i64 @leaf(i64 %x) noinline nounwind uwtable {
  %slot = alloca i64
  store volatile i64 %x, ptr %slot
  %y = load volatile i64, ptr %slot
  ret i64 %y
}

define internal void @dynamic(i64 %size) noinline uwtable "probe-stack"="inline-asm" {
  %memory = alloca i8, i64 %size, align 64
  call void @consume(ptr %memory)
  call void @consume(ptr %memory)
  ret void
}

define internal void @probed() noinline uwtable "probe-stack"="inline-asm" {
  %memory = alloca [40000 x i8]
  call void @consume(ptr %memory)
  ret void
}

define void @subject(i64 %way) uwtable "frame-pointer"="all" {
  %values = alloca i64
  store i64 1, ptr %values
  call i64 @saves_registers(ptr %values, i64 %way)
  %size = mul i64 %way, 5000
  call void @dynamic(i64 %size)
  call void @probed()
  ret void
}
