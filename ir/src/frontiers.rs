//! Dominance frontiers: where a definition may meet another.

use crate::{Block, Dominators, Function, IdVec};

/// Frontiers are quadratic in the depth of `do`-`while` nests. Past this size they are not built.
const ENTRIES_PER_BLOCK: usize = 64;

/// Dominance frontiers, as linked lists in one array.
pub struct Frontiers {
    first: IdVec<Block, u32>,
    entries: Vec<(Block, u32)>,
}

impl Frontiers {
    /// `None` if they are too large.
    pub fn new(function: &Function, dominators: &Dominators) -> Option<Self> {
        let mut first = IdVec::filled(function.block_count(), u32::MAX);
        let mut entries: Vec<(Block, u32)> = Vec::with_capacity(function.block_count());
        for &join in dominators.preorder() {
            for edge in function.predecessors(join).iter().filter(|edge| dominators.is_reachable(edge.block)) {
                let mut block = edge.block;
                while Some(block) != dominators.parent(join)
                    && entries.get(first[block] as usize).is_none_or(|&(last, _)| last != join)
                {
                    entries.push((join, first[block]));
                    first[block] = entries.len() as u32 - 1;
                    block = dominators.parent(block).expect("a join's dominator is above its predecessors");
                }
            }
            if entries.len() > ENTRIES_PER_BLOCK * function.block_count() {
                return None;
            }
        }
        Some(Self { first, entries })
    }

    /// The joins that `block` reaches and does not strictly dominate.
    #[inline]
    pub fn of(&self, block: Block) -> impl Iterator<Item = Block> {
        let entry = |index: u32| self.entries.get(index as usize);
        std::iter::successors(entry(self.first[block]), move |&&(_, next)| entry(next)).map(|&(join, _)| join)
    }
}
