//! Strength reduction: chooses a loop's counters afresh, so that its addresses, values and tests cost least.
//!
//! ```text
//! for (int i = 0; i < n; i++) a[i] = b[3 * i];   =>   for (k = -n, p = b; k != 0; k++, p += 3) (a + n)[k] = *p;
//! ```
//!
//! Whatever is affine in the loop is thrown away, and each use of it is rebuilt from one of a few new counters. That also
//! widens narrow counters and merges equal ones. `uses` finds what is needed, `choice` finds the cheapest counters, and
//! `rewrite` builds them. A loop that would not gain stays as it is.
//!
//! Inner loops go first, since what they put before themselves becomes a use in the loop around.

mod choice;
mod counters;
mod rewrite;
mod uses;

use hardie_ir::Function;

use crate::analysis::evolution::{Evolution, Expander};
use crate::analysis::nest::target;
use crate::unit::Unit;

/// Costs. An instruction in every iteration; a register throughout the loop, and what it costs more if there is none to
/// spare; an instruction before the loop; an address that has an index.
const INSTRUCTION: u32 = 8;
const REGISTER: u32 = 2;
const SPILL: u32 = 5;
const SETUP: u32 = 1;
const INDEXED: u32 = 1;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let Some((nest, mut changed)) = super::canonical::prepare(function, unit) else { return false };
    let (evolution, mut finder) = (&mut Evolution::new(&nest), uses::Finder::default());
    // A counter serves uses that do not share its operands, and must not pass their poison on.
    let expander = &mut Expander::freezing();
    let mut recounts = Vec::new();
    for outline in nest.outlines().rev() {
        if !super::is_cold(function, &nest, outline)
            && let Some(needs) = finder.find(function, &unit.module.target, evolution, outline)
            && let Some(choice) = choice::choose(function, &unit.module.target, evolution, outline, &needs)
        {
            let old = counters::find(function, outline);
            rewrite::apply(function, evolution, expander, outline, &needs, &choice);
            counters::pair(function, outline, old, &mut recounts);
            changed = true;
        }
    }
    function.recount(recounts);
    // This is the last pass that wants loops closed.
    for &exit in nest.outlines().filter(|outline| outline.is_closed).flat_map(|outline| &outline.exits) {
        for phi in function.phis(target(function, exit)).collect::<smallvec::SmallVec<[_; 4]>>() {
            function.replace(phi, function.operand(phi, 0));
            changed = true;
        }
    }
    changed
}
