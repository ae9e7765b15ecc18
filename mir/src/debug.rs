//! What debug information knows of a machine function, beside the [`Origin`](crate::Origin) of each instruction.

use hardie_ir::debug::Source;
use hardie_ir::{IdVec, Value};

use crate::{Address, Base, Reg};

/// What holds a value that a source variable depends on.
#[derive(Clone, Copy, Debug)]
pub enum Storage {
    /// Nothing but the register that it arrives in.
    None,
    /// This virtual register, wherever that is allocated.
    Register(Reg),
    /// This place in the frame, throughout.
    Memory(Address),
    /// Nothing need: it is this address in the frame.
    Address(Address),
}

/// A value that a source variable depends on.
#[derive(Clone, Copy, Debug)]
pub struct Holder {
    /// What holds it.
    pub storage: Storage,
    /// For a parameter, the register that it arrives in; otherwise [`Reg::NONE`].
    pub arrives_in: Reg,
    /// How many bytes of a register it takes.
    pub bytes: u8,
}

/// The debug information of a machine function. Allocation gives its addresses registers for bases.
#[derive(Clone, Debug, Default)]
pub struct DebugInfo {
    /// Its locations and variables. The values in its terms are positions in `holders`.
    pub source: Source,
    /// The values that its variables depend on.
    pub holders: IdVec<Value, Holder>,
    /// How many virtual registers were selected. Like all that follows, allocation sets it.
    pub virtual_count: u32,
    /// How many slots were selected. The others hold spills.
    pub slot_count: usize,
    /// The virtual register that each binding had.
    pub bound: Vec<Reg>,
    /// The parameters and arguments that the blocks had.
    pub block_regs: Vec<Reg>,
    /// Its frame.
    pub frame: Option<FrameShape>,
}

/// Where things are in the frame of an allocated function, once its prologue has run.
#[derive(Clone, Debug)]
pub struct FrameShape {
    /// The canonical frame address.
    pub top: Address,
    /// The register that addresses the spill slots.
    pub spill_base: Base,
    /// The displacement and size of each spill slot, in order. Nothing but the function's own instructions writes to them.
    pub spills: Vec<(i32, u32)>,
}
