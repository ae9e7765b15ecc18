; passes: vectorize
; run: @fill()
; run: @average(@out, @in, @other, 45)
; run: @average(@out, @in, @in, 64)
; run: @overlapping(1)
; run: @overlapping(16)
; run: @overlapping(0)
; run: @dot(@in, @other, 29)
; run: @checked_copy(@out, @in, 16, 16) = 16
; run: @checked_copy(@out, @in, 16, 11) = 11
; run: @running_sum(@out, 15)
; run: @ordered_sum(@floats, 8) = 3.6e1
; run: @reassociated_sum(@floats, 8)
; run: @conditional_store(@out, @in, 16)

@in = global [128 x i8] zeroinitializer
@other = global [128 x i8] zeroinitializer
@out = global [128 x i8] zeroinitializer
@floats = global [8 x float] [float 1.0, float 2.0, float 3.0, float 4.0, float 5.0, float 6.0, float 7.0, float 8.0]

; The counter is narrowed to bytes, and the count leaves nothing for the scalar loop.
define void @fill() {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %number = trunc i64 %i to i8
  %mixed = xor i8 %number, 171
  %to = getelementptr i8, ptr @in, i64 %i
  store i8 %mixed, ptr %to
  %also = getelementptr i8, ptr @other, i64 %i
  store i8 %number, ptr %also
  %next = add i64 %i, 1
  %again = icmp ne i64 %next, 128
  br i1 %again, label %loop, label %done
done:
  ret void
}

define void @average(ptr %out, ptr %first, ptr %second, i64 %n) noinline {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %p = getelementptr i8, ptr %first, i64 %i
  %q = getelementptr i8, ptr %second, i64 %i
  %a = load i8, ptr %p
  %b = load i8, ptr %q
  %wide_a = zext i8 %a to i32
  %wide_b = zext i8 %b to i32
  %sum = add i32 %wide_a, %wide_b
  %rounded = add i32 %sum, 1
  %half = ashr i32 %rounded, 1
  %byte = trunc i32 %half to i8
  %to = getelementptr i8, ptr %out, i64 %i
  store i8 %byte, ptr %to
  %next = add i64 %i, 1
  %again = icmp ne i64 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret void
}

define void @overlapping(i64 %distance) {
  %ahead = getelementptr i8, ptr @out, i64 %distance
  call void @average(ptr %ahead, ptr @out, ptr @in, i64 70)
  ret void
}

define i32 @dot(ptr %first, ptr %second, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 5, %entry ], [ %more, %loop ]
  %p = getelementptr i16, ptr %first, i64 %i
  %q = getelementptr i16, ptr %second, i64 %i
  %a = load i16, ptr %p, align 1
  %b = load i16, ptr %q, align 1
  %wide_a = sext i16 %a to i32
  %wide_b = sext i16 %b to i32
  %product = mul i32 %wide_a, %wide_b
  %more = add i32 %sum, %product
  %next = add i64 %i, 1
  %again = icmp ne i64 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}

; The scalar loop does the iteration that fails the check.
define i64 @checked_copy(ptr noalias %out, ptr %in, i64 %n, i64 %length) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %copy ]
  %fits = icmp ult i64 %i, %length
  br i1 %fits, label %copy, label %failed
copy:
  %back = sub i64 15, %i
  %from = getelementptr i32, ptr %in, i64 %back
  %word = load i32, ptr %from, align 1
  %to = getelementptr i32, ptr %out, i64 %i
  store i32 %word, ptr %to, align 1
  %next = add i64 %i, 1
  %again = icmp ne i64 %next, %n
  br i1 %again, label %loop, label %done
failed:
  ret i64 %i
done:
  ret i64 %next
}

; Not vectorized: each iteration loads what the one before it stored.
define void @running_sum(ptr %words, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %here = getelementptr i32, ptr %words, i64 %i
  %there = getelementptr i8, ptr %here, i64 4
  %a = load i32, ptr %here, align 1
  %b = load i32, ptr %there, align 1
  %sum = add i32 %a, %b
  store i32 %sum, ptr %there, align 1
  %next = add i64 %i, 1
  %again = icmp ne i64 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret void
}

; Not vectorized: the order of the additions matters.
define float @ordered_sum(ptr %floats, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi float [ 0.0, %entry ], [ %more, %loop ]
  %p = getelementptr float, ptr %floats, i64 %i
  %x = load float, ptr %p
  %more = fadd float %sum, %x
  %next = add i64 %i, 1
  %again = icmp ne i64 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret float %more
}

define float @reassociated_sum(ptr %floats, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi float [ 0.0, %entry ], [ %more, %loop ]
  %p = getelementptr float, ptr %floats, i64 %i
  %x = load float, ptr %p
  %more = fadd reassoc float %sum, %x
  %next = add i64 %i, 1
  %again = icmp ne i64 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret float %more
}

; Not vectorized: SSE2 cannot leave the other places alone.
define void @conditional_store(ptr noalias %out, ptr %in, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %latch ]
  %from = getelementptr i32, ptr %in, i64 %i
  %word = load i32, ptr %from, align 1
  %is_odd = trunc i32 %word to i1
  br i1 %is_odd, label %keep, label %latch
keep:
  %to = getelementptr i32, ptr %out, i64 %i
  store i32 %word, ptr %to, align 1
  br label %latch
latch:
  %next = add i64 %i, 1
  %again = icmp ne i64 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret void
}
