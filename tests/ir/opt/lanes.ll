; passes: simplify
; run: @constant() = <i16 1, i16 0, i16 -1, i16 -1>
; run: @moved() = <i32 7, i32 2, i32 4, i32 7>
; run: @whole() = 513
; run: @splat(3) = <i8 3, i8 3, i8 3, i8 3>
; run: @zero_extended(@number) = <i32 -5, i32 0, i32 0, i32 0>
; run: @mixed(1, 2) = <i32 1, i32 8, i32 2, i32 9>
; run: @shared(4) = <i32 8, i32 3>
; run: @anywhere(5, 0) = <i32 5, i32 6>

@number = global i32 -5

define <4 x i16> @constant() {
  %first = insertelement <2 x i32> poison, i32 1, i64 0
  %both = insertelement <2 x i32> %first, i32 -1, i64 1
  %words = bitcast <2 x i32> %both to <4 x i16>
  ret <4 x i16> %words
}

define <4 x i32> @moved() {
  %mixed = shufflevector <2 x i32> <i32 1, i32 2>, <2 x i32> <i32 3, i32 4>, <4 x i32> <i32 poison, i32 1, i32 3, i32 0>
  %chosen = select <4 x i1> <i1 0, i1 1, i1 1, i1 0>, <4 x i32> %mixed, <4 x i32> splat (i32 7)
  ret <4 x i32> %chosen
}

define i16 @whole() {
  %both = insertelement <2 x i8> <i8 1, i8 0>, i8 2, i64 1
  %word = bitcast <2 x i8> %both to i16
  ret i16 %word
}

define <4 x i8> @splat(i8 %x) {
  %a = insertelement <4 x i8> poison, i8 %x, i64 0
  %b = insertelement <4 x i8> %a, i8 %x, i64 1
  %c = insertelement <4 x i8> %b, i8 %x, i64 2
  %d = insertelement <4 x i8> %c, i8 %x, i64 3
  ret <4 x i8> %d
}

define <4 x i32> @zero_extended(ptr %p) {
  %x = load i32, ptr %p
  %a = insertelement <4 x i32> poison, i32 %x, i64 0
  %b = insertelement <4 x i32> %a, i32 0, i64 1
  %c = insertelement <4 x i32> %b, i32 0, i64 2
  %d = insertelement <4 x i32> %c, i32 0, i64 3
  ret <4 x i32> %d
}

; The second insertion at position 3 wins.
define <4 x i32> @mixed(i32 %x, i32 %y) {
  %a = insertelement <4 x i32> zeroinitializer, i32 %x, i64 0
  %b = insertelement <4 x i32> %a, i32 %x, i64 3
  %c = insertelement <4 x i32> %b, i32 8, i64 1
  %d = insertelement <4 x i32> %c, i32 %y, i64 2
  %e = insertelement <4 x i32> %d, i32 9, i64 3
  ret <4 x i32> %e
}

; Not changed: the first insertion would be made twice.
define <2 x i32> @shared(i32 %x) {
  %a = insertelement <2 x i32> <i32 0, i32 1>, i32 %x, i64 0
  %b = insertelement <2 x i32> %a, i32 2, i64 1
  %sum = add <2 x i32> %a, %b
  ret <2 x i32> %sum
}

; Not changed: the first position is not known.
define <2 x i32> @anywhere(i32 %x, i64 %position) {
  %a = insertelement <2 x i32> zeroinitializer, i32 %x, i64 %position
  %b = insertelement <2 x i32> %a, i32 6, i64 1
  ret <2 x i32> %b
}
