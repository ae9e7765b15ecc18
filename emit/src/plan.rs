//! Which section holds what. Objects, assembly and images in memory are all made from this one plan.

use std::borrow::Cow;

use hardie_ir::{
    Align, Comdat, DataRelocation, Error, Global, GlobalData, GlobalKind, IdVec, Initializer, Module, Structor,
    Variable,
};
use hardie_mir::Literal;
use hashbrown::{HashMap, HashSet};
use object::elf::{self, SectionFlags};

use crate::assembler::Placement;
use crate::layout::{CODE_ALIGN, Layout, Step};
use crate::relocation::{Kind, Part};
use crate::section::{self, Class, Section, SectionId};
use crate::symbol::{self, Origin};
use crate::{Job, Options};

/// The most bytes of initialized data in a module. Code could not reach more, with its 32-bit distances.
const DATA_LIMIT: u64 = 1 << 31;
/// The most bytes of zeroed data in a module: a process's whole address space.
const ZEROED_LIMIT: u64 = 1 << 47;

/// What a function needs placed besides its instructions.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub align: Align,
    pub literals: Box<[Literal]>,
    pub has_jump_tables: bool,
    /// Set exactly if it has an exception table.
    pub personality: Option<Global>,
    /// The type descriptions in that table.
    pub caught_types: Box<[Global]>,
    /// Set if it is no function, but a piece of a section that assembly has written.
    pub placement: Option<Box<Placement>>,
}

impl Needs {
    pub(crate) fn new(job: Job, layout: &Layout) -> Needs {
        let function = job.function;
        let least = if job.prefers_small_code() { Align::ONE } else { Align::of(CODE_ALIGN.into()) };
        let has_landing_pads =
            !function.handlers.is_empty() && layout.steps().iter().any(|step| matches!(step, Step::Invoke { .. }));
        let personality = || job.info().personality.expect("a function with landing pads has a personality");
        Needs {
            align: job.module.globals[job.global].align.max(least),
            literals: function.constants.as_slice().into(),
            placement: None,
            has_jump_tables: !function.jump_tables.is_empty(),
            personality: has_landing_pads.then(personality),
            caught_types: function.caught_types.iter().flatten().copied().filter(|_| has_landing_pads).collect(),
        }
    }
}

/// Something that takes room in a section.
#[derive(Clone, Copy, Debug)]
pub enum Item {
    /// A part of the function at this index of the list that the plan was made from.
    Function(u32, Part),
    Variable(Global),
    Literal(Literal),
    /// The named word through which unwind tables reach a global.
    Pointer(Global),
    /// The address of a constructor or destructor.
    Structor(Global),
    /// The common entry of `.eh_frame` at this index. Assembly leaves that section to the assembler.
    CommonFrame(u32),
    /// All of the debug section at this index. Only objects have these in their plans.
    Debug(u8),
}

/// Sections that the linker keeps or drops together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    Comdat(Comdat),
    /// Holds just the [`Item::Pointer`] to this global, and has its name.
    Pointer(Global),
}

impl Group {
    /// Whether the linker keeps only one group of its name.
    pub fn is_deduplicated(self, module: &Module) -> bool {
        !matches!(self, Group::Comdat(comdat) if module.distinct_comdats.contains(&comdat))
    }

    pub fn name(self, module: &Module) -> Cow<'_, [u8]> {
        match self {
            Group::Comdat(comdat) => module.comdats[comdat].as_slice().into(),
            Group::Pointer(global) => symbol::pointer_name(module, global).into(),
        }
    }
}

/// How a [`DataRelocation`] is written.
pub enum DataReference {
    /// By the linker. A relative kind counts from `minus`, which is in the same section as the field.
    Linked(Kind),
    /// As a number: `target` and `minus` are in one section.
    Distance,
}

/// What tells sections apart: name, group, entry size and whether they are retained.
type Key<'a> = (Cow<'a, [u8]>, Option<Group>, u8, bool);

pub struct Plan<'a> {
    pub module: &'a Module,
    options: &'a Options,
    pub sections: IdVec<SectionId, Section<'a>>,
    /// The section of each global that is defined in the output, apart from common ones.
    pub homes: IdVec<Global, SectionId>,
    /// The variables that the linker allocates.
    pub commons: Vec<Global>,
    /// The aliases and ifuncs.
    pub aliases: Vec<(Global, Origin)>,
    /// The types and sizes of the symbols that assembly defines.
    pub described: HashMap<Global, (elf::SymbolType, u64)>,
    keys: HashMap<Key<'a>, SectionId>,
    shared: Vec<(Class, SectionId)>,
    literals: HashSet<Literal>,
    pointers: HashSet<Global>,
    data_bytes: u64,
    zeroed_bytes: u64,
}

impl<'a> Plan<'a> {
    /// Places the definitions that are `live`.
    pub fn new<'b>(
        module: &'a Module,
        live: &IdVec<Global, bool>,
        functions: impl Iterator<Item = (Global, &'b Needs)>,
        options: &'a Options,
    ) -> Result<Plan<'a>, Error> {
        if module.types.cross_dso {
            return Err(Error::unsupported("the module flag `Cross-DSO CFI` without `--instrument=cfi`"));
        }
        let mut plan = Plan {
            module,
            options,
            sections: IdVec::default(),
            homes: IdVec::filled(module.globals.len(), SectionId::NONE),
            commons: Vec::new(),
            aliases: Vec::new(),
            described: HashMap::new(),
            keys: HashMap::new(),
            shared: Vec::new(),
            literals: HashSet::new(),
            pointers: HashSet::new(),
            data_bytes: 0,
            zeroed_bytes: 0,
        };
        let is_wanted = |global: Global| {
            live.get(global.0 as usize) == Some(&true) && !symbol::is_imported(&module.globals[global])
        };
        for (index, (global, needs)) in functions.enumerate().filter(|(_, (global, _))| is_wanted(*global)) {
            plan.add_function(index as u32, global, needs)?;
        }
        for (global, data) in module.globals.entries().filter(|&(global, _)| is_wanted(global)) {
            match &data.kind {
                GlobalKind::Variable(variable @ Variable { initializer: Some(initializer), .. }) => {
                    plan.add_variable(global, variable, initializer)?;
                }
                GlobalKind::Alias { .. } | GlobalKind::IFunc { .. } => {
                    plan.aliases.push((global, Origin::of(module, global)?));
                }
                GlobalKind::Function(_) if plan.homes[global] == SectionId::NONE => return Err(plan.missing(global)),
                _ => {}
            }
        }
        for &(alias, origin) in &plan.aliases {
            plan.homes[alias] = plan.homes[origin.base].some().ok_or_else(|| plan.missing(origin.base))?;
        }
        plan.add_structors(".init_array", &module.constructors);
        plan.add_structors(".fini_array", &module.destructors);
        Ok(plan)
    }

    /// The error for a global that is needed here, and is not in the output.
    pub fn missing(&self, global: Global) -> Error {
        let name = &self.module.globals[global].name;
        Error::new(format!("`@{name}` must be defined in this object, but its definition is not emitted"))
    }

    /// Checks that references to `global` can be linked.
    #[inline]
    pub fn check_reference(&self, global: Global) -> Result<(), Error> {
        let data = &self.module.globals[global];
        let is_known = self.homes[global] != SectionId::NONE || symbol::is_imported(data) || symbol::is_common(data);
        if is_known { Ok(()) } else { Err(self.missing(global)) }
    }

    /// How to write `relocation`, which is in the initializer of `variable`.
    pub fn data_reference(&self, variable: Global, relocation: &DataRelocation) -> Result<DataReference, Error> {
        let DataRelocation { size, target, minus, .. } = *relocation;
        let globals = &self.module.globals;
        let refuse = |what: &str| Error::unsupported(format!("{what}, in `@{}`,", globals[variable].name));
        self.check_reference(target)?;
        if !matches!(size, 1 | 2 | 4 | 8) {
            return Err(refuse(&format!("an address in {size} bytes")));
        }
        if globals[target].tls.is_some() {
            return Err(refuse("the address of a thread-local variable"));
        }
        let Some(minus) = minus else { return Ok(DataReference::Linked(Kind::Absolute(size))) };
        let is_fixed = |global| {
            self.homes[global].some().is_some_and(|home| !self.sections[home].is_merged())
                && !symbol::is_indirect(self.module, global)
        };
        let is_distance = is_fixed(target) && is_fixed(minus) && self.homes[target] == self.homes[minus];
        let is_relative = is_fixed(minus) && self.homes[minus] == self.homes[variable];
        if is_distance && (!is_relative || symbol::is_bound_here(self.module, target)) {
            Ok(DataReference::Distance)
        } else if is_relative {
            let through_plt = size == 4 && globals[target].function().is_some() && !self.module.is_dso_local(target);
            Ok(DataReference::Linked(if through_plt { Kind::Call } else { Kind::Relative(size) }))
        } else {
            Err(refuse("a difference of addresses in two other sections"))
        }
    }

    /// The contents of the variable of an [`Item::Variable`].
    pub fn initializer(&self, global: Global) -> &'a Initializer {
        let variable = self.module.globals[global].variable();
        variable.and_then(|variable| variable.initializer.as_ref()).expect("only defined variables are placed")
    }

    /// The bytes that `variable` takes. An empty one takes one, to have its own address, unless its section is the user's.
    pub fn room(data: &GlobalData, variable: &Variable) -> u64 {
        variable.size.max(data.section.is_none().into())
    }

    /// The section with this name and these properties, which is made if it is new.
    pub fn section(&mut self, name: Cow<'a, [u8]>, class: Class, group: Option<Group>, retained: bool) -> SectionId {
        let entry_size = class.entry_size();
        let id = *self.keys.entry((name, group, entry_size, retained)).or_insert_with_key(|(name, ..)| {
            let (ty, mut flags) = section::implied_by(name);
            flags |= if group.is_some() { elf::SHF_GROUP } else { SectionFlags(0) };
            flags |= if retained { elf::SHF_GNU_RETAIN } else { SectionFlags(0) };
            self.sections.add(Section { name: name.clone(), ty, flags, entry_size, group, items: Vec::new() })
        });
        self.sections[id].flags |= class.flags();
        id
    }

    fn shared_section(&mut self, class: Class) -> SectionId {
        if let Some(&(_, id)) = self.shared.iter().find(|(known, _)| *known == class) {
            return id;
        }
        let id = self.section(class.name(), class, None, false);
        self.shared.push((class, id));
        id
    }

    /// The section of sort `class` for what belongs to `owner`: one named after it if it must stand `apart`.
    fn section_for(&mut self, owner: Global, class: Class, apart: bool, retained: bool) -> SectionId {
        let data = &self.module.globals[owner];
        if class.entry_size() != 0 || !(apart || retained || data.comdat.is_some()) {
            return self.shared_section(class);
        }
        let mut name = class.name().into_owned();
        // Linkers would make `.data.rel.ro` read-only.
        name.extend_from_slice(if data.name.starts_with(b"rel.ro") { b".." } else { b"." });
        symbol::push_unique_name(&mut name, self.module, owner);
        self.section(name.into(), class, data.comdat.map(Group::Comdat), retained)
    }

    fn add_definition(&mut self, global: Global, class: Class, apart: bool) -> Result<SectionId, Error> {
        let data = &self.module.globals[global];
        let id = match &data.section {
            Some(name) => self.section(name.as_slice().into(), class, data.comdat.map(Group::Comdat), data.retained),
            None => self.section_for(global, class, apart, data.retained),
        };
        self.homes[global] = id;
        if let Some(name) = &data.section {
            let section = &self.sections[id];
            let first = match section.items.first() {
                Some(&(Item::Variable(first), _)) => self.module.globals[first].tls.is_some(),
                _ => section.flags.contains(elf::SHF_TLS),
            };
            let is_zero = || data.variable().and_then(|v| v.initializer.as_ref()).is_some_and(section::is_zero);
            let conflict = |reason| Error::new(format!("`@{}` cannot go in the section `{name}`, {reason}", data.name));
            if first != data.tls.is_some() {
                return Err(conflict("which would be partly thread-local"));
            } else if section.is_zeroed() && !is_zero() {
                return Err(conflict("which holds only zeros"));
            }
        }
        Ok(id)
    }

    fn add_function(&mut self, index: u32, global: Global, needs: &Needs) -> Result<(), Error> {
        let data = &self.module.globals[global];
        let apart = self.options.function_sections;
        let home = match &needs.placement {
            Some(placement) => self.add_piece(global, placement)?,
            None => self.add_definition(global, Class::Code, apart)?,
        };
        self.sections[home].items.push((Item::Function(index, Part::Instructions), needs.align));
        for &label in data.function().into_iter().flat_map(|info| &info.labels) {
            self.homes[label] = home;
        }
        if needs.has_jump_tables {
            let id = self.section_for(global, Class::ReadOnly, apart || data.section.is_some(), false);
            self.sections[id].items.push((Item::Function(index, Part::JumpTables), Align::of(4)));
        }
        if let Some(personality) = needs.personality {
            let id = self.section_for(global, Class::Exceptions, apart, false);
            self.sections[id].items.push((Item::Function(index, Part::Exceptions), Align::ONE));
            needs.caught_types.iter().chain([&personality]).for_each(|&target| self.add_pointer(target));
        }
        for &literal in &needs.literals {
            if self.literals.insert(literal) {
                let id = self.shared_section(Class::Constants(literal.bytes));
                self.sections[id].items.push((Item::Literal(literal), Align::of(literal.bytes.into())));
            }
        }
        Ok(())
    }

    fn add_piece(&mut self, global: Global, placement: &Placement) -> Result<SectionId, Error> {
        let (data, count) = (&self.module.globals[global], self.sections.len());
        let name = data.section.as_ref().expect("a piece has a section");
        let id = self.section(name.as_slice().into(), Class::ReadOnly, data.comdat.map(Group::Comdat), data.retained);
        let section = &mut self.sections[id];
        if id.0 as usize == count {
            (section.ty, section.flags) = (placement.ty, section.flags & elf::SHF_GROUP);
        } else if section.is_zeroed() && placement.ty != section.ty {
            return Err(Error::new(format!("assembly gives the section `{name}` two types")));
        }
        section.flags |= placement.flags;
        self.homes[global] = id;
        self.described.extend(placement.symbols.iter().copied());
        Ok(id)
    }

    /// All objects share the pointer to a symbol that they share, which lets linkers merge their common unwind entries.
    fn add_pointer(&mut self, target: Global) {
        if self.pointers.insert(target) {
            let is_shared = symbol::binding(&self.module.globals[target]) != elf::STB_LOCAL;
            let name = [b".data.rel.ro.", &symbol::pointer_name(self.module, target)[..]].concat();
            let id = self.section(name.into(), Class::Relocated, is_shared.then_some(Group::Pointer(target)), false);
            self.sections[id].items.push((Item::Pointer(target), Align::of(8)));
        }
    }

    fn add_variable(&mut self, global: Global, variable: &Variable, initializer: &Initializer) -> Result<(), Error> {
        let data = &self.module.globals[global];
        let mut is_zeroed = true;
        if symbol::is_common(data) {
            self.commons.push(global);
        } else if data.section.as_ref().is_none_or(|name| name != "llvm.metadata") {
            let class = Class::of(data, variable, initializer);
            let home = self.add_definition(global, class, self.options.data_sections)?;
            let align = data.align.max(Align::of(class.entry_size().max(1).into()));
            self.sections[home].items.push((Item::Variable(global), align));
            is_zeroed = self.sections[home].is_zeroed();
        }
        let (total, limit, sort) = match is_zeroed {
            true => (&mut self.zeroed_bytes, ZEROED_LIMIT, "zeroed"),
            false => (&mut self.data_bytes, DATA_LIMIT, "initialized"),
        };
        *total = data.align.round_up(*total).saturating_add(variable.size);
        if *total > limit {
            let (name, gibibytes) = (&data.name, limit >> 30);
            return Err(Error::unsupported(format!("more than {gibibytes} GiB of {sort} data, reached at `@{name}`,")));
        }
        Ok(())
    }

    fn add_structors(&mut self, array: &'static str, structors: &[Structor]) {
        for &Structor { priority, function, key } in structors {
            if key.is_some_and(|key| self.homes[key] == SectionId::NONE) {
                continue;
            }
            let name = if priority == hardie_ir::Structor::DEFAULT_PRIORITY {
                array.into()
            } else {
                format!("{array}.{priority:05}")
            };
            let group = key.and_then(|key| self.module.globals[key].comdat).map(Group::Comdat);
            let id = self.section(name.into_bytes().into(), Class::Data, group, false);
            self.sections[id].items.push((Item::Structor(function), Align::of(8)));
        }
    }
}
