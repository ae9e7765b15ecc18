//! The optimized build.
//!
//! 1. Outward from the roots, in parallel: load and clean each body.
//! 2. Serially: [whole-module facts](super::graph).
//! 3. Callees first, in parallel: inline, simplify, and publish a summary.
//! 4. Late passes and code generation.
//!
//! No barrier parts the last two. A function enters phase 4 once it has left phase 3 and is known to be live, which it
//! is when a root or a finished function names it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use hardie_ir::{Error, Function, Global, IdVec, Module};
use rayon::prelude::*;

use super::graph::{self, Usage, Vertex};
use super::queue::{self, Submit, lock};
use super::reach::{Reach, roots};
use super::runner::{Chore, Runner};
use super::share_personality;
use crate::in_function;
use crate::inline::Inlinable;
use crate::passes::{EARLY, LATE, MAIN, Step};
use crate::summary::{Summary, infer_signature};
use crate::unit::{Summaries, Unit};

/// Returns the live globals.
pub fn run(module: &mut Module, runner: &Runner) -> Result<IdVec<Global, bool>, Error> {
    let listed: Option<Vec<Step>> =
        runner.options.passes.as_ref().map(|list| list.iter().copied().map(Step::Run).collect());
    let (early, main, late) = listed.as_deref().map_or((EARLY, MAIN, LATE), |listed| (&[], listed, &[]));
    let (bodies, usages) = load_and_clean(module, runner, early);
    runner.first_error()?;
    let graph = graph::analyze(module, &usages);
    share_personality(module, |_, global| !graph[global].after.is_empty());
    let states = bodies.into_iter().zip(graph).map(State::new).collect();
    let schedule = Schedule { module, runner, main, late, states, reach: Reach::new(module, false) };
    queue::run(runner.options, |submit| schedule.start(submit), |task, submit| schedule.work(task, submit));
    let Schedule { mut states, reach, .. } = schedule;
    if !runner.options.single_thread {
        std::mem::take(&mut *states).into_par_iter().for_each(drop);
    }
    Ok(reach.into_set())
}

fn load_and_clean(
    module: &Module,
    runner: &Runner,
    steps: &[Step],
) -> (Vec<Option<Function>>, IdVec<Global, Option<Usage>>) {
    let reach = Reach::new(module, true);
    let results: IdVec<Global, OnceLock<(Function, Usage)>> = module.globals.ids().map(|_| OnceLock::new()).collect();
    let task = |global| (runner.bodies.size(global), global);
    queue::run(
        runner.options,
        |submit| reach.mark(roots(module), |global| submit(task(global))),
        |(_, global), submit| {
            let Some(mut function) = runner.load(module, global) else { return };
            in_function(&module.globals[global].name, || {
                let mut unit = runner.unit(module, global);
                runner.run(steps, &mut function, &mut unit);
                runner.compact(&mut function, &mut unit);
                let usage = runner.chore(Chore::Summarize, || Usage::new(&function, &unit));
                reach.mark(usage.references.clone(), |global| submit(task(global)));
                results[global].get_or_init(|| (function, usage));
            });
        },
    );
    let (bodies, usages): (_, Vec<_>) = results.into_iter().map(|result| result.into_inner().unzip()).unzip();
    (bodies, usages.into())
}

struct State {
    vertex: Vertex,
    /// Between tasks, the body is here, unless the summary has it.
    body: Mutex<Option<Box<Function>>>,
    summary: OnceLock<Box<Summary>>,
    size: AtomicUsize,
    /// How many callees phase 3 still waits for.
    unfinished_callees: AtomicUsize,
    /// How many of the two conditions for phase 4 are unmet.
    unmet: AtomicUsize,
}

impl State {
    fn new((body, vertex): (Option<Function>, Vertex)) -> Self {
        let (body, unfinished_callees) = (Mutex::new(body.map(Box::new)), vertex.before.len().into());
        Self { vertex, body, summary: OnceLock::new(), size: 0.into(), unfinished_callees, unmet: 2.into() }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Task {
    urgency: u64,
    global: Global,
    is_late: bool,
}

struct Schedule<'a> {
    module: &'a Module,
    runner: &'a Runner<'a>,
    main: &'a [Step],
    late: &'a [Step],
    states: IdVec<Global, State>,
    reach: Reach<'a>,
}

impl Summaries for Schedule<'_> {
    fn get(&self, global: Global, visible: bool) -> Option<&Summary> {
        visible.then(|| &**self.states[global].summary.get().expect("a visible function is finished"))
    }
}

/// Counts down, and says whether that reached zero.
fn is_last(counter: &AtomicUsize) -> bool {
    counter.fetch_sub(1, Ordering::AcqRel) == 1
}

impl Schedule<'_> {
    fn start(&self, submit: Submit<Task>) {
        self.reach.mark(roots(self.module), |global| self.meet_condition(global, submit));
        for (global, state) in self.states.entries() {
            if state.vertex.before.is_empty() && lock(&state.body).is_some() {
                submit(Task { urgency: state.vertex.urgency, global, is_late: false });
            }
        }
    }

    fn meet_condition(&self, global: Global, submit: Submit<Task>) {
        let state = &self.states[global];
        if is_last(&state.unmet) {
            submit(Task { urgency: state.size.load(Ordering::Relaxed) as u64, global, is_late: true });
        }
    }

    fn work(&self, Task { global, is_late, .. }: Task, submit: Submit<Task>) {
        let vertex = &self.states[global].vertex;
        let unit = Unit {
            recursive: vertex.recursive,
            visible: vertex.before.clone(),
            summaries: Some(self),
            ..self.runner.unit(self.module, global)
        };
        let phase = if is_late { Self::finish } else { Self::optimize };
        in_function(&self.module.globals[global].name, || phase(self, unit, submit));
    }

    fn optimize(&self, mut unit: Unit, submit: Submit<Task>) {
        let state = &self.states[unit.global];
        let mut function = *lock(&state.body).take().expect("a function is optimized once");
        if self.runner.run(self.main, &mut function, &mut unit) {
            self.runner.compact(&mut function, &mut unit);
        }
        state.size.store(function.value_count(), Ordering::Relaxed);
        let unshared = match state.vertex.after.is_empty() {
            true => Some(Box::new(function)),
            false => self.runner.chore(Chore::Summarize, || self.publish(function, &unit)),
        };
        *lock(&state.body) = unshared;
        for &caller in &state.vertex.after {
            if is_last(&self.states[caller].unfinished_callees) {
                submit(Task { urgency: self.states[caller].vertex.urgency, global: caller, is_late: false });
            }
        }
        self.meet_condition(unit.global, submit);
    }

    /// Publishes the summary, and gives the body back unless callers may want it.
    fn publish(&self, function: Function, unit: &Unit) -> Option<Box<Function>> {
        let state = &self.states[unit.global];
        let signature = infer_signature(&function, unit);
        let (inlinable, unshared) = match Inlinable::new(function, unit, state.vertex.only_caller) {
            Ok(inlinable) => (Some(inlinable), None),
            Err(function) => (None, Some(function)),
        };
        state.summary.get_or_init(|| Box::new(Summary { signature, inlinable }));
        unshared
    }

    fn finish(&self, mut unit: Unit, submit: Submit<Task>) {
        let state = &self.states[unit.global];
        let unshared = lock(&state.body).take().map(|body| *body);
        let shared = || Some(state.summary.get()?.inlinable.as_ref()?.body.clone());
        let mut function = unshared.or_else(shared).expect("an optimized function has a body");
        self.runner.run(self.late, &mut function, &mut unit);
        let mark = |references| self.reach.mark(references, |global| self.meet_condition(global, submit));
        self.runner.finish(self.module, unit.global, function, mark);
    }
}
