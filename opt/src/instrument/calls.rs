//! What instrumentations ask about calls.

use std::collections::BTreeSet;

use hardie_ir::{Function, Global, GlobalData, GlobalKind, Opcode, Value};

use super::Program;

/// Whether `value` is a call, with or without a landing pad.
pub fn is_call(function: &Function, value: Value) -> bool {
    matches!(function.opcode(value), Opcode::Call | Opcode::Invoke)
}

/// The resolvers of `ifunc`s and all that they call directly, sorted. These may run before the C library and
/// thread-local storage are ready, so they must not use any support.
pub fn resolvers(program: &Program) -> Vec<Global> {
    let globals = &program.module.globals;
    let resolver =
        |data: &GlobalData| if let GlobalKind::IFunc { resolver } = data.kind { Some(resolver) } else { None };
    let mut pending: Vec<Global> = globals.iter().filter_map(resolver).collect();
    let mut found = BTreeSet::new();
    while let Some(global) = pending.pop() {
        if !found.insert(global) {
            continue;
        } else if let GlobalKind::Alias { target, .. } = globals[global].kind {
            pending.push(target);
        } else if let Some(body) = program.body(global) {
            let calls = body.values().filter(|&value| is_call(body, value));
            pending.extend(calls.filter_map(|call| body.direct_callee(call)));
        }
    }
    found.into_iter().collect()
}
