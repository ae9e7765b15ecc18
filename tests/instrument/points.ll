; Its `main` takes one edge of a triangle, and calls a function whose group another object may have too.
$shared = comdat any

@sink = global i32 0

define void @triangle(i1 %taken) noinline {
  br i1 %taken, label %then, label %end
then:
  store volatile i32 1, ptr @sink
  br label %end
end:
  store volatile i32 2, ptr @sink
  call void @shared()
  ret void
}

define linkonce_odr void @shared() noinline comdat {
  %room = alloca [4096 x i8]
  call void @excluded(ptr %room)
  ret void
}

define internal void @excluded(ptr %room) nosanitize_coverage {
  %byte = load volatile i8, ptr %room
  %zero = icmp eq i8 %byte, 0
  br i1 %zero, label %then, label %end
then:
  store volatile i32 3, ptr @sink
  br label %end
end:
  ret void
}

define void @unused() {
  call void @shared()
  ret void
}

define i32 @main() nosanitize_coverage {
  call void @triangle(i1 false)
  call void @end()
  ret i32 0
}

declare void @end()
