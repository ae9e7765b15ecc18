//! The bitcode that an object built with `-flto` carries behind its last byte.
//!
//! `ar`, `nm` and any linker take such an object as it is, and a tool that rewrites the object drops the bitcode.

use super::sanitizers::CFI_OPTION;
use crate::compile::Settings;

pub const FIXED_ADDRESS: &str = "--relocation-model=static";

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
pub fn is_inherited(word: &str) -> bool {
    word.starts_with("-O")
        || word.starts_with("--disable=")
        || word == CFI_OPTION
        || matches!(word, FIXED_ADDRESS | "--function-sections" | "--data-sections")
}

/// What [`attach`] added to an object.
pub struct Attached<'a> {
    pub bitcode: &'a [u8],
    pub words: &'a str,
}

impl<'a> Attached<'a> {
    pub fn of(object: &'a [u8]) -> Option<Self> {
        let split_field = |bytes: &'a [u8]| {
            let (rest, length) = bytes.split_last_chunk()?;
            Some(rest.split_at(rest.len().checked_sub(u64::from_le_bytes(*length) as usize)?))
        };
        let (rest, words) = split_field(object.strip_suffix(MAGIC)?)?;
        Some(Self { bitcode: split_field(rest)?.1, words: str::from_utf8(words).ok()? })
    }
}
