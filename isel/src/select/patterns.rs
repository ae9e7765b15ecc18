//! The patterns in `patterns/`, compiled by `build.rs`, and the words that their guards and results may use.

pub(super) mod lanes;

use hardie_ir::{Node, Opcode, Type, Value, sign_extend, x86};
use hardie_mir::{Address, Base, Op, Reg, Width};

pub(super) use self::generated::cover;
use super::Lowering;
use super::vector::width_of;
use crate::splat;

mod generated {
    use hardie_ir::{Flags, FloatPredicate, Opcode, Type, Value};
    use hardie_mir::{Op, Reg, Width};

    use super::super::Lowering;
    use super::super::operand::Arg;

    include!(concat!(env!("OUT_DIR"), "/patterns.rs"));
}

/// What the matcher asks.
impl Lowering<'_> {
    /// Patterns see constants, and the nodes that they can swallow.
    #[inline]
    fn opcode(&self, value: Value) -> Opcode {
        match self.function.opcode(value) {
            Opcode::Load if self.dag.can_fold_load(value, self.root) => Opcode::Load,
            opcode if opcode.is_constant() || (opcode != Opcode::Load && self.dag.is_private(value)) => opcode,
            _ => Opcode::Param,
        }
    }

    #[inline]
    fn node(&self, value: Value) -> Node {
        self.function.node(value)
    }

    #[inline]
    fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    /// `#n` matches what fits an immediate.
    #[inline]
    fn constant(&self, value: Value) -> Option<i64> {
        self.immediate(value).or_else(|| self.in_every_lane(value))
    }

    fn in_every_lane(&self, value: Value) -> Option<i64> {
        splat::constant(self.function, value).map(|bits| sign_extend(bits, self.ty(value).element().bits()))
    }

    #[inline]
    fn is_literal(&self, value: Value, number: i64) -> bool {
        Some(number) == if self.ty(value).is_int() { self.function.as_signed(value) } else { self.in_every_lane(value) }
    }

    /// The width of a pattern's instructions: that of what a store writes, or the one that a result is computed in.
    #[inline]
    fn root_width(&self) -> Width {
        match self.function.opcode(self.root) {
            Opcode::Store => self.exact_width(self.function.operand(self.root, 1)),
            _ if self.ty(self.root).is_vector() => {
                width_of(self.ty(self.root)).max(width_of(self.ty(self.function.operand(self.root, 0))))
            }
            _ => self.width(self.root),
        }
    }
}

/// Guards.
impl Lowering<'_> {
    fn bmi(&self) -> bool {
        self.has(x86::BMI)
    }

    fn bmi2(&self) -> bool {
        self.has(x86::BMI2)
    }

    fn lzcnt(&self) -> bool {
        self.has(x86::LZCNT)
    }

    /// Whether the result has 32 or 64 bits.
    fn full_width(&self) -> bool {
        self.ty(self.root).bits() >= 32
    }

    /// Whether neither could be read from memory.
    fn in_registers(&self, first: Value, second: Value) -> bool {
        [first, second].iter().all(|&value| !self.can_fold(value, 1) && self.immediate(value).is_none())
    }

    fn power_of_two(&self, number: i64) -> bool {
        number > 1 && number.count_ones() == 1
    }

    /// Whether an address can multiply its index by this.
    fn scale(&self, number: i64) -> bool {
        matches!(number, 2 | 4 | 8)
    }
}

/// Operands and results.
impl Lowering<'_> {
    fn log2(&self, number: i64) -> i64 {
        number.trailing_zeros().into()
    }

    /// A shift's count, as the CPU reduces it.
    fn count(&self, number: i64) -> i64 {
        number & (i64::from(self.width(self.root).bytes()) * 8 - 1)
    }

    /// A shift's variable count.
    fn amount(&mut self, count: Value) -> super::operand::Arg {
        self.count_within(count, self.width(self.root))
    }

    /// The address `base + index * scale + displacement`.
    fn sum(&mut self, base: Value, index: Value, scale: i64, displacement: i64) -> Address {
        let base_reg = self.reg(base);
        let index = if index == base { base_reg } else { self.reg(index) };
        Address { base: Base::Reg(base_reg), index, scale: scale as u8, displacement: displacement as i32 }
    }

    /// A 16-byte literal with only the sign bit of the result's type.
    fn sign_bit(&mut self) -> Address {
        self.literal(1 << (self.ty(self.root).bits() - 1), 16)
    }

    /// A 16-byte literal with all other bits of the result's type.
    fn magnitude_bits(&mut self) -> Address {
        self.literal((1 << (self.ty(self.root).bits() - 1)) - 1, 16)
    }

    fn extend_sign(&mut self, value: Value) -> Reg {
        self.sign_extend(value, self.width(self.root))
    }

    fn commuted(&mut self, op: Op, left: Value, right: Value) -> Reg {
        self.op(op, self.root_width(), &self.commute(left, right))
    }
}
