//! Guesses which blocks rarely run.

use hardie_ir::{Attributes, Block, Function, IdVec, Opcode};

use crate::cfg::find_headers;
use crate::unit::Unit;

/// An edge is unlikely if a sibling is taken this many times as often.
const UNLIKELY_RATIO: u64 = 100;
/// Guessed frequencies: a branch splits its own evenly, and a loop multiplies it.
const ENTRY_FREQUENCY: u32 = 1 << 12;
const COLD_FREQUENCY: u32 = ENTRY_FREQUENCY / 50;
const MAX_FREQUENCY: u32 = ENTRY_FREQUENCY * 64;
const LOOP_REPEATS: u32 = 8;
/// Any case of a large switch may be the hot one, so each counts as one of this many.
const MAX_WAYS: usize = 8;

/// Whether weights say that successor `index` of a two-way `block` is rarely taken.
pub fn is_unlikely(function: &Function, block: Block, index: usize) -> bool {
    let [first, second] = function.successors(block) else { return false };
    let (own, other) = if index == 0 { (first, second) } else { (second, first) };
    u64::from(own.weight) * UNLIKELY_RATIO < u64::from(other.weight)
}

/// The blocks that handle exceptions, call cold functions, lead only to a dead end, follow unlikely edges, or lie behind
/// many conditions.
pub fn cold_blocks(function: &Function, unit: &Unit) -> IdVec<Block, bool> {
    let order = unit.reverse_postorder(function);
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
    let is_header = find_headers(function, &order);
    let mut frequencies = IdVec::filled(function.block_count(), 0);
    frequencies[Block::ENTRY] = ENTRY_FREQUENCY;
    for block in order {
        let repeats = if is_header[block] { LOOP_REPEATS } else { 1 };
        let frequency = if cold[block] { 0 } else { (frequencies[block] * repeats).min(MAX_FREQUENCY) };
        cold[block] = frequency < COLD_FREQUENCY;
        let successors = function.successors(block);
        let is_warm = |index: usize| !cold[successors[index].block] && !is_unlikely(function, block, index);
        let ways = (0..successors.len()).filter(|&index| is_warm(index)).count().min(MAX_WAYS) as u32;
        for (index, edge) in successors.iter().enumerate() {
            if is_warm(index) {
                frequencies[edge.block] = (frequencies[edge.block] + frequency / ways).min(MAX_FREQUENCY);
            }
        }
    }
    cold
}
