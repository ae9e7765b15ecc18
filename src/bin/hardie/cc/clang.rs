//! The installed clang, which preprocesses, parses, assembles `.s` files and drives the system's linker.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Language;
use super::flags::{Flags, Goal, Input, Item};
use crate::{Failure, files, tools};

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

    pub fn capture(&self, words: &[OsString], scratch: &Path) -> Result<Vec<u8>, Failure> {
        tools::capture(&mut tools::driver_command(self.command(), words, scratch)?)
    }

    /// The bitcode of a source, untouched by LLVM's passes.
    pub fn translate(&self, flags: &Flags, source: &Input, scratch: &Path) -> Result<Vec<u8>, Failure> {
        const TO_BITCODE: &str = "-c -emit-llvm -Xclang -disable-llvm-passes -Xclang -no-emit-llvm-uselists -o -";
        let mut words = options_for_one_input(flags);
        words.extend(dependency_defaults(flags, source));
        words.extend(TO_BITCODE.split(' ').map(OsString::from).chain(source.words()));
        self.capture(&words, scratch)
    }

    /// Does what `-c` or `-S` asks with an input that hardie has no part in.
    pub fn process(&self, flags: &Flags, input: &Input, scratch: &Path) -> Result<(), Failure> {
        let mut words = options_for_one_input(flags);
        words.push(if flags.goal == Goal::Assembly { "-S" } else { "-c" }.into());
        words.extend(output_words(flags).chain(input.words()));
        self.run(&words, scratch)
    }
}

pub fn output_words(flags: &Flags) -> impl Iterator<Item = OsString> {
    flags.output.iter().flat_map(|output| ["-o".into(), output.into()])
}

fn options_for_one_input(flags: &Flags) -> Vec<OsString> {
    let options = flags.items.iter().filter(|item| matches!(item, Item::Option(..))).flat_map(Item::words);
    // Another step of the same command may have a use for an option.
    let has_other_steps = flags.goal == Goal::Link || flags.inputs().count() > 1;
    options.chain(has_other_steps.then(|| "-Qunused-arguments".into())).collect()
}

/// The file and the target of `-MD`, which clang would take from an `-o` that it does not get to see.
fn dependency_defaults(flags: &Flags, source: &Input) -> Vec<OsString> {
    let (mut words, product) = (Vec::<OsString>::new(), flags.product(source));
    let through_preprocessor = flags.has(&["-Wp,-MD,", "-Wp,-MMD,"]);
    if through_preprocessor || flags.has(&["-MD", "-MMD", "--write-dependencies", "--write-user-dependencies"]) {
        if !through_preprocessor && !flags.has(&["-MF"]) {
            words.extend(["-MF".into(), product.with_extension("d").into()]);
        }
        if !flags.has(&["-MT", "-MQ"]) {
            words.extend(["-MQ".into(), product.into()]);
        }
    }
    words
}

fn on_path() -> Option<PathBuf> {
    let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    let own = files::own_program().ok();
    // A link to this program, or one by which ccache or distcc poses as clang, would only lead back here or waste time.
    let is_clang = |path: &PathBuf| {
        path.canonicalize().is_ok_and(|real| {
            real.is_file() && !real.ends_with("ccache") && !real.ends_with("distcc") && Some(real) != own
        })
    };
    let names = VERSIONS.rev().map(|version| format!("clang-{version}")).chain(["clang".into()]);
    names.into_iter().find_map(|name| folders.iter().map(|folder| folder.join(&name)).find(is_clang))
}
