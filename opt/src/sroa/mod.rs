//! Scalar replacement of aggregates: cuts stack slots into pieces and keeps the pieces in SSA values.
//!
//! ```text
//! store 1, %slot; store 2, %slot+4; memcpy %out, %slot, 8   =>   store 1, %out; store 2, %out+4
//! ```
//!
//! A slot qualifies if every use is a plain access at a constant offset. It is cut wherever an access starts or ends, and
//! cuts travel along copies between slots, so that a whole chain of copies dissolves in one run. An access that spans
//! several pieces is assembled from them. A long stretch that is only ever copied stays in memory, as a smaller slot.
//!
//! Linear in the function and in the phis that it makes.

mod aggregates;
mod partition;
mod rewrite;
mod variables;

use hardie_ir::Function;

use crate::unit::Unit;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let context = &unit.module.context;
    let split_aggregates = aggregates::split(function, context);
    if function.slots().next().is_none() {
        return split_aggregates;
    }
    let dominators = unit.dominators(function);
    let Some(partition) = partition::Partition::new(function, context, dominators.reverse_postorder()) else {
        return split_aggregates;
    };
    rewrite::run(function, context, &dominators, partition);
    true
}
