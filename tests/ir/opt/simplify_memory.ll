; passes: simplify
; run: @call_neighbours() = 1
; run: @call_may_alias() = 2
; run: @call_fields() = 1
; run: @changed_in_loop(3) = 3
; run: @from_both_arms(1) = 5
; run: @from_both_arms(0) = 6
; run: @from_table() = 30
; run: @overwritten(8) = 8
; run: @read_between() = 1
; run: @copy_of_copy() = 20

@cells = global [4 x i32] zeroinitializer
@table = constant [3 x i32] [i32 10, i32 20, i32 30]

define i32 @neighbours(ptr %p) {
  %next = getelementptr i32, ptr %p, i64 1
  store i32 1, ptr %p
  store i32 2, ptr %next
  %result = load i32, ptr %p
  ret i32 %result
}

define i32 @call_neighbours() {
  %result = call i32 @neighbours(ptr @cells)
  ret i32 %result
}

define i32 @may_alias(ptr %p, ptr %q) {
  store i32 1, ptr %p
  store i32 2, ptr %q
  %result = load i32, ptr %p
  ret i32 %result
}

define i32 @call_may_alias() {
  %result = call i32 @may_alias(ptr @cells, ptr @cells)
  ret i32 %result
}

; Two fields of one struct type never overlap, though both are `int`.
define i32 @fields(ptr %p, ptr %q) {
  %second = getelementptr i32, ptr %q, i64 1
  store i32 1, ptr %p, !tbaa !4
  store i32 2, ptr %second, !tbaa !5
  %result = load i32, ptr %p, !tbaa !4
  ret i32 %result
}

define i32 @call_fields() {
  %result = call i32 @fields(ptr @cells, ptr @cells)
  ret i32 %result
}

; The store below the load reaches it around the loop.
define i32 @changed_in_loop(i32 %n) {
entry:
  store i32 0, ptr @cells
  br label %loop
loop:
  %old = load i32, ptr @cells
  %new = add i32 %old, 1
  store i32 %new, ptr @cells
  %more = icmp slt i32 %new, %n
  br i1 %more, label %loop, label %done
done:
  ret i32 %new
}

define i32 @from_both_arms(i1 %which) {
entry:
  br i1 %which, label %left, label %right
left:
  store i32 5, ptr @cells
  br label %join
right:
  store i32 6, ptr @cells
  br label %join
join:
  %result = load i32, ptr @cells
  ret i32 %result
}

define i32 @from_table() {
  %result = load i32, ptr getelementptr (i32, ptr @table, i64 2)
  ret i32 %result
}

define i32 @overwritten(i32 %x) {
  store i32 1, ptr @cells
  store i32 %x, ptr @cells
  ret i32 %x
}

define i32 @peek() {
  %result = load i32, ptr @cells
  ret i32 %result
}

define i32 @read_between() {
  store i32 1, ptr @cells
  %result = call i32 @peek()
  store i32 2, ptr @cells
  ret i32 %result
}

define i32 @copy_of_copy() {
  %slot = alloca [3 x i32]
  call void @llvm.memcpy.p0.p0.i64(ptr %slot, ptr @table, i64 12, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr @cells, ptr %slot, i64 12, i1 false)
  %result = load i32, ptr getelementptr (i32, ptr @cells, i64 1)
  ret i32 %result
}

!0 = !{!"types"}
!1 = !{!"char", !0, i64 0}
!2 = !{!"int", !1, i64 0}
!3 = !{!"pair", !2, i64 0, !2, i64 4}
!4 = !{!3, !2, i64 0}
!5 = !{!3, !2, i64 4}
