//! The program `hardie`: its outputs, its exit status, and what it leaves on disk.

use crate::sandbox::{Sandbox, assert_contains};

const HELLO: &str = include_str!("../../examples/hello.ll");
const ELF: &[u8] = b"\x7fELF";

/// A folder that holds `text` as `in.ll`.
fn with_input(text: &str) -> Sandbox {
    Sandbox::new(&[("in.ll", text)])
}

/// The file `in.o`, after `script` has run.
fn object(sandbox: &Sandbox, script: &str) -> Vec<u8> {
    sandbox.run(&format!("rm -f in.o; {script}"));
    let bytes = sandbox.read("in.o");
    assert!(bytes.starts_with(ELF), "{script}");
    bytes
}

#[test]
fn the_example_runs_at_every_level_and_as_assembly() {
    let sandbox = with_input(HELLO);
    let levels = ["-O0", "-O1", "-O2", "-O3", "-Os"].map(|level| (level, "in.o"));
    for (option, product) in levels.into_iter().chain([("--emit=asm", "in.s")]) {
        let printed = sandbox.run(&format!("hardie {option} in.ll; cc {product}; ./a.out"));
        assert!(printed.ends_with("fib(9) = 34\nfib(10) = 55\n"), "{option}: {printed}");
    }
}

#[test]
fn each_view_shows_its_stage() {
    let sandbox = with_input(HELLO);
    for (kind, sample) in [("llvm", "define i32 @main("), ("dag", "digraph \"main\""), ("mir", "# allocated")] {
        assert_contains(&sandbox.run(&format!("hardie --emit={kind} in.ll 2>/dev/null")), sample);
    }
    let report = sandbox.run("hardie in.ll --time-passes --print-after=simplify --verify-each >/dev/null");
    assert!(report.contains("define internal i64 @fib(") && report.contains("\nallocate "), "{report}");
}

#[test]
fn the_spellings_of_llc_work() {
    let options = "-mtriple=x86_64-linux-gnu -mcpu x86-64-v2 -mattr=-popcnt -relocation-model=static -data-sections";
    let assembly = with_input(HELLO).run(&format!("hardie in.ll -filetype=asm -function-sections {options} -o -"));
    assert_contains(&assembly, ".text.main");
}

#[test]
fn several_inputs_become_one_module() {
    const MAIN: &str = "declare i32 @answer()\ndefine i32 @main() {\n  %r = call i32 @answer()\n  ret i32 %r\n}";
    const ANSWER: &str = "define i32 @answer() {\n  ret i32 42\n}";
    let sandbox = Sandbox::new(&[("a.ll", MAIN), ("b.ll", ANSWER), ("bad.ll", "define i32 @answer() {\n  oops\n}")]);
    assert_eq!(sandbox.run("hardie a.ll b.ll -o all.o; cc all.o; ./a.out || echo $?"), "42\n");
    assert!(!sandbox.run("hardie a.ll b.ll --emit=llvm").contains("call"));
    assert_contains(&sandbox.fail("hardie a.ll bad.ll -o all.o"), "bad.ll:2:3");
    assert_contains(&sandbox.fail("hardie a.ll b.ll"), "name it with `-o`");
}

#[test]
fn the_number_of_threads_does_not_change_the_object() {
    let function = |n: u32| {
        format!(
            "define i32 @f{n}(i32 %x) {{\n  %y = call i32 @f{}(i32 %x)\n  %z = mul i32 %y, {n}\n  ret i32 %z\n}}\n",
            n / 2
        )
    };
    let sandbox = with_input(&(0..500).map(function).collect::<String>());
    for level in ["-O0", "-O2"] {
        let [one, many] = [1, 7].map(|jobs| object(&sandbox, &format!("hardie {level} -j{jobs} in.ll")));
        assert!(one == many, "{level}");
    }
}

#[test]
fn a_file_as_people_save_it_gives_the_same_object() {
    let saved = format!("\u{feff}; größe\n{}", HELLO.trim_end()).replace('\n', "\r\n").replace("\n  ", "\n\t");
    assert!(object(&with_input(&saved), "hardie in.ll") == object(&with_input(HELLO), "hardie in.ll"));
}

#[test]
fn standard_input_goes_to_standard_output() {
    let sandbox = with_input(HELLO);
    assert!(object(&sandbox, "cat in.ll | hardie - >in.o") == object(&sandbox, "hardie in.ll"));
}

#[test]
fn bad_input_is_named_and_leaves_older_output_alone() {
    let cases = [
        (HELLO[..HELLO.find("%next = add").unwrap()].to_owned(), "in.ll:"),
        (HELLO.replace("add i64 %a, %b", "add i64 %a, %n"), "`%n`"),
        (HELLO.replace("ret i64 %wide", "ret i64 %sum"), "`%sum`"),
        (format!("target triple = \"aarch64-unknown-linux-gnu\"\n{HELLO}"), "`aarch64-unknown-linux-gnu`"),
        (HELLO.replace("@printf(ptr, ...)", "@printf(ptr, ...) \"dontcall-error\""), "attribute `error`"),
        (format!("{HELLO}!llvm.gcov = !{{!0}}\n!0 = !{{}}\n"), "`!llvm.gcov`"),
        (HELLO.replace("@main() {", "@main() sanitize_address {"), "sanitize_address"),
    ];
    for (source, cause) in cases {
        let sandbox = Sandbox::new(&[("in.ll", &source), ("in.o", "older")]);
        let (status, message) = sandbox.outcome("hardie in.ll >/dev/null");
        assert!(status.code() == Some(1) && message.contains(cause), "{cause}: {message}");
        assert_eq!(sandbox.run("ls -A; cat in.o"), "in.ll\nin.o\nolder");
    }
}

#[test]
fn wrong_usage_and_missing_files_have_their_status() {
    let sandbox = Sandbox::new(&[("in.ll", HELLO), ("text.o", HELLO)]);
    let cases = [
        ("in.ll --disable=always-inline", 2, "cannot be switched off"),
        ("", 2, "Usage"),
        ("in.ll -O7", 2, "7"),
        ("in.ll --passes=sroa,magic", 2, "`magic`"),
        ("text.o", 2, "would replace `text.o`"),
        ("in.ll -mcpu=abacus", 1, "`abacus`"),
        ("absent.ll", 1, "cannot read `absent.ll`"),
        ("in.ll -o absent/in.o", 1, "cannot write `absent/in.o`"),
        ("in.ll -o /dev/full", 1, "cannot write `/dev/full`"),
    ];
    for (arguments, code, cause) in cases {
        let (status, message) = sandbox.outcome(&format!("hardie {arguments} >/dev/null"));
        assert!(status.code() == Some(code) && message.contains(cause), "{arguments}: {message}");
    }
    assert_eq!(sandbox.read("text.o"), HELLO.as_bytes());
}

#[test]
fn pipes_and_links_are_written_through() {
    let sandbox = with_input(HELLO);
    object(&sandbox, "ln -s in.o link.o; hardie in.ll -o link.o; test -L link.o");
    object(&sandbox, "mkfifo pipe; hardie in.ll -o pipe & cat pipe >in.o; wait $!; test -p pipe");
    let log = sandbox.run("echo older >log; hardie in.ll --emit=llvm -o /dev/stdout >>log; cat log");
    assert!(log.strip_prefix("older\n").is_some_and(|rest| rest.contains("@main")), "{log}");
}
