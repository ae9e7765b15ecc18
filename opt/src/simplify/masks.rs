//! Vectors of conditions that intrinsics widen to lanes and then test again.
//!
//! ```text
//! icmp slt (sext m), 0   =>   m          trunc (lshr x, 7) to <16 x i1>   =>   icmp slt x, 0
//! ```

use hardie_ir::{IntPredicate, Node, Opcode, Type, Value};

use super::Simplifier;

impl Simplifier<'_> {
    /// The conditions that the lanes of `value` are all ones or all zeros for.
    fn as_mask(&self, value: Value) -> Option<Value> {
        (self.opcode(value) == Opcode::SExt)
            .then(|| self.operand(value, 0))
            .filter(|&mask| self.ty(mask).element() == Type::I1)
    }

    /// The number in every lane of a constant.
    fn as_splat(&self, value: Value) -> Option<i64> {
        match self.elements(value) {
            [first, others @ ..] => self.as_signed(*first).filter(|_| others.iter().all(|other| other == first)),
            [] => self.is_zero(value).then_some(0),
        }
    }

    /// `node` gives a vector.
    pub(super) fn simplify_mask(&mut self, node: Node, ty: Type) -> Option<Value> {
        use IntPredicate::*;
        let source = *node.operands().first()?;
        match node.opcode {
            Opcode::ICmp => {
                let mask = self.as_mask(source)?;
                matches!((node.int_predicate(), self.as_splat(node.operands()[1])?), (Slt | Ne, 0) | (Eq, -1))
                    .then_some(mask)
            }
            Opcode::Trunc if ty.element() == Type::I1 => self.as_mask(source).or_else(|| {
                let top = i64::from(self.ty(source).element().bits()) - 1;
                let is_sign = matches!(self.opcode(source), Opcode::LShr | Opcode::AShr)
                    && self.as_splat(self.operand(source, 1)) == Some(top);
                is_sign.then(|| {
                    let (lanes, zero) = (self.operand(source, 0), self.function.zero(self.function.ty(source)));
                    self.build(Node::icmp(Slt, lanes, zero), ty)
                })
            }),
            Opcode::AShr => self.as_mask(source).map(|_| source),
            Opcode::And | Opcode::Or | Opcode::Xor => self.uncast_logic(node, ty),
            _ => None,
        }
    }

    /// Logic does not care for lanes, so it is done in the type that both operands came from.
    fn uncast_logic(&mut self, node: Node, ty: Type) -> Option<Value> {
        let uncast = |&operand: &Value| (self.opcode(operand) == Opcode::Bitcast).then(|| self.operand(operand, 0));
        let (left, right) = uncast(&node.operands()[0]).zip(uncast(&node.operands()[1]))?;
        let inner = self.ty(left);
        let is_shorter = node.operands().iter().any(|&operand| self.use_count(operand) == 1);
        if inner != self.ty(right)
            || !inner.is_vector()
            || !inner.element().is_int()
            || inner.element().bits() < 8
            || !is_shorter
        {
            return None;
        }
        // Wider lanes would spread one lane's poison to its neighbours.
        (inner.lanes() > ty.lanes()).then(|| {
            let logic = self.apply(node.opcode, &[left, right], inner);
            self.apply(Opcode::Bitcast, &[logic], ty)
        })
    }
}
