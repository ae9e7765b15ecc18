//! `variants`: instrumentation that the running program switches.

use super::{LINK_SHARED, assert_profile, built, profile, sandbox};
use crate::sandbox::assert_contains;

#[test]
fn a_program_switches_its_functions() {
    for level in ["-O0", "-O2"] {
        let sandbox = built(&format!("{level} --instrument=variants:loops,trace+branches"));
        assert_profile(&sandbox.run("./a.out switch"), &[("sum", 1, 2), ("repeat", 1, 3)]);
        let path = sandbox.run(&format!("hardie replay {level} hardie.trace count.ll"));
        assert_eq!(path, "thread 1\ntick\n  block 0  call open\n  block 0  return\n");
    }
}

#[test]
fn the_environment_makes_the_first_choice() {
    let sandbox = built("--instrument=variants:loops,trace");
    assert_eq!(sandbox.run("./a.out threads 1; test ! -e hardie.trace"), "");
    assert_profile(&sandbox.run("HARDIE_VARIANT=loops ./a.out threads 1"), &[("sum", 4, 40), ("skip", 4, 20)]);
    assert_contains(&sandbox.run("HARDIE_VARIANT=lops ./a.out once"), "`lops`, but a module has no such variant");
}

#[test]
fn running_threads_are_switched() {
    let sandbox = built("--instrument=variants:loops,trace+branches");
    let counted = profile(&sandbox.run("HARDIE_VARIANT=trace ./a.out toggle")).remove("count.c: sum, loop 1");
    let traced = sandbox.run("hardie replay hardie.trace count.ll").matches("\nsum\n").count() as u64;
    let [entries, iterations] = counted.unwrap_or_default();
    assert_eq!([entries + traced, iterations], [20_000, 10 * entries]);
}

#[test]
fn libraries_are_switched_too() {
    let sandbox = built("--instrument=variants:loops,trace");
    let printed = sandbox.run(&format!("{LINK_SHARED}; ./a.out switch"));
    assert_profile(&printed, &[("sum", 1, 2), ("repeat", 1, 3)]);
}

#[test]
fn coverage_is_a_variant_too() {
    let sandbox = sandbox();
    sandbox.write("point.c", "#include <stdio.h>\nvoid __sanitizer_cov_trace_pc(void) { putchar('.'); }");
    sandbox.run(
        "hardie --instrument=variants:coverage+func+trace-pc count.ll repeat.ll -o both.o; cc both.o driver.c point.c",
    );
    assert_eq!(sandbox.run("./a.out modules; echo; HARDIE_VARIANT=coverage ./a.out modules"), "\n.....");
}
