//! Removes whatever nothing with an effect depends on, cycles of phis included.
//!
//! A plain write to a slot counts as an effect only once something else that is live uses the slot.

use hardie_ir::{Flags, Function, IdVec, Opcode, Value};

use crate::analysis::touches::root_of;
use crate::analysis::values::is_removable;
use crate::unit::Unit;

/// The slot that `instruction` does nothing but write.
fn written_slot(function: &Function, instruction: Value) -> Option<Value> {
    let node = function.stored(instruction);
    let only_writes = match node.opcode {
        Opcode::Store => node.is_plain_access(),
        Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => !node.flags.contains(Flags::VOLATILE),
        opcode => matches!(opcode, Opcode::LifetimeStart | Opcode::LifetimeEnd),
    };
    only_writes
        .then(|| root_of(function, function.operand(instruction, 0)))
        .filter(|&root| function.opcode(root) == Opcode::Slot)
}

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let mut is_live = IdVec::filled(function.value_count(), false);
    let (mut pending, mut slot_writes) = (Vec::with_capacity(function.value_count() / 2), Vec::new());
    for value in function.values() {
        if function.opcode(value).is_instruction() && !is_removable(function, unit, value) {
            match written_slot(function, value) {
                Some(slot) => slot_writes.push((slot, value)),
                None => pending.push(value),
            }
        }
    }
    slot_writes.sort_unstable();
    pending.iter().for_each(|&root| is_live[root] = true);
    while let Some(value) = pending.pop() {
        let mut mark = |value: Value| {
            if !std::mem::replace(&mut is_live[value], true) {
                pending.push(value);
            }
        };
        if function.opcode(value) == Opcode::Slot {
            let writes = &slot_writes[slot_writes.partition_point(|&(slot, _)| slot < value)..];
            writes.iter().take_while(|&&(slot, _)| slot == value).for_each(|&(_, write)| mark(write));
        }
        function.operands(value).for_each(mark);
    }
    let mut changed = false;
    for value in function.values() {
        let opcode = function.opcode(value);
        if !is_live[value] && (opcode.is_instruction() || opcode == Opcode::Slot) {
            function.remove(value);
            changed = true;
        }
    }
    changed
}
