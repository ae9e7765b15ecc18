//! Reshapes legal IR for the selector, in ways that would only hinder the middle end.
//!
//! Each step looks at a block or a loop, and leaves it alone unless it finds its shape there.

mod branches;
mod phis;
mod recurrence;
mod scales;

use hardie_ir::Function;

/// Prepares a legal function for selection with optimization.
pub fn prepare(function: &mut Function) {
    branches::branch_on_slow_conditions(function);
    let (mut body, mut scaler) = (Vec::new(), scales::Scaler::default());
    for block in function.block_ids() {
        if function.is_terminated(block) {
            scaler.split_scales(function, block, &mut body);
            phis::reuse_tested_value(function, block);
            phis::sink_steps(function, block, &mut body);
            branches::branch_around_costly_arms(function, block);
        }
    }
}
