; `main` calls an ifunc whose resolver has a helper with a loop.
@chosen = ifunc i32 (), ptr @resolve
@feature = global i32 0

define internal i32 @zero() {
  ret i32 0
}

define internal void @probe() noinline {
entry:
  br label %again
again:
  %round = phi i32 [0, %entry], [%next, %again]
  store volatile i32 %round, ptr @feature
  %next = add i32 %round, 1
  %more = icmp ult i32 %next, 3
  br i1 %more, label %again, label %done
done:
  ret void
}

define internal ptr @resolve() {
  call void @probe()
  ret ptr @zero
}

define i32 @main() {
  %status = call i32 @chosen()
  ret i32 %status
}
