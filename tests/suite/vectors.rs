//! Each operation on vectors, in many shapes and for each level of CPU that the host has, against the interpreter.

use std::fmt::Write;

use hardie::check::Behavior;
use hardie::ir::Type;
use hardie::{Level, OptimizerOptions, Options};
use hardie_generator::random_bytes;

const ROUNDS: usize = 3;
/// The room for one operand or result.
const ROOM: usize = 256;
const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];
const FLOATS: [Type; 2] = [Type::F32, Type::F64];

fn levels() -> impl Iterator<Item = &'static str> {
    let levels = [
        ("+sse2", true),
        ("+ssse3", is_x86_feature_detected!("ssse3")),
        ("+sse4.1", is_x86_feature_detected!("sse4.1")),
        ("+avx", is_x86_feature_detected!("avx")),
        ("+avx2,+fma", is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
    ];
    levels.into_iter().filter_map(|(features, is_present)| is_present.then_some(features))
}

/// Vectors of less than a register, of one, of an odd length, and of several.
fn shapes(lane: Type) -> [Type; 5] {
    let full = 128 / lane.bits();
    [full / 2, full, 2 * full, 3 * full - 1, 4 * full].map(|lanes| lane.vector(lanes))
}

/// Lanes that are often edge cases, and often equal to others.
fn samples(lane: Type) -> Vec<u8> {
    let (size, top) = (lane.bits() as usize / 8, 1u64 << (lane.bits() - 1));
    let reals = [0.0, -0.0, 1.5, -2.5, f64::NAN, f64::INFINITY, 100.0, 0.5];
    let sample = |random: &[u8]| {
        let (kind, any) = (usize::from(random[8] % 16), u64::from_le_bytes(random[..8].try_into().unwrap()));
        let real = reals.get(kind).copied().unwrap_or(f64::from(any as i16) / 256.0);
        let edges = [0, 1, u64::MAX, top, top - 1, any & 7, any >> 32, top | any & 0xffff_ffff];
        let bits = match lane {
            Type::F32 => (real as f32).to_bits().into(),
            Type::F64 => real.to_bits(),
            _ => edges.get(kind).copied().unwrap_or(any),
        };
        bits.to_le_bytes().into_iter().take(size)
    };
    random_bytes(lane.bits().into(), 9 * (ROUNDS + 2) * ROOM / size).chunks(9).flat_map(sample).collect()
}

/// Functions that each compute `%r` from `%a`, `%b` and `%c`.
#[derive(Default)]
struct Cases {
    text: String,
    calls: String,
    count: usize,
}

impl Cases {
    /// In `body`, `T` stands for `ty`, `E` for its lanes, `M` for its masks and `R` for `result`.
    fn add(&mut self, ty: Type, result: Type, body: &str) {
        let names = [("T", ty), ("E", ty.element()), ("M", ty.with_element(Type::I1)), ("R", result)];
        let body =
            names.iter().fold(body.replace(';', "\n"), |body, (name, ty)| body.replace(name, &format!("{ty:?}")));
        let title = format!("{} {}", self.count, body.replace('\n', ";"));
        let (count, lane) = (self.count, ty.element());
        let load = |(name, at)| {
            format!(
                "%{name}.at = getelementptr i8, ptr %in, i64 {at}\n%{name} = load {ty:?}, ptr %{name}.at, align 1\n"
            )
        };
        let loads: String = [("a", 0), ("b", ROOM), ("c", 2 * ROOM)].map(load).concat();
        _ = writeln!(self.text, "@\"{title}\" = global [{} x i8] zeroinitializer", ROUNDS * ROOM);
        _ = writeln!(self.text, "define void @f{count}(ptr %in, ptr %out) #0 {{\nstart:\n{loads}{body}");
        _ = writeln!(self.text, "store {result:?} %r, ptr %out, align 1\nret void }}");
        for offset in (0..ROUNDS).map(|round| round * ROOM) {
            let at = |global| format!("ptr getelementptr (i8, ptr @\"{global}\", i64 {offset})");
            _ = writeln!(self.calls, "call void @f{count}({}, {})", at(format!("{lane:?}")), at(title.clone()));
        }
        self.count += 1;
    }

    fn check(mut self) {
        for lane in INTEGERS.into_iter().chain(FLOATS) {
            let bytes: Vec<String> = samples(lane).iter().map(|byte| format!("\\{byte:02x}")).collect();
            _ = writeln!(self.text, "@{lane:?} = constant [{} x i8] c\"{}\"", bytes.len(), bytes.concat());
        }
        let read = |features: &str| {
            let attributes = format!("attributes #0 = {{ \"target-features\"=\"{features}\" }}");
            format!("{}define i32 @main() {{\n{}ret i32 0 }}\n{attributes}", self.text, self.calls)
        };
        let parse = |text| {
            hardie::read(text, &Default::default())
                .unwrap_or_else(|error| panic!("{}", hardie::render(&error, "cases", text)))
        };
        let (plain, texts) = (read(""), levels().map(|features| (features, read(features))).collect::<Vec<_>>());
        let (module, bodies) = parse(plain.as_bytes());
        let expected = Behavior::of(&module, &bodies, u64::MAX).unwrap();
        for (index, (features, text)) in texts.iter().enumerate() {
            let level = if index % 2 == 0 { Level::O2 } else { Level::O0 };
            // The middle end would change the shapes under test, so only the last level gets it.
            let passes = (index + 1 < texts.len()).then(Vec::new);
            let optimizer = OptimizerOptions { level, passes, verify_each: true, ..Default::default() };
            let (module, bodies) = parse(text.as_bytes());
            let verdict = expected.check_native(module, &bodies, &Options { optimizer, ..Default::default() });
            verdict.unwrap_or_else(|finding| panic!("with {features}: {finding}"));
        }
    }
}

fn constant(ty: Type, lane: impl FnMut(u32) -> String) -> String {
    let lanes: Vec<String> = (0..ty.lanes()).map(lane).map(|lane| format!("{:?} {lane}", ty.element())).collect();
    format!("<{}>", lanes.join(", "))
}

/// Computes `%s`, which has `scalar` in every lane.
fn splat(ty: Type, scalar: &str) -> String {
    let zeros = format!("<{} x i32> zeroinitializer", ty.lanes());
    format!("%one = insertelement T poison, E {scalar}, i64 0; %s = shufflevector T %one, T poison, {zeros}")
}

#[test]
fn integer_arithmetic() {
    let mut cases = Cases::default();
    for ty in INTEGERS.into_iter().flat_map(shapes) {
        let mut add = |body: &str| cases.add(ty, ty, body);
        ["add", "sub", "mul", "and", "or", "xor"].iter().for_each(|name| add(&format!("%r = {name} T %a, %b")));
        for name in ["umin", "umax", "smin", "smax", "uadd.sat", "sadd.sat", "usub.sat", "ssub.sat"] {
            add(&format!("%r = call T @llvm.{name}(T %a, T %b)"));
        }
        ["abs", "ctlz", "cttz"].iter().for_each(|name| add(&format!("%r = call T @llvm.{name}(T %a, i1 false)")));
        ["ctpop", "bitreverse"].iter().for_each(|name| add(&format!("%r = call T @llvm.{name}(T %a)")));
        add("%n = xor T %b, splat (E -1); %r = and T %n, %a");
        for name in ["uadd", "ssub", "umul", "smul"] {
            let call = format!("%p = call {{T, M}} @llvm.{name}.with.overflow(T %a, T %b)");
            add(&format!("{call}; %o = extractvalue {{T, M}} %p, 1; %r = sext M %o to T"));
        }
        if ty.element() == Type::I32 {
            let words = ty.with_element(Type::I16);
            let low =
                |name| format!("%{name}1 = trunc T %{name} to {words:?}; %{name}2 = sext {words:?} %{name}1 to T");
            add(&format!("{}; {}; %r = mul T %a2, %b2", low("a"), low("b")));
        }
        for (name, divisor) in ["udiv", "srem"].iter().flat_map(|name| [7, 10, 16, -3].map(|divisor| (name, divisor))) {
            add(&format!("%r = {name} T %a, splat (E {divisor})"));
        }
        if ty.element() == Type::I64 {
            let low = |name, shift| {
                format!("%{name}1 = shl T %{name}, splat (E 32); %{name}2 = {shift} T %{name}1, splat (E 32)")
            };
            ["lshr", "ashr"]
                .iter()
                .for_each(|shift| add(&format!("{}; {}; %r = mul T %a2, %b2", low("a", shift), low("b", shift))));
            add("%l = and T %a, splat (E 4294967295); %r = mul T %l, %b");
            add("%l = and T %a, splat (E 4294967295); %r = mul T %l, splat (E 4000000000)");
        }
    }
    cases.check();
}

#[test]
fn shifts() {
    let mut cases = Cases::default();
    for ty in INTEGERS.into_iter().flat_map(shapes) {
        let (last, mut add) = (ty.element().bits() - 1, |body: &str| cases.add(ty, ty, body));
        let shared = format!("%e = extractelement T %b, i64 0; %n = and E %e, {last}; {}", splat(ty, "%n"));
        for name in ["shl", "lshr", "ashr"] {
            [1, 3, last].iter().for_each(|count| add(&format!("%r = {name} T %a, splat (E {count})")));
            add(&format!("%r = {name} T %a, {}", constant(ty, |lane| (lane * 3 % last).to_string())));
            add(&format!("%n = and T %b, splat (E {last}); %r = {name} T %a, %n"));
            add(&format!("{shared}; %r = {name} T %a, %s"));
        }
        add("%r = call T @llvm.fshl(T %a, T %b, T %c)");
        add("%r = call T @llvm.fshr(T %a, T %a, T splat (E 5))");
        add(if last > 7 { "%r = call T @llvm.bswap(T %a)" } else { "%r = udiv T %a, splat (E 7)" });
    }
    cases.check();
}

#[test]
fn float_arithmetic() {
    let mut cases = Cases::default();
    for ty in FLOATS.into_iter().flat_map(shapes) {
        let mut add = |body: &str| cases.add(ty, ty, body);
        ["fadd", "fsub", "fmul", "fdiv"].iter().for_each(|name| add(&format!("%r = {name} T %a, %b")));
        for name in ["fabs", "sqrt", "floor", "ceil", "trunc", "rint", "round"] {
            add(&format!("%r = call T @llvm.{name}(T %a)"));
        }
        ["minnum", "maxnum", "copysign"].iter().for_each(|name| add(&format!("%r = call T @llvm.{name}(T %a, T %b)")));
        add("%r = fneg T %a");
        add("%r = call T @llvm.fma(T %a, T %b, T %c)");
        for predicate in ["olt", "ogt", "ule"] {
            add(&format!("%m = fcmp {predicate} T %a, %b; %r = select M %m, T %a, T %b"));
        }
        for predicate in "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true".split(' ') {
            add(&format!("%m = fcmp {predicate} T %a, %b; %r = select M %m, T %c, T zeroinitializer"));
        }
    }
    cases.check();
}

#[test]
fn masks() {
    let mut cases = Cases::default();
    for ty in INTEGERS.into_iter().flat_map(shapes) {
        for predicate in "eq ne ugt uge ult ule sgt sge slt sle".split(' ') {
            cases.add(ty, ty, &format!("%m = icmp {predicate} T %a, %b; %r = select M %m, T %b, T %c"));
        }
        let (bits, other) =
            (Type::int(ty.lanes()), ty.with_element(if ty.element() == Type::I8 { Type::I32 } else { Type::I8 }));
        let both = "%m = icmp ugt T %a, splat (E 5); %t = trunc T %b to M";
        for test in ["slt T %a, zeroinitializer", "sgt T %a, %b"] {
            cases.add(ty, Type::I64, &format!("%m = icmp {test}; %i = bitcast M %m to {bits:?}; %r = {}", widen(bits)));
        }
        cases.add(
            ty,
            ty,
            &format!("%i = load {bits:?}, ptr %in, align 1; %m = bitcast {bits:?} %i to M; %r = zext M %m to T"),
        );
        cases.add(ty, ty, &format!("{both}; %r = select M %m, T splat (E -1), T %c"));
        cases.add(ty, ty, &format!("{both}; %r = select M %t, T zeroinitializer, T %c"));
        let reversed = constant(ty.with_element(Type::I32), |lane| (2 * ty.lanes() - 1 - 2 * lane).to_string());
        let holed =
            constant(ty.with_element(Type::I32), |lane| if lane == 1 { "poison".into() } else { lane.to_string() });
        cases.add(
            ty,
            ty.with_element(Type::I1),
            &format!("{both}; %r = shufflevector M %m, M %t, <{} x i32> {holed}", ty.lanes()),
        );
        for step in [
            "%x = xor M %m, %t".into(),
            "%x = select M %m, M %t, M splat (i1 true)".into(),
            "%f = freeze M %m; %e = extractelement M %t, i64 0; %x = insertelement M %f, i1 %e, i64 0".into(),
            format!("%x = shufflevector M %m, M %t, <{} x i32> {reversed}", ty.lanes()),
            "%e = extractelement M %t, i64 0; br i1 %e, label %if, label %end; if: br label %end; end: \
             %x = phi M [ %m, %start ], [ %t, %if ]"
                .into(),
        ] {
            cases.add(ty, other, &format!("{both}; {step}; %r = sext M %x to R"));
        }
    }
    cases.check();
}

/// The instruction that makes `%i` an `i64`.
fn widen(ty: Type) -> String {
    format!("{} {ty:?} %i to i64", if ty == Type::I64 { "bitcast" } else { "zext" })
}

#[test]
fn casts() {
    let mut cases = Cases::default();
    let all = || INTEGERS.into_iter().chain(FLOATS);
    for (from, to) in all().flat_map(|from| all().map(move |to| (from, to))) {
        let names: &[&str] = match (from.is_int(), to.is_int()) {
            _ if from == to => &[],
            (true, true) if from.bits() < to.bits() => &["zext", "sext"],
            (true, true) => &["trunc", "trunc nuw", "trunc nsw"],
            (true, false) => &["sitofp", "uitofp"],
            (false, true) => &["fptosi", "fptoui"],
            (false, false) => &[if from == Type::F32 { "fpext" } else { "fptrunc" }],
        };
        for (name, lanes) in names.iter().flat_map(|name| [2, 4, 7, 8, 16, 32].map(|lanes| (name, lanes))) {
            cases.add(from.vector(lanes), to.vector(lanes), &format!("%r = {name} T %a to R"));
        }
    }
    for ty in INTEGERS.into_iter().flat_map(shapes) {
        for result in [Type::int(ty.bits()), Type::I8.vector(ty.bits() / 8)] {
            cases.add(ty, result, "%s = add T %a, %b; %r = bitcast T %s to R");
            cases.add(
                ty,
                ty,
                &format!("%l = load {result:?}, ptr %in, align 1; %s = bitcast {result:?} %l to T; %r = add T %s, %b"),
            );
        }
    }
    cases.check();
}

#[test]
fn single_lanes() {
    let mut cases = Cases::default();
    for ty in INTEGERS.into_iter().chain(FLOATS).flat_map(shapes) {
        let scalar = "%e = load E, ptr %c.at, align 1";
        let variable = format!("%byte = load i8, ptr %b.at; %v = urem i8 %byte, {}", ty.lanes());
        for lane in ["0".into(), (ty.lanes() / 2).to_string(), (ty.lanes() - 1).to_string(), "%v".into()] {
            cases.add(ty, ty.element(), &format!("{variable}; %r = extractelement T %a, i8 {lane}"));
            cases.add(ty, ty, &format!("{scalar}; {variable}; %r = insertelement T %a, E %e, i8 {lane}"));
        }
        cases.add(ty, ty, &format!("{scalar}; {}; %r = freeze T %s", splat(ty, "%e")));
        let step = |lane| {
            format!(
                "%e{lane} = extractelement T %a, i32 {}; %v{} = insertelement T %v{lane}, E %e{lane}, i32 {lane};",
                ty.lanes() - 1 - lane,
                lane + 1
            )
        };
        let steps: String = (0..ty.lanes()).map(step).collect();
        cases.add(ty, ty, &format!("{} %r = freeze T %v{}", steps.replace("%v0", "poison"), ty.lanes()));
    }
    cases.check();
}

#[test]
fn shuffles() {
    let mut cases = Cases::default();
    let mut random = random_bytes(crate::random::setting("HARDIE_SEED", 1), 1 << 20).into_iter().map(u32::from);
    let mut below = move |limit: u32| random.next().unwrap() % limit;
    for (ty, pattern) in INTEGERS.into_iter().flat_map(shapes).flat_map(|ty| (0..42).map(move |kind| (ty, kind % 14))) {
        let (count, half) = (ty.lanes(), 128 / ty.element().bits());
        let result = ty.element().vector([count, count, count, count.div_ceil(2), 2 * count][below(5) as usize]);
        let (start, group, holes) = (below(count), 1 << below(4), below(3) == 0);
        let table: Vec<u32> = (0..128).map(|_| below(2 * count)).collect();
        let choice = |lane: u32| {
            let (any, base) = (table[lane as usize], lane - lane % half);
            let source = match pattern {
                0 => start * (group % 2),
                1 => start + lane,
                2 => count - 1 - lane % count,
                3 => lane / 2 + lane % 2 * count + start % 2 * (count / 2),
                4 => 2 * lane + start % 2,
                5 => lane + count * (table[(lane / group) as usize] % 2),
                6 => any % count,
                7 => any,
                8 => table[(lane / group) as usize] / group * group + lane % group,
                9 => base + table[(lane % half) as usize] % half + count * (table[(lane % half) as usize] / count),
                10 => lane ^ start,
                11 => {
                    if lane.is_multiple_of(group) {
                        lane / group
                    } else {
                        count
                    }
                }
                12 => {
                    if lane % (2 * group) + start % 3 < 2 * group {
                        lane + start % 3
                    } else {
                        count
                    }
                }
                _ => base + lane % half / 2 + lane % 2 * count,
            };
            if holes && below(3) == 0 { "poison".into() } else { (source % (2 * count)).to_string() }
        };
        let mask = constant(result.with_element(Type::I32), choice);
        let operands = ["T %a, T %b", "T %a, T %b", "T %b, T %b", "T %a, T zeroinitializer", "T zeroinitializer, T %a"];
        let (operands, lanes) = (operands[below(5) as usize], result.lanes());
        cases.add(ty, result, &format!("%r = shufflevector {operands}, <{lanes} x i32> {mask}"));
    }
    cases.check();
}

#[test]
fn calls() {
    let mut cases = Cases::default();
    for (ty, number) in INTEGERS.into_iter().flat_map(shapes).zip(0..) {
        let (mask, list) =
            (ty.with_element(Type::I1), |name: &dyn Fn(u32) -> String| (0..9).map(name).collect::<Vec<_>>().join(", "));
        let params = list(&|index| format!("{ty:?} %{index}"));
        _ = writeln!(cases.text, "define {ty:?} @g{number}({params}, {mask:?} %m) #0 {{ e:");
        _ = writeln!(cases.text, "%r = select {mask:?} %m, {ty:?} %1, {ty:?} %8\nret {ty:?} %r }}");
        let arguments = list(&|index| ["T %a", "T %b", "T %c"][index as usize % 3].into());
        cases.add(
            ty,
            ty,
            &format!("%m = icmp slt T %a, %b; %s = call T @g{number}({arguments}, M %m); %r = add T %s, %a"),
        );
    }
    cases.check();
}
