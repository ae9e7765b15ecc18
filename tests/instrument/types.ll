; Prints, for each type, which of a row of addresses pass its test.
@first = constant [2 x ptr] [ptr @add, ptr @halve], !type !{i64 8, !"base"}
@second = linkonce_odr constant [2 x ptr] zeroinitializer, !type !{i64 8, !"base"}, !type !{i64 8, !0}
@long = internal constant [200 x ptr] zeroinitializer, !type !1, !type !2, !type !3, !type !4, !type !5, !type !6
@again = alias i32 (i32), ptr @twice
@row = global [14 x ptr] [ptr @add, ptr @twice, ptr @again, ptr @halve, ptr @abs, ptr @missing,
  ptr getelementptr (i8, ptr @add, i64 1), ptr @first, ptr getelementptr (i8, ptr @first, i64 8),
  ptr getelementptr (i8, ptr @second, i64 8), ptr @long, ptr getelementptr (i8, ptr @long, i64 16),
  ptr getelementptr (i8, ptr @long, i64 24), ptr getelementptr (i8, ptr @long, i64 1592)]
@format = constant [16 x i8] c"%d%d%d%d%d%d%d \00"

define internal i32 @add(i32 %x) unnamed_addr !type !7 {
  %y = add i32 %x, 1
  ret i32 %y
}

; It equals `add`, but has another type.
define internal i32 @halve(i32 %x) unnamed_addr !type !8 {
  %y = add i32 %x, 1
  ret i32 %y
}

define i32 @twice(i32 %x) !type !7 {
  %y = add i32 %x, %x
  ret i32 %y
}

declare !type !7 i32 @abs(i32)
declare !type !7 extern_weak i32 @missing(i32)

define internal i32 @call(ptr %callee, i32 %x) noinline {
  %fits = call i1 @llvm.type.test(ptr %callee, metadata !"signed")
  br i1 %fits, label %go, label %stop
go:
  %y = call i32 %callee(i32 %x)
  ret i32 %y
stop:
  call void @llvm.trap()
  unreachable
}

define i32 @main() {
entry:
  br label %next
next:
  %index = phi i64 [0, %entry], [%following, %next]
  %place = getelementptr ptr, ptr @row, i64 %index
  %p = load ptr, ptr %place
  %a = call i1 @llvm.type.test(ptr %p, metadata !"signed")
  %b = call i1 @llvm.type.test(ptr %p, metadata i64 77)
  %c = call i1 @llvm.type.test(ptr %p, metadata !"base")
  %d = call i1 @llvm.type.test(ptr %p, metadata !0)
  %e = call i1 @llvm.type.test(ptr %p, metadata !"near")
  %f = call i1 @llvm.type.test(ptr %p, metadata !"far")
  %g = call i1 @llvm.type.test(ptr %p, metadata !"nobody")
  call i32 (ptr, ...) @printf(ptr @format, i1 zeroext %a, i1 zeroext %b, i1 zeroext %c, i1 zeroext %d, i1 zeroext %e, i1 zeroext %f, i1 zeroext %g)
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, 14
  br i1 %more, label %next, label %calls
calls:
  %pair = call {ptr, i1} @llvm.type.checked.load(ptr getelementptr (i8, ptr @first, i64 8), i32 -8, metadata !"base")
  %loaded = extractvalue {ptr, i1} %pair, 0
  %checked = extractvalue {ptr, i1} %pair, 1
  %public = call i1 @llvm.public.type.test(ptr null, metadata !"nobody")
  %sound = and i1 %checked, %public
  %start = select i1 %sound, i32 -4, i32 0
  %r = call i32 @call(ptr %loaded, i32 %start)
  %s = call i32 @call(ptr @abs, i32 %r)
  %t = call i32 @call(ptr @again, i32 %s)
  %status = sub i32 %t, 6
  ret i32 %status
}

declare i32 @printf(ptr, ...)
declare i1 @llvm.type.test(ptr, metadata)
declare i1 @llvm.public.type.test(ptr, metadata)
declare {ptr, i1} @llvm.type.checked.load(ptr, i32, metadata)
declare void @llvm.trap()

!0 = distinct !{}
!1 = !{i64 0, !"near"}
!2 = !{i64 8, !"near"}
!3 = !{i64 24, !"near"}
!4 = !{i64 0, !"far"}
!5 = !{i64 8, !"far"}
!6 = !{i64 1592, !"far"}
!7 = !{i64 0, !"signed"}
!8 = !{i64 0, i64 77}
