//! Jump threading: a predecessor that already knows where a small block will branch goes there through a copy of it.
//!
//! ```text
//! a: jump c    b: jump c    c: x = phi(0, y); branch x, d, e    =>    a: jump e
//! ```
//!
//! Inlining leaves this shape wherever a callee returns a flag, a null pointer or the tag of an enum. Loop headers are
//! left alone, as threading through one would give its loop a second entry.

use hardie_ir::{Block, Function, IdVec, IntPredicate, Opcode, Predecessor, Type, Value};

use crate::analysis::ranges::{self, under_condition};
use crate::analysis::region::{Region, implication};
use crate::analysis::values::is_non_null_given;
use crate::duplicate::{Duplicator, is_copyable};
use crate::unit::Unit;
use crate::{cfg, edit, fold};

/// The most instructions in a block that is copied, and the most that all its copies may have.
const MAX_BLOCK: usize = 6;
const MAX_COPIED: usize = 48;
/// How many levels of the block's instructions are evaluated, and how many branches above a predecessor are consulted.
const MAX_DEPTH: u32 = 3;
const MAX_CLIMB: usize = 4;
/// The most ways into a predecessor that are told apart.
const MAX_WAYS: usize = 8;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    if !function.blocks().any(|block| function.predecessors(block).len() > 1) {
        return false;
    }
    let order = unit.reverse_postorder(function);
    let is_joined = cfg::join_lines(function, &order);
    let mut threader = Threader {
        unit,
        max_block: if unit.favors_size() { 2 } else { MAX_BLOCK },
        is_header: cfg::find_headers(function, &order),
        is_copied: IdVec::filled(function.block_count(), false),
        duplicator: Duplicator::default(),
        known: Vec::new(),
    };
    for block in order {
        if function.successors(block).len() > 1 && threader.can_copy(function, block) {
            threader.split_predecessors(function, block);
            threader.thread(function, block);
            threader.branch_early(function, block);
        }
    }
    let duplicator = threader.duplicator;
    let changed = is_joined || !duplicator.is_empty();
    if changed {
        unit.tree = duplicator.finish(function);
    }
    changed
}

struct Threader<'a> {
    unit: &'a Unit<'a>,
    max_block: usize,
    is_header: IdVec<Block, bool>,
    /// For each block that is no copy itself.
    is_copied: IdVec<Block, bool>,
    duplicator: Duplicator,
    /// Edges, each with the successor that it decides on.
    known: Vec<(usize, Predecessor)>,
}

impl Threader<'_> {
    fn can_copy(&self, function: &Function, block: Block) -> bool {
        function.predecessors(block).len() > 1
            && self.is_header.get(block.0 as usize) == Some(&false)
            && is_copyable(function, block, self.max_block)
    }

    fn way<'a>(&'a self, function: &'a Function, block: Block, position: usize, via: Option<usize>) -> Way<'a> {
        Way { function, unit: self.unit, is_copied: &self.is_copied, block, position, via }
    }

    /// The successor that `block` takes after predecessor `position`, however that was entered.
    fn taken(&self, function: &Function, block: Block, position: usize) -> Option<usize> {
        self.way(function, block, position, None).taken().or_else(|| {
            let count = passes_phi(function, block, position)?;
            let first = self.way(function, block, position, Some(0)).taken()?;
            (1..count).all(|via| self.way(function, block, position, Some(via)).taken() == Some(first)).then_some(first)
        })
    }

    /// Copies each small predecessor that only some ways in make sure of the branch.
    fn split_predecessors(&mut self, function: &mut Function, block: Block) {
        for position in 0..function.predecessors(block).len() {
            let source = function.predecessors(block)[position].block;
            if let Some(count) = passes_phi(function, block, position)
                && function.successors(source).len() == 1
                && self.can_copy(function, source)
                && self.taken(function, block, position).is_none()
            {
                let mut known = std::mem::take(&mut self.known);
                let decide = |via| {
                    Some((self.way(function, block, position, Some(via)).taken()?, function.predecessors(source)[via]))
                };
                known.extend((0..count).filter_map(decide));
                self.known = known;
                self.copy_for_known(function, source, false);
            }
        }
    }

    fn thread(&mut self, function: &mut Function, block: Block) {
        for (position, &edge) in function.predecessors(block).iter().enumerate() {
            let taken = self.taken(function, block, position);
            self.known.extend(taken.map(|taken| (taken, edge)));
        }
        self.copy_for_known(function, block, true);
    }

    fn copy_for_known(&mut self, function: &mut Function, block: Block, is_decided: bool) {
        self.known.retain(|&(_, edge)| edit::is_movable(function, edge));
        self.known.sort_by_key(|&(taken, _)| taken);
        let limit = MAX_COPIED.checked_div(function.body(block).count()).unwrap_or(usize::MAX);
        for group in self.known.chunk_by(|first, second| first.0 == second.0).take(limit) {
            let edges: Vec<Predecessor> = group.iter().map(|&(_, edge)| edge).collect();
            self.duplicator.copy(function, block, &edges, is_decided.then_some(group[0].0));
            self.is_copied[block] = true;
        }
        self.known.clear();
    }

    /// Gives a predecessor that passes on a compare a branch of its own, which saves making a number of the flags.
    fn branch_early(&mut self, function: &mut Function, block: Block) {
        let condition = function.operand(function.terminator(block), 0);
        let is_bare = function.body(block).next().is_none() && function.ty(condition) == Type::I1;
        if !is_bare || function.block_of(condition) != block || function.successors(block).len() != 2 {
            return;
        }
        for position in (0..function.predecessors(block).len().min(MAX_WAYS)).rev() {
            let (edge, operand) = (function.predecessors(block)[position], function.operand(condition, position));
            if function.predecessors(block).len() > 1
                && matches!(function.opcode(operand), Opcode::ICmp | Opcode::FCmp)
                && function.block_of(operand) == edge.block
                && function.opcode(function.terminator(edge.block)) == Opcode::Jump
            {
                self.duplicator.copy(function, block, &[edge], None);
                self.is_copied[block] = true;
            }
        }
    }
}

/// How many ways lead into predecessor `position` of `block`, if they are few and it hands on a phi of its own.
fn passes_phi(function: &Function, block: Block, position: usize) -> Option<usize> {
    let source = function.predecessors(block)[position].block;
    let is_own = |value| function.opcode(value) == Opcode::Phi && function.block_of(value) == source;
    let count = Some(function.predecessors(source).len()).filter(|count| (1..=MAX_WAYS).contains(count))?;
    (!function.stored_phis(source).is_empty()
        && function.phis(block).take(MAX_WAYS).any(|phi| is_own(function.operand(phi, position))))
    .then_some(count)
}

/// One way into a block.
struct Way<'a> {
    function: &'a Function,
    unit: &'a Unit<'a>,
    /// Values of the blocks that have been copied are defined anew under their old names, in blocks past its end.
    is_copied: &'a IdVec<Block, bool>,
    block: Block,
    /// Among the block's predecessors, and then among those of that predecessor.
    position: usize,
    via: Option<usize>,
}

impl Way<'_> {
    fn taken(&self) -> Option<usize> {
        let terminator = self.function.terminator(self.block);
        fold::taken_successor(self.function, terminator, self.number(self.function.operand(terminator, 0), MAX_DEPTH)?)
    }

    fn source(&self) -> Block {
        self.function.predecessors(self.block)[self.position].block
    }

    /// The value from before this way that `value` stands for, unless it is computed on the way.
    fn outside(&self, value: Value) -> Option<Value> {
        let before = |value: Value, block: Block, position: usize| match self.function.block_of(value) == block {
            true => (self.function.opcode(value) == Opcode::Phi).then(|| self.function.operand(value, position)),
            false => Some(value),
        };
        let value = before(value, self.block, self.position)?;
        self.via.map_or(Some(value), |via| before(value, self.source(), via))
    }

    /// The number that `value` is when the block is entered this way.
    fn number(&self, value: Value, depth: u32) -> Option<u64> {
        let function = self.function;
        if let Some(outside) = self.outside(value) {
            return function.as_bits(outside).or_else(|| self.truth(outside).map(u64::from));
        }
        // What is worked out below holds only for an operand that is not poison.
        if function.opcode(value) == Opcode::Freeze && self.outside(function.operand(value, 0)).is_none() {
            return None;
        }
        let operand_number = |operand| self.number(operand, depth.checked_sub(1)?);
        fold::evaluate(function, value, operand_number).or_else(|| {
            let node = Some(function.node(value)).filter(|node| node.opcode == Opcode::ICmp)?;
            self.compare(node.int_predicate(), self.outside(node.operands()[0])?, self.outside(node.operands()[1])?)
                .map(u64::from)
        })
    }

    /// The conditions of the branches that surely led here and saw the present `subject`, each with its outcome.
    fn branches(&self, subject: Value) -> impl Iterator<Item = (Value, bool)> {
        let function = self.function;
        let above = move |edge: &Predecessor| match function.predecessors(edge.block) {
            &[only] if edge.block != function.block_of(subject) => Some(only),
            _ => None,
        };
        let (block, position) = self.via.map_or((self.block, self.position), |via| (self.source(), via));
        let edges = std::iter::successors(Some(function.predecessors(block)[position]), above);
        edges.take(MAX_CLIMB).take_while(|edge| (edge.block.0 as usize) < self.is_copied.len()).filter_map(
            move |edge| {
                let branch = function.terminator(edge.block);
                (function.opcode(branch) == Opcode::Branch).then(|| (function.operand(branch, 0), edge.index == 0))
            },
        )
    }

    fn truth(&self, value: Value) -> Option<bool> {
        let is_condition = self.function.ty(value) == Type::I1;
        is_condition.then(|| self.branches(value).find(|&(condition, _)| condition == value))?.map(|(_, holds)| holds)
    }

    fn compare(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        let function = self.function;
        let Some(bound) = function.as_bits(right) else {
            let relation = |(condition, holds): (Value, bool)| {
                let node = Some(function.node(condition)).filter(|node| node.opcode == Opcode::ICmp)?;
                let known = if holds { node.int_predicate() } else { node.int_predicate().inverse() };
                implication((node.operands() == [left, right]).then_some(known)?, predicate)
            };
            return self.branches(left).zip(self.branches(right)).map(|(branch, _)| branch).find_map(relation);
        };
        let bound = Region::exactly(bound, function.ty(left).bits());
        // A phi that has lost edges to a copy no longer shows all that its name stands for.
        let is_whole =
            |value| !self.is_copied.get(function.block_of(value).0 as usize).is_some_and(|&is_copied| is_copied);
        let is_known = |value| (function.opcode(value) == Opcode::Phi && !is_whole(value)).then_some(false);
        if function.ty(left) == Type::PTR
            && function.is_zero(right)
            && is_non_null_given(function, self.unit, left, &is_known)
        {
            return implication(IntPredicate::Ne, predicate);
        }
        if let Some(holds) = ranges::at_a_glance(function, left).decides(predicate, bound) {
            return Some(holds);
        }
        self.branches(left)
            .find_map(|(condition, holds)| under_condition(function, left, condition, holds)?.decides(predicate, bound))
    }
}
