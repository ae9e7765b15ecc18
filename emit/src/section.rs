//! Sections, and which sort of section a function or variable belongs in.

use std::borrow::Cow;

use hardie_ir::{Align, GlobalData, Initializer, UnnamedAddress, Variable, define_id};
use object::elf::{self, SectionFlags, SectionType};

use crate::plan::{Group, Item};

define_id! {
    /// A section of the output.
    SectionId, "section"
}

/// How assembly spells the flags of a section.
pub const FLAG_LETTERS: [(SectionFlags, char); 8] = [
    (elf::SHF_ALLOC, 'a'),
    (elf::SHF_WRITE, 'w'),
    (elf::SHF_EXECINSTR, 'x'),
    (elf::SHF_MERGE, 'M'),
    (elf::SHF_STRINGS, 'S'),
    (elf::SHF_TLS, 'T'),
    (elf::SHF_GROUP, 'G'),
    (elf::SHF_GNU_RETAIN, 'R'),
];

/// How assembly spells the types of section.
pub const TYPE_NAMES: [(SectionType, &str); 7] = [
    (elf::SHT_PROGBITS, "progbits"),
    (elf::SHT_NOBITS, "nobits"),
    (elf::SHT_NOTE, "note"),
    (elf::SHT_INIT_ARRAY, "init_array"),
    (elf::SHT_FINI_ARRAY, "fini_array"),
    (elf::SHT_PREINIT_ARRAY, "preinit_array"),
    (elf::SHT_X86_64_UNWIND, "unwind"),
];

/// A section and what it holds.
pub struct Section<'a> {
    pub name: Cow<'a, [u8]>,
    pub ty: SectionType,
    pub flags: SectionFlags,
    /// The size of a constant or character that the linker may merge; otherwise 0.
    pub entry_size: u8,
    pub group: Option<Group>,
    pub items: Vec<(Item, Align)>,
}

impl Section<'_> {
    /// Whether it takes no room in the file.
    pub fn is_zeroed(&self) -> bool {
        self.ty == elf::SHT_NOBITS
    }

    /// Whether the linker may move its entries apart.
    pub fn is_merged(&self) -> bool {
        self.entry_size != 0
    }
}

/// The sorts of section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Code,
    ReadOnly,
    /// Read-only once the dynamic linker has filled in its addresses.
    Relocated,
    Data,
    Zeroed,
    ThreadData,
    ThreadZeroed,
    Exceptions,
    /// Strings of this alignment, which the linker merges.
    Strings(Align),
    /// Constants of this size, which the linker merges.
    Constants(u8),
}

/// A constant of this many zeros goes with the writable ones, which take no room in any file.
const HUGE: u64 = 16 << 20;

impl Class {
    /// Where the variable `data` belongs.
    pub fn of(data: &GlobalData, variable: &Variable, initializer: &Initializer) -> Class {
        let is_zeroed = || data.section.is_none() && is_zero(initializer);
        if data.tls.is_some() {
            if is_zeroed() { Class::ThreadZeroed } else { Class::ThreadData }
        } else if !variable.constant || variable.externally_initialized || (variable.size >= HUGE && is_zeroed()) {
            if is_zeroed() { Class::Zeroed } else { Class::Data }
        } else if initializer.relocations.iter().any(|relocation| relocation.minus.is_none()) {
            Class::Relocated
        } else {
            Class::merged(data, variable.size, initializer).unwrap_or(Class::ReadOnly)
        }
    }

    fn merged(data: &GlobalData, size: u64, initializer: &Initializer) -> Option<Class> {
        let is_anonymous = data.unnamed_address == UnnamedAddress::Everywhere && data.linkage.is_local();
        let is_pinned = data.section.is_some() || data.comdat.is_some() || data.retained;
        if !is_anonymous || is_pinned || !initializer.relocations.is_empty() {
            return None;
        }
        let bytes = &initializer.bytes;
        let is_string = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()) as u64 + 1 == size;
        if is_string && data.align.bytes() <= 32 {
            Some(Class::Strings(data.align))
        } else {
            (matches!(size, 4 | 8 | 16 | 32) && data.align.bytes() <= size).then_some(Class::Constants(size as u8))
        }
    }

    /// The name of the section that all of this sort share.
    pub fn name(self) -> Cow<'static, [u8]> {
        Cow::Borrowed(match self {
            Class::Code => b".text",
            Class::ReadOnly => b".rodata",
            Class::Relocated => b".data.rel.ro",
            Class::Data => b".data",
            Class::Zeroed => b".bss",
            Class::ThreadData => b".tdata",
            Class::ThreadZeroed => b".tbss",
            Class::Exceptions => b".gcc_except_table",
            Class::Strings(align) => return format!(".rodata.str1.{}", align.bytes()).into_bytes().into(),
            Class::Constants(size) => return format!(".rodata.cst{size}").into_bytes().into(),
        })
    }

    pub fn flags(self) -> SectionFlags {
        elf::SHF_ALLOC
            | match self {
                Class::Code => elf::SHF_EXECINSTR,
                Class::ReadOnly | Class::Exceptions => SectionFlags(0),
                Class::Relocated | Class::Data | Class::Zeroed => elf::SHF_WRITE,
                Class::ThreadData | Class::ThreadZeroed => elf::SHF_WRITE | elf::SHF_TLS,
                Class::Strings(_) => elf::SHF_MERGE | elf::SHF_STRINGS,
                Class::Constants(_) => elf::SHF_MERGE,
            }
    }

    pub fn entry_size(self) -> u8 {
        match self {
            Class::Strings(_) => 1,
            Class::Constants(size) => size,
            _ => 0,
        }
    }
}

pub fn is_zero(initializer: &Initializer) -> bool {
    initializer.relocations.is_empty() && initializer.bytes.iter().all(|&byte| byte == 0)
}

/// The type and the least flags that linkers expect of a section called `name`.
pub fn implied_by(name: &[u8]) -> (SectionType, SectionFlags) {
    const FAMILIES: [(&[u8], SectionType, Class); 8] = [
        (b".text", elf::SHT_PROGBITS, Class::Code),
        (b".data", elf::SHT_PROGBITS, Class::Data),
        (b".bss", elf::SHT_NOBITS, Class::Zeroed),
        (b".tdata", elf::SHT_PROGBITS, Class::ThreadData),
        (b".tbss", elf::SHT_NOBITS, Class::ThreadZeroed),
        (b".init_array", elf::SHT_INIT_ARRAY, Class::Data),
        (b".fini_array", elf::SHT_FINI_ARRAY, Class::Data),
        (b".preinit_array", elf::SHT_PREINIT_ARRAY, Class::Data),
    ];
    match FAMILIES.iter().find(|(family, ..)| is_in_family(name, family)) {
        Some(&(_, ty, class)) => (ty, class.flags()),
        None if name.starts_with(b".note") => (elf::SHT_NOTE, elf::SHF_ALLOC),
        None => (elf::SHT_PROGBITS, elf::SHF_ALLOC),
    }
}

/// Whether `name` is `family`, alone or followed by a dot and more.
pub fn is_in_family(name: &[u8], family: &[u8]) -> bool {
    matches!(name.strip_prefix(family), Some([] | [b'.', ..]))
}
