; A local symbol that shares a library function's name is not that function.
; run: @f(2) = 9

@floor = private constant i32 5

define internal i32 @ceil(i32 %x) noinline {
  ret i32 %x
}

define i32 @f(i32 %x) {
  %real = sitofp i32 %x to double
  %more = fadd double %real, 0.5
  %down = call double @llvm.floor.f64(double %more)
  %up = call double @llvm.ceil.f64(double %down)
  %whole = fptosi double %up to i32
  %own = call i32 @ceil(i32 %x)
  %five = load volatile i32, ptr @floor
  %partial = add i32 %whole, %own
  %sum = add i32 %partial, %five
  ret i32 %sum
}
