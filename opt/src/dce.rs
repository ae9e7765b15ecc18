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
    let (mut pending, mut slot_writes) = (Vec::with_capacity(function.value_count() + 1), Vec::new());
    for value in function.values_where(|_, node| node.opcode.is_instruction() & !node.opcode.is_pure()) {
        if !is_removable(function, unit, value) {
            match written_slot(function, value) {
                Some(slot) => slot_writes.push((slot, value)),
                None => pending.push(value),
            }
        }
    }
    slot_writes.sort_unstable();
    pending.iter().for_each(|&root| is_live[root] = true);
    // A queue that is written whether or not a value is new, as that cannot be predicted.
    let (mut done, mut queued) = (0, pending.len());
    pending.resize(function.value_count() + 1, Value::NONE);
    while done < queued {
        let value = pending[done];
        done += 1;
        let mut mark = |value: Value| {
            pending[queued] = value;
            queued += usize::from(!std::mem::replace(&mut is_live[value], true));
        };
        let node = function.stored(value);
        if node.has_list() {
            function.operands(value).for_each(mark);
        } else if node.opcode == Opcode::Slot {
            let writes = &slot_writes[slot_writes.partition_point(|&(slot, _)| slot < value)..];
            writes.iter().take_while(|&&(slot, _)| slot == value).for_each(|&(_, write)| mark(write));
        } else {
            node.padded_operands(value).into_iter().for_each(|operand| mark(function.resolve(operand)));
        }
    }
    let dead = function
        .values_where(|value, node| !is_live[value] & (node.opcode.is_instruction() | (node.opcode == Opcode::Slot)));
    dead.iter().for_each(|&value| function.remove(value));
    !dead.is_empty()
}
