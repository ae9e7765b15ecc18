//! The stages after the middle end: legalize, select, allocate, encode.

use std::cell::RefCell;
use std::sync::atomic::Ordering;

use hardie_emit::{Code, Emitter, Text};
use hardie_ir::{Bodies, Error, Function, Global, Module};
use hardie_isel::{Runtime, Selector};
use hardie_mir as mir;
use hardie_opt::{Level, Optimized, Outcomes, Watch, in_function};
use hardie_regalloc::{Allocator, Progress, Step};

use crate::timing::{Clock, Stage};
use crate::{Emit, Options, page};

/// A function of more instructions gets the back end of `-O0`. regalloc2's backtracking would take 3 KB for each, and
/// time that is quadratic in the ways into a phi.
const MAX_OPTIMIZED_INSTRUCTIONS: usize = 100_000;

/// A batch goes on once legalization has made it this large. One wide operation can become thousands.
const MOST_LEGAL_VALUES: usize = 16_000;

/// The last stage: it makes bytes or text of an allocated function.
type Finish<'a, T> = fn(&BackEnd<'a>, &mut Tools, &Lane, &Module, Global) -> T;

/// One thread's scratch memory.
#[derive(Default)]
struct Tools {
    selector: Selector,
    allocator: Allocator,
    emitter: Emitter,
}

/// One function on its way from selection to the emitter.
#[derive(Default)]
struct Lane {
    code: mir::Function,
    allocation: Progress,
    /// Whether `code` was selected for the optimizing back end.
    optimizes: bool,
}

thread_local! {
    static WORKER: RefCell<(Tools, Vec<Lane>)> = RefCell::default();
}

fn with_lanes<T>(count: usize, work: impl FnOnce(&mut Tools, &mut [Lane]) -> T) -> T {
    WORKER.with_borrow_mut(|(tools, lanes)| {
        lanes.resize_with(lanes.len().max(count), Lane::default);
        work(tools, &mut lanes[..count])
    })
}

fn with_lane<T>(work: impl FnOnce(&mut Tools, &mut Lane) -> T) -> T {
    with_lanes(1, |tools, lanes| work(tools, &mut lanes[0]))
}

fn is_huge(function: &Function) -> bool {
    function.value_count() > MAX_OPTIMIZED_INSTRUCTIONS
        && function.blocks().flat_map(|block| function.instructions(block)).nth(MAX_OPTIMIZED_INSTRUCTIONS).is_some()
}

/// Runs a stage that may refuse the function, and names that in the error or the panic.
fn attempt<T>(module: &Module, global: Global, stage: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    in_function(&module.globals[global], stage).map_err(|error| error.in_function(&module.globals[global].name))
}

/// The back end, set up for one module.
pub(crate) struct BackEnd<'a> {
    options: &'a Options,
    runtime: Runtime,
    pub clock: Clock,
    pub emit: hardie_emit::Options,
}

impl<'a> BackEnd<'a> {
    pub fn new(module: &mut Module, options: &'a Options, clock: Clock) -> Self {
        module.target.relocation_model = options.relocation_model;
        Self::with_runtime(Runtime::declare(module), options, clock)
    }

    fn with_runtime(runtime: Runtime, options: &'a Options, clock: Clock) -> Self {
        let emit = hardie_emit::Options {
            optimize: options.optimizer.level != Level::O0,
            function_sections: options.function_sections,
            data_sections: options.data_sections,
            tls_get_addr: runtime.tls_get_addr,
        };
        Self { options, runtime, clock, emit }
    }

    /// The machine code of a module that is to be loaded into this process.
    pub fn compile_for_loading(
        module: &mut Module,
        bodies: &dyn Bodies,
        options: &'a Options,
        clock: Clock,
    ) -> Result<(Self, Optimized<Code>), Error> {
        let is_in_turn = options.optimizer.single_thread && !options.optimizer.verify_each;
        let runtime = if is_in_turn { Runtime::find(module) } else { Runtime::declare(module) };
        let mut back_end = Self::with_runtime(runtime, options, clock);
        hardie_emit::prepare_for_loading(module);
        let done = if is_in_turn { back_end.in_turn(module, bodies) } else { back_end.machine_code(module, bodies) }?;
        Ok((back_end, done))
    }

    /// Like [`Self::machine_code`], one stage after another, which lets the module grow by just what legalization calls.
    fn in_turn(&mut self, module: &mut Module, bodies: &dyn Bodies) -> Result<Optimized<Code>, Error> {
        let optimized = hardie_opt::optimize(module, bodies, &self.options.optimizer, |_, _, function| Ok(function))?;
        let Optimized { mut live, functions: bodies, times, printed } = optimized;
        self.runtime.settle(module);
        if module.globals.iter().any(|data| data.tls.is_some()) {
            self.emit.tls_get_addr = self.runtime.symbol("__tls_get_addr");
        }
        let encode = |(global, mut function)| {
            attempt(module, global, || self.legalize(module, global, &mut function))?;
            self.runtime.settle(module);
            let lower = |tools: &mut Tools, lane: &mut Lane| {
                self.select(tools, lane, module, global, &function)?;
                Allocator::STEPS.into_iter().for_each(|step| self.allocate(tools, lane, step));
                Ok((global, self.encode(tools, lane, module, global)))
            };
            attempt(module, global, || with_lane(lower))
        };
        let mut functions = bodies.into_iter().map(encode).collect::<Result<_, _>>()?;
        live.resize(module.globals.len(), false);
        self.clock.run(Stage::Write, || hardie_emit::link_assembly(module, &mut live, &mut functions))?;
        Ok(Optimized { live, functions, times, printed })
    }

    /// Optimizes the module and encodes each function that survives.
    pub fn machine_code(&self, module: &mut Module, bodies: &dyn Bodies) -> Result<Optimized<Code>, Error> {
        let lower = |module: &Module, batch| self.lower(module, batch, Self::encode);
        let mut done = hardie_opt::optimize_in_batches(module, bodies, &self.options.optimizer, lower)?;
        self.clock.run(Stage::Write, || hardie_emit::link_assembly(module, &mut done.live, &mut done.functions))?;
        Ok(done)
    }

    /// Optimizes the module and prints the assembly of each function that survives.
    pub fn assembly(&self, module: &mut Module, bodies: &dyn Bodies) -> Result<Optimized<Text>, Error> {
        let lower = |module: &Module, batch| self.lower(module, batch, Self::print);
        hardie_opt::optimize_in_batches(module, bodies, &self.options.optimizer, lower)
    }

    /// Each stage takes the whole batch while its code is in the cache, unless legalization has made that too large.
    fn lower<T>(&self, module: &Module, batch: Vec<(Global, Function)>, emit: Finish<'a, T>) -> Outcomes<T> {
        let (mut outcomes, mut legal, mut values) = (Vec::with_capacity(batch.len()), Vec::new(), 0);
        for (global, mut function) in batch {
            if let Err(error) = attempt(module, global, || self.legalize(module, global, &mut function)) {
                outcomes.push((global, Err(error)));
                continue;
            }
            values += function.value_count();
            legal.push((global, function));
            if values > MOST_LEGAL_VALUES {
                self.lower_legal(module, std::mem::take(&mut legal), emit, &mut outcomes);
                values = 0;
            }
        }
        self.lower_legal(module, legal, emit, &mut outcomes);
        outcomes
    }

    fn lower_legal<T>(
        &self,
        module: &Module,
        mut batch: Vec<(Global, Function)>,
        emit: Finish<'a, T>,
        outcomes: &mut Outcomes<T>,
    ) {
        // A lane keeps its memory, so only the first should ever get a large function.
        if let Some(largest) = (0..batch.len()).max_by_key(|&index| batch[index].1.value_count()) {
            batch.swap(0, largest);
        }
        with_lanes(batch.len(), |tools, lanes| {
            let mut selected = Vec::with_capacity(lanes.len());
            for ((global, function), lane) in batch.into_iter().zip(lanes) {
                match attempt(module, global, || self.select(tools, lane, module, global, &function)) {
                    Ok(()) => selected.push((global, lane)),
                    Err(error) => outcomes.push((global, Err(error))),
                }
            }
            for step in Allocator::STEPS {
                for (global, lane) in &mut selected {
                    in_function(&module.globals[*global], || self.allocate(tools, lane, step));
                }
            }
            self.options.progress.as_ref().inspect(|count| _ = count.fetch_add(selected.len(), Ordering::Relaxed));
            for (global, lane) in selected {
                let output = in_function(&module.globals[global], || emit(self, tools, lane, module, global));
                outcomes.push((global, Ok(output)));
            }
        });
    }

    /// Each stage's text of the function that `watch` is on.
    pub fn follow(
        &self,
        watch: &Watch,
        module: &Module,
        global: Global,
        mut function: Function,
    ) -> Result<page::Machine, Error> {
        let follow = |tools: &mut Tools, lane: &mut Lane| {
            self.legalize(module, global, &mut function)?;
            watch.record("legalize", module, global, &function);
            let [selected, allocated] = self.print_stages(tools, lane, module, global, &function)?;
            let named = |value| Some((format!("{:?}", tools.selector.register(value)?), watch.name(value)?));
            let values = function.values().rev().filter_map(named).collect();
            let assembly = self.print(tools, lane, module, global).instructions().into();
            Ok(page::Machine { selected, values, allocated, assembly })
        };
        attempt(module, global, || with_lane(follow))
    }

    /// The text of `--emit=dag` or `--emit=mir`.
    pub fn show(&self, module: &Module, global: Global, mut function: Function) -> Result<String, Error> {
        attempt(module, global, || {
            self.legalize(module, global, &mut function)?;
            if self.options.emit == Emit::Dag {
                return Ok(hardie_isel::draw(module, global, &function));
            }
            let [selected, allocated] =
                with_lane(|tools, lane| self.print_stages(tools, lane, module, global, &function))?;
            Ok(format!("# selected\n{selected}\n# allocated\n{allocated}\n"))
        })
    }

    /// The machine IR of a legal function, before and after allocation.
    fn print_stages(
        &self,
        tools: &mut Tools,
        lane: &mut Lane,
        module: &Module,
        global: Global,
        function: &Function,
    ) -> Result<[String; 2], Error> {
        self.select(tools, lane, module, global, function)?;
        let selected = mir::print::function(module, global, &lane.code).to_string();
        Allocator::STEPS.into_iter().for_each(|step| self.allocate(tools, lane, step));
        Ok([selected, mir::print::function(module, global, &lane.code).to_string()])
    }

    fn legalize(&self, module: &Module, global: Global, function: &mut Function) -> Result<(), Error> {
        let features = module.globals[global].function().map(|info| info.features).unwrap_or_default();
        self.clock.run(Stage::Legalize, || {
            hardie_isel::legalize(module, &self.runtime, features, function)?;
            if self.emit.optimize {
                hardie_isel::prepare(function);
            }
            if self.options.optimizer.verify_each {
                hardie_ir::verify(module, function).unwrap_or_else(|fault| panic!("{}", Error::from(fault)));
            }
            Ok(())
        })
    }

    fn select(
        &self,
        tools: &mut Tools,
        lane: &mut Lane,
        module: &Module,
        global: Global,
        function: &Function,
    ) -> Result<(), Error> {
        self.clock.run(Stage::Select, || {
            lane.optimizes = self.emit.optimize && !is_huge(function);
            tools.selector.select(module, global, function, lane.optimizes, &mut lane.code)
        })
    }

    fn allocate(&self, tools: &mut Tools, lane: &mut Lane, step: Step) {
        let Options { check_allocation: check, few_registers, .. } = *self.options;
        let options = hardie_regalloc::Options { optimize: lane.optimizes, check, few_registers };
        self.clock.run(Stage::Allocate, || step(&mut tools.allocator, &mut lane.code, &mut lane.allocation, options));
    }

    fn encode(&self, tools: &mut Tools, lane: &Lane, module: &Module, global: Global) -> Code {
        self.clock.run(Stage::Encode, || tools.emitter.encode(module, global, &lane.code, &self.settings_for(lane)))
    }

    fn print(&self, tools: &mut Tools, lane: &Lane, module: &Module, global: Global) -> Text {
        self.clock.run(Stage::Encode, || tools.emitter.assembly(module, global, &lane.code, &self.settings_for(lane)))
    }

    fn settings_for(&self, lane: &Lane) -> hardie_emit::Options {
        hardie_emit::Options { optimize: lane.optimizes, ..self.emit }
    }
}
