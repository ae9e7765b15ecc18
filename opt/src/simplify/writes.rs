//! The instructions that may write memory, and whether any between two points changes a place.

use hardie_ir::{Block, Function, IdVec, Opcode, Value};

use super::Simplifier;
use crate::analysis::alias::{Place, is_write};

/// How many blocks and writes one search looks at.
const MAX_STEPS: usize = 96;

/// A point in a block, by the number of the next write.
#[derive(Clone, Copy)]
pub struct Point {
    pub block: Block,
    next_write: u32,
}

/// The writes as they were before the walk. It changes them in place or removes them, but adds none.
pub struct Writes {
    all: Vec<Value>,
    /// Where each block's writes start in `all`, and then its length.
    starts: Vec<u32>,
    next: u32,
    /// Whether any is a store, a copy or a fill.
    pub has_stores: bool,
    /// The last search that saw each block.
    seen: IdVec<Block, u32>,
    search: u32,
    pending: Vec<Block>,
}

impl Writes {
    pub fn new(function: &Function) -> Self {
        let (mut all, mut count) = (vec![Value::NONE; function.value_count() + 1], 0);
        let mut starts = Vec::with_capacity(function.block_count() + 1);
        for block in function.block_ids() {
            starts.push(count as u32);
            // Without a branch, which could not be predicted.
            let mut add = |instruction| {
                all[count] = instruction;
                count += usize::from(is_write(function, instruction));
            };
            function.stored_body(block).iter().copied().for_each(&mut add);
            function.terminator(block).some().into_iter().for_each(add);
        }
        starts.push(count as u32);
        all.truncate(count);
        let is_store = |&write: &Value| (Opcode::Store..=Opcode::Memset).contains(&function.opcode(write));
        let (has_stores, seen) = (all.iter().any(is_store), IdVec::filled(function.block_count(), 0));
        Self { all, starts, next: 0, has_stores, seen, search: 0, pending: Vec::new() }
    }

    pub fn enter(&mut self, block: Block) {
        self.next = self.start(block);
    }

    /// Moves past the writes of `block` that were removed before the walk got to them.
    #[inline]
    pub fn skip_gone(&mut self, function: &Function, block: Block) {
        while self.next < self.end(block) && function.is_gone(self.all[self.next as usize]) {
            self.next += 1;
        }
    }

    /// Moves past `instruction`.
    #[inline]
    pub fn pass(&mut self, instruction: Value) {
        self.next += u32::from(self.all.get(self.next as usize) == Some(&instruction));
    }

    fn start(&self, block: Block) -> u32 {
        self.starts[block.0 as usize]
    }

    fn end(&self, block: Block) -> u32 {
        self.starts[block.0 as usize + 1]
    }
}

impl Simplifier<'_> {
    /// Just before the instruction at hand.
    pub(super) fn here(&self) -> Point {
        Point { block: self.block, next_write: self.writes.next }
    }

    /// Whether the block has no write, and so no call, before the instruction at hand.
    pub(super) fn is_before_any_write(&self) -> bool {
        self.writes.next == self.writes.start(self.block)
    }

    /// Just after the write at hand.
    pub(super) fn after_write(&self) -> Point {
        Point { block: self.block, next_write: self.writes.next + 1 }
    }

    pub(super) fn start_of(&self, block: Block) -> Point {
        Point { block, next_write: self.writes.start(block) }
    }

    pub(super) fn end_of(&self, block: Block) -> Point {
        Point { block, next_write: self.writes.end(block) }
    }

    /// Whether `place` is the same at `to` as it was when `from`, which dominates `to`, was last passed.
    pub(super) fn is_unchanged(&mut self, place: &Place, from: Point, to: Point) -> bool {
        let Self { function, aliases, writes, .. } = self;
        let Writes { all, starts, seen, search, pending, .. } = writes;
        let mut steps = 0;
        let mut spares = |first: u32, end: u32| {
            steps += 1 + (end - first) as usize;
            let changes = |&write: &Value| !function.is_gone(write) && aliases.may_write(function, write, place);
            steps <= MAX_STEPS && !all[first as usize..end as usize].iter().rev().any(changes)
        };
        if from.block == to.block {
            return spares(from.next_write, to.next_write);
        }
        let range = |block: Block| (starts[block.0 as usize], starts[block.0 as usize + 1]);
        if !spares(range(to.block).0, to.next_write) || !spares(from.next_write, range(from.block).1) {
            return false;
        }
        *search += 1;
        seen[from.block] = *search;
        pending.clear();
        pending.push(to.block);
        while let Some(block) = pending.pop() {
            for edge in function.predecessors(block) {
                let is_new = std::mem::replace(&mut seen[edge.block], *search) != *search;
                let (first, end) = if is_new { range(edge.block) } else { (0, 0) };
                if !spares(first, end) {
                    return false;
                }
                pending.extend(is_new.then_some(edge.block));
            }
        }
        true
    }
}
