//! Decides which bodies are loaded and when each pass runs on them.
//!
//! Whatever a task reads was finished before it on every schedule, and results are gathered in module order. So the
//! output and the reported error do not depend on the number of threads.

mod batch;
mod graph;
mod halves;
mod instrumented;
mod lone;
mod phases;
mod program;
mod queue;
mod reach;
mod runner;
mod stream;
mod usage;

use std::time::Duration;

use hardie_ir::{Attributes, Bodies, Error, Function, Global, GlobalKind, IdVec, Module};

use crate::coroutine::Coroutines;
use crate::counters::Counters;
use crate::custom::Prepared;
use crate::{Level, Options, in_function};
pub(crate) use halves::inlined;
pub(crate) use queue::lock;
use queue::{Submit, Task};
use runner::Runner;

/// The result of [`optimize`].
pub struct Optimized<T> {
    /// What must be emitted, or declared if it has no definition or is `available_externally`.
    pub live: IdVec<Global, bool>,
    /// What `finish` gave for each live function that this module defines, in module order.
    pub functions: Vec<(Global, T)>,
    /// With `time_passes`, the time of `load` and of each pass that ran, summed over all threads.
    pub times: Vec<(&'static str, Duration)>,
    /// What `print_after` and `remarks` printed, in module order. Under bisection, also a comment for each pass that ran.
    pub printed: String,
}

/// What has become of each function of a batch.
pub type Outcomes<T> = Vec<(Global, Result<T, Error>)>;

/// Turns optimized bodies into whatever the caller wants, and gives those that failed.
type Finish<'a> = &'a (dyn Fn(&Module, Vec<(Global, Function)>) -> Vec<(Global, Error)> + Sync);

/// Optimizes `module` on the current rayon pool, and calls `finish` for each function that must be emitted.
///
/// A local function may get another signature, and one that equals another may be finished and then become its alias.
/// The body that `finish` gets is swept, and has no unreachable blocks. Of several errors, those of loading come first
/// when optimizing, and then the one whose function is first in the module.
pub fn optimize<T: Send>(
    module: &mut Module,
    bodies: &dyn Bodies,
    options: &Options,
    finish: impl Fn(&Module, Global, Function) -> Result<T, Error> + Sync,
) -> Result<Optimized<T>, Error> {
    optimize_in_batches(module, bodies, options, one_by_one(finish))
}

/// Like [`optimize`], where `finish` gets several small functions at once, and gives a result for each.
pub fn optimize_in_batches<T: Send>(
    module: &mut Module,
    bodies: &dyn Bodies,
    options: &Options,
    finish: impl Fn(&Module, Vec<(Global, Function)>) -> Outcomes<T> + Sync,
) -> Result<Optimized<T>, Error> {
    gather(module, finish, |module, sink| match options.instrument.is_empty() {
        true => with_lowered(module, bodies, |module, bodies| compile(module, bodies, options, sink)),
        false => instrumented::run(module, bodies, options, sink),
    })
}

fn one_by_one<T>(
    finish: impl Fn(&Module, Global, Function) -> Result<T, Error>,
) -> impl Fn(&Module, Vec<(Global, Function)>) -> Outcomes<T> {
    move |module, batch| {
        let one =
            |(global, function)| (global, in_function(&module.globals[global], || finish(module, global, function)));
        batch.into_iter().map(one).collect()
    }
}

/// Gives `work` a sink that calls `finish`, and puts the results in module order.
fn gather<T: Send>(
    module: &mut Module,
    finish: impl Fn(&Module, Vec<(Global, Function)>) -> Outcomes<T> + Sync,
    work: impl FnOnce(&mut Module, Finish) -> Result<Optimized<()>, Error>,
) -> Result<Optimized<T>, Error> {
    let functions = std::sync::Mutex::new(Vec::new());
    let keep = |module: &Module, batch| {
        let (results, mut functions) = (finish(module, batch), queue::lock(&functions));
        let failed = |(global, result): (_, Result<_, _>)| {
            result.map(|done| functions.push((global, done))).err().map(|error| (global, error))
        };
        results.into_iter().filter_map(failed).collect()
    };
    let Optimized { live, times, printed, .. } = work(module, &keep)?;
    let mut functions = std::mem::take(&mut *queue::lock(&functions));
    functions.retain(|&(global, _)| has_body(module, global));
    functions.sort_unstable_by_key(|&(global, _)| global);
    Ok(Optimized { live, functions, times, printed })
}

/// Calls `work` with bodies in which counters are lowered and coroutines are split.
pub(crate) fn with_lowered<T>(
    module: &mut Module,
    bodies: &dyn Bodies,
    work: impl FnOnce(&mut Module, &dyn Bodies) -> Result<T, Error>,
) -> Result<T, Error> {
    let counters = Counters::declare(module, bodies)?;
    let bodies = counters.as_ref().map_or(bodies, |counting| counting);
    let coroutines = Coroutines::declare(module, bodies);
    work(module, coroutines.as_ref().map_or(bodies, |split| split))
}

/// Runs the passes. The functions go to `finish`, and are not in the result.
fn compile(
    module: &mut Module,
    bodies: &dyn Bodies,
    options: &Options,
    finish: Finish,
) -> Result<Optimized<()>, Error> {
    let custom = prepare_custom(module, bodies, options)?;
    compile_part(module, bodies, options, &custom, Part::Whole, finish)
}

fn prepare_custom(module: &mut Module, bodies: &dyn Bodies, options: &Options) -> Result<Vec<Prepared>, Error> {
    options.custom.iter().map(|pass| pass.prepare(module, bodies)).collect()
}

/// How much of the pipeline to run. Instrumentation may come between its halves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Whole,
    /// Up to and including inlining.
    Early,
    /// The rest, on the bodies that the early part has left.
    Late,
}

fn compile_part(
    module: &mut Module,
    bodies: &dyn Bodies,
    options: &Options,
    custom: &[Prepared],
    part: Part,
    finish: Finish,
) -> Result<Optimized<()>, Error> {
    let runner = Runner::new(module, bodies, options, custom, part, finish);
    let live = run(module, &runner)?;
    let (times, printed) = runner.into_reports();
    Ok(Optimized { live, functions: Vec::new(), times, printed })
}

fn run(module: &mut Module, runner: &Runner) -> Result<IdVec<Global, bool>, Error> {
    if runner.options.verify_each && runner.part != Part::Late {
        let defined = module.globals.ids().filter(|&global| has_body(module, global));
        let load = |tasks: &[Task], _: Submit| tasks.iter().for_each(|task| drop(runner.load(module, task.global)));
        queue::run(runner.options, |submit| defined.for_each(|global| submit(runner.loading(global))), load);
        runner.first_error()?;
    }
    let live = if streams(runner.options) { stream::run(module, runner) } else { phases::run(module, runner)? };
    runner.first_error().map(|()| live)
}

/// Whether each body goes straight to code generation.
fn streams(options: &Options) -> bool {
    options.passes.as_ref().map_or(options.level == Level::O0, Vec::is_empty)
}

fn has_body(module: &Module, global: Global) -> bool {
    module.globals[global].function().is_some_and(|function| function.defined)
}

fn is_always_inline(module: &Module, global: Global) -> bool {
    module.signature(global).is_some_and(|signature| signature.attributes.contains(Attributes::ALWAYS_INLINE))
}

/// Gives the first personality among `donors` to every function without one, so that any of them can take in a callee's
/// landing pads while the module is shared. A personality does nothing in a function without landing pads.
fn share_personality(module: &mut Module, donors: impl Fn(&Module, Global) -> bool) {
    let mut donors = module.globals.ids().filter(|&global| donors(module, global));
    let Some(shared) = donors.find_map(|global| module.globals[global].function()?.personality) else { return };
    for data in module.globals.iter_mut() {
        if let GlobalKind::Function(function) = &mut data.kind
            && function.defined
        {
            function.personality.get_or_insert(shared);
        }
    }
}
