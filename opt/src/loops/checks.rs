//! Removes the checks in a loop that its counters cannot fail.
//!
//! A compare, an overflow test or a remainder that evolution decides simply goes. Bounds checks that only lead to a trap
//! are otherwise made once, for the first and the last iteration, before the loop:
//!
//! ```text
//! for i in 0..n { if i >= len { trap }; body }   =>   if n <= len { for i in 0..n { body } } else { the old loop }
//! ```
//!
//! The old loop stays as a cold copy, so a program that does trap has done exactly what it did before.

use hardie_ir::{Block, Function, IntPredicate, Node, Opcode, Predecessor, Type, Value, mask};
use smallvec::SmallVec;

use super::copy::{self, Copier};
use crate::analysis::evolution::{Evolution, Expander, Expr, Relation};
use crate::analysis::nest::{Outline, target};
use crate::unit::Unit;

/// How many instructions of one loop are tried.
const MAX_QUESTIONS: usize = 24;
/// The largest loop that is copied to be rid of its checks, and the total for a function.
const MAX_SIZE: usize = 64;
const BUDGET: usize = 512;
/// How many blocks may lie between a check and its trap.
const MAX_TRAP_DISTANCE: usize = 4;
const LIKELY: u32 = 2000;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let Some((nest, _)) = super::canonical::prepare(function, unit) else { return false };
    let (evolution, expander) = (&mut Evolution::new(&nest), &mut Expander::default());
    let (mut changed, mut versions, mut budget) = (false, Vec::new(), if unit.favors_size() { 0 } else { BUDGET });
    for outline in nest.outlines() {
        if !super::has_counter(function, evolution, outline) {
            continue;
        }
        changed |= decide_all(function, evolution, outline);
        if outline.exits.len() > 1
            && let Some(size) = copy::size(function, unit, &nest, outline).filter(|&size| size <= MAX_SIZE.min(budget))
            && nest.runs_through(function, outline.of)
            && let Some((checks, relations)) = predict(function, evolution, outline)
        {
            budget -= size;
            expander.location = function.location(function.terminator(outline.preheader));
            versions.push((outline, checks, expander.test(function, evolution, &relations, outline.preheader)));
        }
    }
    let mut copier = Copier::default();
    for (outline, checks, is_safe) in &versions {
        unit.remark(function, function.terminator(outline.header), || {
            format!("{} checks moved before a loop", checks.len())
        });
        copier.version(function, &nest, outline, *is_safe);
        function.set_weight(outline.preheader, 0, LIKELY);
        function.set_weight(outline.preheader, 1, 1);
        checks.iter().for_each(|&check| super::never_take(function, check));
    }
    if changed || !versions.is_empty() {
        copier.finish(function, unit);
    }
    changed || !versions.is_empty()
}

fn decide_all(function: &mut Function, evolution: &mut Evolution, outline: &Outline) -> bool {
    use Opcode::*;
    let nest = evolution.nest;
    // The only test that ends a loop is true at times and false at others.
    let sole_test = match outline.exits[..] {
        [exit] => function.operands(function.terminator(exit.block)).next(),
        _ => None,
    };
    let questions = nest.own_blocks(outline.of).flat_map(|block| function.body(block)).filter(|&value| {
        matches!(
            function.opcode(value),
            ICmp | UAddOverflow | SAddOverflow | USubOverflow | SSubOverflow | URem | SDiv | SRem
        ) && Some(value) != sole_test
    });
    let mut changed = false;
    for value in questions.take(MAX_QUESTIONS).collect::<SmallVec<[Value; 8]>>() {
        let operands = [0, 1].map(|index| function.operand(value, index));
        if operands.iter().any(|&operand| super::is_near_phi(function, operand, outline.header))
            && operands.iter().all(|&operand| evolution.affine_of(function, operand, outline.of).is_some())
        {
            changed |= decide(function, evolution, value, operands);
        }
    }
    changed
}

fn decide(function: &mut Function, evolution: &mut Evolution, value: Value, operands: [Value; 2]) -> bool {
    use Opcode::*;
    let (opcode, block) = (function.opcode(value), function.block_of(value));
    let [left, right] = operands.map(|operand| evolution.of(function, operand));
    let signed = matches!(opcode, SAddOverflow | SSubOverflow | SDiv | SRem);
    let mut bounds = |side: Expr| evolution.bounds(function, side, signed, block);
    let greatest = i128::from(mask(left.ty().bits()) >> u32::from(signed));
    let fits = |least: i128, most: i128| least >= if signed { -greatest - 1 } else { 0 } && most <= greatest;
    let outcome = match opcode {
        ICmp => evolution.decide(function, value),
        UAddOverflow | SAddOverflow => {
            let (left, right) = (bounds(left), bounds(right));
            fits(left.0 + right.0, left.1 + right.1).then_some(false)
        }
        USubOverflow | SSubOverflow => {
            let (left, right) = (bounds(left), bounds(right));
            fits(left.0 - right.1, left.1 - right.0).then_some(false)
        }
        URem => {
            let is_less = evolution.proves(function, Relation { predicate: IntPredicate::Ult, left, right }, block);
            if is_less {
                function.replace(value, operands[0]);
            }
            return is_less;
        }
        _ => {
            let is_unsigned = bounds(left).0 >= 0 && bounds(right).0 >= 0;
            if is_unsigned {
                function.set_node(value, Node::new(if opcode == SDiv { UDiv } else { URem }, &operands));
            }
            return is_unsigned;
        }
    };
    let Some(outcome) = outcome else { return false };
    let truth = function.constant(Type::I1, outcome.into());
    function.replace(value, truth);
    true
}

/// Whether the program soon ends or unwinds after `block`.
fn is_trap(function: &Function, block: Block) -> bool {
    let goes_on = |&block: &Block| match function.opcode(function.terminator(block)) {
        Opcode::Jump | Opcode::Invoke => Some(function.successors(block)[0].block),
        _ => None,
    };
    std::iter::successors(Some(block), goes_on)
        .take(MAX_TRAP_DISTANCE)
        .any(|block| function.opcode(function.terminator(block)) == Opcode::Unreachable)
}

/// The checks that surely pass if the relations hold before the loop.
fn predict(
    function: &Function,
    evolution: &mut Evolution,
    outline: &Outline,
) -> Option<(Vec<Predecessor>, Vec<Relation>)> {
    let traps = |&exit: &Predecessor| is_trap(function, target(function, exit));
    if !outline.exits.iter().any(traps) {
        return None;
    }
    let mut ordinary = outline.exits.iter().enumerate().rev().filter(|(_, exit)| !traps(exit));
    let (end, count) = ordinary
        .find_map(|(position, exit)| Some((exit.block, evolution.exit_count(function, outline.of, position)?)))?;
    let (mut checks, mut relations) = (Vec::new(), Vec::new());
    for check in outline.exits.iter().copied().filter(traps) {
        let last = count.plus(-i64::from(evolution.nest.dominators.dominates(end, check.block)));
        let branch = function.terminator(check.block);
        if function.opcode(branch) == Opcode::Branch
            && let Some(own) =
                evolution.stays_until(function, function.operand(branch, 0), check.index != 0, outline.of, last)
        {
            checks.push(check);
            for relation in own {
                if !relations.contains(&relation) && !evolution.proves(function, relation, outline.preheader) {
                    relations.push(relation);
                }
            }
        }
    }
    // A check or two fewer among many branches does not pay for a copy.
    (!checks.is_empty() && 2 * checks.len() + 2 > outline.exits.len()).then_some((checks, relations))
}
