//! What each construct becomes, from text and bitcode, new and old.

use expect_test::expect_file;
use hardie_ir::{Align, Opcode, x86};
use hardie_reader::Options;

use crate::{EVERYTHING, EVERYTHING_BITCODE, Loaded, load, load_with};

#[test]
fn every_construct_is_translated() {
    expect_file!["../inputs/everything.expected"].assert_eq(&load(EVERYTHING).printed());
}

/// Passes may break ties by the numbers of values and blocks, which printing hides.
fn numbering(loaded: &Loaded) -> Vec<String> {
    let functions = loaded.bodies.iter().flatten();
    let values = functions.flat_map(|function| function.values().map(move |value| (function, value)));
    let describe = |(function, value): (&hardie_ir::Function, _)| {
        let operands: Vec<_> = function.operands(value).collect();
        format!("{value:?} {:?} {:?} {operands:?}", function.block_of(value), function.opcode(value))
    };
    values.map(describe).collect()
}

#[test]
fn text_and_bitcode_agree() {
    let (text, bitcode) = (load(EVERYTHING), load(EVERYTHING_BITCODE));
    assert_eq!(text.printed(), bitcode.printed());
    assert_eq!(numbering(&text), numbering(&bitcode));
}

#[test]
fn bitcode_may_be_wrapped_and_padded() {
    let header = [0x0b17_c0de, 0, 20, EVERYTHING_BITCODE.len() as u32, 0].map(u32::to_le_bytes).concat();
    let expected = load(EVERYTHING_BITCODE).printed();
    assert_eq!(load([&header, EVERYTHING_BITCODE, &[0; 12]].concat()).printed(), expected);
    assert_eq!(load([EVERYTHING_BITCODE, b"\n"].concat()).printed(), expected);
}

#[test]
fn older_versions_run() {
    assert_eq!(load(include_bytes!("../inputs/old-14.ll")).call("answer", &[]), 42);
    assert_eq!(load(include_bytes!("../inputs/old-15.bc")).call("answer", &[]), 42);
}

#[test]
fn old_constant_expressions_become_instructions() {
    let loaded = load(
        "@x = global i8 0, align 16
        define i8 @f() {
          ret i8 select (i1 icmp eq (i64 urem (i64 ptrtoint (i8* @x to i64), i64 16), i64 0), i8 7, i8 zext (i1 true to i8))
        }",
    );
    assert_eq!(loaded.call("f", &[]), 7);
}

#[test]
fn the_style_of_llvmlite_runs() {
    let loaded = load(
        r#"target triple = "unknown-unknown-unknown"
        target datalayout = ""
        define i64 @"twice"(i64 %".1")
        {
        "entry":
          %".3" = alloca {i64, i8*}
          %".4" = bitcast {i64, i8*}* %".3" to i64*
          store i64 %".1", i64* %".4"
          call void @"llvm.donothing"()
          br label %"B0.endif"
        "B0.endif":
          %".6" = load i64, i64* %".4"
          %".7" = add i64 %.6, %"\2E6"
          ret i64 %".7"
        }"#,
    );
    assert_eq!(loaded.call("twice", &[21]), 42);
}

#[test]
fn the_data_layout_decides_how_wide_integers_align() {
    let layout = |layout: &str| {
        let loaded =
            load(format!("target datalayout = \"{layout}\" @pair = global {{ i8, i128 }} zeroinitializer, align 1"));
        let pair = &loaded.module.globals[loaded.global("pair")];
        (pair.variable().unwrap().size, pair.align)
    };
    assert_eq!(layout("e-m:e-i64:64-f80:128-n8:16:32:64-S128"), (24, Align::ONE));
    assert_eq!(layout("e-m:e-i64:64-i128:128-f80:128"), (32, Align::ONE));
    assert_eq!(layout(""), (32, Align::ONE));
}

#[test]
fn options_set_the_target() {
    let text = r#"target triple = "aarch64-linux-gnu"
        declare void @plain()
        declare void @own() "target-cpu"="x86-64" "target-features"="+popcnt,+bmi""#;
    let [triple, cpu, features] = ["x86_64-linux-musl", "haswell", "+aes,-bmi"].map(|text| Some(text.into()));
    let loaded = load_with(text.as_bytes(), &Options { triple, cpu, features }).unwrap();
    let has = |name| {
        let features = loaded.module.globals[loaded.global(name)].function().unwrap().features;
        [x86::AVX2, x86::POPCNT, x86::AES, x86::BMI].map(|feature| features.includes(feature))
    };
    assert_eq!(has("plain"), [true, true, true, false]);
    assert_eq!(has("own"), [false, true, true, false]);
}

#[test]
fn a_verbatim_name_is_the_same_symbol() {
    let loaded = load(
        r#"declare i8 @"\01seven"()
        define i8 @seven() { ret i8 7 }
        define i8 @"\01caller"() { %1 = call i8 @"\01seven"() ret i8 %1 }"#,
    );
    assert_eq!((loaded.module.globals.len(), loaded.call("caller", &[])), (2, 7));
}

#[test]
fn lifetime_markers_stay_only_if_all_are_understood() {
    let markers = |start: &str| {
        let loaded = load(format!(
            "define void @f(i1 %c) {{
              %a = alloca i64
              %b = select i1 %c, ptr %a, ptr %a
              call void @llvm.lifetime.start.p0({start})
              call void @llvm.lifetime.end.p0(i64 -1, ptr %a)
              ret void
            }}"
        ));
        let body = loaded.bodies[loaded.global("f")].as_ref().unwrap();
        body.values().filter(|&value| matches!(body.opcode(value), Opcode::LifetimeStart | Opcode::LifetimeEnd)).count()
    };
    assert_eq!(["i64 8, ptr %a", "i64 4, ptr %a", "i64 8, ptr %b"].map(markers), [2, 0, 0]);
}

#[test]
fn a_record_outlives_the_comdat_that_tied_it_to_its_counter() {
    let loaded = load(
        "$counter = comdat nodeduplicate\n@counter = private global i64 0, comdat
         @record = private global ptr @counter, section \"records\", comdat($counter)",
    );
    let retained = ["counter", "record"].map(|name| loaded.module.globals[loaded.global(name)].retained);
    assert_eq!(retained, [false, true]);
}
