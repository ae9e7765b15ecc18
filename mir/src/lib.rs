//! The machine IR of hardie, and its one table of x86-64 instructions.
//!
//! The selector makes a [`Function`] in SSA form over virtual registers, with block parameters. Register allocation
//! turns it into one over physical registers, with its frame laid out. The emitter orders its blocks and encodes it.

mod debug;
mod function;
mod inst;
pub mod print;
mod register;
mod row;
mod statement;
mod table;

pub use debug::{DebugInfo, FrameShape, Holder, Storage};
pub use function::{
    Binding, Block, BlockData, Clause, Constant, Frame, Function, Handler, JumpTable, JumpTableData, Literal, Site,
    Slot, Span, Vectors,
};
pub use inst::{Address, Base, Condition, Inst, Origin, Reference, Width};
pub use register::{Class, Reg, RegSet};
pub use row::{Encoding, FlagUse, Immediate, Map, ModRm, Operand, Place, Role, Row};
pub use statement::{Fragment, Statement};
pub use table::Op;
