//! Operands: values, and Rust's numbers where their type is known.

use hardie_ir as ir;

use super::body::Body;
use super::data::{float_bits, float_bits_of_integer};
use super::{Checked, Type, Value, require};

/// A [`Value`], or a Rust number or `bool` that becomes a constant of whichever type is needed.
#[derive(Clone, Copy, Debug)]
pub struct Operand(Source);

#[derive(Clone, Copy, Debug)]
enum Source {
    Value(Value),
    Int(i128),
    Float(f64),
    Bool(bool),
}

macro_rules! operands {
    ($($variant:ident: $($ty:ty)*;)*) => {$($(
        impl From<$ty> for Operand {
            fn from(source: $ty) -> Operand {
                Operand(Source::$variant(source.into()))
            }
        }
    )*)*};
}

operands! {
    Value: Value;
    Int: i8 i16 i32 i64 i128 u8 u16 u32 u64;
    Float: f32 f64;
    Bool: bool;
}

impl From<usize> for Operand {
    fn from(number: usize) -> Operand {
        (number as u64).into()
    }
}

impl From<isize> for Operand {
    fn from(number: isize) -> Operand {
        (number as i64).into()
    }
}

impl Operand {
    /// Where the sign matters, a number that only has the bits of a `ty` would stand for another.
    pub(super) fn check_in_range(self, ty: Type) -> Checked<()> {
        if let Source::Int(number) = self.0 {
            require!(!ty.lane().is_int() || ty.lane().holds(number), "{number} is out of the range of `{ty}`");
        }
        Ok(())
    }

    pub(super) fn ty(self) -> Option<Type> {
        if let Source::Value(value) = self.0 { Some(value.ty) } else { None }
    }
}

/// Checks that the integer or `bool` type `ty` holds `number`, as signed or as unsigned.
pub(super) fn check_fits(ty: Type, number: i128) -> Checked<()> {
    let bits = ty.held().bits();
    let fits = bits >= 128 || number >> bits == 0 || (number >> (bits - 1) == -1 && ty != Type::BOOL);
    require!(fits, "{number} does not fit `{ty}`");
    Ok(())
}

impl Body {
    /// The IR's value for an operand that must have the type `ty`.
    #[inline]
    pub fn operand(&mut self, operand: impl Into<Operand>, ty: Type) -> Checked<ir::Value> {
        match operand.into().0 {
            Source::Value(value) => {
                let id = self.own(value)?;
                require!(value.ty == ty, "a value has the type `{}`, but `{ty}` is expected", value.ty);
                Ok(id)
            }
            literal => self.literal(literal, ty),
        }
    }

    fn literal(&mut self, literal: Source, ty: Type) -> Checked<ir::Value> {
        ty.check_storable()?;
        let lane = ty.lane();
        let (bits, fill) = match literal {
            Source::Int(number) if lane.is_int() || lane == Type::PTR => {
                check_fits(lane, number)?;
                (number as u128, (number >> 127) as u64)
            }
            Source::Int(number) if lane.is_float() => (float_bits_of_integer(lane, number)?, 0),
            Source::Float(number) if lane.is_float() => (float_bits(lane, number), 0),
            Source::Bool(truth) if lane == Type::BOOL => (truth.into(), 0),
            Source::Bool(_) => return Err(format!("a `bool` is given, but `{ty}` is expected")),
            Source::Float(number) => return Err(format!("{number:?} is given, but `{ty}` is expected")),
            _ => return Err(format!("an integer is given, but `{ty}` is expected")),
        };
        let scalar = match lane.held() {
            held if held.bits() <= 64 => self.function.constant(held, bits as u64),
            held => {
                let mut words = vec![bits as u64, (bits >> 64) as u64];
                words.resize(held.bits().div_ceil(64) as usize, fill);
                self.function.wide_constant(held, &words)
            }
        };
        Ok(self.function.splat(ty.held(), scalar))
    }

    /// Operands of one type, which is that of the first value among them.
    #[inline]
    pub fn alike<const N: usize>(&mut self, operands: [Operand; N]) -> Checked<(Type, [ir::Value; N])> {
        let ty = operands.iter().find_map(|operand| operand.ty());
        let ty = ty.ok_or("only numbers are given, so the type is unknown; make one with `constant`")?;
        let mut ids = [ir::Value::NONE; N];
        for (id, operand) in ids.iter_mut().zip(operands) {
            *id = self.operand(operand, ty)?;
        }
        Ok((ty, ids))
    }
}
