//! Signatures, and how the System V psABI passes each type: whole, in pieces of eight bytes, or in memory.
//!
//! The back end places scalars by itself. What is left for us is what a C front end does: to classify aggregates, and to
//! count registers, since an aggregate goes either wholly in registers or wholly on the stack.

use std::fmt;

use hardie_ir::{self as ir, Align, Param, ParamFlags, SignatureId};
use smallvec::{SmallVec, smallvec};

use super::types::{Form, Kind};
use super::{Checked, Type, require};

/// No larger value is made, copied or passed: a frame could not hold it.
pub(super) const VALUE_LIMIT: u64 = 1 << 30;
pub(super) const WORD: Align = Align::of(8);

/// The parameters and the result of a function. Every function follows the C calling convention, whatever its types.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Signature {
    params: SmallVec<[Type; 4]>,
    result: Type,
    is_variadic: bool,
}

impl Signature {
    /// `result (params)`.
    pub fn new(params: &[Type], result: Type) -> Signature {
        Signature { params: params.into(), result, is_variadic: false }
    }

    /// `result (params, ...)`.
    pub fn variadic(params: &[Type], result: Type) -> Signature {
        Signature { is_variadic: true, ..Signature::new(params, result) }
    }

    /// The fixed parameters.
    pub fn params(&self) -> &[Type] {
        &self.params
    }

    /// The result, or [`Type::VOID`].
    pub fn result(&self) -> Type {
        self.result
    }

    /// Whether it takes further arguments.
    pub fn is_variadic(&self) -> bool {
        self.is_variadic
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let params = self.params.iter().map(Type::to_string).chain(self.is_variadic.then(|| "...".into()));
        write!(out, "fn({}) -> {}", params.collect::<Vec<_>>().join(", "), self.result)
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// The psABI's classes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Padding,
    Integer,
    /// An `Integer` that is best passed as an address, so that the optimizer can follow it.
    Pointer,
    Sse,
    SseUp,
    X87,
    X87Up,
    Memory,
}

impl Class {
    fn merge(self, other: Class) -> Class {
        use Class::*;
        match (self, other) {
            _ if self == other => self,
            (Padding, only) | (only, Padding) => only,
            (Memory, _) | (_, Memory) => Memory,
            (Integer | Pointer, _) | (_, Integer | Pointer) => Integer,
            (X87 | X87Up, _) | (_, X87 | X87Up) => Memory,
            _ => Sse,
        }
    }
}

/// What passing needs to know of a type. It is computed from that of its members, so nothing walks a nested type.
pub(super) struct Classes {
    bytes: [Class; 16],
    /// The greatest alignment that a scalar in it should have.
    natural: Align,
    /// Whether it holds a vector whose passing depends on the CPU or the compiler.
    has_odd_vector: bool,
}

impl Classes {
    pub const fn of_plain(ty: ir::Type, size: u64) -> Classes {
        let halves = match ty {
            _ if size > 16 => [Class::Memory; 2],
            ir::Type::PTR => [Class::Pointer; 2],
            ir::Type::F80 => [Class::X87, Class::X87Up],
            _ if ty.is_float() || ty.is_vector() => [Class::Sse, Class::SseUp],
            _ => [Class::Integer; 2],
        };
        let (mut bytes, mut index) = ([Class::Padding; 16], 0);
        while index < 16 && (index as u64) < size {
            bytes[index] = halves[index / 8];
            index += 1;
        }
        let is_usual =
            matches!(ty.bits(), 64 | 128) && matches!(ty.element().bits(), 8 | 16 | 32 | 64) && ty.lanes() > 1;
        let natural = if size == 0 { Align::ONE } else { Align::of(size) };
        Classes { bytes, natural, has_odd_vector: ty.is_vector() && !is_usual }
    }

    pub fn of_aggregate(size: u64, members: impl Iterator<Item = (Type, u64)>) -> Classes {
        let mut whole = Classes { bytes: [Class::Padding; 16], natural: Align::ONE, has_odd_vector: false };
        for (ty, offset) in members.filter(|_| size > 0) {
            let member = ty.classes();
            whole.natural = whole.natural.max(member.natural);
            whole.has_odd_vector |= member.has_odd_vector && size <= 64;
            if size > 16 || Align::of(offset) < member.natural {
                whole.bytes[0] = Class::Memory;
            } else {
                whole.bytes[offset as usize..]
                    .iter_mut()
                    .zip(member.bytes)
                    .for_each(|(own, new)| *own = own.merge(new));
            }
        }
        whole
    }

    fn eightbytes(&self) -> [Class; 2] {
        [0, 8].map(|start| self.bytes[start..start + 8].iter().copied().fold(Class::Padding, Class::merge))
    }
}

/// The parts of a value that each fill one register, with their offsets.
pub(super) type Pieces = SmallVec<[(ir::Type, u64); 2]>;

/// The pieces of `ty`; `None` if it never goes in registers.
pub(super) fn pieces(ty: Type, is_result: bool) -> Checked<Option<Pieces>> {
    ty.check_storable()?;
    require!(ty.size() <= VALUE_LIMIT, "passing `{ty}`, which is larger than 1 GiB, is not supported");
    let is_portable = !ty.classes().has_odd_vector && (ty.size() <= 16 || ty.is_aggregate());
    require!(is_portable, "C has no one way to pass `{ty}`; pass its address");
    let is_complex = matches!(ty.kind(), Kind::Record { form: Form::Complex, fields, .. } if fields[0].0 == Type::F80);
    let piece = |(class, offset): (Class, u64)| match (class, ty.size().saturating_sub(offset).min(8)) {
        (Class::Padding, _) => None,
        (Class::Integer, bytes) => Some((ir::Type::int(8 * bytes as u32), offset)),
        (Class::Pointer, _) => Some((ir::Type::PTR, offset)),
        (_, 8) => Some((ir::Type::F64, offset)),
        _ => Some((ir::Type::F32, offset)),
    };
    Ok(match ty.classes().eightbytes() {
        _ if is_complex && is_result => Some(smallvec![(ir::Type::F80, 0), (ir::Type::F80, 16)]),
        [Class::X87, Class::X87Up] if is_result => Some(smallvec![(ir::Type::F80, 0)]),
        [Class::Memory | Class::X87, _] | [_, Class::Memory | Class::X87Up] => None,
        [Class::Sse, Class::SseUp] => Some(smallvec![(ir::Type::I64.vector(2), 0)]),
        classes => Some(classes.into_iter().zip([0, 8]).filter_map(piece).collect()),
    })
}

/// How many integer registers and vector registers `pieces` take.
pub(super) fn register_counts(pieces: &Pieces) -> [usize; 2] {
    [0, 1].map(|file| pieces.iter().filter(|piece| register_file(piece.0) == file).count())
}

/// 0 for a piece in an integer register, and 1 for one in a vector register.
pub(super) fn register_file(piece: ir::Type) -> usize {
    usize::from(piece.is_float() || piece.is_vector())
}

/// The type that a variadic argument is passed as.
pub(super) fn promoted(ty: Type) -> Type {
    match ty.kind() {
        Kind::Bool | Kind::Int { bits: ..32, .. } => Type::I32,
        _ if ty == Type::F32 => Type::F64,
        _ => ty,
    }
}

#[derive(Clone)]
pub(super) enum Passing {
    /// As one value of this type.
    Whole(ir::Type),
    Pieces(Pieces),
    Memory,
}

/// A signature as the IR has it.
pub(super) struct Lowered {
    pub signature: Signature,
    pub id: SignatureId,
    pub params: SmallVec<[Passing; 4]>,
    pub result: Passing,
    /// The type that the IR's function returns.
    pub returned: ir::Type,
}

impl Lowered {
    /// `extra` are the promoted types of a call's variadic arguments.
    pub fn new(context: &ir::Context, signature: &Signature, extra: &[Type]) -> Checked<Lowered> {
        let (mut lowered, mut free) = (ir::Signature::new(ir::Type::VOID, &[]), [6, 8]);
        let result = match signature.result {
            ty if ty == Type::VOID => Passing::Whole(ir::Type::VOID),
            ty => passing(ty, pieces(ty, true)?),
        };
        match &result {
            Passing::Whole(carrier) => lowered.result = extended(signature.result, *carrier),
            Passing::Pieces(pieces) => match pieces[..] {
                [] => {}
                [(only, _)] => lowered.result.ty = only,
                _ => lowered.result.ty = context.struct_of(&[pieces[0].0, pieces[1].0]),
            },
            Passing::Memory => {
                let flags = ParamFlags::STRUCT_RETURN | ParamFlags::NO_ALIAS;
                lowered.params.push(pointer_to(signature.result, flags, signature.result.alignment()));
                free[0] -= 1;
            }
        }
        let mut params = SmallVec::new();
        for &ty in &signature.params {
            params.push(add_param(&mut lowered, &mut free, ty)?);
        }
        lowered.variadic = signature.is_variadic.then_some(lowered.params.len() as u32);
        for &ty in extra {
            params.push(add_param(&mut lowered, &mut free, ty)?);
        }
        let (id, returned) = (context.intern_signature(&lowered), lowered.result.ty);
        Ok(Lowered { signature: signature.clone(), id, params, result, returned })
    }
}

fn add_param(lowered: &mut ir::Signature, free: &mut [usize; 2], ty: Type) -> Checked<Passing> {
    let fitting = pieces(ty, false)?.filter(|pieces| {
        let [ints, vectors] = register_counts(pieces);
        let fits = ints <= free[0] && vectors <= free[1];
        if fits {
            *free = [free[0] - ints, free[1] - vectors];
        }
        fits
    });
    let passing = passing(ty, fitting);
    match &passing {
        Passing::Whole(carrier) => lowered.params.push(extended(ty, *carrier)),
        Passing::Pieces(pieces) => lowered.params.extend(pieces.iter().map(|piece| piece.0.into())),
        Passing::Memory => lowered.params.push(pointer_to(ty, ParamFlags::BY_VALUE, ty.alignment().max(WORD))),
    }
    Ok(passing)
}

fn passing(ty: Type, pieces: Option<Pieces>) -> Passing {
    match ty.kind() {
        _ if ty.is_aggregate() => pieces.map_or(Passing::Memory, Passing::Pieces),
        // On the stack, the back end would give a short vector sixteen bytes.
        Kind::Vector { .. } if ty.size() == 8 => Passing::Whole(ir::Type::F64),
        _ => Passing::Whole(ty.held()),
    }
}

fn extended(ty: Type, carrier: ir::Type) -> Param {
    let flags = match ty.kind() {
        Kind::Int { bits: ..32, signed: true } => ParamFlags::SIGN_EXTEND,
        Kind::Int { bits: ..32, signed: false } | Kind::Bool => ParamFlags::ZERO_EXTEND,
        _ => ParamFlags::empty(),
    };
    Param { flags, ..carrier.into() }
}

fn pointer_to(ty: Type, flags: ParamFlags, align: Align) -> Param {
    Param { ty: ir::Type::PTR, flags, align, bytes: ty.size() as u32 }
}
