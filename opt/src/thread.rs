//! Jump threading: a predecessor that already knows where a small block will branch goes there through a copy of it.
//!
//! ```text
//! a: jump c    b: jump c    c: x = phi(0, y); branch x, d, e    =>    a: jump e
//! ```
//!
//! Inlining leaves this shape wherever a callee returns a flag, a null pointer or the tag of an enum. Loop headers are
//! left alone, as threading through one would give its loop a second entry.

use hardie_ir::{Block, Function, IntPredicate, Opcode, Predecessor, Type, Value};

use crate::analysis::region::{Region, implication};
use crate::analysis::values::is_non_null;
use crate::duplicate::{Duplicator, is_copyable};
use crate::unit::Unit;
use crate::{cfg, edit, fold};

/// The most instructions in a block that is copied, and the most that all its copies may have.
const MAX_BLOCK: usize = 6;
const MAX_COPIED: usize = 48;
/// How many levels of the block's instructions are evaluated, and how many branches above a predecessor are consulted.
const MAX_DEPTH: u32 = 3;
const MAX_CLIMB: usize = 4;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let max_block = if unit.favors_size() { 2 } else { MAX_BLOCK };
    let is_candidate =
        |function: &Function, block| function.predecessors(block).len() > 1 && is_copyable(function, block, max_block);
    if !function.blocks().any(|block| is_candidate(function, block)) {
        return false;
    }
    let order = unit.reverse_postorder(function);
    let is_header = cfg::find_headers(function, &order);
    let first_copy = Block(function.block_count() as u32);
    let mut duplicator = Duplicator::default();
    let mut known: Vec<(usize, Predecessor)> = Vec::new();
    for block in order {
        if is_header[block] || !is_candidate(function, block) {
            continue;
        }
        let terminator = function.terminator(block);
        known.clear();
        for (position, &edge) in function.predecessors(block).iter().enumerate() {
            let way = Way { function, unit, block, position, first_copy };
            let number =
                way.number(function.operand(terminator, 0), MAX_DEPTH).filter(|_| edit::is_movable(function, edge));
            known.extend(
                number
                    .and_then(|number| fold::taken_successor(function, terminator, number))
                    .map(|taken| (taken, edge)),
            );
        }
        known.sort_by_key(|&(taken, _)| taken);
        let limit = MAX_COPIED.checked_div(function.body(block).count()).unwrap_or(usize::MAX);
        for group in known.chunk_by(|first, second| first.0 == second.0).take(limit) {
            let edges: Vec<Predecessor> = group.iter().map(|&(_, edge)| edge).collect();
            duplicator.copy(function, block, &edges, Some(group[0].0));
        }
    }
    duplicator.finish(function)
}

/// One way into a block.
struct Way<'a> {
    function: &'a Function,
    unit: &'a Unit<'a>,
    block: Block,
    /// Among the block's predecessors.
    position: usize,
    /// Blocks from this one on are copies, in which values may be defined anew under their old names.
    first_copy: Block,
}

impl Way<'_> {
    /// The value from before the block that `value` stands for, unless the block computes it.
    fn outside(&self, value: Value) -> Option<Value> {
        let function = self.function;
        if function.block_of(value) != self.block {
            return Some(value);
        }
        let operand = (function.opcode(value) == Opcode::Phi).then(|| function.operand(value, self.position))?;
        let is_copied_phi = function.opcode(operand) == Opcode::Phi && function.block_of(operand) >= self.first_copy;
        let only = is_copied_phi.then(|| function.operand(operand, 0)).filter(|&first| {
            function.opcode(first).is_constant()
                && function.operands(operand).len() <= 4
                && function.operands(operand).all(|other| other == first)
        });
        Some(only.unwrap_or(operand))
    }

    /// The number that `value` is when the block is entered this way.
    fn number(&self, value: Value, depth: u32) -> Option<u64> {
        let function = self.function;
        if let Some(outside) = self.outside(value) {
            return function.as_bits(outside).or_else(|| self.truth(outside).map(u64::from));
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
        let edges = std::iter::successors(Some(function.predecessors(self.block)[self.position]), above);
        edges.take(MAX_CLIMB).take_while(|edge| edge.block < self.first_copy).filter_map(move |edge| {
            let branch = function.terminator(edge.block);
            (function.opcode(branch) == Opcode::Branch).then(|| (function.operand(branch, 0), edge.index == 0))
        })
    }

    fn truth(&self, value: Value) -> Option<bool> {
        let is_condition = self.function.ty(value) == Type::I1;
        is_condition.then(|| self.branches(value).find(|&(condition, _)| condition == value))?.map(|(_, holds)| holds)
    }

    fn compare(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        let function = self.function;
        let (bound, width) = (function.as_bits(right)?, function.ty(left).bits());
        if function.ty(left) == Type::PTR && bound == 0 && is_non_null(function, self.unit, left) {
            return implication(IntPredicate::Ne, predicate);
        }
        self.branches(left).find_map(|(condition, holds)| {
            let (_, region) = Region::of_test(function, condition).filter(|&(subject, _)| subject == left)?;
            if holds { region } else { region.complement() }.decides(predicate, Region::between(bound, bound, width))
        })
    }
}
