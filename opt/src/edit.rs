//! Edits that several passes share.

use std::ops::DerefMut;

use hardie_ir::{
    Attributes, Block, Builder, Facts, Flags, Function, IntPredicate, Node, Opcode, Predecessor, Successor, Type, Value,
};
use smallvec::SmallVec;

use crate::unit::Unit;

/// A copy of `instruction` that is in no block.
pub fn duplicate(function: &mut Function, instruction: Value) -> Value {
    let mut node = function.node(instruction);
    if node.has_list() {
        let operands: SmallVec<[Value; 8]> = function.operands(instruction).collect();
        node = function.with_list(node, &operands);
    }
    let copy = function.create(node, function.ty(instruction));
    function.set_location(copy, function.location(instruction));
    copy
}

/// Gives the phis of `block`, in order, their operands for predecessor `position`.
pub fn set_incoming(function: &mut Function, block: Block, position: usize, operands: impl IntoIterator<Item = Value>) {
    let mut operands = operands.into_iter();
    for index in 0..function.stored_phis(block).len() {
        let phi = function.stored_phis(block)[index];
        if !function.is_gone(phi) {
            function.set_operand(phi, position, operands.next().expect("there is an operand for each phi"));
        }
    }
}

/// Adds an edge along which the phis of `to` get `operands`.
pub fn add_edge_with(
    function: &mut Function,
    from: Block,
    to: Block,
    weight: u32,
    operands: impl IntoIterator<Item = Value>,
) {
    let position = function.add_edge(from, to, weight);
    set_incoming(function, to, position, operands);
}

/// The `ty` that a load would give from a store of `value`, which has the same size. `build` adds each cast.
#[inline]
pub fn reinterpret<B>(builder: &mut B, value: Value, ty: Type, build: fn(&mut B, Node, Type) -> Value) -> Value
where
    B: DerefMut<Target = Function>,
{
    let from = builder.ty(value);
    if from == ty {
        return value;
    }
    if builder.opcode(value) == Opcode::Undef {
        return builder.undef(ty);
    }
    let (opcode, next) = match (from, ty) {
        (Type::PTR, _) => (Opcode::PtrToInt, Type::I64),
        (Type::I64, Type::PTR) => (Opcode::IntToPtr, ty),
        _ if from.bits() == ty.bits() => (Opcode::Bitcast, if ty == Type::PTR { Type::I64 } else { ty }),
        _ if !from.is_int() => (Opcode::Bitcast, Type::int(from.bits())),
        _ => (if from.bits() < ty.bits() { Opcode::ZExt } else { Opcode::Trunc }, Type::int(ty.bits())),
    };
    let cast = build(builder, Node::new(opcode, &[value]), next);
    reinterpret(builder, cast, ty, build)
}

/// Prepares a load for running where it did not before.
pub fn strip_promises(function: &mut Function, load: Value) {
    function.set_flags(load, function.flags(load) & Flags::BYTEWISE);
    function.set_facts(load, Facts::default());
}

/// An earlier load that also serves for `later` must be no more poisonous.
pub fn share_facts(function: &mut Function, earlier: Value, later: Value) {
    let flags = function.flags(earlier);
    if function.opcode(earlier) == Opcode::Load && !flags.contains(Flags::NO_UNDEF) {
        let wanted = function.flags(later);
        function.set_flags(earlier, (flags - (Flags::NON_NULL - wanted)) | (wanted & Flags::BYTEWISE));
        let facts = function.facts(earlier);
        if facts.range != function.facts(later).range {
            function.set_facts(earlier, Facts { range: None, ..facts });
        }
    }
}

/// Like [`share_facts`], for a load that serves from behind a phi, a select or a cast. Whatever reuses that value in
/// turn cannot weaken the load's promises, so they go now, unless `later` must not be poison anyway.
pub fn hide_facts(function: &mut Function, earlier: Value, later: Value) {
    share_facts(function, earlier, later);
    let flags = function.flags(earlier);
    if function.opcode(earlier) == Opcode::Load && !(flags | function.flags(later)).contains(Flags::NO_UNDEF) {
        function.set_flags(earlier, flags - Flags::NON_NULL);
        function.set_facts(earlier, Facts { range: None, ..function.facts(earlier) });
    }
}

/// What the phis of its target get along `edge`.
pub fn incoming(function: &Function, edge: Successor) -> impl Iterator<Item = Value> {
    function.phis(edge.block).map(move |phi| function.operand(phi, edge.index as usize))
}

/// Whether two edges lead to one block, and its phis cannot tell them apart.
pub fn are_alike(function: &Function, first: Successor, second: Successor) -> bool {
    first.block == second.block && incoming(function, first).eq(incoming(function, second))
}

/// Leads `edge` to `to`, whose phis get `operands` along it.
pub fn redirect_with(function: &mut Function, edge: Predecessor, to: Block, operands: &[Value]) {
    let position = function.redirect_edge(edge.block, edge.index as usize, to);
    set_incoming(function, to, position, operands.iter().copied());
}

/// Leads `edges` from their common target to a new, open block, which gets a phi for each of the target's.
pub fn gather(function: &mut Function, target: Block, edges: &[Predecessor]) -> Block {
    let block = function.add_block();
    let mut operands: SmallVec<[Value; 8]> = SmallVec::new();
    for &edge in edges {
        operands.extend(incoming(function, function.successors(edge.block)[edge.index as usize]));
        function.redirect_edge(edge.block, edge.index as usize, block);
    }
    let originals: SmallVec<[Value; 8]> = function.phis(target).collect();
    for (position, &original) in originals.iter().enumerate() {
        let own: SmallVec<[Value; 8]> = operands[position..].iter().copied().step_by(originals.len()).collect();
        let node = function.list_node(Opcode::Phi, &own);
        let phi = function.create(node, function.ty(original));
        function.append_phi(block, phi);
    }
    block
}

/// Whether an edge can be led elsewhere, or have a block put on it.
pub fn is_movable(function: &Function, edge: Predecessor) -> bool {
    match function.opcode(function.terminator(edge.block)) {
        Opcode::Invoke => edge.index == 0,
        opcode => matches!(opcode, Opcode::Jump | Opcode::Branch | Opcode::Switch),
    }
}

/// Turns the `Invoke` that ends `block` into a call and a jump. The call keeps its value.
pub fn drop_unwind_edge(function: &mut Function, block: Block) {
    let call = function.take_terminator(block);
    let mut node = *function.stored(call);
    node.opcode = Opcode::Call;
    function.set_node(call, node);
    function.append(block, call);
    let jump = function.create(Node::new(Opcode::Jump, &[]), Type::VOID);
    function.set_location(jump, function.location(call));
    function.set_terminator(block, jump);
    function.pop_successor(block);
}

/// Replaces each instruction of a body that `is_chosen` by what `build` adds and returns. Says whether there were any.
pub fn expand(
    function: &mut Function,
    is_chosen: impl Fn(&Function, Value) -> bool,
    mut build: impl FnMut(&mut Builder, Value) -> Option<Value>,
) -> bool {
    let chosen = function.values().filter(|&value| is_chosen(function, value));
    let mut blocks: Vec<Block> = chosen.map(|value| function.block_of(value)).collect();
    blocks.sort_unstable();
    blocks.dedup();
    let mut body = Vec::new();
    for &block in &blocks {
        function.take_body(block, &mut body);
        let builder = &mut Builder::new(function, block);
        for &instruction in &body {
            if !is_chosen(builder, instruction) {
                builder.append(block, instruction);
                continue;
            }
            builder.location = builder.location(instruction);
            match build(builder, instruction) {
                Some(value) => builder.replace(instruction, value),
                None => builder.remove(instruction),
            }
        }
    }
    !blocks.is_empty()
}

/// Turns the `IndirectBranch` that ends `block` into compares with its labels. Only one indirect branch may list a
/// label, so this is what a copy of one must become.
pub fn expand_indirect_branch(function: &mut Function, block: Block) {
    let branch = function.terminator(block);
    let (operands, location) = (function.operands(branch).collect::<Vec<_>>(), function.location(branch));
    let targets: Vec<Block> = (0..operands.len() - 1).map(|index| function.split_edge(block, index)).collect();
    function.remove_terminator(block);
    let mut builder = Builder::new(function, block);
    builder.location = location;
    for (&label, &target) in operands[1..].iter().zip(&targets) {
        let (is_chosen, next) = (builder.icmp(IntPredicate::Eq, operands[0], label), builder.add_block());
        builder.branch(is_chosen, target, next);
        builder.block = next;
    }
    builder.unreachable();
}

/// Puts instructions that are in no list first in `block`, but after a landing pad.
pub fn prepend(function: &mut Function, block: Block, instructions: impl IntoIterator<Item = Value>) {
    at_start(function, block, |builder| instructions.into_iter().for_each(|value| builder.append(block, value)));
}

/// Puts what `build` adds first in `block`, but after a landing pad.
pub fn at_start<T>(function: &mut Function, block: Block, build: impl FnOnce(&mut Builder) -> T) -> T {
    let mut body = Vec::new();
    function.take_body(block, &mut body);
    let pads = usize::from(body.first().is_some_and(|&first| function.opcode(first) == Opcode::LandingPad));
    body[..pads].iter().for_each(|&pad| function.append(block, pad));
    let result = build(&mut Builder::new(function, block));
    body[pads..].iter().for_each(|&instruction| function.append(block, instruction));
    result
}

/// Lets an access reach memory of any type. For a call, that goes for all that inlining makes of it.
pub fn forget_types(function: &mut Function, unit: &Unit, access: Value) {
    let (context, node) = (&unit.module.context, function.node(access));
    let may_be_inlined =
        || function.direct_callee(access).is_none_or(|callee| unit.module.globals[callee].is_defined());
    match node.opcode {
        Opcode::Load | Opcode::Store => {
            function.set_facts(access, Facts { alias_type: None, ..function.facts(access) });
        }
        Opcode::Call | Opcode::Invoke if may_be_inlined() => {
            let mut signature = context.signature(node.signature()).clone();
            signature.attributes |= Attributes::UNTYPED;
            function.set_signature(access, context.intern_signature(&signature));
        }
        _ => {}
    }
}
