//! The callee's side of the calling convention: receiving arguments, `va_start`, and returning.

use hardie_ir::{Attributes, Convention, Opcode, Param, ParamFlags, Type, Value};
use hardie_mir::{Address, Base, Binding, Class, Inst, Op, Reg, RegSet, Slot, Width};
use smallvec::SmallVec;

use super::Lowering;
use super::stack::STACK_ALIGN;
use crate::abi::{self, Arguments, INT_ARGUMENTS, Place, VECTOR_ARGUMENTS, class_of};
use crate::convention::{self, WIN64_ARGUMENTS};

/// The register save area holds the integer argument registers, then the vector ones.
const SAVED_INT_BYTES: i32 = 8 * INT_ARGUMENTS.len() as i32;
const SAVE_AREA_BYTES: u64 = SAVED_INT_BYTES as u64 + 16 * VECTOR_ARGUMENTS as u64;

impl Lowering<'_> {
    pub(super) fn receive_arguments(&mut self) {
        let arguments = Arguments::new(self.signature);
        let wanted = self.function.params().iter().zip(&self.signature.params).zip(&arguments.places);
        let wanted: SmallVec<[_; 8]> = wanted.filter(|((value, _), _)| self.is_wanted(**value)).collect();
        let registers =
            wanted.iter().filter_map(|(_, place)| if let Place::Reg(reg) = place { Some(*reg) } else { None });
        let unnamed = self.unnamed_registers(&arguments);
        let defs = self.bind_results(registers.chain(unnamed.iter().map(|&(reg, _)| reg)));
        let site = self.site(&[], &defs, RegSet::default());
        self.emit(Inst::bare(Op::Entry).with(site));
        let mut received = defs.iter().map(|binding| binding.value);
        for ((&value, param), &place) in wanted {
            let reg = match place {
                Place::Reg(_) => received.next().expect("one for each register"),
                Place::Stack(offset) if param.flags.contains(ParamFlags::BY_VALUE) => self.lea(incoming(offset)),
                Place::Stack(offset) => {
                    self.load(if param.ty == Type::F80 { Type::F128 } else { param.ty }, incoming(offset))
                }
            };
            let reg = self.normalize(reg, param.ty, param.flags);
            self.define(value, 0, reg);
        }
        for (reg, (_, address)) in received.zip(unnamed) {
            self.store(if reg.class() == Class::Int { Type::I64 } else { Type::F128 }, address, reg.into());
        }
        convention::refusal(self.signature).inspect(|construct| self.refuse(construct));
        if arguments.stack_bytes > i32::MAX as u64 / 2 {
            self.refuse("a list of parameters of 1 GiB or more");
        }
    }

    /// The registers that may hold variadic arguments, each with its place in the save area, if `va_start` needs them.
    fn unnamed_registers(&self, named: &Arguments) -> SmallVec<[(Reg, Address); 2]> {
        if self.signature.convention == Convention::Win64
            && self.signature.variadic.is_some()
            && !self.is(Attributes::NAKED)
        {
            let homes = WIN64_ARGUMENTS.into_iter().zip((0..).map(|position| incoming(8 * position)));
            return homes.skip(named.int_count.into()).collect();
        }
        let Some(area) = self.stack.register_save_area else { return SmallVec::new() };
        let at = |offset| Address::at(Base::Slot(area), offset);
        let ints =
            (named.int_count..INT_ARGUMENTS.len() as u8).map(|n| (INT_ARGUMENTS[usize::from(n)], at(8 * i32::from(n))));
        let vectors =
            (named.vector_count..VECTOR_ARGUMENTS).map(|n| (Reg::xmm(n), at(SAVED_INT_BYTES + 16 * i32::from(n))));
        ints.chain(vectors).collect()
    }

    /// Makes the entry save the registers that may hold variadic arguments.
    fn register_save_area(&mut self) -> Slot {
        let area = self.stack.register_save_area.unwrap_or_else(|| self.new_slot(SAVE_AREA_BYTES, STACK_ALIGN));
        *self.stack.register_save_area.insert(area)
    }

    /// Passes those registers on to a `musttail` callee, as a thunk does. What is on the stack stays there.
    pub(super) fn forward_unnamed(&mut self, uses: &mut super::call::Bindings) {
        if self.signature.convention != hardie_ir::Convention::C {
            return self.refuse("forwarding variadic arguments under any convention but C's");
        }
        self.register_save_area();
        uses.retain(|used| used.physical != Reg::RAX);
        uses.push(Binding { value: self.int(VECTOR_ARGUMENTS.into()), physical: Reg::RAX });
        for (physical, address) in self.unnamed_registers(&Arguments::new(self.signature)) {
            let ty = if physical.class() == Class::Int { Type::I64 } else { Type::F128 };
            uses.push(Binding { value: self.load(ty, address), physical });
        }
    }

    pub(super) fn select_va_start(&mut self, list: Value) {
        if self.signature.convention == Convention::Win64 {
            let named = self.signature.params.iter().filter(|param| !param.flags.contains(ParamFlags::NEST));
            let (next, list) = (self.lea(incoming(8 * named.count() as u64)), self.address(list));
            return self.store(Type::PTR, list, next.into());
        }
        let area = self.register_save_area();
        let (named, list) = (Arguments::new(self.signature), self.address(list));
        let next_registers = [8 * i32::from(named.int_count), SAVED_INT_BYTES + 16 * i32::from(named.vector_count)];
        for (field, offset) in [0, 4].into_iter().zip(next_registers) {
            self.op(Op::StoreImm, Width::Long, &[list.plus(field).into(), i64::from(offset).into()]);
        }
        for (field, address) in [(8, incoming(named.stack_bytes)), (16, Address::at(Base::Slot(area), 0))] {
            let pointer = self.lea(address);
            self.store(Type::PTR, list.plus(field), pointer.into());
        }
    }

    /// Only the lowest bit of an `i1` that another function hands over is sure to be right, unless it extended it.
    pub(super) fn normalize(&mut self, reg: Reg, ty: Type, flags: ParamFlags) -> Reg {
        match ty == Type::I1 && !flags.contains(ParamFlags::ZERO_EXTEND) {
            true => self.op(Op::AndImm, Width::Long, &[reg.into(), 1.into()]),
            false => self.isolate(reg, ty),
        }
    }

    /// In a huge function, a copy between a fixed register and the rest of the program. regalloc2 joins the values that
    /// flow through phis one by one, and rescans them all each time if any has a fixed register.
    pub(super) fn isolate(&mut self, reg: Reg, ty: Type) -> Reg {
        match reg.class() {
            _ if !(self.stack.is_huge && self.optimize) => reg,
            Class::Int => self.op(Op::Mov, Width::Quad, &[reg.into()]),
            Class::Vector if ty.bits() <= 128 => self.op(Op::Movaps, Width::Quad, &[reg.into()]),
            Class::Vector => reg,
        }
    }

    /// A register with `value` extended as `param` asks.
    pub(super) fn hand_over(&mut self, value: Value, param: &Param) -> Reg {
        let is_narrow = class_of(self.function.ty(value)) == Class::Int && self.function.ty(value).bits() < 32;
        if is_narrow && param.flags.contains(ParamFlags::SIGN_EXTEND) {
            self.sign_extend(value, Width::Long)
        } else if is_narrow && param.flags.contains(ParamFlags::ZERO_EXTEND) {
            self.zero_extend(value)
        } else {
            let reg = self.reg(value);
            self.isolate(reg, self.function.ty(value))
        }
    }

    /// The parameter that points to the result, whose address the function must return.
    pub(super) fn struct_return(&self) -> Option<Value> {
        let position =
            self.signature.params.iter().position(|param| param.flags.contains(ParamFlags::STRUCT_RETURN))?;
        (self.signature.result.ty == Type::VOID).then(|| self.function.params()[position])
    }

    /// With an `edge`, this is a copy of the return for that way into its block.
    pub(super) fn select_return(&mut self, terminator: Value, edge: Option<hardie_ir::Successor>) {
        let mut uses = SmallVec::<[Binding; 4]>::new();
        if let Some(pointer) = self.struct_return() {
            uses.push(Binding { value: self.reg(pointer), physical: Reg::RAX });
        }
        for result in self.function.operands(terminator) {
            let places = abi::results(&self.module.context, self.function.ty(result));
            for (index, (_, place)) in places.into_iter().enumerate().rev() {
                match (self.field(result, index as u32).map(|field| self.seen_from(field, edge)), place) {
                    (Some(field), Some(physical)) => {
                        uses.push(Binding { value: self.hand_over(field, &self.signature.result), physical });
                    }
                    (Some(field), None) => self.x87_push(field),
                    (None, Some(_)) => {}
                    (None, None) => {
                        let anything = self.literal(0, 4);
                        self.op(Op::Fld32, Width::Quad, &[anything.into()]);
                    }
                }
            }
        }
        let site = self.site(&uses, &[], RegSet::default());
        self.note_ymm(&[self.signature.result], Type::VOID);
        self.stream.end(Inst::bare(Op::Return).with(site), &[]);
    }

    /// What a chain of `InsertValue`s on poison puts in field `index`; for a value that is no struct, itself.
    pub(super) fn field(&self, mut value: Value, index: u32) -> Option<Value> {
        if !self.function.ty(value).is_aggregate() {
            return Some(value);
        }
        while self.function.opcode(value) == Opcode::InsertValue {
            if self.function.stored(value).immediate() == index {
                return Some(self.function.operand(value, 1));
            }
            value = self.function.operand(value, 0);
        }
        if self.function.opcode(value) == Opcode::Poison { None } else { self.not_legal(value) }
    }
}

/// An argument that the caller passed on the stack.
pub(super) fn incoming(offset: u64) -> Address {
    Address::at(Base::Incoming, offset as i32)
}
