//! Frames: calling, returning, and the promises of parameters and results.

use std::rc::Rc;

use super::library::Sort;
use super::limb::{self, Limb, Limbs, State};
use super::routine::{Routine, Step};
use super::variadic::VaList;
use super::{Cause, Interpreter, Outcome, undefined};
use crate::assembly::{Assembly, Constraint};
use crate::{Align, Attributes, Block, Flags, Global, GlobalKind, Opcode, Param, ParamFlags, Signature, Type};

const DEEPEST: usize = 1 << 20;
const MOST_REGISTERS: usize = 1 << 26;

pub(super) struct Frame {
    pub routine: Rc<Routine>,
    /// The step that runs, or that waits for a callee.
    pub position: usize,
    /// Its first register.
    pub base: usize,
    /// Its first stack object.
    stack_start: usize,
    /// Its first stack object that `stackrestore` may end.
    pub dynamic_start: usize,
    /// Tells it from other frames that have had its place.
    pub serial: u64,
    pub variadic: Option<VaList>,
    /// What its call waits for, other than the callee's body.
    pub pending: Option<Pending>,
}

/// Work that stands between the next return to a frame and the end of its call.
pub(super) enum Pending {
    /// A `qsort` waits for a comparison.
    Sort(Box<Sort>),
    /// A call of an `ifunc` waits for the resolver.
    Resolver,
}

impl<'a> Interpreter<'a> {
    pub(super) fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("an instruction runs in a frame")
    }

    /// Runs a call, a return or a `resume`.
    pub(super) fn transfer(&mut self, routine: &Routine, step: &Step) -> Outcome<()> {
        let base = self.frame().base;
        let mut first = Limbs::from_slice(routine.read(&self.registers[base..], step.operands[0]));
        match step.node.opcode {
            Opcode::Return => {
                let signature = self.module.context.signature(routine.function.signature);
                if signature.attributes.contains(Attributes::NO_RETURN) {
                    return undefined("a `noreturn` function returns");
                }
                self.keep_promises(&signature.result, &mut first)?;
                self.leave()?;
                self.deliver(first)
            }
            Opcode::Resume => {
                self.leave()?;
                self.unwind(first[0])
            }
            _ => self.dispatch(first[0]),
        }
    }

    /// Makes the innermost frame's call, to `target`.
    fn dispatch(&mut self, target: Limb) -> Outcome<()> {
        let Frame { ref routine, position, base, .. } = *self.frame();
        let routine = Rc::clone(routine);
        let step = &routine.steps[position];
        let signature = self.module.context.signature(step.node.signature());
        let mut arguments = Vec::new();
        for (param, operand) in signature.params.iter().zip(routine.function.operands(step.value).skip(1)) {
            let start = arguments.len();
            arguments.extend_from_slice(routine.read(&self.registers[base..], routine.places[operand]));
            self.keep_promises(param, &mut arguments[start..])?;
        }
        if let Some(id) = routine.function.called_assembly(step.value) {
            return self.deliver(self.pass_through(self.module.context.assembly(id), signature, &arguments)?);
        }
        let callee = self.callee_at(target)?;
        match &self.module.globals[callee].kind {
            &GlobalKind::IFunc { resolver } => {
                self.frame().pending = Some(Pending::Resolver);
                self.enter_at(self.memory.address_of(resolver), &[], &[])
            }
            GlobalKind::Function(function) if function.defined => {
                let result = self.module.context.signature(self.routine(callee)?.function.signature).result.ty;
                if step.ty != Type::VOID && step.ty != result && routine.function.use_count(step.value) > 0 {
                    return undefined(format!("a call expects {:?} from a function that returns {result:?}", step.ty));
                }
                let replaces = step.node.flags.contains(Flags::MUST_TAIL);
                self.enter(callee, &signature.params, &arguments, replaces)
            }
            _ => self.call_library(callee, signature, &arguments),
        }
    }

    /// The result of inline assembly without instructions: each output is the input that is tied to it, or is left open.
    fn pass_through(&self, assembly: &Assembly, call: &Signature, mut arguments: &[Limb]) -> Outcome<Limbs> {
        let (context, ty) = (&self.module.context, call.result.ty);
        let refuse = |what| Err(crate::Error::unsupported(format!("interpreting inline assembly {what}")).into());
        if !assembly.template.trim().is_empty() {
            return refuse("that has instructions");
        }
        let mut result = limb::undef(context, ty);
        for (constraint, param) in assembly.constraints().filter(Constraint::takes_argument).zip(&call.params) {
            let input = arguments.split_off(..limb::count(context, param.ty)).unwrap_or_default();
            let Ok(tied) = constraint.codes.parse() else { continue };
            let field = assembly.constraints().take(tied).filter(Constraint::gives_result).count() as u32;
            let (start, output) = match ty.is_aggregate() {
                true if field < context.aggregate(ty).count() => {
                    (limb::field_start(context, ty, field), context.aggregate(ty).field(field))
                }
                _ => (0, ty),
            };
            if output != param.ty || !assembly.constraints().nth(tied).is_some_and(|own| own.gives_result()) {
                return refuse("whose tied operands differ in kind");
            }
            result[start..][..input.len()].copy_from_slice(input);
        }
        Ok(result)
    }

    fn callee_at(&self, target: Limb) -> Outcome<Global> {
        let global = self.memory.global_at(self.memory.observe(target, "a call of")?);
        let is_code = |&global: &Global| {
            matches!(self.module.globals[global].kind, GlobalKind::Function(_) | GlobalKind::IFunc { .. })
        };
        global.filter(is_code).map_or_else(|| undefined("a call of an address that is not a function's"), Ok)
    }

    /// Starts the defined function at `target`.
    pub(super) fn enter_at(&mut self, target: Limb, params: &[Param], arguments: &[Limb]) -> Outcome<()> {
        self.enter(self.callee_at(target)?, params, arguments, false)
    }

    fn routine(&mut self, global: Global) -> Outcome<Rc<Routine>> {
        if let Some(routine) = &self.routines[global] {
            return Ok(Rc::clone(routine));
        }
        let data = &self.module.globals[global];
        if !data.function().is_some_and(|function| function.defined) {
            return Err(crate::Error::unsupported(format!("interpreting a call back to `@{}`", data.name)).into());
        }
        let function = self.bodies.load(self.module, global)?;
        let routine = Rc::new(Routine::new(&self.module.context, &self.memory, global, function)?);
        Ok(Rc::clone(self.routines[global].insert(routine)))
    }

    /// Pushes a frame, or puts it in the innermost one's place. Surplus arguments are ignored, as old C needs.
    fn enter(&mut self, callee: Global, params: &[Param], arguments: &[Limb], replaces: bool) -> Outcome<()> {
        let routine = self.routine(callee)?;
        let signature: &'a Signature = self.module.context.signature(routine.function.signature);
        let agree = |(own, given): (&Param, &Param)| own.ty == given.ty;
        if params.len() < signature.params.len() || !signature.params.iter().zip(params).all(agree) {
            return undefined(format!("a call's arguments do not match `@{}`", self.module.globals[callee].name));
        }
        let mut stack_start = self.stack.len();
        let mut values = self.receive(signature, arguments)?;
        let variadic = signature.variadic.map(|fixed| self.spill_arguments(params, fixed, arguments)).transpose()?;
        if replaces {
            // The copies that were just made outlive the caller's objects.
            let copies = self.stack.split_off(stack_start);
            self.leave()?;
            stack_start = self.stack.len();
            self.stack.extend(copies);
        }
        let base = self.frames.last().map_or(0, |frame| frame.base + frame.routine.frame_size);
        if self.frames.len() >= DEEPEST || base + routine.frame_size > MOST_REGISTERS {
            return Err(Cause::Exhausted("stack"));
        }
        if self.registers.len() < base + routine.frame_size {
            self.registers.resize(base + routine.frame_size, Limb::POISON);
        }
        for &param in routine.function.params().iter().rev() {
            let start = values.len() - routine.places[param].size as usize;
            self.set(base, routine.places[param], &values[start..]);
            values.truncate(start);
        }
        self.allocate_slots(&routine, base)?;
        self.calls += 1;
        if let Some(watcher) = &mut self.on_block {
            watcher(callee, None, Block::ENTRY);
        }
        let (dynamic_start, serial) = (self.stack.len(), self.calls);
        self.frames.push(Frame {
            routine,
            position: 0,
            base,
            stack_start,
            dynamic_start,
            serial,
            variadic,
            pending: None,
        });
        Ok(())
    }

    /// The limbs of the parameters as the callee sees them.
    fn receive(&mut self, signature: &Signature, arguments: &[Limb]) -> Outcome<Vec<Limb>> {
        let mut values = Vec::new();
        for param in &signature.params {
            let start = values.len();
            values.extend_from_slice(&arguments[start..][..limb::count(&self.module.context, param.ty)]);
            if param.flags.contains(ParamFlags::BY_VALUE) {
                let copy = self.allocate_on_stack(param.bytes.into(), param.align)?;
                self.memory.copy(copy, values[start], param.bytes.into())?;
                values[start] = copy;
            }
            self.keep_promises(param, &mut values[start..])?;
        }
        Ok(values)
    }

    fn allocate_slots(&mut self, routine: &Routine, base: usize) -> Outcome<()> {
        for slot in routine.function.slots() {
            let node = routine.function.stored(slot);
            let address = self.allocate_on_stack(node.bits(), node.align())?;
            self.set(base, routine.places[slot], &[address]);
        }
        for &slot in &routine.dormant_slots {
            self.memory.set_lifetime(routine.read(&self.registers[base..], routine.places[slot])[0].bits, false);
        }
        Ok(())
    }

    /// Pops the innermost frame.
    pub(super) fn leave(&mut self) -> Outcome<()> {
        let Some(Frame { routine, base, stack_start, .. }) = self.frames.pop() else { return Ok(()) };
        if self.keeps_samples {
            self.samples.insert(routine.global, self.registers[base..][..routine.frame_size].to_vec());
        }
        self.release_stack(stack_start)
    }

    /// Hands a result to whatever waits for it.
    pub(super) fn deliver(&mut self, mut result: Limbs) -> Outcome<()> {
        let Some(frame) = self.frames.last_mut() else {
            self.result = result;
            return Ok(());
        };
        let first = result.first().copied().unwrap_or(Limb::POISON);
        match frame.pending.take() {
            Some(Pending::Sort(sort)) => return self.continue_sort(sort, first),
            Some(Pending::Resolver) => return self.dispatch(first),
            None => {}
        }
        let (routine, base, position) = (Rc::clone(&frame.routine), frame.base, frame.position);
        let step = &routine.steps[position];
        result.resize(step.result.size as usize, Limb::known(0));
        self.keep_promises(&self.module.context.signature(step.node.signature()).result, &mut result)?;
        self.set(base, step.result, &result);
        let next = if step.node.opcode == Opcode::Invoke { self.follow(&routine, base, step, 0) } else { position + 1 };
        self.frame().position = next;
        Ok(())
    }

    /// Applies `nonnull`, `align`, `noundef` and `dereferenceable`.
    fn keep_promises(&self, param: &Param, limbs: &mut [Limb]) -> Outcome<()> {
        if let ([pointer], Type::PTR) = (&mut *limbs, param.ty) {
            let is_copied = param.flags.contains(ParamFlags::BY_VALUE);
            let non_null = param.flags.contains(ParamFlags::NON_NULL);
            if (non_null && pointer.bits == 0) || (!is_copied && Align::of(pointer.bits) < param.align) {
                *pointer = Limb::POISON;
            } else if (non_null || param.align > Align::ONE) && pointer.state == State::Plain {
                *pointer = pointer.doubted_if(pointer.unknown != 0);
            }
            self.memory.read(*pointer, param.bytes.into(), Align::ONE)?;
        }
        if param.flags.contains(ParamFlags::NO_UNDEF) {
            self.require_defined(limbs, "a `noundef` argument or result is")?;
        }
        Ok(())
    }
}
