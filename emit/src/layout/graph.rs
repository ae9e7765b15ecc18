//! The control flow graph without its empty and unreachable blocks.
//!
//! Register allocation needs a block on every critical edge, and leaves most of them empty.

use hardie_ir::{Global, IdVec};
use hardie_mir::{Block, Function, Op, Span};

pub const ENTRY: Block = Block(0);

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
    pub fn build(&mut self, function: &Function) {
        self.nodes.clear();
        self.nodes.extend(function.blocks.iter().map(|data| Node {
            forward: Block::NONE,
            references: 0,
            label: data.label.unwrap_or(Global::NONE),
            exit: function.insts[data.insts.end as usize - 1].op,
            is_pad: false,
            tail: Block::NONE,
            edges: Span::default(),
        }));
        self.thread_jumps(function);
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
    fn thread_jumps(&mut self, function: &Function) {
        self.nodes[ENTRY].forward = ENTRY;
        for (block, data) in function.blocks.entries().rev() {
            let node = &mut self.nodes[block];
            if node.forward != Block::NONE {
                continue;
            }
            node.forward = block;
            if node.exit != Op::Jump || data.insts.range().len() > 1 {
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
