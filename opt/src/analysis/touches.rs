//! What a function does with each pointer and with the addresses derived from it, wherever in the body that happens.

use bitflags::bitflags;
use hardie_ir::{Attributes, Flags, Function, IdVec, MemoryEffects, Opcode, ParamFlags, Type, Value};

use crate::unit::{CallFacts, Unit};

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Touch: u8 {
        const READ = 1;
        const WRITE = 2;
        /// A copy goes where it cannot be followed: into memory, a phi, an integer or a callee that keeps it.
        const ESCAPE = 4;
    }
}

/// The longest chain of address arithmetic that is followed. The end of a longer one counts as an escaped copy.
pub const MAX_DERIVATIONS: usize = 10;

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
    touch.set(Touch::READ, call.memory.contains(MemoryEffects::READ_ARGUMENTS) && !flags.contains(ParamFlags::NO_READ));
    let may_write = call.memory.contains(MemoryEffects::WRITE_ARGUMENTS);
    touch.set(Touch::WRITE, may_write && !flags.contains(ParamFlags::NO_WRITE));
    touch
}

/// The touches of each [root](root_of).
#[derive(Default)]
pub struct Touches {
    roots: IdVec<Value, Touch>,
    /// Whether the function calls something like `setjmp`.
    pub returns_twice: bool,
}

impl Touches {
    pub fn new(function: &Function, unit: &Unit) -> Self {
        let mut touches = Self { roots: IdVec::filled(function.value_count(), Touch::empty()), returns_twice: false };
        for value in function.values() {
            if function.opcode(value).is_instruction() {
                touches.add_instruction(function, unit, value);
            } else {
                function.elements(value).iter().for_each(|&element| touches.roots[element] |= Touch::ESCAPE);
            }
        }
        touches
    }

    /// Everything, for a value that is newer than the analysis.
    #[inline]
    pub fn of(&self, root: Value) -> Touch {
        self.roots.get(root.0 as usize).copied().unwrap_or(Touch::all())
    }

    #[inline]
    fn add_instruction(&mut self, function: &Function, unit: &Unit, instruction: Value) {
        let node = function.stored(instruction);
        let mut add = |operand: Value, touch: Touch| {
            if function.ty(operand) == Type::PTR {
                self.roots[root_of(function, operand)] |= touch;
            }
        };
        let operand = |index| function.operand(instruction, index);
        match node.opcode {
            Opcode::Load if node.is_plain_access() => add(operand(0), Touch::READ),
            Opcode::Store if node.is_plain_access() => {
                add(operand(0), Touch::WRITE);
                add(operand(1), Touch::ESCAPE);
            }
            Opcode::Memcpy | Opcode::Memmove | Opcode::Memset if !node.flags.contains(Flags::VOLATILE) => {
                add(operand(0), Touch::WRITE);
                add(operand(1), Touch::READ);
            }
            Opcode::Offset | Opcode::Index if !is_derivation(function.opcode(root_of(function, instruction))) => {}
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
                let touch = if accesses { Touch::all() } else { Touch::ESCAPE };
                function.operands(instruction).for_each(|operand| add(operand, touch));
            }
        }
    }
}
