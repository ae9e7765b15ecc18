//! Shrink-wrapping: finds the blocks that run before the function has its frame.
//!
//! A block has the frame if it needs it, follows one that has it, or leads only to such blocks. So the frame is never taken
//! down before a return, and each prologue starts a block that one branch leads to.

use hardie_ir::IdVec;
use hardie_mir::{Base, Block, Function, Inst, Op, Reg, RegSet};

use crate::graph::Graph;
use crate::operands::Effects;

/// The share of the calls that must return without a frame.
const LEAST_SHARE: f32 = 0.1;
/// How many prologues there may be, and how many instructions they may have together.
const MOST_PROLOGUES: u32 = 4;
const MOST_PUSHES: u32 = 16;

#[derive(Default)]
pub(crate) struct Wrapping {
    /// Empty if the function starts with its frame.
    framed: IdVec<Block, bool>,
    pending: Vec<Block>,
}

fn needs_frame(function: &Function, inst: &Inst, saved: RegSet) -> bool {
    let Effects { reads, writes } = Effects::of(function, inst);
    (inst.op.has_site() && !matches!(inst.op, Op::Entry | Op::Return | Op::TailCall))
        || matches!(inst.address.base, Base::Slot(_) | Base::Incoming | Base::AboveOutgoing)
        || !reads.union(writes).intersection(saved).is_empty()
}

impl Wrapping {
    pub fn forget(&mut self) {
        self.framed.clear();
    }

    /// `saved` are the registers that cannot be used without the frame. Says whether any block goes without.
    pub fn compute(&mut self, function: &Function, graph: &Graph, saved: RegSet, pushes: u32) -> bool {
        let frame = &function.frame;
        let saved = if frame.frame_pointer { saved.with(Reg::RBP) } else { saved }.with(Reg::RSP);
        let is_needy = |block| function.insts_of(block).iter().any(|inst| needs_frame(function, inst, saved));
        self.forget();
        if frame.dynamic || frame.realign || is_needy(Block(0)) {
            return false;
        }
        self.framed.reset(function.blocks.len(), false);
        for block in function.blocks.ids().skip(1) {
            if !self.framed[block] && is_needy(block) {
                self.spread(function, block);
            }
        }
        let mut share = 0.0;
        for (block, data) in function.blocks.entries().rev() {
            match function.successors(block) {
                [] if function.insts[data.insts.end as usize - 1].op == Op::Unreachable => {}
                [] => share += if self.framed[block] { 0.0 } else { data.frequency },
                successors => self.framed[block] |= successors.iter().all(|&next| self.framed[next]),
            }
        }
        let prologues = function.blocks.ids().filter(|&block| self.starts_frame(graph, block)).count() as u32;
        let is_simple = |block| !self.starts_frame(graph, block) || graph.predecessors(block).len() == 1;
        let pays = share >= LEAST_SHARE
            && function.blocks.ids().all(is_simple)
            && (1..=MOST_PROLOGUES).contains(&prologues)
            && prologues * (pushes + 1) <= MOST_PUSHES;
        if !pays {
            self.forget();
        }
        pays
    }

    fn spread(&mut self, function: &Function, first: Block) {
        self.pending.push(first);
        while let Some(block) = self.pending.pop() {
            if !std::mem::replace(&mut self.framed[block], true) {
                self.pending.extend(function.successors(block));
            }
        }
    }

    #[inline]
    pub fn has_frame(&self, block: Block) -> bool {
        self.framed.is_empty() || self.framed[block]
    }

    /// Whether `block` starts with a prologue.
    #[inline]
    pub fn starts_frame(&self, graph: &Graph, block: Block) -> bool {
        let is_entered = || graph.predecessors(block).iter().any(|&source| !self.framed[source]);
        self.has_frame(block) && (block == Block(0) || (!self.framed.is_empty() && is_entered()))
    }
}
