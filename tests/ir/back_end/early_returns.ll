; Returns before the prologue, which must keep the flags; and a loop, which must have its frame from the start.
; run: @guarded(1, 1, 5) = 5
; run: @guarded(1, 2, 5) = 9
; run: @guarded(3, 2, 5) = 14
; run: @in_loop(0) = 0
; run: @in_loop(4) = 8

define i64 @twice(i64 %x) noinline {
  %y = shl i64 %x, 1
  ret i64 %y
}

define i64 @guarded(i64 %a, i64 %b, i64 %c) {
entry:
  %same = icmp eq i64 %a, %b
  br i1 %same, label %done, label %work
work:
  %less = icmp slt i64 %a, %b
  %least = select i1 %less, i64 %a, i64 %b
  %doubled = call i64 @twice(i64 %least)
  %most = call i64 @llvm.smax.i64(i64 %a, i64 %b)
  %part = add i64 %doubled, %c
  %less_again = icmp slt i64 %a, %b
  %extra = select i1 %less_again, i64 %most, i64 %c
  %sum = add i64 %part, %extra
  br label %done
done:
  %result = phi i64 [ %c, %entry ], [ %sum, %work ]
  ret i64 %result
}

define i64 @in_loop(i64 %count) {
entry:
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %next, %body ]
  %sum = phi i64 [ 0, %entry ], [ %more, %body ]
  %ends = icmp eq i64 %index, %count
  br i1 %ends, label %done, label %body
body:
  %two = call i64 @twice(i64 1)
  %more = add i64 %sum, %two
  %next = add i64 %index, 1
  br label %test
done:
  ret i64 %sum
}
