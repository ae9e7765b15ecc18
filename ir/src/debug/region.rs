//! Gives a copy of a closed region, such as a loop, states of its own.

use hashbrown::HashMap;

use super::term::Salvager;
use super::{Binding, LocationData, State, Term, TermData, Terms};
use crate::{Block, Function, Value};

/// How many states above those of a region's instructions may be looked at, for each instruction.
const STATES_EACH: usize = 8;

impl Function {
    /// Says that `blocks`, which are entered by the first, have been copied, and that `copy_of` gives the copy of each of
    /// their instructions, or else the value itself. The originals and the copies then each describe their own values.
    /// Code outside may run after either, so it loses them.
    pub fn follow_region(&mut self, blocks: &[Block], copy_of: impl Fn(Value) -> Value) {
        if !self.source.terms.is_empty() {
            self.renew(blocks.iter().flat_map(|&block| self.instructions(block)).collect(), &copy_of);
            let copy = self.block_of(copy_of(self.terminator(blocks[0])));
            self.source.region_entries = [blocks[0], copy, self.source.region_entries[1]];
        }
    }

    /// Says that other code may do some or all of the work of `blocks`. They keep their values, which all other code loses,
    /// as do the locations that were taken from them before.
    pub fn confine_values(&mut self, blocks: &[Block]) {
        if !self.source.terms.is_empty() {
            let originals: Vec<Value> = blocks.iter().flat_map(|&block| self.instructions(block)).collect();
            let mut inside = originals.clone();
            inside.sort_unstable();
            self.renew(originals, |value| inside.binary_search(&value).map_or(value, |_| Value::NONE));
        }
    }

    /// An original for which `copy_of` gives none has no copy.
    fn renew(&mut self, originals: Vec<Value>, copy_of: impl Fn(Value) -> Value) {
        let known_terms = self.source.terms.len();
        let mut region =
            Region { states: HashMap::new(), path: Vec::new(), budget: STATES_EACH * (originals.len() + 8), copy_of };
        for &original in &originals {
            let Some(data) = self.location(original).some().map(|location| self.source.locations[location]) else {
                continue;
            };
            let states = region.states(self, data.state);
            for (value, state) in [original, (region.copy_of)(original)].into_iter().zip(states) {
                if state != data.state && value != Value::NONE {
                    let location = self.source.locations.add(LocationData { state, ..data });
                    self.set_location(value, location);
                }
            }
        }
        self.source.forget(originals.into_iter(), known_terms);
    }
}

struct Region<F> {
    /// What stands for each state in the original and in the copy.
    states: HashMap<State, [State; 2]>,
    path: Vec<State>,
    budget: usize,
    copy_of: F,
}

impl<F: Fn(Value) -> Value> Region<F> {
    fn states(&mut self, function: &mut Function, mut state: State) -> [State; 2] {
        // A state that is not looked at stays as it is, and loses the region's values if it has any.
        let share = self.path.len() + self.budget.div_ceil(2);
        while state != State::NONE && !self.states.contains_key(&state) && self.path.len() < share {
            self.path.push(state);
            state = function.source.states[state].parent;
        }
        self.budget -= self.path.len().min(self.budget);
        let mut parents = *self.states.entry(state).or_insert([state; 2]);
        while let Some(state) = self.path.pop() {
            let binding = function.source.states[state];
            let terms = self.terms(function, binding.term);
            if terms.is_some() || parents != [binding.parent; 2] {
                let terms = terms.unwrap_or([binding.term; 2]);
                let states = &mut function.source.states;
                parents =
                    [0, 1].map(|side| states.add(Binding { parent: parents[side], term: terms[side], ..binding }));
            } else {
                parents = [state; 2];
            }
            self.states.insert(state, parents);
        }
        parents
    }

    /// New terms for the original and the copy, if `term` names a value of the region.
    fn terms(&self, function: &mut Function, term: Term) -> Option<[Term; 2]> {
        let mut terms = std::mem::take(&mut function.source.terms);
        let (known, mut is_affected) = (terms.len(), false);
        let mut copied = |value| Some((self.copy_of)(value)).inspect(|&copy| is_affected |= copy != value)?.some();
        let copy = rebuild(function, &mut terms, term, Terms::DEEPEST, &mut copied);
        let both = is_affected.then(|| [rebuild(function, &mut terms, term, Terms::DEEPEST, &mut Some), copy]);
        if both.is_none() {
            terms.truncate(known);
        }
        function.source.terms = terms;
        both
    }
}

fn rebuild(
    function: &Function,
    terms: &mut Terms,
    term: Term,
    depth: u32,
    leaf: &mut impl FnMut(Value) -> Option<Value>,
) -> Term {
    let data = match terms.data(term) {
        TermData::Value(value) => {
            let leaf = |value| leaf(value).map(TermData::Value);
            Salvager { function, terms, term, doubles: false, recounts: &[], leaf }.value(value)
        }
        _ if depth == 0 => TermData::Lost,
        data => data.map(|operand| rebuild(function, terms, operand, depth - 1, leaf)),
    };
    terms.known(data)
}
