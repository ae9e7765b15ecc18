//! Loads and stores of illegal types, and long copies. No byte outside the original access is touched.

use hardie_ir::{Access, Node, Opcode, Type, Value};

use super::Legalizer;
use super::bits::Stream;

/// The offsets and types of the fewest legal integers that cover `size` bytes.
fn pieces(size: u64) -> impl Iterator<Item = (u64, Type)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let bytes = 1 << (size - offset).min(8).checked_ilog2()?;
        offset += bytes;
        Some((offset - bytes, Type::int(8 * bytes as u32)))
    })
}

/// Whether each field or lane of `ty` starts a byte.
fn has_addressable_parts(ty: Type) -> bool {
    ty.is_aggregate() || (ty.is_vector() && ty.element().bits().is_multiple_of(8))
}

impl Legalizer<'_> {
    fn part_offset(&self, ty: Type, index: u32) -> u64 {
        match ty.is_aggregate() {
            true => self.rules.context.field_offset(ty, index),
            false => u64::from(index * (ty.element().bits() / 8)),
        }
    }

    pub fn split_load(&mut self, ty: Type, address: Value, access: Access) -> Value {
        if has_addressable_parts(ty) {
            return self
                .join_with(ty, |this, index, part| this.load(part, address, this.part_offset(ty, index), access));
        }
        let mut stream = Stream::default();
        for (offset, piece) in pieces(self.rules.context.store_size(ty)) {
            stream.push(self.load(piece, address, offset, access));
        }
        self.draw(ty, &mut stream)
    }

    pub fn split_store(&mut self, address: Value, value: Value, access: Access) -> Value {
        let ty = self.ty(value);
        if has_addressable_parts(ty) {
            for (part, index) in self.parts(value).into_iter().zip(0..) {
                self.store(address, self.part_offset(ty, index), part, access);
            }
            return Value::NONE;
        }
        // A poison lane must not spread to those that share its byte.
        let value = if ty.is_vector() { self.apply(Opcode::Freeze, &[value]) } else { value };
        let mut stream = Stream::default();
        self.pour(value, &mut stream);
        for (offset, piece) in pieces(self.rules.context.store_size(ty)) {
            let piece = self.draw(piece, &mut stream);
            self.store(address, offset, piece, access);
        }
        Value::NONE
    }

    pub fn call_bulk(&mut self, mut node: Node) -> Value {
        if node.opcode == Opcode::Memset {
            node.operands_mut()[1] = self.cast(Opcode::ZExt, node.operands()[1], Type::I32);
        }
        self.call_library(node.opcode.name(), Type::PTR, node.operands())
    }
}
