//! Moves a loop's test from its top to its bottom, by giving the way in a copy of the header.
//!
//! ```text
//! while (test) body   =>   if (test) do body while (test)
//! ```
//!
//! An iteration then takes one branch, and the body surely runs once the loop is entered, so loads can leave it.

use hardie_ir::{Block, Function, Loop, Loops, Opcode};

use crate::duplicate::{Duplicator, is_copyable};
use crate::unit::Unit;

/// The most instructions in a header that is copied.
const MAX_HEADER: usize = 12;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let Some((_, loops)) = super::find(function, unit) else { return false };
    let limit = if unit.favors_size() { 2 } else { MAX_HEADER };
    let chosen: Vec<(Loop, usize)> =
        loops.all().filter_map(|each| Some((each, inner_successor(function, &loops, each, limit)?))).collect();
    let mut origins: Vec<Block> = function.block_ids().collect();
    let mut duplicator = Duplicator::default();
    for (each, inward) in chosen {
        let Some(entries) = super::entries(function, &loops, each, |block| origins[block.0 as usize]) else { continue };
        let header = loops.header(each);
        // The first block of the body becomes the header, so it must not be another loop's already.
        if function.predecessors(function.successors(header)[inward].block).len() > 1 {
            function.split_edge(header, inward);
        }
        duplicator.copy(function, header, &entries, None);
        origins.resize(function.block_count(), header);
    }
    let changed = !duplicator.is_empty();
    if changed {
        unit.tree = duplicator.finish(function);
    }
    changed
}

/// The successor by which the header stays in the loop, if the loop should be rotated.
fn inner_successor(function: &Function, loops: &Loops, of: Loop, limit: usize) -> Option<usize> {
    let header = loops.header(of);
    let stays = |block: Block, index: usize| loops.contains(of, function.successors(block)[index].block);
    let exits = |block: Block| {
        function.opcode(function.terminator(block)) == Opcode::Branch && stays(block, 0) != stays(block, 1)
    };
    let mut latches = function.predecessors(header).iter().filter(|edge| loops.contains(of, edge.block));
    let is_wanted = exits(header) && !latches.all(|edge| exits(edge.block)) && is_copyable(function, header, limit);
    is_wanted.then(|| usize::from(stays(header, 1)))
}
