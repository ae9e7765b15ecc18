//! What a function does with each pointer and with the addresses derived from it, wherever in the body that happens.

use bitflags::bitflags;
use hardie_ir::{Attributes, Flags, Function, IdVec, MemoryEffects, Opcode, ParamFlags, Type, Value};

use crate::unit::{CallFacts, Unit};

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Touch: u8 {
        const READ = 1;
        const WRITE = 2;
        /// A copy goes where it cannot be followed: into memory, an integer, a callee that keeps it, or a choice
        /// between objects.
        const ESCAPE = 4;
        /// Such a copy may be written through.
        const ESCAPE_TO_WRITER = 8;
        /// Something depends on the address itself.
        const OBSERVE = 16;
        const LOST = Self::ESCAPE.bits() | Self::ESCAPE_TO_WRITER.bits() | Self::OBSERVE.bits();
    }
}

/// The longest chain of address arithmetic that is followed. The end of a longer one counts as an escaped copy.
pub const MAX_DERIVATIONS: usize = 10;
/// How often the phis of pointers are visited before all are given up.
const MAX_SOURCE_ROUNDS: usize = 8;

pub fn is_derivation(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Offset | Opcode::Index)
}

/// The pointer that `address` is computed from.
#[inline]
pub fn root_of(function: &Function, mut address: Value) -> Value {
    for _ in 0..MAX_DERIVATIONS {
        if !is_derivation(function.opcode(address)) {
            break;
        }
        address = function.operand(address, 0);
    }
    address
}

/// What a call does through its pointer argument `index`.
pub fn argument_touch(call: &CallFacts, index: usize) -> Touch {
    let flags = call.argument(index);
    if flags.contains(ParamFlags::BY_VALUE) {
        return Touch::READ;
    }
    let mut touch = Touch::empty();
    touch.set(Touch::ESCAPE, !flags.contains(ParamFlags::NO_CAPTURE));
    touch.set(Touch::ESCAPE_TO_WRITER, !flags.intersects(ParamFlags::NO_CAPTURE | ParamFlags::NO_WRITE_CAPTURE));
    touch.set(Touch::OBSERVE, !flags.contains(ParamFlags::NO_OBSERVE));
    touch.set(Touch::READ, call.memory.contains(MemoryEffects::READ_ARGUMENTS) && !flags.contains(ParamFlags::NO_READ));
    let may_write = call.memory.contains(MemoryEffects::WRITE_ARGUMENTS);
    touch.set(Touch::WRITE, may_write && !flags.contains(ParamFlags::NO_WRITE));
    touch
}

pub fn is_choice(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Phi | Opcode::Select)
}

/// The phis and selects whose pointers all come from one slot, parameter or call, each with that source. Sorted.
fn find_sources(function: &Function, unit: &Unit) -> Vec<(Value, Value)> {
    let choices = function.values_with([Opcode::Phi, Opcode::Select]).filter(|&own| function.ty(own) == Type::PTR);
    // A source is at first unset. It then becomes a value, and finally the choice itself if there are several.
    let mut sources: Vec<(Value, Value)> = choices.map(|own| (own, Value::NONE)).collect();
    let ignores_null = !unit.attributes.contains(Attributes::NULL_POINTER_IS_VALID);
    for _ in 0..MAX_SOURCE_ROUNDS {
        let mut changed = false;
        for position in 0..sources.len() {
            let (choice, old) = sources[position];
            let mut operands = function.operands(choice).skip(usize::from(function.opcode(choice) == Opcode::Select));
            let merge = |merged: Value, operand: Value| {
                let root = root_of(function, operand);
                let source = match function.opcode(root) {
                    Opcode::Slot | Opcode::Param | Opcode::Call | Opcode::Invoke => root,
                    Opcode::Undef | Opcode::Poison => Value::NONE,
                    Opcode::Const if ignores_null && function.is_zero(operand) => Value::NONE,
                    Opcode::Phi | Opcode::Select => source_in(&sources, root).filter(|&source| source != root)?,
                    _ => return None,
                };
                (merged == source || merged == Value::NONE || source == Value::NONE).then(|| merged.min(source))
            };
            if old != choice {
                sources[position].1 = operands.try_fold(old, merge).unwrap_or(choice);
                changed |= sources[position].1 != old;
            }
        }
        if !changed {
            sources.retain(|&(choice, source)| source != choice && source != Value::NONE);
            return sources;
        }
    }
    Vec::new()
}

fn source_in(sources: &[(Value, Value)], choice: Value) -> Option<Value> {
    sources.binary_search_by_key(&choice, |&(own, _)| own).ok().map(|position| sources[position].1)
}

/// The touches of each [root](root_of). Those of a choice within one object count for that object.
#[derive(Default)]
pub struct Touches {
    roots: IdVec<Value, Touch>,
    sources: Vec<(Value, Value)>,
    /// Whether the function calls something like `setjmp`.
    pub returns_twice: bool,
}

impl Touches {
    pub fn new(function: &Function, unit: &Unit) -> Self {
        let (roots, sources) = (IdVec::filled(function.value_count(), Touch::empty()), find_sources(function, unit));
        let mut touches = Self { roots, sources, returns_twice: false };
        for value in function.values() {
            if function.opcode(value).is_instruction() {
                touches.add_instruction(function, unit, value);
            } else if function.opcode(value) == Opcode::Compound {
                function.elements(value).iter().for_each(|&element| touches.roots[element] |= Touch::LOST);
            }
        }
        touches
    }

    /// Everything, for a value that is newer than the analysis.
    #[inline]
    pub fn of(&self, root: Value) -> Touch {
        self.roots.get(root.0 as usize).copied().unwrap_or(Touch::all())
    }

    /// The object that a root lies in, which is the root itself unless it is a choice within one object.
    #[inline]
    pub fn source(&self, function: &Function, root: Value) -> Value {
        if is_choice(function.opcode(root)) { source_in(&self.sources, root).unwrap_or(root) } else { root }
    }

    /// Whether `value` was there when the analysis was made.
    pub fn has_seen(&self, value: Value) -> bool {
        (value.0 as usize) < self.roots.len()
    }

    #[inline]
    fn add_instruction(&mut self, function: &Function, unit: &Unit, instruction: Value) {
        let node = function.stored(instruction);
        let Self { roots, sources, .. } = self;
        let mut add = |operand: Value, touch: Touch| {
            if function.ty(operand) == Type::PTR {
                let root = root_of(function, operand);
                let source = is_choice(function.opcode(root)).then(|| source_in(sources, root)).flatten();
                roots[source.unwrap_or(root)] |= touch;
            }
        };
        let operand = |index| function.operand(instruction, index);
        match node.opcode {
            Opcode::Load if node.is_plain_access() => add(operand(0), Touch::READ),
            Opcode::Store if node.is_plain_access() => {
                add(operand(0), Touch::WRITE);
                add(operand(1), Touch::LOST);
            }
            Opcode::Memcpy | Opcode::Memmove | Opcode::Memset if !node.flags.contains(Flags::VOLATILE) => {
                add(operand(0), Touch::WRITE);
                add(operand(1), Touch::READ);
            }
            // These take no pointers.
            opcode if (Opcode::Add..Opcode::ICmp).contains(&opcode) || opcode == Opcode::Jump => {}
            Opcode::Offset | Opcode::Index if !is_derivation(function.opcode(root_of(function, instruction))) => {}
            Opcode::Phi | Opcode::Select if source_in(sources, instruction).is_some() => {}
            Opcode::ICmp if !function.is_zero(operand(1)) => (0..2).for_each(|side| add(operand(side), Touch::OBSERVE)),
            Opcode::ICmp | Opcode::LifetimeStart | Opcode::LifetimeEnd | Opcode::Prefetch => {}
            Opcode::Call | Opcode::Invoke => {
                let call = unit.call(function, instruction);
                self.returns_twice |= call.attributes.contains(Attributes::RETURNS_TWICE);
                for (index, argument) in function.operands(instruction).skip(1).enumerate() {
                    add(argument, argument_touch(&call, index));
                }
            }
            opcode => {
                let accesses = opcode.may_read() || opcode.may_write();
                let touch = if accesses { Touch::all() } else { Touch::LOST };
                function.operands(instruction).for_each(|operand| add(operand, touch));
            }
        }
    }
}
