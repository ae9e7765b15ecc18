//! Integer operations on numbers of any width, written once for machine words and for big integers.
//!
//! Where the true result is poison, this gives the wrapped result or zero. Either refines poison, and neither spreads.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Rem, Shl, Shr, Sub};

use hardie_ir::{IntPredicate, Node, Opcode};
use num_bigint::BigInt;

/// A signed number with room for twice the width in use, except that a product may wrap there.
pub trait Number:
    Clone
    + Ord
    + From<u32>
    + TryInto<u32>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    fn times(self, other: Self) -> Self;
    fn has_bit(&self, index: u32) -> bool;

    fn power(exponent: u32) -> Self {
        Self::from(1) << exponent
    }

    /// The low `width` bits.
    fn wrap(self, width: u32) -> Self {
        self & (Self::power(width) - 1.into())
    }

    /// The signed meaning of a wrapped number.
    fn signed(self, width: u32) -> Self {
        if self.has_bit(width - 1) { self - Self::power(width) } else { self }
    }
}

impl Number for i128 {
    fn times(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }

    fn has_bit(&self, index: u32) -> bool {
        self >> index & 1 != 0
    }
}

impl Number for BigInt {
    fn times(self, other: Self) -> Self {
        self * other
    }

    fn has_bit(&self, index: u32) -> bool {
        self.bit(index.into())
    }
}

pub fn compare<N: Number>(predicate: IntPredicate, left: N, right: N, width: u32) -> bool {
    let order = if predicate.is_signed() { left.signed(width).cmp(&right.signed(width)) } else { left.cmp(&right) };
    match predicate.unsigned() {
        IntPredicate::Eq => order.is_eq(),
        IntPredicate::Ne => order.is_ne(),
        IntPredicate::Ugt => order.is_gt(),
        IntPredicate::Uge => order.is_ge(),
        IntPredicate::Ult => order.is_lt(),
        _ => order.is_le(),
    }
}

/// The result of `node` on unsigned operands, the first of `width` bits, before it is wrapped to the result's width.
/// `None` for a division that traps, and for what is no integer operation.
pub fn evaluate<N: Number>(node: &Node, [a, b, c]: [N; 3], width: u32) -> Option<N> {
    use Opcode::*;
    let zero = || N::from(0);
    let truth = |holds: bool| N::from(holds.into());
    let signed = |number: N| number.signed(width);
    let (least, most) = (|| zero() - N::power(width - 1), || N::power(width - 1) - 1.into());
    let overflows_signed = |exact: N| truth(exact < least() || exact > most());
    let overflows = |exact: N| truth(exact >> width != zero());
    let amount = |number: N| number.try_into().ok().filter(|&amount: &u32| amount < width);
    Some(match node.opcode {
        UDiv | URem | SDiv | SRem if b == zero() => return None,
        SDiv | SRem if signed(a.clone()) == least() && signed(b.clone()) == zero() - 1.into() => return None,
        Add => a + b,
        Sub => a - b,
        Mul => a.times(b),
        UDiv => a / b,
        URem => a % b,
        SDiv => signed(a) / signed(b),
        SRem => signed(a) % signed(b),
        And | PtrMask => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => amount(b).map_or(zero(), |amount| a << amount),
        LShr => amount(b).map_or(zero(), |amount| a >> amount),
        AShr => amount(b).map_or(zero(), |amount| signed(a) >> amount),
        UMulHigh => a.times(b) >> width,
        SMulHigh => signed(a).times(signed(b)) >> width,
        UMin => a.min(b),
        UMax => a.max(b),
        SMin => signed(a).min(signed(b)),
        SMax => signed(a).max(signed(b)),
        UAddSat => (a + b).min(N::power(width) - 1.into()),
        USubSat => (a - b).max(zero()),
        SAddSat => (signed(a) + signed(b)).clamp(least(), most()),
        SSubSat => (signed(a) - signed(b)).clamp(least(), most()),
        Fshl => (a << width | b) >> (width - amount(c % width.into())?),
        Fshr => (a << width | b) >> amount(c % width.into())?,
        Abs => signed(a.clone()).max(zero() - signed(a)),
        Ctlz => N::from((0..width).rev().take_while(|&index| !a.has_bit(index)).count() as u32),
        Cttz => N::from((0..width).take_while(|&index| !a.has_bit(index)).count() as u32),
        Ctpop => N::from((0..width).filter(|&index| a.has_bit(index)).count() as u32),
        Bswap => reverse(a, width, 8),
        BitReverse => reverse(a, width, 1),
        UAddOverflow => overflows(a + b),
        USubOverflow => overflows(a - b),
        UMulOverflow => overflows(a.times(b)),
        SAddOverflow => overflows_signed(signed(a) + signed(b)),
        SSubOverflow => overflows_signed(signed(a) - signed(b)),
        SMulOverflow => overflows_signed(signed(a).times(signed(b))),
        ICmp => truth(compare(node.int_predicate(), a, b, width)),
        Trunc | ZExt | PtrToInt | IntToPtr | Bitcast | Freeze | Expect => a,
        SExt => signed(a),
        Select => [b, c].into_iter().nth((a == zero()).into())?,
        _ => return None,
    })
}

/// `number` with its groups of `group` bits in the opposite order.
fn reverse<N: Number>(number: N, width: u32, group: u32) -> N {
    (0..width / group).fold(0.into(), |result, index| result << group | (number.clone() >> (index * group)).wrap(group))
}

/// The inverse of an odd number modulo 2^64. Each of Newton's steps doubles the correct bits.
pub fn inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))))
}

/// Whether operands that are not poison give poison.
#[cfg(test)]
pub fn breaks_promise(node: Node, [a, b, _]: [u64; 3], source: u32, result: u64, width: u32) -> bool {
    use hardie_ir::{Flags, sign_extend};
    let unsigned = [a, b, result].map(i128::from);
    let signed = [sign_extend(a, source), sign_extend(b, source), sign_extend(result, width)].map(i128::from);
    let wraps = |[left, right, result]: [i128; 3]| match node.opcode {
        Opcode::Add => left + right != result,
        Opcode::Sub => left - right != result,
        Opcode::Mul => left * right != result,
        Opcode::Shl => left << b != result,
        Opcode::Abs => left.abs() != result,
        _ => left != result,
    };
    let is_inexact = || match node.opcode {
        Opcode::UDiv => a % b != 0,
        Opcode::SDiv => signed[0] % signed[1] != 0,
        _ => a.trailing_zeros() < b as u32,
    };
    let has = |flag| node.flags.contains(flag);
    (matches!(node.opcode, Opcode::Shl | Opcode::LShr | Opcode::AShr) && b >= width.into())
        || (has(Flags::NUW) && wraps(unsigned))
        || (has(Flags::NSW) && wraps(signed))
        || (has(Flags::EXACT) && is_inexact())
        || (has(Flags::DISJOINT) && a & b != 0)
        || (has(Flags::NON_NEGATIVE) && signed[0] < 0)
        || (has(Flags::SAME_SIGN) && (signed[0] < 0) != (signed[1] < 0))
        || (has(Flags::NON_ZERO) && a == 0)
}
