//! Casts of vectors that take more than one instruction.

use hardie_ir::Opcode::*;
use hardie_ir::{Flags, Node, Type, Value, mask, x86};

use super::super::Legalizer;
use super::super::parts::Parts;

impl Legalizer<'_> {
    pub(super) fn bitcast_vector(&mut self, value: Value, ty: Type) -> Option<Value> {
        let source = self.ty(value);
        if source.is_vector() && ty.is_vector() {
            let mut chunks = self.chunks(value).into_iter();
            let mut next = || chunks.next().expect("equal sizes take equally many registers");
            return Some(self.join_chunks(ty, |this, _, chunk| this.cast(Bitcast, next(), chunk)));
        }
        // A wide integer meets a vector in its limbs.
        let limbs = Type::I64.vector(ty.bits().div_ceil(64).min(Type::MAX_LANES));
        (limbs.bits() == ty.bits() && source != limbs && ty != limbs).then(|| {
            let limbs = self.cast(Bitcast, value, limbs);
            self.cast(Bitcast, limbs, ty)
        })
    }

    /// Halves the lanes step by step, since the instructions pack two registers into one.
    pub(super) fn truncate_lanes(&mut self, node: Node, ty: Type) -> Value {
        let (mut vector, mut flags) = (node.operands()[0], node.flags);
        let (from, to) = (self.ty(vector).element().bits(), ty.element().bits());
        if flags.is_empty() && (from, to) == (32, 8) {
            (vector, flags) = (self.apply_int(And, vector, mask(to) as i64), Flags::NUW);
        }
        // What fits the last step without a sign fits the steps before it either way.
        let step_flags = if flags.contains(Flags::NUW) && from > 2 * to { flags | Flags::NSW } else { flags };
        let (half, chunks) = (Type::int(from / 2), self.chunks(vector));
        let halve = |chunk| {
            let ty = self.ty(chunk).with_element(half);
            self.code.push(Node::new(Trunc, &[chunk]).with_flags(step_flags), ty)
        };
        let pieces: Parts = chunks.into_iter().map(halve).collect();
        let halved = self.concatenate(ty.with_element(half), &pieces);
        if from == 2 * to { halved } else { self.emit(Node::new(Trunc, &[halved]).with_flags(flags), ty) }
    }

    /// Any other cast. Its widest lanes have `widest` bits.
    pub(super) fn convert_lanes(&mut self, node: Node, ty: Type, widest: u32) -> Option<Value> {
        let value = node.operands()[0];
        let (from, to) = (self.ty(value).element().bits(), ty.element().bits());
        let words = ty.with_element(Type::I32);
        let (first, through, second) = match node.opcode {
            ZExt | SExt if to > 2 * from && !self.rules.features.includes(x86::SSE41) => {
                (node.opcode, ty.with_element(Type::int(2 * from)), node.opcode)
            }
            SiToFp if from < 32 => (SExt, words, SiToFp),
            UiToFp if from < 32 => (ZExt, words, SiToFp),
            UiToFp if from == 32 && node.flags.contains(Flags::NON_NEGATIVE) => (ZExt, words, SiToFp),
            UiToFp if from == 32 => return Some(self.unsigned_to_floats(value, ty)),
            FpToSi | FpToUi if to < 32 => {
                // A number that does not fit is poison either way.
                let flags = if node.opcode == FpToSi { Flags::NSW } else { Flags::NUW };
                let numbers = self.cast(FpToSi, value, words);
                return Some(self.emit(Node::new(Trunc, &[numbers]).with_flags(flags), ty));
            }
            SiToFp | UiToFp if from == 64 => return None,
            FpToUi => return None,
            FpToSi if to == 64 => return None,
            _ => return self.cut_to_size(node, ty, widest),
        };
        let between = self.cast(first, value, through);
        Some(self.cast(second, between, ty))
    }

    /// Both halves of each number convert exactly, so only their sum is rounded.
    fn unsigned_to_floats(&mut self, numbers: Value, ty: Type) -> Value {
        let halves = [self.apply_int(LShr, numbers, 16), self.apply_int(And, numbers, 0xffff)];
        let [high, low] = halves.map(|half| self.cast(SiToFp, half, ty));
        let scale = if ty.element() == Type::F32 { 65536f32.to_bits().into() } else { 65536f64.to_bits() };
        let scale = self.code.constant(ty.element(), scale);
        let scale = self.code.splat(ty, scale);
        let high = self.apply(FMul, &[high, scale]);
        self.apply(FAdd, &[high, low])
    }
}
