//! How the program fits into a system: the jobserver, the terminal, the shell and the manual.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::process::{Child, Stdio};
use std::ptr::{null, null_mut};
use std::time::Duration;

use crate::sandbox::{Sandbox, assert_contains};

const ANSWER: &str = "define i32 @answer() {\n  ret i32 42\n}";

/// Starts a compilation that waits for its standard input.
fn start_waiting(sandbox: &Sandbox, setup: &str, stderr: Stdio) -> Child {
    let mut command = sandbox.command(&format!("{setup} exec hardie -j8 - -o out.o"));
    command.env("TERM", "xterm").stdin(Stdio::piped()).stderr(stderr).spawn().unwrap()
}

fn finish(mut child: Child, input: &str) -> bool {
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait().unwrap().success()
}

#[test]
fn threads_wait_for_tokens_and_give_them_back() {
    let sandbox = Sandbox::new(&[]);
    sandbox.run("mkfifo tokens");
    let mut tokens = File::options().read(true).write(true).open(sandbox.path("tokens")).unwrap();
    for (setup, input) in [
        ("export MAKEFLAGS=--jobserver-auth=fifo:tokens;", ANSWER),
        ("exec 7<>tokens; export CARGO_MAKEFLAGS=--jobserver-auth=7,7;", "not IR"),
    ] {
        let child = start_waiting(&sandbox, setup, Stdio::null());
        let threads = || fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count();
        // The first thread, the one that waits for tokens, and one for each token.
        for expected in 2..5 {
            tokens.write_all(if expected > 2 { b"+" } else { b"" }).unwrap();
            let wait = |_| {
                std::thread::sleep(Duration::from_millis(20));
                threads()
            };
            assert_eq!((0..3000).map(wait).find(|&count| count >= expected), Some(expected));
        }
        assert_eq!(finish(child, input), input == ANSWER);
        tokens.write_all(b".").unwrap();
        let mut returned = [0; 8];
        let length = tokens.read(&mut returned).unwrap();
        assert_eq!(&returned[..length], b"++.");
    }
    assert!(finish(start_waiting(&sandbox, "export MAKEFLAGS=--jobserver-auth=fifo:tokens;", Stdio::null()), ANSWER));
    assert!(finish(start_waiting(&sandbox, "export MAKEFLAGS=--jobserver-auth=98,99;", Stdio::null()), ANSWER));
}

/// The side of a new terminal that shows, and the side that a program writes to.
#[allow(unsafe_code)]
fn terminal() -> (File, File) {
    let (mut screen, mut program) = (0, 0);
    // SAFETY: `openpty` fills both descriptors, which nothing else owns.
    unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut program, null_mut(), null(), null()), 0);
        (File::from_raw_fd(screen), File::from_raw_fd(program))
    }
}

#[test]
fn a_long_compilation_shows_progress_only_on_a_terminal() {
    let (sandbox, (mut screen, program)) = (Sandbox::new(&[]), terminal());
    let logged = start_waiting(&sandbox, "", File::create(sandbox.path("log")).unwrap().into());
    let watched = start_waiting(&sandbox, "", program.try_clone().unwrap().into());
    let mut read_through = |end: &str| {
        let mut shown = Vec::new();
        while !shown.ends_with(end.as_bytes()) {
            let mut byte = [0];
            screen.read_exact(&mut byte).unwrap();
            shown.extend(byte);
        }
        String::from_utf8(shown).unwrap()
    };
    assert_contains(&read_through("compiled\r"), " s, 0 functions compiled");
    assert!(finish(watched, ANSWER) && finish(logged, ANSWER));
    (&program).write_all(b"$").unwrap();
    assert!(read_through("$").ends_with("\r\x1b[K$"));
    assert_eq!(sandbox.run("cat log"), "");
}

#[test]
fn completions_and_the_man_page_cover_every_command() {
    let sandbox = Sandbox::new(&[]);
    for shell in ["bash", "zsh", "fish"] {
        let script = sandbox.run(&format!("hardie completions {shell}"));
        ["time-passes", "keep-defined", "c++"].iter().for_each(|word| assert_contains(&script, word));
    }
    assert_contains(&sandbox.run("hardie run -h"), "Compile a module in memory");
    let page = sandbox.run("hardie man");
    [".TH hardie 1", "Compile and link C as", "HARDIE C++", "HARDIE REDUCE", r"keep\-defined", "Exit status"]
        .iter()
        .for_each(|part| assert_contains(&page, part));
}

#[test]
fn a_missing_front_end_is_explained() {
    let sandbox = Sandbox::new(&[]);
    sandbox.run("hardie links bin; hardie links bin");
    assert_contains(&sandbox.fail("PATH=bin hardie-c++ -c a.cpp"), "set HARDIE_CLANG");
    assert_contains(&sandbox.fail("HARDIE_CLANG=/no/clang hardie-cc -c a.c"), "cannot run `/no/clang`");
}
