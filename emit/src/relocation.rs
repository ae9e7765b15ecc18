//! References from one function's code and tables to what is placed later.

use hardie_ir::Global;
use object::elf;

/// How an address is written into its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The address, in this many bytes.
    Absolute(u8),
    /// The address, in four bytes that the instruction sign-extends.
    SignExtended,
    /// Its distance from the field, in this many bytes.
    Relative(u8),
    /// The distance to a function or its PLT entry.
    Call,
    /// The distance to its GOT entry.
    Got,
    /// The same, in a call or jump that the linker may make direct.
    GotRelaxable,
    /// The same, in a 64-bit instruction that the linker may rewrite.
    GotRelaxableWide,
    /// The distance to the argument of `__tls_get_addr` for a variable.
    GeneralDynamic,
    /// The distance to the argument of `__tls_get_addr` for the module's block.
    LocalDynamic,
    /// The offset in the module's thread-local block.
    ModuleOffset,
    /// The distance to the GOT entry that holds the offset from the thread pointer.
    GotThreadOffset,
    /// The offset from the thread pointer.
    ThreadOffset,
}

impl Kind {
    /// Whether only the address counts, so that a section and an offset can stand for the symbol.
    pub fn needs_only_address(self) -> bool {
        matches!(self, Kind::Absolute(_) | Kind::SignExtended | Kind::Relative(_) | Kind::Call)
    }

    /// The size of the field in bytes.
    pub fn size(self) -> u8 {
        if let Kind::Absolute(size) | Kind::Relative(size) = self { size } else { 4 }
    }

    pub fn elf_type(self) -> elf::RelocationType {
        match self {
            Kind::Absolute(1) => elf::R_X86_64_8,
            Kind::Absolute(2) => elf::R_X86_64_16,
            Kind::Absolute(4) => elf::R_X86_64_32,
            Kind::Absolute(_) => elf::R_X86_64_64,
            Kind::SignExtended => elf::R_X86_64_32S,
            Kind::Relative(1) => elf::R_X86_64_PC8,
            Kind::Relative(2) => elf::R_X86_64_PC16,
            Kind::Relative(4) => elf::R_X86_64_PC32,
            Kind::Relative(_) => elf::R_X86_64_PC64,
            Kind::Call => elf::R_X86_64_PLT32,
            Kind::Got => elf::R_X86_64_GOTPCREL,
            Kind::GotRelaxable => elf::R_X86_64_GOTPCRELX,
            Kind::GotRelaxableWide => elf::R_X86_64_REX_GOTPCRELX,
            Kind::GeneralDynamic => elf::R_X86_64_TLSGD,
            Kind::LocalDynamic => elf::R_X86_64_TLSLD,
            Kind::ModuleOffset => elf::R_X86_64_DTPOFF32,
            Kind::GotThreadOffset => elf::R_X86_64_GOTTPOFF,
            Kind::ThreadOffset => elf::R_X86_64_TPOFF32,
        }
    }
}

/// The pieces of a function, which go to different sections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Instructions,
    JumpTables,
    Exceptions,
    Frame,
}

/// What a function refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Global(Global),
    /// A word that holds the address of this global, for tables that must not need relocating at run time.
    Pointer(Global),
    /// One of its literals.
    Literal(u32),
    /// The start of one of its own parts.
    Part(Part),
}

/// A field at `offset` in a part, to be filled with the address of `target` plus `addend`.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub offset: u32,
    pub kind: Kind,
    pub target: Target,
    pub addend: i64,
}

/// Stores the low `size` bytes of `value` at the start of `field`.
#[inline]
pub fn store(field: &mut [u8], size: u8, value: i64) {
    match size {
        4 => field[..4].copy_from_slice(&(value as i32).to_le_bytes()),
        _ => field[..size.into()].copy_from_slice(&value.to_le_bytes()[..size.into()]),
    }
}
