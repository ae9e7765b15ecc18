//! Floating-point operations, for all six formats.
//!
//! Every format fits binary128 exactly, so operations are done there. A narrower result is first rounded to odd, which
//! makes the second rounding correct. Transcendental functions come from the host, in at most double precision; the bits
//! that an accurate library might give otherwise are marked unknown.

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status, StatusAnd};

use super::limb::{self, Limb, Limbs, State};
use super::number::Number;
use crate::{Flags, MathFunction, Node, Opcode, Type};

const NEAREST: Round = Round::NearestTiesToEven;

/// Evaluates `$body` with `$format` as the soft-float type for `$ty`.
macro_rules! with_format {
    ($ty:expr, $format:ident => $body:expr) => {
        with_format!($ty, $format, $body, HALF Half, BFLOAT BFloat, F32 Single, F64 Double, F80 X87DoubleExtended)
    };
    ($ty:expr, $format:ident, $body:expr, $($name:ident $soft:ident),*) => {
        match $ty {
            $(Type::$name => { type $format = $soft; $body })*
            _ => { type $format = Quad; $body }
        }
    };
}

fn precision(ty: Type) -> u32 {
    with_format!(ty, Format => Format::PRECISION as u32)
}

fn sign_bit(ty: Type) -> u128 {
    1 << (ty.bits() - 1)
}

fn quiet_bit(ty: Type) -> u128 {
    1 << (precision(ty) - 2)
}

fn widen(ty: Type, bits: u128) -> Quad {
    with_format!(ty, Format => Format::from_bits(bits).convert(&mut false).value)
}

fn narrow(ty: Type, number: Quad) -> u128 {
    with_format!(ty, Format => FloatConvert::<Format>::convert(number, &mut false).value.to_bits())
}

fn join(limbs: &[Limb], part: fn(&Limb) -> u64) -> u128 {
    limbs.iter().rev().fold(0, |all, limb| all << 64 | u128::from(part(limb)))
}

/// The number in `limbs`.
pub(super) fn read(ty: Type, limbs: &[Limb]) -> Quad {
    widen(ty, join(limbs, |limb| limb.bits))
}

/// `number`, rounded to `ty`.
pub(super) fn write(ty: Type, number: Quad) -> Limbs {
    split(ty, narrow(ty, number), 0)
}

fn split(ty: Type, bits: u128, unknown: u128) -> Limbs {
    let part = |shift: usize| Limb { unknown: (unknown >> shift) as u64, ..Limb::known((bits >> shift) as u64) };
    (0..limb::per_lane(ty)).map(|index| part(64 * index)).collect()
}

/// The magnitude of a finite number, as an integer and the power of two to multiply it by.
pub(super) fn decompose(number: Quad) -> (BigInt, i32) {
    let (fraction, biased) = (number.to_bits() & ((1 << 112) - 1), (number.to_bits() >> 112) as i32 & 0x7fff);
    ((fraction | u128::from(biased != 0) << 112).into(), biased.max(1) - 16383 - 112)
}

/// A result, and whether it is exact.
#[derive(Clone, Copy)]
struct Rounded {
    number: Quad,
    exact: bool,
}

/// Rounds the result of `operation` once, to `ty`.
fn round(ty: Type, operation: impl Fn(Round) -> StatusAnd<Quad>) -> Rounded {
    let wide = operation(if ty == Type::F128 { NEAREST } else { Round::TowardZero });
    let inexact = wide.status.contains(Status::INEXACT);
    let odd = Quad::from_bits(wide.value.to_bits() | u128::from(inexact && ty != Type::F128));
    let number = widen(ty, narrow(ty, odd));
    Rounded { number, exact: !inexact && number == odd }
}

/// `magnitude * 2^exponent`, plus a trifle if `sticky`, rounded to `ty`. The result is not subnormal in binary128.
fn compose(ty: Type, magnitude: &BigInt, exponent: i32, sticky: bool) -> Quad {
    let excess = magnitude.bits().saturating_sub(127);
    let sticky = sticky || magnitude.trailing_zeros().is_some_and(|zeros| zeros < excess);
    let top = u128::try_from(magnitude >> excess).unwrap_or_default() | u128::from(sticky);
    round(ty, |mode| Quad::from_u128_r(top, mode).map(|number| number.scalbn_r(exponent + excess as i32, mode))).number
}

/// Whether an operand is the same number in every execution. A quiet NaN is, whatever its sign and payload.
fn is_settled(ty: Type, limbs: &[Limb]) -> bool {
    let (bits, unknown) = (join(limbs, |limb| limb.bits), join(limbs, |limb| limb.unknown));
    // x87 has encodings that contradict their explicit leading bit.
    let malformed = ty == Type::F80 && (bits >> 63 & 1 == 1) != (bits >> 64 & 0x7fff != 0);
    let is_quiet_nan = || bits & quiet_bit(ty) != 0 && widen(ty, bits).is_nan();
    limbs.iter().all(|limb| limb.state == State::Plain)
        && !malformed
        && (unknown == 0 || (unknown & !(sign_bit(ty) | (quiet_bit(ty) - 1)) == 0 && is_quiet_nan()))
}

/// One lane of an operation with a floating-point operand or result. No operand is poison.
pub(super) fn apply(node: &Node, source: Type, ty: Type, operands: [&[Limb]; 3]) -> Limbs {
    if let Some(limb) = on_host(node, source, operands) {
        return Limbs::from_slice(&[limb]);
    }
    if !source.is_float() {
        return from_integer(node, source, ty, operands[0]);
    }
    let takes_integer = node.opcode == Opcode::BinaryMath && node.math_function().takes_integer();
    let floats = &operands[..if takes_integer { 1 } else { node.operands().len() }];
    let mut result = match node.opcode {
        Opcode::FNeg | Opcode::FAbs | Opcode::CopySign => move_sign(node.opcode, ty, operands),
        _ => {
            let mut result = compute(node, source, ty, operands);
            let signals = |limbs: &&[Limb]| {
                read(source, limbs).is_nan() && join(limbs, |limb| limb.bits) & quiet_bit(source) == 0
            };
            if !floats.iter().all(|limbs| is_settled(source, limbs))
                || (takes_integer && !limb::all_known(operands[1]))
                || (ty.is_float() && floats.iter().any(signals))
            {
                limb::degrade(&mut result, State::Doubtful);
            }
            result
        }
    };
    if node.opcode.allowed_flags() == Flags::FAST && !node.flags.is_empty() {
        relax(node, source, ty, floats, &mut result);
    }
    result
}

/// The commonest operations on ordinary operands, for speed.
fn on_host(node: &Node, source: Type, operands: [&[Limb]; 3]) -> Option<Limb> {
    let [&[left], &[right], _] = operands else { return None };
    if !node.flags.is_empty() || !left.is_known() || !right.is_known() {
        return None;
    }
    let (left, right) = match source {
        Type::F64 => (f64::from_bits(left.bits), f64::from_bits(right.bits)),
        Type::F32 => (f32::from_bits(left.bits as u32).into(), f32::from_bits(right.bits as u32).into()),
        _ => return None,
    };
    // A double is wide enough that rounding these to a float afterwards is correct.
    let result: f64 = match node.opcode {
        Opcode::FAdd => left + right,
        Opcode::FSub => left - right,
        Opcode::FMul => left * right,
        Opcode::FDiv => left / right,
        Opcode::FCmp => return Some(compare(node, left.partial_cmp(&right))),
        _ => return None,
    };
    let bits = if source == Type::F64 { result.to_bits() } else { (result as f32).to_bits().into() };
    (!result.is_nan()).then_some(Limb::known(bits))
}

fn compare(node: &Node, order: Option<Ordering>) -> Limb {
    let bit = match order {
        Some(Ordering::Equal) => 0,
        Some(Ordering::Greater) => 1,
        Some(Ordering::Less) => 2,
        None => 3,
    };
    Limb::known(node.float_predicate() as u64 >> bit & 1)
}

/// Applies the fast-math flags of `node` to its result.
pub(super) fn relax(node: &Node, source: Type, ty: Type, operands: &[&[Limb]], result: &mut [Limb]) {
    let has = |flags| node.flags.intersects(flags);
    let inputs = || operands.iter().map(|limbs| read(source, limbs));
    let output = ty.is_float().then(|| read(ty, result));
    let excluded =
        |number: Quad| (has(Flags::NO_NANS) && number.is_nan()) || (has(Flags::NO_INFINITIES) && number.is_infinite());
    let shows_sign = matches!(node.opcode, Opcode::FDiv | Opcode::CopySign | Opcode::BinaryMath);
    if inputs().chain(output).any(excluded) {
        result.fill(Limb::POISON);
    } else if has(Flags::RECIPROCAL | Flags::APPROXIMATE | Flags::REASSOCIATE)
        || (has(Flags::NO_SIGNED_ZEROS) && shows_sign && inputs().any(Quad::is_zero))
        || !operands.iter().all(|limbs| is_settled(source, limbs))
        || (output.is_some() && !is_settled(ty, result))
    {
        limb::degrade(result, State::Doubtful);
    } else if has(Flags::NO_SIGNED_ZEROS) && output.is_some_and(Quad::is_zero) {
        result[result.len() - 1].unknown |= 1 << ((ty.bits() - 1) % 64);
    }
}

fn move_sign(opcode: Opcode, ty: Type, operands: [&[Limb]; 3]) -> Limbs {
    let mut result = Limbs::from_slice(operands[0]);
    let (last, sign) = (result.len() - 1, 1 << ((ty.bits() - 1) % 64));
    let from = match opcode {
        Opcode::FNeg => Limb { bits: !result[last].bits, ..result[last] },
        Opcode::FAbs => Limb::known(0),
        _ => operands[1][last],
    };
    result[last].bits = result[last].bits & !sign | from.bits & sign;
    result[last].unknown = result[last].unknown & !sign | from.unknown & sign;
    if result[0].state.max(from.state) != State::Plain || (ty == Type::F80 && !is_settled(ty, operands[0])) {
        limb::degrade(&mut result, State::Doubtful);
    }
    result
}

fn from_integer(node: &Node, source: Type, ty: Type, operand: &[Limb]) -> Limbs {
    let unsigned = BigInt::read(operand);
    let signed = unsigned.clone().signed(source.bits());
    if node.flags.contains(Flags::NON_NEGATIVE) && signed.sign() == Sign::Minus {
        return limb::poison(ty);
    }
    let (sign, magnitude) = if node.opcode == Opcode::SiToFp { signed } else { unsigned }.into_parts();
    let number = compose(ty, &magnitude.into(), 0, false);
    let mut result = write(ty, if sign == Sign::Minus { -number } else { number });
    if !limb::all_known(operand) {
        limb::degrade(&mut result, State::Doubtful);
    }
    result
}

/// `number` without its fraction, if that fits `ty`.
fn to_integer(number: Quad, ty: Type, signed: bool) -> Option<Limbs> {
    let (significand, exponent) = decompose(number);
    let magnitude = if exponent < 0 { significand >> -exponent } else { significand << exponent };
    let integer = if number.is_negative() { -magnitude } else { magnitude };
    let fits = if signed { integer.fits_signed(ty.bits()) } else { integer.fits_unsigned(ty.bits()) };
    (number.is_finite() && fits).then(|| integer.write(ty.bits()))
}

/// `number` as a result, which may be anything else if it is not `certain`.
fn finish(ty: Type, number: Quad, certain: bool) -> Limbs {
    let mut result = match number.is_nan() {
        true => split(ty, narrow(ty, number) | quiet_bit(ty), sign_bit(ty) | (quiet_bit(ty) - 1)),
        false => write(ty, number),
    };
    limb::degrade(&mut result, if certain { State::Plain } else { State::Doubtful });
    result
}

fn compute(node: &Node, source: Type, ty: Type, operands: [&[Limb]; 3]) -> Limbs {
    let [a, b, c] = operands.map(|limbs| read(source, limbs));
    let certain = |number| finish(ty, number, true);
    let fused = || round(ty, |mode| a.mul_add_r(b, c, mode)).number;
    // With `contract`, a user of the result may get it unrounded.
    let rounded = |result: Rounded| finish(ty, result.number, result.exact || !node.flags.contains(Flags::CONTRACT));
    match node.opcode {
        Opcode::FAdd => rounded(round(ty, |mode| a.add_r(b, mode))),
        Opcode::FSub => rounded(round(ty, |mode| a.sub_r(b, mode))),
        Opcode::FMul => rounded(round(ty, |mode| a.mul_r(b, mode))),
        Opcode::FDiv => rounded(round(ty, |mode| a.div_r(b, mode))),
        Opcode::FRem => certain(remainder(a, b)),
        Opcode::Fma => certain(fused()),
        Opcode::FMulAdd => {
            let product = round(ty, |mode| a.mul_r(b, mode)).number;
            let separate = round(ty, |mode| product.add_r(c, mode)).number;
            finish(ty, separate, separate.bitwise_eq(fused()) || (separate.is_nan() && fused().is_nan()))
        }
        Opcode::Sqrt => certain(square_root(ty, a)),
        Opcode::MinNum | Opcode::MaxNum if a.is_zero() && b.is_zero() && a.is_negative() != b.is_negative() => {
            split(ty, narrow(ty, a), sign_bit(ty))
        }
        Opcode::MinNum => certain(if a.is_nan() || b < a { b } else { a }),
        Opcode::MaxNum => certain(if a.is_nan() || b > a { b } else { a }),
        Opcode::FCmp => Limbs::from_slice(&[compare(node, a.partial_cmp(&b))]),
        Opcode::FpTrunc | Opcode::FpExt => rounded(round(ty, |_| Status::OK.and(a))),
        Opcode::FpToUi => to_integer(a, ty, false).unwrap_or_else(|| limb::poison(ty)),
        Opcode::FpToSi => to_integer(a, ty, true).unwrap_or_else(|| limb::poison(ty)),
        Opcode::UnaryMath | Opcode::BinaryMath => {
            let exponent = operands[1].first().map_or(0, |limb| limb.bits as i32);
            math(node.math_function(), ty, a, b, exponent)
        }
        opcode => unreachable!("{opcode:?} is not a floating-point operation"),
    }
}

fn remainder(a: Quad, b: Quad) -> Quad {
    if !a.is_finite_non_zero() || !b.is_finite_non_zero() {
        return a.c_fmod(b).value;
    }
    let ((dividend, high), (divisor, low)) = (decompose(a), decompose(b));
    let exponent = high.min(low);
    let rest = (dividend << (high - exponent)) % (divisor << (low - exponent));
    Quad::from_u128(rest.try_into().unwrap_or_default()).value.scalbn(exponent).copy_sign(a)
}

fn square_root(ty: Type, number: Quad) -> Quad {
    if number < Quad::ZERO {
        return -Quad::NAN;
    }
    if !number.is_finite_non_zero() {
        return number;
    }
    let (significand, exponent) = decompose(number);
    let shift = 256 + (exponent & 1);
    let square = significand << shift;
    let root = square.sqrt();
    compose(ty, &root, (exponent - shift) / 2, &root * &root != square)
}

fn math(function: MathFunction, ty: Type, a: Quad, b: Quad, exponent: i32) -> Limbs {
    use MathFunction::*;
    let mode = match function {
        Floor => rustc_apfloat::Round::TowardNegative,
        Ceil => rustc_apfloat::Round::TowardPositive,
        Trunc => rustc_apfloat::Round::TowardZero,
        Round | LRound | LlRound => rustc_apfloat::Round::NearestTiesToAway,
        Rint | NearbyInt | RoundEven | LRint | LlRint => NEAREST,
        PowI => return integer_power(ty, a, exponent),
        LdExp => return finish(ty, scale(ty, a, exponent.clamp(-1 << 16, 1 << 16)), true),
        _ => return transcendental(function, ty, a, b),
    };
    let integral = a.round_to_integral(mode).value;
    if !function.gives_integer() {
        return finish(ty, integral, true);
    }
    to_integer(integral, ty, true).unwrap_or_else(|| {
        let least = BigInt::power(ty.bits() - 1).write(ty.bits());
        least.into_iter().map(|limb| limb.doubted_if(true)).collect()
    })
}

fn scale(ty: Type, number: Quad, exponent: i32) -> Quad {
    let scaled = |mode| {
        let result = number.scalbn_r(exponent, mode);
        let exact = !number.is_finite() || result.scalbn(-exponent) == number;
        if exact { Status::OK } else { Status::INEXACT }.and(result)
    };
    round(ty, scaled).number
}

/// The order of the multiplications is open, so only an exact result is certain.
fn integer_power(ty: Type, base: Quad, exponent: i32) -> Limbs {
    let one = Quad::from_u128(1).value;
    let (mut result, mut square, mut exact) = (one, base, true);
    let mut keep = |step: Rounded| {
        exact &= step.exact;
        step.number
    };
    for bit in 0..32 - exponent.unsigned_abs().leading_zeros() {
        if bit > 0 {
            square = keep(round(ty, |mode| square.mul_r(square, mode)));
        }
        if exponent.unsigned_abs() >> bit & 1 == 1 {
            result = keep(round(ty, |mode| result.mul_r(square, mode)));
        }
    }
    if exponent < 0 {
        result = keep(round(ty, |mode| one.div_r(result, mode)));
    }
    finish(ty, result, exact)
}

fn transcendental(function: MathFunction, ty: Type, a: Quad, b: Quad) -> Limbs {
    use MathFunction::*;
    let operation: fn(f64, f64) -> f64 = match function {
        Sin => |x, _| x.sin(),
        Cos => |x, _| x.cos(),
        Tan => |x, _| x.tan(),
        Asin => |x, _| x.asin(),
        Acos => |x, _| x.acos(),
        Atan => |x, _| x.atan(),
        Sinh => |x, _| x.sinh(),
        Cosh => |x, _| x.cosh(),
        Tanh => |x, _| x.tanh(),
        Exp => |x, _| x.exp(),
        Exp2 => |x, _| x.exp2(),
        Exp10 => |x, _| 10f64.powf(x),
        Log => |x, _| x.ln(),
        Log2 => |x, _| x.log2(),
        Log10 => |x, _| x.log10(),
        Pow => f64::powf,
        _ => f64::atan2,
    };
    approximate(ty, operation, a, b)
}

/// The result of a function of the host's math library.
pub(super) fn approximate(ty: Type, operation: fn(f64, f64) -> f64, a: Quad, b: Quad) -> Limbs {
    let [x, y] = [a, b].map(|number| narrow(Type::F64, number));
    let host = operation(f64::from_bits(x as u64), f64::from_bits(y as u64));
    let number = widen(Type::F64, host.to_bits().into());
    let fits = |bits, original: Quad| original.is_nan() || widen(Type::F64, bits) == original;
    let certain = fits(x, a) && fits(y, b) && (ty.bits() <= 64 || host.is_normal() || host.is_nan());
    if host.is_nan() || !certain {
        return finish(ty, number, certain);
    }
    // Four units in the last place that is computed, either way.
    let (bits, error) = (narrow(ty, number), 4u128 << precision(ty).saturating_sub(53));
    let magnitude = bits & !sign_bit(ty);
    let differing = magnitude.saturating_sub(error) ^ (magnitude + error);
    split(ty, bits, u128::MAX >> differing.leading_zeros())
}
