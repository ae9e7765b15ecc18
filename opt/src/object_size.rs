//! Answers `llvm.objectsize`, on which the checks of `_FORTIFY_SOURCE` rest.

use hardie_ir::{Attributes, Function, Opcode, ParamFlags, Value};

use crate::analysis::alias::{Object, Place};
use crate::unit::Unit;

/// How many pointers one question may look at, behind phis and selects.
const MOST_POINTERS: u32 = 16;

/// The allocators of C and C++, with the arguments whose product is the size.
const ALLOCATORS: &[(&str, &[usize])] = &[
    ("malloc", &[0]),
    ("calloc", &[0, 1]),
    ("realloc", &[1]),
    ("aligned_alloc", &[1]),
    ("_Znwm", &[0]),
    ("_Znam", &[0]),
];

/// The result of the `ObjectSize` `question`, if the objects that it may ask about are known.
pub fn answer(function: &Function, unit: &Unit, question: Value) -> Option<u64> {
    let wants_least = function.is_zero(function.operand(question, 1));
    let (mut pending, mut bound) = (vec![(function.operand(question, 0), 0i64)], None::<u64>);
    for _ in 0..=MOST_POINTERS {
        let Some((address, outer)) = pending.pop() else { return bound };
        let place = Place::new(function, address, 0);
        let offset = outer.checked_add(place.constant_offset()?)?;
        let size = match place.object {
            Object::Global(global) => {
                unit.module.globals[global].variable().filter(|_| !unit.module.is_opaque(global))?.size
            }
            Object::Value(root) if matches!(function.opcode(root), Opcode::Phi | Opcode::Select) => {
                let choices = function.operands(root).skip((function.opcode(root) == Opcode::Select).into());
                pending.extend(choices.take(MOST_POINTERS as usize).map(|choice| (choice, offset)));
                continue;
            }
            Object::Value(root) => size_of(function, unit, root)?,
        };
        let left = size.saturating_sub(offset as u64);
        bound = Some(bound.map_or(left, |bound| if wants_least { bound.min(left) } else { bound.max(left) }));
    }
    None
}

fn size_of(function: &Function, unit: &Unit, object: Value) -> Option<u64> {
    match function.opcode(object) {
        Opcode::Slot => Some(function.stored(object).bits()),
        Opcode::DynamicAlloca => function.as_bits(function.operand(object, 0)),
        Opcode::Param => {
            let signature = unit.module.context.signature(function.signature);
            let param = signature.params[function.stored(object).immediate() as usize];
            param.flags.contains(ParamFlags::BY_VALUE).then_some(param.bytes.into())
        }
        Opcode::Call | Opcode::Invoke if !unit.attributes.contains(Attributes::NO_BUILTINS_INSIDE) => {
            let callee =
                Some(&unit.module.globals[function.direct_callee(object)?]).filter(|data| !data.is_defined())?;
            let (_, factors) = ALLOCATORS.iter().find(|(name, _)| callee.name == *name)?;
            let argument = |&index: &usize| function.as_bits(function.operands(object).nth(index + 1)?);
            factors.iter().try_fold(1u64, |size, index| size.checked_mul(argument(index)?))
        }
        _ => None,
    }
}
