//! Coverage and control-flow integrity with clang, compiler-rt's libraries and three linkers.

use crate::coverage_and_cfi::{ALL_MARKS, ALL_TRACES, MEMBERS, sandbox};
use crate::sandbox::{Sandbox, assert_contains};

const LINKERS: [&str; 3] = ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld"];
/// How a shell reports `SIGILL`.
const TRAPPED: &str = "status 132";

#[test]
fn libfuzzer_finds_the_magic_values() {
    let sandbox = sandbox();
    let fuzz = "./a.out -seed=1 -runs=1000000";
    for build in ["-O2 -g -fsanitize=fuzzer magic.c", "-O0 -fsanitize=fuzzer magic.c"] {
        assert_contains(&sandbox.fail(&format!("hardie cc {build}; {fuzz}")), "both values found");
    }
    let blind = "hardie cc -O2 -c -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp magic.c";
    let printed = sandbox.run(&format!("{blind}; hardie cc -fsanitize=fuzzer magic.o; ./a.out -seed=1 -runs=50000"));
    assert_contains(&printed, "Done 50000 runs");
}

#[test]
fn linkers_keep_the_arrays_in_step() {
    let sandbox = sandbox();
    sandbox.write(
        "other.ll",
        "$shared = comdat any\ndefine weak_odr void @shared() comdat {\n  ret void\n}\n\
         define void @garbage() {\n  call void @shared()\n  ret void\n}",
    );
    sandbox.run(&format!(
        "cc -c callbacks.c
         for name in points other; do hardie $name.ll --instrument=coverage:{ALL_MARKS}; done
         hardie points.ll --instrument=coverage:{ALL_MARKS} --emit=llvm | clang-22 -w -O2 -c -xir - -o again.o"
    ));
    assert_contains(&sandbox.run("cc again.o callbacks.o; ./a.out"), " 3 functions, 3 of 5 points");
    for linker in LINKERS {
        let link = |options| sandbox.run(&format!("clang-22 {linker} points.o other.o callbacks.o {options}; ./a.out"));
        assert_contains(&link(""), "consistent: 4 functions, 3 of 6 points");
        // The others keep every section whose ends are named.
        let left = if linker.ends_with("lld") { "2 functions, 3 of 4" } else { "4 functions, 3 of 6" };
        assert_contains(&link("-Wl,--gc-sections"), &format!("consistent: {left} points"));
    }
}

fn shapes() -> Sandbox {
    let sandbox = sandbox();
    sandbox.write("main.cpp", "int use(const char *);\nint main(int n, char **v) { return use(n > 1 ? v[1] : \"\"); }");
    sandbox
}

const SHAPES: &str = "6 7 9 4 16 shape 2 5\n";

#[test]
fn covered_cpp_keeps_its_behaviour() {
    let sandbox = shapes();
    sandbox.run("cc -c callbacks.c; clang++-22 -c -O2 -fsanitize-coverage=trace-pc-guard,pc-table main.cpp");
    for level in ["-O0", "-O2 -g"] {
        let build = format!("hardie c++ -c {level} -fsanitize-coverage={ALL_MARKS},trace-cmp shapes.cpp users.cpp");
        assert_eq!(sandbox.run(&format!("{build}; c++ main.o shapes.o users.o callbacks.o; ./a.out")), SHAPES);
    }
}

#[test]
fn awkward_constructs_keep_their_behaviour() {
    let sandbox = sandbox();
    let expected = sandbox.run("cc -c callbacks.c; clang++-22 awkward.cpp; ./a.out");
    for level in ["-O0", "-O2 -g"] {
        for build in [
            format!(
                "hardie c++ -c {level} -fsanitize-coverage={ALL_MARKS},{ALL_TRACES} awkward.cpp; c++ awkward.o callbacks.o"
            ),
            format!("hardie c++ {level} -flto -fvisibility=hidden -fsanitize=cfi awkward.cpp"),
        ] {
            assert_eq!(sandbox.run(&format!("{build}; ./a.out")), expected, "{build}");
        }
    }
}

#[test]
fn options_choose_the_callbacks_that_clang_does() {
    let sandbox = sandbox();
    for options in [
        "-fsanitize=fuzzer",
        "-fsanitize=fuzzer -fno-sanitize=all",
        "-fsanitize=fuzzer -fno-sanitize=fuzzer-no-link",
        "-fsanitize=fuzzer-no-link -fno-sanitize=fuzzer",
        "-fno-sanitize-coverage=trace-cmp -fsanitize=fuzzer",
        "-fsanitize-coverage=trace-cmp",
        "-fsanitize-coverage=stack-depth",
        "-fsanitize-coverage=edge,trace-cmp",
        "-fsanitize-coverage=func,trace-pc,trace-loads",
        "-fsanitize-coverage=inline-bool-flag,pc-table",
    ] {
        let imports =
            |compiler| sandbox.run(&format!("{compiler} -w -c {options} magic.c; nm -u magic.o | sed -n '/__san/p'"));
        assert_eq!(imports("hardie cc"), imports("clang-22"), "{options}");
    }
}

#[test]
fn types_are_read_from_bitcode() {
    let script = "llvm-as-22 types.ll; hardie --instrument=cfi types.bc; cc types.o; ./a.out
                  hardie types.bc --emit=llvm | llvm-as-22 | hardie --instrument=cfi - -o types.o; cc types.o; ./a.out";
    assert_eq!(sandbox().run(script), MEMBERS.repeat(2));
}

fn assert_only_mistakes_trap(sandbox: &Sandbox, build: &str) {
    assert_eq!(sandbox.run(&format!("{build}; ./a.out")), SHAPES, "{build}");
    for mistake in ["icall", "vcall", "nvcall", "derived", "unrelated", "local"] {
        let printed = sandbox.run(&format!("./a.out {mistake} || echo status $?"));
        assert!(printed.contains(TRAPPED), "{mistake} after {build}: {printed}");
    }
}

#[test]
fn wrong_types_trap_in_a_program() {
    let sandbox = shapes();
    let compiler = "hardie c++ -flto -fvisibility=hidden -fsanitize=cfi";
    for build in [
        format!("{compiler} main.cpp shapes.cpp users.cpp"),
        format!("{compiler} -O2 -g -fcf-protection main.cpp shapes.cpp users.cpp -fuse-ld=gold"),
        format!(
            "{compiler} -O2 -fno-sanitize-cfi-canonical-jump-tables -c main.cpp shapes.cpp users.cpp
             ar rc libshapes.a shapes.o; hardie c++ -flto main.o users.o libshapes.a -fuse-ld=lld -Wl,--gc-sections"
        ),
    ] {
        assert_only_mistakes_trap(&sandbox, &build);
    }
    let unmerged = sandbox.fail("hardie c++ main.o users.o shapes.o");
    assert_contains(&unmerged, "cfi_objects_must_be_merged_by_hardie_cc_flto");
    let incomplete = sandbox.fail("hardie c++ -flto main.o");
    assert!(incomplete.contains("use(char const*)") && !incomplete.contains("cfi_objects"), "{incomplete}");
}

const CFI: &str = "-O2 -flto -fvisibility=hidden -fsanitize=cfi";

#[test]
fn a_function_is_a_target_only_where_it_is_under_clang() {
    let sandbox = Sandbox::new(&[
        (
            "main.c",
            "int unnamed(int x) { return 0; }\n__attribute__((used)) int kept(int x) { return 0; }\n\
             void *give(int);\nint main(int n, char **v) { return ((int (*)(int))give(n))(1); }",
        ),
        ("give.c", "int unnamed(int), kept(int);\nvoid *give(int n) { return n > 1 ? unnamed : kept; }"),
    ]);
    for compiler in ["hardie cc", "clang-22 -fuse-ld=lld"] {
        sandbox.run(&format!("cc -c give.c; {compiler} {CFI} main.c give.o; ./a.out"));
        assert_contains(&sandbox.run("./a.out unnamed || echo status $?"), TRAPPED);
    }
}

#[test]
fn the_start_of_a_function_is_refused_beside_a_jump_table() {
    let source = "int f(void) { return 0; }\nint (*volatile p)(void) = f;\n\
                  int main(void) { return p() + (__builtin_function_start(f) != (void *)p); }";
    let sandbox = Sandbox::new(&[("start.c", source)]);
    sandbox.run("hardie cc -O2 start.c; ./a.out");
    assert_contains(&sandbox.fail(&format!("hardie cc {CFI} start.c")), "__builtin_function_start");
}

#[test]
fn cfi_combines_with_trace_and_variants() {
    let source = "int hardie_variant_set(const char *, const char *) __attribute__((weak));\n\
                  int f(void) { return 0; }\nint (*volatile p)(void) = f;\n\
                  int main(void) { return (hardie_variant_set && hardie_variant_set(\"f\", \"loops\") != 1) + p(); }";
    let sandbox = Sandbox::new(&[("both.c", source)]);
    for chosen in ["variants:loops", "trace"] {
        sandbox.run(&format!("HARDIE_FLAGS=--instrument={chosen} hardie cc {CFI} both.c; ./a.out"));
    }
    let to_ir = format!("clang-22 {CFI} -Xclang -disable-llvm-passes -emit-llvm -c both.c");
    assert_contains(&sandbox.run(&format!("{to_ir} -o both.bc; hardie replay hardie.trace both.bc")), "\n  f\n");
}

const CROSS_DSO: &str = "-O2 -flto -fvisibility=default -fsanitize=cfi -fsanitize-cfi-cross-dso -fPIC";

#[test]
fn wrong_types_trap_across_shared_libraries() {
    let sandbox = shapes();
    sandbox.run(&format!("hardie c++ {CROSS_DSO} -c main.cpp shapes.cpp users.cpp"));
    for linker in LINKERS {
        let build = format!(
            "for name in shapes users; do hardie c++ {CROSS_DSO} {linker} -shared $name.o -o lib$name.so; done
             hardie c++ {CROSS_DSO} {linker} main.o ./libusers.so ./libshapes.so"
        );
        assert_only_mistakes_trap(&sandbox, &build);
    }
}

#[test]
fn c_libraries_of_both_compilers_check_each_other() {
    let sandbox = Sandbox::new(&[
        (
            "give.c",
            "static int right(int x) { return x + 1; }\nlong wrong(long x) { return x; }\n\
                    void *give(int n) { return n > 1 ? (void *)wrong : (void *)right; }",
        ),
        ("call.c", "int call(int (*callee)(int)) { return callee(-1); }"),
        ("main.c", "void *give(int);\nint call(int (*)(int));\nint main(int n, char **v) { return call(give(n)); }"),
    ]);
    let (ours, theirs) = ("hardie cc", "clang-22 -fuse-ld=lld");
    for (giver, caller) in [(ours, ours), (ours, theirs), (theirs, ours)] {
        sandbox.run(&format!(
            "{giver} {CROSS_DSO} -shared give.c -o libgive.so; {caller} {CROSS_DSO} -shared call.c -o libcall.so
             hardie cc {CROSS_DSO} main.c ./libgive.so ./libcall.so; ./a.out"
        ));
        assert_contains(&sandbox.run("./a.out wrong || echo status $?"), TRAPPED);
    }
}

#[test]
fn failures_can_be_reported() {
    let build =
        "hardie c++ -O2 -flto -fvisibility=hidden -fsanitize=cfi -fno-sanitize-trap=cfi main.cpp shapes.cpp users.cpp";
    let printed = shapes().fail(&format!("{build}; ./a.out derived"));
    assert_contains(&printed, "control flow integrity check for type 'Square' failed");
}
