//! Types of values. Scalars and vectors describe themselves; aggregates are interned in the [`Context`](crate::Context).

use std::fmt;

/// The type of a value.
///
/// The low 17 bits give the scalar (an integer's width, or a code above all widths), the next 14 the number of lanes
/// (0 for a scalar). With the top bit set, the rest is an aggregate's index, which depends on the order in which
/// threads met it: never let it decide an order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(u32);

const LANE_SHIFT: u32 = 17;
const SCALAR_MASK: u32 = (1 << LANE_SHIFT) - 1;
const AGGREGATE: u32 = 1 << 31;

#[allow(missing_docs)]
impl Type {
    /// The widest integer.
    pub const MAX_INT_BITS: u32 = 1 << 16;
    /// The longest vector.
    pub const MAX_LANES: u32 = 1 << 13;

    pub const VOID: Type = Type(0);
    pub const I1: Type = Type(1);
    pub const I8: Type = Type(8);
    pub const I16: Type = Type(16);
    pub const I32: Type = Type(32);
    pub const I64: Type = Type(64);
    pub const I128: Type = Type(128);
    pub const PTR: Type = Type(Self::MAX_INT_BITS + 1);
    pub const HALF: Type = Type(Self::MAX_INT_BITS + 2);
    pub const BFLOAT: Type = Type(Self::MAX_INT_BITS + 3);
    pub const F32: Type = Type(Self::MAX_INT_BITS + 4);
    pub const F64: Type = Type(Self::MAX_INT_BITS + 5);
    pub const F80: Type = Type(Self::MAX_INT_BITS + 6);
    pub const F128: Type = Type(Self::MAX_INT_BITS + 7);
}

impl Type {
    /// The integer of `bits` bits, from 1 to [`Self::MAX_INT_BITS`].
    #[inline]
    pub const fn int(bits: u32) -> Type {
        assert!(bits >= 1 && bits <= Self::MAX_INT_BITS);
        Type(bits)
    }

    /// The vector of 1 to [`Self::MAX_LANES`] lanes of the scalar `self`.
    #[inline]
    pub const fn vector(self, lanes: u32) -> Type {
        assert!(self.is_scalar() && lanes >= 1 && lanes <= Self::MAX_LANES);
        Type(self.0 | lanes << LANE_SHIFT)
    }

    pub(crate) fn from_aggregate_index(index: u32) -> Type {
        Type(AGGREGATE | index)
    }

    pub(crate) fn aggregate_index(self) -> u32 {
        debug_assert!(self.is_aggregate());
        self.0 & !AGGREGATE
    }

    /// Whether it is a scalar integer.
    #[inline]
    pub const fn is_int(self) -> bool {
        self.0.wrapping_sub(1) < Self::MAX_INT_BITS
    }

    /// Whether it is a scalar floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        self.0 >= Self::HALF.0 && self.0 <= Self::F128.0
    }

    /// Whether it is an integer, a pointer or a floating-point type.
    #[inline]
    pub const fn is_scalar(self) -> bool {
        self.0.wrapping_sub(1) < SCALAR_MASK
    }

    /// Whether it is a vector.
    #[inline]
    pub const fn is_vector(self) -> bool {
        self.0 > SCALAR_MASK && !self.is_aggregate()
    }

    /// Whether it is a struct or an array.
    #[inline]
    pub const fn is_aggregate(self) -> bool {
        self.0 & AGGREGATE != 0
    }

    /// A vector's lane type; any other type itself.
    #[inline]
    pub const fn element(self) -> Type {
        if self.is_aggregate() { self } else { Type(self.0 & SCALAR_MASK) }
    }

    /// A vector's length; 1 for any other type.
    #[inline]
    pub const fn lanes(self) -> u32 {
        if self.is_vector() { self.0 >> LANE_SHIFT } else { 1 }
    }

    /// The scalar `element` in the shape of `self`: a vector of as many lanes, or itself.
    #[inline]
    pub const fn with_element(self, element: Type) -> Type {
        if self.is_vector() { element.vector(self.lanes()) } else { element }
    }

    /// The width of a scalar or of a whole vector; 0 for `void` and aggregates.
    #[inline]
    pub const fn bits(self) -> u32 {
        if self.0 <= Self::MAX_INT_BITS {
            return self.0;
        }
        let element = match self.element() {
            Self::PTR | Self::F64 => 64,
            Self::HALF | Self::BFLOAT => 16,
            Self::F32 => 32,
            Self::F80 => 80,
            Self::F128 => 128,
            other if other.is_int() => other.0,
            _ => 0,
        };
        element * self.lanes()
    }
}

/// Prints as LLVM does, except aggregates, which need their context.
impl fmt::Debug for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::VOID => out.write_str("void"),
            Self::PTR => out.write_str("ptr"),
            Self::HALF => out.write_str("half"),
            Self::BFLOAT => out.write_str("bfloat"),
            Self::F32 => out.write_str("float"),
            Self::F64 => out.write_str("double"),
            Self::F80 => out.write_str("x86_fp80"),
            Self::F128 => out.write_str("fp128"),
            _ if self.is_int() => write!(out, "i{}", self.0),
            _ if self.is_vector() => write!(out, "<{} x {:?}>", self.lanes(), self.element()),
            _ => out.write_str("aggregate"),
        }
    }
}

/// The structure of a first-class aggregate. Structs have no names: equal fields make equal types.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Aggregate {
    Struct { fields: Box<[Type]>, packed: bool },
    Array { element: Type, count: u32 },
}

impl Aggregate {
    /// How many fields or elements it has.
    pub fn count(&self) -> u32 {
        match self {
            Self::Struct { fields, .. } => fields.len() as u32,
            Self::Array { count, .. } => *count,
        }
    }

    /// The type of field or element `index`.
    pub fn field(&self, index: u32) -> Type {
        match self {
            Self::Struct { fields, .. } => fields[index as usize],
            Self::Array { element, .. } => *element,
        }
    }
}

/// The low `bits` bits set, for 1 to 64 bits.
#[inline]
pub const fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

/// The signed number in the low `bits` bits of `value`, for 1 to 64 bits.
#[inline]
pub const fn sign_extend(value: u64, bits: u32) -> i64 {
    ((value << (64 - bits)) as i64) >> (64 - bits)
}
