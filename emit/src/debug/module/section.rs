//! The bytes of a debug section, and what they refer to.

use gimli::write::{Address, Writer};
use gimli::{Encoding, LittleEndian};
use hardie_ir::{Align, Global};
use object::elf;

use crate::debug::Point;
use crate::leb128::put_unsigned;
use crate::plan::Item;

/// The debug sections, in the order in which they are listed.
#[derive(Clone, Copy, Debug)]
pub enum Name {
    Info,
    Abbreviations,
    Strings,
    Lines,
    Ranges,
    Locations,
}

/// What a field of a debug section holds.
#[derive(Clone, Copy, Debug)]
pub enum Referent {
    /// In four bytes: this offset in the section at this position in the list.
    Section(u8, u32),
    /// In eight bytes: a point of the function with this number.
    Code(u32, Point),
    /// In eight bytes: the address of a global, plus an offset.
    Global(Global, i32),
    /// In four bytes: the offset of a thread-local in its module's block.
    ThreadLocal(Global),
}

impl Referent {
    /// The size of its field in bytes.
    pub fn size(self) -> usize {
        if matches!(self, Self::Code(..) | Self::Global(..)) { 8 } else { 4 }
    }
}

pub struct Section {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    /// By ascending offset. Their bytes are zero.
    pub fields: Vec<(u32, Referent)>,
    /// For the lists of DWARF 5, the size of the header.
    header: usize,
}

impl Section {
    pub(super) fn new(name: Name) -> Self {
        let names = [".debug_info", ".debug_abbrev", ".debug_str", ".debug_line", ".debug_ranges", ".debug_loc"];
        Self { name: names[name as usize], bytes: Vec::new(), fields: Vec::new(), header: 0 }
    }

    /// A section of range lists or of location lists.
    pub(super) fn of_lists(name: Name, encoding: Encoding) -> Self {
        let mut section = Self::new(name);
        if encoding.version >= 5 {
            section.name = if matches!(name, Name::Ranges) { ".debug_rnglists" } else { ".debug_loclists" };
            // The length, the version, the sizes of an address and of a segment, and no table of offsets.
            section.bytes.extend([0, 0, 0, 0, 5, 0, 8, 0, 0, 0, 0, 0]);
            section.header = section.bytes.len();
        }
        section
    }

    pub(super) fn end_lists(mut self) -> Self {
        if self.bytes.len() == self.header {
            self.bytes.clear();
        } else if self.header > 0 {
            self.patch_length(0);
        }
        self
    }

    /// Its place in a plan. The linker merges the strings of all objects.
    pub fn header(&self, items: Vec<(Item, Align)>) -> crate::section::Section<'static> {
        let is_merged = self.name == ".debug_str";
        let flags = if is_merged { elf::SHF_MERGE | elf::SHF_STRINGS } else { elf::SectionFlags(0) };
        let (name, entry_size) = (self.name.as_bytes().into(), is_merged.into());
        crate::section::Section { name, ty: elf::SHT_PROGBITS, flags, entry_size, group: None, items }
    }

    /// Fills in the four bytes at `at` with the length of all that follows them.
    pub(super) fn patch_length(&mut self, at: usize) {
        let length = (self.bytes.len() - at - 4) as u32;
        self.bytes[at..at + 4].copy_from_slice(&length.to_le_bytes());
    }

    #[inline]
    pub(super) fn refer(&mut self, referent: Referent) {
        self.fields.push((self.bytes.len() as u32, referent));
        self.bytes.extend_from_slice(&[0; 8][..referent.size()]);
    }

    #[inline]
    pub(super) fn put_unsigned(&mut self, number: u64) {
        put_unsigned(&mut self.bytes, number);
    }
}

/// To gimli, a symbol is the number of a function and its addend a point.
impl Writer for Section {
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

    fn write_address(&mut self, address: Address, _: u8) -> gimli::write::Result<()> {
        let Address::Symbol { symbol, addend } = address else { unreachable!("all addresses are symbols") };
        self.refer(Referent::Code(symbol as u32, addend as Point));
        Ok(())
    }
}
