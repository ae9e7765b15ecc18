; ModuleID = 'seed.cpp'
source_filename = "seed.cpp"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

$_ZNK5Shape4areaEv = comdat any

$_ZN5ShapeD2Ev = comdat any

$_ZN5ShapeD0Ev = comdat any

$_ZTV5Shape = comdat any

$_ZTI5Shape = comdat any

$_ZTS5Shape = comdat any

@_ZZ4pickP5ShapeieE6labels = internal unnamed_addr constant [2 x ptr] [ptr blockaddress(@_Z4pickP5Shapeie, %47), ptr blockaddress(@_Z4pickP5Shapeie, %53)], align 16, !dbg !0
@_ZTIi = external constant ptr
@_ZL5names.rel = internal unnamed_addr constant [2 x i32] [i32 trunc (i64 sub (i64 ptrtoint (ptr @.str to i64), i64 ptrtoint (ptr @_ZL5names.rel to i64)) to i32), i32 trunc (i64 sub (i64 ptrtoint (ptr @.str.1 to i64), i64 ptrtoint (ptr @_ZL5names.rel to i64)) to i32)], align 4
@depth = external thread_local global i32, align 4
@.str = private unnamed_addr constant [4 x i8] c"one\00", align 1, !dbg !29
@.str.1 = private unnamed_addr constant [4 x i8] c"two\00", align 1, !dbg !36
@_ZTV5Shape = linkonce_odr dso_local unnamed_addr constant { [5 x ptr] } { [5 x ptr] [ptr null, ptr @_ZTI5Shape, ptr @_ZNK5Shape4areaEv, ptr @_ZN5ShapeD2Ev, ptr @_ZN5ShapeD0Ev] }, comdat, align 8, !dbg !44
@_ZTI5Shape = linkonce_odr dso_local constant { ptr, ptr } { ptr getelementptr inbounds (ptr, ptr @_ZTVN10__cxxabiv117__class_type_infoE, i64 2), ptr @_ZTS5Shape }, comdat, align 8
@_ZTVN10__cxxabiv117__class_type_infoE = external global [0 x ptr]
@_ZTS5Shape = linkonce_odr dso_local constant [7 x i8] c"5Shape\00", comdat, align 1

; Function Attrs: uwtable
define dso_local noundef i32 @_Z4pickP5Shapeie(ptr noundef %0, i32 noundef %1, x86_fp80 noundef %2) local_unnamed_addr #0 personality ptr @__gxx_personality_v0 !dbg !2 {
    #dbg_value(ptr %0, !49, !DIExpression(), !70)
    #dbg_value(i32 %1, !50, !DIExpression(), !70)
    #dbg_value(x86_fp80 %2, !51, !DIExpression(DW_OP_LLVM_fragment, 0, 80), !70)
    #dbg_value(i32 0, !52, !DIExpression(), !71)
  %4 = icmp sgt i32 %1, 0, !dbg !72
  br i1 %4, label %5, label %35, !dbg !74

5:                                                ; preds = %3
  %6 = icmp eq ptr @_ZTH5depth, null
  %7 = tail call align 4 ptr @llvm.threadlocal.address.p0(ptr align 4 @depth)
  br label %8, !dbg !74

8:                                                ; preds = %5, %21
  %9 = phi i32 [ 0, %5 ], [ %24, %21 ]
    #dbg_value(i32 %9, !52, !DIExpression(), !71)
  %10 = and i32 %9, 1, !dbg !75
  %11 = zext nneg i32 %10 to i64, !dbg !76
  %12 = shl i64 %11, 2, !dbg !76
  %13 = call ptr @llvm.load.relative.i64(ptr @_ZL5names.rel, i64 %12), !dbg !76
  %14 = load ptr, ptr %0, align 8, !dbg !77, !tbaa !78
  %15 = load ptr, ptr %14, align 8, !dbg !77
  %16 = invoke noundef double %15(ptr noundef nonnull align 8 dereferenceable(9) %0)
          to label %17 unwind label %26, !dbg !77

17:                                               ; preds = %8
  %18 = invoke noundef i32 (ptr, ...) @_Z5riskyPKcz(ptr noundef %13, double noundef %16, x86_fp80 noundef %2)
          to label %19 unwind label %26, !dbg !80

19:                                               ; preds = %17
  br i1 %6, label %21, label %20, !dbg !81

20:                                               ; preds = %19
  tail call void @_ZTH5depth(), !dbg !81
  br label %21, !dbg !81

21:                                               ; preds = %19, %20
  %22 = load i32, ptr %7, align 4, !dbg !82, !tbaa !66
  %23 = add nsw i32 %22, %18, !dbg !83
  store i32 %23, ptr %7, align 4, !dbg !84, !tbaa !66
  %24 = add nuw nsw i32 %9, 1, !dbg !85
    #dbg_value(i32 %24, !52, !DIExpression(), !71)
  %25 = icmp eq i32 %24, %1, !dbg !86
  br i1 %25, label %35, label %8, !dbg !87, !llvm.loop !88

26:                                               ; preds = %17, %8
  %27 = landingpad { ptr, i32 }
          catch ptr @_ZTIi, !dbg !93
  %28 = extractvalue { ptr, i32 } %27, 1, !dbg !93
  %29 = tail call i32 @llvm.eh.typeid.for.p0(ptr nonnull @_ZTIi) #10, !dbg !94
  %30 = icmp eq i32 %28, %29, !dbg !94
  br i1 %30, label %31, label %57, !dbg !94

31:                                               ; preds = %26
  %32 = extractvalue { ptr, i32 } %27, 0, !dbg !93
  %33 = tail call ptr @__cxa_begin_catch(ptr %32) #10, !dbg !94
  %34 = load i32, ptr %33, align 4, !dbg !95, !tbaa !66
    #dbg_value(i32 %34, !55, !DIExpression(), !70)
  tail call void @__cxa_end_catch() #10, !dbg !96
  br label %55

35:                                               ; preds = %21, %3
  switch i32 %1, label %42 [
    i32 1, label %55
    i32 7, label %36
  ], !dbg !98

36:                                               ; preds = %35
  %37 = icmp eq ptr @_ZTH5depth, null, !dbg !99
  br i1 %37, label %39, label %38, !dbg !99

38:                                               ; preds = %36
  tail call void @_ZTH5depth(), !dbg !99
  br label %39, !dbg !99

39:                                               ; preds = %36, %38
  %40 = tail call noundef align 4 ptr @llvm.threadlocal.address.p0(ptr align 4 @depth), !dbg !99
  %41 = atomicrmw add ptr %40, i32 1 seq_cst, align 4, !dbg !101
  br label %55, !dbg !102

42:                                               ; preds = %35
  %43 = and i32 %1, 1, !dbg !103
  %44 = zext nneg i32 %43 to i64, !dbg !104
  %45 = getelementptr inbounds nuw ptr, ptr @_ZZ4pickP5ShapeieE6labels, i64 %44, !dbg !104
  %46 = load ptr, ptr %45, align 8, !dbg !104, !tbaa !105
  indirectbr ptr %46, [label %47, label %53]

47:                                               ; preds = %42
    #dbg_label(!56, !107)
  %48 = getelementptr inbounds nuw i8, ptr %0, i64 8, !dbg !108
  %49 = load i8, ptr %48, align 8, !dbg !108
  %50 = shl i8 %49, 3, !dbg !108
  %51 = ashr exact i8 %50, 3, !dbg !109
  %52 = sext i8 %51 to i32, !dbg !110
  br label %55, !dbg !111

53:                                               ; preds = %42
    #dbg_label(!57, !112)
  %54 = tail call range(i32 0, 33) i32 @llvm.ctpop.i32(i32 %1), !dbg !113
  br label %55, !dbg !114

55:                                               ; preds = %35, %53, %47, %39, %31
  %56 = phi i32 [ %34, %31 ], [ %52, %47 ], [ %54, %53 ], [ %41, %39 ], [ 4, %35 ], !dbg !70
  ret i32 %56, !dbg !115

57:                                               ; preds = %26
  resume { ptr, i32 } %27, !dbg !94
}

declare !dbg !116 noundef i32 @_Z5riskyPKcz(ptr noundef, ...) local_unnamed_addr #1

declare i32 @__gxx_personality_v0(...)

; Function Attrs: nofree nosync nounwind memory(none)
declare i32 @llvm.eh.typeid.for.p0(ptr) #2

declare ptr @__cxa_begin_catch(ptr) local_unnamed_addr

declare void @__cxa_end_catch() local_unnamed_addr

; Function Attrs: mustprogress nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare i32 @llvm.ctpop.i32(i32) #3

; Function Attrs: mustprogress uwtable
define dso_local noalias noundef nonnull ptr @_Z4makev() local_unnamed_addr #4 !dbg !119 {
  %1 = tail call noalias noundef nonnull dereferenceable(16) ptr @_Znwm(i64 noundef 16) #11, !dbg !122, !heapallocsite !8
    #dbg_value(ptr %1, !123, !DIExpression(), !127)
  store ptr getelementptr inbounds nuw inrange(-16, 24) (i8, ptr @_ZTV5Shape, i64 16), ptr %1, align 8, !dbg !129, !tbaa !78
  ret ptr %1, !dbg !130
}

; Function Attrs: nobuiltin allocsize(0)
declare !dbg !131 noundef nonnull ptr @_Znwm(i64 noundef) local_unnamed_addr #5

; Function Attrs: mustprogress nounwind uwtable
define linkonce_odr dso_local noundef double @_ZNK5Shape4areaEv(ptr noundef nonnull align 8 dereferenceable(9) %0) unnamed_addr #6 comdat align 2 !dbg !135 {
    #dbg_value(ptr %0, !137, !DIExpression(), !139)
  ret double 0.000000e+00, !dbg !140
}

; Function Attrs: mustprogress nounwind uwtable
define linkonce_odr dso_local void @_ZN5ShapeD2Ev(ptr noundef nonnull align 8 dereferenceable(9) %0) unnamed_addr #6 comdat align 2 !dbg !141 {
    #dbg_value(ptr %0, !143, !DIExpression(), !144)
  ret void, !dbg !145
}

; Function Attrs: mustprogress nounwind uwtable
define linkonce_odr dso_local void @_ZN5ShapeD0Ev(ptr noundef nonnull align 8 dereferenceable(9) %0) unnamed_addr #6 comdat align 2 !dbg !146 {
    #dbg_value(ptr %0, !148, !DIExpression(), !149)
  tail call void @_ZdlPvm(ptr noundef %0, i64 noundef 16) #12, !dbg !150
  ret void, !dbg !151
}

; Function Attrs: nobuiltin nounwind
declare !dbg !152 void @_ZdlPvm(ptr noundef, i64 noundef) local_unnamed_addr #7

declare extern_weak void @_ZTH5depth() #1

; Function Attrs: mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare nonnull ptr @llvm.threadlocal.address.p0(ptr nonnull) #8

; Function Attrs: nocallback nofree nosync nounwind willreturn memory(argmem: read)
declare ptr @llvm.load.relative.i64(ptr, i64) #9

attributes #0 = { uwtable "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #1 = { "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #2 = { nofree nosync nounwind memory(none) }
attributes #3 = { mustprogress nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }
attributes #4 = { mustprogress uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #5 = { nobuiltin allocsize(0) "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #6 = { mustprogress nounwind uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #7 = { nobuiltin nounwind "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #8 = { mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #9 = { nocallback nofree nosync nounwind willreturn memory(argmem: read) }
attributes #10 = { nounwind }
attributes #11 = { builtin allocsize(0) }
attributes #12 = { builtin nounwind }

!llvm.dbg.cu = !{!27}
!llvm.module.flags = !{!59, !60, !61, !62, !63, !64, !65}
!llvm.errno.tbaa = !{!66}

!0 = !DIGlobalVariableExpression(var: !1, expr: !DIExpression())
!1 = distinct !DIGlobalVariable(name: "labels", scope: !2, file: !3, line: 6, type: !58, isLocal: true, isDefinition: true)
!2 = distinct !DISubprogram(name: "pick", linkageName: "_Z4pickP5Shapeie", scope: !3, file: !3, line: 5, type: !4, scopeLine: 5, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !27, retainedNodes: !48, keyInstructions: true)
!3 = !DIFile(filename: "seed.cpp", directory: ".", checksumkind: CSK_MD5, checksum: "7fb02d81a790b734ef77a007941ac335")
!4 = !DISubroutineType(types: !5)
!5 = !{!6, !7, !6, !26}
!6 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!7 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !8, size: 64)
!8 = distinct !DICompositeType(tag: DW_TAG_structure_type, name: "Shape", file: !3, line: 1, size: 128, flags: DIFlagTypePassByReference | DIFlagNonTrivial, elements: !9, vtableHolder: !8, identifier: "_ZTS5Shape")
!9 = !{!10, !15, !16, !22}
!10 = !DIDerivedType(tag: DW_TAG_member, name: "_vptr$Shape", scope: !3, file: !3, baseType: !11, size: 64, flags: DIFlagArtificial)
!11 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !12, size: 64)
!12 = !DIDerivedType(tag: DW_TAG_pointer_type, name: "__vtbl_ptr_type", baseType: !13, size: 64)
!13 = !DISubroutineType(types: !14)
!14 = !{!6}
!15 = !DIDerivedType(tag: DW_TAG_member, name: "sides", scope: !8, file: !3, line: 1, baseType: !6, size: 5, offset: 64, flags: DIFlagBitField, extraData: i64 64)
!16 = !DISubprogram(name: "area", linkageName: "_ZNK5Shape4areaEv", scope: !8, file: !3, line: 1, type: !17, scopeLine: 1, containingType: !8, virtualIndex: 0, flags: DIFlagPrototyped, spFlags: DISPFlagVirtual | DISPFlagOptimized)
!17 = !DISubroutineType(types: !18)
!18 = !{!19, !20}
!19 = !DIBasicType(name: "double", size: 64, encoding: DW_ATE_float)
!20 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !21, size: 64, flags: DIFlagArtificial | DIFlagObjectPointer)
!21 = !DIDerivedType(tag: DW_TAG_const_type, baseType: !8)
!22 = !DISubprogram(name: "~Shape", linkageName: "_ZN5ShapeD4Ev", scope: !8, file: !3, line: 1, type: !23, scopeLine: 1, containingType: !8, virtualIndex: 0, flags: DIFlagPrototyped, spFlags: DISPFlagVirtual | DISPFlagOptimized)
!23 = !DISubroutineType(types: !24)
!24 = !{null, !25}
!25 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !8, size: 64, flags: DIFlagArtificial | DIFlagObjectPointer)
!26 = !DIBasicType(name: "long double", size: 128, encoding: DW_ATE_float)
!27 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus_14, file: !3, isOptimized: true, runtimeVersion: 0, emissionKind: FullDebug, globals: !28, splitDebugInlining: false, nameTableKind: None)
!28 = !{!0, !29, !36, !38, !44}
!29 = !DIGlobalVariableExpression(var: !30, expr: !DIExpression())
!30 = distinct !DIGlobalVariable(scope: null, file: !3, line: 3, type: !31, isLocal: true, isDefinition: true)
!31 = !DICompositeType(tag: DW_TAG_array_type, baseType: !32, size: 32, elements: !34)
!32 = !DIDerivedType(tag: DW_TAG_const_type, baseType: !33)
!33 = !DIBasicType(name: "char", size: 8, encoding: DW_ATE_signed_char)
!34 = !{!35}
!35 = !DISubrange(count: 4)
!36 = !DIGlobalVariableExpression(var: !37, expr: !DIExpression())
!37 = distinct !DIGlobalVariable(scope: null, file: !3, line: 3, type: !31, isLocal: true, isDefinition: true)
!38 = !DIGlobalVariableExpression(var: !39, expr: !DIExpression())
!39 = distinct !DIGlobalVariable(name: "names", linkageName: "_ZL5names", scope: !27, file: !3, line: 3, type: !40, isLocal: true, isDefinition: true)
!40 = !DICompositeType(tag: DW_TAG_array_type, baseType: !41, size: 128, elements: !42)
!41 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !32, size: 64)
!42 = !{!43}
!43 = !DISubrange(count: 2)
!44 = !DIGlobalVariableExpression(var: !45, expr: !DIExpression())
!45 = distinct !DIGlobalVariable(name: "_vtable$", linkageName: "_ZTV5Shape", scope: !27, file: !3, type: !46, isLocal: false, isDefinition: true, declaration: !47, align: 64)
!46 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: null, size: 64)
!47 = !DIDerivedType(tag: DW_TAG_variable, name: "_vtable$", scope: !8, file: !3, baseType: !46, flags: DIFlagPrivate | DIFlagArtificial | DIFlagStaticMember)
!48 = !{!49, !50, !51, !52, !55, !56, !57}
!49 = !DILocalVariable(name: "shape", arg: 1, scope: !2, file: !3, line: 5, type: !7)
!50 = !DILocalVariable(name: "n", arg: 2, scope: !2, file: !3, line: 5, type: !6)
!51 = !DILocalVariable(name: "x", arg: 3, scope: !2, file: !3, line: 5, type: !26)
!52 = !DILocalVariable(name: "i", scope: !53, file: !3, line: 7, type: !6)
!53 = distinct !DILexicalBlock(scope: !54, file: !3, line: 7, column: 9)
!54 = distinct !DILexicalBlock(scope: !2, file: !3, line: 7, column: 7)
!55 = !DILocalVariable(name: "e", scope: !2, file: !3, line: 7, type: !6)
!56 = !DILabel(scope: !2, name: "small", file: !3, line: 9, column: 1)
!57 = !DILabel(scope: !2, name: "large", file: !3, line: 10, column: 1)
!58 = !DICompositeType(tag: DW_TAG_array_type, baseType: !46, size: 128, elements: !42)
!59 = !{i32 7, !"Dwarf Version", i32 5}
!60 = !{i32 2, !"Debug Info Version", i32 3}
!61 = !{i32 1, !"wchar_size", i32 4}
!62 = !{i32 8, !"PIC Level", i32 2}
!63 = !{i32 7, !"PIE Level", i32 2}
!64 = !{i32 7, !"uwtable", i32 2}
!65 = !{i32 7, !"debug-info-assignment-tracking", i1 true}
!66 = !{!67, !67, i64 0}
!67 = !{!"int", !68, i64 0}
!68 = !{!"omnipotent char", !69, i64 0}
!69 = !{!"Simple C++ TBAA"}
!70 = !DILocation(line: 0, scope: !2)
!71 = !DILocation(line: 0, scope: !53)
!72 = !DILocation(line: 7, column: 27, scope: !73, atomGroup: 17, atomRank: 1)
!73 = distinct !DILexicalBlock(scope: !53, file: !3, line: 7, column: 9)
!74 = !DILocation(line: 7, column: 9, scope: !53, atomGroup: 18, atomRank: 1)
!75 = !DILocation(line: 7, column: 60, scope: !73)
!76 = !DILocation(line: 7, column: 52, scope: !73)
!77 = !DILocation(line: 7, column: 73, scope: !73)
!78 = !{!79, !79, i64 0}
!79 = !{!"vtable pointer", !69, i64 0}
!80 = !DILocation(line: 7, column: 46, scope: !73)
!81 = !DILocation(line: 7, column: 37, scope: !73)
!82 = !DILocation(line: 7, column: 43, scope: !73)
!83 = !DILocation(line: 7, column: 43, scope: !73, atomGroup: 4, atomRank: 2)
!84 = !DILocation(line: 7, column: 43, scope: !73, atomGroup: 4, atomRank: 1)
!85 = !DILocation(line: 7, column: 33, scope: !73, atomGroup: 5, atomRank: 2)
!86 = !DILocation(line: 7, column: 27, scope: !73, atomGroup: 2, atomRank: 1)
!87 = !DILocation(line: 7, column: 9, scope: !53, atomGroup: 3, atomRank: 1)
!88 = distinct !{!88, !89, !90, !91, !92}
!89 = !DILocation(line: 7, column: 9, scope: !53)
!90 = !DILocation(line: 7, column: 82, scope: !53)
!91 = !{!"llvm.loop.mustprogress"}
!92 = !{!"llvm.loop.unroll.disable"}
!93 = !DILocation(line: 11, column: 1, scope: !73)
!94 = !DILocation(line: 7, column: 85, scope: !54)
!95 = !DILocation(line: 7, column: 85, scope: !54, atomGroup: 7, atomRank: 2)
!96 = !DILocation(line: 7, column: 113, scope: !97)
!97 = distinct !DILexicalBlock(scope: !2, file: !3, line: 7, column: 101)
!98 = !DILocation(line: 8, column: 3, scope: !2, atomGroup: 9, atomRank: 1)
!99 = !DILocation(line: 8, column: 69, scope: !100)
!100 = distinct !DILexicalBlock(scope: !2, file: !3, line: 8, column: 14)
!101 = !DILocation(line: 8, column: 49, scope: !100, atomGroup: 12, atomRank: 2)
!102 = !DILocation(line: 8, column: 42, scope: !100, atomGroup: 11, atomRank: 1)
!103 = !DILocation(line: 8, column: 107, scope: !100)
!104 = !DILocation(line: 8, column: 98, scope: !100)
!105 = !{!106, !106, i64 0}
!106 = !{!"any pointer", !68, i64 0}
!107 = !DILocation(line: 9, column: 1, scope: !2)
!108 = !DILocation(line: 9, column: 22, scope: !2)
!109 = !DILocation(line: 9, column: 22, scope: !2, atomGroup: 14, atomRank: 3)
!110 = !DILocation(line: 9, column: 22, scope: !2, atomGroup: 14, atomRank: 2)
!111 = !DILocation(line: 9, column: 8, scope: !2, atomGroup: 14, atomRank: 1)
!112 = !DILocation(line: 10, column: 1, scope: !2)
!113 = !DILocation(line: 10, column: 15, scope: !2, atomGroup: 15, atomRank: 2)
!114 = !DILocation(line: 10, column: 8, scope: !2, atomGroup: 15, atomRank: 1)
!115 = !DILocation(line: 11, column: 1, scope: !2, atomGroup: 16, atomRank: 1)
!116 = !DISubprogram(name: "risky", linkageName: "_Z5riskyPKcz", scope: !3, file: !3, line: 4, type: !117, flags: DIFlagPrototyped, spFlags: DISPFlagOptimized)
!117 = !DISubroutineType(types: !118)
!118 = !{!6, !41, null}
!119 = distinct !DISubprogram(name: "make", linkageName: "_Z4makev", scope: !3, file: !3, line: 12, type: !120, scopeLine: 12, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !27, keyInstructions: true)
!120 = !DISubroutineType(types: !121)
!121 = !{!7}
!122 = !DILocation(line: 12, column: 24, scope: !119, atomGroup: 1, atomRank: 2)
!123 = !DILocalVariable(name: "this", arg: 1, scope: !124, type: !7, flags: DIFlagArtificial | DIFlagObjectPointer)
!124 = distinct !DISubprogram(name: "Shape", linkageName: "_ZN5ShapeC2Ev", scope: !8, file: !3, line: 1, type: !23, scopeLine: 1, flags: DIFlagArtificial | DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !27, declaration: !125, retainedNodes: !126, keyInstructions: true)
!125 = !DISubprogram(name: "Shape", linkageName: "_ZN5ShapeC4Ev", scope: !8, type: !23, flags: DIFlagArtificial | DIFlagPrototyped, spFlags: DISPFlagOptimized)
!126 = !{!123}
!127 = !DILocation(line: 0, scope: !124, inlinedAt: !128)
!128 = distinct !DILocation(line: 12, column: 28, scope: !119)
!129 = !DILocation(line: 1, column: 8, scope: !124, inlinedAt: !128)
!130 = !DILocation(line: 12, column: 17, scope: !119, atomGroup: 1, atomRank: 1)
!131 = !DISubprogram(name: "operator new", linkageName: "_Znwm", scope: !3, file: !3, type: !132, flags: DIFlagArtificial | DIFlagPrototyped, spFlags: DISPFlagOptimized)
!132 = !DISubroutineType(types: !133)
!133 = !{!46, !134}
!134 = !DIBasicType(name: "unsigned long", size: 64, encoding: DW_ATE_unsigned)
!135 = distinct !DISubprogram(name: "area", linkageName: "_ZNK5Shape4areaEv", scope: !8, file: !3, line: 1, type: !17, scopeLine: 1, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !27, declaration: !16, retainedNodes: !136, keyInstructions: true)
!136 = !{!137}
!137 = !DILocalVariable(name: "this", arg: 1, scope: !135, type: !138, flags: DIFlagArtificial | DIFlagObjectPointer)
!138 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !21, size: 64)
!139 = !DILocation(line: 0, scope: !135)
!140 = !DILocation(line: 1, column: 46, scope: !135, atomGroup: 1, atomRank: 1)
!141 = distinct !DISubprogram(name: "~Shape", linkageName: "_ZN5ShapeD2Ev", scope: !8, file: !3, line: 1, type: !23, scopeLine: 1, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !27, declaration: !22, retainedNodes: !142, keyInstructions: true)
!142 = !{!143}
!143 = !DILocalVariable(name: "this", arg: 1, scope: !141, type: !7, flags: DIFlagArtificial | DIFlagObjectPointer)
!144 = !DILocation(line: 0, scope: !141)
!145 = !DILocation(line: 1, column: 76, scope: !141, atomGroup: 1, atomRank: 1)
!146 = distinct !DISubprogram(name: "~Shape", linkageName: "_ZN5ShapeD0Ev", scope: !8, file: !3, line: 1, type: !23, scopeLine: 1, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !27, declaration: !22, retainedNodes: !147, keyInstructions: true)
!147 = !{!148}
!148 = !DILocalVariable(name: "this", arg: 1, scope: !146, type: !7, flags: DIFlagArtificial | DIFlagObjectPointer)
!149 = !DILocation(line: 0, scope: !146)
!150 = !DILocation(line: 1, column: 75, scope: !146)
!151 = !DILocation(line: 1, column: 76, scope: !146, atomGroup: 1, atomRank: 1)
!152 = !DISubprogram(name: "operator delete", linkageName: "_ZdlPvm", scope: !3, file: !3, type: !153, flags: DIFlagArtificial | DIFlagPrototyped, spFlags: DISPFlagOptimized)
!153 = !DISubroutineType(types: !154)
!154 = !{null, !46, !134}
