//! The interpreter's C library prints what glibc prints.

use super::run;

#[test]
fn the_interpreted_library_is_like_glibc() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, source) = (scratch.path(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interpreter/library.c"));
    run(folder, "gcc", &["-fno-builtin", source, "-lm", "-o", "native"]);
    run(folder, "clang-22", &["-fno-builtin", "-S", "-emit-llvm", source, "-o", "library.ll"]);
    let native = run(folder, "./native", &["word"]);
    let interpreted = run(folder, env!("CARGO_BIN_EXE_hardie"), &["run", "--interpret", "library.ll", "word"]);
    native.lines().zip(interpreted.lines()).for_each(|(native, interpreted)| assert_eq!(interpreted, native));
    assert_eq!(interpreted, native);
}
