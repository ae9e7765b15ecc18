//! The selection DAG: a thin layer over the legal SSA.
//!
//! Its data edges are the IR's operands. This module adds the chain edges, which order memory and calls within a
//! block, and decides which nodes of other blocks are pulled in to be computed again beside their users.

use hardie_ir::{Block, Function, IdVec, Loops, Opcode, Value};

/// The DAG of one block.
pub(crate) struct Dag<'a> {
    pub function: &'a Function,
    /// Absent when not optimizing.
    pub loops: Option<&'a Loops>,
    pub block: Block,
    /// For each instruction of the block, the last one before it that orders memory.
    chain: &'a mut IdVec<Value, Value>,
}

impl<'a> Dag<'a> {
    pub fn new(function: &'a Function, loops: Option<&'a Loops>, chain: &'a mut IdVec<Value, Value>) -> Self {
        chain.reset(function.value_count(), Value::NONE);
        Self { function, loops, block: Block::ENTRY, chain }
    }

    /// Becomes the DAG of `block`.
    pub fn enter(&mut self, block: Block) {
        self.block = block;
        let mut last = Value::NONE;
        for value in self.function.body(block) {
            self.chain[value] = last;
            if self.orders_memory(value) {
                last = value;
            }
        }
        self.chain[self.function.terminator(block)] = last;
    }

    /// Whether no load may move across `value`.
    pub fn orders_memory(&self, value: Value) -> bool {
        let node = self.function.stored(value);
        node.opcode.may_write() || (node.opcode == Opcode::Load && !node.is_plain_access())
    }

    /// The instruction that `value` must stay behind.
    pub fn chained_to(&self, value: Value) -> Option<Value> {
        self.chain[value].some()
    }

    /// Whether `value` is in this block and has one use, so that a pattern can swallow it.
    #[inline]
    pub fn is_private(&self, value: Value) -> bool {
        self.function.block_of(value) == self.block && self.function.use_count(value) == 1
    }

    /// Whether `value` is a load that can be part of the instruction selected for `root`.
    #[inline]
    pub fn can_fold_load(&self, value: Value, root: Value) -> bool {
        let node = self.function.stored(value);
        node.opcode == Opcode::Load
            && self.is_private(value)
            && node.is_plain_access()
            && self.chain[value] == self.chain[root]
    }

    /// Whether a user in this block may compute `value` afresh, from whichever block it is in.
    ///
    /// A constant offset keeps one register alive either way. The others may keep two alive in place of one, which
    /// does not pay inside a loop that they are outside of.
    #[inline]
    pub fn can_pull(&self, value: Value) -> bool {
        match self.function.opcode(value) {
            Opcode::Offset => true,
            Opcode::ICmp if self.function.opcode(self.function.operand(value, 1)) == Opcode::Const => true,
            Opcode::Index | Opcode::ICmp | Opcode::FCmp => !self.is_outside_loop(value),
            _ => false,
        }
    }

    /// Whether `value` is computed outside the innermost loop around this block.
    #[inline]
    pub fn is_outside_loop(&self, value: Value) -> bool {
        let home = self.function.block_of(value).some().unwrap_or(Block::ENTRY);
        home != self.block
            && self.loops.is_some_and(|loops| loops.innermost(self.block).is_some_and(|own| !loops.contains(own, home)))
    }
}
