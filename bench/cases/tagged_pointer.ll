; A pointer with a tag in bit 62 lies far from the memory that a callee reaches through it.
target triple = "x86_64-pc-linux-gnu"

define void @set(ptr %p) noinline {
  %q = getelementptr i8, ptr %p, i64 -4611686018427387904
  store i32 0, ptr %q
  ret void
}

define i32 @f(ptr %p) noinline {
  %q = getelementptr i8, ptr %p, i64 -4611686018427387904
  store i32 1, ptr %q
  call void @set(ptr %p)
  %v = load i32, ptr %q
  ret i32 %v
}

define i32 @main() {
  %s = alloca i32
  %t = getelementptr i8, ptr %s, i64 4611686018427387904
  %r = call i32 @f(ptr %t)
  ret i32 %r
}
