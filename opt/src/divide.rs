//! Division by a constant becomes multiplication by its scaled reciprocal, after Granlund and Montgomery.
//!
//! ```text
//! udiv i32 x, 10   =>   trunc ((zext x * 0xcccccccd) >> 35)
//! ```
//!
//! With `m = ceil(2^p / d)`, `x * m >> p` is the quotient for every `x < 2^n` if the error `m * d - 2^p` is at most
//! `2^(p - n)`. The least such `p` gives the smallest multiplier.

use hardie_ir::{
    Attributes, Builder, Flags, Function, IntPredicate, KnownBits, Node, Opcode, Type, Value, mask, sign_extend,
};

use crate::fold::integer::inverse;
use crate::unit::Unit;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    !unit.attributes.contains(Attributes::MIN_SIZE)
        && function.may_have(&[Opcode::UDiv, Opcode::URem, Opcode::SDiv, Opcode::SRem])
        && expand_tests(function) | expand_all(function)
}

/// The remainder that `compare` alone uses, only to test it for zero.
fn tested_remainder(function: &Function, compare: Value) -> Option<Value> {
    let test = Some(function.stored(compare)).filter(|test| test.opcode == Opcode::ICmp)?;
    let remainder = function.operand(compare, 0);
    let is_divisor = |divisor: i64| divisor > 1 && divisor.count_ones() > 1;
    (matches!(function.opcode(remainder), Opcode::URem | Opcode::SRem)
        && test.int_predicate().is_equality()
        && function.is_zero(function.operand(compare, 1))
        && function.use_count(remainder) == 1
        && function.as_signed(function.operand(remainder, 1)).is_some_and(is_divisor))
    .then_some(remainder)
}

/// Multiplying by the inverse of an odd divisor maps its multiples, and only those, to their quotients. A rotation puts
/// the bits that a factor of two would clear on top. Signed quotients are first raised until none is negative.
fn expand_tests(function: &mut Function) -> bool {
    let is_chosen = |function: &Function, value| tested_remainder(function, value).is_some();
    let mut remainders = Vec::new();
    let changed = crate::edit::expand(function, is_chosen, |builder, compare| {
        let remainder = builder.operand(compare, 0);
        let (node, ty) = (builder.node(remainder), builder.ty(remainder));
        let divisor = builder.stored(node.operands()[1]).bits();
        let zeros = divisor.trailing_zeros();
        let mut image = builder.apply_int(Opcode::Mul, node.operands()[0], inverse(divisor >> zeros) as i64);
        let mut last = mask(ty.bits()) / divisor;
        if node.opcode == Opcode::SRem {
            let most = (mask(ty.bits()) >> 1) / divisor;
            (image, last) = (builder.apply_int(Opcode::Add, image, (most << zeros) as i64), 2 * most);
        }
        if zeros > 0 {
            let amount = builder.constant(ty, zeros.into());
            image = builder.apply(Opcode::Fshr, &[image, image, amount]);
        }
        remainders.push(remainder);
        let is_equal = builder.stored(compare).int_predicate() == IntPredicate::Eq;
        Some(builder.icmp_int(if is_equal { IntPredicate::Ule } else { IntPredicate::Ugt }, image, last as i64))
    });
    remainders.into_iter().for_each(|remainder| function.remove(remainder));
    changed
}

fn expand_all(function: &mut Function) -> bool {
    let is_chosen = |function: &Function, value| {
        matches!(function.opcode(value), Opcode::UDiv | Opcode::URem | Opcode::SDiv | Opcode::SRem)
            && function
                .as_signed(common_lane(function, function.operand(value, 1)))
                .is_some_and(|divisor| divisor.unsigned_abs() > 1)
    };
    crate::edit::expand(function, is_chosen, |builder, division| {
        let node = builder.node(division);
        let (dividend, divisor) = (node.operands()[0], node.operands()[1]);
        let lane = common_lane(builder, divisor);
        let (bits, width) = (builder.stored(lane).bits(), builder.ty(lane).bits());
        let is_signed = matches!(node.opcode, Opcode::SDiv | Opcode::SRem);
        let quotient = match is_signed {
            _ if node.flags.contains(Flags::EXACT) => exact(builder, dividend, bits, is_signed),
            true => signed(builder, dividend, sign_extend(bits, width)),
            false => unsigned(builder, dividend, bits),
        };
        if matches!(node.opcode, Opcode::UDiv | Opcode::SDiv) {
            return Some(quotient);
        }
        let product = builder.apply(Opcode::Mul, &[quotient, divisor]);
        Some(builder.apply(Opcode::Sub, &[dividend, product]))
    })
}

/// The constant in every lane of `value`, or else `value` itself.
fn common_lane(function: &Function, value: Value) -> Value {
    match function.elements(value) {
        [first, rest @ ..] if rest.iter().all(|lane| lane == first) => *first,
        _ => value,
    }
}

/// The type in which a `ty` is multiplied. Wider lanes would take more registers.
fn word_type(ty: Type) -> Type {
    if ty.is_vector() { ty } else { Type::I64 }
}

/// The multiplier and the shift that divide every number of `bits` bits by `divisor`, which is below 2^63.
fn reciprocal(divisor: u64, bits: u32, least_shift: u32) -> (u128, u32) {
    let divisor = u128::from(divisor);
    let attempt = |shift: u32| {
        let multiplier = (1u128 << shift).div_ceil(divisor);
        (multiplier * divisor - (1 << shift) <= 1 << (shift - bits)).then_some((multiplier, shift))
    };
    (least_shift.max(bits)..128).find_map(attempt).expect("a shift by the widths of both numbers is enough")
}

/// Without a remainder, dividing by an odd number is multiplying by its inverse modulo 2^64.
fn exact(builder: &mut Builder, dividend: Value, divisor: u64, is_signed: bool) -> Value {
    let (ty, zeros) = (builder.ty(dividend), divisor.trailing_zeros());
    let odd = if is_signed { (sign_extend(divisor, ty.element().bits()) >> zeros) as u64 } else { divisor >> zeros };
    let amount = builder.int(ty, zeros.into());
    let shift = Node::new(if is_signed { Opcode::AShr } else { Opcode::LShr }, &[dividend, amount]);
    let shifted = builder.push(shift.with_flags(Flags::EXACT), ty);
    builder.apply_int(Opcode::Mul, shifted, inverse(odd) as i64)
}

fn unsigned(builder: &mut Builder, dividend: Value, divisor: u64) -> Value {
    let ty = builder.ty(dividend);
    if divisor.is_power_of_two() {
        return builder.apply_int(Opcode::LShr, dividend, divisor.ilog2().into());
    }
    if divisor >> (ty.element().bits() - 1) != 0 {
        let fits = builder.icmp_int(IntPredicate::Uge, dividend, divisor as i64);
        return builder.cast(Opcode::ZExt, fits, ty);
    }
    let known = if ty.is_vector() { KnownBits::default() } else { KnownBits::of(builder, dividend) };
    let bits = 64 - known.max(ty.element().bits()).leading_zeros();
    let wide = builder.resize(dividend, word_type(ty), Opcode::ZExt);
    let quotient = unsigned_word(builder, wide, divisor, bits);
    builder.resize(quotient, ty, Opcode::ZExt)
}

/// Divides a word that has at most `bits` bits.
fn unsigned_word(builder: &mut Builder, dividend: Value, divisor: u64, bits: u32) -> Value {
    let word = builder.ty(dividend).element().bits();
    let (multiplier, shift) = reciprocal(divisor, bits, 0);
    if shift < word && multiplier >> (word - bits) == 0 {
        let product = builder.apply_int(Opcode::Mul, dividend, multiplier as i64);
        return builder.apply_int(Opcode::LShr, product, shift.into());
    }
    let (multiplier, shift) = reciprocal(divisor, bits, word);
    if multiplier >> word != 0 && divisor.is_multiple_of(2) {
        let zeros = divisor.trailing_zeros();
        let shifted = builder.apply_int(Opcode::LShr, dividend, zeros.into());
        return unsigned_word(builder, shifted, divisor >> zeros, bits - zeros);
    }
    let high = builder.apply_int(Opcode::UMulHigh, dividend, multiplier as i64);
    if multiplier >> word == 0 {
        return builder.apply_int(Opcode::LShr, high, (shift - word).into());
    }
    // The multiplier's extra bit adds the dividend. Halving first keeps the sum from overflowing.
    let difference = builder.apply(Opcode::Sub, &[dividend, high]);
    let half = builder.apply_int(Opcode::LShr, difference, 1);
    let sum = builder.apply(Opcode::Add, &[half, high]);
    builder.apply_int(Opcode::LShr, sum, (shift - word - 1).into())
}

fn signed(builder: &mut Builder, dividend: Value, divisor: i64) -> Value {
    let (ty, magnitude) = (builder.ty(dividend), divisor.unsigned_abs());
    let width = i64::from(ty.element().bits());
    let sign = builder.apply_int(Opcode::AShr, dividend, width - 1);
    let quotient = if magnitude.is_power_of_two() {
        // A negative number is raised first, so that the shift rounds it toward zero.
        let bias = builder.apply_int(Opcode::LShr, sign, width - i64::from(magnitude.ilog2()));
        let biased = builder.apply(Opcode::Add, &[dividend, bias]);
        builder.apply_int(Opcode::AShr, biased, magnitude.ilog2().into())
    } else {
        let wide = builder.resize(dividend, word_type(ty), Opcode::SExt);
        let floor = signed_floor(builder, wide, magnitude, ty.element().bits());
        let floor = builder.resize(floor, ty, Opcode::SExt);
        builder.apply(Opcode::Sub, &[floor, sign])
    };
    let zero = builder.zero(ty);
    if divisor < 0 { builder.apply(Opcode::Sub, &[zero, quotient]) } else { quotient }
}

/// The quotient of a word that fits `width` bits, less one if it is negative.
fn signed_floor(builder: &mut Builder, dividend: Value, divisor: u64, width: u32) -> Value {
    let word = builder.ty(dividend).element().bits();
    let product_fits = 2 * width <= word;
    let (multiplier, shift) = reciprocal(divisor, width - 1, if product_fits { 0 } else { word });
    if product_fits {
        let product = builder.apply_int(Opcode::Mul, dividend, multiplier as i64);
        return builder.apply_int(Opcode::AShr, product, shift.into());
    }
    let mut high = builder.apply_int(Opcode::SMulHigh, dividend, multiplier as i64);
    if multiplier >> (word - 1) != 0 {
        high = builder.apply(Opcode::Add, &[high, dividend]);
    }
    builder.apply_int(Opcode::AShr, high, (shift - word).into())
}

#[cfg(test)]
mod tests {
    use hardie_ir::{Block, Context, IdVec, Signature};

    use super::*;
    use crate::fold;

    /// Runs a function of one block.
    fn evaluate(function: &Function, argument: u64) -> u64 {
        let mut numbers: IdVec<Value, _> = function.values().map(|value| function.as_bits(value)).collect();
        numbers[function.params()[0]] = Some(argument);
        for instruction in function.body(Block::ENTRY) {
            numbers[instruction] = fold::evaluate(function, instruction, |operand| numbers[operand]);
        }
        numbers[function.operand(function.terminator(Block::ENTRY), 0)].unwrap()
    }

    fn check(opcode: Opcode, flags: Flags, ty: Type, divisor: u64, dividends: &[u64]) {
        let context = Context::default();
        let mut before = Function::new(&context, context.intern_signature(&Signature::new(ty, &[ty])));
        let builder = &mut Builder::new(&mut before, Block::ENTRY);
        let operands = [builder.params()[0], builder.constant(ty, divisor)];
        let result = builder.push(Node::new(opcode, &operands).with_flags(flags), ty);
        builder.ret(Some(result));
        let mut after = before.clone();
        if !expand_all(&mut after) {
            return assert!(sign_extend(divisor, ty.bits()).unsigned_abs() <= 1);
        }
        for &dividend in dividends {
            assert_eq!(
                evaluate(&after, dividend),
                evaluate(&before, dividend),
                "{opcode:?} {ty:?} {dividend}, {divisor}"
            );
        }
    }

    #[test]
    fn divisibility_is_exact_for_every_byte() {
        let context = Context::default();
        let signature = context.intern_signature(&Signature::new(Type::I1, &[Type::I8]));
        for (divisor, opcode) in (3..128).flat_map(|divisor| [(divisor, Opcode::URem), (divisor, Opcode::SRem)]) {
            let mut before = Function::new(&context, signature);
            let builder = &mut Builder::new(&mut before, Block::ENTRY);
            let remainder = builder.apply_int(opcode, builder.params()[0], divisor);
            let result = builder.icmp_int([IntPredicate::Eq, IntPredicate::Ne][divisor as usize / 2 % 2], remainder, 0);
            builder.ret(Some(result));
            let mut after = before.clone();
            assert_eq!(expand_tests(&mut after), divisor.count_ones() > 1);
            (0..256).for_each(|x| assert_eq!(evaluate(&after, x), evaluate(&before, x), "{opcode:?} {x}, {divisor}"));
        }
    }

    #[test]
    fn every_kind_of_divisor_gives_the_true_result() {
        for width in [3, 8, 16, 31, 32, 33, 48, 63, 64] {
            let near_powers = (0..width).flat_map(|bit| [-1, 0, 1].map(|step| (1u64 << bit).wrapping_add_signed(step)));
            let magnitudes = (0..40).chain([641, 1_000_000_007, 0x1234_5678_9abc_def1]).chain(near_powers);
            let numbers: Vec<u64> = magnitudes
                .flat_map(|number| [number, number.wrapping_neg()])
                .map(|number| number & mask(width))
                .collect();
            for &divisor in numbers.iter().filter(|&&divisor| divisor != 0) {
                // Rounding goes wrong first next to the greatest multiples.
                let multiples = [mask(width), mask(width) >> 1].map(|limit| limit - limit % divisor);
                let hard = multiples
                    .into_iter()
                    .flat_map(|number| [number, number.wrapping_sub(1), number.wrapping_neg(), !number]);
                let dividends: Vec<u64> =
                    hard.map(|number| number & mask(width)).chain(numbers.iter().copied().step_by(7)).collect();
                for opcode in [Opcode::UDiv, Opcode::URem, Opcode::SDiv, Opcode::SRem] {
                    check(opcode, Flags::empty(), Type::int(width), divisor, &dividends);
                }
                check(Opcode::UDiv, Flags::EXACT, Type::int(width), divisor, &multiples);
                check(Opcode::SDiv, Flags::EXACT, Type::int(width), divisor, &[multiples[1], divisor]);
            }
        }
    }
}
