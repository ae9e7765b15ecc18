//! Predecessors and loops of a machine function. A loop is the run of blocks from the target of a backward edge to the
//! last source of one.

use hardie_ir::{Id, IdVec, define_id};
use hardie_mir::{Block, Function, Reg};

use crate::groups::Groups;

define_id! {
    /// A loop. An outer one has a lower number than those inside it.
    Loop, "loop"
}

impl Loop {
    /// The whole function.
    pub const ROOT: Loop = Loop(0);
}

#[derive(Clone, Copy)]
pub(crate) struct LoopData {
    pub header: Block,
    pub last: Block,
    pub parent: Loop,
    /// How often it is entered.
    pub entries: f32,
    /// The lowest block with an edge to any of its blocks but the header.
    lowest_source: Block,
}

impl LoopData {
    /// Whether the header is the only way in.
    pub fn is_natural(&self) -> bool {
        self.lowest_source >= self.header
    }
}

#[derive(Default)]
pub(crate) struct Graph {
    predecessors: Groups<Block>,
    pub loops: IdVec<Loop, LoopData>,
    pub innermost: IdVec<Block, Loop>,
}

impl Graph {
    pub fn find_predecessors(&mut self, function: &Function) {
        let edges = |source| function.successors(source).iter().map(move |target| (target.index(), source));
        self.predecessors.fill(function.blocks.len(), function.blocks.ids().flat_map(edges));
    }

    /// In ascending order.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Block] {
        self.predecessors.get(block.index())
    }

    #[inline]
    pub fn is_header(&self, block: Block) -> bool {
        self.predecessors(block).last().is_some_and(|&latch| latch >= block)
    }

    /// The block that all entries of a natural loop come from.
    pub fn preheader(&self, of: Loop) -> Option<Block> {
        let data = &self.loops[of];
        match *self.predecessors(data.header) {
            [only, latch, ..] if latch >= data.header && data.is_natural() => Some(only),
            _ => None,
        }
    }

    /// `inner` and the loops around it, ending with the root.
    pub fn ancestors(&self, inner: Loop) -> impl Iterator<Item = Loop> {
        std::iter::successors(Some(inner), |&each| self.loops[each].parent.some())
    }

    pub fn find_loops(&mut self, function: &Function) {
        let (header, last) = (Block(0), Block::new(function.blocks.len() - 1));
        self.loops.clear();
        self.innermost.clear();
        let mut open =
            self.loops.add(LoopData { header, last, parent: Loop::NONE, entries: 1.0, lowest_source: Block::NONE });
        for block in function.blocks.ids() {
            let sources = self.predecessors.get(block.index());
            let lowest = &mut self.loops[open].lowest_source;
            *lowest = sources.first().map_or(*lowest, |&source| source.min(*lowest));
            if let Some(&last) = sources.last().filter(|&&latch| latch >= block) {
                let forward = sources.iter().take_while(|&&source| source < block);
                let entries = forward.map(|&source| function.blocks[source].frequency).sum();
                open = self.loops.add(LoopData { header: block, last, parent: open, entries, lowest_source: block });
            }
            self.innermost.push(open);
            while open != Loop::ROOT && self.loops[open].last <= block {
                let inner = self.loops[open];
                open = inner.parent;
                let outer = &mut self.loops[open];
                outer.last = outer.last.max(block);
                outer.lowest_source = outer.lowest_source.min(inner.lowest_source);
            }
        }
    }
}

/// The parameters that the jump of `block` gives values to.
pub(crate) fn receivers(function: &Function, block: Block) -> &[Reg] {
    function.successors(block).first().map_or(&[], |&next| &function.block_regs[function.blocks[next].params.range()])
}
