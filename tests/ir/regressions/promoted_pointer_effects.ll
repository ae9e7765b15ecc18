; A pointer that becomes a parameter makes what is written through it argument memory.
; run: @entry() = 0
define internal void @set(ptr %box) noinline memory(readwrite, argmem: read) {
  %p = load ptr, ptr %box
  store i32 0, ptr %p
  ret void
}

define i32 @entry() {
  %x = alloca i32
  %box = alloca ptr
  store i32 1, ptr %x
  store ptr %x, ptr %box
  call void @set(ptr %box)
  %r = load i32, ptr %x
  ret i32 %r
}
