; run: @three_floats(1.0) = 6.0
; run: @wide_on_stack(5) = 18

; The third result comes back in a register of its own.
define fastcc { double, double, double } @spread(double %x) noinline {
  %second = fadd double %x, 1.0
  %third = fadd double %x, 2.0
  %a = insertvalue { double, double, double } poison, double %x, 0
  %b = insertvalue { double, double, double } %a, double %second, 1
  %c = insertvalue { double, double, double } %b, double %third, 2
  ret { double, double, double } %c
}

define double @three_floats(double %x) {
  %all = call fastcc { double, double, double } @spread(double %x)
  %a = extractvalue { double, double, double } %all, 0
  %b = extractvalue { double, double, double } %all, 1
  %c = extractvalue { double, double, double } %all, 2
  %ab = fadd double %a, %b
  %sum = fadd double %ab, %c
  ret double %sum
}

; Eleven words leave one register, which is too few for the pair.
define preserve_nonecc i64 @many(i64 %a, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i128 %wide, i64 %last) noinline {
  %top = lshr i128 %wide, 64
  %high = trunc i128 %top to i64
  %low = trunc i128 %wide to i64
  %halves = add i64 %high, %low
  %ends = add i64 %a, %last
  %sum = add i64 %halves, %ends
  ret i64 %sum
}

define i64 @wide_on_stack(i64 %x) {
  %sum = call preserve_nonecc i64 @many(i64 %x, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i128 36893488147419103236, i64 7)
  ret i64 %sum
}
