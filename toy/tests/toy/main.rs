//! The `toy` program, as its users run it.

#[cfg(feature = "oracles")]
mod debugger;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::{fs, str};

const TOY: &str = env!("CARGO_BIN_EXE_toy");

fn toy(arguments: &[&str]) -> Output {
    Command::new(TOY).args(arguments).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

/// How a program ends. The interpreter, the JIT and the executable must agree.
fn outcome(program: &str, argument: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let executable = folder.path().join("program");
    let built = toy(&["build", program, "-o", executable.to_str().unwrap()]);
    assert!(built.status.success(), "{}", text(&built.stderr));
    let native = Command::new(executable).arg(argument).output().unwrap();
    for way in ["--interpret", "-O0", "-O2", "-gO2"] {
        let other = toy(&["run", way, program, argument]);
        assert!(other == native, "{program} differs with {way}: {}", text(&other.stderr));
    }
    native
}

fn example(name: &str, argument: &str) -> Vec<u8> {
    let output = outcome(&format!("examples/{name}.toy"), argument);
    assert!(output.status.success(), "{}", text(&output.stderr));
    output.stdout
}

fn with_file<T>(source: &str, work: impl FnOnce(&str) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ü 100%s.toy");
    fs::write(&path, source).unwrap();
    work(path.to_str().unwrap())
}

#[test]
fn each_example_has_a_test() {
    for entry in fs::read_dir("examples").unwrap() {
        let call = format!("example({:?}", Path::new(&entry.unwrap().file_name()).file_stem().unwrap());
        assert!(include_str!("main.rs").contains(&call), "{call}");
    }
}

#[test]
fn the_ray_tracer_draws_its_scene() {
    let picture = example("ray_tracer", "16");
    let pixels = picture.strip_prefix(b"P6\n16 12\n255\n").unwrap().as_chunks::<3>().0;
    let ([sky_red, _, sky_blue], [ball_red, ball_green, _]) = (pixels[0], pixels[6 * 16 + 2]);
    assert!(pixels.len() == 16 * 12 && sky_blue > sky_red && ball_red / 2 > ball_green, "{pixels:?}");
}

#[test]
fn the_sorts_agree_with_rusts() {
    let next = |state: &i64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
    let mut numbers: Vec<i64> =
        std::iter::successors(next(&1), next).map(|state| state >> 33 & 0xfff_ffff).take(300).collect();
    numbers.sort_unstable();
    let expected = format!("least {}, median {}, greatest {}\n", numbers[0], numbers[150], numbers[299]);
    assert_eq!(text(&example("sorting", "300")), expected);
}

#[test]
fn the_machine_counts_steps() {
    assert!(text(&example("machine", "10")).starts_with("67 steps of Collatz"));
}

#[test]
fn the_derivative_leads_to_a_root() {
    let expected = "derivative: (x + x)\nas a tree: Sum([X, X])\nroot: 3.46410162\n";
    assert_eq!(text(&example("derivative", "x*x - 12")), expected);
}

#[test]
fn words_are_counted_in_a_flat_stack() {
    assert_eq!(text(&example("words", "2")), "lines   8\nwords   36\nlongest 6\nmean    5.22\n");
    assert!(text(&toy(&["run", "-O0", "examples/words.toy", "16"]).stdout).starts_with("lines   131072\n"));
}

#[test]
fn c_takes_and_gives_structs() {
    let source = "struct Division { quotient: i32, remainder: i32 }\r\nextern fn div(a: i32, b: i32) -> Division;\r
        fn main() -> int {\r\n\tprintln(div(47, 10));// an old Mac's line\r\t3\r\n}";
    let output = with_file(&format!("\u{feff}{source}"), |path| toy(&["run", path]));
    assert_eq!((text(&output.stdout), output.status.code()), ("Division(4, 7)\n", Some(3)));
}

#[test]
fn errors_at_run_time_name_their_place() {
    let cases = [
        ("[1, 2][len(arguments) + 1]", "the index is 2, but the length is 2"),
        ("\"ab\"[-len(arguments)]", "the index is -1, but the length is 2"),
        ("1 / (len(arguments) - 1)", "division by zero"),
        ("-9223372036854775808 % -len(arguments)", "the quotient is too large"),
    ];
    for (expression, message) in cases {
        let source = format!("fn main(arguments: [str]) {{\n  print(\"before\");\n  print({expression});\n}}");
        let output = with_file(&source, |path| outcome(path, "one"));
        assert_eq!((text(&output.stdout), output.status.code()), ("before", Some(1)));
        assert!(text(&output.stderr).ends_with(&format!("100%s.toy:3:9: error: {message}\n")), "{output:?}");
    }
}

#[test]
fn a_global_cannot_be_used_before_it_is_set() {
    let source = "var a = \"a\"; let b = f(1); let c = f(0); var d = \"d\"; fn main() {}
fn f(n: int) -> str { if n > 0 { a } else { print(b); d } }";
    let output = with_file(source, |path| outcome(path, "one"));
    assert_eq!((text(&output.stdout), output.status.code()), ("a", Some(1)));
    assert!(text(&output.stderr).ends_with(":2:55: error: `d` is used before it is set\n"), "{output:?}");
}

#[test]
fn mistakes_are_underlined() {
    let deep = format!("fn main() {{ print({}1); }}", "-(".repeat(5000));
    let chains = format!("fn main() {{ {}1{}; }}", "(".repeat(60), format!("{})", "+1".repeat(200)).repeat(60));
    let arrays = format!("fn main() {{ let a = 1; {} }}", "let a = [a];".repeat(500));
    let cases = [
        ("fn main() { let x: int = «1.5»; }", "expected `int`, found `float`"),
        ("fn main() { let x = 1; «x» = 2; }", "only a `var`"),
        ("fn main() { «y»; }", "there is nothing called `y`"),
        ("fn main() { let b: byte = «256»; }", "256 does not fit `byte`"),
        ("fn main() { let x = 1 «let» y = 2; }", "expected `;`"),
        ("fn main() { print(«\"»open); }", "not closed"),
        ("fn f() -> int { if true { 1 } else { «\"two\"» } } fn main() {}", "expected `int`, found `str`"),
        ("enum E { A, B(int) } fn main() { match «A» { A => {} } }", "no arm matches `B`"),
        ("fn main() { match 1 { 0..=5 => {}, «3» => {}, _ => {} } }", "an earlier arm"),
        ("struct S { next: «S» } fn main() {}", "use `[S]`"),
        ("fn f(x: int) {} fn main() { become «f»(1) }", "must have the parameters"),
        ("fn main() { «break»; }", "not inside a loop"),
        ("fn main() {} fn «main»() {}", "defined twice"),
        ("fn f(a: int, «a»: int) {} fn main() {}", "two parameters"),
        ("struct «int» {} fn main() {}", "a type already"),
        ("extern fn «nowhere»(); fn main() { nowhere() }", "the C library has no function"),
        ("extern fn «stderr»(); fn main() {}", "not a function"),
        (&deep, "nested too deeply"),
        (&chains, "nested too deeply"),
        (&arrays, "nested too deeply"),
    ];
    for (source, message) in cases {
        let output = with_file(&source.replace(['«', '»'], ""), |path| toy(&["run", path]));
        let shown = text(&output.stderr);
        assert!(output.status.code() == Some(1) && shown.contains(message), "{shown}");
        if let Some((before, rest)) = source.split_once('«') {
            let underline = format!("| {}{}\n", " ".repeat(before.len()), "^".repeat(rest.find('»').unwrap()));
            assert!(shown.ends_with(&underline), "{shown}");
        }
    }
}

#[test]
fn the_repl_remembers_and_survives() {
    let session = "var total = 1\nfn add(n: int) -> int {\n  total += n;\n  total\n}\nadd(41)\n[total][add(1)]\nnonsense\n\
        fn add(n: float) -> [float] { [n; 2] }\nlet total = \"is \" + total as str\ntotal\nadd(0.5)\n";
    let mut command = Command::new(TOY);
    let mut child =
        command.arg("repl").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(session.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let (printed, errors) = (text(&output.stdout).replace(">>> ", "").replace("... ", ""), text(&output.stderr));
    assert_eq!(printed, "42\n\"is 43\"\n[0.5, 0.5]\n", "{errors}");
    assert!(errors.starts_with("input:1:1: error: the index is 43") && errors.contains("nothing called `nonsense`"));
}
