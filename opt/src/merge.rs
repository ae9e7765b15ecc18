//! Makes a function an alias of an equal one, where nothing depends on their addresses.
//!
//! Generic code yields many equal bodies. Two are equal if they are the same after compaction, and name globals that are
//! the same or have been merged. Which of them survive inlining is known only at the end, so both are compiled, and the
//! later one is then dropped.

use std::hash::{Hash, Hasher};

use hardie_ir::{Function, Global, GlobalKind, IdVec, Linkage, Module, Opcode, UnnamedAddress};
use hashbrown::HashMap;

use crate::unit::Unit;

/// Larger functions are rarely equal, and their fingerprints would take memory.
const MAX_VALUES: usize = 1024;

/// Only notes that the function may be merged.
pub fn run(_: &mut Function, unit: &mut Unit) -> bool {
    let data = &unit.module.globals[unit.global];
    let is_anonymous = match data.unnamed_address {
        UnnamedAddress::Everywhere => true,
        UnnamedAddress::Local => data.linkage.is_local(),
        UnnamedAddress::No => unit.uses(unit.global).is_empty(),
    };
    unit.may_merge = is_anonymous
        && (data.linkage.is_local() || data.linkage == Linkage::External)
        && !(data.used || data.comdat.is_some() || data.section.is_some() || unit.module.is_opaque(unit.global))
        && unit.module.types.of(unit.global).is_empty()
        && !unit.module.hardening.tracks_branches
        && data.function().is_some_and(|info| info.labels.is_empty());
    false
}

/// All that decides what a function does.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    bytes: Vec<u8>,
    globals: Vec<Global>,
}

/// Records what it is fed, so that equal fingerprints are a proof.
impl Hasher for Fingerprint {
    fn write(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn write_isize(&mut self, discriminant: isize) {
        self.write_u16(discriminant as u16);
    }

    fn finish(&self) -> u64 {
        unreachable!("a fingerprint is compared whole")
    }
}

impl Fingerprint {
    pub fn new(function: &Function, unit: &Unit) -> Option<Self> {
        let data = &unit.module.globals[unit.global];
        let info = data.function().filter(|_| function.value_count() <= MAX_VALUES)?;
        let mut this = Self { bytes: Vec::with_capacity(32 * function.value_count()), globals: Vec::new() };
        (function.signature, info.features, data.align, function.value_count(), function.params()).hash(&mut this);
        function.values().for_each(|value| this.add_value(function, value));
        for block in function.block_ids() {
            (function.stored_phis(block), function.stored_body(block), function.terminator(block)).hash(&mut this);
            function.successors(block).len().hash(&mut this);
            function.successors(block).iter().for_each(|edge| (edge.block, edge.index, edge.weight).hash(&mut this));
        }
        this.globals.extend(info.personality);
        this.bytes.shrink_to_fit();
        Some(this)
    }

    fn add_value(&mut self, function: &Function, value: hardie_ir::Value) {
        let node = function.stored(value);
        if let Some((global, offset)) = function.as_global(value) {
            self.globals.push(global);
            return (node.opcode, offset).hash(self);
        }
        (node, function.ty(value)).hash(self);
        match node.opcode {
            Opcode::WideConst => function.wide_words(value).hash(self),
            Opcode::Compound => function.elements(value).hash(self),
            Opcode::Load | Opcode::Store => (function.facts(value).alias_type, function.facts(value).range).hash(self),
            Opcode::Switch => {
                function.cases(value).len().hash(self);
                function.cases(value).iter().for_each(|case| (case.value, case.successor).hash(self));
            }
            _ if node.has_list() => function.operands(value).for_each(|operand| operand.hash(self)),
            _ => {}
        }
    }
}

/// Turns each of `functions`, which come callees first, into an alias of the first that equals it.
pub fn fold(module: &mut Module, functions: impl Iterator<Item = (Global, Fingerprint)>) {
    let mut originals: IdVec<Global, Global> = module.globals.ids().collect();
    let mut seen = HashMap::new();
    for (global, mut fingerprint) in functions {
        for named in &mut fingerprint.globals {
            *named = if *named == global { Global::NONE } else { originals[*named] };
        }
        originals[global] = *seen.entry(fingerprint).or_insert(global);
    }
    for global in module.globals.ids() {
        match &mut module.globals[global].kind {
            GlobalKind::Alias { target, .. } | GlobalKind::IFunc { resolver: target } => *target = originals[*target],
            kind if originals[global] != global => *kind = GlobalKind::Alias { target: originals[global], offset: 0 },
            _ => {}
        }
    }
}
