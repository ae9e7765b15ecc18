//! Proves that one variable is below another, from the conditions that hold here and from how both are computed.
//!
//! ```text
//! i < min(n, length)   =>   i < length, and so i + 1 <= length
//! ```
//!
//! This is what removes the bounds checks that ranges of constants cannot.

use hardie_ir::{Flags, IntPredicate, Opcode, Value};

use super::Simplifier;
use crate::analysis::ranges;

/// How many steps a chain of reasoning may have.
const MAX_STEPS: u32 = 3;

/// The claim that `low <= high`, or with `is_strict` that `low < high`.
#[derive(Clone, Copy)]
struct Claim {
    low: Value,
    high: Value,
    is_strict: bool,
    is_signed: bool,
    steps: u32,
}

impl Claim {
    /// What is left to prove of something that is at most `low`, or with `is_strict` below it.
    fn from(self, low: Value, is_strict: bool) -> Self {
        Self { low, is_strict: self.is_strict && !is_strict, steps: self.steps - 1, ..self }
    }

    fn to(self, high: Value, is_strict: bool) -> Self {
        Self { high, ..self.from(self.low, is_strict) }
    }
}

impl Simplifier<'_> {
    /// The outcome of comparing two integers of at most 64 bits, neither a constant.
    pub(super) fn decide_order(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        use IntPredicate::*;
        let is_signed = predicate.is_signed();
        let below = |low, high, is_strict| self.proves(Claim { low, high, is_strict, is_signed, steps: MAX_STEPS });
        let (low, high, is_strict) = match predicate.unsigned() {
            Eq | Ne => return (below(left, right, true) || below(right, left, true)).then_some(predicate == Ne),
            unsigned @ (Ult | Ule) => (left, right, unsigned == Ult),
            unsigned => (right, left, unsigned == Ugt),
        };
        if below(low, high, is_strict) { Some(true) } else { below(high, low, !is_strict).then_some(false) }
    }

    fn proves(&self, mut claim: Claim) -> bool {
        if claim.low == claim.high {
            return !claim.is_strict;
        }
        claim.is_strict &= self.implied(IntPredicate::Ne, claim.low, claim.high) != Some(true);
        claim.steps > 0 && (self.by_facts(claim) || self.by_low(claim) || self.by_high(claim))
    }

    fn by_facts(&self, claim: Claim) -> bool {
        use IntPredicate::*;
        self.relations(claim.low).any(|(predicate, other)| {
            // Below a number that is not negative, or from one upward, both orders agree.
            let agrees = || {
                predicate == Eq
                    || predicate.is_signed() == claim.is_signed
                    || self.is_non_negative(if claim.is_signed { other } else { claim.low })
            };
            matches!(predicate.unsigned(), Eq | Ult | Ule)
                && !self.opcode(other).is_constant()
                && self.proves(claim.from(other, predicate.unsigned() == Ult))
                && agrees()
        })
    }

    fn by_low(&self, claim: Claim) -> bool {
        use Opcode::*;
        let node = self.stored(claim.low);
        let from = |index, is_strict| self.proves(claim.from(self.operand(claim.low, index), is_strict));
        match (node.opcode, claim.is_signed) {
            (UMin | And, false) | (SMin, true) => from(0, false) || from(1, false),
            (UMax, false) | (SMax, true) => from(0, false) && from(1, false),
            (Select, _) => from(1, false) && from(2, false),
            (LShr | UDiv | USubSat, false) => from(0, false),
            (URem, false) => from(1, true),
            (Sub, false) => from(0, false) && self.cannot_wrap(claim.low, false),
            (Add, _) => match self.as_signed(self.operand(claim.low, 1)) {
                Some(1) if !claim.is_strict => {
                    self.proves(Claim { is_strict: true, ..claim.from(self.operand(claim.low, 0), false) })
                }
                Some(..=-1) if claim.is_signed => from(0, true) && self.cannot_wrap(claim.low, true),
                // To subtract without wrapping is to add with a carry.
                Some(..=-1) => from(0, true) && self.wraps(claim.low, false) == Some(true),
                _ => false,
            },
            _ => false,
        }
    }

    fn by_high(&self, claim: Claim) -> bool {
        use Opcode::*;
        let operand = |index| self.operand(claim.high, index);
        let to = |index, is_strict| self.proves(claim.to(operand(index), is_strict));
        match (self.opcode(claim.high), claim.is_signed) {
            (UMax | Or | UAddSat, false) | (SMax, true) => to(0, false) || to(1, false),
            (UMin, false) | (SMin, true) => to(0, false) && to(1, false),
            (Add, is_signed) => {
                let is_above = match self.as_signed(operand(1)) {
                    Some(addend) => addend > 0 && to(0, true),
                    None => !is_signed && (to(0, false) || to(1, false)),
                };
                is_above && self.cannot_wrap(claim.high, is_signed)
            }
            _ => false,
        }
    }

    fn cannot_wrap(&self, value: Value, is_signed: bool) -> bool {
        let (left, right) = (self.operand(value, 0), self.operand(value, 1));
        self.flags(value).contains(if is_signed { Flags::NSW } else { Flags::NUW })
            || (self.opcode(value) == Opcode::Sub && self.implied(IntPredicate::Uge, left, right) == Some(true))
            || self.wraps(value, is_signed) == Some(false)
    }

    fn wraps(&self, value: Value, is_signed: bool) -> Option<bool> {
        let [left, right] = [0, 1].map(|index| self.range(self.operand(value, index)));
        ranges::overflows(self.opcode(value), left, right, is_signed)
    }
}
