//! Compiling one module, or several as one, for the plain command and for the drivers.

use std::fs;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use hardie::ir::{GlobalData, Linkage, Visibility};
use hardie::{Emit, Error, Options, Output};

use crate::arguments::Arguments;
use crate::{Failure, files, progress, show_inspection, threads};

/// The variable whose words the drivers add to hardie's options.
const FLAGS_VARIABLE: &str = "HARDIE_FLAGS";

/// A file of up to this many bytes is compiled before more threads would pay for their start.
const TINY_INPUT: u64 = 8 << 10;

/// LLVM text or bitcode, and what to call it in a message.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub name: &'a Path,
    pub bytes: &'a [u8],
}

/// The plain command.
pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let options = arguments.options();
    let destination = destination(arguments, options.emit)?;
    threads::start(arguments.common.jobs.or_else(|| is_tiny(&arguments.inputs).then_some(NonZeroUsize::MIN)))?;
    let output = progress::during(|| {
        let contents = arguments.inputs.iter().map(|path| files::load(path)).collect::<Result<Vec<_>, _>>()?;
        let inputs: Vec<_> =
            arguments.inputs.iter().zip(&contents).map(|(name, bytes)| Input { name, bytes }).collect();
        produce(&inputs, &options, None)
    })?;
    show_inspection(&output.printed, &output.times, &options);
    files::save(&destination, &output.bytes)
}

fn is_tiny(inputs: &[PathBuf]) -> bool {
    let is_tiny_file = |found: fs::Metadata| found.is_file() && found.len() <= TINY_INPUT;
    matches!(inputs, [only] if only != files::STANDARD && fs::metadata(only).is_ok_and(is_tiny_file))
}

fn destination(arguments: &Arguments, emit: Emit) -> Result<PathBuf, Failure> {
    let input = &arguments.inputs[0];
    let destination = match (&arguments.output, emit) {
        (Some(output), _) => output.clone(),
        (None, Emit::Object | Emit::Assembly | Emit::Html) if arguments.inputs.len() > 1 => {
            return Err(Failure::usage("several inputs make one output; name it with `-o`"));
        }
        (None, Emit::Object) if input != files::STANDARD => input.with_extension("o"),
        (None, Emit::Assembly) if input != files::STANDARD => input.with_extension("s"),
        (None, Emit::Html) if input != files::STANDARD => input.with_extension("html"),
        (None, _) => files::STANDARD.into(),
    };
    if destination == *files::STANDARD {
        if emit == Emit::Object && io::stdout().is_terminal() {
            return Err(Failure::usage("an object file is not written to a terminal; name a file with `-o`"));
        }
    } else if arguments.output.is_none() && destination == *input {
        return Err(Failure::usage(format_args!("the output would replace `{}`; name it with `-o`", input.display())));
    }
    Ok(destination)
}

/// Tells from a symbol's name that nothing outside the inputs refers to it.
pub type Unseen<'a> = &'a (dyn Fn(&[u8]) -> bool + Sync);

fn produce(inputs: &[Input], options: &Options, unseen: Option<Unseen>) -> Result<Output, Failure> {
    let modules: Vec<&[u8]> = inputs.iter().map(|input| input.bytes).collect();
    let output = match (&modules[..], unseen) {
        ([only], None) => hardie::compile(only, options),
        _ => hardie::link(&modules, &options.reader).and_then(|(mut module, bodies)| {
            let is_unseen = |data: &&mut GlobalData| unseen.is_some_and(|unseen| unseen(&data.name));
            module.globals.iter_mut().filter(is_unseen).for_each(internalize);
            hardie::compile_module(module, &bodies, options)
        }),
    };
    output.map_err(|error| blame(&error, inputs))
}

fn internalize(data: &mut GlobalData) {
    if data.is_defined() && !data.used && data.comdat.is_none() && data.linkage == Linkage::External {
        (data.linkage, data.visibility, data.dso_local) = (Linkage::Internal, Visibility::Default, true);
    }
}

fn blame(error: &Error, inputs: &[Input]) -> Failure {
    match error.input().or((inputs.len() == 1).then_some(0)) {
        Some(index) => Failure::in_input(error, inputs[index].name, inputs[index].bytes),
        None => Failure::new(error),
    }
}

/// What a driver has chosen, in the words of the plain command, and what the user has added in the environment.
pub struct Settings {
    pub words: Vec<String>,
    pub jobs: Option<NonZeroUsize>,
    options: Options,
}

impl Settings {
    pub fn new(chosen: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Failure> {
        let mut words: Vec<String> = chosen.into_iter().map(Into::into).collect();
        words.extend(added_flags().split_whitespace().map(String::from));
        let arguments = Arguments::from_options(&words)
            .map_err(|problem| Failure::usage(format_args!("in {FLAGS_VARIABLE}: {problem}")))?;
        let mut options = arguments.options();
        // `trace` must come first, but the user's words follow the driver's.
        options.optimizer.instrument.sort_by_key(|chosen| chosen.name() != "trace");
        Ok(Self { words, jobs: arguments.common.jobs, options })
    }

    /// Adds an instrumentation that has no word.
    pub fn instrument(&mut self, last: impl hardie::instrument::Instrumentation + 'static) {
        self.options.optimizer.instrument.push(std::sync::Arc::new(last));
    }

    /// Compiles `inputs` as one module, on the pool.
    pub fn compile(&self, inputs: &[Input], unseen: Option<Unseen>) -> Result<Vec<u8>, Failure> {
        let output = produce(inputs, &self.options, unseen)?;
        show_inspection(&output.printed, &output.times, &self.options);
        Ok(output.bytes)
    }
}

/// The options that the user adds to those of a driver.
pub fn added_flags() -> String {
    std::env::var_os(FLAGS_VARIABLE).unwrap_or_default().to_string_lossy().into_owned()
}
