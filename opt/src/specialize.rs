//! Brings what is known of the whole module, and of finished callees, into one body.
//!
//! - A parameter that gets the same constant in every call becomes that constant.
//! - The result of a call becomes the constant or the argument that the callee always returns.
//! - Writes to a variable that nothing reads are removed.
//!
//! It also reports a change where only the clean-up after it has something new to do, such as a call that turns out not
//! to unwind.

use hardie_ir::{Attributes, Flags, Function, Opcode, Value};
use smallvec::SmallVec;

use crate::analysis::touches::root_of;
use crate::reshape::{NewCall, rewrite_calls};
use crate::summary::Returned;
use crate::unit::{GlobalUse, Unit};

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let mut changed = std::mem::take(&mut unit.has_news) | bind_params(function, unit);
    let mut has_known_results = false;
    for value in function.values_where(|_, node| node.opcode.may_write()) {
        match function.opcode(value) {
            Opcode::Call | Opcode::Invoke => {
                has_known_results |= known_result(function, unit, value).is_some();
                changed = changed || ends_otherwise(function, unit, value);
            }
            Opcode::Store | Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => {
                let variable = function.as_global(root_of(function, function.operand(value, 0)));
                if variable.is_some_and(|(global, _)| unit.uses(global) - GlobalUse::DERIVE == GlobalUse::WRITE) {
                    function.remove(value);
                    changed = true;
                }
            }
            _ => {}
        }
    }
    if has_known_results {
        let plan = |builder: &mut hardie_ir::Builder, call| NewCall {
            signature: builder.stored(call).signature(),
            arguments: builder.operands(call).skip(1).collect(),
            result: known_result(builder, unit, call).map(|returned| returned.at(builder, call)),
        };
        rewrite_calls(function, unit, |function, call| known_result(function, unit, call).is_some(), plan);
    }
    changed || has_known_results
}

fn bind_params(function: &mut Function, unit: &Unit) -> bool {
    let Some(callers) = unit.callers.filter(|_| unit.shape.is_none()) else { return false };
    let mut known = function.params().iter().zip(&callers.arguments);
    if !known.any(|(&param, constant)| constant.is_some() && function.use_count(param) > 0) {
        return false;
    }
    let old: SmallVec<[Value; 8]> = function.take_params().into();
    for (param, constant) in old.into_iter().zip(&callers.arguments) {
        let ty = function.ty(param);
        let new = function.add_param(ty);
        let value = constant.map_or(new, |constant| constant.make(function, ty));
        function.replace(param, value);
    }
    true
}

/// What `call` is known to give, if that is better than its result. Any other argument would have to outlive the call.
fn known_result(function: &Function, unit: &Unit, call: Value) -> Option<Returned> {
    if function.use_count(call) == 0 || function.flags(call).contains(Flags::MUST_TAIL) {
        return None;
    }
    let returned = unit.summary(function.direct_callee(call)?)?.returned?;
    let is_cheap = |position: u32| {
        let root = function.opcode(root_of(function, function.operand(call, position as usize + 1)));
        root.is_constant() || root == Opcode::Slot
    };
    (unit.call(function, call).matches_callee() && returned.param().is_none_or(is_cheap)).then_some(returned)
}

/// Whether the code after `call` still expects an exception or a return that cannot happen.
fn ends_otherwise(function: &Function, unit: &Unit, call: Value) -> bool {
    let attributes = unit.call(function, call).attributes;
    let end = function.terminator(function.block_of(call));
    match function.opcode(call) {
        Opcode::Invoke => attributes.contains(Attributes::NO_UNWIND),
        _ => attributes.contains(Attributes::NO_RETURN) && function.opcode(end) != Opcode::Unreachable,
    }
}
