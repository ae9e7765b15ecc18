; A constant converts to the signed integer of one bit, whose values are 0 and -1.
; run: @negative() = true
; run: @small() = false

define i1 @negative() {
  %bit = fptosi double -1.5 to i1
  ret i1 %bit
}

define i1 @small() {
  %bit = fptosi double 0.5 to i1
  ret i1 %bit
}
