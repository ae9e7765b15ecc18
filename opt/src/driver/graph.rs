//! The order of functions, and their only callers.
//!
//! A function waits for those that it names and that come before it in one total order. The order breaks every cycle,
//! so a large recursive component is as parallel as the rest, and it breaks them at calls that would not be inlined.
//! Where the order allows, it also waits for the small functions that its indirect calls may turn out to reach.

use hardie_ir::{Global, IdVec, Module};

use super::is_always_inline;
use super::program::{Usages, loaded};
use crate::inline::{LIKELY_INLINED_SIZE, possible_callees};
use crate::summary::Constant;
use crate::unit::{Callers, GlobalUse};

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
    /// Whether another function names it without waiting for it.
    pub is_called_early: bool,
    /// The size of the longest chain of work that starts with it.
    pub urgency: u64,
}

/// The graph of the functions that have a usage, and their order.
pub fn build(
    module: &Module,
    usages: &Usages,
    uses: &IdVec<Global, GlobalUse>,
    callers: &IdVec<Global, Option<Callers>>,
) -> (IdVec<Global, Vertex>, Vec<Global>) {
    let mut graph = IdVec::filled(module.globals.len(), Vertex::default());
    let mut is_called = IdVec::filled(module.globals.len(), false);
    for (caller, usage) in loaded(usages) {
        for call in &usage.calls {
            let is_first = !std::mem::replace(&mut is_called[call.callee], true);
            graph[call.callee].only_caller = (is_first && uses[call.callee].is_empty()).then_some(caller);
        }
    }
    // The walks below ask this of every edge, and the usages are too large to stay in the cache.
    let sizes: IdVec<Global, Option<u32>> = usages.iter().map(|usage| Some(usage.as_ref()?.size)).collect();
    let size = |global: Global| sizes[global].unwrap_or(0);
    let is_small = |global: Global| sizes[global].is_some_and(|size| size <= LIKELY_INLINED_SIZE);
    let named = |global: Global| references(usages, global).filter(|&other| sizes[other].is_some());
    let possible = |global: Global| {
        let arguments = callers[global].iter().flat_map(|known| known.arguments.iter().flatten());
        let tables = references(usages, global).filter(|&other| sizes[other].is_none());
        let addresses = tables.chain(arguments.filter_map(Constant::global));
        addresses.flat_map(|address| possible_callees(module, address)).filter(|&other| is_small(other))
    };
    let mut order: Vec<Global> = loaded(usages).map(|(global, _)| global).collect();
    order = postorder(usages, order, |global| named(global).chain(possible(global)));
    order = postorder(usages, order, named);
    let is_wanted = |&callee: &Global| is_small(callee) || graph[callee].only_caller.is_some();
    order = postorder(usages, order, |global| named(global).filter(is_wanted));
    let insists: IdVec<Global, bool> = module.globals.ids().map(|global| is_always_inline(module, global)).collect();
    order = postorder(usages, order, |global| named(global).filter(|&callee| insists[callee]));
    let mut is_later = IdVec::filled(module.globals.len(), false);
    for &global in order.iter().rev() {
        is_later[global] = true;
        let longest = graph[global].after.iter().map(|&caller| graph[caller].urgency).max();
        graph[global].urgency = u64::from(size(global)) + longest.unwrap_or(0);
        for callee in named(global).filter(|&callee| is_later[callee]) {
            (graph[global].recursive, graph[callee].recursive) = (true, true);
            graph[callee].is_called_early |= callee != global;
        }
        let mut before: Vec<Global> =
            named(global).chain(possible(global)).filter(|&callee| !is_later[callee]).collect();
        before.sort_unstable();
        before.dedup();
        before.iter().for_each(|&callee| graph[callee].after.push(global));
        graph[global].before = before;
    }
    (graph, order)
}

fn references(usages: &Usages, global: Global) -> impl Iterator<Item = Global> {
    usages[global].iter().flat_map(|usage| &usage.references).copied()
}

/// `starts`, reordered so that each function follows its `preferred` callees, except around a cycle of them.
fn postorder<I: Iterator<Item = Global>>(
    usages: &Usages,
    starts: Vec<Global>,
    preferred: impl Fn(Global) -> I,
) -> Vec<Global> {
    let mut seen = IdVec::filled(usages.len(), false);
    let (mut order, mut path) = (Vec::with_capacity(starts.len()), Vec::new());
    for start in starts {
        if !std::mem::replace(&mut seen[start], true) {
            path.push((start, preferred(start)));
        }
        while let Some((global, remaining)) = path.last_mut() {
            if let Some(callee) = remaining.find(|&callee| !seen[callee]) {
                seen[callee] = true;
                path.push((callee, preferred(callee)));
            } else {
                order.push(*global);
                path.pop();
            }
        }
    }
    order
}
