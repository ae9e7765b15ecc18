//! Links a module on its own into one block of memory, from the same sections as its object would have.
//!
//! ```text
//! code, unwind entries, stubs, slots | read-only data | data, thread-local template, zeroed data
//! ```
//!
//! Symbols of the host may be at any distance, so each global has a slot for its address, and a stub that jumps through
//! the slot. Those that are never used are never touched. A module without data needs only pages of code. The slots go with
//! the data if resolvers of ifuncs are to fill them.

mod link;

use std::ops::Range;

use hardie_ir::{Align, Error, Global, GlobalKind, IdVec, Module, RelocationModel, TlsModel, Visibility};
use object::{LittleEndian, elf, pod};

use crate::contents::{Contents, align_up};
use crate::plan::Plan;

use crate::section::{self, Section, SectionId};
use crate::{Code, Options, symbol};

const PAGE: Align = Align::of(4096);
const STUB_SIZE: u64 = 16;
/// An address; or for a thread-local, the argument of `__tls_get_addr`: its module and its offset.
const SLOT_SIZE: u64 = 16;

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
}
