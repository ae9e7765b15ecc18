//! Keeps one copy of code that several paths share: at the start of both arms of a branch, at the end of all ways into
//! a block, or as a whole block.

mod heads;
mod tails;
mod twins;

use hardie_ir::{Attributes, Block, Facts, Flags, Function, Opcode, Value};

use crate::cfg::find_headers;
use crate::unit::Unit;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    if function.successors(Block::ENTRY).is_empty() {
        return false;
    }
    let order = unit.reverse_postorder(function);
    let is_header = find_headers(function, &order);
    let mut changed = twins::merge(function, unit, &order);
    for &block in order.iter().rev() {
        if function.is_terminated(block) {
            changed |= heads::hoist(function, unit, block);
            changed |= !is_header[block] && tails::sink(function, unit, block);
        }
    }
    changed
}

/// Whether one instruction can do the work of both, given the right operands.
fn are_same_operation(function: &Function, unit: &Unit, first: Value, second: Value) -> bool {
    let (mut own, other) = (*function.stored(first), *function.stored(second));
    if own.opcode != other.opcode || function.ty(first) != function.ty(second) {
        return false;
    }
    match own.opcode {
        Opcode::Call | Opcode::Invoke => {
            (own.signature(), own.flags) == (other.signature(), other.flags)
                && !own.flags.contains(Flags::MUST_TAIL)
                && function.called_assembly(first).is_none()
                && !unit
                    .call(function, first)
                    .attributes
                    .intersects(Attributes::NO_DUPLICATE | Attributes::RETURNS_TWICE)
        }
        Opcode::LandingPad | Opcode::Return => {
            own.flags == other.flags && function.operands(first).len() == function.operands(second).len()
        }
        Opcode::Load | Opcode::Store => own.is_plain_access() && own.access() == other.access(),
        // A start stands for one instance of a scope, and the others have operands beside their nodes.
        Opcode::ScopeStart | Opcode::Switch => false,
        opcode if own.has_list() || opcode == Opcode::DynamicAlloca => false,
        opcode => {
            own.operands_mut().copy_from_slice(other.operands());
            (if opcode.is_pure() { own.with_flags(other.flags) } else { own }) == other
        }
    }
}

/// Leaves `kept` only what is also true of `dropped`.
fn unite(function: &mut Function, kept: Value, dropped: Value) {
    function.merge_locations(kept, dropped);
    let (own, other) = (function.flags(kept), function.flags(dropped));
    function.set_flags(kept, own & other);
    if matches!(function.opcode(kept), Opcode::Load | Opcode::Store) {
        function.set_flags(kept, (own & other) | ((own | other) & Flags::BYTEWISE));
        let (own, other) = (function.facts(kept), function.facts(dropped));
        let alias_type = own.alias_type.filter(|_| own.alias_type == other.alias_type);
        function.set_facts(kept, Facts { alias_type, range: own.range.filter(|_| own.range == other.range) });
    }
}
