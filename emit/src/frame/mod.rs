//! Entries of `.eh_frame`, which tell an unwinder where the caller's registers are at each instruction.
//!
//! Each function's entry is written on its own thread, behind a common entry that is then cut off. The module later gets
//! one common entry for each personality routine.

mod tracker;

use gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, EhFrame, FrameDescriptionEntry, FrameTable, Writer,
};
use gimli::{DwEhPe, Encoding, Format, LittleEndian, Register, X86_64, constants};
use hardie_ir::{Attributes, Global};
use hardie_mir::{Class, Reg};

pub use tracker::Tracker;

use crate::Job;
use crate::relocation::{Kind, Part, Relocation, Target};

/// A 32-bit distance.
pub const RELATIVE: DwEhPe = DwEhPe(constants::DW_EH_PE_pcrel.0 | constants::DW_EH_PE_sdata4.0);
/// A 32-bit distance to a word that holds the address.
pub const INDIRECT: DwEhPe = DwEhPe(constants::DW_EH_PE_indirect.0 | RELATIVE.0);

/// Where a function's entry holds its distance from the common entry.
pub const COMMON_ENTRY_FIELD: usize = 4;

/// Enough bytes for the entries of most functions.
const USUAL_LENGTH: usize = 256;

/// The symbols that gimli is given.
const INSTRUCTIONS: usize = 0;
const EXCEPTIONS: usize = 1;
const PERSONALITY: usize = 2;

/// Whether an unwinder or a debugger may come through the function of `job`.
pub fn is_needed(job: Job) -> bool {
    let attributes = job.attributes();
    !attributes.contains(Attributes::NO_UNWIND)
        || attributes.contains(Attributes::UNWIND_TABLE)
        || !job.function.handlers.is_empty()
        || job.has_debug_info()
}

pub fn dwarf_register(register: Reg) -> Register {
    const LOW: [Register; 8] =
        [X86_64::RAX, X86_64::RCX, X86_64::RDX, X86_64::RBX, X86_64::RSP, X86_64::RBP, X86_64::RSI, X86_64::RDI];
    let number = register.number();
    match register.class() {
        Class::Int => LOW.get(usize::from(number)).copied().unwrap_or(Register(number.into())),
        Class::Vector => Register(X86_64::XMM0.0 + u16::from(number)),
    }
}

/// A common entry, which says where the return address is if it is for what `is_called`.
pub fn common_entry(is_called: bool) -> CommonInformationEntry {
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
    let mut common = CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
    common.fde_address_encoding = RELATIVE;
    if is_called {
        common.add_instruction(CallFrameInstruction::Cfa(X86_64::RSP, 8));
        common.add_instruction(CallFrameInstruction::Offset(X86_64::RA, -8));
    }
    common
}

/// A common entry followed by one function's.
pub struct Entries {
    bytes: Vec<u8>,
    /// Where the field that points to each of the symbols is.
    fields: [Option<usize>; 3],
    personality: Option<Global>,
}

impl Writer for Entries {
    type Endian = LittleEndian;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) -> gimli::write::Result<()> {
        match *bytes {
            [byte] => self.bytes.push(byte),
            _ => self.bytes.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn write_at(&mut self, offset: usize, bytes: &[u8]) -> gimli::write::Result<()> {
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn write_eh_pointer(&mut self, address: Address, _: DwEhPe, _: u8) -> gimli::write::Result<()> {
        let Address::Symbol { symbol, .. } = address else { unreachable!("all addresses are symbols") };
        self.fields[symbol] = Some(self.bytes.len());
        self.write_u32(0)
    }
}

impl Entries {
    /// For a function of `length` bytes. It has an exception table exactly if it has a `personality`.
    pub fn new(
        personality: Option<Global>,
        length: u32,
        changes: impl Iterator<Item = (u32, CallFrameInstruction)>,
    ) -> Entries {
        let symbol = |symbol| Address::Symbol { symbol, addend: 0 };
        let mut common = common_entry(true);
        let mut entry = FrameDescriptionEntry::new(symbol(INSTRUCTIONS), length);
        if personality.is_some() {
            common.personality = Some((INDIRECT, symbol(PERSONALITY)));
            common.lsda_encoding = Some(RELATIVE);
            entry.lsda = Some(symbol(EXCEPTIONS));
        }
        for (offset, change) in changes.filter(|&(offset, _)| offset < length) {
            entry.add_instruction(offset, change);
        }
        let mut table = FrameTable::default();
        let common = table.add_cie(common);
        table.add_fde(common, entry);
        let mut section = EhFrame(Entries { bytes: Vec::with_capacity(USUAL_LENGTH), fields: [None; 3], personality });
        table.write_eh_frame(&mut section).expect("registers are saved at multiples of 8");
        section.0
    }

    /// The common entry.
    pub fn common(&self) -> (&[u8], impl Iterator<Item = Relocation>) {
        self.piece(0, self.common_length())
    }

    /// The function's entry.
    pub fn function(&self) -> (&[u8], impl Iterator<Item = Relocation>) {
        self.piece(self.common_length(), self.bytes.len())
    }

    fn common_length(&self) -> usize {
        let length = self.bytes.first_chunk().expect("an entry starts with its length");
        length.len() + u32::from_le_bytes(*length) as usize
    }

    fn piece(&self, start: usize, end: usize) -> (&[u8], impl Iterator<Item = Relocation>) {
        let personality = Target::Pointer(self.personality.unwrap_or(Global::NONE));
        let targets = [Target::Part(Part::Instructions), Target::Part(Part::Exceptions), personality];
        let relocations = self.fields.into_iter().zip(targets).filter_map(move |(field, target)| {
            let offset = field.filter(|field| (start..end).contains(field))? - start;
            Some(Relocation { offset: offset as u32, kind: Kind::Relative(4), target, addend: 0 })
        });
        (&self.bytes[start..end], relocations)
    }
}
