source_filename = "count.c"

@ticks = global i64 0

; Its trip count is known before it starts.
define i64 @sum(ptr %items, i64 %count) {
entry:
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %next, %body ]
  %total = phi i64 [ 0, %entry ], [ %more, %body ]
  %goes_on = icmp slt i64 %index, %count
  br i1 %goes_on, label %body, label %done
body:
  %address = getelementptr inbounds i64, ptr %items, i64 %index
  %item = load i64, ptr %address
  %more = add i64 %total, %item
  %next = add nsw i64 %index, 1
  br label %test
done:
  ret i64 %total
}

; Its trip count depends on memory, and its test is at the bottom.
define ptr @skip(ptr %text) {
entry:
  br label %body
body:
  %cursor = phi ptr [ %text, %entry ], [ %next, %body ]
  %letter = load i8, ptr %cursor
  %next = getelementptr inbounds i8, ptr %cursor, i64 1
  %is_last = icmp eq i8 %letter, 0
  br i1 %is_last, label %done, label %body
done:
  ret ptr %next
}

define void @tick() {
  %before = atomicrmw add ptr @ticks, i64 1 monotonic
  call void @open()
  ret void
}

; The support calls the C library's function of this name.
define internal void @open() noinline {
  call void asm sideeffect "", ""()
  ret void
}
