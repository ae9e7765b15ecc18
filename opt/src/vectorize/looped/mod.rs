//! The loop vectorizer.
//!
//! A vector loop does some iterations of an innermost loop at once, and the loop itself stays to do the rest. The vector
//! loop covers only iterations that surely take no exit, so bounds checks and other counted exits need no care.
//!
//! One round does all its loads, then all its stores, and stores to each place once. That normal form makes grouping
//! free, and leaves one question for [`dependence`]: can a lane load what an earlier lane of its round stores?
//!
//! Most loops are turned down by one look at their instructions, before any analysis.

mod body;
mod dependence;
mod import;
mod memory;
mod paths;
mod phis;
mod plan;
mod skeleton;

use hardie_ir::{Block, Function, IdVec, Loop, Loops, Opcode, Type, Value, VectorUnit};

use self::plan::Planner;
use super::graph::Graph;
use crate::analysis::alias::Aliases;
use crate::analysis::cold::{Heat, heat};
use crate::analysis::evolution::{Evolution, Expander};
use crate::loops::{canonical, find};
use crate::unit::Unit;

const MAX_BLOCKS: usize = 32;
const MAX_INSTRUCTIONS: usize = 400;
const MAX_PHIS: usize = 32;
const MAX_CASES: usize = 8;

/// The error says why a loop is not vectorized.
type Verdict<T> = Result<T, &'static str>;

fn require(holds: bool, reason: &'static str) -> Verdict<()> {
    if holds { Ok(()) } else { Err(reason) }
}

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let headers = if unit.favors_size() { Vec::new() } else { candidates(function, unit) };
    if headers.is_empty() {
        return false;
    }
    let (nest, changed) = canonical::prepare(function, unit).expect("there are loops");
    // Trials leave the numbers of blocks used up, which the tables of the tree would not cover.
    let heats = heat(function, unit);
    unit.tree = None;
    let unit = &*unit;
    let mut planner = Planner {
        aliases: Aliases::new(function, unit),
        evolution: Evolution::new(&nest),
        terms: IdVec::default(),
        function,
        unit,
    };
    let mut plans = Vec::new();
    for header in headers {
        let outline = nest.loops.innermost(header).and_then(|of| nest.outline(of)).filter(|outline| outline.is_closed);
        let plan = require(!matches!(heats[header], Heat::Cold | Heat::Exceptional), "it rarely runs").and_then(|()| {
            planner.plan(outline.ok_or("it has several ways round, or the function has too many loops")?)
        });
        match plan {
            Ok(plan) => {
                unit.remark(planner.function, planner.function.terminator(header), || plan.describe());
                plans.push(plan);
            }
            Err(reason) => refuse(planner.function, unit, header, reason),
        }
    }
    let (Planner { mut evolution, function, .. }, mut expander) = (planner, Expander::default());
    let entries: Vec<_> = plans.iter().map(|plan| plan.expand(function, &mut evolution, &mut expander)).collect();
    for (plan, entry) in plans.iter().zip(entries) {
        function.confine_values(nest.loops.blocks(plan.outline.of));
        plan.build(function, entry);
    }
    changed || !plans.is_empty()
}

fn refuse(function: &Function, unit: &Unit, header: Block, reason: &str) {
    unit.remark(function, function.terminator(header), || format!("loop not vectorized: {reason}"));
}

/// The headers of the innermost loops that are worth an analysis.
fn candidates(function: &Function, unit: &mut Unit) -> Vec<Block> {
    let Some((_, loops)) = find(function, unit) else { return Vec::new() };
    let mut is_outer = IdVec::filled(loops.all().len(), false);
    loops.all().filter_map(|of| loops.parent(of)).for_each(|parent: Loop| is_outer[parent] = true);
    let vectors = super::vector_unit(unit);
    let passes = |&of: &Loop| {
        screen(function, vectors, &loops, of).map_err(|reason| refuse(function, unit, loops.header(of), reason)).is_ok()
    };
    loops.all().rev().filter(|&of| !is_outer[of]).filter(passes).map(|of| loops.header(of)).collect()
}

fn screen(function: &Function, vectors: VectorUnit, loops: &Loops, of: Loop) -> Verdict<()> {
    use Opcode::*;
    let (blocks, mut size) = (loops.blocks(of), 0);
    require(blocks.len() <= MAX_BLOCKS && function.stored_phis(blocks[0]).len() <= MAX_PHIS, "it is too large")?;
    let is_inside = |value: Value| function.block_of(value).some().is_some_and(|block| loops.contains(of, block));
    let is_loaded = |value: Value| is_inside(value) && function.opcode(value) == Load;
    for value in blocks.iter().flat_map(|&block| function.instructions(block)) {
        size += 1;
        require(size <= MAX_INSTRUCTIONS, "it is too large")?;
        match function.opcode(value) {
            opcode @ (Load | Store) => {
                let data = if opcode == Load { value } else { function.operand(value, 1) };
                require(function.stored(value).is_plain_access(), "it has a volatile or atomic access")?;
                require(vectors.has_lanes(function.ty(data)), "it accesses a type that no vector holds")?;
            }
            opcode @ (Branch | Switch) => {
                require(opcode == Branch || function.cases(value).len() <= MAX_CASES, "it has a large switch")?;
                let (test, edges) = (function.operand(value, 0), function.successors(function.block_of(value)));
                let tests_memory =
                    is_loaded(test) || (function.opcode(test) == ICmp && function.operands(test).any(is_loaded));
                require(!tests_memory || edges.iter().all(|edge| loops.contains(of, edge.block)), plan::UNCOUNTED)?;
            }
            Phi => {
                let ty = function.ty(value);
                require(vectors.has_lanes(ty) || ty == Type::I1, "it has a variable that no vector holds")?;
            }
            Jump | Assume => {}
            Call | Invoke | Memcpy | Memmove | Memset => return Err("it makes a call"),
            _ => require(Graph::takes(vectors, function, value), "it has an operation with no vector form")?,
        }
    }
    Ok(())
}
