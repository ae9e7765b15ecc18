//! A machine function: flat arrays, which blocks and call sites hold ranges of.

use std::ops::Range;

use hardie_ir::{Align, Global, IdVec, define_id};

use crate::{Inst, Op, Reg, RegSet, Statement};

define_id! {
    /// A machine block. The first is the entry.
    Block, "block"
}

define_id! {
    /// An object in the frame.
    Slot, "slot"
}

define_id! {
    /// A read-only literal of one function.
    Constant, "constant"
}

define_id! {
    /// A jump table of one function.
    JumpTable, "table"
}

/// A range of one of the function's arrays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From `start` up to `end`.
    #[inline]
    pub fn new(start: usize, end: usize) -> Span {
        Span { start: start as u32, end: end as u32 }
    }

    /// To index with.
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A block. No edge is critical: each one is the only way out of its source, or the only way into its target.
#[derive(Clone, Copy, Debug, Default)]
pub struct BlockData {
    /// In [`Function::insts`]. The last one is a terminator.
    pub insts: Span,
    /// In [`Function::edges`].
    pub successors: Span,
    /// In [`Function::block_regs`]: what it receives. Unused after allocation.
    pub params: Span,
    /// In [`Function::block_regs`]: what its `Jump` passes. Unused after allocation.
    pub arguments: Span,
    /// Those two as they were selected, in [`DebugInfo::block_regs`](crate::DebugInfo::block_regs).
    pub selected: [Span; 2],
    /// About how often it runs for each call of the function. An edge runs as often as the rarer of its ends.
    pub frequency: f32,
    /// Whether it is known to run seldom or never.
    pub cold: bool,
    /// Whether it only gives a critical edge room for moves.
    pub is_edge: bool,
    /// The label that stands for its address.
    pub label: Option<Global>,
    /// For the block that an `Invoke` unwinds to: its index in [`Function::handlers`].
    pub handler: Option<u32>,
}

/// What a jump table holds, in order.
#[derive(Clone, Debug, Default)]
pub struct JumpTableData {
    /// For each, 32 signed bits with the distance from the table to its block.
    pub targets: Vec<Block>,
    /// In a table of two levels, the position among the targets for each case. Their number is a multiple of 4.
    pub selectors: Vec<u8>,
}

/// A virtual register that must be in a given physical one at a call, a return or the entry.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Binding {
    pub value: Reg,
    pub physical: Reg,
}

/// The operands of an instruction that has too many for its row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Site {
    /// In [`Function::bindings`].
    pub uses: Span,
    /// In [`Function::bindings`].
    pub defs: Span,
    /// What else it overwrites.
    pub clobbers: RegSet,
    /// Whether `longjmp` may come back to the end of this call.
    pub returns_twice: bool,
    /// Whether this call may lead to code that has no `endbr64`.
    pub untracked: bool,
    /// Whether one of its uses has 256 bits.
    pub uses_ymm: bool,
    /// Whether one of its definitions has.
    pub defines_ymm: bool,
}

/// A literal of 4, 8, 16 or 32 bytes, aligned to its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Literal {
    pub bits: u128,
    /// The second 16 bytes.
    pub upper: u128,
    pub bytes: u8,
}

impl Literal {
    /// One of at most 16 bytes.
    #[inline]
    pub const fn new(bits: u128, bytes: u8) -> Literal {
        Literal { bits, upper: 0, bytes }
    }

    /// Its bytes, then zeros.
    pub fn to_le_bytes(self) -> [u8; 32] {
        std::array::from_fn(|index| ([self.bits, self.upper][index / 16] >> (index % 16 * 8)) as u8)
    }
}

impl std::fmt::LowerHex for Literal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.upper == 0 { write!(out, "{:x}", self.bits) } else { write!(out, "{:x}{:032x}", self.upper, self.bits) }
    }
}

/// How a function uses the vector registers, and so how they are moved and spilled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vectors {
    /// In the legacy encodings.
    #[default]
    Sse,
    /// In VEX forms, with values of at most 128 bits.
    Vex,
    /// With values of 256 bits too.
    Ymm,
}

impl Vectors {
    /// The form of a move that covers a whole register.
    #[inline]
    pub fn widest(self, op: Op) -> Op {
        match self {
            Vectors::Sse => op,
            Vectors::Vex => op.vex(),
            Vectors::Ymm => op.ymm().expect("a move has all forms"),
        }
    }
}

/// What the frame must provide.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// The size and alignment (at most 16) of each slot.
    pub slots: IdVec<Slot, (u32, Align)>,
    /// The slots that lie above all others, from the top down: a stack protector's guard, then the arrays.
    pub guarded: Vec<Slot>,
    /// The registers that its convention preserves.
    pub preserved: RegSet,
    /// The most bytes of arguments that any call passes on the stack, from `rsp` up.
    pub outgoing_bytes: u32,
    /// Whether it calls, other than in tail position.
    pub calls: bool,
    /// Whether `rsp` moves after the prologue.
    pub dynamic: bool,
    /// Whether `rbp` must point to the frame.
    pub frame_pointer: bool,
    /// Whether the 128 bytes below `rsp` may be used.
    pub red_zone: bool,
    /// Whether each page of the frame must be touched in order.
    pub probe: bool,
    /// Whether `rsp` may be misaligned on entry.
    pub realign: bool,
}

impl Frame {
    /// The register that addresses the slots when `rbp` may be misaligned and `rsp` moves.
    pub fn base_pointer(&self) -> Option<Reg> {
        (self.realign && self.dynamic).then_some(Reg::gpr(15))
    }
}

/// What a landing pad handles, for the exception table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handler {
    /// Whether it runs even if no clause matches.
    pub cleanup: bool,
    /// In the order in which they are tried.
    pub clauses: Vec<Clause>,
}

/// A clause of a landing pad. Types are positions in [`Function::caught_types`]; the selector of a match is one more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clause {
    /// Matches this type.
    Catch(u32),
    /// Matches all but these types.
    Filter(Vec<u32>),
}

/// A function in machine instructions.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// In reverse postorder, with loops contiguous.
    pub blocks: IdVec<Block, BlockData>,
    /// The instructions of all blocks, in the order of the blocks.
    pub insts: Vec<Inst>,
    /// The successors of all blocks. No block lists one twice.
    pub edges: Vec<Block>,
    /// The parameters and arguments of all blocks.
    pub block_regs: Vec<Reg>,
    /// What the immediates of calls, returns and the entry index.
    pub sites: Vec<Site>,
    /// The operands of all sites.
    pub bindings: Vec<Binding>,
    /// How many virtual registers there are; 0 once allocated.
    pub virtual_count: u32,
    /// Its inline assembly, in the order of the sites.
    pub statements: Vec<Statement>,
    /// Its literals.
    pub constants: IdVec<Constant, Literal>,
    /// Its jump tables.
    pub jump_tables: IdVec<JumpTable, JumpTableData>,
    /// What its landing pads handle.
    pub handlers: Vec<Handler>,
    /// The type descriptions that its handlers name; `None` catches everything.
    pub caught_types: Vec<Option<Global>>,
    /// How it uses the vector registers.
    pub vectors: Vectors,
    /// Its frame.
    pub frame: Frame,
    /// Its debug information.
    pub debug: crate::DebugInfo,
}

impl Function {
    /// The instructions of `block`.
    #[inline]
    pub fn insts_of(&self, block: Block) -> &[Inst] {
        &self.insts[self.blocks[block].insts.range()]
    }

    /// The successors of `block`.
    #[inline]
    pub fn successors(&self, block: Block) -> &[Block] {
        &self.edges[self.blocks[block].successors.range()]
    }

    /// Becomes empty, keeping its allocations.
    pub fn clear(&mut self) {
        self.blocks.clear();
        self.insts.clear();
        self.edges.clear();
        self.block_regs.clear();
        self.sites.clear();
        self.statements.clear();
        self.bindings.clear();
        self.virtual_count = 0;
        self.vectors = Vectors::Sse;
        self.constants.clear();
        self.jump_tables.clear();
        self.handlers.clear();
        if self.debug.source.is_present() {
            self.debug = Default::default();
        }
        self.caught_types.clear();
        self.frame.slots.clear();
        self.frame = Frame { slots: std::mem::take(&mut self.frame.slots), ..Frame::default() };
    }
}
