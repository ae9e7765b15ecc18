; Every sort of symbol and section. `symbols.c` checks what the linker made of them.

$inline = comdat any
$group_without_namesake = comdat any

@zeroed = global [67108864 x i8] zeroinitializer, align 4096
@empty = global [0 x i8] zeroinitializer
@also_empty = global [0 x i8] zeroinitializer
@tentative = common global i32 0, align 4
@numbers = global [4 x i32] [i32 10, i32 20, i32 30, i32 40], align 64
@rel.ro = global i32 1
@hidden_number = hidden global i32 7
@protected_number = protected global i32 8
@overridden = weak global i32 1
@exported = dso_local global i32 9
@"odd name, with \22quotes\22 and \5C \C3\A9" = global i32 11
@"%local\0Aname" = internal global i32 12
@0 = private global i32 13
@absent = extern_weak global i32
@peer_number = external global i32
@elsewhere = available_externally global i32 14

@greeting = private unnamed_addr constant [6 x i8] c"hello\00"
@ending = private unnamed_addr constant [3 x i8] c"lo\00"
@wide = private unnamed_addr constant [2 x i64] [i64 15, i64 16], align 16
@pointers = constant [5 x ptr] [ptr @greeting, ptr getelementptr (i8, ptr @ending, i64 1), ptr @peer_number, ptr @0,
  ptr getelementptr (i8, ptr @wide, i64 8)]
@relative = internal constant [3 x i32] [
  i32 trunc (i64 sub (i64 ptrtoint (ptr @greeting to i64), i64 ptrtoint (ptr @relative to i64)) to i32),
  i32 trunc (i64 sub (i64 ptrtoint (ptr @ending to i64), i64 ptrtoint (ptr @relative to i64)) to i32),
  i32 trunc (i64 sub (i64 ptrtoint (ptr @doubled to i64), i64 ptrtoint (ptr @relative to i64)) to i32)]
@distances = internal constant [2 x i32] [i32 0, i32 trunc (i64 sub (i64 ptrtoint (ptr blockaddress(@jump, %second) to i64),
  i64 ptrtoint (ptr blockaddress(@jump, %first) to i64)) to i32)]

@first_entry = internal constant i32 100, section "entries", align 4
@second_entry = internal constant i32 200, section "entries", align 4
@__start_entries = external hidden global i32
@__stop_entries = external hidden global i32
@in_odd_section = global i32 17, section "odd \22section\22, \C3\A9"
@in_own_bss = global i32 0, section ".bss.own"
@llvm.used = appending global [2 x ptr] [ptr @first_entry, ptr @second_entry], section "llvm.metadata"

@shared_counter = linkonce_odr global i32 0, comdat($group_without_namesake)
@order = internal global i32 0
@llvm.global_ctors = appending global [3 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 65535, ptr @third, ptr null },
  { i32, ptr, ptr } { i32 1000, ptr @second, ptr null },
  { i32, ptr, ptr } { i32 201, ptr @first, ptr null }]
@llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @last, ptr null }]

@third_number = alias i32, getelementptr (i8, ptr @numbers, i64 8)
@twice = alias i32 (i32), ptr @doubled
@chosen = ifunc i32 (i32), ptr @choose
@chosen_locally = internal ifunc i32 (i32), ptr @choose

declare i32 @puts(ptr)
declare i32 @peer_function(i32) nonlazybind

define internal void @step(i32 %digit) {
  %old = load volatile i32, ptr @order
  %shifted = mul i32 %old, 10
  %new = add i32 %shifted, %digit
  store volatile i32 %new, ptr @order
  ret void
}

define internal void @first() section ".text.startup" {
  call void @step(i32 1)
  ret void
}

define internal void @second() {
  call void @step(i32 2)
  ret void
}

define internal void @third() {
  call void @step(i32 3)
  ret void
}

define internal void @last() {
  call i32 @puts(ptr @greeting)
  ret void
}

define internal i32 @doubled(i32 %x) {
  %y = add i32 %x, %x
  ret i32 %y
}

define internal ptr @choose() {
  ret ptr @doubled
}

; The peer has a group of this name too, so one copy is dropped with its jump table and its unwind entry.
define linkonce_odr i32 @inline(i32 %x) noinline comdat {
  switch i32 %x, label %other [i32 0, label %a i32 1, label %b i32 2, label %c i32 3, label %d i32 4, label %e]
a:
  %count = atomicrmw add ptr @shared_counter, i32 1 monotonic
  br label %other
b:
  store volatile i32 1, ptr @in_own_bss
  br label %other
c:
  store volatile i32 2, ptr @rel.ro
  br label %other
d:
  store volatile i32 3, ptr @tentative
  br label %other
e:
  store volatile i8 4, ptr @zeroed
  br label %other
other:
  ret i32 %x
}

define i32 @jump(i64 %index) {
  %place = getelementptr i32, ptr @distances, i64 %index
  %distance = load i32, ptr %place
  %target = getelementptr i8, ptr blockaddress(@jump, %first), i32 %distance
  indirectbr ptr %target, [label %first, label %second]
first:
  ret i32 31
second:
  ret i32 32
}

define ptr @follow(i64 %index) {
  %place = getelementptr i32, ptr @relative, i64 %index
  %distance = load i32, ptr %place
  %target = getelementptr i8, ptr @relative, i32 %distance
  ret ptr %target
}

define double @scaled(double %x) {
  %y = fmul double %x, 2.5
  %z = fneg double %y
  ret double %z
}

define i32 @calls(i32 %x) {
  %a = call i32 @inline(i32 %x)
  %b = call i32 @chosen_locally(i32 %a)
  %c = call i32 @chosen(i32 %b)
  %d = call i32 @peer_function(i32 %c)
  ret i32 %d
}

define void @addresses(ptr %out) {
  call void @note(ptr %out, i64 0, ptr @hidden_number)
  call void @note(ptr %out, i64 1, ptr @protected_number)
  call void @note(ptr %out, i64 2, ptr @overridden)
  call void @note(ptr %out, i64 3, ptr @exported)
  call void @note(ptr %out, i64 4, ptr @"odd name, with \22quotes\22 and \5C \C3\A9")
  call void @note(ptr %out, i64 5, ptr @"%local\0Aname")
  call void @note(ptr %out, i64 6, ptr @elsewhere)
  call void @note(ptr %out, i64 7, ptr @order)
  call void @note(ptr %out, i64 8, ptr @in_odd_section)
  call void @note(ptr %out, i64 9, ptr @__start_entries)
  call void @note(ptr %out, i64 10, ptr @__stop_entries)
  call void @note(ptr %out, i64 11, ptr @absent)
  call void @note(ptr %out, i64 12, ptr @empty)
  call void @note(ptr %out, i64 13, ptr @also_empty)
  call void @note(ptr %out, i64 14, ptr @zeroed)
  call void @note(ptr %out, i64 15, ptr @tentative)
  call void @note(ptr %out, i64 16, ptr @rel.ro)
  call void @note(ptr %out, i64 17, ptr @third_number)
  call void @note(ptr %out, i64 18, ptr @pointers)
  ret void
}

define private void @note(ptr %out, i64 %index, ptr %address) {
  %place = getelementptr ptr, ptr %out, i64 %index
  store ptr %address, ptr %place
  ret void
}
