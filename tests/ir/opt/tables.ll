; passes: tables
; run: @line(-1) = -10
; run: @line(1) = 10
; run: @line(2) = 7
; run: @packed(101) = 1
; run: @packed(98) = 0
; run: @packed(200) = 0
; run: @looked_up(2) = 116
; run: @looked_up(3) = 63
; run: @looked_up(9) = 63
; run: @hole_does_more(2) = 4

@names = constant [5 x i8] c"zotf?"

define i32 @line(i32 %x) {
entry:
  switch i32 %x, label %join [ i32 -1, label %a
                               i32 0, label %b
                               i32 1, label %c ]
a:
  br label %join
b:
  br label %join
c:
  br label %join
join:
  %result = phi i32 [ 7, %entry ], [ -10, %a ], [ 0, %b ], [ 10, %c ]
  ret i32 %result
}

define i1 @packed(i8 %letter) {
entry:
  switch i8 %letter, label %join [ i8 97, label %vowel
                                   i8 101, label %vowel
                                   i8 105, label %vowel
                                   i8 117, label %vowel ]
vowel:
  br label %join
join:
  %result = phi i1 [ false, %entry ], [ true, %vowel ]
  ret i1 %result
}

; Its table needs a global, which only the whole pipeline can add.
define i8 @looked_up(i32 %x) {
entry:
  switch i32 %x, label %join [ i32 0, label %a
                               i32 1, label %b
                               i32 2, label %c
                               i32 4, label %d ]
a:
  br label %join
b:
  br label %join
c:
  br label %join
d:
  br label %join
join:
  %name = phi ptr [ getelementptr (i8, ptr @names, i64 4), %entry ], [ @names, %a ], [ getelementptr (i8, ptr @names, i64 1), %b ], [ getelementptr (i8, ptr @names, i64 2), %c ], [ getelementptr (i8, ptr @names, i64 3), %d ]
  %letter = load i8, ptr %name
  ret i8 %letter
}

define i32 @hole_does_more(i32 %x) {
entry:
  switch i32 %x, label %other [ i32 0, label %a
                                i32 1, label %b
                                i32 3, label %a ]
a:
  br label %join
b:
  br label %join
other:
  %square = mul i32 %x, %x
  br label %join
join:
  %result = phi i32 [ %square, %other ], [ 5, %a ], [ 6, %b ]
  ret i32 %result
}
