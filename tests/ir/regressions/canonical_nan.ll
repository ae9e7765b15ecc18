; A signalling NaN becomes quiet, which no fold may undo.
; run: @is_quiet(9218868437227405313) = true
; run: @is_quiet(4607182418800017408) = false

define i1 @is_quiet(i64 %bits) {
  %number = bitcast i64 %bits to double
  %canonical = call double @llvm.canonicalize.f64(double %number)
  %result = bitcast double %canonical to i64
  %top = lshr i64 %result, 51
  %quiet = trunc i64 %top to i1
  ret i1 %quiet
}
