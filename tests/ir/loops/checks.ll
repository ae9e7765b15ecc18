; passes: checks,simplify,cfg,dce
; run: @proved(4) = 10
; run: @past_the_end(4) = 1
; run: @caught(4, 4) = 10
; run: @caught(4, 3) = -6
; run: @caught(4, 0) = 0

@cells = constant [4 x i32] [i32 1, i32 2, i32 3, i32 4]
@progress = global i32 0
@escape = internal global [64 x i64] zeroinitializer

declare i32 @_setjmp(ptr) returns_twice
declare void @longjmp(ptr, i32) noreturn

define i32 @proved(i64 %length) {
entry:
  %empty = icmp eq i64 %length, 0
  br i1 %empty, label %trap, label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %sum = phi i32 [ 0, %entry ], [ %more, %body ]
  %last = add i64 %length, -1
  %back = sub i64 %last, %i
  %inside = icmp ult i64 %back, %length
  br i1 %inside, label %body, label %trap
body:
  %address = getelementptr i32, ptr @cells, i64 %back
  %cell = load i32, ptr %address
  %more = add i32 %sum, %cell
  %next = add i64 %i, 1
  %again = icmp ne i64 %next, %length
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
trap:
  call void @llvm.trap()
  unreachable
}

; The compare fails in the last iteration, so it stays.
define i32 @past_the_end(i64 %length) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %misses = phi i32 [ 0, %entry ], [ %more, %loop ]
  %outside = icmp uge i64 %i, %length
  %miss = zext i1 %outside to i32
  %more = add i32 %misses, %miss
  %next = add i64 %i, 1
  %again = icmp ne i64 %i, %length
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}

; A loop that fails its check has made all the stores before that.
define void @versioned(i64 %count, i64 %length) noinline {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %sum = phi i32 [ 0, %entry ], [ %more, %body ]
  %inside = icmp ult i64 %i, %length
  br i1 %inside, label %body, label %fail
body:
  %address = getelementptr i32, ptr @cells, i64 %i
  %cell = load i32, ptr %address
  %more = add i32 %sum, %cell
  store i32 %more, ptr @progress
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret void
fail:
  call void @longjmp(ptr @escape, i32 1)
  unreachable
}

define i32 @caught(i64 %count, i64 %length) {
entry:
  store i32 0, ptr @progress
  %jumped = call i32 @_setjmp(ptr @escape)
  %first = icmp eq i32 %jumped, 0
  br i1 %first, label %try, label %failed
try:
  call void @versioned(i64 %count, i64 %length)
  %all = load i32, ptr @progress
  ret i32 %all
failed:
  %some = load i32, ptr @progress
  %negated = sub i32 0, %some
  ret i32 %negated
}
