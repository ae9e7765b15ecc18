//! Runs code in the interpreter before and after legalization, and checks that what comes out is legal.

mod checker;
mod operations;
mod programs;
mod signatures;

use hardie_ir::interpret::{Cause, Data, Interpreter};
use hardie_ir::{
    Bodies, Context, Error, Features, Function, Global, GlobalKind, IdVec, Module, Type, print, verify,
    verify_structure,
};
use quickcheck::{Arbitrary, Gen};

use crate::{Runtime, legalize};

type Functions = IdVec<Global, Option<Function>>;

struct Program {
    module: Module,
    bodies: Functions,
}

impl Program {
    fn read(text: &str) -> Self {
        let fail = |error: Error| -> ! { panic!("{error} in\n{text}") };
        let (module, reader) =
            hardie_reader::read(text.as_bytes(), &Default::default()).unwrap_or_else(|error| fail(error));
        let load = |global| reader.load(&module, global).unwrap_or_else(|error| fail(error));
        let is_defined = |global: &Global| module.globals[*global].function().is_some_and(|info| info.defined);
        let bodies = module.globals.ids().map(|global| Some(global).filter(is_defined).map(load)).collect();
        Self { module, bodies }
    }

    fn find(&self, name: &str) -> Global {
        self.module.global_named(name).expect("the test defines it")
    }

    fn show(&self, global: Global, function: &Function) -> String {
        let mut text = String::new();
        print::function(&self.module, global, function, &mut text);
        text
    }

    /// The legalized bodies, each verified and checked against the selector's contract.
    fn legalized(&mut self, features: Features) -> Result<Functions, Error> {
        let (runtime, mut bodies) = (Runtime::declare(&mut self.module), self.bodies.clone());
        for global in bodies.ids() {
            let Some(function) = &mut bodies[global] else { continue };
            // Its intrinsics need the features that it names.
            let own = self.module.globals[global].function().map_or(0, |info| info.features.0);
            let features = Features(features.0 | own);
            legalize(&self.module, &runtime, features, function)?;
            let fault = verify_structure(function).and_then(|()| verify(&self.module, function)).err();
            let illegal =
                checker::first_illegal(&self.module.context, features, function).map(|value| function.opcode(value));
            assert!(fault.is_none() && illegal.is_none(), "{fault:?}, {illegal:?} in\n{}", self.show(global, function));
        }
        Ok(bodies)
    }
}

/// Appends a number of `bits` bits that is likely to be an edge case, as booleans from the least significant.
fn sample_int(bits: u32, random: &mut Gen, out: &mut Vec<bool>) {
    let mut below = |limit: u32| (u64::arbitrary(random).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 % limit;
    let (kind, edge, other_edge, is_inverted) = (below(7), below(bits + 1), below(bits + 1), below(3) == 0);
    let small = below(bits + 1);
    out.extend((0..bits).map(|bit| match kind {
        0 | 1 => small.checked_shr(bit).is_some_and(|rest| rest & 1 == 1),
        2 => (bit == edge || bit == other_edge) != is_inverted,
        3 => (bit == bits - 1) != is_inverted,
        4 => (bit < edge) != is_inverted,
        5 => (bit < edge && below(2) == 0) != is_inverted,
        _ => below(2) == 0,
    }));
}

fn sample_float(ty: Type, random: &mut Gen, out: &mut Vec<bool>) {
    let exponent_bits = match ty {
        Type::HALF => 5,
        Type::BFLOAT | Type::F32 => 8,
        Type::F64 => 11,
        _ => 15,
    };
    let (bias, greatest) = ((1 << (exponent_bits - 1)) - 1, (1 << exponent_bits) - 1);
    let near = |distance: u32| (bias + distance).min(greatest);
    let spread = u32::from(u8::arbitrary(random));
    let choices =
        [0, greatest, bias - 1, near(spread % 8), near(spread % 8), near(spread % 64), near(63), near(spread)];
    let exponent = *random.choose(&choices).expect("there are choices");
    let has_leading_bit = ty == Type::F80;
    sample_int(ty.bits() - exponent_bits - 1 - u32::from(has_leading_bit), random, out);
    out.extend(has_leading_bit.then_some(exponent != 0));
    out.extend((0..exponent_bits).map(|bit| exponent >> bit & 1 == 1));
    out.push(bool::arbitrary(random));
}

/// Fills the start of `bytes` with a value of type `ty`.
fn sample(context: &Context, ty: Type, random: &mut Gen, bytes: &mut [u8]) {
    if ty.is_aggregate() {
        for index in 0..context.aggregate(ty).count() {
            let field = &mut bytes[context.field_offset(ty, index) as usize..];
            sample(context, context.aggregate(ty).field(index), random, field);
        }
        return;
    }
    let mut bits = Vec::new();
    for _ in 0..ty.lanes() {
        match ty.element() {
            float if float.is_float() => sample_float(float, random, &mut bits),
            int => sample_int(int.bits(), random, &mut bits),
        }
    }
    for (byte, bits) in bytes.iter_mut().zip(bits.chunks(8)) {
        *byte = bits.iter().rev().fold(0, |byte, &bit| byte << 1 | u8::from(bit));
    }
}

const ROUNDS: usize = 48;
const OPERAND_BYTES: usize = 256;

/// A module in which `@test` loads the operands of one round, passes them to a function with this body as `%a`, `%b`
/// and `%c`, and stores its result `%r`.
fn harness(operands: &[&str], result: &str, body: &str) -> String {
    let named = || operands.iter().zip(["%a", "%b", "%c"]);
    let list = named().map(|(ty, name)| format!("{ty} {name}")).collect::<Vec<_>>().join(", ");
    let loads = named().enumerate().map(|(index, (ty, name))| {
        let address = format!("getelementptr [3 x [{OPERAND_BYTES} x i8]], ptr @operands, i64 %round, i64 {index}");
        format!("{name}.at = {address}\n {name} = load {ty}, ptr {name}.at, align 1\n")
    });
    format!(
        "@operands = global [{} x i8] zeroinitializer
         @result = global [{OPERAND_BYTES} x i8] zeroinitializer, align 64
         define {result} @operation({list}) {{\n{body}\n ret {result} %r\n}}
         define void @test(i64 %round) {{
           {} %r = call {result} @operation({list})
           store {result} %r, ptr @result, align 1
           ret void\n}}",
        ROUNDS * 3 * OPERAND_BYTES,
        loads.collect::<String>(),
    )
}

/// Checks that a [`harness`] computes the same once it is legal.
fn compare(features: Features, operands: &[&str], result: &str, body: &str) {
    // The short types are rebuilt from the bits of a NaN, which the interpreter leaves open.
    // Nor can it see that the bits of a frozen lane of a mask are all alike; the tests of machine code cover that.
    let may_lose_track =
        body.contains("half") || body.contains("bfloat") || (result.ends_with("i1>") && body.contains("poison"));
    let mut program = Program::read(&harness(operands, result, body));
    let [table, result, operation, test] = ["operands", "result", "operation", "test"].map(|name| program.find(name));
    let (mut random, mut bytes) = (Gen::from_size_and_seed(1, body.len() as u64), vec![0; ROUNDS * 3 * OPERAND_BYTES]);
    for round in bytes.chunks_mut(3 * OPERAND_BYTES) {
        let params = &program.module.signature(operation).expect("it is a function").params;
        for (param, place) in params.iter().zip(round.chunks_mut(OPERAND_BYTES)) {
            sample(&program.module.context, param.ty, &mut random, place);
        }
    }
    if let GlobalKind::Variable(variable) = &mut program.module.globals[table].kind {
        variable.initializer.get_or_insert_default().bytes = bytes;
    }
    let legal = program.legalized(features).unwrap();
    let [mut before, mut after] =
        [&program.bodies, &legal].map(|bodies| Interpreter::new(&program.module, bodies).unwrap());
    let mut defined = 0;
    for round in 0..ROUNDS as u64 {
        let arguments = [Data::from_bytes(&round.to_le_bytes())];
        match before.call(test, &arguments) {
            Err(stop) if matches!(stop.cause, Cause::Undefined(_)) => continue,
            outcome => outcome.unwrap(),
        };
        let outcome = after.call(test, &arguments);
        let (expected, found) = (before.variable(result), after.variable(result));
        let is_known =
            may_lose_track || expected.known_bits().iter().zip(found.known_bits()).all(|(was, is)| was & !is == 0);
        assert!(
            outcome.is_ok() && is_known && expected.first_conflict(&found).is_none(),
            "round {round} of `{body}`: {outcome:?}\nexpected {:02x?}\nfound    {:02x?}\n{}",
            expected.bytes(),
            found.bytes(),
            program.show(operation, legal[operation].as_ref().unwrap()),
        );
        defined += usize::from(expected.known_bits()[0] & 1);
    }
    assert!(defined > 0, "no round of `{body}` has a defined result");
}
