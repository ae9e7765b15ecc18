//! The middle end of hardie: IR to IR.
//!
//! [`optimize`] loads the bodies that matter, runs the passes on them in parallel, and hands each survivor to the
//! caller's code generator. `passes.rs` holds the table of passes and the pipeline; `driver` holds the schedule.

mod activity;
mod analysis;
mod cfg;
mod common;
mod coroutine;
mod counters;
mod custom;
mod dce;
mod divide;
mod driver;
mod duplicate;
mod edit;
mod expect;
mod fold;
mod inline;
pub mod instrument;
mod library;
mod loops;
mod lower;
mod memory;
mod merge;
mod object_size;
mod options;
mod passes;
mod propagate;
mod reassociate;
mod recursion;
mod remarks;
mod reshape;
mod returns;
mod scopes;
mod simplify;
mod sink;
mod specialize;
mod sroa;
mod summary;
mod tables;
mod thread;
mod unit;
mod vectorize;
mod watch;

pub use activity::{Activity, in_function, in_stage};
pub use analysis::evolution;
pub use analysis::ssa::Ssa;
pub use custom::{CustomPass, PassContext, Place};
pub use driver::{Optimized, Outcomes, optimize, optimize_in_batches};
pub use options::{Bisection, Level, Options};
pub use passes::{Pass, UnknownPass};
pub use watch::{Snapshot, Watch};
