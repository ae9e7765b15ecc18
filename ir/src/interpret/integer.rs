//! Integer operations, stated once on mathematical integers.

use num_bigint::BigInt;

use super::limb::{self, Limb, Limbs, State};
use super::memory::Memory;
use super::number::Number;
use super::{Outcome, undefined};
use crate::{Flags, IntPredicate, Node, Opcode, Type, mask};

/// One lane of an operation from integers of type `source` to one of type `ty`. No operand is poison.
pub(super) fn apply(memory: &Memory, node: &Node, source: Type, ty: Type, operands: [&[Limb]; 3]) -> Outcome<Limbs> {
    let mut result = concrete(node, source.bits(), ty, operands)?;
    if !operands.iter().all(|operand| limb::all_known(operand)) {
        trace_unknown(memory, node, source, ty, operands, &mut result)?;
    }
    Ok(result)
}

fn concrete(node: &Node, width: u32, ty: Type, operands: [&[Limb]; 3]) -> Outcome<Limbs> {
    let unsigned_product = matches!(node.opcode, Opcode::UMulHigh | Opcode::UMulOverflow)
        || (node.opcode == Opcode::Mul && node.flags.contains(Flags::NUW));
    let result = if width.max(ty.bits()) <= 64 && !(unsigned_product && width == 64) {
        compute::<i128>(node, width, ty.bits(), operands)?.map(|number| number.write(ty.bits()))
    } else {
        compute::<BigInt>(node, width, ty.bits(), operands)?.map(|number| number.write(ty.bits()))
    };
    Ok(result.unwrap_or_else(|| limb::poison(ty)))
}

/// The result before wrapping, or `None` for poison.
fn compute<N: Number>(node: &Node, width: u32, result_width: u32, operands: [&[Limb]; 3]) -> Outcome<Option<N>> {
    let [a, b, c] = operands.map(|limbs| move || N::read(limbs));
    let (signed_a, signed_b) = (|| a().signed(width), || b().signed(width));
    let (zero, has) = (|| N::from(0), |flag| node.flags.contains(flag));
    let unless = |poison: bool, number: N| (!poison).then_some(number);
    let truth = |holds: bool| Some(N::from(holds.into()));
    let wrapping = |unsigned: &dyn Fn() -> N, signed: N| {
        let wraps = (has(Flags::NUW) && !unsigned().fits_unsigned(result_width))
            || (has(Flags::NSW) && !signed.fits_signed(result_width));
        unless(wraps, signed)
    };
    let saturated = |number: N| number.clamp(zero() - N::power(width - 1), N::power(width - 1) - N::from(1));
    let amount = || (b() < N::from(width.into())).then(|| b().low() as u32);
    let rotation = || (c() % N::from(width.into())).low() as u32;

    Ok(match node.opcode {
        Opcode::Add => wrapping(&|| a() + b(), signed_a() + signed_b()),
        Opcode::Sub => wrapping(&|| a() - b(), signed_a() - signed_b()),
        Opcode::Mul => wrapping(&|| a() * b(), signed_a() * signed_b()),
        Opcode::UDiv | Opcode::SDiv | Opcode::URem | Opcode::SRem if b() == zero() => {
            return undefined("a division by zero");
        }
        Opcode::SDiv | Opcode::SRem if !(signed_a() / signed_b()).fits_signed(width) => {
            return undefined("a signed division overflows");
        }
        Opcode::UDiv => unless(has(Flags::EXACT) && a() % b() != zero(), a() / b()),
        Opcode::SDiv => unless(has(Flags::EXACT) && signed_a() % signed_b() != zero(), signed_a() / signed_b()),
        Opcode::URem => Some(a() % b()),
        Opcode::SRem => Some(signed_a() % signed_b()),
        Opcode::And => Some(a() & b()),
        Opcode::Or => unless(has(Flags::DISJOINT) && a() & b() != zero(), a() | b()),
        Opcode::Xor => Some(a() ^ b()),
        Opcode::Shl => amount().and_then(|amount| wrapping(&|| a() << amount, signed_a() << amount)),
        Opcode::LShr | Opcode::AShr => amount().and_then(|amount| {
            let number = if node.opcode == Opcode::LShr { a() } else { signed_a() };
            unless(has(Flags::EXACT) && a() >> amount << amount != a(), number >> amount)
        }),
        Opcode::UMulHigh => Some((a() * b()) >> width),
        Opcode::SMulHigh => Some((signed_a() * signed_b()) >> width),
        Opcode::UMin => Some(a().min(b())),
        Opcode::UMax => Some(a().max(b())),
        Opcode::SMin => Some(signed_a().min(signed_b())),
        Opcode::SMax => Some(signed_a().max(signed_b())),
        Opcode::UAddSat => Some((a() + b()).min(N::power(width) - N::from(1))),
        Opcode::USubSat => Some((a() - b()).max(zero())),
        Opcode::SAddSat => Some(saturated(signed_a() + signed_b())),
        Opcode::SSubSat => Some(saturated(signed_a() - signed_b())),
        Opcode::Fshl => Some(a() << rotation() | b() >> (width - rotation())),
        Opcode::Fshr => Some(signed_a() << (width - rotation()) | b() >> rotation()),
        Opcode::Abs => wrapping(&zero, signed_a().max(zero() - signed_a())),
        Opcode::Ctlz | Opcode::Cttz | Opcode::Ctpop | Opcode::Bswap | Opcode::BitReverse => {
            bit_by_bit(node, width, operands[0])
        }
        Opcode::UAddOverflow => truth(!(a() + b()).fits_unsigned(width)),
        Opcode::USubOverflow => truth(!(a() - b()).fits_unsigned(width)),
        Opcode::UMulOverflow => truth(!(a() * b()).fits_unsigned(width)),
        Opcode::SAddOverflow => truth(!(signed_a() + signed_b()).fits_signed(width)),
        Opcode::SSubOverflow => truth(!(signed_a() - signed_b()).fits_signed(width)),
        Opcode::SMulOverflow => truth(!(signed_a() * signed_b()).fits_signed(width)),
        Opcode::ICmp if has(Flags::SAME_SIGN) && signed_a() ^ signed_b() < zero() => None,
        Opcode::ICmp => truth(holds(node.int_predicate(), a().cmp(&b()), signed_a().cmp(&signed_b()))),
        Opcode::Trunc => wrapping(&a, signed_a()),
        Opcode::ZExt => unless(has(Flags::NON_NEGATIVE) && signed_a() < zero(), a()),
        Opcode::SExt => Some(signed_a()),
        opcode => unreachable!("{opcode:?} is not an integer operation"),
    })
}

/// The operations that count or move single bits.
fn bit_by_bit<N: Number>(node: &Node, width: u32, operand: &[Limb]) -> Option<N> {
    let bit = |index: u32| operand[index as usize / 64].bits >> (index % 64) & 1;
    let permuted = |from: &dyn Fn(u32) -> u32| {
        Some((0..width).rev().fold(N::from(0), |number, index| number << 1 | N::from(bit(from(index)))))
    };
    let zeros = |count: usize| {
        let is_poison = node.flags.contains(Flags::NON_ZERO) && count == width as usize;
        (!is_poison).then(|| N::from(count as u64))
    };
    match node.opcode {
        Opcode::Ctlz => zeros((0..width).rev().take_while(|&index| bit(index) == 0).count()),
        Opcode::Cttz => zeros((0..width).take_while(|&index| bit(index) == 0).count()),
        Opcode::Ctpop => Some(N::from((0..width).map(bit).sum())),
        Opcode::Bswap => permuted(&|index| width - 8 - index / 8 * 8 + index % 8),
        Opcode::BitReverse => permuted(&|index| width - 1 - index),
        opcode => unreachable!("{opcode:?} neither counts nor moves bits"),
    }
}

fn holds(predicate: IntPredicate, unsigned: std::cmp::Ordering, signed: std::cmp::Ordering) -> bool {
    match predicate {
        IntPredicate::Eq => unsigned.is_eq(),
        IntPredicate::Ne => unsigned.is_ne(),
        IntPredicate::Ugt => unsigned.is_gt(),
        IntPredicate::Uge => unsigned.is_ge(),
        IntPredicate::Ult => unsigned.is_lt(),
        IntPredicate::Ule => unsigned.is_le(),
        IntPredicate::Sgt => signed.is_gt(),
        IntPredicate::Sge => signed.is_ge(),
        IntPredicate::Slt => signed.is_lt(),
        IntPredicate::Sle => signed.is_le(),
    }
}

/// Marks what of `result` may differ in another execution. Bitwise operations are traced bit by bit, as bit-fields need.
fn trace_unknown(
    memory: &Memory,
    node: &Node,
    source: Type,
    ty: Type,
    operands: [&[Limb]; 3],
    result: &mut [Limb],
) -> Outcome<()> {
    if let [&[left], &[right], _] = operands
        && let Some(state) = on_addresses(memory, node, left, right, result[0].bits)
    {
        limb::degrade(result, state);
        return Ok(());
    }
    if node.opcode == Opcode::ICmp && operands[0][0].state == State::Sign && operands[1] == [Limb::known(0)] {
        return Ok(());
    }
    let numbers = |limbs: &[Limb]| limbs.iter().map(|&limb| memory.as_number(limb)).collect::<Limbs>();
    let (left, right) = (numbers(operands[0]), numbers(operands[1]));
    let traceable = node.flags.is_empty() && left.iter().chain(&right).all(|limb| limb.state == State::Plain);
    match node.opcode {
        Opcode::And | Opcode::Or | Opcode::Xor if traceable => {
            let passes = |limb: &Limb| match node.opcode {
                Opcode::And => limb.bits | limb.unknown,
                Opcode::Or => !limb.bits | limb.unknown,
                _ => u64::MAX,
            };
            for (result, (left, right)) in result.iter_mut().zip(left.iter().zip(&right)) {
                result.unknown = (left.unknown | right.unknown) & passes(left) & passes(right);
            }
        }
        Opcode::Shl | Opcode::LShr | Opcode::AShr | Opcode::Trunc | Opcode::ZExt | Opcode::SExt
            if traceable && limb::all_known(&right) =>
        {
            let widths = limb::widths(source.bits());
            let masks: Limbs =
                left.iter().zip(widths).map(|(limb, width)| Limb::known(limb.unknown & mask(width))).collect();
            let moved = concrete(node, source.bits(), ty, [&masks, &right, &[]])?;
            result.iter_mut().zip(moved).for_each(|(result, moved)| result.unknown = moved.bits);
        }
        opcode => {
            // Another execution might divide by zero, or overflow.
            let is_signed = matches!(opcode, Opcode::SDiv | Opcode::SRem);
            let divides = is_signed || matches!(opcode, Opcode::UDiv | Opcode::URem);
            if divides && (!limb::all_known(&right) || (is_signed && is_minus_one(&right, source))) {
                memory.lose_track();
            }
            limb::degrade(result, State::Doubtful);
        }
    }
    Ok(())
}

pub(super) fn is_minus_one(limbs: &[Limb], ty: Type) -> bool {
    limbs.iter().zip(limb::widths(ty.bits())).all(|(limb, width)| limb.bits == mask(width))
}

/// The state of a result that does not depend on where objects lie, though an operand is an address.
fn on_addresses(memory: &Memory, node: &Node, left: Limb, right: Limb, result: u64) -> Option<State> {
    if !left.is_certain() || !right.is_certain() {
        return None;
    }
    let (address, other) = if left.state == State::Address { (left, right) } else { (right, left) };
    let together = other.state == State::Address && memory.in_one_object(left.bits, right.bits);
    let inside = |limb: Limb| memory.object_at(limb.bits).is_some_and(|object| object.reaches(limb.bits));
    let moved = || (node.flags.is_empty() && memory.in_one_object(address.bits, result)).then_some(State::Address);
    match node.opcode {
        Opcode::Add if other.is_known() => moved(),
        Opcode::Sub if right.is_known() => moved(),
        Opcode::Sub => together.then_some(State::Plain),
        Opcode::ICmp if together => {
            (node.int_predicate().is_equality() || (inside(left) && inside(right))).then_some(State::Plain)
        }
        Opcode::ICmp if other == Limb::known(0) => inside(address).then_some(State::Plain),
        Opcode::ICmp if other.state == State::Address && node.int_predicate().is_equality() => {
            (memory.is_unique(left.bits) && memory.is_unique(right.bits)).then_some(State::Plain)
        }
        _ => None,
    }
}
