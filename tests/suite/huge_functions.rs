//! Functions so large that they pass a limit of some stage still compute the same.

use std::fmt::Write;

use hardie::check::Behavior;
use hardie::{Level, Options};

/// `count` results of calls that all stay alive, across as many branches, until they are summed.
fn long_lives(count: usize) -> String {
    let mut text = String::from("@sum = global double 0.0\n");
    text += "define double @half(double %x) noinline {\n  %y = fmul double %x, 0.5\n  ret double %y\n}\n";
    text += "define i32 @main() {\n  %v0 = load volatile double, ptr @sum\n  %s0 = fadd double %v0, 1.0\n";
    for (last, own) in (0..count).zip(1..) {
        _ = writeln!(text, "  %a{own} = fadd double %v{last}, {own}.0\n  %v{own} = call double @half(double %a{own})");
        _ = writeln!(
            text,
            "  %c{own} = fcmp olt double %v{own}, 0.0\n  br i1 %c{own}, label %out, label %b{own}\nb{own}:"
        );
    }
    for (last, own) in (0..count).zip(1..) {
        _ = writeln!(text, "  %s{own} = fsub double %v{own}, %s{last}");
    }
    text + &format!("  store double %s{count}, ptr @sum\n  ret i32 0\nout:\n  ret i32 1\n}}\n")
}

fn assert_computes_the_same(text: &str, levels: &[Level]) {
    let read = || hardie::read(text.as_bytes(), &Default::default()).unwrap();
    let (module, bodies) = read();
    let expected = Behavior::of(&module, &bodies, 1_000_000).unwrap();
    for &level in levels {
        let (module, bodies) = read();
        expected.check_native(module, &bodies, &Options::at(level)).unwrap_or_else(|finding| panic!("{finding}"));
    }
}

#[test]
fn values_left_in_memory_keep_their_contents() {
    assert_computes_the_same(&long_lives(5000), &[Level::O0, Level::O2]);
}

#[test]
fn a_function_past_the_limit_of_the_optimizing_back_end_is_right() {
    assert_computes_the_same(&long_lives(26_000), &[Level::O2]);
}

#[test]
fn loops_past_the_limit_of_the_loop_passes_are_right() {
    let mut text =
        String::from("@cells = global [40 x i32] zeroinitializer\ndefine i32 @main() {\nb0:\n  br label %b1\n");
    let count = 1100;
    for (last, own) in (0..count).zip(1..) {
        _ = writeln!(
            text,
            "b{own}:
              %i{own} = phi i64 [0, %b{last}], [%n{own}, %b{own}]
              %p{own} = getelementptr inbounds i32, ptr @cells, i64 %i{own}
              %x{own} = load i32, ptr %p{own}
              %y{own} = add i32 %x{own}, {own}
              store i32 %y{own}, ptr %p{own}
              %n{own} = add i64 %i{own}, 1
              %c{own} = icmp ult i64 %n{own}, {}
              br i1 %c{own}, label %b{own}, label %b{}",
            2 + own % 37,
            own + 1
        );
    }
    assert_computes_the_same(&format!("{text}b{}:\n  ret i32 0\n}}\n", count + 1), &[Level::O2]);
}
