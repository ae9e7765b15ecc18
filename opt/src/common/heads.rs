//! Hoists what both arms of a branch begin with.

use hardie_ir::{Block, Function, Opcode, Value};
use smallvec::SmallVec;

use super::{are_same_operation, unite};
use crate::unit::Unit;

/// How many instructions that stay in an arm are passed over.
const MAX_SKIPPED: usize = 6;
const MAX_HOISTED: usize = 64;

pub fn hoist(function: &mut Function, unit: &Unit, head: Block) -> bool {
    let &[first, second] = function.successors(head) else { return false };
    let is_private = |arm: Block| function.predecessors(arm).len() == 1 && function.phis(arm).next().is_none();
    if function.opcode(function.terminator(head)) != Opcode::Branch
        || !is_private(first.block)
        || !is_private(second.block)
    {
        return false;
    }
    let mut count = 0;
    while let Some((kept, dropped)) =
        find_pair(function, unit, first.block, second.block).filter(|_| count < MAX_HOISTED)
    {
        // The one with more users stays, which keeps the chains of replaced values short.
        let is_swapped = function.use_count(dropped) > function.use_count(kept);
        let (kept, dropped) = if is_swapped { (dropped, kept) } else { (kept, dropped) };
        unite(function, kept, dropped);
        function.retain_body(function.block_of(kept), |_, instruction| instruction != kept);
        function.append(head, kept);
        function.replace(dropped, kept);
        count += 1;
    }
    count > 0
}

fn find_pair(function: &Function, unit: &Unit, first: Block, second: Block) -> Option<(Value, Value)> {
    let others: SmallVec<[Value; 8]> = movable(function, second).collect();
    movable(function, first).find_map(|own| {
        let is_same = |&other: &Value| {
            are_same_operation(function, unit, own, other) && function.operands(own).eq(function.operands(other))
        };
        others.iter().copied().find(is_same).map(|other| (own, other))
    })
}

/// The instructions near the top of an arm that could be its first.
fn movable(function: &Function, arm: Block) -> impl Iterator<Item = Value> {
    let (mut has_read, mut has_written) = (false, false);
    let last = function.body(arm).next_back();
    function.body(arm).take(MAX_SKIPPED).filter(move |&instruction| {
        let node = function.stored(instruction);
        let only_reads = node.opcode.is_pure() || (node.opcode == Opcode::Load && node.is_plain_access());
        let is_free = match node.opcode {
            opcode if opcode.is_speculatable() => true,
            // A last call may become a jump.
            Opcode::Call if Some(instruction) == last => false,
            _ => !has_written && (only_reads || !has_read),
        };
        has_read |= node.opcode.may_read() || node.opcode == Opcode::ScopeStart;
        has_written |= !only_reads;
        is_free && function.operands(instruction).all(|operand| function.block_of(operand) != arm)
    })
}
