//! Programs under gdb.

use std::fs;
use std::process::Command;

const TOY: &str = env!("CARGO_BIN_EXE_toy");

const PROGRAM: &str = "struct Point { x: float, y: int }
enum Shape { Dot(Point), Group([Shape]) }
var calls = 0;
fn stretch(point: Point, factor: int) -> int {
    calls += 1;
    let name = \"stretched\";
    var total = point.y;
    for step in 1..factor {
        total += point.y;
    }
    total
}
fn main() {
    let shape = Group([Dot(Point(1.5, 7))]);
    let length = stretch(Point(2.5, 4), 3);
    println(length, shape);
}
";

/// Each command, with what gdb must say to it.
const SESSION: &[(&str, &str)] = &[
    ("break stretch", ""),
    ("run", "stretch (point=..., factor=3) at walk.toy:5"),
    ("print point", "{x = 2.5, y = 4}"),
    ("next", "6\t    let name"),
    ("print calls", "= 1"),
    ("next", "7\t    var total"),
    ("print name.text", "\"stretched\""),
    ("next", "8\t    for step"),
    ("next", "9\t        total"),
    ("next", "8\t    for step"),
    ("next", "9\t        total"),
    ("info locals", "step = 2"),
    ("print total", "= 8"),
    ("backtrace", "in main () at walk.toy:15"),
    ("finish", "Value returned is $5 = 12"),
    ("print shape.as.Group._0.elements[0].tag", "= Dot"),
    ("print shape.as.Group._0.elements[0].as.Dot._0", "{x = 1.5, y = 7}"),
    ("continue", "exited normally"),
];

fn debug(command: &[&str], session: &[(&str, &str)]) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("walk.toy"), PROGRAM).unwrap();
    for (level, output) in [("-O0", "walk"), ("-O2", "optimized")] {
        let built =
            Command::new(TOY).args(["build", "-g", level, "walk.toy", "-o", output]).current_dir(&folder).status();
        assert!(built.unwrap().success());
    }
    let mut gdb = Command::new("gdb");
    gdb.args(["-batch", "-nx", "-iex", "set debuginfod enabled off", "-ex", "set breakpoint pending on"]);
    gdb.args(session.iter().flat_map(|(command, _)| ["-ex", "echo <>", "-ex", command]));
    let output = gdb.arg("--args").args(command).current_dir(&folder).output().expect("gdb is installed");
    let (said, complaints) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let answers: Vec<&str> = said.split("<>").skip(1).collect();
    assert_eq!(answers.len(), session.len(), "{said}{complaints}");
    for (answer, (command, expected)) in answers.iter().zip(session) {
        assert!(answer.contains(expected), "`{command}` should give `{expected}`:\n{said}{complaints}");
    }
}

#[test]
fn gdb_steps_through_an_executable() {
    debug(&["./walk"], SESSION);
}

#[test]
fn gdb_steps_through_the_jit() {
    debug(&[TOY, "run", "-g", "-O0", "walk.toy"], SESSION);
}

#[test]
fn gdb_stops_in_optimized_code() {
    debug(&["./optimized"], &[("break printf", ""), ("run", "printf"), ("backtrace", "main () at walk.toy:16")]);
}
