//! Regroups the bits of values: for `bitcast`, for memory, and for vectors in registers.

use std::collections::VecDeque;

use hardie_ir::{Align, Opcode, Type, Value};

use super::Legalizer;
use super::rules::{Class, REGISTER, class, container};
use super::vector::Holding;

/// Bits that wait to be taken, the least significant first. Past its end, it gives zeros.
#[derive(Default)]
pub struct Stream {
    /// Integers of at most 64 bits.
    chunks: VecDeque<Value>,
    /// How many bits of the first chunk are gone.
    taken: u32,
}

impl Stream {
    /// Appends an integer of at most 64 bits.
    pub fn push(&mut self, chunk: Value) {
        self.chunks.push_back(chunk);
    }
}

impl Legalizer<'_> {
    /// The value of type `ty` with the low bits of `value`, and zeros above those.
    pub fn reinterpret(&mut self, value: Value, ty: Type) -> Value {
        let mut stream = Stream::default();
        self.pour(value, &mut stream);
        self.draw(ty, &mut stream)
    }

    /// The integer with the bits of `value`.
    pub fn bits_of(&mut self, value: Value) -> Value {
        self.reinterpret(value, Type::int(self.ty(value).bits()))
    }

    /// Appends the bits of a scalar or a vector.
    pub fn pour(&mut self, value: Value, stream: &mut Stream) {
        let ty = self.ty(value);
        let inner = match ty {
            _ if ty.is_int() && ty.bits() <= 64 => return stream.push(value),
            Type::PTR => self.cast(Opcode::PtrToInt, value, Type::I64),
            Type::F32 | Type::F64 => self.cast(Opcode::Bitcast, value, Type::int(ty.bits())),
            Type::F128 => self.cast(Opcode::Bitcast, value, REGISTER),
            Type::F80 => self.through_memory(value, Type::int(80)),
            _ if self.rules.holding(ty) == Holding::Mask => return self.pour_mask(value, stream),
            _ if class(ty) == Class::Odd => {
                let whole = self.part(value, 0);
                let mut limbs = self.parts(whole);
                let top = limbs.len() - 1;
                limbs[top] = self.narrow_exactly(limbs[top], Type::int(ty.bits() % 64));
                return stream.chunks.extend(limbs);
            }
            _ => return self.parts(value).into_iter().for_each(|part| self.pour(part, stream)),
        };
        self.pour(inner, stream);
    }

    /// Takes the bits of a scalar or a vector.
    pub fn draw(&mut self, ty: Type, stream: &mut Stream) -> Value {
        let (opcode, carrier) = match ty {
            _ if ty.is_int() && ty.bits() <= 64 => return self.draw_int(ty, stream),
            Type::PTR => (Opcode::IntToPtr, Type::I64),
            Type::F32 | Type::F64 => (Opcode::Bitcast, Type::int(ty.bits())),
            Type::F128 => (Opcode::Bitcast, REGISTER),
            Type::F80 => {
                let bits = self.draw(Type::int(80), stream);
                return self.through_memory(bits, ty);
            }
            _ if class(ty) == Class::Odd => {
                let whole = self.join_with(container(ty.bits()), |this, index, _| {
                    let limb = this.draw_int(Type::int((ty.bits() - 64 * index).min(64)), stream);
                    this.cast(Opcode::ZExt, limb, Type::I64)
                });
                return self.join(ty, &[whole]);
            }
            _ if self.rules.holding(ty) == Holding::Mask => return self.draw_mask(ty, stream),
            _ => return self.join_with(ty, |this, _, part_type| this.draw(part_type, stream)),
        };
        let bits = self.draw(carrier, stream);
        self.cast(opcode, bits, ty)
    }

    fn draw_int(&mut self, ty: Type, stream: &mut Stream) -> Value {
        if stream.taken == 0
            && let Some(chunk) = stream.chunks.pop_front_if(|chunk| self.code.ty(*chunk) == ty)
        {
            return chunk;
        }
        let wide = container(ty.bits());
        let (mut gathered, mut filled) = (self.code.zero(wide), 0);
        while filled < ty.bits()
            && let Some(&chunk) = stream.chunks.front()
        {
            let left = self.ty(chunk).bits() - stream.taken;
            let piece = self.widen(chunk, Opcode::ZExt);
            let piece = self.apply_int(Opcode::LShr, piece, stream.taken);
            let piece = self.resize(piece, wide, Opcode::ZExt);
            let piece = self.apply_int(Opcode::Shl, piece, filled);
            gathered = self.apply(Opcode::Or, &[gathered, piece]);
            if filled + left > ty.bits() {
                stream.taken += ty.bits() - filled;
                return self.cast(Opcode::Trunc, gathered, ty);
            }
            (filled, stream.taken) = (filled + left, 0);
            stream.chunks.pop_front();
        }
        self.narrow_exactly(gathered, ty)
    }

    /// The only way to and from the x87 registers.
    fn through_memory(&mut self, value: Value, ty: Type) -> Value {
        let align = Align::of(16);
        let slot = self.scratch_slot(16, align);
        self.store(slot, 0, value, align);
        self.load(ty, slot, 0, align)
    }
}
