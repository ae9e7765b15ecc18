//! The reference interpreter: what a program means, written without regard to the optimizer or the back end.
//!
//! It follows one legal execution, and keeps track of how far other legal executions could differ from it. A bit that
//! is left open (`undef`, a NaN's payload, a frozen poison, an address) has a fixed value here, and is marked unknown.
//! Once control flow, an access or the output depends on such a bit, the run is no longer
//! [determined](Interpreter::is_determined). A comparison that heeds both marks raises no false alarm.
//!
//! It does not check the promises of `noalias`, alias types, `tail`, `!invariant.load` and `memory(...)`.

mod call;
mod data;
mod evaluate;
mod exception;
mod execute;
mod float;
mod format;
mod integer;
mod library;
mod limb;
mod memory;
mod number;
mod routine;
mod runtime;
mod sample;
mod strings;
mod variadic;
mod x86;

use std::fmt;
use std::io::{self, Write};
use std::rc::Rc;

use hashbrown::HashMap;

pub use self::data::Data;
use self::limb::{Limb, Limbs};
use self::memory::{Memory, Region};
use self::routine::Routine;
pub use self::sample::Sample;
use crate::{Align, Block, Bodies, Error, Global, IdVec, Module, Param, Type};

/// Why a run ended before its function returned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    /// The program has no meaning from here on.
    #[error("undefined behaviour: {0}")]
    Undefined(String),
    /// A body is invalid, or the program needs something that the interpreter lacks.
    #[error("{0}")]
    Refused(#[from] Error),
    /// This resource ran out.
    #[error("the interpreter ran out of {0}")]
    Exhausted(&'static str),
    /// The program called `exit`.
    #[error("the program exited with status {0}")]
    Exit(i32),
    /// The program called `abort`, or left an exception uncaught.
    #[error("the program aborted")]
    Abort,
    /// The program reached `llvm.trap` or `llvm.debugtrap`.
    #[error("the program trapped")]
    Trap,
}

type Outcome<T> = Result<T, Cause>;

#[cold]
fn undefined<T>(what: impl Into<String>) -> Outcome<T> {
    Err(Cause::Undefined(what.into()))
}

/// The early end of a run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Stop {
    /// What happened.
    pub cause: Cause,
    /// The innermost calls, from the inside out.
    pub backtrace: Vec<String>,
}

impl fmt::Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.cause)?;
        self.backtrace.iter().try_for_each(|place| write!(out, "\n  at {place}"))
    }
}

impl From<Cause> for Stop {
    fn from(cause: Cause) -> Self {
        Self { cause, backtrace: Vec::new() }
    }
}

const BACKTRACE_LENGTH: usize = 32;

type BlockWatcher<'a> = Box<dyn FnMut(Global, Option<Block>, Block) + 'a>;

/// One process that runs a module. Its variables keep their values from call to call.
pub struct Interpreter<'a> {
    /// How many more instructions may run. Unlimited at first.
    pub fuel: u64,
    /// Where the program's standard output goes. Nowhere at first.
    pub stdout: Box<dyn Write + 'a>,
    /// Where the program's standard error goes. Nowhere at first.
    pub stderr: Box<dyn Write + 'a>,
    /// Whether to remember values for [`Self::sample`].
    pub keeps_samples: bool,
    /// Is told of each block that is entered: its function, the block that was left unless it is a call, and itself.
    pub on_block: Option<BlockWatcher<'a>>,
    module: &'a Module,
    bodies: &'a dyn Bodies,
    memory: Memory<'a>,
    routines: IdVec<Global, Option<Rc<Routine>>>,
    frames: Vec<call::Frame>,
    /// The values of all frames.
    registers: Vec<Limb>,
    /// The stack objects of all frames.
    stack: Vec<u64>,
    /// What the outermost frame returned.
    result: Limbs,
    /// The registers with which each function was last left.
    samples: HashMap<Global, Vec<Limb>>,
    calls: u64,
    exceptions: exception::Exceptions,
    /// What `setjmp` saved, by the address of its buffer.
    jumps: HashMap<u64, library::Jump>,
    /// The functions to call at exit, each with its argument.
    exit_handlers: Vec<(Limb, Limb)>,
}

impl<'a> Interpreter<'a> {
    /// Lays out the module's variables. It runs no constructor.
    pub fn new(module: &'a Module, bodies: &'a dyn Bodies) -> Result<Self, Stop> {
        Ok(Self {
            fuel: u64::MAX,
            stdout: Box::new(io::sink()),
            stderr: Box::new(io::sink()),
            module,
            bodies,
            memory: Memory::new(module)?,
            routines: IdVec::filled(module.globals.len(), None),
            frames: Vec::new(),
            registers: Vec::new(),
            stack: Vec::new(),
            result: Limbs::new(),
            keeps_samples: false,
            on_block: None,
            samples: HashMap::new(),
            calls: 0,
            exceptions: Default::default(),
            jumps: HashMap::new(),
            exit_handlers: Vec::new(),
        })
    }

    /// Calls the defined function `function`. Each argument is truncated or zero-extended to its parameter's size.
    pub fn call(&mut self, function: Global, arguments: &[Data]) -> Result<Data, Stop> {
        let context = &self.module.context;
        let signature = self.module.signature(function).filter(|signature| signature.params.len() == arguments.len());
        let Some(signature) = signature else {
            let name = &self.module.globals[function].name;
            let message = format!("`@{name}` is not a function of {} parameters", arguments.len());
            return Err(Cause::from(Error::new(message)).into());
        };
        let mut limbs = Limbs::new();
        for (param, argument) in signature.params.iter().zip(arguments) {
            limbs.extend(argument.to_limbs(context, param.ty));
        }
        let result = self.run(self.memory.address_of(function), &signature.params, &limbs)?;
        Ok(Data::from_limbs(context, signature.result.ty, &result))
    }

    /// Runs the constructors, `main` with these arguments (the program's name first) and the destructors, and gives
    /// the exit status.
    pub fn run_main(&mut self, arguments: &[&[u8]]) -> Result<i32, Stop> {
        let status = match self.start(arguments) {
            Ok(status) | Err(Stop { cause: Cause::Exit(status), .. }) => status,
            Err(stop) => return Err(stop),
        };
        match self.finish() {
            Ok(()) => Ok(status),
            Err(Stop { cause: Cause::Exit(status), .. }) => Ok(status),
            Err(stop) => Err(stop),
        }
    }

    /// The present contents of a variable.
    pub fn variable(&self, variable: Global) -> Data {
        Data(self.memory.contents(variable).to_vec())
    }

    /// Whether every legal execution so far takes the same path, touches the same bytes and prints the same text.
    pub fn is_determined(&self) -> bool {
        self.memory.is_determined()
    }

    fn start(&mut self, arguments: &[&[u8]]) -> Result<i32, Stop> {
        let main = self.module.globals.entries().find(|(_, data)| data.name == "main" && data.is_defined());
        let (main, _) = main.ok_or_else(|| Cause::from(Error::new("the module defines no `main`")))?;
        let vector = self.memory.allocate(8 * (arguments.len() as u64 + 1), Align::of(8), Region::Heap)?;
        self.memory.fill(vector, 8 * (arguments.len() as u64 + 1), Limb::known(0))?;
        for (index, argument) in arguments.iter().enumerate() {
            let text = self.new_string(argument)?;
            self.memory.store_word(vector.plus(8 * index as u64), Type::PTR, text)?;
        }
        let limbs = [Limb::known(arguments.len() as u64), vector, vector.plus(8 * arguments.len() as u64)];
        let params = [Type::I32, Type::PTR, Type::PTR].map(Param::from);

        let mut constructors = self.module.constructors.clone();
        constructors.sort_by_key(|entry| entry.priority);
        for entry in constructors {
            self.run(self.memory.address_of(entry.function), &params, &limbs)?;
        }
        let result = self.run(self.memory.address_of(main), &params, &limbs)?;
        Ok(result.first().map_or(Ok(0), |&status| self.memory.observe(status, "exiting with"))? as i32)
    }

    fn finish(&mut self) -> Result<(), Stop> {
        while let Some((handler, argument)) = self.exit_handlers.pop() {
            self.run(handler, &[Type::PTR.into()], &[argument])?;
        }
        let mut destructors = self.module.destructors.clone();
        destructors.sort_by_key(|entry| entry.priority);
        for entry in destructors.iter().rev() {
            self.run(self.memory.address_of(entry.function), &[], &[])?;
        }
        Ok(())
    }

    /// Runs one call from outside to its end.
    fn run(&mut self, callee: Limb, params: &[Param], arguments: &[Limb]) -> Result<Limbs, Stop> {
        let outcome = self.enter_at(callee, params, arguments).and_then(|()| self.execute());
        outcome.map(|()| std::mem::take(&mut self.result)).map_err(|cause| {
            let frames = self.frames.iter().rev().take(BACKTRACE_LENGTH);
            let backtrace = frames.map(|frame| frame.routine.describe(self.module, frame.position)).collect();
            // The stack objects stay: exit handlers may still use them.
            self.frames.clear();
            Stop { cause, backtrace }
        })
    }
}
