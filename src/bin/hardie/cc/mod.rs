//! `hardie cc` and `hardie c++`: a C compiler's command line, with clang as the front end.

mod attached;
mod clang;
mod flags;
mod listing;
mod lto;
mod refusals;
mod sanitizers;
mod side_files;
mod unmerged;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use self::clang::Clang;
use self::flags::{Flags, Goal, Input, Item, Kind};
use crate::compile::{self, Settings};
use crate::files::{self, Contents};
use crate::{Failure, progress, threads, tools};

pub const C_NAME: &str = "hardie-cc";
pub const CXX_NAME: &str = "hardie-c++";
/// The same, as Cargo can install it.
pub const INSTALLED_CXX_NAME: &str = "hardie-cxx";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
}

pub fn run(language: Language, words: Vec<OsString>) -> Result<(), Failure> {
    let clang = Clang::find(language)?;
    let mut flags = Flags::parse(tools::expand_response_files(words.clone())?)?;
    if flags.options().any(|(option, _)| option == "--version") {
        return version(&clang, &words);
    } else if flags.goal == Goal::NoCode || flags.has(&["-dumpmachine", "-dumpversion", "--help"]) {
        return Err(tools::replace_process(clang.command().args(words)));
    }
    protect_inputs(&flags)?;
    if flags.lto && sanitizers::has_cfi(&flags) {
        // Without it, clang neither describes types nor links their run-time library.
        flags.items.push(Item::Option("-flto".into(), None));
    }
    let (scratch, command) = (files::scratch()?, clang.command());
    side_files::save_database(
        &flags,
        &[command.get_program()].into_iter().chain(command.get_args()).collect::<Vec<_>>(),
    )?;
    if flags.goal == Goal::Link {
        adopt_bitcode_objects(&mut flags);
        link(&clang, &flags, scratch.path())
    } else {
        compile_each(&clang, &flags, scratch.path())
    }
}

fn protect_inputs(flags: &Flags) -> Result<(), Failure> {
    let outputs: HashSet<_> = match flags.goal {
        Goal::Link => flags.output.iter().filter_map(|path| files::identity(path)).collect(),
        _ => flags
            .inputs()
            .filter(|input| input.is_compiled())
            .filter_map(|input| files::identity(&flags.product(input)))
            .collect(),
    };
    match flags.inputs().find(|input| files::identity(&input.path).is_some_and(|own| outputs.contains(&own))) {
        Some(input) => Err(Failure::new(format_args!("the output would replace `{}`", input.path.display()))),
        None => Ok(()),
    }
}

/// Build tools know clang by its first line. ccache can tell from the whole that either program has changed.
fn version(clang: &Clang, words: &[OsString]) -> Result<(), Failure> {
    let mut text = tools::capture(clang.command().args(words))?;
    text.extend(concat!("Back end: hardie ", env!("CARGO_PKG_VERSION"), "\n").bytes());
    files::save(files::STANDARD.as_ref(), &text)
}

/// `-c` and `-S`.
fn compile_each(clang: &Clang, flags: &Flags, scratch: &Path) -> Result<(), Failure> {
    let (others, ours): (Vec<&Input>, Vec<&Input>) = flags.inputs().partition(|input| input.kind == Kind::Other);
    if others.is_empty() && ours.is_empty() {
        return Err(Failure::new("no input files"));
    } else if flags.output.is_some() && flags.inputs().filter(|input| input.is_compiled()).count() > 1 {
        return Err(Failure::new("`-o` cannot name the outputs of several sources"));
    }
    let processed = all(others.into_iter().map(|input| clang.process(flags, input, scratch)));
    let jobs: Vec<_> = ours.into_iter().map(|input| (input, flags.product(input))).collect();
    all([processed, compile(clang, flags, flags.level(), &jobs, scratch)])
}

/// Goes on after a failure, so that each source gets its product or its diagnostics.
fn all(outcomes: impl IntoIterator<Item = Result<(), Failure>>) -> Result<(), Failure> {
    let combine = |earlier, later| match (earlier, later) {
        (Failure::Input(first), Failure::Input(second)) => Failure::Input(format!("{}\n{second}", first.trim_end())),
        (Failure::Tool(_), failure) | (failure, _) => failure,
    };
    outcomes.into_iter().filter_map(Result::err).reduce(combine).map_or(Ok(()), Err)
}

/// Compiles each input to the file that it is paired with.
fn compile(
    clang: &Clang,
    flags: &Flags,
    level: &str,
    jobs: &[(&Input, PathBuf)],
    scratch: &Path,
) -> Result<(), Failure> {
    if jobs.is_empty() {
        return Ok(());
    }
    refusals::check(flags)?;
    let instrument = sanitizers::for_back_end(flags)?;
    let has_cfi = instrument.as_deref() == Some(sanitizers::CFI_OPTION);
    // Merging would spread coverage to the sources that are built without it.
    let is_merged = has_cfi || (instrument.is_none() && level != "-O0");
    let carries_bitcode = flags.lto && flags.goal != Goal::Assembly && is_merged;
    let mut settings = Settings::new(flags.for_back_end(level).into_iter().chain(instrument))?;
    if has_cfi {
        settings.instrument(unmerged::NeedsMerging);
    }
    let to_ir = |(input, _): &(&Input, PathBuf)| -> Result<Contents, Failure> {
        match input.kind {
            Kind::Ir | Kind::Bitcode => files::load(&input.path),
            _ => clang.translate(flags, input, scratch),
        }
    };
    // One by one, to keep the diagnostics in order.
    let modules: Vec<_> = jobs.iter().map(to_ir).collect();
    let finish = |((input, _), module): (&(&Input, PathBuf), Result<Contents, Failure>)| {
        let bytes = &module?;
        let mut output = settings.compile(&[compile::Input { name: &input.path, bytes }], None)?;
        if carries_bitcode {
            attached::attach(&mut output, bytes, &settings);
        }
        Ok(output)
    };
    threads::start(settings.jobs)?;
    let outputs: Vec<Result<_, Failure>> = progress::during(|| jobs.par_iter().zip(modules).map(finish).collect());
    all(jobs.iter().zip(outputs).map(|((_, product), output)| files::save(product, &output?)))
}

/// An object that clang made with `-flto` is bitcode, which the linker would hand to LLVM.
fn adopt_bitcode_objects(flags: &mut Flags) {
    for item in &mut flags.items {
        let mut start = [0; 4];
        if let Item::Input(input @ Input { kind: Kind::Other, .. }) = item
            && input.path.is_file()
            && File::open(&input.path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && hardie::is_bitcode(&start)
        {
            input.kind = Kind::Bitcode;
        }
    }
}

fn link(clang: &Clang, flags: &Flags, scratch: &Path) -> Result<(), Failure> {
    let (mut words, mut jobs, mut language) = (Vec::new(), Vec::new(), None);
    for (place, item) in flags.items.iter().enumerate() {
        let Item::Input(input) = item else {
            words.extend(item.words());
            continue;
        };
        // `-flto` must see every object of the link, and clang would delete its own.
        let is_left_to_clang = input.kind == Kind::Other && !(flags.lto && input.is_assembly());
        let forced = input.language.as_deref().filter(|_| is_left_to_clang);
        if std::mem::replace(&mut language, forced) != forced {
            words.extend(["-x", forced.unwrap_or("none")].map(OsString::from));
        }
        if is_left_to_clang {
            words.push(input.path.clone().into());
            continue;
        }
        // The linker's messages show the name.
        let folder = scratch.join(place.to_string());
        files::make_folder(&folder)?;
        let object = folder.join(input.path.file_name().unwrap_or("input".as_ref())).with_extension("o");
        words.push(object.clone().into());
        match input.kind {
            Kind::Other => clang.assemble(flags, input, &object, scratch)?,
            _ => jobs.push((input, object)),
        }
    }
    let (adopted, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|(input, _)| input.kind == Kind::Bitcode);
    compile(clang, flags, flags.level(), &jobs, scratch)?;
    compile(clang, flags, if flags.has(&["-O"]) { flags.level() } else { "-O2" }, &adopted, scratch)?;
    let has_sources = flags.inputs().any(Input::is_compiled);
    words.extend(clang::output_words(flags).chain(has_sources.then(|| "-Qunused-arguments".into())));
    if flags.lto && flags.inputs().next().is_some() {
        return lto::link(clang, &words, flags.output.as_deref().unwrap_or("a.out".as_ref()), scratch);
    }
    threads::release();
    clang.run(&words, scratch)
}
