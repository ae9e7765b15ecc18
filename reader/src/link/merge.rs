//! Builds the one module from the symbols and data of its parts.

use bstr::{BString, ByteSlice};
use hardie_ir::{
    Comdat, Error, FunctionInfo, Global, GlobalData, GlobalKind, Hardening, IdVec, Linkage, Module, Signature,
    Structor, Type, TypeMember, Variable, Visibility,
};
use hashbrown::{HashMap, HashSet};

use super::resolve::{Resolution, reconcile, resolve};
use super::{Origin, Part};
use crate::Result;
use crate::translate::assembly::set_module_assembly;

/// Returns the module, and where each of its globals came from.
pub fn merge(parts: &mut [Part]) -> Result<(Module, IdVec<Global, Origin>)> {
    let Resolution { origins, symbols, dropped } = resolve(parts)?;
    parts.iter_mut().zip(symbols).for_each(|(part, symbols)| part.symbols = symbols);
    let first = &parts[0].module;
    let module = Module {
        name: first.name.clone(),
        target: first.target.clone(),
        context: first.context.clone(),
        hardening: first.hardening,
        ..Module::default()
    };
    let mut merger = Merger { parts, dropped, module, origins, comdats: HashMap::new(), copies: HashMap::new() };
    // Private copies join the list on the way.
    while let Some(&origin) = merger.origins.get(merger.module.globals.len()) {
        let data = merger.import(origin);
        merger.module.globals.push(data);
    }
    (0..merger.parts.len()).try_for_each(|part| merger.absorb(part).map_err(|error| error.in_input(part)))?;
    merger.join_types();
    merger.rename_locals();
    merger.join_assembly()?;
    Ok((merger.module, merger.origins))
}

struct Merger<'m, 'a> {
    parts: &'m mut [Part<'a>],
    dropped: Vec<IdVec<Global, bool>>,
    module: Module,
    origins: IdVec<Global, Origin>,
    comdats: HashMap<BString, Comdat>,
    /// The nameless copies of definitions that lost their symbols.
    copies: HashMap<(usize, Global), Global>,
}

impl Merger<'_, '_> {
    /// Whether `origin` gives its symbol a definition or a declaration.
    fn is_chosen(&self, origin: Origin) -> bool {
        let part = &self.parts[origin.part];
        self.origins[part.symbols[origin.global]] == origin
            && (!self.dropped[origin.part][origin.global] || part.module.globals[origin.global].linkage.is_local())
    }

    /// The very definition `global` of `part`, for an alias or a label that lies in it, whoever got its symbol.
    fn definition(&mut self, part: usize, global: Global) -> Global {
        let origin = Origin { part, global };
        if self.is_chosen(origin) {
            return self.parts[part].symbols[global];
        }
        *self.copies.entry((part, global)).or_insert_with(|| self.origins.add(origin))
    }

    /// The next global of the whole.
    fn import(&mut self, origin: Origin) -> GlobalData {
        let is_copy = self.parts[origin.part].symbols[origin.global].0 as usize != self.module.globals.len();
        let is_dropped = self.dropped[origin.part][origin.global];
        if !is_copy && !self.is_chosen(origin) {
            return self.declaration(origin);
        }
        let source = &mut self.parts[origin.part].module;
        let mut data = take_contents(&mut source.globals[origin.global]);
        if is_copy {
            (data.name, data.linkage, data.visibility) = (BString::default(), Linkage::Private, Visibility::Default);
        }
        if is_copy || is_dropped {
            (data.comdat, data.used, data.retained) = (None, false, false);
        }
        data.comdat = data.comdat.map(|comdat| {
            let name = &source.comdats[comdat];
            *self.comdats.entry_ref(name).or_insert_with(|| self.module.comdats.add(name.clone()))
        });
        self.renumber(origin.part, &mut data.kind);
        data
    }

    /// What is left of a symbol that only the losing copy of a comdat defines.
    fn declaration(&self, origin: Origin) -> GlobalData {
        let data = &self.parts[origin.part].module.globals[origin.global];
        let signature = || self.module.context.intern_signature(&Signature::new(Type::VOID, &[]));
        let kind = match &data.kind {
            GlobalKind::Function(info) => GlobalKind::Function(FunctionInfo::new(info.signature, false)),
            GlobalKind::IFunc { .. } => GlobalKind::Function(FunctionInfo::new(signature(), false)),
            _ => GlobalKind::Variable(Variable::default()),
        };
        GlobalData { visibility: data.visibility, tls: data.tls, ..GlobalData::new(data.name.clone(), kind) }
    }

    fn renumber(&mut self, part: usize, kind: &mut GlobalKind) {
        let symbols = &self.parts[part].symbols;
        let renumber = |global: &mut Global| *global = symbols[*global];
        match kind {
            GlobalKind::Function(info) => info.labels.iter_mut().chain(&mut info.personality).for_each(renumber),
            GlobalKind::Variable(variable) => {
                for relocation in variable.initializer.iter_mut().flat_map(|contents| &mut contents.relocations) {
                    relocation.minus.iter_mut().chain([&mut relocation.target]).for_each(renumber);
                }
            }
            GlobalKind::Alias { target: base, .. }
            | GlobalKind::IFunc { resolver: base }
            | GlobalKind::Label { function: base } => *base = self.definition(part, *base),
        }
    }

    /// Takes in all that an input has beside its chosen globals.
    fn absorb(&mut self, part: usize) -> Result<()> {
        let Part { module: source, symbols, .. } = &self.parts[part];
        for (global, data) in source.globals.entries() {
            if self.origins[symbols[global]] != (Origin { part, global }) {
                reconcile(&mut self.module.globals[symbols[global]], data);
            }
        }
        let described = source.debug.variables.iter().filter(|&&(global, _)| self.is_chosen(Origin { part, global }));
        let described: Vec<_> = described.map(|&(global, node)| (symbols[global], node)).collect();
        self.module.debug.variables.extend(described);
        self.module.debug.units.extend(&source.debug.units);
        self.module.debug.version = self.module.debug.version.max(source.debug.version);
        // An entry goes with the definition of its key, so that an inline variable is initialized once.
        let is_kept = |global| {
            !source.globals[global].is_defined()
                || (self.is_chosen(Origin { part, global }) && !self.dropped[part][global])
        };
        let kept = |list: &[Structor]| -> Vec<Structor> {
            let renumbered = |entry: &Structor| Structor {
                function: symbols[entry.function],
                key: entry.key.map(|key| symbols[key]),
                ..*entry
            };
            list.iter().filter(|entry| entry.key.is_none_or(is_kept)).map(renumbered).collect()
        };
        let (constructors, destructors) = (kept(&source.constructors), kept(&source.destructors));
        self.module.constructors.extend(constructors);
        self.module.destructors.extend(destructors);
        merge_flags(&mut self.module, source)
    }

    /// A definition has its own types. A declaration has those that any input gives it.
    fn join_types(&mut self) {
        let mut members = Vec::new();
        for (global, origin) in self.origins.entries() {
            let own = self.parts[origin.part].module.types.of(origin.global);
            members.extend(own.iter().map(|member| TypeMember { global, ..*member }));
        }
        for Part { module, symbols, .. } in self.parts.iter() {
            let all =
                module.types.members().iter().map(|member| TypeMember { global: symbols[member.global], ..*member });
            members.extend(all.filter(|member| !self.module.globals[member.global].is_defined()));
        }
        self.module.types.extend(members);
    }

    /// Gives each local symbol a name that no other has. Those that unseen code refers to choose first.
    fn rename_locals(&mut self) {
        let globals = &mut self.module.globals;
        let is_local = |global: &Global| globals[*global].linkage.is_local();
        let (mut locals, others): (Vec<_>, Vec<_>) = globals.ids().partition(is_local);
        locals.retain(|&local| !globals[local].name.is_empty());
        locals.sort_by_key(|&local| (!globals[local].used, globals[local].linkage == Linkage::Private));
        let mut taken: HashSet<&[u8]> = others.iter().map(|&global| globals[global].name.as_bytes()).collect();
        locals.retain(|&local| !taken.insert(&globals[local].name));
        let mut suffixes = 1u64..;
        let mut unused_name = |local: Global| loop {
            let suffix = format!(".{}", suffixes.next().unwrap_or_default());
            let name = BString::from([globals[local].name.as_bytes(), suffix.as_bytes()].concat());
            if !taken.contains(name.as_bytes()) {
                break name;
            }
        };
        let renamed: Vec<_> = locals.into_iter().map(|local| (local, unused_name(local))).collect();
        drop(taken);
        for (local, name) in renamed {
            let lost = std::mem::replace(&mut globals[local].name, name);
            if globals[local].linkage != Linkage::Private {
                self.parts[self.origins[local].part].lost_names.insert(lost);
            }
        }
    }

    fn join_assembly(&mut self) -> Result<()> {
        let mut text = String::new();
        for (index, part) in self.parts.iter().enumerate().filter(|(_, part)| !part.module.assembly.is_empty()) {
            part.check_assembly(&part.module.assembly).map_err(|error| error.in_input(index))?;
            // Each input was written for an assembler in its first state.
            let reset = if text.is_empty() { "" } else { ".att_syntax\n.text\n" };
            text.extend([reset, part.module.assembly.trim_end(), "\n"]);
        }
        set_module_assembly(&mut self.module, text.as_bytes());
        Ok(())
    }
}

/// A copy of `data` that has its initializer, which is left empty.
fn take_contents(data: &mut GlobalData) -> GlobalData {
    let contents = match &mut data.kind {
        GlobalKind::Variable(variable) => variable.initializer.as_mut().map(std::mem::take),
        _ => None,
    };
    let mut copy = data.clone();
    if let GlobalKind::Variable(variable) = &mut copy.kind {
        variable.initializer = contents;
    }
    copy
}

/// The whole is marked as protected only if every part is. Any other flag holds if some part sets it.
fn merge_flags(whole: &mut Module, part: &Module) -> Result<()> {
    whole.target.executable |= part.target.executable;
    whole.semantic_interposition |= part.semantic_interposition;
    whole.types.cross_dso |= part.types.cross_dso;
    whole.types.symbols_stay |= part.types.symbols_stay;
    whole.runtime_calls_use_got |= part.runtime_calls_use_got;
    let Hardening { tracks_branches, shadow_stack, global_guard, guard_offset } = part.hardening;
    let hardening = &mut whole.hardening;
    hardening.tracks_branches &= tracks_branches;
    hardening.shadow_stack &= shadow_stack;
    hardening.global_guard |= global_guard;
    if guard_offset.is_some_and(|offset| *hardening.guard_offset.get_or_insert(offset) != offset) {
        return Err(Error::new("the module flag `stack-protector-guard-offset` differs from an earlier input's"));
    }
    Ok(())
}
