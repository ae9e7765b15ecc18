//! Carries debug information to where values have other numbers: a compacted function, a caller, or machine code.

use std::ops::Range;

use smallvec::SmallVec;

use super::stale::{Write, may_hold_variables};
use super::term::Salvager;
use super::{Binding, Local, LocalData, Location, LocationData, Source, State, Term, TermData, Terms};
use crate::{Function, Global, IdVec, Value};

/// Where a callee's debug information lies in its caller's.
pub struct Inlining {
    call: Location,
    /// The number of the callee's first location, if it has any.
    first: Option<usize>,
    terms: Range<usize>,
}

impl Inlining {
    /// The caller's location for one of the callee's.
    #[inline]
    pub fn locate(&self, location: Location) -> Location {
        match self.first {
            Some(first) => Location(shifted(location.0, first)),
            None => self.call,
        }
    }
}

/// An id that is `by` further on, unless it is none.
#[inline]
fn shifted(id: u32, by: usize) -> u32 {
    id.saturating_add(by as u32)
}

impl Function {
    /// Copies the debug information of `callee`, which is compacted, as inlined at `call`. Its variables have no values
    /// until [`Self::inline_values`].
    pub fn inline_locations(&mut self, callee: &Function, call: Location) -> Inlining {
        let (to, from) = (&mut self.source, &callee.source);
        if !to.is_present() || !from.is_present() {
            return Inlining { call, first: None, terms: 0..0 };
        }
        let site = match call.some() {
            Some(call) => to.locations.add(to.locations[call]),
            None => to.add_location(0, 0, to.subprogram, Location::NONE),
        };
        let [first, locals, states, terms] = [to.locations.len(), to.locals.len(), to.states.len(), to.terms.len()];
        let outer = to.locations[site].state;
        let inlined_at = |own: Location| Location(shifted(own.0, first)).some().unwrap_or(site);
        let state = |own: State| State(shifted(own.0, states)).some().unwrap_or(outer);
        let term = |own: Term| Term(shifted(own.0, terms));
        to.locations.extend(from.locations.iter().map(|data| LocationData {
            inlined_at: inlined_at(data.inlined_at),
            state: state(data.state),
            ..*data
        }));
        to.locals.extend(from.locals.iter().map(|data| LocalData {
            inlined_at: inlined_at(data.inlined_at),
            home: term(data.home),
            ..*data
        }));
        to.states.extend(from.states.iter().map(|data| Binding {
            parent: state(data.parent),
            local: Local(shifted(data.local.0, locals)),
            term: term(data.term),
        }));
        let unbound = |data: &TermData| if let TermData::Value(_) = data { TermData::Lost } else { data.map(term) };
        to.terms.extend(from.terms.iter().map(unbound));
        to.removed_writes.extend(from.removed_writes.iter().map(|write| Write { base: term(write.base), ..*write }));
        Inlining { call, first: Some(first), terms: terms..to.terms.len() }
    }

    /// Gives the variables of an inlined `callee` their values. `values` has the caller's for each of its own, or none.
    pub fn inline_values(&mut self, inlining: &Inlining, callee: &Function, values: &IdVec<Value, Value>) {
        for (copy, original) in
            self.source.terms.as_mut_slice()[inlining.terms.clone()].iter_mut().zip(callee.source.terms.iter())
        {
            if let TermData::Value(value) = *original {
                *copy = values[value].some().map_or(TermData::Lost, TermData::Value);
            }
        }
    }

    /// The debug information that `locations` need, which become its locations. `leaf` gives the number that a value has
    /// there, if it is there. What `is_final` gets [`TermData::Either`] too.
    pub fn transfer_source<'a>(
        &self,
        locations: impl Iterator<Item = &'a mut Location>,
        is_final: bool,
        leaf: impl FnMut(Value) -> Option<Value>,
    ) -> Source {
        let from = &self.source;
        let mut transfer = Transfer {
            function: self,
            to: Source { subprogram: from.subprogram, is_reshaped: from.is_reshaped, ..Source::default() },
            leaf,
            doubles: is_final,
            locations: IdVec::filled(from.locations.len(), Location::NONE),
            calls: IdVec::filled(from.locations.len(), Location::NONE),
            states: IdVec::filled(from.states.len(), None),
            locals: IdVec::filled(from.locals.len(), Local::NONE),
            terms: IdVec::filled(from.terms.len(), None),
            has_had_value: IdVec::filled(from.locals.len(), false),
            path: SmallVec::new(),
        };
        let mut locations: Vec<_> = locations.collect();
        locations.retain(|location| **location != Location::NONE);
        locations.iter().for_each(|location| transfer.keep_calls(from.locations[**location].inlined_at));
        transfer.reserve(locations.len());
        transfer.keep_locals();
        transfer.to.entry = transfer.state(from.entry);
        locations.iter_mut().for_each(|location| **location = transfer.location(**location));
        transfer.keep_removed_writes();
        transfer.to
    }
}

impl Source {
    /// Gives the variables that are at some addresses others: `moved` gives each as a distance from `base`.
    pub fn move_addresses(&mut self, base: Value, moved: impl Fn(Value) -> Option<u64>) {
        for term in self.terms.ids() {
            if let TermData::Value(address) = self.terms[term]
                && let Some(distance) = moved(address)
            {
                let [base, distance] = [TermData::Value(base), TermData::Bits(distance)].map(|own| self.terms.add(own));
                self.terms[term] = TermData::Apply(gimli::DW_OP_plus, base, distance);
            }
        }
    }

    /// Gives the globals that its terms name other numbers.
    pub fn renumber_globals(&mut self, renumbered: impl Fn(Global) -> Global) {
        for term in self.terms.iter_mut() {
            if let TermData::Global(global, _) = term {
                *global = renumbered(*global);
            }
        }
    }
}

/// The new number of each thing that has been copied.
struct Transfer<'a, F> {
    function: &'a Function,
    to: Source,
    leaf: F,
    doubles: bool,
    locations: IdVec<Location, Location>,
    /// The locations of inlined calls, which need no states.
    calls: IdVec<Location, Location>,
    states: IdVec<State, Option<State>>,
    locals: IdVec<Local, Local>,
    terms: IdVec<Term, Option<Term>>,
    /// Whether any state so far gives each variable a value. Until then, one that takes its value away is not needed.
    has_had_value: IdVec<Local, bool>,
    path: SmallVec<[u32; 32]>,
}

impl<F: FnMut(Value) -> Option<Value>> Transfer<'_, F> {
    /// Much of what a function has collected is no longer needed, so its instructions bound the guess.
    fn reserve(&mut self, instructions: usize) {
        let from = &self.function.source;
        self.to.locations.reserve_exact(instructions.min(from.locations.len()));
        self.to.locals.reserve_exact(from.locals.len().min(2 * instructions));
        self.to.states.reserve_exact(from.states.len().min(2 * instructions));
        self.to.terms.reserve_exact(from.terms.len().min(2 * instructions));
    }

    fn call(&self, call: Location) -> Location {
        call.some().map_or(call, |call| self.calls[call])
    }

    fn keep_calls(&mut self, mut call: Location) {
        let from = &self.function.source;
        while call != Location::NONE && self.calls[call] == Location::NONE {
            self.path.push(call.0);
            call = from.locations[call].inlined_at;
        }
        while let Some(call) = self.path.pop().map(Location) {
            let LocationData { line, column, scope, inlined_at, .. } = from.locations[call];
            self.calls[call] = self.to.add_location(line, column, scope, self.call(inlined_at));
        }
    }

    /// The variables of an inlined call go with its last instruction.
    fn keep_locals(&mut self) {
        for (local, &data) in self.function.source.locals.entries() {
            let inlined_at = self.call(data.inlined_at);
            if inlined_at != Location::NONE || data.inlined_at == Location::NONE {
                let home = self.term(data.home, Terms::DEEPEST);
                self.locals[local] = self.to.locals.add(LocalData { inlined_at, home, ..data });
            }
        }
    }

    fn location(&mut self, location: Location) -> Location {
        if self.locations[location] == Location::NONE {
            let data = self.function.source.locations[location];
            let data = LocationData { inlined_at: self.call(data.inlined_at), state: self.state(data.state), ..data };
            self.locations[location] = self.to.locations.add(data);
        }
        self.locations[location]
    }

    fn state(&mut self, mut state: State) -> State {
        let from = &self.function.source;
        let mut parent = loop {
            match state.some().map(|state| self.states[state]) {
                None => break State::NONE,
                Some(Some(known)) => break known,
                Some(None) => self.path.push(state.0),
            }
            state = from.states[state].parent;
        };
        while let Some(state) = self.path.pop().map(State) {
            let binding = from.states[state];
            if let Some(local) = self.locals[binding.local].some() {
                let term = self.term(binding.term, Terms::DEEPEST);
                self.has_had_value[binding.local] |= term != Term::NONE;
                if self.has_had_value[binding.local] {
                    parent = self.to.states.add(Binding { parent, local, term });
                }
            }
            self.states[state] = Some(parent);
        }
        parent
    }

    #[inline]
    fn term(&mut self, term: Term, depth: u32) -> Term {
        if term == Term::NONE || depth == 0 {
            return Term::NONE;
        }
        self.terms[term].unwrap_or_else(|| self.copy_term(term, depth))
    }

    fn copy_term(&mut self, term: Term, depth: u32) -> Term {
        let data = match self.function.source.terms[term] {
            TermData::Value(value) => {
                let leaf = |value| (self.leaf)(value).map(TermData::Value);
                Salvager {
                    function: self.function,
                    terms: &mut self.to.terms,
                    term,
                    doubles: self.doubles,
                    recounts: &[],
                    leaf,
                }
                .value(value)
            }
            data => data.map(|operand| self.term(operand, depth - 1)),
        };
        *self.terms[term].insert(self.to.terms.known(data))
    }

    fn keep_removed_writes(&mut self) {
        let function = self.function;
        for &write in &function.source.removed_writes {
            let (TermData::Value(address), _) = function.source.terms.split_offset(write.base) else { continue };
            let (root, _) = function.address_root(function.resolve(address), Terms::DEEPEST);
            if may_hold_variables(function.opcode(root))
                && let Some(base) = self.term(write.base, Terms::DEEPEST).some()
            {
                self.to.removed_writes.push(Write { base, ..write });
            }
        }
    }
}
