; passes: specialize,simplify,cfg,dce
; run: @calls(5) = 77
; run: @through_noalias() = 2
; run: @results(3) = 14
; run: @counts(4) = 4

@cell = global i32 0
@never_read = internal global [4 x i32] zeroinitializer
@counter = internal global i32 0
@pointer = global ptr @cell

; Only %factor is the same in every call.
define internal i32 @scale(i32 %x, i32 %factor) noinline {
  %product = mul i32 %x, %factor
  ret i32 %product
}

define internal i32 @pass_on(i32 %x, i32 %factor) noinline {
  %result = call i32 @scale(i32 %x, i32 %factor)
  ret i32 %result
}

; Its address is taken, so there may be other calls.
@taken = global ptr @anyone
define internal i32 @anyone(i32 %x) noinline {
  ret i32 %x
}

define i32 @calls(i32 %x) {
  %a = call i32 @scale(i32 %x, i32 7)
  %b = call i32 @pass_on(i32 6, i32 7)
  %c = call i32 @anyone(i32 0)
  %ab = add i32 %a, %b
  %sum = add i32 %ab, %c
  ret i32 %sum
}

; If it named the variable, its caller's `noalias` would hide the write.
define internal void @set(ptr %p) noinline {
  store i32 2, ptr %p
  ret void
}

define internal i32 @restricted(ptr noalias %p) alwaysinline {
  store i32 1, ptr %p
  call void @set(ptr %p)
  %result = load i32, ptr %p
  ret i32 %result
}

define i32 @through_noalias() {
  %result = call i32 @restricted(ptr @cell)
  ret i32 %result
}

define i32 @seven(i32 %x) noinline {
  store i32 %x, ptr @cell
  ret i32 7
}

define linkonce_odr i32 @perhaps_seven() noinline {
  ret i32 7
}

define i32 @low_bits(i32 %x) noinline {
  store i32 %x, ptr @cell
  %low = and i32 %x, 7
  ret i32 %low
}

define i32 @results(i32 %x) {
  %a = call i32 @seven(i32 %x)
  %b = call i32 @perhaps_seven()
  %low = call i32 @low_bits(i32 %x)
  %is_large = icmp ugt i32 %low, 7
  %c = zext i1 %is_large to i32
  %ab = add i32 %a, %b
  %sum = add i32 %ab, %c
  ret i32 %sum
}

; No pointer can lead to @counter.
define i32 @counts(i32 %x) {
  %element = getelementptr i32, ptr @never_read, i64 2
  store i32 %x, ptr %element
  %unknown = load ptr, ptr @pointer
  store i32 %x, ptr @counter
  store i32 0, ptr %unknown
  %result = load i32, ptr @counter
  ret i32 %result
}
