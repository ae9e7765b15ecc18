//! What must hold of debug information and unwind tables as a whole.

use std::fs;

use hardie::Emit;

use super::{LEVELS, Subject, sample};

const SAMPLES: [&str; 3] = ["shapes.c", "classes.cpp", "enums.rs"];

#[test]
fn text_and_bitcode_agree_and_debug_information_changes_no_code() {
    for (name, level) in SAMPLES.into_iter().flat_map(|name| LEVELS.map(|level| (name, level))) {
        let subject = Subject::translate(&sample(name), level, &[]);
        subject.run("llvm-dis-22", &["program.bc"]);
        subject.run("opt-22", &["--strip-debug", "program.bc", "-o", "bare.bc"]);
        let described = subject.compile("program.bc", Emit::Object, "program.o");
        assert!(described == subject.compile("program.ll", Emit::Object, "text.o"), "{name} at {level:?}");
        subject.compile("bare.bc", Emit::Object, "bare.o");
        let code = |object| subject.run("objdump", &["-dr", object]).split_once("Disassembly").unwrap().1.to_string();
        assert!(code("program.o") == code("bare.o"), "{name} at {level:?}");
    }
}

#[test]
fn llvm_accepts_what_we_print_and_we_read_what_it_optimizes() {
    for (name, level) in SAMPLES.into_iter().flat_map(|name| LEVELS.map(|level| (name, level))) {
        let subject = Subject::translate(&sample(name), level, &[]);
        subject.compile("program.bc", Emit::Llvm, "printed.ll");
        // LLVM drops invalid debug information with only a warning.
        subject.run("opt-22", &["-O1", "printed.ll", "-o", "again.bc"]);
        assert!(subject.run("llvm-dis-22", &["again.bc", "-o", "-"]).contains("#dbg_"), "{name} at {level:?}");
        subject.compile("again.bc", Emit::Object, "again.o");
        subject.run("llvm-dwarfdump-22", &["--verify", "again.o"]);
        assert!(subject.run("llvm-dwarfdump-22", &["again.o"]).contains("DW_TAG_formal_parameter"));
    }
}

#[test]
fn the_calls_that_older_versions_write_for_records_are_read() {
    let subject = Subject::translate(&sample("shapes.c"), LEVELS[0], &[]);
    let source = subject.source.to_str().unwrap();
    for (compiler, form) in [("clang-14", "-S"), ("clang-16", "-c")] {
        subject.run(compiler, &["-g", "-emit-llvm", form, source, "-o", "old"]);
        subject.compile("old", Emit::Object, "program.o");
        subject.link("program.o");
        super::shows(&subject.debug("gdb", &["break scale", "run"]), &["scale (side=8, factor=3)"]);
    }
}

#[test]
fn every_instruction_can_be_unwound() {
    let variants: [&[&str]; 3] =
        [&[], &["-fno-omit-frame-pointer"], &["-fomit-frame-pointer", "-fstack-clash-protection"]];
    for (flags, level) in variants.into_iter().flat_map(|flags| LEVELS.map(|level| (flags, level))) {
        let subject = Subject::translate(&sample("frames.subject.c"), level, flags);
        fs::copy(sample("frames.c"), subject.scratch.path().join("frames.c")).unwrap();
        for (emit, output) in [(Emit::Object, "subject.o"), (Emit::Assembly, "subject.s")] {
            subject.compile("program.bc", emit, output);
            subject.run("gcc", &["frames.c", output, "-o", "program"]);
            let steps: u32 = subject.run("./program", &[]).trim().parse().unwrap();
            assert!(steps > 400, "only {steps} instructions were unwound");
        }
    }
}
