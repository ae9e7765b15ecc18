//! Where arguments and results travel, for signatures that legalization has reduced to register-sized parts.

use hardie_ir::{Align, Context, Convention, Param, ParamFlags, Signature, Type};
use hardie_mir::{Class, Reg, RegSet};
use smallvec::SmallVec;

use crate::convention::{self, WIN64_ARGUMENTS};

pub(crate) const INT_ARGUMENTS: [Reg; 6] = [Reg::RDI, Reg::RSI, Reg::RDX, Reg::RCX, Reg::R8, Reg::R9];
pub(crate) const VECTOR_ARGUMENTS: u8 = 8;
/// The psABI has only the first two; LLVM returns a third field in `rcx`.
const INT_RESULTS: [Reg; 3] = [Reg::RAX, Reg::RDX, Reg::RCX];

/// The register file that holds a legal type. An `x86_fp80` waits in a vector register between operations.
#[inline]
pub(crate) fn class_of(ty: Type) -> Class {
    if ty.is_int() || ty == Type::PTR { Class::Int } else { Class::Vector }
}

/// A variadic function gets no argument in a `ymm` register.
fn may_use_register(ty: Type, signature: &Signature) -> bool {
    ty != Type::F80 && (ty.bits() <= 128 || signature.variadic.is_none())
}

/// Where an argument travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Reg(Reg),
    /// At this offset from the first stack argument.
    Stack(u64),
}

/// Where all arguments of a call travel.
pub(crate) struct Arguments {
    pub places: SmallVec<[Place; 8]>,
    pub int_count: u8,
    pub vector_count: u8,
    pub stack_bytes: u64,
    pub stack_align: Align,
}

impl Arguments {
    pub fn new(signature: &Signature) -> Self {
        let places = SmallVec::new();
        let mut arguments = Self { places, int_count: 0, vector_count: 0, stack_bytes: 0, stack_align: Align::of(16) };
        if signature.convention == Convention::Win64 {
            return arguments.by_position(&signature.params);
        }
        let (mut pair_on_stack, mut taken) = (false, RegSet::default());
        for param in &signature.params {
            let second_half_on_stack = std::mem::take(&mut pair_on_stack);
            let ints = convention::int_arguments(signature, param.ty);
            let mut free = ints.iter().copied().filter(|&register| !taken.contains(register));
            let place = match (class_of(param.ty), free.next()) {
                _ if param.flags.contains(ParamFlags::BY_VALUE) => {
                    arguments.push(param.bytes.max(1).into(), param.align)
                }
                _ if param.flags.contains(ParamFlags::NEST) => Place::Reg(Reg::R10),
                (Class::Int, first)
                    if param.flags.contains(ParamFlags::PAIR)
                        && (first.is_none() || (ints == INT_ARGUMENTS && free.next().is_none())) =>
                {
                    pair_on_stack = true;
                    arguments.push(8, Align::of(16))
                }
                (Class::Int, Some(register)) if !second_half_on_stack => {
                    arguments.int_count += 1;
                    taken = taken.with(register);
                    Place::Reg(register)
                }
                (Class::Vector, _)
                    if may_use_register(param.ty, signature) && arguments.vector_count < VECTOR_ARGUMENTS =>
                {
                    arguments.vector_count += 1;
                    Place::Reg(Reg::xmm(arguments.vector_count - 1))
                }
                (Class::Vector, _) if param.ty.bits() > 128 => arguments.push(32, Align::of(32)),
                (Class::Vector, _) if param.ty.bits() > 64 || param.ty.is_vector() => arguments.push(16, Align::of(16)),
                _ => arguments.push(8, Align::ONE),
            };
            arguments.places.push(place);
        }
        arguments
    }

    /// Win64 gives each argument a word of the stack, which the first four leave unused. `int_count` counts them all.
    fn by_position(mut self, params: &[Param]) -> Self {
        for param in params {
            let place = match (WIN64_ARGUMENTS.get(usize::from(self.int_count)), class_of(param.ty)) {
                _ if param.flags.contains(ParamFlags::NEST) => {
                    self.places.push(Place::Reg(Reg::R10));
                    continue;
                }
                (Some(&register), Class::Int) => Place::Reg(register),
                (Some(_), Class::Vector) => Place::Reg(Reg::xmm(self.int_count)),
                (None, _) => Place::Stack(self.stack_bytes),
            };
            self.int_count += u8::from(matches!(place, Place::Reg(_)));
            self.stack_bytes += 8;
            self.places.push(place);
        }
        self.stack_bytes = self.stack_bytes.max(8 * WIN64_ARGUMENTS.len() as u64);
        self
    }

    fn push(&mut self, bytes: u64, align: Align) -> Place {
        let offset = align.round_up(self.stack_bytes);
        self.stack_bytes = offset + bytes.next_multiple_of(8);
        self.stack_align = self.stack_align.max(align);
        Place::Stack(offset)
    }
}

/// The register-sized parts of a legal type: none for `void`, the fields of a struct, or itself.
pub(crate) fn parts(context: &Context, ty: Type) -> SmallVec<[Type; 4]> {
    match ty {
        Type::VOID => SmallVec::new(),
        _ if ty.is_aggregate() => {
            (0..context.aggregate(ty).count()).map(|at| context.aggregate(ty).field(at)).collect()
        }
        _ => smallvec::smallvec![ty],
    }
}

/// Each part of a result with its register. `None` is the x87 stack, with the first such part on top.
pub(crate) fn results(context: &Context, ty: Type) -> SmallVec<[(Type, Option<Reg>); 4]> {
    let (mut ints, mut vectors) = (INT_RESULTS.into_iter(), (0..4).map(Reg::xmm));
    let place = |ty| match class_of(ty) {
        _ if ty == Type::F80 => (ty, None),
        Class::Int => (ty, Some(ints.next().expect("legal results fit the integer registers"))),
        Class::Vector => (ty, Some(vectors.next().expect("legal results fit the vector registers"))),
    };
    parts(context, ty).into_iter().map(place).collect()
}
