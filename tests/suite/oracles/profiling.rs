//! `trace`, `loops` and `variants` on C and C++.

use crate::profiling::{profile, sandbox};
use crate::sandbox::assert_contains;

const TO_IR: &str = "clang-22 -g -Xclang -disable-llvm-passes -emit-llvm";

#[test]
fn unusual_calls_and_exits_are_kept() {
    let sandbox = sandbox();
    let expected = sandbox.run("clang++-22 unusual.cpp; ./a.out");
    for level in ["-O0", "-O2"] {
        sandbox.run(&format!("{TO_IR} {level} -c unusual.cpp"));
        let build = |chosen: &str| {
            sandbox.run(&format!("hardie {level} --verify-each --instrument={chosen} unusual.bc; c++ unusual.o"));
        };
        let run = |variant: &str| {
            let script = format!("HARDIE_VARIANT={variant} HARDIE_LOOPS_RATE=1 HARDIE_LOOPS_FILE=counts ./a.out");
            assert_eq!(sandbox.run(&format!("rm -f counts hardie.trace; {script}")), expected, "{level} {variant}");
        };
        let check_path = || {
            let path = sandbox.run(&format!("hardie replay {level} hardie.trace unusual.bc"));
            let count = |text: &str| path.matches(text).count();
            assert_eq!([count("  exception\n"), count("  back from _setjmp\n"), count("depth")], [6, 6, 0], "{path}");
        };
        let check_counts = || {
            let counts = profile(&sandbox.run("cat counts"));
            let of = |name: &str| counts.iter().find(|(label, _)| label.ends_with(name)).map(|(_, counts)| *counts);
            assert_eq!(of(": catches"), Some([1, 3]), "{level} {counts:?}");
        };
        for (chosen, variant) in [("trace", "trace"), ("loops", "loops"), ("loops:sampled", "loops")] {
            let check: &dyn Fn() = if variant == "trace" { &check_path } else { &check_counts };
            for chosen in [chosen.to_owned(), format!("variants:{}", chosen.replace(':', "+"))] {
                build(&chosen);
                run("plain");
                run(variant);
                check();
            }
        }
    }
}

#[test]
fn a_build_by_the_c_driver_shows_source_lines() {
    let sandbox = sandbox();
    let printed = sandbox.run("HARDIE_FLAGS=--instrument=loops hardie cc -O2 -g collatz.c; ./a.out 1000");
    assert_contains(&printed, "           999          59542  collatz.c:8:5: steps\n");
    assert_contains(&printed, "             1            999  collatz.c:14:5: main\n");

    sandbox.run("HARDIE_FLAGS=--instrument=trace hardie cc -O2 -g collatz.c; ./a.out 2");
    let [from_bitcode, from_text] = ["-c", "-S"]
        .map(|form| sandbox.run(&format!("{TO_IR} -O2 {form} collatz.c -o - | hardie replay hardie.trace -")));
    assert_eq!(from_bitcode, from_text);
    assert_contains(&from_text, "  collatz.c:15  call steps\n  steps\n    collatz.c:7\n    collatz.c:8  branch true\n");
}
