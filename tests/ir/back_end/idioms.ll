; Compares through the carry flag, of three outcomes and of two words; and the near misses that must stay as they are.
; run: @count_below(5, 1, 2) = 6
; run: @count_below(5, 2, 2) = 5
; run: @count_above_most(5, 127) = 5
; run: @count_above_most(5, -128) = 4
; run: @order(1, 2) = 10
; run: @order(2, 2) = 20
; run: @order(2, -1) = 30
; run: @not_an_order(2, -1) = 20
; run: @not_an_order(2, 1) = 30
; run: @wide_at_most(-1, 5, -1, 5) = 1
; run: @wide_at_most(-1, 6, -1, 5) = 0
; run: @wide_at_most(-1, 6, 0, 5) = 1
; run: @signed_low_word(0, -1, 0, 1) = 1
; run: @field(@records, 1024) = 7
; run: @dirty_phi(511, 0) = 255
; run: @dirty_phi(511, 1) = 3
; run: @lazy_quotient(7, 2, 1) = 3
; run: @lazy_quotient(7, 2, 0) = 7

@records = global [4 x [2 x i64]] [[2 x i64] [i64 1, i64 2], [2 x i64] [i64 3, i64 4], [2 x i64] [i64 7, i64 8], [2 x i64] zeroinitializer]

define i32 @count_below(i32 %count, i64 %a, i64 %b) {
  %test = icmp ult i64 %a, %b
  %bit = zext i1 %test to i32
  %sum = add i32 %count, %bit
  ret i32 %sum
}

; One more than the bound does not fit a signed byte.
define i32 @count_above_most(i32 %count, i8 %a) {
  %test = icmp ugt i8 %a, 127
  %bit = zext i1 %test to i32
  %rest = sub i32 %count, %bit
  ret i32 %rest
}

define i32 @order(i32 %a, i32 %b) {
  %order = call i8 @llvm.scmp.i8.i32(i32 %a, i32 %b)
  switch i8 %order, label %same [ i8 -1, label %less  i8 1, label %greater ]
less:
  ret i32 10
same:
  ret i32 20
greater:
  ret i32 30
}

define i32 @not_an_order(i32 %a, i32 %b) {
  %above = icmp sgt i32 %a, %b
  %below = icmp ult i32 %a, %b
  %plus = zext i1 %above to i8
  %minus = zext i1 %below to i8
  %order = sub i8 %plus, %minus
  switch i8 %order, label %same [ i8 -1, label %less  i8 1, label %greater ]
less:
  ret i32 10
same:
  ret i32 20
greater:
  ret i32 30
}

define i32 @wide_at_most(i64 %high, i64 %low, i64 %other_high, i64 %other_low) {
  %tie = icmp eq i64 %high, %other_high
  %lower = icmp ule i64 %low, %other_low
  %upper = icmp sle i64 %high, %other_high
  %test = select i1 %tie, i1 %lower, i1 %upper
  %result = zext i1 %test to i32
  ret i32 %result
}

define i32 @signed_low_word(i64 %high, i64 %low, i64 %other_high, i64 %other_low) {
  %tie = icmp eq i64 %high, %other_high
  %lower = icmp slt i64 %low, %other_low
  %upper = icmp slt i64 %high, %other_high
  %test = select i1 %tie, i1 %lower, i1 %upper
  %result = zext i1 %test to i32
  ret i32 %result
}

define i64 @field(ptr %records, i32 %word) {
  %shifted = lshr i32 %word, 9
  %masked = and i32 %shifted, 3
  %index = zext i32 %masked to i64
  %address = getelementptr [2 x i64], ptr %records, i64 %index
  %value = load i64, ptr %address
  ret i64 %value
}

; The phi is extended on one edge only.
define i64 @dirty_phi(i32 %word, i1 %masks) {
entry:
  %byte = trunc i32 %word to i8
  br i1 %masks, label %mask, label %join
mask:
  %low = and i8 %byte, 3
  br label %join
join:
  %either = phi i8 [ %byte, %entry ], [ %low, %mask ]
  %wide = zext i8 %either to i64
  ret i64 %wide
}

define i32 @lazy_quotient(i32 %a, i32 %b, i1 %divides) {
  %quotient = udiv i32 %a, %b
  %result = select i1 %divides, i32 %quotient, i32 %a
  ret i32 %result
}
