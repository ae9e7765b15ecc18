//! `toy`: a small statically typed language, built on nothing but the public API of hardie.

mod generate;
mod lexer;
mod names;
mod parser;
mod repl;
mod source;
mod syntax;

use std::ffi::{CString, OsString, c_char};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{fs, ptr};

use clap::{Args, Parser, Subcommand, ValueEnum};
use hardie::{Emit, Jit, Level, Module, Options};

use generate::Purpose;
use source::Source;

/// A small statically typed language, compiled by hardie.
#[derive(Parser)]
#[command(name = "toy", version)]
struct Arguments {
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Compile a program to an executable, which `cc` links
    Build {
        #[command(flatten)]
        settings: Settings,
        /// The source file
        program: PathBuf,
        /// Where to write [default: the program's name without `.toy`]
        #[arg(short)]
        output: Option<PathBuf>,
        /// Print this instead
        #[arg(long, conflicts_with = "output")]
        emit: Option<Text>,
        /// A library, object or C file to link with
        #[arg(long, allow_hyphen_values = true)]
        link: Vec<OsString>,
    },
    /// Compile a program into this process, and run it
    Run {
        #[command(flatten)]
        settings: Settings,
        /// Use hardie's interpreter
        #[arg(long)]
        interpret: bool,
        /// Tell `perf` the names of the functions
        #[arg(long)]
        perf: bool,
        /// The source file, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        words: Vec<OsString>,
    },
    /// Evaluate what is typed
    Repl {
        #[command(flatten)]
        effort: Effort,
    },
}

#[derive(Args)]
struct Settings {
    #[command(flatten)]
    effort: Effort,
    /// Add debug information
    #[arg(short = 'g')]
    is_debugged: bool,
}

#[derive(Args)]
struct Effort {
    /// How hard to optimize
    #[arg(short = 'O', default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
}

impl Effort {
    fn options(&self) -> Options {
        Options::at([Level::O0, Level::O1, Level::O2, Level::O3][usize::from(self.level)])
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Text {
    Asm,
    Llvm,
}

/// What to tell the user before giving up.
struct Failure(String);

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Failure(format!("error: {error}"))
    }
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().task {
        Task::Build { settings, program, emit: Some(text), .. } => print(&program, text, &settings),
        Task::Build { settings, program, output, link, .. } => {
            let output = output.unwrap_or_else(|| program.file_stem().unwrap_or_default().into());
            build(&program, &output, &link, &settings)
        }
        Task::Run { settings, interpret: true, words, .. } => interpret(&words, &settings),
        Task::Run { settings, perf, words, .. } => run(&words, perf, &settings),
        Task::Repl { effort } => repl::run(effort.options()),
    };
    let Err(Failure(message)) = outcome else { return ExitCode::SUCCESS };
    eprintln!("{message}");
    ExitCode::FAILURE
}

/// Without a linker, each function of C must be in this process.
fn find_externs(program: &syntax::Program) -> source::Result<()> {
    let mut externs =
        program.functions.iter().filter(|function| function.body.is_none()).map(|function| &function.name);
    match externs.find(|name| hardie::jit::host_symbol(name.text.as_bytes()).is_none()) {
        Some(name) => name.span.error(format!("the C library has no function `{}`", name.text)),
        None => Ok(()),
    }
}

fn translate(path: &Path, settings: &Settings) -> Result<Module, Failure> {
    translate_checked(path, settings, |_| Ok(()))
}

fn translate_checked(
    path: &Path,
    settings: &Settings,
    check: fn(&syntax::Program) -> source::Result<()>,
) -> Result<Module, Failure> {
    let text = fs::read_to_string(path)
        .map_err(|error| Failure(format!("error: cannot read `{}`: {error}", path.display())))?;
    let source = Source::new(&path.to_string_lossy(), &text);
    let program = parser::parse(&source.text);
    let module = program.and_then(|program| {
        check(&program)?;
        generate::generate(&source, &program, &mut Default::default(), Purpose::Program, settings.is_debugged)
    });
    module.map_err(|error| Failure(source.render(&error)))
}

fn print(program: &Path, text: Text, settings: &Settings) -> Result<(), Failure> {
    let emit = if let Text::Asm = text { Emit::Assembly } else { Emit::Llvm };
    Ok(io::stdout()
        .write_all(&translate(program, settings)?.compile(&Options { emit, ..settings.effort.options() })?.bytes)?)
}

fn build(program: &Path, output: &Path, link: &[OsString], settings: &Settings) -> Result<(), Failure> {
    let bytes = translate(program, settings)?.compile(&settings.effort.options())?.bytes;
    if fs::canonicalize(output).ok() == Some(fs::canonicalize(program)?) {
        return Err(Failure("error: the executable would replace its source; name another with `-o`".into()));
    }
    let mut object = tempfile::Builder::new().suffix(".o").tempfile()?;
    object.write_all(&bytes)?;
    let linked = Command::new("cc").arg(object.path()).args(link).args(["-lm", "-o"]).arg(output).status();
    match linked.map_err(|error| Failure(format!("error: cannot run `cc`: {error}")))?.success() {
        true => Ok(()),
        false => Err(Failure("error: linking failed".into())),
    }
}

fn interpret(words: &[OsString], settings: &Settings) -> Result<(), Failure> {
    let arguments: Vec<&[u8]> = words.iter().map(|word| word.as_bytes()).collect();
    let status = translate(words[0].as_ref(), settings)?.interpret(&arguments, io::stdout(), io::stderr())?;
    io::stdout().flush()?;
    std::process::exit(status)
}

#[allow(unsafe_code, reason = "running the user's program")]
fn run(words: &[OsString], perf_map: bool, settings: &Settings) -> Result<(), Failure> {
    let mut jit = Jit::new(Options { perf_map, ..settings.effort.options() });
    jit.add(translate_checked(words[0].as_ref(), settings, find_externs)?)?;
    let main = jit.function::<fn(i32, *const *const c_char) -> i32>("main")?;
    let words = words.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
    // SAFETY: the arguments are as C has them, and the program's calls of C are the user's affair. Like an executable,
    // it ends when its output is closed.
    std::process::exit(unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        main.call(words.len() as i32, pointers.as_ptr())
    })
}
