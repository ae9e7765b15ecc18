; passes: simplify,dce
; run: @field(1, 2) = 2
; run: @narrow(200, 100) = 47
; run: @shifted(4660) = 4663
; run: @swap(305419896) = 2018915346
; run: @big_endian(@data) = 16909060
; run: @overwritten(@data) = 513
; run: @lane_signs(<i32 1, i32 2, i32 3, i32 4>, <i32 1, i32 0, i32 3, i32 0>) = 5
; run: @retyped(@data)
; run: @shared_base(@data, 0) = 5

@data = global [16 x i8] c"\01\02\03\04\05\06\07\08\09\0A\0B\0C\0D\0E\0F\10", align 16

define i8 @field(i8 %low, i8 %high) {
  %first = zext i8 %low to i64
  %second = zext i8 %high to i64
  %moved = shl i64 %second, 8
  %both = or i64 %moved, %first
  %back = lshr i64 %both, 8
  %result = trunc i64 %back to i8
  ret i8 %result
}

define i8 @narrow(i8 %a, i8 %b) {
  %first = zext i8 %a to i32
  %second = sext i8 %b to i32
  %sum = add nsw i32 %first, %second
  %mixed = xor i32 %sum, 3
  %result = trunc i32 %mixed to i8
  ret i8 %result
}

define i32 @shifted(i32 %x) {
  %up = shl i32 %x, 8
  %marked = xor i32 %up, 768
  %result = lshr i32 %marked, 8
  ret i32 %result
}

define i32 @swap(i32 %x) {
  %a = shl i32 %x, 24
  %b1 = and i32 %x, 65280
  %b = shl i32 %b1, 8
  %c1 = lshr i32 %x, 8
  %c = and i32 %c1, 65280
  %d = lshr i32 %x, 24
  %ab = or i32 %a, %b
  %abc = or i32 %ab, %c
  %result = or i32 %abc, %d
  ret i32 %result
}

define i32 @big_endian(ptr %p) {
  %p2 = getelementptr i8, ptr %p, i64 2
  %p3 = getelementptr i8, ptr %p, i64 3
  %top = load i16, ptr %p
  %swapped = call i16 @llvm.bswap.i16(i16 %top)
  %third = load i8, ptr %p2
  %fourth = load i8, ptr %p3
  %a = zext i16 %swapped to i32
  %b = zext i8 %third to i32
  %c = zext i8 %fourth to i32
  %a16 = shl i32 %a, 16
  %b8 = shl i32 %b, 8
  %ab = or i32 %a16, %b8
  %result = or i32 %ab, %c
  ret i32 %result
}

; The first byte is no longer in memory when the second is read.
define i16 @overwritten(ptr %p) {
  %p1 = getelementptr i8, ptr %p, i64 1
  %first = load i8, ptr %p
  store i8 9, ptr %p
  %second = load i8, ptr %p1
  %a = zext i8 %first to i16
  %b = zext i8 %second to i16
  %b8 = shl i16 %b, 8
  %result = or i16 %a, %b8
  ret i16 %result
}

define float @retyped(ptr %p) {
  %bits = load atomic i32, ptr %p acquire, align 4, !range !0
  %result = bitcast i32 %bits to float
  ret float %result
}

define i8 @shared_base(ptr %p, i32 %i) {
  %even = shl nsw i32 %i, 1
  %odd = or disjoint i32 %even, 1
  %next = add nsw i32 %even, 2
  %odd64 = sext i32 %odd to i64
  %next64 = sext i32 %next to i64
  %first = getelementptr i8, ptr %p, i64 %odd64
  %second = getelementptr i8, ptr %p, i64 %next64
  %a = load i8, ptr %first
  %b = load i8, ptr %second
  %result = add i8 %a, %b
  ret i8 %result
}

define i4 @lane_signs(<4 x i32> %a, <4 x i32> %b) {
  %equal = icmp eq <4 x i32> %a, %b
  %wide = sext <4 x i1> %equal to <4 x i32>
  %signs = lshr <4 x i32> %wide, splat (i32 31)
  %mask = trunc <4 x i32> %signs to <4 x i1>
  %result = bitcast <4 x i1> %mask to i4
  ret i4 %result
}

declare i16 @llvm.bswap.i16(i16)

!0 = !{i32 0, i32 -1}
