//! Cleans up the control-flow graph: joins straight lines, bypasses empty blocks, drops edges that cannot be taken,
//! and turns small diamonds into selects and chains of compares into switches.
//!
//! Joining runs from the top, so that each instruction moves once. The other patterns run from the bottom, so that an
//! inner one is gone before the one around it is looked at.

mod diamond;
pub mod switch;

use hardie_ir::{Attributes, Block, Function, IdVec, Opcode, Predecessor, Value};
use smallvec::SmallVec;

use crate::edit::{self, are_alike, incoming};
use crate::unit::Unit;

/// From the bottom, only a block this short is joined to its predecessor.
const MAX_REJOINED: usize = 8;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    if function.successors(Block::ENTRY).is_empty() {
        return false;
    }
    let mut changed = false;
    for block in function.block_ids().take(if function.may_have(&[Opcode::Switch]) { usize::MAX } else { 0 }) {
        let is_switch = function.is_terminated(block) && function.opcode(function.terminator(block)) == Opcode::Switch;
        changed |= is_switch && switch::branch_on_order(function, block);
    }
    if changed {
        function.remove_unreachable_blocks();
        unit.tree = None;
    }
    let order = unit.reverse_postorder(function);
    let is_header = find_headers(function, &order);
    changed |= join_and_gather(function, &order);
    let mut reshaped = false;
    for &block in order.iter().rev() {
        while function.is_terminated(block) && reshape(function, unit, block, &is_header) {
            reshaped = true;
        }
    }
    if reshaped {
        join_and_gather(function, &order);
        changed = true;
    }
    changed
}

/// The targets of the edges that go against `order`.
pub fn find_headers(function: &Function, order: &[Block]) -> IdVec<Block, bool> {
    let mut is_header = IdVec::filled(function.block_count(), false);
    let mut is_passed = is_header.clone();
    for &block in order {
        is_passed[block] = true;
        function.successors(block).iter().for_each(|edge| is_header[edge.block] |= is_passed[edge.block]);
    }
    is_header
}

/// Joins each block that only one jump leads to with the block before it.
pub fn join_lines(function: &mut Function, order: &[Block]) -> bool {
    let mut changed = false;
    for &block in order {
        while join(function, block, usize::MAX) {
            changed = true;
        }
    }
    changed
}

fn join_and_gather(function: &mut Function, order: &[Block]) -> bool {
    let mut changed = false;
    for &block in order {
        while function.is_terminated(block)
            && (join(function, block, usize::MAX)
                || switch::gather_chain(function, block)
                || switch::tidy(function, block))
        {
            changed = true;
        }
    }
    changed
}

fn reshape(function: &mut Function, unit: &Unit, block: Block, is_header: &IdVec<Block, bool>) -> bool {
    match function.opcode(function.terminator(block)) {
        Opcode::Jump => join(function, block, MAX_REJOINED) || bypass(function, block, is_header),
        Opcode::Branch => {
            drop_impossible_edge(function, block)
                || diamond::merge_range_tests(function, block)
                || (!unit.attributes.contains(Attributes::OPT_FOR_FUZZING)
                    && (diamond::to_selects(function, unit, block) || diamond::merge_conditions(function, unit, block)))
        }
        Opcode::Invoke => drop_idle_cleanup(function, block),
        _ => false,
    }
}

/// Appends to `block` the block that it alone jumps to.
fn join(function: &mut Function, block: Block, max_length: usize) -> bool {
    let &[edge] = function.successors(block) else { return false };
    let can_join = function.opcode(function.terminator(block)) == Opcode::Jump
        && function.predecessors(edge.block).len() == 1
        && function.stored_body(edge.block).len() <= max_length;
    if can_join {
        function.merge_successor(block);
    }
    can_join
}

/// Removes a block without successors, or one that has just been bypassed, once nothing leads to it.
fn remove_if_orphan(function: &mut Function, block: Block) {
    if function.predecessors(block).is_empty() {
        function.remove_block(block);
    }
}

/// Leads the edges into an empty block straight to where it jumps.
fn bypass(function: &mut Function, block: Block, is_header: &IdVec<Block, bool>) -> bool {
    let exit = function.successors(block)[0];
    // A loop keeps its single way in and its single way around.
    let is_funnel = is_header[exit.block] && function.predecessors(block).len() > 1;
    if block == Block::ENTRY || is_header[block] || is_funnel || function.body(block).next().is_some() {
        return false;
    }
    let passed: SmallVec<[Value; 8]> = incoming(function, exit).collect();
    let is_own = |function: &Function, value| function.block_of(value) == block;
    let passed_uses = passed.iter().filter(|&&value| is_own(function, value)).count();
    if function.phis(block).map(|phi| function.use_count(phi) as usize).sum::<usize>() != passed_uses {
        return false;
    }
    let before = function.predecessors(block).len();
    for position in (0..before).rev() {
        let edge = function.predecessors(block)[position];
        let translate =
            |&value: &Value| if is_own(function, value) { function.operand(value, position) } else { value };
        let operands: SmallVec<[Value; 8]> = passed.iter().map(translate).collect();
        if edit::is_movable(function, edge) && !conflicts(function, edge, exit.block, &operands) {
            edit::redirect_with(function, edge, exit.block, &operands);
        }
    }
    let changed = function.predecessors(block).len() != before;
    remove_if_orphan(function, block);
    changed
}

/// Whether the other edge of a branch already leads to `target`, with other operands.
fn conflicts(function: &Function, edge: Predecessor, target: Block, operands: &[Value]) -> bool {
    let &[first, second] = function.successors(edge.block) else { return false };
    let other = if edge.index == 0 { second } else { first };
    other.block == target && !incoming(function, other).eq(operands.iter().copied())
}

/// Whether entering `block` is undefined at once.
pub fn is_impossible(function: &Function, block: Block) -> bool {
    function.opcode(function.terminator(block)) == Opcode::Unreachable
        && function.body(block).all(|value| function.opcode(value).is_pure() || is_marker(function, value))
}

fn is_marker(function: &Function, value: Value) -> bool {
    matches!(function.opcode(value), Opcode::LifetimeStart | Opcode::LifetimeEnd | Opcode::Assume | Opcode::ScopeStart)
}

/// Turns a branch into a jump if one edge cannot be taken, or if both are alike.
fn drop_impossible_edge(function: &mut Function, block: Block) -> bool {
    let &[first, second] = function.successors(block) else { return false };
    let (kept, dropped) = match is_impossible(function, first.block) {
        true => (1, first.block),
        false if is_impossible(function, second.block) || are_alike(function, first, second) => (0, second.block),
        false => return false,
    };
    function.keep_successor(block, kept);
    remove_if_orphan(function, dropped);
    true
}

/// Turns an invoke into a call if its landing pad does nothing but resume.
fn drop_idle_cleanup(function: &mut Function, block: Block) -> bool {
    let pad = function.successors(block)[1].block;
    let (mut body, end) = (function.body(pad), function.terminator(pad));
    let is_idle = body.next().is_some_and(|landing| {
        function.operands(landing).len() == 0
            && function.opcode(end) == Opcode::Resume
            && function.operand(end, 0) == landing
    }) && body.all(|value| is_marker(function, value));
    drop(body);
    if is_idle {
        edit::drop_unwind_edge(function, block);
        remove_if_orphan(function, pad);
    }
    is_idle
}
