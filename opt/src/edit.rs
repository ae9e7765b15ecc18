//! Edits that several passes share.

use hardie_ir::{Block, Function, Opcode, Value};
use smallvec::SmallVec;

/// A copy of `instruction` that is in no block.
pub fn duplicate(function: &mut Function, instruction: Value) -> Value {
    let mut node = function.node(instruction);
    if node.has_list() {
        let operands: SmallVec<[Value; 8]> = function.operands(instruction).collect();
        let list = match node.opcode {
            Opcode::Call | Opcode::Invoke => {
                function.call_node(node.opcode, node.signature(), operands[0], &operands[1..])
            }
            opcode => function.list_node(opcode, &operands),
        };
        node = list.with_flags(node.flags);
    }
    let copy = function.create(node, function.ty(instruction));
    function.set_location(copy, function.location(instruction));
    copy
}

/// Gives the phis of `block`, in order, their operands for predecessor `position`.
pub fn set_incoming(function: &mut Function, block: Block, position: usize, operands: impl IntoIterator<Item = Value>) {
    let mut operands = operands.into_iter();
    for index in 0..function.stored_phis(block).len() {
        let phi = function.stored_phis(block)[index];
        if !function.is_gone(phi) {
            function.set_operand(phi, position, operands.next().expect("there is an operand for each phi"));
        }
    }
}

/// Adds an edge along which the phis of `to` get `operands`.
pub fn add_edge_with(
    function: &mut Function,
    from: Block,
    to: Block,
    weight: u32,
    operands: impl IntoIterator<Item = Value>,
) {
    let position = function.add_edge(from, to, weight);
    set_incoming(function, to, position, operands);
}
