//! An optimizing x86-64 back end: from SSA IR to ELF objects, fast.
//!
//! ```
//! let source = "define i32 @twice(i32 %x) {\n  %y = add i32 %x, %x\n  ret i32 %y\n}";
//! let output = hardie::compile(source.as_bytes(), &hardie::Options::default())?;
//! assert!(output.bytes.starts_with(b"\x7fELF"));
//! # Ok::<(), hardie::Error>(())
//! ```
//!
//! Functions are compiled in parallel on the current rayon pool. The output does not depend on the number of threads.

#[cfg(feature = "check")]
pub mod check;
pub mod jit;
mod options;
mod pipeline;
#[cfg(feature = "check")]
pub mod reduce;
mod timing;

pub use hardie_ir as ir;
pub use hardie_ir::Error;
pub use hardie_opt::{Activity, Bisection, CustomPass, Level, Pass, PassContext, Place};
pub use hardie_reader::{is_bitcode, link, read, render};
pub use options::{Emit, OptimizerOptions, Options, ReaderOptions};
pub use pipeline::{Output, compile, compile_module};
pub use timing::Times;
