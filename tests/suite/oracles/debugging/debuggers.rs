//! Sessions with real debuggers, and the tools that name lines.

use std::process::Command;

use hardie::{Emit, Level};

use super::{LEVELS, Subject, sample, shows};

fn debug_c(subject: &Subject) {
    let [scale, call, step, main] = ["scale", "call", "loop", "main"].map(|name| subject.place(name));
    #[rustfmt::skip]
    let session = subject.debug("gdb", &[
        "break area", "run", "print *shape", "print factor", "print visits", "print ramp", "print main::calls",
        "tbreak observe", "continue", "backtrace", "up", "print scaled", "up", "print far",
        &format!("break {step}"), "continue", "print step", "continue", "print step", "print total",
    ]);
    #[rustfmt::skip]
    shows(&session, &[
        "Breakpoint 1, area (", "$1 = {corner = {x = 3, y = 4}, colour = GREEN, filled = 1, sides = 4, {ratio = 0.5,",
        "\"square\"}", "$2 = 3", "$3 = 42", "$4 = {1, 2, 3, 4}", "$5 = 8",
        "#0  observe (value=24)", "scale (", &scale, "area (", &call, "main (", &main, "$7 = {x = 6, y = 8}",
        "$8 = 0", "$9 = 1", "$10 = 35",
    ]);
}

#[test]
fn gdb_debugs_c() {
    for (level, version) in LEVELS.into_iter().flat_map(|level| [(level, "-gdwarf-4"), (level, "-gdwarf-5")]) {
        debug_c(&Subject::build(&sample("shapes.c"), level, &[version]));
    }
}

#[test]
fn gdb_steps_by_lines() {
    let subject = Subject::build(&sample("shapes.c"), Level::O0, &[]);
    let session = subject.debug("gdb", &["break area", "run", "next", "step", "next", "finish", "up", "print lengths"]);
    shows(&session, &["// area", "// call", "scale (side=8, factor=3)", "// scale", "$1 = 35", "$2 = {9, 9, 9}"]);
}

#[test]
fn gdb_debugs_assembled_text() {
    for level in LEVELS {
        let subject = Subject::translate(&sample("shapes.c"), level, &[]);
        subject.compile("program.bc", Emit::Assembly, "program.s");
        subject.run("gcc", &["-c", "program.s"]);
        subject.run("llvm-dwarfdump-22", &["--verify", "program.o"]);
        subject.link("program.o");
        debug_c(&subject);
    }
}

#[test]
fn gdb_debugs_cpp() {
    for level in LEVELS {
        let subject = Subject::build(&sample("classes.cpp"), level, &["-fstandalone-debug"]);
        #[rustfmt::skip]
        let session = subject.debug("gdb", &[
            "break geometry::observe", "run", "up", "print *this", "print id", "print least", "print depth",
            "print *extra._M_impl._M_start@3", "whatis total", "print most", "backtrace",
        ]);
        #[rustfmt::skip]
        shows(&session, &[
            "geometry::observe (value=35)", "geometry::Regular<long, 5>::perimeter (", &subject.place("perimeter"),
            "<geometry::Polygon> = {<geometry::Named> = {", "id = 17", "scale = 1.5", "length = 7, unit = geometry::Unit::Foot}",
            "$2 = 17", "$3 = 3", "$4 = 4", "$5 = {10, 20, 30}", "type = long", "$6 = 3.5", &subject.place("main"),
        ]);
    }
}

#[test]
fn gdb_debugs_rust() {
    for level in LEVELS {
        let subject = Subject::build(&sample("enums.rs"), level, &[]);
        let session =
            subject.debug("rust-gdb", &["break enums::measure", "run", "print *scene", "print *sizes", "backtrace"]);
        #[rustfmt::skip]
        shows(&session, &[
            "enums::Scene {front: enums::Shape::Circle(7), back: enums::Shape::Box{width: -2, height: 9}", "Some(\"first\")",
            "{5, 2, 11}", "enums::main", &subject.place("main"),
        ]);
    }
}

#[test]
fn lldb_debugs_c() {
    for level in LEVELS {
        let subject = Subject::build(&sample("shapes.c"), level, &[]);
        #[rustfmt::skip]
        let session = subject.debug("lldb-22", &[
            "settings set target.disable-aslr false", "breakpoint set --name observe", "run", "bt", "frame select 2",
            "frame variable far *shape", "target variable ramp",
        ]);
        #[rustfmt::skip]
        shows(&session, &[
            "observe(value=24)", "scale(", &subject.place("scale"), "area(", &subject.place("call"), &subject.place("main"),
            "far = (x = 6, y = 8)", "colour = GREEN", "sides = 4", "ramp = (1, 2, 3, 4)",
        ]);
    }
}

#[test]
fn a_rust_panic_names_its_lines() {
    for level in LEVELS {
        let subject = Subject::build(&sample("enums.rs"), level, &[]);
        let output =
            Command::new(subject.scratch.path().join("program")).arg("more").env("RUST_BACKTRACE", "1").output();
        let printed = String::from_utf8(output.unwrap().stderr).unwrap();
        let [check, call, main] = ["check", "call", "main"].map(|name| subject.place(name));
        shows(&printed, &["stack backtrace", "check", &check, "measure", &call, "main", &main]);
    }
}

#[test]
fn addr2line_names_inlined_calls() {
    let subject = Subject::build(&sample("shapes.c"), Level::O2, &[]);
    let listing = subject.run("objdump", &["--disassemble=area", "program"]);
    let call = listing.lines().find(|line| line.contains("call") && line.contains("<observe>")).unwrap();
    let lines = subject.run("addr2line", &["-i", "-f", "-e", "program", call.split(':').next().unwrap().trim()]);
    shows(&lines, &["scale\n", &subject.place("scale"), "area\n", &subject.place("call")]);
}

#[test]
fn valgrind_names_the_line_of_a_bad_read() {
    for level in LEVELS {
        let subject = Subject::build(&sample("shapes.c"), level, &[]);
        let report = subject.run("valgrind", &["-q", "--log-fd=1", "./program", "stale"]);
        shows(&report, &["Invalid read of size 4", "main (", &subject.place("stale"), "free'd"]);
    }
}

#[test]
fn optimized_code_shows_no_wrong_value() {
    let subject = Subject::build(&sample("optimized.c"), Level::O2, &[]);
    let stops = ["overwritten", "shortened"].map(|name| format!("tbreak {}", subject.place(name)));
    #[rustfmt::skip]
    let session = subject.debug("gdb", &[
        "break stop", "run", "up", "print number", "continue", "up", "print original.of[0]", "delete",
        "watch quotients[3]", "continue", "print pair[1]", "delete",
        &stops[0], "continue", "print left[0]", &stops[1], "continue", "print all[0]", "print all[31]",
        "continue", "backtrace",
    ]);
    for (number, truth) in (1..).zip([5, 5, 423, 1, 0, 0]) {
        let shown = |value: &str| session.contains(&format!("${number} = {value}\n"));
        assert!(shown(&truth.to_string()) || shown("<optimized out>"), "${number} in {session}");
    }
    assert!(session.contains(" in check (") && !session.contains(&subject.place("innocent")), "{session}");
    shows(&subject.run("llvm-dwarfdump-22", &["--name=twice", "program.o"]), &["DW_CC_nocall"]);
}

#[test]
fn unoptimized_jumps_have_lines() {
    let subject = Subject::build(&sample("optimized.c"), Level::O0, &[]);
    shows(&subject.debug("gdb", &[&format!("break {}", subject.place("continue")), "run"]), &["// continue"]);
}

#[test]
fn a_coroutine_shows_its_frame() {
    let subject = Subject::build(&sample("coroutine.cpp"), Level::O0, &["-std=c++20"]);
    let stop = format!("break {}", subject.place("resumed"));
    let session = subject.debug("gdb", &[&stop, "run", "continue", "print total", "print step", "print Task::ratio"]);
    shows(&session, &["$1 = 21", "$2 = 5", "$3 = -3.25"]);
}
