//! Gives everything in a [`Plan`] its offset, and writes the bytes of sections.
//!
//! References within a section are filled in here. The others come out as [`Fixup`]s, for a linker or a loader.

use hardie_ir::{Align, DataRelocation, Error, Global, IdVec, Module};
use hardie_mir::Literal;
use hashbrown::HashMap;
use object::elf;

use crate::encode::TRAP;
use crate::plan::{DataReference, Item, Plan};
use crate::relocation::{Kind, Part, Relocation, Target, store};
use crate::section::{Class, SectionId};
use crate::{Code, Options, debug, frame, symbol};

/// A place in the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub section: SectionId,
    pub offset: u64,
}

impl Location {
    const NONE: Location = Location { section: SectionId::NONE, offset: 0 };

    fn plus(self, bytes: i64) -> Location {
        Location { offset: self.offset.wrapping_add_signed(bytes), ..self }
    }
}

/// What a [`Fixup`] refers to.
#[derive(Clone, Copy, Debug)]
pub enum Referent {
    /// The symbol of a global.
    Global(Global),
    /// The start of a section.
    Section(SectionId),
    /// The literal at this index of [`Contents::literals`].
    Literal(u32),
    /// The word at this index of [`Contents::pointers`].
    Pointer(u32),
}

/// A field at `offset` in a section, to be filled with the address of `referent` plus `addend`.
#[derive(Clone, Copy, Debug)]
pub struct Fixup {
    pub offset: u64,
    pub kind: Kind,
    pub referent: Referent,
    pub addend: i64,
}

/// How much room a section takes.
#[derive(Clone, Copy)]
pub struct Extent {
    pub size: u64,
    pub align: Align,
}

pub struct Contents<'a> {
    pub plan: Plan<'a>,
    functions: &'a [(Global, Code)],
    pub extents: IdVec<SectionId, Extent>,
    /// Where each global that has a home is.
    pub locations: IdVec<Global, Location>,
    /// The size of each function and variable.
    pub sizes: IdVec<Global, u64>,
    pub literals: Vec<Location>,
    pub pointers: Vec<(Global, Location)>,
    /// `.eh_frame`, if there is one.
    pub frames: Option<SectionId>,
    /// Whether references to each global may use its location.
    is_bound: IdVec<Global, bool>,
    /// Where the parts of each function are.
    parts: Vec<[Location; 4]>,
    literal_indices: HashMap<Literal, u32>,
    pointer_indices: HashMap<Global, u32>,
    /// The common unwind entries, with their offsets.
    common_frames: Vec<(frame::Entries, u64)>,
    common_frame_indices: HashMap<Option<Global>, u32>,
    /// The debug sections. An empty one has no place.
    debug: Vec<(debug::Section, SectionId)>,
}

/// The section that is being written.
struct Output<'a> {
    section: SectionId,
    bytes: &'a mut [u8],
    fixups: &'a mut Vec<Fixup>,
}

impl Output<'_> {
    #[inline]
    fn copy(&mut self, offset: u64, bytes: &[u8]) {
        self.bytes[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    #[inline]
    fn refer_to_location(&mut self, offset: u64, kind: Kind, location: Location) {
        let kind = if kind == Kind::Call { Kind::Relative(4) } else { kind };
        if kind == Kind::Relative(4) && location.section == self.section {
            store(&mut self.bytes[offset as usize..], 4, location.offset.wrapping_sub(offset) as i64);
        } else {
            let (referent, addend) = (Referent::Section(location.section), location.offset as i64);
            self.fixups.push(Fixup { offset, kind, referent, addend });
        }
    }
}

impl<'a> Contents<'a> {
    pub fn new(
        module: &'a Module,
        live: &IdVec<Global, bool>,
        functions: &'a [(Global, Code)],
        options: &'a Options,
    ) -> Result<Contents<'a>, Error> {
        let plan = Plan::new(module, live, functions.iter().map(|(global, code)| (*global, &code.needs)), options)?;
        let is_bound = |(global, &home)| home != SectionId::NONE && symbol::is_bound_here(module, global);
        let mut contents = Contents {
            is_bound: plan.homes.entries().map(is_bound).collect(),
            plan,
            functions,
            extents: IdVec::default(),
            locations: IdVec::filled(module.globals.len(), Location::NONE),
            sizes: IdVec::filled(module.globals.len(), 0),
            literals: Vec::new(),
            pointers: Vec::new(),
            frames: None,
            parts: vec![[Location::NONE; 4]; functions.len()],
            literal_indices: HashMap::new(),
            pointer_indices: HashMap::new(),
            common_frames: Vec::new(),
            common_frame_indices: HashMap::new(),
            debug: Vec::new(),
        };
        contents.add_frames();
        for section in contents.plan.sections.ids() {
            contents.lay_out(section);
        }
        for &(alias, origin) in &contents.plan.aliases {
            contents.locations[alias] = contents.locations[origin.base].plus(origin.offset);
        }
        Ok(contents)
    }

    /// Adds the sections of DWARF, if the module has debug information.
    pub fn add_debug_sections(&mut self) -> Result<(), Error> {
        let described: Vec<_> =
            self.functions.iter().map(|(global, code)| (*global, code.description.as_deref())).collect();
        for (index, section) in (0..).zip(debug::write_sections(&self.plan, &described, false)?) {
            let placed = (!section.bytes.is_empty())
                .then(|| self.plan.sections.add(section.header(vec![(Item::Debug(index), Align::ONE)])));
            self.debug.push((section, placed.unwrap_or(SectionId::NONE)));
            placed.into_iter().for_each(|id| self.lay_out(id));
        }
        Ok(())
    }

    fn write_debug_section(&self, out: &mut Output, section: &debug::Section) -> Result<(), Error> {
        out.copy(0, &section.bytes);
        for &(offset, referent) in &section.fields {
            let (offset, kind) = (offset.into(), Kind::Absolute(referent.size() as u8));
            match referent {
                debug::Referent::Section(index, at) => {
                    out.refer_to_location(
                        offset,
                        kind,
                        Location { section: self.debug[usize::from(index)].1, offset: at.into() },
                    );
                }
                debug::Referent::Code(function, point) => {
                    let start = self.parts[function as usize][Part::Instructions as usize];
                    out.refer_to_location(offset, kind, start.plus(point.into()));
                }
                debug::Referent::Global(global, addend) => {
                    self.refer_to_global(out, offset, kind, global, addend.into())?
                }
                debug::Referent::ThreadLocal(global) => {
                    self.refer_to_global(out, offset, Kind::ModuleOffset, global, 0)?
                }
            }
        }
        Ok(())
    }

    fn add_frames(&mut self) {
        let mut items = Vec::with_capacity(self.functions.len() + 1);
        for (index, (global, code)) in self.functions.iter().enumerate() {
            if self.plan.homes[*global] == SectionId::NONE || code.part(Part::Frame).0.is_empty() {
                continue;
            }
            self.common_frame_indices.entry(code.needs.personality).or_insert_with_key(|&personality| {
                let common = self.common_frames.len() as u32;
                self.common_frames.push((frame::Entries::new(personality, 0, std::iter::empty()), 0));
                items.push((Item::CommonFrame(common), Align::of(8)));
                common
            });
            items.push((Item::Function(index as u32, Part::Frame), Align::ONE));
        }
        if !items.is_empty() || self.plan.sections.iter().any(|section| section.ty == elf::SHT_X86_64_UNWIND) {
            let id = self.plan.section(b".eh_frame".into(), Class::ReadOnly, None, false);
            self.plan.sections[id].ty = elf::SHT_X86_64_UNWIND;
            self.plan.sections[id].items.append(&mut items);
            self.frames = Some(id);
        }
    }

    fn lay_out(&mut self, section: SectionId) {
        let mut extent = Extent { size: 0, align: Align::ONE };
        for index in 0..self.plan.sections[section].items.len() {
            let (item, align) = self.plan.sections[section].items[index];
            let location = Location { section, offset: align_up(extent.size, align) };
            self.record(item, location);
            extent = Extent { size: location.offset + self.size(item), align: extent.align.max(align) };
        }
        self.extents.push(extent);
    }

    fn size(&self, item: Item) -> u64 {
        match item {
            Item::Function(index, part) => self.functions[index as usize].1.part(part).0.len() as u64,
            Item::Variable(global) => {
                let data = &self.plan.module.globals[global];
                data.variable().map_or(0, |variable| Plan::room(data, variable))
            }
            Item::Literal(literal) => literal.bytes.into(),
            Item::Pointer(_) | Item::Structor(_) => 8,
            Item::Debug(index) => self.debug[usize::from(index)].0.bytes.len() as u64,
            Item::CommonFrame(index) => self.common_frames[index as usize].0.common().0.len() as u64,
        }
    }

    fn record(&mut self, item: Item, location: Location) {
        match item {
            Item::Function(index, part) => {
                self.parts[index as usize][part as usize] = location;
                if part == Part::Instructions {
                    let (global, code) = &self.functions[index as usize];
                    (self.locations[*global], self.sizes[*global]) = (location, code.instructions().len() as u64);
                    for &(label, offset) in &code.labels {
                        self.locations[label] = location.plus(offset.into());
                    }
                }
            }
            Item::Variable(global) => {
                self.locations[global] = location;
                self.sizes[global] = self.plan.module.globals[global].variable().map_or(0, |variable| variable.size);
            }
            Item::Literal(literal) => {
                self.literal_indices.insert(literal, self.literals.len() as u32);
                self.literals.push(location);
            }
            Item::Pointer(global) => {
                self.pointer_indices.insert(global, self.pointers.len() as u32);
                self.pointers.push((global, location));
            }
            Item::CommonFrame(index) => self.common_frames[index as usize].1 = location.offset,
            Item::Structor(_) | Item::Debug(_) => {}
        }
    }

    /// The word that holds the address of `global`.
    pub fn pointer(&self, global: Global) -> Referent {
        Referent::Pointer(self.pointer_indices[&global])
    }

    /// About the most fixups that all sections give.
    pub fn relocation_count(&self) -> usize {
        let initializers = self.plan.module.globals.iter().filter_map(|data| data.variable()?.initializer.as_ref());
        let in_data = initializers.map(|initializer| initializer.relocations.len());
        self.functions
            .iter()
            .map(|(_, code)| code.relocation_count())
            .chain(in_data)
            .chain(self.debug.iter().map(|own| own.0.fields.len()))
            .sum()
    }

    /// Writes `section` over the zeros at the start of `bytes`, and appends what is left to fill in to `fixups`.
    pub fn write(&self, section: SectionId, bytes: &mut [u8], fixups: &mut Vec<Fixup>) -> Result<(), Error> {
        let mut out = Output { section, bytes, fixups };
        let mut end = 0;
        for &(item, align) in &self.plan.sections[section].items {
            let offset = align_up(end, align);
            match item {
                Item::Function(index, part) => {
                    if part == Part::Instructions && self.plan.sections[section].flags.contains(elf::SHF_EXECINSTR) {
                        out.bytes[end as usize..offset as usize].fill(TRAP);
                    }
                    self.write_part(&mut out, offset, index as usize, part)?;
                }
                Item::Variable(global) => self.write_variable(&mut out, offset, global)?,
                Item::Debug(index) => self.write_debug_section(&mut out, &self.debug[usize::from(index)].0)?,
                Item::Literal(literal) => out.copy(offset, &literal.to_le_bytes()[..literal.bytes.into()]),
                Item::Pointer(global) | Item::Structor(global) => {
                    self.refer_to_global(&mut out, offset, Kind::Absolute(8), global, 0)?;
                }
                Item::CommonFrame(index) => {
                    let (bytes, relocations) = self.common_frames[index as usize].0.common();
                    out.copy(offset, bytes);
                    for relocation in relocations {
                        self.relocate(&mut out, offset, &relocation, usize::MAX)?;
                    }
                }
            }
            end = offset + self.size(item);
        }
        Ok(())
    }

    fn write_part(&self, out: &mut Output, offset: u64, function: usize, part: Part) -> Result<(), Error> {
        let code = &self.functions[function].1;
        let (bytes, relocations) = code.part(part);
        out.copy(offset, bytes);
        if part == Part::Frame {
            let common = self.common_frames[self.common_frame_indices[&code.needs.personality] as usize].1;
            let field = offset as usize + frame::COMMON_ENTRY_FIELD;
            store(&mut out.bytes[field..], 4, field as i64 - common as i64);
        }
        relocations.iter().try_for_each(|relocation| self.relocate(out, offset, relocation, function))
    }

    /// Handles `relocation` of a piece at `start`. Only references to parts and literals look at `function`.
    #[inline]
    fn relocate(&self, out: &mut Output, start: u64, relocation: &Relocation, function: usize) -> Result<(), Error> {
        let Relocation { kind, target, addend, .. } = *relocation;
        let offset = start + u64::from(relocation.offset);
        let referent = match target {
            Target::Global(global) => return self.refer_to_global(out, offset, kind, global, addend),
            Target::Part(part) => {
                out.refer_to_location(offset, kind, self.parts[function][part as usize].plus(addend));
                return Ok(());
            }
            Target::Pointer(global) => self.pointer(global),
            Target::Literal(index) => {
                Referent::Literal(self.literal_indices[&self.functions[function].1.needs.literals[index as usize]])
            }
        };
        out.fixups.push(Fixup { offset, kind, referent, addend });
        Ok(())
    }

    #[inline]
    fn refer_to_global(
        &self,
        out: &mut Output,
        offset: u64,
        kind: Kind,
        global: Global,
        addend: i64,
    ) -> Result<(), Error> {
        let location = self.locations[global];
        // In a merged section, a linker finds the entry from the section's offset, which an addend would falsify.
        let is_exact =
            || (addend == 0 && matches!(kind, Kind::Absolute(_))) || !self.plan.sections[location.section].is_merged();
        if self.is_bound[global] && kind.needs_only_address() && is_exact() {
            out.refer_to_location(offset, kind, location.plus(addend));
        } else {
            self.plan.check_reference(global)?;
            out.fixups.push(Fixup { offset, kind, referent: Referent::Global(global), addend });
        }
        Ok(())
    }

    fn write_variable(&self, out: &mut Output, start: u64, global: Global) -> Result<(), Error> {
        let initializer = self.plan.initializer(global);
        out.copy(start, &initializer.bytes);
        for relocation @ &DataRelocation { size, target, minus, addend, .. } in &initializer.relocations {
            let offset = start + relocation.offset;
            let from_minus = |to: u64| minus.map_or(0, |minus| to.wrapping_sub(self.locations[minus].offset) as i64);
            match self.plan.data_reference(global, relocation)? {
                DataReference::Linked(kind) => {
                    self.refer_to_global(out, offset, kind, target, addend.wrapping_add(from_minus(offset)))?;
                }
                DataReference::Distance => {
                    let distance = addend.wrapping_add(from_minus(self.locations[target].offset));
                    store(&mut out.bytes[offset as usize..], size, distance);
                }
            }
        }
        Ok(())
    }
}

/// Like [`Align::round_up`], for sizes that are known to be far from overflowing.
#[inline]
pub fn align_up(size: u64, align: Align) -> u64 {
    (size + align.bytes() - 1) & !(align.bytes() - 1)
}
