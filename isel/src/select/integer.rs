//! Integer operations that need the flags or fixed registers.

use hardie_ir::{Attributes, Flags, IntPredicate, Opcode, Value};
use hardie_mir::{Address, Base, Class, Condition, Op, Reg, Width};

use super::Lowering;
use super::operand::Arg;

impl Lowering<'_> {
    pub(super) fn select_integer(&mut self, value: Value) -> Reg {
        let node = self.function.node(value);
        let width = self.width(value);
        match (node.opcode, node.operands()) {
            (Opcode::UDiv | Opcode::URem | Opcode::SDiv | Opcode::SRem, _) => self.select_division(value),
            (Opcode::UMulHigh | Opcode::SMulHigh, _) => self.select_high_product(value),
            (Opcode::UMin, &[left, right]) => self.choose(IntPredicate::Ult, left, right),
            (Opcode::UMax, &[left, right]) => self.choose(IntPredicate::Ugt, left, right),
            (Opcode::SMin, &[left, right]) => self.choose(IntPredicate::Slt, left, right),
            (Opcode::SMax, &[left, right]) => self.choose(IntPredicate::Sgt, left, right),
            (Opcode::Abs, &[operand]) => {
                let original = self.sign_extend(operand, width);
                let negated = self.op(Op::Neg, width, &[original.into()]);
                self.conditional_move(Condition::Sign, width, negated, original.into())
            }
            (Opcode::Cttz, &[operand]) => self.scan(Op::TzcntOr, operand, u64::from(width.bytes()) * 8),
            (Opcode::Ctlz, &[operand]) => {
                // The position of the highest bit, counted from the other end.
                let last = u64::from(width.bytes()) * 8 - 1;
                let position = match node.flags.contains(Flags::NON_ZERO) {
                    true => self.op(Op::Bsr, width, &[operand.into()]),
                    false => self.scan(Op::BsrOr, operand, 2 * last + 1),
                };
                self.op(Op::XorImm, Width::Long, &[position.into(), (last as i64).into()])
            }
            _ => self.not_legal(value),
        }
    }

    /// The count of a shift of this width, without the steps that change no bit that the CPU looks at.
    pub(super) fn count_within(&mut self, mut count: Value, width: Width) -> Arg {
        const MOST_STEPS: usize = 4;
        let (function, significant, mut is_negated) = (self.function, u64::from(width.bytes()) * 8 - 1, false);
        for _ in 0..MOST_STEPS {
            if function.block_of(count) != self.dag.block || self.is_wanted(count) || function.ty(count).bits() < 8 {
                break;
            }
            let low_bits = |index| function.as_bits(function.operand(count, index)).map(|bits| bits & significant);
            count = match function.opcode(count) {
                Opcode::ZExt | Opcode::Trunc => function.operand(count, 0),
                Opcode::And if low_bits(1) == Some(significant) => function.operand(count, 0),
                Opcode::Sub if low_bits(0) == Some(0) && self.dag.is_private(count) => {
                    is_negated = !is_negated;
                    function.operand(count, 1)
                }
                _ => break,
            };
        }
        let count = self.reg(count);
        if is_negated { self.op(Op::Neg, Width::Long, &[count.into()]) } else { count }.into()
    }

    /// `value` times a constant, by two quick instructions if they can do it.
    pub(super) fn multiply_by(&mut self, value: Value, factor: i64) -> Reg {
        let width = self.width(self.root);
        let by_lea = |this: &mut Self, reg: Reg, factor: i64| {
            let address = Address { base: Base::Reg(reg), index: reg, scale: factor as u8 - 1, displacement: 0 };
            this.op(Op::Lea, width, &[address.into()])
        };
        let is_quick = self.optimize && factor > 2 && !self.is(Attributes::OPT_SIZE | Attributes::MIN_SIZE);
        let shifted = |this: &mut Self, reg: Reg, by: i64| {
            this.op(Op::ShlImm, width, &[reg.into(), i64::from(by.ilog2()).into()])
        };
        let is_simple = |rest: i64| matches!(rest, 3 | 5 | 9) || rest.count_ones() == 1;
        match [9, 5, 3].into_iter().find(|first| is_quick && factor % first == 0 && is_simple(factor / first)) {
            Some(first) => {
                let reg = self.reg(value);
                let (part, rest) = (by_lea(self, reg, first), factor / first);
                if rest % 2 == 0 { shifted(self, part, rest) } else { by_lea(self, part, rest) }
            }
            None if is_quick
                && let Some(near) = [factor - 1, factor + 1].into_iter().find(|near| near.count_ones() == 1) =>
            {
                let reg = self.reg(value);
                let part = shifted(self, reg, near);
                self.op(if near < factor { Op::Add } else { Op::Sub }, width, &[part.into(), reg.into()])
            }
            None => self.op(Op::ImulImm, width, &[value.into(), factor.into()]),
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
        self.op(op, width, &[fallback.into(), operand])
    }
}
