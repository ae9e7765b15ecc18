//! Small questions about one value, answered from its definition.

use hardie_ir::{Align, Attributes, Flags, Function, Linkage, MemoryEffects, Opcode, Param, ParamFlags, Shape, Value};

use super::alias::{Object, Place};
use crate::unit::Unit;

/// How many levels of operands a question follows.
const MAX_DEPTH: u32 = 3;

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
pub fn is_non_null(function: &Function, unit: &Unit, mut pointer: Value) -> bool {
    let null_is_invalid = !unit.attributes.contains(Attributes::NULL_POINTER_IS_VALID);
    for _ in 0..=MAX_DEPTH {
        let node = function.stored(pointer);
        match node.opcode {
            Opcode::Offset | Opcode::Index if node.flags.contains(Flags::INBOUNDS) && null_is_invalid => {
                pointer = function.operand(pointer, 0);
            }
            Opcode::Slot | Opcode::DynamicAlloca => return true,
            Opcode::Const => return node.bits() != 0,
            Opcode::Global => {
                let data = &unit.module.globals[node.global()];
                let size = data.variable().map_or(0, |variable| variable.size);
                return data.linkage != Linkage::ExternWeak && node.bits() <= size;
            }
            Opcode::Load => return node.flags.contains(Flags::NON_NULL | Flags::NO_UNDEF),
            _ => {
                return declared_flags(function, unit, pointer).contains(ParamFlags::NON_NULL)
                    || (null_is_invalid && parameter(function, unit, pointer).is_some_and(|param| param.bytes > 0));
            }
        }
    }
    false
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
    let place = Place::new(function, address, size);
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
    place
        .constant_offset()
        .and_then(|offset| u64::try_from(offset).ok())
        .is_some_and(|offset| offset.saturating_add(size) <= object_size && object_align.at_offset(offset) >= align)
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
