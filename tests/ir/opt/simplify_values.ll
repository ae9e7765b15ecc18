; passes: simplify
; run: @numbered(2, 3) = 0
; run: @flags_are_shared(2147483647) = 1
; run: @known_bits(255) = 0
; run: @wide() = 4
; run: @rounded() = 3
; run: @to_one_bit() = 0
; run: @guarded_division(0) = 7
; run: @select_stops_poison(0, 2147483647) = 0

define i32 @numbered(i32 %x, i32 %y) {
  %first = mul i32 %x, %y
  %second = mul i32 %y, %x
  %result = sub i32 %first, %second
  ret i32 %result
}

; The sum without `nsw` may use the one with it only if the flag goes.
define i32 @flags_are_shared(i32 %x) {
  %slot = alloca i32
  %promised = add nsw i32 %x, 1
  store volatile i32 %promised, ptr %slot
  %plain = add i32 %x, 1
  %result = lshr i32 %plain, 31
  ret i32 %result
}

define i32 @known_bits(i32 %x) {
  %shifted = shl i32 %x, 4
  %sum = add i32 %shifted, 32
  %result = and i32 %sum, 15
  ret i32 %result
}

define i32 @wide() {
  %big = shl i256 1, 200
  %product = mul i256 %big, 12
  %quotient = udiv i256 %product, 3
  %small = lshr i256 %quotient, 200
  %result = trunc i256 %small to i32
  ret i32 %result
}

define i32 @rounded() {
  %third = fdiv double 10.0, 3.0
  %result = fptosi double %third to i32
  ret i32 %result
}

define i32 @to_one_bit() {
  %bit = fptosi double 0.5 to i1
  %result = zext i1 %bit to i32
  ret i32 %result
}

; A division that traps is not folded.
define i32 @guarded_division(i1 %divide) {
entry:
  br i1 %divide, label %trap, label %done
trap:
  %quotient = sdiv i32 -2147483648, -1
  ret i32 %quotient
done:
  ret i32 7
}

; The select must not become `and`.
define i32 @select_stops_poison(i1 %wanted, i32 %x) {
  %next = add nsw i32 %x, 1
  %positive = icmp sgt i32 %next, 0
  %both = select i1 %wanted, i1 %positive, i1 false
  %result = zext i1 %both to i32
  ret i32 %result
}
