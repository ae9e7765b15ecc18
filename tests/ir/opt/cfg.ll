; passes: expect,simplify,cfg,dce
; run: @diamond(1, 5) = 6
; run: @diamond(0, 5) = 10
; run: @division_stays(0) = 0
; run: @chain(7) = 1
; run: @chain(20) = 2
; run: @chain(8) = 0
; run: @unlikely(0, 4) = 4

define i32 @diamond(i1 %which, i32 %x) {
entry:
  br i1 %which, label %left, label %right
left:
  %more = add i32 %x, 1
  br label %join
right:
  %twice = shl i32 %x, 1
  br label %join
join:
  %result = phi i32 [ %more, %left ], [ %twice, %right ]
  ret i32 %result
}

define i32 @division_stays(i32 %x) {
entry:
  %is_zero = icmp eq i32 %x, 0
  br i1 %is_zero, label %join, label %divide
divide:
  %quotient = udiv i32 100, %x
  br label %join
join:
  %result = phi i32 [ 0, %entry ], [ %quotient, %divide ]
  ret i32 %result
}

define i32 @chain(i32 %x) {
entry:
  %is_3 = icmp eq i32 %x, 3
  br i1 %is_3, label %one, label %second
second:
  %not_7 = icmp ne i32 %x, 7
  br i1 %not_7, label %third, label %one
third:
  %is_20 = icmp eq i32 %x, 20
  br i1 %is_20, label %two, label %none
one:
  ret i32 1
two:
  ret i32 2
none:
  ret i32 0
}

; A predictable branch is better than a select.
define i32 @unlikely(i1 %rare, i32 %x) {
entry:
  %hinted = call i1 @llvm.expect.i1(i1 %rare, i1 false)
  br i1 %hinted, label %adjust, label %join
adjust:
  %more = add i32 %x, 5
  br label %join
join:
  %result = phi i32 [ %x, %entry ], [ %more, %adjust ]
  ret i32 %result
}
