//! Values in registers: asking for one, defining one, making constants, and extending narrow integers.

use hardie_ir::{KnownBits, Opcode, Type, Value, mask, x86};
use hardie_mir::{Address, Base, Class, Inst, Literal, Op, Reg, Slot, Width};

use super::Lowering;
use super::operand::Arg;
use crate::abi::{class_of, parts};

impl Lowering<'_> {
    /// Whether a user has asked for `value` in a register.
    #[inline]
    pub(super) fn is_wanted(&self, value: Value) -> bool {
        self.regs[value] != Reg::NONE
    }

    /// A register that holds `value`. Whatever this emits leaves the flags alone.
    #[inline]
    pub(super) fn reg(&mut self, value: Value) -> Reg {
        if self.is_made_at_use(value) { self.materialize(value) } else { self.part(value, 0) }
    }

    #[inline]
    fn is_made_at_use(&self, value: Value) -> bool {
        match self.function.opcode(value) {
            Opcode::Slot => !self.is_over_aligned(value),
            Opcode::Offset => {
                let base = self.function.operand(value, 0);
                self.function.opcode(base) == Opcode::Slot && self.fixed_address(value).is_some()
            }
            opcode => opcode.is_constant(),
        }
    }

    /// The register of field `index` of a struct, or with 0 of a value that is not made at its use.
    #[inline]
    pub(super) fn part(&mut self, value: Value, index: u32) -> Reg {
        let ty = self.function.ty(value);
        let class = class_of(if ty.is_aggregate() { self.module.context.aggregate(ty).field(index) } else { ty });
        self.want(value);
        match self.home(value, index) {
            Some(home) => self.load(self.home_type(value, class), home),
            None => Reg::virtual_at(class, self.regs[value].virtual_index() as u32 + index),
        }
    }

    /// Makes sure that `value` will be selected, and reserves the numbers of its registers.
    #[inline]
    pub(super) fn want(&mut self, value: Value) {
        if self.is_wanted(value) {
            return;
        }
        self.regs[value] = self.new_reg(Class::Int);
        let ty = self.function.ty(value);
        if ty.is_aggregate() {
            (1..parts(&self.module.context, ty).len()).for_each(|_| _ = self.new_reg(Class::Int));
        }
    }

    /// Says that `reg` holds field `index` of `value`, or with 0 all of it.
    #[inline]
    pub(super) fn define(&mut self, value: Value, index: u32, reg: Reg) {
        if !self.is_wanted(value) {
            return;
        }
        match self.home(value, index) {
            Some(home) => self.store(self.home_type(value, reg.class()), home, reg.into()),
            None => {
                self.stream.rename(Reg::virtual_at(reg.class(), self.regs[value].virtual_index() as u32 + index), reg)
            }
        }
    }

    #[inline]
    fn home(&self, value: Value, index: u32) -> Option<Address> {
        let slot: Slot = self.stack.has_homes.then(|| self.slots[value].some())??;
        // A home ends its slot, so that an over-aligned object can keep its own address behind it.
        let from_end = (index + 1) * self.home_bytes(value);
        Some(Address::at(Base::Slot(slot), self.out.frame.slots[slot].0.saturating_sub(from_end) as i32))
    }

    /// The bytes that each part of `value` takes in its home, when it lives in memory.
    pub(super) fn home_bytes(&self, value: Value) -> u32 {
        if self.has(x86::AVX) && !self.function.ty(value).is_scalar() { 32 } else { 16 }
    }

    fn home_type(&self, value: Value, class: Class) -> Type {
        if class == Class::Int { Type::I64 } else { Type::I8.vector(self.home_bytes(value)) }
    }

    fn materialize(&mut self, value: Value) -> Reg {
        let ty = self.function.ty(value);
        match self.function.opcode(value) {
            Opcode::Slot | Opcode::Offset => {
                let address = self.fixed_address(value).expect("checked by the caller");
                self.lea(address)
            }
            Opcode::Global => self.global_address(value),
            Opcode::Poison if ty != Type::I1 => self.undefined(class_of(ty)),
            _ if class_of(ty) == Class::Int => self.int(self.constant_bits(value) as u64),
            _ if ty.is_vector() => self.materialize_lanes(value),
            _ => self.vector_constant(ty, self.constant_bits(value)),
        }
    }

    /// A register with any value. That may differ from use to use, unless a `freeze` could get it.
    pub(super) fn undefined(&mut self, class: Class) -> Reg {
        match (class, self.function.may_have(&[Opcode::Freeze])) {
            (Class::Int, true) => self.int(0),
            (Class::Int, false) => self.op(Op::UndefinedInt, Width::Quad, &[]),
            (Class::Vector, true) => self.zero_vector(),
            (Class::Vector, false) => self.op(Op::UndefinedVector, Width::Quad, &[]),
        }
    }

    /// The bits of a numeric constant. `undef` is 0, so that all its uses agree.
    pub(super) fn constant_bits(&self, value: Value) -> u128 {
        match self.function.opcode(value) {
            Opcode::Const => self.function.stored(value).bits().into(),
            Opcode::WideConst => {
                self.function.wide_words(value).iter().rev().fold(0, |high, &low| high << 64 | u128::from(low))
            }
            _ => 0,
        }
    }

    /// A register with these 64 bits.
    pub(super) fn int(&mut self, bits: u64) -> Reg {
        let (op, width, immediate) = match (u32::try_from(bits), i32::try_from(bits as i64)) {
            (Ok(low), _) => (Op::MovImm, Width::Long, i64::from(low as i32)),
            (_, Ok(signed)) => (Op::MovSignedImm, Width::Quad, signed.into()),
            _ => (Op::MovImm, Width::Quad, bits as i64),
        };
        let reg = self.new_reg(Class::Int);
        self.emit(Inst::new(op, width, &[reg]).with(immediate));
        reg
    }

    pub(super) fn vector_constant(&mut self, ty: Type, bits: u128) -> Reg {
        if bits == 0 {
            return self.zero_vector();
        }
        let ty = if ty == Type::F80 { Type::F128 } else { ty };
        let address = self.literal(bits, (ty.bits() / 8) as u8);
        self.load(ty, address)
    }

    pub(super) fn zero_vector(&mut self) -> Reg {
        self.op(Op::ZeroVector, Width::Quad, &[])
    }

    /// The address of a read-only copy of `bits`.
    pub(super) fn literal(&mut self, bits: u128, bytes: u8) -> Address {
        self.intern_literal(Literal::new(bits, bytes))
    }

    pub(super) fn intern_literal(&mut self, literal: Literal) -> Address {
        let constant = *self.literals.entry(literal).or_insert_with(|| self.out.constants.add(literal));
        Address::at(Base::Constant(constant), 0)
    }

    /// The integer `value` as an immediate of an instruction as wide as its type.
    #[inline]
    pub(super) fn immediate(&self, value: Value) -> Option<i64> {
        let signed = self.function.as_signed(value)?;
        if self.function.ty(value) == Type::I1 { Some(signed & 1) } else { i32::try_from(signed).ok().map(i64::from) }
    }

    /// Whether the register of `value` holds it zero-extended to 64 bits.
    pub(super) fn is_zero_extended(&self, value: Value) -> bool {
        self.extensions.is_zero_extended(self.function, value)
    }

    /// A register with `value` zero-extended to 64 bits.
    pub(super) fn zero_extend(&mut self, value: Value) -> Reg {
        let op = match self.function.ty(value).bits() {
            64 => return self.reg(value),
            _ if self.is_zero_extended(value) => return self.reg(value),
            1 | 8 => Op::MovZxByte,
            16 => Op::MovZxWord,
            _ => Op::Mov,
        };
        self.op(op, Width::Long, &[value.into()])
    }

    /// A register with `value` sign-extended to `width`, which is `Long` or `Quad`.
    pub(super) fn sign_extend(&mut self, value: Value, width: Width) -> Reg {
        let bits = self.function.ty(value).bits();
        if let Some(number) = self.function.as_signed(value) {
            return self.int(number as u64 & mask(u32::from(width.bytes()) * 8));
        }
        let is_positive = || KnownBits::of(self.function, value).zeros >> (bits - 1) & 1 != 0;
        let op = match bits {
            32 if self.extensions.is_sign_extended(value) => return self.reg(value),
            8 | 16 | 32 if self.optimize && self.is_zero_extended(value) && is_positive() => return self.reg(value),
            1 => {
                let bit = self.zero_extend(value);
                return self.op(Op::Neg, width, &[bit.into()]);
            }
            8 => Op::MovSxByte,
            16 => Op::MovSxWord,
            32 if width == Width::Quad => Op::MovSxLong,
            _ => return self.reg(value),
        };
        self.op(op, width, &[value.into()])
    }

    /// `value` as an operand of at least 32 bits.
    pub(super) fn widen(&mut self, value: Value, signed: bool) -> Arg {
        match self.function.ty(value).bits() {
            32.. => value.into(),
            _ if signed => self.sign_extend(value, Width::Long).into(),
            _ => self.zero_extend(value).into(),
        }
    }

    /// The width of the type of `value`.
    #[inline]
    pub(super) fn exact_width(&self, value: Value) -> Width {
        Width::holding(self.function.ty(value).bits())
    }

    /// The width to compute `value` in: narrow instructions would wait for the register's old value.
    #[inline]
    pub(super) fn width(&self, value: Value) -> Width {
        self.exact_width(value).max(Width::Long)
    }
}
