//! Turns the codegen units of a crate into objects, which lie in a folder under a hash of all that they depend on.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
use rayon::prelude::*;
use serde_json::{Value, json};
use twox_hash::XxHash3_128;

use super::{IDENTITY_VARIABLE, inherited};
use crate::compile::{Input, Settings};
use crate::files::{self, Contents};
use crate::{Failure, threads};

const PLAN_VARIABLE: &str = "CARGO_HARDIE_PLAN";
const FOLDER_VARIABLE: &str = "CARGO_HARDIE_OBJECTS";

/// How one crate is compiled. The wrapper of rustc decides it, and the linker inherits it.
#[derive(Clone)]
pub struct Plan {
    /// hardie's options.
    pub words: Vec<String>,
    /// Whether the units become one module.
    pub merges: bool,
    /// Whether the units are all the Rust code that is not yet in objects, so that no later one can refer to them.
    pub is_whole: bool,
    /// The C compiler that links.
    pub linker: String,
    pub folder: PathBuf,
}

impl Plan {
    pub fn export(&self, command: &mut Command) {
        let Self { words, merges, is_whole, linker, folder } = self;
        let plan = json!({ "words": words.join(" "), "merges": merges, "is_whole": is_whole, "linker": linker });
        command.env(PLAN_VARIABLE, plan.to_string()).env(FOLDER_VARIABLE, folder);
    }

    pub fn inherited() -> Result<Self, Failure> {
        let plan: Value = serde_json::from_slice(inherited(PLAN_VARIABLE)?.as_encoded_bytes()).unwrap_or_default();
        let text = |key: &str| plan[key].as_str().unwrap_or_default();
        Ok(Self {
            words: text("words").split_whitespace().map(String::from).collect(),
            merges: plan["merges"] == true,
            is_whole: plan["is_whole"] == true,
            linker: text("linker").into(),
            folder: inherited(FOLDER_VARIABLE)?.into(),
        })
    }

    /// The files of the objects for `units`: one for each, or one in all. They are to be linked with the objects `others`.
    pub fn compile(&self, units: &[Input], others: &[&[u8]]) -> Result<Vec<PathBuf>, Failure> {
        let settings = Settings::new(&self.words)?;
        let needed = if self.is_whole { rust_imports(others) } else { Vec::new() };
        let mut context: OsString = inherited(IDENTITY_VARIABLE)?;
        context.push(format!("{:?} {} {}", settings.words, self.is_whole, digest(needed.iter().copied())));
        let needed: HashSet<&[u8]> = needed.into_iter().collect();
        let is_unseen = |name: &[u8]| is_rust_name(name) && !needed.contains(name);
        let compile = |group: &[Input]| {
            let key = digest(group.iter().map(|unit| unit.bytes).chain([context.as_encoded_bytes()]));
            let path = self.folder.join(key).with_extension("o");
            // Its time tells `prune` that an object is still in use.
            if File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).is_err() {
                files::save(&path, &settings.compile(group, self.is_whole.then_some(&is_unseen))?)?;
            }
            Ok(path)
        };
        files::make_folder(&self.folder)?;
        threads::start(settings.jobs)?;
        let group_size = if self.merges { units.len().max(1) } else { 1 };
        let paths: Vec<Result<_, Failure>> = units.par_chunks(group_size).with_max_len(1).map(compile).collect();
        paths.into_iter().collect()
    }
}

/// If `object` is a unit that rustc has compiled itself, the bitcode that `-Csave-temps` has left at `path` with
/// another extension. rustc does that for a `#![no_builtins]` crate, whatever it is told.
pub fn saved_bitcode(path: &Path, object: &[u8]) -> Result<Option<Contents>, Failure> {
    let is_unit = path.as_os_str().as_encoded_bytes().ends_with(b".rcgu.o");
    (is_unit && object.starts_with(&object::elf::ELFMAG)).then(|| files::load(&path.with_extension("bc"))).transpose()
}

/// Removes the objects that have not been used since the file `stamp` was written.
pub fn prune(folder: &Path, stamp: &Path) {
    let time = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let start = time(stamp);
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|path| time(path) < start).for_each(|path| _ = fs::remove_file(path));
}

/// A hash of a sequence of pieces, as a name.
pub fn digest<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
    let hashes: Vec<u8> = pieces.into_iter().flat_map(|piece| XxHash3_128::oneshot(piece).to_le_bytes()).collect();
    format!("{:032x}", XxHash3_128::oneshot(&hashes))
}

/// Whether rustc mangled the name, so that only its own objects can know it. The older scheme ends in a hash.
fn is_rust_name(name: &[u8]) -> bool {
    const HASH: &str = "17h0123456789abcdefE";
    let has_hash = || name.len().checked_sub(HASH.len()).is_some_and(|start| name[start..].starts_with(b"17h"));
    name.starts_with(b"_R") && name.get(2).is_some_and(|kind| b"CINMXY".contains(kind))
        || name.starts_with(b"_ZN") && has_hash()
}

/// The Rust symbols that `objects` refer to, or define in a way that ours could replace.
fn rust_imports<'a>(objects: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let mut names = Vec::new();
    for file in objects.iter().filter_map(|&bytes| ElfFile64::<LittleEndian>::parse(bytes).ok()) {
        let imports = file.symbols().chain(file.dynamic_symbols()).filter(|it| it.is_undefined() || it.is_weak());
        names.extend(imports.filter_map(|symbol| symbol.name_bytes().ok()).filter(|name| is_rust_name(name)));
    }
    names
}
