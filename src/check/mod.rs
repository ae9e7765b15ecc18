//! Finds miscompiles: runs a module's `main` in the interpreter, and holds other executions against that.
//!
//! What is compared is how the program ends, its standard output, and its exported variables. Bits that the IR leaves
//! open are skipped, and a program whose course depends on them is not judged at all.

mod native;

use std::fmt;

use hardie_ir::interpret::{Cause, Data, Interpreter, Stop};
use hardie_ir::{Bodies, Error, Function, Global, GlobalData, GlobalKind, IdVec, Module, print};

use crate::{OptimizerOptions, Options};

/// Bodies held in memory.
pub type Loaded = IdVec<Global, Option<Function>>;

/// `argv[0]`.
const PROGRAM_NAME: &str = "program";

/// How a program ends.
#[derive(Clone, Debug, PartialEq, Eq)]
enum End {
    Status(u8),
    Abort,
    Trap,
    /// In a way that a correct program cannot.
    Fault(String),
}

impl fmt::Display for End {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            End::Status(status) => write!(out, "exit status {status}"),
            End::Abort => out.write_str("an abort"),
            End::Trap => out.write_str("a trap"),
            End::Fault(fault) => out.write_str(fault),
        }
    }
}

/// What one execution did.
#[derive(Debug)]
pub struct Behavior {
    end: End,
    output: Vec<u8>,
    /// The exported variables with their names, in module order.
    variables: Vec<(Vec<u8>, Data)>,
    /// How many instructions the interpreter ran.
    pub steps: u64,
}

/// Why a check did not pass.
#[derive(Debug)]
pub enum Finding {
    /// The program is invalid or unsupported, or has no one right behaviour to compare with.
    Unjudged(Error),
    /// The optimized IR differs, in this way.
    Optimizer(String),
    /// The machine code differs, in this way.
    Native(String),
}

impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        Self::Unjudged(error)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unjudged(error) => write!(out, "{error}"),
            Self::Optimizer(difference) => write!(out, "the optimized IR is wrong: {difference}"),
            Self::Native(difference) => write!(out, "the machine code is wrong: {difference}"),
        }
    }
}

impl std::error::Error for Finding {}

fn is_observable(data: &GlobalData) -> bool {
    let is_written = data.variable().is_some_and(|variable| !variable.constant);
    is_written && data.is_defined() && !data.linkage.is_discardable() && data.tls.is_none()
}

/// Runs `main`, and says whether the run was determined.
fn interpret(module: &Module, bodies: &dyn Bodies, fuel: u64) -> Result<(Behavior, bool), Stop> {
    let mut output = Vec::new();
    let mut interpreter = Interpreter::new(module, bodies)?;
    (interpreter.fuel, interpreter.stdout) = (fuel, Box::new(&mut output));
    let end = match interpreter.run_main(&[PROGRAM_NAME.as_bytes()]) {
        Ok(status) => End::Status(status as u8),
        Err(Stop { cause: Cause::Abort, .. }) => End::Abort,
        Err(Stop { cause: Cause::Trap, .. }) => End::Trap,
        Err(stop) => return Err(stop),
    };
    let observable = module.globals.entries().filter(|(_, data)| is_observable(data));
    let variables = observable.map(|(global, data)| (data.name.to_vec(), interpreter.variable(global))).collect();
    let (steps, is_determined) = (fuel - interpreter.fuel, interpreter.is_determined());
    drop(interpreter);
    Ok((Behavior { end, output, variables, steps }, is_determined))
}

impl Behavior {
    /// What the module must do, if the interpreter can tell within `fuel` instructions.
    pub fn of(module: &Module, bodies: &dyn Bodies, fuel: u64) -> Result<Behavior, Error> {
        match interpret(module, bodies, fuel) {
            Ok((behavior, true)) => Ok(behavior),
            Ok((_, false)) => Err(Error::new(
                "the program's course or output depends on an address, on uninitialized memory or on another open value",
            )),
            Err(Stop { cause: Cause::Refused(error), .. }) => Err(error),
            Err(stop) => Err(Error::new(stop.to_string())),
        }
    }

    /// The last contents of an exported variable.
    pub fn variable(&self, name: &str) -> Option<&Data> {
        self.variables.iter().find(|(own, _)| own == name.as_bytes()).map(|(_, data)| data)
    }

    /// Optimizes another copy of the module, and interprets the result. Appends what the optimizer prints to `printed`.
    pub fn check_optimized(
        &self,
        mut module: Module,
        bodies: &dyn Bodies,
        options: &OptimizerOptions,
        printed: &mut String,
    ) -> Result<(), Finding> {
        let done = hardie_opt::optimize(&mut module, bodies, options, |_, _, function| Ok(function))?;
        printed.push_str(&done.printed);
        let mut optimized = IdVec::filled(module.globals.len(), None);
        for (global, function) in done.functions {
            optimized[global] = Some(function);
        }
        // The library's copy of an `available_externally` function is not emitted, but it does what the body does.
        for global in module.globals.ids().filter(|&global| done.live[global] && has_body(&module, global)) {
            if optimized[global].is_none() {
                optimized[global] = Some(bodies.load(&module, global)?);
            }
        }
        let difference = match interpret(&module, &optimized, self.steps.saturating_mul(20).saturating_add(100_000)) {
            Ok((other, _)) => self.difference(&other),
            Err(Stop { cause: Cause::Refused(error), .. }) => return Err(error.into()),
            Err(stop) => Some(stop.to_string()),
        };
        difference.map_or(Ok(()), |difference| Err(Finding::Optimizer(difference)))
    }

    /// Compiles another copy of the module, and runs it in a child process.
    pub fn check_native(&self, module: Module, bodies: &dyn Bodies, options: &Options) -> Result<(), Finding> {
        let other = native::run(module, bodies, options, self)?;
        self.difference(&other).map_or(Ok(()), |difference| Err(Finding::Native(difference)))
    }

    fn difference(&self, other: &Behavior) -> Option<String> {
        if self.end != other.end {
            return Some(format!("it ends with {}, not with {}", other.end, self.end));
        }
        // Buffered output is lost in an abnormal end.
        if !matches!(self.end, End::Status(_)) {
            return None;
        }
        if self.output != other.output {
            let [right, wrong] = [self, other].map(|run| run.output.split_inclusive(|&byte| byte == b'\n'));
            let line = right.clone().zip(wrong.clone()).take_while(|(right, wrong)| right == wrong).count();
            let [right, wrong] = [right, wrong].map(|mut lines| lines.nth(line).unwrap_or_default().escape_ascii());
            return Some(format!("line {} of its output is \"{wrong}\", not \"{right}\"", line + 1));
        }
        self.variables.iter().zip(&other.variables).find_map(|((name, right), (_, wrong))| {
            let start = right.first_conflict(wrong)? / 8 * 8;
            let [right, wrong] = [right, wrong].map(|data| data.part(start..start + 8));
            Some(format!("`@{}` holds {wrong} at offset {start}, not {right}", name.escape_ascii()))
        })
    }
}

fn has_body(module: &Module, global: Global) -> bool {
    matches!(&module.globals[global].kind, GlobalKind::Function(info) if info.defined)
}

/// All bodies of a module.
pub fn load_all(module: &Module, bodies: &dyn Bodies) -> Result<Loaded, Error> {
    module
        .globals
        .ids()
        .map(|global| has_body(module, global).then(|| bodies.load(module, global)).transpose())
        .collect()
}

/// The LLVM text of the globals that `is_live` accepts.
pub fn text(module: &Module, bodies: &Loaded, is_live: impl Fn(Global) -> bool) -> String {
    let print_one = |(global, body): (Global, &Option<Function>)| {
        let mut text = String::new();
        print::function(module, global, body.as_ref().filter(|_| is_live(global))?, &mut text);
        Some(text)
    };
    let (texts, mut out): (Vec<_>, _) = (bodies.entries().map(print_one).collect(), String::new());
    print::module(module, &is_live, |global| texts.get(global.0 as usize)?.as_deref(), &mut out);
    out
}
