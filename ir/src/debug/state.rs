//! The values of all variables at one point of the source, as a node of a tree: each state changes one variable of its
//! parent. Neighbouring instructions have neighbouring states, so a [`Cursor`] follows them cheaply.

use super::{Local, Source, Term};
use crate::{IdVec, define_id};

define_id! {
    /// The values of a function's variables. In [`State::NONE`] none has one.
    State, "state"
}

/// A state: `parent`, but with `term` as the value of `local`. With [`Term::NONE`] it has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Binding {
    pub parent: State,
    pub local: Local,
    pub term: Term,
}

/// How many steps through the tree a cursor may take, for each move and each state.
const STEPS: usize = 64;

/// The value of each variable in one state.
pub struct Cursor {
    at: State,
    values: IdVec<Local, Term>,
    /// For each state from the root down to this one, the value that it hides.
    hidden: Vec<Term>,
    descent: Vec<State>,
    /// Once this is spent, the cursor stays at the root.
    steps_left: usize,
}

impl Cursor {
    /// At [`State::NONE`].
    pub fn new(source: &Source) -> Self {
        Self {
            at: State::NONE,
            values: IdVec::filled(source.locals.len(), Term::NONE),
            hidden: Vec::new(),
            descent: Vec::new(),
            steps_left: STEPS * (source.states.len() + STEPS),
        }
    }

    /// Where it is.
    pub fn state(&self) -> State {
        self.at
    }

    /// The value of `local`, or none.
    #[inline]
    pub fn value(&self, local: Local) -> Term {
        self.values[local]
    }

    /// Goes to `target`, and appends to `changed` each variable that may have another value there.
    #[inline]
    pub fn move_to(&mut self, source: &Source, target: State, changed: &mut Vec<Local>) {
        if target != self.at {
            self.travel(source, if self.steps_left == 0 { State::NONE } else { target }, changed);
        }
    }

    fn travel(&mut self, source: &Source, mut target: State, changed: &mut Vec<Local>) {
        let known = changed.len();
        while target != self.at {
            // The later of two states cannot be the other's ancestor, and the root counts as the earliest.
            if target.0.wrapping_add(1) > self.at.0.wrapping_add(1) {
                self.descent.push(target);
                target = source.states[target].parent;
            } else {
                let Binding { parent, local, .. } = source.states[self.at];
                (self.at, self.values[local]) = (parent, self.hidden.pop().expect("each state hides a value"));
                changed.push(local);
            }
        }
        while let Some(state) = self.descent.pop() {
            self.descend(state, source.states[state]);
            changed.push(source.states[state].local);
        }
        if self.steps_left > 0 {
            self.steps_left = (self.steps_left + STEPS).saturating_sub(changed.len() - known);
        }
    }

    fn descend(&mut self, state: State, binding: Binding) {
        self.hidden.push(std::mem::replace(&mut self.values[binding.local], binding.term));
        self.at = state;
    }

    /// Goes to a state in which `local` has the value `term`, making one if need be.
    pub(super) fn bind(&mut self, source: &mut Source, local: Local, term: Term) {
        if self.values[local] != term {
            let binding = Binding { parent: self.at, local, term };
            self.descend(source.states.add(binding), binding);
            self.steps_left += STEPS;
        }
    }
}
