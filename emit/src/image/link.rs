//! Writes an image for its address, and fills in every reference.

use hardie_ir::{Error, Global, Id, IdVec, Linkage};
use object::elf;

use super::{Host, Image, Linked, Placed, SLOT_SIZE, STUB_SIZE};
use crate::contents::{Fixup, Location, Referent};
use crate::relocation::{Kind, store};
use crate::section::{Section, SectionId};
use crate::symbol;

/// Functions that glibc links into each program and library, to pass on which of them is calling: the name, the
/// function to call instead, and the instructions up to the distance to `__dso_handle`, which ends the arguments.
const HANDLE_PASSERS: [(&[u8], &[u8], &[u8]); 3] = [
    (b"atexit", b"__cxa_atexit", b"\x31\xf6\x48\x8d\x15"),
    (b"at_quick_exit", b"__cxa_at_quick_exit", b"\x48\x8d\x35"),
    (b"pthread_atfork", b"__register_atfork", b"\x48\x8d\x0d"),
];

impl<'a> Image<'a> {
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
