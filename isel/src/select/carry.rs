//! Compares that are better done through the carry flag, or as one compare of three outcomes.

use hardie_ir::{IntPredicate, Opcode, Value, mask};
use hardie_mir::{Condition, Op, Reg};
use smallvec::SmallVec;

use super::Lowering;

/// How many words a chain of borrows may have.
const MOST_WORDS: usize = 4;

fn is_greater(predicate: IntPredicate) -> bool {
    matches!(predicate.unsigned(), IntPredicate::Ugt | IntPredicate::Uge)
}

/// The words of two long numbers from the lowest up, and the condition that subtracting them decides.
pub(super) struct Borrows {
    words: SmallVec<[[Value; 2]; MOST_WORDS]>,
    condition: Condition,
}

/// `(left > right) - (left < right)`.
#[derive(Clone, Copy)]
pub(super) struct ThreeWay {
    pub left: Value,
    pub right: Value,
    pub is_signed: bool,
}

impl ThreeWay {
    /// The compare that holds for just the outcomes -1, 0 and 1 that are marked, unless that is all or none.
    pub fn predicate(self, outcomes: [bool; 3]) -> Option<IntPredicate> {
        use IntPredicate::*;
        let predicate = match outcomes {
            [true, false, false] => Slt,
            [true, true, false] => Sle,
            [false, true, true] => Sge,
            [false, false, true] => Sgt,
            [false, true, false] => Eq,
            [true, false, true] => Ne,
            _ => return None,
        };
        Some(if self.is_signed { predicate } else { predicate.unsigned() })
    }
}

/// The outcomes of a three-way compare of `bits` bits for which `predicate` holds against `constant`.
fn outcomes(predicate: IntPredicate, constant: i64, bits: u32) -> [bool; 3] {
    use IntPredicate::*;
    [-1, 0, 1].map(|outcome: i64| {
        let [own, other] = [outcome, constant].map(|number| number as u64 & mask(bits));
        let order = if predicate.is_signed() { outcome.cmp(&constant) } else { own.cmp(&other) };
        match predicate {
            Eq => order.is_eq(),
            Ne => order.is_ne(),
            Ugt | Sgt => order.is_gt(),
            Uge | Sge => order.is_ge(),
            Ult | Slt => order.is_lt(),
            Ule | Sle => order.is_le(),
        }
    })
}

impl Lowering<'_> {
    /// The parts of `value`, if it is a compare of scalars that can be made here.
    fn as_compare(&self, value: Value) -> Option<(IntPredicate, [Value; 2])> {
        let node = (self.function.opcode(value) == Opcode::ICmp && self.dag.can_pull(value))
            .then(|| self.function.node(value))?;
        Some((node.int_predicate(), [node.operands()[0], node.operands()[1]]))
    }

    pub(super) fn as_three_way(&self, value: Value) -> Option<ThreeWay> {
        let function = self.function;
        (function.opcode(value) == Opcode::Sub && function.ty(value).bits() >= 8).then_some(())?;
        let side = |index| {
            let bit = Some(function.operand(value, index)).filter(|&bit| function.opcode(bit) == Opcode::ZExt)?;
            let (predicate, [left, right]) = self.as_compare(function.operand(bit, 0))?;
            let is_strict = matches!(predicate.unsigned(), IntPredicate::Ugt | IntPredicate::Ult);
            is_strict
                .then(|| (predicate.is_signed(), if is_greater(predicate) { [left, right] } else { [right, left] }))
        };
        let ((is_signed, [left, right]), below) = (side(0)?, side(1)?);
        (below == (is_signed, [right, left])).then_some(ThreeWay { left, right, is_signed })
    }

    /// A test of a three-way compare against a constant, as a compare of its operands.
    pub(super) fn through_three_way(
        &self,
        predicate: IntPredicate,
        value: Value,
        constant: i64,
    ) -> Option<(IntPredicate, ThreeWay)> {
        let order = self.as_three_way(value).filter(|_| !self.is_wanted(value))?;
        Some((order.predicate(outcomes(predicate, constant, self.function.ty(value).bits()))?, order))
    }

    /// Whether one compare can put `test` or its opposite in the carry flag.
    pub(super) fn gives_carry(&self, test: Value) -> bool {
        self.as_compare(test).is_some_and(|(predicate, [_, right])| {
            !predicate.is_signed() && (!predicate.is_equality() || self.function.is_zero(right))
        })
    }

    /// Adds 1 to `value` or subtracts it, if `test` holds.
    pub(super) fn step_if(&mut self, value: Value, test: Value, adds: bool) -> Reg {
        use IntPredicate::*;
        let (predicate, [left, right]) = self.as_compare(test).expect("checked by the pattern");
        let (value, width) = (self.reg(value), self.exact_width(left));
        let next = self.immediate(right).filter(|&bound| bound != -1).map(|bound| bound + 1);
        let next =
            next.filter(|&bound| hardie_ir::sign_extend(bound as u64, 8 * u32::from(width.bytes().min(4))) == bound);
        let is_carry = match (predicate, next.filter(|_| self.function.ty(left).bits() >= 8)) {
            (Eq | Ne, _) => {
                self.op(Op::CmpImm, width, &[left.into(), 1.into()]);
                predicate == Eq
            }
            (Ugt | Ule, Some(bound)) => {
                self.op(Op::CmpImm, width, &[left.into(), bound.into()]);
                predicate == Ule
            }
            (Ugt | Ule, None) => {
                self.subtract(right, left);
                predicate == Ugt
            }
            _ => {
                self.subtract(left, right);
                predicate == Ult
            }
        };
        let op = if adds == is_carry { Op::AdcImm } else { Op::SbbImm };
        self.op(op, self.width(self.root), &[value.into(), (-i64::from(!is_carry)).into()])
    }

    /// Sets all flags as subtracting `right` from `left` would.
    pub(super) fn subtract(&mut self, left: Value, right: Value) {
        let width = self.exact_width(left);
        match self.immediate(right) {
            Some(immediate) => self.op(Op::CmpImm, width, &[left.into(), immediate.into()]),
            _ if self.can_fold(left, width.bytes()) => self.op(Op::CmpMemory, width, &[left.into(), right.into()]),
            _ => self.op(Op::Cmp, width, &[left.into(), right.into()]),
        };
    }

    /// Recognizes `high == other ? (lower words) : high < other`, the order of long numbers and of pairs.
    pub(super) fn as_borrows(&self, mut value: Value) -> Option<Borrows> {
        let mut levels = SmallVec::<[(IntPredicate, [Value; 2]); MOST_WORDS]>::new();
        while self.function.opcode(value) == Opcode::Select && levels.len() + 1 < MOST_WORDS {
            let node = self.function.node(value);
            let (tie, tied) = self.as_compare(node.operands()[0]).filter(|(tie, _)| tie.is_equality())?;
            let (lower, own) = if tie == IntPredicate::Eq { (1, 2) } else { (2, 1) };
            let (predicate, [left, right]) = self.as_compare(node.operands()[own])?;
            (tied == [left, right] || tied == [right, left]).then_some(())?;
            levels.push((predicate, [left, right]));
            value = Some(node.operands()[lower]).filter(|&lower| self.dag.is_private(lower))?;
        }
        let (&(top, _), lowest) = (levels.first()?, self.as_compare(value)?);
        levels.push(lowest);
        let is_ordered = |&(predicate, [left, _]): &(IntPredicate, [Value; 2])| {
            !predicate.is_equality() && self.function.ty(left).bits() >= 8
        };
        (levels.iter().all(is_ordered) && levels[1..].iter().all(|level| !level.0.is_signed())).then_some(())?;
        // A borrow means "less", and its absence "greater or equal".
        let is_strict = matches!(lowest.0, IntPredicate::Ult | IntPredicate::Ugt);
        let orient = |&(predicate, [left, right]): &(IntPredicate, [Value; 2])| {
            if is_greater(predicate) == is_strict { [right, left] } else { [left, right] }
        };
        let less = if top.is_signed() { Condition::Less } else { Condition::Below };
        Some(Borrows {
            words: levels.iter().rev().map(orient).collect(),
            condition: if is_strict { less } else { less.inverse() },
        })
    }

    pub(super) fn compare_words(&mut self, Borrows { words, condition }: Borrows) -> Condition {
        self.subtract(words[0][0], words[0][1]);
        for &[left, right] in &words[1..] {
            // Folding an address could change the flags.
            let (op, right) = match self.immediate(right) {
                Some(immediate) => (Op::SbbImm, immediate.into()),
                None => (Op::Sbb, self.reg(right).into()),
            };
            self.op(op, self.exact_width(left), &[left.into(), right]);
        }
        condition
    }
}
