//! Folds the operations that move lanes. They keep `undef` and poison where it is, as that leaves a lane free.

use hardie_ir::{Context, Function, Node, Opcode, Type, Value};

use super::MAX_LANES;

/// `node` is an `InsertElement`, a `Shuffle` or a `Select` of constants.
pub fn move_lanes(function: &mut Function, context: &Context, node: &Node, ty: Type) -> Option<Value> {
    let &[first, second, third] = node.operands() else { return None };
    let source_lanes = u64::from(function.ty(first).lanes());
    let fold_lane = |lane: u32| {
        let (vector, lane) = match node.opcode {
            Opcode::InsertElement => match function.as_bits(third).filter(|&position| position < source_lanes)? {
                position if position == lane.into() => return Some(second),
                _ => (first, lane),
            },
            Opcode::Shuffle => {
                let choice = function.constant_element(context, third, lane);
                let Some(choice) = function.as_bits(choice) else { return Some(function.poison(ty.element())) };
                (if choice < source_lanes { first } else { second }, (choice % source_lanes) as u32)
            }
            Opcode::Select if function.ty(first).is_vector() => {
                let condition = function.constant_element(context, first, lane);
                (if function.as_bits(condition) == Some(1) { second } else { third }, lane)
            }
            _ => return None,
        };
        Some(function.constant_element(context, vector, lane))
    };
    let lanes: Vec<Value> = (0..ty.lanes()).map(fold_lane).collect::<Option<_>>()?;
    Some(function.compound(ty, &lanes))
}

/// The bits of the constant `source` as a `ty`. At least one of the two is a vector.
pub fn reinterpret(function: &mut Function, source: Value, ty: Type) -> Option<Value> {
    let (from, to) = (function.ty(source).element().bits() as usize, ty.element().bits() as usize);
    if function.is_zero(source) {
        return Some(function.zero(ty));
    } else if ty.lanes() > MAX_LANES || !from.is_multiple_of(8) || !to.is_multiple_of(8) {
        return None;
    }
    let mut bytes = Vec::new();
    for &lane in if function.ty(source).is_vector() { function.elements(source) } else { std::slice::from_ref(&source) }
    {
        (function.opcode(lane) != Opcode::Global).then_some(())?;
        let words = function.wide_words(lane).iter().copied().chain(function.as_bits(lane));
        bytes.extend(words.flat_map(u64::to_le_bytes).chain(std::iter::repeat(0)).take(from / 8));
    }
    bytes.resize(ty.bits() as usize / 8, 0);
    let word = |piece: &[u8]| piece.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte));
    let lane = |own: &[u8]| function.wide_constant(ty.element(), &own.chunks(8).map(word).collect::<Vec<_>>());
    let lanes: Vec<Value> = bytes.chunks(to / 8).map(lane).collect();
    Some(if ty.is_vector() { function.compound(ty, &lanes) } else { lanes[0] })
}
