//! Constant folding. An operand that is `undef` or poison counts as zero, so folding never spreads either.

mod float;
pub mod integer;
pub mod memory;
mod vector;

use hardie_ir::{Context, Function, IntPredicate, Node, Opcode, Shape, Type, Value, mask};
use num_bigint::{BigInt, BigUint};

use integer::Number;

/// Longer vectors are not folded lane by lane.
const MAX_LANES: u32 = 64;

/// The constant that the pure `node` gives, whose operands are all constants.
pub fn constant(function: &mut Function, context: &Context, node: &Node, ty: Type) -> Option<Value> {
    if node.opcode == Opcode::Freeze && matches!(function.opcode(node.operands()[0]), Opcode::Undef | Opcode::Poison) {
        return Some(function.zero(ty));
    }
    if node.opcode == Opcode::Bitcast && (ty.is_vector() || function.ty(node.operands()[0]).is_vector()) {
        return vector::reinterpret(function, node.operands()[0], ty);
    } else if ty.is_scalar() {
        return scalar(function, node, ty);
    } else if !ty.is_vector() || ty.lanes() > MAX_LANES {
        return None;
    } else if matches!(node.opcode.shape(), Shape::Fixed(_)) && !matches!(node.opcode, Opcode::ICmp | Opcode::FCmp) {
        return vector::move_lanes(function, context, node, ty);
    }
    let fold_lane = |lane| {
        let mut node = *node;
        for operand in node.operands_mut() {
            *operand = function.constant_element(context, *operand, lane);
        }
        scalar(function, &node, ty.element())
    };
    let lanes: Vec<Value> = (0..ty.lanes()).map(fold_lane).collect::<Option<_>>()?;
    Some(function.compound(ty, &lanes))
}

fn scalar(function: &mut Function, node: &Node, ty: Type) -> Option<Value> {
    let from = function.ty(*node.operands().first()?);
    let mut low = [0u128; 3];
    for (bits, &operand) in low.iter_mut().zip(node.operands()) {
        *bits = low_bits(function, operand)?;
    }
    let is_float = (from.is_float() || ty.is_float()) && !matches!(node.opcode, Opcode::Bitcast | Opcode::Select);
    let width = from.bits().max(ty.bits());
    let bits = match width {
        ..=128 if is_float => float::evaluate(node, low, from, ty)?,
        _ if is_float => return None,
        ..=64 => integer::evaluate(node, low.map(|bits| bits as i128), from.bits())? as u128,
        _ => return wide(function, node, from, ty),
    };
    Some(function.wide_constant(ty, &[bits as u64, (bits >> 64) as u64]))
}

/// The low 128 bits of a scalar that is a plain number.
fn low_bits(function: &Function, value: Value) -> Option<u128> {
    match (function.opcode(value), function.wide_words(value)) {
        (Opcode::Const, _) => Some(function.stored(value).bits().into()),
        (_, &[low, high, ..]) => Some(u128::from(high) << 64 | u128::from(low)),
        (Opcode::Undef | Opcode::Poison, _) if function.ty(value).is_scalar() => Some(0),
        _ => None,
    }
}

fn wide(function: &mut Function, node: &Node, from: Type, ty: Type) -> Option<Value> {
    let mut numbers = [BigInt::ZERO; 3];
    for (number, &operand) in numbers.iter_mut().zip(node.operands()) {
        let words = function.wide_words(operand).iter().copied().chain(function.as_bits(operand));
        *number = BigUint::new(words.flat_map(|word| [word as u32, (word >> 32) as u32]).collect()).into();
    }
    let result = integer::evaluate(node, numbers, from.bits())?.wrap(ty.bits());
    Some(function.wide_constant(ty, &result.magnitude().to_u64_digits()))
}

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
