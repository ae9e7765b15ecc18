//! Phis, terminators, and the blocks that folding leaves unreachable.

use hardie_ir::{Attributes, Block, Builder, Case, Flags, Node, Opcode, Value, mask};

use super::Simplifier;
use crate::{cfg, edit, fold};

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
        self.leave_scopes();
        self.update_conditions();
        true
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
                    None if self.opcode(terminator) == Opcode::Switch => self.simplify_switch(terminator, operand),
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

    /// Drops the cases that cannot be, and switches on the value before an extension or a constant addend.
    fn simplify_switch(&mut self, switch: Value, subject: Value) {
        let (range, known) = (self.range(subject), self.known_bits(subject));
        let node = self.function.node(subject);
        let (inner, addend) = match node.opcode {
            Opcode::ZExt if self.ty(node.operands()[0]).bits() >= 8 => (node.operands()[0], 0),
            Opcode::Add if let Some(addend) = self.as_bits(node.operands()[1]) => (node.operands()[0], addend),
            _ => (subject, 0),
        };
        let (inner, addend) = if self.use_count(subject) == 1 { (inner, addend) } else { (subject, 0) };
        let all = mask(self.ty(inner).bits());
        let is_possible = |case: &&Case| {
            range.contains(case.value)
                && case.value & known.zeros == 0
                && !case.value & known.ones == 0
                && case.value <= all
        };
        if inner == subject && self.cases(switch).iter().all(|case| is_possible(&case)) {
            return;
        }
        let moved = |case: &Case| Case { value: case.value.wrapping_sub(addend) & all, ..*case };
        let cases = self.cases(switch).iter().filter(is_possible).map(moved).collect();
        self.release_operands(switch);
        self.removed_edges |= cfg::switch::set_cases(self.function, self.block, inner, cases);
    }

    fn strip_negation(&mut self, terminator: Value, condition: Value) {
        if self.opcode(condition) == Opcode::Xor && self.as_bits(self.operand(condition, 1)) == Some(1) {
            self.update(terminator, Node::new(Opcode::Branch, &[self.operand(condition, 0)]));
            self.function.swap_successors(self.block, 0, 1);
        }
    }
}
