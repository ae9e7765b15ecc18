//! Where a body is counted, and which of its compares are worth telling a fuzzer about.

use hardie_ir::{Block, Dominators, Function, IdVec, Opcode, Predecessor, Value};

use super::Modes;
use crate::instrument::{Original, is_movable};

pub struct Points {
    /// Ascending, so the entry comes first.
    pub blocks: Vec<Block>,
    /// The compares and switches to trace, ascending.
    pub tests: Vec<Value>,
}

/// For coverage by edge, this also puts a block on each edge that neither of its ends stands for.
pub fn choose(function: &mut Function, original: Original, modes: Modes) -> Points {
    let tests = if modes.contains(Modes::COMPARES) { tests(function, original, modes) } else { Vec::new() };
    if !modes.intersects(Modes::MARKS) {
        return Points { blocks: Vec::new(), tests };
    } else if modes.contains(Modes::FUNCTIONS) {
        return Points { blocks: vec![Block::ENTRY], tests };
    }
    let first_split = function.block_count();
    if modes.contains(Modes::EDGES) {
        split_critical_edges(function, original);
    }
    let is_own = |block: Block| original.has_block(block) || block.0 as usize >= first_split;
    let dominators = (!modes.contains(Modes::NO_PRUNE)).then(|| Dominators::new(function));
    let is_implied = |block| dominators.as_ref().is_some_and(|tree| is_implied(function, tree, block, is_own));
    let is_counted =
        |&block: &Block| block == Block::ENTRY || (is_own(block) && !never_runs(function, block) && !is_implied(block));
    Points { blocks: function.blocks().filter(is_counted).collect(), tests }
}

fn split_critical_edges(function: &mut Function, original: Original) {
    for block in function.block_ids() {
        let count = function.successors(block).len();
        if count < 2 || !original.has_value(function.terminator(block)) {
            continue;
        }
        for index in 0..count {
            let target = function.successors(block)[index].block;
            if function.predecessors(target).len() > 1
                && !never_runs(function, target)
                && is_movable(function, Predecessor { block, index: index as u32 })
            {
                function.split_edge(block, index);
            }
        }
    }
}

fn never_runs(function: &Function, block: Block) -> bool {
    function.opcode(function.terminator(block)) == Opcode::Unreachable && function.body(block).next().is_none()
}

/// Whether the neighbours of `block` tell that it has run: all its successors need it, or all its predecessors lead to it.
fn is_implied(function: &Function, tree: &Dominators, block: Block, is_own: impl Fn(Block) -> bool) -> bool {
    let (before, after) = (function.predecessors(block), function.successors(block));
    let needs_it =
        |next: Block| next != block && is_own(next) && tree.dominates(block, next) && !never_runs(function, next);
    let leads_to_it = |earlier: Block| is_own(earlier) && function.successors(earlier).len() == 1;
    (!after.is_empty() && after.iter().all(|edge| needs_it(edge.block)))
        || (before.len() > 1 && before.iter().all(|edge| leads_to_it(edge.block)))
}

fn tests(function: &Function, original: Original, modes: Modes) -> Vec<Value> {
    let mut ends_loop = IdVec::filled(function.value_count(), false);
    if !modes.contains(Modes::NO_PRUNE) {
        mark_loop_tests(function, &mut ends_loop);
    }
    let is_traced = |&value: &Value| {
        matches!(function.opcode(value), Opcode::ICmp | Opcode::Switch)
            && original.has_value(value)
            && !ends_loop[value]
            && {
                let ty = function.ty(function.operand(value, 0));
                let varies = function.operands(value).any(|operand| !function.opcode(operand).is_constant());
                varies && ty.is_int() && (2..=64).contains(&ty.bits())
            }
    };
    function.values().filter(is_traced).collect()
}

/// A compare that only decides whether to repeat a loop runs often and tells little.
fn mark_loop_tests(function: &Function, marks: &mut IdVec<Value, bool>) {
    let tree = Dominators::new(function);
    for block in function.blocks().filter(|&block| function.opcode(function.terminator(block)) == Opcode::Branch) {
        let condition = function.operand(function.terminator(block), 0);
        let goes_back = |target: Block| match function.successors(target) {
            [only] if tree.dominates(only.block, block) => true,
            _ => tree.dominates(target, block),
        };
        marks[condition] |=
            function.use_count(condition) == 1 && function.successors(block).iter().any(|edge| goes_back(edge.block));
    }
}
