; passes: sroa,simplify,dce
; run: @through_copies(3, 4) = 4
; run: @halves(1, 2) = 8589934593
; run: @float_bits() = 1065353216
; run: @filled() = 257
; run: @bit_field(5) = 5
; run: @large_rest(9) = 9
; run: @pair(0) = 2
; run: @pair(1) = 1

define i32 @through_copies(i32 %x, i32 %y) {
  %a = alloca [2 x i32]
  %b = alloca [2 x i32]
  %c = alloca [2 x i32]
  %a1 = getelementptr i32, ptr %a, i64 1
  store i32 %x, ptr %a
  store i32 %y, ptr %a1
  call void @llvm.memcpy.p0.p0.i64(ptr %b, ptr %a, i64 8, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %c, ptr %b, i64 8, i1 false)
  %c1 = getelementptr i32, ptr %c, i64 1
  %result = load i32, ptr %c1
  ret i32 %result
}

define i64 @halves(i32 %low, i32 %high) {
  %slot = alloca i64
  %upper = getelementptr i8, ptr %slot, i64 4
  store i32 %low, ptr %slot
  store i32 %high, ptr %upper
  %result = load i64, ptr %slot
  ret i64 %result
}

define i32 @float_bits() {
  %slot = alloca float
  store float 1.0, ptr %slot
  %result = load i32, ptr %slot
  ret i32 %result
}

define i16 @filled() {
  %slot = alloca [8 x i16]
  call void @llvm.memset.p0.i64(ptr %slot, i8 1, i64 16, i1 false)
  %third = getelementptr i16, ptr %slot, i64 2
  %result = load i16, ptr %third
  ret i16 %result
}

; The other bits of the word are uninitialized, which must not make the field poison.
define i32 @bit_field(i32 %x) {
  %slot = alloca i32
  %old = load i32, ptr %slot
  %cleared = and i32 %old, -8
  %new = or i32 %cleared, %x
  store i32 %new, ptr %slot
  %word = load i32, ptr %slot
  %result = and i32 %word, 7
  ret i32 %result
}

@buffer = global [100 x i8] zeroinitializer, align 4

; The field becomes a value, and the bytes that are only copied stay in a smaller slot.
define i32 @large_rest(i32 %x) {
  %slot = alloca [100 x i8], align 4
  call void @llvm.memcpy.p0.p0.i64(ptr %slot, ptr @buffer, i64 100, i1 false)
  store i32 %x, ptr %slot
  call void @llvm.memcpy.p0.p0.i64(ptr @buffer, ptr %slot, i64 100, i1 false)
  %result = load i32, ptr @buffer
  ret i32 %result
}

define i32 @pair(i1 %which) {
entry:
  %slot = alloca { i32, i64 }
  br i1 %which, label %first, label %join
first:
  br label %join
join:
  %pair = phi { i32, i64 } [ { i32 1, i64 10 }, %first ], [ { i32 2, i64 20 }, %entry ]
  store { i32, i64 } %pair, ptr %slot
  %result = load i32, ptr %slot
  ret i32 %result
}
