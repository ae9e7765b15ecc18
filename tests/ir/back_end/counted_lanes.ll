; run: @count(@text, 97) = 3
; run: @count(@text, 0) = 0
; run: @count(@same, 120) = 16
; run: @count_wide(@text) = 6
; run: @count_some(@text) = 2

@text = global [32 x i8] c"abcdefgabcdefgabcdefgaabcdefgabc"
@same = global [16 x i8] c"xxxxxxxxxxxxxxxx"

define i32 @count(ptr %text, i8 %wanted) {
  %bytes = load <16 x i8>, ptr %text, align 1
  %first = insertelement <16 x i8> poison, i8 %wanted, i64 0
  %all = shufflevector <16 x i8> %first, <16 x i8> poison, <16 x i32> zeroinitializer
  %matches = icmp eq <16 x i8> %bytes, %all
  %mask = bitcast <16 x i1> %matches to i16
  %word = zext i16 %mask to i32
  %count = call i32 @llvm.ctpop.i32(i32 %word)
  ret i32 %count
}

; Two registers.
define i32 @count_wide(ptr %text) {
  %bytes = load <32 x i8>, ptr %text, align 1
  %matches = icmp eq <32 x i8> %bytes, splat (i8 97)
  %mask = bitcast <32 x i1> %matches to i32
  %count = call i32 @llvm.ctpop.i32(i32 %mask)
  ret i32 %count
}

; Not all lanes count, so they must not be summed.
define i16 @count_some(ptr %text) {
  %bytes = load <16 x i8>, ptr %text, align 1
  %matches = icmp eq <16 x i8> %bytes, splat (i8 97)
  %mask = bitcast <16 x i1> %matches to i16
  %some = lshr i16 %mask, 1
  %count = call i16 @llvm.ctpop.i16(i16 %some)
  ret i16 %count
}
