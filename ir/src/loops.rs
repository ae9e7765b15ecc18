//! The forest of natural loops, in nearly linear time however deep they nest. An irreducible cycle is not a loop.

use crate::{Block, Dominators, Function, IdVec, define_id};

define_id! {
    /// A natural loop. An inner loop has a lower number than the loops around it.
    Loop, "loop"
}

struct LoopData {
    header: Block,
    parent: Loop,
    depth: u32,
    /// Its blocks, those of inner loops included, are `size` places of `Loops::order` from `first`.
    first: u32,
    size: u32,
}

/// The loops of a function. It goes stale when the graph changes.
pub struct Loops {
    loops: IdVec<Loop, LoopData>,
    innermost: IdVec<Block, Loop>,
    order: Vec<Block>,
    positions: IdVec<Block, u32>,
}

impl Loops {
    /// Finds the loops.
    pub fn new(function: &Function, dominators: &Dominators) -> Self {
        let mut forest = Self {
            loops: IdVec::default(),
            innermost: IdVec::filled(function.block_count(), Loop::NONE),
            order: dominators.reverse_postorder().to_vec(),
            positions: IdVec::filled(function.block_count(), u32::MAX),
        };
        forest.discover(function, dominators);
        forest.arrange(dominators.reverse_postorder());
        forest
    }

    /// Walks back from each header's latches, inner headers first, stepping over the loops already found.
    fn discover(&mut self, function: &Function, dominators: &Dominators) {
        let sources = |block| {
            function.predecessors(block).iter().map(|edge| edge.block).filter(|&source| dominators.is_reachable(source))
        };
        let mut outermost = IdVec::<Loop, Loop>::default();
        let mut pending = Vec::with_capacity(function.block_count());
        for &header in dominators.reverse_postorder().iter().rev() {
            if function.predecessors(header).len() < 2 {
                continue;
            }
            pending.extend(sources(header).filter(|&latch| dominators.dominates(header, latch)));
            if pending.is_empty() {
                continue;
            }
            let current = self.loops.add(LoopData { header, parent: Loop::NONE, depth: 1, first: 0, size: 1 });
            outermost.push(current);
            self.innermost[header] = current;
            while let Some(block) = pending.pop() {
                let Some(mut inner) = self.innermost[block].some() else {
                    self.innermost[block] = current;
                    self.loops[current].size += 1;
                    pending.extend(sources(block));
                    continue;
                };
                while outermost[inner] != inner {
                    outermost[inner] = outermost[outermost[inner]];
                    inner = outermost[inner];
                }
                if inner != current {
                    (outermost[inner], self.loops[inner].parent) = (current, current);
                    self.loops[current].size += self.loops[inner].size;
                    pending.extend(sources(self.loops[inner].header));
                }
            }
        }
    }

    /// Gives each loop a contiguous range, and fills the ranges in reverse postorder.
    fn arrange(&mut self, reverse_postorder: &[Block]) {
        let mut next_free = IdVec::<Loop, u32>::filled(self.loops.len(), 0);
        let mut next_outside = 0;
        for &block in reverse_postorder {
            let own = self.innermost[block];
            let heads = own != Loop::NONE && self.loops[own].header == block;
            let (around, size) = if heads { (self.loops[own].parent, self.loops[own].size) } else { (own, 1) };
            let free = around.some().map_or(&mut next_outside, |around| &mut next_free[around]);
            let position = std::mem::replace(free, *free + size);
            if heads {
                self.loops[own].depth = around.some().map_or(1, |around| self.loops[around].depth + 1);
                (self.loops[own].first, next_free[own]) = (position, position + 1);
            }
            (self.order[position as usize], self.positions[block]) = (block, position);
        }
    }

    /// All loops, inner ones first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = Loop> + ExactSizeIterator + use<> {
        self.loops.ids()
    }

    /// A reverse postorder of the reachable blocks in which every loop is contiguous.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The innermost loop around `block`.
    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.innermost[block].some()
    }

    /// How many loops are around `block`.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |innermost| self.loops[innermost].depth)
    }

    /// The block that dominates the loop.
    #[inline]
    pub fn header(&self, of: Loop) -> Block {
        self.loops[of].header
    }

    /// The loop just around it.
    pub fn parent(&self, of: Loop) -> Option<Loop> {
        self.loops[of].parent.some()
    }

    /// Its blocks, with those of inner loops, as in [`Self::order`]: the header first.
    pub fn blocks(&self, of: Loop) -> &[Block] {
        &self.order[self.loops[of].first as usize..][..self.loops[of].size as usize]
    }

    /// Whether `block` is in the loop, or in one inside it.
    #[inline]
    pub fn contains(&self, of: Loop, block: Block) -> bool {
        self.positions[block].wrapping_sub(self.loops[of].first) < self.loops[of].size
    }
}
