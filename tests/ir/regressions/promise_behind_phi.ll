; passes: simplify
; run: @f(1, @cell) = 1
@cell = global ptr null
@s1 = global ptr null
@s2 = global ptr null

; The last load promises nothing, so it must not get the poison of those that do.
define i1 @f(i1 %c, ptr noalias %p) {
entry:
  br i1 %c, label %a, label %b
a:
  %x = load ptr, ptr %p, !nonnull !0
  store ptr %x, ptr @s1
  br label %j
b:
  %y = load ptr, ptr %p, !nonnull !0
  store ptr %y, ptr @s2
  br label %j
j:
  %z = load ptr, ptr %p, !nonnull !0
  store ptr %z, ptr @s1
  %w = load ptr, ptr %p
  %r = icmp eq ptr %w, null
  ret i1 %r
}
!0 = !{}
