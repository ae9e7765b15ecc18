//! Programs that need one feature of the language each. They are in `tests/language/`, and check themselves.

use std::fs;
use std::path::Path;

use hardie::{Emit, Level, Options};
use tempfile::TempDir;

use super::run;

const CLANG: &str = "clang-22";

/// How a program is built. Each list is separated by spaces.
#[derive(Clone, Copy)]
struct Case<'a> {
    file: &'a str,
    clang: &'a str,
    flags: &'a str,
    /// Another source, which clang compiles to machine code with `PEER` defined.
    peer: Option<&'a str>,
    link_flags: &'a str,
    /// The level of the front end, and ours.
    variants: &'a [(&'a str, Level, Emit)],
}

const OPTIMIZED: &[(&str, Level, Emit)] = &[("-O2", Level::O2, Emit::Object)];

fn case<'a>(file: &'a str, flags: &'a str) -> Case<'a> {
    let variants = const { &[("-O0", Level::O0, Emit::Object), ("-O2", Level::O0, Emit::Assembly), OPTIMIZED[0]] };
    Case { file, clang: CLANG, flags, peer: None, link_flags: "", variants }
}

fn source(name: &str) -> String {
    format!("{}/tests/language/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn compile(input: &[u8], level: Level, emit: Emit) -> Vec<u8> {
    let mut options = Options { emit, check_allocation: true, ..Options::at(level) };
    options.optimizer.verify_each = true;
    hardie::compile(input, &options).unwrap_or_else(|error| panic!("{error}")).bytes
}

impl Case<'_> {
    /// Unoptimized IR: text with `-S`, bitcode with `-c`.
    fn ir(&self, folder: &Path, level: &str, form: &str) -> Vec<u8> {
        let file = source(self.file);
        if self.file.ends_with(".ll") {
            return fs::read(file).unwrap();
        }
        let fixed = ["-w", "-emit-llvm", "-Xclang", "-disable-llvm-passes", level, form, &file, "-o", "input"];
        run(folder, self.clang, &fixed.into_iter().chain(self.flags.split_whitespace()).collect::<Vec<_>>());
        fs::read(folder.join("input")).unwrap()
    }

    /// Runs each variant, and returns the folder with the last one's `object.o` and `program`.
    fn check(self) -> TempDir {
        let scratch = TempDir::new().unwrap();
        let folder = scratch.path();
        if let Some(peer) = self.peer {
            run(folder, CLANG, &["-w", "-O2", "-DPEER", "-c", &source(peer), "-o", "peer.o"]);
        }
        for &(front_end, level, emit) in self.variants {
            let (name, form) = if emit == Emit::Object { ("object.o", "-S") } else { ("text.s", "-c") };
            let form = if self.clang == "clang-14" { "-S" } else { form };
            fs::write(folder.join(name), compile(&self.ir(folder, front_end, form), level, emit)).unwrap();
            let inputs = [name, "-o", "program"].into_iter().chain(self.peer.map(|_| "peer.o"));
            run(folder, "clang++-22", &inputs.chain(self.link_flags.split_whitespace()).collect::<Vec<_>>());
            run(folder, "./program", &[]);
        }
        scratch
    }
}

#[test]
fn constants_survive_a_second_return() {
    Case { variants: OPTIMIZED, ..case("second_return.c", "") }.check();
}

#[test]
fn coroutines() {
    case("coroutines.cpp", "-std=c++20").check();
    case("coroutine_values.ll", "").check();
}

#[test]
fn coroutines_from_before_the_await_intrinsics() {
    Case { clang: "clang-16", variants: OPTIMIZED, ..case("coroutines.cpp", "-std=c++20") }.check();
}

#[test]
fn coroutines_are_split_alike_from_text_and_bitcode_on_any_number_of_threads() {
    let (folder, case) = (TempDir::new().unwrap(), case("coroutines.cpp", "-std=c++20"));
    let [first, second] = [("-S", "-j1"), ("-c", "-j4")].map(|(form, threads)| {
        case.ir(folder.path(), "-O2", form);
        run(folder.path(), env!("CARGO_BIN_EXE_hardie"), &[threads, "input", "-o", "object.o"]);
        fs::read(folder.path().join("object.o")).unwrap()
    });
    assert!(first == second);
}

#[test]
fn malformed_coroutines_are_errors() {
    let text = fs::read_to_string(source("coroutine_values.ll")).unwrap();
    for (old, new, expected) in [
        (" presplitcoroutine", "", "may only be called, in a coroutine"),
        ("call ptr @llvm.coro.begin(token %id, ptr %memory)", "freeze ptr %memory", "one `llvm.coro.begin`"),
        ("(i32 0, ptr null,", "(i32 0, ptr @sum,", "must be a static `alloca`"),
        ("call i8 @llvm.coro.suspend(token none, i1 false)", "call i8 @llvm.coro.suspend()", "do not fit"),
        ("%size = ", "alloca i8, i64 %first\n%size = ", "a dynamic `alloca` before a suspension"),
        ("%size = ", "call i8 @llvm.coro.suspend(token none, i1 false)\n%size = ", "before `llvm.coro.begin`"),
    ] {
        let error = hardie::compile(text.replace(old, new).as_bytes(), &Options::at(Level::O0)).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn conventions() {
    Case { peer: Some("conventions.c"), ..case("conventions.c", "") }.check();
    Case { peer: Some("cold_calls.peer.ll"), ..case("cold_calls.ll", "") }.check();
}

#[test]
fn a_copy_keeps_types_apart() {
    Case { variants: OPTIMIZED, ..case("punned_copy.c", "") }.check();
}

#[test]
fn thunks() {
    case("thunks.cpp", "").check();
}

#[test]
fn stack_protectors() {
    for flags in [
        "-fstack-protector -mstack-protector-guard=global -DGLOBAL_GUARD",
        "-fstack-protector-strong",
        "-fstack-protector-all -fno-omit-frame-pointer -mstack-protector-guard-offset=48",
    ] {
        case("protectors.c", flags).check();
    }
}

#[test]
fn stack_probes() {
    case("probes.ll", "").check();
}

#[test]
fn branch_targets() {
    let link_flags = "-static-libstdc++ -Wl,--wrap=_Unwind_SetIP";
    let folder = Case { link_flags, ..case("branch_targets.cpp", "-fcf-protection") }.check();
    assert!(run(folder.path(), "readelf", &["--notes", "object.o"]).contains("x86 feature: IBT, SHSTK"));
}

#[test]
fn object_sizes() {
    Case { variants: OPTIMIZED, ..case("object_sizes.c", "-D_FORTIFY_SOURCE=2") }.check();
}

#[test]
fn double_word_atomics() {
    case("double_word_atomics.c", "-mcx16").check();
    case("double_word_atomics.c", "-mcx16 -mavx").check();
}

#[test]
fn long_jumps() {
    case("long_jumps.c", "").check();
}

#[test]
fn older_front_ends() {
    for clang in ["clang-14", "clang-15", "clang-16", "clang-19"] {
        Case { clang, ..case("old_thread_locals.c", "-g") }.check();
    }
}

#[test]
fn coverage() {
    let link_flags = "-fprofile-instr-generate -Wl,--gc-sections";
    let scratch = Case { link_flags, ..case("coverage.c", "-fprofile-instr-generate -fcoverage-mapping") }.check();
    run(scratch.path(), "llvm-profdata-22", &["merge", "default.profraw", "-o", "merged"]);
    let report = run(scratch.path(), "llvm-cov-22", &["export", "-format=lcov", "-instr-profile=merged", "program"]);
    for line in ["FNDA:1,main", "FNDA:9,coverage.c:choose", "FNDA:0,coverage.c:never_emitted", "BRDA:2,0,1,3"] {
        assert!(report.lines().any(|own| own == line), "{line} is not in {report}");
    }
}
