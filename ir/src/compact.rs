//! Renumbers a function densely, so that tables over it are small and walks over it are sequential.

use crate::function::{BlockData, ValueData};
use crate::{Block, Function, IdVec, Node, Opcode, Value};

impl Function {
    /// Drops all that is gone and all unused constants and slots, and numbers the blocks as in `order`.
    ///
    /// `order` holds every block that is not removed, each after its dominators. Values are numbered in that order too.
    pub fn compact(&mut self, order: &[Block]) {
        let mut new = Function::empty(self.signature);
        let kept = self.values.iter().filter(|data| is_kept(data)).count();
        // The next pass will add a few, which should not move them all.
        new.reserve(kept + kept / 8 + self.params.len() + 4, order.len());
        new.reserve_operands(self.pool.len().min(kept), 0, self.constants.len().min(kept / 2));
        let mut blocks = IdVec::filled(self.block_count(), Block::NONE);
        order.iter().zip(0..).for_each(|(&block, number)| blocks[block] = Block(number));
        let mut copier = Copier { numbers: IdVec::filled(self.value_count(), Value::NONE), old: self, new };
        copier.copy_leaves();
        for &block in order {
            let mut data = std::mem::take(&mut copier.old.blocks[block]);
            data.predecessors.iter_mut().for_each(|edge| edge.block = blocks[edge.block]);
            data.successors.iter_mut().for_each(|edge| edge.block = blocks[edge.block]);
            copier.copy_block(data);
        }
        copier.connect_phis();
        let Copier { mut new, numbers, .. } = copier;
        if self.source.is_present() {
            let locations = new.values.iter_mut().map(|data| &mut data.location);
            new.source = self.transfer_source(locations, false, |value| numbers[value].some());
        }
        *self = new;
    }
}

fn is_kept(data: &ValueData) -> bool {
    data.node.opcode.is_instruction() | (data.uses > 0)
}

/// Only what is gone is left behind, and that uses nothing. So each value keeps its count of uses.
struct Copier<'a> {
    old: &'a mut Function,
    new: Function,
    numbers: IdVec<Value, Value>,
}

impl Copier<'_> {
    fn copy_leaves(&mut self) {
        let Self { old, new, numbers } = self;
        let params = old.params.iter().copied();
        for leaf in params.chain(old.slots().filter(|&slot| old.use_count(slot) > 0)) {
            let is_param = old.opcode(leaf) == Opcode::Param;
            numbers[leaf] = if is_param { new.add_param(old.ty(leaf)) } else { new.import_slot(old, leaf) };
            new.values[numbers[leaf]].uses = old.use_count(leaf);
        }
    }

    fn copy_block(&mut self, mut data: BlockData) {
        let block = Block(self.new.block_count() as u32);
        data.phis.retain(|phi| self.copy_if_present(phi, block));
        data.body.retain(|instruction| self.copy_if_present(instruction, block));
        self.copy_if_present(&mut data.terminator, block);
        self.new.blocks.add(data);
    }

    /// The operands of a phi keep their old numbers for now.
    #[inline]
    fn copy_if_present(&mut self, value: &mut Value, block: Block) -> bool {
        let ValueData { mut node, ty, uses, location, .. } = self.old.values[*value];
        if !node.opcode.is_instruction() {
            return false;
        } else if node.has_list() {
            self.copy_list(&mut node);
        } else {
            node.operands_mut().iter_mut().for_each(|operand| *operand = self.renumbered(*operand));
        }
        if node.opcode == Opcode::Switch {
            let cases = self.old.cases(*value).to_vec();
            node = self.new.switch_node(node.words[0], cases);
        }
        self.new.opcodes.insert(node.opcode);
        let copy = self.new.values.add(ValueData { node, ty, uses, block, location });
        if !self.old.facts.is_empty() && matches!(node.opcode, Opcode::Load | Opcode::Store) {
            self.new.set_facts(copy, self.old.facts(*value));
        }
        self.numbers[std::mem::replace(value, copy)] = copy;
        true
    }

    fn copy_list(&mut self, node: &mut Node) {
        let (start, list) = (self.new.pool.len(), &self.old.pool[node.words[0].0 as usize..]);
        self.new.pool.extend_from_slice(&list[..node.words[1].0 as usize]);
        node.words[0] = Value(start as u32);
        match node.opcode {
            Opcode::Phi => node.words[2] = node.words[1],
            _ => self.renumber_list(node),
        }
    }

    fn renumber_list(&mut self, node: &Node) {
        for position in (node.words[0].0 as usize..).take(node.words[1].0 as usize) {
            self.new.pool[position] = self.renumbered(self.new.pool[position]);
        }
    }

    fn connect_phis(&mut self) {
        for block in self.new.block_ids() {
            for position in 0..self.new.stored_phis(block).len() {
                let phi = *self.new.stored(self.new.stored_phis(block)[position]);
                self.renumber_list(&phi);
            }
        }
    }

    #[inline]
    fn renumbered(&mut self, value: Value) -> Value {
        self.numbers[value].some().unwrap_or_else(|| self.number_anew(value))
    }

    /// For a replaced value, or a constant at its first use.
    fn number_anew(&mut self, value: Value) -> Value {
        let end = self.old.resolve(value);
        if self.numbers[end] == Value::NONE {
            self.numbers[end] = self.new.import_constant(self.old, end);
            self.new.values[self.numbers[end]].uses = self.old.use_count(end);
        }
        self.numbers[end]
    }
}
