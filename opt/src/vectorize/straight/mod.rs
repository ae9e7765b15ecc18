//! The straight-line vectorizer.
//!
//! It starts from stores to consecutive places, from the operands of one long reduction, or from a loop's accumulators, and
//! follows their operands for as long as those are alike. The vectors are computed where the last of them was. A
//! scalar that something else uses stays, and does not count as saved.
//!
//! A wide load stalls if it follows narrower stores closely, which ordinary code does with the fields of its structs all
//! the time. So two integers or pointers are never worth a vector.

mod accumulators;
mod region;
mod seeds;
mod tree;

use hardie_ir::{Function, IdVec, Opcode};

use self::region::Region;
use crate::analysis::alias::Aliases;
use crate::unit::Unit;

/// A longer run of instructions is cut.
const MAX_REGION: usize = 1024;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let blocks = function.block_count();
    let changed = vectorize(function, unit);
    if function.block_count() != blocks {
        unit.tree = None;
    }
    changed
}

fn vectorize(function: &mut Function, unit: &Unit) -> bool {
    let (mut aliases, mut positions, mut body, mut changed) = (None, IdVec::default(), Vec::new(), false);
    for block in function.block_ids() {
        let mut edges = accumulators::edges(function, block);
        if edges.is_none() && !seeds::may_have_any(function, block) {
            continue;
        }
        body.clear();
        body.extend(function.body(block));
        let is_plain = |value| match function.opcode(value) {
            Opcode::Load | Opcode::Store => function.stored(value).is_plain_access(),
            opcode => opcode.is_pure(),
        };
        let runs = body.chunk_by(|&first, &second| is_plain(first) && is_plain(second));
        let runs: Vec<_> = runs.flat_map(|run| run.chunks(MAX_REGION)).filter(|run| run.len() > 1).collect();
        let mut placed = Vec::new();
        for run in runs {
            let seeds = seeds::find(function, unit, run);
            if !seeds.is_empty() || edges.is_some() {
                let aliases = aliases.get_or_insert_with(|| Aliases::new(function, unit));
                let mut region = Region::new(function, unit, aliases, run, &mut positions);
                let is_joined = edges.take_if(|edges| region.accumulate(*edges)).is_some();
                placed.extend(region.vectorize(if is_joined { Vec::new() } else { seeds }));
            }
        }
        changed |= !placed.is_empty();
        region::place(function, block, &body, placed);
    }
    changed
}
