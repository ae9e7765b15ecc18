//! Inline assembly: brings each operand to its place, and leaves the text to the emitter.

mod constraint;
mod template;

use hardie_ir::assembly::{Assembly, Piece, Purpose};
use hardie_ir::{Attributes, Error, Opcode, ParamFlags, Type, Value};
use hardie_mir::{Address, Base, Binding, Class, Inst, Op, Reg, RegSet, Statement, Width};

use super::Lowering;
use super::stack::STACK_ALIGN;
use crate::abi::class_of;
use constraint::{Clobbers, Home, Known, Operand};
use template::Printed;

/// One statement while it is selected.
struct Plan<'a> {
    operands: Vec<Operand<'a>>,
    /// The argument of each operand that has one.
    values: Vec<Value>,
    homes: Vec<Home>,
    clobbers: Clobbers,
    uses: Vec<Binding>,
    defs: Vec<Binding>,
    statement: Statement,
}

impl Plan<'_> {
    /// Where an operand is, looking through a tie.
    fn home(&self, position: usize) -> Home {
        if let Home::Tied(output) = self.homes[position] { self.homes[output] } else { self.homes[position] }
    }

    fn results(&self) -> impl Iterator<Item = usize> + use<> {
        let positions = (0..self.operands.len()).filter(|&position| self.operands[position].constraint.gives_result());
        positions.collect::<Vec<_>>().into_iter()
    }

    /// The inputs on the x87 stack, from its top down.
    fn stacked_inputs(&self) -> Vec<(u8, usize)> {
        let inputs = (0..self.operands.len()).filter(|&position| self.operands[position].constraint.takes_argument());
        let depth =
            |position| if let Home::Stack(depth) = self.home(position) { Some((depth, position)) } else { None };
        let mut stacked: Vec<_> = inputs.filter_map(depth).collect();
        stacked.sort_unstable();
        stacked
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn select_assembly(&mut self, call: Value, assembly: &'a Assembly) {
        if let Err(error) = self.try_assembly(call, assembly) {
            self.refusal.get_or_insert(error);
        }
    }

    fn try_assembly(&mut self, call: Value, assembly: &'a Assembly) -> Result<(), Error> {
        let pieces = assembly.pieces()?;
        let mut plan = self.plan_assembly(call, assembly, &pieces)?;
        let mut printed = self.pass_operands(&mut plan);
        self.bind_outputs(&mut plan, &mut printed);
        let types: Vec<Type> = plan.operands.iter().map(|operand| operand.ty).collect();
        if types.iter().any(|ty| ty.bits() > 128) {
            self.out.vectors = hardie_mir::Vectors::Ymm;
        }
        plan.statement.fragments = template::expand(&pieces, &printed, &types, assembly.intel)?;
        plan.statement.site = self.site(&plan.uses, &[], plan.clobbers.registers);
        // Unlike a call's, these definitions may lack a register.
        let site = &mut self.out.sites[plan.statement.site as usize];
        site.defs.end += plan.defs.len() as u32;
        let fixed = plan.defs.iter().map(|def| def.physical).filter(|&register| register != Reg::NONE);
        site.clobbers = fixed.fold(site.clobbers, |set, register| set.without(register));
        self.out.bindings.extend(&plan.defs);
        self.emit(Inst::bare(Op::Assembly).with(plan.statement.site));
        self.take_outputs(call, &plan);
        self.out.frame.calls |= assembly.uses_stack && !self.is(Attributes::NAKED);
        self.out.statements.push(plan.statement);
        Ok(())
    }

    fn plan_assembly(&self, call: Value, assembly: &'a Assembly, pieces: &[Piece]) -> Result<Plan<'a>, Error> {
        let (mut arguments, result) = (self.function.operands(call).skip(1), self.function.ty(call));
        let fields = result.is_aggregate().then(|| self.module.context.aggregate(result));
        let mut results = (0..).map(|index| fields.map_or(result, |fields| fields.field(index)));
        let (mut operands, mut values, mut clobbers) = (Vec::new(), Vec::new(), Clobbers::default());
        for constraint in assembly.constraints() {
            if constraint.purpose == Purpose::Clobber {
                clobbers.add(&constraint);
                continue;
            }
            let value = constraint.takes_argument().then(|| arguments.next().expect("verified"));
            let ty = value.map_or_else(|| results.next().expect("verified"), |value| self.function.ty(value));
            let known = value.and_then(|value| self.known(value));
            operands.push(Operand { constraint, ty, known, is_printed: false, needs_high_byte: false });
            values.push(value.unwrap_or(Value::NONE));
        }
        for &piece in pieces {
            let Piece::Operand(position, modifier) = piece else { continue };
            let operand = operands.get_mut(position);
            let operand = operand.ok_or_else(|| Error::new(format!("inline assembly has no operand `${position}`")))?;
            operand.is_printed = true;
            operand.needs_high_byte |= modifier == "h";
        }
        for position in 0..operands.len() {
            let output = operands[position].constraint.all_codes().find_map(|code| code.parse::<usize>().ok());
            if let Some(output) = output.filter(|&output| output < position) {
                operands[output].needs_high_byte |= operands[position].needs_high_byte;
            }
        }
        let needs_base = |(operand, &value): (&Operand, &Value)| {
            operand.constraint.indirect && operand.is_printed && self.fixed_address(value).is_none()
        };
        let needs_base: Vec<bool> = operands.iter().zip(&values).map(needs_base).collect();
        let homes = constraint::place(&operands, &needs_base, clobbers, self.optimize)?;
        let statement = Statement { intel: assembly.intel, ..Statement::default() };
        Ok(Plan { operands, values, homes, clobbers, uses: Vec::new(), defs: Vec::new(), statement })
    }

    fn known(&self, value: Value) -> Option<Known> {
        let function = self.function;
        let inner = if function.opcode(value) == Opcode::PtrToInt { function.operand(value, 0) } else { value };
        let number = if function.ty(value) == Type::I1 { self.immediate(value) } else { function.as_signed(value) };
        let symbol = function.as_global(inner).map(|(global, number)| Known { symbol: Some(global), number });
        symbol.or(number.map(|number| Known { symbol: None, number }))
    }

    /// Brings the arguments to their places. Says how to print each operand, apart from outputs in registers.
    fn pass_operands(&mut self, plan: &mut Plan) -> Vec<Printed> {
        let mut printed = Vec::new();
        for (position, operand) in plan.operands.iter().enumerate() {
            let value = plan.values[position];
            printed.push(match plan.home(position) {
                Home::Register(class, physical) if value != Value::NONE => {
                    let value = self.reg(value);
                    plan.uses.push(Binding { value: self.move_to_class(value, class), physical });
                    match operand.constraint.indirect || operand.constraint.codes == "p" {
                        true => Printed::Memory(Address::NONE, Some(plan.uses.len() - 1)),
                        false => Printed::Register(plan.uses.len() - 1, class, physical),
                    }
                }
                Home::Memory if !operand.is_printed => Printed::Nothing,
                Home::Memory if operand.constraint.indirect => {
                    Printed::Memory(self.fixed_address(value).expect("it needs no base"), None)
                }
                Home::Memory => {
                    let ty = if operand.ty == Type::I1 { Type::I8 } else { operand.ty };
                    let copy = Address::at(Base::Slot(self.new_slot(self.module.context.size(ty), STACK_ALIGN)), 0);
                    let value = self.reg(value);
                    self.store(if ty == Type::F80 { Type::F128 } else { ty }, copy, value.into());
                    Printed::Memory(copy, None)
                }
                Home::Immediate => Printed::Immediate(operand.known.expect("it was chosen for being known")),
                Home::Stack(depth) => Printed::Stack(depth),
                _ => Printed::Nothing,
            });
        }
        plan.stacked_inputs().into_iter().rev().for_each(|(_, position)| self.x87_push(plan.values[position]));
        printed
    }

    fn bind_outputs(&mut self, plan: &mut Plan, printed: &mut [Printed]) {
        for position in plan.results() {
            let Home::Register(class, physical) = plan.homes[position] else { continue };
            let index = plan.defs.len();
            plan.defs.push(Binding { value: self.new_reg(class), physical });
            printed[position] = Printed::Register(plan.uses.len() + index, class, physical);
            if physical == Reg::NONE {
                plan.statement.early |= u64::from(plan.operands[position].constraint.early) << index;
                let input = plan.homes.iter().position(|&home| home == Home::Tied(position));
                if let Some(Printed::Register(reused, ..)) = input.map(|input| printed[input]) {
                    plan.statement.tied = Some((index, reused));
                }
            }
        }
    }

    /// Reads the flags first, while they last, and leaves the x87 stack empty.
    fn take_outputs(&mut self, call: Value, plan: &Plan) {
        let mut defs = plan.defs.iter();
        let (mut outputs, mut stacked) = (Vec::new(), Vec::new());
        for (position, field) in plan.results().zip(0..) {
            let ty = plan.operands[position].ty;
            match plan.homes[position] {
                Home::Flag(condition) => {
                    let flag = self.op(Op::Set, Width::Byte, &[condition.into()]);
                    outputs.push((field, ty, self.op(Op::MovZxByte, Width::Long, &[flag.into()])));
                }
                Home::Stack(depth) => stacked.push((depth, field, ty)),
                _ => outputs.push((field, ty, defs.next().expect("one for each register").value)),
            }
        }
        stacked.sort_unstable_by_key(|output| output.0);
        outputs.extend(stacked.iter().map(|&(_, field, ty)| (field, ty, self.x87_pop(ty))));
        for (depth, position) in plan.stacked_inputs() {
            let is_clobbered = plan.clobbers.stack >> depth & 1 != 0 && plan.operands[position].constraint.codes != "f";
            if !is_clobbered && !matches!(plan.homes[position], Home::Tied(_)) {
                self.op(Op::Fpop, Width::Quad, &[]);
            }
        }
        for (field, ty, register) in outputs {
            let register = self.move_to_class(register, class_of(ty));
            let register = self.normalize(register, ty, ParamFlags::empty());
            self.define(call, field, register);
        }
    }

    fn move_to_class(&mut self, register: Reg, class: Class) -> Reg {
        match (register.class(), class) {
            (Class::Int, Class::Vector) => self.op(Op::MovqToVector, Width::Quad, &[register.into()]),
            (Class::Vector, Class::Int) => self.op(Op::MovqFromVector, Width::Quad, &[register.into()]),
            _ => register,
        }
    }

    /// Settles what the frame owes to the function's statements.
    pub(super) fn fit_frame_to_assembly(&mut self) {
        let out = &mut *self.out;
        if self.signature.attributes.contains(Attributes::NAKED) {
            out.frame.preserved = RegSet::default();
            (out.frame.frame_pointer, out.frame.realign) = (false, false);
            if !out.frame.slots.is_empty() || out.frame.calls || out.frame.dynamic {
                self.refuse("a `naked` function that needs a frame");
            }
            return;
        }
        let touches_base = |statement: &Statement| {
            let site = out.sites[statement.site as usize];
            let bindings = &out.bindings[site.uses.start as usize..site.defs.end as usize];
            site.clobbers.contains(Reg::RBP) || bindings.iter().any(|binding| binding.physical == Reg::RBP)
        };
        // Text that pushes rarely says so.
        out.frame.red_zone &= out.statements.iter().all(|statement| statement.fragments.is_empty());
        if out.frame.frame_pointer && out.statements.iter().any(touches_base) {
            self.refuse("inline assembly that takes `rbp` in a function with a frame pointer");
        }
    }
}
