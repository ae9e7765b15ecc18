//! Unrolls loops: completely where the count is a small constant, and several times over where the body is tiny.
//!
//! Complete unrolling comes early, since it turns indexed slots and tables into single values. It is judged by what is
//! left once the counters are constants. Partial unrolling comes after the vectorizer, and puts a loop of several
//! bodies before the old one, which then runs the last few iterations.

use hardie_ir::{Builder, Function, IntPredicate, Node, Opcode, Type, Value};
use smallvec::SmallVec;

use super::copy::{self, Copier};
use super::peel::{Operands, Peeler};
use crate::analysis::evolution::{Evolution, Expander};
use crate::analysis::nest::{Nest, Outline};
use crate::analysis::touches::root_of;
use crate::edit::{add_edge_with, redirect_with, set_incoming};
use crate::unit::Unit;

/// The most iterations, and the most instructions before and after folding, of a loop that is unrolled completely.
const MAX_ITERATIONS: u64 = 64;
const MAX_COPIED: usize = 1200;
const MAX_FOLDED: usize = 128;
/// A loop this long is left for the vectorizer at first, unless it reads tables or slots.
const VECTOR_ITERATIONS: usize = 16;
/// How many instructions one run may add to a function.
const BUDGET: usize = 4000;
/// The bodies in a loop that is unrolled partly, the most instructions in each, and the most work to find its count.
const FACTOR: usize = 4;
const MAX_WORK: usize = 6;
const MAX_COUNT_COST: u32 = 8;
/// The most blocks in the function, or in the loop around, for partial unrolling.
const MAX_KERNEL_BLOCKS: usize = 16;
/// A loop that is known to be shorter is not unrolled partly.
const MIN_PARTIAL_ITERATIONS: u64 = 64;

enum Plan {
    /// The number of rounds, and for each exit in how many iterations it is surely not taken.
    Complete(u64, SmallVec<[u64; 2]>),
    /// The count.
    Partial(Value),
}

pub fn run_early(function: &mut Function, unit: &mut Unit) -> bool {
    run(function, unit, false)
}

pub fn run_late(function: &mut Function, unit: &mut Unit) -> bool {
    run(function, unit, true)
}

fn run(function: &mut Function, unit: &mut Unit, is_late: bool) -> bool {
    let Some((nest, _)) = super::canonical::prepare(function, unit) else { return false };
    let (evolution, expander) = (&mut Evolution::new(&nest), &mut Expander::default());
    let (mut plans, mut budget) = (Vec::new(), BUDGET);
    for outline in nest.outlines().filter(|outline| outline.is_closed) {
        let (may_be_short, may_be_hot) =
            (may_be_short(function, outline), is_late && may_be_hot(function, &nest, outline));
        if !(may_be_short || may_be_hot) || !super::has_counter(function, evolution, outline) {
            continue;
        }
        let Some(size) = copy::size(function, unit, &nest, outline) else { continue };
        let plan = may_be_short.then(|| plan_complete(function, unit, evolution, outline, size, is_late)).flatten();
        let plan =
            plan.or_else(|| may_be_hot.then(|| plan_partial(function, unit, evolution, expander, outline, size))?);
        let copies = match plan {
            Some(Plan::Complete(rounds, _)) => rounds as usize,
            Some(Plan::Partial(_)) => FACTOR,
            None => continue,
        };
        if let Some(left) = budget.checked_sub(copies * size) {
            budget = left;
            plans.extend(plan.map(|plan| (outline, plan)));
        }
    }
    let mut copier = Copier::default();
    for (outline, plan) in &plans {
        let about = function.terminator(outline.latch);
        match *plan {
            Plan::Complete(rounds, ref passes) => {
                unit.remark(function, about, || format!("a loop of {} iterations unrolled", rounds + 1));
                unroll_completely(function, &nest, outline, &mut copier, rounds, passes);
            }
            Plan::Partial(count) => {
                unit.remark(function, about, || format!("a loop unrolled {FACTOR} times"));
                unroll_partly(function, &nest, outline, &mut copier, count);
            }
        }
    }
    if !plans.is_empty() {
        copier.finish(function, unit);
    }
    !plans.is_empty()
}

/// A constant count needs a constant start and bound, or a pointer that walks to a fixed distance.
fn may_be_short(function: &Function, outline: &Outline) -> bool {
    let starts_fixed = function.phis(outline.header).any(|phi| {
        let start = function.opcode(root_of(function, outline.initial(function, phi)));
        start.is_constant() || start == Opcode::Slot
    });
    outline.exits.iter().any(|exit| {
        let test = function.operand(function.terminator(exit.block), 0);
        let side = |index| function.opcode(function.operand(test, index));
        match function.opcode(test) {
            Opcode::ICmp if matches!(side(1), Opcode::Offset | Opcode::Add) => true,
            Opcode::ICmp => starts_fixed && (side(0).is_constant() || side(1).is_constant()),
            _ => starts_fixed,
        }
    })
}

/// Most loops in a large function run a few times. One in a nest, or with little around it, is there to do the work.
fn may_be_hot(function: &Function, nest: &Nest, outline: &Outline) -> bool {
    outline.header == outline.latch
        && (nest.loops.order().len() <= MAX_KERNEL_BLOCKS
            || nest.loops.parent(outline.of).is_some_and(|parent| nest.loops.blocks(parent).len() <= MAX_KERNEL_BLOCKS))
        && function.opcode(function.terminator(outline.latch)) == Opcode::Branch
}

fn plan_complete(
    function: &Function,
    unit: &Unit,
    evolution: &mut Evolution,
    outline: &Outline,
    size: usize,
    is_late: bool,
) -> Option<Plan> {
    let rounds = Some(evolution.max_backedges(function, outline.of)).filter(|&rounds| rounds < MAX_ITERATIONS)?;
    let counts: SmallVec<[Option<u64>; 2]> = (0..outline.exits.len())
        .map(|position| evolution.exit_count(function, outline.of, position)?.as_bits())
        .collect();
    let iterations = rounds as usize + 1;
    if rounds > 0 {
        if !counts.contains(&Some(rounds)) || size * iterations > MAX_COPIED {
            return None;
        }
        let (folded, freed) = folding(function, unit, evolution, outline);
        let is_modest =
            unit.favors_size() || !evolution.nest.runs_through(function, outline.of) || outline.exits.len() > 1;
        let limit = match () {
            _ if unit.favors_size() || super::is_cold(function, evolution.nest, outline) => size,
            _ if is_modest => size.max(MAX_FOLDED / 2),
            _ => MAX_FOLDED,
        };
        let may_vectorize = !is_late && !is_modest && freed == 0 && iterations >= VECTOR_ITERATIONS;
        if size.saturating_sub(folded + 2 * freed) * iterations > limit || may_vectorize {
            return None;
        }
    }
    Some(Plan::Complete(rounds, counts.iter().map(|count| count.unwrap_or(0)).collect()))
}

/// How many of a loop's instructions fold once its counters are constants, and how many accesses then need no memory.
fn folding(function: &Function, unit: &Unit, evolution: &mut Evolution, outline: &Outline) -> (usize, usize) {
    let (mut known, mut folded, mut freed) = (SmallVec::<[Value; 16]>::new(), 0, 0);
    for value in evolution.nest.instructions(function, outline.of) {
        let opcode = function.opcode(value);
        let is_known = |operand| function.opcode(operand).is_constant() || known.contains(&operand);
        let mut steady =
            |value| evolution.affine_of(function, value, outline.of).filter(|affine| affine.step.as_bits().is_some());
        match opcode {
            Opcode::Phi if steady(value).is_some_and(|affine| affine.start.as_bits().is_some()) => known.push(value),
            Opcode::Phi | Opcode::Jump | Opcode::Offset => {}
            Opcode::Index => folded += usize::from(steady(value).is_some()),
            Opcode::Load | Opcode::Store => {
                let Some(address) = steady(function.operand(value, 0)).filter(|address| address.step.offset() != 0)
                else {
                    continue;
                };
                let base = address.start.without_offset();
                let is_slot = evolution.as_value(base).is_some_and(|base| function.opcode(base) == Opcode::Slot);
                let is_table = evolution
                    .as_global(base)
                    .and_then(|global| unit.module.globals[global].variable())
                    .is_some_and(|table| table.constant);
                known.extend((is_table && opcode == Opcode::Load).then_some(value));
                freed += usize::from(is_slot || is_table);
            }
            _ if (opcode.is_pure() || opcode.is_terminator()) && function.operands(value).all(is_known) => {
                known.push(value);
                folded += usize::from(opcode != Opcode::Trunc);
            }
            _ => {}
        }
    }
    (folded, freed)
}

fn plan_partial(
    function: &mut Function,
    unit: &Unit,
    evolution: &mut Evolution,
    expander: &mut Expander,
    outline: &Outline,
    size: usize,
) -> Option<Plan> {
    let nest = evolution.nest;
    let is_slow = |value| {
        function.ty(value).is_vector()
            || (function.opcode(value).is_pure() && !function.opcode(value).is_speculatable())
    };
    if unit.favors_size()
        || !nest.runs_through(function, outline.of)
        || function.instructions(outline.header).any(is_slow)
        || super::is_cold(function, nest, outline)
        || super::is_brief(function, outline)
    {
        return None;
    }
    // The test, the branch and the step are not repeated, and addresses cost nothing.
    let is_address = |&value: &Value| matches!(function.opcode(value), Opcode::Index | Opcode::SExt | Opcode::ZExt);
    let work = size.saturating_sub(3 + function.body(outline.header).filter(is_address).count());
    // Where each iteration waits for the one before, there is time to spare for the test.
    let is_chain = |phi| {
        let next = outline.next(function, phi);
        let is_quick = matches!(
            function.opcode(next),
            Opcode::Add | Opcode::Sub | Opcode::Offset | Opcode::Index | Opcode::And | Opcode::Or | Opcode::Xor
        );
        !is_quick || function.operands(next).all(|operand| operand != phi)
    };
    if work > MAX_WORK || function.phis(outline.header).any(is_chain) {
        return None;
    }
    let count = evolution.backedges(function, outline.of).filter(|&count| evolution.cost(count) <= MAX_COUNT_COST)?;
    if evolution.max_backedges(function, outline.of) < MIN_PARTIAL_ITERATIONS {
        return None;
    }
    expander.location = function.location(function.terminator(outline.latch));
    Some(Plan::Partial(expander.expand(function, evolution, count, outline.preheader)))
}

fn unroll_completely(
    function: &mut Function,
    nest: &Nest,
    outline: &Outline,
    copier: &mut Copier,
    rounds: u64,
    passes: &[u64],
) {
    let (peeler, mut thread) = Peeler::new(function, nest, outline);
    for iteration in 0..rounds {
        let passed = outline.exits.iter().zip(passes).filter(|&(_, &passes)| iteration < passes);
        thread = peeler.peel(function, copier, &thread, &passed.map(|(&exit, _)| exit).collect::<SmallVec<[_; 2]>>());
    }
    redirect_with(function, thread.edge, outline.header, &thread.operands);
    let nowhere = function.add_block();
    Builder::new(function, nowhere).unreachable();
    function.redirect_edge(peeler.backedge.block, peeler.backedge.index as usize, nowhere);
    super::never_take(function, peeler.backedge);
}

/// For a loop of one block.
fn unroll_partly(function: &mut Function, nest: &Nest, outline: &Outline, copier: &mut Copier, count: Value) {
    let location = function.location(function.terminator(outline.latch));
    let (peeler, entry) = Peeler::new(function, nest, outline);
    let rest = function.split_edge(outline.preheader, 0);
    let mut thread = peeler.peel(function, copier, &entry, &outline.exits);
    let header = copier.block(outline.header);
    for _ in 1..FACTOR {
        thread = peeler.peel(function, copier, &thread, &outline.exits);
    }
    // The old loop goes on from where the new one stops, or else from the start.
    let latch = thread.edge.block;
    function.remove_terminator(latch);
    let phis: Operands = function.phis(outline.header).collect();
    let resumed: Operands = phis.iter().map(|&phi| function.add_phi(rest, function.ty(phi))).collect();
    set_incoming(function, outline.header, function.successors(rest)[0].index as usize, resumed);
    let mut builder = Builder::new(function, outline.preheader);
    builder.location = location;
    let rounds = builder.apply_int(Opcode::LShr, count, FACTOR.ilog2().into());
    let is_long = builder.icmp_int(IntPredicate::Ugt, count, FACTOR as i64 - 1);
    let left = builder.add_phi(header, Type::I64);
    builder.set_operand(left, 0, rounds);
    builder.block = latch;
    let fewer = builder.apply_int(Opcode::Add, left, -1);
    let goes_on = builder.icmp_int(IntPredicate::Ne, fewer, 0);
    builder.terminate(Node::new(Opcode::Branch, &[goes_on]), Type::VOID, &[]);
    add_edge_with(function, latch, header, 0, thread.operands.iter().copied().chain([fewer]));
    add_edge_with(function, latch, rest, 0, thread.operands);
    function.set_node(function.terminator(outline.preheader), Node::new(Opcode::Branch, &[is_long]));
    add_edge_with(function, outline.preheader, rest, 0, entry.operands);
}
