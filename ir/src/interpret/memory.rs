//! The address space: objects far enough apart that an address alone tells which one it belongs to.
//!
//! Globals lie below 2 GiB, each on pages of its own, so that the distance between two fits 32 bits. Every other object
//! has 4 GiB to itself. An object is aligned as it asks and no further, so that assuming more shows.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;

use super::data::{self, Byte};
use super::limb::{self, Limb, Limbs, State};
use super::{Cause, Outcome, undefined};
use crate::{Align, Error, Global, GlobalData, GlobalKind, Id, IdVec, Linkage, Module, Type, UnnamedAddress};

const PAGE: u64 = 1 << 12;
const FIRST_PAGE: usize = 1 << 10;
const GLOBALS_END: u64 = 1 << 31;
/// The bytes that may be allocated at once. Each takes four of the host's.
const CAPACITY: u64 = 1 << 29;
/// How many objects die before an address is used again.
const QUARANTINE: usize = 1 << 16;

/// Where an object lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Region {
    Global(Global),
    Stack,
    Heap,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Writable,
    Constant,
    /// A slot outside its lifetime.
    Dormant,
    Dead,
    /// Of unknown extent: a variable that the module only declares, or a label.
    Missing,
}

pub(super) struct Object {
    pub base: u64,
    pub size: u64,
    pub align: Align,
    pub region: Region,
    life: Life,
    bytes: Vec<Byte>,
}

impl Object {
    /// Whether `address` is inside it or at its end.
    pub fn reaches(&self, address: u64) -> bool {
        self.life == Life::Missing || address.wrapping_sub(self.base) <= self.size
    }
}

pub(super) struct Memory<'a> {
    module: &'a Module,
    /// One for each global, then the others.
    objects: Vec<Object>,
    /// The global on each page.
    pages: Vec<Global>,
    addresses: IdVec<Global, u64>,
    dead: VecDeque<usize>,
    allocated: u64,
    determined: Cell<bool>,
    /// The address of `errno`.
    pub errno: Limb,
}

impl<'a> Memory<'a> {
    pub fn new(module: &'a Module) -> Outcome<Self> {
        let mut memory = Self {
            module,
            objects: Vec::new(),
            pages: vec![Global::NONE; FIRST_PAGE],
            addresses: IdVec::default(),
            dead: VecDeque::new(),
            allocated: 0,
            determined: Cell::new(true),
            errno: Limb::POISON,
        };
        for (global, data) in module.globals.entries() {
            memory.place(global, data)?;
        }
        for (global, data) in module.globals.entries() {
            if let GlobalKind::Alias { target, offset } = data.kind {
                memory.addresses[global] = memory.addresses[target].wrapping_add_signed(offset);
            }
        }
        module.globals.entries().for_each(|(global, data)| memory.initialize(global, data));
        memory.errno = memory.allocate(4, Align::of(4), Region::Heap)?;
        memory.fill(memory.errno, 4, Limb::known(0))?;
        Ok(memory)
    }

    fn place(&mut self, global: Global, data: &GlobalData) -> Outcome<()> {
        let (size, life) = match data.variable() {
            Some(_) if !data.is_defined() && is_stream(data) => (8, Life::Constant),
            Some(_) if !data.is_defined() => (0, Life::Missing),
            Some(variable) => (variable.size, if variable.constant { Life::Constant } else { Life::Writable }),
            // Tables of distances between labels lead from one to another.
            None if matches!(data.kind, GlobalKind::Label { .. }) => (0, Life::Missing),
            None => (0, Life::Constant),
        };
        self.charge(size)?;
        let align = data.align.bytes();
        let base = (self.pages.len() as u64 * PAGE + PAGE / 2).next_multiple_of(2 * align) + align;
        if base + size + PAGE > GLOBALS_END {
            return Err(Cause::Exhausted("addresses for globals"));
        }
        self.pages.resize((base + size + PAGE / 4).div_ceil(PAGE) as usize, global);
        let bytes = vec![Byte::known(0); size as usize];
        self.objects.push(Object { base, size, align: data.align, region: Region::Global(global), life, bytes });
        self.addresses.push(if data.linkage == Linkage::ExternWeak { 0 } else { base });
        Ok(())
    }

    fn initialize(&mut self, global: Global, data: &GlobalData) {
        let mut bytes = std::mem::take(&mut self.objects[global.index()].bytes);
        if let Some(initializer) = data.variable().and_then(|variable| variable.initializer.as_ref()) {
            bytes.iter_mut().zip(&initializer.bytes).for_each(|(byte, &value)| *byte = Byte::known(value));
            for relocation in &initializer.relocations {
                let minus = relocation.minus.map_or(0, |minus| self.addresses[minus]);
                let value = self.address_of(relocation.target).plus((relocation.addend as u64).wrapping_sub(minus));
                let (start, width) = (8 * relocation.offset as usize, 8 * u32::from(relocation.size));
                data::put(&mut bytes, start, width, value.doubted_if(relocation.minus.is_some()));
            }
        } else if !bytes.is_empty() {
            // A standard stream is the address of the variable that holds it.
            data::put(&mut bytes, 0, 64, self.address_of(global));
        }
        self.objects[global.index()].bytes = bytes;
    }

    pub fn is_determined(&self) -> bool {
        self.determined.get()
    }

    /// Notes that what happens next depends on something that is left open.
    pub fn lose_track(&self) {
        self.determined.set(false);
    }

    /// The bits of a value on which the course of the program depends.
    #[inline]
    pub fn observe(&self, limb: Limb, action: &str) -> Outcome<u64> {
        if !limb.is_certain() {
            if limb.is_poison() {
                return undefined(format!("{action} poison"));
            }
            self.lose_track();
        }
        Ok(limb.bits)
    }

    /// Like [`Self::observe`], for a value that must be a number.
    #[inline]
    pub fn observe_number(&self, limb: Limb, action: &str) -> Outcome<u64> {
        self.observe(limb.doubted_if(limb.state == State::Address), action)
    }

    pub fn address_of(&self, global: Global) -> Limb {
        if self.addresses[global] == 0 { Limb::known(0) } else { Limb::address(self.addresses[global]) }
    }

    pub fn contents(&self, global: Global) -> &[Byte] {
        &self.objects[global.index()].bytes
    }

    #[inline]
    fn index_at(&self, address: u64) -> Option<usize> {
        let index = match (address >> 32) as usize {
            0 => self.pages.get((address / PAGE) as usize)?.some()?.index(),
            high => self.addresses.len() + high - 1,
        };
        (index < self.objects.len()).then_some(index)
    }

    /// The object in or near which `address` lies.
    #[inline]
    pub fn object_at(&self, address: u64) -> Option<&Object> {
        self.index_at(address).map(|index| &self.objects[index])
    }

    /// The global that starts at `address`.
    pub fn global_at(&self, address: u64) -> Option<Global> {
        match self.object_at(address)? {
            &Object { region: Region::Global(global), base, .. } if base == address => Some(global),
            _ => None,
        }
    }

    pub fn in_one_object(&self, first: u64, second: u64) -> bool {
        self.index_at(first).is_some_and(|index| self.index_at(second) == Some(index))
    }

    /// Whether no execution gives another object this address.
    pub fn is_unique(&self, address: u64) -> bool {
        self.object_at(address).is_some_and(|object| match object.region {
            Region::Global(global) => {
                let data = &self.module.globals[global];
                let size = if data.variable().is_some() && data.is_defined() { object.size } else { 1 };
                address.wrapping_sub(object.base) < size && data.unnamed_address != UnnamedAddress::Everywhere
            }
            _ => object.life == Life::Writable && address.wrapping_sub(object.base) < object.size,
        })
    }

    fn charge(&mut self, size: u64) -> Outcome<()> {
        let total = self.allocated.checked_add(size).filter(|&total| total <= CAPACITY);
        self.allocated = total.ok_or(Cause::Exhausted("memory"))?;
        Ok(())
    }

    /// Makes an uninitialized object.
    pub fn allocate(&mut self, size: u64, align: Align, region: Region) -> Outcome<Limb> {
        self.charge(size)?;
        let reused = if self.dead.len() > QUARANTINE { self.dead.pop_front() } else { None };
        let index = reused.unwrap_or(self.objects.len());
        let start = if align.bytes() < 1 << 30 { (1 << 31) + align.bytes() } else { 0 };
        let base = ((index - self.addresses.len() + 1) as u64) << 32 | start;
        let bytes = vec![Byte::UNINITIALIZED; size as usize];
        let object = Object { base, size, align, region, life: Life::Writable, bytes };
        match self.objects.get_mut(index) {
            Some(old) => *old = object,
            None => self.objects.push(object),
        }
        Ok(Limb::address(base))
    }

    /// Ends the object that starts at `address`.
    pub fn free(&mut self, address: u64, region: Region) -> Outcome<()> {
        let starts_here = |object: &Object| (object.base, object.region) == (address, region);
        let Some(index) = self.index_at(address).filter(|&index| starts_here(&self.objects[index])) else {
            return undefined("freeing an address that `malloc` did not return");
        };
        let object = &mut self.objects[index];
        if object.life == Life::Dead {
            return undefined("freeing an object twice");
        }
        (object.life, object.bytes) = (Life::Dead, Vec::new());
        self.allocated -= object.size;
        self.dead.push_back(index);
        Ok(())
    }

    /// Starts or ends the lifetime of a stack object.
    pub fn set_lifetime(&mut self, address: u64, alive: bool) {
        if let Some(index) = self.index_at(address).filter(|&index| self.objects[index].region == Region::Stack) {
            let object = &mut self.objects[index];
            object.life = if alive { Life::Writable } else { Life::Dormant };
            // Reading a slot outside its lifetime gives poison; only writing is undefined.
            object.bytes.fill(if alive { Byte::UNINITIALIZED } else { Byte::of(Limb::POISON, 8, 0) });
        }
    }

    #[inline]
    fn locate(&self, pointer: Limb, size: u64, align: Align, writes: bool) -> Outcome<(usize, Range<usize>)> {
        let address = self.observe(pointer, "an access through")?;
        if let Some(index) = self.index_at(address) {
            let object = &self.objects[index];
            let offset = address.wrapping_sub(object.base);
            let permitted = match object.life {
                Life::Writable => true,
                Life::Constant | Life::Dormant => !writes,
                Life::Dead | Life::Missing => false,
            };
            if permitted && offset <= object.size && size <= object.size - offset && address & (align.bytes() - 1) == 0
            {
                if pointer.state != State::Address {
                    self.lose_track();
                }
                return Ok((index, offset as usize..(offset + size) as usize));
            }
        }
        self.explain(address, size, align, writes)
    }

    #[cold]
    fn explain<T>(&self, address: u64, size: u64, align: Align, writes: bool) -> Outcome<T> {
        let access = format!("a {} of {size} bytes", if writes { "write" } else { "read" });
        let Some(object) = self.object_at(address) else {
            return undefined(format!("{access} at {address:#x}, where there is no object"));
        };
        let name = match object.region {
            Region::Global(global) => format!("`@{}`", self.module.globals[global].name),
            Region::Stack => "a stack object".into(),
            Region::Heap => "a heap object".into(),
        };
        let offset = address.wrapping_sub(object.base) as i64;
        undefined(match object.life {
            Life::Missing => {
                return Err(Error::unsupported(format!("interpreting the external variable {name}")).into());
            }
            Life::Dead => format!("{access} in {name} after the end of its lifetime"),
            Life::Dormant if writes => format!("{access} in {name} outside its lifetime"),
            Life::Constant if writes => format!("{access} in the constant {name}"),
            _ if Align::of(address) < align => {
                format!("{access} at offset {offset} of {name} is not aligned to {} bytes", align.bytes())
            }
            _ => format!("{access} at offset {offset} is out of the bounds of {name}, of {} bytes", object.size),
        })
    }

    #[inline]
    pub fn read(&self, pointer: Limb, size: u64, align: Align) -> Outcome<&[Byte]> {
        if size == 0 {
            return Ok(&[]);
        }
        let (index, range) = self.locate(pointer, size, align, false)?;
        Ok(&self.objects[index].bytes[range])
    }

    #[inline]
    pub fn write(&mut self, pointer: Limb, size: u64, align: Align) -> Outcome<&mut [Byte]> {
        if size == 0 {
            return Ok(&mut []);
        }
        let (index, range) = self.locate(pointer, size, align, true)?;
        Ok(&mut self.objects[index].bytes[range])
    }

    pub fn load(&self, pointer: Limb, ty: Type, align: Align) -> Outcome<Limbs> {
        let context = &self.module.context;
        Ok(data::decode(context, ty, self.read(pointer, context.store_size(ty), align)?))
    }

    /// Loads for a copy of bytes, in which a poison byte spoils no other.
    pub fn load_bytewise(&self, pointer: Limb, ty: Type, align: Align) -> Outcome<Limbs> {
        let context = &self.module.context;
        let mut bytes = self.read(pointer, context.store_size(ty), align)?.to_vec();
        if bytes.iter().any(|byte| byte.poison != 0xff) {
            bytes.iter_mut().for_each(|byte| byte.poison = 0);
        }
        Ok(data::decode(context, ty, &bytes))
    }

    pub fn store(&mut self, pointer: Limb, ty: Type, align: Align, value: &[Limb]) -> Outcome<()> {
        let context = &self.module.context;
        data::encode(context, ty, value, self.write(pointer, context.store_size(ty), align)?);
        Ok(())
    }

    /// Loads a scalar of at most 64 bits from any address.
    pub fn load_word(&self, pointer: Limb, ty: Type) -> Outcome<Limb> {
        Ok(self.load(pointer, ty, Align::ONE)?[0])
    }

    /// Stores a scalar of at most 64 bits to any address.
    pub fn store_word(&mut self, pointer: Limb, ty: Type, value: Limb) -> Outcome<()> {
        self.store(pointer, ty, Align::ONE, &[value])
    }

    pub fn fill(&mut self, pointer: Limb, size: u64, byte: Limb) -> Outcome<()> {
        self.write(pointer, size, Align::ONE)?.fill(Byte::of(byte, 8, 0));
        Ok(())
    }

    /// Copies between ranges that may overlap.
    pub fn copy(&mut self, destination: Limb, source: Limb, size: u64) -> Outcome<()> {
        let bytes = self.read(source, size, Align::ONE)?.to_vec();
        self.write(destination, size, Align::ONE)?.copy_from_slice(&bytes);
        Ok(())
    }

    /// Copies between ranges that are equal or disjoint.
    pub fn copy_disjoint(&mut self, destination: Limb, source: Limb, size: u64) -> Outcome<()> {
        self.copy(destination, source, size)?;
        let overlap = (1..size).contains(&destination.bits.abs_diff(source.bits));
        if overlap { undefined("a `memcpy` between ranges that overlap") } else { Ok(()) }
    }

    /// An address as a number, of which only the bits below its object's alignment are known.
    pub fn as_number(&self, limb: Limb) -> Limb {
        if limb.state != State::Address {
            return limb;
        }
        let align = self.object_at(limb.bits).map_or(1, |object| object.align.bytes());
        Limb { bits: limb.bits, unknown: !(align - 1), state: State::Plain }
    }

    /// Whether the limbs are the same in every execution; if they are not, the run is no longer determined.
    pub fn observe_all(&self, limbs: &[Limb], action: &str) -> Outcome<()> {
        if limb::all_known(limbs) {
            Ok(())
        } else {
            limbs.iter().try_for_each(|&limb| self.observe_number(limb, action).map(drop))
        }
    }
}

fn is_stream(data: &GlobalData) -> bool {
    data.name == "stdout" || data.name == "stderr"
}
