//! Where each byte of an integer comes from, through shifts, masks, casts and disjoint combinations.

use hardie_ir::{Function, Opcode, Value};

/// How many instructions one search looks at.
const MAX_STEPS: u32 = 48;

/// Byte `index` of `source`, counted from the least significant. Without a source it is zero.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Byte {
    pub source: Value,
    pub index: u8,
}

impl Byte {
    pub const ZERO: Byte = Byte { source: Value::NONE, index: 0 };
}

/// The bytes of an integer of at most 64 bits, zero past its width.
pub type Bytes = [Byte; 8];

/// The size of a value that this analysis can describe.
pub fn size_of(function: &Function, value: Value) -> Option<usize> {
    let ty = function.ty(value);
    (ty.is_int() && ty.bits() <= 64 && ty.bits().is_multiple_of(8)).then(|| ty.bits() as usize / 8)
}

/// The bytes of a value that [has a size](size_of). At worst they are its own.
pub fn trace(function: &Function, value: Value) -> Bytes {
    trace_within(function, value, &mut { MAX_STEPS })
}

fn trace_within(function: &Function, value: Value, steps: &mut u32) -> Bytes {
    let size = function.ty(value).bits() as usize / 8;
    let own = |index: usize| Byte { source: value, index: index as u8 };
    let bytes = combine(function, value, size, steps).unwrap_or_else(|| std::array::from_fn(own));
    std::array::from_fn(|index| if index < size { bytes[index] } else { Byte::ZERO })
}

fn combine(function: &Function, value: Value, size: usize, steps: &mut u32) -> Option<Bytes> {
    use Opcode::*;
    *steps = steps.checked_sub(1)?;
    let mut of = |index| {
        let operand = function.operand(value, index);
        size_of(function, operand).map(|_| trace_within(function, operand, steps))
    };
    let number = |index| function.as_bits(function.operand(value, index));
    let distance =
        |index| number(index).filter(|&bits| bits % 8 == 0 && bits / 8 < size as u64).map(|bits| bits as usize / 8);
    let moved = |bytes: Bytes, from: &dyn Fn(usize) -> usize| {
        std::array::from_fn(|index| bytes.get(from(index)).copied().unwrap_or(Byte::ZERO))
    };
    Some(match function.opcode(value) {
        ZExt | Trunc => of(0)?,
        Bswap => moved(of(0)?, &|index| (size - 1).wrapping_sub(index)),
        Shl if let Some(distance) = distance(1) => moved(of(0)?, &|index| index.wrapping_sub(distance)),
        LShr if let Some(distance) = distance(1) => moved(of(0)?, &|index| index + distance),
        Fshl if function.operand(value, 0) == function.operand(value, 1) => {
            let distance = distance(2)?;
            moved(of(0)?, &|index| (index + size - distance) % size)
        }
        And => {
            let kept =
                number(1).map(u64::to_le_bytes).filter(|kept| kept.iter().all(|byte| matches!(byte, 0 | 255)))?;
            moved(of(0)?, &|index| if kept[index] == 0 { usize::MAX } else { index })
        }
        Or | Xor | Add if number(1).is_none() => {
            let (left, right) = (of(0)?, of(1)?);
            let are_disjoint = left.iter().zip(&right).all(|(&own, &other)| own == Byte::ZERO || other == Byte::ZERO);
            let choose = |index: usize| if left[index] == Byte::ZERO { right[index] } else { left[index] };
            are_disjoint.then(|| std::array::from_fn(choose))?
        }
        _ => return None,
    })
}

/// Whether `positions` count up or, with `true`, down by one; and the least of them.
pub fn direction(mut positions: impl Iterator<Item = i64> + Clone) -> Option<(bool, i64)> {
    let first = positions.clone().next()?;
    let steps_by = |step: i64| positions.clone().zip(0..).all(|(own, index)| own == first.wrapping_add(step * index));
    match steps_by(1) {
        true => Some((false, first)),
        false if steps_by(-1) => Some((true, positions.by_ref().last()?)),
        false => None,
    }
}
