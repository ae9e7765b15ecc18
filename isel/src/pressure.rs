//! Keeps the register allocator linear on huge functions.
//!
//! Both of regalloc2's allocators take time in proportion to the blocks that each value is alive in, which can be values
//! times blocks. Past a budget, the values with the longest lives are left in memory. A life is estimated as the run of
//! blocks, in their order, from the definition to the last use, or to the end of a cycle that the use is in.

use hardie_ir::{Block, Function, IdVec, Opcode, Value};

/// How many blocks a value may be alive in on average, beyond a total that any function may have.
const BLOCKS_PER_VALUE: usize = 16;
const FREE_TOTAL: usize = 1 << 20;
/// A function that is past the budget is cut back to this part of it. Hundreds of its values are alive at once, and the
/// allocator would compare them with each other only to spill nearly all.
const CUTBACK: usize = 8;

/// The values to keep in memory. `order` is a reverse postorder.
pub(crate) fn longest_lived(function: &Function, order: &[Block]) -> Vec<Value> {
    let budget = FREE_TOTAL + BLOCKS_PER_VALUE * function.value_count();
    if function.value_count() * order.len() <= budget {
        return Vec::new();
    }
    let mut lives = lives(function, order);
    if lives.iter().map(|(blocks, _)| blocks).sum::<usize>() <= budget {
        return Vec::new();
    }
    lives.sort_unstable();
    let mut total = 0;
    let kept = lives.iter().take_while(|(blocks, _)| {
        total += blocks;
        total <= budget / CUTBACK
    });
    lives[kept.count()..].iter().map(|&(_, value)| value).collect()
}

/// Each value that leaves its block, after the number of blocks that it spans.
fn lives(function: &Function, order: &[Block]) -> Vec<(usize, Value)> {
    let mut positions = IdVec::filled(function.block_count(), 0);
    order.iter().enumerate().for_each(|(position, &block)| positions[block] = position);
    let cycles = cycles(function, order, &positions);
    let start = |value: Value| function.block_of(value).some().map_or(0, |block| positions[block]);
    let mut ends = IdVec::filled(function.value_count(), 0);
    for (position, &block) in order.iter().enumerate().rev() {
        for user in function.instructions(block).rev() {
            for (index, operand) in function.operands(user).enumerate() {
                let at = match function.opcode(user) {
                    Opcode::Phi => positions[function.predecessors(block)[index].block],
                    // It may be computed again beside its own users.
                    Opcode::Offset | Opcode::Index | Opcode::ICmp | Opcode::FCmp => position.max(ends[user]),
                    _ => position,
                };
                let (first, last) = cycles[at];
                ends[operand] = ends[operand].max(if start(operand) < first { last } else { at });
            }
        }
    }
    let is_in_register = |value| function.opcode(value).is_instruction() || function.opcode(value) == Opcode::Param;
    let leaving = function.values().filter(|&value| is_in_register(value) && ends[value] > start(value));
    leaving.map(|value| (ends[value] - start(value), value)).collect()
}

/// For each position, the first and last of the longest run around it that backward edges cover.
fn cycles(function: &Function, order: &[Block], positions: &IdVec<Block, usize>) -> Vec<(usize, usize)> {
    let mut runs = Vec::with_capacity(order.len());
    while runs.len() < order.len() {
        let (first, mut last, mut next) = (runs.len(), runs.len(), runs.len());
        while next <= last {
            last = function.predecessors(order[next]).iter().map(|edge| positions[edge.block]).fold(last, usize::max);
            next += 1;
        }
        runs.resize(next, (first, last));
    }
    runs
}
