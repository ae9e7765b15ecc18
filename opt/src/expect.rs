//! Turns `llvm.expect` into the weights of the branch that depends on it, before `simplify` drops it.

use hardie_ir::{Function, Opcode, Value};

use crate::fold;
use crate::unit::Unit;

const LIKELY_WEIGHT: u32 = 2000;
/// How many casts and compares may lie between the hint and the branch.
const MAX_DEPTH: u32 = 4;

/// The number that `value` is if the hints that it depends on are right.
fn expected(function: &Function, value: Value, depth: u32) -> Option<u64> {
    match function.opcode(value) {
        Opcode::Expect => function.as_bits(function.operand(value, 1)),
        Opcode::Const => function.as_bits(value),
        opcode if opcode.is_instruction() => {
            fold::evaluate(function, value, |operand| expected(function, operand, depth.checked_sub(1)?))
        }
        _ => None,
    }
}

pub fn run(function: &mut Function, _unit: &mut Unit) -> bool {
    if !function.may_have(&[Opcode::Expect]) {
        return false;
    }
    let mut changed = false;
    for block in function.block_ids() {
        if function.successors(block).len() < 2 {
            continue;
        }
        let terminator = function.terminator(block);
        let number = expected(function, function.operand(terminator, 0), MAX_DEPTH);
        if let Some(likely) = number.and_then(|number| fold::taken_successor(function, terminator, number)) {
            for index in 0..function.successors(block).len() {
                function.set_weight(block, index, if index == likely { LIKELY_WEIGHT } else { 1 });
            }
            changed = true;
        }
    }
    changed
}
