//! LLVM accepts what we print, and its own compiler agrees with our interpreter on the generator's programs.

use std::fs;

use hardie::check::{self, Behavior};
use hardie_generator::{Program, generate, random_bytes};

use super::run;
use crate::properties::setting;

const PRINT_HASH: &str = "#include <stdio.h>
extern unsigned long hash;
__attribute__((destructor)) static void print(void) { printf(\"0x%016lx\", hash); }";

#[test]
fn llvm_agrees_with_the_interpreter() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, first) = (scratch.path(), setting("HARDIE_SEED", 1) << 32);
    fs::write(folder.join("print.c"), PRINT_HASH).unwrap();
    run(folder, "gcc", &["-c", "print.c"]);
    for seed in (first..).take(setting("HARDIE_CASES", 20) as usize) {
        let Program { module, bodies } = generate(&random_bytes(seed, 1500));
        fs::write(folder.join("program.ll"), check::text(&module, &bodies, |_| true)).unwrap();
        run(folder, "llvm-as-22", &["program.ll"]);
        // Debian 12's libgcc cannot round to `bfloat`, and LLVM gives some `half` operations excess precision.
        let text = fs::read_to_string(folder.join("program.ll")).unwrap();
        if text.contains("bfloat") || text.contains("half") {
            continue;
        }
        run(folder, "llc-22", &["-O1", "-relocation-model=pic", "-filetype=obj", "program.bc"]);
        run(folder, "gcc", &["program.o", "print.o", "-lm", "-latomic", "-lstdc++", "-o", "program"]);
        let expected = Behavior::of(&module, &bodies, u64::MAX).unwrap().variable("hash").unwrap().to_string();
        assert_eq!(run(folder, &folder.join("program").to_string_lossy(), &[]), expected, "seed {seed}");
    }
}
