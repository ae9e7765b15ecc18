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

/// The registers that may be given to the values of `function`.
pub(crate) fn allocatable(function: &Function, options: Options) -> RegSet {
    let mut registers = RegSet::CALLER_SAVED.with(Reg::RBX);
    if options.few_registers && function.statements.is_empty() {
        registers = (8..16).map(Reg::xmm).fold(registers, RegSet::without);
    }
    // regalloc2's single-pass allocator would use, and so have to save, every register that it is given.
    let is_bound = || {
        function.bindings.iter().any(|bound| {
            bound.physical.is_physical() && RegSet::CALLEE_SAVED.without(Reg::RBX).contains(bound.physical)
        })
    };
    if (options.optimize && !options.few_registers) || is_bound() {
        registers = registers.union(RegSet::CALLEE_SAVED);
    }
    let reserved = function.frame.frame_pointer.then_some(Reg::RBP).into_iter().chain(function.frame.base_pointer());
    reserved.fold(registers, RegSet::without)
}

pub(crate) fn environment(registers: RegSet) -> MachineEnv {
    let preferred = [Class::Int, Class::Vector].map(|class| registers.minus(RegSet::CALLEE_SAVED).of_class(class));
    let listed = |registers: RegSet| registers.iter().map(physical).collect();
    MachineEnv {
        preferred_regs_by_class: [listed(preferred[0]), listed(preferred[1]), PRegSet::empty()],
        non_preferred_regs_by_class: [
            listed(registers.intersection(RegSet::CALLEE_SAVED)),
            PRegSet::empty(),
            PRegSet::empty(),
        ],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}
