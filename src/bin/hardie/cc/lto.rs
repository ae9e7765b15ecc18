//! `-flto`.
//!
//! An object is compiled as usual, and carries its bitcode behind its last byte. So `ar`, `nm` and any linker take it as it
//! is, and a tool that rewrites the object drops the bitcode. The program is first linked from those objects, which makes
//! the linker list the files and members that it needs. Their bitcode is compiled as one module, and linked in their place.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::clang::Clang;
use super::flags::Flags;
use crate::archive;
use crate::compile::{Input, Settings};
use crate::files::{self, Contents};
use crate::{Failure, progress, threads};

const MAGIC: &[u8] = b"hardie bitcode 1";

/// Appends `bitcode` and the options for it, each followed by its length, and then a mark.
pub fn attach(object: &mut Vec<u8>, bitcode: &[u8], settings: &Settings) {
    let words = settings.words.iter().filter(|word| is_inherited(word)).cloned().collect::<Vec<_>>().join(" ");
    for field in [bitcode, words.as_bytes()] {
        object.extend(field);
        object.extend((field.len() as u64).to_le_bytes());
    }
    object.extend(MAGIC);
}

/// The options that pass from an object to the merged module, which build tools do not repeat when they link.
fn is_inherited(word: &str) -> bool {
    word.starts_with("-O") || matches!(word, "--relocation-model=static" | "--function-sections" | "--data-sections")
}

/// What [`attach`] added to an object.
struct Attached<'a> {
    bitcode: &'a [u8],
    words: &'a str,
}

impl<'a> Attached<'a> {
    fn of(object: &'a [u8]) -> Option<Self> {
        let split_field = |bytes: &'a [u8]| {
            let (rest, length) = bytes.split_last_chunk()?;
            Some(rest.split_at(rest.len().checked_sub(u64::from_le_bytes(*length) as usize)?))
        };
        let (rest, words) = split_field(object.strip_suffix(MAGIC)?)?;
        Some(Self { bitcode: split_field(rest)?.1, words: str::from_utf8(words).ok()? })
    }
}

/// A line of the linker's list: `file`, `(archive)member` from GNU ld, or `archive(member)` from the others.
fn traced(line: &[u8]) -> (&Path, Option<&[u8]>) {
    let path = |bytes| Path::new(OsStr::from_bytes(bytes));
    let split = |text: &'_ [u8], mark: u8| text.iter().rposition(|&byte| byte == mark);
    match line {
        _ if path(line).is_file() => (path(line), None),
        [b'(', rest @ ..] if let Some(end) = split(rest, b')') => (path(&rest[..end]), Some(&rest[end + 1..])),
        [rest @ .., b')'] if let Some(end) = split(rest, b'(') => (path(&rest[..end]), Some(&rest[end + 1..])),
        _ => (path(line), None),
    }
}

/// Links with `words`, in which each input is a word of its own.
pub fn link(clang: &Clang, flags: &Flags, words: &[OsString], scratch: &Path) -> Result<(), Failure> {
    let mentions = |text: &str| words.iter().any(|word| word.to_string_lossy().contains(text));
    // These act on references between objects, or on the objects by name.
    if mentions("-wrap") || mentions("-allow-multiple-definition") || mentions("muldefs") || flags.has(&["-T"]) {
        return clang.run(words, scratch);
    }
    let trace = clang.capture(&[words, &["-Wl,-t,-t".into()]].concat(), scratch)?;
    // All of a whole archive is linked again, whatever else defines its symbols.
    let takes_members = !mentions("-whole-archive");
    let is_replaceable = |(path, member): &(&Path, Option<&[u8]>)| match member {
        Some(_) => takes_members,
        None => words.iter().any(|word| word == path),
    };
    let listed: Vec<_> = trace.split(|&byte| byte == b'\n').map(traced).filter(is_replaceable).collect();
    let contents: BTreeMap<&Path, Contents> =
        listed.iter().filter_map(|&(path, _)| Some((path, files::read(path).ok()?))).collect();
    let units = find_units(&listed, &contents)?;
    let is_merged = |word: &OsString| units.iter().any(|(name, _)| name == word);
    let Some(place) = words.iter().position(is_merged).filter(|_| units.len() > 1) else { return Ok(()) };
    match merge(&units) {
        Ok(object) => {
            let merged = scratch.join("merged.o");
            files::save(&merged, &object)?;
            let mut words: Vec<OsString> = words.iter().filter(|word| !is_merged(word)).cloned().collect();
            words.insert(place, merged.into());
            clang.run(&words, scratch)
        }
        Err(Failure::Input(message)) => {
            _ = writeln!(io::stderr(), "warning: linked without `-flto`, which met this {}", message.trim_end());
            Ok(())
        }
        Err(failure) => Err(failure),
    }
}

/// The listed objects that carry bitcode, in the linker's order.
fn find_units<'a>(
    listed: &[(&Path, Option<&[u8]>)],
    contents: &'a BTreeMap<&Path, Contents>,
) -> Result<Vec<(PathBuf, Attached<'a>)>, Failure> {
    // The list cannot tell members of one name apart, so those keep their machine code.
    let mut members: BTreeMap<(&Path, &[u8]), &[u8]> = BTreeMap::new();
    for (&path, bytes) in contents {
        for member in archive::members(path, bytes)? {
            members.entry((path, member.name)).and_modify(|first| *first = &[]).or_insert(member.bytes);
        }
    }
    let unit = |&(path, member): &(&Path, Option<&[u8]>)| match member {
        None => Some((path.into(), Attached::of(contents.get(path)?)?)),
        Some(name) => Some((path.join(OsStr::from_bytes(name)), Attached::of(members.get(&(path, name))?)?)),
    };
    Ok(listed.iter().filter_map(unit).collect())
}

fn merge(units: &[(PathBuf, Attached)]) -> Result<Vec<u8>, Failure> {
    let mut words: Vec<&str> = units.iter().flat_map(|(_, unit)| unit.words.split(' ')).collect();
    // The last level counts, and that is to be the one that tries hardest.
    words.retain(|word| is_inherited(word));
    words.sort_by_key(|&word| (["-O1", "-Os", "-O2", "-O3"].iter().position(|&level| level == word), word));
    words.dedup();
    let settings = Settings::new(words)?;
    let inputs: Vec<Input> = units.iter().map(|(name, unit)| Input { name, bytes: unit.bitcode }).collect();
    threads::start(settings.jobs)?;
    let object = progress::during(|| settings.compile(&inputs, None));
    threads::release();
    object
}
