//! The cost model. Its unit is roughly one machine instruction.

use hardie_ir::{Attributes, Block, Function, IdVec, Opcode, Value};

use super::Inlinable;
use crate::analysis::cold::cold_blocks;
use crate::analysis::touches::root_of;
use crate::unit::Unit;
use crate::{Level, fold};

/// What a call costs beyond its arguments: the jump and return, and the registers that it clobbers.
const CALL_COST: u32 = 5;
/// How much a caller may grow at one site.
const THRESHOLD: u32 = 45;
const AGGRESSIVE_THRESHOLD: u32 = 70;
const HINT_THRESHOLD: u32 = 65;
const COLD_THRESHOLD: u32 = 8;
const SIZE_THRESHOLD: u32 = 8;
/// A callee up to this size is likely to be inlined somewhere.
pub const LIKELY_INLINED_SIZE: u32 = 80;
/// A larger callee is not even tried with constant arguments.
const MAX_SIMULATED_SIZE: u32 = 600;
/// The limits for inlining a function at its only call.
const MAX_SINGLE_CALL_SIZE: u32 = 3000;
const MAX_SINGLE_CALL_HEIGHT: u32 = 12;
/// A caller may grow to this size plus its own, and beyond that only by callees no larger than their calls.
const MAX_GROWTH: u32 = 12_000;
/// The bytes that inlining may add to a frame, and to one that recursion multiplies.
const MAX_FRAME_GROWTH: u64 = 1 << 16;
const MAX_RECURSIVE_FRAME_GROWTH: u64 = 1024;

fn instruction_cost(function: &Function, value: Value) -> u32 {
    use Opcode::*;
    match function.opcode(value) {
        Phi | Jump | Return | Unreachable | Offset | Trunc | PtrToInt | IntToPtr | Bitcast | Freeze | ExtractValue
        | InsertValue | LifetimeStart | LifetimeEnd | Assume | ScopeStart | Expect | IsConstant | ObjectSize => 0,
        Call | Invoke => CALL_COST + function.operands(value).len() as u32,
        Memcpy | Memmove | Memset => 4,
        Switch => 2 + function.successors(function.block_of(value)).len() as u32,
        opcode => opcode.is_instruction().into(),
    }
}

/// The cost of a whole body.
pub fn size(function: &Function) -> u32 {
    function.values().map(|value| instruction_cost(function, value)).sum()
}

pub fn frame_size(function: &Function) -> u64 {
    function.slots().fold(0, |total, slot| total.saturating_add(function.stored(slot).bits()))
}

/// Whether any call could be worth replacing by a body of this size.
pub fn may_pay(size: u32, has_single_call: bool) -> bool {
    size <= if has_single_call { MAX_SINGLE_CALL_SIZE } else { MAX_SIMULATED_SIZE }
}

/// What a simulation knows of a callee's value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    Nothing,
    Number(u64),
    /// A constant of another kind, such as an address.
    Symbol,
    /// An address in a caller's slot, which is likely to become registers.
    Local,
}

/// Decides on the calls of one function, and tracks its growth.
pub struct Budget {
    cold: IdVec<Block, bool>,
    size_left: u32,
    frame_left: u64,
    known: IdVec<Value, Known>,
    reached: IdVec<Block, bool>,
}

impl Budget {
    pub fn new(function: &Function, unit: &Unit) -> Self {
        Self {
            cold: cold_blocks(function, unit),
            size_left: MAX_GROWTH,
            frame_left: if unit.recursive { MAX_RECURSIVE_FRAME_GROWTH } else { MAX_FRAME_GROWTH },
            known: IdVec::default(),
            reached: IdVec::default(),
        }
    }

    /// Decides on one call, and charges for it.
    pub fn admits(&mut self, function: &Function, unit: &Unit, call: Value, callee: &Inlinable) -> bool {
        if callee.is_frame_bound || callee.has_dynamic_allocas || callee.frame > self.frame_left {
            return false;
        }
        let saved = instruction_cost(function, call);
        let is_only_call = callee.only_caller == Some(unit.global) && callee.height < MAX_SINGLE_CALL_HEIGHT;
        let allowance = if is_only_call { callee.size } else { self.threshold(function, unit, call, callee) };
        let limit = saved + allowance.min(self.size_left);
        let cost = if callee.size <= limit { Some(callee.size) } else { self.simulate(function, call, callee, limit) };
        let Some(cost) = cost else { return false };
        self.size_left -= cost.saturating_sub(saved);
        self.frame_left -= callee.frame;
        true
    }

    fn threshold(&self, function: &Function, unit: &Unit, call: Value, callee: &Inlinable) -> u32 {
        let attributes = unit.call(function, call).attributes;
        let is_cold = self.cold[function.block_of(call)] || (attributes | unit.attributes).contains(Attributes::COLD);
        let usual = match unit.level {
            _ if is_cold || unit.attributes.contains(Attributes::MIN_SIZE) => return COLD_THRESHOLD,
            _ if unit.favors_size() => return SIZE_THRESHOLD,
            Level::O1 => SIZE_THRESHOLD,
            Level::O3 => AGGRESSIVE_THRESHOLD,
            _ => THRESHOLD,
        };
        let is_hinted = attributes.intersects(Attributes::INLINE_HINT | Attributes::HOT);
        let threshold = if is_hinted { usual.max(HINT_THRESHOLD) } else { usual };
        // Straight-line code merges with its surroundings best.
        if callee.body.block_count() == 1 { threshold * 3 / 2 } else { threshold }
    }

    /// The cost of what would be left of the callee under this call's arguments, if that is within `limit`.
    fn simulate(&mut self, function: &Function, call: Value, callee: &Inlinable, limit: u32) -> Option<u32> {
        let body = &callee.body;
        let arguments = function.operands(call).skip(1).map(|argument| match function.opcode(argument) {
            Opcode::Const => Known::Number(function.stored(argument).bits()),
            Opcode::Global => Known::Symbol,
            _ if function.opcode(root_of(function, argument)) == Opcode::Slot => Known::Local,
            _ => Known::Nothing,
        });
        if callee.size > MAX_SIMULATED_SIZE || arguments.clone().all(|known| known == Known::Nothing) {
            return None;
        }
        self.known.reset(body.value_count(), Known::Nothing);
        body.params().iter().zip(arguments).for_each(|(&param, known)| self.known[param] = known);
        self.reached.reset(body.block_count(), false);
        self.reached[Block::ENTRY] = true;
        let mut cost = 0;
        for block in body.block_ids() {
            if !self.reached[block] {
                continue;
            }
            for instruction in body.body(block) {
                cost += self.step(body, instruction);
            }
            let successors = body.successors(block);
            if let Some(index) = self.taken_successor(body, block) {
                self.reached[successors[index].block] = true;
            } else {
                cost += instruction_cost(body, body.terminator(block));
                successors.iter().for_each(|edge| self.reached[edge.block] = true);
            }
            if cost > limit {
                return None;
            }
        }
        Some(cost)
    }

    fn knowledge(&self, body: &Function, value: Value) -> Known {
        body.as_bits(value).map_or(self.known[value], Known::Number)
    }

    fn taken_successor(&self, body: &Function, block: Block) -> Option<usize> {
        let terminator = body.terminator(block);
        let Known::Number(number) = self.knowledge(body, body.operands(terminator).next()?) else { return None };
        fold::taken_successor(body, terminator, number)
    }

    /// Learns what it can of an instruction's result, and returns its cost.
    fn step(&mut self, body: &Function, instruction: Value) -> u32 {
        let mut operands = body.operands(instruction).map(|operand| self.knowledge(body, operand));
        let number =
            |operand| if let Known::Number(number) = self.knowledge(body, operand) { Some(number) } else { None };
        self.known[instruction] = match (body.opcode(instruction), operands.next(), operands.next()) {
            (Opcode::Offset, Some(base @ (Known::Local | Known::Symbol)), _) => base,
            (Opcode::Index, Some(base @ (Known::Local | Known::Symbol)), Some(Known::Number(_))) => base,
            (Opcode::Load | Opcode::Store, Some(Known::Local), _) => return 0,
            (Opcode::ICmp, Some(Known::Local | Known::Symbol), Some(Known::Number(0))) => {
                let is_true = fold::compare(body.stored(instruction).int_predicate(), 1, 0, 64);
                Known::Number(is_true.into())
            }
            (Opcode::IsConstant, Some(known), _) => Known::Number(matches!(known, Known::Number(_)).into()),
            _ => match fold::evaluate(body, instruction, number) {
                Some(result) => Known::Number(result),
                None => return instruction_cost(body, instruction),
            },
        };
        0
    }
}
