; passes: simplify,promote,sroa,loads,stores,dce
; run: @partly_known(@data, 1) = 5
; run: @partly_known(@data, 0) = 5
; run: @not_sure(null, @data, 0, 0) = 0
; run: @summed(@data, @source, 3)
; run: @may_overlap(@data, @data, 3)
; run: @seldom_stored(@fixed, 2)
; run: @dead_on_both_sides(@data, 1)
; run: @fields(@data, 305419896)
; run: @pair(@data, @source)
; run: @smeared(@data)

@data = global [8 x i64] zeroinitializer
@source = global [4 x i64] [i64 1, i64 2, i64 3, i64 4]
@fixed = constant i64 1

define i64 @partly_known(ptr %p, i1 %c) {
entry:
  br i1 %c, label %write, label %join
write:
  store i64 5, ptr %p
  br label %join
join:
  %value = load i64, ptr %p
  ret i64 %value
}

define i64 @not_sure(ptr %p, ptr %q, i1 %c, i1 %d) {
entry:
  br i1 %c, label %write, label %join
write:
  store i64 5, ptr %p
  br label %join
join:
  br i1 %d, label %read, label %done
read:
  %value = load i64, ptr %p
  ret i64 %value
done:
  ret i64 0
}

define void @summed(ptr noalias %sum, ptr %a, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %at = getelementptr i64, ptr %a, i64 %i
  %term = load i64, ptr %at
  %old = load i64, ptr %sum
  %new = add i64 %old, %term
  store i64 %new, ptr %sum
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}

; The store stays, though the load is carried around the loop.
define void @may_overlap(ptr %sum, ptr %a, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %at = getelementptr i64, ptr %a, i64 %i
  %term = load i64, ptr %at
  %old = load i64, ptr %sum
  %new = add i64 %old, %term
  store i64 %new, ptr %sum
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}

; Memory that is never stored to may be read-only.
define void @seldom_stored(ptr dereferenceable(8) align 8 %p, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %latch ]
  %is_late = icmp ugt i64 %i, 9
  br i1 %is_late, label %write, label %latch
write:
  store i64 %i, ptr %p
  br label %latch
latch:
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}

define void @dead_on_both_sides(ptr %p, i1 %c) {
entry:
  %second = getelementptr i8, ptr %p, i64 16
  store i64 1, ptr %p
  store i64 1, ptr %second
  br i1 %c, label %left, label %right
left:
  store i64 2, ptr %p
  store i64 2, ptr %second
  ret void
right:
  store i64 3, ptr %p
  ret void
}

define void @fields(ptr %p, i32 %x) {
  %p1 = getelementptr i8, ptr %p, i64 1
  %p2 = getelementptr i8, ptr %p, i64 2
  %p4 = getelementptr i8, ptr %p, i64 4
  %p5 = getelementptr i8, ptr %p, i64 5
  %p8 = getelementptr i8, ptr %p, i64 8
  %p16 = getelementptr i8, ptr %p, i64 16
  store i8 1, ptr %p
  store i8 2, ptr %p1
  store i16 3, ptr %p2
  %shifted = lshr i32 %x, 8
  %high = trunc i32 %shifted to i8
  %low = trunc i32 %x to i8
  store i8 %high, ptr %p4
  store i8 %low, ptr %p5
  store i64 0, ptr %p8
  store ptr null, ptr %p16
  ret void
}

define void @pair(ptr %p, ptr %q) {
  %p4 = getelementptr i8, ptr %p, i64 4
  %q4 = getelementptr i8, ptr %q, i64 4
  %a = load i32, ptr %q
  %b = load i32, ptr %q4
  store i32 %a, ptr %p
  store i32 %b, ptr %p4
  ret void
}

; Each load reads what the store before it wrote.
define void @smeared(ptr %p) {
  %p1 = getelementptr i8, ptr %p, i64 1
  %p2 = getelementptr i8, ptr %p, i64 2
  %p3 = getelementptr i8, ptr %p, i64 3
  %p5 = getelementptr i8, ptr %p, i64 5
  %a = load i16, ptr %p, align 1
  store i16 %a, ptr %p3, align 1
  %b = load i16, ptr %p2, align 1
  store i16 %b, ptr %p5, align 1
  ret void
}
