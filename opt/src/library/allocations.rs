//! Removes allocations that are only written, compared with null and freed.

use hardie_ir::{Flags, Function, IntPredicate, Node, Opcode, Type, Value};

use super::table::Family;
use super::{Routine, routine};
use crate::analysis::touches::{is_derivation, root_of};
use crate::edit::drop_unwind_edge;
use crate::unit::Unit;

/// `calls` are the function's calls of the library, in order.
pub fn run(function: &mut Function, unit: &Unit, calls: &[(Value, Routine)]) -> bool {
    let family = |&(call, routine): &(Value, Routine)| match routine {
        Routine::Allocate(family) if !function.is_gone(call) => Some((call, Some(family))),
        _ => None,
    };
    // An allocation loses its family once it proves to be needed.
    let mut allocations: Vec<(Value, Option<Family>)> = calls.iter().filter_map(family).collect();
    if allocations.is_empty() {
        return false;
    }
    let mut users = Vec::new();
    for user in function.values() {
        for (index, operand) in
            function.operands(user).enumerate().filter(|&(_, operand)| function.ty(operand) == Type::PTR)
        {
            let root = root_of(function, operand);
            if let Ok(position) = allocations.binary_search_by_key(&root, |&(call, _)| call) {
                let family = &mut allocations[position].1;
                *family = family.filter(|&family| is_dispensable(function, unit, user, index, family));
                users.push((user, position));
            }
        }
    }
    users.extend(allocations.iter().enumerate().map(|(position, &(call, _))| (call, position)));
    users.retain(|&(_, position)| allocations[position].1.is_some());
    for &(user, _) in &users {
        remove(function, user);
    }
    if !users.is_empty() {
        function.remove_unreachable_blocks();
    }
    !users.is_empty()
}

/// Whether `user` can go together with the allocation that its operand `index` points into.
fn is_dispensable(function: &Function, unit: &Unit, user: Value, index: usize, family: Family) -> bool {
    let node: &Node = function.stored(user);
    let is_start = !is_derivation(function.opcode(function.operand(user, index)));
    match node.opcode {
        Opcode::Offset | Opcode::Index => !is_derivation(function.opcode(root_of(function, user))),
        Opcode::Store => index == 0 && node.is_plain_access(),
        Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => index == 0 && !node.flags.contains(Flags::VOLATILE),
        Opcode::ICmp => {
            is_start && node.int_predicate().is_equality() && function.is_zero(function.operand(user, 1 - index))
        }
        Opcode::Call | Opcode::Invoke => index == 1 && routine(function, unit, user) == Some(Routine::Release(family)),
        _ => false,
    }
}

fn remove(function: &mut Function, instruction: Value) {
    match function.opcode(instruction) {
        Opcode::ICmp => {
            let holds = function.stored(instruction).int_predicate() == IntPredicate::Ne;
            let truth = function.constant(Type::I1, holds.into());
            return function.replace(instruction, truth);
        }
        Opcode::Invoke => drop_unwind_edge(function, function.block_of(instruction)),
        _ => {}
    }
    function.remove(instruction);
}
