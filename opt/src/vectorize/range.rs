//! The numbers that an integer lane can hold.

use hardie_ir::{Opcode, mask};

/// A lane equals one of the numbers `low..=high`, modulo its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
    pub fn exactly(number: i128) -> Self {
        Self { low: number, high: number }
    }

    /// All signed or unsigned numbers of `bits` bits.
    pub fn all(bits: u32, signed: bool) -> Self {
        let low = if signed { -1 << (bits - 1) } else { 0 };
        Self { low, high: low + i128::from(mask(bits)) }
    }

    /// What it holds as a signed or an unsigned number of `bits` bits.
    pub fn read(self, bits: u32, signed: bool) -> Self {
        let all = Self::all(bits, signed);
        let low = all.low + (self.low.wrapping_sub(all.low) & i128::from(mask(bits)));
        let high = self.high.checked_sub(self.low).and_then(|span| low.checked_add(span));
        high.filter(|&high| high <= all.high).map_or(all, |high| Self { low, high })
    }

    /// The reading with fewer numbers.
    pub fn tightest(self, bits: u32) -> Self {
        self.read(bits, true).tighter(self.read(bits, false))
    }

    pub fn tighter(self, other: Self) -> Self {
        if other.high - other.low < self.high - self.low { other } else { self }
    }

    pub fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// How many bits hold all that a lane of `bits` bits can be, as a signed or an unsigned number.
    pub fn size(self, bits: u32, signed: bool) -> u32 {
        let Self { low, high } = self.read(bits, signed);
        128 - high.max(!low).max(0).leading_zeros() + u32::from(signed)
    }

    /// Of a result of `bits` bits from two operands of that width.
    pub fn of_binary(opcode: Opcode, sides: [Self; 2], bits: u32) -> Option<Self> {
        use Opcode::*;
        let [left, right] = match opcode {
            Add | Sub | Mul | Shl => sides.map(|side| side.tightest(bits)),
            _ => sides.map(|side| side.read(bits, matches!(opcode, SMin | SMax | AShr | SDiv))),
        };
        let corners = |apply: fn(i128, i128) -> Option<i128>| {
            let pairs = [left.low, left.high].map(|own| [right.low, right.high].map(|other| apply(own, other)));
            pairs
                .as_flattened()
                .iter()
                .map(|corner| corner.map(Self::exactly))
                .reduce(|all, next| Some(all?.union(next?)))?
        };
        let is_count = right.is_within(Self { low: 0, high: i128::from(bits) - 1 });
        match opcode {
            Add => corners(i128::checked_add),
            Sub => corners(i128::checked_sub),
            Mul => corners(i128::checked_mul),
            Shl if is_count => corners(|number, count| number.checked_mul(1 << count)),
            LShr | AShr if is_count => corners(|number, count| Some(number >> count)),
            LShr | AShr => Some(left.union(Self::exactly(0))),
            UDiv | SDiv if right.low > 0 => corners(i128::checked_div),
            URem if right.low > 0 => Some(Self { low: 0, high: left.high.min(right.high - 1) }),
            UMin | SMin => corners(|own, other| Some(own.min(other))),
            UMax | SMax => corners(|own, other| Some(own.max(other))),
            And => Some(Self { low: 0, high: left.high.min(right.high) }),
            Or | Xor => {
                let size = |signed| sides.map(|side| side.size(bits, signed)).into_iter().fold(1, u32::max);
                Some(Self::all(size(false), false).tighter(Self::all(size(true), true)))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use hardie_ir::sign_extend;

    use super::*;

    #[test]
    fn every_result_lies_in_its_range() {
        use Opcode::*;
        let ranges = || (-4..8).flat_map(|low| (low..low + 8).map(move |high| Range { low, high }));
        let members = |range: Range| (range.low..=range.high).map(|number| number as u64 & 7);
        for opcode in [Add, Sub, Mul, Shl, LShr, AShr, UDiv, SDiv, URem, UMin, SMin, UMax, SMax, And, Or, Xor] {
            for (first, second) in ranges().flat_map(|first| ranges().map(move |second| (first, second))) {
                let Some(range) = Range::of_binary(opcode, [first, second], 3) else { continue };
                for (left, right) in members(first).flat_map(|left| members(second).map(move |right| (left, right))) {
                    let [own, other] = [left, right].map(|side| sign_extend(side, 3));
                    let result = match opcode {
                        Shl | LShr | AShr if right > 2 => continue,
                        Add => left + right,
                        Sub => left.wrapping_sub(right),
                        Mul => left * right,
                        Shl => left << right,
                        LShr => left >> right,
                        AShr => (own >> right) as u64,
                        UDiv => left / right,
                        SDiv => (own / other) as u64,
                        URem => left % right,
                        UMin => left.min(right),
                        UMax => left.max(right),
                        SMin => own.min(other) as u64,
                        SMax => own.max(other) as u64,
                        And => left & right,
                        Or => left | right,
                        _ => left ^ right,
                    };
                    let is_member = members(range.tightest(3)).any(|member| member == result & 7);
                    assert!(is_member, "{opcode:?} of {first:?} and {second:?}");
                }
            }
        }
    }
}
