//! What has no opcode of its own is run in the interpreter, and compared with Rust's own arithmetic.

use std::num::FpCategory;

use crate::{Loaded, load};

/// A function `@f` whose last value, `%r`, is its result.
fn function(result: &str, parameters: &str, code: &str) -> Loaded {
    load(format!("define {result} @f({parameters}) {{ {code} ret {result} %r }}"))
}

fn floats() -> impl Iterator<Item = f32> + Clone {
    let edges = [0.0, 1e-45, 1e-39, f32::MIN_POSITIVE, 0.5, 1.0, 2.75, 127.5, 128.0, 255.9, 256.0, 3e9, 1e19, f32::MAX];
    edges.into_iter().chain([f32::INFINITY, f32::NAN, f32::from_bits(0x7f80_0001)]).flat_map(|number| [number, -number])
}

fn bits(number: f32) -> u128 {
    number.to_bits().into()
}

/// Equal to the bit, or both NaN.
fn is_same(found: u128, expected: f32) -> bool {
    found == bits(expected) || (expected.is_nan() && f32::from_bits(found as u32).is_nan())
}

#[test]
fn classes_of_floats() {
    let class = |number: f32| match (number.classify(), number.is_sign_negative()) {
        (FpCategory::Nan, _) => number.to_bits() >> 22 & 1,
        (category, is_negative) => {
            let order = [FpCategory::Zero, FpCategory::Subnormal, FpCategory::Normal, FpCategory::Infinite];
            let rank = order.iter().position(|&known| known == category).unwrap() as u32;
            if is_negative { 5 - rank } else { 6 + rank }
        }
    };
    for classes in 0..1024 {
        let test = function("i1", "float %x", &format!("%r = call i1 @llvm.is.fpclass.f32(float %x, i32 {classes})"));
        for number in floats() {
            assert_eq!(test.call("f", &[bits(number)]), classes >> class(number) & 1, "{number} in {classes}");
        }
    }
}

#[test]
fn classes_of_the_other_formats() {
    // The least subnormal, the least normal, infinity, and a quiet NaN.
    let formats: [(&str, [u128; 4]); 3] = [
        ("half", [1, 0x400, 0x7c00, 0x7e00]),
        ("x86_fp80", [1, 3 << 63, 0xffff << 63, 0x1ffff << 62]),
        ("fp128", [1, 1 << 112, 0x7fff << 112, 0xffff << 111]),
    ];
    for (ty, samples) in formats {
        for (index, class) in [128, 256, 512, 2].into_iter().enumerate() {
            let test =
                function("i1", &format!("{ty} %x"), &format!("%r = call i1 @llvm.is.fpclass({ty} %x, i32 {class})"));
            assert_eq!(samples.map(|sample| test.call("f", &[sample])), [0, 1, 2, 3].map(|at| u128::from(at == index)));
        }
    }
}

#[test]
fn saturating_conversions() {
    let check = |name: &str, ty: &str, expected: fn(f32) -> u128| {
        let convert = function(ty, "float %x", &format!("%r = call {ty} @llvm.{name}.sat.{ty}.f32(float %x)"));
        floats().for_each(|number| {
            assert_eq!(convert.call("f", &[bits(number)]), expected(number), "{name} {ty} {number}")
        });
    };
    check("fptosi", "i8", |number| (number as i8 as u8).into());
    check("fptoui", "i8", |number| (number as u8).into());
    check("fptosi", "i64", |number| (number as i64 as u64).into());
    check("fptoui", "i128", |number| number as u128);
}

#[test]
fn extremes() {
    for (name, is_maximum, avoids_nan) in
        [("minimum", false, false), ("maximum", true, false), ("minimumnum", false, true), ("maximumnum", true, true)]
    {
        let extreme =
            function("float", "float %a, float %b", &format!("%r = call float @llvm.{name}.f32(float %a, float %b)"));
        for (left, right) in floats().flat_map(|left| floats().map(move |right| (left, right))) {
            let takes_left = match (left.is_nan(), right.is_nan()) {
                (false, false) => left.total_cmp(&right).is_gt() == is_maximum,
                (is_nan, _) => is_nan != avoids_nan,
            };
            let found = extreme.call("f", &[bits(left), bits(right)]);
            assert!(is_same(found, if takes_left { left } else { right }), "{name} {left} {right}");
        }
    }
}

#[test]
fn floats_are_taken_apart() {
    let modf = function("{ float, float }", "float %x", "%r = call { float, float } @llvm.modf.f32(float %x)");
    let frexp = function("{ float, i32 }", "float %x", "%r = call { float, i32 } @llvm.frexp.f32.i32(float %x)");
    let halves = |pair: u128| (pair & 0xffff_ffff, pair >> 32);
    for number in floats() {
        let (fraction, whole) = halves(modf.call("f", &[bits(number)]));
        let expected = if number.is_infinite() { 0.0 } else { number.fract() }.copysign(number);
        assert!(is_same(fraction, expected) && is_same(whole, number.trunc()), "{number}");

        let (fraction, exponent) = halves(frexp.call("f", &[bits(number)]));
        let is_ordinary = number.is_finite() && number != 0.0;
        let expected = if is_ordinary { f64::from(number).abs().log2().floor() as i32 + 1 } else { 0 };
        assert_eq!(exponent as i32, expected, "{number}");
        assert!(is_same(fraction, (f64::from(number) / 2f64.powi(expected)) as f32), "{number}");
    }
}

#[test]
fn operations_on_bytes() {
    let check = |name: &str, counts: &[u8], expected: fn(u8, u8) -> u8| {
        let operation = function("i8", "i8 %a, i8 %b", &format!("%r = call i8 @llvm.{name}.i8(i8 %a, i8 %b)"));
        for (left, &right) in (0..=255).flat_map(|left| counts.iter().map(move |right| (left, right))) {
            assert_eq!(
                operation.call("f", &[left.into(), right.into()]),
                expected(left, right).into(),
                "{name} {left} {right}"
            );
        }
    };
    check("ucmp", &[0, 127, 128], |left, right| left.cmp(&right) as u8);
    check("scmp", &[0, 127, 128], |left, right| (left as i8).cmp(&(right as i8)) as u8);
    check("ushl.sat", &[0, 1, 7], |left, count| (u32::from(left) << count).min(255) as u8);
    check("sshl.sat", &[0, 1, 7], |left, count| (i32::from(left as i8) << count).clamp(-128, 127) as u8);
}

#[test]
fn updates_that_become_loops() {
    let cases = [
        ("uinc_wrap", [1, 4, 0, 0]),
        ("udec_wrap", [5, 2, 4, 5]),
        ("usub_cond", [0, 3, 0, 4]),
        ("usub_sat", [0, 0, 0, 4]),
    ];
    for (name, expected) in cases {
        let code = format!(
            "%p = alloca i8 store i8 %x, ptr %p %old = atomicrmw {name} ptr %p, i8 5 seq_cst %new = load i8, ptr %p
            %half = insertvalue [2 x i8] poison, i8 %new, 0 %r = insertvalue [2 x i8] %half, i8 %old, 1"
        );
        let update = function("[2 x i8]", "i8 %x", &code);
        for (old, new) in [0, 3, 5, 9].into_iter().zip(expected) {
            assert_eq!(update.call("f", &[old]), old << 8 | new, "{name} {old}");
        }
    }
}

#[test]
fn reductions() {
    for lanes in [1, 3, 4, 6, 16, 24] {
        let numbers = (0..lanes).map(|lane: u32| lane.wrapping_mul(0x9e37_79b9) | 1);
        let vector = numbers.clone().map(|number| format!("i32 {number}")).collect::<Vec<_>>().join(", ");
        let check = |name: &str, join: fn(u32, u32) -> u32| {
            let code = format!("%r = call i32 @llvm.vector.reduce.{name}.v{lanes}i32(<{lanes} x i32> <{vector}>)");
            assert_eq!(
                function("i32", "", &code).call("f", &[]),
                numbers.clone().reduce(join).unwrap().into(),
                "{code}"
            );
        };
        check("add", u32::wrapping_add);
        check("mul", u32::wrapping_mul);
        check("smin", |left, right| (left as i32).min(right as i32) as u32);
    }
    let on_mask =
        |call: &str, ty| function(ty, "i4 %x", &format!("%m = bitcast i4 %x to <4 x i1> %r = call {ty} @llvm.{call}"));
    let results = |loaded: Loaded| [0, 4, 15].map(|mask| loaded.call("f", &[mask]));
    assert_eq!(results(on_mask("vector.reduce.and.v4i1(<4 x i1> %m)", "i1")), [0, 0, 1]);
    assert_eq!(results(on_mask("vector.reduce.or.v4i1(<4 x i1> %m)", "i1")), [0, 1, 1]);
    assert_eq!(results(on_mask("experimental.cttz.elts.i8.v4i1(<4 x i1> %m, i1 false)", "i8")), [4, 2, 0]);

    // Only from left to right is the 1 absorbed and the 2 kept.
    let sum = "%r = call float @llvm.vector.reduce.fadd.v4f32(float 0.0, <4 x float> <float 1.0e10, float 1.0, float -1.0e10, float 2.0>)";
    assert_eq!(function("float", "", sum).call("f", &[]), bits(2.0));
}

#[test]
fn masked_accesses_touch_only_their_lanes() {
    let run = |code: &str| {
        // Three bytes, so that the last lane, which is off, lies outside the object.
        let start = "%p = alloca [3 x i8] store [3 x i8] c\"\\01\\02\\03\", ptr %p %m = bitcast i4 5 to <4 x i1>
            %v = bitcast i32 u0xddccbbaa to <4 x i8> %all = getelementptr i8, ptr %p, <4 x i8> <i8 2, i8 9, i8 1, i8 9>";
        match code.contains("%v,") {
            true => {
                function("i24", "", &format!("{start} call void @llvm.masked.{code} %r = load i24, ptr %p, align 1"))
            }
            false => function("<4 x i8>", "", &format!("{start} %r = call <4 x i8> @llvm.masked.{code}")),
        }
        .call("f", &[])
    };
    assert_eq!(run("load(ptr %p, <4 x i1> %m, <4 x i8> %v)"), 0xdd03_bb01);
    assert_eq!(run("load(ptr %p, i32 1, <4 x i1> %m, <4 x i8> %v)"), 0xdd03_bb01);
    assert_eq!(run("gather(<4 x ptr> %all, <4 x i1> %m, <4 x i8> %v)"), 0xdd02_bb03);
    assert_eq!(run("expandload(ptr %p, <4 x i1> %m, <4 x i8> %v)"), 0xdd02_bb01);
    assert_eq!(run("store(<4 x i8> %v, ptr %p, <4 x i1> %m)"), 0xcc_02aa);
    assert_eq!(run("scatter(<4 x i8> %v, <4 x ptr> %all, i32 1, <4 x i1> %m)"), 0xaa_cc01);
    assert_eq!(run("compressstore(<4 x i8> %v, ptr %p, <4 x i1> %m)"), 0x03_ccaa);
}

#[test]
fn wide_switches() {
    let code = "switch i128 %x, label %d [i128 1, label %a i128 -1, label %b i128 18446744073709551615, label %a]
        a: br label %d b: br label %d d: %r = phi i8 [0, %0], [1, %a], [2, %b]";
    let switch = function("i8", "i128 %x", code);
    assert_eq!(
        [0, 1, u128::MAX, u64::MAX.into(), 1 << 64 | 1].map(|value| switch.call("f", &[value])),
        [0, 1, 2, 1, 0]
    );
}

#[test]
fn indirect_branches_share_labels() {
    let code =
        "%to = select i1 %second, ptr blockaddress(@f, %b), ptr blockaddress(@f, %a) br i1 %late, label %y, label %x
        x: indirectbr ptr %to, [label %a] y: indirectbr ptr %to, [label %a, label %b]
        a: %from = phi i8 [1, %x], [2, %y] br label %d b: br label %d d: %r = phi i8 [%from, %a], [3, %b]";
    let branch = function("i8", "i1 %late, i1 %second", code);
    assert_eq!([[0, 0], [1, 0], [1, 1]].map(|arguments| branch.call("f", &arguments)), [1, 2, 3]);
}

#[test]
fn variadic_arguments_come_from_registers_and_then_the_stack() {
    let kinds = ["i64", "double", "i128", "x86_fp80"];
    let types = || kinds.into_iter().cycle().take(40).enumerate();
    let conversion = |ty: &str, to_float, to_int| if ty.starts_with('i') { to_int } else { to_float };
    let make = |(index, ty)| format!("%a{index} = {} i8 {index} to {ty}\n", conversion(ty, "uitofp", "zext"));
    let take = |(index, ty)| {
        let back = conversion(ty, "fptoui", "trunc");
        format!("%v{index} = va_arg ptr %copy, {ty} %n{index} = {back} {ty} %v{index} to i8 %e{index} = icmp eq i8 %n{index}, {index}
            %ok{} = and i1 %ok{index}, %e{index}\n", index + 1)
    };
    let arguments: Vec<_> = types().map(|(index, ty)| format!("{ty} %a{index}")).collect();
    let loaded = load(format!(
        "define i1 @f() {{ {} %r = call i1 (...) @g({}) ret i1 %r }}
        define i1 @g(...) {{
          %list = alloca [3 x i64] %copy = alloca [3 x i64] %ok0 = freeze i1 true
          call void @llvm.va_start(ptr %list) call void @llvm.va_copy(ptr %copy, ptr %list) call void @llvm.va_end(ptr %list)
          {} ret i1 %ok40
        }}",
        types().map(make).collect::<String>(),
        arguments.join(", "),
        types().map(take).collect::<String>(),
    ));
    assert_eq!(loaded.call("f", &[]), 1);
}

#[test]
fn relative_tables() {
    let loaded = load(
        "@seven = constant i8 7
        @table = constant [2 x i32] [i32 0, i32 trunc (i64 sub (i64 ptrtoint (ptr @seven to i64), i64 ptrtoint (ptr @table to i64)) to i32)]
        define i1 @f() { %p = call ptr @llvm.load.relative.i32(ptr @table, i32 4) %r = icmp eq ptr %p, @seven ret i1 %r }",
    );
    assert_eq!(loaded.call("f", &[]), 1);
}
