; The added load has a longer chain of indices than alias analysis follows.
; passes: loads

define i32 @f(ptr %base, ptr %other, i64 %i, i64 %j, i1 %which) {
entry:
  %a0 = getelementptr i32, ptr %base, i64 %i
  %a1 = getelementptr i32, ptr %a0, i64 %j
  %a2 = getelementptr i32, ptr %a1, i64 %i
  %a3 = getelementptr i32, ptr %a2, i64 %j
  %a4 = getelementptr i32, ptr %a3, i64 %i
  %a5 = getelementptr i32, ptr %a4, i64 %j
  %a6 = getelementptr i32, ptr %a5, i64 %i
  %a7 = getelementptr i32, ptr %a6, i64 %j
  %a8 = getelementptr i32, ptr %a7, i64 %i
  %a9 = getelementptr i32, ptr %a8, i64 %j
  %a10 = getelementptr i32, ptr %a9, i64 %i
  %a11 = getelementptr i32, ptr %a10, i64 %j
  br i1 %which, label %known, label %join
known:
  %field = getelementptr i8, ptr %other, i64 4
  store i32 7, ptr %field
  br label %join
join:
  %p = phi ptr [ %other, %known ], [ %a11, %entry ]
  %q = getelementptr i8, ptr %p, i64 4
  %seen = load i32, ptr %q
  ret i32 %seen
}
