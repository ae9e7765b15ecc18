; A switch drops an edge that was the first way into a cycle with two.
; run: @by_order(1, 2, 1000) = 1083
; run: @by_range(false, 1, 1000) = 1083

define i32 @by_order(i32 %a, i32 %b, i32 %n) noinline {
entry:
  %g = icmp sgt i32 %a, %b
  %l = icmp slt i32 %a, %b
  %gz = zext i1 %g to i32
  %lz = zext i1 %l to i32
  %c = sub i32 %gz, %lz
  switch i32 %c, label %x [ i32 0, label %y
                            i32 5, label %d ]
d:
  %p = phi i32 [ 100, %entry ], [ %q1, %x ]
  %p1 = add i32 %p, 7
  br label %x
y:
  ret i32 0
x:
  %q = phi i32 [ %a, %entry ], [ %p1, %d ]
  %q1 = mul i32 %q, 3
  %k = icmp slt i32 %q1, %n
  br i1 %k, label %d, label %out
out:
  ret i32 %q1
}

define i32 @by_range(i1 %c, i32 %a, i32 %n) noinline {
entry:
  switch i1 %c, label %d [ i1 false, label %x
                           i1 true, label %y ]
d:
  %p = phi i32 [ 100, %entry ], [ %q1, %x ]
  %p1 = add i32 %p, 7
  br label %x
y:
  ret i32 0
x:
  %q = phi i32 [ %a, %entry ], [ %p1, %d ]
  %q1 = mul i32 %q, 3
  %k = icmp slt i32 %q1, %n
  br i1 %k, label %d, label %out
out:
  ret i32 %q1
}
