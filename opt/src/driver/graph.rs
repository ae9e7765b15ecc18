//! Whole-module facts: the order of functions, their only callers, and the variables that are never written.
//!
//! A function waits for those that it names and that come before it in one total order. The order breaks every cycle,
//! so a large recursive component is as parallel as the rest, and it breaks them at calls that would not be inlined.

use hardie_ir::{Function, Global, GlobalKind, IdVec, Module, Opcode};

use super::is_always_inline;
use super::reach::{add_static_references, body_references, roots};
use crate::analysis::touches::{Touch, Touches};
use crate::inline::{self, LIKELY_INLINED_SIZE};
use crate::unit::Unit;

/// A zero-filled variable above this size stays writable, and so out of the file.
const MAX_CONSTANT_ZEROS: u64 = 256;

/// What one cleaned body does with other globals.
#[derive(Default)]
pub struct Usage {
    pub size: u32,
    /// Sorted, each once.
    pub references: Vec<Global>,
    /// The callee of each direct call.
    calls: Vec<Global>,
    /// The globals that it writes or lets escape.
    exposed: Vec<Global>,
}

impl Usage {
    pub fn new(function: &Function, unit: &Unit) -> Self {
        let mut usage = Self { size: inline::size(function), references: body_references(function), ..Self::default() };
        usage.references.sort_unstable();
        usage.references.dedup();
        let touches = Touches::new(function, unit);
        for value in function.values() {
            match function.opcode(value) {
                Opcode::Call | Opcode::Invoke => usage.calls.extend(function.direct_callee(value)),
                Opcode::Global if touches.of(value).intersects(Touch::WRITE | Touch::ESCAPE) => {
                    usage.exposed.push(function.stored(value).global());
                }
                _ => {}
            }
        }
        usage
    }
}

/// A function's place in the graph.
#[derive(Clone, Default)]
pub struct Vertex {
    /// What it waits for, sorted.
    pub before: Vec<Global>,
    /// What waits for it.
    pub after: Vec<Global>,
    /// Set if it is local, its address is not taken, and this function has the only call of it.
    pub only_caller: Option<Global>,
    pub recursive: bool,
    /// The size of the longest chain of work that starts with it.
    pub urgency: u64,
}

/// Builds the graph of the functions that have a usage, and marks the variables that are never written as constant.
pub fn analyze(module: &mut Module, usages: &IdVec<Global, Option<Usage>>) -> IdVec<Global, Vertex> {
    let exposed = exposed_globals(module, usages);
    mark_constants(module, &exposed);
    let mut graph = IdVec::filled(module.globals.len(), Vertex::default());
    let mut is_called = IdVec::filled(module.globals.len(), false);
    let loaded = || usages.entries().filter_map(|(global, usage)| Some((global, usage.as_ref()?)));
    for (caller, usage) in loaded() {
        for &callee in &usage.calls {
            let is_first = !std::mem::replace(&mut is_called[callee], true);
            graph[callee].only_caller = (is_first && !exposed[callee]).then_some(caller);
        }
    }
    let size = |global: Global| usages[global].as_ref().map_or(0, |usage| usage.size);
    let mut order = postorder(usages, loaded().map(|(global, _)| global).collect(), |_| true);
    order =
        postorder(usages, order, |callee| size(callee) <= LIKELY_INLINED_SIZE || graph[callee].only_caller.is_some());
    order = postorder(usages, order, |callee| is_always_inline(module, callee));
    let mut is_later = IdVec::filled(module.globals.len(), false);
    for &global in order.iter().rev() {
        is_later[global] = true;
        let longest = graph[global].after.iter().map(|&caller| graph[caller].urgency).max();
        graph[global].urgency = u64::from(size(global)) + longest.unwrap_or(0);
        for callee in callees(usages, global) {
            if is_later[callee] {
                (graph[global].recursive, graph[callee].recursive) = (true, true);
            } else {
                graph[global].before.push(callee);
                graph[callee].after.push(global);
            }
        }
    }
    graph
}

/// The loaded functions that `global` names.
fn callees(usages: &IdVec<Global, Option<Usage>>, global: Global) -> impl Iterator<Item = Global> {
    usages[global].iter().flat_map(|usage| &usage.references).copied().filter(|&other| usages[other].is_some())
}

/// `starts`, reordered so that each function follows its `preferred` callees, except around a cycle of them.
fn postorder(
    usages: &IdVec<Global, Option<Usage>>,
    starts: Vec<Global>,
    preferred: impl Fn(Global) -> bool,
) -> Vec<Global> {
    let mut seen = IdVec::filled(usages.len(), false);
    let (mut order, mut path) = (Vec::with_capacity(starts.len()), Vec::new());
    for start in starts {
        if !std::mem::replace(&mut seen[start], true) {
            path.push((start, callees(usages, start)));
        }
        while let Some((global, remaining)) = path.last_mut() {
            if let Some(callee) = remaining.find(|&callee| !seen[callee] && preferred(callee)) {
                seen[callee] = true;
                path.push((callee, callees(usages, callee)));
            } else {
                order.push(*global);
                path.pop();
            }
        }
    }
    order
}

/// The globals that may be reached or changed in ways that the loaded bodies do not show.
fn exposed_globals(module: &Module, usages: &IdVec<Global, Option<Usage>>) -> IdVec<Global, bool> {
    let mut exposed: IdVec<Global, bool> = module.globals.iter().map(|data| !data.linkage.is_local()).collect();
    let mut named = roots(module);
    module.globals.iter().for_each(|data| add_static_references(data, &mut named));
    for &global in named.iter().chain(usages.iter().flatten().flat_map(|usage| &usage.exposed)) {
        exposed[global] = true;
    }
    exposed
}

fn mark_constants(module: &mut Module, exposed: &[bool]) {
    for (data, &is_exposed) in module.globals.iter_mut().zip(exposed) {
        if let GlobalKind::Variable(variable) = &mut data.kind
            && let Some(initializer) = &variable.initializer
            && !(is_exposed || variable.externally_initialized || data.section.is_some() || data.tls.is_some())
        {
            variable.constant |= variable.size <= initializer.bytes.len() as u64 + MAX_CONSTANT_ZEROS;
        }
    }
}
