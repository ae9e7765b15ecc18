//! The schedule of a build whose instrumentation comes between inlining and the late passes.

use hardie_ir::{Bodies, Error, Function, Module};

use super::instrumented::instrument;
use super::{Finish, Optimized, Part, compile_part, gather, one_by_one, prepare_custom, with_lowered};
use crate::Options;
use crate::custom::Prepared;
use crate::instrument::{Program, Stage};

pub fn run(
    module: &mut Module,
    bodies: &dyn Bodies,
    options: &Options,
    finish: Finish,
) -> Result<Optimized<()>, Error> {
    let (Optimized { live, functions, mut times, printed }, custom) = first_half(module, bodies, options)?;
    let (bodies, own_times) = instrument(Program::new(module, functions, Stage::Inlined, live, options), options)?;
    let done = compile_part(module, &bodies, options, &custom, Part::Late, finish)?;
    for (name, time) in own_times.into_iter().chain(done.times) {
        match times.iter_mut().find(|known| known.0 == name) {
            Some(known) => known.1 += time,
            None => times.push((name, time)),
        }
    }
    Ok(Optimized { times, printed: printed + &done.printed, ..done })
}

/// The program between the halves.
pub fn inlined<'a>(module: &'a mut Module, bodies: &dyn Bodies, options: &Options) -> Result<Program<'a>, Error> {
    let (Optimized { live, functions, .. }, _) = first_half(module, bodies, options)?;
    Ok(Program::new(module, functions, Stage::Inlined, live, options))
}

fn first_half(
    module: &mut Module,
    bodies: &dyn Bodies,
    options: &Options,
) -> Result<(Optimized<Function>, Vec<Prepared>), Error> {
    let mut custom = Vec::new();
    let optimize = |module: &mut Module, finish: Finish| {
        with_lowered(module, bodies, |module, bodies| {
            custom = prepare_custom(module, bodies, options)?;
            compile_part(module, bodies, options, &custom, Part::Early, finish)
        })
    };
    let done = gather(module, one_by_one(|_, _, function| Ok(function)), optimize)?;
    Ok((done, custom))
}
