//! Which globals the exported ones lead to. Threads mark concurrently; the final set does not depend on their order.

use std::sync::atomic::{AtomicBool, Ordering};

use hardie_ir::{Comdat, Function, Global, GlobalData, GlobalKind, IdVec, Linkage, Module, Opcode};

pub struct Reach<'a> {
    module: &'a Module,
    reached: IdVec<Global, AtomicBool>,
    groups: IdVec<Comdat, (AtomicBool, Vec<Global>)>,
    /// Whether to look into `available_externally` definitions, which are never emitted but may be copied from.
    follows_available: bool,
}

impl<'a> Reach<'a> {
    pub fn new(module: &'a Module, follows_available: bool) -> Self {
        let mut groups: IdVec<Comdat, (AtomicBool, Vec<_>)> =
            module.comdats.ids().map(|_| Default::default()).collect();
        for (global, data) in module.globals.entries() {
            if let Some(comdat) = data.comdat {
                groups[comdat].1.push(global);
            }
        }
        Self { module, reached: module.globals.ids().map(|_| false.into()).collect(), groups, follows_available }
    }

    /// Marks `pending` and all that it leads to outside bodies. Calls `found` once for each function with a body.
    pub fn mark(&self, mut pending: Vec<Global>, found: impl Fn(Global)) {
        let is_first = |flag: &AtomicBool| !flag.load(Ordering::Relaxed) && !flag.swap(true, Ordering::Relaxed);
        while let Some(global) = pending.pop() {
            let data = &self.module.globals[global];
            if !is_first(&self.reached[global])
                || (data.linkage == Linkage::AvailableExternally && !self.follows_available)
            {
                continue;
            }
            if let Some((_, members)) =
                data.comdat.map(|comdat| &self.groups[comdat]).filter(|group| is_first(&group.0))
            {
                pending.extend(members);
            }
            add_static_references(data, &mut pending);
            if data.function().is_some_and(|function| function.defined) {
                found(global);
            }
        }
    }

    pub fn into_set(self) -> IdVec<Global, bool> {
        self.reached.into_iter().map(AtomicBool::into_inner).collect()
    }
}

/// What code outside the module can refer to.
pub fn roots(module: &Module) -> Vec<Global> {
    let is_root = |data: &GlobalData| data.used || (data.is_defined() && !data.linkage.is_discardable());
    let structors = module.constructors.iter().chain(&module.destructors);
    let exported = module.globals.entries().filter(|(_, data)| is_root(data)).map(|(global, _)| global);
    exported.chain(structors.flat_map(|structor| structor.key.into_iter().chain([structor.function]))).collect()
}

/// What a global refers to, apart from its body.
pub fn add_static_references(data: &GlobalData, references: &mut Vec<Global>) {
    match &data.kind {
        GlobalKind::Function(function) => references.extend(function.labels.iter().chain(&function.personality)),
        GlobalKind::Variable(variable) => {
            for relocation in variable.initializer.iter().flat_map(|initializer| &initializer.relocations) {
                references.extend(relocation.minus.into_iter().chain([relocation.target]));
            }
        }
        GlobalKind::Alias { target: other, .. }
        | GlobalKind::IFunc { resolver: other }
        | GlobalKind::Label { function: other } => references.push(*other),
    }
}

/// The globals that a body names, some of them more than once.
pub fn body_references(function: &Function) -> Vec<Global> {
    let mut references = Vec::new();
    let mut elements = Vec::new();
    for value in function.values_with([Opcode::Global, Opcode::Compound]) {
        if function.use_count(value) > 0 {
            elements.push(value);
            while let Some(element) = elements.pop() {
                references.extend(function.as_global(element).map(|(global, _)| global));
                elements.extend(function.elements(element));
            }
        }
    }
    references
}
