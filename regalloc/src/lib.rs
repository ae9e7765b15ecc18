//! Register allocation with regalloc2, and the work around it: frames and clean-up.
//!
//! `input` describes the function to regalloc2 from the instruction table. `rewrite` applies the answer, in a frame that
//! `frame` lays out, leaving out the moves that `mirrors` finds needless, and `tidy` improves each finished block.

mod assembly;
mod frame;
mod input;
mod mirrors;
mod registers;
mod rewrite;
mod tidy;
mod upper;

use hardie_mir::{Function, Vectors};
use regalloc2::{Algorithm, RegallocOptions};

/// How to allocate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Use the backtracking allocator, not the single-pass one.
    pub optimize: bool,
    /// Check that the input is in SSA form, and prove the allocation. This is slow.
    pub check: bool,
    /// Use only the registers that calls need, to provoke spills in tests.
    pub few_registers: bool,
}

/// The register allocator. It holds scratch memory, so keep one for each thread.
#[derive(Default)]
pub struct Allocator {
    input: input::Input,
    context: regalloc2::Ctx,
    rewriter: rewrite::Rewriter,
}

impl Allocator {
    /// Gives `function` physical registers and its frame.
    ///
    /// # Panics
    ///
    /// If the function is malformed, or the check fails.
    pub fn allocate(&mut self, function: &mut Function, options: Options) {
        self.input.describe(function);
        let environment = registers::environment(function, options);
        let algorithm = if options.optimize { Algorithm::Ion } else { Algorithm::Fastalloc };
        let settings = RegallocOptions { verbose_log: false, validate_ssa: options.check, algorithm };
        let output = regalloc2::run_with_ctx(&self.input, &environment, &settings, &mut self.context)
            .unwrap_or_else(|error| panic!("regalloc2 gave up: {error}"));
        if options.check {
            let mut checker = regalloc2::checker::Checker::new(&self.input, &environment);
            checker.prepare(output);
            checker.run().unwrap_or_else(|errors| panic!("the allocation is wrong: {errors:?}"));
        }
        self.rewriter.rewrite(function, &self.input, output, options.optimize);
        if function.vectors == Vectors::Ymm {
            upper::clear_upper_halves(function);
        }
    }
}
