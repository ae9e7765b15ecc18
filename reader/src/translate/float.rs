//! The floating-point formats, and the intrinsics that become work on their bits.

use hardie_ir::{Builder, FloatPredicate, IntPredicate, MathFunction, Node, Opcode, Type, Value};

use super::expand::{check_arguments, wrong_arguments};
use super::{Body, Call, Intrinsic};
use crate::Result;

/// Where the fields of a floating-point type lie.
#[derive(Clone, Copy)]
pub struct FloatFormat {
    width: u32,
    /// The bits below the exponent.
    shift: u32,
    /// The bit before the point, where it is stored.
    integer_bit: u128,
}

impl FloatFormat {
    /// Of a floating-point type or its vectors.
    pub fn of(ty: Type) -> Self {
        let shift = match ty.element() {
            Type::HALF => 10,
            Type::BFLOAT => 7,
            Type::F32 => 23,
            Type::F64 => 52,
            Type::F80 => 64,
            _ => 112,
        };
        Self { width: ty.element().bits(), shift, integer_bit: u128::from(ty.element() == Type::F80) << 63 }
    }

    fn sign(self) -> u128 {
        1 << (self.width - 1)
    }

    /// The bit that tells a quiet NaN from a signalling one.
    fn quiet(self) -> u128 {
        1 << (self.shift - 1 - u32::from(self.integer_bit != 0))
    }

    /// The exponent of infinity and NaN.
    fn top_exponent(self) -> u32 {
        (1 << (self.width - 1 - self.shift)) - 1
    }

    fn bias(self) -> u32 {
        self.top_exponent() / 2
    }

    /// Two to the power of `exponent`, or infinity.
    fn power_of_two(self, exponent: u32) -> u128 {
        u128::from((self.bias() + exponent).min(self.top_exponent())) << self.shift | self.integer_bit
    }

    fn infinity(self) -> u128 {
        self.power_of_two(self.top_exponent())
    }

    /// The bits of the `double` with the bits `double` in this narrower format, if it fits exactly.
    pub fn narrow(self, double: u64) -> Option<u64> {
        let (sign, exponent, fraction) = (double >> 63, (double >> 52 & 0x7ff) as i32, double & ((1 << 52) - 1));
        let rebased = exponent - 1023 + self.bias() as i32;
        let (field, digits, dropped) = match exponent {
            0 => (0, fraction, 63),
            0x7ff => (self.top_exponent(), fraction, 52 - self.shift),
            _ if rebased >= self.top_exponent() as i32 => return None,
            _ if rebased > 0 => (rebased as u32, fraction, 52 - self.shift),
            _ => (0, fraction | 1 << 52, (53 - self.shift + rebased.unsigned_abs()).min(63)),
        };
        (digits.trailing_zeros() >= dropped)
            .then(|| sign << (self.width - 1) | u64::from(field) << self.shift | digits >> dropped)
    }
}

/// The operations that order -0 before +0. The last two prefer a number to a NaN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extreme {
    Minimum,
    Maximum,
    MinimumNumber,
    MaximumNumber,
}

/// The constant of type `ty` with these bits in every lane.
fn pattern(code: &mut Builder, ty: Type, bits: u128) -> Value {
    let lane = code.wide_constant(ty.element(), &[bits as u64, (bits >> 64) as u64]);
    code.splat(ty, lane)
}

fn to_bits(code: &mut Builder, value: Value) -> Value {
    let ty = code.ty(value);
    code.cast(Opcode::Bitcast, value, ty.with_element(Type::int(ty.element().bits())))
}

fn apply_pattern(code: &mut Builder, opcode: Opcode, value: Value, bits: u128) -> Value {
    let right = pattern(code, code.ty(value), bits);
    code.apply(opcode, &[value, right])
}

fn compare_pattern(code: &mut Builder, predicate: FloatPredicate, value: Value, bits: u128) -> Value {
    let right = pattern(code, code.ty(value), bits);
    code.fcmp(predicate, value, right)
}

/// Whether the integer `bits` lies from `low` up to, but not including, `high`.
fn within(code: &mut Builder, bits: Value, low: u128, high: u128) -> Value {
    let (predicate, left, right) = match (low, high.wrapping_sub(low)) {
        (_, 1) => (IntPredicate::Eq, bits, low),
        (0, length) => (IntPredicate::Ult, bits, length),
        (_, length) => (IntPredicate::Ult, apply_pattern(code, Opcode::Sub, bits, low), length),
    };
    let right = pattern(code, code.ty(bits), right);
    code.icmp(predicate, left, right)
}

impl Body<'_> {
    pub(super) fn expand_float(&mut self, intrinsic: Intrinsic, call: &Call) -> Result<Value> {
        let &[value, ref rest @ ..] = &*call.arguments else { return Err(wrong_arguments()) };
        let (ty, result) = (self.ty(value), call.signature.result.ty);
        check_arguments(ty.element().is_float())?;
        Ok(match (intrinsic, rest) {
            (Intrinsic::Extreme(kind), &[other]) if self.ty(other) == ty => self.extreme(kind, value, other),
            (Intrinsic::IsClass, &[classes]) => {
                let classes = self.immediate(classes)?;
                is_class(&mut self.build(), value, classes)
            }
            (Intrinsic::SaturatingConversion(opcode), []) if result.element().is_int() => {
                convert_saturating(&mut self.build(), opcode, value, result)
            }
            (Intrinsic::Canonicalize, []) => canonicalize(&mut self.build(), value),
            (Intrinsic::SinCos, []) => {
                let [sine, cosine] = [MathFunction::Sin, MathFunction::Cos]
                    .map(|function| self.push(Node::math(function, &[value]), ty));
                self.pair(sine, cosine)
            }
            (Intrinsic::Modf, []) => {
                let (fraction, whole) = modf(&mut self.build(), value);
                self.pair(fraction, whole)
            }
            (Intrinsic::Frexp, []) => {
                let (fraction, exponent) = frexp(&mut self.build(), value);
                self.pair(fraction, exponent)
            }
            _ => return Err(wrong_arguments()),
        })
    }

    /// The operands are floats of one type.
    pub(super) fn extreme(&mut self, kind: Extreme, left: Value, right: Value) -> Value {
        let (predicate, join_signs) = match kind {
            Extreme::Minimum | Extreme::MinimumNumber => (FloatPredicate::Olt, Opcode::Or),
            Extreme::Maximum | Extreme::MaximumNumber => (FloatPredicate::Ogt, Opcode::And),
        };
        let (ty, code) = (self.ty(left), &mut self.build());
        let left_wins = code.fcmp(predicate, left, right);
        let winner = code.select(left_wins, left, right);
        let bits = [to_bits(code, left), to_bits(code, right)];
        let joined = code.apply(join_signs, &bits);
        let (joined, equal) = (code.cast(Opcode::Bitcast, joined, ty), code.fcmp(FloatPredicate::Oeq, left, right));
        let ordered = code.select(equal, joined, winner);
        let (exceptional, exception) = match kind {
            Extreme::Minimum | Extreme::Maximum => {
                (code.fcmp(FloatPredicate::Uno, left, right), code.apply(Opcode::FAdd, &[left, right]))
            }
            _ => (code.fcmp(FloatPredicate::Uno, right, right), left),
        };
        code.select(exceptional, exception, ordered)
    }
}

/// Each class is a range of magnitudes, so a run of neighbouring classes takes one compare.
fn is_class(code: &mut Builder, value: Value, classes: u64) -> Value {
    /// The bits of `classes` for zero, subnormal, normal, infinite, signalling and quiet.
    const POSITIVE: [u32; 6] = [6, 7, 8, 9, 0, 1];
    const NEGATIVE: [u32; 6] = [5, 4, 3, 2, 0, 1];
    if classes == 3 {
        return code.fcmp(FloatPredicate::Uno, value, value);
    }
    let format = FloatFormat::of(code.ty(value));
    let (infinity, sign, quiet) = (format.infinity(), format.sign(), format.quiet());
    let starts = [0, 1, 1 << format.shift, infinity, infinity + 1, infinity | quiet, sign];
    let signs = |class: usize| (classes >> POSITIVE[class] & 1 != 0, classes >> NEGATIVE[class] & 1 != 0);
    let (bits, mut result) = (to_bits(code, value), None);
    for run in [0, 1, 2, 3, 4, 5].chunk_by(|&left, &right| signs(left) == signs(right)) {
        let (low, high) = (starts[run[0]], starts[run[0] + run.len()]);
        let inside = match signs(run[0]) {
            (false, false) => continue,
            (true, false) => within(code, bits, low, high),
            (false, true) => within(code, bits, low + sign, high.wrapping_add(sign)),
            (true, true) => {
                let magnitude = apply_pattern(code, Opcode::And, bits, sign - 1);
                within(code, magnitude, low, high)
            }
        };
        result = Some(result.map_or(inside, |earlier| code.apply(Opcode::Or, &[earlier, inside])));
    }
    let ty = code.ty(value).with_element(Type::I1);
    result.unwrap_or_else(|| code.zero(ty))
}

/// Makes a NaN quiet. A product with 1 would be folded away.
fn canonicalize(code: &mut Builder, value: Value) -> Value {
    let (ty, is_nan, bits) = (code.ty(value), code.fcmp(FloatPredicate::Uno, value, value), to_bits(code, value));
    let quieted = apply_pattern(code, Opcode::Or, bits, FloatFormat::of(ty).quiet());
    let quieted = code.cast(Opcode::Bitcast, quieted, ty);
    code.select(is_nan, quieted, value)
}

/// The plain conversion is poison just where one of the selects passes it over.
fn convert_saturating(code: &mut Builder, opcode: Opcode, value: Value, ty: Type) -> Value {
    let format = FloatFormat::of(code.ty(value));
    let digits = ty.element().bits() - u32::from(opcode == Opcode::FpToSi);
    let (bound, zero, largest) = (format.power_of_two(digits), code.zero(ty), code.low_ones(ty, digits));
    let plain = code.cast(opcode, value, ty);
    let above = compare_pattern(code, FloatPredicate::Oge, value, bound);
    let capped = code.select(above, largest, plain);
    if opcode == Opcode::FpToUi {
        let is_positive = compare_pattern(code, FloatPredicate::Ogt, value, 0);
        return code.select(is_positive, capped, zero);
    }
    let below = compare_pattern(code, FloatPredicate::Ole, value, bound | format.sign());
    let least = code.apply_int(Opcode::Xor, largest, -1);
    let clamped = code.select(below, least, capped);
    let is_nan = code.fcmp(FloatPredicate::Uno, value, value);
    code.select(is_nan, zero, clamped)
}

fn modf(code: &mut Builder, value: Value) -> (Value, Value) {
    let ty = code.ty(value);
    let whole = code.push(Node::math(MathFunction::Trunc, &[value]), ty);
    // Infinity minus itself would be NaN.
    let (is_whole, zero) = (code.fcmp(FloatPredicate::Oeq, value, whole), code.zero(ty));
    let difference = code.apply(Opcode::FSub, &[value, whole]);
    let fraction = code.select(is_whole, zero, difference);
    (code.apply(Opcode::CopySign, &[fraction, value]), whole)
}

/// A subnormal is first scaled into the normal range. Zero, infinity and NaN pass through, with the exponent 0.
fn frexp(code: &mut Builder, value: Value) -> (Value, Value) {
    let ty = code.ty(value);
    let (format, int) = (FloatFormat::of(ty), ty.with_element(Type::I32));
    let (scale, half) = (format.shift + 1, format.bias() - 1);
    let magnitude = code.apply(Opcode::FAbs, &[value]);
    let is_tiny = compare_pattern(code, FloatPredicate::Olt, magnitude, 1 << format.shift | format.integer_bit);
    let scaled = apply_pattern(code, Opcode::FMul, value, format.power_of_two(scale));
    let normal = code.select(is_tiny, scaled, value);
    let bits = to_bits(code, normal);

    let field = code.apply_int(Opcode::LShr, bits, format.shift.into());
    let field = code.resize(field, int, Opcode::ZExt);
    let field = code.apply_int(Opcode::And, field, format.top_exponent().into());
    let is_ordinary = within(code, field, 1, format.top_exponent().into());
    let biases = [half + scale, half].map(|bias| code.int(int, bias.into()));
    let bias = code.select(is_tiny, biases[0], biases[1]);
    let (exponent, zero) = (code.apply(Opcode::Sub, &[field, bias]), code.zero(int));

    let digits = apply_pattern(code, Opcode::And, bits, !(u128::from(format.top_exponent()) << format.shift));
    let fraction = apply_pattern(code, Opcode::Or, digits, u128::from(half) << format.shift);
    let fraction = code.cast(Opcode::Bitcast, fraction, ty);
    (code.select(is_ordinary, fraction, value), code.select(is_ordinary, exponent, zero))
}
