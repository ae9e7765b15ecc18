//! What instructions do with registers, before or after allocation, and the instructions that only move values.

use hardie_mir::{
    Address, Base, Class, FlagUse, Function, Inst, Op, Operand, Place, Reference, Reg, RegSet, Role, Vectors, Width,
};

/// How an instruction mentions a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Read, and then overwritten by the operand before it.
    Tied,
    /// Read, where memory would do as well.
    Foldable,
    Write,
    /// Written while inputs are still needed.
    EarlyWrite,
}

impl Access {
    #[inline]
    pub fn writes(self) -> bool {
        matches!(self, Access::Write | Access::EarlyWrite)
    }
}

#[inline]
fn is_register(register: Reg) -> bool {
    register != Reg::NONE && register != Reg::MEMORY
}

/// The physical register that `operand` must be, or `NONE`.
#[inline]
pub(crate) fn fixed_register(operand: &Operand) -> Reg {
    match operand.place {
        Place::Implied(fixed) => fixed,
        Place::Count => Reg::RCX,
        _ => Reg::NONE,
    }
}

/// Spill slots are aligned to 16, and these copies are the forms that need more.
#[inline]
pub(crate) fn may_read_spill(op: Op) -> bool {
    !matches!(op, Op::MovapsYmm | Op::MovapdYmm | Op::MovdqaYmm)
}

/// Visits the registers in the row and the address of `inst`, each with the physical one that it must be, or `NONE`.
#[inline]
pub(crate) fn visit(inst: &Inst, mut visitor: impl FnMut(Reg, Access, Reg)) {
    for (operand, &register) in inst.op.row().operands().iter().zip(&inst.regs) {
        if !is_register(register) {
            continue;
        }
        let access = match (operand.role, operand.place) {
            (Role::Def, _) => Access::Write,
            (Role::EarlyDef, _) => Access::EarlyWrite,
            (_, Place::Tied) => Access::Tied,
            (_, Place::RegOrMemory) if may_read_spill(inst.op) => Access::Foldable,
            _ => Access::Read,
        };
        visitor(register, access, fixed_register(operand));
    }
    if let Base::Reg(base) = inst.address.base {
        visitor(base, Access::Read, Reg::NONE);
    }
    if inst.address.index != Reg::NONE {
        visitor(inst.address.index, Access::Read, Reg::NONE);
    }
}

/// Visits the same registers in the same order, to change them.
#[inline]
pub(crate) fn edit(inst: &mut Inst, mut editor: impl FnMut(&mut Reg)) {
    for register in &mut inst.regs[..inst.op.row().operands().len()] {
        if is_register(*register) {
            editor(register);
        }
    }
    if let Base::Reg(base) = &mut inst.address.base {
        editor(base);
    }
    if inst.address.index != Reg::NONE {
        editor(&mut inst.address.index);
    }
}

/// The physical registers that an allocated instruction reads, and those that it may change.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effects {
    pub reads: RegSet,
    pub writes: RegSet,
}

impl Effects {
    #[inline]
    pub fn of(function: &Function, inst: &Inst) -> Effects {
        let mut effects = if inst.op.has_site() { Effects::of_site(function, inst) } else { Effects::default() };
        visit(inst, |register, access, _| match access.writes() {
            true => effects.writes = effects.writes.with(register),
            false => effects.reads = effects.reads.with(register),
        });
        if inst.op == Op::Set && inst.width == Width::Long {
            effects.reads = effects.writes;
        }
        effects
    }

    /// Those that are not in its row or its address.
    pub fn of_site(function: &Function, inst: &Inst) -> Effects {
        let site = &function.sites[inst.immediate as usize];
        let [reads, results] = [site.uses, site.defs].map(|span| {
            let bound = function.bindings[span.range()].iter().map(|binding| binding.physical);
            bound.filter(|register| register.is_physical()).fold(RegSet::default(), RegSet::with)
        });
        Effects { reads, writes: results.union(site.clobbers) }
    }

    /// What is live before the instruction, given what is live after it.
    #[inline]
    pub fn before(self, after: RegSet) -> RegSet {
        after.minus(self.writes).union(self.reads)
    }
}

/// Copies a whole register. One end may be [`Reg::MEMORY`], at `address`.
pub(crate) fn transfer(destination: Reg, source: Reg, address: Address, vectors: Vectors) -> Inst {
    let class = if source == Reg::MEMORY { destination.class() } else { source.class() };
    let op = match (class, source, destination) {
        (Class::Int, _, Reg::MEMORY) => Op::Store,
        (Class::Int, ..) => Op::Mov,
        (Class::Vector, _, Reg::MEMORY) => vectors.widest(Op::StoreVector),
        (Class::Vector, Reg::MEMORY, _) => vectors.widest(Op::LoadVector),
        (Class::Vector, ..) => vectors.widest(Op::Movaps),
    };
    Inst::new(op, Width::Quad, &[destination, source]).at(address)
}

pub(crate) fn copy(destination: Reg, source: Reg, vectors: Vectors) -> Inst {
    transfer(destination, source, Address::NONE, vectors)
}

/// Whether `inst` copies a whole register, to or from memory or another one.
#[inline]
pub(crate) fn is_transfer(inst: &Inst, vectors: Vectors) -> bool {
    match inst.op {
        Op::Mov | Op::Store => inst.width == Width::Quad,
        op => {
            (Op::Movaps..Op::Movups).contains(&op)
                && [Op::Movaps, Op::LoadVector, Op::StoreVector].into_iter().any(|form| vectors.widest(form) == op)
        }
    }
}

/// Whether `inst` copies a whole register to another.
#[inline]
pub(crate) fn is_copy(inst: &Inst, vectors: Vectors) -> bool {
    is_transfer(inst, vectors) && inst.regs[0] != Reg::MEMORY && inst.regs[1] != Reg::MEMORY
}

/// Whether `inst` gives its one register the same value wherever it stands, and does nothing else.
#[inline]
pub(crate) fn is_constant(inst: &Inst) -> bool {
    match (inst.op, inst.address.base) {
        (Op::MovImm | Op::MovSignedImm | Op::UndefinedInt | Op::UndefinedVector, _) => true,
        (Op::Lea, Base::Slot(_) | Base::Global(_, Reference::Direct) | Base::JumpTable(_) | Base::Constant(_))
        | (Op::Mov, Base::Global(_, Reference::Got)) => inst.address.index == Reg::NONE,
        (op, Base::Constant(_)) => {
            matches!(op.row().operands(), [result, _] if result.defines_register())
                && op.row().flags == FlagUse::Keeps
                && inst.address.index == Reg::NONE
        }
        (op, _) => op.idiom().is_some(),
    }
}

pub(crate) fn is_undefined(inst: &Inst) -> bool {
    matches!(inst.op, Op::UndefinedInt | Op::UndefinedVector)
}

/// All 64 bits of the integer that `inst` puts in its register, if it moves an immediate there.
pub(crate) fn number(inst: &Inst) -> Option<i64> {
    match (inst.op, inst.width) {
        (Op::MovImm, Width::Long) => Some((inst.immediate as u32).into()),
        (Op::MovImm | Op::MovSignedImm, _) => Some(inst.immediate),
        _ => None,
    }
}

/// `inst` with another first operand.
#[inline]
pub(crate) fn redirected(mut inst: Inst, result: Reg) -> Inst {
    inst.regs[0] = result;
    inst
}
