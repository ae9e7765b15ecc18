; passes: simplify,cfg
; run: @below_minimum(1, 5, 3) = 1
; run: @below_minimum(4, 5, 3) = 2
; run: @may_wrap(255, 255) = 0
; run: @signed_guard(-3, 4) = 2
; run: @unreached_case(7) = 3
; run: @three_way(3, 9) = 1
; run: @mixed_orders(-1, 1) = 0
; run: @on_order(2, 2) = 20
; run: @on_order(1, 2) = 10
; run: @on_order(3, 2) = 30

define i32 @below_minimum(i64 %i, i64 %n, i64 %length) {
  %limit = call i64 @llvm.umin.i64(i64 %n, i64 %length)
  %inside = icmp ult i64 %i, %limit
  br i1 %inside, label %check, label %done
check:
  %next = add i64 %i, 1
  %fits = icmp ule i64 %next, %length
  %result = zext i1 %fits to i32
  ret i32 %result
done:
  ret i32 2
}

; Only a strict bound keeps the step from wrapping.
define i32 @may_wrap(i8 %i, i8 %n) {
  %inside = icmp ule i8 %i, %n
  br i1 %inside, label %check, label %done
check:
  %next = add i8 %n, 1
  %fits = icmp ult i8 %i, %next
  %result = zext i1 %fits to i32
  ret i32 %result
done:
  ret i32 2
}

define i32 @signed_guard(i32 %i, i32 %n) {
  %positive = icmp sgt i32 %i, -1
  %below = icmp slt i32 %i, %n
  %both = select i1 %positive, i1 %below, i1 false
  br i1 %both, label %check, label %done
check:
  %fits = icmp ult i32 %i, %n
  %result = zext i1 %fits to i32
  ret i32 %result
done:
  ret i32 2
}

define i32 @unreached_case(i32 %x) {
  %small = urem i32 %x, 5
  switch i32 %small, label %other [ i32 1, label %one
                                    i32 7, label %seven ]
one:
  ret i32 1
seven:
  ret i32 7
other:
  ret i32 3
}

define i1 @three_way(i32 %a, i32 %b) {
  %less = icmp ult i32 %a, %b
  %equal = icmp eq i32 %a, %b
  %sign = select i1 %less, i8 -1, i8 1
  %order = select i1 %equal, i8 0, i8 %sign
  %result = icmp slt i8 %order, 1
  ret i1 %result
}

define i1 @mixed_orders(i32 %a, i32 %b) {
  %signed = icmp slt i32 %a, %b
  %unsigned = icmp ult i32 %a, %b
  %result = and i1 %signed, %unsigned
  ret i1 %result
}

define i32 @on_order(i32 %a, i32 %b) {
  %order = call i8 @llvm.scmp.i8.i32(i32 %a, i32 %b)
  switch i8 %order, label %never [ i8 -1, label %less
                                   i8 0, label %equal
                                   i8 1, label %greater ]
less:
  ret i32 10
equal:
  ret i32 20
greater:
  ret i32 30
never:
  unreachable
}

declare i64 @llvm.umin.i64(i64, i64)
declare i8 @llvm.scmp.i8.i32(i32, i32)
