//! Small questions about one value, answered from its definition.

use hardie_ir::{Align, Attributes, Flags, Function, Linkage, MemoryEffects, Opcode, Param, ParamFlags, Shape, Value};
use smallvec::SmallVec;

use super::alias::{Object, Place};
use crate::unit::Unit;

/// How many levels of operands a question follows.
const MAX_DEPTH: u32 = 3;
/// How many pointers are examined to show that one is not null.
const MAX_POINTERS: usize = 12;

/// The declaration of `value`, if it is a parameter.
pub fn parameter<'a>(function: &Function, unit: &Unit<'a>, value: Value) -> Option<&'a Param> {
    let node = function.stored(value);
    (node.opcode == Opcode::Param)
        .then(|| &unit.module.context.signature(function.signature).params[node.immediate() as usize])
}

/// The attributes of a parameter, or of a call's result.
pub fn declared_flags(function: &Function, unit: &Unit, value: Value) -> ParamFlags {
    match function.opcode(value) {
        Opcode::Call | Opcode::Invoke => unit.call(function, value).result(),
        _ => parameter(function, unit, value).map_or(ParamFlags::empty(), |param| param.flags),
    }
}

/// Whether a pointer is poison or not null.
pub fn is_non_null(function: &Function, unit: &Unit, pointer: Value) -> bool {
    is_non_null_given(function, unit, pointer, &|_| None)
}

/// The same, where `is_known` may vouch for a pointer that it is computed from, or warn against looking into one.
pub fn is_non_null_given(
    function: &Function,
    unit: &Unit,
    pointer: Value,
    is_known: &dyn Fn(Value) -> Option<bool>,
) -> bool {
    let null_is_invalid = !unit.attributes.contains(Attributes::NULL_POINTER_IS_VALID);
    // A phi that is met again is assumed, by induction over the iterations of its loop.
    let mut seen = SmallVec::<[Value; MAX_POINTERS]>::from_elem(pointer, 1);
    let (mut next, mut is_below_phi) = (0, false);
    while let Some(&pointer) = seen.get(next) {
        next += 1;
        let (node, known) = (function.stored(pointer), is_known(pointer));
        let sources = match node.opcode {
            _ if known == Some(false) => return false,
            _ if known.is_some() && !is_below_phi => 0..0,
            Opcode::Offset if node.flags.contains(Flags::NUW) && node.displacement() != 0 => 0..0,
            Opcode::Offset | Opcode::Index if node.flags.contains(Flags::INBOUNDS) && null_is_invalid => 0..1,
            Opcode::ThreadLocal => 0..1,
            Opcode::Select => 1..3,
            Opcode::Phi if function.operands(pointer).len() <= MAX_POINTERS => 0..function.operands(pointer).len(),
            _ if starts_non_null(function, unit, pointer) => 0..0,
            _ => return false,
        };
        is_below_phi |= node.opcode == Opcode::Phi;
        for source in sources.map(|index| function.operand(pointer, index)) {
            if !seen.contains(&source) {
                seen.push(source);
            }
        }
        if seen.len() > MAX_POINTERS {
            return false;
        }
    }
    true
}

fn starts_non_null(function: &Function, unit: &Unit, pointer: Value) -> bool {
    let node = function.stored(pointer);
    match node.opcode {
        Opcode::Slot | Opcode::DynamicAlloca => true,
        Opcode::Const => node.bits() != 0,
        Opcode::Global => {
            let data = &unit.module.globals[node.global()];
            let size = data.variable().map_or(0, |variable| variable.size);
            data.linkage != Linkage::ExternWeak && node.bits() <= size
        }
        Opcode::Load => node.flags.contains(Flags::NON_NULL),
        _ => {
            let is_readable = parameter(function, unit, pointer).is_some_and(|param| param.bytes > 0);
            declared_flags(function, unit, pointer).contains(ParamFlags::NON_NULL)
                || (is_readable && !unit.attributes.contains(Attributes::NULL_POINTER_IS_VALID))
        }
    }
}

pub fn is_never_poison(function: &Function, unit: &Unit, value: Value) -> bool {
    never_poison_within(function, unit, value, MAX_DEPTH)
}

fn never_poison_within(function: &Function, unit: &Unit, value: Value, depth: u32) -> bool {
    use Opcode::*;
    let node = function.stored(value);
    let passes_on = match node.opcode {
        Const | WideConst | Zero | Global | Undef | Slot | Freeze => return true,
        Load => return node.flags.contains(Flags::NO_UNDEF),
        Param | Call | Invoke => return declared_flags(function, unit, value).contains(ParamFlags::NO_UNDEF),
        Shl | LShr | AShr => {
            function.as_bits(function.operand(value, 1)).is_some_and(|amount| amount < function.ty(value).bits().into())
        }
        ICmp | FCmp | Select | Trunc | ZExt | SExt | PtrToInt | IntToPtr | Bitcast | Offset | Index => true,
        opcode => matches!(opcode.shape(), Shape::Int(_) | Shape::Overflow),
    };
    passes_on
        && node.flags.is_empty()
        && depth > 0
        && function.operands(value).all(|operand| never_poison_within(function, unit, operand, depth - 1))
}

/// Whether `size` bytes at `address` can be read with this alignment anywhere in the function.
pub fn is_dereferenceable(function: &Function, unit: &Unit, address: Value, size: u64, align: Align) -> bool {
    is_place_dereferenceable(function, unit, &Place::new(function, address, size), align)
}

pub fn is_place_dereferenceable(function: &Function, unit: &Unit, place: &Place, align: Align) -> bool {
    let (object_size, object_align) = match place.object {
        Object::Global(global) => {
            let data = &unit.module.globals[global];
            let variable = data.variable().filter(|_| data.linkage != Linkage::ExternWeak);
            (variable.map_or(0, |variable| variable.size), data.align)
        }
        Object::Value(root) if function.opcode(root) == Opcode::Slot => {
            (function.stored(root).bits(), function.stored(root).align())
        }
        Object::Value(root) => {
            parameter(function, unit, root).map_or((0, Align::ONE), |param| (param.bytes.into(), param.align))
        }
    };
    place.constant_offset().and_then(|offset| u64::try_from(offset).ok()).is_some_and(|offset| {
        offset.saturating_add(place.size) <= object_size && object_align.at_offset(offset) >= align
    })
}

/// Whether an instruction can go when its result is unused.
#[inline]
pub fn is_removable(function: &Function, unit: &Unit, instruction: Value) -> bool {
    let node = function.stored(instruction);
    if node.opcode != Opcode::Call {
        return node.opcode.is_instruction() && node.is_removable();
    }
    let call = unit.call(function, instruction);
    call.always_returns() && !call.memory.intersects(MemoryEffects::WRITE)
}

/// Whether execution surely gets past an instruction, and the order of what it does cannot be seen from outside.
pub fn goes_on(function: &Function, unit: &Unit, instruction: Value) -> bool {
    match function.opcode(instruction) {
        Opcode::Call | Opcode::Invoke => unit.call(function, instruction).always_returns(),
        Opcode::Load | Opcode::Store => !function.flags(instruction).contains(Flags::VOLATILE),
        opcode => !matches!(opcode, Opcode::Trap | Opcode::DebugTrap),
    }
}
