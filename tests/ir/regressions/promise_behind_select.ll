; passes: simplify
; run: @f(1, @cell, @cell) = 1
@cell = global i32 200
@s = global i32 0

; The last load promises nothing, so it must not get the poison of those that do.
define i1 @f(i1 %c, ptr %p, ptr %q) {
  %x = load i32, ptr %p, !range !0
  %y = load i32, ptr %q, !range !0
  %a = select i1 %c, ptr %p, ptr %q
  %z = load i32, ptr %a, !range !0
  %w = load i32, ptr %a
  %r = icmp ugt i32 %w, 100
  %t = add i32 %x, %y
  %u = add i32 %t, %z
  store i32 %u, ptr @s
  ret i1 %r
}
!0 = !{i32 0, i32 10}
