//! Code that is loaded into this process, and `hardie run`.

#![allow(unsafe_code, reason = "calling the code under test")]

use std::ffi::c_void;
use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;
use std::{fs, panic, thread};

use hardie::jit::{self, Program};
use hardie::{Level, Options};

fn load_with(text: &str, level: Level, host: &[(&str, *const c_void)]) -> Result<Program, hardie::Error> {
    let options = Options::at(level);
    let (module, bodies) = hardie::read(text.as_bytes(), &options.reader)?;
    let known = |name: &[u8]| host.iter().find(|(own, _)| own.as_bytes() == name).map(|symbol| symbol.1);
    jit::load_module(module, &bodies, &options, |name| known(name).or_else(|| jit::host_symbol(name)))
}

/// The function `name`, which in these tests always takes and returns an `i64`.
fn function(program: &Program, name: &str) -> extern "C-unwind" fn(i64) -> i64 {
    // SAFETY: it has this type, and each test keeps its program while it calls.
    unsafe { std::mem::transmute(program.symbol(name).unwrap()) }
}

#[test]
fn host_symbols_may_be_far_away() {
    static NUMBER: i64 = 40;
    let text = "
        @number = external dso_local global i64
        @absent = extern_weak global i64
        @tentative = common global i64 0
        declare dso_local double @cbrt(double)
        declare hidden i64 @labs(i64)
        define i64 @f(i64 %x) {
          %number = load i64, ptr @number
          %old = atomicrmw add ptr @tentative, i64 1 monotonic
          %positive = call i64 @labs(i64 %x) nobuiltin
          %real = sitofp i64 %positive to double
          %root = call double @cbrt(double %real)
          %whole = fptosi double %root to i64
          %a = add i64 %number, %whole
          %b = add i64 %a, %old
          %c = add i64 %b, ptrtoint (ptr @absent to i64)
          ret i64 %c
        }";
    for level in [Level::O0, Level::O2] {
        let program = load_with(text, level, &[("number", (&raw const NUMBER).cast())]).unwrap();
        assert_eq!([function(&program, "f")(-8), function(&program, "f")(8)], [42, 43]);
    }
}

#[test]
fn pages_are_protected() {
    let text = "@variable = global i8 1\n@constant = constant ptr @variable\ndefine void @f() {\n  ret void\n}";
    let program = jit::load(text.as_bytes(), &Options::default()).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let access = |name: &str| {
        let address = program.symbol(name).unwrap() as u64;
        maps.lines().find_map(|line| {
            let mut fields = line.split(['-', ' ']).map(|field| u64::from_str_radix(field, 16));
            (fields.next()?.ok()?..fields.next()?.ok()?).contains(&address).then(|| line.split(' ').nth(1))?
        })
    };
    assert_eq!(["f", "constant", "variable"].map(access), ["r-xp", "r--p", "rw-p"].map(Some));
}

#[test]
fn constructors_run_on_start_and_destructors_on_drop() {
    static EVENTS: Mutex<Vec<i32>> = Mutex::new(Vec::new());
    extern "C" fn note(event: i32) {
        EVENTS.lock().unwrap().push(event);
    }
    let mut text = String::from(
        "@llvm.global_ctors = appending global [3 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @registers, ptr null },
           { i32, ptr, ptr } { i32 1000, ptr @event2, ptr null }, { i32, ptr, ptr } { i32 200, ptr @event1, ptr null }]
         @llvm.global_dtors = appending global [2 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 200, ptr @event6, ptr null },
           { i32, ptr, ptr } { i32 65535, ptr @event5, ptr null }]
         @chosen = ifunc void (), ptr @choose
         declare void @note(i32)
         declare i32 @atexit(ptr)
         define ptr @choose() {\n ret ptr @event3\n}
         define void @registers() {\n call void @chosen()\n call i32 @atexit(ptr @event4)\n ret void\n}\n",
    );
    text.extend((1..=6).map(|n| format!("define void @event{n}() {{\n call void @note(i32 {n})\n ret void\n}}\n")));
    let mut program = load_with(&text, Level::O2, &[("note", note as *const c_void)]).unwrap();
    assert_eq!(*EVENTS.lock().unwrap(), []);
    // SAFETY: the module only calls `note`.
    unsafe { program.start() };
    assert_eq!(*EVENTS.lock().unwrap(), [1, 2, 3]);
    drop(program);
    assert_eq!(*EVENTS.lock().unwrap(), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn each_thread_has_its_own_thread_locals() {
    let text = "
        @total = thread_local(initialexec) global i64 100
        @calls = internal thread_local global i64 0, align 256
        define i64 @add(i64 %x) {
          %total = atomicrmw add ptr @total, i64 %x monotonic
          %calls = atomicrmw add ptr @calls, i64 1000 monotonic
          %address = ptrtoint ptr @calls to i64
          %misalignment = urem i64 %address, %x
          %sum = add i64 %total, %calls
          %result = add i64 %sum, %misalignment
          ret i64 %result
        }";
    for level in [Level::O0, Level::O2] {
        let program = load_with(text, level, &[]).unwrap();
        let add = function(&program, "add");
        assert_eq!([add(256), add(256)], [100, 1356]);
        assert_eq!(thread::spawn(move || add(256)).join().unwrap(), 100);
    }
}

#[test]
fn a_panic_unwinds_through_loaded_code() {
    extern "C-unwind" fn throw(payload: i64) {
        panic::resume_unwind(Box::new(payload));
    }
    let text = "declare void @throw(i64)\ndefine i64 @f(i64 %x) {\n call void @throw(i64 %x)\n ret i64 %x\n}";
    let program = load_with(text, Level::O2, &[("throw", throw as *const c_void)]).unwrap();
    let f = function(&program, "f");
    assert_eq!(panic::catch_unwind(|| f(7)).unwrap_err().downcast_ref(), Some(&7_i64));
}

#[test]
fn what_cannot_be_loaded_is_named() {
    let cases = [
        ("@nowhere = external global i8\n@a = global ptr @nowhere", "`nowhere` is not defined"),
        (
            "@errno = external thread_local global i8\ndefine ptr @f() {\n ret ptr @errno\n}",
            "thread-local variable `@errno`",
        ),
        ("@a = global i8 1, section \".text\"", "both writable and executable"),
        ("@a = global i32 ptrtoint (ptr @a to i32)", "out of the reach"),
    ];
    for (text, cause) in cases {
        let error = load_with(text, Level::O2, &[]).err().unwrap();
        assert!(error.message().contains(cause), "{text}: {error}");
    }
}

fn run(words: &[&str], text: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hardie"));
    let mut child = command.arg("run").args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[test]
fn a_program_goes_on_after_main_ends_its_own_thread() {
    let text = r#"
        @word = constant [5 x i8] c"late\00"
        declare i32 @puts(ptr)
        declare i64 @pthread_self()
        declare i32 @pthread_create(ptr, ptr, ptr, i64)
        declare i32 @pthread_join(i64, ptr)
        declare void @pthread_exit(ptr)
        define ptr @outlive(i64 %first) {
          call i32 @pthread_join(i64 %first, ptr null)
          call i32 @puts(ptr @word)
          ret ptr null
        }
        define i32 @main() {
          %second = alloca i64
          %first = call i64 @pthread_self()
          call i32 @pthread_create(ptr %second, ptr null, ptr @outlive, i64 %first)
          call void @pthread_exit(ptr null)
          unreachable
        }"#;
    let output = run(&["-j3", "-"], text);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"late\n"[..]));
}

#[test]
fn run_passes_arguments_and_returns_the_status() {
    let text = "
        declare i32 @puts(ptr)
        define i32 @main(i32 %count, ptr %arguments) {
          %place = getelementptr ptr, ptr %arguments, i64 2
          %second = load ptr, ptr %place
          call i32 @puts(ptr %second)
          ret i32 %count
        }";
    for way in ["-O0", "-O2", "--interpret"] {
        let output = run(&[way, "-", "-O2", "--help"], text);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"--help\n"[..]), "{way}");
    }
}
