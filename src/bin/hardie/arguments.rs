//! The command line.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand, ValueEnum};
use hardie::instrument::{self, Instrumentation};
use hardie::ir::RelocationModel;
use hardie::{Bisection, Emit, Level, OptimizerOptions, Options, Pass, ReaderOptions};

/// The options that `llc` spells with one dash.
const LLC_OPTIONS: &[&str] =
    &["filetype", "mtriple", "mcpu", "mattr", "relocation-model", "function-sections", "data-sections"];

/// Compiles LLVM IR to x86-64 ELF objects.
#[derive(Parser)]
#[command(name = "hardie", version, args_override_self = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, disable_help_subcommand = true)]
#[command(after_help = "\
The options that llc has may be written with one dash, as in -filetype=obj.
To build a Rust project, put `cargo hardie` in the place of `cargo`.
Exit status: 0 success, 1 bad or unsupported input, 2 wrong usage, 101 a bug in hardie.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// LLVM text or bitcode; `-` is standard input. Several are linked into one module
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,

    /// Where to write; `-` is standard output [default: INPUT with the extension .o or .s; other text to standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// What to produce
    #[arg(long, visible_alias = "filetype", value_name = "KIND", default_value = "obj")]
    emit: Kind,

    /// Write a web page with each stage of this function, in place of other output [default: INPUT with the extension .html]
    #[arg(long, value_name = "FUNCTION", conflicts_with = "emit", help_heading = "Inspection")]
    dump_html: Option<OsString>,

    /// Where the code may be loaded
    #[arg(long, value_name = "MODEL", default_value = "pic")]
    relocation_model: Model,

    /// Give each function a section of its own
    #[arg(long)]
    function_sections: bool,

    /// Give each variable a section of its own
    #[arg(long)]
    data_sections: bool,

    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Compile and link C as `cc` does, with clang as the front end
    Cc(Driver),
    /// Compile and link C++ as `c++` does, with clang as the front end
    #[command(name = "c++")]
    Cxx(Driver),
    /// Compile a module in memory and call its `main`, whose status is the exit status
    Run(Run),
    /// Run a module's `main` in the interpreter and compiled, and compare the two
    Check(Check),
    /// Shrink a module while it still fails, and name the pass to blame
    Reduce(Reduce),
    /// Print the path that a program built with --instrument=trace took
    Replay(Replay),
    /// Print a script that completes hardie's commands and options in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
    /// Make the links hardie-cc and hardie-c++, for tools that want a compiler in one word
    Links {
        /// Where to make them [default: beside this program]
        folder: Option<PathBuf>,
    },
}

// Only for the help, the completions and the man page: the words are not parsed here.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Driver {
    /// The options and files that clang takes. HARDIE_CLANG names the clang to use; HARDIE_FLAGS holds more options for hardie
    #[arg(allow_hyphen_values = true, value_hint = clap::ValueHint::AnyPath)]
    args: Vec<OsString>,
}

/// How many instructions to interpret before giving up on a comparison.
pub const FUEL: u64 = 1_000_000_000;

#[derive(Args)]
#[command(
    args_override_self = true,
    after_help = "\
The exit status, the standard output and the exported variables are compared.
Exit status: 0 they agree, 1 the program cannot be judged, 3 the optimized IR is wrong, 4 the machine code is wrong."
)]
pub struct Check {
    /// LLVM text or bitcode; `-` is standard input
    pub input: PathBuf,

    /// Give up after interpreting this many instructions
    #[arg(long, value_name = "N", default_value_t = FUEL)]
    pub fuel: u64,

    /// Allocate only the registers that calls need, to provoke spills
    #[arg(long)]
    pub few_registers: bool,

    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Reduce {
    /// LLVM text or bitcode; `-` is standard input
    pub input: PathBuf,

    /// Where to write; `-` is standard output [default: INPUT with the extension .reduced.ll]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// The optimization level of the default command
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2", conflicts_with = "command")]
    pub level: LevelName,

    /// Count a failure only if the command prints this text
    #[arg(long, value_name = "TEXT")]
    pub matching: Option<String>,

    /// Keep `main` free of undefined behaviour, as a command that looks for wrong results needs
    #[arg(long)]
    pub keep_defined: bool,

    /// Only look for the pass and function to blame
    #[arg(long)]
    pub bisect_only: bool,

    /// What must keep failing with the same status. The word `{}` becomes the module's path, which otherwise comes last;
    /// `{bisect}` becomes hardie's option `--bisect` [default: hardie check --verify-each {bisect}]
    #[arg(last = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
#[command(
    args_override_self = true,
    after_help = "\
The compiler's options matter only for a trace from --instrument=variants: give those of the build.
Exit status: 0 the whole run was printed, 1 the log ends early, is damaged or belongs to another module."
)]
pub struct Replay {
    /// The log that the program wrote
    pub log: PathBuf,

    /// The LLVM text or bitcode of each object whose path is wanted
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,

    /// The inputs were compiled together, as one module
    #[arg(long)]
    pub link: bool,

    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub struct Run {
    /// Run the unoptimized IR in the reference interpreter, which reports undefined behaviour
    #[arg(long)]
    pub interpret: bool,

    #[command(flatten)]
    pub common: Common,

    /// LLVM text or bitcode (`-` is standard input), then the program's arguments
    #[arg(required = true, trailing_var_arg = true, num_args = 1.., value_names = ["INPUT", "ARGS"])]
    pub words: Vec<OsString>,
}

// What applies wherever the code ends up. A doc comment would replace the description of each subcommand.
#[derive(Args)]
pub struct Common {
    /// The optimization level
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2")]
    level: LevelName,

    /// The most threads to use; under make or Cargo, their jobserver may allow fewer [default: all cores]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,

    /// Replace the module's target triple
    #[arg(long, value_name = "TRIPLE")]
    mtriple: Option<String>,

    /// The CPU of functions that name none, such as x86-64-v3
    #[arg(long, value_name = "CPU")]
    mcpu: Option<String>,

    /// Turn CPU features on or off, such as +popcnt,-bmi2
    #[arg(long, value_name = "FEATURES", allow_hyphen_values = true)]
    mattr: Option<String>,

    /// Add instrumentation; may be given several times
    #[arg(long, value_name = "NAME[:OPTIONS]", value_parser = instrument::parse)]
    instrument: Vec<Arc<dyn Instrumentation>>,

    /// Replace the middle end by these passes, or by `none`
    #[arg(long, value_name = "LIST", value_parser = Pass::parse_list, help_heading = "Inspection")]
    passes: Option<std::vec::Vec<Pass>>,

    /// Switch these passes off
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = optional_pass, help_heading = "Inspection")]
    disable: Vec<Pass>,

    /// Print each function to standard error after these passes
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Inspection")]
    print_after: Vec<Pass>,

    /// Optimize only functions whose name's hash ends in BITS, and only by the first STEPS passes
    #[arg(long, value_name = "BITS[:STEPS]", help_heading = "Inspection")]
    bisect: Option<Bisection>,

    /// Print what the passes decide, and why, to standard error
    #[arg(long, help_heading = "Inspection")]
    remarks: bool,

    /// Print the time of each stage and pass to standard error
    #[arg(long, help_heading = "Inspection")]
    time_passes: bool,

    /// Verify every body, used or not, and again after each pass
    #[arg(long, help_heading = "Inspection")]
    verify_each: bool,

    /// Prove each register allocation right (slow)
    #[arg(long, help_heading = "Inspection")]
    check_allocation: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// An ELF object
    Obj,
    /// Assembly for GNU as
    Asm,
    /// The optimized IR, as LLVM text
    Llvm,
    /// The selection DAGs, for Graphviz
    Dag,
    /// Machine IR, before and after register allocation
    Mir,
}

#[derive(Clone, Copy, ValueEnum)]
enum Model {
    /// Anywhere
    Pic,
    /// In an executable at a fixed address
    Static,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LevelName {
    #[value(name = "0")]
    Zero,
    #[value(name = "1")]
    One,
    #[value(name = "2")]
    Two,
    #[value(name = "3")]
    Three,
    #[value(name = "s", alias = "z")]
    Size,
}

impl LevelName {
    /// What follows `-O`.
    pub fn spelling(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }
}

/// Gives a second dash to the options that `llc` spells with one.
fn respell(word: OsString) -> OsString {
    let name = word.to_str().and_then(|text| text.strip_prefix('-')).and_then(|text| text.split('=').next());
    if name.is_some_and(|name| LLC_OPTIONS.contains(&name)) {
        OsString::from_iter(["-".as_ref(), word.as_os_str()])
    } else {
        word
    }
}

impl Arguments {
    /// Reads the process's arguments, or exits with status 2.
    pub fn from_environment() -> Self {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        let mut arguments = Self::parse_from(words.iter().cloned().map(respell));
        // Another program gets its arguments as they were typed.
        if let Some(Command::Run(Run { words: passed, .. }) | Command::Reduce(Reduce { command: passed, .. })) =
            &mut arguments.command
        {
            *passed = words.split_off(words.len() - passed.len());
        }
        arguments
    }

    /// The plain command with these options, or what is wrong with them.
    pub fn from_options(options: &[String]) -> Result<Self, String> {
        let words = ["hardie", "-"].into_iter().chain(options.iter().map(String::as_str));
        match Self::try_parse_from(words.map(OsString::from).map(respell)) {
            Ok(arguments) if arguments.inputs.len() == 1 && arguments.output.is_none() => Ok(arguments),
            Ok(_) => Err("files cannot be named here".into()),
            Err(error) => Err(error.to_string().lines().next().unwrap_or_default().replacen("error: ", "", 1)),
        }
    }

    pub fn options(&self) -> Options {
        let mut common = self.common.options();
        common.optimizer.watch = self.dump_html.as_ref().map(|name| hardie::Watch::new(name.as_encoded_bytes()).into());
        Options {
            emit: match self.emit {
                _ if self.dump_html.is_some() => Emit::Html,
                Kind::Obj => Emit::Object,
                Kind::Asm => Emit::Assembly,
                Kind::Llvm => Emit::Llvm,
                Kind::Dag => Emit::Dag,
                Kind::Mir => Emit::Mir,
            },
            relocation_model: match self.relocation_model {
                Model::Pic => RelocationModel::Pic,
                Model::Static => RelocationModel::Static,
            },
            function_sections: self.function_sections,
            data_sections: self.data_sections,
            progress: Some(crate::progress::COMPILED.clone()),
            ..common
        }
    }
}

impl Common {
    pub fn options(&self) -> Options {
        let level = match self.level {
            LevelName::Zero => Level::O0,
            LevelName::One => Level::O1,
            LevelName::Two => Level::O2,
            LevelName::Three => Level::O3,
            LevelName::Size => Level::Os,
        };
        let optimizer = OptimizerOptions {
            level,
            passes: self.passes.clone(),
            instrument: self.instrument.clone(),
            disabled: self.disable.clone(),
            verify_each: self.verify_each,
            print_after: self.print_after.clone(),
            remarks: self.remarks,
            time_passes: self.time_passes,
            bisect: self.bisect,
            ..OptimizerOptions::default()
        };
        let reader =
            ReaderOptions { triple: self.mtriple.clone(), cpu: self.mcpu.clone(), features: self.mattr.clone() };
        Options { optimizer, reader, check_allocation: self.check_allocation, ..Options::default() }
    }
}

fn optional_pass(name: &str) -> Result<Pass, String> {
    match name.parse() {
        Ok(Pass::AlwaysInline) => Err("programs rely on it, so it cannot be switched off".into()),
        parsed => parsed.map_err(|unknown| unknown.to_string()),
    }
}
