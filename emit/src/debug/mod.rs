//! DWARF.
//!
//! `function` describes one function on the thread that has encoded it: its lines, its scopes, and where its variables
//! are. `module` then writes the sections, adding the types and whatever else those descriptions lead to.
//!
//! Both speak of places in a function's code as [`Point`]s, so that objects and assembly text share all of this.

mod function;
mod module;

use hardie_mir::{Inst, Op};

use crate::leb128::put_unsigned;
pub use function::{Description, Event, describe};
pub use module::{Referent, Section, write_sections};

/// A place in a function's code: its offset, or in assembly text the number of a label. Either way they ascend.
pub type Point = u32;

/// Whether `inst` has bytes, and so a point of its own.
pub fn has_point(inst: &Inst) -> bool {
    !matches!(inst.op, Op::Mark | Op::CfiFrame | Op::CfiSaved | Op::CfiRestored | Op::Unreachable)
}

/// Whether `inst` is a call, which has a second point at its last byte.
pub fn is_call(inst: &Inst) -> bool {
    matches!(inst.op, Op::Call | Op::Invoke | Op::TlsAddress | Op::TlsModule)
}

/// Says that what an expression has since its last piece gives this many bits, if any.
fn put_piece(expression: &mut Vec<u8>, bits: u64) {
    if !bits.is_multiple_of(8) {
        expression.push(gimli::DW_OP_bit_piece.0);
        put_unsigned(expression, bits);
        expression.push(0);
    } else if bits > 0 {
        expression.push(gimli::DW_OP_piece.0);
        put_unsigned(expression, bits / 8);
    }
}
