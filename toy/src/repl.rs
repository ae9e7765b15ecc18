//! The read-eval-print loop. Each input is a module, which the JIT links to those before it.

#![allow(unsafe_code, reason = "running the user's input")]

use std::ffi::c_void;

use hardie::{Data, Jit, Module, Options, Signature, Type};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::generate::{ABANDON, Purpose, generate, input_symbol};
use crate::names::Names;
use crate::source::Source;
use crate::syntax::Program;
use crate::{Failure, find_externs, parser};

/// The function that runs an input, and says whether that got to its end.
const ATTEMPT: &str = "toy_attempt";
/// C's `jmp_buf` has this many words.
const JUMP_BUFFER_WORDS: u64 = 25;

/// [`ATTEMPT`], and [`ABANDON`], which leads back into it.
fn safety_net() -> Result<Module, hardie::Error> {
    let module = Module::new("prompt");
    let buffer = module.variable("toy_prompt", Data::new().zeros(Type::array(Type::U64, JUMP_BUFFER_WORDS)));
    let set_jump = module.function("_setjmp", &Signature::new(&[Type::PTR], Type::I32));
    let long_jump = module.function("_longjmp", &Signature::new(&[Type::PTR, Type::I32], Type::VOID));
    let procedure = Signature::new(&[], Type::VOID);

    let b = module.define(module.function(ATTEMPT, &Signature::new(&[Type::PTR], Type::BOOL)));
    let (start, end) = (b.block(), b.block());
    let is_first = b.eq(b.call(set_jump, &[b.address(buffer)]), 0);
    b.branch(is_first, start, end);
    b.switch_to(start);
    b.call((b.param(0), &procedure), &[]);
    b.ret(true);
    b.switch_to(end);
    b.ret(false);
    b.finish()?;

    let b = module.define(module.function(ABANDON, &procedure));
    b.call(long_jump, &[b.address(buffer), b.constant(Type::I32, 1)]);
    b.trap();
    b.finish()?;
    Ok(module)
}

pub fn run(options: Options) -> Result<(), Failure> {
    let (mut editor, mut jit, mut names) = (DefaultEditor::new()?, Jit::new(options), Names::default());
    jit.add(safety_net()?)?;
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
    let attempt = jit.function::<fn(*const c_void) -> bool>(ATTEMPT)?;
    // SAFETY: the program is checked, and its calls of C are the user's affair.
    if unsafe { attempt.call(input.address()) } {
        *names = extended;
    }
    // SAFETY: a null stream stands for all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    Ok(())
}
