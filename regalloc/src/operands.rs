//! What instructions do with registers, before or after allocation, and the instructions that only move values.

use hardie_ir::Align;
use hardie_mir::{
    Address, Base, Class, FlagUse, Function, Inst, Op, Operand, Place, Reference, Reg, RegSet, Role, Vectors, Width,
};

/// Few instructions have more operands.
const USUAL_OPERANDS: usize = 3;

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
    pub const fn writes(self) -> bool {
        matches!(self, Access::Write | Access::EarlyWrite)
    }
}

#[inline]
fn is_register(register: Reg) -> bool {
    register != Reg::NONE && register != Reg::MEMORY
}

/// The physical register that `operand` must be, or `NONE`.
#[inline]
pub(crate) const fn fixed_register(operand: &Operand) -> Reg {
    match operand.place {
        Place::Implied(fixed) => fixed,
        Place::Count => Reg::RCX,
        _ => Reg::NONE,
    }
}

/// How an instruction form treats the registers in its row.
#[derive(Clone, Copy)]
struct Shape {
    count: u8,
    /// A bit for each operand that is written.
    written: u8,
    accesses: [Access; 6],
    fixed: [Reg; 6],
}

impl Shape {
    const fn of(op: Op) -> Shape {
        // Spill slots are aligned to 16, and these copies are the forms that need more.
        let may_read_spill = !matches!(op, Op::MovapsYmm | Op::MovapdYmm | Op::MovdqaYmm);
        let mut shape = Shape { count: 0, written: 0, accesses: [Access::Read; 6], fixed: [Reg::NONE; 6] };
        let mut rest = op.row().operands();
        while let [operand, later @ ..] = rest {
            let access = match (operand.role, operand.place) {
                (Role::Def, _) => Access::Write,
                (Role::EarlyDef, _) => Access::EarlyWrite,
                (_, Place::Tied) => Access::Tied,
                (_, Place::RegOrMemory) if may_read_spill => Access::Foldable,
                _ => Access::Read,
            };
            shape.accesses[shape.count as usize] = access;
            shape.fixed[shape.count as usize] = fixed_register(operand);
            shape.written |= (access.writes() as u8) << shape.count;
            (shape.count, rest) = (shape.count + 1, later);
        }
        shape
    }
}

static SHAPES: [Shape; Op::ALL.len()] = {
    let (mut shapes, mut index) = ([Shape::of(Op::Jump); Op::ALL.len()], 0);
    while index < shapes.len() {
        shapes[index] = Shape::of(Op::ALL[index]);
        index += 1;
    }
    shapes
};

/// Visits the registers in the row and the address of `inst`, each with the physical one that it must be, or `NONE`.
#[inline(always)]
pub(crate) fn visit(inst: &Inst, mut visitor: impl FnMut(Reg, Access, Reg)) {
    let shape = &SHAPES[inst.op as usize];
    for (position, &register) in inst.regs[..shape.count.into()].iter().enumerate() {
        if is_register(register) {
            visitor(register, shape.accesses[position], shape.fixed[position]);
        }
    }
    if let Base::Reg(base) = inst.address.base {
        visitor(base, Access::Read, Reg::NONE);
    }
    if inst.address.index != Reg::NONE {
        visitor(inst.address.index, Access::Read, Reg::NONE);
    }
}

/// Visits the same registers in the same order, to change them.
#[inline(always)]
pub(crate) fn edit(inst: &mut Inst, mut editor: impl FnMut(&mut Reg)) {
    for register in &mut inst.regs[..SHAPES[inst.op as usize].count.into()] {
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
    #[inline(always)]
    pub fn of(function: &Function, inst: &Inst) -> Effects {
        let mut effects = if inst.op.has_site() { Effects::of_site(function, inst) } else { Effects::default() };
        let shape = &SHAPES[inst.op as usize];
        let mut add = |register: Reg, is_written: bool| {
            effects.writes = effects.writes.union(RegSet::only(register, is_written));
            effects.reads = effects.reads.union(RegSet::only(register, !is_written));
        };
        // A fixed number of operands costs less than a loop whose end is hard to predict.
        (0..USUAL_OPERANDS).for_each(|position| add(inst.regs[position], shape.written >> position & 1 != 0));
        (USUAL_OPERANDS..shape.count.into())
            .for_each(|position| add(inst.regs[position], shape.written >> position & 1 != 0));
        add(if let Base::Reg(base) = inst.address.base { base } else { Reg::NONE }, false);
        add(inst.address.index, false);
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

/// The size and alignment of a slot for any register of `class`.
pub(crate) fn spill_slot(class: Class, vectors: Vectors) -> (u32, Align) {
    match (class, vectors) {
        (Class::Int, _) => (8, Align::of(8)),
        (_, Vectors::Ymm) => (32, Align::of(16)),
        _ => (16, Align::of(16)),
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
