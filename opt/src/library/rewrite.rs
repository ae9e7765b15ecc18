//! Replaces calls by cheaper ones, or by bulk operations that other passes understand.
//!
//! ```text
//! strcpy(p, "abc")                =>    memcpy(p, "abc", 4)
//! __memset_chk(p, 0, 8, 16)       =>    memset(p, 0, 8)
//! fprintf(file, "%s", text)       =>    fputs(text, file)
//! memcmp(p, q, 12) == 0           =>    (p[0..8] ^ q[0..8] | p[4..12] ^ q[4..12]) == 0
//! ```

use hardie_ir::{Align, Builder, Function, IntPredicate, Node, Opcode, Type, Value};
use smallvec::{SmallVec, smallvec};

use super::table::lookup;
use super::{Routine, constant_string};
use crate::edit::expand;
use crate::unit::Unit;

/// The most bytes that a test for equality compares in place.
const MAX_COMPARED: u64 = 32;

/// An operand of the replacement.
#[derive(Clone, Copy)]
enum Operand {
    Given(Value),
    Number(Type, u64),
}

/// What a call that became a bulk operation gives.
#[derive(Clone, Copy)]
enum Outcome {
    Nothing,
    /// The destination, plus this.
    Destination(Operand),
    Count(u64),
}

enum Rewrite {
    Remove,
    Bulk(Opcode, [Operand; 3], Outcome),
    /// A call of the function with this name, whose result is the same or unused.
    Call(&'static str, SmallVec<[Operand; 4]>),
    /// The result is only compared with zero, and is zero if so many bytes are equal.
    CompareBytes(u64),
    /// The same, if the string is empty.
    TestFirstByte,
}

use Operand::{Given, Number};

const START: Outcome = Outcome::Destination(Number(Type::I64, 0));

/// The functions that calls of `routine` may become.
pub fn substitutes(routine: Routine) -> SmallVec<[&'static str; 3]> {
    match routine {
        Routine::Printf => smallvec!["putchar", "puts"],
        Routine::Fprintf | Routine::Fputs => smallvec!["fputc", "fputs", "fwrite"],
        Routine::Sprintf => smallvec!["strcpy"],
        Routine::Checked(plain) if plain.starts_with("st") => smallvec![plain],
        _ => SmallVec::new(),
    }
}

/// `calls` are the function's calls of the library, in order.
pub fn run(function: &mut Function, unit: &Unit, calls: &[(Value, Routine)]) -> bool {
    let is_tested =
        |&(_, routine): &(Value, Routine)| matches!(routine, Routine::Memcmp | Routine::Bcmp | Routine::Strlen);
    let tests = if calls.iter().any(is_tested) { zero_tests(function) } else { Vec::new() };
    let tests_of =
        |call| &tests[tests.partition_point(|test| test.0 < call)..tests.partition_point(|test| test.0 <= call)];
    let plan = |&(call, routine): &(Value, Routine)| {
        let arguments: SmallVec<[Value; 4]> = function.operands(call).skip(1).collect();
        let uses = function.use_count(call) as usize;
        let planner = Planner { function, unit, is_unused: uses == 0, is_only_tested: uses == tests_of(call).len() };
        let rewrite = planner.plan(routine, &arguments).filter(|_| function.opcode(call) == Opcode::Call)?;
        let is_possible = !matches!(rewrite, Rewrite::Call(name, _) if !unit.library?.substitutes.contains_key(name));
        is_possible.then_some((call, rewrite))
    };
    let plans: Vec<(Value, Rewrite)> = calls.iter().filter_map(plan).collect();
    let find = |call| plans.binary_search_by_key(&call, |plan| plan.0);
    let is_chosen = |function: &Function, value| function.opcode(value) == Opcode::Call && find(value).is_ok();
    !plans.is_empty()
        && expand(function, is_chosen, |builder, call| {
            apply(builder, unit, call, &plans[find(call).ok()?].1, tests_of(call))
        })
}

/// Each call with a compare that only asks whether its result is zero. Sorted.
fn zero_tests(function: &Function) -> Vec<(Value, Value)> {
    let is_test = |&value: &Value| {
        function.opcode(value) == Opcode::ICmp
            && function.stored(value).int_predicate().is_equality()
            && function.opcode(function.operand(value, 0)) == Opcode::Call
            && function.is_zero(function.operand(value, 1))
    };
    let mut tests: Vec<_> = function.values().filter(is_test).map(|test| (function.operand(test, 0), test)).collect();
    tests.sort_unstable();
    tests
}

struct Planner<'a> {
    function: &'a Function,
    unit: &'a Unit<'a>,
    is_unused: bool,
    is_only_tested: bool,
}

impl Planner<'_> {
    fn string(&self, address: Value) -> Option<&[u8]> {
        constant_string(self.function, self.unit.module, address)
    }

    fn plan(&self, routine: Routine, arguments: &[Value]) -> Option<Rewrite> {
        let size = |length: usize| Number(Type::I64, length as u64);
        let copy = |to, from, length, outcome| Rewrite::Bulk(Opcode::Memcpy, [Given(to), Given(from), length], outcome);
        Some(match (routine, arguments) {
            (Routine::Bulk(opcode), &[to, from, length]) => Rewrite::Bulk(opcode, [to, from, length].map(Given), START),
            (Routine::Bzero, &[to, length]) => {
                Rewrite::Bulk(Opcode::Memset, [Given(to), Number(Type::I8, 0), Given(length)], Outcome::Nothing)
            }
            (Routine::Mempcpy, &[to, from, length]) => {
                copy(to, from, Given(length), Outcome::Destination(Given(length)))
            }
            (Routine::Strcpy, &[to, from]) => copy(to, from, size(self.string(from)?.len() + 1), START),
            (Routine::Stpcpy, &[to, from]) => {
                let length = self.string(from)?.len();
                copy(to, from, size(length + 1), Outcome::Destination(size(length)))
            }
            (Routine::Strncpy, &[to, from, length])
                if self.function.as_bits(length)? <= self.string(from)?.len() as u64 + 1 =>
            {
                copy(to, from, Given(length), START)
            }
            (Routine::Sprintf, &[to, format]) => {
                let length = self.string(format).filter(|text| !text.contains(&b'%'))?.len();
                copy(to, format, size(length + 1), Outcome::Count(length as u64))
            }
            (Routine::Checked(plain), &[ref rest @ .., room]) => {
                return self.uncheck(plain, rest, self.function.as_bits(room)?);
            }
            (Routine::Release(_), &[pointer, ..]) if self.function.is_zero(pointer) => Rewrite::Remove,
            (Routine::Memcmp | Routine::Bcmp, &[_, _, length]) if self.is_only_tested => {
                let most = if self.unit.favors_size() { 8 } else { MAX_COMPARED };
                Rewrite::CompareBytes(self.function.as_bits(length).filter(|length| (1..=most).contains(length))?)
            }
            (Routine::Strlen, _) if self.is_only_tested => Rewrite::TestFirstByte,
            _ => return self.is_unused.then(|| self.plan_output(routine, arguments))?,
        })
    }

    /// A checked call, where the check cannot fail. An object of unknown size has all the `room` there is.
    fn uncheck(&self, plain: &'static str, arguments: &[Value], room: u64) -> Option<Rewrite> {
        let needed = match *arguments {
            _ if room == u64::MAX => 0,
            _ if plain.ends_with("cat") => return None,
            [_, _, length] => self.function.as_bits(length)?,
            [_, text] => self.string(text)?.len() as u64 + 1,
            _ => return None,
        };
        let call = || Rewrite::Call(plain, arguments.iter().copied().map(Given).collect());
        (needed <= room).then(|| Some(self.plan(lookup(plain)?.0, arguments).unwrap_or_else(call)))?
    }

    /// These substitutes give other results.
    fn plan_output(&self, routine: Routine, arguments: &[Value]) -> Option<Rewrite> {
        let call = |name, operands: &[Operand]| Rewrite::Call(name, operands.into());
        let format = |address, argument| Some((self.string(address)?, self.function.ty(argument)));
        let literal = |address| self.string(address).filter(|text| routine == Routine::Fputs || !text.contains(&b'%'));
        Some(match (routine, arguments) {
            (Routine::Printf, &[text]) => match *literal(text)? {
                [] => Rewrite::Remove,
                [letter] => call("putchar", &[Number(Type::I32, letter.into())]),
                _ => return None,
            },
            (Routine::Printf, &[text, argument]) => match format(text, argument)? {
                (b"%s\n", Type::PTR) => call("puts", &[Given(argument)]),
                (b"%c", Type::I32) => call("putchar", &[Given(argument)]),
                _ => return None,
            },
            (Routine::Fprintf, &[file, text]) | (Routine::Fputs, &[text, file]) => match *literal(text)? {
                [letter] => call("fputc", &[Number(Type::I32, letter.into()), Given(file)]),
                ref all @ [_, ..] if !self.unit.favors_size() => call(
                    "fwrite",
                    &[Given(text), Number(Type::I64, 1), Number(Type::I64, all.len() as u64), Given(file)],
                ),
                _ => return None,
            },
            (Routine::Fprintf, &[file, text, argument]) => match format(text, argument)? {
                (b"%s", Type::PTR) => call("fputs", &[Given(argument), Given(file)]),
                (b"%c", Type::I32) => call("fputc", &[Given(argument), Given(file)]),
                _ => return None,
            },
            (Routine::Sprintf, &[to, text, argument]) if format(text, argument)? == (b"%s", Type::PTR) => {
                call("strcpy", &[Given(to), Given(argument)])
            }
            _ => return None,
        })
    }
}

fn make(builder: &mut Builder, operand: Operand) -> Value {
    match operand {
        Given(value) => builder.resolve(value),
        Number(ty, bits) => builder.constant(ty, bits),
    }
}

/// Builds the replacement of `call`, and returns what its users get. `tests` compare its result with zero.
fn apply(
    builder: &mut Builder,
    unit: &Unit,
    call: Value,
    rewrite: &Rewrite,
    tests: &[(Value, Value)],
) -> Option<Value> {
    let first = builder.operand(call, 1);
    let tested = match *rewrite {
        Rewrite::Remove => return None,
        Rewrite::Bulk(opcode, operands, outcome) => return bulk(builder, opcode, operands, outcome),
        Rewrite::Call(name, ref operands) => {
            let (global, signature) = unit.library?.substitutes[name];
            let arguments: SmallVec<[Value; 4]> = operands.iter().map(|&operand| make(builder, operand)).collect();
            let (callee, ty) = (builder.global(global, 0), unit.module.context.signature(signature).result.ty);
            let result = builder.call(signature, ty, callee, &arguments);
            let flags = builder.flags(call);
            builder.set_flags(result, flags);
            return (builder.use_count(call) > 0).then_some(result);
        }
        Rewrite::CompareBytes(length) => differing_bits(builder, [first, builder.operand(call, 2)], length),
        Rewrite::TestFirstByte => builder.load(Type::I8, first, Align::ONE),
    };
    let ty = builder.ty(tested);
    let zero = builder.zero(ty);
    for &(_, test) in tests {
        let predicate: IntPredicate = builder.stored(test).int_predicate();
        builder.set_node(test, Node::icmp(predicate, tested, zero));
    }
    None
}

fn bulk(builder: &mut Builder, opcode: Opcode, operands: [Operand; 3], outcome: Outcome) -> Option<Value> {
    let mut operands = operands.map(|operand| make(builder, operand));
    if opcode == Opcode::Memset {
        operands[1] = builder.resize(operands[1], Type::I8, Opcode::ZExt);
    }
    builder.push(Node::bulk(opcode, operands, Align::ONE, Align::ONE), Type::VOID);
    Some(match outcome {
        Outcome::Nothing => return None,
        Outcome::Count(count) => builder.constant(Type::I32, count),
        Outcome::Destination(Number(_, distance)) => builder.offset(operands[0], distance as i64),
        Outcome::Destination(distance) => {
            let distance = make(builder, distance);
            builder.push(Node::index(operands[0], distance, 1), Type::PTR)
        }
    })
}

/// A word that is zero if the two ranges are equal. The last word of each may overlap the one before.
fn differing_bits(builder: &mut Builder, addresses: [Value; 2], length: u64) -> Value {
    let size = 1 << length.min(8).ilog2();
    let ty = Type::int(8 * size as u32);
    let mut all = None;
    for start in (0..length).step_by(size as usize) {
        let words = addresses.map(|address| {
            let address = builder.offset(address, start.min(length - size) as i64);
            builder.load(ty, address, Align::ONE)
        });
        let bits = builder.apply(Opcode::Xor, &words);
        all = Some(all.map_or(bits, |earlier| builder.apply(Opcode::Or, &[earlier, bits])));
    }
    all.expect("the length is not zero")
}
