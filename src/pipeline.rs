//! The order of the stages: read, optimize, the [back end](crate::back_end), write.

use hardie_ir::{Bodies, Error, Function, Module, print};
use hardie_opt::Optimized;

use crate::back_end::BackEnd;
use crate::timing::{Clock, Stage};
use crate::{Emit, Options, Times, page};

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
            let done = hardie_opt::optimize(module, bodies, &options.optimizer, |module, global, function| {
                watch.is_of(module, global).then(|| back_end.follow(watch, module, global, function)).transpose()
            })?;
            let (snapshots, machine) = (watch.take(), done.functions.iter().find_map(|(_, machine)| machine.as_ref()));
            if snapshots.is_empty() {
                let name = String::from_utf8_lossy(watch.function());
                return Err(Error::new(format!("the module has no function `@{name}` that is defined and used")));
            }
            Ok(output(page::write(watch.function(), &snapshots, machine).into_bytes(), done, back_end.clock))
        }
        Emit::Assembly => {
            let done = back_end.assembly(module, bodies)?;
            let write = || hardie_emit::write_assembly(module, &done.live, &done.functions, settings);
            Ok(output(back_end.clock.run(Stage::Write, write)?, done, back_end.clock))
        }
        _ => {
            let show = |module: &Module, global, function| back_end.show(module, global, function);
            let done = hardie_opt::optimize(module, bodies, &options.optimizer, show)?;
            Ok(output(done.functions.iter().flat_map(|(_, text)| text.bytes()).collect(), done, back_end.clock))
        }
    }
}

fn output<T>(bytes: Vec<u8>, done: Optimized<T>, clock: Clock) -> Output {
    Output { bytes, printed: done.printed, times: clock.into_times(done.times) }
}
