//! The order of the stages: read, optimize, legalize, select, allocate, encode, write.

use std::cell::RefCell;
use std::sync::atomic::Ordering;

use hardie_emit::Emitter;
use hardie_ir::{Bodies, Error, Function, Global, Module, print};
use hardie_isel::{Runtime, Selector};
use hardie_mir as mir;
use hardie_opt::{Level, Optimized, Watch};
use hardie_regalloc::Allocator;

use crate::timing::{Clock, Stage};
use crate::{Emit, Options, Times, page};

/// A function of more instructions gets the back end of `-O0`. regalloc2's backtracking would take 3 KB for each, and
/// time that is quadratic in the ways into a phi.
const MAX_OPTIMIZED_INSTRUCTIONS: usize = 100_000;

/// What a compilation produces.
#[derive(Debug)]
pub struct Output {
    /// The object or the text.
    pub bytes: Vec<u8>,
    /// What `print_after`, `remarks` and bisection printed.
    pub printed: String,
    /// Empty unless `time_passes` is set.
    pub times: Times,
}

/// Compiles a module of LLVM text or bitcode. Show an error with [`render`](crate::render).
pub fn compile(input: &[u8], options: &Options) -> Result<Output, Error> {
    let clock = Clock::new(options.optimizer.time_passes);
    let (module, bodies) = clock.run(Stage::Scan, || hardie_reader::read(input, &options.reader))?;
    produce(module, &bodies, options, clock)
}

/// Compiles a module whose valid `bodies` come from anywhere.
pub fn compile_module(module: Module, bodies: &dyn Bodies, options: &Options) -> Result<Output, Error> {
    produce(module, bodies, options, Clock::new(options.optimizer.time_passes))
}

fn produce(mut module: Module, bodies: &dyn Bodies, options: &Options, clock: Clock) -> Result<Output, Error> {
    let module = &mut module;
    if options.emit == Emit::Llvm {
        module.load_types(bodies)?;
        let print_one = |module: &Module, global, function: Function| {
            let mut text = String::new();
            print::described_function(module, global, &function, &mut text);
            Ok(text)
        };
        let done = hardie_opt::optimize(module, bodies, &options.optimizer, print_one)?;
        module.context.metadata.check()?;
        let position = |global| done.functions.binary_search_by_key(&global, |&(own, _)| own).ok();
        let body = |global| position(global).map(|position| done.functions[position].1.as_str());
        let mut text = String::new();
        clock.run(Stage::Write, || print::module(module, |global| done.live[global], body, &mut text));
        return Ok(output(text.into_bytes(), done, clock));
    }
    let back_end = BackEnd::new(module, options, clock);
    let settings = &back_end.emit;
    match options.emit {
        Emit::Object => {
            let done = back_end.machine_code(module, bodies)?;
            let write = || hardie_emit::write_object(module, &done.live, &done.functions, settings);
            Ok(output(back_end.clock.run(Stage::Write, write)?, done, back_end.clock))
        }
        Emit::Html => {
            let watch =
                options.optimizer.watch.as_ref().ok_or_else(|| Error::new("a page needs a function to watch"))?;
            let done = back_end.for_each(module, bodies, |worker, module, global, function| {
                watch
                    .is_of(module, global)
                    .then(|| back_end.follow(worker, watch, module, global, function))
                    .transpose()
            })?;
            let (snapshots, machine) = (watch.take(), done.functions.iter().find_map(|(_, machine)| machine.as_ref()));
            if snapshots.is_empty() {
                let name = String::from_utf8_lossy(watch.function());
                return Err(Error::new(format!("the module has no function `@{name}` that is defined and used")));
            }
            Ok(output(page::write(watch.function(), &snapshots, machine).into_bytes(), done, back_end.clock))
        }
        Emit::Assembly => {
            let done = back_end.for_each(module, bodies, |worker, module, global, function| {
                back_end.lower(worker, module, global, function)?;
                Ok(back_end.print(worker, module, global))
            })?;
            let write = || hardie_emit::write_assembly(module, &done.live, &done.functions, settings);
            Ok(output(back_end.clock.run(Stage::Write, write)?, done, back_end.clock))
        }
        _ => {
            let show = |worker: &mut Worker, module: &Module, global, function| {
                back_end.show(worker, module, global, function)
            };
            let done = back_end.for_each(module, bodies, show)?;
            Ok(output(done.functions.iter().flat_map(|(_, text)| text.bytes()).collect(), done, back_end.clock))
        }
    }
}

fn output<T>(bytes: Vec<u8>, done: Optimized<T>, clock: Clock) -> Output {
    Output { bytes, printed: done.printed, times: clock.into_times(done.times) }
}

/// One thread's scratch memory.
#[derive(Default)]
struct Worker {
    selector: Selector,
    allocator: Allocator,
    emitter: Emitter,
    code: mir::Function,
    /// Whether `code` was selected for the optimizing back end.
    optimizes: bool,
}

fn is_huge(function: &Function) -> bool {
    function.value_count() > MAX_OPTIMIZED_INSTRUCTIONS
        && function.blocks().flat_map(|block| function.instructions(block)).nth(MAX_OPTIMIZED_INSTRUCTIONS).is_some()
}

thread_local! {
    static WORKER: RefCell<Worker> = RefCell::default();
}

/// The stages after the middle end, set up for one module.
pub(crate) struct BackEnd<'a> {
    options: &'a Options,
    runtime: Runtime,
    pub clock: Clock,
    pub emit: hardie_emit::Options,
}

impl<'a> BackEnd<'a> {
    fn new(module: &mut Module, options: &'a Options, clock: Clock) -> Self {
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
    ) -> Result<(Self, Optimized<hardie_emit::Code>), Error> {
        let is_in_turn = options.optimizer.single_thread && !options.optimizer.verify_each;
        let runtime = if is_in_turn { Runtime::find(module) } else { Runtime::declare(module) };
        let mut back_end = Self::with_runtime(runtime, options, clock);
        hardie_emit::prepare_for_loading(module);
        let done = if is_in_turn { back_end.in_turn(module, bodies) } else { back_end.machine_code(module, bodies) }?;
        Ok((back_end, done))
    }

    /// Like [`Self::machine_code`], one stage after another, which lets the module grow by just what legalization calls.
    fn in_turn(&mut self, module: &mut Module, bodies: &dyn Bodies) -> Result<Optimized<hardie_emit::Code>, Error> {
        let optimized = hardie_opt::optimize(module, bodies, &self.options.optimizer, |_, _, function| Ok(function))?;
        let Optimized { mut live, functions: bodies, times, printed } = optimized;
        self.runtime.settle(module);
        if module.globals.iter().any(|data| data.tls.is_some()) {
            self.emit.tls_get_addr = self.runtime.symbol("__tls_get_addr");
        }
        let encode = |(global, mut function)| {
            let legal = self.legalize(module, global, &mut function);
            self.runtime.settle(module);
            let code = WORKER.with_borrow_mut(|worker| {
                legal.and_then(|()| self.select(worker, module, global, &function))?;
                self.allocate(worker);
                Ok(self.encode(worker, module, global))
            });
            code.map(|code| (global, code)).map_err(|error: Error| error.in_function(&module.globals[global].name))
        };
        let mut functions = bodies.into_iter().map(encode).collect::<Result<_, _>>()?;
        live.resize(module.globals.len(), false);
        self.clock.run(Stage::Write, || hardie_emit::link_assembly(module, &mut live, &mut functions))?;
        Ok(Optimized { live, functions, times, printed })
    }

    fn encode(&self, worker: &mut Worker, module: &Module, global: Global) -> hardie_emit::Code {
        let settings = self.settings_for(worker);
        self.clock.run(Stage::Encode, || worker.emitter.encode(module, global, &worker.code, &settings))
    }

    fn print(&self, worker: &mut Worker, module: &Module, global: Global) -> hardie_emit::Text {
        let settings = self.settings_for(worker);
        self.clock.run(Stage::Encode, || worker.emitter.assembly(module, global, &worker.code, &settings))
    }

    fn settings_for(&self, worker: &Worker) -> hardie_emit::Options {
        hardie_emit::Options { optimize: worker.optimizes, ..self.emit }
    }

    /// Optimizes the module and encodes each function that survives.
    fn machine_code(&self, module: &mut Module, bodies: &dyn Bodies) -> Result<Optimized<hardie_emit::Code>, Error> {
        let mut done = self.for_each(module, bodies, |worker, module, global, function| {
            self.lower(worker, module, global, function)?;
            Ok(self.encode(worker, module, global))
        })?;
        self.clock.run(Stage::Write, || hardie_emit::link_assembly(module, &mut done.live, &mut done.functions))?;
        Ok(done)
    }

    fn for_each<T: Send>(
        &self,
        module: &mut Module,
        bodies: &dyn Bodies,
        generate: impl Fn(&mut Worker, &Module, Global, Function) -> Result<T, Error> + Sync,
    ) -> Result<Optimized<T>, Error> {
        hardie_opt::optimize(module, bodies, &self.options.optimizer, |module, global, function| {
            WORKER
                .with_borrow_mut(|worker| generate(worker, module, global, function))
                .map_err(|error| error.in_function(&module.globals[global].name))
        })
    }

    /// Leaves the allocated machine IR of `function` in the worker.
    fn lower(&self, worker: &mut Worker, module: &Module, global: Global, mut function: Function) -> Result<(), Error> {
        self.legalize(module, global, &mut function)?;
        self.select(worker, module, global, &function)?;
        drop(function);
        self.allocate(worker);
        self.options.progress.as_ref().inspect(|count| _ = count.fetch_add(1, Ordering::Relaxed));
        Ok(())
    }

    /// Each stage's text of the function that `watch` is on.
    fn follow(
        &self,
        worker: &mut Worker,
        watch: &Watch,
        module: &Module,
        global: Global,
        mut function: Function,
    ) -> Result<page::Machine, Error> {
        self.legalize(module, global, &mut function)?;
        watch.record("legalize", module, global, &function);
        self.select(worker, module, global, &function)?;
        let named = |value| Some((format!("{:?}", worker.selector.register(value)?), watch.name(value)?));
        let values = function.values().rev().filter_map(named).collect();
        let selected = mir::print::function(module, global, &worker.code).to_string();
        self.allocate(worker);
        let allocated = mir::print::function(module, global, &worker.code).to_string();
        let assembly = self.print(worker, module, global).instructions().into();
        Ok(page::Machine { selected, values, allocated, assembly })
    }

    /// The text of `--emit=dag` or `--emit=mir`.
    fn show(
        &self,
        worker: &mut Worker,
        module: &Module,
        global: Global,
        mut function: Function,
    ) -> Result<String, Error> {
        self.legalize(module, global, &mut function)?;
        if self.options.emit == Emit::Dag {
            return Ok(hardie_isel::draw(module, global, &function));
        }
        self.select(worker, module, global, &function)?;
        let selected = mir::print::function(module, global, &worker.code).to_string();
        self.allocate(worker);
        Ok(format!("# selected\n{selected}\n# allocated\n{}\n", mir::print::function(module, global, &worker.code)))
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

    fn select(&self, worker: &mut Worker, module: &Module, global: Global, function: &Function) -> Result<(), Error> {
        self.clock.run(Stage::Select, || {
            worker.optimizes = self.emit.optimize && !is_huge(function);
            worker.selector.select(module, global, function, worker.optimizes, &mut worker.code)
        })
    }

    fn allocate(&self, worker: &mut Worker) {
        let Options { check_allocation: check, few_registers, .. } = *self.options;
        let options = hardie_regalloc::Options { optimize: worker.optimizes, check, few_registers };
        self.clock.run(Stage::Allocate, || worker.allocator.allocate(&mut worker.code, options));
    }
}
