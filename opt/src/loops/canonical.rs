//! Gives loops the form that the other loop passes count on: a preheader, one latch, and for an innermost loop exits of
//! its own, whose phis carry every value that leaves.

use std::rc::Rc;

use hardie_ir::{Block, Builder, Function, IdVec, Loop, Loops, Opcode, Predecessor, Value};
use smallvec::SmallVec;

use crate::analysis::nest::{MAX_BLOCKS, Nest, Outline, target};
use crate::analysis::ssa::Ssa;
use crate::duplicate::use_block;
use crate::edit::{gather, is_movable, set_incoming};
use crate::unit::Unit;

/// A loop with more exits is not closed.
const MAX_EXITS: usize = 16;

/// The loops of a function that has any, made canonical, and whether that changed the function.
pub fn prepare(function: &mut Function, unit: &mut Unit) -> Option<(Rc<Nest>, bool)> {
    let is_current = |nest: &&Rc<Nest>| unit.tree.as_ref().is_some_and(|tree| Rc::ptr_eq(tree, &nest.dominators));
    if let Some(nest) = unit.nest.as_ref().filter(is_current) {
        return Some((nest.clone(), false));
    }
    let (mut dominators, mut loops) = super::find(function, unit)?;
    let mut changed = join_edges(function, &loops);
    if changed {
        unit.tree = None;
        (dominators, loops) = super::find(function, unit)?;
    }
    let mut nest = Nest::new(function, dominators, loops);
    if split_exits(function, &nest) {
        (unit.tree, changed) = (None, true);
        (dominators, loops) = super::find(function, unit)?;
        nest = Nest::new(function, dominators, loops);
    }
    changed |= close(function, &mut nest);
    Some((unit.nest.insert(nest.into()).clone(), changed))
}

/// Adds the missing preheaders, and joins the latches of each loop that may have a counter.
fn join_edges(function: &mut Function, loops: &Loops) -> bool {
    let mut groups: Vec<(Block, SmallVec<[Predecessor; 2]>)> = Vec::new();
    for of in loops.all().filter(|&of| loops.blocks(of).len() <= MAX_BLOCKS) {
        let header = loops.header(of);
        let (latches, entries): (SmallVec<[Predecessor; 2]>, SmallVec<[Predecessor; 2]>) =
            function.predecessors(header).iter().copied().partition(|edge| loops.contains(of, edge.block));
        let is_hopeless = !function.predecessors(header).iter().all(|&edge| is_movable(function, edge))
            || (latches.len() > 1 && !function.phis(header).any(|phi| steps_alike(function, phi, &latches)));
        if is_hopeless {
            continue;
        }
        if entries.len() > 1 || function.opcode(function.terminator(entries[0].block)) != Opcode::Jump {
            groups.push((header, entries));
        }
        if latches.len() > 1 {
            groups.push((header, latches));
        }
    }
    for (header, edges) in &groups {
        funnel(function, *header, edges);
    }
    !groups.is_empty()
}

fn steps_alike(function: &Function, phi: Value, latches: &[Predecessor]) -> bool {
    let along =
        |edge: &Predecessor| function.operand(phi, function.successors(edge.block)[edge.index as usize].index as usize);
    let first = along(&latches[0]);
    matches!(function.opcode(first), Opcode::Add | Opcode::Offset | Opcode::Index)
        && latches.iter().all(|edge| along(edge) == first)
}

/// Leads `edges` to their common target `to` by way of one new block.
pub fn funnel(function: &mut Function, to: Block, edges: &[Predecessor]) -> Block {
    let location = function.location(function.terminator(edges[0].block));
    let block = gather(function, to, edges);
    let mut builder = Builder::new(function, block);
    builder.location = location;
    builder.jump(to);
    let phis: SmallVec<[Value; 8]> = function.phis(block).collect();
    set_incoming(function, to, function.successors(block)[0].index as usize, phis.iter().copied());
    for phi in phis {
        let first = function.operand(phi, 0);
        if function.operands(phi).all(|operand| operand == first) {
            function.replace(phi, first);
        }
    }
    block
}

fn can_close(function: &Function, outline: &Outline) -> bool {
    outline.is_innermost
        && outline.exits.len() <= MAX_EXITS
        && outline
            .exits
            .iter()
            .all(|&exit| matches!(function.opcode(function.terminator(exit.block)), Opcode::Branch | Opcode::Switch))
}

fn split_exits(function: &mut Function, nest: &Nest) -> bool {
    let mut changed = false;
    for outline in nest.outlines() {
        if !can_close(function, outline) {
            continue;
        }
        for &exit in &outline.exits {
            if function.predecessors(target(function, exit)).len() > 1 {
                function.split_edge(exit.block, exit.index as usize);
                changed = true;
            }
        }
    }
    changed
}

/// Leads each use from outside a loop through the phis of its exits.
fn close(function: &mut Function, nest: &mut Nest) -> bool {
    nest.outlines.iter_mut().flatten().for_each(|outline| outline.is_closed = can_close(function, outline));
    let mut uses = outside_uses(function, nest);
    uses.sort_unstable();
    let (mut ssa, mut definitions) = (None, Vec::new());
    for group in uses.chunk_by(|first, second| first.0 == second.0) {
        let (value, home) = (group[0].0, function.block_of(group[0].0));
        let outline = closed_around(nest, home).expect("only values of closed loops are listed");
        let exits = outline.exits.iter().filter(|exit| nest.dominators.dominates(home, exit.block));
        let exits: SmallVec<[Block; 2]> = exits.map(|&exit| target(function, exit)).collect();
        let first_phi = function.value_count();
        let phis: SmallVec<[Value; 2]> = exits.iter().map(|&exit| exit_phi(function, exit, value)).collect();
        let mut is_started = false;
        for &(_, user, index) in group {
            let block = use_block(function, user, index);
            let operand = match exits.iter().position(|&exit| nest.dominators.dominates(exit, block)) {
                Some(position) => phis[position],
                None => {
                    let ssa = ssa.get_or_insert_with(|| Ssa::new(function, &nest.dominators));
                    if !std::mem::replace(&mut is_started, true) {
                        ssa.start(function, function.ty(value), home, exits.iter().copied().zip(phis.iter().copied()));
                    }
                    ssa.on_exit(function, block)
                }
            };
            function.set_operand(user, index, operand);
        }
        if let Some(ssa) = &mut ssa {
            ssa.finish(function);
        }
        for phi in phis {
            if function.use_count(phi) == 0 {
                function.remove(phi);
            }
        }
        definitions.extend(function.phis_since(first_phi).map(|phi| (value, function.block_of(phi), phi)));
    }
    function.follow_copies(&definitions);
    !uses.is_empty()
}

fn exit_phi(function: &mut Function, exit: Block, value: Value) -> Value {
    let phi = function.add_phi(exit, function.ty(value));
    function.set_operand(phi, 0, value);
    phi
}

fn closed_around(nest: &Nest, block: Block) -> Option<&Outline> {
    nest.outline(nest.loops.innermost(block)?).filter(|outline| outline.is_closed)
}

/// Each value of a closed loop with a user and an operand position outside that loop.
fn outside_uses(function: &Function, nest: &Nest) -> Vec<(Value, Value, usize)> {
    let mut uses = Vec::new();
    let mut owners: IdVec<Value, Loop> = IdVec::default();
    for outline in nest.outlines().filter(|outline| outline.is_closed && leaks(function, nest, outline)) {
        owners.resize(function.value_count(), Loop::NONE);
        nest.instructions(function, outline.of).for_each(|value| owners[value] = outline.of);
    }
    for user in
        if owners.is_empty() { Vec::new() } else { function.possible_users(|value| owners[value] != Loop::NONE) }
    {
        for (index, operand) in function.operands(user).enumerate() {
            if owners[operand].some().is_some_and(|of| !nest.loops.contains(of, use_block(function, user, index))) {
                uses.push((operand, user, index));
            }
        }
    }
    uses
}

/// Whether the loop's values have more uses than it and the phis of its exits account for.
fn leaks(function: &Function, nest: &Nest, outline: &Outline) -> bool {
    let own = nest.instructions(function, outline.of);
    let exit_phis = outline.exits.iter().flat_map(|&exit| function.phis(target(function, exit)));
    let operands = own.clone().chain(exit_phis).flat_map(|user| function.operands(user));
    operands.filter(|&operand| nest.defines(function, outline.of, operand)).count()
        != own.map(|value| function.use_count(value) as usize).sum()
}
