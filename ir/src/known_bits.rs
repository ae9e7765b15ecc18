//! Which bits of an integer or pointer of at most 64 bits are fixed, unless it is poison.
//!
//! Nothing here relies on a flag that a pass may drop, so an answer stays true for as long as the value exists.

use crate::{Flags, Function, Opcode, Value, mask, sign_extend};

/// How many levels of operands [`KnownBits::of`] looks at.
const MAX_DEPTH: u32 = 4;

/// The bits that are known to be zero and to be one. Bits past the value's width are in neither set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct KnownBits {
    pub zeros: u64,
    pub ones: u64,
}

/// The low `count` bits set, for any count.
fn low_bits(count: u32) -> u64 {
    !u64::MAX.checked_shl(count).unwrap_or(0)
}

impl KnownBits {
    /// What a short search through the operands of `value` shows.
    pub fn of(function: &Function, value: Value) -> Self {
        Self::search(function, value, MAX_DEPTH)
    }

    fn search(function: &Function, value: Value, depth: u32) -> Self {
        let operand = |operand| if depth == 0 { Self::default() } else { Self::search(function, operand, depth - 1) };
        Self::from_operands(function, value, operand)
    }

    /// The bits of `value`, given those of its operands.
    #[inline]
    pub fn from_operands(function: &Function, value: Value, known: impl Fn(Value) -> Self) -> Self {
        let ty = function.ty(value);
        if !ty.is_scalar() || ty.bits() > 64 {
            return Self::default();
        }
        let Self { zeros, ones } = Self::transfer(function, value, ty.bits(), known);
        Self { zeros: zeros & mask(ty.bits()), ones: ones & mask(ty.bits()) }
    }

    /// The number, if all `width` bits are known.
    pub fn as_constant(self, width: u32) -> Option<u64> {
        (width <= 64 && self.zeros | self.ones == mask(width)).then_some(self.ones)
    }

    /// The greatest unsigned number of `width` bits that fits.
    pub fn max(self, width: u32) -> u64 {
        !self.zeros & mask(width)
    }

    /// How many of the lowest bits are zero.
    pub fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    fn exactly(number: u64) -> Self {
        Self { zeros: !number, ones: number }
    }

    fn at_most(number: u64) -> Self {
        Self { zeros: !low_bits(64 - number.leading_zeros()), ones: 0 }
    }

    fn either(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones }
    }

    fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self { zeros: change(self.zeros), ones: change(self.ones) }
    }

    fn not(self) -> Self {
        Self { zeros: self.ones, ones: self.zeros }
    }

    /// A bit of the sum is known where both inputs are, and where the least and the greatest sum carry alike.
    fn sum(self, other: Self, carry: u64) -> Self {
        let least = self.ones.wrapping_add(other.ones).wrapping_add(carry);
        let greatest = (!self.zeros).wrapping_add(!other.zeros).wrapping_add(carry);
        let fixed = (self.zeros | self.ones) & (other.zeros | other.ones) & !(least ^ greatest);
        Self { zeros: !least & fixed, ones: least & fixed }
    }

    #[inline]
    fn transfer(function: &Function, value: Value, width: u32, known: impl Fn(Value) -> Self) -> Self {
        use Opcode::*;
        let node = function.stored(value);
        let of = |index| known(function.operand(value, index));
        let source_width = || function.ty(function.operand(value, 0)).bits();
        let amount = || function.as_bits(function.operand(value, 1)).filter(|&amount| amount < width.into());
        let multiple = |zeros: u32| Self { zeros: low_bits(zeros), ones: 0 };
        match node.opcode {
            Const => Self::exactly(node.bits()),
            Slot => multiple(node.align().log2()),
            Offset => of(0).sum(Self::exactly(node.bits()), 0),
            And | PtrMask => {
                let (left, right) = (of(0), of(1));
                Self { zeros: left.zeros | right.zeros, ones: left.ones & right.ones }
            }
            Or => {
                let (left, right) = (of(0), of(1));
                Self { zeros: left.zeros & right.zeros, ones: left.ones | right.ones }
            }
            Xor => {
                let (left, right) = (of(0), of(1));
                let (same, different) = (left.either(right), left.either(right.not()));
                Self { zeros: same.zeros | same.ones, ones: different.zeros | different.ones }
            }
            Add => of(0).sum(of(1), 0),
            Sub => of(0).sum(of(1).not(), 1),
            Mul => {
                let (left, right) = (of(0), of(1));
                let high = Self::at_most(left.max(width).saturating_mul(right.max(width)));
                Self { zeros: high.zeros | low_bits(left.trailing_zeros() + right.trailing_zeros()), ones: 0 }
            }
            UDiv => Self::at_most(of(0).max(width) / of(1).ones.max(1)),
            URem => Self::at_most(of(0).max(width).min(of(1).max(width).saturating_sub(1))),
            UMin => Self::at_most(of(0).max(width).min(of(1).max(width))),
            UMax | SMin | SMax => of(0).either(of(1)),
            Select => of(1).either(of(2)),
            Shl => match amount() {
                Some(amount) => of(0).map(|bits| bits << amount).with_zeros(low_bits(amount as u32)),
                None => multiple(of(0).trailing_zeros()),
            },
            LShr => match amount() {
                Some(amount) => of(0).map(|bits| bits >> amount).with_zeros(!(mask(width) >> amount)),
                None => Self::at_most(of(0).max(width)),
            },
            AShr => {
                amount().map_or(Self::default(), |amount| of(0).map(|bits| (sign_extend(bits, width) >> amount) as u64))
            }
            Ctlz | Cttz | Ctpop => Self::at_most(width.into()),
            Trunc | PtrToInt | IntToPtr => of(0),
            ZExt => of(0).with_zeros(!mask(source_width())),
            SExt => of(0).map(|bits| sign_extend(bits, source_width()) as u64),
            Phi if function.operands(value).len() <= 4 => {
                function.operands(value).map(&known).reduce(Self::either).unwrap_or_default()
            }
            // With `noundef` a range cannot fail, so it is never dropped.
            Load if node.flags.contains(Flags::NO_UNDEF) => match function.facts(value).range {
                Some((low, high)) if low < high => Self::at_most(high - 1),
                _ => Self::default(),
            },
            _ => Self::default(),
        }
    }

    fn with_zeros(self, zeros: u64) -> Self {
        Self { zeros: self.zeros | zeros, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_knows_exactly_the_bits_that_all_its_instances_share() {
        let sets = || (0..256).map(|code| KnownBits { zeros: code & 15, ones: code >> 4 });
        let sets = || sets().filter(|set| set.zeros & set.ones == 0);
        let members = |set: KnownBits| (0..16).filter(move |number| number & set.zeros == 0 && !number & set.ones == 0);
        for (left, right) in sets().flat_map(|left| sets().map(move |right| (left, right))) {
            let sums = members(left).flat_map(|a| members(right).map(move |b| KnownBits::exactly(a + b)));
            let low = |set: KnownBits| set.map(|bits| bits & 15);
            assert_eq!(Some(low(left.sum(right, 0))), sums.reduce(KnownBits::either).map(low));
        }
    }
}
