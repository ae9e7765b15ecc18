; What clang never emits: values and a slot from before the frame, a phi and an invoke's result that cross suspensions,
; no `llvm.coro.save`, and a suspension that is tested by compares. Exits with 0 if the sums are right.

@sum = internal global i64 0

define internal i64 @twice(i64 %number) noinline {
  %result = shl i64 %number, 1
  ret i64 %result
}

define internal ptr @adds(i64 %first) presplitcoroutine personality ptr @__gxx_personality_v0 {
entry:
  %slot = alloca [2 x i64]
  %field = getelementptr i64, ptr %slot, i64 1
  store i64 1000, ptr %field
  %step = add i64 %first, 1
  %id = call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)
  %size = call i64 @llvm.coro.size.i64()
  %memory = call ptr @malloc(i64 %size)
  %frame = call ptr @llvm.coro.begin(token %id, ptr %memory)
  br label %loop
loop:
  %number = phi i64 [ %first, %entry ], [ %next, %resumed ]
  %double = invoke i64 @twice(i64 %number) to label %suspend unwind label %pad
suspend:
  %state = call i8 @llvm.coro.suspend(token none, i1 false)
  %has_suspended = icmp slt i8 %state, 0
  br i1 %has_suspended, label %end, label %woken
woken:
  %is_resumed = icmp eq i8 %state, 0
  br i1 %is_resumed, label %resumed, label %destroyed
resumed:
  atomicrmw add ptr @sum, i64 %double monotonic
  %next = add i64 %number, %step
  br label %loop
destroyed:
  %kept = load i64, ptr %field
  atomicrmw add ptr @sum, i64 %kept monotonic
  %released = call ptr @llvm.coro.free(token %id, ptr %frame)
  call void @free(ptr %released)
  br label %end
pad:
  %exception = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %exception
end:
  call void @llvm.coro.end(ptr %frame, i1 false, token none)
  ret ptr %frame
}

define i32 @main() {
  %handle = call ptr @adds(i64 3)
  call void @llvm.coro.resume(ptr %handle)
  call void @llvm.coro.resume(ptr %handle)
  call void @llvm.coro.destroy(ptr %handle)
  %sum = load i64, ptr @sum
  %wrong = icmp ne i64 %sum, 1020
  %status = zext i1 %wrong to i32
  ret i32 %status
}

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @__gxx_personality_v0(...)
declare token @llvm.coro.id(i32, ptr, ptr, ptr)
declare i64 @llvm.coro.size.i64()
declare ptr @llvm.coro.begin(token, ptr)
declare i8 @llvm.coro.suspend(token, i1)
declare ptr @llvm.coro.free(token, ptr)
declare void @llvm.coro.end(ptr, i1, token)
declare void @llvm.coro.resume(ptr)
declare void @llvm.coro.destroy(ptr)
