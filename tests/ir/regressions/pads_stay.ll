; passes: common

; The pads are alike, but each must stay first in its block.
declare i32 @__gxx_personality_v0(...)
declare i32 @getpid()
declare i32 @getppid()
declare void @exit(i32) noreturn nounwind
define i32 @f(i1 %c) personality ptr @__gxx_personality_v0 {
entry:
  br i1 %c, label %a, label %b
a:
  %x = invoke i32 @getpid() to label %ok unwind label %pa
b:
  %y = invoke i32 @getppid() to label %ok unwind label %pb
pa:
  %la = landingpad {ptr, i32} catch ptr null
  br label %join
pb:
  %lb = landingpad {ptr, i32} catch ptr null
  br label %join
join:
  %k = phi i32 [1, %pa], [2, %pb]
  call void @exit(i32 %k)
  unreachable
ok:
  ret i32 0
}
