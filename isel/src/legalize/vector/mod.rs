//! Vectors. How a type is held is its [`Holding`], and [`rules`] lists the operations that the selector does on one
//! register. Any other is cut into [`chunks`] of a register each, or expanded into other vector operations. What has
//! no good sequence gives `None`, and is then done lane by lane.
//!
//! `<N x i1>` values are [`masks`], whose lanes are as wide as those that were compared.

mod arithmetic;
mod chunks;
mod convert;
mod intrinsic;
mod lanes;
mod masks;
mod order;
mod rules;
mod weave;

use hardie_ir::{Node, Opcode, Shape, Type, Value, x86};

pub use self::order::finish_each_result;
pub use self::rules::Holding;
pub use self::weave::Parted;
use super::Legalizer;

/// The vector of integers as wide as the lanes of `ty`.
fn as_integers(ty: Type) -> Type {
    ty.with_element(Type::int(ty.element().bits()))
}

impl Legalizer<'_> {
    /// Computes an operation on vectors by operations on whole registers, if there is a good way.
    pub fn lower_vector(&mut self, node: Node, ty: Type) -> Option<Value> {
        let operands = node.operands();
        let (mut widest, mut has_masks) = (None, false);
        // The last operand of a shuffle is no data.
        let data = if node.opcode == Opcode::Shuffle { &operands[..2] } else { operands };
        for vector in data.iter().map(|&operand| self.ty(operand)).chain([ty]).filter(|ty| ty.is_vector()) {
            match self.rules.holding(vector) {
                Holding::Lanes => return None,
                Holding::Mask => has_masks = true,
                _ => {}
            }
            widest = widest.max(Some(vector.element().bits()));
        }
        let widest = widest?;
        match node.opcode {
            Opcode::ExtractValue | Opcode::InsertValue => None,
            Opcode::ICmp | Opcode::FCmp => self.compare_vectors(node, ty),
            _ if node.opcode.shape() == Shape::Overflow => (widest > 1).then(|| self.lower_integer(node, ty)),
            _ if has_masks => self.lower_mask(node, ty),
            Opcode::Load => Some(self.load_chunks(ty, operands[0], node.access())),
            Opcode::Store => Some(self.store_chunks(operands[0], operands[1], node.access())),
            Opcode::Bitcast => self.bitcast_vector(operands[0], ty),
            Opcode::Shuffle => Some(self.shuffle_chunks(node)),
            Opcode::ExtractElement | Opcode::InsertElement => self.index_through_memory(node, ty),
            Opcode::Trunc => Some(self.truncate_lanes(node, ty)),
            _ if node.opcode.shape() == Shape::Cast => self.convert_lanes(node, ty, widest),
            _ => self.cut_to_size(node, ty, widest).or_else(|| self.expand_lanes(node, ty)),
        }
    }

    /// How many lanes of `bits` bits the next, smaller step of an operation on `lanes` of them should have. AVX without
    /// AVX2 has only some operations on 256 bits, so there one that is still illegal is cut again.
    fn step_lanes(&self, lanes: u32, bits: u32) -> Option<u32> {
        let limit = match self.rules.vector_bits() {
            widest if lanes * bits > widest || self.rules.features.includes(x86::AVX2) => widest,
            _ => 128,
        };
        (lanes * bits > limit).then_some(limit / bits)
    }

    /// Applies `node` piece by piece, if its widest lanes, of `bits` bits, are too many for one instruction.
    fn cut_to_size(&mut self, node: Node, ty: Type, bits: u32) -> Option<Value> {
        let step = self.step_lanes(ty.lanes(), bits)?;
        Some(self.in_slices(node, ty, step, Self::emit))
    }
}
