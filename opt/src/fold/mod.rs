//! Constant folding.

pub mod integer;

use hardie_ir::{Function, IntPredicate, Opcode, Value, mask};

/// The successor that a `Branch` or `Switch` takes when its operand is `number`.
pub fn taken_successor(function: &Function, terminator: Value, number: u64) -> Option<usize> {
    match function.opcode(terminator) {
        Opcode::Branch => Some(usize::from(number == 0)),
        Opcode::Switch => {
            let cases = function.cases(terminator);
            Some(cases.binary_search_by_key(&number, |case| case.value).map_or(0, |at| cases[at].successor as usize))
        }
        _ => None,
    }
}

/// Compares two numbers of `width` bits.
pub fn compare(predicate: IntPredicate, left: u64, right: u64, width: u32) -> bool {
    integer::compare(predicate, i128::from(left), i128::from(right), width)
}

/// The result of an integer instruction of at most 64 bits, if `number` knows all its operands.
pub fn evaluate(function: &Function, instruction: Value, number: impl Fn(Value) -> Option<u64>) -> Option<u64> {
    let (node, ty) = (function.stored(instruction), function.ty(instruction));
    if !node.opcode.is_pure() || !ty.is_scalar() || ty.bits() > 64 {
        return None;
    }
    let mut numbers = [0; 3];
    for (slot, operand) in numbers.iter_mut().zip(function.operands(instruction)) {
        *slot = number(operand)?.into();
    }
    let width = function.ty(function.operand(instruction, 0)).bits();
    Some(integer::evaluate::<i128>(node, numbers, width)? as u64 & mask(ty.bits()))
}
