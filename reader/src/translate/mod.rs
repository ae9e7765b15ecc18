//! What LLVM's constructs mean in our IR, whichever way they were written down.
//!
//! Nothing here trusts its caller with types: whatever the verifier would not catch, or would be too late for, is
//! checked on the way. Errors have no place yet; the parser adds it.

pub mod access_types;
mod address;
pub mod assembly;
pub mod attributes;
mod body;
mod calls;
mod constant;
mod control;
pub mod debug;
mod expand;
mod float;
mod initializer;
mod instructions;
mod intrinsic;
#[cfg(test)]
mod manual;
pub mod membership;
pub mod metadata;
pub mod module;
mod scopes;
pub mod symbol;
mod types;
mod varargs;
mod vector;

pub use address::Subscript;
pub use body::{Body, Label, Local, Site, Tables, current_signature};
pub use calls::{Call, Callee};
pub use constant::{Constant, Form, Operator, data_width, refuse_expression};
pub use float::FloatFormat;
pub use initializer::{Allowance, DataBudget};
pub use instructions::{Update, refuse_instruction};
pub use intrinsic::Intrinsic;
pub use types::{Kind, SourceType, TypeCache, check_address_space, describe, mismatch, refuse_type};

use hardie_ir::Error;

use crate::Result;

/// Fails with `problem` unless `condition` holds.
#[inline]
pub fn require(condition: bool, problem: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::new(problem)) }
}
