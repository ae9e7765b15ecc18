//! The program `hardie`.

mod allocator;
mod archive;
mod arguments;
mod cargo;
mod cc;
mod check;
mod compile;
mod files;
mod install;
mod progress;
mod reduce;
mod replay;
mod run;
mod threads;
mod tools;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use arguments::{Arguments, Command};
use cc::Language;
use hardie::{Activity, Options, Times};

const STATUS_BUG: i32 = 101;

/// Why the program stops, as a finished message.
enum Failure {
    Input(String),
    Usage(String),
    /// The status of another program, which has said why.
    Tool(u8),
}

impl Failure {
    fn new(cause: impl Display) -> Self {
        Self::Input(format!("error: {cause}"))
    }

    fn usage(cause: impl Display) -> Self {
        Self::Usage(format!("error: {cause}"))
    }

    fn io(action: &str, path: &Path, error: &io::Error) -> Self {
        Self::new(format_args!("cannot {action} `{}`: {error}", path.display()))
    }

    /// For an error in `input`, which was read from `path`.
    fn in_input(error: &hardie::Error, path: &Path, input: &[u8]) -> Self {
        let name = if path == files::STANDARD { "<stdin>".into() } else { path.to_string_lossy() };
        Self::Input(hardie::render(error, &name, input))
    }
}

fn main() -> ExitCode {
    threads::find_jobserver();
    std::panic::set_hook(Box::new(report_bug));
    let mut words = std::env::args_os();
    let name = PathBuf::from(words.next().unwrap_or_default());
    let words: Vec<_> = words.collect();
    // `run` shares the C library with the user's program.
    if words.first().is_none_or(|first| first != "run") {
        allocator::keep_large_blocks();
    }
    let outcome = match drive(&name, words) {
        Some(outcome) => outcome.map(|()| ExitCode::SUCCESS),
        None => execute(&Arguments::from_environment()),
    };
    threads::release();
    let (status, message) = match outcome {
        Ok(status) => return status,
        Err(Failure::Tool(status)) => return ExitCode::from(status),
        Err(Failure::Input(message)) => (1, message),
        Err(Failure::Usage(message)) => (2, message),
    };
    _ = writeln!(io::stderr(), "{}", message.trim_end());
    ExitCode::from(status)
}

/// Stands in for another program, if the name or the first word says so. The words are then in that program's syntax.
fn drive(name: &Path, words: Vec<OsString>) -> Option<Result<(), Failure>> {
    let name = name.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    Some(match (name, words.first().and_then(|first| first.to_str())) {
        (cc::C_NAME, _) => cc::run(Language::C, words),
        (cc::CXX_NAME | cc::INSTALLED_CXX_NAME, _) => cc::run(Language::Cxx, words),
        (cargo::NAME, _) => cargo::run(words),
        (cargo::RUSTC_NAME, _) => cargo::wrap_rustc(words),
        (cargo::RUSTDOC_NAME, _) => cargo::wrap_rustdoc(words),
        (cargo::LINKER_NAME | cargo::NAMED_LINKER_NAME, _) => cargo::link(words),
        (_, Some("cc")) => cc::run(Language::C, words[1..].to_vec()),
        (_, Some("c++")) => cc::run(Language::Cxx, words[1..].to_vec()),
        _ => return None,
    })
}

fn execute(arguments: &Arguments) -> Result<ExitCode, Failure> {
    match &arguments.command {
        Some(Command::Run(arguments)) => return run::run(arguments),
        Some(Command::Check(arguments)) => return check::run(arguments),
        Some(Command::Reduce(arguments)) => return reduce::run(arguments),
        Some(Command::Cc(_) | Command::Cxx(_)) => unreachable!("their words are not parsed"),
        Some(Command::Completions { shell }) => install::completions(*shell),
        Some(Command::Replay(arguments)) => replay::run(arguments),
        Some(Command::Man) => install::man(),
        Some(Command::Links { folder }) => install::links(folder.as_deref()),
        None => compile::run(arguments),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn report_bug(panic: &std::panic::PanicHookInfo) {
    let backtrace = std::backtrace::Backtrace::capture();
    _ = writeln!(io::stderr(), "error: a bug in hardie {}: {panic}", Activity::current());
    if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
        _ = writeln!(io::stderr(), "{backtrace}");
    }
    threads::release();
    std::process::exit(STATUS_BUG);
}

/// Shows what the inspection options asked for.
fn show_inspection(printed: &str, times: &Times, options: &Options) {
    _ = io::stderr().write_all(printed.as_bytes());
    if options.optimizer.time_passes {
        _ = write!(io::stderr(), "{times}");
    }
}
