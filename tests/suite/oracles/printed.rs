//! LLVM accepts what we print, and its own compiler agrees with our interpreter on the generator's programs.

use std::fs;
use std::process::Command;

use hardie::check::{self, Behavior};
use hardie_generator::{Program, generate, random_bytes};

use super::run;
use crate::random::seeds;

const PRINT_HASH: &str = "#include <stdio.h>
extern unsigned long hash;
__attribute__((destructor)) static void print(void) { printf(\"0x%016lx\", hash); }";

#[test]
fn llvm_agrees_with_the_interpreter() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    fs::write(folder.join("print.c"), PRINT_HASH).unwrap();
    run(folder, "gcc", &["-c", "print.c"]);
    let (cases, mut unbuilt) = (Vec::from_iter(seeds(20)), Vec::new());
    for &seed in &cases {
        let Program { module, bodies } = generate(&random_bytes(seed, 1500));
        fs::write(folder.join("program.ll"), check::text(&module, &bodies, |_| true)).unwrap();
        run(folder, "llvm-as-22", &["program.ll"]);
        // On some rare types llc crashes, or calls helpers that Debian 12's libgcc lacks.
        let succeeds = |program, words: &[&str]| {
            Command::new(program).args(words).current_dir(folder).output().unwrap().status.success()
        };
        if !succeeds("llc-22", &["-O1", "-relocation-model=pic", "-filetype=obj", "program.bc"])
            || !succeeds("gcc", &["program.o", "print.o", "-lm", "-latomic", "-lstdc++", "-o", "program"])
        {
            unbuilt.push(seed);
            continue;
        }
        let expected = Behavior::of(&module, &bodies, u64::MAX).unwrap().variable("hash").unwrap().to_string();
        assert_eq!(run(folder, "./program", &[]), expected, "seed {seed}");
    }
    eprintln!("LLVM could not build the programs of the seeds {unbuilt:?}");
    assert!(4 * unbuilt.len() <= cases.len(), "too few programs were compared");
}

#[test]
fn alias_scopes_survive_llvms_bitcode() {
    let scratch = tempfile::tempdir().unwrap();
    let print = |input: &[u8], passes| {
        let mut options = hardie::Options { emit: hardie::Emit::Llvm, ..Default::default() };
        options.optimizer.passes = hardie::Pass::parse_list(passes).ok();
        String::from_utf8(hardie::compile(input, &options).unwrap().bytes).unwrap()
    };
    let text = print(include_bytes!("../../ir/opt/scopes.ll"), "inline,scopes");
    assert!(text.contains("!alias.scope") && text.contains("!noalias") && text.contains("scope.decl"));
    fs::write(scratch.path().join("scopes.ll"), &text).unwrap();
    run(scratch.path(), "llvm-as-22", &["scopes.ll"]);
    let bitcode = fs::read(scratch.path().join("scopes.bc")).unwrap();
    let code = |text: &str| text[text.find("target triple").unwrap()..].to_string();
    assert_eq!(code(&print(&bitcode, "none")), code(&text));
}
