//! Turns assignments at places in the code into states.
//!
//! This is SSA construction for variables that are read everywhere: a walk down the dominator tree gives each instruction
//! the state that reaches it. No phi can be made for a variable's sake, so where different values may meet it has none,
//! unless an assignment there names a phi that the code has anyway.

use super::{Cursor, Local, Location, LocationData, State, Term, TermData, Terms};
use crate::{Block, Dominators, Frontiers, Function, IdVec, Opcode, Value};

/// How many edges of dominance frontiers may be followed for each block and each definition.
const JOINS_EACH: usize = 32;

/// From a place in a block on, a variable has a value.
#[derive(Clone, Copy, Debug)]
pub struct Assignment {
    /// The block.
    pub block: Block,
    /// How much of [`Function::stored_body`] comes before it.
    pub position: u32,
    /// The variable, which no state has given a value yet.
    pub local: Local,
    /// Its value, or none.
    pub term: Term,
}

/// Finds iterated dominance frontiers, within one budget for all.
pub(super) struct Joins {
    frontiers: Option<Frontiers>,
    seen: IdVec<Block, u32>,
    round: u32,
    budget: usize,
    found: Vec<Block>,
}

impl Joins {
    pub fn new(function: &Function, dominators: &Dominators) -> Self {
        let (frontiers, count) = (Frontiers::new(function, dominators), function.block_count());
        Self {
            frontiers,
            seen: IdVec::filled(count, 0),
            round: 0,
            budget: JOINS_EACH * (count + 1024),
            found: Vec::new(),
        }
    }

    /// The blocks in which different ones of `definitions` may meet, unless there are too many.
    pub fn of(&mut self, mut definitions: impl Iterator<Item = Block>) -> Option<&[Block]> {
        let frontiers = self.frontiers.as_ref()?;
        self.round += 1;
        self.found.clear();
        let mut visited = 0;
        loop {
            let block = match (definitions.next(), self.found.get(visited)) {
                (Some(block), _) => {
                    self.budget += JOINS_EACH;
                    block
                }
                (None, Some(&join)) => {
                    visited += 1;
                    join
                }
                (None, None) => return Some(&self.found),
            };
            for join in frontiers.of(block) {
                self.budget = self.budget.checked_sub(1)?;
                if std::mem::replace(&mut self.seen[join], self.round) != self.round {
                    self.found.push(join);
                }
            }
        }
    }
}

/// How the states that instructions have are changed.
pub(super) trait Revision {
    /// Whether an instruction with `state` may need another.
    fn concerns(&self, state: State) -> bool;
    /// The variables whose values may differ from block to block although their terms do not.
    fn affected(&self) -> &[Local];
    /// Whether terms may mean something else in `block` than in the one before it in the dominator tree's preorder.
    fn changes_at(&self, block: Block) -> bool;
    /// What `term` means in `block`.
    fn meaning(&mut self, terms: &mut Terms, term: Term, block: Block) -> Term;
}

struct Unchanged;

impl Revision for Unchanged {
    fn concerns(&self, _: State) -> bool {
        true
    }

    fn affected(&self) -> &[Local] {
        &[]
    }

    fn changes_at(&self, _: Block) -> bool {
        false
    }

    fn meaning(&mut self, _: &mut Terms, term: Term, _: Block) -> Term {
        term
    }
}

impl Function {
    /// Gives variables their values in the locations of all instructions. Of assignments at one place, the later counts.
    /// The function must have all its blocks and edges.
    pub fn assign_locals(&mut self, dominators: &Dominators, mut assignments: Vec<Assignment>) {
        assignments.retain(|assignment| dominators.is_reachable(assignment.block));
        if assignments.iter().all(|assignment| assignment.term == Term::NONE) {
            return;
        }
        let mut all = self.losses_at_joins(dominators, &mut assignments);
        all.append(&mut assignments);
        all.sort_by_key(|assignment| (assignment.block, assignment.position));
        self.bind_parameters(&all);
        self.restate(dominators, &all, &mut Unchanged);
    }

    /// Where a variable's values may meet, it loses its value. If that is too costly to find, it never gets one.
    fn losses_at_joins(&self, dominators: &Dominators, assignments: &mut [Assignment]) -> Vec<Assignment> {
        let mut losses = Vec::new();
        if self.block_count() == 1 {
            return losses;
        }
        let mut order: Vec<(Local, u32)> =
            assignments.iter().zip(0..).map(|(each, index)| (each.local, index)).collect();
        order.sort_unstable();
        let mut joins = Joins::new(self, dominators);
        for group in order.chunk_by(|first, second| first.0 == second.0) {
            let local = group[0].0;
            let blocks = || group.iter().map(|&(_, index)| assignments[index as usize].block);
            match joins.of(blocks()) {
                Some(found) => {
                    // Most variables are assigned in one block, and have a value only in those that it dominates.
                    let only =
                        Some(assignments[group[0].1 as usize].block).filter(|&one| blocks().all(|own| own == one));
                    let found = found.iter().filter(|_| only.is_none());
                    losses.extend(found.map(|&block| Assignment { block, position: 0, local, term: Term::NONE }));
                }
                None => group.iter().for_each(|&(_, index)| assignments[index as usize].term = Term::NONE),
            }
        }
        losses
    }

    /// A parameter's variable has its first value before any instruction runs.
    fn bind_parameters(&mut self, assignments: &[Assignment]) {
        let mut is_assigned = IdVec::filled(self.source.locals.len(), false);
        for &Assignment { local, term, .. } in assignments.iter().take_while(|each| each.block == Block::ENTRY) {
            let is_parameter =
                matches!(self.source.terms.data(term), TermData::Value(value) if self.opcode(value) == Opcode::Param);
            if !std::mem::replace(&mut is_assigned[local], true) && is_parameter {
                self.source.entry = self.source.states.add(super::Binding { parent: self.source.entry, local, term });
            }
        }
    }

    /// Builds a new tree of states from the old ones and from `assignments`, which are sorted by their places.
    pub(super) fn restate(
        &mut self,
        dominators: &Dominators,
        assignments: &[Assignment],
        revision: &mut impl Revision,
    ) {
        let mut walk = Walk {
            old: Cursor::new(&self.source),
            new: Cursor::new(&self.source),
            is_assigned: IdVec::filled(self.source.locals.len(), false),
            changed: Vec::new(),
            has_other_meanings: false,
            last: (Location::NONE, Location::NONE),
        };
        assignments.iter().for_each(|assignment| walk.is_assigned[assignment.local] = true);
        let mut ends = IdVec::filled(self.block_count(), State::NONE);
        for &block in dominators.preorder() {
            let mut state = dominators.parent(block).map_or(State::NONE, |parent| ends[parent]);
            walk.has_other_meanings |= revision.changes_at(block);
            let first = assignments.partition_point(|assignment| assignment.block < block);
            let mut own = assignments[first..].iter().take_while(|assignment| assignment.block == block).peekable();
            let (phis, length) = (self.stored_phis(block).len(), self.stored_body(block).len());
            for index in 0..=phis + length {
                let (position, value) = match index.checked_sub(phis) {
                    None => (0, self.stored_phis(block)[index]),
                    Some(position) if position < length => (position as u32, self.stored_body(block)[position]),
                    Some(_) => (u32::MAX, self.terminator(block)),
                };
                while let Some(assignment) = own.next_if(|assignment| assignment.position <= position) {
                    walk.new.move_to(&self.source, state, &mut walk.changed);
                    walk.new.bind(&mut self.source, assignment.local, assignment.term);
                    state = walk.new.state();
                }
                if !self.is_gone(value) && self.location(value) != Location::NONE {
                    state = walk.stamp(self, (value, block), state, revision);
                }
            }
            ends[block] = state;
        }
    }
}

struct Walk {
    old: Cursor,
    new: Cursor,
    /// The variables that get their values from assignments, not from the old states.
    is_assigned: IdVec<Local, bool>,
    /// The variables on which the two cursors may disagree.
    changed: Vec<Local>,
    /// Whether the revision's affected variables must be looked at again.
    has_other_meanings: bool,
    /// The last location that was replaced, and its replacement.
    last: (Location, Location),
}

impl Walk {
    /// Gives `value` its new state, which is made from the state `before` it.
    fn stamp(
        &mut self,
        function: &mut Function,
        (value, block): (Value, Block),
        before: State,
        revision: &mut impl Revision,
    ) -> State {
        let (location, source) = (function.location(value), &mut function.source);
        let data = source.locations[location];
        if !revision.concerns(data.state) {
            return data.state;
        }
        self.old.move_to(source, data.state, &mut self.changed);
        self.new.move_to(source, before, &mut self.changed);
        if std::mem::take(&mut self.has_other_meanings) {
            self.changed.extend_from_slice(revision.affected());
        }
        for local in self.changed.drain(..).filter(|&local| !self.is_assigned[local]) {
            let term = revision.meaning(&mut source.terms, self.old.value(local), block);
            self.new.bind(source, local, term);
        }
        let state = self.new.state();
        if state != data.state {
            if self.last.0 != location || source.locations[self.last.1].state != state {
                self.last = (location, source.locations.add(LocationData { state, ..data }));
            }
            function.set_location(value, self.last.1);
        }
        state
    }
}
