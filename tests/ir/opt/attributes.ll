; passes: always-inline,inline,sroa,simplify,cfg,dce
; run: @write_through_escaped_argument() = 42
; run: @jumps_to_inlined(1) = 2
; run: @inherits(1) = 2

define void @write_through(ptr %cell) noinline optnone {
  %target = load ptr, ptr %cell
  store i32 42, ptr %target
  ret void
}

; Its callee reaches the argument through memory, which is still a write to the argument.
define void @wrap(ptr captures(none) %target) noinline memory(argmem: readwrite) {
  %cell = alloca ptr
  store ptr %target, ptr %cell
  call void @write_through(ptr %cell)
  ret void
}

define i32 @write_through_escaped_argument() {
  %x = alloca i32
  store i32 1, ptr %x
  call void @wrap(ptr %x)
  %result = load i32, ptr %x
  ret i32 %result
}

; Neither `musttail` nor the attribute that its callers lack keeps it from being inlined.
define internal i32 @next(i32 %x) alwaysinline "no-builtins" {
  %y = add i32 %x, 1
  ret i32 %y
}

define i32 @jumps_to_inlined(i32 %x) {
  %y = musttail call i32 @next(i32 %x)
  ret i32 %y
}

define i32 @inherits(i32 %x) {
  %y = call i32 @next(i32 %x)
  ret i32 %y
}

define internal void @hang() {
entry:
  br label %again
again:
  br label %again
}

; The loop may not be assumed to end once it is in here, so the call below stays.
define void @may_hang(i1 %stop) mustprogress nounwind noinline {
entry:
  br i1 %stop, label %stuck, label %done
stuck:
  call void @hang()
  br label %done
done:
  ret void
}

define void @keeps_the_call(i1 %stop) {
  call void @may_hang(i1 %stop)
  ret void
}

; The store stays, so that it agrees with the field.
define i32 @frozen_fields_agree() {
  %cell = alloca { i32, i32 }
  store volatile i32 9, ptr %cell
  %frozen = freeze { i32, i32 } undef
  store { i32, i32 } %frozen, ptr %cell
  %stored = load volatile i32, ptr %cell
  %field = extractvalue { i32, i32 } %frozen, 0
  %difference = sub i32 %stored, %field
  %is_different = icmp ne i32 %difference, 0
  %result = zext i1 %is_different to i32
  ret i32 %result
}
