//! Sets of integers that are contiguous, perhaps across the wrap from the greatest to zero, and what compares say of them.

use hardie_ir::{Function, IntPredicate, Node, Opcode, Type, Value, mask};

/// `count` numbers of `width` bits from `start` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    start: u64,
    count: u128,
    width: u32,
}

impl Region {
    pub fn all(width: u32) -> Self {
        Self { start: 0, count: 1 << width, width }
    }

    pub fn empty(width: u32) -> Self {
        Self { start: 0, count: 0, width }
    }

    pub fn exactly(number: u64, width: u32) -> Self {
        Self::between(number, number, width)
    }

    pub fn width(self) -> u32 {
        self.width
    }

    pub fn count(self) -> u128 {
        self.count
    }

    pub fn is_empty(self) -> bool {
        self.count == 0
    }

    /// Its number, if it has just one.
    pub fn only(self) -> Option<u64> {
        (self.count == 1).then_some(self.start)
    }

    pub fn contains(self, number: u64) -> bool {
        u128::from(number.wrapping_sub(self.start) & mask(self.width)) < self.count
    }

    /// From `first` up to and including `last`.
    pub fn between(first: u64, last: u64, width: u32) -> Self {
        Self { start: first & mask(width), count: u128::from(last.wrapping_sub(first) & mask(width)) + 1, width }
    }

    /// The numbers `x` for which `x predicate y` holds for some `y` in `other`.
    pub fn allowed(predicate: IntPredicate, other: Region) -> Self {
        use IntPredicate::*;
        let (width, bias) = (other.width, other.bias(predicate));
        let (least, greatest) = other.shifted(bias).bounds();
        let biased = match predicate.unsigned() {
            Eq => return other,
            Ne => return if other.count == 1 { other.complement() } else { Self::all(width) },
            Ult => Self { start: 0, count: greatest.into(), width },
            Ule => Self::between(0, greatest, width),
            Ugt => Self::between(0, least, width).complement(),
            _ => Self::between(least, mask(width), width),
        };
        biased.shifted(bias)
    }

    /// The value that `condition` compares with a constant, and the numbers for which it holds.
    pub fn of_test(function: &Function, condition: Value) -> Option<(Value, Region)> {
        if function.opcode(condition) != Opcode::ICmp {
            return None;
        }
        let (subject, bound) = (function.operand(condition, 0), function.as_bits(function.operand(condition, 1))?);
        let bound = Self::exactly(bound, function.ty(subject).bits());
        let region = Self::allowed(function.stored(condition).int_predicate(), bound);
        if function.opcode(subject) == Opcode::Add
            && let Some(addend) = function.as_bits(function.operand(subject, 1))
        {
            return Some((function.operand(subject, 0), region.shifted(addend.wrapping_neg())));
        }
        Some((subject, region))
    }

    /// Adding this turns the predicate's order into the unsigned one, and back.
    fn bias(self, predicate: IntPredicate) -> u64 {
        u64::from(predicate.is_signed()) << (self.width - 1)
    }

    pub fn shifted(self, addend: u64) -> Self {
        Self { start: self.start.wrapping_add(addend) & mask(self.width), ..self }
    }

    pub fn complement(self) -> Self {
        Self { count: (1 << self.width) - self.count, ..self.shifted(self.count as u64) }
    }

    /// The least and the greatest unsigned number, of a region that is not empty.
    pub fn bounds(self) -> (u64, u64) {
        let last = u128::from(self.start) + self.count.max(1) - 1;
        if last > mask(self.width).into() { (0, mask(self.width)) } else { (self.start, last as u64) }
    }

    /// The common numbers, unless they are in two pieces.
    pub fn intersection(self, other: Self) -> Option<Self> {
        let total = 1 << self.width;
        if self.count == total || other.count == total {
            return Some(if self.count == total { other } else { self });
        }
        // In coordinates where `self` starts at zero, `other` may wrap around to its beginning.
        let start = u128::from(other.start.wrapping_sub(self.start) & mask(self.width));
        let direct = (start + other.count).min(self.count).saturating_sub(start);
        let wrapped = (start + other.count).saturating_sub(total).min(self.count);
        match (direct, wrapped) {
            (_, 0) => Some(Self { count: direct, ..other }),
            (0, _) => Some(Self { count: wrapped, ..self }),
            _ => None,
        }
    }

    /// A region that holds the common numbers, and perhaps more.
    pub fn narrowed(self, other: Self) -> Self {
        self.intersection(other).unwrap_or(if other.count < self.count { other } else { self })
    }

    /// The smallest region that holds the numbers of both.
    pub fn hull(self, other: Self) -> Self {
        let from = |first: Self, second: Self| {
            let end = u128::from(second.start.wrapping_sub(first.start) & mask(self.width)) + second.count;
            Self { count: end.max(first.count).min(1 << self.width), ..first }
        };
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => std::cmp::min_by_key(from(self, other), from(other, self), |region| region.count),
        }
    }

    /// Whether `x predicate y` is the same for all `x` in `self` and `y` in `other`.
    pub fn decides(self, predicate: IntPredicate, other: Self) -> Option<bool> {
        let never = |predicate| self.intersection(Self::allowed(predicate, other)).is_some_and(|both| both.count == 0);
        if never(predicate) { Some(false) } else { never(predicate.inverse()).then_some(true) }
    }

    /// Makes the test whether the integer `subject` is in the region. `build` adds each instruction.
    pub fn test<B>(self, subject: Value, builder: &mut B, build: fn(&mut B, Node, Type) -> Value) -> Value
    where
        B: std::ops::DerefMut<Target = Function>,
    {
        let (ty, outside) = (builder.ty(subject), self.complement());
        let (sign, last) = (1 << (self.width - 1), outside.start.wrapping_sub(1));
        let (predicate, left, bound) = match (self.count, outside.count, self.start, outside.start) {
            (0, ..) | (_, 0, ..) => return builder.constant(Type::I1, (self.count != 0).into()),
            (1, ..) => (IntPredicate::Eq, subject, self.start),
            (_, 1, ..) => (IntPredicate::Ne, subject, outside.start),
            (.., 0, end) => (IntPredicate::Ult, subject, end),
            (.., start, 0) => (IntPredicate::Ugt, subject, start - 1),
            (.., start, _) if start == sign => (IntPredicate::Slt, subject, last.wrapping_add(1)),
            (.., start, end) if end == sign => (IntPredicate::Sgt, subject, start - 1),
            _ => {
                let (predicate, base, bound) = match self.count <= outside.count {
                    true => (IntPredicate::Ult, self.start, self.count),
                    false => (IntPredicate::Ugt, outside.start, outside.count - 1),
                };
                let addend = builder.constant(ty, base.wrapping_neg());
                (predicate, build(builder, Node::new(Opcode::Add, &[subject, addend]), ty), bound as u64)
            }
        };
        let bound = builder.constant(ty, bound);
        build(builder, Node::icmp(predicate, left, bound), Type::I1)
    }
}

/// What `known` says of `asked`, both between the same two values.
pub fn implication(known: IntPredicate, asked: IntPredicate) -> Option<bool> {
    // The five outcomes: equal; then below or above as unsigned numbers, each less or greater as signed ones.
    const OUTCOMES: [u8; 10] =
        [0b00001, 0b11110, 0b11000, 0b11001, 0b00110, 0b00111, 0b10100, 0b10101, 0b01010, 0b01011];
    let (known, asked) = (OUTCOMES[known as usize], OUTCOMES[asked as usize]);
    if known & asked == 0 { Some(false) } else { (known & !asked == 0).then_some(true) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fold::compare;

    const WIDTH: u32 = 3;

    fn regions() -> impl Iterator<Item = Region> {
        (0..64).map(|code| Region::between(code & 7, code >> 3, WIDTH))
    }

    fn members(region: Region) -> impl Iterator<Item = u64> {
        (0..8).filter(move |number| u128::from((number + 8 - region.start) % 8) < region.count)
    }

    /// The one answer that all cases give.
    fn verdict(mut answers: impl Iterator<Item = bool>) -> Option<bool> {
        let first = answers.next()?;
        answers.all(|answer| answer == first).then_some(first)
    }

    #[test]
    fn regions_agree_with_their_members() {
        for (left, right) in regions().flat_map(|left| regions().map(move |right| (left, right))) {
            if let Some(both) = left.intersection(right) {
                assert!(members(both).eq(members(left).filter(|&number| members(right).any(|own| own == number))));
            }
            assert!(members(left).chain(members(right)).all(|number| left.hull(right).contains(number)));
            for &predicate in IntPredicate::ALL {
                let answers = members(left).flat_map(|x| members(right).map(move |y| compare(predicate, x, y, WIDTH)));
                assert_eq!(left.decides(predicate, right), verdict(answers), "{left:?} {predicate:?} {right:?}");
            }
        }
    }

    #[test]
    fn implications_are_exact() {
        for (&known, &asked) in IntPredicate::ALL.iter().flat_map(|a| IntPredicate::ALL.iter().map(move |b| (a, b))) {
            let pairs = (0..64).map(|code| (code & 7, code >> 3)).filter(|&(x, y)| compare(known, x, y, WIDTH));
            assert_eq!(implication(known, asked), verdict(pairs.map(|(x, y)| compare(asked, x, y, WIDTH))));
        }
    }
}
