; A phi joins a select with the arm that it does not overwrite, and all of them get a reserved register.
; run: @joined(1, 7, 9, 1, 2, 3, 4, 5) = 22
; run: @joined(0, 7, 9, 1, 2, 3, 4, 5) = 22
; run: @joined(0, -1, 9, 1, 2, 3, 4, 5) = 24

@cell = global i64 0

define void @opaque() noinline {
  store volatile i64 1, ptr @cell
  ret void
}

define i64 @joined(i1 %skips, i64 %start, i64 %other, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e) {
entry:
  call void @opaque()
  %first = or i64 %start, 1
  br i1 %skips, label %join, label %choose
choose:
  %fits = icmp ult i64 %first, 100
  %chosen = select i1 %fits, i64 %first, i64 %other
  %again = select i1 %fits, i64 %a, i64 %b
  store volatile i64 %again, ptr @cell
  br label %join
join:
  %value = phi i64 [ %first, %entry ], [ %chosen, %choose ]
  store volatile i64 %other, ptr @cell
  call void @opaque()
  store volatile i64 %a, ptr @cell
  store volatile i64 %b, ptr @cell
  store volatile i64 %c, ptr @cell
  store volatile i64 %d, ptr @cell
  store volatile i64 %e, ptr @cell
  store volatile i64 %a, ptr @cell
  store volatile i64 %b, ptr @cell
  store volatile i64 %c, ptr @cell
  store volatile i64 %d, ptr @cell
  store volatile i64 %e, ptr @cell
  store volatile i64 %a, ptr @cell
  store volatile i64 %b, ptr @cell
  store volatile i64 %c, ptr @cell
  store volatile i64 %d, ptr @cell
  store volatile i64 %e, ptr @cell
  store volatile i64 %a, ptr @cell
  store volatile i64 %b, ptr @cell
  store volatile i64 %c, ptr @cell
  store volatile i64 %d, ptr @cell
  store volatile i64 %e, ptr @cell
  store volatile i64 %a, ptr @cell
  store volatile i64 %b, ptr @cell
  store volatile i64 %c, ptr @cell
  store volatile i64 %d, ptr @cell
  store volatile i64 %e, ptr @cell
  store volatile i64 %a, ptr @cell
  store volatile i64 %b, ptr @cell
  store volatile i64 %c, ptr @cell
  store volatile i64 %d, ptr @cell
  store volatile i64 %e, ptr @cell
  store volatile i64 %a, ptr @cell
  store volatile i64 %b, ptr @cell
  store volatile i64 %c, ptr @cell
  store volatile i64 %d, ptr @cell
  store volatile i64 %e, ptr @cell
  store volatile i64 %a, ptr @cell
  store volatile i64 %b, ptr @cell
  store volatile i64 %c, ptr @cell
  store volatile i64 %d, ptr @cell
  store volatile i64 %e, ptr @cell
  %s1 = add i64 %value, %a
  %s2 = add i64 %s1, %b
  %s3 = add i64 %s2, %c
  %s4 = add i64 %s3, %d
  %s5 = add i64 %s4, %e
  ret i64 %s5
}
