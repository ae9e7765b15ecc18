//! Merges blocks that do the same and go the same way. Inlining leaves many alike that panic or clean up.

use std::hash::{Hash, Hasher};

use hardie_ir::{Block, Function, Opcode, Value};
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::{are_same_operation, unite};
use crate::edit::{incoming, is_movable};
use crate::unit::Unit;

const MAX_LENGTH: usize = 16;

type Listing = SmallVec<[Value; MAX_LENGTH]>;

/// Works from the bottom, so that blocks whose successors have been merged become alike.
pub fn merge(function: &mut Function, unit: &Unit, order: &[Block]) -> bool {
    let (mut table, mut changed) = (HashTable::<(u64, Block)>::new(), false);
    for &block in order[1..].iter().rev() {
        let Some(listing) = listing(function, unit, block) else { continue };
        let hash = hash(function, block, &listing);
        let is_twin = |&(own, other): &(u64, Block)| own == hash && are_twins(function, unit, block, &listing, other);
        let Some(&(_, twin)) = table.find(hash, is_twin) else {
            // Of many that only look alike, the first is enough.
            if table.find(hash, |&(own, _)| own == hash).is_none() {
                table.insert_unique(hash, (hash, block), |&(own, _)| own);
            }
            continue;
        };
        let kept: Listing = function.instructions(twin).collect();
        kept.into_iter().zip(listing).for_each(|(kept, dropped)| unite(function, kept, dropped));
        while let Some(&edge) = function.predecessors(block).last() {
            function.redirect_edge(edge.block, edge.index as usize, twin);
        }
        function.remove_block(block);
        changed = true;
    }
    changed
}

/// The instructions of a block that is worth merging, and whose values no other block uses but through its own edges.
fn listing(function: &Function, unit: &Unit, block: Block) -> Option<Listing> {
    let listing: Listing = function.instructions(block).take(MAX_LENGTH).collect();
    let is_heavy = |&value: &Value| {
        matches!(function.opcode(value), Opcode::Call | Opcode::Invoke | Opcode::LandingPad | Opcode::Unreachable)
    };
    if function.opcode(listing[0]) == Opcode::Phi
        || listing.len() == MAX_LENGTH
        || function.successors(block).len() > 2
        || !(unit.favors_size() || listing.iter().any(is_heavy))
    {
        return None;
    }
    let passed = function.successors(block).iter().flat_map(|&edge| incoming(function, edge));
    let operands = listing.iter().flat_map(|&value| function.operands(value)).chain(passed);
    let inside = operands.filter(|&operand| function.block_of(operand) == block).count();
    let can_move = |&edge: &_| is_movable(function, edge) || function.opcode(listing[0]) == Opcode::LandingPad;
    (inside == listing.iter().map(|&value| function.use_count(value) as usize).sum()
        && function.predecessors(block).iter().all(can_move))
    .then_some(listing)
}

fn hash(function: &Function, block: Block, listing: &[Value]) -> u64 {
    let mut hasher = Mixer(0);
    for &value in listing {
        function.opcode(value).hash(&mut hasher);
        function.operands(value).filter(|&own| function.block_of(own) != block).for_each(|own| own.hash(&mut hasher));
        if function.opcode(value) == Opcode::Offset {
            function.stored(value).displacement().hash(&mut hasher);
        }
    }
    for &edge in function.successors(block) {
        edge.block.hash(&mut hasher);
        incoming(function, edge).filter(|&own| function.block_of(own) != block).for_each(|own| own.hash(&mut hasher));
    }
    hasher.finish()
}

/// A hash that is the same in every run, as which blocks collide decides what is merged.
struct Mixer(u64);

impl Hasher for Mixer {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u32(byte.into()));
    }

    fn write_u32(&mut self, word: u32) {
        self.0 = (self.0.rotate_left(23) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0.rotate_left(26)
    }
}

fn are_twins(function: &Function, unit: &Unit, block: Block, listing: &[Value], other: Block) -> bool {
    let others: Listing = function.instructions(other).collect();
    let counterpart = |value: Value| listing.iter().position(|&own| own == value).map_or(value, |index| others[index]);
    let (edges, other_edges) = (function.successors(block), function.successors(other));
    listing.len() == others.len()
        && listing.iter().zip(&others).all(|(&own, &twin)| {
            are_same_operation(function, unit, own, twin)
                && function.operands(own).map(counterpart).eq(function.operands(twin))
        })
        && edges.iter().zip(other_edges).all(|(&own, &twin)| {
            own.block == twin.block
                && ![block, other].contains(&own.block)
                && incoming(function, own).map(counterpart).eq(incoming(function, twin))
        })
}
