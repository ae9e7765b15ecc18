; passes: recursion,propagate,simplify,cfg
; run: @factorial(5) = 120
; run: @gcd(84, 36) = 12
; run: @alternating(5) = 3
; run: @shares_slot(3, null) = 1
; run: @never_set(4) = 0
; run: @set_late(20) = 2

define i64 @factorial(i64 %n) {
entry:
  %is_zero = icmp eq i64 %n, 0
  br i1 %is_zero, label %done, label %deeper
deeper:
  %less = add i64 %n, -1
  %inner = call i64 @factorial(i64 %less)
  %product = mul nsw i64 %n, %inner
  br label %done
done:
  %result = phi i64 [ 1, %entry ], [ %product, %deeper ]
  ret i64 %result
}

define i32 @gcd(i32 %a, i32 %b) {
entry:
  %is_zero = icmp eq i32 %b, 0
  br i1 %is_zero, label %done, label %deeper
deeper:
  %rest = urem i32 %a, %b
  %inner = call i32 @gcd(i32 %b, i32 %rest)
  ret i32 %inner
done:
  ret i32 %a
}

define i32 @alternating(i32 %n) {
entry:
  %is_zero = icmp eq i32 %n, 0
  br i1 %is_zero, label %done, label %deeper
deeper:
  %less = add i32 %n, -1
  %inner = call i32 @alternating(i32 %less)
  %difference = sub i32 %n, %inner
  ret i32 %difference
done:
  ret i32 0
}

; Each level reads the slot of the one above.
define i32 @shares_slot(i32 %n, ptr %above) {
entry:
  %own = alloca i32
  store i32 %n, ptr %own
  %is_zero = icmp eq i32 %n, 0
  br i1 %is_zero, label %done, label %deeper
deeper:
  %less = add i32 %n, -1
  %inner = call i32 @shares_slot(i32 %less, ptr %own)
  ret i32 %inner
done:
  %seen = load i32, ptr %above
  ret i32 %seen
}

define i32 @never_set(i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %mode = phi i32 [ 0, %entry ], [ %new, %loop ]
  %is_set = icmp ne i32 %mode, 0
  %new = select i1 %is_set, i32 2, i32 %mode
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret i32 %new
}

define i32 @set_late(i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %mode = phi i32 [ 0, %entry ], [ %new, %loop ]
  %is_late = icmp eq i32 %i, 15
  %new = select i1 %is_late, i32 2, i32 %mode
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret i32 %new
}
