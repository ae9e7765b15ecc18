//! LLVM's types. Those with a size are the IR's own, so that the context lays them out; names and pointees vanish.

use std::hash::BuildHasher;

use hardie_ir::{Aggregate, Context, Error, Type};
use hashbrown::{DefaultHashBuilder, HashTable};
use smallvec::SmallVec;

use super::require;
use crate::{Result, limits};

/// What a type can be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Sized,
    Void,
    /// An opaque struct, or an aggregate that holds one.
    Opaque,
    Function,
    Label,
    Metadata,
    Token,
}

/// A type as the input has it.
#[derive(Clone, Copy, Debug)]
pub struct SourceType {
    /// The type itself if it is sized, a function type's result, and otherwise `void`.
    pub ir: Type,
    pub kind: Kind,
    depth: u16,
    /// How many scalars a value of it holds, saturating. An empty aggregate counts as one.
    scalars: u16,
}

/// An array too long for the IR is laid out as `{ void, [n x [CHUNK x T]], [rest x T] }`, which no input can spell.
const CHUNK: u64 = 1 << 31;

impl From<Type> for SourceType {
    /// For `void`, a scalar or a vector.
    #[inline]
    fn from(ir: Type) -> Self {
        Self { ir, kind: if ir == Type::VOID { Kind::Void } else { Kind::Sized }, depth: 0, scalars: 1 }
    }
}

impl SourceType {
    /// A type that has no size.
    pub fn of_kind(kind: Kind) -> Self {
        Self { kind, ..Type::VOID.into() }
    }

    /// A function type that returns `self`.
    pub fn function(self) -> Self {
        match self.kind {
            Kind::Sized | Kind::Void => Self { kind: Kind::Function, ..self },
            Kind::Token => Self { kind: Kind::Function, ..Type::PTR.into() },
            _ => Self { kind: Kind::Function, scalars: 0, ..self },
        }
    }

    pub fn int(bits: u64) -> Result<Self> {
        require(bits > 0, "an integer has at least one bit")?;
        limits::INT_BITS.check(bits)?;
        Ok(Type::int(bits as u32).into())
    }

    pub fn vector(self, lanes: u64) -> Result<Self> {
        require(self.kind == Kind::Sized && self.ir.is_scalar(), "the lanes of a vector must be scalars")?;
        require(lanes > 0, "a vector has at least one lane")?;
        limits::LANES.check(lanes)?;
        limits::VECTOR_BITS.check(lanes * u64::from(self.ir.bits()))?;
        Ok(self.ir.vector(lanes as u32).into())
    }

    /// The type of an object in memory.
    #[inline]
    pub fn sized(self) -> Result<Type> {
        if self.kind == Kind::Sized { Ok(self.ir) } else { Err(self.unusable()) }
    }

    /// The type of a value. The only tokens that get this far are those of coroutines, which pass for pointers.
    #[inline]
    pub fn value(self) -> Result<Type> {
        limits::SCALARS.check(self.scalars.into())?;
        if self.kind == Kind::Token { Ok(Type::PTR) } else { self.sized() }
    }

    /// The result of a call, of which `self` is either the result type or the whole function type.
    #[inline]
    pub fn result(self) -> Result<Type> {
        match self.kind {
            Kind::Function if self.scalars == 0 => Err(Error::unsupported("a function whose result has no size")),
            Kind::Void | Kind::Function => limits::SCALARS.check(self.scalars.into()).map(|()| self.ir),
            _ => self.value(),
        }
    }

    #[cold]
    fn unusable(self) -> Error {
        match self.kind {
            Kind::Token => Error::unsupported("the type `token`"),
            Kind::Metadata => Error::unsupported("an operand of type `metadata`"),
            Kind::Void => Error::new("`void` is only the type of a function's result"),
            Kind::Label => Error::new("`label` is only the type of a branch's target"),
            Kind::Function => Error::new("a function type has no size"),
            Kind::Opaque | Kind::Sized => Error::new("an opaque type has no size"),
        }
    }
}

pub fn refuse_type(keyword: &[u8]) -> Error {
    Error::unsupported(format_args!("a type with `{}`", keyword.escape_ascii()))
}

/// Refuses every address space but the default one.
pub fn check_address_space(space: u64) -> Result<()> {
    if space == 0 { Ok(()) } else { Err(Error::unsupported(format_args!("`addrspace({space})`"))) }
}

/// The aggregates that one thread has met, which spare it the context's lock.
#[derive(Default)]
pub struct TypeCache {
    known: HashTable<(u64, Type)>,
    hasher: DefaultHashBuilder,
}

impl TypeCache {
    pub fn structure(&mut self, context: &Context, fields: &[SourceType], packed: bool) -> Result<SourceType> {
        let (mut depth, mut scalars) = (0, 0);
        for field in fields {
            if field.kind == Kind::Opaque {
                return Ok(*field);
            }
            field.sized()?;
            (depth, scalars) = (depth.max(field.depth), scalars + u64::from(field.scalars));
        }
        let fields: SmallVec<[Type; 8]> = fields.iter().map(|field| field.ir).collect();
        nested(self.plain_structure(context, &fields, packed), depth, scalars)
    }

    pub fn array(&mut self, context: &Context, element: SourceType, count: u64) -> Result<SourceType> {
        if element.kind == Kind::Opaque {
            return Ok(element);
        }
        let ty = element.sized()?;
        limits::OBJECT.check(count)?;
        let ir = match u32::try_from(count) {
            Ok(count) => self.plain_array(context, ty, count),
            Err(_) => {
                let chunk = self.plain_array(context, ty, CHUNK as u32);
                let chunks = self.plain_array(context, chunk, (count / CHUNK) as u32);
                let rest = self.plain_array(context, ty, (count % CHUNK) as u32);
                self.plain_structure(context, &[Type::VOID, chunks, rest], false)
            }
        };
        nested(ir, element.depth, count.saturating_mul(element.scalars.into()))
    }

    /// The struct of types that have been checked.
    pub fn plain_structure(&mut self, context: &Context, fields: &[Type], packed: bool) -> Type {
        let same = |known: &Aggregate| matches!(known, Aggregate::Struct { fields: own, packed: tight } if **own == *fields && *tight == packed);
        self.intern(context, self.hasher.hash_one(fields), same, || Aggregate::Struct { fields: fields.into(), packed })
    }

    fn plain_array(&mut self, context: &Context, element: Type, count: u32) -> Type {
        let array = Aggregate::Array { element, count };
        self.intern(context, self.hasher.hash_one((element, count)), |known| *known == array, || array.clone())
    }

    fn intern(
        &mut self,
        context: &Context,
        hash: u64,
        same: impl Fn(&Aggregate) -> bool,
        make: impl FnOnce() -> Aggregate,
    ) -> Type {
        let entry = self.known.entry(hash, |&(_, ty)| same(context.aggregate(ty)), |&(hash, _)| hash);
        entry.or_insert_with(|| (hash, context.intern_aggregate(&make()))).get().1
    }
}

fn nested(ir: Type, inner_depth: u16, scalars: u64) -> Result<SourceType> {
    limits::NESTING.check(u64::from(inner_depth) + 1)?;
    Ok(SourceType { ir, kind: Kind::Sized, depth: inner_depth + 1, scalars: scalars.clamp(1, u16::MAX.into()) as u16 })
}

/// The element type of an array of any length.
#[inline]
pub fn array_element(context: &Context, aggregate: &Aggregate) -> Option<Type> {
    match aggregate {
        Aggregate::Array { element, .. } => Some(*element),
        Aggregate::Struct { fields, .. } => match **fields {
            [Type::VOID, _, rest] => Some(context.aggregate(rest).field(0)),
            _ => None,
        },
    }
}

/// A type for a message, with what lies deep inside it left out.
pub fn describe(context: &Context, ty: Type) -> String {
    fn spell(context: &Context, ty: Type, levels: u32) -> String {
        match ty.is_aggregate().then(|| context.aggregate(ty)) {
            None => format!("{ty:?}"),
            Some(_) if levels == 0 => "...".into(),
            Some(Aggregate::Array { element, count }) => {
                format!("[{count} x {}]", spell(context, *element, levels - 1))
            }
            Some(Aggregate::Struct { fields, packed }) => {
                let mut shown: Vec<_> = fields.iter().take(8).map(|&field| spell(context, field, levels - 1)).collect();
                shown.extend((fields.len() > shown.len()).then(|| "...".into()));
                if *packed { format!("<{{ {} }}>", shown.join(", ")) } else { format!("{{ {} }}", shown.join(", ")) }
            }
        }
    }
    format!("`{}`", spell(context, ty, 2))
}

/// The error for a `subject` of the wrong type.
#[cold]
pub fn mismatch(context: &Context, subject: &str, found: Type, expected: Type) -> Error {
    let (found, expected) = (describe(context, found), describe(context, expected));
    Error::new(format!("{subject} has type {found}, but {expected} is expected"))
}
