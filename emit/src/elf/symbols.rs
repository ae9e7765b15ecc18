//! The symbol table of an object, and its table of names.

use hardie_ir::{Error, Global, IdVec, Visibility};
use object::elf::{self, SymbolBind, SymbolInfo, SymbolOther, SymbolType};
use object::write::elf::Sym;

use super::{encoder, header_index};
use crate::contents::{Contents, Fixup, Location, Referent};
use crate::plan::{Group, Plan};
use crate::section::SectionId;
use crate::symbol::{self, Origin};

/// The names of symbols and sections.
pub struct Names(Vec<u8>);

/// Where `.L` is. Symbols that only relocations need have this name, which linkers leave out of their output.
const TEMPORARY_NAME: u32 = 1;

impl Default for Names {
    fn default() -> Self {
        Names(b"\0.L\0".to_vec())
    }
}

impl Names {
    pub fn add(&mut self, name: &[u8]) -> Result<u32, Error> {
        self.add_joined(b"", name)
    }

    pub fn add_joined(&mut self, prefix: &[u8], name: &[u8]) -> Result<u32, Error> {
        symbol::check_name(name)?;
        let offset = self.0.len() as u32;
        self.0.extend_from_slice(prefix);
        self.0.extend_from_slice(name);
        self.0.push(0);
        Ok(offset)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// In the tables of indices: no symbol is needed.
const UNUSED: u32 = 0;
/// In the tables of indices: a symbol is needed, and not made yet.
const WANTED: u32 = u32::MAX;

pub struct Symbols<'a> {
    contents: &'a Contents<'a>,
    group_count: usize,
    /// From index 1 on.
    entries: Vec<Sym>,
    pub local_count: u32,
    /// The symbol that names each group.
    pub signatures: Vec<u32>,
    globals: IdVec<Global, u32>,
    sections: IdVec<SectionId, u32>,
    literals: Vec<u32>,
    pointers: Vec<u32>,
}

impl<'a> Symbols<'a> {
    /// The symbols of the named definitions, and of whatever `fixups` refer to.
    pub fn new(
        contents: &'a Contents<'a>,
        groups: &[(Group, Vec<SectionId>)],
        fixups: &[Fixup],
        names: &mut Names,
    ) -> Result<Symbols<'a>, Error> {
        let plan = &contents.plan;
        let is_named = |(global, &home)| home != SectionId::NONE && symbol::is_listed(&plan.module.globals[global]);
        let mut symbols = Symbols {
            contents,
            group_count: groups.len(),
            entries: Vec::with_capacity(plan.homes.len() + plan.sections.len()),
            local_count: 0,
            signatures: Vec::new(),
            globals: plan.homes.entries().map(|entry| if is_named(entry) { WANTED } else { UNUSED }).collect(),
            sections: IdVec::filled(plan.sections.len(), UNUSED),
            literals: vec![UNUSED; contents.literals.len()],
            pointers: vec![WANTED; contents.pointers.len()],
        };
        plan.commons.iter().for_each(|&global| symbols.globals[global] = WANTED);
        for fixup in fixups {
            match fixup.referent {
                Referent::Global(global) => symbols.globals[global] = WANTED,
                Referent::Section(section) => symbols.sections[section] = WANTED,
                Referent::Literal(index) => symbols.literals[index as usize] = WANTED,
                Referent::Pointer(_) => {}
            }
        }
        symbols.add_places(names)?;
        let namesakes = symbols.add_group_names(groups, names)?;
        symbols.add_named(true, names)?;
        symbols.local_count = symbols.entries.len() as u32 + 1;
        symbols.add_named(false, names)?;
        symbols.signatures = namesakes.iter().map(|name| name.map_or_else(|own| own, |of| symbols.index(of))).collect();
        Ok(symbols)
    }

    #[inline]
    pub fn index(&self, referent: Referent) -> u32 {
        match referent {
            Referent::Global(global) => self.globals[global],
            Referent::Section(section) => self.sections[section],
            Referent::Literal(index) => self.literals[index as usize],
            Referent::Pointer(index) => self.pointers[index as usize],
        }
    }

    pub fn has_indirect(&self) -> bool {
        self.contents.plan.aliases.iter().any(|(_, origin)| origin.indirect)
    }

    /// Appends the table to `out`. Returns the section index of each symbol, if any is too large for the table.
    pub fn write(&self, out: &mut Vec<u8>) -> Vec<u32> {
        let mut large_indices = Vec::new();
        encoder().null_symbol(out);
        for (index, entry) in self.entries.iter().enumerate() {
            if let Some(section) = encoder().symbol(out, entry) {
                large_indices.resize(self.entries.len() + 1, 0);
                large_indices[index + 1] = section;
            }
        }
        large_indices
    }

    fn add(&mut self, entry: Sym) -> u32 {
        self.entries.push(entry);
        self.entries.len() as u32
    }

    fn defined(&self, name: u32, binding: SymbolBind, ty: SymbolType, location: Location) -> Sym {
        let section = Some(header_index(self.group_count, location.section));
        Sym { section, st_value: location.offset, ..undefined(name, binding, ty) }
    }

    /// Adds the symbols of the source file, of sections and of literals.
    fn add_places(&mut self, names: &mut Names) -> Result<(), Error> {
        let file = &self.contents.plan.module.name;
        if !file.is_empty() {
            self.add(Sym { st_shndx: elf::SHN_ABS, ..undefined(names.add(file)?, elf::STB_LOCAL, elf::STT_FILE) });
        }
        for section in self.sections.ids() {
            if self.sections[section] == WANTED {
                let start = Location { section, offset: 0 };
                self.sections[section] = self.add(self.defined(0, elf::STB_LOCAL, elf::STT_SECTION, start));
            }
        }
        for (index, &location) in self.contents.literals.iter().enumerate() {
            if self.literals[index] == WANTED {
                self.literals[index] =
                    self.add(self.defined(TEMPORARY_NAME, elf::STB_LOCAL, elf::STT_NOTYPE, location));
            }
        }
        Ok(())
    }

    /// For each group, the member that has its name, or else the index of a new symbol that does.
    fn add_group_names(
        &mut self,
        groups: &[(Group, Vec<SectionId>)],
        names: &mut Names,
    ) -> Result<Vec<Result<Referent, u32>>, Error> {
        let module = self.contents.plan.module;
        let mut namesakes = IdVec::filled(module.comdats.len(), None);
        if !groups.is_empty() {
            for (global, data) in module.globals.entries().filter(|&(global, _)| self.globals[global] == WANTED) {
                let comdat =
                    data.comdat.filter(|&comdat| symbol::is_listed(data) && module.comdats[comdat] == data.name);
                comdat.into_iter().for_each(|comdat| namesakes[comdat] = Some(Referent::Global(global)));
            }
        }
        let name_of = |(index, &(group, _)): (usize, &(Group, _))| {
            let namesake = match group {
                Group::Comdat(comdat) => namesakes[comdat],
                Group::Pointer(global) => Some(self.contents.pointer(global)),
            };
            if let Some(member) = namesake {
                return Ok(Ok(member));
            }
            let entry = undefined(names.add(&group.name(module))?, elf::STB_LOCAL, elf::STT_NOTYPE);
            Ok(Err(self.add(Sym { section: Some(index as u32 + 1), ..entry })))
        };
        groups.iter().enumerate().map(name_of).collect()
    }

    /// Adds the symbols of globals and of the pointers to them: the `local` ones, or the others.
    fn add_named(&mut self, local: bool, names: &mut Names) -> Result<(), Error> {
        let module = self.contents.plan.module;
        let is_due = |global| (symbol::binding(&module.globals[global]) == elf::STB_LOCAL) == local;
        for global in module.globals.ids() {
            if self.globals[global] == WANTED && is_due(global) {
                let entry = self.global_entry(global, names)?;
                self.globals[global] = self.add(entry);
            }
        }
        for (index, &(global, location)) in self.contents.pointers.iter().enumerate() {
            if is_due(global) {
                let name = names.add(&symbol::pointer_name(module, global))?;
                let (binding, visibility) =
                    if local { (elf::STB_LOCAL, Visibility::Default) } else { (elf::STB_WEAK, Visibility::Hidden) };
                let entry = self.defined(name, binding, elf::STT_OBJECT, location);
                self.pointers[index] = self.add(Sym { st_size: 8, st_other: other(visibility), ..entry });
            }
        }
        Ok(())
    }

    fn global_entry(&self, global: Global, names: &mut Names) -> Result<Sym, Error> {
        let contents = self.contents;
        let module = contents.plan.module;
        let data = &module.globals[global];
        let name = if symbol::is_listed(data) { names.add(&data.name)? } else { TEMPORARY_NAME };
        let binding = symbol::binding(data);
        let entry = if contents.plan.homes[global] != SectionId::NONE {
            let origin = Origin::of(module, global)?;
            let inherited = || (origin.symbol_type(module), origin.symbol_size(contents.sizes[origin.base]));
            let (ty, st_size) = contents.plan.described.get(&global).copied().unwrap_or_else(inherited);
            Sym { st_size, ..self.defined(name, binding, ty, contents.locations[global]) }
        } else if let Some(variable) = data.variable().filter(|_| symbol::is_common(data)) {
            let entry = undefined(name, binding, elf::STT_OBJECT);
            Sym {
                st_shndx: elf::SHN_COMMON,
                st_value: data.align.bytes(),
                st_size: Plan::room(data, variable),
                ..entry
            }
        } else {
            undefined(name, binding, if data.tls.is_some() { elf::STT_TLS } else { elf::STT_NOTYPE })
        };
        Ok(Sym { st_other: other(data.visibility), ..entry })
    }
}

fn undefined(name: u32, binding: SymbolBind, ty: SymbolType) -> Sym {
    Sym {
        section: None,
        st_name: name,
        st_info: SymbolInfo::new(binding, ty),
        st_other: other(Visibility::Default),
        st_shndx: elf::SHN_UNDEF,
        st_value: 0,
        st_size: 0,
    }
}

fn other(visibility: Visibility) -> SymbolOther {
    SymbolOther(0).with_visibility(match visibility {
        Visibility::Default => elf::STV_DEFAULT,
        Visibility::Hidden => elf::STV_HIDDEN,
        Visibility::Protected => elf::STV_PROTECTED,
    })
}
