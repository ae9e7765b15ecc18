//! Loop passes.

pub mod canonical;
pub mod copy;
pub mod hoist;
pub mod rotate;

use std::rc::Rc;

use hardie_ir::{Block, Dominators, Function, Loop, Loops, Predecessor};

use crate::unit::Unit;

/// Every cycle has an edge that does not lead to a higher number.
pub fn goes_backward(function: &Function, block: Block) -> bool {
    function.successors(block).iter().any(|edge| edge.block <= block)
}

/// The dominators and loops of a function that has any loops.
fn find(function: &Function, unit: &mut Unit) -> Option<(Rc<Dominators>, Loops)> {
    let may_loop = function.block_ids().any(|block| goes_backward(function, block));
    let dominators = may_loop.then(|| unit.dominators(function))?;
    let loops = Loops::new(function, &dominators);
    (loops.all().len() > 0).then_some((dominators, loops))
}

/// The edges into a loop, if they can all be moved. `origin` gives the old block that a newer one stands for.
fn entries(function: &Function, loops: &Loops, of: Loop, origin: impl Fn(Block) -> Block) -> Option<Vec<Predecessor>> {
    let edges =
        function.predecessors(loops.header(of)).iter().copied().filter(|edge| !loops.contains(of, origin(edge.block)));
    edges.map(|edge| crate::edit::is_movable(function, edge).then_some(edge)).collect()
}
