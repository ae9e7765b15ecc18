//! Integer operations that need the flags or fixed registers.

use hardie_ir::{Flags, IntPredicate, Opcode, Value};
use hardie_mir::{Class, Condition, Op, Reg, Width};

use super::Lowering;

impl Lowering<'_> {
    pub(super) fn select_integer(&mut self, value: Value) -> Reg {
        let node = self.function.node(value);
        let width = self.width(value);
        match (node.opcode, node.operands()) {
            (Opcode::UDiv | Opcode::URem | Opcode::SDiv | Opcode::SRem, _) => self.select_division(value),
            (Opcode::UMulHigh, &[left, right]) => {
                self.op_with_results(Op::MulWide, width, &self.commute(left, right))[1]
            }
            (Opcode::SMulHigh, &[left, right]) => {
                self.op_with_results(Op::ImulWide, width, &self.commute(left, right))[1]
            }
            (Opcode::UMin, &[left, right]) => self.choose(IntPredicate::Ult, left, right),
            (Opcode::UMax, &[left, right]) => self.choose(IntPredicate::Ugt, left, right),
            (Opcode::SMin, &[left, right]) => self.choose(IntPredicate::Slt, left, right),
            (Opcode::SMax, &[left, right]) => self.choose(IntPredicate::Sgt, left, right),
            (Opcode::Abs, &[operand]) => {
                let original = self.sign_extend(operand, width);
                let negated = self.op(Op::Neg, width, &[original.into()]);
                self.conditional_move(Condition::Sign, width, negated, original.into())
            }
            (Opcode::Cttz, &[operand]) => self.scan(Op::Bsf, operand, u64::from(width.bytes()) * 8),
            (Opcode::Ctlz, &[operand]) => {
                // The position of the highest bit, counted from the other end.
                let last = u64::from(width.bytes()) * 8 - 1;
                let position = match node.flags.contains(Flags::NON_ZERO) {
                    true => self.op(Op::Bsr, width, &[operand.into()]),
                    false => self.scan(Op::Bsr, operand, 2 * last + 1),
                };
                self.op(Op::XorImm, Width::Long, &[position.into(), (last as i64).into()])
            }
            _ => self.not_legal(value),
        }
    }

    /// The quotient and the remainder.
    pub(super) fn divide(&mut self, left: Value, right: Value, signed: bool) -> [Reg; 2] {
        let width = self.width(left);
        let (low, divisor) = (self.widen(left, signed), self.widen(right, signed));
        let low = self.in_register(low).into();
        let high = match (signed, width) {
            (false, _) => self.int(0),
            (true, Width::Quad) => self.op(Op::Cqo, width, &[low]),
            (true, _) => self.op(Op::Cdq, width, &[low]),
        };
        self.op_with_results(if signed { Op::Idiv } else { Op::Div }, width, &[low, high.into(), divisor])
    }

    /// Whichever operand stands in relation `predicate` to the other.
    fn choose(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Reg {
        let (width, exact) = (self.width(left), self.exact_width(left));
        let [kept, other] = self.commute(left, right).map(|operand| self.in_register(operand));
        self.op(Op::Cmp, exact, &[other.into(), kept.into()]);
        self.conditional_move(super::condition::int_condition(predicate), width, kept, other.into())
    }

    /// `bsf` or `bsr` of `operand`, or `if_zero`.
    fn scan(&mut self, op: Op, operand: Value, if_zero: u64) -> Reg {
        let width = self.width(operand);
        let (operand, fallback) = (self.reg_or_memory(operand, Class::Int, width.bytes()), self.int(if_zero));
        let position = self.op(op, width, &[operand]);
        self.conditional_move(Condition::NotEqual, Width::Long, fallback, position.into())
    }
}
