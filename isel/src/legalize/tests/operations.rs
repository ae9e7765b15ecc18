//! Each operation at each kind of type.

use hardie_ir::{Features, FloatPredicate, IntPredicate, MathFunction, RmwOperation, x86};

use super::{Program, compare};

const WIDTHS: [u32; 16] = [1, 3, 8, 16, 24, 32, 48, 64, 65, 80, 128, 129, 192, 256, 320, 500];
const FLOATS: [&str; 6] = ["half", "bfloat", "float", "double", "x86_fp80", "fp128"];

fn check(operands: &[&str], result: &str, body: &str) {
    compare(Features::default(), operands, result, body);
}

fn integers() -> impl Iterator<Item = String> + Clone {
    WIDTHS.into_iter().map(|bits| format!("i{bits}"))
}

/// The call of an intrinsic with the first operands of the harness, and then `extra`.
fn intrinsic(name: &str, operands: &[&str], result: &str, extra: &str) -> String {
    let arguments: Vec<_> = operands.iter().zip(["%a", "%b", "%c"]).map(|(ty, name)| format!("{ty} {name}")).collect();
    format!("call {result} @llvm.{name}({}{extra})", arguments.join(", "))
}

fn check_intrinsic(name: &str, operands: &[&str], result: &str, extra: &str) {
    check(operands, result, &format!("%r = {}", intrinsic(name, operands, result, extra)));
}

#[test]
fn integer_instructions() {
    for ty in integers().chain(["<2 x i64>", "<3 x i5>", "<2 x i128>"].map(String::from)) {
        for name in "add sub mul udiv sdiv urem srem and or xor shl lshr ashr".split(' ') {
            check(&[&ty, &ty], &ty, &format!("%r = {name} {ty} %a, %b"));
        }
    }
}

#[test]
fn integer_compares() {
    for ty in integers() {
        for (predicate, right) in IntPredicate::ALL.iter().flat_map(|own| ["%b", "0", "-1"].map(|right| (own, right))) {
            check(&[&ty, &ty], "i1", &format!("%r = icmp {} {ty} %a, {right}", predicate.name()));
        }
    }
}

#[test]
fn constant_operands() {
    for bits in WIDTHS {
        let ty = &format!("i{bits}");
        for amount in [0, 1, 7, 63, 64, 65, 128, bits - 1].into_iter().filter(|&amount| amount < bits) {
            for name in ["shl", "lshr", "ashr", "mul", "sub"] {
                check(&[ty], ty, &format!("%r = {name} {ty} %a, {amount}"));
            }
            check_intrinsic("fshl", &[ty, ty], ty, &format!(", {ty} {amount}"));
            check_intrinsic("fshr", &[ty, ty], ty, &format!(", {ty} {amount}"));
        }
    }
}

#[test]
fn extended_operands() {
    for (left, right) in [("zext", "zext"), ("sext", "sext"), ("sext", "zext")] {
        for name in ["add", "mul", "sdiv", "urem"] {
            let body = format!("%x = {left} i64 %a to i128\n %y = {right} i64 %b to i128\n %r = {name} i128 %x, %y");
            check(&["i64", "i64"], "i128", &body);
        }
    }
}

#[test]
fn integer_intrinsics() {
    for bits in WIDTHS {
        let ty = &format!("i{bits}");
        for name in "umin umax smin smax uadd.sat sadd.sat usub.sat ssub.sat".split(' ') {
            check_intrinsic(name, &[ty, ty], ty, "");
        }
        for name in "uadd sadd usub ssub umul smul".split(' ') {
            check_intrinsic(&format!("{name}.with.overflow"), &[ty, ty], &format!("{{ {ty}, i1 }}"), "");
        }
        ["fshl", "fshr"].iter().for_each(|name| check_intrinsic(name, &[ty, ty, ty], ty, ""));
        ["abs", "ctlz", "cttz"].iter().for_each(|name| check_intrinsic(name, &[ty], ty, ", i1 false"));
        ["ctlz", "cttz"].iter().for_each(|name| check_intrinsic(name, &[ty], ty, ", i1 true"));
        ["ctpop", "bitreverse"].iter().for_each(|name| check_intrinsic(name, &[ty], ty, ""));
        compare(x86::POPCNT, &[ty], ty, &format!("%r = {}", intrinsic("ctpop", &[ty], ty, "")));
        if bits % 16 == 0 {
            check_intrinsic("bswap", &[ty], ty, "");
        }
    }
}

#[test]
fn integer_casts() {
    for (narrow, wide) in WIDTHS.iter().flat_map(|narrow| WIDTHS.iter().map(move |wide| (narrow, wide))) {
        let (is_ordered, narrow, wide) = (narrow < wide, &format!("i{narrow}"), &format!("i{wide}"));
        if is_ordered {
            check(&[wide], wide, &format!("%x = trunc {wide} %a to {narrow}\n %r = zext {narrow} %x to {wide}"));
            check(&[narrow], wide, &format!("%r = sext {narrow} %a to {wide}"));
        }
    }
}

#[test]
fn float_operations() {
    for ty in FLOATS.into_iter().chain(["<2 x float>"]) {
        for name in ["fadd", "fsub", "fmul", "fdiv", "frem"] {
            check(&[ty, ty], ty, &format!("%r = {name} {ty} %a, %b"));
        }
        check(&[ty], ty, &format!("%r = fneg {ty} %a"));
        ["fabs", "sqrt", "floor", "round"].iter().for_each(|name| check_intrinsic(name, &[ty], ty, ""));
        ["copysign", "minnum", "maxnum"].iter().for_each(|name| check_intrinsic(name, &[ty, ty], ty, ""));
        ["fma", "fmuladd"].iter().for_each(|name| check_intrinsic(name, &[ty, ty, ty], ty, ""));
        for (name, operands) in [("fma", &[ty, ty, ty][..]), ("fmuladd", &[ty, ty, ty]), ("ceil", &[ty])] {
            compare(x86::FMA, operands, ty, &format!("%r = {}", intrinsic(name, operands, ty, "")));
        }
    }
    for (ty, predicate) in FLOATS.iter().flat_map(|ty| FloatPredicate::ALL.iter().map(move |own| (ty, own.name()))) {
        check(&[ty, ty], "i1", &format!("%r = fcmp {predicate} {ty} %a, %b"));
        check(&[ty], "i1", &format!("%r = fcmp {predicate} {ty} %a, %a"));
    }
}

#[test]
fn every_math_function_has_a_symbol() {
    for (ty, function) in FLOATS.iter().flat_map(|&ty| MathFunction::ALL.iter().map(move |function| (ty, function))) {
        let operands =
            &[ty, if function.takes_integer() { "i32" } else { ty }][..1 + usize::from(function.is_binary())];
        let result = if function.gives_integer() { "i64" } else { ty };
        let body = format!("%r = {}", intrinsic(function.name(), operands, result, ""));
        Program::read(&super::harness(operands, result, &body)).legalized(Features::default()).unwrap();
    }
}

#[test]
fn float_conversions() {
    for (position, float) in FLOATS.into_iter().enumerate() {
        for int in integers() {
            ["sitofp", "uitofp"]
                .iter()
                .for_each(|name| check(&[&int], float, &format!("%r = {name} {int} %a to {float}")));
            ["fptosi", "fptoui"]
                .iter()
                .for_each(|name| check(&[float], &int, &format!("%r = {name} {float} %a to {int}")));
        }
        for wider in &FLOATS[(position + 1).max(2)..] {
            check(&[float], wider, &format!("%r = fpext {float} %a to {wider}"));
            check(&[wider], float, &format!("%r = fptrunc {wider} %a to {float}"));
        }
    }
}

#[test]
fn bitcasts() {
    let groups: [&[&str]; 5] = [
        &["i16", "half", "bfloat", "<16 x i1>", "<2 x i8>", "<1 x i16>"],
        &["i64", "double", "<2 x float>", "<4 x half>", "<16 x i4>", "<1 x double>"],
        &["i80", "x86_fp80", "<5 x i16>", "<16 x i5>"],
        &["i128", "fp128", "<2 x i64>", "<4 x float>", "<2 x double>", "<16 x i8>"],
        &["i210", "<3 x i70>", "<7 x i30>", "<70 x i3>"],
    ];
    for (from, to) in
        groups.iter().flat_map(|group| group.iter().flat_map(|from| group.iter().map(move |to| (from, to))))
    {
        check(&[from], to, &format!("%r = bitcast {from} %a to {to}"));
    }
}

#[test]
fn lanes() {
    for (count, lane) in [(2, "i64"), (4, "float"), (3, "i7"), (8, "i1"), (2, "i128"), (5, "half")] {
        let (ty, mask) = (&format!("<{count} x {lane}>"), &format!("<{count} x i1>"));
        for index in ["i2 %b", "i64 1"] {
            check(&[ty, "i2"], lane, &format!("%r = extractelement {ty} %a, {index}"));
            check(&[ty, "i2", lane], ty, &format!("%r = insertelement {ty} %a, {lane} %c, {index}"));
        }
        let shuffle = format!("%r = shufflevector {ty} %a, {ty} %b, <4 x i32> <i32 3, i32 poison, i32 0, i32 2>");
        check(&[ty, ty], &format!("<4 x {lane}>"), &shuffle);
        for condition in [mask, "i1"] {
            check(&[ty, ty, condition], ty, &format!("%r = select {condition} %c, {ty} %a, {ty} %b"));
        }
    }
    check(&["<2 x i64>", "<2 x i64>"], "<2 x i1>", "%r = icmp slt <2 x i64> %a, %b");
    check(&["<2 x i32>"], "<2 x i64>", "%r = sext <2 x i32> %a to <2 x i64>");
    check(&["<2 x i64>"], "<2 x double>", "%r = uitofp <2 x i64> %a to <2 x double>");
}

/// Whatever the type, a value survives phis, selects, `freeze`, memory and the calling convention.
#[test]
fn values_move_intact() {
    let types = "i1; i9; i100; i200; half; fp128; <1 x i8>; <2 x i1>; <32 x i1>; <3 x i8>; <3 x float>; <8 x i3>; <2 x i24>; \
        <3 x half>; <8 x i32>; <32 x i32>; <3 x i64>; <2 x x86_fp80>; { i8, i1 }; { i128, i64 }; [4 x i64]; [5 x float]; \
        { half, bfloat, half }; { float, <4 x i32>, <4 x i32> }; <{ i8, { i24, [2 x double] }, {} }>; { x86_fp80, x86_fp80 }";
    for ty in types.split(';') {
        let body = format!(
            "entry: %frozen = freeze {ty} %a
               %first = trunc i3 %c to i1
               %chosen = select i1 %first, {ty} %frozen, {ty} %b
               switch i3 %c, label %loop [ i3 -1, label %exit  i3 2, label %exit ]
             loop: %x = phi {ty} [ %chosen, %entry ], [ %y, %loop ]
               %y = phi {ty} [ zeroinitializer, %entry ], [ %x, %loop ]
               %left = phi i3 [ %c, %entry ], [ %next, %loop ]
               %next = sub i3 %left, 1
               %again = icmp ne i3 %next, 0
               br i1 %again, label %loop, label %exit
             exit: %r = phi {ty} [ %b, %entry ], [ %b, %entry ], [ %x, %loop ]"
        );
        check(&[ty, ty, "i3"], ty, &body);
    }
}

/// These operands hold no signalling NaN, which the x87 would quiet, as it does in LLVM's code.
#[test]
fn results_overflow_into_x87_registers() {
    check(&["<3 x i32>"], "<3 x double>", "%r = sitofp <3 x i32> %a to <3 x double>");
}

#[test]
fn atomics() {
    let types = [("i8", 1), ("i64", 8), ("i32", 1), ("i128", 16), ("half", 2), ("double", 8), ("fp128", 16)];
    for (ty, align) in types {
        let check_atomic = |operation: String| {
            let body = format!(
                "%p = alloca {ty}, align 16
                 store atomic {ty} %a, ptr %p release, align {align}
                 {operation}, align {align}
                 %new = load atomic {ty}, ptr %p acquire, align {align}
                 %half = insertvalue [2 x {ty}] poison, {ty} %new, 0
                 %r = insertvalue [2 x {ty}] %half, {ty} %old, 1"
            );
            check(&[ty, ty], &format!("[2 x {ty}]"), &body);
        };
        let is_float = !ty.starts_with('i');
        let applies = |own: &&RmwOperation| **own == RmwOperation::Xchg || (**own >= RmwOperation::FAdd) == is_float;
        for operation in RmwOperation::ALL.iter().filter(applies) {
            check_atomic(format!("%old = atomicrmw {} ptr %p, {ty} %b acq_rel", operation.name()));
        }
    }
}

#[test]
fn long_copies() {
    let body = "%p = alloca [400 x i8]
        %length = zext i7 %b to i64
        %q = getelementptr i8, ptr %p, i64 200
        %next = getelementptr i8, ptr %p, i64 1
        call void @llvm.memset.p0.i64(ptr %p, i8 7, i64 400, i1 false)
        call void @llvm.memset.p0.i64(ptr %q, i8 %a, i64 %length, i1 false)
        call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr %q, i64 129, i1 false)
        call void @llvm.memmove.p0.p0.i64(ptr %next, ptr %p, i64 65, i1 false)
        %r = load [17 x i64], ptr %p, align 1";
    check(&["i8", "i7"], "[17 x i64]", body);
}
