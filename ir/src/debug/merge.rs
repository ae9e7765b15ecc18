//! The location of an instruction that stands for two.

use smallvec::SmallVec;

use super::{Binding, Location, LocationData, Source, State, Term};
use crate::{Function, Value};

/// How far apart two states or two inlined calls may be, for what they share to be found.
const FARTHEST: usize = 48;

impl Function {
    /// Says that `kept` now runs in the place of `other` too. It keeps only what is true of both.
    pub fn merge_locations(&mut self, kept: Value, other: Value) {
        let (first, second) = (self.location(kept), self.location(other));
        if first != second && first != Location::NONE {
            let merged = second.some().map_or(second, |second| self.source.merged(first, second));
            self.set_location(kept, merged);
        }
    }
}

impl Source {
    fn merged(&mut self, first: Location, second: Location) -> Location {
        let frames = |start: Location| {
            let outward = |data: &LocationData| data.inlined_at.some().map(|call| self.locations[call]);
            std::iter::successors(Some(self.locations[start]), outward).take(FARTHEST)
        };
        let shared = frames(first).find_map(|own| {
            let other = frames(second).find(|other| (other.inlined_at, other.scope) == (own.inlined_at, own.scope))?;
            let line = if own.line == other.line { own.line } else { 0 };
            Some(LocationData {
                line,
                column: if own.column == other.column && line != 0 { own.column } else { 0 },
                ..own
            })
        });
        let state = self.common_state(self.locations[first].state, self.locations[second].state);
        let nowhere = LocationData { line: 0, column: 0, scope: self.subprogram, inlined_at: Location::NONE, state };
        self.locations.add(LocationData { state, ..shared.unwrap_or(nowhere) })
    }

    /// The common ancestor, without the variables that either state has changed since.
    fn common_state(&mut self, mut first: State, mut second: State) -> State {
        let mut changed: SmallVec<[_; 8]> = SmallVec::new();
        while first != second {
            if changed.len() == FARTHEST {
                return State::NONE;
            }
            let later = if first.0.wrapping_add(1) > second.0.wrapping_add(1) { &mut first } else { &mut second };
            changed.push(self.states[*later].local);
            *later = self.states[*later].parent;
        }
        changed.sort_unstable();
        changed.dedup();
        changed.into_iter().fold(first, |parent, local| self.states.add(Binding { parent, local, term: Term::NONE }))
    }
}
