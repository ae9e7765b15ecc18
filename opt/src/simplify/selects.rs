//! Selects whose arms say more under the condition, and minima and maxima that are decided.

use hardie_ir::{IntPredicate, Node, Opcode, Type, Value};

use super::Simplifier;
use crate::analysis::ranges::{has_range, under_condition};
use crate::analysis::values::is_never_poison;

impl Simplifier<'_> {
    pub(super) fn simplify_select(&mut self, node: Node, ty: Type) -> Option<Value> {
        let &[condition, first, second] = node.operands() else { return None };
        if matches!(self.opcode(condition), Opcode::Undef | Opcode::Poison) {
            return Some(second);
        }
        for (own, other, takes_other) in [(first, second, false), (second, first, true)] {
            let absorbs = match self.opcode(other) {
                // An undefined arm may be ignored, unless that would let poison in.
                Opcode::Undef => is_never_poison(self, self.unit, own),
                Opcode::Const if has_range(self, own) && (ty != Type::PTR || self.is_zero(other)) => {
                    under_condition(self, own, condition, takes_other)
                        .is_some_and(|own| own.only() == self.as_bits(other))
                }
                opcode => opcode == Opcode::Poison,
            };
            if absorbs {
                return Some(own);
            }
        }
        self.select_operand(node, ty)
    }

    /// `c ? x + a : x + b` becomes `x + (c ? a : b)`.
    fn select_operand(&mut self, node: Node, ty: Type) -> Option<Value> {
        let &[condition, first, second] = node.operands() else { return None };
        let opcode = self.opcode(first);
        if opcode != self.opcode(second) || !opcode.is_instruction() || !opcode.is_speculatable() || ty.is_vector() {
            return None;
        }
        let (mut merged, other) = (self.function.node(first), self.function.node(second));
        let index = merged.operands().iter().zip(other.operands()).position(|(own, other)| own != other)?;
        let arms = [merged.operands()[index], other.operands()[index]];
        merged.operands_mut()[index] = arms[1];
        // A constant amount or factor is worth more than the operation that is saved.
        let keeps_constants = matches!(opcode, Opcode::Add | Opcode::And | Opcode::Or | Opcode::Xor)
            || !arms.iter().any(|&arm| self.opcode(arm).is_constant());
        if merged.with_flags(other.flags) != other
            || self.use_count(first) + self.use_count(second) != 2
            || self.ty(arms[0]) != self.ty(arms[1])
            || !has_range(self, arms[0])
            || !keeps_constants
        {
            return None;
        }
        merged.operands_mut()[index] = self.apply(Opcode::Select, &[condition, arms[0], arms[1]], self.ty(arms[0]));
        Some(self.build(merged.with_flags(merged.flags & other.flags), ty))
    }

    /// A compare of a select, if it is decided for both arms where they are taken.
    pub(super) fn compare_arms(&mut self, predicate: IntPredicate, select: Value, other: Value) -> Option<Value> {
        let condition = self.operand(select, 0);
        let mut decide = |index: usize| {
            self.assuming(condition, index == 1, |this| this.decide(predicate, this.operand(select, index), other))
        };
        Some(match (decide(1)?, decide(2)?) {
            (true, false) => condition,
            (false, true) => self.negate(condition),
            (holds, _) => self.truth(holds),
        })
    }

    pub(super) fn negate(&mut self, condition: Value) -> Value {
        let all = self.truth(true);
        self.apply(Opcode::Xor, &[condition, all], Type::I1)
    }

    /// `node` is a minimum, a maximum or an unsigned saturating difference.
    pub(super) fn simplify_extreme(&mut self, node: Node, ty: Type) -> Option<Value> {
        let &[left, right] = node.operands() else { return None };
        let takes_left = match node.opcode {
            Opcode::UMin => IntPredicate::Ule,
            Opcode::SMin => IntPredicate::Sle,
            Opcode::SMax => IntPredicate::Sge,
            _ => IntPredicate::Uge,
        };
        let holds = |low, high| self.decide(takes_left, low, high) == Some(true);
        let is_left = if holds(left, right) { true } else { holds(right, left).then_some(false)? };
        Some(match (node.opcode, is_left) {
            (Opcode::USubSat, true) => self.apply(Opcode::Sub, &[left, right], ty),
            (Opcode::USubSat, false) => self.function.zero(ty),
            (_, true) => left,
            (_, false) => right,
        })
    }
}
