//! Follows variables through code that has been copied within its function.
//!
//! A state that names a copied value means whichever of its definitions ran last. In each block that is the nearest one
//! which dominates it, provided that no other can have run since.

use hashbrown::HashMap;

use super::assign::{Joins, Revision};
use super::{Local, Source, State, Term, TermData, Terms};
use crate::{Block, Dominators, Function, Id, IdVec, Opcode, Value};

/// The most pairs of a block and a variable that are looked at, for each block and each state.
const LOOKUPS_EACH: usize = 64;

/// Which definition of each copied value holds where.
struct Copies<'a> {
    dominators: &'a Dominators,
    /// For each original, sorted: from this position on, this definition holds, or none does.
    reaching: Vec<(Value, u32, Value)>,
    /// Whether `reaching` has an entry for each position.
    is_boundary: Vec<bool>,
    mentions: &'a Mentions,
    made: HashMap<TermData, Term>,
}

/// What names a copied value, of all that there was before.
struct Mentions {
    terms: IdVec<Term, bool>,
    /// Those that have such a term, or come from one that has.
    states: IdVec<State, bool>,
    /// The variables that some state gives such a term.
    locals: Vec<Local>,
}

impl Mentions {
    fn new(source: &Source, mut is_copied: impl FnMut(Value) -> bool) -> Self {
        let terms = source.terms.ids().map(|term| any_leaf(&source.terms, term, Terms::DEEPEST, &mut is_copied));
        let mut this = Self { terms: terms.collect(), states: IdVec::default(), locals: Vec::new() };
        if this.terms.contains(&true) {
            this.states.reserve(source.states.len());
            for binding in source.states.iter() {
                let (is_own, is_inherited) = (this.has_term(binding.term), this.has_state(binding.parent));
                this.states.push(is_own || is_inherited);
                this.locals.extend(is_own.then_some(binding.local));
            }
            this.locals.sort_unstable();
            this.locals.dedup();
        }
        this
    }

    fn has_term(&self, term: Term) -> bool {
        self.terms.get(term.0 as usize) == Some(&true)
    }

    fn has_state(&self, state: State) -> bool {
        self.states.get(state.0 as usize) == Some(&true)
    }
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
        let mut is_named = IdVec::filled(self.value_count(), false);
        let mentions = Mentions::new(&self.source, |value| {
            is_named[value] = true;
            is_copied[value]
        });
        let budget = LOOKUPS_EACH * (self.block_count() + self.source.states.len());
        if (1..=budget).contains(&(mentions.locals.len() * self.block_count())) {
            let dominators = Dominators::new(self);
            let mut copies = Copies::new(&dominators, &mentions);
            copies.find_reaching(self, definitions.iter().copied().filter(|each| is_named[each.0]).collect());
            self.restate(&dominators, &[], &mut copies);
        }
        // Homes hold throughout, and states that no instruction has now may be given to one later.
        for (term, _) in mentions.terms.entries().filter(|(_, is_mention)| **is_mention) {
            self.source.terms[term] = TermData::Lost;
        }
    }
}

/// Calls `test` for every value in `term`, and says whether it accepted any.
#[inline]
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

impl<'a> Copies<'a> {
    fn new(dominators: &'a Dominators, mentions: &'a Mentions) -> Self {
        let is_boundary = vec![false; dominators.preorder().len() + 1];
        Self { dominators, reaching: Vec::new(), is_boundary, mentions, made: HashMap::new() }
    }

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
            marks.sort_by_key(|&(block, _)| self.dominators.position(block));
            for mark in marks.iter().map(Some).chain([None]) {
                let start = mark.map_or(u32::MAX, |&(block, _)| self.dominators.position(block));
                while let Some((end, _)) = open.pop_if(|&mut (end, _): &mut (u32, Value)| end <= start) {
                    self.reaching.push((original, end, open.last().map_or(Value::NONE, |outer| outer.1)));
                }
                if let Some(&(block, value)) = mark {
                    open.push((start + self.dominators.subtree(block).len() as u32, value));
                    self.reaching.push((original, start, value));
                }
            }
        }
        self.reaching.iter().for_each(|&(_, position, _)| self.is_boundary[position as usize] = true);
    }

    fn revise(&mut self, terms: &mut Terms, term: Term, position: u32, depth: u32) -> Term {
        if !self.mentions.has_term(term) {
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
    fn concerns(&self, state: State) -> bool {
        self.mentions.has_state(state)
    }

    fn affected(&self) -> &[Local] {
        &self.mentions.locals
    }

    fn changes_at(&self, block: Block) -> bool {
        self.is_boundary[self.dominators.position(block) as usize]
    }

    #[inline]
    fn meaning(&mut self, terms: &mut Terms, term: Term, block: Block) -> Term {
        if self.mentions.has_term(term) {
            self.revise(terms, term, self.dominators.position(block), Terms::DEEPEST)
        } else {
            term
        }
    }
}
