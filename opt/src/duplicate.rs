//! Copies blocks for some of their predecessors, and then restores SSA form for all the copies at once.
//!
//! Until then a copied value is like a variable with one definition in each copy: a use outside its block still names the
//! original, and means whichever definition ran last.

use std::rc::Rc;

use hardie_ir::{Block, Builder, Dominators, Function, IdVec, Node, Opcode, Predecessor, Type, Value};
use smallvec::SmallVec;

use crate::analysis::ssa::Ssa;
use crate::edit::{add_edge_with, duplicate, expand_indirect_branch, gather, incoming, set_incoming};
use crate::loops::copy::Copier;

/// Whether `block` can be copied, and has at most `limit` instructions besides its phis and its terminator.
pub fn is_copyable(function: &Function, block: Block, limit: usize) -> bool {
    use Opcode::*;
    let is_simple = |value| {
        let opcode = function.opcode(value);
        opcode.is_pure() || matches!(opcode, Load | Store | LifetimeStart | LifetimeEnd | Assume | ScopeStart)
    };
    let is_free = |&value: &Value| matches!(function.opcode(value), LifetimeStart | LifetimeEnd | Offset);
    matches!(function.opcode(function.terminator(block)), Jump | Branch | Switch)
        && function.body(block).nth(2 * limit).is_none()
        && function.body(block).all(is_simple)
        && function.body(block).filter(|value| !is_free(value)).count() <= limit
}

#[derive(Default)]
pub struct Duplicator {
    /// Each original with a copy of it.
    copies: Vec<(Value, Value)>,
    /// For the block at hand, the copy of each value.
    current: IdVec<Value, Value>,
}

impl Duplicator {
    /// Leads `edges` to a copy of `block`. With `only`, the copy just jumps to that successor.
    pub fn copy(&mut self, function: &mut Function, block: Block, edges: &[Predecessor], only: Option<usize>) -> Block {
        let copy = gather(function, block, edges);
        self.current.resize(function.value_count(), Value::NONE);
        for (original, phi) in function.phis(block).zip(function.phis(copy)) {
            self.record(original, phi);
        }
        let body: SmallVec<[Value; 16]> = function.body(block).collect();
        for original in body {
            let instruction = self.copy_instruction(function, block, original);
            function.append(copy, instruction);
            self.record(original, instruction);
        }
        let original = function.terminator(block);
        let terminator = match only {
            Some(_) => function.create(Node::new(Opcode::Jump, &[]), Type::VOID),
            None => self.copy_instruction(function, block, original),
        };
        function.set_location(terminator, function.location(original));
        function.set_terminator(copy, terminator);
        for index in only.map_or(0..function.successors(block).len(), |index| index..index + 1) {
            let edge = function.successors(block)[index];
            let operands: SmallVec<[Value; 8]> =
                incoming(function, edge).map(|value| self.map(function, block, value)).collect();
            add_edge_with(function, copy, edge.block, if only.is_some() { 0 } else { edge.weight }, operands);
        }
        copy
    }

    fn record(&mut self, original: Value, copy: Value) {
        self.current[original] = copy;
        self.copies.push((original, copy));
    }

    fn map(&self, function: &Function, block: Block, value: Value) -> Value {
        if function.block_of(value) == block { self.current[value] } else { value }
    }

    fn copy_instruction(&self, function: &mut Function, block: Block, original: Value) -> Value {
        let copy = duplicate(function, original);
        for index in 0..function.operands(copy).len() {
            function.set_operand(copy, index, self.map(function, block, function.operand(copy, index)));
        }
        copy
    }

    /// Whether nothing has been copied.
    pub fn is_empty(&self) -> bool {
        self.current.is_empty()
    }

    /// Gives each outside use its definition. Returns the new dominator tree, if that took one.
    pub fn finish(mut self, function: &mut Function) -> Option<Rc<Dominators>> {
        if self.is_empty() {
            return None;
        }
        let mut uses = self.outside_uses(function);
        let located = self.copies.iter().map(|&(original, copy)| (original, function.block_of(copy), copy));
        let mut definitions: Vec<_> = if function.source.is_present() { located.collect() } else { Vec::new() };
        let tree = (!uses.is_empty()).then(|| Rc::new(Dominators::new(function)));
        if let Some(dominators) = &tree {
            uses.sort_unstable();
            self.copies.sort_unstable();
            self.connect(function, dominators, &uses, &mut definitions);
        }
        function.follow_copies(&definitions);
        function.remove_unreachable_blocks();
        tree
    }

    /// Each copied value with a user and an operand position where another definition may reach.
    fn outside_uses(&self, function: &Function) -> Vec<(Value, Value, usize)> {
        let mut uses = Vec::new();
        let is_copied = |value: Value| self.current.get(value.0 as usize).is_some_and(|&copy| copy != Value::NONE);
        for user in function.possible_users(is_copied) {
            for (index, operand) in function.operands(user).enumerate() {
                if is_copied(operand) && use_block(function, user, index) != function.block_of(operand) {
                    uses.push((operand, user, index));
                }
            }
        }
        uses
    }

    /// Adds the phis that it makes to `all`, each with its original and its block.
    fn connect(
        &self,
        function: &mut Function,
        dominators: &Dominators,
        uses: &[(Value, Value, usize)],
        all: &mut Vec<(Value, Block, Value)>,
    ) {
        let mut ssa = Ssa::new(function, dominators);
        for group in uses.chunk_by(|first, second| first.0 == second.0) {
            let original = group[0].0;
            let copies = &self.copies[self.copies.partition_point(|&(other, _)| other < original)..];
            let values =
                copies.iter().take_while(|&&(other, _)| other == original).map(|&(_, copy)| copy).chain([original]);
            let definitions = values
                .map(|value| (function.block_of(value), value))
                .filter(|&(block, _)| dominators.is_reachable(block));
            let Some(scope) =
                definitions.clone().map(|(block, _)| block).reduce(|scope, block| dominators.common(scope, block))
            else {
                continue;
            };
            let first_phi = function.value_count();
            ssa.start(function, function.ty(original), scope, definitions);
            for &(_, user, index) in group {
                let block = use_block(function, user, index);
                if dominators.is_reachable(block) {
                    let value = if function.opcode(user) == Opcode::Phi {
                        ssa.on_exit(function, block)
                    } else {
                        ssa.on_entry(function, block)
                    };
                    function.set_operand(user, index, value);
                }
            }
            ssa.finish(function);
            all.extend(function.phis_since(first_phi).map(|phi| (original, function.block_of(phi), phi)));
        }
    }
}

/// Copies regions that have one way in, such as loops. They may nest, and their values may be used anywhere.
///
/// Make all copies, then lead edges into them, then [finish](Self::finish).
#[derive(Default)]
pub struct RegionCopier {
    copier: Copier,
    duplicator: Duplicator,
    indirect_branches: Vec<Value>,
}

impl RegionCopier {
    /// Copies `blocks`, each of which comes after its dominators. `entry` is the block that jumps to the first of them.
    /// Returns a new block that jumps to the copy in the same way, and that nothing leads to yet.
    pub fn copy(&mut self, function: &mut Function, entry: Block, blocks: &[Block]) -> Block {
        self.copier.copy(function, blocks);
        self.duplicator.current.resize(function.value_count(), Value::NONE);
        for &block in blocks {
            for original in function.instructions(block) {
                self.duplicator.record(original, self.copier.value(original));
            }
            if function.opcode(function.terminator(block)) == Opcode::IndirectBranch {
                self.indirect_branches.push(function.terminator(self.block(block)));
            }
        }
        let initial: SmallVec<[Value; 8]> = incoming(function, function.successors(entry)[0]).collect();
        let (start, first) = (function.add_block(), self.block(blocks[0]));
        let mut builder = Builder::new(function, start);
        builder.location = builder.location(builder.terminator(entry));
        builder.jump(first);
        set_incoming(function, first, function.successors(start)[0].index as usize, initial);
        start
    }

    /// What stands for `original` in the last copy: itself, if it is outside that region.
    pub fn block(&self, original: Block) -> Block {
        self.copier.block(original)
    }

    /// Restores SSA form, and removes the copies that nothing leads to.
    pub fn finish(self, function: &mut Function) {
        self.indirect_branches.iter().for_each(|&branch| expand_indirect_branch(function, function.block_of(branch)));
        self.duplicator.finish(function);
    }
}

/// A phi uses its operand at the end of a predecessor.
pub fn use_block(function: &Function, user: Value, index: usize) -> Block {
    let block = function.block_of(user);
    if function.opcode(user) == Opcode::Phi { function.predecessors(block)[index].block } else { block }
}
