; passes: library,simplify,dce
; run: @folded() = 9
; run: @copies(@buffer) = 5
; run: @equal(@hello, @help) = 1
; run: @prints(@hello)
; run: @unused_memory(7) = 1
; run: @kept_memory(7) = 7
; run: @root(16.0) = 4.0
; run: @not_builtin() = 104

@hello = constant [6 x i8] c"hello\00"
@help = constant [5 x i8] c"help\00"
@line = constant [4 x i8] c"%s\0A\00"
@dot = constant [2 x i8] c".\00"
@buffer = global [16 x i8] zeroinitializer

declare i64 @strlen(ptr)
declare i32 @strncmp(ptr, ptr, i64)
declare i32 @memcmp(ptr, ptr, i64)
declare ptr @strrchr(ptr, i32)
declare ptr @strcpy(ptr, ptr)
declare ptr @__memset_chk(ptr, i32, i64, i64)
declare i32 @sprintf(ptr, ptr, ...)
declare i32 @printf(ptr, ...)
declare ptr @malloc(i64)
declare void @free(ptr)
declare ptr @_Znwm(i64) nobuiltin
declare void @_ZdlPv(ptr) nobuiltin
declare double @sqrt(double)

define i64 @folded() {
  %length = call i64 @strlen(ptr @hello)
  %order = call i32 @strncmp(ptr @hello, ptr @help, i64 3)
  %last = call ptr @strrchr(ptr @hello, i32 108)
  %rest = call i64 @strlen(ptr %last)
  %wide = sext i32 %order to i64
  %twice = shl i64 %rest, 1
  %partial = add i64 %length, %wide
  %sum = add i64 %partial, %twice
  ret i64 %sum
}

define i32 @copies(ptr %to) {
  %same = call ptr @strcpy(ptr %to, ptr @help)
  call ptr @__memset_chk(ptr %same, i32 0, i64 2, i64 16)
  %count = call i32 (ptr, ptr, ...) @sprintf(ptr %to, ptr @hello)
  ret i32 %count
}

; The check may fail, so it stays.
define void @overflows(ptr %to) {
  call ptr @__memset_chk(ptr %to, i32 0, i64 17, i64 16)
  ret void
}

define i1 @equal(ptr %left, ptr %right) {
  %order = call i32 @memcmp(ptr %left, ptr %right, i64 3)
  %is_equal = icmp eq i32 %order, 0
  ret i1 %is_equal
}

; The last call stays, as `puts` would give another result.
define i32 @prints(ptr %text) {
  call i32 (ptr, ...) @printf(ptr @line, ptr %text)
  call i32 (ptr, ...) @printf(ptr @dot)
  %count = call i32 (ptr, ...) @printf(ptr @line, ptr %text)
  ret i32 %count
}

define i1 @unused_memory(i32 %x) {
  %memory = call ptr @malloc(i64 4)
  store i32 %x, ptr %memory
  %is_there = icmp ne ptr %memory, null
  call void @free(ptr %memory)
  %object = call ptr @_Znwm(i64 4) builtin
  call void @_ZdlPv(ptr %object) builtin
  ret i1 %is_there
}

; A direct call of `operator new` is not the compiler's to remove.
define i32 @kept_memory(i32 %x) {
  %object = call ptr @_Znwm(i64 4)
  call void @_ZdlPv(ptr %object)
  ret i32 %x
}

; `malloc` may change an `int`, which may be `errno`, but nothing wider.
define i64 @around_malloc(ptr %narrow, ptr %wide, ptr %out) {
  %a = load i32, ptr %narrow
  %b = load i64, ptr %wide
  %memory = call ptr @malloc(i64 %b)
  %c = load i32, ptr %narrow
  %d = load i64, ptr %wide
  store ptr %memory, ptr %out
  %change = sub i32 %c, %a
  %extended = zext i32 %change to i64
  %sum = add i64 %extended, %d
  ret i64 %sum
}

define double @root(double %x) {
  %root = call double @sqrt(double %x)
  ret double %root
}

define internal ptr @strchr(ptr %text, i32 %letter) {
  ret ptr %text
}

define i64 @freestanding() "no-builtins" {
  %length = call i64 @strlen(ptr @hello)
  ret i64 %length
}

define i8 @not_builtin() {
  %length = call i64 @strlen(ptr @hello) nobuiltin
  %own = call ptr @strchr(ptr @hello, i32 111)
  %letter = load i8, ptr %own
  ret i8 %letter
}
