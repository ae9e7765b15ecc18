//! Does without a loop what needs no iterating: the values that it leaves behind, and its [idioms](super::idioms). A
//! loop that then has nothing left to do goes, if it is sure to end.
//!
//! ```text
//! for (i = 0; i < n; i++) sum += i;   =>   sum += n * (n - 1) / 2;
//! ```

use hardie_ir::{Builder, Function, Node, Opcode, Predecessor, Type, Value};
use smallvec::SmallVec;

use super::idioms::Idioms;
use crate::analysis::evolution::{Evolution, Expander, Expr};
use crate::analysis::nest::{Nest, Outline, target};
use crate::analysis::values::is_removable;
use crate::edit::redirect_with;
use crate::unit::Unit;

/// The largest expression that replaces a counter which is only used after a loop that stays.
const MAX_EXIT_SIZE: u32 = 8;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let Some((nest, _)) = super::canonical::prepare(function, unit) else { return false };
    let (evolution, expander) = (&mut Evolution::new(&nest), &mut Expander::default());
    let (mut changed, mut dead, mut idioms) = (false, Vec::new(), Idioms::new(unit));
    let mut body = Vec::new();
    for outline in nest.outlines().filter(|outline| outline.is_closed) {
        let &[exit] = &outline.exits[..] else { continue };
        let has_results = function.phis(target(function, exit)).next().is_some();
        let is_idle = |function: &Function, value| {
            let opcode = function.opcode(value);
            matches!(opcode, Opcode::Jump | Opcode::Branch | Opcode::Switch | Opcode::Assume | Opcode::ScopeStart)
                || is_removable(function, unit, value)
        };
        if !has_results
            && !nest
                .instructions(function, outline.of)
                .all(|value| is_idle(function, value) || function.opcode(value) == Opcode::Store)
        {
            continue;
        }
        let count = super::has_counter(function, evolution, outline)
            .then(|| evolution.backedges(function, outline.of))
            .flatten();
        if let (Some(idioms), Some(count), true) = (&mut idioms, count, exit.block == outline.latch) {
            changed |= idioms.apply(function, evolution, expander, outline, count);
        }
        let results = results(function, evolution, outline, exit, count);
        let is_dead = (count.is_some() || unit.idle_loops_end())
            && results.iter().all(|(_, result)| result.is_some())
            && nest.instructions(function, outline.of).all(|value| is_idle(function, value));
        expander.location = function.location(function.terminator(exit.block));
        function.take_body(target(function, exit), &mut body);
        for (phi, result) in results {
            let Some(result) = result else { continue };
            let is_worthwhile = evolution.size(result) == 0
                || (evolution.size(result) <= MAX_EXIT_SIZE
                    && only_counts(function, outline, function.operand(phi, 0)));
            if is_dead || is_worthwhile {
                let value = expander.expand(function, evolution, result, target(function, exit));
                function.replace(phi, value);
                changed = true;
            }
        }
        body.iter().for_each(|&instruction| function.append(target(function, exit), instruction));
        dead.extend(is_dead.then_some((outline, exit)));
    }
    for &(outline, exit) in &dead {
        unit.remark(function, function.terminator(outline.header), || "a loop removed");
        keep_scope_starts(function, &nest, outline);
        let after = target(function, exit);
        let operands: SmallVec<[Value; 4]> = function.phis(after).map(|phi| function.operand(phi, 0)).collect();
        redirect_with(function, Predecessor { block: outline.preheader, index: 0 }, after, &operands);
    }
    if !dead.is_empty() {
        function.remove_unreachable_blocks();
        unit.tree = None;
    }
    changed || !dead.is_empty()
}

/// Accesses outside a loop that goes may be in the scopes that start in it. Two starts say that these had many instances.
fn keep_scope_starts(function: &mut Function, nest: &Nest, outline: &Outline) {
    let starts = nest.instructions(function, outline.of).filter(|&value| function.opcode(value) == Opcode::ScopeStart);
    let set = starts.fold(0, |set, start| set | function.stored(start).bits());
    for _ in (0..2).filter(|_| set != 0) {
        Builder::new(function, outline.preheader).push(Node::scope_start(set), Type::VOID);
    }
}

/// Each phi that takes a value out of the loop, with that value if it can be computed.
fn results(
    function: &Function,
    evolution: &mut Evolution,
    outline: &Outline,
    exit: Predecessor,
    count: Option<Expr>,
) -> SmallVec<[(Value, Option<Expr>); 4]> {
    let nest = evolution.nest;
    let phis = function
        .phis(target(function, exit))
        .filter(|&phi| nest.defines(function, outline.of, function.operand(phi, 0)));
    let mut last = |value| {
        let count = count.filter(|_| Evolution::describes(function.ty(value)))?;
        let expr = evolution.of(function, value);
        evolution.at_iteration(expr, outline.of, count)
    };
    phis.map(|phi| (phi, last(function.operand(phi, 0)))).collect()
}

/// Whether `value` is a counter, or its next value, that nothing in the loop uses.
fn only_counts(function: &Function, outline: &Outline, value: Value) -> bool {
    let is_own = |&phi: &Value| function.opcode(phi) == Opcode::Phi && function.block_of(phi) == outline.header;
    [value].into_iter().chain(function.operands(value).take(1)).find(is_own).is_some_and(|phi| {
        let next = outline.next(function, phi);
        (value == phi || value == next) && function.use_count(phi) + function.use_count(next) == 3
    })
}
