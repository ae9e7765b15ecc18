//! A function laid out for running: its instructions in one list, and a place for each value.

use super::Outcome;
use super::limb::{self, Limb};
use super::memory::Memory;
use crate::{Block, Context, Error, Function, Global, IdVec, Module, Node, Opcode, Type, Value};

/// The bytes in the largest value.
const LARGEST_VALUE: u64 = 1 << 20;

/// Where the limbs of a value are: in the frame, or among the routine's constants.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub start: u32,
    pub size: u32,
    pub is_constant: bool,
}

/// One instruction other than a phi.
pub(super) struct Step {
    pub value: Value,
    pub node: Node,
    pub ty: Type,
    /// The type of the first operand; for a store, of the second.
    pub source: Type,
    pub result: Place,
    /// The first three operands.
    pub operands: [Place; 3],
}

pub(super) struct Routine {
    pub global: Global,
    pub function: Function,
    pub steps: Vec<Step>,
    /// The first step of each block.
    pub starts: IdVec<Block, usize>,
    pub places: IdVec<Value, Place>,
    pub constants: Vec<Limb>,
    /// The limbs in a frame.
    pub frame_size: usize,
    /// The slots whose lifetime starts later than their frame's.
    pub dormant_slots: Vec<Value>,
}

impl Routine {
    pub fn new(context: &Context, memory: &Memory, global: Global, function: Function) -> Outcome<Self> {
        let (mut places, mut constants, mut frame_size) = (IdVec::default(), Vec::new(), 0);
        for value in function.values() {
            let (ty, is_constant) = (function.ty(value), function.opcode(value).is_constant());
            if context.store_size(ty) > LARGEST_VALUE {
                return Err(Error::unsupported("interpreting a value of more than 1 MiB").into());
            }
            let size = if function.is_gone(value) { 0 } else { limb::count(context, ty) };
            let start = if is_constant { constants.len() } else { frame_size };
            places.push(Place { start: start as u32, size: size as u32, is_constant });
            if is_constant {
                append_constant(context, memory, &function, value, &mut constants);
            } else {
                frame_size += size;
            }
        }
        let (mut steps, mut starts) = (Vec::new(), IdVec::default());
        for block in function.block_ids() {
            starts.push(steps.len());
            for value in function.body(block).chain(function.terminator(block).some()) {
                let node = *function.stored(value);
                let operand = |index| function.operands(value).nth(index);
                let source = operand(usize::from(node.opcode == Opcode::Store));
                let source = source.map_or(Type::VOID, |operand| function.ty(operand));
                let operands = [0, 1, 2].map(|index| operand(index).map_or(Place::default(), |value| places[value]));
                steps.push(Step { value, node, ty: function.ty(value), source, result: places[value], operands });
            }
        }
        let starters = steps.iter().filter(|step| step.node.opcode == Opcode::LifetimeStart);
        let dormant_slots = starters.map(|step| function.operand(step.value, 0)).collect();
        Ok(Self { global, function, steps, starts, places, constants, frame_size, dormant_slots })
    }

    /// The limbs at `place`, given the registers from the start of a frame on.
    #[inline]
    pub fn read<'a>(&'a self, frame: &'a [Limb], place: Place) -> &'a [Limb] {
        &(if place.is_constant { &self.constants } else { frame })[place.start as usize..][..place.size as usize]
    }

    /// One line of a backtrace.
    pub fn describe(&self, module: &Module, position: usize) -> String {
        let Step { value, node, .. } = self.steps[position];
        let (name, block) = (&module.globals[self.global].name, self.function.block_of(value));
        let line = self.function.location(value).some().map(|location| self.function.source.locations[location].line);
        let line = line.map_or(String::new(), |line| format!(", source line {line}"));
        format!("`{}` ({value:?} in {block:?}{line}) in `@{name}`", node.opcode.name())
    }
}

fn append_constant(context: &Context, memory: &Memory, function: &Function, value: Value, limbs: &mut Vec<Limb>) {
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        let (node, ty) = (function.stored(value), function.ty(value));
        match node.opcode {
            Opcode::Const => limbs.push(Limb::known(node.bits())),
            Opcode::WideConst => limbs.extend(function.wide_words(value).iter().map(|&word| Limb::known(word))),
            Opcode::Compound => pending.extend(function.elements(value).iter().rev()),
            Opcode::Global => limbs.push(memory.address_of(node.global()).plus(node.bits())),
            Opcode::Zero => limbs.extend(limb::filled(context, ty, Limb::known(0))),
            Opcode::Undef => limbs.extend(limb::undef(context, ty)),
            _ => limbs.extend(limb::filled(context, ty, Limb::POISON)),
        }
    }
}
