; passes: unswitch,simplify,cfg,dce
; run: @by_copy(true, 4) = 12
; run: @by_copy(false, 4) = 6
; run: @trivial(true, 4) = 7
; run: @trivial(false, 4) = 4
; run: @never_reached(false, 3) = 3
; run: @first_apart(1) = 100
; run: @first_apart(4) = 106
; run: @varying(5) = 4

@total = global i32 0

define i32 @by_copy(i1 %twice, i32 %count) {
entry:
  store i32 0, ptr @total
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  %sum = phi i32 [ 0, %entry ], [ %more, %latch ]
  %more = add i32 %sum, %i
  br i1 %twice, label %extra, label %latch
extra:
  store i32 %more, ptr @total
  br label %latch
latch:
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, %count
  br i1 %again, label %loop, label %done
done:
  %stored = load i32, ptr @total
  %result = add i32 %more, %stored
  ret i32 %result
}

define i32 @trivial(i1 %stop, i32 %count) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 7, %entry ], [ %next, %latch ]
  br i1 %stop, label %done, label %latch
latch:
  %next = add i32 %i, -1
  store i32 %next, ptr @total
  %again = icmp ugt i32 %next, %count
  br i1 %again, label %loop, label %done
done:
  %result = phi i32 [ %i, %loop ], [ %next, %latch ]
  ret i32 %result
}

; The loop never branches on the condition, which may be poison.
define i32 @never_reached(i1 %condition, i32 %count) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  %late = icmp ugt i32 %i, 100
  br i1 %late, label %test, label %latch
test:
  br i1 %condition, label %extra, label %latch
extra:
  store i32 %i, ptr @total
  br label %latch
latch:
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %next
}

define i32 @varying(i32 %count) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  %odd = trunc i32 %i to i1
  br i1 %odd, label %latch, label %extra
extra:
  store i32 %i, ptr @total
  br label %latch
latch:
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, %count
  br i1 %again, label %loop, label %done
done:
  %stored = load i32, ptr @total
  ret i32 %stored
}

define i32 @first_apart(i32 %count) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  %first = phi i1 [ true, %entry ], [ false, %latch ]
  br i1 %first, label %start, label %latch
start:
  store i32 100, ptr @total
  br label %latch
latch:
  %old = load i32, ptr @total
  %new = add i32 %old, %i
  store i32 %new, ptr @total
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret i32 %new
}
