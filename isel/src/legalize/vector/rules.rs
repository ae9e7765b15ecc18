//! Which vectors the selector holds, and what it does with them.

use hardie_ir::{Flags, Function, Node, Opcode, Ordering, Type, Value, x86};

use super::super::rules::{Class, Rules, class, is_rounding};
use crate::splat;

/// How the values of a vector type are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    /// In the low lanes of one register, with garbage above them.
    Whole,
    /// As whole vectors that fill a register each, but for the last.
    Split,
    /// `<N x i1>`: as a vector of any integers, each with all bits set or none.
    Mask,
    /// Lane by lane.
    Lanes,
}

impl Rules<'_> {
    /// The width of a vector register.
    #[inline]
    pub fn vector_bits(&self) -> u32 {
        if self.features.includes(x86::AVX) { 256 } else { 128 }
    }

    pub fn holding(&self, ty: Type) -> Holding {
        match ty.element() {
            _ if !ty.is_vector() => Holding::Lanes,
            Type::I1 => Holding::Mask,
            Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::PTR | Type::F32 | Type::F64 => {
                if ty.bits() <= self.vector_bits() { Holding::Whole } else { Holding::Split }
            }
            _ => Holding::Lanes,
        }
    }

    /// Whether a value of this type is in one register.
    #[inline]
    pub fn holds(&self, ty: Type) -> bool {
        class(ty) == Class::Legal || self.holding(ty) == Holding::Whole
    }

    /// Whether the selector can take an instruction whose result or first operand is a vector.
    pub fn accepts_lanes(&self, function: &Function, node: &Node, ty: Type) -> bool {
        use Opcode::*;
        let operand = |index: usize| function.resolve(node.operands()[index]);
        let source = function.ty(operand(0));
        if !self.holds(ty) || !self.holds(source) {
            return false;
        }
        let has = |feature| self.features.includes(feature);
        let (from, lane) = (source.element(), ty.element());
        let has_integers = ty.bits() <= 128 || has(x86::AVX2);
        match node.opcode {
            Load => self.accepts_vector_access(node, ty),
            Select => source == Type::I1,
            Freeze | PtrToInt | IntToPtr | And | Or | Xor | Shuffle => true,
            Bitcast => ty != Type::F80 && source != Type::F80,
            ExtractElement | InsertElement => {
                function.as_bits(operand(node.operands().len() - 1)).is_some_and(|lane| lane < source.lanes().into())
            }
            FAdd | FSub | FMul | FDiv | FNeg | FAbs | Sqrt | CopySign => true,
            Fma => has(x86::FMA),
            UnaryMath => has(x86::SSE41) && is_rounding(node.math_function()),
            FpExt | FpTrunc => true,
            SiToFp => from == Type::I32,
            FpToSi => lane == Type::I32,
            Trunc => {
                let by_shuffle = has(x86::SSSE3) && source.bits() <= 128 && node.flags == Flags::empty();
                by_shuffle || from.bits() == 2 * lane.bits()
            }
            _ if !has_integers => false,
            ZExt | SExt => has(x86::SSE41) || lane.bits() == 2 * from.bits(),
            Shl | LShr | AShr => self.accepts_shift(function, node.opcode, operand(1)),
            opcode => self.has_lane_operation(opcode, lane.bits()),
        }
    }

    /// Whether one instruction moves exactly the bytes of `ty`.
    pub fn accepts_vector_access(&self, node: &Node, ty: Type) -> bool {
        self.holds(ty)
            && ty.bits() >= 32
            && ty.bits().is_power_of_two()
            && node.access().ordering == Ordering::NotAtomic
    }

    fn accepts_shift(&self, function: &Function, opcode: Opcode, count: Value) -> bool {
        let bits = function.ty(count).element().bits();
        let exists = bits > 8 && (opcode, bits) != (Opcode::AShr, 64);
        splat::constant(function, count).is_some_and(|count| count < bits.into())
            || (exists
                && (splat::scalar(function, count).is_some() || (bits >= 32 && self.features.includes(x86::AVX2))))
    }

    /// Whether the selector does this integer operation on lanes of `bits` bits.
    pub(super) fn has_lane_operation(&self, opcode: Opcode, bits: u32) -> bool {
        use Opcode::*;
        match (opcode, bits) {
            (Add | Sub | Mul, _) | (UMin | UMax, 8) | (SMin | SMax | UMulHigh | SMulHigh, 16) => true,
            (UAddSat | SAddSat | USubSat | SSubSat, 8 | 16) => true,
            (UMin | UMax | SMin | SMax, ..64) => self.features.includes(x86::SSE41),
            (Abs, ..64) => self.features.includes(x86::SSSE3),
            _ => false,
        }
    }
}
