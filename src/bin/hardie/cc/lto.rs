//! The link with `-flto`.
//!
//! The program is first linked from the objects' machine code, which makes the linker list the files and members that it
//! needs. The bitcode that is attached to those is compiled as one module, and linked in their place.
//!
//! One object cannot stand in all their places, and a linker chooses archive members and weak definitions by place. So the
//! second link stands only if it has chosen as the first did.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::attached::{Attached, FIXED_ADDRESS, is_inherited};
use super::clang::Clang;
use super::listing::{Listing, Loaded, Objects};
use super::unmerged;
use crate::compile::{Input, Settings};
use crate::{Failure, files, progress, threads};

/// The linker's options that redirect references between objects, or act on objects by name, or may hide such options.
const KEEP_OBJECTS_APART: &str = "\
    wrap defsym allow-multiple-definition muldefs zmuldefs script default-script dT just-symbols T @";
/// The options by which it matters that an object is in an archive.
const KEEP_MEMBERS_APART: &str = "whole-archive exclude-libs";

/// The words for the linker, without their dashes.
fn linker_words(words: &[OsString]) -> impl Iterator<Item = &[u8]> {
    let is_passed =
        |index: usize| index > 0 && ["-Xlinker", "--for-linker", "-z"].iter().any(|it| words[index - 1] == *it);
    let options =
        words.iter().enumerate().filter(move |(index, word)| word.as_bytes().starts_with(b"-") || is_passed(*index));
    let pieces = options.flat_map(|(_, word)| word.as_bytes().split(|&byte| byte == b','));
    pieces.map(|piece| piece.strip_prefix(b"--").or(piece.strip_prefix(b"-")).unwrap_or(piece))
}

fn mentions(words: &[OsString], options: &str) -> bool {
    linker_words(words).any(|word| options.split(' ').any(|option| word.starts_with(option.as_bytes())))
}

/// Links with `words`, in which each input is a word of its own.
pub fn link(clang: &Clang, words: &[OsString], product: &Path, scratch: &Path) -> Result<(), Failure> {
    if mentions(words, KEEP_OBJECTS_APART) {
        return clang.run(words, scratch);
    }
    let plain = Listing::record(clang, words, product, scratch)?;
    // Objects with `cfi` link only in a trial. If that fails too, its messages are the ones that matter.
    let (must_merge, trial) = (plain.is_none(), [words, &[unmerged::trial_option().into()]].concat());
    let first = if must_merge { Listing::record(clang, &trial, product, scratch)? } else { plain };
    let Some(first) = first else { return clang.run(&trial, scratch) };
    if must_merge && product.is_file() {
        _ = std::fs::remove_file(product);
    }
    // A link that has something to say is repeated aloud.
    let wants_list = linker_words(words).any(|word| word == b"t" || word == b"trace");
    let keep = |listing: &Listing, words: &[OsString]| {
        if listing.was_silent && !wants_list { Ok(()) } else { clang.run(words, scratch) }
    };
    let give_up = |reason: &str| {
        let start = if must_merge { "error: `-fsanitize=cfi` needs" } else { "warning: linked without" };
        _ = writeln!(io::stderr(), "{start} `-flto`, which {}", reason.trim_end());
        clang.run(words, scratch)
    };
    let objects = first.objects()?;
    let (sources, units): (Vec<&Loaded>, Vec<_>) = find_units(&first, &objects, words).into_iter().unzip();
    let merged = Loaded { path: scratch.join("merged.o"), member: None };
    let group: HashSet<&Loaded> = sources.into_iter().chain([&merged]).collect();
    let is_merged = |word: &OsString| group.contains(&Loaded { path: word.into(), member: None });
    let is_wanted = (must_merge || units.len() > 1) && !first.has_assignments();
    let Some(place) = words.iter().position(is_merged).filter(|_| is_wanted) else {
        return if must_merge { clang.run(words, scratch) } else { keep(&first, words) };
    };
    match merge(&units) {
        Err(Failure::Input(message)) => return give_up(&format!("met this {message}")),
        object => files::save(&merged.path, &object?)?,
    }
    let mut fewer: Vec<OsString> = words.iter().filter(|word| !is_merged(word)).cloned().collect();
    fewer.insert(place, merged.path.clone().into());
    // The build must depend on the objects, as the first link has said.
    if mentions(words, "dependency-file") {
        fewer.push(OsString::from_iter(["-Wl,--dependency-file=".as_ref(), scratch.join("merged.d").as_os_str()]));
    }
    let Some(second) = Listing::record(clang, &fewer, product, scratch)? else { return give_up("made the link fail") };
    match first.difference(&second, &group)? {
        Some(difference) => give_up(&format!("would change {difference}")),
        None => keep(&second, &fewer),
    }
}

/// The loaded objects that carry bitcode and can be left out of a link, in the linker's order.
fn find_units<'a>(
    listing: &'a Listing,
    objects: &Objects<'a>,
    words: &[OsString],
) -> Vec<(&'a Loaded, (PathBuf, Attached<'a>))> {
    let (takes_members, named) =
        (!mentions(words, KEEP_MEMBERS_APART), words.iter().map(Path::new).collect::<HashSet<_>>());
    // A link map names the members once more.
    let mut seen = HashSet::new();
    let unit = |loaded: &'a Loaded| {
        let is_replaceable = match loaded.member {
            Some(_) => takes_members && seen.insert(loaded),
            None => named.contains(&*loaded.path),
        };
        let (&[only], true) = (&objects.get(loaded)?[..], is_replaceable) else { return None };
        Some((loaded, (loaded.name(), Attached::of(only)?)))
    };
    listing.loaded.iter().filter_map(unit).collect()
}

fn merge(units: &[(PathBuf, Attached)]) -> Result<Vec<u8>, Failure> {
    let mut words: Vec<&str> = units.iter().flat_map(|(_, unit)| unit.words.split(' ')).collect();
    let is_fixed = words.iter().filter(|&&word| word == FIXED_ADDRESS).count() == units.len();
    words.retain(|&word| is_inherited(word) && (is_fixed || word != FIXED_ADDRESS));
    // The last level counts, and that is to be the one that tries hardest.
    words.sort_by_key(|&word| (["-O1", "-Os", "-O2", "-O3"].iter().position(|&level| level == word), word));
    words.dedup();
    let settings = Settings::new(words)?;
    let inputs: Vec<Input> = units.iter().map(|(name, unit)| Input { name, bytes: unit.bitcode }).collect();
    threads::start(settings.jobs)?;
    let object = progress::during(|| settings.compile(&inputs, None));
    threads::release();
    object
}
