//! Follows variables through code that has been copied within its function.
//!
//! A state that names a copied value means whichever of its definitions ran last. In each block that is the nearest one
//! which dominates it, provided that no other can have run since.

use hashbrown::HashMap;

use super::assign::{Joins, Revision};
use super::{Local, Term, TermData, Terms};
use crate::{Block, Dominators, Function, Id, IdVec, Opcode, Value};

/// The most pairs of a block and a variable that are looked at, for each block and each state.
const LOOKUPS_EACH: usize = 64;

/// Which definition of each copied value holds where.
struct Copies<'a> {
    dominators: &'a Dominators,
    /// Each block's position in the preorder of the dominator tree.
    positions: IdVec<Block, u32>,
    /// For each original, sorted: from this position on, this definition holds, or none does.
    reaching: Vec<(Value, u32, Value)>,
    /// Whether each of the terms from before names a copied value.
    is_affected: IdVec<Term, bool>,
    affected: Vec<Local>,
    made: HashMap<TermData, Term>,
}

impl Function {
    /// The phis that have been made since there were `count` values.
    pub fn phis_since(&self, count: usize) -> impl Iterator<Item = Value> {
        (count..self.value_count()).map(Value::new).filter(|&value| self.opcode(value) == Opcode::Phi)
    }

    /// Says that some instructions have been copied. `definitions` pairs an original with each value that stands for it,
    /// its copies and the phis that join them, and with the block from whose start on that is so. The function must be in
    /// SSA form again.
    pub fn follow_copies(&mut self, definitions: &[(Value, Block, Value)]) {
        if self.source.terms.is_empty() || definitions.is_empty() {
            return;
        }
        self.settle_terms();
        let mut is_copied = IdVec::filled(self.value_count(), false);
        definitions.iter().for_each(|&(original, ..)| is_copied[original] = true);
        let (terms, mut is_named) = (&self.source.terms, IdVec::filled(self.value_count(), false));
        let mut names_copy = |value| {
            is_named[value] = true;
            is_copied[value]
        };
        let is_affected: IdVec<Term, bool> =
            terms.ids().map(|term| any_leaf(terms, term, Terms::DEEPEST, &mut names_copy)).collect();
        if !is_affected.contains(&true) {
            return;
        }
        let affects = |term: Term| is_affected.get(term.0 as usize) == Some(&true);
        let mut affected: Vec<Local> =
            self.source.states.iter().filter(|state| affects(state.term)).map(|state| state.local).collect();
        affected.sort_unstable();
        affected.dedup();
        let dominators = Dominators::new(self);
        let mut positions = IdVec::filled(self.block_count(), u32::MAX);
        dominators.preorder().iter().zip(0..).for_each(|(&block, position)| positions[block] = position);
        let mut copies = Copies {
            dominators: &dominators,
            positions,
            reaching: Vec::new(),
            is_affected,
            affected,
            made: HashMap::new(),
        };
        let budget = LOOKUPS_EACH * (self.block_count() + self.source.states.len());
        if copies.affected.len() * self.block_count() <= budget {
            copies.find_reaching(self, definitions.iter().copied().filter(|each| is_named[each.0]).collect());
            self.restate(&dominators, &[], &mut copies);
        }
        // Homes hold throughout, and states that no instruction has now may be given to one later.
        for (term, _) in copies.is_affected.entries().filter(|(_, is_affected)| **is_affected) {
            self.source.terms[term] = TermData::Lost;
        }
    }
}

/// Calls `test` for every value in `term`, and says whether it accepted any.
fn any_leaf(terms: &Terms, term: Term, depth: u32, test: &mut impl FnMut(Value) -> bool) -> bool {
    match terms.data(term) {
        TermData::Value(value) => test(value),
        TermData::Lost | TermData::Bits(_) | TermData::Global(..) => false,
        _ if depth == 0 => true,
        TermData::Memory(inner) | TermData::Extend(inner, ..) => any_leaf(terms, inner, depth - 1, test),
        TermData::Apply(_, left, right) | TermData::Either(left, right) => {
            any_leaf(terms, left, depth - 1, test) | any_leaf(terms, right, depth - 1, test)
        }
    }
}

impl Copies<'_> {
    fn find_reaching(&mut self, function: &Function, mut definitions: Vec<(Value, Block, Value)>) {
        definitions.sort_by_key(|definition| definition.0);
        let (mut joins, mut marks, mut open) = (Joins::new(function, self.dominators), Vec::new(), Vec::new());
        for group in definitions.chunk_by(|first, second| first.0 == second.0) {
            let original = group[0].0;
            let own = [(function.block_of(original), original)].into_iter();
            let defined = own.chain(group.iter().map(|&(_, block, value)| (block, value)));
            let defined = defined.filter(|&(block, _)| block != Block::NONE && self.dominators.is_reachable(block));
            self.reaching.push((original, 0, Value::NONE));
            let Some(found) = joins.of(defined.clone().map(|(block, _)| block)) else { continue };
            marks.clear();
            marks.extend(found.iter().map(|&block| (block, Value::NONE)).chain(defined));
            marks.sort_by_key(|&(block, _)| self.positions[block]);
            for mark in marks.iter().map(Some).chain([None]) {
                let start = mark.map_or(u32::MAX, |&(block, _)| self.positions[block]);
                while let Some((end, _)) = open.pop_if(|&mut (end, _): &mut (u32, Value)| end <= start) {
                    self.reaching.push((original, end, open.last().map_or(Value::NONE, |outer| outer.1)));
                }
                if let Some(&(block, value)) = mark {
                    open.push((start + self.dominators.subtree(block).len() as u32, value));
                    self.reaching.push((original, start, value));
                }
            }
        }
    }

    fn revise(&mut self, terms: &mut Terms, term: Term, position: u32, depth: u32) -> Term {
        if self.is_affected.get(term.0 as usize) != Some(&true) {
            return term;
        }
        let data = match terms[term] {
            TermData::Value(original) => {
                let after = self.reaching.partition_point(|each| (each.0, each.1) <= (original, position));
                self.reaching[after - 1].2.some().map_or(TermData::Lost, TermData::Value)
            }
            _ if depth == 0 => TermData::Lost,
            data => data.map(|operand| self.revise(terms, operand, position, depth - 1)),
        };
        *self.made.entry(data).or_insert_with(|| terms.known(data))
    }
}

impl Revision for Copies<'_> {
    fn affected(&self) -> &[Local] {
        &self.affected
    }

    fn meaning(&mut self, terms: &mut Terms, term: Term, block: Block) -> Term {
        self.revise(terms, term, self.positions[block], Terms::DEEPEST)
    }
}
