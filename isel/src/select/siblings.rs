//! Pairs of nodes that one instruction computes: arithmetic with its overflow flag, the halves of a product, and a
//! quotient with its remainder.
//!
//! The IR keeps them apart, so that each is simplified alone. They are found again by a short search backwards.

use hardie_ir::{Opcode, Value};
use hardie_mir::{Class, Condition, Op, Reg};

use super::Lowering;
use super::operand::Arg;

const MOST_DISTANCE: usize = 12;

impl Lowering<'_> {
    /// A node shortly before the root that applies `opcode` to the operands of `like`, and what lies from it to the root.
    fn sibling(&self, opcode: Opcode, like: Value) -> Option<(Value, &[Value])> {
        let function = self.function;
        let earlier = &function.stored_body(self.dag.block)[self.position.saturating_sub(MOST_DISTANCE)..self.position];
        let is_sibling =
            |&value: &Value| function.opcode(value) == opcode && function.operands(value).eq(function.operands(like));
        let found = earlier.iter().rposition(is_sibling)?;
        (!self.paired.iter().any(|&(first, _)| first == earlier[found]))
            .then(|| (earlier[found], &earlier[found + 1..]))
    }

    /// Emits an overflow test. If nothing before the root needs the arithmetic itself, this is its only instruction.
    pub(super) fn overflow_flag(&mut self, test: Value) -> Condition {
        let (arithmetic, op, condition) = match self.function.opcode(test) {
            Opcode::UAddOverflow => (Opcode::Add, Op::Add, Condition::Below),
            Opcode::SAddOverflow => (Opcode::Add, Op::Add, Condition::Overflow),
            Opcode::USubOverflow => (Opcode::Sub, Op::Sub, Condition::Below),
            Opcode::SSubOverflow => (Opcode::Sub, Op::Sub, Condition::Overflow),
            Opcode::UMulOverflow => (Opcode::Mul, Op::MulWide, Condition::Overflow),
            _ => (Opcode::Mul, Op::Imul, Condition::Overflow),
        };
        let function = self.function;
        let sibling = self.unused_sibling(arithmetic, test);
        let (left, right) = (function.operand(test, 0), function.operand(test, 1));
        let (op, inputs): (Op, [Arg; 2]) = match (op, self.immediate(right), sibling) {
            (Op::Add, Some(immediate), _) => (Op::AddImm, [left.into(), immediate.into()]),
            (Op::Sub, Some(immediate), Some(_)) => (Op::SubImm, [left.into(), immediate.into()]),
            (Op::Sub, Some(immediate), None) => (Op::CmpImm, [left.into(), immediate.into()]),
            (Op::Sub, None, _) => (if sibling.is_some() { Op::Sub } else { Op::Cmp }, [left.into(), right.into()]),
            _ => (op, self.commute(left, right)),
        };
        let result = self.op(op, self.exact_width(left), &inputs);
        sibling.into_iter().for_each(|sibling| self.define_early(sibling, result));
        condition
    }

    /// A sibling that nothing needs before the root has run.
    fn unused_sibling(&self, opcode: Opcode, like: Value) -> Option<Value> {
        let (value, between) = self.sibling(opcode, like).filter(|_| self.dominates_rest)?;
        let uses_it = |&user: &Value| self.function.operands(user).any(|operand| operand == value);
        (!between.iter().chain([&self.root]).any(uses_it)).then_some(value)
    }

    /// Gives a sibling its register, so that it is not selected when it is reached.
    fn define_early(&mut self, sibling: Value, result: Reg) {
        // Phis along this block's edges have yet to ask for it.
        self.want(sibling);
        self.define(sibling, 0, result);
        self.paired.push((sibling, Value::NONE));
    }

    /// The high half of a product, which gives the low half too.
    pub(super) fn select_high_product(&mut self, value: Value) -> Reg {
        let op = if self.function.opcode(value) == Opcode::UMulHigh { Op::MulWide } else { Op::ImulWide };
        let sibling = self.unused_sibling(Opcode::Mul, value);
        let inputs = self.commute(self.function.operand(value, 0), self.function.operand(value, 1));
        let [low, high] = self.op_with_results(op, self.width(value), &inputs);
        sibling.into_iter().for_each(|sibling| self.define_early(sibling, low));
        high
    }

    /// `op` of `left`, `right` and the carry that the overflow `test` gives.
    pub(super) fn with_carry(&mut self, op: Op, left: Value, right: impl Into<Arg>, test: Value) -> Reg {
        // Folding an address may change the flags, so the operands come first.
        let width = self.width(self.root);
        let right = match right.into() {
            Arg::Value(value) => self.reg_or_memory(value, Class::Int, width.bytes()),
            immediate => immediate,
        };
        self.overflow_flag(test);
        self.op(op, width, &[left.into(), right])
    }

    /// Selects a division or a remainder, unless an earlier one will give it too.
    pub(super) fn select_division(&mut self, value: Value) -> Reg {
        let (other, signed, part) = match self.function.opcode(value) {
            Opcode::UDiv => (Opcode::URem, false, 0),
            Opcode::URem => (Opcode::UDiv, false, 1),
            Opcode::SDiv => (Opcode::SRem, true, 0),
            _ => (Opcode::SDiv, true, 1),
        };
        let waiting = self.paired.iter().position(|&(first, _)| first == value);
        let later = waiting.map(|position| self.paired.remove(position).1);
        if let Some((earlier, _)) = self.sibling(other, value).filter(|_| later.is_none()) {
            self.want(earlier);
            self.paired.push((earlier, value));
            return Reg::NONE;
        }
        let results = self.divide(self.function.operand(value, 0), self.function.operand(value, 1), signed);
        if let Some(later) = later {
            self.define(later, 0, results[1 - part]);
        }
        results[part]
    }

    /// Whether a later instruction has computed `value` already.
    #[inline]
    pub(super) fn take_computed(&mut self, value: Value) -> bool {
        let found = self.paired.iter().position(|&pair| pair == (value, Value::NONE));
        found.map(|position| self.paired.remove(position)).is_some()
    }
}
