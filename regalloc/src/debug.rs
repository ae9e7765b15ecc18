//! Leaves what the emitter needs to find the values of variables in the final code, whatever happens to it on the way.

use hardie_ir::Id;
use hardie_mir::{Address, Base, FrameShape, Function, Reg, Slot, Storage};

/// Notes the virtual registers as selection has numbered them: the results of instructions and sites, and what blocks pass
/// to each other.
pub(crate) fn note_values(function: &mut Function) {
    let debug = &mut function.debug;
    (debug.virtual_count, debug.slot_count) = (function.virtual_count, function.frame.slots.len());
    if debug.holders.iter().all(|holder| !matches!(holder.storage, Storage::Register(_))) {
        return;
    }
    debug.bound = function.bindings.iter().map(|binding| binding.value).collect();
    debug.block_regs = function.block_regs.clone();
    function.blocks.iter_mut().for_each(|data| data.selected = [data.params, data.arguments]);
    for inst in &mut function.insts {
        let operands = inst.op.row().operands().iter().zip(inst.regs);
        let mut results = operands.filter(|(operand, _)| operand.defines_register()).map(|(_, register)| register);
        let first = results.next().filter(|first| first.is_virtual());
        let leads = |first: &Reg| {
            results
                .zip(1..)
                .all(|(other, step)| other.is_virtual() && other.virtual_index() == first.virtual_index() + step)
        };
        inst.origin.result = first.filter(leads).unwrap_or(Reg::NONE);
    }
}

/// Says where things are in the frame. `resolve` replaces a base in the frame by a register.
pub(crate) fn describe_frame(function: &mut Function, resolve: impl Fn(&mut Address)) {
    let debug = &mut function.debug;
    if !debug.source.is_present() {
        return;
    }
    for holder in debug.holders.iter_mut() {
        if let Storage::Memory(address) | Storage::Address(address) = &mut holder.storage {
            resolve(address);
        }
    }
    let resolved = |base| {
        let mut address = Address::at(base, 0);
        resolve(&mut address);
        address
    };
    let mut shape = FrameShape { top: resolved(Base::Incoming), spill_base: Base::None, spills: Vec::new() };
    for slot in (debug.slot_count..function.frame.slots.len()).map(Slot::new) {
        let Address { base, displacement, .. } = resolved(Base::Slot(slot));
        shape.spill_base = base;
        shape.spills.push((displacement, function.frame.slots[slot].0));
    }
    shape.spills.sort_unstable();
    debug.frame = Some(shape);
}
