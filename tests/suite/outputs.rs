//! Writing that goes wrong: a full disk, a kill and a closed pipe leave nothing broken behind.

use std::os::unix::process::ExitStatusExt;

use crate::sandbox::{Sandbox, assert_contains};

/// Its object is larger than a pipe's buffer.
const LARGE: &str = "@x = global { i8, [2000000 x i8] } { i8 1, [2000000 x i8] zeroinitializer }";
/// The kernel lets a file grow to some kilobytes, and then sends `SIGXFSZ` or else fails the write.
const SMALL_FILES: &str = "ulimit -c 0; ulimit -f 16";

fn assert_untouched(sandbox: &Sandbox) {
    assert_eq!(sandbox.run("ls -A"), "in.ll\nolder.o\n");
    assert_eq!(sandbox.read("older.o"), b"older");
}

#[test]
fn a_write_that_fails_halfway_leaves_nothing() {
    let sandbox = Sandbox::new(&[("in.ll", LARGE), ("older.o", "older")]);
    for name in ["older.o", "new.o"] {
        let printed = sandbox.run(&format!("{SMALL_FILES}; trap '' XFSZ; hardie in.ll -o {name} || echo status $?"));
        assert_contains(&printed, "status 1\n");
        assert_contains(&printed, &format!("cannot write `{name}`"));
        assert_untouched(&sandbox);
    }
}

#[test]
fn a_kill_halfway_through_the_write_leaves_nothing() {
    let sandbox = Sandbox::new(&[("in.ll", LARGE), ("older.o", "older")]);
    for name in ["older.o", "new.o"] {
        let status = sandbox.command(&format!("{SMALL_FILES}; exec hardie in.ll -o {name}")).status().unwrap();
        assert_eq!(status.signal(), Some(libc::SIGXFSZ));
        assert_untouched(&sandbox);
    }
}

#[test]
fn a_closed_pipe_and_a_full_device_are_reported() {
    let sandbox = Sandbox::new(&[("in.ll", LARGE)]);
    for command in ["in.ll -o -", "in.ll -o /dev/stdout", "in.ll --emit=asm -o - >/dev/full", "man >/dev/full"] {
        let printed = sandbox.run(&format!("(hardie {command} || echo status $? >&2) | head -c 1 >/dev/null"));
        assert!(
            printed.starts_with("error: cannot write") && printed.ends_with("\nstatus 1\n"),
            "{command}: {printed}"
        );
    }
}

#[test]
fn an_output_gets_the_usual_permissions_and_replaces_an_older_one() {
    let sandbox = Sandbox::new(&[("in.ll", LARGE), ("older.o", "older")]);
    let script = "umask 027; hardie in.ll; hardie in.ll -o older.o; cmp in.o older.o; stat -c %a in.o older.o; ls -A";
    assert_eq!(sandbox.run(script), "640\n640\nin.ll\nin.o\nolder.o\n");
}
