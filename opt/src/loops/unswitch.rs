//! Takes a branch on an invariant condition out of a loop.
//!
//! ```text
//! loop { a; if c { b } }   =>   if c { loop { a; b } } else { loop { a } }
//! ```
//!
//! A branch that leaves the loop before it has done anything just moves. Any other costs a copy of the loop. The loop
//! may not have reached the branch, so the condition is frozen. A branch that only goes another way in the first
//! iteration is removed by [peeling](super::peel).

use hardie_ir::{Block, Builder, Function, Node, Opcode, Predecessor, Value};
use smallvec::SmallVec;

use super::copy::{self, Copier};
use super::peel;
use crate::analysis::nest::{Nest, Outline, target};
use crate::edit::add_edge_with;
use crate::unit::Unit;

/// The largest loop that is copied, and the total for one run on a function.
const MAX_SIZE: usize = 40;
const BUDGET: usize = 240;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let Some((nest, _)) = super::canonical::prepare(function, unit) else { return false };
    let (mut changed, mut copier, mut flags) = (false, Copier::default(), Vec::new());
    let mut budget = if unit.favors_size() { 0 } else { BUDGET };
    for outline in nest.outlines().filter(|outline| outline.is_closed) {
        let blocks = nest.loops.blocks(outline.of);
        if let Some(flag) = peel::find_flag(function, &nest, outline)
            && spend(function, unit, &nest, outline, &mut budget)
        {
            unit.remark(function, function.terminator(outline.header), || "a loop's first iteration set apart");
            peel::peel_first(function, &nest, outline, &mut copier);
            flags.push(flag);
            changed = true;
            continue;
        }
        let Some((block, condition)) =
            blocks.iter().find_map(|&block| Some((block, invariant_condition(function, &nest, outline, block)?)))
        else {
            continue;
        };
        if let Some((exit, operands)) = trivial_exit(function, &nest, outline, block) {
            move_exit(function, outline, exit, condition, &operands);
        } else if spend(function, unit, &nest, outline, &mut budget) {
            let mut builder = Builder::new(function, outline.preheader);
            builder.location = builder.location(builder.terminator(block));
            let frozen = builder.apply(Opcode::Freeze, &[condition]);
            copier.version(function, &nest, outline, frozen);
            for &block in blocks {
                if invariant_condition(function, &nest, outline, block) == Some(condition) {
                    super::never_take(function, Predecessor { block, index: 1 });
                    super::never_take(function, Predecessor { block: copier.block(block), index: 0 });
                }
            }
        } else {
            continue;
        }
        unit.remark(function, function.terminator(block), || "a branch moved before a loop");
        changed = true;
    }
    if changed {
        copier.finish(function, unit);
    }
    // Only now does each flag stand for the later iterations alone.
    for (flag, constant) in flags {
        if !function.is_gone(flag) {
            function.replace(flag, constant);
        }
    }
    changed
}

/// Whether the loop is worth a copy, which is then taken from `budget`.
fn spend(function: &Function, unit: &Unit, nest: &Nest, outline: &Outline, budget: &mut usize) -> bool {
    let size = copy::size(function, unit, nest, outline).filter(|&size| {
        size <= MAX_SIZE.min(*budget)
            && nest.runs_through(function, outline.of)
            && !super::is_cold(function, nest, outline)
    });
    *budget -= size.unwrap_or(0);
    size.is_some()
}

fn invariant_condition(function: &Function, nest: &Nest, outline: &Outline, block: Block) -> Option<Value> {
    let branch = Some(function.terminator(block)).filter(|&branch| function.opcode(branch) == Opcode::Branch)?;
    Some(function.operand(branch, 0)).filter(|&condition| {
        !function.opcode(condition).is_constant() && !nest.defines(function, outline.of, condition)
    })
}

/// The exit from `block` and what its phis get in the first iteration, if that comes there without any effect.
fn trivial_exit(
    function: &Function,
    nest: &Nest,
    outline: &Outline,
    block: Block,
) -> Option<(Predecessor, SmallVec<[Value; 4]>)> {
    let exit = *outline.exits.iter().find(|exit| exit.block == block)?;
    let mut before = outline.header;
    loop {
        if !function.body(before).all(|value| function.stored(value).is_removable()) {
            return None;
        }
        match function.successors(before) {
            _ if before == block => break,
            [next] => before = next.block,
            _ => return None,
        }
    }
    let first = |phi| match function.operand(phi, 0) {
        value if !nest.defines(function, outline.of, value) => Some(value),
        value if function.opcode(value) == Opcode::Phi && function.block_of(value) == outline.header => {
            Some(outline.initial(function, value))
        }
        _ => None,
    };
    Some((exit, function.phis(target(function, exit)).map(first).collect::<Option<_>>()?))
}

fn move_exit(function: &mut Function, outline: &Outline, exit: Predecessor, condition: Value, operands: &[Value]) {
    let weights = [1 - exit.index, exit.index].map(|index| function.successors(exit.block)[index as usize].weight);
    function.split_edge(outline.preheader, 0);
    function.set_node(function.terminator(outline.preheader), Node::new(Opcode::Branch, &[condition]));
    function.set_weight(outline.preheader, 0, weights[0]);
    add_edge_with(function, outline.preheader, target(function, exit), weights[1], operands.iter().copied());
    if exit.index == 0 {
        function.swap_successors(outline.preheader, 0, 1);
    }
    super::never_take(function, exit);
}
