//! Constants, mostly from the edges where compilers and encodings change their behaviour.

use hardie_ir::{Type, Value};

use crate::body::Body;
use crate::entropy::Entropy;

/// An integer for `bits` bits, to be truncated or sign-extended.
pub(crate) fn integer(entropy: &Entropy, bits: u32) -> i64 {
    let top = bits.min(64) - 1;
    let power = |exponent: u64| 1i64 << exponent;
    let near = |number: i64| number.wrapping_add(entropy.pick(&[0, -1, 0, 1, -1]));
    let any_power = || power(entropy.between(0, top.into()));
    match entropy.below(16) {
        0..=2 => entropy.pick(&[0, 1, -1, 2, 1, 0, -1, -2]),
        3..=5 => entropy.below(17) as i64,
        6 | 7 => near(any_power()),
        8 => near(any_power()).wrapping_neg(),
        9 => near(power(top.into())),
        10 => near(power(entropy.pick(&[7, 8, 15, 16, 31, 32]))).wrapping_mul(entropy.pick(&[1, 1, -1])),
        11 => any_power().wrapping_sub(any_power()),
        12 => entropy.pick(&[3, 5, 7, 9, 10, 12, 24, 25, 45, 81, 100, 1000, top.into(), bits.into()]),
        13 => (entropy.byte() as i8).into(),
        14 => (entropy.word() as i32).into(),
        _ => entropy.word() as i64,
    }
}

/// The bits of the exponent and of the fraction of a floating-point type.
fn fields(ty: Type) -> (u32, u32) {
    match ty {
        Type::HALF => (5, 10),
        Type::BFLOAT => (8, 7),
        Type::F32 => (8, 23),
        Type::F64 => (11, 52),
        Type::F80 => (15, 63),
        _ => (15, 112),
    }
}

/// The bits of `±1.fraction * 2^exponent`, or of the zero, subnormal, infinity or NaN that an extreme exponent stands
/// for. The fraction is aligned to the top.
pub(crate) fn float_bits(ty: Type, negative: bool, exponent: i64, fraction: u128) -> u128 {
    let (exponent_bits, fraction_bits) = fields(ty);
    let biased = exponent.saturating_add((1 << (exponent_bits - 1)) - 1).clamp(0, (1 << exponent_bits) - 1) as u128;
    let explicit = u128::from(ty == Type::F80 && biased != 0) << 63;
    (u128::from(negative) << exponent_bits | biased) << (ty.bits() - 1 - exponent_bits)
        | explicit
        | fraction >> (128 - fraction_bits)
}

/// The bits of any number of type `ty`, or of a quiet NaN.
pub(crate) fn float(entropy: &Entropy, ty: Type) -> u128 {
    let largest = (1 << (fields(ty).0 - 1)) - 1;
    let noise = || u128::from(entropy.word()).wrapping_mul(u128::MAX / 0xffff_fffb);
    let (exponent, fraction) = match entropy.below(16) {
        0 | 1 => (i64::MIN, 0),
        2 | 3 => (entropy.pick(&[0, 0, 1, -1]), 0),
        4..=8 => (entropy.below(9) as i64 - 2, u128::from(entropy.below(16)) << 124),
        9..=11 => (entropy.below(24) as i64 - 8, noise()),
        12 | 13 => {
            (largest.min(entropy.pick(&[7, 15, 23, 24, 30, 31, 32, 52, 53, 62, 63, 64])), entropy.pick(&[0, !0]))
        }
        14 => (entropy.pick(&[largest, 1 - largest, i64::MIN]), noise()),
        _ => (i64::MAX, entropy.pick(&[0, 1 << 127])),
    };
    float_bits(ty, entropy.one_in(3), exponent, fraction)
}

impl Body<'_> {
    /// A clean constant of any type.
    pub fn constant(&self, ty: Type) -> Value {
        if ty.is_int() {
            self.integer_constant(ty)
        } else if ty.is_float() {
            self.bits(ty, float(self.entropy, ty))
        } else if ty == Type::PTR {
            self.global_pointer()
        } else if ty.is_vector() && self.one_in(2) {
            self.splat(ty, self.constant(ty.element()))
        } else {
            let elements: Vec<_> = self.parts(ty).into_iter().map(|part| self.constant(part)).collect();
            self.edit().compound(ty, &elements)
        }
    }

    /// Often one that is related to the last, as rules with two constants need.
    fn integer_constant(&self, ty: Type) -> Value {
        if ty.bits() > 64 && self.one_in(2) {
            let words: Vec<_> = (0..ty.bits().div_ceil(64)).map(|_| integer(self.entropy, 64) as u64).collect();
            return self.edit().wide_constant(ty, &words);
        }
        let last = self.last_constant.get();
        let (bit, ones) = (1i64.wrapping_shl(last as u32), (-1i64).wrapping_shl(last as u32));
        let related =
            [last, last, !last, last.wrapping_neg(), last.wrapping_add(1), last.wrapping_sub(1), bit, ones, !ones];
        let number = if self.one_in(4) { self.pick(&related) } else { integer(self.entropy, ty.bits()) };
        self.last_constant.set(number);
        self.int(ty, number)
    }

    /// A constant whose lanes are each `number()`, or all the same one.
    pub fn lanes_of(&self, ty: Type, number: impl Fn() -> i64) -> Value {
        let lane = || {
            self.last_constant.set(number());
            self.int(ty.element(), self.last_constant.get())
        };
        if !ty.is_vector() || self.one_in(2) {
            return self.splat(ty, lane());
        }
        let lanes: Vec<_> = (0..ty.lanes()).map(|_| lane()).collect();
        self.edit().compound(ty, &lanes)
    }

    pub fn int(&self, ty: Type, number: i64) -> Value {
        self.edit().int(ty, number)
    }

    /// These bits in every lane.
    pub fn bits(&self, ty: Type, bits: u128) -> Value {
        let lane = self.edit().wide_constant(ty.element(), &[bits as u64, (bits >> 64) as u64]);
        self.splat(ty, lane)
    }

    fn splat(&self, ty: Type, lane: Value) -> Value {
        self.edit().splat(ty, lane)
    }

    pub fn zero(&self, ty: Type) -> Value {
        self.edit().zero(ty)
    }

    /// Poison or `undef`.
    pub fn blank(&self, ty: Type) -> Value {
        if self.one_in(2) { self.edit().undef(ty) } else { self.edit().poison(ty) }
    }
}
