//! Phis, terminators, and the blocks that folding leaves unreachable.

use hardie_ir::{Attributes, Block, Builder, Flags, Node, Opcode, Value};

use super::Simplifier;
use crate::analysis::values::is_never_poison;
use crate::{edit, fold};

/// How many earlier phis of its block a phi is compared with.
const MAX_SIBLINGS: usize = 8;

impl Simplifier<'_> {
    /// Starts on `block`, unless it turns out to be unreachable. Then it goes at once, so that later phis shrink.
    pub(super) fn enter(&mut self, block: Block) -> bool {
        if !self.is_terminated(block) {
            return false;
        }
        let is_entered = |edge: &hardie_ir::Predecessor| !self.dominators.dominates(block, edge.block);
        if self.removed_edges && block != Block::ENTRY && !self.predecessors(block).iter().any(is_entered) {
            for &dead in self.dominators.subtree(block) {
                let function = &mut *self.function;
                self.released.extend(function.instructions(dead).flat_map(|value| function.operands(value)));
                function.remove_block(dead);
            }
            return false;
        }
        self.block = block;
        self.writes.enter(block);
        self.forget_bulks();
        self.update_conditions();
        true
    }

    pub(super) fn visit_phis(&mut self) {
        for position in 0..self.stored_phis(self.block).len() {
            let phi = self.stored_phis(self.block)[position];
            if self.is_gone(phi) {
                continue;
            }
            let known = self.only_operand(phi).or_else(|| self.equal_sibling(phi, position));
            match known.or_else(|| self.ty(phi).is_int().then(|| self.learn_bits(phi)).flatten()) {
                Some(value) => self.substitute(phi, value),
                None => self.released.push(phi),
            }
        }
        self.remove_released();
    }

    /// The one value that `phi` merges with itself, or with undefined values.
    fn only_operand(&mut self, phi: Value) -> Option<Value> {
        let (mut only, mut has_undef) = (None, false);
        for operand in self.operands(phi).filter(|&operand| operand != phi) {
            match self.opcode(operand) {
                Opcode::Poison => {}
                Opcode::Undef => has_undef = true,
                _ if *only.get_or_insert(operand) == operand => {}
                _ => return None,
            }
        }
        let Some(only) = only else { return Some(self.function.undef(self.function.ty(phi))) };
        let is_available = match self.block_of(only).some() {
            None => true,
            // An invoke's result exists on one edge only.
            Some(_) if self.opcode(only) == Opcode::Invoke => {
                self.operands(phi).all(|operand| operand == only) && self.operands(phi).len() == 1
            }
            Some(home) => home != self.block && self.dominators.dominates(home, self.block),
        };
        (is_available && (!has_undef || is_never_poison(self, self.unit, only))).then_some(only)
    }

    fn equal_sibling(&self, phi: Value, position: usize) -> Option<Value> {
        let mut siblings = self.stored_phis(self.block)[..position].iter().copied().rev().take(MAX_SIBLINGS);
        siblings.find(|&other| !self.is_gone(other) && self.operands(other).eq(self.operands(phi)))
    }

    /// Whether `instruction` is a call that the rest of its block cannot follow.
    #[inline]
    pub(super) fn never_returns(&self, instruction: Value) -> bool {
        self.opcode(instruction) == Opcode::Call
            && !self.flags(instruction).contains(Flags::MUST_TAIL)
            && self.unit.call(self, instruction).attributes.contains(Attributes::NO_RETURN)
    }

    /// Ends the block here, without the instructions in `rest`.
    pub(super) fn cut_block(&mut self, rest: &[Value]) {
        for &instruction in rest {
            if !self.is_gone(instruction) {
                self.release_operands(instruction);
                let ty = self.ty(instruction);
                if self.use_count(instruction) == 0 {
                    self.function.remove(instruction);
                } else {
                    let poison = self.function.poison(ty);
                    self.function.replace(instruction, poison);
                }
            }
        }
        let terminator = self.terminator(self.block);
        if self.opcode(terminator) != Opcode::Unreachable {
            self.release_operands(terminator);
            self.function.remove_terminator(self.block);
            Builder::new(self.function, self.block).unreachable();
            self.removed_edges = true;
        }
    }

    pub(super) fn visit_terminator(&mut self) {
        let (block, terminator) = (self.block, self.terminator(self.block));
        match self.opcode(terminator) {
            Opcode::Branch | Opcode::Switch => {
                self.substitute_constants(terminator);
                let operand = self.operand(terminator, 0);
                let is_undefined = matches!(self.opcode(operand), Opcode::Undef | Opcode::Poison);
                match self.as_bits(operand).or(is_undefined.then_some(0)) {
                    Some(number) => {
                        let taken =
                            fold::taken_successor(self, terminator, number).expect("it is a branch or a switch");
                        self.function.keep_successor(block, taken);
                        self.removed_edges = true;
                    }
                    None => self.strip_negation(terminator, operand),
                }
            }
            Opcode::Invoke if self.unit.call(self, terminator).attributes.contains(Attributes::NO_UNWIND) => {
                edit::drop_unwind_edge(self.function, block);
                self.removed_edges = true;
            }
            _ => {}
        }
    }

    fn strip_negation(&mut self, terminator: Value, condition: Value) {
        if self.opcode(terminator) == Opcode::Branch
            && self.opcode(condition) == Opcode::Xor
            && self.as_bits(self.operand(condition, 1)) == Some(1)
        {
            self.update(terminator, Node::new(Opcode::Branch, &[self.operand(condition, 0)]));
            self.function.swap_successors(self.block, 0, 1);
        }
    }
}
