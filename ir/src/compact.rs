//! Renumbers a function densely, so that tables over it are small and walks over it are sequential.

use crate::{Block, Function, IdVec, Opcode, Predecessor, Successor, Value};

impl Function {
    /// Drops all that is gone and all unused constants and slots, and numbers the blocks as in `order`.
    ///
    /// `order` holds every block that is not removed, each after its dominators. Values are numbered in that order too.
    pub fn compact(&mut self, order: &[Block]) {
        let mut new = Function::empty(self.signature);
        new.reserve(order.iter().map(|&block| self.stored_body(block).len() + 3).sum(), order.len());
        let mut values = IdVec::filled(self.value_count(), Value::NONE);
        let mut blocks = IdVec::filled(self.block_count(), Block::NONE);
        for &block in order {
            blocks[block] = new.add_block();
        }
        for &param in &self.params {
            values[param] = new.add_param(self.ty(param));
        }
        for slot in self.slots().filter(|&slot| self.use_count(slot) > 0) {
            values[slot] = new.import_slot(self, slot);
        }
        for &block in order {
            self.copy_block(block, &mut new, &blocks, &mut values);
        }
        for phi in order.iter().flat_map(|&block| self.phis(block)) {
            for (index, operand) in self.operands(phi).enumerate() {
                let operand = self.renumbered(operand, &mut new, &mut values);
                new.set_operand(values[phi], index, operand);
            }
        }
        if self.source.is_present() {
            let locations = new.values.iter_mut().map(|data| &mut data.location);
            new.source = self.transfer_source(locations, false, |value| values[value].some());
        }
        *self = new;
    }

    fn copy_block(
        &self,
        old: Block,
        new: &mut Function,
        blocks: &IdVec<Block, Block>,
        values: &mut IdVec<Value, Value>,
    ) {
        let block = blocks[old];
        let data = &mut new.blocks[block];
        data.predecessors
            .extend(self.predecessors(old).iter().map(|&edge| Predecessor { block: blocks[edge.block], ..edge }));
        data.successors
            .extend(self.successors(old).iter().map(|&edge| Successor { block: blocks[edge.block], ..edge }));
        data.body.reserve_exact(self.stored_body(old).len());
        for original in self.instructions(old) {
            let opcode = self.opcode(original);
            let copy = match opcode {
                Opcode::Phi => new.add_phi(block, self.ty(original)),
                _ => new.import(self, original, |new, operand| self.renumbered(operand, new, values)),
            };
            if opcode.is_terminator() {
                new.set_terminator(block, copy);
            } else if opcode != Opcode::Phi {
                new.append(block, copy);
            }
            new.set_location(copy, self.location(original));
            values[original] = copy;
        }
    }

    #[inline]
    fn renumbered(&self, value: Value, new: &mut Function, values: &mut IdVec<Value, Value>) -> Value {
        if values[value] == Value::NONE {
            values[value] = new.import_constant(self, value);
        }
        values[value]
    }
}
