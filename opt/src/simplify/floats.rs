//! The few floating-point identities that hold for every value.

use hardie_ir::{Flags, Node, Opcode, Type, Value};

use super::Simplifier;

impl Simplifier<'_> {
    pub(super) fn simplify_float(&mut self, node: Node, ty: Type) -> Option<Value> {
        let first = node.operands()[0];
        let inner = |this: &Self, opcode| (this.opcode(first) == opcode).then(|| this.operand(first, 0));
        let number = node.operands().get(1).and_then(|&second| self.as_bits(second)).and_then(|bits| match ty {
            Type::F32 => Some(f32::from_bits(bits as u32).into()),
            Type::F64 => Some(f64::from_bits(bits)),
            _ => None,
        });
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
