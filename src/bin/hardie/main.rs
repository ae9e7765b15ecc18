//! The program `hardie`.

mod arguments;
mod check;
mod files;
mod reduce;
mod run;

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use arguments::{Arguments, Command};
use hardie::{Activity, Emit, Options, Times};

const STATUS_BUG: i32 = 101;

/// Why the program stops, as a finished message.
enum Failure {
    Input(String),
    Usage(String),
}

impl Failure {
    fn io(action: &str, path: &Path, error: &io::Error) -> Self {
        Self::Input(format!("error: cannot {action} `{}`: {error}", path.display()))
    }

    /// For an error in `input`, which was read from `path`.
    fn in_input(error: &hardie::Error, path: &Path, input: &[u8]) -> Self {
        let name = if path == files::STANDARD { "<stdin>".into() } else { path.to_string_lossy() };
        Self::Input(hardie::render(error, &name, input))
    }
}

fn main() -> ExitCode {
    std::panic::set_hook(Box::new(report_bug));
    let arguments = Arguments::from_environment();
    let outcome = match (&arguments.command, &arguments.input) {
        (Some(Command::Run(arguments)), _) => run::run(arguments),
        (Some(Command::Check(arguments)), _) => check::run(arguments),
        (Some(Command::Reduce(arguments)), _) => reduce::run(arguments),
        (None, Some(input)) => compile(input, &arguments).map(|()| ExitCode::SUCCESS),
        (None, None) => unreachable!("an input is required"),
    };
    let (status, message) = match outcome {
        Ok(status) => return status,
        Err(Failure::Input(message)) => (1, message),
        Err(Failure::Usage(message)) => (2, message),
    };
    _ = writeln!(io::stderr(), "{}", message.trim_end());
    ExitCode::from(status)
}

fn report_bug(panic: &std::panic::PanicHookInfo) {
    let backtrace = std::backtrace::Backtrace::capture();
    _ = writeln!(io::stderr(), "error: a bug in hardie {}: {panic}", Activity::current());
    if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
        _ = writeln!(io::stderr(), "{backtrace}");
    }
    std::process::exit(STATUS_BUG);
}

/// Makes this thread the first of the pool.
fn start_threads(jobs: Option<NonZeroUsize>) -> Result<(), Failure> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs.map_or(0, NonZeroUsize::get)).use_current_thread();
    pool.build_global().map_err(|error| Failure::Input(format!("error: cannot start threads: {error}")))
}

/// Shows what the inspection options asked for.
fn show_inspection(printed: &str, times: &Times, options: &Options) {
    _ = io::stderr().write_all(printed.as_bytes());
    if options.optimizer.time_passes {
        _ = write!(io::stderr(), "{times}");
    }
}

fn compile(path: &Path, arguments: &Arguments) -> Result<(), Failure> {
    let options = arguments.options();
    let destination = destination(path, arguments, options.emit)?;
    start_threads(arguments.common.jobs)?;
    let input = files::read(path).map_err(|error| Failure::io("read", path, &error))?;
    let output = hardie::compile(&input, &options).map_err(|error| Failure::in_input(&error, path, &input))?;
    show_inspection(&output.printed, &output.times, &options);
    files::write(&destination, &output.bytes).map_err(|error| Failure::io("write", &destination, &error))
}

fn destination(input: &Path, arguments: &Arguments, emit: Emit) -> Result<PathBuf, Failure> {
    let destination = match (&arguments.output, emit) {
        (Some(output), _) => output.clone(),
        (None, Emit::Object) if input != files::STANDARD => input.with_extension("o"),
        (None, Emit::Assembly) if input != files::STANDARD => input.with_extension("s"),
        (None, _) => files::STANDARD.into(),
    };
    if destination == *files::STANDARD {
        if emit == Emit::Object && io::stdout().is_terminal() {
            return Err(Failure::Usage(
                "error: an object file is not written to a terminal; name a file with `-o`".into(),
            ));
        }
    } else if arguments.output.is_none() && destination == *input {
        return Err(Failure::Usage(format!(
            "error: the output would replace `{}`; name it with `-o`",
            input.display()
        )));
    }
    Ok(destination)
}
