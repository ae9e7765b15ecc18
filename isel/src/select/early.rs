//! Early returns. A path that needs no frame gets a return of its own, so that it does not meet the paths that have one.

use hardie_ir::{Attributes, Block, Opcode, Successor, Value};

use super::Lowering;

/// An edge that runs less often than this, for each call of the function, keeps its jump.
const LEAST_FREQUENCY: f32 = 0.05;
/// How many instructions that make no code may come before the shared return.
const MOST_SKIPPED: usize = 16;

impl Lowering<'_> {
    pub(super) fn find_light_blocks(&mut self, order: &[Block]) {
        let function = self.function;
        if !self.optimize || self.is(Attributes::OPT_SIZE | Attributes::MIN_SIZE) || self.stack.has_homes {
            return;
        }
        let needs_frame = |value: Value| match function.opcode(value) {
            Opcode::Call | Opcode::Invoke => true,
            Opcode::LifetimeStart | Opcode::LifetimeEnd => false,
            _ => function.operands(value).any(|operand| function.opcode(operand) == Opcode::Slot),
        };
        // Blocks that are not visited yet count as light.
        let light = self.arena.alloc_slice_fill_copy(function.block_count(), true);
        for &block in order {
            light[block.0 as usize] = function.predecessors(block).iter().all(|edge| light[edge.block.0 as usize])
                && !function.instructions(block).any(needs_frame);
        }
        self.light = light;
    }

    /// The edge to successor `index`, if a return should take its place.
    pub(super) fn early_return(&self, index: usize) -> Option<Successor> {
        let (function, block) = (self.function, self.dag.block);
        let edge = function.successors(block)[index];
        let makes_no_code = |value| matches!(function.opcode(value), Opcode::LifetimeEnd | Opcode::InsertValue);
        let is_early = self.light.get(block.0 as usize) == Some(&true)
            && !self.light[edge.block.0 as usize]
            && function.opcode(function.terminator(edge.block)) == Opcode::Return
            && function.stored_body(edge.block).len() <= MOST_SKIPPED
            && function.body(edge.block).all(makes_no_code)
            && self.frequencies.edge(block, index).frequency >= LEAST_FREQUENCY;
        is_early.then_some(edge)
    }

    /// What `value` is when its block is entered along `edge`.
    pub(super) fn seen_from(&self, value: Value, edge: Option<Successor>) -> Value {
        match edge {
            Some(edge) if self.function.opcode(value) == Opcode::Phi && self.function.block_of(value) == edge.block => {
                self.function.operand(value, edge.index as usize)
            }
            _ => value,
        }
    }
}
