source_filename = "generated"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

@hash = global [8 x i8] zeroinitializer, align 16
@zero = global [8 x i8] zeroinitializer, align 16
@wild = global [1 x i8] zeroinitializer, align 16
@table = internal constant [256 x i8] c"\E8Z\9E2l\DB\EC\1D\FF\FF\FF\FF\FF\FF\FF?\06\00\00\00\00\F0\FF\FF\01\00\00\00\FF\FF\FF\7F\D2\1Ep\BD\FF\FF\FF\FFx\00\00\00\00\00\00\00\FF\7F\04\00\FF\FF\00\01\01\01\0B\00\04\00\0D\00\94\F1c\02\06\FC\81,\02\10\0A\05\C0\F3\00\FF\05\00\00\00\7F\00\00\00\01\00\00\00\00\FF\FF\0F\0E\00\00\00\00\00\00\00\9F\0Bd\19\05\00\7F\19\00\FE\FF\FF\FF\FF?\00\01\00\00\00\00\00\00\00\FE\0F\01\7F\FE\09?\7F\01\00\00\00\00\00\00\00\01\00\00\00Q\00\00\00\F8\FFP\BF\C8\10\FF\C1\02\00\00\00\00\00@\00\81\00\00\00\00\00\00\00\FE\FF\FF\FF\FF\FF\FF\FF/3Z\CC\B6W#\BA\C5p\FF\EF\FF\FF\CC\FF\11\FE\00\01;\0B\0E\06\05\00\00\00\01\00\00\E0\00\00\00\80\FF\FF\FF\0F\0D\00\00\00\00\00\00\00\08\00\F0\FF\00\00\00\80\0A\09\19\02\02\FF\0A~\FE\04\02\01\00\81|\18", align 16
@input = global [256 x i8] c"\FF\FF\FF\FF\00\00\00\E0\01\00\00\00\00\00\00\00\00\00\02\00\00\00\00\FC\08\00\00\00\00\00\00\00\00\00\FE\7F\0E\00\00\00\01\00\00\00\00\00\00\80\D4\CA\CB\EA\FF\03\00\00\00\80\00\00\00\00\00\00\00\00\01\B5\81\00\96\E5\0A\00\00\00\00\00\00\00\00\00\FF\01\00\00\00\00\FE_\00nd\01\80\06\00\00\00\00\00\00\00\00\04\00\00\00C\BE\17\DB\FF\FF\FF\FF\FF\FF\FF\7F\06\0A\03\7F\888?\FE\0A\0BN\DF\0E\08\01\E0\0C\00\00\00\00\00\00\00\FE\FF\FF\FF\FF\FF\FF\FF\05\00\00\00\01\00\00\00\FF\FF\02\00f\F5\01\00\19\00\00\00\00\00\00\00\05\00\00\00\00\00\00\00\00@\FB\FF\0F\00\18\00\CD'3e\00\00\00\00\02\00\F4\CB\0C\00\09\00\E8\03\00\00\02\00\00\00\00\00\FF\FF\00\00\00\00\18\00\0A\00d\00\01\00\00\F8\00\0F\0E\00\FF\FF\01\FF\FF\FF\01\00\00\00\A1\E8/\04\FF\FF\FF\FF", align 16
@small = private constant [256 x i8] c"HJ\09\1A=@\15\01\07\0F._3\07X\1DX@G\17=D\0C\0B\1B\06\05\1C3\011\00DXPM<$\10\16'S*\1E\0E3\00(:2:\22\08#U[K\1A!8]@=\001\13(\1C?.\03B]\1C<\151P\0FM2%#\14\114-\0CK2M6\1E09\00!?\15$\04 **S-Ma:\04\11\19\003\1D\0B<`L\11!'(H\13ER\00!\0DA\00\17.\03\06'\0B\09<a\00Q\1E:\08\02`Z9N\0B\1D\01\09\13]I,\00\022\12H!\045\22&)_H\0Ca*\5C.K\07<=^K`?D\0E\1A#,\04\00\0E\08M@\032Q\11\085\11\5CZ ]\07&\12\1C\17-\0B\18\0346Q\16B=\14\00J\0F\162-\5C*?1_\04\05\1C\08:\19JI0\1D3)<\01W\05\070c\06Y\00", align 16
@shared = global [256 x i8] c"\FF\FF\FF\FF\FF\1F\00\00\80\05\10\EC\FE\FF\00\10W\00\00\00d\00\00\00\19\00\00\00\00\00\00\00^\F0[\10\FF\FF\FF\7F\FF\FF\FF\7F\02\00\00\00\01\00\00\00\01\FC\08\00\01\00\00\80c\00\00\00s\1E\7F\00\00\01\F7\FF\00\00\00\80\FF\FF\FF\FFa\00\00\00\00\00\00\00\06M]Y\00\00\00\00\00\00 \00\80\FF\FF\FF9\02\03\81\7F\08\04?\E7\11\10\84\01\00 \00\FF\FF\FF\FF\FF\FF\FF\FF\07\04\C2q\04q\9B\FE\00\00\00\00\01\00\00\00\01\00\00\00\FF\FF\FF\FF\01\00\00\00\0A\00\00\00\00 \0B\00\09\00\FF\0F\0B\00\00\00\00\00\00\00\04\00\00\00\FF\FF\FF\FF\F0\FF\01A\FE\C0\01\00\00\A0\7F\00\81\FF\00\F4\F4\E1\05A\C7\CF\E1 \FF\00\8C\FF\10\00@\00\00\00\00\00\00\00\00\00\0C\00\00\00\0F\00\00\00\01\FE\00\00\01\FE\06\00\00\00\E0\FF\FF\FF\FF\00\F7\FF\01\00\80\FF\00\00", align 16
@own = internal global [256 x i8] c"\00\00\FF\7F\FF\FF?\00\07\00\01\00\00\08\FF\F7\00\00\00\00\01\00\00\10\03\00\00\00\00\00\00\00\00\80\E2\C6\00\80\FF\00\00\00\00\80\00\00\00\00\07\00\00\00\00\00\00\00\00\00\04\00\00\00\00\00\04q\FF\E4\00@t\04\0C\00\00\00\00\04\00\F8\80\07\FB\9F\05|\02\0F\18\00\FF\FD\00\FC\1F\00\D4\A3D<\D085\E8\00\00\00\80\FF\FF\0F\00\0A\83\0D\01\00\FE\02\02\00\AB\0B\7F\0D\0F\0C\0C\0D\00\00\00 \00\00\00\0C\0B%\BB\7F\AE\00\FF\E7\FF\FF\FF\0A\00\00\00\81\F8\F0I\00\00\00\00\0B\00\00\00\00\00\00\00\02\00\00\00\FF\FF\FF\7F\E1\01\01 \00\80\C1\03-\00\00\00\00\00\00\00\E1\FF\FF\FF\FF\FF\FF\7F\00\00\FF\0F\00\01\FF\FF\00\C0\FF\FF\CF\AD\A9\10\FF\FF\00\00\01\00\00\00\7F\FA\0C\84\0Ad\C1\A7\CD\E5\FCy\D7}1N\01\06\00\0C\00\00\04\00^\02\FF\04\FB\00\0C\01", align 16
@pointers = internal constant <{ ptr, ptr, ptr, ptr }> <{ ptr getelementptr (i8, ptr @shared, i64 96), ptr getelementptr (i8, ptr @own, i64 96), ptr getelementptr (i8, ptr @shared, i64 112), ptr getelementptr (i8, ptr @own, i64 96) }>, align 16
@per_thread = internal thread_local(initialexec) global [256 x i8] c"d\FA\00\FD\FC\0C\05\FF\FF\FF\FF\FF\FF\FF\FF\7F\01\03\E4(\FF\03\02\7F\00\00\00\80\C4\FF\FF\FFxvw8\0B\00\09\00\FF\FF\0D\00\01\00\00\00\06\00\00\00\00\00\00\00\00\00\00\80\01\00\00\00\0F\00\FF\FF \00\0C\00\FF\FF\FF\FF\03\00\00\00\03\00\00\00\00\00\00\00\00\F8?\00\00\10\00\80W\00\00\00\00\00\00\00\01\80\FF\7F\01\00\09\00\0C\00\00\00\C5\FF\FF\FF\11\00\00\00\0F\00\00\00\00\00\01\00\C2\B1\B4\F2\00\00\00\00\00\00\80\00\01\00\0C\00\01\00\FC\7F\7F\FF\FF\FF\FC\FF\1F\00\00\00\00\F8\FF\FF\FF\FF\02\00\00\00\00\00\00\00\18\00\00\00\00\00\00\00\04\00\00\00\00\00\00\00\DDr!\EF\A0[4w\00\02\00\00\00\00\00\00\00\FC\FF\FF\FF\FF\FF\FF\05\00\00\00\00\00\00\00\05\00d\81\00\FE\0C@\1D\00\00\00\00\00\00\00\AA\7F\18\92lVLA\FF\FF\03\00\00\00\00\10", align 16
@array_i16 = global [64 x i8] c"\01\00\E0\07\FF\FFd\00\01\80\00\00\00\00\09\00\00\08\09\00\00\80\00\00\0F\00\04\FF\FF\FF\01\10@\007\00\FF\00?\00\00\F8\FF\FF\00\80\0A\00\01\00\FF\00\FF\FF\0D\00\00\80\FF\FF\19\00\FE\FF", align 16
@handle_i16 = global ptr @array_i16, align 16
@array_i32 = global [128 x i8] c"\00\C0\FF\FF\FF\7F\00\00\86\FF\FF\FF\FF\FF\FF\7F\00\00\00\00\7F\00\00\00\0C\00\00\00\01\00\00\00\00\FE\FF\0F\01\00\00\E0\00\00\00\00\BF\FF\FF\FF\FF\FF\FF\7F\00\008\00\FF\FF\FF\FF\0F\00\00\00\02\00\00\00 \00\00\F0\FF\FF\FF\7F\FF\FF\FF\03\01\00\00\00\03\00\00\00\BASS\04\02\00\00\00\0C\00\00\00\FF\FF\FF\7F\FF\FF\FF\7F\05\00\00\00\DE\FF\FF\FF\01\FE\FF\FF\E1\FF\FF\FFO\15\DF\86", align 16
@handle_i32 = global ptr @array_i32, align 16
@array_i64 = global [256 x i8] c"\00\00\00\00\00\00\F0\FF\01 \00\00\00\00\00\00\00\00\00\00\FE\FF\FF\0F\98\AE\15\5C\00\00\00\00\07\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\07\00\00\00\00\00\00\00\F8}t\95\FF\FF\FF\FF\05\00\00\00\00\00\00\00V\FDBH\04\D7\C8\C7\00\00\00\00\00\80\00\00\00\00\00\00\00\00\00\00\01\00\00\00\00\00\00\00\05\00\00\00\00\00\00\00\FE\FF\FF\FF\FF\FF\FF\FF\FF\FF\FF\FF\FF\FF\FF\FF\10\00\00\00\00\00\00\00d\00\00\00\00\00\00\00\FF\FF\FF\FF\FF\FF\FF\7F\FF\FF\FF\FF\FF\FF\FF\FF\00\00\00\00\00\00\00\00\00\00\00\00\00@\80\FF\FF\FF\FF\FF\FF\FF\FF\FF\01\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\FF\FF\FF\FF\FF\FF\FF\FF\FE\FF\FF\FF\FF\FF\FF\FF\B9\E3\1C\B6?\D3v\86\0A\00\00\00\00\00\00\00\F1\9Fl\ADE\90Y\8Fb\00\00\00\00\00\00\00\0E\00\00\00\00\00\00\00", align 16
@handle_i64 = global ptr @array_i64, align 16
@array_float = global [128 x i8] c"\00\00\80N\00\00\08A\00\000?\00\00\88@\14\EA\0E\80\00\00\00\BF\00\00\C8B5\BE\F6;\00\00p\C0\00\00\90>\00\00\00\80\00\00\D8A\00\00\80\7F\1DFG\C4\00\00\C0\FF\00\00\A8?\00\00\18\C0\00\00\C0A\00\00\08\C2\FF\FF\7F\DF\00\00\80\7F\00\00\A8?\80\93\F5\BE\00\00\F8>\DE\04a>\FF\FF\FF\CF\00\00\C0\7F\00\00\B8\C2\00\00p?\00\00\00K\FF\FF\7F\CB\00\00\C0\FF", align 16
@handle_float = global ptr @array_float, align 16
@array_double = global [256 x i8] c"\00\00\00\00\00\00\E0A\00\00\00\00\00\00\D0A\1B\80LW\D2L\1F\80\00\00\00\00\00\00\E0?\00\00\00\00\00\000C\00\00\00\00\00\00\F8\7F\00\00\00\00\00\00\F0\7F\00\00\00\00\00\00$\C0\DD\91\95^,\1Dq\BF\00\00\00\00\00\00\E3?\00\00\00\00\00\00\F0\BF\00\00\00\00\00\00\00\00\BCj\0C\89\F2\AE\85?<\029\04\0C\9A\AE@\00\00\00\00\00\00\00\80\00\00\00\00\00\00\D6?\00\00\00\00\00\00\F0\BF\00\00\00\00\00\00\22@5]\18#q\DF\94?\FF\FF\FF\FF\FF\FF\EFC\00\00\00\00\00\00\5C@\00\00\00\00\00\00\E0A5\A5\CD\12q\87\1F\00\F0\CD\A5\040)\A1?\00\00\00\00\00\00\11@tD\EEJ\17t\DC\BF\00\00\00\00\00\00\00\00\00\00\00\00\00\00\F0A\FF\FF\FF\FF\FF\FF\EF@\00\00\00\00\00\00\F2?\00\00\00\00\00\00\F0\FF\B1\15P\CAV\04\10\00", align 16
@handle_double = global ptr @array_double, align 16
@own_copy = global [256 x i8] c"\00\00\FF\7F\FF\FF?\00\07\00\01\00\00\08\FF\F7\00\00\00\00\01\00\00\10\03\00\00\00\00\00\00\00\00\80\E2\C6\00\80\FF\00\00\00\00\80\00\00\00\00\07\00\00\00\00\00\00\00\00\00\04\00\00\00\00\00\04q\FF\E4\00@t\04\0C\00\00\00\00\04\00\F8\80\07\FB\9F\05|\02\0F\18\00\FF\FD\00\FC\1F\00\D4\A3D<\D085\E8\00\00\00\80\FF\FF\0F\00\0A\83\0D\01\00\FE\02\02\00\AB\0B\7F\0D\0F\0C\0C\0D\00\00\00 \00\00\00\0C\0B%\BB\7F\AE\00\FF\E7\FF\FF\FF\0A\00\00\00\81\F8\F0I\00\00\00\00\0B\00\00\00\00\00\00\00\02\00\00\00\FF\FF\FF\7F\E1\01\01 \00\80\C1\03-\00\00\00\00\00\00\00\E1\FF\FF\FF\FF\FF\FF\7F\00\00\FF\0F\00\01\FF\FF\00\C0\FF\FF\CF\AD\A9\10\FF\FF\00\00\01\00\00\00\7F\FA\0C\84\0Ad\C1\A7\CD\E5\FCy\D7}1N\01\06\00\0C\00\00\04\00^\02\FF\04\FB\00\0C\01", align 16

define internal noundef i64 @f0(i64 %v0, i64 %v1) {
b0:
  %v2 = alloca [8 x i8], align 8
  store i64 1, ptr %v2, align 8
  %v3 = and i64 %v1, 15
  %v4 = trunc i64 %v3 to i16
  %v5 = add i16 %v4, 1
  %v6 = load i16, ptr getelementptr (i8, ptr @input, i64 88), align 8
  %v7 = mul i16 %v5, -32768
  %v8 = add i16 %v6, %v7
  %v9 = trunc i64 %v1 to i1
  br label %b1
b1:
  %v10 = phi i16 [ %v6, %b0 ], [ %v22, %b4 ]
  %v11 = phi i1 [ %v9, %b0 ], [ false, %b4 ]
  %v12 = phi i1 [ false, %b0 ], [ %v11, %b4 ]
  %v13 = trunc i64 %v1 to i1
  %v14 = icmp ne i16 %v10, %v8
  br i1 %v14, label %b2, label %b5
b2:
  %v15 = load i32, ptr getelementptr (i8, ptr @input, i64 56), align 8
  %v16 = sitofp i32 %v15 to double
  %v17 = fdiv double %v16, 1.0
  %v18 = trunc i64 %v0 to i32
  %v19 = icmp ule i32 %v18, %v15
  br i1 %v19, label %b4, label %b3
b3:
  br label %b4
b4:
  %v20 = phi double [ %v17, %b2 ], [ 0x40A15BA410A6CA34, %b3 ]
  %v21 = phi i1 [ %v13, %b2 ], [ %v12, %b3 ]
  %v22 = add i16 %v10, -32768
  %v23 = fcmp uno double %v20, %v20
  %v24 = select i1 %v23, double 8.0, double %v20
  %v25 = bitcast double %v24 to i64
  %v26 = load i64, ptr %v2, align 8
  %v27 = mul i64 %v26, 1000003
  %v28 = add i64 %v27, %v25
  store i64 %v28, ptr %v2, align 8
  %v29 = load i64, ptr %v2, align 8
  %v30 = mul i64 %v29, 1000003
  %v31 = zext i1 %v21 to i64
  %v32 = add i64 %v30, %v31
  store i64 %v32, ptr %v2, align 8
  br label %b1
b5:
  %v33 = phi i1 [ %v12, %b1 ]
  %v34 = phi i64 [ %v0, %b1 ]
  %v35 = phi i1 [ %v9, %b1 ]
  %v36 = phi i1 [ true, %b1 ]
  %v37 = phi i1 [ %v13, %b1 ]
  %v38 = phi i1 [ %v11, %b1 ]
  %v39 = phi i1 [ true, %b1 ]
  %v40 = phi i64 [ -657405990217854889, %b1 ]
  %v41 = load i64, ptr %v2, align 8
  %v42 = mul i64 %v41, 1000003
  %v43 = sext i1 %v33 to i64
  %v44 = add i64 %v42, %v43
  store i64 %v44, ptr %v2, align 8
  %v45 = load i64, ptr %v2, align 8
  %v46 = mul i64 %v45, 1000003
  %v47 = add i64 %v46, %v34
  store i64 %v47, ptr %v2, align 8
  %v48 = load i64, ptr %v2, align 8
  %v49 = mul i64 %v48, 1000003
  %v50 = zext i1 %v35 to i64
  %v51 = add i64 %v49, %v50
  store i64 %v51, ptr %v2, align 8
  %v52 = load i64, ptr %v2, align 8
  %v53 = mul i64 %v52, 1000003
  %v54 = sext i1 %v36 to i64
  %v55 = add i64 %v53, %v54
  store i64 %v55, ptr %v2, align 8
  %v56 = load i64, ptr %v2, align 8
  %v57 = mul i64 %v56, 1000003
  %v58 = zext i1 %v37 to i64
  %v59 = add i64 %v57, %v58
  store i64 %v59, ptr %v2, align 8
  %v60 = load i64, ptr %v2, align 8
  %v61 = mul i64 %v60, 1000003
  %v62 = zext i1 %v38 to i64
  %v63 = add i64 %v61, %v62
  store i64 %v63, ptr %v2, align 8
  %v64 = load i64, ptr %v2, align 8
  %v65 = mul i64 %v64, 1000003
  %v66 = zext i1 %v39 to i64
  %v67 = add i64 %v65, %v66
  store i64 %v67, ptr %v2, align 8
  %v68 = load i64, ptr %v2, align 8
  %v69 = mul i64 %v68, 1000003
  %v70 = add i64 %v69, %v40
  store i64 %v70, ptr %v2, align 8
  %v71 = load i64, ptr %v2, align 8
  %v72 = load i64, ptr @hash, align 8
  %v73 = mul i64 %v72, 1000003
  %v74 = add i64 %v73, %v71
  store i64 %v74, ptr @hash, align 8
  ret i64 -8012296334814763588
}

define linkonce_odr noundef i64 @f1(ptr byval([8 x i8]) align 8 %v0) noinline optsize "stackrealign" {
b0:
  %v1 = alloca [8 x i8], align 8
  store i64 1, ptr %v1, align 8
  %v2 = load i64, ptr getelementptr (i8, ptr @shared, i64 72), align 8
  %v3 = load i64, ptr %v1, align 8
  %v4 = load i64, ptr @hash, align 8
  %v5 = mul i64 %v4, 1000003
  %v6 = add i64 %v5, %v3
  store i64 %v6, ptr @hash, align 8
  ret i64 %v2
}

define i32 @main() {
b0:
  %v0 = alloca [8 x i8], align 8
  %v1 = alloca [8 x i8], align 8
  %v2 = alloca [8 x i8], align 8
  %v3 = load i64, ptr getelementptr (i8, ptr @shared, i64 88), align 8
  %v4 = call noundef i64 @f0(i64 %v3, i64 %v3)
  %v5 = load i64, ptr @hash, align 8
  %v6 = mul i64 %v5, 1000003
  %v7 = add i64 %v6, %v4
  store i64 %v7, ptr @hash, align 8
  %v8 = load i64, ptr getelementptr (i8, ptr @input, i64 112), align 8
  %v9 = call noundef i64 @f0(i64 %v8, i64 1)
  %v10 = load i64, ptr @hash, align 8
  %v11 = mul i64 %v10, 1000003
  %v12 = add i64 %v11, %v9
  store i64 %v12, ptr @hash, align 8
  %v13 = load i64, ptr getelementptr (i8, ptr @input, i64 48), align 8
  %v14 = load i64, ptr @zero, align 8
  %v15 = icmp ne i64 %v14, 0
  %v16 = select i1 %v15, ptr null, ptr @f0
  %v17 = call noundef i64 %v16(i64 -16777215, i64 %v13)
  %v18 = call noundef i64 %v16(i64 -16777215, i64 %v13)
  %v19 = load i64, ptr @hash, align 8
  %v20 = mul i64 %v19, 1000003
  %v21 = add i64 %v20, %v17
  store i64 %v21, ptr @hash, align 8
  %v22 = load i64, ptr @hash, align 8
  %v23 = mul i64 %v22, 1000003
  %v24 = add i64 %v23, %v18
  store i64 %v24, ptr @hash, align 8
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %v0, ptr align 16 @input, i64 8, i1 false)
  %v25 = call noundef i64 @f1(ptr byval([8 x i8]) align 8 %v0)
  %v26 = load i64, ptr %v0, align 1
  %v27 = load i64, ptr @hash, align 8
  %v28 = mul i64 %v27, 1000003
  %v29 = add i64 %v28, %v25
  store i64 %v29, ptr @hash, align 8
  %v30 = load i64, ptr @hash, align 8
  %v31 = mul i64 %v30, 1000003
  %v32 = add i64 %v31, %v26
  store i64 %v32, ptr @hash, align 8
  store i64 -2, ptr %v1, align 1
  %v33 = call noundef i64 @f1(ptr byval([8 x i8]) align 8 %v1)
  %v34 = load i64, ptr %v1, align 1
  %v35 = load i64, ptr @hash, align 8
  %v36 = mul i64 %v35, 1000003
  %v37 = add i64 %v36, %v33
  store i64 %v37, ptr @hash, align 8
  %v38 = load i64, ptr @hash, align 8
  %v39 = mul i64 %v38, 1000003
  %v40 = add i64 %v39, %v34
  store i64 %v40, ptr @hash, align 8
  store i16 60, ptr %v2, align 1
  %v41 = getelementptr nuw i8, ptr %v2, i64 2
  store i16 -23889, ptr %v41, align 1
  %v42 = getelementptr nuw i8, ptr %v2, i64 4
  %v43 = load i16, ptr getelementptr (i8, ptr @shared, i64 136), align 8
  store i16 %v43, ptr %v42, align 1
  %v44 = getelementptr inbounds i8, ptr %v2, i64 6
  store i16 -23889, ptr %v44, align 1
  %v45 = call noundef i64 @f1(ptr byval([8 x i8]) align 8 %v2)
  %v46 = load i64, ptr %v2, align 1
  %v47 = load i64, ptr @hash, align 8
  %v48 = mul i64 %v47, 1000003
  %v49 = add i64 %v48, %v45
  store i64 %v49, ptr @hash, align 8
  %v50 = load i64, ptr @hash, align 8
  %v51 = mul i64 %v50, 1000003
  %v52 = add i64 %v51, %v46
  store i64 %v52, ptr @hash, align 8
  call void @llvm.memcpy.p0.p0.i64(ptr align 1 @own_copy, ptr align 1 @own, i64 256, i1 false)
  ret i32 0
}

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

!llvm.module.flags = !{!0}

!0 = !{i32 8, !"PIC Level", i32 2}
