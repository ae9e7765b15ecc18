//! Debug information: the module's metadata, source locations, and the values of source variables.
//!
//! The [`Metadata`] of the context describes types, scopes and variables. A function's [`Source`] ties its instructions
//! to them. Each instruction has a [`Location`], and a location names a point of the *source* program in full: its line,
//! its chain of inlined calls, and the [`State`] of the variables there. So nothing marks where an assignment happens,
//! and nothing has to be mended when instructions move or blocks are merged, skipped or removed. Wherever an instruction
//! ends up, a debugger shows its line together with the values that the variables have on that line.
//!
//! Invariants:
//!
//! - **It never changes the code.** It makes no [`Value`], is no use of one, and no decision looks at it.
//! - **A value never changes its meaning.** A state refers to values by number. [`Function::replace`] and
//!   [`Function::set_node`] must therefore keep all bits of a value; to compute something else, make a new instruction.
//! - **A removed value is computed or lost, never guessed.** A removed instruction keeps its operands, from which a
//!   [`Term`] is made.
//! - **A state may name a value that has not been computed yet**, as after hoisting. The emitter finds values by following
//!   the final machine code, so such a variable is just not found.
//! - **A value has one definition.** Whoever copies instructions within a function calls [`Function::follow_copies`]
//!   or [`Function::follow_region`], or else [`Function::confine_values`] for the blocks that no longer run every time
//!   that the source says. Leading an edge past a block makes all code forget its values.
//! - **An instruction that stands for two** keeps what is true of both: [`Function::merge_locations`].
//! - **Memory is shown only while it is kept up to date.** Removing a write to a variable's memory, without making
//!   another with the same location, hides those bytes. [`Function::discard`] is for writes that never run. Memory is
//!   as it is where an instruction ends up, so one that moves far in a function with such variables gives up its line.

mod assign;
mod copies;
mod merge;
mod metadata;
pub mod names;
mod region;
mod stale;
mod state;
mod term;
mod transfer;

pub use assign::Assignment;
pub use metadata::{DebugNode, Draft, Entry, Field, Flag, Key, Kind, Metadata, SubprogramFlag};
pub use stale::StaleBytes;
pub use state::{Binding, Cursor, State};
pub use term::{Counter, Recount, Term, TermData, Terms};
pub use transfer::Inlining;

use crate::{Block, Function, Global, IdVec, Value, define_id};

/// Where a module's debug information starts.
#[derive(Clone, Debug, Default)]
pub struct DebugInfo {
    /// The version of DWARF that it asks for. It gets 5 from 5 on, and otherwise 4.
    pub version: u16,
    /// Its [`Kind::CompileUnit`]s.
    pub units: Vec<DebugNode>,
    /// The [`Kind::GlobalExpression`]s that describe its variables.
    pub variables: Vec<(Global, DebugNode)>,
}

define_id! {
    /// A source location, numbered within its function. [`Location::NONE`] is unknown.
    Location, "location"
}

define_id! {
    /// A source variable or label of one inlined call, or a fragment of such a variable.
    Local, "local"
}

/// A point of the source program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocationData {
    /// The line, from 1; 0 if the code belongs to none.
    pub line: u32,
    /// The column, from 1; 0 if unknown.
    pub column: u32,
    /// The subprogram or lexical block.
    pub scope: DebugNode,
    /// The call that this code was inlined at: an earlier location, or none. Its number tells that call from all others.
    pub inlined_at: Location,
    /// The values of the variables.
    pub state: State,
}

/// Some of a variable's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Fragment {
    pub offset: u32,
    pub size: u32,
}

/// What a [`Local`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocalData {
    /// A [`Kind::LocalVariable`] or [`Kind::Label`].
    pub node: DebugNode,
    /// The call that it was inlined at, or none.
    pub inlined_at: Location,
    /// `None` for all of it.
    pub fragment: Option<Fragment>,
    /// Its address, if it lives in memory throughout. Otherwise states give its value.
    pub home: Term,
}

impl LocalData {
    /// How many bits it has; `u32::MAX` if that is more, or unknown.
    pub fn bits(&self, metadata: &Metadata) -> u32 {
        let whole = || metadata.size_of(self.node)?.try_into().ok();
        self.fragment.map(|part| part.size).or_else(whole).unwrap_or(u32::MAX)
    }
}

/// The debug information of one function.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its [`Kind::Subprogram`]; none if it has no debug information.
    pub subprogram: DebugNode,
    /// Whether it no longer takes and returns what the subprogram says.
    pub is_reshaped: bool,
    /// The locations that its instructions name.
    pub locations: IdVec<Location, LocationData>,
    /// Its variables and labels.
    pub locals: IdVec<Local, LocalData>,
    /// The tree of states. A parent comes before its children.
    pub states: IdVec<State, Binding>,
    /// The expressions that states and homes refer to.
    pub terms: Terms,
    /// The state before the first instruction.
    pub entry: State,
    removed_writes: Vec<stale::Write>,
    /// For each value, how many of the first terms must not be trusted about it.
    forgotten: Vec<u32>,
    /// The block whose values were forgotten last, and how many terms there were.
    last_forgotten: (Block, usize),
    /// The first blocks of the last region that was copied and of its last two copies. Only their own code names their values.
    region_entries: [Block; 3],
}

impl Default for Source {
    fn default() -> Self {
        Self {
            subprogram: DebugNode::NONE,
            is_reshaped: false,
            locations: IdVec::default(),
            locals: IdVec::default(),
            states: IdVec::default(),
            terms: Terms::default(),
            entry: State::NONE,
            removed_writes: Vec::new(),
            forgotten: Vec::new(),
            last_forgotten: (Block::NONE, 0),
            region_entries: [Block::NONE; 3],
        }
    }
}

impl Source {
    /// Whether the function has debug information.
    #[inline]
    pub fn is_present(&self) -> bool {
        self.subprogram != DebugNode::NONE
    }

    /// Whether any variable lives in memory.
    pub fn has_homes(&self) -> bool {
        self.locals.iter().any(|local| local.home != Term::NONE)
    }

    /// A location at which no variable has been assigned yet.
    #[inline]
    pub fn add_location(&mut self, line: u32, column: u32, scope: DebugNode, inlined_at: Location) -> Location {
        self.locations.add(LocationData { line, column, scope, inlined_at, state: State::NONE })
    }

    /// Adds the function's own variable `node`, which lives at `address` throughout. With [`Value::NONE`], give it its
    /// values through [`Function::assign_locals`].
    pub fn declare(&mut self, node: DebugNode, address: Value) -> Local {
        let home = address.some().map_or(Term::NONE, |address| self.terms.add(TermData::Value(address)));
        self.locals.add(LocalData { node, inlined_at: Location::NONE, fragment: None, home })
    }
}

impl Function {
    /// Where `value` came from.
    #[inline]
    pub fn location(&self, value: Value) -> Location {
        self.values[value].location
    }

    /// Says where `value` came from.
    #[inline]
    pub fn set_location(&mut self, value: Value, location: Location) {
        self.values[value].location = location;
    }
}
