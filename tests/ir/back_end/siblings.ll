; Two nodes that share one instruction.
; run: @divmod(-47, 10) = -47
; run: @checked(2147483647, 1) = 0
; run: @checked(40, 2) = 42
; run: @used_before_the_branch(-1, 2) = 3
; run: @used_before_the_branch(5, 2) = 7
; run: @carry(-1, 1) = 4
; run: @carry(1, 1) = 3

define i32 @divmod(i32 %a, i32 %b) {
  %quotient = sdiv i32 %a, %b
  %product = mul i32 %quotient, 10
  %remainder = srem i32 %a, %b
  %sum = add i32 %product, %remainder
  ret i32 %sum
}

define i32 @checked(i32 %a, i32 %b) {
entry:
  %pair = call { i32, i1 } @llvm.sadd.with.overflow.i32(i32 %a, i32 %b)
  %sum = extractvalue { i32, i1 } %pair, 0
  %overflows = extractvalue { i32, i1 } %pair, 1
  br i1 %overflows, label %failed, label %done
failed:
  fence seq_cst
  br label %done
done:
  %result = phi i32 [ %sum, %entry ], [ 0, %failed ]
  ret i32 %result
}

define i32 @used_before_the_branch(i32 %a, i32 %b) {
  %pair = call { i32, i1 } @llvm.uadd.with.overflow.i32(i32 %a, i32 %b)
  %sum = extractvalue { i32, i1 } %pair, 0
  %triple = mul i32 %sum, 3
  %overflows = extractvalue { i32, i1 } %pair, 1
  %result = select i1 %overflows, i32 %triple, i32 %sum
  ret i32 %result
}

define i64 @carry(i64 %a, i64 %b) {
  %low = zext i64 %a to i128
  %left = or i128 %low, 55340232221128654848
  %right = zext i64 %b to i128
  %sum = add i128 %left, %right
  %shifted = lshr i128 %sum, 64
  %high = trunc i128 %shifted to i64
  ret i64 %high
}
