; The product lies halfway between two bfloats, and an addend far below a double's last bit decides.
; run: @fused(16264, 16264, 3456) = 16273
; run: @fused(16264, 16264, -29312) = 16272
; run: @fused(16264, -16504, -29312) = -16495
; run: @fused(16264, 16264, 0) = 16272
; run: @fused(16264, 16264, 32640) = 32640

define i16 @fused(i16 %a, i16 %b, i16 %c) {
  %x = bitcast i16 %a to bfloat
  %y = bitcast i16 %b to bfloat
  %z = bitcast i16 %c to bfloat
  %result = call bfloat @llvm.fma.bf16(bfloat %x, bfloat %y, bfloat %z)
  %bits = bitcast bfloat %result to i16
  ret i16 %bits
}
