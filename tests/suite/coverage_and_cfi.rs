//! `--instrument=coverage` and `--instrument=cfi` on IR, with only `cc` to link.

use std::sync::Arc;

use hardie::instrument::{self, Instrumentation, Program, Stage};
use hardie::{Error, Options};

use crate::sandbox::{Sandbox, assert_contains};

pub const ALL_MARKS: &str = "trace-pc,trace-pc-guard,inline-8bit-counters,inline-bool-flag,pc-table,stack-depth";
pub const ALL_TRACES: &str = "trace-cmp,trace-div,trace-gep,trace-loads,trace-stores,indirect-calls";
/// What `types.ll` prints.
pub const MEMBERS: &str = "1000000 1000000 1000000 0100000 1000000 0000000 0000000 0000000 0010000 0011000 0000110 \
                           0000000 0000100 0000010 ";

pub fn sandbox() -> Sandbox {
    Sandbox::copy_of("instrument")
}

#[test]
fn coverage_counts_functions_blocks_or_edges() {
    let sandbox = sandbox();
    sandbox.run("cc -c callbacks.c");
    for (level, points) in [
        ("func", "2 of 3"),
        ("bb", "3 of 5"),
        ("edge", "3 of 5"),
        ("edge,no-prune", "4 of 6"),
        ("bb,no-prune", "3 of 5"),
    ] {
        for options in [
            "-O0 -o points.o",
            "-O2 --check-allocation -o points.o",
            "--emit=asm -o - | cc -c -xassembler - -o points.o",
        ] {
            let script = format!("hardie points.ll --instrument=coverage:{level},{ALL_MARKS} {options}");
            let printed = sandbox.run(&format!("{script}; cc points.o callbacks.o; ./a.out"));
            assert_eq!(printed, format!("consistent: 3 functions, {points} points, stack deeper\n"), "{script}");
        }
    }
}

#[test]
fn coverage_reports_operands() {
    let printed = sandbox()
        .run(&format!("hardie -O0 values.ll --instrument=coverage:{ALL_TRACES}; cc values.o callbacks.c; ./a.out"));
    let expected = "trace_const_cmp1 200 255\ntrace_const_cmp4 16777215 900\ntrace_cmp8 3 7\ntrace_div8 3\ntrace_gep 2\n\
                    load2 \nstore1 \ntrace_switch 900 of 3 in 24 bits: 5 to 70000\ntrace_pc_indir puts\ncalled\n";
    assert_eq!(printed, expected);
}

#[test]
fn a_defined_lowest_stack_starts_at_the_top() {
    let sandbox = sandbox();
    sandbox.write(
        "own.ll",
        "@__sancov_lowest_stack = thread_local global i64 0\n\
         define i32 @main() {\n  %low = load i32, ptr @__sancov_lowest_stack\n  %status = add i32 %low, 1\n  ret i32 %status\n}",
    );
    sandbox.run("hardie own.ll --instrument=coverage:func,stack-depth; cc own.o; ./a.out");
}

#[test]
fn type_tests_accept_just_the_members() {
    let sandbox = sandbox();
    for script in [
        "hardie -O0 --instrument=cfi types.ll; cc types.o",
        "hardie -O2 --instrument=cfi types.ll --function-sections; cc types.o -Wl,--gc-sections",
        "hardie --instrument=cfi types.ll --relocation-model=static; cc types.o -no-pie",
        "hardie --instrument=cfi types.ll --emit=asm; cc types.s",
        "hardie types.ll --emit=llvm | hardie --instrument=cfi - -o types.o; cc types.o",
        "hardie --instrument=cfi types.ll --emit=llvm | hardie - -o types.o; cc types.o",
        "echo 'declare i32 @twice(i32)' | hardie --instrument=cfi - types.ll -o types.o; cc types.o",
        "hardie --instrument=coverage:trace-cmp,pc-table,trace-pc-guard --instrument=cfi types.ll; cc types.o callbacks.c",
    ] {
        assert_eq!(sandbox.run(&format!("{script}; ./a.out")), MEMBERS, "{script}");
    }
}

/// Only makes the others run before the optimizer.
#[derive(Debug)]
struct Early;

impl Instrumentation for Early {
    fn name(&self) -> &'static str {
        "early"
    }

    fn stage(&self) -> Stage {
        Stage::Input
    }

    fn run(&self, _: &mut Program) -> Result<(), Error> {
        Ok(())
    }
}

#[test]
fn both_work_before_the_optimizer() {
    let sandbox = sandbox();
    let compile = |name: &str, chosen: &str| {
        let mut options = Options::default();
        options.optimizer.instrument = vec![Arc::new(Early), instrument::parse(chosen).unwrap()];
        let output = hardie::compile(&sandbox.read(&format!("{name}.ll")), &options);
        sandbox.write(&format!("{name}.o"), output.unwrap().bytes);
    };
    compile("types", "cfi");
    assert_eq!(sandbox.run("cc types.o; ./a.out"), MEMBERS);

    // The linker drops the second copy of this group, and nothing may be left that refers to its local function.
    sandbox.write("local.ll", "$group = comdat any\ndefine internal void @local() comdat($group) {\n  ret void\n}");
    ["points", "local"].into_iter().for_each(|name| compile(name, &format!("coverage:{ALL_MARKS}")));
    let printed = sandbox.run("cc points.o local.o local.o callbacks.c; ./a.out");
    assert_contains(&printed, "consistent: 4 functions, 3 of 6 points");
}

#[test]
fn instrumentation_is_not_instrumented() {
    let compares = |options| {
        let text = sandbox().run(&format!("hardie types.ll --emit=llvm {options}"));
        text.matches("call void @__sanitizer_cov_").count()
    };
    let alone = compares("--instrument=coverage:no-prune,trace-cmp,trace-loads");
    assert!(alone > 0);
    assert_eq!(compares("--instrument=cfi --instrument=coverage:no-prune,trace-cmp,trace-loads"), alone);
}

#[test]
fn threads_do_not_change_the_object() {
    sandbox().run(&format!(
        "for jobs in 1 4; do hardie -j$jobs --instrument=cfi --instrument=coverage:{ALL_MARKS} types.ll -o $jobs.o; done
         cmp 1.o 4.o"
    ));
}

#[test]
fn mistakes_are_named() {
    let sandbox = sandbox();
    sandbox.write("flag.ll", "!llvm.module.flags = !{!0}\n!0 = !{i32 4, !\"Cross-DSO CFI\", i32 1}");
    sandbox.write("bad.ll", "@x = global i8 0, !type !{!\"name\"}");
    let scattered = "!type !{i64 0, i64 N}, !type !{i64 1, i64 N}, !type !{i64 999999999, i64 N}";
    let scattered = ["1", "2", "3"].map(|key| scattered.replace('N', key)).join(", ");
    sandbox.write(
        "sparse.ll",
        format!("@x = global [1000000000 x i8] zeroinitializer, {scattered}\n!llvm.module.flags = !{{!0}}\n!0 = !{{i32 4, !\"Cross-DSO CFI\", i32 1}}"),
    );
    sandbox.write("bare.ll", "declare i32 @twice(i32)\n@start = global ptr no_cfi @twice");
    for (script, message) in [
        ("hardie bare.ll; hardie bare.ll types.ll --instrument=cfi -o both.o", "`no_cfi`"),
        ("hardie sparse.ll --instrument=cfi", "more than 256 MiB of bit sets"),
        ("hardie types.ll", "`llvm.type.test` without `--instrument=cfi`"),
        ("hardie flag.ll", "`Cross-DSO CFI` without `--instrument=cfi`"),
        ("hardie bad.ll", "`!type` needs an offset and a type"),
        ("hardie points.ll --instrument=covering", "there is no instrumentation `covering`"),
        ("hardie points.ll --instrument=coverage:control-flow", "`control-flow` is not supported"),
        ("hardie points.ll --instrument=coverage:bb,edge", "one of `func`, `bb` and `edge`"),
        ("hardie points.ll --instrument=coverage:trace-pc,pc-table", "`pc-table` needs"),
        ("hardie types.ll --instrument=variants:loops --instrument=cfi", "must come before `variants`"),
        ("hardie points.ll --instrument=cfi --instrument=cfi", "chosen twice"),
        ("hardie points.ll --instrument=coverage --emit=llvm | hardie - --instrument=coverage", "has coverage already"),
    ] {
        assert_contains(&sandbox.fail(script), message);
    }
}
