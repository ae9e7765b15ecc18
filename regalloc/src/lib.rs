//! Register allocation with regalloc2, and the work around it.
//!
//! `plan` decides by frequency what is spilled where. `input` describes the function to regalloc2 from the instruction
//! table, and `rewrite` applies the answer. `clean` removes moves, `check` can prove all of that right, and `frame` adds the
//! prologues and epilogues where `wrap` wants them. In unoptimized code, `local` does the work of the first three.

mod assembly;
mod check;
mod clean;
mod debug;
mod frame;
mod graph;
mod groups;
mod input;
mod local;
mod operands;
mod plan;
mod registers;
mod rewrite;
mod upper;
mod wrap;

use hardie_ir::Id;
use hardie_mir::{Function, RegSet, Slot, Span, Vectors};
use regalloc2::{Algorithm, RegallocOptions};

/// How to allocate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Plan the spills, use the backtracking allocator and not a single-pass one, and clean up.
    pub optimize: bool,
    /// Check that the input is in SSA form, and prove the allocation. This is slow.
    pub check: bool,
    /// Use only the registers that calls need, to provoke spills in tests.
    pub few_registers: bool,
}

/// The register allocator. It holds scratch memory, so keep one for each thread.
#[derive(Default)]
pub struct Allocator {
    planner: plan::Planner,
    input: input::Input,
    context: regalloc2::Ctx,
    rewriter: rewrite::Rewriter,
    local: local::LocalAllocator,
    cleaner: clean::Cleaner,
    framer: frame::Framer,
}

/// What is kept for one function from step to step. It can be used again for another.
#[derive(Default)]
pub struct Progress {
    graph: graph::Graph,
    passings: plan::Passings,
    registers: RegSet,
    /// Those that the plan has not reserved.
    left: RegSet,
    first_spill: usize,
    /// The function as it was selected, if the result is to be proved against it.
    selected: Option<Function>,
}

/// One step of allocation. It panics if the function is malformed, or the check fails.
pub type Step = fn(&mut Allocator, &mut Function, &mut Progress, Options);

impl Allocator {
    /// In this order, they give a function physical registers and its frame. Other functions may come between.
    pub const STEPS: [Step; 3] = [Self::plan, Self::assign, Self::finish];

    fn plan(&mut self, function: &mut Function, progress: &mut Progress, options: Options) {
        let Progress { graph, passings, registers, left, first_spill, selected } = progress;
        debug::note_values(function);
        *selected = options.check.then(|| function.clone());
        (*registers, *first_spill) = (registers::allocatable(function, options), function.frame.slots.len());
        graph.find_predecessors(function);
        passings.clear();
        *left = *registers;
        if options.optimize {
            graph.find_loops(function);
            *left = self.planner.plan(function, graph, *registers, passings);
        }
    }

    fn finish(&mut self, function: &mut Function, progress: &mut Progress, options: Options) {
        let (graph, registers, first_spill) = (&progress.graph, progress.registers, Slot::new(progress.first_spill));
        let context = options.optimize.then_some(clean::Context { graph, registers, first_spill });
        if let Some(context) = context {
            self.cleaner.remove_moves(function, context);
        }
        if let Some(Err(fault)) = progress.selected.take().map(|selected| check::check(&selected, function, registers))
        {
            panic!("the allocation is wrong {fault}");
        }
        self.cleaner.tidy(function, context);
        self.framer.add_frame(function, graph, options.optimize);
        if function.vectors == Vectors::Ymm {
            upper::clear_upper_halves(function);
        }
    }

    fn assign(&mut self, function: &mut Function, progress: &mut Progress, options: Options) {
        if !options.optimize && local::LocalAllocator::can_allocate(function) {
            return self.local.allocate(function, &progress.graph, progress.registers);
        }
        self.input.describe(function, &progress.graph, &progress.passings);
        let environment = registers::environment(progress.left);
        let algorithm = if options.optimize { Algorithm::Ion } else { Algorithm::Fastalloc };
        let settings = RegallocOptions { verbose_log: false, validate_ssa: options.check, algorithm };
        let output = regalloc2::run_with_ctx(&self.input, &environment, &settings, &mut self.context)
            .unwrap_or_else(|error| panic!("regalloc2 gave up: {error}"));
        if options.check {
            let mut checker = regalloc2::checker::Checker::new(&self.input, &environment);
            checker.prepare(output);
            checker.run().unwrap_or_else(|errors| panic!("the allocation is wrong: {errors:?}"));
        }
        self.rewriter.rewrite(function, &progress.passings, output);
    }
}

/// Removes the first `count` instructions, which belong to no block. A backward walk that rewrites in place leaves them.
fn drop_first(function: &mut Function, count: usize) {
    function.insts.drain(..count);
    for span in function.blocks.iter_mut().map(|data| &mut data.insts) {
        *span = Span::new(span.start as usize - count, span.end as usize - count);
    }
}
