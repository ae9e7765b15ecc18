//! Floating-point compares that can be decided, and the few identities that hold for every value.

use hardie_ir::{Flags, FloatPredicate, Node, Opcode, Type, Value};

use super::Simplifier;

/// The outcomes of comparing two floats, as the bits of a predicate's number.
const EQUAL: u8 = FloatPredicate::Oeq as u8;
const GREATER: u8 = FloatPredicate::Ogt as u8;
const LESS: u8 = FloatPredicate::Olt as u8;
const UNORDERED: u8 = FloatPredicate::Uno as u8;
const ANY: u8 = FloatPredicate::True as u8;

impl Simplifier<'_> {
    fn as_float(&self, value: Value) -> Option<f64> {
        match (self.ty(value), self.as_bits(value)?) {
            (Type::F32, bits) => Some(f32::from_bits(bits as u32).into()),
            (Type::F64, bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// Decides an `FCmp` if it accepts all or none of the outcomes that are still possible.
    pub(super) fn decide_floats(&self, node: Node) -> Option<bool> {
        let &[left, right] = node.operands() else { return None };
        let mut possible = match self.as_float(right) {
            _ if left == right => EQUAL | UNORDERED,
            Some(number) if number.is_nan() => UNORDERED,
            Some(f64::INFINITY) => ANY - GREATER,
            Some(f64::NEG_INFINITY) => ANY - LESS,
            Some(..=0.0) if self.opcode(left) == Opcode::FAbs => ANY - LESS,
            _ => ANY,
        };
        for (test, holds) in self.float_tests(left) {
            let known = if holds { test.float_predicate() } else { test.float_predicate().inverse() };
            if test.operands() == [left, right] {
                possible &= known as u8;
            } else if test.operands() == [right, left] {
                possible &= known.swapped() as u8;
            }
        }
        let accepted = possible & node.float_predicate() as u8;
        if accepted == 0 { Some(false) } else { (accepted == possible).then_some(true) }
    }

    pub(super) fn simplify_float(&mut self, node: Node, ty: Type) -> Option<Value> {
        let first = node.operands()[0];
        let inner = |this: &Self, opcode| (this.opcode(first) == opcode).then(|| this.operand(first, 0));
        let number = node.operands().get(1).and_then(|&second| self.as_float(second));
        let ignores_sign = node.flags.contains(Flags::NO_SIGNED_ZEROS);
        match (node.opcode, number) {
            (Opcode::FNeg, _) => inner(self, Opcode::FNeg),
            (Opcode::FpTrunc, _) => inner(self, Opcode::FpExt).filter(|&source| self.ty(source) == ty),
            (Opcode::FMul | Opcode::FDiv, Some(1.0)) => Some(first),
            (Opcode::FAdd, Some(zero @ 0.0)) if zero.is_sign_negative() || ignores_sign => Some(first),
            (Opcode::FSub, Some(zero @ 0.0)) if zero.is_sign_positive() || ignores_sign => Some(first),
            // The reciprocal of a power of two is exact.
            (Opcode::FDiv, Some(divisor)) if divisor.to_bits() << 12 == 0 && (1e-30..1e30).contains(&divisor.abs()) => {
                let bits =
                    if ty == Type::F32 { (divisor.recip() as f32).to_bits().into() } else { divisor.recip().to_bits() };
                let reciprocal = self.function.constant(ty, bits);
                Some(self.build(Node::new(Opcode::FMul, &[first, reciprocal]).with_flags(node.flags), ty))
            }
            _ => None,
        }
    }
}
