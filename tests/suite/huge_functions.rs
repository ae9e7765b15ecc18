//! Functions so large that the selector shields the register allocator from them still compute the same.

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

#[test]
fn values_left_in_memory_keep_their_contents() {
    let text = long_lives(5000);
    let read = || hardie::read(text.as_bytes(), &Default::default()).unwrap();
    let (module, bodies) = read();
    let expected = Behavior::of(&module, &bodies, 1_000_000).unwrap();
    for level in [Level::O0, Level::O2] {
        let (module, bodies) = read();
        expected.check_native(module, &bodies, &Options::at(level)).unwrap_or_else(|finding| panic!("{finding}"));
    }
}
