//! The program `hardie`: its outputs, its exit status, and what it leaves on disk.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

const HELLO: &str = include_str!("../../examples/hello.ll");
const ELF: &[u8] = b"\x7fELF";

/// A folder that holds `text` as `in.ll`.
fn folder_with(text: impl AsRef<[u8]>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.ll"), text).unwrap();
    folder
}

fn command(folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hardie"));
    command.current_dir(folder).args(arguments.split_whitespace());
    command
}

fn hardie(folder: &TempDir, arguments: &str) -> Output {
    command(folder, arguments).output().unwrap()
}

/// The standard output of a run that must succeed.
fn succeed(folder: &TempDir, arguments: &str) -> Vec<u8> {
    let output = hardie(folder, arguments);
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

fn read(folder: &TempDir, name: impl AsRef<Path>) -> Vec<u8> {
    fs::read(folder.path().join(name)).unwrap()
}

#[test]
fn the_example_runs_at_every_level_and_as_assembly() {
    let folder = folder_with(HELLO);
    let levels = ["-O0", "-O1", "-O2", "-O3", "-Os"].map(|level| (level, "in.o"));
    for (option, product) in levels.into_iter().chain([("--emit=asm", "in.s")]) {
        succeed(&folder, &format!("{option} in.ll"));
        assert!(Command::new("cc").current_dir(&folder).arg(product).status().unwrap().success());
        let printed = text(Command::new(folder.path().join("a.out")).output().unwrap().stdout);
        assert!(printed.ends_with("fib(9) = 34\nfib(10) = 55\n"), "{option}: {printed}");
    }
}

#[test]
fn each_view_shows_its_stage() {
    let folder = folder_with(HELLO);
    for (kind, sample) in [("llvm", "define i32 @main("), ("dag", "digraph \"main\""), ("mir", "# allocated")] {
        let shown = text(succeed(&folder, &format!("--emit={kind} in.ll")));
        assert!(shown.contains(sample), "{kind}: {shown}");
    }
    let report = text(hardie(&folder, "in.ll --time-passes --print-after=simplify --verify-each").stderr);
    assert!(report.contains("define internal i64 @fib(") && report.contains("\nallocate "), "{report}");
}

#[test]
fn the_spellings_of_llc_work() {
    let folder = folder_with(HELLO);
    let options = "-mtriple=x86_64-linux-gnu -mcpu x86-64-v2 -mattr=-popcnt -relocation-model=static -data-sections";
    let assembly = text(succeed(&folder, &format!("in.ll -filetype=asm -function-sections {options} -o -")));
    assert!(assembly.contains(".text.main"), "{assembly}");
}

#[test]
fn the_number_of_threads_does_not_change_the_object() {
    let function = |n: u32| {
        format!(
            "define i32 @f{n}(i32 %x) {{\n  %y = call i32 @f{}(i32 %x)\n  %z = mul i32 %y, {n}\n  ret i32 %z\n}}\n",
            n / 2
        )
    };
    let folder = folder_with((0..500).map(function).collect::<String>());
    for level in ["-O0", "-O2"] {
        let [one, many] = [1, 7].map(|jobs| succeed(&folder, &format!("{level} -j{jobs} in.ll -o -")));
        assert!(one.starts_with(ELF) && one == many, "{level}");
    }
}

#[test]
fn a_file_as_people_save_it_gives_the_same_object() {
    let clean = succeed(&folder_with(HELLO), "in.ll -o -");
    let saved = format!("\u{feff}; größe\n{}", HELLO.trim_end()).replace('\n', "\r\n").replace("\n  ", "\n\t");
    assert!(succeed(&folder_with(saved), "in.ll -o -") == clean);
}

#[test]
fn standard_input_goes_to_standard_output() {
    let folder = folder_with("");
    let mut child = command(&folder, "-").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(HELLO.as_bytes()).unwrap();
    assert!(child.wait_with_output().unwrap().stdout.starts_with(ELF));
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
        let folder = folder_with(&source);
        fs::write(folder.path().join("in.o"), "older").unwrap();
        let output = hardie(&folder, "in.ll");
        let message = text(output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{cause}: {message}");
        assert_eq!(read(&folder, "in.o"), b"older");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}

#[test]
fn wrong_usage_and_missing_files_have_their_status() {
    let folder = folder_with(HELLO);
    fs::write(folder.path().join("text.o"), HELLO).unwrap();
    let cases = [
        ("", 2, "Usage"),
        ("in.ll -O7", 2, "7"),
        ("in.ll --passes=sroa,magic", 2, "`magic`"),
        ("text.o", 2, "would replace `text.o`"),
        ("in.ll -mcpu=abacus", 1, "`abacus`"),
        ("absent.ll", 1, "cannot read `absent.ll`"),
        ("in.ll -o absent/in.o", 1, "cannot write `absent/in.o`"),
        ("in.ll -o /dev/full", 1, "cannot write `/dev/full`"),
    ];
    for (arguments, status, cause) in cases {
        let output = hardie(&folder, arguments);
        let message = text(output.stderr);
        assert!(output.status.code() == Some(status) && message.contains(cause), "{arguments}: {message}");
    }
    assert_eq!(read(&folder, "text.o"), HELLO.as_bytes());
}

#[test]
fn pipes_and_links_are_written_through() {
    let folder = folder_with(HELLO);
    std::os::unix::fs::symlink("real.o", folder.path().join("link.o")).unwrap();
    succeed(&folder, "in.ll -o link.o");
    assert!(read(&folder, "real.o").starts_with(ELF) && folder.path().join("link.o").is_symlink());

    fs::write(folder.path().join("log"), "older\n").unwrap();
    let log = fs::File::options().append(true).open(folder.path().join("log")).unwrap();
    assert!(command(&folder, "in.ll --emit=llvm -o /dev/stdout").stdout(log).status().unwrap().success());
    assert!(text(read(&folder, "log")).strip_prefix("older\n").is_some_and(|rest| rest.contains("@main")));

    assert!(Command::new("mkfifo").current_dir(&folder).arg("pipe").status().unwrap().success());
    let mut writer = command(&folder, "in.ll -o pipe").spawn().unwrap();
    assert!(read(&folder, "pipe").starts_with(ELF) && writer.wait().unwrap().success());
    assert!(fs::metadata(folder.path().join("pipe")).unwrap().file_type().is_fifo());
}
