//! The control flow graph without its empty and unreachable blocks.
//!
//! Register allocation needs a block on every critical edge, and leaves most of them empty. Of the others, many that lead
//! to one place hold the same few moves. The last of those then stands for them all, and likewise for equal returns.

use hardie_ir::{Global, IdVec};
use hardie_mir::{Block, Function, Op, Span};

pub const ENTRY: Block = Block(0);

/// A block gives way to an equal one if it brings less than this share of the runs of what follows.
const MOST_MERGED_SHARE: f32 = 0.34;
/// How many blocks with the same target it is compared with.
const MOST_COMPARED: usize = 12;

/// What layout knows of a block.
#[derive(Clone, Copy)]
pub struct Node {
    /// Where a jump to it goes: itself, unless it is empty.
    pub forward: Block,
    /// How many edges and labels lead here. The entry counts one.
    pub references: u32,
    /// The label of its address, or none.
    pub label: Global,
    /// Whether the unwinder jumps here.
    pub is_pad: bool,
    /// Its terminator. A branch whose targets agree counts as a jump.
    pub exit: Op,
    /// The block whose copy replaces its jump, or none.
    pub tail: Block,
    /// Whether it also stands for other blocks that have code.
    pub is_shared: bool,
    /// The last block so far that jumps to it; for the entry, that returns.
    last_source: Block,
    /// The one before it in that list.
    next_source: Block,
    edges: Span,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub target: Block,
    /// How often it is taken for each call of the function.
    pub weight: f32,
    pub cold: bool,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: IdVec<Block, Node>,
    edges: Vec<Edge>,
    work: Vec<Block>,
}

impl Graph {
    pub fn build(&mut self, function: &Function, optimizes: bool) {
        self.nodes.clear();
        self.nodes.extend(function.blocks.iter().map(|data| Node {
            forward: Block::NONE,
            references: 0,
            label: data.label.unwrap_or(Global::NONE),
            exit: function.insts[data.insts.end as usize - 1].op,
            is_pad: false,
            tail: Block::NONE,
            is_shared: false,
            last_source: Block::NONE,
            next_source: Block::NONE,
            edges: Span::default(),
        }));
        self.thread_jumps(function, optimizes);
        self.edges.clear();
        self.nodes[ENTRY].references = 1;
        self.work.push(ENTRY);
        while let Some(block) = self.work.pop() {
            self.add_edges(function, block);
        }
    }

    #[inline]
    pub fn successors(&self, block: Block) -> &[Edge] {
        &self.edges[self.nodes[block].edges.range()]
    }

    /// `first`, and the blocks that plain jumps lead on to. There may be no end to them.
    pub fn jumps_from(&self, first: Block) -> impl Iterator<Item = Block> + Clone {
        let next = |&block: &Block| (self.nodes[block].exit == Op::Jump).then(|| self.successors(block)[0].target);
        std::iter::successors(Some(first), next)
    }

    /// Goes from the last block to the first, so that each forward jump finds its target settled. The target of a
    /// backward jump is settled on the spot as staying, which also breaks every cycle of empty blocks.
    fn thread_jumps(&mut self, function: &Function, optimizes: bool) {
        self.nodes[ENTRY].forward = ENTRY;
        for (block, data) in function.blocks.entries().rev() {
            let node = &mut self.nodes[block];
            if node.forward != Block::NONE {
                continue;
            }
            node.forward = block;
            // In unoptimized code, a `break` keeps its jump for a debugger to stop at.
            if node.exit != Op::Jump || data.insts.range().len() > 1 || !(optimizes || data.is_edge) {
                if optimizes && node.label == Global::NONE {
                    self.merge(function, block);
                }
                continue;
            }
            let label = node.label;
            let successor = function.successors(block)[0];
            let target = self.nodes[successor].forward.some().unwrap_or(successor);
            self.nodes[target].forward = target;
            if label == Global::NONE {
                self.nodes[block].forward = target;
            } else if self.nodes[target].label == Global::NONE {
                self.nodes[block].forward = target;
                self.nodes[target].label = label;
            }
        }
    }

    /// Forwards `block` to a later one with the same instructions and the same way out, if there is one.
    fn merge(&mut self, function: &Function, block: Block) {
        let target = match (self.nodes[block].exit, function.successors(block)) {
            (Op::Return, _) => ENTRY,
            (Op::Jump, &[next]) if next > block => self.nodes[next].forward,
            _ => return,
        };
        let (own, code) =
            (&function.blocks[block], |block| function.insts_of(block).split_last().map_or(&[][..], |(_, body)| body));
        let is_equal = |&other: &Block| (own.cold || !function.blocks[other].cold) && code(other) == code(block);
        let others =
            std::iter::successors(self.nodes[target].last_source.some(), |&other| self.nodes[other].next_source.some());
        let is_minor = own.cold || own.frequency < MOST_MERGED_SHARE * function.blocks[target].frequency;
        // Each call has a site of its own, so blocks with calls differ, and backtraces stay exact.
        match others.take(MOST_COMPARED).filter(|_| is_minor && !code(block).is_empty()).find(is_equal) {
            Some(other) => (self.nodes[block].forward, self.nodes[other].is_shared) = (other, true),
            None => self.nodes[block].next_source = std::mem::replace(&mut self.nodes[target].last_source, block),
        }
    }

    fn add_edges(&mut self, function: &Function, block: Block) {
        let start = self.edges.len();
        let frequency = function.blocks[block].frequency;
        for &successor in function.successors(block) {
            let (data, target) = (&function.blocks[successor], self.nodes[successor].forward);
            let cold = data.cold || data.handler.is_some();
            self.edges.push(Edge { target, weight: frequency.min(data.frequency), cold });
            self.nodes[target].is_pad |= data.handler.is_some();
            self.nodes[target].references += 1;
            if self.nodes[target].references == 1 {
                self.work.push(target);
            }
        }
        if let (Op::Branch, &[first, second]) = (self.nodes[block].exit, &self.edges[start..])
            && first.target == second.target
        {
            self.edges.pop();
            self.edges[start] = Edge { weight: frequency, cold: first.cold && second.cold, ..first };
            self.nodes[first.target].references -= 1;
            self.nodes[block].exit = Op::Jump;
        }
        self.nodes[block].edges = Span::new(start, self.edges.len());
    }
}
