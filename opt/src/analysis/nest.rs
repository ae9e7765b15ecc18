//! The loops of a function, each with its way in, its way round and its ways out.

use std::rc::Rc;

use hardie_ir::{Block, Dominators, Flags, Function, IdVec, Loop, Loops, Opcode, Predecessor, Value};
use smallvec::SmallVec;

/// A loop with more blocks gets no [`Outline`], which keeps deep nests linear.
pub(crate) const MAX_BLOCKS: usize = 128;
/// Nor do more loops than this. Each that is transformed costs several times what it would as plain code.
const MAX_OUTLINES: usize = 1024;

/// A loop with one way in and one way round.
#[derive(Clone, Debug)]
pub struct Outline {
    /// Its number in [`Nest::loops`].
    pub of: Loop,
    /// The only block outside that leads to the header. It ends in a jump.
    pub preheader: Block,
    /// The first block. Its predecessors are the preheader and the latch.
    pub header: Block,
    /// The only block inside that leads to the header.
    pub latch: Block,
    /// The edges that leave it, in the order of its blocks.
    pub exits: SmallVec<[Predecessor; 2]>,
    /// Whether it has no cycle but its own, not even an irreducible one.
    pub is_innermost: bool,
    /// Whether it is innermost, each exit leads to a block with no other predecessor, and nothing outside uses its
    /// values but the phis of those blocks. Such a loop can be copied, or changed without regard to the rest.
    pub is_closed: bool,
}

impl Outline {
    /// What a phi of the header is in the first iteration.
    pub fn initial(&self, function: &Function, phi: Value) -> Value {
        function.operand(phi, self.entry_position(function))
    }

    /// What a phi of the header will be in the next iteration.
    pub fn next(&self, function: &Function, phi: Value) -> Value {
        function.operand(phi, 1 - self.entry_position(function))
    }

    /// Which of the header's two predecessors is the way in.
    pub fn entry_position(&self, function: &Function) -> usize {
        usize::from(function.predecessors(self.header)[0].block == self.latch)
    }

    /// The edge from the latch to the header.
    pub fn backedge(&self, function: &Function) -> Predecessor {
        function.predecessors(self.header)[1 - self.entry_position(function)]
    }
}

/// The dominators and loops of a function. It describes the graph as it was: it knows no block that is added later.
pub struct Nest {
    /// The dominator tree.
    pub dominators: Rc<Dominators>,
    /// The forest of loops.
    pub loops: Rc<Loops>,
    pub(crate) outlines: IdVec<Loop, Option<Outline>>,
    block_count: usize,
}

impl Nest {
    /// Describes the loops as they are. None counts as closed.
    pub fn new(function: &Function, dominators: Rc<Dominators>, loops: impl Into<Rc<Loops>>) -> Self {
        let loops: Rc<Loops> = loops.into();
        let mut outlines = IdVec::filled(loops.all().len(), None);
        for found in loops.all().filter_map(|each| outline(function, &loops, each)).take(MAX_OUTLINES) {
            let of = found.of;
            outlines[of] = Some(found);
        }
        Self { dominators, loops, outlines, block_count: function.block_count() }
    }

    /// The outline of a loop that has a preheader, one latch and not too many blocks, nor too many loops before it.
    pub fn outline(&self, of: Loop) -> Option<&Outline> {
        self.outlines[of].as_ref()
    }

    /// All outlines: earlier loops first, and each before those inside it.
    pub fn outlines(&self) -> impl DoubleEndedIterator<Item = &Outline> {
        self.outlines.iter().rev().flatten()
    }

    /// Whether `block` was there when the nest was made.
    pub fn knows(&self, block: Block) -> bool {
        (block.0 as usize) < self.block_count
    }

    /// Whether `value` is an instruction of the loop.
    pub fn defines(&self, function: &Function, of: Loop, value: Value) -> bool {
        let block = function.block_of(value);
        self.knows(block) && self.loops.contains(of, block)
    }

    /// All instructions of the loop, each after those that dominate it.
    pub fn instructions<'a>(&'a self, function: &'a Function, of: Loop) -> impl Iterator<Item = Value> + Clone {
        self.loops.blocks(of).iter().flat_map(|&block| function.instructions(block))
    }

    /// The blocks of the loop that are in no inner one, each after those that dominate it.
    pub fn own_blocks(&self, of: Loop) -> impl Iterator<Item = Block> {
        self.loops.blocks(of).iter().copied().filter(move |&block| self.loops.innermost(block) == Some(of))
    }

    /// Whether the loop has no call, nor anything else that might not come back or that another thread might wait for.
    pub fn runs_through(&self, function: &Function, of: Loop) -> bool {
        use Opcode::*;
        self.instructions(function, of).all(|value| match function.opcode(value) {
            Load | Store => function.stored(value).is_plain_access(),
            Memcpy | Memmove | Memset => !function.flags(value).contains(Flags::VOLATILE),
            opcode => {
                !matches!(opcode, Call | Invoke | OpaqueIntrinsic | Trap | DebugTrap | AtomicRmw | CmpXchg | Fence)
            }
        })
    }

    /// Whether every iteration that goes round passes `block`.
    pub fn always_passes(&self, outline: &Outline, block: Block) -> bool {
        self.dominators.dominates(block, outline.latch)
    }
}

/// The block that `edge` leads to.
pub fn target(function: &Function, edge: Predecessor) -> Block {
    function.successors(edge.block)[edge.index as usize].block
}

fn outline(function: &Function, loops: &Loops, of: Loop) -> Option<Outline> {
    let (header, blocks) = (loops.header(of), loops.blocks(of));
    let &[first, second] = function.predecessors(header) else { return None };
    let (entry, back) = if loops.contains(of, first.block) { (second, first) } else { (first, second) };
    if blocks.len() > MAX_BLOCKS || function.opcode(function.terminator(entry.block)) != Opcode::Jump {
        return None;
    }
    let (mut exits, mut is_innermost) = (SmallVec::new(), true);
    for (position, &block) in blocks.iter().enumerate() {
        for (edge, index) in function.successors(block).iter().zip(0..) {
            if !loops.contains(of, edge.block) {
                exits.push(Predecessor { block, index });
            } else if is_innermost && edge.block != header {
                is_innermost = blocks[position + 1..].contains(&edge.block);
            }
        }
    }
    Some(Outline { of, preheader: entry.block, header, latch: back.block, exits, is_innermost, is_closed: false })
}
