//! Vectors that are put together lane by lane, as `_mm_set_epi32` and its kin do.
//!
//! ```text
//! insert (insert poison, x, 0), 7, 1   =>   insert <poison, 7>, x, 0
//! insert (insert poison, x, 0), x, 1   =>   shuffle (insert poison, x, 0), poison, <0, 0>
//! ```

use hardie_ir::{Opcode, Type, Value};
use smallvec::{SmallVec, smallvec};

use super::Simplifier;

/// Each insertion looks back along its whole chain.
const MAX_LANES: u32 = 64;

/// Insertions at known positions, and the vector that they start from.
struct Chain {
    base: Value,
    lanes: SmallVec<[Option<Value>; 16]>,
    /// Whether only the last one has other users.
    is_private: bool,
}

impl Simplifier<'_> {
    pub(super) fn simplify_insertion(&mut self, last: Value, ty: Type) -> Option<Value> {
        let scalar = self.operand(last, 1);
        let Chain { base, lanes, is_private } = (2..=MAX_LANES).contains(&ty.lanes()).then(|| self.chain(last, ty))?;
        if lanes.iter().all(|&lane| lane == Some(scalar)) {
            let (poison, mask) = (self.function.poison(ty), self.function.zero(Type::I32.vector(ty.lanes())));
            let first = self.insert(poison, 0, scalar);
            return Some(self.apply(Opcode::Shuffle, &[first, poison, mask], ty));
        }
        if !(is_private && self.opcode(scalar).is_constant() && self.opcode(base).is_constant()) {
            return None;
        }
        let given = lanes.iter().zip(0..).filter_map(|(&lane, position)| Some((position, lane?)));
        let (constants, others): (Vec<_>, Vec<_>) = given.partition(|&(_, lane)| self.opcode(lane).is_constant());
        let inserted = constants.into_iter().chain(others);
        Some(inserted.fold(base, |vector, (position, lane)| self.insert(vector, position, lane)))
    }

    fn chain(&self, last: Value, ty: Type) -> Chain {
        let mut chain = Chain { base: last, lanes: smallvec![None; ty.lanes() as usize], is_private: true };
        for _ in 0..ty.lanes() {
            let is_insertion = self.opcode(chain.base) == Opcode::InsertElement;
            let position = is_insertion.then(|| self.as_bits(self.operand(chain.base, 2))).flatten();
            let Some(lane) = position.and_then(|position| chain.lanes.get_mut(position as usize)) else { break };
            lane.get_or_insert(self.operand(chain.base, 1));
            chain.is_private &= chain.base == last || self.use_count(chain.base) == 1;
            chain.base = self.operand(chain.base, 0);
        }
        chain
    }

    fn insert(&mut self, vector: Value, position: u64, lane: Value) -> Value {
        let position = self.function.constant(Type::I64, position);
        self.apply(Opcode::InsertElement, &[vector, lane, position], self.ty(vector))
    }
}
