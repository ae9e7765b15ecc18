//! Our registers as regalloc2 names them, and the ones that it may use.

use hardie_mir::{Class, Function, Reg, RegSet};
use regalloc2::{MachineEnv, PReg, PRegSet, RegClass, VReg};

use crate::Options;

#[inline]
fn class(register: Reg) -> RegClass {
    match register.class() {
        Class::Int => RegClass::Int,
        Class::Vector => RegClass::Float,
    }
}

#[inline]
pub(crate) fn physical(register: Reg) -> PReg {
    PReg::new(register.number().into(), class(register))
}

#[inline]
pub(crate) fn virtual_reg(register: Reg) -> VReg {
    VReg::new(register.virtual_index(), class(register))
}

#[inline]
pub(crate) fn ours(register: PReg) -> Reg {
    Reg::physical(if register.class() == RegClass::Int { Class::Int } else { Class::Vector }, register.hw_enc() as u8)
}

pub(crate) const fn set(registers: RegSet) -> PRegSet {
    let (mut set, mut number) = (PRegSet::empty(), 0);
    while number < 16 {
        if registers.contains(Reg::gpr(number)) {
            set.add(PReg::new(number as usize, RegClass::Int));
        }
        if registers.contains(Reg::xmm(number)) {
            set.add(PReg::new(number as usize, RegClass::Float));
        }
        number += 1;
    }
    set
}

const INTS: PRegSet =
    set(RegSet::of(&[Reg::RAX, Reg::RCX, Reg::RDX, Reg::RSI, Reg::RDI, Reg::R8, Reg::R9, Reg::R10, Reg::R11]));

pub(crate) fn environment(function: &Function, options: Options) -> MachineEnv {
    let vector_count = if options.few_registers && function.statements.is_empty() { 8 } else { 16 };
    let vectors = (0..vector_count).map(|number| physical(Reg::xmm(number))).collect();
    // The single-pass allocator would use, and so have to save, every register that it is given.
    let is_bound = || {
        function.bindings.iter().any(|bound| {
            bound.physical.is_physical() && RegSet::CALLEE_SAVED.without(Reg::RBX).contains(bound.physical)
        })
    };
    let mut saved = match ((options.optimize && !options.few_registers) || is_bound(), function.frame.frame_pointer) {
        (false, _) => const { set(RegSet::of(&[Reg::RBX])) },
        (true, true) => const { set(RegSet::CALLEE_SAVED.without(Reg::RBP)) },
        (true, false) => const { set(RegSet::CALLEE_SAVED) },
    };
    function.frame.base_pointer().into_iter().for_each(|base| saved.remove(physical(base)));
    MachineEnv {
        preferred_regs_by_class: [INTS, vectors, PRegSet::empty()],
        non_preferred_regs_by_class: [saved, PRegSet::empty(), PRegSet::empty()],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}
