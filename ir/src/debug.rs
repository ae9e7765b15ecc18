//! Source locations and variable records. Both sit beside the instructions, so they cannot change the code.

use crate::{Function, Id, Value, define_id};

define_id! {
    /// A node of the module's debug metadata: a scope, a variable or an expression.
    DebugNode, "!"
}

define_id! {
    /// A source location, numbered within its function. [`Location::NONE`] is unknown.
    Location, "location"
}

/// A place in the source, and the chain of calls that it was inlined through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocationData {
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1; 0 if unknown.
    pub column: u32,
    /// The lexical scope.
    pub scope: DebugNode,
    /// The call that this code was inlined at: an earlier location, or none.
    pub inlined_at: Location,
}

/// From `position` on, a source variable is found by applying `expression` to `value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VariableRecord {
    /// The variable.
    pub variable: DebugNode,
    /// How to get from the value to the variable.
    pub expression: DebugNode,
    /// Its scope and inlining chain.
    pub location: Location,
    /// The instruction that the record precedes.
    pub position: Value,
    /// Not a use: it keeps nothing alive, and is [`Value::NONE`] once the value is gone.
    pub value: Value,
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

    /// Copies all of `callee`'s locations as inlined at `call`, and returns the map from its numbers to ours.
    pub fn inline_locations(&mut self, callee: &Function, call: Location) -> impl Fn(Location) -> Location + use<> {
        let base = self.locations.len();
        let map = move |location: Location| location.some().map_or(call, |own| Location::new(base + own.index()));
        let inlined = callee.locations.iter().map(|data| LocationData { inlined_at: map(data.inlined_at), ..*data });
        self.locations.extend(inlined);
        map
    }
}
