//! Running other programs, and the response files that they pass to each other.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};

use crate::{Failure, files};

/// More response files than this in one command are taken for a cycle.
const MOST_RESPONSE_FILES: usize = 2000;
/// A longer command goes through a response file. Linux allows at least twice as much.
const LONGEST_COMMAND: usize = 1 << 16;

/// Whether `word` is in a list of words with spaces between them.
pub fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

fn cannot_run(command: &Command, error: &io::Error) -> Failure {
    Failure::io("run", command.get_program().as_ref(), error)
}

/// A program that fails has said why.
fn check(command: &Command, status: ExitStatus) -> Result<(), Failure> {
    match status.code() {
        Some(0) => Ok(()),
        Some(code) => Err(Failure::Tool(code as u8)),
        None => Err(Failure::new(format_args!("`{}` ended with {status}", command.get_program().display()))),
    }
}

pub fn run(command: &mut Command) -> Result<(), Failure> {
    let status = command.status().map_err(|error| cannot_run(command, &error))?;
    check(command, status)
}

/// Runs `command`, and returns its standard output.
pub fn capture(command: &mut Command) -> Result<Vec<u8>, Failure> {
    let output = command.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| cannot_run(command, &error))?;
    check(command, output.status).map(|()| output.stdout)
}

/// Runs `command`, and returns all that it prints, whether or not it succeeds.
pub fn run_quietly(command: &mut Command) -> Result<Output, Failure> {
    command.output().map_err(|error| cannot_run(command, &error))
}

/// The file of a program on the path, for each folder that has it.
pub fn on_path(name: &str) -> Vec<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders).map(|folder| folder.join(name)).filter(|path| path.is_file()).collect()
}

/// Becomes `command`, and so returns only if that cannot be started.
pub fn replace_process(command: &mut Command) -> Failure {
    let error = command.exec();
    cannot_run(command, &error)
}

/// Replaces each `@FILE` by the words in it. As in GCC, one that cannot be read stays a word.
pub fn expand_response_files(mut pending: Vec<OsString>) -> Result<Vec<OsString>, Failure> {
    pending.reverse();
    let (mut words, mut count) = (Vec::new(), 0);
    while let Some(word) = pending.pop() {
        let file = word.as_bytes().strip_prefix(b"@").and_then(|path| std::fs::read(OsStr::from_bytes(path)).ok());
        match file {
            None => words.push(word),
            Some(_) if count == MOST_RESPONSE_FILES => {
                return Err(Failure::new(format_args!("the response file `{}` includes itself", word.display())));
            }
            Some(text) => {
                count += 1;
                pending.extend(split_words(&text).into_iter().rev());
            }
        }
    }
    Ok(words)
}

/// Quotes of either kind group, and a backslash always takes the next byte as it is.
fn split_words(text: &[u8]) -> Vec<OsString> {
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.get_or_insert_default().extend(bytes.next()),
            (_, Some(open)) if byte == open => quote = None,
            (b'"' | b'\'', None) => (quote, word) = (Some(byte), word.or(Some(Vec::new()))),
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// A command for a C compiler's driver. If it is long, its words are put in a file in `scratch`.
pub fn driver_command(mut command: Command, words: &[OsString], scratch: &Path) -> Result<Command, Failure> {
    if words.iter().map(|word| word.len() + size_of::<usize>()).sum::<usize>() <= LONGEST_COMMAND {
        command.args(words);
        return Ok(command);
    }
    let mut text = Vec::new();
    for word in words {
        text.push(b'"');
        for &byte in word.as_bytes() {
            text.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
        }
        text.extend(b"\"\n");
    }
    let path = scratch.join("arguments");
    files::save(&path, &text)?;
    command.arg(OsString::from_iter(["@".as_ref(), path.as_os_str()]));
    Ok(command)
}
