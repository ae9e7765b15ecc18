//! The read-eval-print loop. Each input is a module, which the JIT links to those before it.

#![allow(unsafe_code, reason = "running the user's input")]

use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};

use hardie::{Jit, Options};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::generate::{ABANDON, Purpose, generate, input_symbol};
use crate::names::Names;
use crate::source::Source;
use crate::syntax::Program;
use crate::{Failure, find_externs, parser};

/// Unwinds through the compiled frames, back to the prompt.
extern "C-unwind" fn abandon() {
    panic::resume_unwind(Box::new(()));
}

pub fn run(options: Options) -> Result<(), Failure> {
    let (mut editor, mut jit, mut names) = (DefaultEditor::new()?, Jit::new(options), Names::default());
    jit.provide(ABANDON, abandon as *const c_void);
    let mut text = String::new();
    loop {
        let line = match editor.readline(if text.is_empty() { ">>> " } else { "... " }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                text.clear();
                continue;
            }
            Err(ReadlineError::Eof) if text.is_empty() => return Ok(()),
            Err(ReadlineError::Eof) => String::new(),
            Err(error) => return Err(error.into()),
        };
        text = text + &line + "\n";
        let source = Source::new("input", &text);
        let outcome = match parser::parse(&source.text) {
            // The input stops short, and an empty line has not given up on it.
            Err(error) if error.span.start == error.span.end && !line.is_empty() => continue,
            Err(error) => Err(Failure(source.render(&error))),
            Ok(program) => evaluate(&source, &program, &mut names, &mut jit),
        };
        outcome.unwrap_or_else(|failure| eprintln!("{}", failure.0));
        editor.add_history_entry(std::mem::take(&mut text).trim_end())?;
    }
}

/// Keeps what the input defines only if it runs to its end.
fn evaluate(source: &Source, program: &Program, names: &mut Names, jit: &mut Jit) -> Result<(), Failure> {
    names.input += 1;
    let mut extended = names.clone();
    let module = find_externs(program)
        .and_then(|()| generate(source, program, &mut extended, Purpose::Input, false))
        .map_err(|error| Failure(source.render(&error)))?;
    jit.add(module)?;
    let input = jit.function::<fn()>(&input_symbol(&extended))?;
    // SAFETY: the program is checked, and its calls of C are the user's affair.
    if panic::catch_unwind(AssertUnwindSafe(|| unsafe { input.call() })).is_ok() {
        *names = extended;
    }
    // SAFETY: a null stream stands for all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    Ok(())
}
