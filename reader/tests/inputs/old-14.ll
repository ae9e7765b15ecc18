; ModuleID = 'old.c'
source_filename = "old.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

%struct.node = type { %struct.node*, [8 x i8], i128 }

@last = dso_local global %struct.node { %struct.node* null, [8 x i8] undef, i128 30 }, align 16, !dbg !0
@first = dso_local local_unnamed_addr global %struct.node { %struct.node* @last, [8 x i8] undef, i128 10 }, align 16, !dbg !5
@bonus = dso_local thread_local local_unnamed_addr global i32 2, align 4, !dbg !13

; Function Attrs: nofree nosync nounwind uwtable
define dso_local i32 @answer() local_unnamed_addr #0 !dbg !23 {
  %1 = alloca %struct.node, align 16
  %2 = bitcast %struct.node* %1 to i8*, !dbg !31
  call void @llvm.lifetime.start.p0i8(i64 32, i8* nonnull %2) #6, !dbg !31
  call void @llvm.dbg.declare(metadata %struct.node* %1, metadata !27, metadata !DIExpression()), !dbg !32
  call fastcc void @copy(i8* noundef nonnull %2), !dbg !33
  %3 = load i32, i32* @bonus, align 4, !dbg !34, !tbaa !35
  call void @llvm.dbg.value(metadata i32 %3, metadata !28, metadata !DIExpression()), !dbg !39
  call void @llvm.dbg.value(metadata %struct.node* %1, metadata !29, metadata !DIExpression()), !dbg !40
  br label %5, !dbg !41

4:                                                ; preds = %5
  call void @llvm.lifetime.end.p0i8(i64 32, i8* nonnull %2) #6, !dbg !42
  ret i32 %12, !dbg !43

5:                                                ; preds = %0, %5
  %6 = phi i32 [ %3, %0 ], [ %12, %5 ]
  %7 = phi %struct.node* [ %1, %0 ], [ %13, %5 ]
  %8 = getelementptr inbounds %struct.node, %struct.node* %7, i64 0, i32 0, !dbg !40
  %9 = getelementptr inbounds %struct.node, %struct.node* %7, i64 0, i32 2, !dbg !40
  call void @llvm.dbg.value(metadata %struct.node* undef, metadata !29, metadata !DIExpression()), !dbg !40
  call void @llvm.dbg.value(metadata i32 %6, metadata !28, metadata !DIExpression()), !dbg !39
  %10 = load i128, i128* %9, align 16, !dbg !44, !tbaa !46
  %11 = trunc i128 %10 to i32, !dbg !50
  %12 = add i32 %6, %11, !dbg !50
  call void @llvm.dbg.value(metadata i32 %12, metadata !28, metadata !DIExpression()), !dbg !39
  %13 = load %struct.node*, %struct.node** %8, align 16, !dbg !51, !tbaa !52
  call void @llvm.dbg.value(metadata %struct.node* %13, metadata !29, metadata !DIExpression()), !dbg !40
  %14 = icmp eq %struct.node* %13, null, !dbg !41
  br i1 %14, label %4, label %5, !dbg !41, !llvm.loop !53
}

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.start.p0i8(i64 immarg, i8* nocapture) #1

; Function Attrs: mustprogress nofree nosync nounwind readnone speculatable willreturn
declare void @llvm.dbg.declare(metadata, metadata, metadata) #2

; Function Attrs: mustprogress nofree noinline nosync nounwind uwtable willreturn
define internal fastcc void @copy(i8* nocapture noundef writeonly %0) unnamed_addr #3 !dbg !57 {
  call void @llvm.dbg.value(metadata i8* %0, metadata !65, metadata !DIExpression()), !dbg !68
  call void @llvm.dbg.value(metadata i8* bitcast (%struct.node* @first to i8*), metadata !66, metadata !DIExpression()), !dbg !68
  call void @llvm.dbg.value(metadata i64 32, metadata !67, metadata !DIExpression()), !dbg !68
  call void @llvm.memcpy.p0i8.p0i8.i64(i8* noundef nonnull align 1 dereferenceable(32) %0, i8* noundef nonnull align 16 dereferenceable(32) bitcast (%struct.node* @first to i8*), i64 32, i1 false), !dbg !69
  ret void, !dbg !70
}

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.end.p0i8(i64 immarg, i8* nocapture) #1

; Function Attrs: argmemonly mustprogress nofree nounwind willreturn
declare void @llvm.memcpy.p0i8.p0i8.i64(i8* noalias nocapture writeonly, i8* noalias nocapture readonly, i64, i1 immarg) #4

; Function Attrs: nofree nosync nounwind readnone speculatable willreturn
declare void @llvm.dbg.value(metadata, metadata, metadata) #5

attributes #0 = { nofree nosync nounwind uwtable "frame-pointer"="none" "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #1 = { argmemonly mustprogress nofree nosync nounwind willreturn }
attributes #2 = { mustprogress nofree nosync nounwind readnone speculatable willreturn }
attributes #3 = { mustprogress nofree noinline nosync nounwind uwtable willreturn "frame-pointer"="none" "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #4 = { argmemonly mustprogress nofree nounwind willreturn }
attributes #5 = { nofree nosync nounwind readnone speculatable willreturn }
attributes #6 = { nounwind }

!llvm.dbg.cu = !{!2}
!llvm.module.flags = !{!16, !17, !18, !19, !20, !21}
!llvm.ident = !{!22}

!0 = !DIGlobalVariableExpression(var: !1, expr: !DIExpression())
!1 = distinct !DIGlobalVariable(name: "last", scope: !2, file: !3, line: 2, type: !7, isLocal: false, isDefinition: true)
!2 = distinct !DICompileUnit(language: DW_LANG_C99, file: !3, producer: "Debian clang version 14.0.6", isOptimized: true, runtimeVersion: 0, emissionKind: FullDebug, globals: !4, splitDebugInlining: false, nameTableKind: None)
!3 = !DIFile(filename: "old.c", directory: ".", checksumkind: CSK_MD5, checksum: "250f768abd4a60779b6b5dbbb66dd99b")
!4 = !{!0, !5, !13}
!5 = !DIGlobalVariableExpression(var: !6, expr: !DIExpression())
!6 = distinct !DIGlobalVariable(name: "first", scope: !2, file: !3, line: 2, type: !7, isLocal: false, isDefinition: true)
!7 = distinct !DICompositeType(tag: DW_TAG_structure_type, name: "node", file: !3, line: 2, size: 256, elements: !8)
!8 = !{!9, !11}
!9 = !DIDerivedType(tag: DW_TAG_member, name: "next", scope: !7, file: !3, line: 2, baseType: !10, size: 64)
!10 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !7, size: 64)
!11 = !DIDerivedType(tag: DW_TAG_member, name: "weight", scope: !7, file: !3, line: 2, baseType: !12, size: 128, offset: 128)
!12 = !DIBasicType(name: "__int128", size: 128, encoding: DW_ATE_signed)
!13 = !DIGlobalVariableExpression(var: !14, expr: !DIExpression())
!14 = distinct !DIGlobalVariable(name: "bonus", scope: !2, file: !3, line: 3, type: !15, isLocal: false, isDefinition: true)
!15 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!16 = !{i32 7, !"Dwarf Version", i32 5}
!17 = !{i32 2, !"Debug Info Version", i32 3}
!18 = !{i32 1, !"wchar_size", i32 4}
!19 = !{i32 7, !"PIC Level", i32 2}
!20 = !{i32 7, !"PIE Level", i32 2}
!21 = !{i32 7, !"uwtable", i32 1}
!22 = !{!"Debian clang version 14.0.6"}
!23 = distinct !DISubprogram(name: "answer", scope: !3, file: !3, line: 9, type: !24, scopeLine: 9, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !2, retainedNodes: !26)
!24 = !DISubroutineType(types: !25)
!25 = !{!15}
!26 = !{!27, !28, !29}
!27 = !DILocalVariable(name: "head", scope: !23, file: !3, line: 10, type: !7)
!28 = !DILocalVariable(name: "total", scope: !23, file: !3, line: 12, type: !15)
!29 = !DILocalVariable(name: "node", scope: !30, file: !3, line: 13, type: !10)
!30 = distinct !DILexicalBlock(scope: !23, file: !3, line: 13, column: 5)
!31 = !DILocation(line: 10, column: 5, scope: !23)
!32 = !DILocation(line: 10, column: 17, scope: !23)
!33 = !DILocation(line: 11, column: 5, scope: !23)
!34 = !DILocation(line: 12, column: 17, scope: !23)
!35 = !{!36, !36, i64 0}
!36 = !{!"int", !37, i64 0}
!37 = !{!"omnipotent char", !38, i64 0}
!38 = !{!"Simple C/C++ TBAA"}
!39 = !DILocation(line: 0, scope: !23)
!40 = !DILocation(line: 0, scope: !30)
!41 = !DILocation(line: 13, column: 5, scope: !30)
!42 = !DILocation(line: 16, column: 1, scope: !23)
!43 = !DILocation(line: 15, column: 5, scope: !23)
!44 = !DILocation(line: 14, column: 24, scope: !45)
!45 = distinct !DILexicalBlock(scope: !30, file: !3, line: 13, column: 5)
!46 = !{!47, !49, i64 16}
!47 = !{!"node", !48, i64 0, !49, i64 16}
!48 = !{!"any pointer", !37, i64 0}
!49 = !{!"__int128", !37, i64 0}
!50 = !DILocation(line: 14, column: 15, scope: !45)
!51 = !DILocation(line: 13, column: 56, scope: !45)
!52 = !{!47, !48, i64 0}
!53 = distinct !{!53, !41, !54, !55, !56}
!54 = !DILocation(line: 14, column: 24, scope: !30)
!55 = !{!"llvm.loop.mustprogress"}
!56 = !{!"llvm.loop.unroll.disable"}
!57 = distinct !DISubprogram(name: "copy", scope: !3, file: !3, line: 5, type: !58, scopeLine: 5, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !2, retainedNodes: !64)
!58 = !DISubroutineType(types: !59)
!59 = !{null, !60, !61, !63}
!60 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: null, size: 64)
!61 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !62, size: 64)
!62 = !DIDerivedType(tag: DW_TAG_const_type, baseType: null)
!63 = !DIBasicType(name: "unsigned long", size: 64, encoding: DW_ATE_unsigned)
!64 = !{!65, !66, !67}
!65 = !DILocalVariable(name: "to", arg: 1, scope: !57, file: !3, line: 5, type: !60)
!66 = !DILocalVariable(name: "from", arg: 2, scope: !57, file: !3, line: 5, type: !61)
!67 = !DILocalVariable(name: "size", arg: 3, scope: !57, file: !3, line: 5, type: !63)
!68 = !DILocation(line: 0, scope: !57)
!69 = !DILocation(line: 6, column: 5, scope: !57)
!70 = !DILocation(line: 7, column: 1, scope: !57)
