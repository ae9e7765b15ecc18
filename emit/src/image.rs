//! Links a module on its own into one block of memory, from the same sections as its object would have.
//!
//! ```text
//! code, unwind entries, stubs, slots | read-only data | data, thread-local template, zeroed data
//! ```
//!
//! Symbols of the host may be at any distance, so each global has a slot for its address, and a stub that jumps through
//! the slot. Those that are never used are never touched. A module without data needs only pages of code. The slots go with
//! the data if resolvers of ifuncs are to fill them.

use std::ops::Range;

use hardie_ir::{Align, Error, Global, GlobalKind, Id, IdVec, Linkage, Module, RelocationModel, TlsModel, Visibility};
use object::{LittleEndian, elf, pod};

use crate::contents::{Contents, Fixup, Location, Referent, align_up};
use crate::plan::Plan;
use crate::relocation::{Kind, store};
use crate::section::{self, Section, SectionId};
use crate::{Code, Options, symbol};

const PAGE: Align = Align::of(4096);
const STUB_SIZE: u64 = 16;
/// An address; or for a thread-local, the argument of `__tls_get_addr`: its module and its offset.
const SLOT_SIZE: u64 = 16;

/// Functions that glibc links into each program and library, to pass on which of them is calling: the name, the
/// function to call instead, and the instructions up to the distance to `__dso_handle`, which ends the arguments.
const HANDLE_PASSERS: [(&[u8], &[u8], &[u8]); 3] = [
    (b"atexit", b"__cxa_atexit", b"\x31\xf6\x48\x8d\x15"),
    (b"at_quick_exit", b"__cxa_at_quick_exit", b"\x48\x8d\x35"),
    (b"pthread_atfork", b"__register_atfork", b"\x48\x8d\x0d"),
];

/// Makes `module` assume nothing of where it is loaded, or where the symbols that it imports are. An [`Image`] needs
/// this done before the module's functions are compiled.
pub fn prepare_for_loading(module: &mut Module) {
    module.target.relocation_model = RelocationModel::Pic;
    (module.target.executable, module.target.is_loaded) = (false, true);
    for data in module.globals.iter_mut() {
        data.tls = data.tls.map(|model| model.min(TlsModel::LocalDynamic));
        if symbol::is_imported(data) {
            (data.dso_local, data.visibility) = (false, Visibility::Default);
        } else if data.function().is_some() || data.variable().is_some() {
            data.dso_local = true;
        }
    }
}

/// What an image is linked against.
pub struct Host<'a> {
    /// The address that the image will have.
    pub base: u64,
    /// What `__tls_get_addr` finds as the module of the image's thread-locals.
    pub thread_module: u64,
    /// The address of a symbol that the module imports.
    pub resolve: &'a mut dyn FnMut(&[u8]) -> Option<u64>,
}

/// The thread-local variables that each thread gets a copy of.
#[derive(Clone, Debug)]
pub struct ThreadTemplate {
    /// Where their first bytes are in the image. The rest are zero.
    pub initialized: Range<usize>,
    /// Their size in bytes.
    pub size: usize,
    /// Their alignment.
    pub align: Align,
}

/// A function or variable of a linked image.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    /// Which one it is.
    pub global: Global,
    /// Where it is.
    pub address: u64,
    /// How many bytes it has.
    pub size: u64,
}

/// What a loader needs of a linked image. All numbers are addresses.
#[derive(Debug, Default)]
pub struct Linked {
    /// The named functions and variables, apart from thread-local ones.
    pub symbols: Vec<Placed>,
    /// Each slot that must get the result of an ifunc's resolver, with that resolver.
    pub resolvers: Vec<(u64, u64)>,
    /// The functions to call at start-up, in order.
    pub constructors: Vec<u64>,
    /// The functions to call at exit, last to first.
    pub destructors: Vec<u64>,
    /// The unwind entries, which end in a zero length.
    pub frames: Option<u64>,
}

/// The parts of an image, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Segment {
    Code,
    ReadOnly,
    Data,
    ThreadData,
    ThreadZeroed,
    Zeroed,
}

impl Segment {
    fn of(section: &Section) -> Segment {
        let has = |flag| section.flags.contains(flag);
        match (has(elf::SHF_TLS), section.is_zeroed()) {
            (true, true) => Segment::ThreadZeroed,
            (true, false) => Segment::ThreadData,
            (false, true) => Segment::Zeroed,
            _ if has(elf::SHF_EXECINSTR) || section.ty == elf::SHT_X86_64_UNWIND => Segment::Code,
            _ if !has(elf::SHF_WRITE) || section::is_in_family(&section.name, b".data.rel.ro") => Segment::ReadOnly,
            _ => Segment::Data,
        }
    }
}

/// A module laid out in memory. All numbers are offsets from its start.
pub struct Image<'a> {
    contents: Contents<'a>,
    /// The sections by segment and name.
    order: Vec<SectionId>,
    starts: IdVec<SectionId, u64>,
    commons: Vec<(Global, u64)>,
    stubs: u64,
    slots: u64,
    /// Its size in bytes.
    pub size: usize,
    /// What its address must be a multiple of: at least a page.
    pub align: Align,
    /// The pages that are executed.
    pub code: Range<usize>,
    /// The pages that are only read, once it is linked.
    pub read_only: Range<usize>,
    /// Its thread-local variables.
    pub thread_template: ThreadTemplate,
}

impl<'a> Image<'a> {
    /// Lays out the definitions of `module` that are `live`. `functions` has the code of its live functions.
    pub fn new(
        module: &'a Module,
        live: &IdVec<Global, bool>,
        functions: &'a [(Global, Code)],
        options: &'a Options,
    ) -> Result<Image<'a>, Error> {
        let contents = Contents::new(module, live, functions, options)?;
        let sections = &contents.plan.sections;
        if let Some(section) = sections.iter().find(|s| s.flags.contains(elf::SHF_WRITE | elf::SHF_EXECINSTR)) {
            let name = section.name.escape_ascii();
            return Err(Error::unsupported(format!("loading the section `{name}`, both writable and executable,")));
        }
        let mut order: Vec<SectionId> = sections.ids().collect();
        order.sort_by_key(|&id| {
            (Segment::of(&sections[id]), sections[id].ty == elf::SHT_X86_64_UNWIND, &sections[id].name)
        });
        let mut image = Image {
            starts: IdVec::filled(sections.len(), 0),
            contents,
            order,
            commons: Vec::new(),
            stubs: 0,
            slots: 0,
            size: 0,
            align: PAGE,
            code: 0..0,
            read_only: 0..0,
            thread_template: ThreadTemplate { initialized: 0..0, size: 0, align: Align::ONE },
        };
        image.lay_out();
        Ok(image)
    }

    fn lay_out(&mut self) {
        let module = self.contents.plan.module;
        let count = module.globals.len() as u64;
        self.place(Segment::Code);
        self.stubs = self.reserve(count * STUB_SIZE, Align::of(STUB_SIZE));
        // The last slot is the argument of `__tls_get_addr` for the whole block.
        let reserve_slots =
            |image: &mut Self| image.slots = image.reserve((count + 1) * SLOT_SIZE, Align::of(SLOT_SIZE));
        let has_ifuncs = module.globals.iter().any(|data| matches!(data.kind, GlobalKind::IFunc { .. }));
        if !has_ifuncs {
            reserve_slots(self);
        }
        self.code = 0..self.reserve(0, PAGE) as usize;
        self.place(Segment::ReadOnly);
        self.read_only = self.code.end..self.reserve(0, PAGE) as usize;
        self.place(Segment::Data);
        if has_ifuncs {
            reserve_slots(self);
        }

        let sections = self.contents.plan.sections.iter().zip(self.contents.extents.iter());
        let aligns = sections.filter(|(section, _)| section.flags.contains(elf::SHF_TLS)).map(|pair| pair.1.align);
        let align = aligns.max().unwrap_or(Align::ONE);
        let start = self.reserve(0, align) as usize;
        self.place(Segment::ThreadData);
        let initialized = start..self.size;
        self.place(Segment::ThreadZeroed);
        self.thread_template = ThreadTemplate { initialized, size: self.size - start, align };

        self.place(Segment::Zeroed);
        for global in self.contents.plan.commons.clone() {
            let data = &module.globals[global];
            let start = self.reserve(data.variable().map_or(0, |variable| Plan::room(data, variable)), data.align);
            self.commons.push((global, start));
        }
    }

    fn reserve(&mut self, size: u64, align: Align) -> u64 {
        let start = align_up(self.size as u64, align);
        (self.size, self.align) = ((start + size) as usize, self.align.max(align));
        start
    }

    fn place(&mut self, segment: Segment) {
        for index in 0..self.order.len() {
            let id = self.order[index];
            if Segment::of(&self.contents.plan.sections[id]) == segment {
                let extent = self.contents.extents[id];
                let terminator = if self.contents.frames == Some(id) { 4 } else { 0 };
                self.starts[id] = self.reserve(extent.size + terminator, extent.align);
            }
        }
    }

    /// Writes the image into `memory`, which is [`Image::size`] zeros.
    pub fn link(&self, memory: &mut [u8], host: Host) -> Result<Linked, Error> {
        let plan = &self.contents.plan;
        let addresses = IdVec::filled(plan.homes.len(), None);
        let mut linker = Linker { image: self, memory, host, addresses, linked: Linked::default() };
        for &(global, start) in &self.commons {
            linker.addresses[global] = Some(linker.host.base + start);
        }
        let mut fixups = Vec::new();
        for (id, _) in plan.sections.entries().filter(|(_, section)| !section.is_zeroed()) {
            self.contents.write(id, &mut linker.memory[self.starts[id] as usize..], &mut fixups)?;
            fixups.drain(..).try_for_each(|fixup| linker.apply(self.starts[id] + fixup.offset, fixup))?;
        }
        for (global, data) in plan.module.globals.entries() {
            let is_here = plan.homes[global] != SectionId::NONE || linker.addresses[global].is_some();
            if is_here && !symbol::is_imported(data) && !data.name.is_empty() && data.tls.is_none() {
                let address = linker.address(global)?;
                linker.linked.symbols.push(Placed { global, address, size: self.contents.sizes[global] });
            }
        }
        let Linker { memory, host, linked, .. } = linker;
        let early = self.functions_in(memory, elf::SHT_PREINIT_ARRAY);
        Ok(Linked {
            constructors: [early, self.functions_in(memory, elf::SHT_INIT_ARRAY)].concat(),
            destructors: self.functions_in(memory, elf::SHT_FINI_ARRAY),
            frames: self.contents.frames.map(|id| host.base + self.starts[id]),
            ..linked
        })
    }

    /// Tells a debugger where the sections are, by writing their addresses into `object`. That comes from
    /// [`write_object`](crate::write_object) with the arguments of [`Image::new`].
    pub fn place_object(&self, object: &mut [u8], base: u64) {
        let (file, _) = pod::from_bytes::<elf::FileHeader64<LittleEndian>>(object).expect("an object has a header");
        let table = file.e_shoff.get(LittleEndian) as usize;
        let headers = pod::slice_from_all_bytes_mut::<elf::SectionHeader64<LittleEndian>>(&mut object[table..]);
        let headers = headers.expect("an object ends in its section headers").iter_mut().skip(1);
        let planned = headers.skip_while(|header| header.sh_type.get(LittleEndian) == elf::SHT_GROUP);
        for ((header, start), section) in planned.zip(self.starts.iter()).zip(self.contents.plan.sections.iter()) {
            if section.flags.contains(elf::SHF_ALLOC) {
                header.sh_addr.set(LittleEndian, base + start);
            }
        }
    }

    /// The addresses in all sections of type `ty`, by the priorities that end their names.
    fn functions_in(&self, memory: &[u8], ty: elf::SectionType) -> Vec<u64> {
        let priority = |section: &Section| {
            let suffix = section.name.rsplit(|&byte| byte == b'.').next()?;
            str::from_utf8(suffix).ok()?.parse::<u32>().ok()
        };
        let arrays = self.contents.plan.sections.entries().filter(|(_, section)| section.ty == ty);
        let mut arrays: Vec<_> = arrays.map(|(id, section)| (priority(section).unwrap_or(u32::MAX), id)).collect();
        arrays.sort_unstable();
        let bytes = |id| &memory[self.starts[id] as usize..][..self.contents.extents[id].size as usize];
        arrays.iter().flat_map(|&(_, id)| bytes(id).as_chunks().0).map(|&word| u64::from_le_bytes(word)).collect()
    }

    fn offset(&self, location: Location) -> u64 {
        self.starts[location.section].wrapping_add(location.offset)
    }

    /// The symbols that a linker defines.
    fn provided(&self, name: &'a [u8]) -> Option<u64> {
        let sections = &self.contents.plan.sections;
        let named = |name: &'a [u8]| self.order.iter().copied().filter(move |&id| sections[id].name == name);
        if let Some(section) = name.strip_prefix(b"__start_") {
            named(section).next().map(|id| self.starts[id])
        } else if let Some(section) = name.strip_prefix(b"__stop_") {
            named(section).next_back().map(|id| self.starts[id] + self.contents.extents[id].size)
        } else {
            (name == b"__dso_handle").then_some(0)
        }
    }
}

struct Linker<'a, 'b, 'c> {
    image: &'b Image<'a>,
    memory: &'b mut [u8],
    host: Host<'c>,
    addresses: IdVec<Global, Option<u64>>,
    linked: Linked,
}

impl Linker<'_, '_, '_> {
    fn slot(&self, index: usize) -> u64 {
        self.image.slots + SLOT_SIZE * index as u64
    }

    fn store(&mut self, offset: u64, size: u8, value: u64) {
        store(&mut self.memory[offset as usize..], size, value as i64);
    }

    /// Writes the stub of `global`, which jumps through the second word of its slot, and returns the stub's address.
    /// `passer` is an instruction to run first, without the distance to the image's start that it ends in.
    fn stub(&mut self, global: Global, passer: &[u8], destination: u64) -> u64 {
        let (start, slot) = (self.image.stubs + STUB_SIZE * global.index() as u64, self.slot(global.index()) + 8);
        let mut end = start;
        for (opcode, target) in [(passer, 0), (b"\xff\x25", slot)].into_iter().filter(|(opcode, _)| !opcode.is_empty())
        {
            self.memory[end as usize..][..opcode.len()].copy_from_slice(opcode);
            end += opcode.len() as u64 + 4;
            self.store(end - 4, 4, target.wrapping_sub(end));
        }
        self.store(slot, 8, destination);
        self.host.base + start
    }

    fn address(&mut self, global: Global) -> Result<u64, Error> {
        if let Some(address) = self.addresses[global] {
            return Ok(address);
        }
        let contents = &self.image.contents;
        let mut address = match contents.plan.homes[global] {
            SectionId::NONE => self.import(global)?,
            _ => self.host.base.wrapping_add(self.image.offset(contents.locations[global])),
        };
        if symbol::is_indirect(contents.plan.module, global) {
            self.linked.resolvers.push((self.host.base + self.slot(global.index()) + 8, address));
            address = self.stub(global, b"", 0);
        }
        self.addresses[global] = Some(address);
        Ok(address)
    }

    fn import(&mut self, global: Global) -> Result<u64, Error> {
        let data = &self.image.contents.plan.module.globals[global];
        let name = &data.name;
        if data.tls.is_some() {
            return Err(Error::unsupported(format!("loading code that imports the thread-local variable `@{name}`")));
        }
        if let Some(address) = self.image.provided(name).map(|offset| self.host.base + offset) {
            return Ok(address);
        }
        if let Some(&(_, real, passer)) = HANDLE_PASSERS.iter().find(|(known, ..)| name == known)
            && let Some(destination) = (self.host.resolve)(real)
        {
            return Ok(self.stub(global, passer, destination));
        }
        let address = (self.host.resolve)(name).or((data.linkage == Linkage::ExternWeak).then_some(0));
        address.ok_or_else(|| Error::new(format!("the symbol `{name}` is not defined")))
    }

    /// The offset of the thread-local `global` in each thread's block.
    fn thread_offset(&mut self, global: Global) -> Result<u64, Error> {
        let template = self.host.base + self.image.thread_template.initialized.start as u64;
        Ok(self.address(global)?.wrapping_sub(template))
    }

    /// Fills the slot at `index` with the argument of `__tls_get_addr`, and returns its address.
    fn thread_slot(&mut self, index: usize, offset: u64) -> u64 {
        let slot = self.slot(index);
        self.store(slot, 8, self.host.thread_module);
        self.store(slot + 8, 8, offset);
        self.host.base + slot
    }

    /// What a field of this `kind` leads to, for `global`.
    fn destination(&mut self, global: Global, kind: Kind) -> Result<u64, Error> {
        let address = self.address(global)?;
        Ok(match kind {
            Kind::Call if address.wrapping_sub(self.host.base) >= self.image.size as u64 => {
                self.stub(global, b"", address)
            }
            Kind::Absolute(_) | Kind::SignExtended | Kind::Relative(_) | Kind::Call => address,
            Kind::Got | Kind::GotRelaxable | Kind::GotRelaxableWide => {
                let slot = self.slot(global.index());
                self.store(slot, 8, address);
                self.host.base + slot
            }
            Kind::GeneralDynamic => {
                let offset = self.thread_offset(global)?;
                self.thread_slot(global.index(), offset)
            }
            Kind::LocalDynamic => self.thread_slot(self.addresses.len(), 0),
            Kind::ModuleOffset => self.thread_offset(global)?,
            Kind::GotThreadOffset | Kind::ThreadOffset => {
                let name = &self.image.contents.plan.module.globals[global].name;
                return Err(Error::unsupported(format!("loading code that expects `@{name}` in static TLS")));
            }
        })
    }

    /// Fills the field at `offset`.
    fn apply(&mut self, offset: u64, fixup: Fixup) -> Result<(), Error> {
        let (image, base) = (self.image, self.host.base);
        let destination = match fixup.referent {
            Referent::Global(global) => self.destination(global, fixup.kind)?,
            Referent::Section(section) => base + image.starts[section],
            Referent::Literal(index) => base + image.offset(image.contents.literals[index as usize]),
            Referent::Pointer(index) => base + image.offset(image.contents.pointers[index as usize].1),
        };
        let (size, sum) = (fixup.kind.size(), destination.wrapping_add_signed(fixup.addend));
        let unused_bits = 64 - 8 * u32::from(size);
        let value = if let Kind::Absolute(_) | Kind::SignExtended | Kind::ModuleOffset = fixup.kind {
            sum
        } else {
            sum.wrapping_sub(base + offset)
        };
        let fits = match fixup.kind {
            Kind::Absolute(_) => value.leading_zeros() >= unused_bits,
            _ => (value as i64) << unused_bits >> unused_bits == value as i64,
        };
        if !fits {
            let what = match fixup.referent {
                Referent::Global(global) => format!("`@{}`", image.contents.plan.module.globals[global].name),
                _ => "a part of the module".into(),
            };
            return Err(Error::new(format!("{what} is out of the reach of a reference of {size} bytes")));
        }
        self.store(offset, size, value);
        Ok(())
    }
}
