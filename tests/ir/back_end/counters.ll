; A count in memory that is only tested is updated in place.
; run: @release(@count) = false
; run: @release(@count) = true
; run: @chase(@link) = 1

@count = global i32 2
@cells = global [2 x i64] zeroinitializer
@link = global ptr @cells

define i1 @release(ptr %count) {
  %old = load i32, ptr %count
  %new = add i32 %old, -1
  store i32 %new, ptr %count
  %is_last = icmp eq i32 %new, 0
  ret i1 %is_last
}

; The load may overwrite its own address, so the store goes elsewhere.
define i64 @chase(ptr %link) {
  %cell = load ptr, ptr %link
  %bits = ptrtoint ptr %cell to i64
  %next = add i64 %bits, 8
  %place = inttoptr i64 %next to ptr
  store i64 %next, ptr %place
  %found = load volatile i64, ptr getelementptr (i8, ptr @cells, i64 8)
  %is_there = icmp eq i64 %found, %next
  %result = zext i1 %is_there to i64
  ret i64 %result
}
