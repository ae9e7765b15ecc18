//! The cost model. Its unit is roughly one machine instruction.
//!
//! A call is inlined if the callee, as [simulated](super::simulate) under its arguments, costs no more than the call
//! plus an allowance. That depends on how often the call is likely to run.

use std::fmt;

use hardie_ir::{Attributes, Block, Dominators, Function, IdVec, Opcode, OpcodeSet, Value};

use super::Inlinable;
use super::simulate::{Simulator, is_local};
use crate::Level;
use crate::analysis::cold::{Heat, heat};
use crate::unit::Unit;

/// What a call costs beyond its arguments: the jump and return, and the registers that it clobbers.
const CALL_COST: u32 = 5;
/// How much a caller may grow at one site.
const THRESHOLD: u32 = 50;
const AGGRESSIVE_THRESHOLD: u32 = 70;
const HINT_THRESHOLD: u32 = 65;
const HINTS: Attributes = Attributes::INLINE_HINT.union(Attributes::HOT);
const SMALL_THRESHOLD: u32 = 8;
/// In a caller of more blocks, one call outside its loops is a small part of its time, and gets less.
const MAX_WRAPPER_BLOCKS: usize = 12;
const LONG_CALLER_THRESHOLD: u32 = 20;
/// A callee up to this size is likely to be inlined somewhere, and one up to the next nearly everywhere.
pub const LIKELY_INLINED_SIZE: u32 = 80;
const TINY_SIZE: u32 = 8;
const FREE_VALUES_PER_COST: u32 = 12;
/// A larger callee is not even tried with constant arguments.
const MAX_SIMULATED_SIZE: u32 = 600;
/// The limits for inlining a function at its only call.
const MAX_SINGLE_CALL_SIZE: u32 = 3000;
/// Outside loops a larger one gains nothing, and large functions cost more to compile.
const MAX_COOL_SINGLE_CALL_SIZE: u32 = 200;
const MAX_SINGLE_CALL_HEIGHT: u32 = 12;
/// A caller up to this size is worth more inlined itself than with its slow path in it.
const MAX_FAST_PATH_SIZE: u32 = 24;
/// A caller may grow by this much, and beyond that only by callees no larger than their calls.
const MAX_GROWTH: u32 = 12_000;
/// The bytes that inlining may add to a frame, and to one that recursion multiplies.
const MAX_FRAME_GROWTH: u64 = 1 << 16;
const MAX_RECURSIVE_FRAME_GROWTH: u64 = 1024;

pub fn instruction_cost(function: &Function, value: Value) -> u32 {
    use Opcode::*;
    match function.opcode(value) {
        Call | Invoke => CALL_COST + function.operands(value).len() as u32,
        Memcpy | Memmove | Memset => {
            let moves = function.as_bits(function.operand(value, 2)).map_or(u64::MAX, |bytes| 2 * bytes.div_ceil(16));
            moves.min(u64::from(CALL_COST) + 4) as u32
        }
        // Cases with one target share an edge.
        Switch => 2 + function.successors(function.block_of(value)).len() as u32,
        opcode => (!is_free(opcode)).into(),
    }
}

#[inline]
fn is_free(opcode: Opcode) -> bool {
    use Opcode::*;
    static FREE: OpcodeSet = OpcodeSet::of(&[
        Phi,
        Jump,
        Return,
        Unreachable,
        Offset,
        Trunc,
        PtrToInt,
        IntToPtr,
        Bitcast,
        Freeze,
        ExtractValue,
        InsertValue,
        LifetimeStart,
        LifetimeEnd,
        Assume,
        ScopeStart,
        Expect,
        IsConstant,
        ObjectSize,
    ]);
    !opcode.is_instruction() | FREE.contains(opcode)
}

/// The cost of a whole body. Free instructions still take time to compile, so enough of them count too.
pub fn size(function: &Function) -> u32 {
    use Opcode::*;
    let mut plain = 0;
    let others = function.values_where(|_, node| {
        let is_plain = !const { OpcodeSet::of(&[Call, Invoke, Memcpy, Memmove, Memset, Switch]) }.contains(node.opcode);
        plain += u32::from(is_plain & !is_free(node.opcode));
        !is_plain
    });
    let cost = plain + others.into_iter().map(|value| instruction_cost(function, value)).sum::<u32>();
    cost.max(function.value_count() as u32 / FREE_VALUES_PER_COST)
}

pub fn frame_size(function: &Function) -> u64 {
    function.slots().fold(0, |total, slot| total.saturating_add(function.stored(slot).bits()))
}

/// Whether any call could be worth replacing by a body of this size.
pub fn may_pay(size: u32, has_single_call: bool) -> bool {
    size <= if has_single_call { MAX_SINGLE_CALL_SIZE } else { MAX_SIMULATED_SIZE }
}

/// Whether a local function will probably have no calls left, so that work on its signature would be wasted.
pub fn will_vanish(size: u32, has_single_call: bool, attributes: Attributes) -> bool {
    attributes.contains(Attributes::ALWAYS_INLINE)
        || (!attributes.intersects(Attributes::NO_INLINE | Attributes::COLD)
            && size <= if has_single_call { LIKELY_INLINED_SIZE } else { TINY_SIZE })
}

/// The decision on one call.
pub enum Verdict {
    OnlyCall { cost: u32 },
    Cheap { cost: u32, limit: u32, site: &'static str },
    Costly { size: u32, limit: u32, site: &'static str },
    Refused(&'static str),
}

impl Verdict {
    pub fn is_favorable(&self) -> bool {
        matches!(self, Self::OnlyCall { .. } | Self::Cheap { .. })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OnlyCall { cost } => write!(out, "is inlined at its only call: cost {cost}"),
            Self::Cheap { cost, limit, site } => write!(out, "is inlined: cost {cost}, limit {limit} {site}"),
            Self::Costly { size, limit, site } => write!(out, "is not inlined: size {size}, limit {limit} {site}"),
            Self::Refused(reason) => write!(out, "is not inlined: {reason}"),
        }
    }
}

/// Decides on the calls of one function, and tracks its growth.
pub struct Budget {
    /// Computed for the first callee that is larger than its call.
    heat: Option<IdVec<Block, Heat>>,
    size_left: u32,
    frame_left: u64,
    simulator: Simulator,
}

impl Budget {
    pub fn new(unit: &Unit) -> Self {
        let frame_left = if unit.recursive { MAX_RECURSIVE_FRAME_GROWTH } else { MAX_FRAME_GROWTH };
        Self { heat: None, size_left: MAX_GROWTH, frame_left, simulator: Simulator::default() }
    }

    /// Decides on one call, and charges for it.
    pub fn judge(&mut self, function: &Function, unit: &Unit, call: Value, callee: &Inlinable) -> Verdict {
        if callee.is_frame_bound {
            return Verdict::Refused("it depends on having a frame of its own");
        } else if callee.has_dynamic_allocas {
            return Verdict::Refused("it has a dynamic `alloca`");
        } else if callee.frame > self.frame_left {
            return Verdict::Refused("the caller's frame would grow too much");
        }
        let saved = instruction_cost(function, call);
        let verdict = match callee.size <= saved {
            true => Verdict::Cheap { cost: callee.size, limit: saved, site: "for the call itself" },
            false => self.weigh(function, unit, call, callee, saved),
        };
        if let Verdict::OnlyCall { cost } | Verdict::Cheap { cost, .. } = verdict {
            self.size_left -= cost.saturating_sub(saved);
            self.frame_left -= callee.frame;
        }
        verdict
    }

    fn weigh(&mut self, function: &Function, unit: &Unit, call: Value, callee: &Inlinable, saved: u32) -> Verdict {
        let attributes = unit.call(function, call).attributes;
        let heat = match attributes.contains(Attributes::COLD) {
            true => Heat::Exceptional,
            false => self.heat.get_or_insert_with(|| heat(function, unit))[function.block_of(call)],
        };
        if callee.only_caller == Some(unit.global)
            && callee.height < MAX_SINGLE_CALL_HEIGHT
            && callee.size <= self.size_left
            && (heat == Heat::Hot || unit.level == Level::O3 || callee.size <= MAX_COOL_SINGLE_CALL_SIZE)
            && (heat != Heat::Exceptional || callee.size <= LIKELY_INLINED_SIZE)
            && !attributes.contains(Attributes::COLD)
            && !(callee.size > LIKELY_INLINED_SIZE && heat != Heat::Hot && is_slow_path(function, unit, call))
        {
            return Verdict::OnlyCall { cost: callee.size };
        }
        // A slot that escapes only on a rare path would still be in memory on all others.
        let frees_slot = || function.operands(call).any(|argument| is_local(function, argument));
        let (allowance, site) = match heat {
            _ if unit.attributes.contains(Attributes::MIN_SIZE) => (0, "under `minsize`"),
            Heat::Exceptional => (if frees_slot() { SMALL_THRESHOLD } else { 0 }, "on an exceptional path"),
            _ if unit.favors_size() => (SMALL_THRESHOLD, "when optimizing for size"),
            _ if heat == Heat::Cold || unit.attributes.contains(Attributes::COLD) => {
                (SMALL_THRESHOLD, "at a cold call")
            }
            Heat::Hot if unit.level != Level::O1 => {
                (threshold(unit, attributes | Attributes::HOT, callee), "in a loop")
            }
            _ if unit.level == Level::O2
                && function.block_count() > MAX_WRAPPER_BLOCKS
                && !attributes.intersects(HINTS) =>
            {
                (LONG_CALLER_THRESHOLD, "in a long caller")
            }
            _ => (threshold(unit, attributes, callee), "at an ordinary call"),
        };
        let (limit, site) = match allowance <= self.size_left {
            true => (saved + allowance, site),
            false => (saved + self.size_left, "after the caller's growth"),
        };
        let cost = match callee.size {
            size if size <= limit => Some(size),
            ..=MAX_SIMULATED_SIZE => self.simulator.run(function, unit, call, &callee.body, limit),
            _ => None,
        };
        cost.map_or(Verdict::Costly { size: callee.size, limit, site }, |cost| Verdict::Cheap { cost, limit, site })
    }
}

/// Whether `call` is all that keeps a function with several callers small, and some runs of it get by without.
fn is_slow_path(function: &Function, unit: &Unit, call: Value) -> bool {
    unit.has_several_calls
        && !unit.attributes.contains(Attributes::NO_INLINE)
        && function.value_count() as u32 <= MAX_FAST_PATH_SIZE * FREE_VALUES_PER_COST
        && size(function) <= MAX_FAST_PATH_SIZE
        && {
            let dominators = Dominators::new(function);
            let mut exits =
                function.blocks().filter(|&block| function.opcode(function.terminator(block)) == Opcode::Return);
            exits.any(|exit| !dominators.dominates(function.block_of(call), exit))
        }
}

fn threshold(unit: &Unit, attributes: Attributes, callee: &Inlinable) -> u32 {
    let usual = match unit.level {
        Level::O1 => SMALL_THRESHOLD,
        Level::O3 => AGGRESSIVE_THRESHOLD,
        _ => THRESHOLD,
    };
    let threshold = if attributes.intersects(HINTS) { usual.max(HINT_THRESHOLD) } else { usual };
    // Straight-line code merges with its surroundings best.
    if callee.body.block_count() == 1 { threshold * 3 / 2 } else { threshold }
}
