//! Facts that need all bodies: how each local symbol is used, what its calls agree on, and the effects around cycles.
//!
//! Each is an optimistic fixed point, in which a fact is withdrawn at most twice. So the time is linear.

use hardie_ir::{Attributes, Global, GlobalKind, IdVec, MemoryEffects, Module, Signature};

use super::graph::Vertex;
use super::reach::{add_static_references, roots};
use super::usage::{Argument, Effects, Usage};
use crate::summary::{Constant, is_exact};
use crate::unit::{Callers, GlobalUse};

/// A zero-filled variable above this size stays writable, and so out of the file.
const MAX_CONSTANT_ZEROS: u64 = 256;

/// The usage of each body that has been loaded.
pub type Usages = IdVec<Global, Option<Usage>>;

pub fn loaded(usages: &Usages) -> impl Iterator<Item = (Global, &Usage)> {
    usages.entries().filter_map(|(global, usage)| Some((global, usage.as_ref()?)))
}

/// What the program may do with each global. `reached` says which ones anything leads to.
pub fn global_uses(module: &Module, usages: &Usages, reached: &IdVec<Global, bool>) -> IdVec<Global, GlobalUse> {
    let by_others = |data: &hardie_ir::GlobalData| {
        let is_own = data.linkage.is_local() && data.section.is_none() && data.tls.is_none();
        let is_own = is_own && data.variable().is_none_or(|variable| !variable.externally_initialized);
        if is_own { GlobalUse::empty() } else { GlobalUse::all() }
    };
    let mut uses: IdVec<Global, GlobalUse> = module.globals.iter().map(by_others).collect();
    let mut named = roots(module);
    for (_, data) in module.globals.entries().filter(|&(global, _)| reached[global]) {
        add_static_references(data, &mut named);
    }
    named.into_iter().for_each(|global| uses[global] = GlobalUse::all());
    for &(global, kind) in loaded(usages).flat_map(|(_, usage)| &usage.uses) {
        uses[global] |= kind;
    }
    uses
}

/// Marks the variables that are never written as constant, and returns them.
pub fn mark_constants(module: &mut Module, uses: &IdVec<Global, GlobalUse>) -> IdVec<Global, bool> {
    let mark = |(data, uses): (&mut hardie_ir::GlobalData, &GlobalUse)| {
        let GlobalKind::Variable(variable) = &mut data.kind else { return false };
        let is_small =
            |initializer: &hardie_ir::Initializer| variable.size <= initializer.bytes.len() as u64 + MAX_CONSTANT_ZEROS;
        let is_new = !variable.constant
            && !uses.contains(GlobalUse::WRITE)
            && variable.initializer.as_ref().is_some_and(is_small);
        variable.constant |= is_new;
        is_new
    };
    module.globals.iter_mut().zip(uses.iter()).map(mark).collect()
}

/// What the calls of each function agree on, if they are all known and may all be changed.
pub fn callers(module: &Module, usages: &Usages, uses: &IdVec<Global, GlobalUse>) -> IdVec<Global, Option<Callers>> {
    let is_free = |global: Global| {
        let signature = module.signature(global).filter(|signature| signature.variadic.is_none())?;
        let is_special = signature.attributes.intersects(Attributes::COROUTINE | Attributes::RETURNS_TWICE);
        (usages[global].is_some() && uses[global].is_empty() && is_exact(module, global) && !is_special)
            .then(|| Callers { arguments: vec![None; signature.params.len()], ..Callers::default() })
    };
    let mut callers: IdVec<Global, Option<Callers>> = module.globals.ids().map(is_free).collect();
    for call in loaded(usages).flat_map(|(_, usage)| &usage.calls) {
        match &mut callers[call.callee] {
            known if call.is_fixed => *known = None,
            Some(known) => known.use_result |= call.uses_result,
            None => {}
        }
    }
    find_constant_arguments(usages, &mut callers);
    callers
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Passed {
    Nothing,
    Always(Constant),
    Several,
}

fn find_constant_arguments(usages: &Usages, callers: &mut IdVec<Global, Option<Callers>>) {
    // The parameters of all functions are numbered in one row.
    let mut count = 0;
    let mut reserve = |known: &Callers| {
        count += known.arguments.len();
        count - known.arguments.len()
    };
    let starts: IdVec<Global, Option<usize>> = callers.iter().map(|known| known.as_ref().map(&mut reserve)).collect();
    let (mut pending, mut flows) = (Vec::new(), Vec::new());
    for (caller, usage) in loaded(usages) {
        for (call, start) in usage.calls.iter().filter_map(|call| Some((call, starts[call.callee]?))) {
            for (&argument, param) in usage.arguments[call.arguments.clone()].iter().zip(start..) {
                match (argument, starts[caller]) {
                    (Argument::Constant(constant), _) => pending.push((param, Passed::Always(constant))),
                    (Argument::Param(position), Some(own)) => flows.push((own + position as usize, param)),
                    _ => pending.push((param, Passed::Several)),
                }
            }
        }
    }
    flows.sort_unstable();
    let mut passed = vec![Passed::Nothing; count];
    while let Some((param, given)) = pending.pop() {
        let merged = if [Passed::Nothing, given].contains(&passed[param]) { given } else { Passed::Several };
        if std::mem::replace(&mut passed[param], merged) != merged {
            let onward = &flows[flows.partition_point(|&(from, _)| from < param)..];
            pending.extend(onward.iter().take_while(|&&(from, _)| from == param).map(|&(_, to)| (to, merged)));
        }
    }
    for (argument, passed) in callers.iter_mut().flatten().flat_map(|known| &mut known.arguments).zip(passed) {
        *argument = if let Passed::Always(constant) = passed { Some(constant) } else { None };
    }
}

/// Declares what is known of the functions that are called before they are finished, and so have no summary then.
pub fn infer_around_cycles(module: &mut Module, usages: &Usages, graph: &IdVec<Global, Vertex>) {
    if !graph.iter().any(|vertex| vertex.recursive) {
        return;
    }
    let own = |(global, usage): (Global, &Usage)| {
        (global, if is_exact(module, global) { usage.effects } else { Effects::all() })
    };
    let mut pending: Vec<(Global, Effects)> = loaded(usages).map(own).collect();
    let calls = loaded(usages)
        .flat_map(|(caller, usage)| usage.calls.iter().map(move |call| (call.callee, caller, call.lets_through)));
    let mut calls: Vec<_> = calls.filter(|(.., passed)| !passed.is_empty()).collect();
    calls.sort_unstable_by_key(|&(callee, ..)| callee);
    let mut effects = IdVec::filled(usages.len(), Effects::empty());
    while let Some((global, found)) = pending.pop() {
        if !effects[global].contains(found) {
            effects[global] |= found;
            let own = calls[calls.partition_point(|&(callee, ..)| callee < global)..].iter();
            pending
                .extend(own.take_while(|call| call.0 == global).map(|&(_, caller, passed)| (caller, found & passed)));
        }
    }
    for (global, _) in graph.entries().filter(|&(global, vertex)| vertex.recursive && !effects[global].is_all()) {
        let GlobalKind::Function(info) = &mut module.globals[global].kind else { continue };
        let mut signature: Signature = module.context.signature(info.signature).clone();
        if !effects[global].contains(Effects::UNWIND) {
            signature.attributes |= Attributes::NO_UNWIND;
        }
        if !effects[global].contains(Effects::WRITE) {
            signature.memory &= MemoryEffects::READ;
        }
        info.signature = module.context.intern_signature(&signature);
    }
}
