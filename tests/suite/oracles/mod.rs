//! Comparisons with clang-22, LLVM's tools and gcc.

mod assembly;
mod c_driver;
mod debugging;
mod intrinsics;
mod language;
mod library;
mod page;
mod printed;
mod profiling;
mod sanitizers;
mod signatures;

use std::path::Path;
use std::process::Command;

/// Runs a command that must succeed, and gives its standard output.
fn run(folder: &Path, program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).current_dir(folder).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let [printed, complaint] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{program} {arguments:?} in {folder:?}: {}\n{printed}{complaint}", output.status);
    printed
}
