//! What the branches and assumptions above the current instruction say about values.

use hardie_ir::{Flags, Function, IntPredicate, Node, Opcode, Type, Value, mask};

use super::{Simplifier, Table};
use crate::analysis::region::{Region, implication};

/// How many facts about one value a query looks at.
const MAX_FACTS: usize = 6;
/// How deep `and` and `or` are taken apart, and how many levels of operands a sign is traced through.
const MAX_DEPTH: u32 = 3;
const NO_FACT: u32 = u32::MAX;

/// `subject predicate other` holds. For a floating-point subject, `other` is a compare of it, which holds if the predicate
/// is `Eq`.
#[derive(Clone, Copy)]
struct Fact {
    subject: Value,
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
        Self { facts: Vec::new(), latest: Table::new(function, NO_FACT) }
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
        while let Some(fact) = self.conditions.facts.pop_if(|fact| fact.depth >= depth) {
            self.conditions.latest.set(fact.subject, fact.previous);
        }
        let &[edge] = self.predecessors(self.block) else { return };
        let terminator = self.terminator(edge.block);
        match self.opcode(terminator) {
            Opcode::Branch => self.assume(self.operand(terminator, 0), edge.index == 0, MAX_DEPTH),
            Opcode::Switch if edge.index != 0 && self.cases(terminator).len() <= 16 => {
                let mut cases = self.cases(terminator).iter().filter(|case| case.successor == edge.index);
                if let (Some(&case), None) = (cases.next(), cases.next()) {
                    let subject = self.operand(terminator, 0);
                    let number = self.function.constant(self.function.ty(subject), case.value);
                    self.add_fact(subject, IntPredicate::Eq, number);
                }
            }
            _ => {}
        }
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

    fn add_fact(&mut self, subject: Value, predicate: IntPredicate, other: Value) {
        if !self.opcode(subject).is_constant() {
            let (depth, Conditions { facts, latest }) = (self.dominators.depth(self.block), &mut self.conditions);
            facts.push(Fact { subject, predicate, other, previous: latest.get(subject), depth });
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
        self.conditions
            .about(left)
            .filter(|fact| fact.other == right)
            .find_map(|fact| implication(fact.predicate, predicate))
    }

    /// The compares of a float whose outcomes are known, with those outcomes.
    pub(super) fn float_tests(&self, subject: Value) -> impl Iterator<Item = (Node, bool)> {
        let tests =
            self.conditions.about(subject).map(|fact| (self.node(fact.other), fact.predicate == IntPredicate::Eq));
        tests.filter(|(test, _)| test.opcode == Opcode::FCmp)
    }

    /// The numbers that a scalar of at most 64 bits can be here.
    pub(super) fn range(&self, value: Value) -> Region {
        let allowed = |fact: &Fact| Region::allowed(fact.predicate, self.own_range(fact.other));
        self.conditions.about(value).map(allowed).fold(self.own_range(value), Region::narrowed)
    }

    /// The numbers that it can be anywhere.
    fn own_range(&self, value: Value) -> Region {
        let (width, known) = (self.ty(value).bits(), self.known_bits(value));
        let by_bits = Region::between(known.ones, known.max(width), width);
        let second = || self.as_bits(self.operand(value, 1)).filter(|&bits| bits != 0);
        let (first, last) = match self.opcode(value) {
            Opcode::SExt => {
                let greatest = mask(self.ty(self.operand(value, 0)).bits()) >> 1;
                (!greatest, greatest)
            }
            Opcode::URem if let Some(divisor) = second() => (0, divisor - 1),
            Opcode::UMin if let Some(limit) = second() => (0, limit),
            Opcode::UMax if let Some(limit) = second() => (limit, u64::MAX),
            Opcode::Add if let Some(addend) = second() => {
                let inner = self.known_bits(self.operand(value, 0));
                (inner.ones.wrapping_add(addend), inner.max(width).wrapping_add(addend))
            }
            Opcode::Load
                if self.flags(value).contains(Flags::NO_UNDEF)
                    && let Some((low, high)) = self.facts(value).range =>
            {
                (low, high.wrapping_sub(1))
            }
            _ => return by_bits,
        };
        by_bits.narrowed(Region::between(first, last, width))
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
        if has_facts && self.range(value).bounds().1 >> (self.ty(value).bits() - 1) == 0 {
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
