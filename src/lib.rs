//! An optimizing x86-64 back end: from SSA IR to ELF objects or running code, fast.
//!
//! Describe functions and data in a [`Module`], with a [`Builder`] for each body. Then [compile](Module::compile) it to
//! an object, or add it to a [`Jit`]:
//!
//! ```
#![doc = include_str!("../examples/jit.rs")]
//! ```
//!
//! [`compile`] takes LLVM text or bitcode instead:
//!
//! ```
//! let source = "define i32 @twice(i32 %x) {\n  %y = add i32 %x, %x\n  ret i32 %y\n}";
//! let output = hardie::compile(source.as_bytes(), &hardie::Options::default())?;
//! assert!(output.bytes.starts_with(b"\x7fELF"));
//! # Ok::<(), hardie::Error>(())
//! ```
//!
//! Functions are compiled in parallel on the current rayon pool, and a [`CustomPass`] can join the pipeline.
//! The output does not depend on the number of threads.

mod back_end;
mod build;
#[cfg(feature = "check")]
pub mod check;
pub mod jit;
mod options;
mod page;
mod pipeline;
#[cfg(feature = "check")]
pub mod reduce;
mod timing;

pub use build::{
    Access, Atomic, Attribute, Block, Builder, Callee, Data, DebugType, Function, Global, Module, Operand, Promise,
    Signature, Switch, Type, Value, Variable,
};
pub use hardie_ir as ir;
pub use hardie_ir::{Error, MathFunction};
pub use hardie_opt::{Activity, Bisection, CustomPass, Level, Pass, PassContext, Place, Snapshot, Watch, instrument};
pub use hardie_reader::{is_bitcode, link, read, render};
pub use jit::Jit;
pub use options::{Emit, OptimizerOptions, Options, ReaderOptions};
pub use pipeline::{Output, compile, compile_module};
pub use timing::Times;

/// What a [`CustomPass`] can find out about a body. Each result holds until the pass changes what it describes.
pub mod analysis {
    pub use hardie_ir::{Dominators, KnownBits, Loop, Loops, reverse_postorder};
    pub use hardie_opt::{Ssa, evolution};
}

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../docs/instrumentation.md")]
struct InstrumentationManual;
