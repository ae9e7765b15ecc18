//! Starts the `hardie` that lies beside this program, so that the compiler is linked and installed only once.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// `hardie` sees the name that this program was called by, which tells it what to do.
pub fn launch() -> ExitCode {
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    let start = |own: std::path::PathBuf| Command::new(own.with_file_name("hardie")).arg0(name).args(words).exec();
    let error = std::env::current_exe().map_or_else(|error| error, start);
    eprintln!("error: cannot start the `hardie` that belongs beside this program: {error}");
    ExitCode::FAILURE
}
