//! `hardie run`: a module's `main`, compiled into this process or interpreted.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use hardie::ir::interpret::{Cause, Interpreter, Stop};
use hardie::{Error, jit};

use crate::arguments::Run;
use crate::{Failure, files, show_inspection, threads};

pub fn run(arguments: &Run) -> Result<ExitCode, Failure> {
    let (path, options) = (Path::new(&arguments.words[0]), arguments.common.options());
    let words: Vec<&[u8]> = arguments.words.iter().map(|word| word.as_bytes()).collect();
    threads::start(arguments.common.jobs)?;
    let input = files::load(path)?;
    let refuse = |error: Error| Failure::in_input(&error, path, &input);
    if !arguments.interpret {
        let program = jit::load(&input, &options).map_err(refuse)?;
        show_inspection(&program.printed, &program.times, &options);
        threads::stop();
        return Err(refuse(become_program(program, &words)));
    }
    let (module, bodies) = hardie::read(&input, &options.reader).map_err(refuse)?;
    let status = Interpreter::new(&module, &bodies).and_then(|mut interpreter| {
        (interpreter.stdout, interpreter.stderr) = (Box::new(io::stdout()), Box::new(io::stderr()));
        interpreter.run_main(&words)
    });
    match status {
        Ok(status) => Ok(ExitCode::from(status as u8)),
        Err(Stop { cause: Cause::Refused(error), .. }) if error.span().is_some() => Err(refuse(error)),
        Err(stop) => Err(Failure::new(stop)),
    }
}

/// Runs `main` and exits with its status, with the program still mapped: its other threads may be running.
#[allow(unsafe_code, reason = "running the user's program")]
fn become_program(mut program: jit::Program, words: &[&[u8]]) -> Error {
    let words = words.iter().map(|&word| CString::new(word).expect("an argument holds no zero byte")).collect();
    // SAFETY: the user asked for this code to run, and nothing of ours follows it. It gets the default handling of a
    // broken pipe back, which Rust's runtime changed.
    let status = unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        program.run_main(words)
    };
    status.map_or_else(|error| error, |status| std::process::exit(status))
}
