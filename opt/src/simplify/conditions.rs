//! What the branches and assumptions above the current instruction say about values.

use hardie_ir::{Case, Flags, Function, IntPredicate, Node, Opcode, Type, Value};
use smallvec::SmallVec;

use super::{Simplifier, Table};
use crate::analysis::ranges;
use crate::analysis::region::{Region, implication};

/// How many facts about one value a query looks at.
const MAX_FACTS: usize = 6;
/// How deep `and` and `or` are taken apart, and how many levels of operands a sign is traced through.
const MAX_DEPTH: u32 = 3;
/// The largest switch whose edges are learned from, and the largest phi whose operands are looked at.
const MAX_CASES: usize = 16;
const MAX_OPERANDS: usize = 4;
const USUAL_FACTS: usize = 64;
const NO_FACT: u32 = u32::MAX;

/// `subject + addend predicate other` holds. For a floating-point subject, `other` is a compare of it, which holds if the predicate
/// is `Eq`.
#[derive(Clone, Copy)]
struct Fact {
    subject: Value,
    addend: u64,
    predicate: IntPredicate,
    other: Value,
    /// The previous fact about the same subject.
    previous: u32,
    /// The depth in the dominator tree of the block that learned it.
    depth: u32,
}

/// A stack of facts, which follows the walk.
pub struct Conditions {
    facts: Vec<Fact>,
    latest: Table<u32>,
}

impl Conditions {
    pub fn new(function: &Function) -> Self {
        Self {
            facts: Vec::with_capacity(function.block_count().min(USUAL_FACTS)),
            latest: Table::new(function, NO_FACT),
        }
    }

    fn truncate(&mut self, length: usize) {
        for fact in self.facts.drain(length..).rev() {
            self.latest.set(fact.subject, fact.previous);
        }
    }

    #[inline]
    fn about(&self, subject: Value) -> impl Iterator<Item = &Fact> {
        let first = self.facts.get(self.latest.get(subject) as usize);
        std::iter::successors(first, |fact| self.facts.get(fact.previous as usize)).take(MAX_FACTS)
    }
}

impl Simplifier<'_> {
    /// Forgets what does not hold in the current block, and learns from the edge into it.
    pub(super) fn update_conditions(&mut self) {
        let depth = self.dominators.depth(self.block);
        let Conditions { facts, latest } = &mut self.conditions;
        while let Some(fact) = facts.pop_if(|fact| fact.depth >= depth) {
            latest.set(fact.subject, fact.previous);
        }
        let &[edge] = self.predecessors(self.block) else { return };
        let terminator = self.terminator(edge.block);
        match self.opcode(terminator) {
            Opcode::Branch => self.assume(self.operand(terminator, 0), edge.index == 0, MAX_DEPTH),
            Opcode::Switch if self.cases(terminator).len() <= MAX_CASES => self.assume_case(terminator, edge.index),
            _ => {}
        }
    }

    fn assume_case(&mut self, switch: Value, successor: u32) {
        let subject = self.operand(switch, 0);
        let is_told = |case: &&Case| (case.successor == successor) != (successor == 0);
        let numbers: SmallVec<[u64; MAX_CASES]> =
            self.cases(switch).iter().filter(is_told).map(|case| case.value).collect();
        let mut add = |addend, predicate, number| {
            let number = self.function.constant(self.function.ty(subject), number);
            self.add_sum_fact(subject, addend, predicate, number);
        };
        match numbers[..] {
            _ if successor == 0 => {
                numbers.iter().take(MAX_FACTS - 2).for_each(|&number| add(0, IntPredicate::Ne, number))
            }
            [only] => add(0, IntPredicate::Eq, only),
            [first, .., last] => add(first.wrapping_neg(), IntPredicate::Ule, last - first),
            [] => {}
        }
    }

    /// Asks a question as if `condition` had this outcome.
    pub(super) fn assuming<T>(&mut self, condition: Value, holds: bool, ask: impl FnOnce(&Self) -> T) -> T {
        let length = self.conditions.facts.len();
        self.assume(condition, holds, MAX_DEPTH);
        let answer = ask(self);
        self.conditions.truncate(length);
        answer
    }

    pub(super) fn visit_assume(&mut self, assume: Value) {
        let condition = self.operand(assume, 0);
        if self.opcode(condition).is_constant() {
            self.discard(assume);
        } else {
            self.assume(condition, true, MAX_DEPTH);
        }
    }

    fn assume(&mut self, condition: Value, holds: bool, depth: u32) {
        let truth = self.truth(holds);
        self.add_fact(condition, IntPredicate::Eq, truth);
        let node = self.function.node(condition);
        if node.opcode == Opcode::ICmp {
            let predicate = if holds { node.int_predicate() } else { node.int_predicate().inverse() };
            let (left, right) = (node.operands()[0], node.operands()[1]);
            self.add_fact(left, predicate, right);
            self.add_fact(right, predicate.swapped(), left);
            if self.opcode(left) == Opcode::Add
                && !predicate.is_equality()
                && let Some(addend) = self.as_bits(self.operand(left, 1))
            {
                self.add_sum_fact(self.operand(left, 0), addend, predicate, right);
            }
        } else if node.opcode == Opcode::Trunc && self.is_one_bit(node) {
            let source = node.operands()[0];
            let number = self.function.constant(self.function.ty(source), holds.into());
            self.add_fact(source, IntPredicate::Eq, number);
        } else if node.opcode == Opcode::FCmp {
            let predicate = if holds { IntPredicate::Eq } else { IntPredicate::Ne };
            node.operands().iter().for_each(|&subject| self.add_fact(subject, predicate, condition));
        } else if let Some((is_and, parts)) = self.as_logic(node)
            && is_and == holds
            && depth > 0
        {
            parts.into_iter().for_each(|part| self.assume(part, holds, depth - 1));
        }
    }

    /// Whether a truncation to a condition loses nothing.
    fn is_one_bit(&self, truncation: Node) -> bool {
        let source = truncation.operands()[0];
        let width = self.ty(source).bits();
        width <= 64 && (truncation.flags.contains(Flags::NUW) || self.known_bits(source).max(width) <= 1)
    }

    fn add_fact(&mut self, subject: Value, predicate: IntPredicate, other: Value) {
        self.add_sum_fact(subject, 0, predicate, other);
    }

    fn add_sum_fact(&mut self, subject: Value, addend: u64, predicate: IntPredicate, other: Value) {
        if !self.opcode(subject).is_constant() {
            let (depth, Conditions { facts, latest }) = (self.dominators.depth(self.block), &mut self.conditions);
            facts.push(Fact { subject, addend, predicate, other, previous: latest.get(subject), depth });
            latest.set(subject, facts.len() as u32 - 1);
        }
    }

    /// Replaces the operands that are known to equal a number.
    #[inline]
    pub(super) fn substitute_constants(&mut self, instruction: Value) {
        if self.operands(instruction).any(|operand| self.conditions.latest.get(operand) != NO_FACT) {
            self.apply_equalities(instruction);
        }
    }

    #[inline(never)]
    fn apply_equalities(&mut self, instruction: Value) {
        for index in 0..self.operands(instruction).len() {
            let operand = self.operand(instruction, index);
            if let Some(fact) = self.conditions.facts.get(self.conditions.latest.get(operand) as usize)
                && fact.predicate == IntPredicate::Eq
                && self.as_bits(fact.other).is_some_and(|bits| bits == 0 || self.ty(operand) != Type::PTR)
            {
                self.function.set_operand(instruction, index, fact.other);
                self.released.push(operand);
                self.changed = true;
            }
        }
    }

    /// What an earlier compare of the same two values says.
    pub(super) fn implied(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        self.relations(left).filter(|&(_, other)| other == right).find_map(|(known, _)| implication(known, predicate))
    }

    /// The values that `subject` is known to stand in some relation to.
    #[inline]
    pub(super) fn relations(&self, subject: Value) -> impl Iterator<Item = (IntPredicate, Value)> {
        self.conditions.about(subject).filter(|fact| fact.addend == 0).map(|fact| (fact.predicate, fact.other))
    }

    /// The compares of a float whose outcomes are known, with those outcomes.
    pub(super) fn float_tests(&self, subject: Value) -> impl Iterator<Item = (Node, bool)> {
        let tests =
            self.conditions.about(subject).map(|fact| (self.node(fact.other), fact.predicate == IntPredicate::Eq));
        tests.filter(|(test, _)| test.opcode == Opcode::FCmp)
    }

    /// The numbers that a scalar of at most 64 bits can be here.
    pub(super) fn range(&self, value: Value) -> Region {
        self.range_within(value, MAX_DEPTH, true)
    }

    /// Facts are about this iteration, so they do not hold below a phi.
    fn range_within(&self, value: Value, depth: u32, uses_facts: bool) -> Region {
        let width = self.ty(value).bits();
        if let Some(number) = self.as_bits(value) {
            return Region::exactly(number, width);
        }
        let operand = |operand, uses_facts| match depth {
            0 => self.range_of_bits(operand),
            _ => self.range_within(operand, depth - 1, uses_facts),
        };
        let computed = match self.opcode(value) {
            Opcode::Phi if self.operands(value).len() <= MAX_OPERANDS && uses_facts => self
                .operands(value)
                .map(|own| self.range_within(own, 0, false))
                .fold(Region::empty(width), Region::hull),
            Opcode::Call | Opcode::Invoke if let Some((least, most)) = self.unit.result_bounds(self, value) => {
                Region::between(least, most, width)
            }
            _ => ranges::of_value(self, value, |own| operand(own, uses_facts)),
        };
        let allowed = |fact: &Fact| {
            Region::allowed(fact.predicate, self.range_within(fact.other, 0, false)).shifted(fact.addend.wrapping_neg())
        };
        let facts = self.conditions.about(value).take(if uses_facts { MAX_FACTS } else { 0 });
        facts.map(allowed).fold(computed.narrowed(self.range_of_bits(value)), Region::narrowed)
    }

    fn range_of_bits(&self, value: Value) -> Region {
        let (width, known) = (self.ty(value).bits(), self.known_bits(value));
        Region::between(known.ones, known.max(width), width)
    }

    /// Whether an integer of at most 64 bits is poison or not negative here.
    pub(super) fn is_non_negative(&self, value: Value) -> bool {
        self.non_negative_within(value, Value::NONE, MAX_DEPTH)
    }

    /// `assumed` is a phi that is being proved, by induction over the iterations of its loop.
    fn non_negative_within(&self, value: Value, assumed: Value, depth: u32) -> bool {
        if value == assumed || self.known_bits(value).zeros >> (self.ty(value).bits() - 1) != 0 {
            return true;
        }
        // Facts are about this iteration, and a phi's operands come from the one before.
        let has_facts = assumed == Value::NONE && self.conditions.latest.get(value) != NO_FACT;
        if has_facts && ranges::is_non_negative(self.range_within(value, 0, true)) {
            return true;
        }
        let mut operands = self.operands(value);
        let holds = |operand| depth > 0 && self.non_negative_within(operand, assumed, depth - 1);
        match self.opcode(value) {
            Opcode::Add | Opcode::Mul | Opcode::Shl => self.flags(value).contains(Flags::NSW) && operands.all(holds),
            Opcode::SMin | Opcode::SDiv | Opcode::Or => operands.all(holds),
            Opcode::SMax | Opcode::And => operands.any(holds),
            Opcode::SRem | Opcode::AShr => operands.next().is_some_and(holds),
            Opcode::Select => operands.skip(1).all(holds),
            Opcode::Phi if operands.len() <= 3 && assumed == Value::NONE && depth > 0 => {
                operands.all(|operand| self.non_negative_within(operand, value, depth - 1))
            }
            _ => false,
        }
    }
}
