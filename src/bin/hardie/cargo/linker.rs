//! rustc's linker: compiles the bitcode among the inputs, and runs the real one.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::objects::{Plan, saved_bitcode};
use crate::archive::{self, Member};
use crate::compile::Input;
use crate::files::{self, Contents};
use crate::{Failure, threads, tools};

/// A file on the command line.
struct Named {
    /// Which word names it.
    place: usize,
    path: PathBuf,
    bytes: Contents,
}

pub fn run(words: Vec<OsString>) -> Result<(), Failure> {
    let (mut plan, scratch) = (Plan::inherited()?, files::scratch()?);
    let mut words = tools::expand_response_files(words)?;
    words.retain(|word| !word.as_bytes().starts_with(b"-Wl,-plugin-opt"));
    check_libraries(&words)?;
    let named = named_files(&words)?;
    let mut replaced: Vec<Vec<OsString>> = words.into_iter().map(|word| vec![word]).collect();
    let (mut units, mut others, mut first) = (Vec::new(), Vec::new(), None);
    for file in &named {
        check_thin_archive(&file.path, &file.bytes)?;
        let members = archive::members(&file.path, &file.bytes)?;
        let (bitcode, rest): (Vec<Member>, Vec<_>) =
            members.iter().partition(|member| hardie::is_bitcode(member.bytes));
        others.extend(rest.iter().map(|member| member.bytes));
        if hardie::is_bitcode(&file.bytes) {
            units.push(Input { name: &file.path, bytes: &file.bytes });
            replaced[file.place].clear();
        } else if !bitcode.is_empty() {
            // A library that was left for link-time optimization.
            units.extend(bitcode.iter().map(|member| Input { name: &file.path, bytes: member.bytes }));
            let remainder = scratch.path().join(format!("{}.a", file.place));
            archive::save(&remainder, &rest)?;
            (replaced[file.place], plan.merges) = (vec![remainder.into()], true);
        } else {
            others.push(&file.bytes);
            continue;
        }
        first.get_or_insert(file.place);
    }
    if let Some(place) = first {
        replaced[place].splice(..0, plan.compile(&units, &others)?.into_iter().map(OsString::from));
    }
    threads::release();
    tools::run(&mut tools::driver_command(Command::new(&plan.linker), &replaced.concat(), scratch.path())?)
}

fn named_files(words: &[OsString]) -> Result<Vec<Named>, Failure> {
    let is_input = |&(place, word): &(usize, &OsString)| {
        !word.as_bytes().starts_with(b"-") && (place == 0 || words[place - 1] != "-o") && Path::new(word).is_file()
    };
    let load = |(place, word): (usize, &OsString)| {
        let bytes = files::load(word.as_ref())?;
        Ok(Named { place, path: word.into(), bytes: saved_bitcode(word.as_ref(), &bytes)?.unwrap_or(bytes) })
    };
    words.iter().enumerate().filter(is_input).map(load).collect()
}

/// Refuses bitcode that the linker would find by itself, and then compile with LLVM.
fn check_libraries(words: &[OsString]) -> Result<(), Failure> {
    let pieces = words.iter().flat_map(|word| match word.as_bytes().strip_prefix(b"-Wl,") {
        Some(list) => list.split(|&byte| byte == b',').map(|piece| (piece, true)).collect(),
        None => vec![(word.as_bytes(), false)],
    });
    let (mut folders, mut libraries, mut paths, mut previous) = (Vec::new(), Vec::new(), Vec::new(), &b""[..]);
    let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
    for (piece, is_hidden) in pieces {
        match (previous, piece) {
            (b"-L", folder) | (_, [b'-', b'L', folder @ ..]) => folders.push(path(folder)),
            (b"-l", [b':', name @ ..]) | (_, [b'-', b'l', b':', name @ ..]) => libraries.push(path(name)),
            (b"-l", name) | (_, [b'-', b'l', name @ ..]) => libraries.push(path(&[b"lib", name, b".a"].concat())),
            _ if is_hidden => paths.push(path(piece)),
            _ => {}
        }
        previous = piece;
    }
    paths.extend(libraries.iter().filter_map(|name| folders.iter().map(|it| it.join(name)).find(|it| it.is_file())));
    paths.iter().try_for_each(|path| check_file(path).and_then(|()| check_thin_archive(path, &contents(path)?)))
}

fn contents(path: &Path) -> Result<Contents, Failure> {
    if path.is_file() { files::load(path) } else { Ok(Box::new(Vec::new())) }
}

fn check_file(path: &Path) -> Result<(), Failure> {
    let bytes = contents(path)?;
    if hardie::is_bitcode(&bytes)
        || archive::members(path, &bytes)?.iter().any(|member| hardie::is_bitcode(member.bytes))
    {
        return Err(Failure::new(format_args!(
            "`{}` holds LLVM bitcode, which would reach the linker; build it without `-flto`",
            path.display()
        )));
    }
    Ok(())
}

fn check_thin_archive(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    if !bytes.starts_with(&object::archive::THIN_MAGIC) {
        return Ok(());
    }
    let members = archive::members(path, bytes)?;
    members.iter().try_for_each(|member| check_file(&path.with_file_name(OsStr::from_bytes(member.name))))
}
