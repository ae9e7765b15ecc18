source_filename = "a \22b\22.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

$group = comdat any

@"1 odd\0Aname!{" = private unnamed_addr constant [6 x i8] c"a\22}!{\00", section ".rodata.odd", align 2
@.unnamed.1 = internal global [4096 x i8] zeroinitializer, align 16
@common = common global [4 x i8] zeroinitializer, align 4
@outside = extern_weak hidden global [8 x i8], align 8
@local = thread_local(initialexec) global [4 x i8] c"\07\00\00\00", comdat($group), align 4
@table = constant <{ [8 x i8], ptr, i32, [100 x i8], ptr }> <{ [8 x i8] c"\01\00\00\00\00\00\00\00", ptr getelementptr (i8, ptr @.unnamed.1, i64 -4), i32 trunc (i64 sub (i64 ptrtoint (ptr getelementptr (i8, ptr @common, i64 -16) to i64), i64 ptrtoint (ptr @table to i64)) to i32), [100 x i8] zeroinitializer, ptr blockaddress(@labels, %label0) }>, align 16
@inside = alias [120 x i8], getelementptr (i8, ptr @table, i64 8)
@other = weak alias void (), ptr @start
@chosen = ifunc void (), ptr @resolve
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 101, ptr @start, ptr null }]
@llvm.used = appending global [1 x ptr] [ptr @.unnamed.1], section "llvm.metadata"

define internal void @start() cold section ".text.startup" align 32 {
b0:
  ret void
}

define internal ptr @resolve() {
b0:
  ret ptr @start
}

define linkonce_odr fastcc signext i8 @attributes(ptr noalias align 16 %v0, ptr byval([12 x i8]) align 4 %v1, ptr nonnull readonly captures(none) dereferenceable(8) %v2, i8 zeroext noundef %v3) nounwind "frame-pointer"="all" memory(read, argmem: readwrite) "target-features"="+sse3" comdat($group) {
b0:
  ret i8 %v3
}

define void @constants(ptr %v0) {
b0:
  store float 0x7FF4000000000000, ptr %v0, align 4
  store float 0.5, ptr %v0, align 4
  store double 0x3FB999999999999B, ptr %v0, align 8
  store double -0.0, ptr %v0, align 8
  store half 0xH3C00, ptr %v0, align 2
  store bfloat 0xR3F80, ptr %v0, align 2
  store x86_fp80 0xK3FFF8000000000000001, ptr %v0, align 16
  store fp128 0xL00000000000000013FFF000000000000, ptr %v0, align 16
  store i200 -100000000000000000000000000000000000000007, ptr %v0, align 16
  store i65 -18446744073709551616, ptr %v0, align 16
  store <2 x i1> <i1 true, i1 poison>, ptr %v0, align 1
  store <4 x i8> splat (i8 -1), ptr %v0, align 4
  store <{ {}, [2 x ptr] }> <{ {} undef, [2 x ptr] [ptr null, ptr inttoptr (i64 -8 to ptr)] }>, ptr %v0, align 1
  ret void
}

define i32 @memory(ptr %v0, i64 %v1) {
b0:
  %v2 = alloca [8 x i8], align 8
  call void @llvm.lifetime.start.p0(ptr %v2)
  %v3 = getelementptr inbounds nuw [4 x i8], ptr %v0, i64 %v1
  %v4 = getelementptr nusw i8, ptr %v3, i64 -3
  %v5 = load i32, ptr %v4, align 4, !tbaa !3, !range !4, !noundef !5
  %v6 = load ptr, ptr %v0, align 8, !nonnull !5, !invariant.load !5
  store atomic volatile i32 %v5, ptr %v6 release, align 4
  %v7 = atomicrmw nand ptr %v0, i32 1 seq_cst, align 4
  fence syncscope("singlethread") acquire
  %v8 = call ptr @llvm.threadlocal.address.p0(ptr @local)
  %v9 = call ptr @llvm.stacksave.p0()
  %v10 = alloca i8, i64 %v1, align 64
  call void @llvm.memcpy.inline.p0.p0.i64(ptr align 8 %v10, ptr align 2 %v8, i64 4, i1 true)
  call void @llvm.memset.p0.i64(ptr align 1 %v10, i8 0, i64 %v1, i1 false)
  call void @llvm.prefetch.p0(ptr %v0, i32 0, i32 2, i32 1)
  %v11 = call ptr @llvm.ptrmask.p0.i64(ptr %v0, i64 -16)
  %v12 = call i64 @llvm.objectsize.i64.p0(ptr %v11, i1 false, i1 true, i1 false)
  %v13 = call ptr @llvm.frameaddress.p0(i32 0)
  %v14 = call ptr @llvm.returnaddress(i32 1)
  call void @llvm.stackrestore.p0(ptr %v9)
  ret i32 %v7
}

define <2 x i8> @arithmetic(i32 %v0, double %v1, <2 x i8> %v2) {
b0:
  %v3 = add nuw nsw i32 %v0, 1
  %v4 = or disjoint i32 %v3, 2
  %v5 = icmp samesign ult i32 %v4, 9
  %v6 = call i32 @llvm.abs.i32(i32 %v4, i1 true)
  %v7 = call i32 @llvm.cttz.i32(i32 %v4, i1 true)
  %v8 = trunc nuw i32 %v7 to i8
  %v9 = fmul fast double %v1, 2.0
  %v10 = call nnan afn double @llvm.powi.f64.i32(double %v9, i32 %v6)
  %v11 = call i64 @llvm.lround.i64.f64(double %v10)
  %v12 = fcmp ninf une double %v9, %v10
  %v13 = insertelement <2 x i8> %v2, i8 %v8, i64 %v11
  %v14 = shufflevector <2 x i8> %v2, <2 x i8> %v13, <2 x i32> <i32 3, i32 poison>
  %v15 = select i1 %v12, <2 x i8> %v14, <2 x i8> zeroinitializer
  ret <2 x i8> %v15
}

define i32 @control(i32 %v0) personality ptr @personality {
b0:
  switch i32 %v0, label %b1 [
    i32 1, label %b3
    i32 -2, label %b3
  ], !prof !6
b1:
  %v1 = invoke i32 (ptr, ...) @printf(ptr null, i32 signext %v0) cold to label %b3 unwind label %b2
b2:
  %v2 = landingpad { ptr, i32 } cleanup catch ptr @common filter [1 x ptr] [ptr @table]
  %v3 = call i32 @llvm.eh.typeid.for.p0(ptr @common)
  resume { ptr, i32 } %v2
b3:
  %v4 = phi i32 [ 0, %b0 ], [ 0, %b0 ], [ %v1, %b1 ]
  %v5 = musttail call i32 @control(i32 %v4)
  ret i32 %v5
}

define ptr @labels(ptr %v0, i1 %v1) {
b0:
  br i1 %v1, label %b3, label %b1
b1:
  indirectbr ptr %v0, [label %label0, label %label1]
label0:
  br label %b3
b3:
  ret ptr blockaddress(@labels, %label1)
label1:
  ret ptr blockaddress(@labels, %label2)
label2:
  unreachable
}

declare i32 @personality(...)
declare i32 @printf(ptr, ...) nonlazybind
declare double @llvm.powi.f64.i32(double, i32)
declare i32 @llvm.abs.i32(i32, i1)
declare i32 @llvm.cttz.i32(i32, i1)
declare i32 @llvm.eh.typeid.for.p0(ptr)
declare i64 @llvm.lround.i64.f64(double)
declare i64 @llvm.objectsize.i64.p0(ptr, i1, i1, i1)
declare ptr @llvm.frameaddress.p0(i32)
declare ptr @llvm.ptrmask.p0.i64(ptr, i64)
declare ptr @llvm.returnaddress(i32)
declare ptr @llvm.stacksave.p0()
declare ptr @llvm.threadlocal.address.p0(ptr)
declare void @llvm.lifetime.start.p0(ptr)
declare void @llvm.memcpy.inline.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
declare void @llvm.stackrestore.p0(ptr)

!llvm.module.flags = !{!7}

!0 = !{!"Simple C/C++ TBAA"}
!1 = !{!"omnipotent char", !0, i64 0}
!2 = !{!"int", !1, i64 0}
!3 = !{!2, !2, i64 0}
!4 = !{i32 -1, i32 5}
!5 = !{}
!6 = !{!"branch_weights", i32 7, i32 2, i32 1}
!7 = !{i32 8, !"PIC Level", i32 2}
