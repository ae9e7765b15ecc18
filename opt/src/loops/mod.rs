//! Loop passes.

pub mod canonical;
pub mod carry;
pub mod checks;
pub mod copy;
pub mod hoist;
mod idioms;
pub mod induction;
mod peel;
pub mod promote;
pub mod reduce;
pub mod rotate;
pub mod unroll;
pub mod unswitch;

use std::rc::Rc;

use hardie_ir::{Block, Dominators, Function, Loop, Loops, Opcode, Predecessor, Value};

use crate::analysis::cold::is_unlikely;
use crate::analysis::evolution::Evolution;
use crate::analysis::nest::{Nest, Outline};
use crate::unit::Unit;

/// Every cycle has an edge that does not lead to a higher number.
pub fn goes_backward(function: &Function, block: Block) -> bool {
    function.successors(block).iter().any(|edge| edge.block <= block)
}

fn dominators_if_looping(function: &Function, unit: &mut Unit) -> Option<Rc<Dominators>> {
    function.block_ids().any(|block| goes_backward(function, block)).then(|| unit.dominators(function))
}

/// The dominators and loops of a function that has any loops.
pub fn find(function: &Function, unit: &mut Unit) -> Option<(Rc<Dominators>, Rc<Loops>)> {
    let dominators = dominators_if_looping(function, unit)?;
    let loops = unit.loops(function);
    (loops.all().len() > 0).then_some((dominators, loops))
}

/// The edges into a loop, if they can all be moved. `origin` gives the old block that a newer one stands for.
fn entries(function: &Function, loops: &Loops, of: Loop, origin: impl Fn(Block) -> Block) -> Option<Vec<Predecessor>> {
    let edges =
        function.predecessors(loops.header(of)).iter().copied().filter(|edge| !loops.contains(of, origin(edge.block)));
    edges.map(|edge| crate::edit::is_movable(function, edge).then_some(edge)).collect()
}

pub fn has_loops(function: &Function, unit: &mut Unit) -> bool {
    let Some(dominators) = dominators_if_looping(function, unit) else { return false };
    function.blocks().any(|block| function.successors(block).iter().any(|edge| dominators.dominates(edge.block, block)))
}

/// Whether some phi of the loop's header is affine. Most passes have nothing to do without one.
fn has_counter(function: &Function, evolution: &mut Evolution, outline: &Outline) -> bool {
    function.phis(outline.header).any(|phi| evolution.affine_of(function, phi, outline.of).is_some())
}

/// Whether a few steps of arithmetic lead from `value` to a phi of `header`.
fn is_near_phi(function: &Function, value: Value, header: Block) -> bool {
    fn search(function: &Function, value: Value, header: Block, depth: u32) -> bool {
        match function.opcode(value) {
            Opcode::Phi => function.block_of(value) == header,
            opcode => {
                depth > 0
                    && opcode.is_pure()
                    && function.operands(value).any(|operand| search(function, operand, header, depth - 1))
            }
        }
    }
    search(function, value, header, 4)
}

/// Whether weights say that one of the last few branches rarely leads towards the loop.
pub fn is_cold(function: &Function, nest: &Nest, outline: &Outline) -> bool {
    std::iter::successors(Some(outline.preheader), |&block| nest.dominators.parent(block))
        .take(8)
        .any(|block| matches!(function.predecessors(block), &[edge] if is_unlikely(function, edge.block, edge.index as usize)))
}

/// Turns a branch that never takes `edge` into a jump. Any other terminator stays.
fn never_take(function: &mut Function, edge: Predecessor) {
    if function.opcode(function.terminator(edge.block)) == Opcode::Branch {
        function.keep_successor(edge.block, 1 - edge.index as usize);
    }
}

/// Whether the latch's weights say that the loop goes round only a few times, as what a vector loop leaves does.
pub fn is_brief(function: &Function, outline: &Outline) -> bool {
    let &[first, second] = function.successors(outline.latch) else { return false };
    let (back, out) = if first.block == outline.header { (first, second) } else { (second, first) };
    back.weight != 0 && back.weight / 4 < out.weight
}
