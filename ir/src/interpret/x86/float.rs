//! Floating-point intrinsics, in the default rounding mode.
//!
//! They compute in double precision, where a sum or product of two floats rounds to the right float afterwards.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use super::{Argument, Call};
use crate::interpret::limb::{Limb, Limbs};
use crate::{Type, mask};

impl Argument {
    fn number(&self, lane: usize) -> f64 {
        let bits = self.unsigned(lane);
        if self.width() == 64 { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
    }
}

/// A quiet NaN of any sign and payload.
fn open_nan(width: u32, fraction_bits: u32) -> Limb {
    let unknown = 1 << (width - 1) | mask(fraction_bits - 1);
    Limb { unknown, ..Limb::known(mask(width) & !unknown) }
}

fn rounded(ty: Type, number: f64) -> Limb {
    match (ty.element() == Type::F64, number.is_nan()) {
        (true, true) => open_nan(64, 52),
        (false, true) => open_nan(32, 23),
        (true, false) => Limb::known(number.to_bits()),
        (false, false) => Limb::known((number as f32).to_bits().into()),
    }
}

pub(super) fn model(call: &Call) -> Option<Limbs> {
    let (a, b) = call.pair();
    let numbers = |number: &dyn Fn(usize) -> f64| call.each_limb(|lane| rounded(call.result, number(lane)));
    let order = |lane| a.number(lane).partial_cmp(&b.number(lane));
    let first_if = |wanted| call.each(|lane| if order(lane) == Some(wanted) { a } else { b }.unsigned(lane));
    let alternating = |lane: usize| if lane.is_multiple_of(2) { -1.0 } else { 1.0 };
    Some(match call.operation {
        "min" => first_if(Ordering::Less),
        "max" => first_if(Ordering::Greater),
        "cmp" => call.each(|lane| if satisfies(call.immediate(), order(lane)) { u64::MAX } else { 0 }),
        name if let Some((_, relation)) = name.split_once("comi") => {
            let predicates = [("eq", 0), ("lt", 1), ("le", 2), ("neq", 4), ("ge", 13), ("gt", 14)];
            let (_, predicate) = predicates.into_iter().find(|&(own, _)| own == relation)?;
            call.each(|_| satisfies(predicate, order(0)).into())
        }
        "addsub" => numbers(&|lane| a.number(lane) + alternating(lane) * b.number(lane)),
        "hadd" | "hsub" => numbers(&|lane| {
            let (source, at) = call.neighbours(lane);
            source.number(at) + source.number(at + 1) * if call.operation == "hadd" { 1.0 } else { -1.0 }
        }),
        "vfmaddsub" => numbers(&|lane| {
            let (a, b, c) = (a.number(lane), b.number(lane), alternating(lane) * call.arguments[2].number(lane));
            if call.result.element() == Type::F64 {
                a.mul_add(b, c)
            } else {
                (a as f32).mul_add(b as f32, c as f32).into()
            }
        }),
        "dp" | "dppd" | "dpps" => numbers(&|lane| dot_product(call, lane)),
        "round" => {
            let source = if call.is_on_first_lane() { b } else { a };
            let round = [f64::round_ties_even, f64::floor, f64::ceil, f64::trunc][rounding_mode(call)];
            numbers(&|lane| round(source.number(lane)))
        }
        // Processors differ in these approximations.
        "rcp" | "rsqrt" => call.each_limb(|lane| {
            let divisor = if call.operation == "rcp" { a.number(lane) } else { a.number(lane).sqrt() };
            Limb { unknown: mask(32), ..rounded(call.result, divisor.recip()) }
        }),
        "vcvtps2ph" => call.each_limb(|lane| if lane < a.lanes() { to_half(call, lane) } else { Limb::known(0) }),
        name if name.starts_with("cvt") && call.result.element().is_float() => {
            numbers(&|lane| if lane < b.lanes() { b.number(lane) } else { 0.0 })
        }
        name if name.starts_with("cvt") => call.each(|lane| if lane < a.lanes() { to_integer(call, lane) } else { 0 }),
        _ => return None,
    })
}

/// Predicates from 16 on differ from the first only in the exceptions that they raise.
fn satisfies(predicate: usize, order: Option<Ordering>) -> bool {
    let plain = match order {
        Some(order) => [order.is_eq(), order.is_lt(), order.is_le(), false][predicate & 3],
        None => (predicate & 3 == 3) != (predicate & 8 != 0),
    };
    plain != (predicate & 4 != 0)
}

/// To nearest, down, up or toward zero. Bit 2 asks for the current mode.
fn rounding_mode(call: &Call) -> usize {
    if call.immediate() & 4 == 0 { call.immediate() & 3 } else { 0 }
}

fn dot_product(call: &Call, lane: usize) -> f64 {
    let ((a, b), choice) = (call.pair(), call.immediate());
    let (within, start) = (lane % a.block(), lane - lane % a.block());
    let product =
        |at: usize| if choice >> (4 + at) & 1 == 1 { a.number(start + at) * b.number(start + at) } else { 0.0 };
    if choice >> within & 1 == 0 {
        0.0
    } else if a.width() == 64 {
        product(0) + product(1)
    } else {
        let [first, second, third, fourth] = [0, 1, 2, 3].map(|at| product(at) as f32);
        ((first + second) + (third + fourth)).into()
    }
}

fn to_half(call: &Call, lane: usize) -> Limb {
    let modes = [Round::NearestTiesToEven, Round::TowardNegative, Round::TowardPositive, Round::TowardZero];
    let single = Single::from_bits(call.arguments[0].unsigned(lane).into());
    let half: Half = single.convert_r(modes[rounding_mode(call)], &mut false).value;
    if half.is_nan() { open_nan(16, 10) } else { Limb::known(half.to_bits() as u64) }
}

/// What does not fit gives the least integer.
fn to_integer(call: &Call, lane: usize) -> u64 {
    let (number, sign) = (call.arguments[0].number(lane), 1u64 << (call.result.element().bits() - 1));
    let whole = if call.operation.starts_with("cvtt") { number.trunc() } else { number.round_ties_even() };
    if whole.abs() < sign as f64 { whole as i64 as u64 } else { sign }
}
