//! The patterns on vectors, in `patterns/lanes/`, and the words that they add to those of the scalar ones.

use hardie_ir::{FloatPredicate, Opcode, Type, Value, mask, x86};
use hardie_mir::{Address, Op, Reg, Width};

pub(in crate::select) use self::generated::cover;
use crate::select::Lowering;
use crate::select::float::mask_relation;
use crate::splat;

mod generated {
    use hardie_ir::{FloatPredicate, IntPredicate, Opcode, Value};
    use hardie_mir::{Op, Reg};

    use crate::select::Lowering;
    use crate::select::operand::Arg;

    include!(concat!(env!("OUT_DIR"), "/lanes.rs"));
}

/// Guards.
impl Lowering<'_> {
    fn sse41(&self) -> bool {
        self.has(x86::SSE41)
    }

    fn sse42(&self) -> bool {
        self.has(x86::SSE42)
    }

    fn avx2(&self) -> bool {
        self.has(x86::AVX2)
    }

    /// Whether the result has integer lanes, and the CPU integer instructions of its size.
    fn integers(&self) -> bool {
        !self.ty(self.root).element().is_float() && (self.avx2() || self.root_width() != Width::Ymm)
    }

    /// Whether the lanes of the result have this many bits.
    fn lane(&self, bits: u32) -> bool {
        self.ty(self.root).element().bits() == bits
    }

    /// Whether those of the first operand have.
    fn from(&self, bits: u32) -> bool {
        self.ty(self.function.operand(self.root, 0)).element().bits() == bits
    }

    fn has_words(&self, vector: Value) -> bool {
        self.ty(vector).element() == Type::I16
    }

    /// Whether `shuffle` gives the upper 64 bits of a 128-bit vector.
    fn is_upper_half(&self, shuffle: Value) -> bool {
        let (ty, source) = (self.ty(shuffle), self.ty(self.function.operand(shuffle, 0)));
        (ty.bits(), source.bits()) == (64, 128) && splat::is_run(self.function, shuffle, ty.lanes())
    }

    /// The first operand of `value`, if that is an `opcode` whose second is `number` in every lane.
    fn applied_to(&self, value: Value, opcode: Opcode, number: u64) -> Option<Value> {
        let matches = self.function.opcode(value) == opcode
            && splat::constant(self.function, self.function.operand(value, 1)) == Some(number);
        matches.then(|| self.function.operand(value, 0))
    }

    /// Whether each 64-bit lane of `value` is the zero extension of its low half.
    fn is_unsigned_half(&self, value: Value) -> bool {
        let number = |value| splat::constant(self.function, value);
        let second = || number(self.function.operand(value, 1));
        match self.function.opcode(value) {
            Opcode::ZExt => true,
            Opcode::And => second().is_some_and(|kept| kept <= mask(32)),
            Opcode::LShr => second().is_some_and(|count| count >= 32),
            _ => number(value).is_some_and(|number| number <= mask(32)),
        }
    }

    /// Whether each is the sign extension of its low half.
    fn is_signed_half(&self, value: Value) -> bool {
        self.function.opcode(value) == Opcode::SExt
            || self.applied_to(value, Opcode::AShr, 32).is_some()
            || splat::constant(self.function, value).is_some_and(|number| i32::try_from(number as i64).is_ok())
    }
}

/// Operands and results.
impl Lowering<'_> {
    /// A value with the same low halves in its 64-bit lanes.
    fn low_half(&self, value: Value) -> Value {
        let unshifted =
            self.applied_to(value, Opcode::AShr, 32).and_then(|high| self.applied_to(high, Opcode::Shl, 32));
        unshifted.or_else(|| self.applied_to(value, Opcode::And, mask(32))).unwrap_or(value)
    }

    /// A literal with `number` in each lane of `bits` bits.
    fn each(&mut self, bits: u32, number: i64) -> Address {
        self.repeated(self.root_width(), bits, number as u64)
    }

    /// A literal with the sign bit of each lane, shifted right by `count`.
    fn shifted_sign(&mut self, count: i64) -> Address {
        let bits = self.ty(self.root).element().bits();
        self.each(bits, 1 << (bits - 1 - count as u32 % bits))
    }

    /// A literal with all other bits of each lane.
    fn magnitudes(&mut self) -> Address {
        let bits = self.ty(self.root).element().bits();
        self.each(bits, mask(bits - 1) as i64)
    }

    fn ones(&mut self) -> Reg {
        self.op(Op::OnesVector, self.root_width(), &[])
    }

    fn relation(&self, predicate: FloatPredicate) -> i64 {
        mask_relation(predicate).unwrap_or_else(|| self.not_legal(self.root))
    }

    /// The count of a shift that is the same for all lanes, in the low 64 bits of a register.
    fn shared_count(&mut self, counts: Value) -> Reg {
        let count = splat::scalar(self.function, counts).unwrap_or_else(|| self.not_legal(self.root));
        let count = self.widen(count, false);
        self.op(Op::MovdToVector, Width::Quad, &[count])
    }

    /// The 64-bit lanes in both halves of which the compare `op` holds.
    fn both_halves(&mut self, op: Op, left: Value, right: Value) -> Reg {
        let halves = self.commuted(op, left, right).into();
        let swapped = self.op(Op::Pshufd, Width::Quad, &[halves, 0xb1.into()]);
        self.op(Op::Pand, Width::Quad, &[swapped.into(), halves])
    }

    fn blend_lanes(&mut self, mask: Value, if_true: Value, if_false: Value) -> Reg {
        let op = match self.ty(self.root).element() {
            Type::I8 | Type::I16 => Op::Pblendvb,
            lane if lane.bits() == 32 => Op::Blendvps,
            _ => Op::Blendvpd,
        };
        self.blend(op, self.root_width(), [if_false, if_true, mask].map(Into::into))
    }
}
