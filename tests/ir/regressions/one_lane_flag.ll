; A vector of one bit is no condition to the vectorizer.
; run: @carry(@cells, 4, <i1 false>, <i1 true>)

@cells = global [4 x i32] zeroinitializer

define <1 x i1> @carry(ptr noalias %p, i64 %n, <1 x i1> %a, <1 x i1> %b) {
e:
  br label %h
h:
  %i = phi i64 [0, %e], [%i1, %h]
  %m = phi <1 x i1> [%a, %e], [%b, %h]
  %q = getelementptr i32, ptr %p, i64 %i
  %v = load i32, ptr %q
  %w = add i32 %v, 7
  store i32 %w, ptr %q
  %i1 = add i64 %i, 1
  %d = icmp eq i64 %i1, %n
  br i1 %d, label %x, label %h
x:
  ret <1 x i1> %m
}
