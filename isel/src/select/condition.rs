//! Conditions: setting the flags from an `i1`, and turning the flags into a value or a choice.

use hardie_ir::{FloatPredicate, IntPredicate, Opcode, Type, Value};
use hardie_mir::{Class, Condition, Op, Reg, Width};

use super::Lowering;
use super::operand::Arg;
use crate::abi::class_of;

pub(super) fn int_condition(predicate: IntPredicate) -> Condition {
    match predicate {
        IntPredicate::Eq => Condition::Equal,
        IntPredicate::Ne => Condition::NotEqual,
        IntPredicate::Ugt => Condition::Above,
        IntPredicate::Uge => Condition::AboveOrEqual,
        IntPredicate::Ult => Condition::Below,
        IntPredicate::Ule => Condition::BelowOrEqual,
        IntPredicate::Sgt => Condition::Greater,
        IntPredicate::Sge => Condition::GreaterOrEqual,
        IntPredicate::Slt => Condition::Less,
        IntPredicate::Sle => Condition::LessOrEqual,
    }
}

/// After `ucomis`, where unordered sets zero, parity and carry. `None` if the operands must be swapped first.
fn float_condition(predicate: FloatPredicate) -> Option<Condition> {
    Some(match predicate {
        FloatPredicate::Oeq => Condition::EqualAndNoParity,
        FloatPredicate::Une => Condition::NotEqualOrParity,
        FloatPredicate::Ogt => Condition::Above,
        FloatPredicate::Oge => Condition::AboveOrEqual,
        FloatPredicate::Ult => Condition::Below,
        FloatPredicate::Ule => Condition::BelowOrEqual,
        FloatPredicate::One => Condition::NotEqual,
        FloatPredicate::Ueq => Condition::Equal,
        FloatPredicate::Ord => Condition::NoParity,
        FloatPredicate::Uno => Condition::Parity,
        _ => return None,
    })
}

impl Lowering<'_> {
    /// Sets the flags so that the result tells whether the `i1` `value` is true.
    pub(super) fn condition(&mut self, value: Value) -> Condition {
        let (value, negated) = self.strip_not(value);
        let node = self.function.node(value);
        let is_private = self.dag.is_private(value);
        let condition = match node.opcode {
            Opcode::ICmp | Opcode::FCmp if self.dag.can_pull(value) => self.compute_flag(value),
            opcode if opcode.shape() == hardie_ir::Shape::Overflow && is_private => self.compute_flag(value),
            Opcode::Trunc if is_private => self.test_low_bit(node.operands()[0]),
            Opcode::Select if is_private && let Some(borrows) = self.as_borrows(value) => self.compare_words(borrows),
            _ => {
                self.op(Op::CmpImm, Width::Byte, &[value.into(), 0.into()]);
                Condition::NotEqual
            }
        };
        if negated { condition.inverse() } else { condition }
    }

    /// The operand of `value` and true if that is a negation; otherwise itself and false.
    pub(super) fn strip_not(&self, value: Value) -> (Value, bool) {
        let is_not = self.function.opcode(value) == Opcode::Xor
            && self.function.as_bits(self.function.operand(value, 1)) == Some(1)
            && self.dag.is_private(value);
        if is_not { (self.function.operand(value, 0), true) } else { (value, false) }
    }

    /// Emits a compare or an overflow test.
    fn compute_flag(&mut self, value: Value) -> Condition {
        let node = self.function.node(value);
        let (left, right) = (node.operands()[0], node.operands()[1]);
        match node.opcode {
            Opcode::ICmp => self.compare(node.int_predicate(), left, right),
            Opcode::FCmp => self.compare_floats(node.float_predicate(), left, right),
            _ => self.overflow_flag(value),
        }
    }

    pub(super) fn compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Condition {
        let (predicate, left, right) = match self.immediate(left).is_some() {
            true => (predicate.swapped(), right, left),
            false => (predicate, left, right),
        };
        let (predicate, left, right) =
            match self.immediate(right).and_then(|bound| self.through_three_way(predicate, left, bound)) {
                Some((predicate, order)) => (predicate, order.left, order.right),
                None => (predicate, left, right),
            };
        match (predicate, self.immediate(right)) {
            (_, Some(0)) => return self.compare_with_zero(predicate, left),
            (IntPredicate::Sgt, Some(-1)) => return self.compare_with_zero(IntPredicate::Sge, left),
            (IntPredicate::Slt, Some(1)) => return self.compare_with_zero(IntPredicate::Sle, left),
            _ => self.subtract(left, right),
        }
        int_condition(predicate)
    }

    /// Allocation turns a compare of a register with zero into `test`.
    fn compare_with_zero(&mut self, predicate: IntPredicate, value: Value) -> Condition {
        let width = self.exact_width(value);
        if self.function.opcode(value) == Opcode::And && self.dag.is_private(value) {
            let (left, right) = (self.function.operand(value, 0), self.function.operand(value, 1));
            if predicate.is_equality() {
                let any_set = self.test_bits(left, right);
                return if predicate == IntPredicate::Ne { any_set } else { any_set.inverse() };
            }
        }
        self.op(Op::CmpImm, width, &[value.into(), 0.into()]);
        match predicate {
            IntPredicate::Slt => Condition::Sign,
            IntPredicate::Sge => Condition::NoSign,
            other => int_condition(other),
        }
    }

    /// Whether `value` and `mask` have a bit in common.
    fn test_bits(&mut self, value: Value, mask: Value) -> Condition {
        let width = self.exact_width(value);
        match self.function.as_bits(mask) {
            Some(1) => return self.test_low_bit(value),
            Some(bits) => return self.test_constant_bits(value, mask, bits),
            None => {}
        }
        for (value, mask) in [(value, mask), (mask, value)] {
            let is_shift = self.function.opcode(mask) == Opcode::Shl && self.dag.is_private(mask);
            if is_shift && self.function.as_bits(self.function.operand(mask, 0)) == Some(1) {
                return self.test_bit(value, self.function.operand(mask, 1));
            }
        }
        let [in_register, anywhere] = self.commute(value, mask);
        self.op(Op::Test, width, &[anywhere, in_register]);
        Condition::NotEqual
    }

    fn test_low_bit(&mut self, mut value: Value) -> Condition {
        if self.function.opcode(value) == Opcode::Trunc && self.dag.is_private(value) {
            value = self.function.operand(value, 0);
        }
        if self.function.opcode(value) == Opcode::LShr && self.dag.is_private(value) {
            return self.test_bit(self.function.operand(value, 0), self.function.operand(value, 1));
        }
        self.op(Op::TestImm, Width::Byte, &[value.into(), 1.into()]);
        Condition::NotEqual
    }

    fn test_bit(&mut self, value: Value, position: Value) -> Condition {
        let width = self.width(value);
        match self.function.as_bits(position) {
            Some(known) => self.op(Op::BtImm, width, &[value.into(), (known as i64 & 63).into()]),
            None => {
                let position = self.count_within(position, width);
                self.op(Op::Bt, width, &[value.into(), position])
            }
        };
        Condition::Below
    }

    fn test_constant_bits(&mut self, value: Value, mask: Value, bits: u64) -> Condition {
        let byte = bits.trailing_zeros() / 8 % 8;
        if bits >> (8 * byte) <= 0xff && self.can_fold(value, byte as u8 + 1) {
            let address = self.address(self.function.operand(value, 0)).plus(byte as i32);
            self.op(Op::TestImm, Width::Byte, &[address.into(), i64::from((bits >> (8 * byte)) as i8).into()]);
        } else if let Ok(low) = u8::try_from(bits) {
            self.op(Op::TestImm, Width::Byte, &[value.into(), i64::from(low as i8).into()]);
        } else if let Ok(low) = u32::try_from(bits) {
            self.op(Op::TestImm, Width::Long, &[value.into(), i64::from(low as i32).into()]);
        } else if bits.is_power_of_two() {
            self.op(Op::BtImm, Width::Quad, &[value.into(), i64::from(bits.ilog2()).into()]);
            return Condition::Below;
        } else if let Some(immediate) = self.immediate(mask) {
            self.op(Op::TestImm, Width::Quad, &[value.into(), immediate.into()]);
        } else {
            self.op(Op::Test, Width::Quad, &[value.into(), mask.into()]);
        }
        Condition::NotEqual
    }

    fn compare_floats(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Condition {
        if matches!(predicate, FloatPredicate::True | FloatPredicate::False) {
            self.op(Op::Test, Width::Quad, &[Reg::RSP.into(), Reg::RSP.into()]);
            return if predicate == FloatPredicate::True { Condition::NotEqual } else { Condition::Equal };
        }
        let Some(condition) = float_condition(predicate) else {
            return self.compare_floats(predicate.swapped(), right, left);
        };
        match self.function.ty(left) {
            Type::F80 => self.compare_x87(left, right),
            Type::F32 => _ = self.op(Op::UcomiSs, Width::Long, &[left.into(), right.into()]),
            _ => _ = self.op(Op::UcomiSd, Width::Quad, &[left.into(), right.into()]),
        }
        condition
    }

    /// A register with the result of a compare or an overflow test.
    pub(super) fn flag_as_value(&mut self, value: Value) -> Reg {
        let condition = self.compute_flag(value);
        self.condition_as_value(condition)
    }

    /// A register whose low byte says whether `condition` holds.
    pub(super) fn condition_as_value(&mut self, condition: Condition) -> Reg {
        let (op, first, second) = match condition {
            Condition::EqualAndNoParity => (Op::And, Condition::Equal, Condition::NoParity),
            Condition::NotEqualOrParity => (Op::Or, Condition::NotEqual, Condition::Parity),
            _ => return self.op(Op::Set, Width::Byte, &[condition.into()]),
        };
        let halves = [first, second].map(|half| self.op(Op::Set, Width::Byte, &[half.into()]).into());
        self.op(op, Width::Byte, &halves)
    }

    pub(super) fn select_select(&mut self, value: Value) -> Reg {
        let node = self.function.node(value);
        let &[test, if_true, if_false] = node.operands() else { unreachable!("a select has three operands") };
        if class_of(self.function.ty(value)) == Class::Vector {
            return self.select_vector(test, if_true, if_false);
        }
        if let Some(borrows) = self.as_borrows(value) {
            let condition = self.compare_words(borrows);
            return self.condition_as_value(condition);
        }
        let swap = self.eagerness_to_die(if_true) > self.eagerness_to_die(if_false);
        let (kept, moved) = if swap { (if_true, if_false) } else { (if_false, if_true) };
        let width = self.width(value);
        let (kept, moved) = (self.reg(kept), self.reg_or_memory(moved, Class::Int, width.bytes()));
        let condition = self.condition(test);
        self.conditional_move(if swap { condition.inverse() } else { condition }, width, kept, moved)
    }

    /// `moved` if `condition` holds, else `kept`.
    pub(super) fn conditional_move(&mut self, condition: Condition, width: Width, kept: Reg, moved: Arg) -> Reg {
        let mut step =
            |kept: Reg, moved: Arg, when: Condition| self.op(Op::Cmov, width, &[kept.into(), moved, when.into()]);
        match condition {
            Condition::NotEqualOrParity => {
                let partly = step(kept, moved, Condition::NotEqual);
                step(partly, moved, Condition::Parity)
            }
            Condition::EqualAndNoParity => {
                let partly = step(kept, moved, Condition::Equal);
                step(partly, kept.into(), Condition::Parity)
            }
            _ => step(kept, moved, condition),
        }
    }
}
