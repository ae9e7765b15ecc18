; passes: thread,simplify,cfg
; run: @tagged(0) = 99
; run: @tagged(20) = 5
; run: @header_stays(3) = 3

define i32 @tagged(i32 %x) {
entry:
  %is_zero = icmp eq i32 %x, 0
  br i1 %is_zero, label %join, label %some
some:
  %quotient = udiv i32 100, %x
  br label %join
join:
  %tag = phi i8 [ 0, %entry ], [ 1, %some ]
  %payload = phi i32 [ undef, %entry ], [ %quotient, %some ]
  %is_none = icmp eq i8 %tag, 0
  br i1 %is_none, label %none, label %use
use:
  ret i32 %payload
none:
  ret i32 99
}

define i32 @header_stays(i32 %n) {
entry:
  br label %header
header:
  %more = phi i1 [ true, %entry ], [ %again, %body ]
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  br i1 %more, label %body, label %done
body:
  %next = add i32 %i, 1
  %again = icmp slt i32 %next, %n
  br label %header
done:
  ret i32 %i
}
