//! `loops`: exact and sampled counts.

use super::{LINK_SHARED, assert_profile, built, profile, sandbox};
use crate::sandbox::assert_contains;

#[test]
fn no_count_is_lost_between_threads_or_at_exit() {
    for options in ["--instrument=loops -O0", "--instrument=loops", "--instrument=loops:sampled"] {
        let sandbox = built(options);
        let run = |mode| sandbox.run(&format!("HARDIE_LOOPS_RATE=1 ./a.out {mode}"));
        assert_profile(&run("threads 50000"), &[("sum", 200_000, 2_000_000), ("skip", 200_000, 1_000_000)]);
        assert_profile(&run("exit"), &[("repeat", 1, 3)]);
    }
}

#[test]
fn a_known_trip_count_is_added_before_the_loop() {
    let text = sandbox().run("hardie count.ll --instrument=loops --passes=none --emit=llvm");
    let early_additions = |name: &str| {
        let (_, body) = text.split_once(&format!("@{name}(")).unwrap();
        body.split_once(" = phi ").unwrap().0.matches("atomicrmw add").count()
    };
    assert_eq!([early_additions("sum"), early_additions("skip")], [2, 1], "{text}");
}

#[test]
fn the_copy_of_a_loop_keeps_its_intrinsics() {
    let text = sandbox().run("hardie pause.ll --instrument=loops:sampled --passes=none --emit=llvm");
    assert_eq!(text.matches("call void @llvm.x86.sse2.pause()").count(), 2, "{text}");
}

/// Each count has a standard deviation of about 1%.
#[test]
fn samples_estimate_the_counts() {
    let sandbox = built("--instrument=loops:sampled");
    let printed = sandbox.run("HARDIE_LOOPS_RATE=40 ./a.out threads 100000");
    assert_contains(&printed, "(estimated from 1 entry in 40)");
    for (name, length) in [("sum", 10), ("skip", 5)] {
        let [entries, iterations] = profile(&printed)[&format!("count.c: {name}, loop 1")];
        assert!(entries.abs_diff(400_000) < 32_000 && iterations == length * entries, "{printed}");
    }
    assert_contains(&sandbox.run("./a.out threads 100000"), "(estimated from 1 entry in 1000)");
    assert_profile(&sandbox.run("HARDIE_LOOPS_RATE=1000000000 ./a.out threads 1"), &[]);
    for rate in ["0", "-1", "ten", "5x", ""] {
        assert_contains(&sandbox.run(&format!("HARDIE_LOOPS_RATE={rate} ./a.out once")), "is not a number from 1 to");
    }
}

#[test]
fn each_process_and_library_appends_its_own_profile() {
    let sandbox = built("--instrument=loops");
    let printed = sandbox.run("HARDIE_LOOPS_FILE='a%s b' ./a.out fork; cat 'a%s b'");
    assert_profile(&printed, &[("sum", 1, 1), ("skip", 1, 1)]);
    assert_eq!(printed.lines().count(), 4, "{printed}");

    let printed = sandbox.run(&format!("{LINK_SHARED}; HARDIE_LOOPS_FILE=absent/file ./a.out modules"));
    assert_contains(&printed, "hardie: cannot write `absent/file`: No such file");
    assert_profile(&printed, &[("repeat", 1, 2)]);
}

#[test]
fn a_child_counts_the_loop_that_it_was_born_in() {
    let sandbox = sandbox();
    sandbox.write(
        "split.c",
        "#include <sys/wait.h>\n#include <unistd.h>\nvoid repeat(void (*)(void), long);\n\
         static void split(void) { static int calls; if (!calls++ && fork()) { wait(0); _exit(0); } }\n\
         int main(void) { repeat(split, 5); }",
    );
    let printed = sandbox.run("hardie --instrument=loops repeat.ll; cc split.c repeat.o; ./a.out");
    assert_profile(&printed, &[("repeat", 0, 4)]);
}
