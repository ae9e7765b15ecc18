//! `--instrument=trace`, `loops` and `variants`, with only `cc` to link.

mod generated;
mod loops;
mod trace;
mod variants;

use std::collections::BTreeMap;

use crate::sandbox::{Sandbox, assert_contains};

pub fn sandbox() -> Sandbox {
    Sandbox::copy_of("profiling")
}

/// A sandbox in which `a.out` is `driver.c` with two modules that are compiled with `options`.
fn built(options: &str) -> Sandbox {
    let sandbox = sandbox();
    sandbox.run(&format!(
        "for module in count repeat; do hardie --verify-each {options} $module.ll; done
         cc -c driver.c; cc driver.o count.o repeat.o -pthread"
    ));
    sandbox
}

/// Links `a.out` again, with `repeat.o` as a shared library.
const LINK_SHARED: &str = "cc -shared repeat.o -o librepeat.so; cc driver.o count.o ./librepeat.so -pthread";

/// The entries and iterations of each loop, by its label.
pub type Profile = BTreeMap<String, [u64; 2]>;

/// The lines of all profiles in `text`.
pub fn profile(text: &str) -> Profile {
    let parse = |line: &str| {
        let (counts, label) = line.split_at_checked(31)?;
        let counts: Vec<u64> = counts.split_whitespace().map(|word| word.parse().ok()).collect::<Option<_>>()?;
        Some((label.to_owned(), counts.try_into().ok()?))
    };
    text.lines().filter_map(parse).collect()
}

#[track_caller]
fn assert_profile(text: &str, expected: &[(&str, u64, u64)]) {
    let line = |&(name, entries, iterations): &(&str, u64, u64)| {
        let module = if name == "repeat" { "repeat.c" } else { "count.c" };
        (format!("{module}: {name}, loop 1"), [entries, iterations])
    };
    assert_eq!(profile(text), expected.iter().map(line).collect(), "{text}");
}

#[test]
fn threads_do_not_change_the_object() {
    sandbox().run(
        "for chosen in trace loops loops:sampled variants:loops,trace; do
           for jobs in 1 4; do hardie -j$jobs --instrument=$chosen count.ll version1.ll -o $jobs.o; done
           cmp 1.o 4.o
         done",
    );
}

#[test]
fn instrumentation_is_not_instrumented() {
    let sandbox = built("--instrument=trace --instrument=loops");
    assert_profile(&sandbox.run("./a.out threads 1"), &[("sum", 4, 40), ("skip", 4, 20)]);
    assert_eq!(sandbox.run("hardie replay hardie.trace count.ll").matches("  load 0x").count(), 60);
}

#[test]
fn helpers_of_resolvers_use_no_support() {
    let sandbox = sandbox();
    for link in ["cc", "cc -static"] {
        let run = |chosen: &str| {
            sandbox.run(&format!(
                "hardie -O0 --instrument={chosen} early.ll; {link} early.o
                 HARDIE_TRACE_FILE=own.trace HARDIE_LOOPS_RATE=1 ./a.out"
            ))
        };
        run("trace");
        let path = sandbox.run("test ! -e hardie.trace; hardie replay own.trace early.ll");
        assert!(path.starts_with("thread 1\nmain\n"), "{path}");
        assert_eq!(run("loops:sampled"), "");
        assert_eq!(profile(&run("loops")).into_values().collect::<Vec<_>>(), [[1, 3]]);
    }
}

#[test]
fn they_work_in_the_jit() {
    let sandbox = sandbox();
    for options in ["--instrument=loops", "--instrument=loops:sampled -O0 -j1", "--instrument=variants:loops -O0"] {
        let printed =
            sandbox.run(&format!("HARDIE_VARIANT=loops HARDIE_LOOPS_RATE=1 hardie run {options} version1.ll"));
        assert_eq!(profile(&printed), [("kinds.c: worker, loop 1".to_owned(), [1, 3])].into(), "{options}");
    }
    let path = sandbox.run("hardie run --instrument=trace version1.ll; hardie replay hardie.trace version1.ll");
    assert_contains(&path, "kinds.c:2  default for 300");
}

#[test]
fn mistakes_are_named() {
    let sandbox = sandbox();
    sandbox.write("own.ll", "define void @hardie_variant_set() { ret void }");
    for (script, message) in [
        ("hardie count.ll --instrument=loops:fast", "`loops` has no option `fast`"),
        ("hardie count.ll --instrument=trace:all", "`trace` has no option `all`"),
        ("hardie count.ll --instrument=variants", "needs the instrumentation of each copy"),
        ("hardie count.ll --instrument=variants:variants", "cannot be a variant"),
        ("hardie count.ll --instrument=variants:loops,loops+sampled", "each with a name of its own"),
        ("hardie count.ll --instrument=loops --instrument=trace", "must come before other instrumentation"),
        ("hardie count.ll --instrument=loops --emit=llvm | hardie - --instrument=loops", "already instrumented"),
        ("hardie own.ll --instrument=variants:loops", "defines `@hardie_variant_set` itself"),
    ] {
        assert_contains(&sandbox.fail(script), message);
    }
}
