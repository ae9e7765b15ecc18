//! Moves a computation down into the branch that needs it, so that the other paths skip it.
//!
//! ```text
//! x = a * b; if c { use x }   =>   if c { x = a * b; use x }
//! ```
//!
//! Nothing moves into a loop, and nothing moves further than it takes to run less often: its operands live on meanwhile.
//! One sweep from the bottom, so that operands follow their users.

use hardie_ir::{Block, Dominators, Function, IdVec, Opcode, Value};

use crate::analysis::alias::is_write;
use crate::analysis::scopes::may_repeat;
use crate::duplicate::use_block;
use crate::unit::Unit;

/// How many levels of the dominator tree an instruction may descend.
const MAX_DESCENT: u32 = 24;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    if function.successors(Block::ENTRY).is_empty() {
        return false;
    }
    let dominators = unit.dominators(function);
    let mut sinker = Sinker::new(function, &dominators);
    let mut moves: Vec<(Block, Value)> = Vec::new();
    for &block in dominators.reverse_postorder().iter().rev() {
        sinker.add_uses(function, function.terminator(block), block);
        let mut is_memory_kept = !is_write(function, function.terminator(block));
        for instruction in function.body(block).rev() {
            let target = sinker.target(function, instruction, is_memory_kept);
            moves.extend(target.map(|target| (target, instruction)));
            sinker.add_uses(function, instruction, target.unwrap_or(block));
            is_memory_kept &= !is_write(function, instruction);
        }
        sinker.keeps_memory[block] = is_memory_kept;
    }
    apply(function, &mut moves);
    !moves.is_empty()
}

struct Sinker<'a> {
    dominators: &'a Dominators,
    /// The lowest block that dominates all uses seen so far.
    needed_in: IdVec<Value, Block>,
    keeps_memory: IdVec<Block, bool>,
    /// Whether a block may lie on a cycle, and whether it starts one.
    repeats: IdVec<Block, bool>,
    is_header: IdVec<Block, bool>,
}

impl<'a> Sinker<'a> {
    fn new(function: &Function, dominators: &'a Dominators) -> Self {
        let order = dominators.reverse_postorder();
        let mut sinker = Self {
            dominators,
            needed_in: IdVec::filled(function.value_count(), Block::NONE),
            keeps_memory: IdVec::filled(function.block_count(), false),
            repeats: may_repeat(function, order),
            is_header: crate::cfg::find_headers(function, order),
        };
        for phi in order.iter().flat_map(|&block| function.phis(block)) {
            for (index, operand) in function.operands(phi).enumerate() {
                sinker.add_use(function, operand, use_block(function, phi, index));
            }
        }
        sinker
    }

    #[inline]
    fn add_uses(&mut self, function: &Function, user: Value, block: Block) {
        function.operands(user).for_each(|operand| self.add_use(function, operand, block));
    }

    #[inline]
    fn add_use(&mut self, function: &Function, value: Value, block: Block) {
        let (home, needed) = (function.block_of(value), &mut self.needed_in[value]);
        if home != Block::NONE && *needed != home {
            let is_near = block != home && self.dominators.depth(block) <= self.dominators.depth(home) + MAX_DESCENT;
            *needed = match needed.some() {
                _ if !is_near => home,
                Some(other) => self.dominators.common(other, block),
                None => block,
            };
        }
    }

    fn target(&self, function: &Function, instruction: Value, is_memory_kept: bool) -> Option<Block> {
        let (home, node) = (function.block_of(instruction), function.stored(instruction));
        let lowest = self.needed_in[instruction].some().filter(|&block| block != home)?;
        let is_load = node.opcode == Opcode::Load && node.is_plain_access() && is_memory_kept;
        if !is_load && !node.opcode.is_pure() {
            return None;
        }
        // From the uses upward, each obstacle rules out what lies below it.
        let (mut block, mut best) = (lowest, None);
        while block != home {
            let is_join = function.predecessors(block).len() != 1;
            if is_load && (is_join || !self.keeps_memory[block]) {
                best = None;
            }
            if self.is_header[block] && (is_load || best.is_some_and(|best| self.repeats[best])) {
                best = None;
            }
            if best.is_none() && !is_join && is_skipped_often(function, block) {
                best = Some(block);
            }
            block = self.dominators.parent(block)?;
        }
        best
    }
}

/// Whether the only predecessor of `block` has another way that does not just end in a panic.
fn is_skipped_often(function: &Function, block: Block) -> bool {
    let edge = function.predecessors(block)[0];
    let is_dead_end = |other: Block| {
        let end = function.terminator(other);
        let next = if function.opcode(end) == Opcode::Invoke { function.successors(other)[0].block } else { other };
        function.opcode(function.terminator(next)) == Opcode::Unreachable
    };
    match function.opcode(function.terminator(edge.block)) {
        Opcode::Branch => !is_dead_end(function.successors(edge.block)[1 - edge.index as usize].block),
        Opcode::Invoke => edge.index == 1,
        opcode => opcode != Opcode::Jump,
    }
}

/// `moves` lists users before their operands.
fn apply(function: &mut Function, moves: &mut [(Block, Value)]) {
    let mut is_moved = IdVec::filled(if moves.is_empty() { 0 } else { function.value_count() }, false);
    moves.iter().for_each(|&(_, instruction)| is_moved[instruction] = true);
    let mut homes: Vec<Block> = moves.iter().map(|&(_, instruction)| function.block_of(instruction)).collect();
    homes.dedup();
    homes.into_iter().for_each(|home| function.retain_body(home, |_, instruction| !is_moved[instruction]));
    if !moves.is_empty() && function.source.has_homes() {
        for &(target, instruction) in &*moves {
            let next = function.body(target).next().unwrap_or(function.terminator(target));
            function.merge_locations(instruction, next);
        }
    }
    moves.sort_by_key(|&(target, _)| target);
    for group in moves.chunk_by(|first, second| first.0 == second.0) {
        crate::edit::prepend(function, group[0].0, group.iter().rev().map(|&(_, instruction)| instruction));
    }
}
