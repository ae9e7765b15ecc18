//! Types, laid out as in C.
//!
//! They are interned for the life of the process, so that a type is one word, needs no context and serves any number of
//! modules.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

use hardie_ir::{self as ir, Align};

use super::abi::Classes;
use super::{Checked, require};

/// No object is larger than the address space.
const SIZE_LIMIT: u64 = 1 << 47;
/// How many levels of a type are spelled out in a message.
const SHOWN_LEVELS: u32 = 3;

/// The type of a value. Types with equal structure are equal.
///
/// An integer type is signed or unsigned, which decides how it is divided, compared, shifted, converted and passed. A
/// type that cannot exist, such as a vector of structs, is reported by the first call that is given it.
#[derive(Clone, Copy)]
pub struct Type(&'static Layout);

struct Layout {
    kind: Kind,
    size: u64,
    align: Align,
    /// The IR's type for a value. An aggregate is held by its address.
    held: ir::Type,
    classes: Classes,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Void,
    Bool,
    Int {
        bits: u32,
        signed: bool,
    },
    Float,
    Pointer,
    Vector {
        lane: Type,
        lanes: u32,
    },
    Array {
        element: Type,
        count: u64,
    },
    /// Each field with its offset, and an alignment that was asked for.
    Record {
        form: Form,
        fields: Box<[(Type, u64)]>,
        align: Align,
    },
    Invalid(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Struct,
    Packed,
    Union,
    Complex,
}

impl Layout {
    /// Of a scalar or a vector.
    const fn plain(kind: Kind, held: ir::Type) -> Layout {
        let bytes = held.bits().div_ceil(8) as u64;
        let natural = bytes.next_power_of_two();
        let align = if natural > 16 && !held.is_vector() { 16 } else { natural };
        let size = bytes.next_multiple_of(align);
        Layout { kind, size, align: Align::of(align), held, classes: Classes::of_plain(held, size) }
    }
}

macro_rules! scalars {
    ($($(#[$doc:meta])* $name:ident $held:ident $kind:expr;)*) => {
        impl Type {
            $($(#[$doc])* pub const $name: Type = {
                static LAYOUT: Layout = Layout::plain($kind, ir::Type::$held);
                Type(&LAYOUT)
            };)*
        }
    };
}

const fn int(bits: u32, signed: bool) -> Kind {
    Kind::Int { bits, signed }
}

scalars! {
    /// The result of a function that has none.
    VOID VOID Kind::Void;
    /// What compares give and branches take. In memory it is a byte that holds 0 or 1.
    BOOL I1 Kind::Bool;
    /// `int8_t`.
    I8 I8 int(8, true);
    /// `int16_t`.
    I16 I16 int(16, true);
    /// `int`.
    I32 I32 int(32, true);
    /// `long`.
    I64 I64 int(64, true);
    /// `__int128`.
    I128 I128 int(128, true);
    /// `uint8_t`.
    U8 I8 int(8, false);
    /// `uint16_t`.
    U16 I16 int(16, false);
    /// `unsigned`.
    U32 I32 int(32, false);
    /// `size_t`.
    U64 I64 int(64, false);
    /// `unsigned __int128`.
    U128 I128 int(128, false);
    /// `float`.
    F32 F32 Kind::Float;
    /// `double`.
    F64 F64 Kind::Float;
    /// `long double`.
    F80 F80 Kind::Float;
    /// `__float128`.
    F128 F128 Kind::Float;
    /// The address of anything.
    PTR PTR Kind::Pointer;
}

/// Constructors.
impl Type {
    /// The signed integer of 1 to 65,536 bits.
    pub fn int(bits: u32) -> Type {
        Self::integer(bits, true)
    }

    /// The unsigned integer of 1 to 65,536 bits.
    pub fn unsigned(bits: u32) -> Type {
        Self::integer(bits, false)
    }

    fn integer(bits: u32, signed: bool) -> Type {
        let usual = match signed {
            true => [Self::I8, Self::I16, Self::I32, Self::I64, Self::I128],
            false => [Self::U8, Self::U16, Self::U32, Self::U64, Self::U128],
        };
        match usual.into_iter().find(|ty| ty.held().bits() == bits) {
            Some(ty) => ty,
            None if !(1..=ir::Type::MAX_INT_BITS).contains(&bits) => Self::invalid("an integer has 1 to 65,536 bits"),
            None => Self::intern(Layout::plain(int(bits, signed), ir::Type::int(bits))),
        }
    }

    /// A SIMD vector of 1 to 8,192 scalars, on which arithmetic works lane by lane.
    pub fn vector(lane: Type, lanes: u32) -> Type {
        if !lane.is_scalar() || !(1..=ir::Type::MAX_LANES).contains(&lanes) {
            return Self::invalid("a vector has 1 to 8,192 lanes, which are scalars");
        }
        Self::intern(Layout::plain(Kind::Vector { lane, lanes }, lane.held().vector(lanes)))
    }

    /// `element[count]`.
    pub fn array(element: Type, count: u64) -> Type {
        let size = element.size().saturating_mul(count);
        let members = (0..count.clamp(1, 64)).map(|index| (element, index * element.size()));
        Self::aggregate(Kind::Array { element, count }, size, element.0.align, members)
    }

    /// A struct of `fields`, in this order.
    pub fn structure(fields: &[Type]) -> Type {
        Self::record(Form::Struct, fields, Align::ONE)
    }

    /// A struct without padding, aligned to a byte.
    pub fn packed(fields: &[Type]) -> Type {
        Self::record(Form::Packed, fields, Align::ONE)
    }

    /// A union of `fields`.
    pub fn union(fields: &[Type]) -> Type {
        Self::record(Form::Union, fields, Align::ONE)
    }

    /// C's `_Complex part`. Its fields are the real and the imaginary part.
    pub fn complex(part: Type) -> Type {
        Self::record(Form::Complex, &[part, part], Align::ONE)
    }

    /// This struct or union, aligned to at least `bytes`.
    pub fn aligned(self, bytes: u32) -> Type {
        match self.kind() {
            Kind::Record { form, fields, align } if bytes.is_power_of_two() => {
                let fields: Vec<Type> = fields.iter().map(|field| field.0).collect();
                Self::record(*form, &fields, Align::of(bytes.into()).max(*align))
            }
            _ => Self::invalid("only a struct or a union can be aligned, and only to a power of two"),
        }
    }

    fn record(form: Form, types: &[Type], least: Align) -> Type {
        let (mut size, mut align) = (0, least);
        let place = |&ty: &Type| {
            let own = if form == Form::Packed { Align::ONE } else { ty.0.align };
            let offset = if form == Form::Union { 0 } else { own.round_up(size) };
            (size, align) = (size.max(offset.saturating_add(ty.size())), align.max(own));
            (ty, offset)
        };
        let fields: Box<[(Type, u64)]> = types.iter().map(place).collect();
        let kind = Kind::Record { form, fields: fields.clone(), align: least };
        Self::aggregate(kind, align.round_up(size), align, fields.iter().copied())
    }

    fn aggregate(kind: Kind, size: u64, align: Align, members: impl Iterator<Item = (Type, u64)> + Clone) -> Type {
        match members.clone().find(|(ty, _)| ty.check_storable().is_err()) {
            Some((Type(Layout { kind: Kind::Invalid(reason), .. }), _)) => Self::invalid(reason),
            Some(_) => Self::invalid("a field or an element cannot be void"),
            None if size > SIZE_LIMIT => Self::invalid("it is larger than the address space"),
            None => {
                let classes = Classes::of_aggregate(size, members);
                Self::intern(Layout { kind, size, align, held: ir::Type::PTR, classes })
            }
        }
    }

    fn invalid(reason: &'static str) -> Type {
        Self::intern(Layout::plain(Kind::Invalid(reason), ir::Type::VOID))
    }

    fn intern(layout: Layout) -> Type {
        static KNOWN: LazyLock<Mutex<HashMap<&Kind, Type>>> = LazyLock::new(Mutex::default);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.get(&layout.kind).copied().unwrap_or_else(|| {
            let ty = Type(Box::leak(Box::new(layout)));
            known.insert(ty.kind(), ty);
            ty
        })
    }
}

/// Questions.
impl Type {
    /// Its `sizeof`.
    pub fn size(self) -> u64 {
        self.0.size
    }

    /// Its `alignof`.
    pub fn align(self) -> u64 {
        self.0.align.bytes()
    }

    /// The type and the offset of field or element `index`, if it has one.
    pub fn field(self, index: usize) -> Option<(Type, u64)> {
        match self.kind() {
            Kind::Record { fields, .. } => fields.get(index).copied(),
            &Kind::Array { element, count } => {
                ((index as u64) < count).then(|| (element, index as u64 * element.size()))
            }
            _ => None,
        }
    }

    /// Whether it is a scalar integer. [`Type::BOOL`] is none.
    pub fn is_int(self) -> bool {
        matches!(self.kind(), Kind::Int { .. })
    }

    /// Whether it is a signed scalar integer.
    pub fn is_signed(self) -> bool {
        matches!(self.kind(), Kind::Int { signed: true, .. })
    }

    /// Whether it is a scalar floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    /// Whether it is a struct, a union or an array.
    pub fn is_aggregate(self) -> bool {
        matches!(self.kind(), Kind::Array { .. } | Kind::Record { .. })
    }

    pub(super) fn is_scalar(self) -> bool {
        self.held().is_scalar() && !self.is_aggregate()
    }

    /// Whether `number` is in the range of this integer type.
    pub(super) fn holds(self, number: i128) -> bool {
        let above = number >> (self.held().bits() - u32::from(self.is_signed())).min(127);
        above == 0 || (self.is_signed() && above == -1)
    }

    pub(super) fn kind(self) -> &'static Kind {
        &self.0.kind
    }

    pub(super) fn held(self) -> ir::Type {
        self.0.held
    }

    pub(super) fn alignment(self) -> Align {
        self.0.align
    }

    pub(super) fn classes(self) -> &'static Classes {
        &self.0.classes
    }

    /// A vector's lane type; any other type itself.
    pub(super) fn lane(self) -> Type {
        if let Kind::Vector { lane, .. } = self.kind() { *lane } else { self }
    }

    /// The scalar `lane` in the shape of `self`.
    pub(super) fn with_lane(self, lane: Type) -> Type {
        if let Kind::Vector { lanes, .. } = self.kind() { Type::vector(lane, *lanes) } else { lane }
    }

    pub(super) fn checked_field(self, index: usize) -> Checked<(Type, u64)> {
        self.field(index).ok_or_else(|| format!("`{self}` has no field {index}"))
    }

    /// Checks that there can be values of this type.
    pub(super) fn check_storable(self) -> Checked<()> {
        if let Kind::Invalid(reason) = self.kind() {
            return Err(format!("the type is not valid: {reason}"));
        }
        require!(self != Type::VOID, "there is no value of type `void`");
        Ok(())
    }

    fn spell(self, levels: u32, out: &mut fmt::Formatter) -> fmt::Result {
        match self.kind() {
            _ if levels == 0 && self.is_aggregate() => out.write_str("..."),
            Kind::Void => out.write_str("void"),
            Kind::Bool => out.write_str("bool"),
            Kind::Int { bits, signed } => write!(out, "{}{bits}", if *signed { 'i' } else { 'u' }),
            Kind::Float => write!(out, "f{}", self.held().bits()),
            Kind::Pointer => out.write_str("ptr"),
            Kind::Vector { lane, lanes } => write!(out, "<{lanes} x {lane}>"),
            Kind::Array { element, count } => {
                write!(out, "[{}; {count}]", fmt::from_fn(|out| element.spell(levels - 1, out)))
            }
            Kind::Record { form, fields, align } => {
                write!(out, "{} {{", ["struct", "packed", "union", "complex"][*form as usize])?;
                for (index, (field, _)) in fields.iter().enumerate() {
                    out.write_str(if index == 0 { " " } else { ", " })?;
                    field.spell(levels - 1, out)?;
                }
                if *align == Align::ONE { out.write_str(" }") } else { write!(out, " }} align {}", align.bytes()) }
            }
            Kind::Invalid(_) => out.write_str("invalid"),
        }
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Type) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Type {}

impl Hash for Type {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.spell(SHOWN_LEVELS, out)
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
