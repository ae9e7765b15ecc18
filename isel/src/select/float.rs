//! What happens in vector registers beyond the patterns: choices and rounding.

use hardie_ir::{FloatPredicate, MathFunction, Opcode, Type, Value};
use hardie_mir::{Class, Inst, Op, Reg, Span, Width};

use super::Lowering;
use crate::stream::Start;

/// Added to a rounding mode: raise no inexact exception.
const QUIETLY: i64 = 8;
const CURRENT_MODE: i64 = 4;

/// The immediate of `cmpss` and `cmpsd` that tests `predicate`.
pub(super) fn mask_relation(predicate: FloatPredicate) -> Option<i64> {
    use FloatPredicate::*;
    [Oeq, Olt, Ole, Uno, Une, Uge, Ugt, Ord].iter().position(|&known| known == predicate).map(|code| code as i64)
}

impl Lowering<'_> {
    pub(super) fn select_float(&mut self, value: Value) -> Reg {
        let op = if self.function.ty(value) == Type::F32 { Op::RoundSs } else { Op::RoundSd };
        let (mode, operand) = (self.rounding_mode(value), self.reg(self.function.operand(value, 0)).into());
        self.op(op, Width::Quad, &[operand, operand, mode.into()])
    }

    /// The immediate of the instruction that rounds as `value` does.
    pub(super) fn rounding_mode(&self, value: Value) -> i64 {
        let node = self.function.stored(value);
        match (node.opcode == Opcode::UnaryMath).then(|| node.math_function()) {
            Some(MathFunction::RoundEven) => QUIETLY,
            Some(MathFunction::Floor) => QUIETLY + 1,
            Some(MathFunction::Ceil) => QUIETLY + 2,
            Some(MathFunction::Trunc) => QUIETLY + 3,
            Some(MathFunction::Rint) => CURRENT_MODE,
            Some(MathFunction::NearbyInt) => QUIETLY + CURRENT_MODE,
            _ => self.not_legal(value),
        }
    }

    /// A select of values in vector registers: by a mask after a compare of the same type, otherwise by a branch.
    pub(super) fn select_vector(&mut self, test: Value, if_true: Value, if_false: Value) -> Reg {
        if let Some(mask) = self.compare_to_mask(test, self.function.ty(if_true)) {
            let chosen = self.op(Op::Andps, Width::Quad, &[if_true.into(), mask.into()]);
            let other = self.op(Op::Andnps, Width::Quad, &[mask.into(), if_false.into()]);
            return self.op(Op::Orps, Width::Quad, &[chosen.into(), other.into()]);
        }
        let choices = [self.reg(if_true), self.reg(if_false)];
        let condition = self.condition(test);
        let arms = [(); 2].map(|()| (self.stream.new_label(), self.heat.share(0.5)));
        let join = self.stream.new_label();
        self.stream.end(Inst::bare(Op::Branch).when(condition), &arms);
        for ((label, heat), choice) in arms.into_iter().zip(choices) {
            self.stream.start(Start::new(label, heat));
            let argument = self.block_regs(&[choice]);
            self.stream.jump(join, argument);
        }
        let result = self.new_reg(Class::Vector);
        let params: Span = self.block_regs(&[result]);
        self.stream.start(Start { params, ..Start::new(join, self.heat) });
        result
    }

    fn compare_to_mask(&mut self, test: Value, ty: Type) -> Option<Reg> {
        let node = (self.function.opcode(test) == Opcode::FCmp && self.dag.can_pull(test))
            .then(|| self.function.node(test))?;
        let (predicate, left, right) = (node.float_predicate(), node.operands()[0], node.operands()[1]);
        let op = match ty {
            _ if self.function.ty(left) != ty => return None,
            Type::F32 => Op::CmpSs,
            Type::F64 => Op::CmpSd,
            _ => return None,
        };
        let (left, right, relation) = match mask_relation(predicate) {
            Some(relation) => (left, right, relation),
            None => (right, left, mask_relation(predicate.swapped())?),
        };
        Some(self.op(op, Width::Quad, &[left.into(), right.into(), relation.into()]))
    }
}
