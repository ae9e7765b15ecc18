; Selects whose condition waits for what they chose an iteration earlier. Those of @descend, @place_of_least and @search
; become branches; those of @counted_search, @merge and @lower_bound stay conditional moves.
; run: @descend(0) = 9
; run: @descend(2) = 13
; run: @place_of_least(3) = 1
; run: @place_of_least(16) = 12
; run: @search(0) = 1500
; run: @search(14) = 3115
; run: @search(99) = 1616
; run: @counted_search(14) = 14
; run: @counted_search(99) = 15
; run: @merge(4) = 304
; run: @lower_bound(14) = 6

@mixed = constant [16 x i64] [i64 9, i64 4, i64 7, i64 3, i64 8, i64 2, i64 6, i64 5, i64 1, i64 9, i64 4, i64 7, i64 0, i64 8, i64 2, i64 6]
@sorted = constant [16 x i64] [i64 2, i64 3, i64 5, i64 7, i64 11, i64 13, i64 17, i64 19, i64 23, i64 29, i64 31, i64 37, i64 41, i64 43, i64 47, i64 53]

define i64 @descend(i64 %root) {
entry:
  br label %loop
loop:
  %parent = phi i64 [ %root, %entry ], [ %child, %loop ]
  %twice = shl i64 %parent, 1
  %left = add i64 %twice, 1
  %right = add i64 %twice, 2
  %left_at = getelementptr i64, ptr @mixed, i64 %left
  %right_at = getelementptr i64, ptr @mixed, i64 %right
  %left_key = load i64, ptr %left_at
  %right_key = load i64, ptr %right_at
  %less = icmp slt i64 %left_key, %right_key
  %inner = icmp eq i64 %parent, 0
  %goes_right = xor i1 %less, %inner
  %child = select i1 %goes_right, i64 %right, i64 %left
  %more = icmp ult i64 %child, 7
  br i1 %more, label %loop, label %done
done:
  ret i64 %child
}

define i64 @place_of_least(i64 %count) {
entry:
  br label %loop
loop:
  %index = phi i64 [ 0, %entry ], [ %next, %loop ]
  %best = phi i64 [ 0, %entry ], [ %better, %loop ]
  %at = getelementptr i64, ptr @mixed, i64 %index
  %best_at = getelementptr i64, ptr @mixed, i64 %best
  %key = load i64, ptr %at
  %best_key = load i64, ptr %best_at
  %less = icmp slt i64 %key, %best_key
  %better = select i1 %less, i64 %index, i64 %best
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret i64 %better
}

; Of the selects on one condition, one has an arm that is computed after the first, one has the first as an arm, and one
; has an arm that needs the first's result, and so takes a second branch.
define i64 @search(i64 %wanted) {
entry:
  br label %loop
loop:
  %low = phi i64 [ 0, %entry ], [ %new_low, %loop ]
  %high = phi i64 [ 16, %entry ], [ %new_high, %loop ]
  %trail = phi i64 [ 0, %entry ], [ %new_trail, %loop ]
  %sum = add i64 %low, %high
  %middle = lshr i64 %sum, 1
  %slot_at = getelementptr i64, ptr @mixed, i64 %middle
  %slot = load i64, ptr %slot_at
  %at = getelementptr i64, ptr @sorted, i64 %slot
  %key = load i64, ptr %at
  %less = icmp slt i64 %key, %wanted
  %new_high = select i1 %less, i64 %high, i64 %middle
  %above = add i64 %middle, 1
  %new_low = select i1 %less, i64 %above, i64 %low
  %seen = select i1 %less, i64 %new_high, i64 %trail
  %longer = add i64 %seen, %new_high
  %new_trail = select i1 %less, i64 %seen, i64 %longer
  %more = icmp ult i64 %new_low, %new_high
  br i1 %more, label %loop, label %done
done:
  %hundreds = mul i64 %new_trail, 100
  %result = add i64 %hundreds, %new_low
  ret i64 %result
}

define i64 @counted_search(i64 %wanted) {
entry:
  br label %loop
loop:
  %base = phi i64 [ 0, %entry ], [ %new_base, %loop ]
  %size = phi i64 [ 16, %entry ], [ %rest, %loop ]
  %half = lshr i64 %size, 1
  %middle = add i64 %base, %half
  %slot_at = getelementptr i64, ptr @mixed, i64 %middle
  %slot = load i64, ptr %slot_at
  %at = getelementptr i64, ptr @sorted, i64 %slot
  %key = load i64, ptr %at
  %less = icmp slt i64 %key, %wanted
  %new_base = select i1 %less, i64 %middle, i64 %base
  %rest = sub i64 %size, %half
  %more = icmp ugt i64 %rest, 1
  br i1 %more, label %loop, label %done
done:
  ret i64 %new_base
}

define i64 @merge(i64 %count) {
entry:
  br label %loop
loop:
  %left = phi i64 [ 0, %entry ], [ %new_left, %loop ]
  %right = phi i64 [ 1, %entry ], [ %new_right, %loop ]
  %left_at = getelementptr i64, ptr @sorted, i64 %left
  %right_at = getelementptr i64, ptr @sorted, i64 %right
  %left_key = load i64, ptr %left_at
  %right_key = load i64, ptr %right_at
  %less = icmp slt i64 %left_key, %right_key
  %next_left = add i64 %left, 1
  %next_right = add i64 %right, 1
  %new_left = select i1 %less, i64 %next_left, i64 %left
  %new_right = select i1 %less, i64 %right, i64 %next_right
  %more = icmp ult i64 %new_right, %count
  br i1 %more, label %loop, label %done
done:
  %hundreds = mul i64 %new_left, 100
  %result = add i64 %hundreds, %new_right
  ret i64 %result
}

define i64 @lower_bound(i64 %wanted) {
entry:
  br label %loop
loop:
  %low = phi i64 [ 0, %entry ], [ %new_low, %loop ]
  %high = phi i64 [ 16, %entry ], [ %new_high, %loop ]
  %sum = add i64 %low, %high
  %middle = lshr i64 %sum, 1
  %at = getelementptr i64, ptr @sorted, i64 %middle
  %key = load i64, ptr %at
  %less = icmp slt i64 %key, %wanted
  %above = add i64 %middle, 1
  %new_low = select i1 %less, i64 %above, i64 %low
  %new_high = select i1 %less, i64 %high, i64 %middle
  %more = icmp ult i64 %new_low, %new_high
  br i1 %more, label %loop, label %done
done:
  ret i64 %new_low
}
