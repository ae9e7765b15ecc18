//! Floating-point operations on bit patterns, in software, so that the host has no say.
//!
//! A result that is not a number is left to the target, whose choice of sign and payload a program may observe.

use hardie_ir::{MathFunction, Node, Opcode, Type};
use rustc_apfloat::ieee::{Double, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round};

/// Calls a generic function with the software type for `ty`.
macro_rules! with_format {
    ($ty:expr, $function:ident($($argument:expr),*)) => {
        match $ty {
            Type::F32 => $function::<Single>($($argument),*),
            Type::F64 => $function::<Double>($($argument),*),
            Type::F80 => $function::<X87DoubleExtended>($($argument),*),
            Type::F128 => $function::<Quad>($($argument),*),
            _ => None,
        }
    };
}

/// The result of `node`, from operands of type `from` to a result of type `to`, both of at most 128 bits.
pub fn evaluate(node: &Node, operands: [u128; 3], from: Type, to: Type) -> Option<u128> {
    match node.opcode {
        Opcode::FpExt | Opcode::FpTrunc => {
            // The widest format holds every other exactly, so there is only one rounding.
            let exact = with_format!(from, widen(operands[0]))?;
            with_format!(to, narrow(exact))
        }
        Opcode::UiToFp | Opcode::SiToFp => with_format!(to, from_integer(node.opcode, operands[0], from.bits())),
        _ => with_format!(from, operate(node, operands)),
    }
}

fn widen<F: Float + FloatConvert<Quad>>(bits: u128) -> Option<Quad> {
    Some(F::from_bits(bits).convert(&mut false).value)
}

fn narrow<F: Float>(exact: Quad) -> Option<u128>
where
    Quad: FloatConvert<F>,
{
    number_bits::<F>(exact.convert(&mut false).value)
}

fn number_bits<F: Float>(result: F) -> Option<u128> {
    (!result.is_nan()).then(|| result.to_bits())
}

fn from_integer<F: Float>(opcode: Opcode, bits: u128, width: u32) -> Option<u128> {
    let signed = ((bits << (128 - width)) as i128) >> (128 - width);
    number_bits(if opcode == Opcode::SiToFp { F::from_i128(signed) } else { F::from_u128(bits) }.value)
}

fn operate<F: Float>(node: &Node, operands: [u128; 3]) -> Option<u128> {
    let [a, b, c] = operands.map(F::from_bits);
    let sign = 1 << (F::BITS - 1);
    number_bits(match node.opcode {
        Opcode::FNeg => return Some(operands[0] ^ sign),
        Opcode::FAbs => return Some(operands[0] & !sign),
        Opcode::CopySign => return Some(operands[0] & !sign | operands[1] & sign),
        Opcode::FCmp => {
            let bit = a.partial_cmp(&b).map_or(3, |order| [2, 0, 1][(order as i8 + 1) as usize]);
            return Some((node.float_predicate() as u128) >> bit & 1);
        }
        // A number that does not fit the result gives poison, so it may as well be truncated.
        Opcode::FpToUi => return Some(a.to_u128(128).value),
        Opcode::FpToSi => return Some(a.to_i128(128).value as u128),
        Opcode::FAdd => (a + b).value,
        Opcode::FSub => (a - b).value,
        Opcode::FMul => (a * b).value,
        Opcode::FDiv => (a / b).value,
        Opcode::FRem => a.c_fmod(b).value,
        Opcode::Fma => a.mul_add(b, c).value,
        Opcode::FMulAdd => ((a * b).value + c).value,
        Opcode::UnaryMath => a.round_to_integral(rounding(node.math_function())?).value,
        _ => return None,
    })
}

fn rounding(function: MathFunction) -> Option<Round> {
    match function {
        MathFunction::Floor => Some(Round::TowardNegative),
        MathFunction::Ceil => Some(Round::TowardPositive),
        MathFunction::Trunc => Some(Round::TowardZero),
        MathFunction::Round => Some(Round::NearestTiesToAway),
        MathFunction::RoundEven => Some(Round::NearestTiesToEven),
        _ => None,
    }
}
