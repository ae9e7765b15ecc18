//! `cargo hardie`: Cargo, with rustc stopped at unoptimized bitcode.
//!
//! This program plays three more parts under other names. As Cargo's wrapper of [`rustc`], it adds the flags and then
//! replaces the bitcode in a new library by machine code. As rustc's [`linker`], it does the same for a program. As
//! rustdoc, it passes the flags on to the doctests.

mod linker;
mod objects;
mod rustc;
mod words;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use self::linker::run as link;
pub use self::rustc::{wrap_rustc, wrap_rustdoc};
use self::words::Words;
use crate::compile::{Settings, added_flags};
use crate::{Failure, files, tools};

pub const NAME: &str = "cargo-hardie";
pub const RUSTC_NAME: &str = "hardie-rustc";
pub const RUSTDOC_NAME: &str = "hardie-rustdoc";
/// From the ending, rustc knows to pass the arguments of a C compiler.
pub const LINKER_NAME: &str = "hardie-link-cc";
/// With this ending, it also leaves the choice of the linker to that compiler.
pub const NAMED_LINKER_NAME: &str = "hardie-link-gcc";

/// The folder with the links to this program, and with the cached objects.
const HOME_VARIABLE: &str = "CARGO_HARDIE_HOME";
/// Changes with this program and its options. Each crate depends on it.
const IDENTITY_VARIABLE: &str = "CARGO_HARDIE_IDENTITY";
const RUSTDOC_VARIABLE: &str = "CARGO_HARDIE_RUSTDOC";
/// Cargo sets it for build scripts alone.
const BUILD_SCRIPT_VARIABLE: &str = "CARGO_CFG_TARGET_ARCH";

const USAGE: &str = "\
Runs Cargo with hardie as the back end

Usage: cargo hardie <COMMAND> [ARGS]...

COMMAND is build, run, test, bench, install or any other command of Cargo, and takes its usual arguments.
Products go to the folder `hardie` in the target folder. HARDIE_FLAGS holds more options for hardie.
";

/// The first line is fixed by the specification that backup tools follow.
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# Build products of cargo hardie.\n";

pub fn run(mut words: Vec<OsString>) -> Result<(), Failure> {
    // Cargo repeats the name of its subcommand.
    if words.first().is_some_and(|first| first == "hardie") {
        words.remove(0);
    }
    let print = |text: &str| files::save(files::STANDARD.as_ref(), text.as_bytes());
    match words.first().and_then(|first| first.to_str()) {
        None => return Err(Failure::Usage(USAGE.into())),
        Some("-h" | "--help") => return print(USAGE),
        Some("-V" | "--version") => return print(concat!("cargo-hardie ", env!("CARGO_PKG_VERSION"), "\n")),
        Some(toolchain) if toolchain.starts_with('+') => {
            return Err(Failure::usage(format_args!("the toolchain comes first: `cargo {toolchain} hardie ...`")));
        }
        Some(_) => {}
    }
    let mut words = Words::parse(words);
    if !words.builds() {
        return Err(tools::replace_process(cargo().args(words.own).args(words.passed)));
    }
    Settings::new(None::<String>)?;
    let given = words.take("--target-dir").pop().or_else(|| std::env::var_os("CARGO_TARGET_DIR"));
    let outer = match given.filter(|folder| !folder.is_empty()) {
        Some(folder) => {
            Some(std::path::absolute(&folder).map_err(|error| Failure::io("find", folder.as_ref(), &error))?)
        }
        None => configured_target_folder(&words)?,
    };
    match outer {
        Some(outer) => Err(tools::replace_process(&mut cargo_in(&outer.join("hardie"), words)?)),
        None => tools::run(&mut cargo_in(files::scratch()?.path(), words)?),
    }
}

fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
}

/// Where Cargo would build. `None` if it installs from a registry or a repository, and so keeps nothing.
fn configured_target_folder(words: &Words) -> Result<Option<PathBuf>, Failure> {
    let mut manifest = words.values("--manifest-path").pop().map(PathBuf::from);
    if words.command == "install" {
        let Some(package) = words.values("--path").pop() else { return Ok(None) };
        manifest = Some(Path::new(&package).join("Cargo.toml"));
    }
    let mut query = cargo();
    query.args(["metadata", "--format-version=1", "--no-deps"]);
    query.args(manifest.into_iter().flat_map(|manifest| ["--manifest-path".into(), manifest]));
    query.args(words.values("--config").into_iter().flat_map(|setting| ["--config".into(), setting]));
    let metadata: Option<serde_json::Value> = serde_json::from_slice(&tools::capture(&mut query)?).ok();
    let folder = metadata.as_ref().and_then(|metadata| metadata["target_directory"].as_str());
    folder.map(|folder| Some(folder.into())).ok_or_else(|| Failure::new("`cargo metadata` names no target folder"))
}

/// Prepares `target`, and the command that builds in it.
fn cargo_in(target: &Path, mut words: Words) -> Result<Command, Failure> {
    let (own, home) = (files::own_program()?, target.join(".hardie"));
    [RUSTC_NAME, RUSTDOC_NAME, LINKER_NAME, NAMED_LINKER_NAME]
        .into_iter()
        .try_for_each(|name| files::link(&home.join(name), &own))?;
    // Cargo tags only a folder that it has made itself.
    let tag = target.join("CACHEDIR.TAG");
    if !tag.exists() {
        files::save(&tag, CACHE_TAG.as_bytes())?;
    }
    let file = own.metadata().map_err(|error| Failure::io("read", &own, &error))?;
    let flags: Vec<String> = added_flags().split_whitespace().map(|word| word.escape_debug().to_string()).collect();
    let identity = format!("{} {}.{} {}", file.len(), file.mtime(), file.mtime_nsec(), flags.join(" "));
    let mut command = cargo();
    command.env_remove(BUILD_SCRIPT_VARIABLE);
    command.env(HOME_VARIABLE, &home).env(IDENTITY_VARIABLE, objects::digest([identity.as_bytes()]));
    let settings = [
        ("build.target-dir", "CARGO_TARGET_DIR", target),
        ("build.build-dir", "CARGO_BUILD_BUILD_DIR", target),
        ("build.rustc-wrapper", "RUSTC_WRAPPER", &home.join(RUSTC_NAME)),
        ("build.rustdoc", "RUSTDOC", &home.join(RUSTDOC_NAME)),
    ];
    configure(&mut command, &mut words, &settings)?;
    command.args(words.own).args(words.passed);
    command.envs(
        std::env::var_os("RUSTDOC")
            .filter(|it| !Path::new(it).ends_with(RUSTDOC_NAME))
            .map(|it| (RUSTDOC_VARIABLE, it)),
    );
    Ok(command)
}

/// Sets each key of Cargo's configuration. Its variable would also reach a Cargo that a build script or a test starts,
/// which would wait for our lock for ever. But it is the only way to reach a plugin, such as `cargo nextest`.
fn configure(command: &mut Command, words: &mut Words, settings: &[(&str, &str, &Path)]) -> Result<(), Failure> {
    if is_plugin(&words.command) {
        command.envs(settings.iter().map(|&(_, variable, path)| (variable, path)));
        return Ok(());
    }
    // Cargo drops the settings before the command if there are any behind it.
    command.args(words.take("--config").into_iter().flat_map(|setting| ["--config".into(), setting]));
    for (key, variable, path) in settings {
        let text = path.to_str().ok_or_else(|| Failure::new(format_args!("`{}` is not UTF-8", path.display())))?;
        // A string of JSON is one of TOML too.
        command.arg(format!("--config={key}={}", serde_json::Value::from(text))).env_remove(variable);
    }
    Ok(())
}

fn is_plugin(command: &str) -> bool {
    let program = format!("cargo-{command}");
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    !tools::on_path(&program).is_empty() || home.is_some_and(|home| home.join("bin").join(program).is_file())
}

/// A variable that an outer part of this program has set.
fn inherited(variable: &str) -> Result<OsString, Failure> {
    std::env::var_os(variable).ok_or_else(|| Failure::usage("this program is to be started by `cargo hardie`"))
}
