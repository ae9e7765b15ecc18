; passes: inline
; A callee may resume an exception that its caller's pad stopped: @outer's second pad must stay reachable.
declare i32 @__gxx_personality_v0(...)
declare void @throws()

define internal void @again({ ptr, i32 } %e) personality ptr @__gxx_personality_v0 {
  resume { ptr, i32 } %e
}

define i32 @outer() personality ptr @__gxx_personality_v0 {
  invoke void @throws() to label %ok unwind label %first
ok:
  ret i32 0
first:
  %e = landingpad { ptr, i32 } cleanup
  invoke void @again({ ptr, i32 } %e) to label %ok unwind label %second
second:
  %f = landingpad { ptr, i32 } cleanup
  call void @throws()
  resume { ptr, i32 } %f
}
