//! Turns a select into a branch where one arm costs more than a misprediction.

use hardie_ir::{Block, Builder, Function, Opcode, Type, Value};

/// Whether `arm` is a division that only a select in `block` needs.
fn is_costly(function: &Function, arm: Value, block: Block) -> bool {
    use Opcode::*;
    matches!(function.opcode(arm), UDiv | SDiv | URem | SRem | FDiv | Sqrt)
        && function.use_count(arm) == 1
        && function.block_of(arm) == block
}

/// Goes backwards, so that each split moves only what follows it.
pub(super) fn branch_around_costly_arms(function: &mut Function, block: Block) {
    for position in (0..function.stored_body(block).len()).rev() {
        let select = function.stored_body(block)[position];
        if function.opcode(select) == Opcode::Select
            && function.ty(function.operand(select, 0)) == Type::I1
            && function.operands(select).skip(1).any(|arm| is_costly(function, arm, block))
        {
            to_branch(function, select);
        }
    }
}

fn to_branch(function: &mut Function, select: Value) {
    let (head, node) = (function.block_of(select), function.node(select));
    let join = function.split_block(select);
    function.remove_terminator(head);
    let arms = [(); 2].map(|()| function.add_block());
    let code = &mut Builder::new(function, head);
    code.location = code.location(select);
    code.branch(node.operands()[0], arms[0], arms[1]);
    let mut results = [node.operands()[1], node.operands()[2]];
    for (arm, result) in arms.into_iter().zip(&mut results) {
        code.block = arm;
        if is_costly(code, *result, head) {
            let moved = code.push(code.node(*result), code.ty(*result));
            let location = code.location(*result);
            code.set_location(moved, location);
            code.replace(std::mem::replace(result, moved), moved);
        }
        code.jump(join);
    }
    let phi = function.add_phi(join, function.ty(select));
    results.into_iter().enumerate().for_each(|(index, result)| function.set_operand(phi, index, result));
    function.replace(select, phi);
}
