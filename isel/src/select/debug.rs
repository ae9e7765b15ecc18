//! Carries debug information over to the machine function, once all its instructions are there.

use hardie_ir::{Flags, IdVec, Opcode, ParamFlags, Type, Value};
use hardie_mir::{Address, Base, DebugInfo, Holder, Op, Reg, Storage};

use super::Lowering;
use crate::abi::{Arguments, Place, class_of};

/// A wider value may lose its upper half without any instruction naming its register.
const WIDEST: u32 = 128;

impl Lowering<'_> {
    pub(super) fn describe(&mut self) {
        let function = self.function;
        let mut insts = std::mem::take(&mut self.out.insts);
        let arguments = Arguments::new(self.signature);
        // A tail call puts its own arguments where the function's were.
        let keeps_arguments = arguments.stack_bytes == 0 || insts.iter().all(|inst| inst.op != Op::TailCall);
        let (mut holders, mut numbers) = (IdVec::default(), IdVec::filled(function.value_count(), Value::NONE));
        let source = function.transfer_source(insts.iter_mut().map(|inst| &mut inst.origin.location), true, |value| {
            if numbers[value] == Value::NONE {
                numbers[value] = holders.add(self.holder(value, &arguments.places, keeps_arguments)?);
            }
            Some(numbers[value])
        });
        (self.out.insts, self.out.debug) = (insts, DebugInfo { source, holders, ..DebugInfo::default() });
    }

    fn holder(&mut self, value: Value, places: &[Place], keeps_arguments: bool) -> Option<Holder> {
        let (node, ty) = (self.function.stored(value), self.function.ty(value));
        if ty.is_aggregate() || ty.bits() > WIDEST || (ty.is_vector() && ty.element() == Type::I1) {
            return None;
        }
        let (mut storage, mut arrives_in) = (self.storage(value), Reg::NONE);
        if node.opcode == Opcode::Param {
            let index = node.immediate() as usize;
            let flags = self.signature.params[index].flags;
            let incoming = |offset| Some(Address::at(Base::Incoming, i32::try_from(offset).ok()?));
            match places[index] {
                _ if ty == Type::I1 && !flags.contains(ParamFlags::ZERO_EXTEND) => {}
                Place::Reg(register) => arrives_in = register,
                Place::Stack(offset) if flags.contains(ParamFlags::BY_VALUE) => {
                    storage = Storage::Address(incoming(offset)?)
                }
                Place::Stack(offset) if keeps_arguments => storage = Storage::Memory(incoming(offset)?),
                Place::Stack(_) => {}
            }
        }
        let is_held = !matches!(storage, Storage::None) || arrives_in != Reg::NONE;
        is_held.then_some(Holder { storage, arrives_in, bytes: ty.bits().div_ceil(8) as u8 })
    }

    fn storage(&mut self, value: Value) -> Storage {
        let function = self.function;
        if function.opcode(value) == Opcode::Slot && !self.is_over_aligned(value) {
            let slot = self.slots[value].some().filter(|_| !function.flags(value).contains(Flags::GUARD));
            slot.map_or(Storage::None, |slot| Storage::Address(Address::at(Base::Slot(slot), 0)))
        } else if self.is_wanted(value) {
            let own = Reg::virtual_at(class_of(function.ty(value)), self.regs[value].virtual_index() as u32);
            // A value that has a home in memory defines no register, so it is not found.
            Storage::Register(self.stream.current_name(own))
        } else if function.opcode(value) == Opcode::ExtractValue && self.is_wanted(function.operand(value, 0)) {
            let index =
                self.regs[function.operand(value, 0)].virtual_index() as u32 + function.stored(value).immediate();
            Storage::Register(self.stream.current_name(Reg::virtual_at(class_of(function.ty(value)), index)))
        } else {
            Storage::None
        }
    }
}
