//! Shrinks a module while it still fails, and finds the pass to blame.
//!
//! Each kind of edit is tried on large groups of places first, and on smaller groups only once that stops helping. So
//! the number of tests depends on the size of the result, and hardly on that of the input.

mod bisect;
mod edit;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

pub use bisect::{Blame, blame};
use hardie_ir::interpret::{Interpreter, Sample};
use hardie_ir::{
    Function, Global, GlobalData, GlobalKind, IdVec, Initializer, Module, Opcode, Value, Variable, verify,
};

use self::edit::Edit;
use crate::check::{self, Behavior, Loaded};

/// How many instructions to interpret for the sake of sample values alone.
const SAMPLE_FUEL: u64 = 1_000_000;

/// One version of the module.
#[derive(Clone)]
struct Version {
    bodies: Loaded,
    /// The globals that stay even if nothing refers to them.
    roots: Vec<Global>,
}

/// The smallest version so far.
pub struct Progress<'a> {
    /// Its text.
    pub text: &'a str,
    /// How many instructions it has.
    pub instructions: usize,
    /// How many versions have been tested.
    pub tests: usize,
}

/// A reduction.
pub struct Reducer<'a, E> {
    /// If set, every version must run without undefined behaviour and with one right result, within this many
    /// instructions. A miscompile needs this, or it would shrink to a program that has no meaning.
    pub fuel: Option<u64>,
    /// Whether a version, given as text, still fails.
    pub fails: &'a mut dyn FnMut(&str) -> Result<bool, E>,
    /// Gets each version that is kept.
    pub progress: &'a mut dyn FnMut(Progress) -> Result<(), E>,
}

struct Search<'a, E> {
    reducer: Reducer<'a, E>,
    module: Module,
    best: Version,
    /// The hashes of the texts that have been seen.
    seen: HashSet<u64>,
    hasher: RandomState,
    tests: usize,
}

impl<E> Reducer<'_, E> {
    /// Shrinks the module, and says whether it fails at all once it is printed.
    pub fn run(self, module: Module, bodies: Loaded) -> Result<bool, E> {
        let is_root = |data: &GlobalData| data.is_defined() && (!data.linkage.is_discardable() || data.used);
        let mut roots: Vec<_> = module.globals.ids().filter(|&global| is_root(&module.globals[global])).collect();
        roots.extend(module.constructors.iter().chain(&module.destructors).map(|entry| entry.function));
        let best = Version { bodies, roots };
        let mut search =
            Search { reducer: self, module, best, seen: HashSet::new(), hasher: RandomState::new(), tests: 0 };
        if !search.try_version(search.best.clone())? {
            return Ok(false);
        }
        let mut groups = 2;
        loop {
            let before = search.size(&search.best);
            let mut changed = search.drop_roots(groups)?;
            for edit in Edit::ALL {
                changed |= search.try_everywhere(edit, groups)?;
            }
            let after = search.size(&search.best);
            if !changed && groups >= after.max(search.best.roots.len()) {
                return Ok(true);
            }
            if after > before - before / 4 || !changed {
                groups = groups.saturating_mul(2);
            }
        }
    }
}

impl<E> Search<'_, E> {
    /// Which globals the roots lead to.
    fn live(&self, version: &Version) -> IdVec<Global, bool> {
        let (mut live, mut pending) = (IdVec::filled(self.module.globals.len(), false), version.roots.clone());
        while let Some(global) = pending.pop() {
            if !std::mem::replace(&mut live[global], true) {
                references(&self.module.globals[global], &mut pending);
                version.body(global).into_iter().for_each(|body| mentions(body, &mut pending));
            }
        }
        live
    }

    fn live_bodies<'a>(&self, version: &'a Version) -> impl Iterator<Item = (Global, &'a Function)> + use<'a, E> {
        let live = self.live(version);
        live.ids().filter(move |&global| live[global]).filter_map(|global| Some((global, version.body(global)?)))
    }

    fn size(&self, version: &Version) -> usize {
        self.live_bodies(version).map(|(_, body)| instructions(body).count()).sum()
    }

    /// Leaves out the labels that nothing uses any more, each of which would be printed as a block.
    fn list_labels(&mut self, live: &IdVec<Global, bool>) {
        let mut labels = IdVec::filled(live.len(), Vec::new());
        for (label, data) in self.module.globals.entries().filter(|&(label, _)| live[label]) {
            if let GlobalKind::Label { function } = data.kind {
                labels[function].push(label);
            }
        }
        for (data, labels) in self.module.globals.iter_mut().zip::<IdVec<Global, _>>(labels) {
            if let GlobalKind::Function(info) = &mut data.kind {
                info.labels = labels;
            }
        }
    }

    /// Keeps `version` if it still fails.
    fn try_version(&mut self, mut version: Version) -> Result<bool, E> {
        let live = self.live(&version);
        version.bodies.iter_mut().zip(live.iter()).filter(|(_, live)| !**live).for_each(|(body, _)| *body = None);
        if version.bodies.iter().flatten().any(|body| verify(&self.module, body).is_err()) {
            return Ok(false);
        }
        self.list_labels(&live);
        let text = check::text(&self.module, &version.bodies, |global| live[global]);
        let is_meaningless = |fuel| Behavior::of(&self.module, &version.bodies, fuel).is_err();
        if !self.seen.insert(self.hasher.hash_one(&text)) || self.reducer.fuel.is_some_and(is_meaningless) {
            return Ok(false);
        }
        self.tests += 1;
        if !(self.reducer.fails)(&text)? {
            return Ok(false);
        }
        self.best = version;
        let instructions = self.size(&self.best);
        (self.reducer.progress)(Progress { text: &text, instructions, tests: self.tests }).map(|()| true)
    }

    fn drop_roots(&mut self, groups: usize) -> Result<bool, E> {
        let is_main = |global: Global| self.reducer.fuel.is_some() && self.module.globals[global].name == "main";
        let roots: Vec<_> = self.best.roots.iter().copied().filter(|&global| !is_main(global)).collect();
        let mut changed = false;
        for group in roots.chunks(roots.len().div_ceil(groups).max(1)) {
            let (mut version, group): (_, HashSet<_>) = (self.best.clone(), group.iter().collect());
            version.roots.retain(|root| !group.contains(root));
            changed |= self.try_version(version)?;
        }
        Ok(changed)
    }

    /// Tries `edit` on each of so many groups of the places that it applies to, from the last to the first.
    fn try_everywhere(&mut self, edit: Edit, groups: usize) -> Result<bool, E> {
        let in_body = |(global, body)| edit.places(body).into_iter().map(move |value| (global, value));
        let places: Vec<(Global, Value)> = self.live_bodies(&self.best).flat_map(in_body).collect();
        let (samples, mut changed) = (self.samples(edit, &places), false);
        let work: Vec<_> = places.into_iter().zip(samples).collect();
        for group in work.rchunks(work.len().div_ceil(groups).max(1)) {
            let (mut version, known_globals) = (self.best.clone(), self.module.globals.len());
            for ((global, value), sample) in group.iter().rev() {
                if let Some(body) = &mut version.bodies[*global] {
                    edit.apply(&mut self.module, body, *value, sample.as_ref());
                }
            }
            version.bodies.iter_mut().flatten().for_each(edit::tidy);
            let kept = self.try_version(version)?;
            if !kept {
                self.module.globals.truncate(known_globals);
            }
            changed |= kept;
        }
        Ok(changed)
    }

    /// What each place held when its function last returned.
    fn samples(&self, edit: Edit, places: &[(Global, Value)]) -> Vec<Option<Sample>> {
        let interpreter =
            edit.needs_samples().then(|| Interpreter::new(&self.module, &self.best.bodies).ok()).flatten();
        let Some(mut interpreter) = interpreter else { return vec![None; places.len()] };
        (interpreter.fuel, interpreter.keeps_samples) = (self.reducer.fuel.unwrap_or(SAMPLE_FUEL), true);
        // A run that fails still leaves samples.
        _ = interpreter.run_main(&[b""]);
        places.iter().map(|&(global, value)| interpreter.sample(global, value)).collect()
    }
}

impl Version {
    fn body(&self, global: Global) -> Option<&Function> {
        self.bodies.get(global.0 as usize)?.as_ref()
    }
}

fn instructions(body: &Function) -> impl Iterator<Item = Value> {
    body.blocks().flat_map(|block| body.instructions(block))
}

/// Appends the globals that a global's declaration or contents name.
fn references(data: &GlobalData, found: &mut Vec<Global>) {
    match &data.kind {
        GlobalKind::Function(info) => found.extend(info.personality),
        GlobalKind::Variable(Variable { initializer: Some(Initializer { relocations, .. }), .. }) => {
            found.extend(relocations.iter().flat_map(|entry| [entry.target].into_iter().chain(entry.minus)));
        }
        GlobalKind::Variable(_) => {}
        GlobalKind::Alias { target: other, .. }
        | GlobalKind::IFunc { resolver: other }
        | GlobalKind::Label { function: other } => {
            found.push(*other);
        }
    }
}

/// Appends the globals that a body uses.
fn mentions(body: &Function, found: &mut Vec<Global>) {
    let mut pending: Vec<_> = instructions(body).flat_map(|value| body.operands(value)).collect();
    while let Some(value) = pending.pop() {
        if body.opcode(value) == Opcode::Compound {
            pending.extend(body.elements(value));
        }
        found.extend(body.as_global(value).map(|(global, _)| global));
    }
}
