//! Splits loads, stores and phis of small first-class aggregates into their fields.

use hardie_ir::{Align, Builder, Context, Flags, Function, Node, Opcode, Type, Value};

/// The most scalars, and levels, of an aggregate that is split.
const MAX_PARTS: u32 = 16;

/// Takes the parts of `ty` from `budget`, and says whether they fit.
fn fits(context: &Context, ty: Type, budget: &mut u32) -> bool {
    let Some(left) = budget.checked_sub(1) else { return false };
    *budget = left;
    let fields = || (0..context.aggregate(ty).count()).map(|field| context.aggregate(ty).field(field));
    !ty.is_aggregate() || fields().all(|field| fits(context, field, budget))
}

fn is_small(context: &Context, ty: Type) -> bool {
    ty.is_aggregate() && fits(context, ty, &mut { MAX_PARTS })
}

pub fn split(function: &mut Function, context: &Context) -> bool {
    // A stored aggregate is a value of the function too.
    if !function.values().any(|value| function.ty(value).is_aggregate()) {
        return false;
    }
    let is_chosen = |function: &Function, value| match function.opcode(value) {
        Opcode::Load => is_small(context, function.ty(value)) && function.stored(value).is_plain_access(),
        Opcode::Store => {
            is_small(context, function.ty(function.operand(value, 1))) && function.stored(value).is_plain_access()
        }
        _ => false,
    };
    let mut changed = crate::edit::expand(function, is_chosen, |builder, access| {
        let node = builder.node(access);
        let &[address, value] = node.operands() else { return Some(load(builder, context, builder.ty(access), node)) };
        store(builder, context, value, address, node.align());
        None
    });
    for block in function.block_ids() {
        changed |= split_phis(&mut Builder::new(function, block), context);
    }
    changed
}

fn split_phis(builder: &mut Builder, context: &Context) -> bool {
    let block = builder.block;
    let is_chosen = |&phi: &Value| is_small(context, builder.ty(phi)) && !comes_from_invoke(builder, phi);
    let phis: Vec<Value> = builder.phis(block).filter(is_chosen).collect();
    if phis.is_empty() || builder.body(block).next().is_some_and(|first| builder.opcode(first) == Opcode::LandingPad) {
        return false;
    }
    let mut body = Vec::new();
    builder.take_body(block, &mut body);
    let fields: Vec<_> = phis.iter().flat_map(|&phi| split_phi(builder, context, phi)).collect();
    body.iter().for_each(|&instruction| builder.append(block, instruction));
    for (phi, field, incoming) in fields {
        for (index, whole) in incoming.into_iter().enumerate() {
            builder.block = builder.predecessors(block)[index].block;
            let part = builder.push(Node::extract_value(whole, field), builder.ty(phi));
            builder.set_operand(phi, index, part);
        }
    }
    true
}

/// An invoke's result exists only on its edge, where nothing can be extracted from it.
fn comes_from_invoke(function: &Function, phi: Value) -> bool {
    let edges = function.predecessors(function.block_of(phi));
    function.operands(phi).zip(edges).any(|(operand, edge)| operand == function.terminator(edge.block))
}

/// Replaces `phi`, and returns each new phi with its field and the aggregates that its operands must come from.
fn split_phi(builder: &mut Builder, context: &Context, phi: Value) -> Vec<(Value, u32, Vec<Value>)> {
    let (ty, block) = (builder.ty(phi), builder.block);
    let mut whole = builder.poison(ty);
    let mut fields = Vec::new();
    for field in 0..context.aggregate(ty).count() {
        let part = builder.add_phi(block, context.aggregate(ty).field(field));
        whole = builder.push(Node::insert_value(whole, part, field), ty);
        fields.push((part, field, builder.operands(phi).collect()));
    }
    builder.replace(phi, whole);
    fields
}

fn load(builder: &mut Builder, context: &Context, ty: Type, node: Node) -> Value {
    if !ty.is_aggregate() {
        return builder.push(node, ty);
    }
    let mut whole = builder.poison(ty);
    for field in 0..context.aggregate(ty).count() {
        let offset = context.field_offset(ty, field);
        let address = builder.offset(node.operands()[0], offset as i64);
        let inner =
            Node::load(address, node.align().at_offset(offset).into()).with_flags(node.flags & Flags::INVARIANT);
        let part = load(builder, context, context.aggregate(ty).field(field), inner);
        whole = builder.push(Node::insert_value(whole, part, field), ty);
    }
    whole
}

fn store(builder: &mut Builder, context: &Context, value: Value, address: Value, align: Align) {
    let ty = builder.ty(value);
    if !ty.is_aggregate() {
        builder.store(address, value, align);
        return;
    }
    for field in 0..context.aggregate(ty).count() {
        let offset = context.field_offset(ty, field);
        let part = builder.push(Node::extract_value(value, field), context.aggregate(ty).field(field));
        let inner = builder.offset(address, offset as i64);
        store(builder, context, part, inner, align.at_offset(offset));
    }
}
