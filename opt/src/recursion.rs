//! Turns a function's calls of itself, where little or nothing follows them, into a loop.
//!
//! ```text
//! f(n): n == 0 ? 1 : n * f(n - 1)   =>   product = 1; while n != 0: product *= n, n -= 1
//! ```
//!
//! One associative operation may follow the call. It is then gathered on the way down, and loses its flags.

use hardie_ir::{Attributes, Block, Builder, Flags, Function, Opcode, ParamFlags, Value};
use smallvec::SmallVec;

use crate::analysis::touches::{Touch, Touches, root_of};
use crate::edit::set_incoming;
use crate::unit::Unit;

/// How many jumps may lie between a call and its return.
const MAX_JUMPS: usize = 4;

/// A call, and the operation that combines its result with something else.
struct Site {
    call: Value,
    step: Option<Value>,
}

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let is_own = |&call: &Value| function.direct_callee(call) == Some(unit.global);
    let mut sites: Vec<Site> =
        function.values_with([Opcode::Call]).filter(is_own).filter_map(|call| site(function, unit, call)).collect();
    if sites.is_empty() || !can_loop(function, unit, &sites) {
        return false;
    }
    let operation = sites.iter().find_map(|site| site.step).map(|step| function.opcode(step));
    sites.retain(|site| site.step.is_none_or(|step| Some(function.opcode(step)) == operation));
    let header = open_loop(function);
    let accumulator = operation.map(|opcode| {
        let ty = unit.module.context.signature(function.signature).result.ty;
        let identity = function.int(ty, if opcode == Opcode::And { -1 } else { (opcode == Opcode::Mul).into() });
        let phi = function.add_phi(header, ty);
        function.set_operand(phi, 0, identity);
        (opcode, phi)
    });
    sites.iter().for_each(|site| close_loop(function, site, header, accumulator));
    function.remove_unreachable_blocks();
    if let Some((opcode, phi)) = accumulator {
        for block in function.block_ids() {
            if function.is_terminated(block) && function.opcode(function.terminator(block)) == Opcode::Return {
                let (end, mut builder) = (function.terminator(block), Builder::new(function, block));
                builder.location = builder.location(end);
                let total = builder.apply(opcode, &[phi, builder.operand(end, 0)]);
                function.set_operand(end, 0, total);
            }
        }
    }
    true
}

fn is_idle(function: &Function, instruction: Value) -> bool {
    function.opcode(instruction) == Opcode::LifetimeEnd
}

fn site(function: &Function, unit: &Unit, call: Value) -> Option<Site> {
    let mut block = function.block_of(call);
    let after: SmallVec<[Value; 4]> = function.body(block).rev().take_while(|&value| value != call).take(8).collect();
    let uses_call = |&value: &Value| function.operands(value).any(|operand| operand == call);
    let step = after.iter().copied().find(uses_call);
    let is_early = |&value: &Value| {
        Some(value) == step
            || is_idle(function, value)
            || (function.opcode(value).is_speculatable()
                && function.operands(value).all(|operand| operand != call && Some(operand) != step))
    };
    let is_associative = |step: Value| {
        matches!(function.opcode(step), Opcode::Add | Opcode::Mul | Opcode::And | Opcode::Or | Opcode::Xor)
            && function.ty(step).is_int()
            && function.use_count(call) == 1
    };
    if after.len() == 8 || !after.iter().all(is_early) || !step.is_none_or(is_associative) {
        return None;
    }
    let mut result = step.unwrap_or(call);
    for _ in 0..=MAX_JUMPS {
        let end = function.terminator(block);
        if function.opcode(end) != Opcode::Jump {
            let returns_it = function.opcode(end) == Opcode::Return && function.operands(end).all(|own| own == result);
            let facts = unit.call(function, call);
            let is_plain = facts.matches_callee()
                && !facts.attributes.contains(Attributes::UNTYPED)
                && !function.flags(call).contains(Flags::NO_TAIL);
            return (returns_it && is_plain && (step.is_none() || function.operands(end).len() == 1))
                .then_some(Site { call, step });
        }
        let edge = function.successors(block)[0];
        block = Some(edge.block).filter(|&next| function.body(next).all(|value| is_idle(function, value)))?;
        result =
            function.phis(block).find(|&phi| function.operand(phi, edge.index as usize) == result).unwrap_or(result);
    }
    None
}

/// Whether one frame can serve all levels.
fn can_loop(function: &Function, unit: &Unit, sites: &[Site]) -> bool {
    let signature = unit.module.context.signature(function.signature);
    let needs_frame = |value| match function.opcode(value) {
        Opcode::DynamicAlloca | Opcode::FrameAddress | Opcode::ReturnAddress => true,
        Opcode::Call => {
            function.flags(value).contains(Flags::MUST_TAIL)
                && sites.binary_search_by_key(&value, |site| site.call).is_err()
        }
        _ => false,
    };
    if unit.module.is_opaque(unit.global)
        || unit.attributes.contains(Attributes::NO_TAIL_CALLS)
        || signature.variadic.is_some()
        || signature.params.iter().any(|param| param.flags.contains(ParamFlags::BY_VALUE))
        || function.values().any(needs_frame)
    {
        return false;
    }
    let touches = Touches::new(function, unit);
    let is_slot = |argument| function.opcode(touches.source(root_of(function, argument))) == Opcode::Slot;
    !touches.returns_twice
        && !function.slots().any(|slot| touches.of(slot).contains(Touch::ESCAPE))
        && !sites.iter().any(|site| function.operands(site.call).any(is_slot))
}

/// Moves the entry's code to a new block, in which each parameter is a phi.
fn open_loop(function: &mut Function) -> Block {
    let first = function.instructions(Block::ENTRY).next().expect("a block has a terminator");
    let header = function.split_block(first);
    for old in function.take_params() {
        let ty = function.ty(old);
        let (new, phi) = (function.add_param(ty), function.add_phi(header, ty));
        function.replace(old, phi);
        function.set_operand(phi, 0, new);
    }
    header
}

fn close_loop(function: &mut Function, site: &Site, header: Block, accumulator: Option<(Opcode, Value)>) {
    let block = function.block_of(site.call);
    let mut operands: SmallVec<[Value; 8]> = function.operands(site.call).skip(1).collect();
    let mut builder = Builder::new(function, block);
    builder.location = builder.location(site.call);
    if let Some((opcode, phi)) = accumulator {
        let other = site.step.and_then(|step| builder.operands(step).find(|&operand| operand != site.call));
        operands.push(other.map_or(phi, |other| builder.apply(opcode, &[phi, other])));
    }
    builder.remove_terminator(block);
    builder.jump(header);
    set_incoming(function, header, function.successors(block)[0].index as usize, operands);
    site.step.into_iter().chain([site.call]).for_each(|instruction| function.remove(instruction));
}
