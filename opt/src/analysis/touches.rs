//! What a function does with each pointer and with the addresses derived from it, wherever in the body that happens.

use std::hint::select_unpredictable;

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
fn find_sources(function: &Function, unit: &Unit, choices: impl Iterator<Item = Value>) -> Vec<(Value, Value)> {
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
        let mut roots = IdVec::filled(function.value_count(), Touch::empty());
        let (mut derived, mut derived_count) = (vec![Value::NONE; function.value_count()], 0);
        // Most instructions need no branch: their touches go to their operands as stored, and from there to the roots.
        let others = function.values_where(|value, node| {
            let ([first, second, _], usual) = (node.padded_operands(value), &USUAL[node.opcode as usize]);
            let is_usual = usual.is_enough | (usual.is_access & node.is_plain_access());
            roots[first] |= usual.touches[0];
            roots[second] |= select_unpredictable(function.ty(second) == Type::PTR, usual.touches[1], Touch::empty());
            derived[derived_count] = value;
            let is_pointer = function.ty(value) == Type::PTR;
            derived_count += usize::from(usual.is_derived & is_pointer);
            !is_usual
                & (is_pointer | !usual.needs_pointer_result)
                & (!usual.is_compare | (function.ty(first) == Type::PTR))
        });
        let choices = others.iter().copied().filter(|&value| is_choice(function.opcode(value)));
        let mut touches = Self { roots, sources: find_sources(function, unit, choices), returns_twice: false };
        others.into_iter().for_each(|value| touches.add_unusual(function, unit, value));
        for &value in &derived[..derived_count] {
            let root = root_of(function, function.resolve(value));
            let touch = std::mem::take(&mut touches.roots[value]);
            touches.roots[root] |= touch;
            if is_derivation(function.opcode(root)) {
                touches.roots[root_of(function, function.operand(function.resolve(value), 0))] |= Touch::LOST;
            }
        }
        for &(choice, source) in &touches.sources {
            let touch = std::mem::take(&mut touches.roots[choice]);
            touches.roots[source] |= touch;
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
    pub fn source(&self, root: Value) -> Value {
        source_in(&self.sources, root).unwrap_or(root)
    }

    /// Whether `value` was there when the analysis was made.
    pub fn has_seen(&self, value: Value) -> bool {
        (value.0 as usize) < self.roots.len()
    }

    #[inline]
    fn add_unusual(&mut self, function: &Function, unit: &Unit, value: Value) {
        let mut add = |operand: Value, touch: Touch| {
            self.roots[operand] |= select_unpredictable(function.ty(operand) == Type::PTR, touch, Touch::empty());
        };
        let (node, operand) = (function.stored(value), |index| function.operand(value, index));
        match node.opcode {
            Opcode::Call | Opcode::Invoke => {
                let call = unit.call(function, value);
                self.returns_twice |= call.attributes.contains(Attributes::RETURNS_TWICE);
                for (index, argument) in function.operands(value).skip(1).enumerate() {
                    add(argument, argument_touch(&call, index));
                }
            }
            Opcode::Memcpy | Opcode::Memmove | Opcode::Memset if !node.flags.contains(Flags::VOLATILE) => {
                add(operand(0), Touch::WRITE);
                add(operand(1), Touch::READ);
            }
            Opcode::Phi | Opcode::Select if source_in(&self.sources, value).is_some() => {}
            Opcode::ICmp if function.is_zero(operand(1)) => {}
            Opcode::ICmp => (0..2).for_each(|side| add(operand(side), Touch::OBSERVE)),
            Opcode::Compound => function.elements(value).iter().for_each(|&element| add(element, Touch::LOST)),
            opcode => {
                let touch = if opcode.may_read() || opcode.may_write() { Touch::all() } else { Touch::LOST };
                function.operands(value).for_each(|operand| add(operand, touch));
            }
        }
    }
}

/// What can be said of an operation from its opcode alone.
#[derive(Clone, Copy)]
struct Usual {
    /// Those of its first two operands.
    touches: [Touch; 2],
    /// Whether that is all: always, or if the access is plain.
    is_enough: bool,
    is_access: bool,
    /// Whether it matters only if it gives a pointer, or if it compares pointers.
    needs_pointer_result: bool,
    is_compare: bool,
    /// Whether its own touches belong to another value.
    is_derived: bool,
}

static USUAL: [Usual; Opcode::ALL.len()] = {
    const NOTHING: Usual = Usual {
        touches: [Touch::empty(); 2],
        is_enough: false,
        is_access: false,
        needs_pointer_result: false,
        is_compare: false,
        is_derived: false,
    };
    let (mut table, mut index) = ([NOTHING; Opcode::ALL.len()], 0);
    while index < table.len() {
        use Opcode::*;
        table[index] = match Opcode::ALL[index] {
            Load => Usual { touches: [Touch::READ, Touch::empty()], is_access: true, ..NOTHING },
            Store => Usual { touches: [Touch::WRITE, Touch::LOST], is_access: true, ..NOTHING },
            Offset | Index | Forward => Usual { is_enough: true, is_derived: true, ..NOTHING },
            Phi | Select => Usual { needs_pointer_result: true, ..NOTHING },
            ICmp => Usual { is_compare: true, ..NOTHING },
            Compound => NOTHING,
            LifetimeStart | LifetimeEnd | Prefetch | Assume | ScopeStart | Jump | Branch | Switch | Unreachable => {
                Usual { is_enough: true, ..NOTHING }
            }
            // Leaves, arithmetic, and casts of numbers.
            _ => Usual { is_enough: index < PtrToInt as usize, ..NOTHING },
        };
        index += 1;
    }
    table
};
