//! The wrappers of rustc and rustdoc.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::objects::{self, Plan, saved_bitcode};
use super::{
    BUILD_SCRIPT_VARIABLE, HOME_VARIABLE, IDENTITY_VARIABLE, LINKER_NAME, NAMED_LINKER_NAME, RUSTDOC_VARIABLE,
    inherited,
};
use crate::archive::{self, Member};
use crate::compile::{Input, added_flags};
use crate::{Failure, files, tools};

/// The options of `-C` and `-Z` that only LLVM can carry out.
const REFUSED: &[&str] = &["llvm-args", "passes", "profile-generate", "profile-use", "sanitizer", "codegen-backend"];

/// What a command for rustc or rustdoc says. Ours are added after its words, where they win.
struct Invocation {
    words: Vec<String>,
}

impl Invocation {
    /// A response file has one word in each line.
    fn new(words: &[OsString]) -> Self {
        let expand = |word: &OsString| {
            let word = word.to_string_lossy();
            let file = word.strip_prefix('@').and_then(|path| std::fs::read_to_string(path).ok());
            file.map_or_else(|| vec![word.to_string()], |text| text.lines().map(String::from).collect())
        };
        Self { words: words.iter().flat_map(expand).collect() }
    }

    fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word == flag)
    }

    /// The values of an option, whether joined to it or in the next word.
    fn values(&self, name: &'static str) -> impl DoubleEndedIterator<Item = &str> {
        self.words.iter().enumerate().filter_map(move |(index, word)| match word.strip_prefix(name)? {
            "" => self.words.get(index + 1).map(String::as_str),
            joined if name.starts_with("--") => joined.strip_prefix('='),
            joined => Some(joined),
        })
    }

    /// The last value of `-C name`, which is empty if it has none.
    fn setting(&self, name: &str) -> Option<&str> {
        let settings = self.values("-Z").chain(self.values("--codegen")).chain(self.values("-C"));
        let mut settings = settings.map(|setting| setting.split_once('=').unwrap_or((setting, "")));
        settings.rfind(|(key, _)| key.replace('_', "-") == name).map(|(_, value)| value)
    }

    fn is_on(&self, name: &str) -> bool {
        self.setting(name).is_some_and(|value| !matches!(value, "n" | "no" | "off" | "false"))
    }

    fn makes(&self, kinds: &[&str]) -> bool {
        self.values("--crate-type").flat_map(|list| list.split(',')).any(|kind| kinds.contains(&kind))
    }

    fn emits(&self, kind: &str) -> bool {
        self.values("--emit").flat_map(|list| list.split(',')).any(|emitted| emitted.split('=').next() == Some(kind))
    }

    fn level(&self) -> &str {
        self.setting("opt-level").unwrap_or(if self.has("-O") { "3" } else { "0" })
    }

    /// The attribute can only be in the crate's root. Where the word means something else, more files are kept.
    fn may_lack_builtins(&self) -> bool {
        let roots = self.words.iter().filter(|word| word.ends_with(".rs"));
        roots.filter_map(|root| std::fs::read_to_string(root).ok()).any(|text| text.contains("no_builtins"))
    }

    fn check(&self) -> Result<(), Failure> {
        let is_linker = |name: &&str| name.ends_with("ld") && !name.ends_with("mold");
        if let Some(target) = self.values("--target").find(|target| !target.starts_with("x86_64-unknown-linux-")) {
            refuse(format!("the target `{target}`"))
        } else if let Some(name) = REFUSED.iter().find(|name| self.setting(name).is_some()) {
            refuse(format!("rustc's option `{name}`"))
        } else if let Some(linker) = self.setting("linker").filter(is_linker) {
            refuse(format!("the linker `{linker}`, which is not a C compiler,"))
        } else {
            self.check_products()
        }
    }

    fn check_products(&self) -> Result<(), Failure> {
        let kind = ["obj", "asm"].into_iter().find(|kind| self.emits(kind));
        kind.map_or(Ok(()), |kind| refuse(format!("`--emit={kind}`")))
    }

    fn plan(&self, folder: PathBuf) -> Plan {
        let mut words = vec![format!("-O{}", self.level()), "--function-sections".into(), "--data-sections".into()];
        words.extend((self.setting("relocation-model") == Some("static")).then(|| "--relocation-model=static".into()));
        let switches = [("no-vectorize-loops", "--disable=vectorize"), ("no-vectorize-slp", "--disable=bundle")];
        words.extend(switches.into_iter().filter(|(name, _)| self.is_on(name)).map(|(_, word)| word.into()));
        let is_whole = self.is_on("lto") && !self.is_on("prefer-dynamic") && !self.makes(&["lib", "rlib", "dylib"]);
        // Below level 2, an incremental build is for quick rebuilds, which the cached units give.
        let keeps_units = self.level() == "0" || self.level() == "1" && self.setting("incremental").is_some();
        let linker = self.setting("linker").unwrap_or("cc").into();
        Plan { words, merges: is_whole || !keeps_units, is_whole, linker, folder }
    }

    /// Makes `command` stop at bitcode, and link through this program.
    fn redirect(&self, command: &mut Command, plan: &Plan) -> Result<(), Failure> {
        self.check()?;
        let mut linker = OsString::from("-Clinker=");
        linker.push(home()?.join(if chooses_linker(&plan.linker) { NAMED_LINKER_NAME } else { LINKER_NAME }));
        command
            .args(["-Clto=off", "-Clinker-plugin-lto", "-Cno-prepopulate-passes", "-Csplit-debuginfo=off"])
            .arg(linker)
            .args(self.may_lack_builtins().then_some("-Csave-temps"));
        // rustc then copies no inline function into several units, only for all but one copy to be merged again.
        if plan.merges && self.setting("incremental").is_none() {
            command.arg("-Ccodegen-units=1");
        }
        // What the inspection options print for a program comes from the linker, which rustc keeps quiet.
        command.args((!added_flags().is_empty()).then_some("--force-warn=linker-messages"));
        plan.export(command);
        Ok(())
    }
}

/// Whether rustc, told to link with this C compiler, would not make it use `rust-lld`.
fn chooses_linker(compiler: &str) -> bool {
    let stem = Path::new(compiler).file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.rsplit('-').find(|part| !part.bytes().all(|byte| byte.is_ascii_digit()));
    matches!(name, Some("gcc" | "g++" | "clang" | "clang++"))
}

fn refuse(what: String) -> Result<(), Failure> {
    Err(Failure::new(format_args!("{what} is not supported by hardie")))
}

fn home() -> Result<PathBuf, Failure> {
    inherited(HOME_VARIABLE).map(PathBuf::from)
}

/// `words` are the real program and its arguments.
pub fn wrap_rustc(words: Vec<OsString>) -> Result<(), Failure> {
    let (program, words) = words.split_first().ok_or_else(|| Failure::usage("the path of rustc is missing"))?;
    let (invocation, mut command) = (Invocation::new(words), Command::new(program));
    command.args(words);
    // Cargo hands its wrapper on to build scripts, whose probes and nested builds may be for any target.
    if std::env::var_os(BUILD_SCRIPT_VARIABLE).is_some() {
        return Err(tools::replace_process(&mut command));
    }
    let (name, out) = (invocation.values("--crate-name").next(), invocation.values("--out-dir").next());
    // The rest are queries and `cargo check`, to which the user may have added `--emit=asm`.
    let (Some(name), Some(out), true) = (name, out.map(Path::new), invocation.emits("link")) else {
        invocation.check_products()?;
        return Err(tools::replace_process(&mut command));
    };
    let stem = format!("{name}{}", invocation.setting("extra-filename").unwrap_or_default());
    let scratch = files::scratch()?;
    let kept =
        home()?.join("objects").join(format!("{stem}-{}", objects::digest([out.as_os_str().as_encoded_bytes()])));
    let plan = invocation.plan(if invocation.setting("incremental").is_some() { kept } else { scratch.path().into() });
    invocation.redirect(&mut command, &plan)?;
    let stamp = plan.folder.join("started");
    files::make_folder(&plan.folder).and_then(|()| files::save(&stamp, b""))?;
    tools::run(&mut command)?;

    if invocation.makes(&["lib", "rlib"]) && !invocation.has("--test") {
        // Cargo asks for bitcode alone where a library serves only link-time optimization.
        compile_library(&out.join(format!("lib{stem}.rlib")), &stem, &plan, invocation.is_on("linker-plugin-lto"))?;
    }
    if invocation.makes(&["staticlib"]) && !invocation.has("--test") {
        // One unit chooses the allocator. A linker must be able to leave it out if another library has brought one.
        let plan = Plan { merges: plan.is_whole, ..plan.clone() };
        compile_library(&out.join(format!("lib{stem}.a")), &stem, &plan, false)?;
    }
    objects::prune(&plan.folder, &stamp);
    if invocation.emits("dep-info") { depend_on_identity(&out.join(format!("{stem}.d"))) } else { Ok(()) }
}

/// Replaces the bitcode in an archive by objects. The names of the crate's own members start with `stem`.
fn compile_library(path: &Path, stem: &str, plan: &Plan, keeps_bitcode: bool) -> Result<(), Failure> {
    let (bytes, own) = (files::load(path)?, format!("{stem}."));
    let all = archive::members(path, &bytes)?;
    let saved = |member: &Member| match member.name.starts_with(own.as_bytes()) {
        true => saved_bitcode(&path.with_file_name(OsStr::from_bytes(member.name)), member.bytes),
        false => Ok(None),
    };
    let saved = all.iter().map(saved).collect::<Result<Vec<_>, _>>()?;
    let (mut bitcode, mut members) = (Vec::new(), Vec::new());
    for (member, saved) in all.into_iter().zip(&saved) {
        match saved {
            Some(bytes) => bitcode.push(Member { bytes, ..member }),
            None if !keeps_bitcode && hardie::is_bitcode(member.bytes) => bitcode.push(member),
            None => members.push(member),
        }
    }
    if bitcode.is_empty() {
        return Ok(());
    }
    let units: Vec<Input> = bitcode.iter().map(|member| Input { name: path, bytes: member.bytes }).collect();
    let others: Vec<&[u8]> = members.iter().map(|member| member.bytes).collect();
    let objects =
        plan.compile(&units, &others)?.iter().map(|object| files::load(object)).collect::<Result<Vec<_>, _>>()?;
    members.extend(bitcode.iter().zip(&objects).map(|(unit, bytes)| Member { name: unit.name, bytes }));
    archive::save(path, &members)
}

/// Cargo does not watch a wrapper, but it rebuilds a crate when a variable in this list changes.
fn depend_on_identity(list: &Path) -> Result<(), Failure> {
    let line = format!("\n# env-dep:{IDENTITY_VARIABLE}={}\n", inherited(IDENTITY_VARIABLE)?.display());
    let written = File::options().append(true).open(list).and_then(|mut file| file.write_all(line.as_bytes()));
    written.map_err(|error| Failure::io("write", list, &error))
}

/// rustdoc calls rustc by itself, so the linker compiles all of a doctest.
pub fn wrap_rustdoc(words: Vec<OsString>) -> Result<(), Failure> {
    let invocation = Invocation::new(&words);
    let mut command = Command::new(std::env::var_os(RUSTDOC_VARIABLE).unwrap_or("rustdoc".into()));
    command.args(words);
    if !invocation.has("--test") {
        return Err(tools::replace_process(&mut command));
    }
    let scratch = files::scratch()?;
    invocation.redirect(&mut command, &invocation.plan(scratch.path().into()))?;
    tools::run(&mut command)
}
