; A table across zero, a bit test, a range and lone cases in one tree; and a switch that never takes its default.
; run: @mixed(-2) = 1
; run: @mixed(-1) = 2
; run: @mixed(0) = 0
; run: @mixed(2) = 4
; run: @mixed(1000) = 1
; run: @mixed(1001) = 0
; run: @mixed(1040) = 1
; run: @mixed(5001) = 2
; run: @mixed(5003) = 0
; run: @mixed(-9223372036854775808) = 3
; run: @mixed(9223372036854775807) = 4
; run: @exhaustive(1) = 5
; run: @exhaustive(2) = 6

define i32 @mixed(i64 %key) {
  switch i64 %key, label %other [
    i64 -2, label %one  i64 -1, label %two  i64 1, label %three  i64 2, label %four
    i64 1000, label %one  i64 1020, label %one  i64 1040, label %one
    i64 5000, label %two  i64 5001, label %two  i64 5002, label %two
    i64 -9223372036854775808, label %three  i64 9223372036854775807, label %four
  ]
other:
  ret i32 0
one:
  ret i32 1
two:
  ret i32 2
three:
  ret i32 3
four:
  ret i32 4
}

define i32 @exhaustive(i2 %key) {
entry:
  switch i2 %key, label %never [ i2 0, label %low  i2 1, label %low  i2 2, label %done  i2 3, label %done ]
never:
  %spin = phi i32 [ 0, %entry ], [ %spin, %never ]
  %again = icmp eq i32 %spin, 0
  br i1 %again, label %never, label %done
low:
  br label %done
done:
  %result = phi i32 [ 6, %entry ], [ 6, %entry ], [ 5, %low ], [ %spin, %never ]
  ret i32 %result
}
