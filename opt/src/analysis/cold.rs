//! Guesses which blocks rarely run.

use hardie_ir::{Attributes, Block, Function, IdVec, Opcode, reverse_postorder};

use crate::unit::Unit;

/// An edge is unlikely if a sibling is taken this many times as often.
const UNLIKELY_RATIO: u64 = 100;

/// Whether weights say that successor `index` of a two-way `block` is rarely taken.
pub fn is_unlikely(function: &Function, block: Block, index: usize) -> bool {
    let [first, second] = function.successors(block) else { return false };
    let (own, other) = if index == 0 { (first, second) } else { (second, first) };
    u64::from(own.weight) * UNLIKELY_RATIO < u64::from(other.weight)
}

/// The blocks that handle exceptions, call cold functions, lead only to a dead end or follow unlikely edges.
pub fn cold_blocks(function: &Function, unit: &Unit) -> IdVec<Block, bool> {
    let order = reverse_postorder(function);
    let mut cold = IdVec::filled(function.block_count(), false);
    for &block in order[1..].iter().rev() {
        let successors = function.successors(block);
        let is_cold = |value| match function.opcode(value) {
            Opcode::Call => unit.call(function, value).attributes.contains(Attributes::COLD),
            opcode => matches!(opcode, Opcode::LandingPad | Opcode::Unreachable),
        };
        cold[block] = function.instructions(block).any(is_cold)
            || (!successors.is_empty() && successors.iter().all(|edge| cold[edge.block]));
    }
    // A program may well do all its work on the way to `exit`.
    let entry_exits = function.successors(Block::ENTRY);
    if entry_exits.iter().all(|edge| cold[edge.block]) {
        cold.fill(false);
    }
    for &block in &order[1..] {
        let mut edges = function.predecessors(block).iter();
        cold[block] |= edges.all(|edge| cold[edge.block] || is_unlikely(function, edge.block, edge.index as usize));
    }
    cold
}
