//! C++ exceptions: unwinding, and the `__cxa` functions that throw and catch.

use std::rc::Rc;

use hashbrown::HashMap;

use super::call::Frame;
use super::limb::{Limb, Limbs};
use super::memory::Region;
use super::{Cause, Interpreter, Outcome, undefined};
use crate::{Align, Attributes, Error, Flags, Opcode, Type};

const NULL: Limb = Limb::known(0);
/// The selector of a filter that an exception fails.
const FILTERED: Limb = Limb::known(u32::MAX as u64);

#[derive(Clone, Copy)]
struct Exception {
    type_info: Limb,
    destructor: Limb,
    /// How many handlers and unwindings hold it.
    holders: u32,
}

pub(super) struct Exceptions {
    /// By the address of the thrown object, which also stands for the exception in a landing pad.
    thrown: HashMap<u64, Exception>,
    /// Those being handled, the innermost last.
    caught: Vec<Limb>,
    /// The value of the next landing pad.
    pub landed: [Limb; 2],
}

impl Default for Exceptions {
    fn default() -> Self {
        Self { thrown: HashMap::new(), caught: Vec::new(), landed: [Limb::POISON; 2] }
    }
}

impl Interpreter<'_> {
    /// The number of a type in landing pads. It is an address, since only its identity is determined.
    pub(super) fn selector(&self, type_info: Limb) -> Limb {
        if type_info == NULL { Limb::known(1).doubted_if(true) } else { type_info }
    }

    /// Runs a function of the exception runtime; `None` if `name` is not one.
    pub(super) fn call_exception_runtime(
        &mut self,
        name: &str,
        [first, second, third]: [Limb; 3],
    ) -> Option<Outcome<()>> {
        Some(match name {
            "__cxa_allocate_exception" => self
                .memory
                .allocate(first.bits, Align::of(16), Region::Heap)
                .and_then(|object| self.deliver(Limbs::from_slice(&[object]))),
            "__cxa_throw" => {
                self.exceptions
                    .thrown
                    .insert(first.bits, Exception { type_info: second, destructor: third, holders: 0 });
                self.throw(first)
            }
            "__cxa_rethrow" => {
                self.exceptions.caught.last().copied().map_or(Err(Cause::Abort), |object| self.throw(object))
            }
            "_Unwind_Resume" => self.unwind(first),
            "__cxa_begin_catch" => self.begin_catch(first),
            "__cxa_end_catch" => self.end_catch(),
            _ => return None,
        })
    }

    fn exception(&mut self, object: Limb) -> Outcome<&mut Exception> {
        let address = self.memory.observe(object, "an exception is")?;
        self.exceptions.thrown.get_mut(&address).map_or_else(|| undefined("using an exception that was not thrown"), Ok)
    }

    fn throw(&mut self, object: Limb) -> Outcome<()> {
        let exception = self.exception(object)?;
        exception.holders += 1;
        let type_info = exception.type_info;
        // As in the native unwinder, no cleanup runs unless something will catch.
        for frame in self.frames.iter().rev() {
            if self.landing(frame, type_info)?.is_some_and(|selector| selector != NULL) {
                return self.unwind(object);
            }
        }
        Err(Cause::Abort)
    }

    /// Leaves frames until one's call has a landing pad for the exception.
    pub(super) fn unwind(&mut self, object: Limb) -> Outcome<()> {
        let type_info = self.exception(object)?.type_info;
        while let Some(frame) = self.frames.last() {
            let (routine, base) = (Rc::clone(&frame.routine), frame.base);
            let step = &routine.steps[frame.position];
            let promises = |id| self.module.context.signature(id).attributes.contains(Attributes::NO_UNWIND);
            let landing = self.landing(frame, type_info)?;
            if promises(step.node.signature()) || (landing.is_none() && promises(routine.function.signature)) {
                return undefined("an exception leaves a `nounwind` call or function");
            }
            if let Some(selector) = landing {
                self.exceptions.landed = [object, selector];
                let position = self.follow(&routine, base, step, 1);
                (self.frame().position, self.frame().pending) = (position, None);
                return Ok(());
            }
            self.leave()?;
        }
        Err(Cause::Abort)
    }

    /// The selector with which the landing pad of a frame's call is entered, if it is.
    fn landing(&self, frame: &Frame, thrown: Limb) -> Outcome<Option<Limb>> {
        let (routine, function) = (&frame.routine, &frame.routine.function);
        let call = &routine.steps[frame.position];
        if call.node.opcode != Opcode::Invoke {
            return Ok(None);
        }
        let pad = &routine.steps[routine.starts[function.successors(function.block_of(call.value))[1].block]];
        for clause in function.operands(pad.value) {
            let types = routine.read(&[], routine.places[clause]);
            let mut listed = false;
            for &candidate in types {
                listed |= self.catches(candidate, thrown)?;
            }
            match (function.ty(clause) == Type::PTR, listed) {
                (true, true) => return Ok(Some(self.selector(types[0]))),
                (false, false) => return Ok(Some(FILTERED)),
                _ => {}
            }
        }
        Ok(pad.node.flags.contains(Flags::CLEANUP).then_some(NULL))
    }

    /// Whether a handler for `handled` takes `thrown`, through single inheritance at most.
    fn catches(&self, handled: Limb, mut thrown: Limb) -> Outcome<bool> {
        for _ in 0..self.module.globals.len() {
            if handled == NULL || handled == thrown {
                return Ok(true);
            }
            let Some(global) = self.memory.global_at(thrown.bits) else { break };
            let name = &self.module.globals[global].name;
            let is_fundamental = name.len() == "_ZTIi".len();
            match self.memory.contents(global).len() {
                0 if is_fundamental => return Ok(false),
                16 => return Ok(false),
                24 => thrown = self.memory.load_word(thrown.plus(16), Type::PTR)?,
                _ => return Err(Error::unsupported(format!("interpreting the catching of `@{name}`")).into()),
            }
        }
        undefined("an exception has no type")
    }

    fn begin_catch(&mut self, object: Limb) -> Outcome<()> {
        let type_info = self.exception(object)?.type_info;
        self.exceptions.caught.push(object);
        let global = self.memory.global_at(type_info.bits);
        let is_pointer = global.is_some_and(|global| self.module.globals[global].name.starts_with(b"_ZTIP"));
        let value = if is_pointer { self.memory.load_word(object, Type::PTR)? } else { object };
        self.deliver(Limbs::from_slice(&[value]))
    }

    fn end_catch(&mut self) -> Outcome<()> {
        let Some(object) = self.exceptions.caught.pop() else {
            return undefined("ending a handler that has not begun");
        };
        let exception = self.exception(object)?;
        exception.holders = exception.holders.saturating_sub(1);
        match *exception {
            Exception { holders: 1.., .. } => {}
            Exception { destructor: NULL, .. } => {
                self.exceptions.thrown.remove(&object.bits);
                self.memory.free(object.bits, Region::Heap)?;
            }
            Exception { destructor, .. } => return self.enter_at(destructor, &[Type::PTR.into()], &[object]),
        }
        self.deliver(Limbs::new())
    }
}
