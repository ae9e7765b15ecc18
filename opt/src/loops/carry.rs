//! Keeps in a register what one iteration stores and the next one loads.
//!
//! ```text
//! for (i = 1; i < n; i++) a[i] += a[i - 1];   =>   for (i = 1, t = a[0]; i < n; i++) t = a[i] += t;
//! ```
//!
//! That takes the way through memory out of the chain from one iteration to the next, which is what bounds such a loop.

use hardie_ir::{Builder, Flags, Function, Opcode, Value};
use smallvec::SmallVec;

use crate::analysis::alias::{Aliases, Place, is_write};
use crate::analysis::evolution::{Affine, Evolution, Expander};
use crate::analysis::nest::Outline;
use crate::unit::Unit;

/// The most writes in a loop that is looked at, and the most values that it then carries.
const MAX_WRITES: usize = 8;
const MAX_CARRIED: usize = 4;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let Some((nest, _)) = super::canonical::prepare(function, unit) else { return false };
    let (evolution, expander, mut aliases) = (&mut Evolution::new(&nest), &mut Expander::default(), None);
    let mut changed = false;
    for outline in nest.outlines().filter(|outline| outline.is_innermost) {
        let writes: SmallVec<[Value; 8]> = nest
            .instructions(function, outline.of)
            .filter(|&value| is_write(function, value))
            .take(MAX_WRITES + 1)
            .collect();
        let is_store =
            |&write: &Value| function.opcode(write) == Opcode::Store && function.stored(write).is_plain_access();
        if writes.is_empty()
            || writes.len() > MAX_WRITES
            || !writes.iter().all(is_store)
            || !nest.runs_through(function, outline.of)
        {
            continue;
        }
        let mut left = MAX_CARRIED;
        for load in sure_loads(function, evolution, outline) {
            if let Some((store, address)) = find_source(function, evolution, outline, load, &writes)
                && let aliases =
                    aliases.get_or_insert_with(|| Aliases::new(function, unit)).in_loop(&nest.loops, outline.of)
                && writes
                    .iter()
                    .all(|&other| other == store || spares(function, unit, evolution, &aliases, outline, load, other))
                && left > 0
            {
                unit.remark(function, load, || "a load takes what the iteration before has stored");
                expander.location = function.location(load);
                let first = expander.expand(function, evolution, address.start, outline.preheader);
                carry(function, outline, load, store, first);
                (left, changed) = (left - 1, true);
            }
        }
    }
    changed
}

/// The loads that run in every iteration, before any exit.
fn sure_loads(function: &Function, evolution: &Evolution, outline: &Outline) -> SmallVec<[Value; 8]> {
    let nest = evolution.nest;
    let sure = nest.own_blocks(outline.of).filter(|&block| {
        nest.always_passes(outline, block)
            && outline.exits.iter().all(|exit| nest.dominators.dominates(block, exit.block))
    });
    sure.flat_map(|block| function.body(block)).filter(|&value| function.opcode(value) == Opcode::Load).collect()
}

/// The store whose value `load` reads one iteration later, and the load's address.
fn find_source(
    function: &Function,
    evolution: &mut Evolution,
    outline: &Outline,
    load: Value,
    stores: &[Value],
) -> Option<(Value, Affine)> {
    let ty = function.ty(load);
    stores.iter().filter(|&&store| ty.is_scalar() && function.ty(function.operand(store, 1)) == ty).find_map(|&store| {
        let to = evolution.affine_of(function, function.operand(store, 0), outline.of)?;
        let step = to.step.as_signed().filter(|step| step.unsigned_abs() >= ty.bits().div_ceil(8).into())?;
        let from = evolution.affine_of(function, function.operand(load, 0), outline.of)?;
        let is_source = from.step == to.step && from.start.distance_to(to.start) == Some(step);
        (is_source && evolution.nest.always_passes(outline, function.block_of(store))).then_some((store, from))
    })
}

/// Whether `store` misses what `load` reads, both in that iteration and in the one before.
fn spares(
    function: &Function,
    unit: &Unit,
    evolution: &mut Evolution,
    aliases: &Aliases,
    outline: &Outline,
    load: Value,
    store: Value,
) -> bool {
    let [read, written] =
        [load, store].map(|access| evolution.affine_of(function, function.operand(access, 0), outline.of));
    if let (Some(read), Some(written)) = (read, written)
        && let Some(distance) = read.start.distance_to(written.start).filter(|_| read.step == written.step)
    {
        let [read_size, written_size] = [load, store].map(|access| Place::of_access(function, unit, access).size);
        let misses = |distance: i64| distance.unsigned_abs() >= if distance >= 0 { read_size } else { written_size };
        return misses(distance) && misses(distance.wrapping_sub(read.step.offset()));
    }
    let [read, written] = [load, store].map(|access| Place::around_access(function, unit, access));
    !aliases.may_overlap(function, &read, &written)
}

fn carry(function: &mut Function, outline: &Outline, load: Value, store: Value, first_address: Value) {
    let (ty, align, entry) = (function.ty(load), function.stored(load).align(), outline.entry_position(function));
    let mut builder = Builder::new(function, outline.preheader);
    builder.location = builder.location(load);
    let first = builder.load(ty, first_address, align);
    function.set_flags(first, function.flags(load) & Flags::BYTEWISE);
    let phi = function.add_phi(outline.header, ty);
    function.set_operand(phi, entry, first);
    function.set_operand(phi, 1 - entry, function.operand(store, 1));
    function.replace(load, phi);
}
