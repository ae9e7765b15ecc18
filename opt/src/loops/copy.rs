//! Copies of closed loops.

use hardie_ir::{Attributes, Block, Builder, Function, IdVec, Node, Opcode, Predecessor, Value};
use smallvec::SmallVec;

use crate::analysis::nest::{Nest, Outline};
use crate::edit::{add_edge_with, duplicate, incoming, set_incoming};
use crate::unit::Unit;

/// Roughly how many machine instructions a closed loop has, if it may be copied.
pub fn size(function: &Function, unit: &Unit, nest: &Nest, outline: &Outline) -> Option<usize> {
    use Opcode::*;
    let cost = |value| match function.opcode(value) {
        Phi | Offset | Jump | Trunc | Freeze | PtrToInt | IntToPtr | LifetimeStart | LifetimeEnd | Assume
        | ScopeStart => Some(0),
        Call => {
            let is_unique = Attributes::NO_DUPLICATE | Attributes::RETURNS_TWICE;
            let is_copyable = !unit.call(function, value).attributes.intersects(is_unique)
                && function.called_assembly(value).is_none();
            is_copyable.then(|| 2 + function.operands(value).len())
        }
        Memcpy | Memmove | Memset => Some(4),
        Switch => Some(2 * function.successors(function.block_of(value)).len()),
        Invoke | LandingPad | IndirectBranch | OpaqueIntrinsic => None,
        _ => Some(1),
    };
    outline.is_closed.then(|| nest.instructions(function, outline.of).map(cost).sum())?
}

/// Makes copies of loops, and remembers what stands for what in the last one.
#[derive(Default)]
pub struct Copier {
    values: IdVec<Value, Value>,
    blocks: IdVec<Block, Block>,
    copied: Vec<Value>,
    copied_blocks: Vec<Block>,
    /// For debug information: each original with the block and the value of each of its copies.
    definitions: Vec<(Value, Block, Value)>,
}

impl Copier {
    /// What stands for `original` in the last copy: itself, if it is not one of the loop's values.
    pub fn value(&self, original: Value) -> Value {
        self.values.get(original.0 as usize).and_then(|copy| copy.some()).unwrap_or(original)
    }

    /// The same for a block.
    pub fn block(&self, original: Block) -> Block {
        self.blocks.get(original.0 as usize).and_then(|copy| copy.some()).unwrap_or(original)
    }

    /// The same for an edge.
    pub fn edge(&self, original: Predecessor) -> Predecessor {
        Predecessor { block: self.block(original.block), ..original }
    }

    /// Copies the `blocks` of a closed loop, the header first. The copy leaves to the same blocks as the original, whose
    /// phis get its values. Nothing leads into it yet: its header's only predecessor is its latch.
    pub fn copy(&mut self, function: &mut Function, blocks: &[Block]) {
        self.copied.drain(..).for_each(|original| self.values[original] = Value::NONE);
        self.copied_blocks.drain(..).for_each(|original| self.blocks[original] = Block::NONE);
        self.values.resize(function.value_count(), Value::NONE);
        self.blocks.resize(function.block_count(), Block::NONE);
        for &block in blocks {
            self.blocks[block] = function.add_block();
            self.copied_blocks.push(block);
        }
        let mut originals = Vec::new();
        for &block in blocks {
            originals.clear();
            originals.extend(function.instructions(block));
            for &original in &originals {
                self.values[original] = self.copy_instruction(function, original, self.blocks[block]);
                self.copied.push(original);
                if function.source.is_present() {
                    self.definitions.push((original, self.blocks[block], self.values[original]));
                }
            }
        }
        for &block in blocks {
            for index in 0..function.successors(block).len() {
                let edge = function.successors(block)[index];
                let operands: SmallVec<[Value; 8]> = incoming(function, edge).map(|value| self.value(value)).collect();
                add_edge_with(function, self.blocks[block], self.block(edge.block), edge.weight, operands);
            }
        }
        function.follow_region(blocks, |value| self.value(value));
    }

    /// Ends a pass that has copied loops or cut their edges.
    pub fn finish(self, function: &mut Function, unit: &mut Unit) {
        function.remove_unreachable_blocks();
        function.follow_copies(&self.definitions);
        unit.tree = None;
    }

    fn copy_instruction(&self, function: &mut Function, original: Value, block: Block) -> Value {
        if function.opcode(original) == Opcode::Phi {
            let phi = function.add_phi(block, function.ty(original));
            function.set_location(phi, function.location(original));
            return phi;
        }
        let copy = duplicate(function, original);
        for index in 0..function.operands(copy).len() {
            function.set_operand(copy, index, self.value(function.operand(copy, index)));
        }
        match function.opcode(copy).is_terminator() {
            true => function.set_terminator(block, copy),
            false => function.append(block, copy),
        }
        copy
    }

    /// Makes the preheader choose: the loop itself if `condition` holds, and else a new copy of it. Both get preheaders.
    /// Returns the outline's preheader's two successors, in that order.
    pub fn version(&mut self, function: &mut Function, nest: &Nest, outline: &Outline, condition: Value) -> [Block; 2] {
        self.copy(function, nest.loops.blocks(outline.of));
        let initial: SmallVec<[Value; 8]> = incoming(function, function.successors(outline.preheader)[0]).collect();
        let (own, other) = (function.split_edge(outline.preheader, 0), function.add_block());
        let jump = function.terminator(outline.preheader);
        function.set_node(jump, Node::new(Opcode::Branch, &[condition]));
        function.add_edge(outline.preheader, other, 0);
        let mut builder = Builder::new(function, other);
        builder.location = builder.location(jump);
        builder.jump(self.block(outline.header));
        set_incoming(function, self.block(outline.header), 1, initial);
        [own, other]
    }
}
