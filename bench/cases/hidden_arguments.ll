; A callee writes through a pointer that the call does not show as one: it is forwarded, or passed as a number.
target triple = "x86_64-pc-linux-gnu"

define void @set(ptr %this, ptr %cell) noinline {
  store i32 0, ptr %cell
  ret void
}

define void @thunk(ptr %this, ...) noinline "thunk" {
  musttail call void (ptr, ...) @set(ptr %this, ...)
  ret void
}

define i32 @main() {
  %first = alloca i32
  %second = alloca i32
  store i32 1, ptr %first
  call void (ptr, ...) @thunk(ptr null, ptr %first)
  %a = load i32, ptr %first
  store i32 2, ptr %second
  %number = ptrtoint ptr %second to i64
  call void @set(ptr null, i64 %number)
  %b = load i32, ptr %second
  %both = or i32 %a, %b
  ret i32 %both
}
