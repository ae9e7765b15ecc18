//! Runs steps on one function, with the timing, printing, verification and switches that the options ask for.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hardie_ir::{
    Attributes, Bodies, Dominators, Error, Function, Global, IdVec, Module, print, verify, verify_definition,
    verify_structure,
};

use super::batch::{Member, Subset};
use super::queue::{Task, lock};
use super::reach::body_references;
use super::{Finish, Part, is_always_inline};
use crate::custom::Prepared;
use crate::library::Library;
use crate::passes::Step;
use crate::remarks::Transcript;
use crate::unit::Unit;
use crate::{Options, Pass, PassContext, Place, Watch, in_function, in_stage};

/// Work that is timed like a pass, though nothing can switch it off.
#[derive(Clone, Copy)]
pub enum Chore {
    Load,
    Compact,
    Summarize,
    Adapt,
}

const CHORE_NAMES: [&str; 4] = ["load", "compact", "summarize", "adapt"];

fn timer_names(custom: &[Prepared]) -> impl Iterator<Item = &'static str> {
    CHORE_NAMES.into_iter().chain(Pass::ALL.iter().map(|pass| pass.name())).chain(custom.iter().map(|pass| pass.name))
}

pub struct Runner<'a> {
    pub options: &'a Options,
    pub bodies: &'a dyn Bodies,
    pub(super) part: Part,
    custom: &'a [Prepared],
    library: Library,
    finish: Finish<'a>,
    /// Whether anything in the module asks to be inlined always. Most modules are spared the search.
    has_mandatory_inlining: bool,
    nanoseconds: Vec<AtomicU64>,
    /// For bisection, how many passes have run on each function.
    steps_taken: IdVec<Global, AtomicUsize>,
    printed: Transcript,
    errors: Mutex<Vec<(Global, Error)>>,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        module: &mut Module,
        bodies: &'a dyn Bodies,
        options: &'a Options,
        custom: &'a [Prepared],
        part: Part,
        finish: Finish<'a>,
    ) -> Self {
        let library = if super::streams(options) { Library::default() } else { Library::declare(module) };
        Self {
            library,
            options,
            bodies,
            finish,
            has_mandatory_inlining: module.globals.ids().any(|global| is_always_inline(module, global)),
            nanoseconds: timer_names(custom).map(|_| 0.into()).collect(),
            custom,
            part,
            steps_taken: module.globals.ids().map(|_| 0.into()).collect(),
            printed: Transcript::default(),
            errors: Mutex::default(),
        }
    }

    /// A unit that knows nothing of other bodies.
    pub fn unit<'u>(&'u self, module: &'u Module, global: Global) -> Unit<'u> {
        Unit {
            library: Some(&self.library),
            remarks: self.options.remarks.then_some(&self.printed),
            ..Unit::new(module, global, self.options.level)
        }
    }

    /// The task that starts with loading the body of `global`.
    pub fn loading(&self, global: Global) -> Task {
        Task::by_size(global, self.bodies.size(global))
    }

    /// The body of `global` without its unreachable blocks. An error is kept for [`Self::first_error`].
    pub fn load(&self, module: &Module, global: Global) -> Option<Function> {
        let load = || self.chore(Chore::Load, || self.bodies.load(module, global));
        let mut function = self.record(global, in_function(&module.globals[global], load))?;
        if function.block_count() > 1 {
            function.remove_unreachable_blocks();
        }
        if self.part != Part::Late {
            self.watch(module, global).inspect(|watch| watch.start(module, global, &function));
            self.run_custom(Place::Start, module, global, &mut function);
        }
        Some(function)
    }

    /// Hands the bodies to the caller, after telling `referenced` what each needs.
    pub fn finish(&self, module: &Module, mut batch: Vec<Member>, referenced: impl Fn(Vec<Global>)) {
        Subset::all(&batch).each(&mut batch, |function, unit| {
            if self.part != Part::Early {
                self.run_custom(Place::End, module, unit.global, function);
            }
            function.sweep();
            referenced(body_references(function));
        });
        let failed =
            (self.finish)(module, batch.into_iter().map(|member| (member.unit.global, member.function)).collect());
        lock(&self.errors).extend(failed);
    }

    fn record<T>(&self, global: Global, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| lock(&self.errors).push((global, error))).ok()
    }

    pub fn first_error(&self) -> Result<(), Error> {
        lock(&self.errors).iter().min_by_key(|(global, _)| *global).map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    pub fn into_reports(self) -> (Vec<(&'static str, Duration)>, String) {
        let times = self.nanoseconds.into_iter().map(|total| Duration::from_nanos(total.into_inner()));
        (timer_names(self.custom).zip(times).filter(|(_, time)| !time.is_zero()).collect(), self.printed.into_text())
    }

    pub fn chore<T>(&self, chore: Chore, work: impl FnOnce() -> T) -> T {
        in_stage(CHORE_NAMES[chore as usize], || self.timed(chore as usize, work))
    }

    /// Renumbers `function` densely, with its blocks in reverse postorder.
    pub fn compact(&self, function: &mut Function, unit: &mut Unit) {
        self.chore(Chore::Compact, || {
            let order = unit.reverse_postorder(function);
            match self.watch(unit.module, unit.global) {
                Some(watch) => watch.compact(function, &order),
                None => function.compact(&order),
            }
        });
        unit.tree = None;
    }

    /// The watch, if it is on `global`.
    pub fn watch(&self, module: &Module, global: Global) -> Option<&Watch> {
        self.options.watch.as_deref().filter(|watch| watch.is_of(module, global))
    }

    fn timed<T>(&self, timer: usize, work: impl FnOnce() -> T) -> T {
        let start = self.options.time_passes.then(Instant::now);
        let result = work();
        if let Some(start) = start {
            self.nanoseconds[timer].fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        }
        result
    }

    /// Runs `steps`, and gives the members that any of them changed.
    pub fn run(&self, steps: &[Step], batch: &mut [Member]) -> Subset {
        for Member { function, unit } in &mut *batch {
            unit.attributes |= unit.module.context.signature(function.signature).attributes & crate::inline::INHERITED;
        }
        self.run_on(Subset::all(batch), steps, batch)
    }

    fn run_on(&self, chosen: Subset, steps: &[Step], batch: &mut [Member]) -> Subset {
        let mut changed = Subset::default();
        for step in if chosen.is_empty() { &[] } else { steps } {
            let (fired, after) = match *step {
                Step::Run(pass) => (self.run_step(chosen, pass, batch, &mut changed), &[][..]),
                Step::Then(pass, after) => (self.run_step(chosen, pass, batch, &mut changed), after),
                Step::Any(steps, after) => (self.run_on(chosen, steps, batch), after),
                Step::All(steps) => (self.run_on(chosen, steps, batch), &[][..]),
                Step::IfLoops(with, without) => {
                    let looping = chosen.filter(batch, |function, unit| crate::loops::has_loops(function, unit));
                    (self.run_on(looping, with, batch) | self.run_on(chosen.without(looping), without, batch), &[][..])
                }
            };
            self.run_on(fired, after, batch);
            changed = changed | fired;
        }
        changed
    }

    /// Gives the members that `pass` changed, and adds to `touched` those that a user's pass beside it ran on.
    fn run_step(&self, chosen: Subset, pass: Pass, batch: &mut [Member], touched: &mut Subset) -> Subset {
        let admitted = chosen.filter(batch, |_, unit| self.admits(pass, unit));
        let mut beside = |place, batch: &mut [Member]| {
            if self.custom.iter().any(|pass| pass.place == place) {
                *touched = *touched | admitted.filter(batch, |function, unit| self.run_beside(place, function, unit));
            }
        };
        beside(Place::Before(pass), batch);
        let fired =
            in_stage(pass.name(), || admitted.filter(batch, |function, unit| self.run_pass(pass, function, unit)));
        beside(Place::After(pass), batch);
        fired
    }

    fn run_beside(&self, place: Place, function: &mut Function, unit: &mut Unit) -> bool {
        let has_run = self.run_custom(place, unit.module, unit.global, function);
        if has_run {
            unit.tree = None;
        }
        has_run
    }

    /// Runs the user's passes at `place`, and says whether there are any.
    fn run_custom(&self, place: Place, module: &Module, global: Global, function: &mut Function) -> bool {
        let mut has_run = false;
        for (index, pass) in self.custom.iter().enumerate().filter(|(_, pass)| pass.place == place) {
            let run = || pass.run(function, PassContext { module, global, level: self.options.level });
            self.record(global, in_stage(pass.name, || self.timed(CHORE_NAMES.len() + Pass::ALL.len() + index, run)));
            self.watch(module, global).inspect(|watch| watch.record(pass.name, module, global, function));
            has_run = true;
        }
        has_run
    }

    /// Whether the options let `pass` run on the function, bisection apart.
    pub fn is_enabled(&self, pass: Pass, unit: &Unit) -> bool {
        !unit.attributes.contains(Attributes::OPT_NONE)
            && !self.options.disabled.contains(&pass)
            && self.options.passes.as_ref().map_or(pass.belongs_to(unit.level), |list| list.contains(&pass))
    }

    fn admits(&self, pass: Pass, unit: &Unit) -> bool {
        if pass == Pass::AlwaysInline {
            return self.has_mandatory_inlining;
        }
        self.is_enabled(pass, unit)
            && self.options.bisect.is_none_or(|bisection| {
                let name = &unit.module.globals[unit.global].name;
                let step = self.steps_taken[unit.global].fetch_add(1, Ordering::Relaxed);
                let admitted = bisection.admits(name, step);
                if admitted {
                    self.printed.add(unit.global, format!("; step {} on {name:?}: {}\n", step + 1, pass.name()));
                }
                admitted
            })
    }

    fn run_pass(&self, pass: Pass, function: &mut Function, unit: &mut Unit) -> bool {
        let changed = self.timed(CHORE_NAMES.len() + pass as usize, || pass.run(function, unit));
        if changed {
            unit.nest = None;
        }
        if changed && !pass.keeps_dominators() {
            unit.tree = None;
        }
        self.watch(unit.module, unit.global)
            .inspect(|watch| watch.record(pass.name(), unit.module, unit.global, function));
        if self.options.print_after.contains(&pass) {
            let mut text = format!("; after {}\n", pass.name());
            print::function(unit.module, unit.global, function, &mut text);
            self.printed.add(unit.global, text);
        }
        if self.options.verify_each {
            let verdict = verify_structure(function)
                .and_then(|()| verify(unit.module, function))
                .and_then(|()| verify_definition(unit.module, unit.global, function));
            verdict.unwrap_or_else(|fault| panic!("the pass left invalid IR: {fault}"));
            if let Some(kept) = &unit.tree {
                let fresh = Dominators::new(function);
                let is_true = function.blocks().all(|block| kept.parent(block) == fresh.parent(block));
                assert!(is_true, "the pass left a stale dominator tree");
            }
        }
        changed
    }
}
