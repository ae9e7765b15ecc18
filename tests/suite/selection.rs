//! Faults of the back end that the interpreter cannot judge.

use crate::sandbox::{Sandbox, assert_contains};

const LEVELS: [&str; 3] = ["-O0", "-O2", "--passes=none"];

#[test]
fn a_frozen_part_has_one_value() {
    let program = r#"
@format = constant [5 x i8] c"%lx\0A\00"
declare i32 @printf(ptr, ...)

define i32 @main(i32 %count) {
  %half = insertvalue { i32, i64 } poison, i32 %count, 0
  %frozen = freeze { i32, i64 } %half
  %other = extractvalue { i32, i64 } %frozen, 1
  call i32 (ptr, ...) @printf(ptr @format, i64 %other)
  call i32 (ptr, ...) @printf(ptr @format, i64 %other)
  ret i32 0
}"#;
    let sandbox = Sandbox::new(&[("frozen.ll", program)]);
    for level in LEVELS {
        let printed = sandbox.run(&format!("hardie {level} frozen.ll && cc frozen.o && ./a.out"));
        assert!(matches!(printed.lines().collect::<Vec<_>>()[..], [first, second] if first == second), "{printed}");
    }
}

/// A function with a `nest` argument and `count` others, which makes this kind of call through a table with all of them.
fn crowded_call(kind: &str, count: usize) -> String {
    let arguments: String = (0..count).map(|index| format!(", i64 %a{index}")).collect();
    format!(
        r#"define preserve_nonecc void @f(ptr nest %table{arguments}) "frame-pointer"="all" {{
  %entry = getelementptr ptr, ptr %table, i64 %a0
  %target = load ptr, ptr %entry
  {kind} preserve_nonecc void %target(ptr nest %table{arguments})
  ret void
}}"#
    )
}

#[test]
fn a_call_that_takes_nearly_all_registers_leaves_one_for_its_target() {
    let sandbox =
        Sandbox::new(&[("plain.ll", &crowded_call("call", 12)), ("last.ll", &crowded_call("musttail call", 11))]);
    for level in LEVELS {
        assert_contains(&sandbox.run(&format!("hardie {level} --check-allocation plain.ll --emit=asm -o -")), "call");
        assert_contains(&sandbox.fail(&format!("hardie {level} last.ll")), "arguments in both r10 and r11");
    }
}

#[test]
fn a_copied_argument_is_refused_where_llvm_passes_its_address() {
    let sandbox = Sandbox::new(&[("copy.ll", "define preserve_nonecc void @f(ptr byval([32 x i8]) %p) { ret void }")]);
    assert_contains(&sandbox.fail("hardie copy.ll"), "a `byval` argument under `preserve_nonecc`");
}
