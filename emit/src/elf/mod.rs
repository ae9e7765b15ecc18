//! Relocatable ELF objects.
//!
//! The section headers come in this order: groups, which must precede their members; the sections of the plan; their
//! relocations; and the tables of symbols and names.

mod symbols;

use std::ops::Range;

use hardie_ir::{Align, Error, Global, Id, IdVec, Module};
use hashbrown::HashMap;
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, Rel, SectionHeader};
use object::{LittleEndian, elf};

use crate::contents::{Contents, Fixup, align_up};
use crate::plan::Group;
use crate::section::SectionId;
use crate::{Code, Options};
use symbols::{Names, Symbols};

/// The most that contents are aligned within the file, where linkers need no more.
const FILE_ALIGN: Align = Align::of(64);
const TABLE_ALIGN: Align = Align::of(8);
const RELOCATIONS_PREFIX: &[u8] = b".rela";

/// The object file with the definitions of `module` that are `live`. `functions` has the code of its live functions.
pub fn write_object(
    module: &Module,
    live: &IdVec<Global, bool>,
    functions: &[(Global, Code)],
    options: &Options,
) -> Result<Vec<u8>, Error> {
    let mut contents = Contents::new(module, live, functions, options)?;
    contents.add_debug_sections()?;
    let mut file = File::new(&contents);
    let (fixups, ranges) = file.write_contents()?;
    let symbols = Symbols::new(&contents, &file.groups, &fixups, &mut file.names)?;
    file.write_tables(&symbols, &fixups, &ranges)?;
    Ok(file.finish(&symbols))
}

fn encoder() -> Encoder<LittleEndian> {
    Encoder::new(LittleEndian, true, elf::EM_X86_64)
}

/// The index of the header of `section`, in a file with `groups` groups.
fn header_index(groups: usize, section: SectionId) -> u32 {
    (1 + groups + section.index()) as u32
}

/// Which of all fixups belong to each section.
type Ranges = IdVec<SectionId, Range<usize>>;

struct File<'a> {
    contents: &'a Contents<'a>,
    bytes: Vec<u8>,
    /// From index 1 on.
    headers: Vec<SectionHeader>,
    names: Names,
    groups: Vec<(Group, Vec<SectionId>)>,
}

impl<'a> File<'a> {
    fn new(contents: &'a Contents<'a>) -> File<'a> {
        let mut groups = Vec::new();
        let mut indices = HashMap::new();
        for (id, group) in contents.plan.sections.entries().filter_map(|(id, section)| Some((id, section.group?))) {
            let index = *indices.entry(group).or_insert(groups.len());
            if index == groups.len() {
                groups.push((group, Vec::new()));
            }
            groups[index].1.push(id);
        }
        let headers = vec![encoder().comdat_section_header(); groups.len()];
        File { contents, bytes: Vec::new(), headers, names: Names::default(), groups }
    }

    /// Writes the sections of the plan. Returns their fixups.
    fn write_contents(&mut self) -> Result<(Vec<Fixup>, Ranges), Error> {
        let contents = self.contents;
        let mut end = encoder().file_header_size();
        for (section, extent) in contents.plan.sections.iter().zip(contents.extents.iter()) {
            let offset = align_up(end, extent.align.min(FILE_ALIGN));
            end = offset + if section.is_zeroed() { 0 } else { extent.size };
            self.headers.push(SectionHeader {
                sh_type: section.ty,
                sh_flags: section.flags,
                sh_offset: offset,
                sh_size: extent.size,
                sh_addralign: extent.align.bytes(),
                sh_entsize: section.entry_size.into(),
                ..SectionHeader::default()
            });
        }
        // Pages of the estimate that stay unused are never touched.
        let relocations = contents.relocation_count();
        self.bytes = vec![0; end as usize + 32 * relocations + 256 * contents.plan.homes.len()];
        self.bytes.truncate(end as usize);

        let mut fixups = Vec::with_capacity(relocations);
        let mut ranges = IdVec::default();
        for (id, section) in contents.plan.sections.entries() {
            let header = &mut self.headers[self.groups.len() + id.index()];
            let start = fixups.len();
            if !section.is_zeroed() {
                contents.write(id, &mut self.bytes[header.sh_offset as usize..], &mut fixups)?;
            }
            // A section's name is the end of the name of its relocations.
            let prefix = if start < fixups.len() { RELOCATIONS_PREFIX } else { b"" };
            header.sh_name = self.names.add_joined(prefix, &section.name)? + prefix.len() as u32;
            ranges.push(start..fixups.len());
        }
        Ok((fixups, ranges))
    }

    /// Appends what `write` writes as a section, and returns `header` with its place.
    fn append(&mut self, header: SectionHeader, write: impl FnOnce(&mut Vec<u8>)) -> SectionHeader {
        let offset = align_up(self.bytes.len() as u64, Align::of(header.sh_addralign));
        self.bytes.resize(offset as usize, 0);
        write(&mut self.bytes);
        SectionHeader { sh_offset: offset, sh_size: self.bytes.len() as u64 - offset, ..header }
    }

    /// The same for a section that takes the next header, whose index is returned.
    fn add(&mut self, header: SectionHeader, write: impl FnOnce(&mut Vec<u8>)) -> u32 {
        let header = self.append(header, write);
        self.headers.push(header);
        self.headers.len() as u32
    }

    fn write_tables(&mut self, symbols: &Symbols, fixups: &[Fixup], ranges: &Ranges) -> Result<(), Error> {
        let symbol_table = (self.headers.len() + ranges.iter().filter(|range| !range.is_empty()).count() + 1) as u32;
        let relocations: IdVec<SectionId, Option<u32>> = (ranges.entries())
            .map(|(id, range)| {
                (!range.is_empty()).then(|| self.write_relocations(id, &fixups[range.clone()], symbols, symbol_table))
            })
            .collect();
        self.write_groups(symbols, symbol_table, &relocations)?;

        let sh_name = self.names.add(b".symtab")?;
        let mut large_indices = Vec::new();
        let header = SectionHeader { sh_name, ..encoder().symtab_section_header(0, symbols.local_count) };
        self.add(header, |out| large_indices = symbols.write(out));
        if !large_indices.is_empty() {
            let sh_name = self.names.add(b".symtab_shndx")?;
            let header = SectionHeader { sh_name, ..encoder().symtab_shndx_section_header(symbol_table) };
            self.add(header, |out| out.extend(large_indices.iter().flat_map(|index| index.to_le_bytes())));
        }
        // Without this note, linkers make the stack executable.
        let sh_name = self.names.add(b".note.GNU-stack")?;
        self.add(SectionHeader { sh_name, sh_type: elf::SHT_PROGBITS, sh_addralign: 1, ..Default::default() }, |_| {});

        let header = SectionHeader { sh_name: self.names.add(b".strtab")?, ..encoder().strtab_section_header() };
        let names = std::mem::take(&mut self.names);
        self.headers[symbol_table as usize - 1].sh_link = self.add(header, |out| out.extend_from_slice(names.bytes()));
        Ok(())
    }

    fn write_relocations(&mut self, section: SectionId, fixups: &[Fixup], symbols: &Symbols, symbol_table: u32) -> u32 {
        let index = header_index(self.groups.len(), section);
        let relocated = &self.headers[index as usize - 1];
        let header = SectionHeader {
            sh_name: relocated.sh_name - RELOCATIONS_PREFIX.len() as u32,
            sh_flags: elf::SHF_INFO_LINK | (relocated.sh_flags & elf::SHF_GROUP),
            sh_link: symbol_table,
            sh_info: index,
            ..encoder().relocation_section_header(true)
        };
        self.add(header, |out| {
            for &Fixup { offset, kind, referent, addend } in fixups {
                let entry =
                    Rel { r_offset: offset, r_sym: symbols.index(referent), r_type: kind.elf_type(), r_addend: addend };
                encoder().relocation(out, true, &entry);
            }
        })
    }

    fn write_groups(
        &mut self,
        symbols: &Symbols,
        symbol_table: u32,
        relocations: &IdVec<SectionId, Option<u32>>,
    ) -> Result<(), Error> {
        let groups = std::mem::take(&mut self.groups);
        let sh_name = if groups.is_empty() { 0 } else { self.names.add(b".group")? };
        for (index, (group, members)) in groups.iter().enumerate() {
            let sh_info = symbols.signatures[index];
            let header = SectionHeader { sh_name, sh_link: symbol_table, sh_info, ..encoder().comdat_section_header() };
            let members = members.iter().flat_map(|&id| [Some(header_index(groups.len(), id)), relocations[id]]);
            let flags = if group.is_deduplicated(self.contents.plan.module) { elf::GRP_COMDAT.0 } else { 0 };
            let words = std::iter::once(flags).chain(members.flatten());
            self.headers[index] = self.append(header, |out| out.extend(words.flat_map(u32::to_le_bytes)));
        }
        Ok(())
    }

    fn finish(mut self, symbols: &Symbols) -> Vec<u8> {
        let count = self.headers.len() as u32;
        let e_shoff = align_up(self.bytes.len() as u64, TABLE_ALIGN);
        let layout = FileHeaderLayout { e_shoff, section_num: count + 1, shstrtab_index: count, ..Default::default() };
        self.bytes.resize(e_shoff as usize, 0);
        encoder().null_section_header(&mut self.bytes, &layout);
        for header in &self.headers {
            encoder().section_header(&mut self.bytes, header);
        }
        let retains = self.headers.iter().any(|header| header.sh_flags.contains(elf::SHF_GNU_RETAIN));
        let os_abi = if retains || symbols.has_indirect() { elf::ELFOSABI_GNU } else { elf::ELFOSABI_NONE };
        let header = FileHeader { os_abi, e_type: elf::ET_REL, e_machine: elf::EM_X86_64, ..FileHeader::default() };
        encoder().file_header(&mut &mut self.bytes[..], &header, &layout).expect("an object has no segments");
        self.bytes
    }
}
