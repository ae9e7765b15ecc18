//! The optimized build.
//!
//! 1. Outward from the roots, in parallel: load and clean each body.
//! 2. Serially: [whole-module facts](super::program) and [the order of functions](super::graph).
//! 3. Callees first, in parallel: inline, simplify, and publish a summary.
//! 4. Late passes and code generation.
//!
//! No barrier parts the last two. A function enters phase 4 once it has left phase 3 and is known to be live, which it
//! is when a root or a finished function names it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use hardie_ir::{Attributes, Error, Function, Global, GlobalKind, IdVec, Module, Signature};
use rayon::prelude::*;

use super::batch::{Member, Subset};
use super::graph::{self, Vertex};
use super::program::{self, Usages};
use super::queue::{self, Submit, Task, lock};
use super::reach::{Reach, roots};
use super::runner::{Chore, Runner};
use super::usage::Usage;
use super::{Part, lone, share_personality};
use crate::inline::{self, Inlinable};
use crate::merge::{self, Fingerprint};
use crate::passes::{EARLY, LATE, MAIN, Step};
use crate::summary::{self, Summary};
use crate::unit::{Callers, GlobalUse, Summaries, Unit};
use crate::{Pass, in_function, in_stage, reshape, tables};

/// Returns the live globals.
pub fn run(module: &mut Module, runner: &Runner) -> Result<IdVec<Global, bool>, Error> {
    let mut loaded = None;
    if let Some(global) = lone::find(module, runner) {
        let function = runner.load(module, global);
        runner.first_error()?;
        match lone::run(module, runner, global, function.expect("it loaded without an error")) {
            Ok(live) => return Ok(live),
            Err(function) => loaded = Some(*function),
        }
    }
    let listed: Option<Vec<Step>> =
        runner.options.passes.as_ref().map(|list| list.iter().copied().map(Step::Run).collect());
    let (early, main, late) = listed.as_deref().map_or((EARLY, MAIN, LATE), |listed| (&[], listed, &[]));
    let (early, main, late): (&[Step], &[Step], &[Step]) = match runner.part {
        Part::Whole => (early, main, late),
        Part::Early => (early, main, &[]),
        Part::Late => (&[], &[], late),
    };
    let (bodies, usages, reached) = load_and_clean(module, runner, early, loaded);
    runner.first_error()?;
    let uses = program::global_uses(module, &usages, &reached);
    let (states, order) = prepare(module, bodies, usages, &uses);
    let schedule = Schedule { module, runner, main, late, states, uses, reach: Reach::new(module, false) };
    queue::run(runner.options, |submit| schedule.start(submit), |tasks, submit| schedule.work(tasks, submit));
    let Schedule { mut states, reach, .. } = schedule;
    let live = reach.into_set();
    for &global in &order {
        let shape = states[global].summary.get().and_then(|summary| summary.shape.as_ref());
        if let (Some(shape), GlobalKind::Function(info)) = (shape, &mut module.globals[global].kind) {
            info.signature = shape.signature;
        }
    }
    merge::fold(module, order.iter().filter_map(|&global| Some((global, states[global].fingerprint.take()?))));
    if !runner.options.single_thread {
        std::mem::take(&mut *states).into_par_iter().for_each(drop);
    }
    Ok(live)
}

/// Phase 2. Returns the state of each global, and the functions with their callees first.
fn prepare(
    module: &mut Module,
    bodies: Vec<Option<Box<Function>>>,
    usages: Usages,
    uses: &IdVec<Global, GlobalUse>,
) -> (IdVec<Global, State>, Vec<Global>) {
    let became_constant = program::mark_constants(module, uses);
    let callers = program::callers(module, &usages, uses);
    let (graph, order) = graph::build(module, &usages, uses, &callers);
    program::infer_around_cycles(module, &usages, &graph);
    share_personality(module, |_, global| !graph[global].after.is_empty());
    let mut states: IdVec<Global, State> = bodies.into_iter().zip(graph).map(State::new).collect();
    for ((global, usage), callers) in usages.entries().zip(callers) {
        let (Some(usage), Some(signature), state) = (usage, module.signature(global), &mut states[global]) else {
            continue;
        };
        let vanishes = !state.vertex.recursive
            && inline::will_vanish(usage.size, state.vertex.only_caller.is_some(), signature.attributes);
        state.callers =
            callers.filter(|_| !vanishes).map(|callers| Callers { all_wait: !state.vertex.is_called_early, ..callers });
        state.has_news = usage.references.iter().any(|&other| became_constant[other]);
    }
    (states, order)
}

/// `loaded` is the body of the module's only function, if that has been loaded.
fn load_and_clean(
    module: &mut Module,
    runner: &Runner,
    steps: &[Step],
    loaded: Option<Function>,
) -> (Vec<Option<Box<Function>>>, Usages, IdVec<Global, bool>) {
    // The late part has no use for `available_externally` bodies, and does not get them.
    let reach = Reach::new(module, runner.part != Part::Late);
    let (shared, wanting_tables, loaded) = (&*module, Mutex::new(Vec::new()), Mutex::new(loaded));
    let results: IdVec<Global, OnceLock<(Box<Function>, Usage)>> =
        module.globals.ids().map(|_| OnceLock::new()).collect();
    let summarize =
        |function: &Function, unit: &mut Unit| runner.chore(Chore::Summarize, || Usage::new(function, unit));
    queue::run(
        runner.options,
        |submit| reach.mark(roots(shared), |global| submit(runner.loading(global))),
        |tasks, submit| {
            let load = |&Task { global, .. }: &Task| {
                let loaded = lock(&loaded).take();
                Some(Member {
                    function: loaded.or_else(|| runner.load(shared, global))?,
                    unit: runner.unit(shared, global),
                })
            };
            let mut batch: Vec<_> = tasks.iter().filter_map(load).collect();
            runner.run(steps, &mut batch);
            Subset::all(&batch).each(&mut batch, |function, unit| runner.compact(function, unit));
            for Member { function, mut unit } in batch {
                let usage = in_function(&shared.globals[unit.global], || summarize(&function, &mut unit));
                reach.mark(usage.references.clone(), |global| submit(runner.loading(global)));
                results[unit.global].get_or_init(|| (Box::new(function), usage));
                if unit.wants_tables {
                    lock(&wanting_tables).push(unit.global);
                }
            }
        },
    );
    let (mut reached, mut wanting_tables) = (reach.into_set(), std::mem::take(&mut *lock(&wanting_tables)));
    let mut results: IdVec<Global, _> = results.into_iter().map(OnceLock::into_inner).collect();
    wanting_tables.sort_unstable();
    for global in wanting_tables {
        let (mut function, _) = results[global].take().expect("the function was loaded");
        tables::add_to_module(module, &mut function);
        let mut unit = runner.unit(module, global);
        runner.compact(&mut function, &mut unit);
        let usage = summarize(&function, &mut unit);
        results[global] = Some((function, usage));
    }
    results.resize_with(module.globals.len(), || None);
    reached.resize(module.globals.len(), true);
    let (bodies, usages): (_, Vec<_>) = results.into_iter().map(Option::unzip).unzip();
    (bodies, usages.into(), reached)
}

struct State {
    vertex: Vertex,
    /// Between tasks, the body is here, unless the summary has it.
    body: Mutex<Option<Box<Function>>>,
    summary: OnceLock<Box<Summary>>,
    callers: Option<Callers>,
    has_news: bool,
    /// What phase 3 leaves for phase 4.
    legacy: OnceLock<Legacy>,
    fingerprint: OnceLock<Fingerprint>,
    size: AtomicUsize,
    /// How many callees phase 3 still waits for.
    unfinished_callees: AtomicUsize,
    /// How many of the two conditions for phase 4 are unmet.
    unmet: AtomicUsize,
}

struct Legacy {
    visible: Vec<Global>,
    may_merge: bool,
}

impl State {
    fn new((body, vertex): (Option<Box<Function>>, Vertex)) -> Self {
        let size = body.as_deref().map_or(0, Function::value_count).into();
        let (body, unfinished_callees) = (Mutex::new(body), vertex.before.len().into());
        Self {
            vertex,
            body,
            summary: OnceLock::new(),
            callers: None,
            has_news: false,
            legacy: OnceLock::new(),
            fingerprint: OnceLock::new(),
            size,
            unfinished_callees,
            unmet: 2.into(),
        }
    }
}

struct Schedule<'a> {
    module: &'a Module,
    runner: &'a Runner<'a>,
    main: &'a [Step],
    late: &'a [Step],
    states: IdVec<Global, State>,
    uses: IdVec<Global, GlobalUse>,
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
    fn start(&self, submit: Submit) {
        self.reach.mark(roots(self.module), |global| self.meet_condition(global, submit));
        for (global, state) in self.states.entries() {
            if state.vertex.before.is_empty() && lock(&state.body).is_some() {
                submit(self.main_task(global));
            }
        }
    }

    fn main_task(&self, global: Global) -> Task {
        let size = |global: Global| self.states[global].size.load(Ordering::Relaxed);
        let vertex = &self.states[global].vertex;
        let inlined = vertex.before.iter().map(|&callee| size(callee).min(inline::LIKELY_INLINED_SIZE as usize));
        Task { is_awaited: true, urgency: vertex.urgency, global, values: size(global) + inlined.sum::<usize>() }
    }

    fn meet_condition(&self, global: Global, submit: Submit) {
        let state = &self.states[global];
        if is_last(&state.unmet) {
            submit(Task::by_size(global, state.size.load(Ordering::Relaxed)));
        }
    }

    fn work(&self, tasks: &[Task], submit: Submit) {
        let batch =
            tasks.iter().map(|task| Member { function: self.take_body(task.global), unit: self.unit(task.global) });
        if tasks[0].is_awaited { self.optimize(batch.collect(), submit) } else { self.finish(batch.collect(), submit) }
    }

    fn take_body(&self, global: Global) -> Function {
        let state = &self.states[global];
        let unshared = lock(&state.body).take().map(|body| *body);
        let shared = || Some(state.summary.get()?.inlinable.as_ref().ok()?.body.clone());
        unshared.or_else(shared).expect("a function with a task has a body")
    }

    fn unit(&self, global: Global) -> Unit<'_> {
        let State { vertex, legacy, .. } = &self.states[global];
        Unit {
            recursive: vertex.recursive,
            has_several_calls: vertex.only_caller.is_none() && !vertex.after.is_empty(),
            visible: legacy.get().map_or(&vertex.before, |legacy| &legacy.visible).clone(),
            global_uses: &self.uses,
            summaries: Some(self),
            ..self.runner.unit(self.module, global)
        }
    }

    /// Phase 3.
    fn optimize<'u>(&'u self, mut batch: Vec<Member<'u>>, submit: Submit) {
        let adapted = Subset::all(&batch).filter(&mut batch, |function, unit| self.adapt(function, unit));
        let changed = self.runner.run(self.main, &mut batch) | adapted;
        changed.each(&mut batch, |function, unit| self.runner.compact(function, unit));
        for Member { function, unit } in batch {
            in_function(&self.module.globals[unit.global], || self.release(function, unit, submit));
        }
    }

    /// Tells a body and its unit what has been learned since phase 1, and says whether that changed its calls.
    fn adapt<'u>(&'u self, function: &mut Function, unit: &mut Unit<'u>) -> bool {
        let state = &self.states[unit.global];
        self.adopt_declaration(function, unit.global);
        unit.simplified_values = if state.has_news { 0 } else { function.value_count() };
        let is_adapted = self.runner.chore(Chore::Adapt, || reshape::adapt_calls(function, unit));
        if let Some(watch) = self.runner.watch(self.module, unit.global).filter(|_| is_adapted) {
            watch.record("adapt", self.module, unit.global, function);
        }
        (unit.callers, unit.has_news) = (state.callers.as_ref(), state.has_news || is_adapted);
        is_adapted
    }

    /// Stores what phase 3 has made of a function, and starts what waits for it.
    fn release(&self, function: Function, mut unit: Unit, submit: Submit) {
        let state = &self.states[unit.global];
        if self.runner.options.remarks && !self.main.is_empty() && self.runner.is_enabled(Pass::Inline, &unit) {
            in_stage(Pass::Inline.name(), || inline::explain(&function, &unit));
        }
        state.size.store(function.value_count(), Ordering::Relaxed);
        let unshared = match state.vertex.after.is_empty() {
            true => Some(Box::new(function)),
            false => self.runner.chore(Chore::Summarize, || self.publish(function, &mut unit)),
        };
        *lock(&state.body) = unshared;
        state.legacy.get_or_init(|| Legacy { visible: std::mem::take(&mut unit.visible), may_merge: unit.may_merge });
        for &caller in &state.vertex.after {
            if is_last(&self.states[caller].unfinished_callees) {
                submit(self.main_task(caller));
            }
        }
        self.meet_condition(unit.global, submit);
    }

    /// Gives the body what phase 2 has added to its declaration.
    fn adopt_declaration(&self, function: &mut Function, global: Global) {
        let own = self.module.context.signature(function.signature);
        if let Some(declared) = self.module.signature(global).filter(|&declared| !std::ptr::eq(declared, own)) {
            let attributes = own.attributes | declared.attributes & Attributes::NO_UNWIND;
            let signature = Signature { attributes, memory: own.memory & declared.memory, ..own.clone() };
            function.signature = self.module.context.intern_signature(&signature);
        }
    }

    /// Publishes the summary, and gives the body back unless callers may want it.
    fn publish(&self, function: Function, unit: &mut Unit) -> Option<Box<Function>> {
        let state = &self.states[unit.global];
        let signature = summary::infer_signature(&function, unit);
        let (returned, bounds) = (summary::returned(&function, unit), summary::result_bounds(&function, unit));
        let (inlinable, unshared) = match Inlinable::new(function, unit, state.vertex.only_caller) {
            Ok(inlinable) => (Ok(inlinable), None),
            Err((function, reason)) => (Err(reason), Some(function)),
        };
        state
            .summary
            .get_or_init(|| Box::new(Summary { signature, shape: unit.shape.take(), returned, bounds, inlinable }));
        unshared
    }

    /// Phase 4.
    fn finish(&self, mut batch: Vec<Member>, submit: Submit) {
        Subset::all(&batch).each(&mut batch, |function, unit| {
            let state = &self.states[unit.global];
            // The user's passes may yet tell equal functions apart.
            if state.legacy.get().is_some_and(|legacy| legacy.may_merge)
                && self.runner.options.custom.is_empty()
                && let Some(fingerprint) = self.runner.chore(Chore::Summarize, || Fingerprint::new(function, unit))
            {
                state.fingerprint.get_or_init(|| fingerprint);
            }
        });
        self.runner.run(self.late, &mut batch);
        let mark = |references| self.reach.mark(references, |global| self.meet_condition(global, submit));
        self.runner.finish(self.module, batch, mark);
    }
}
