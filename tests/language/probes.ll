; Zig names its own routine for probing. Exits with 0 if every page of a large frame has been touched, although the
; function itself uses only the lowest.

declare i32 @mincore(ptr, i64, ptr)

define internal i32 @untouched_pages() noinline "probe-stack"="__zig_probe_stack" {
entry:
  %large = alloca [1048576 x i8], align 4096
  %resident = alloca [256 x i8]
  store volatile i8 1, ptr %large
  %status = call i32 @mincore(ptr %large, i64 1048576, ptr %resident)
  %bytes = load <256 x i8>, ptr %resident, align 1
  %all = call i8 @llvm.vector.reduce.and.v256i8(<256 x i8> %bytes)
  %bit = and i8 %all, 1
  %missing = icmp eq i8 %bit, 0
  %result = select i1 %missing, i32 1, i32 %status
  ret i32 %result
}

define i32 @main() {
  %result = call i32 @untouched_pages()
  ret i32 %result
}
