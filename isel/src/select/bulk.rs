//! Copying and filling memory inline: short lengths in overlapping chunks, others by the string instructions.

use hardie_ir::{Opcode, Type, Value};
use hardie_mir::{Address, Inst, Op, Reg, Width};
use smallvec::SmallVec;

use super::Lowering;

/// Longer blocks use `rep movsb` and `rep stosb`.
const MOST_UNROLLED: u64 = 256;

/// Chunks that cover `length` bytes, each a type and an offset. The last may overlap the one before.
fn chunks(length: u64) -> impl Iterator<Item = (Type, i32)> {
    let widest = 1 << length.clamp(1, 16).ilog2();
    let rest = length % widest;
    let whole = (0..length / widest).map(move |index| (widest, index * widest));
    let last = (rest > 0).then(|| (rest.next_power_of_two(), length - rest.next_power_of_two()));
    whole
        .chain(last)
        .map(|(bytes, offset)| (if bytes == 16 { Type::F128 } else { Type::int(8 * bytes as u32) }, offset as i32))
}

impl Lowering<'_> {
    pub(super) fn select_bulk(&mut self, value: Value) {
        let node = self.function.node(value);
        let &[destination, source, length] = node.operands() else {
            unreachable!("a bulk operation has three operands")
        };
        let short = self.function.as_bits(length).filter(|&length| length <= MOST_UNROLLED);
        match (node.opcode, short, self.function.as_bits(source)) {
            (Opcode::Memset, Some(length), Some(byte)) => {
                let destination = self.address(destination);
                self.fill(destination, byte as u8, length);
            }
            (Opcode::Memset, ..) => {
                _ = self.op(Op::RepStosb, Width::Quad, &[destination.into(), source.into(), length.into()])
            }
            (Opcode::Memcpy, Some(length), _) => {
                let (destination, source) = (self.address(destination), self.address(source));
                self.copy(destination, source, length);
            }
            (Opcode::Memcpy, ..) => {
                _ = self.op(Op::RepMovsb, Width::Quad, &[destination.into(), source.into(), length.into()])
            }
            (_, Some(length), _) => {
                let (destination, source) = (self.address(destination), self.address(source));
                let loaded: SmallVec<[Reg; 8]> =
                    chunks(length).map(|(ty, offset)| self.load(ty, source.plus(offset))).collect();
                for ((ty, offset), chunk) in chunks(length).zip(loaded) {
                    self.store(ty, destination.plus(offset), chunk.into());
                }
            }
            _ => self.not_legal(value),
        }
    }

    /// Copies between ranges that are equal or disjoint.
    pub(super) fn copy(&mut self, destination: Address, source: Address, length: u64) {
        if length > MOST_UNROLLED {
            let operands = [self.lea(destination), self.lea(source), self.int(length)].map(Into::into);
            self.op(Op::RepMovsb, Width::Quad, &operands);
            return;
        }
        for (ty, offset) in chunks(length) {
            let chunk = self.load(ty, source.plus(offset));
            self.store(ty, destination.plus(offset), chunk.into());
        }
    }

    fn fill(&mut self, destination: Address, byte: u8, length: u64) {
        let pattern = u128::from_ne_bytes([byte; 16]);
        let mut vector = None;
        for (ty, offset) in chunks(length) {
            let address = destination.plus(offset);
            let source = match ty {
                Type::F128 => *vector.get_or_insert_with(|| self.vector_constant(ty, pattern)),
                Type::I64 if !matches!(byte, 0 | 0xff) => self.int(pattern as u64),
                _ => {
                    let store = Inst::new(Op::StoreImm, Width::holding(ty.bits()), &[Reg::MEMORY]);
                    self.emit(store.at(address).with(hardie_ir::sign_extend(pattern as u64, ty.bits())));
                    continue;
                }
            };
            self.store(ty, address, source.into());
        }
    }
}
