; passes: sroa,reshape
; run: @caller(3) = 30
; run: @refused(3) = 11
; run: @recursive(4) = 12

@cell = global i32 0

define internal i32 @sum(i64 %unused, ptr %pair) noinline {
  %first = load i32, ptr %pair, align 8, !noundef !0
  %second_field = getelementptr i8, ptr %pair, i64 4
  %second = load i32, ptr %second_field, align 4
  %sum = add i32 %first, %second
  ret i32 %sum
}

; Nothing can change what a `noalias` pointer is read from, and it is safe to read early.
define internal i32 @late(ptr noalias align 4 dereferenceable(4) %p, i1 %reads) noinline {
entry:
  store i32 0, ptr @cell
  br i1 %reads, label %read, label %done
read:
  %value = load i32, ptr %p
  br label %done
done:
  %result = phi i32 [ %value, %read ], [ 0, %entry ]
  ret i32 %result
}

define internal i32 @result_unused(i32 %x, i32 %only_for_result) noinline {
  store i32 %x, ptr @cell
  %result = mul i32 %only_for_result, 3
  ret i32 %result
}

define internal i32 @gives_argument(i32 %x) noinline {
  store i32 %x, ptr @cell
  ret i32 %x
}

define i32 @caller(i32 %x) personality ptr @personality {
entry:
  %pair = alloca [2 x i32], align 8
  store i32 %x, ptr %pair
  %second = getelementptr i8, ptr %pair, i64 4
  store i32 12, ptr %second
  %a = call i32 @sum(i64 1, ptr %pair)
  %b = call i32 @late(ptr %second, i1 true)
  call i32 @result_unused(i32 %x, i32 %a)
  %c = invoke i32 @gives_argument(i32 %x) to label %done unwind label %pad
done:
  %ab = add i32 %a, %b
  %sum = add i32 %ab, %c
  ret i32 %sum
pad:
  %exception = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %exception
}

define i32 @personality() {
  ret i32 0
}

define internal i32 @written_first(ptr align 4 dereferenceable(4) %p, ptr %q) noinline {
  store i32 8, ptr %q
  %value = load i32, ptr %p
  ret i32 %value
}

define internal i32 @may_be_null(ptr %p, i1 %reads) noinline {
entry:
  br i1 %reads, label %read, label %done
read:
  %value = load i32, ptr %p
  ret i32 %value
done:
  ret i32 0
}

define internal i32 @jumped_to(i32 %x, i32 %unused) noinline {
  ret i32 %x
}

define internal i32 @jumps(i32 %x, i32 %y) noinline {
  %result = musttail call i32 @jumped_to(i32 %x, i32 0)
  ret i32 %result
}

define i32 @refused(i32 %x) {
  %a = call i32 @written_first(ptr @cell, ptr @cell)
  %b = call i32 @may_be_null(ptr null, i1 false)
  %c = call i32 @jumps(i32 %x, i32 0)
  %ab = add i32 %a, %b
  %sum = add i32 %ab, %c
  ret i32 %sum
}

define internal i32 @triple(ptr %only_passed_on, i32 %n) {
entry:
  %is_zero = icmp eq i32 %n, 0
  br i1 %is_zero, label %base, label %step
base:
  ret i32 0
step:
  %less = add i32 %n, -1
  %rest = call i32 @triple(ptr %only_passed_on, i32 %less)
  %result = add i32 %rest, 3
  ret i32 %result
}

define i32 @recursive(i32 %n) {
  %result = call i32 @triple(ptr @cell, i32 %n)
  ret i32 %result
}

!0 = !{}
