//! `hardie check`: whether a module's `main` does the same compiled as in the interpreter.

use std::io::{self, Write};
use std::process::ExitCode;

use hardie::Options;
use hardie::check::{Behavior, Finding};

use crate::arguments::Check;
use crate::{Failure, files, threads};

pub const STATUS_OPTIMIZER: u8 = 3;
pub const STATUS_NATIVE: u8 = 4;

pub fn run(arguments: &Check) -> Result<ExitCode, Failure> {
    let path = &arguments.input;
    threads::start(arguments.common.jobs)?;
    let input = files::load(path)?;
    let options = Options { few_registers: arguments.few_registers, ..arguments.common.options() };
    let mut printed = String::new();
    let verdict = compare(&input, &options, arguments.fuel, &mut printed);
    _ = io::stderr().write_all(printed.as_bytes());
    let (status, finding) = match verdict {
        Ok(()) => return Ok(ExitCode::SUCCESS),
        Err(Finding::Unjudged(error)) => return Err(Failure::in_input(&error, path, &input)),
        Err(finding @ Finding::Optimizer(_)) => (STATUS_OPTIMIZER, finding),
        Err(finding @ Finding::Native(_)) => (STATUS_NATIVE, finding),
    };
    _ = writeln!(io::stderr(), "error: {finding}");
    Ok(ExitCode::from(status))
}

fn compare(input: &[u8], options: &Options, fuel: u64, printed: &mut String) -> Result<(), Finding> {
    let read = || hardie::read(input, &options.reader);
    let expected = read().and_then(|(module, bodies)| Behavior::of(&module, &bodies, fuel))?;
    let (module, bodies) = read()?;
    expected.check_optimized(module, &bodies, &options.optimizer, printed)?;
    let (module, bodies) = read()?;
    expected.check_native(module, &bodies, options)
}
