//! `trace` and `hardie replay`.

use std::ops::ControlFlow;

use expect_test::expect_file;
use hardie::instrument::Program;
use hardie::instrument::trace::{Log, Replay, Step};

use super::{LINK_SHARED, built, sandbox};
use crate::random::hold;
use crate::sandbox::assert_contains;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/profiling");
const REPLAY: &str = "hardie replay hardie.trace count.ll repeat.ll";

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(format!("{FOLDER}/{name}")).unwrap()
}

/// The instructions of each thread in a log of `version1.ll`, and whether it ends early.
fn instructions(log: &[u8]) -> Result<(Vec<Vec<String>>, bool), hardie::Error> {
    let (text, log) = (stored("version1.ll"), Log::new(log)?);
    let (mut module, bodies) = hardie::read(&text, &Default::default())?;
    let (mut replay, mut threads) = (Replay::default(), Vec::<Vec<String>>::new());
    replay.add(Program::read(&mut module, &bodies, &Default::default())?, &log.modules());
    replay.walk(&log, &mut |step| {
        match step {
            Step::Thread { .. } => threads.push(Vec::new()),
            Step::Instruction(_, value, logged) => threads.last_mut().unwrap().push(format!("{value:?} {logged:?}")),
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    Ok((threads, log.early_end.is_some()))
}

#[test]
fn a_stored_log_of_version_1_is_replayed() {
    let path = sandbox().run("hardie replay version1.trace version1.ll");
    expect_file![format!("{FOLDER}/version1.txt")].assert_eq(&path);
}

#[test]
fn the_addresses_are_the_programs() {
    let sandbox = built("--instrument=trace");
    let printed = sandbox.run("./a.out once");
    let path = sandbox.run("hardie replay hardie.trace count.ll");
    let loaded: Vec<&str> = path.lines().filter_map(|line| Some(line.split_once("  load ")?.1)).collect();
    assert_eq!(loaded.join(" "), printed.trim_end());
}

#[test]
fn each_thread_has_its_own_path() {
    let sandbox = built("--instrument=trace:branches");
    let path = sandbox.run("./a.out threads 3000; hardie replay hardie.trace count.ll");
    let threads: Vec<&str> = path.split("thread ").skip(1).map(|part| part.split_once('\n').unwrap().1).collect();
    assert_eq!(threads.len(), 4);
    assert!(threads.iter().all(|&own| own == threads[0]));
    assert_eq!(threads[0].matches("branch true").count(), 3000 * 11);
    let size = std::fs::metadata(sandbox.path("hardie.trace")).unwrap().len();
    assert!(size < 4 * 3000 * 50, "20 events a round take {size} bytes in all");
}

#[test]
fn one_log_holds_all_modules() {
    let sandbox = built("--instrument=trace:branches");
    let calls = |path: &str| path.lines().filter(|line| !line.contains("block")).collect::<Vec<_>>().join("|");

    let merged = "hardie --instrument=trace count.ll repeat.ll -o both.o; cc driver.o both.o -pthread";
    for (build, option) in [("true", ""), (LINK_SHARED, ""), (merged, "--link")] {
        let path = sandbox.run(&format!("{build}; ./a.out modules; {REPLAY} {option}"));
        assert_eq!(calls(&path), "thread 1|repeat|  tick|    open|  tick|    open", "{build}");
    }
    let path = sandbox.run(&format!("{LINK_SHARED}; ./a.out modules; hardie replay hardie.trace repeat.ll"));
    assert_eq!(calls(&path), "thread 1|repeat|  (another module)|  (another module)");
    assert_contains(&sandbox.run(&format!("{REPLAY} version1.ll")), "the log has nothing of `version1.ll`");
}

#[test]
fn forks_signals_and_exits_are_followed() {
    let sandbox = built("--instrument=trace:branches");
    assert_contains(&sandbox.run(&format!("./a.out fork; {REPLAY}")), "thread 2, after a fork\nskip\n");
    assert_contains(&sandbox.run(&format!("./a.out exit; {REPLAY}")), "the thread ends at a depth of 1\n");
    let path = sandbox.run("./a.out signals; hardie replay hardie.trace count.ll");
    assert!(path.matches("\nsum\n").count() == path.matches("\nskip\n").count() && !path.contains("depth"));
}

#[test]
fn an_early_end_is_reported_after_the_path() {
    let sandbox = built("--instrument=trace");
    for (script, last, reason) in [
        ("./a.out die || true", "  call 0x", "the program crashed, was killed"),
        ("HARDIE_TRACE_LIMIT=1 ./a.out threads 20000", "  load 0x", "the program reached HARDIE_TRACE_LIMIT"),
        ("./a.out descriptors", "  load 0x", "the program reached HARDIE_TRACE_LIMIT, or could not go on writing"),
        ("./a.out threads 10; truncate -s 300 hardie.trace", "  load 0x", "the file is cut short"),
    ] {
        sandbox.run(script);
        let printed = sandbox.fail(REPLAY);
        assert_contains(&printed, last);
        assert_contains(&printed, &format!("the log ends early: {reason}"));
    }
}

#[test]
fn a_program_runs_on_without_its_log() {
    let sandbox = built("--instrument=trace");
    let printed = sandbox.run("HARDIE_TRACE_FILE=absent/file ./a.out threads 10");
    assert_eq!(printed, "hardie: cannot write the trace to `absent/file`: No such file or directory\n");
    // Neither a log that is in use nor a closed standard output may cost any data.
    sandbox.run("echo held > hardie.trace; flock hardie.trace ./a.out once >&-; grep -qx held hardie.trace");
    assert_contains(&sandbox.run("hardie replay hardie.trace.*-1 count.ll"), "return");
}

#[test]
fn a_log_of_another_module_is_refused() {
    let sandbox = sandbox();
    for change in ["s/%next, 3/%next, 4/", "s/i32 7, label/i32 8, label/", "s/@escape/@flee/", "s/icmp ult/icmp ne/"] {
        let printed = sandbox.fail(&format!("sed '{change}' version1.ll | hardie replay version1.trace -"));
        assert_contains(&printed, "the log belongs to another module");
    }
    assert_contains(&sandbox.run("sed 's/line: 2/line: 9/' version1.ll | hardie replay version1.trace -"), "kinds.c:9");
}

#[test]
fn damage_is_named() {
    let sandbox = sandbox();
    for (offset, byte, message) in [
        (0, b'X', "not a log"),
        (8, 2, "format version 2, but this hardie reads 1"),
        (64, 1, "impossible size"),
        (68, 0, "no size or no thread"),
        (77, 4, "lacks its second half"),
        (87, 0xf8, "damaged"),
        (300, 1, "bytes that are no event"),
    ] {
        let mut log = stored("version1.trace");
        log[offset] = byte;
        sandbox.write("bad", log);
        assert_contains(&sandbox.fail("hardie replay bad version1.ll"), message);
    }
    assert_contains(&sandbox.fail(": > empty; hardie replay empty version1.ll"), "not a log");
}

#[test]
fn every_part_of_a_log_gives_a_part_of_the_path() {
    let log = stored("version1.trace");
    let (whole, ends_early) = instructions(&log).unwrap();
    assert!(!ends_early && whole.len() == 2);
    for length in 64..log.len() {
        let (threads, ends_early) = instructions(&log[..length]).unwrap();
        assert!(ends_early && threads.iter().zip(&whole).all(|(part, whole)| whole.starts_with(part)), "{length}");
    }
}

#[test]
fn any_damage_gives_a_path_or_an_error() {
    let whole = stored("version1.trace");
    hold(2000, move |bytes| {
        let mut log = whole.clone();
        for change in bytes[1..].chunks(3).take(usize::from(bytes[0] % 4) + 1) {
            // Each chunk has its events near its start.
            log[usize::from(change[0] % 128) + 256 * usize::from(change[1] % 2) + 8] = change[2];
        }
        if let Err(error) = instructions(&log) {
            assert!(error.message().starts_with("the log "), "{error}");
        }
    });
}
