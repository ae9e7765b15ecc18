//! Variadic arguments. Front ends expand `va_arg` themselves, so the list has the layout of the System V psABI.

use super::limb::{self, Limb, Limbs};
use super::memory::Memory;
use super::{Interpreter, Outcome, undefined};
use crate::{Align, Param, ParamFlags, Type};

const INTEGERS_END: u64 = 48;
const VECTORS_END: u64 = 176;
const STACK_ALIGN: Align = Align::of(64);

/// A `va_list`.
#[derive(Clone, Copy)]
pub(super) struct VaList {
    integer_offset: u64,
    vector_offset: u64,
    overflow: Limb,
    registers: Limb,
}

impl VaList {
    pub fn load(memory: &Memory, list: Limb) -> Outcome<Self> {
        let offset = |at| memory.observe_number(memory.load_word(list.plus(at), Type::I32)?, "a `va_list` holds");
        Ok(Self {
            integer_offset: offset(0)?,
            vector_offset: offset(4)?,
            overflow: memory.load_word(list.plus(8), Type::PTR)?,
            registers: memory.load_word(list.plus(16), Type::PTR)?,
        })
    }

    /// Takes the next argument.
    pub fn next(&mut self, memory: &Memory, ty: Type) -> Outcome<Limbs> {
        memory.load(self.claim(ty, false), ty, Align::ONE)
    }

    /// The address of the next scalar or vector. `starts_pair` marks the low half of an `i128`.
    fn claim(&mut self, ty: Type, starts_pair: bool) -> Limb {
        let size = u64::from(ty.bits().div_ceil(64)) * 8;
        let reserved = if starts_pair { 16 } else { size };
        if ty.is_int() || ty == Type::PTR {
            if self.integer_offset + reserved <= INTEGERS_END {
                self.integer_offset += size;
                return self.registers.plus(self.integer_offset - size);
            }
        } else if ty != Type::F80 && size <= 16 && self.vector_offset < VECTORS_END {
            self.vector_offset += 16;
            return self.registers.plus(self.vector_offset - 16);
        }
        self.claim_stack(size, Align::of(reserved.next_power_of_two()).min(STACK_ALIGN))
    }

    fn claim_stack(&mut self, size: u64, align: Align) -> Limb {
        let address = Limb { bits: align.round_up(self.overflow.bits), ..self.overflow };
        self.overflow = address.plus(size.next_multiple_of(8));
        address
    }
}

impl Interpreter<'_> {
    /// Puts all arguments where a native caller and prologue would, and gives the list of those after the `fixed` ones.
    pub(super) fn spill_arguments(&mut self, params: &[Param], fixed: u32, mut arguments: &[Limb]) -> Outcome<VaList> {
        let context = &self.module.context;
        let room = |param: &Param| u64::from(param.bytes) + 16 * limb::count(context, param.ty) as u64 + 64;
        let registers = self.allocate_on_stack(VECTORS_END, Align::of(16))?;
        let overflow = self.allocate_on_stack(params.iter().map(room).sum(), STACK_ALIGN)?;
        let mut list = VaList { integer_offset: 0, vector_offset: INTEGERS_END, overflow, registers };
        let (mut first_variadic, mut pair_is_on_stack) = (None, false);
        for (index, param) in params.iter().enumerate() {
            if index == fixed as usize {
                first_variadic = Some(list);
            }
            for (_, ty) in limb::leaves(context, param.ty) {
                let (own, rest) = arguments.split_at(limb::count(context, ty));
                arguments = rest;
                if param.flags.contains(ParamFlags::BY_VALUE) {
                    let address = list.claim_stack(param.bytes.into(), param.align);
                    self.memory.copy(address, own[0], param.bytes.into())?;
                } else if !param.flags.contains(ParamFlags::NEST) {
                    let (starts_pair, before) = (param.flags.contains(ParamFlags::PAIR), list.overflow);
                    let address =
                        if pair_is_on_stack { list.claim_stack(8, Align::ONE) } else { list.claim(ty, starts_pair) };
                    pair_is_on_stack = starts_pair && list.overflow != before;
                    self.memory.store(address, ty, Align::ONE, own)?;
                }
            }
        }
        Ok(first_variadic.unwrap_or(list))
    }

    pub(super) fn start_variadic(&mut self, pointer: Limb) -> Outcome<()> {
        let Some(list) = self.frame().variadic else {
            return undefined("`va_start` in a function that is not variadic");
        };
        self.memory.store_word(pointer, Type::I32, Limb::known(list.integer_offset))?;
        self.memory.store_word(pointer.plus(4), Type::I32, Limb::known(list.vector_offset))?;
        self.memory.store_word(pointer.plus(8), Type::PTR, list.overflow)?;
        self.memory.store_word(pointer.plus(16), Type::PTR, list.registers)
    }
}
