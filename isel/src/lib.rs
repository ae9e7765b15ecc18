//! From IR to machine IR: legalization, the calling convention, and instruction selection.
//!
//! [`legalize`] leaves only the types and operations that x86-64 has, and [`prepare`] reshapes a few.
//! [`Selector`] then covers each block's DAG with the
//! patterns in `patterns/`, and with Rust for what no one-line pattern can say: calls, switches, conditions, addresses.

mod abi;
mod convention;
mod dag;
mod draw;
mod extension;
mod flags;
mod frequency;
mod hardening;
mod legalize;
mod prepare;
mod pressure;
mod recipe;
mod runtime;
mod select;
mod sharing;
mod splat;
mod stream;

pub use draw::draw;
pub use legalize::legalize;
pub use prepare::prepare;
pub use runtime::Runtime;
pub use select::Selector;
