//! Gives a call that only a shared return follows a return of its own, so that the selector can make it a jump.
//!
//! ```text
//! a: r = call f; jump c    c: ret phi(r, 0)    =>    a: r = call f; ret r
//! ```

use hardie_ir::{Attributes, Builder, Function, Opcode};

use crate::unit::Unit;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    // A callee may use a slot, which must then outlive the call.
    if function.slots().next().is_some() || unit.attributes.contains(Attributes::NO_TAIL_CALLS) {
        return false;
    }
    let mut changed = false;
    for block in function.block_ids() {
        let &[edge] = function.successors(block) else { continue };
        let (jump, end) = (function.terminator(block), function.terminator(edge.block));
        if function.opcode(jump) != Opcode::Jump
            || function.opcode(end) != Opcode::Return
            || function.body(edge.block).next().is_some()
        {
            continue;
        }
        let Some(call) = function.body(block).next_back().filter(|&last| function.opcode(last) == Opcode::Call) else {
            continue;
        };
        let is_call =
            |result| function.block_of(result) == edge.block && function.operand(result, edge.index as usize) == call;
        if function.operands(end).all(is_call) {
            let (result, location) = (function.operands(end).next().map(|_| call), function.location(end));
            function.remove_terminator(block);
            let mut builder = Builder::new(function, block);
            builder.location = location;
            builder.ret(result);
            if function.predecessors(edge.block).is_empty() {
                function.remove_block(edge.block);
            }
            changed = true;
        }
    }
    changed
}
