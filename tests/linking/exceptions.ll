; Handlers of each sort around a callback, which `exceptions.cpp` throws from.

$catches_in_group = comdat any

@_ZTIi = external constant ptr
@_ZTIl = external constant ptr
@_ZTId = external constant ptr

declare i32 @__gxx_personality_v0(...)
declare ptr @__cxa_begin_catch(ptr)
declare void @__cxa_end_catch()
declare i32 @llvm.eh.typeid.for.p0(ptr)

; Returns 0, a thrown `int`, or -1 for a `long`. Counts its clean-ups, and lets all else through.
define weak_odr i32 @catches_in_group(ptr %callback, ptr %cleanups) comdat personality ptr @__gxx_personality_v0 {
  invoke void %callback() to label %done unwind label %pad
done:
  ret i32 0
pad:
  %caught = landingpad { ptr, i32 } cleanup catch ptr @_ZTIi catch ptr @_ZTIl
  %old = load i32, ptr %cleanups
  %new = add i32 %old, 1
  store i32 %new, ptr %cleanups
  %exception = extractvalue { ptr, i32 } %caught, 0
  %selector = extractvalue { ptr, i32 } %caught, 1
  %int = call i32 @llvm.eh.typeid.for.p0(ptr @_ZTIi)
  %is_int = icmp eq i32 %selector, %int
  br i1 %is_int, label %on_int, label %not_int
on_int:
  %object = call ptr @__cxa_begin_catch(ptr %exception)
  %value = load i32, ptr %object
  call void @__cxa_end_catch()
  ret i32 %value
not_int:
  %long = call i32 @llvm.eh.typeid.for.p0(ptr @_ZTIl)
  %is_long = icmp eq i32 %selector, %long
  br i1 %is_long, label %on_long, label %onward
on_long:
  call ptr @__cxa_begin_catch(ptr %exception)
  call void @__cxa_end_catch()
  ret i32 -1
onward:
  resume { ptr, i32 } %caught
}

; Calls four times, and returns which call threw. Nothing is caught from the third.
define i32 @catches_all(ptr %callback) personality ptr @__gxx_personality_v0 {
entry:
  invoke void %callback() to label %second unwind label %pad
second:
  invoke void %callback() to label %third unwind label %pad
third:
  call void %callback()
  invoke void %callback() to label %done unwind label %pad
done:
  ret i32 0
pad:
  %which = phi i32 [1, %entry], [2, %second], [4, %third]
  %caught = landingpad { ptr, i32 } catch ptr null
  %exception = extractvalue { ptr, i32 } %caught, 0
  call ptr @__cxa_begin_catch(ptr %exception)
  call void @__cxa_end_catch()
  ret i32 %which
}

; Lets an `int` or a `double` through, and returns whether anything else was thrown.
define zeroext i1 @filters(ptr %callback) personality ptr @__gxx_personality_v0 {
  invoke void %callback() to label %done unwind label %pad
done:
  ret i1 false
pad:
  %caught = landingpad { ptr, i32 } filter [2 x ptr] [ptr @_ZTIi, ptr @_ZTId]
  %exception = extractvalue { ptr, i32 } %caught, 0
  %selector = extractvalue { ptr, i32 } %caught, 1
  call ptr @__cxa_begin_catch(ptr %exception)
  call void @__cxa_end_catch()
  %is_filter = icmp slt i32 %selector, 0
  ret i1 %is_filter
}

define void @cleans_up(ptr %callback, ptr %cleanups) personality ptr @__gxx_personality_v0 {
  invoke void %callback() to label %done unwind label %pad
done:
  ret void
pad:
  %caught = landingpad { ptr, i32 } cleanup
  store i32 7, ptr %cleanups
  resume { ptr, i32 } %caught
}

; The return address of its last call must not be the start of the next function.
define void @never_returns(ptr %callback) noreturn {
  call void %callback()
  unreachable
}
