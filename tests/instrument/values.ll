; One of each instruction whose operands coverage can trace.
@table = global [8 x i16] zeroinitializer
@text = constant [7 x i8] c"called\00"

define i32 @subject(i8 %byte, i24 %odd, i64 %a, i64 %b, ptr %callee) noinline {
  %1 = icmp eq i8 %byte, -56
  %2 = icmp eq i24 %odd, -1
  %3 = icmp ult i64 %a, %b
  %quotient = udiv i64 %b, %a
  %place = getelementptr i16, ptr @table, i64 %quotient
  %old = load volatile i16, ptr %place
  %both = and i1 %1, %2
  %all = and i1 %both, %3
  store volatile i1 %all, ptr %place
  switch i24 %odd, label %end [i24 900, label %call  i24 70000, label %call  i24 5, label %other]
call:
  call i32 %callee(ptr @text)
  br label %end
other:
  call i32 @puts(ptr @text)
  br label %end
end:
  ret i32 0
}

define i32 @main() nosanitize_coverage {
  call void @begin()
  %status = call i32 @subject(i8 -1, i24 900, i64 3, i64 7, ptr @puts)
  ret i32 %status
}

declare void @begin()
declare i32 @puts(ptr)
