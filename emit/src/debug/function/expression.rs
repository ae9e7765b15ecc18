//! Turns a term into an expression of DWARF, given where its values are.

use gimli::{DwOp, constants as dwarf};
use hardie_ir::debug::{Term, TermData, Terms};
use hardie_ir::{Value, mask};
use hardie_mir::{Address, Base, Class, DebugInfo, Reg, Storage};

use super::GlobalAddress;
use super::values::{Label, Place, Values};
use crate::frame::dwarf_register;
use crate::leb128::{put_signed, put_unsigned};

/// A longer expression is not worth its room.
const LONGEST: usize = 200;

/// An expression that is being written.
#[derive(Default)]
pub struct Program {
    pub bytes: Vec<u8>,
    pub addresses: Vec<GlobalAddress>,
    /// The labels that have been looked for, whether or not they were found.
    pub consulted: Vec<Label>,
}

impl Program {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.addresses.clear();
        self.consulted.clear();
    }

    pub fn put(&mut self, operation: DwOp) {
        self.bytes.push(operation.0);
    }

    pub fn put_unsigned(&mut self, operation: DwOp, number: u64) {
        self.put(operation);
        put_unsigned(&mut self.bytes, number);
    }

    fn put_signed(&mut self, operation: DwOp, number: i64) {
        self.put(operation);
        put_signed(&mut self.bytes, number);
    }

    fn put_constant(&mut self, bits: u64) {
        match bits as i64 {
            small @ 0..32 => self.put(DwOp(dwarf::DW_OP_lit0.0 + small as u8)),
            negative @ ..0 => self.put_signed(dwarf::DW_OP_consts, negative),
            _ => self.put_unsigned(dwarf::DW_OP_constu, bits),
        }
    }

    fn put_offset(&mut self, offset: i64) {
        if offset > 0 {
            self.put_unsigned(dwarf::DW_OP_plus_uconst, offset as u64);
        } else if offset < 0 {
            self.put_constant(offset.unsigned_abs());
            self.put(dwarf::DW_OP_minus);
        }
    }

    fn put_register(&mut self, register: Reg) {
        match dwarf_register(register).0 {
            number @ ..32 => self.put(DwOp(dwarf::DW_OP_reg0.0 + number as u8)),
            number => self.put_unsigned(dwarf::DW_OP_regx, number.into()),
        }
    }

    /// Pushes a general register plus `offset`.
    fn put_based(&mut self, register: Reg, offset: i64) {
        self.put_signed(DwOp(dwarf::DW_OP_breg0.0 + dwarf_register(register).0 as u8), offset);
    }

    pub fn put_piece(&mut self, bits: u32) {
        crate::debug::put_piece(&mut self.bytes, bits.into());
    }
}

/// Writes expressions for one point of the code. Each method gives `None` if a value is not there.
pub struct Translator<'a> {
    pub debug: &'a DebugInfo,
    /// The canonical frame address, which is the frame base.
    pub top: Address,
    /// Without them, only what holds throughout is found.
    pub values: Option<&'a Values<'a>>,
    pub out: &'a mut Program,
}

impl Translator<'_> {
    /// Says where a variable with the value `term` is.
    pub fn locate(&mut self, term: Term) -> Option<()> {
        match self.debug.source.terms.data(term) {
            TermData::Either(first, second) => return self.either([first, second], Self::locate),
            TermData::Memory(address) => return self.push(address, 0, Terms::DEEPEST),
            TermData::Value(value) => match self.place(value) {
                Some(Place::Register(register)) => {
                    self.out.put_register(register);
                    return Some(());
                }
                Some(Place::Spill(address)) => return self.push_address(address, 0),
                None => {}
            },
            _ => {}
        }
        self.push(term, 0, Terms::DEEPEST)?;
        self.out.put(dwarf::DW_OP_stack_value);
        Some(())
    }

    /// Says that a variable is `offset` bytes from `address`.
    pub fn locate_at(&mut self, address: Term, offset: u32) -> Option<()> {
        self.push(address, offset.into(), Terms::DEEPEST)
    }

    /// Writes the first of `terms` that can be written.
    fn either(&mut self, terms: [Term; 2], write: impl Fn(&mut Self, Term) -> Option<()>) -> Option<()> {
        let (bytes, addresses) = (self.out.bytes.len(), self.out.addresses.len());
        terms.into_iter().find_map(|term| {
            self.out.bytes.truncate(bytes);
            self.out.addresses.truncate(addresses);
            write(self, term)
        })
    }

    fn place(&mut self, value: Value) -> Option<Place> {
        if let Storage::Memory(address) = self.debug.holders[value].storage {
            return Some(Place::Spill(address));
        }
        let label = self.values?.label(value)?;
        self.out.consulted.push(label);
        self.values?.place(label)
    }

    /// Pushes `term` plus `offset`.
    fn push(&mut self, term: Term, offset: i64, depth: u32) -> Option<()> {
        let (data, own) = self.debug.source.terms.split_offset(term);
        let (offset, depth) =
            (offset.wrapping_add(own), depth.checked_sub(1).filter(|_| self.out.bytes.len() < LONGEST)?);
        match data {
            TermData::Lost => return None,
            TermData::Either(first, second) => {
                return self.either([first, second], |this, term| this.push(term, offset, depth));
            }
            TermData::Value(value) => return self.push_value(value, offset),
            TermData::Bits(bits) => {
                self.out.put_constant(bits.wrapping_add_signed(offset));
                return Some(());
            }
            TermData::Global(global, own) => {
                self.out.put(dwarf::DW_OP_addr);
                self.out.addresses.push((self.out.bytes.len() as u32, global, own.wrapping_add(offset)));
                self.out.bytes.extend([0; 8]);
                return Some(());
            }
            TermData::Memory(address) => {
                self.push(address, 0, depth)?;
                self.out.put(dwarf::DW_OP_deref);
            }
            TermData::Extend(inner, bits, signed) => self.push_extended(inner, bits.into(), signed, depth)?,
            TermData::Apply(operation, left, right) => {
                self.push(left, 0, depth)?;
                self.push(right, 0, depth)?;
                self.out.put(operation);
            }
        }
        self.out.put_offset(offset);
        Some(())
    }

    fn push_extended(&mut self, term: Term, bits: u32, signed: bool, depth: u32) -> Option<()> {
        if let TermData::Bits(number) = self.debug.source.terms.data(term) {
            let extended = if signed { hardie_ir::sign_extend(number, bits) as u64 } else { number & mask(bits) };
            self.out.put_constant(extended);
            return Some(());
        }
        self.push(term, 0, depth)?;
        if !signed {
            self.out.put_constant(mask(bits));
            self.out.put(dwarf::DW_OP_and);
            return Some(());
        }
        for shift in [dwarf::DW_OP_shl, dwarf::DW_OP_shra] {
            self.out.put_constant((64 - bits).into());
            self.out.put(shift);
        }
        Some(())
    }

    fn push_value(&mut self, value: Value, offset: i64) -> Option<()> {
        let holder = self.debug.holders[value];
        if let Storage::Address(address) = holder.storage {
            return self.push_address(address, offset);
        }
        match self.place(value)? {
            Place::Register(register) if register.class() == Class::Int => self.out.put_based(register, offset),
            Place::Spill(address) if holder.bytes <= 8 => {
                self.push_address(address, 0)?;
                self.out.put(dwarf::DW_OP_deref);
                self.out.put_offset(offset);
            }
            _ => return None,
        }
        Some(())
    }

    /// Only in a realigned frame is there no fixed distance from the frame base.
    fn push_address(&mut self, address: Address, offset: i64) -> Option<()> {
        let Base::Reg(base) = address.base else { return None };
        let offset = offset.wrapping_add(address.displacement.into());
        if address.base == self.top.base {
            self.out.put_signed(dwarf::DW_OP_fbreg, offset.wrapping_sub(self.top.displacement.into()));
        } else {
            self.out.put_based(base, offset);
        }
        Some(())
    }
}
