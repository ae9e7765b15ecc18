//! The schedule of a build with instrumentation, which needs all bodies at once: before, within or after the optimizer.

use std::time::{Duration, Instant};

use hardie_ir::{Bodies, Error, Function, Global, IdVec, Module};

use super::{Finish, Optimized, compile, gather, one_by_one, with_lowered};
use crate::Options;
use crate::instrument::{Program, Stage};

type Times = Vec<(&'static str, Duration)>;

pub fn run(
    module: &mut Module,
    bodies: &dyn Bodies,
    options: &Options,
    finish: Finish,
) -> Result<Optimized<()>, Error> {
    options.instrument.iter().try_for_each(|chosen| chosen.prepare(module, bodies))?;
    if options.instrument.iter().any(|chosen| chosen.stage() == Stage::Input) {
        let (bodies, times) = instrument(Program::read(module, bodies, options)?, options)?;
        let mut done = compile(module, &bodies, options, finish)?;
        done.times.extend(times);
        return Ok(done);
    }
    if options.instrument.iter().any(|chosen| chosen.stage() == Stage::Inlined) {
        return super::halves::run(module, bodies, options, finish);
    }
    let keep = one_by_one(|_, _, function| Ok(function));
    let optimize = |module: &mut Module, finish: Finish| {
        with_lowered(module, bodies, |module, bodies| compile(module, bodies, options, finish))
    };
    let Optimized { live, functions, mut times, printed } = gather(module, keep, optimize)?;
    let (bodies, own_times) = instrument(Program::new(module, functions, Stage::Optimized, live, options), options)?;
    times.extend(own_times);
    let no_passes = Options { passes: Some(Vec::new()), single_thread: options.single_thread, ..Options::default() };
    Ok(Optimized { times, printed, ..compile(module, &bodies, &no_passes, finish)? })
}

pub fn instrument(mut program: Program, options: &Options) -> Result<(IdVec<Global, Option<Function>>, Times), Error> {
    let mut times = Vec::new();
    for (index, chosen) in options.instrument.iter().enumerate() {
        if options.instrument[..index].iter().any(|earlier| earlier.name() == chosen.name()) {
            return Err(Error::new(format!("the instrumentation `{}` is chosen twice", chosen.name())));
        }
        let start = Instant::now();
        program.apply(&**chosen)?;
        times.extend(options.time_passes.then(|| (chosen.name(), start.elapsed())));
    }
    Ok((program.into_bodies()?, times))
}
