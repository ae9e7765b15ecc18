//! Guesses how often blocks run.

use hardie_ir::{Attributes, Block, Function, IdVec, Opcode};

use super::scopes::may_repeat;
use crate::cfg::find_headers;
use crate::unit::Unit;

/// An edge is unlikely if a sibling is taken this many times as often.
const UNLIKELY_RATIO: u64 = 100;
/// Guessed frequencies: a branch splits its own evenly, and a loop multiplies it.
const ENTRY_FREQUENCY: u32 = 1 << 12;
const COLD_FREQUENCY: u32 = ENTRY_FREQUENCY / 50;
const HOT_FREQUENCY: u32 = ENTRY_FREQUENCY * 2;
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

/// How often a block is likely to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heat {
    /// Only on the way to an exception's handler, a cold function or a dead end.
    Exceptional,
    /// After an unlikely edge, or behind many conditions.
    Cold,
    Ordinary,
    /// In most iterations of a loop.
    Hot,
}

pub fn heat(function: &Function, unit: &Unit) -> IdVec<Block, Heat> {
    let order = unit.reverse_postorder(function);
    let mut cold = IdVec::filled(function.block_count(), false);
    for value in function.values_with([Opcode::Call, Opcode::LandingPad, Opcode::Unreachable]) {
        let block = function.block_of(value);
        if block != Block::ENTRY && !cold[block] {
            cold[block] = function.opcode(value) != Opcode::Call
                || unit.call(function, value).attributes.contains(Attributes::COLD);
        }
    }
    for &block in order[1..].iter().rev() {
        let successors = function.successors(block);
        cold[block] |= !successors.is_empty() && successors.iter().all(|edge| cold[edge.block]);
    }
    // A program may well do all its work on the way to `exit`.
    if function.successors(Block::ENTRY).iter().all(|edge| cold[edge.block]) {
        let is_pad = |block| function.body(block).take(1).any(|first| function.opcode(first) == Opcode::LandingPad);
        cold = function.block_ids().map(is_pad).collect();
    }
    let (is_header, repeats) = (find_headers(function, &order), may_repeat(function, &order));
    let mut frequencies = IdVec::filled(function.block_count(), 0);
    let mut heat = IdVec::filled(function.block_count(), Heat::Exceptional);
    (frequencies[Block::ENTRY], heat[Block::ENTRY]) = (ENTRY_FREQUENCY, Heat::Ordinary);
    for block in order {
        if heat[block] == Heat::Exceptional {
            continue;
        }
        let frequency = (frequencies[block] * if is_header[block] { LOOP_REPEATS } else { 1 }).min(MAX_FREQUENCY);
        heat[block] = match frequency {
            ..COLD_FREQUENCY => Heat::Cold,
            HOT_FREQUENCY.. if repeats[block] => Heat::Hot,
            _ => Heat::Ordinary,
        };
        let successors = function.successors(block);
        let is_warm = |index: usize| !cold[successors[index].block] && !is_unlikely(function, block, index);
        let ways = (0..successors.len()).filter(|&index| is_warm(index)).count().min(MAX_WAYS) as u32;
        for (index, edge) in successors.iter().enumerate() {
            if !cold[edge.block] && heat[edge.block] == Heat::Exceptional {
                heat[edge.block] = Heat::Cold;
            }
            if is_warm(index) {
                frequencies[edge.block] = (frequencies[edge.block] + frequency / ways).min(MAX_FREQUENCY);
            }
        }
    }
    heat
}
