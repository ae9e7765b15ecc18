//! The installed clang, which preprocesses, parses, assembles `.s` files and drives the system's linker.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use super::flags::{Flags, Goal, Input};
use super::{Language, side_files};
use crate::files::{self, Contents};
use crate::{Failure, tools};

const PROGRAM_VARIABLE: &str = "HARDIE_CLANG";
/// The versions whose bitcode hardie reads.
const VERSIONS: std::ops::RangeInclusive<u32> = 15..=22;

pub struct Clang {
    program: PathBuf,
    language: Language,
}

impl Clang {
    /// The one that the user has named, or else the newest on the path that fits.
    pub fn find(language: Language) -> Result<Self, Failure> {
        let named = std::env::var_os(PROGRAM_VARIABLE).filter(|program| !program.is_empty());
        let program = named.map(PathBuf::from).or_else(on_path).ok_or_else(|| {
            let (oldest, newest) = VERSIONS.into_inner();
            Failure::new(format_args!(
                "hardie needs clang as its front end for C and C++, and found none on the path; \
                 install a version from {oldest} to {newest}, or set {PROGRAM_VARIABLE} to its file"
            ))
        })?;
        Ok(Self { program, language })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args((self.language == Language::Cxx).then_some("--driver-mode=g++"));
        command
    }

    pub fn run(&self, words: &[OsString], scratch: &Path) -> Result<(), Failure> {
        tools::run(&mut tools::driver_command(self.command(), words, scratch)?)
    }

    pub fn run_quietly(&self, words: &[OsString], scratch: &Path) -> Result<Output, Failure> {
        tools::run_quietly(&mut tools::driver_command(self.command(), words, scratch)?)
    }

    /// The bitcode of a source, untouched by LLVM's passes.
    pub fn translate(&self, flags: &Flags, source: &Input, scratch: &Path) -> Result<Contents, Failure> {
        const TO_BITCODE: &str = "-c -emit-llvm -Xclang -disable-llvm-passes -Xclang -no-emit-llvm-uselists -o";
        // Some options have the front end print, so its standard output is the user's.
        let output = scratch.join("source.bc");
        let mut words = options_for_one_input(flags);
        words.extend(side_files::names(flags, source));
        words.extend(TO_BITCODE.split(' ').map(OsString::from).chain([output.clone().into()]).chain(source.words()));
        self.run(&words, scratch)?;
        // The next source must not write into a file that is still mapped.
        let bitcode = files::load(&output);
        _ = std::fs::remove_file(output);
        bitcode
    }

    /// Does what `-c` or `-S` asks with an input that hardie has no part in.
    pub fn process(&self, flags: &Flags, input: &Input, scratch: &Path) -> Result<(), Failure> {
        let mut words = options_for_one_input(flags);
        words.push(flags.step().into());
        words.extend(output_words(flags).chain(input.words()));
        self.run(&words, scratch)
    }

    /// Assembles an input of a link.
    pub fn assemble(&self, flags: &Flags, source: &Input, object: &Path, scratch: &Path) -> Result<(), Failure> {
        let mut words = options_for_one_input(flags);
        words.extend(side_files::names(flags, source));
        words.extend(["-c".into(), "-o".into(), object.into()].into_iter().chain(source.words()));
        self.run(&words, scratch)
    }
}

pub fn output_words(flags: &Flags) -> impl Iterator<Item = OsString> {
    flags.output.iter().flat_map(|output| ["-o".into(), output.into()])
}

fn options_for_one_input(flags: &Flags) -> Vec<OsString> {
    // Another step of the same command may have a use for an option.
    let has_other_steps = flags.goal == Goal::Link || flags.inputs().count() > 1;
    flags.option_words().chain(has_other_steps.then(|| "-Qunused-arguments".into())).collect()
}

fn on_path() -> Option<PathBuf> {
    let own = files::own_program().ok();
    // A link to this program, or one by which ccache or distcc poses as clang, would only lead back here or waste time.
    let is_clang = |path: &PathBuf| {
        path.canonicalize()
            .is_ok_and(|real| !real.ends_with("ccache") && !real.ends_with("distcc") && Some(real) != own)
    };
    let names = VERSIONS.rev().map(|version| format!("clang-{version}")).chain(["clang".into()]);
    names.into_iter().find_map(|name| tools::on_path(&name).into_iter().find(is_clang))
}
