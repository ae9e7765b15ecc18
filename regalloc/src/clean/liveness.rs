//! The physical registers that are alive between blocks.

use hardie_ir::IdVec;
use hardie_mir::{Block, Function, RegSet};

use crate::graph::Graph;
use crate::operands::Effects;

#[derive(Default)]
pub(crate) struct Liveness {
    entries: IdVec<Block, RegSet>,
    /// What each block overwrites.
    writes: IdVec<Block, RegSet>,
    pending: Vec<Block>,
}

impl Liveness {
    /// A block's set grows at most once for each register, so this is linear.
    pub fn compute(&mut self, function: &Function, graph: &Graph) {
        self.entries.reset(function.blocks.len(), RegSet::default());
        self.writes.reset(function.blocks.len(), RegSet::default());
        for block in function.blocks.ids().rev() {
            let (mut live, mut writes) = (self.on_exit(function, block), RegSet::default());
            for effects in function.insts_of(block).iter().rev().map(|inst| Effects::of(function, inst)) {
                (live, writes) = (effects.before(live), writes.union(effects.writes));
            }
            (self.entries[block], self.writes[block]) = (live, writes);
            if graph.is_header(block) {
                self.pending.push(block);
            }
        }
        while let Some(block) = self.pending.pop() {
            for &source in graph.predecessors(block) {
                let added = self.entries[block].minus(self.writes[source]).minus(self.entries[source]);
                if !added.is_empty() {
                    self.entries[source] = self.entries[source].union(added);
                    self.pending.push(source);
                }
            }
        }
    }

    #[inline]
    pub fn on_entry(&self, block: Block) -> RegSet {
        self.entries[block]
    }

    #[inline]
    pub fn on_exit(&self, function: &Function, block: Block) -> RegSet {
        function.successors(block).iter().map(|&next| self.entries[next]).fold(RegSet::default(), RegSet::union)
    }
}
