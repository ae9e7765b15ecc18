; passes: simplify,cfg
; run: @implied(3) = 1
; run: @implied(30) = 0
; run: @not_implied(-1) = 2
; run: @not_implied(3) = 1
; run: @case_value(4) = 40
; run: @digit(53) = 1
; run: @digit(58) = 0
; run: @never_both(1, 2) = 0

define i32 @implied(i32 %x) {
entry:
  %small = icmp ult i32 %x, 10
  br i1 %small, label %inner, label %out
inner:
  %in_bounds = icmp slt i32 %x, 100
  %result = select i1 %in_bounds, i32 1, i32 2
  ret i32 %result
out:
  ret i32 0
}

; A signed bound says nothing of the unsigned one.
define i32 @not_implied(i32 %x) {
entry:
  %small = icmp slt i32 %x, 10
  br i1 %small, label %inner, label %out
inner:
  %in_bounds = icmp ult i32 %x, 100
  %result = select i1 %in_bounds, i32 1, i32 2
  ret i32 %result
out:
  ret i32 0
}

define i32 @case_value(i32 %x) {
entry:
  switch i32 %x, label %other [ i32 4, label %four
                                i32 9, label %nine ]
four:
  %result = mul i32 %x, 10
  ret i32 %result
nine:
  ret i32 1
other:
  ret i32 %x
}

define i32 @digit(i32 %c) {
  %above = icmp sge i32 %c, 48
  %below = icmp sle i32 %c, 57
  %both = select i1 %above, i1 %below, i1 false
  %result = zext i1 %both to i32
  ret i32 %result
}

define i32 @never_both(i32 %a, i32 %b) {
entry:
  %x = sitofp i32 %a to double
  %y = sitofp i32 %b to double
  %less = fcmp olt double %x, %y
  br i1 %less, label %inner, label %out
inner:
  %greater = fcmp olt double %y, %x
  %result = zext i1 %greater to i32
  ret i32 %result
out:
  ret i32 0
}
