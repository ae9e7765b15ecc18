; version1.trace is a log of this module, with every kind of event. Users keep such files: never make it anew.
source_filename = "kinds.c"

@table = global [3 x i32] [i32 7, i32 -1, i32 300]
@copy = global [3 x i32] zeroinitializer
@state = global [200 x i8] zeroinitializer, align 16

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @_setjmp(ptr) returns_twice
declare void @longjmp(ptr, i32) noreturn

define internal i32 @classify(i32 %item) !dbg !3 {
  switch i32 %item, label %other [ i32 7, label %known
                                   i32 -1, label %known ], !dbg !4
known:
  ret i32 1, !dbg !5
other:
  ret i32 0, !dbg !6
}

define internal ptr @worker(ptr %action) {
entry:
  call void @llvm.memcpy.p0.p0.i64(ptr @copy, ptr @table, i64 12, i1 false)
  br label %body
body:
  %index = phi i64 [ 0, %entry ], [ %next, %body ]
  %address = getelementptr i32, ptr @copy, i64 %index
  %item = load i32, ptr %address
  %kind = call i32 %action(i32 %item)
  %next = add i64 %index, 1
  %goes_on = icmp ult i64 %next, 3
  br i1 %goes_on, label %body, label %done
done:
  ret ptr null
}

define internal void @escape() {
  call void @longjmp(ptr @state, i32 1)
  unreachable
}

define i32 @main() {
entry:
  %thread = alloca i64
  call i32 @pthread_create(ptr %thread, ptr null, ptr @worker, ptr @classify)
  %id = load i64, ptr %thread
  call i32 @pthread_join(i64 %id, ptr null)
  %again = call i32 @_setjmp(ptr @state)
  %is_first = icmp eq i32 %again, 0
  %target = select i1 %is_first, ptr blockaddress(@main, %first), ptr blockaddress(@main, %second)
  indirectbr ptr %target, [label %first, label %second]
first:
  call void @escape()
  unreachable
second:
  ret i32 0
}

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "kinds.c", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "classify", file: !1, line: 1, type: !7, spFlags: DISPFlagDefinition, unit: !0)
!4 = !DILocation(line: 2, column: 5, scope: !3)
!5 = !DILocation(line: 3, column: 5, scope: !3)
!6 = !DILocation(line: 4, column: 5, scope: !3)
!7 = !DISubroutineType(types: !{})
