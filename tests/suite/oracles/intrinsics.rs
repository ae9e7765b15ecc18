//! The intrinsics of the target, against the code that LLVM makes of them. These need AVX2, AES and SHA on the host.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use hardie::ir::{Context, Intrinsic, Type};
use hardie::{Level, Options};

use super::run;

const LEGACY: &str = "+sse4.2,+crc32,+aes,+pclmul,+sha";
const WITH_AVX: &str = "+sse4.2,+crc32,+aes,+pclmul,+sha,+avx2,+fma,+f16c,+bmi,+bmi2,+vaes,+vpclmulqdq";

/// What these give is not a function of their arguments. `tests/language/intrinsics.c` has them.
const STATEFUL: &[&str] = &["rdrand", "rdseed", "rdtsc", "xgetbv", "sse.ldmxcsr"];

const DRIVER: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
typedef void test(unsigned char *in, unsigned char *out);
static void compare(const char *name, test *ours, test *theirs) {
  static const unsigned char edges[] = {0, 0, 0, 0xff, 0x80, 0x7f, 1, 0x40};
  for (int round = 0; round < 200; round++) {
    unsigned char in[1 + 5 * 64], out[2][1024];
    for (int i = 0; i < sizeof in; i++) in[i] = round % 4 == 0 ? rand() : edges[rand() % 8];
    if (round % 4 == 1) memset(in + 66, 0, 7), in[65] = rand() % 70;
    if (round % 8 == 2) memcpy(in + 65, in + 1, 64);
    for (int i = 0; i < 1024; i++) out[0][i] = out[1][i] = rand();
    ours(in + 1, out[0]), theirs(in + 1, out[1]);
    if (memcmp(out[0], out[1], 1024)) return (void)printf("%s differs\n", name);
  }
}
#define COMPARE(name, n) test ours##n, theirs##n; compare(name, ours##n, theirs##n);
"#;

/// The body of a function that applies `intrinsic` to arguments from `%in`, and stores the result at `%out`.
fn body(intrinsic: Intrinsic, variant: u32) -> String {
    let (context, name, mut text, mut arguments) = (Context::default(), intrinsic.name(), String::new(), Vec::new());
    for (param, index) in intrinsic.params().iter().zip(0..) {
        let ty = param.ty;
        _ = writeln!(text, "%at{index} = getelementptr i8, ptr %in, i64 {}", 64 * index);
        _ = writeln!(text, "%loaded{index} = load {ty:?}, ptr %at{index}, align 1");
        let immediate = [1, 4, 0x96, 0xca][variant as usize];
        let argument = match ty {
            _ if param.is_immediate && name.contains("gather") => (1 << variant).to_string(),
            _ if param.is_immediate && (name.contains(".cmp.") || name.contains("ps2ph")) => {
                (immediate & 7).to_string()
            }
            _ if param.is_immediate && name.contains("round") => (immediate & 15).to_string(),
            _ if param.is_immediate => immediate.to_string(),
            Type::PTR => "%middle".into(),
            _ if name.contains("gather") && index == 2 => {
                _ = writeln!(
                    text,
                    "%near = ashr {ty:?} %loaded2, splat ({:?} {})",
                    ty.element(),
                    ty.element().bits() - 5
                );
                "%near".into()
            }
            Type::I32 if index == 1 && variant > 1 => (11 * variant).to_string(),
            Type::I8 if index == 0 && variant > 1 => (variant - 2).to_string(),
            _ => format!("%loaded{index}"),
        };
        arguments.push(format!("{ty:?} {argument}"));
    }
    let result = intrinsic.result(&context);
    let call = format!("call {} @{}({})", context.show(result), intrinsic.full_name(), arguments.join(", "));
    let finish = match result {
        Type::VOID => call,
        _ => format!("%r = {call}\nstore {} %r, ptr %out, align 1", context.show(result)),
    };
    format!("%middle = getelementptr i8, ptr %out, i64 512\n{text}{finish}")
}

/// The host lacks AVX-512, so LLVM gets the meaning of such an intrinsic in other words.
fn without_avx512(intrinsic: Intrinsic, variant: u32) -> String {
    if let Some(half) = intrinsic.recipe().split('"').nth(1) {
        let half = body(Intrinsic::named(half.as_bytes()).unwrap(), variant);
        let upper = half.replace('%', "%upper.");
        return format!(
            "%upper.in = getelementptr i8, ptr %in, i64 32\n%upper.out = getelementptr i8, ptr %out, i64 32\n{half}\n{upper}"
        );
    }
    let whole = body(intrinsic, variant);
    if intrinsic.recipe() != "TruthTable" {
        return whole;
    }
    let (ty, table) = (intrinsic.params()[0].ty, [1, 4, 0x96, 0xca][variant as usize]);
    let (mut text, mut sum) = (whole[..whole.find("%r = ").unwrap()].to_string(), "zeroinitializer".to_string());
    for row in (0..8).filter(|row| table >> row & 1 == 1) {
        for input in 0..3 {
            _ = writeln!(
                text,
                "%is{row}{input} = xor {ty:?} %loaded{input}, splat ({:?} {})",
                ty.element(),
                (row >> (2 - input) & 1) - 1
            );
        }
        _ = writeln!(text, "%two{row} = and {ty:?} %is{row}0, %is{row}1\n%all{row} = and {ty:?} %two{row}, %is{row}2");
        _ = writeln!(text, "%sum{row} = or {ty:?} %all{row}, {sum}");
        sum = format!("%sum{row}");
    }
    format!("{text}store {ty:?} {sum}, ptr %out, align 1")
}

fn link_and_run(folder: &Path, ours: &[u8], level: Level, others: &[&str]) -> String {
    fs::write(folder.join("ours.o"), hardie::compile(ours, &Options::at(level)).unwrap().bytes).unwrap();
    run(folder, "gcc", &[&["ours.o", "-o", "program"], others].concat());
    run(folder, "./program", &[])
}

#[test]
fn each_intrinsic_does_what_it_does_with_llvm() {
    let (mut ours, mut theirs, mut calls) = (String::new(), String::new(), String::new());
    let tested = Intrinsic::all().filter(|own| !STATEFUL.iter().any(|name| own.name().starts_with(name)));
    for (intrinsic, variant) in tested.flat_map(|own| (0..4).map(move |variant| (own, variant))) {
        let (name, number) = (intrinsic.name(), 4 * intrinsic.index() + variant as usize);
        let is_legacy = ["ss", "sha", "aes", "pclmul"].iter().any(|family| name.starts_with(family))
            && intrinsic.params().iter().all(|param| param.ty.bits() <= 128);
        let features = if is_legacy && variant % 2 == 0 { LEGACY } else { WITH_AVX };
        let head = format!("{number}(ptr %in, ptr %out) \"target-features\"=\"{features}\"");
        _ = writeln!(ours, "define void @ours{head} {{\n{}\nret void }}", body(intrinsic, variant));
        _ = writeln!(theirs, "define void @theirs{head} {{\n{}\nret void }}", without_avx512(intrinsic, variant));
        _ = writeln!(calls, "COMPARE(\"{name}, variant {variant}\", {number})");
    }
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    fs::write(folder.join("ours.ll"), &ours).unwrap();
    fs::write(folder.join("theirs.ll"), theirs).unwrap();
    fs::write(folder.join("driver.c"), format!("{DRIVER}int main(void) {{\n{calls}puts(\"done\");\n}}")).unwrap();
    run(folder, "llc-22", &["-O0", "-relocation-model=pic", "-filetype=obj", "theirs.ll"]);
    run(folder, "gcc", &["-c", "driver.c"]);
    // What we print, LLVM reads, and we read its bitcode.
    let printed = hardie::compile(ours.as_bytes(), &Options { emit: hardie::Emit::Llvm, ..Options::at(Level::O2) });
    fs::write(folder.join("printed.ll"), printed.unwrap().bytes).unwrap();
    run(folder, "llvm-as-22", &["printed.ll"]);
    for (input, level) in [("ours.ll", Level::O0), ("printed.bc", Level::O2)] {
        let input = fs::read(folder.join(input)).unwrap();
        assert_eq!(link_and_run(folder, &input, level, &["theirs.o", "driver.o"]), "done\n", "at {level:?}");
    }
}

#[test]
fn c_with_intrinsics_prints_what_it_prints_with_clang() {
    let (scratch, source) =
        (tempfile::tempdir().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/language/intrinsics.c"));
    let folder = scratch.path();
    run(folder, "clang-22", &["-O2", source, "-o", "expected"]);
    let expected = run(folder, "./expected", &[]);
    for (front_end, level) in [("-O0", Level::O0), ("-O0", Level::O2), ("-O2", Level::O2)] {
        run(
            folder,
            "clang-22",
            &[front_end, "-Xclang", "-disable-O0-optnone", "-c", "-emit-llvm", source, "-o", "ours.bc"],
        );
        let input = fs::read(folder.join("ours.bc")).unwrap();
        assert_eq!(link_and_run(folder, &input, level, &[]), expected, "from {front_end} at {level:?}");
    }
}
