//! Legalization and instruction selection for hardie.

mod legalize;
mod runtime;

pub use legalize::legalize;
pub use runtime::Runtime;
