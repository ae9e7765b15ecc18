//! Makes a callee that is inlined at an `Invoke` unwind to that invoke's landing pad.

use hardie_ir::{Attributes, Block, Builder, Function, Node, Opcode, Value};

use crate::unit::Unit;

/// Where an inlined `Invoke` unwound to.
pub struct Handler {
    pad: Block,
    /// The block that continues the pad, if it was split. Its phis mirror the pad's, and the last is the exception.
    rest: Option<Block>,
    /// What the pad's phis got from the invoke.
    incoming: Vec<Value>,
}

fn landing_pad(function: &Function, pad: Block) -> Option<Value> {
    function.body(pad).next().filter(|&first| function.opcode(first) == Opcode::LandingPad)
}

impl Handler {
    /// Moves all that follows the `LandingPad` of `pad` to a new block, which can then have other predecessors.
    pub fn split_pad(function: &mut Function, pad: Block) -> Block {
        let landing = landing_pad(function, pad).expect("an unwind edge leads to a landing pad");
        let second = function.body(pad).nth(1).unwrap_or(function.terminator(pad));
        let rest = function.split_block(second);
        let originals: Vec<Value> = function.phis(pad).chain([landing]).collect();
        for original in originals {
            let copy = crate::edit::duplicate(function, original);
            if original == landing {
                function.append(pad, copy)
            } else {
                function.append_phi(pad, copy)
            }
            let merged = function.add_phi(rest, function.ty(original));
            function.set_operand(merged, 0, copy);
            function.replace(original, merged);
        }
        rest
    }

    /// The handler of the `Invoke` that ends `block`.
    pub fn new(function: &Function, block: Block, split_pads: &[(Block, Block)]) -> Self {
        let edge = function.successors(block)[1];
        let rest = split_pads.binary_search_by_key(&edge.block, |&(pad, _)| pad).ok().map(|found| split_pads[found].1);
        let incoming = function.phis(edge.block).map(|phi| function.operand(phi, edge.index as usize)).collect();
        Self { pad: edge.block, rest, incoming }
    }

    /// Rewires the copied `blocks`. A call that becomes an invoke is updated in `calls`, and its block in `exits`.
    pub fn adopt(
        &self,
        function: &mut Function,
        unit: &Unit,
        blocks: &[Block],
        calls: &mut [Value],
        exits: &mut [(Block, Option<Value>)],
    ) {
        for &block in blocks {
            // The first block begins with the caller's own code.
            if let Some(inner) = landing_pad(function, block).filter(|_| block != blocks[0]) {
                self.extend_clauses(function, inner);
            }
            if function.is_terminated(block) && function.opcode(function.terminator(block)) == Opcode::Resume {
                self.redirect_resume(function, block);
            }
        }
        // An open block has no terminator to move, so each gets a stand-in while blocks are split.
        let stand_ins: Vec<Value> = exits.iter().map(|&(exit, _)| Builder::new(function, exit).unreachable()).collect();
        // From the last call to the first, so that each split moves only what lies between two calls.
        for call in calls.iter_mut().rev() {
            if function.opcode(*call) == Opcode::Call
                && function.called_assembly(*call).is_none()
                && !unit.call(function, *call).attributes.contains(Attributes::NO_UNWIND)
            {
                *call = self.make_invoke(function, *call);
            }
        }
        for ((exit, _), stand_in) in exits.iter_mut().zip(stand_ins) {
            *exit = function.block_of(stand_in);
            function.remove_terminator(*exit);
        }
    }

    /// The unwinder sees one frame now, so an inner pad must ask for all that the outer one did.
    fn extend_clauses(&self, function: &mut Function, inner: Value) {
        let outer = landing_pad(function, self.pad).expect("an unwind edge leads to a landing pad");
        let mut seen = hashbrown::HashSet::new();
        let distinct: Vec<Value> =
            function.operands(inner).chain(function.operands(outer)).filter(|&clause| seen.insert(clause)).collect();
        let flags = function.flags(inner) | function.flags(outer);
        let node = function.list_node(Opcode::LandingPad, &distinct).with_flags(flags);
        function.set_node(inner, node);
    }

    fn redirect_resume(&self, function: &mut Function, block: Block) {
        let resume = function.terminator(block);
        let exception = function.operand(resume, 0);
        let rest = self.rest.expect("a callee that resumes counts as having landing pads");
        function.set_node(resume, Node::new(Opcode::Jump, &[]));
        crate::edit::add_edge_with(function, block, rest, 0, self.incoming.iter().copied().chain([exception]));
    }

    fn make_invoke(&self, function: &mut Function, call: Value) -> Value {
        let (block, signature) = (function.block_of(call), function.stored(call).signature());
        let operands: Vec<Value> = function.operands(call).collect();
        function.split_block(call);
        let invoke = function.terminator(block);
        let node = function.call_node(Opcode::Invoke, signature, operands[0], &operands[1..]);
        function.set_node(invoke, node);
        function.set_type(invoke, function.ty(call));
        function.replace(call, invoke);
        crate::edit::add_edge_with(function, block, self.pad, 0, self.incoming.iter().copied());
        invoke
    }
}
