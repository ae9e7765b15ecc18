; One of each construct. After a change: llvm-as-22 everything.ll, and UPDATE_EXPECT=1 cargo test.
source_filename = "everything.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

%pair = type { i8, i128 }
%tight = type <{ i8, i32, [2 x i16] }>
%hidden = type opaque

$group = comdat any
$loose = comdat nodeduplicate
$grouped = comdat any

@0 = private unnamed_addr constant [6 x i8] c"a}\22;\\\00", align 1
@"two words" = dso_local global %pair { i8 -1, i128 -170141183460469231731687303715884105727 }
@tight = internal global %tight <{ i8 1, i32 u0xdeadbeef, [2 x i16] [i16 3, i16 -4] }>, section "own", align 2
@floats = weak_odr hidden constant { half, bfloat, float, float, double, x86_fp80, fp128 } { half 1.5, bfloat 0xR4049, float 0x36A0000000000000, float 0x7FF4000000000000, double -2.5e+10, x86_fp80 0xK4000C90FDAA22168C235, fp128 0xL00000000000000013FFF000000000000 }, comdat($group)
@lanes = protected global { <4 x i3>, <2 x ptr>, <4 x i16> } { <4 x i3> <i3 1, i3 2, i3 -1, i3 undef>, <2 x ptr> <ptr @tight, ptr null>, <4 x i16> splat (i16 7) }, comdat($loose)
@outside = external global %hidden
@maybe = extern_weak global i32
@tentative = common global [8589934592 x i8] zeroinitializer, align 32
@counter = thread_local(initialexec) local_unnamed_addr externally_initialized global [2 x i32] [i32 0, i32 9]
@addresses = constant [3 x ptr] [ptr getelementptr inbounds (%tight, ptr @tight, i64 0, i32 2, i64 1), ptr inttoptr (i64 41 to ptr), ptr getelementptr inbounds inrange(-8, 8) (i8, ptr @alias, i64 8)]
@distances = constant [2 x i32] [i32 trunc (i64 sub (i64 ptrtoint (ptr blockaddress(@dispatch, %second) to i64), i64 ptrtoint (ptr blockaddress(@dispatch, %first) to i64)) to i32), i32 trunc (i64 sub (i64 ptrtoint (ptr @0 to i64), i64 ptrtoint (ptr getelementptr (i8, ptr @distances, i64 4) to i64)) to i32)]
@llvm.used = appending global [1 x ptr] [ptr @tight], section "llvm.metadata"
@llvm.compiler.used = appending global [1 x ptr] [ptr @lanes], section "llvm.metadata"
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 101, ptr @grouped, ptr @floats }]
@llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @grouped, ptr null }]

@alias = alias i8, getelementptr (i8, ptr @inner, i64 2)
@inner = internal alias i8, getelementptr (i8, ptr @"two words", i64 1)
@chosen = weak ifunc void (), ptr @resolver

declare ptr @same(ptr captures(ret: address))
declare i32 @printf(ptr noalias noundef readonly captures(none), ...) nofree
declare i32 @personality(...)
declare signext i8 @small()
declare void @takes(ptr byval(%tight) align 4, ptr sret(%pair), i16 zeroext, ptr nonnull dereferenceable(12) initializes((0, 4), (8, 12)), i128 range(i128 -1, 5)) memory(argmem: read, inaccessiblemem: write)

define linkonce_odr void @grouped() #0 section ".text.startup" comdat align 64 {
  ret void
}

define internal fastcc ptr @resolver() unnamed_addr "target-cpu"="x86-64-v2" "target-features"="+bmi" {
  ret ptr @grouped
}

define i64 @integers(i32 %0, i64 %named, i200) {
  %3 = add nuw nsw i32 %0, 1
  %7 = udiv exact i32 %3, %0
  or disjoint i32 %7, 2
  %wide = zext nneg i32 %8 to i200
  %product = mul i200 %wide, -1606938044258990275541962092341162602522202993782792835301
  %low = trunc nuw i200 %product to i64
  %less = icmp samesign ult i64 %low, %named
  %pick = select i1 %less, i64 5, i64 ptrtoint (ptr @tight to i64)
  %frozen = freeze i64 %pick
  %both = call { i64, i1 } @llvm.sadd.with.overflow.i64(i64 %frozen, i64 %named)
  %sum = extractvalue { i64, i1 } %both, 0
  %likely = call i64 @llvm.expect.i64(i64 %sum, i64 0)
  %zeros = tail call i64 @llvm.ctlz.i64(i64 %likely, i1 true)
  call void @llvm.assume(i1 true) [ "nonnull"(ptr @tight) ]
  ret i64 %zeros
}

define <2 x double> @floating(float %x, <2 x double> %v) {
  %sum = fadd nnan contract float %x, 1.0
  %negated = fneg fast float %sum
  %double = fpext float %negated to double
  %root = call afn double @llvm.sqrt.f64(double %double)
  %power = call double @llvm.powi.f64.i32(double %root, i32 3)
  %unordered = fcmp ninf ult double %power, 0x7FF0000000000000
  %put = insertelement <2 x double> %v, double %power, i32 1
  %mixed = shufflevector <2 x double> %put, <2 x double> <double 1.0, double poison>, <2 x i32> <i32 2, i32 poison>
  %lane = extractelement <2 x double> %mixed, i1 %unordered
  %rest = frem <2 x double> %mixed, zeroinitializer
  %result = select nsz i1 %unordered, <2 x double> %rest, <2 x double> %v
  ret <2 x double> %result
}

define { i32, [2 x ptr] } @memory(ptr %p, i32 %n, <2 x i64> %indices) {
  %slot = alloca %pair
  %array = alloca i16, i64 3, align 64
  %dynamic = alloca i32, i32 %n
  call void @llvm.lifetime.start.p0(ptr %slot)
  %field = getelementptr inbounds [4 x %tight], ptr %p, i64 1, i32 %n, i32 2, i8 -1
  %same = getelementptr nuw %pair, ptr %slot, i32 0, i32 0
  %far = getelementptr nusw [8589934592 x i8], ptr %p, i32 %n, i64 7
  %many = getelementptr %pair, ptr %p, <2 x i64> %indices, i32 1
  %loaded = load volatile i32, ptr %field, !range !0, !noundef !{}, !tbaa !1
  store atomic i32 %loaded, ptr getelementptr (i8, ptr @counter, i64 4) release, align 4
  %pointer = load atomic ptr, ptr %far syncscope("singlethread") acquire, align 8, !nonnull !{}
  %exchange = cmpxchg weak ptr %same, i8 1, i8 2 release acquire
  %old = atomicrmw volatile umax ptr %dynamic, i32 3 monotonic, align 8
  fence syncscope("singlethread") seq_cst
  call void @llvm.memcpy.p0.p0.i32(ptr align 2 %array, ptr align 16 %slot, i32 6, i1 true)
  call void @llvm.lifetime.end.p0(ptr %slot)
  %narrow = ptrtoint ptr %pointer to i16
  %again = inttoptr i16 %narrow to ptr
  %built = insertvalue { i32, [2 x ptr] } { i32 1, [2 x ptr] [ptr @maybe, ptr undef] }, ptr %again, 1, 1
  ret { i32, [2 x ptr] } %built
}

define i32 @control(i32 %x, i128 %wide) {
entry:
  switch i32 %x, label %loop [
    i32 1, label %exit
    i32 -2, label %exit
    i32 3, label %loop
  ], !prof !5
exit:
  %result = phi i32 [ 0, %entry ], [ 0, %entry ], [ %next, %"the latch" ], [ ptrtoint (ptr @tight to i32), %loop ], [ %self, %dead ]
  ret i32 %result
"the latch":
  %next = add i32 %count, 1
  br i1 true, label %loop, label %exit, !prof !6, !llvm.loop !7
loop:
  %count = phi i32 [ %x, %entry ], [ %x, %entry ], [ %next, %"the latch" ]
  switch i128 %wide, label %"the latch" [ i128 -1, label %exit ]
dead:
  %self = add i32 %self, 1
  %circle = getelementptr i8, ptr %circle, i64 0
  br label %exit
}

define void @dispatch(ptr %target) {
  indirectbr ptr %target, [label %first, label %untaken, label %first]
first:
  indirectbr ptr blockaddress(@dispatch, %third), [label %first, label %second, label %third]
second:
  unreachable
third:
  ret void
untaken:
  ret void
}

define i32 @exceptions(ptr %callee) personality ptr @personality {
  %count = invoke i32 (ptr, ...) @printf(ptr @0, double 1.0, i32 signext 2) cold to label %next unwind label %pad
next:
  invoke void @llvm.donothing() to label %last unwind label %pad
last:
  %result = musttail call i32 %callee(ptr null)
  ret i32 %result
pad:
  %caught = landingpad { ptr, i32 } cleanup catch ptr @outside filter [1 x ptr] [ptr @maybe]
  %id = call i32 @llvm.eh.typeid.for.p0(ptr @outside)
  resume { ptr, i32 } %caught
}

attributes #0 = { nounwind uwtable(sync) alignstack=16 "frame-pointer"="all" "no-builtin-memcpy" "probe-stack"="inline-asm" "unknown}"="hint" }

!llvm.module.flags = !{!8, !9}

!0 = !{i32 -3, i32 2, i32 5, i32 9}
!1 = !{!2, !2, i64 0}
!2 = !{!"int", !3, i64 0}
!3 = !{!"omnipotent char", !4, i64 0}
!4 = !{!"Simple C/C++ TBAA"}
!5 = !{!"branch_weights", i32 1, i32 20, i32 300, i32 4000}
!6 = !{!"branch_weights", !"expected", i32 2000, i32 1}
!7 = distinct !{!7}
!8 = !{i32 7, !"PIE Level", i32 2}
!9 = !{i32 2, !"RtLibUseGOT", i32 1}
