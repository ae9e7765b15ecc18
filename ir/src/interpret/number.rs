//! Mathematical integers: `i128` where that is wide enough, else `BigInt`.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Rem, Shl, Shr, Sub};

use num_bigint::BigInt;

use super::limb::{self, Limb, Limbs};
use crate::mask;

pub(super) trait Number:
    Clone
    + Ord
    + From<u64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    /// The low 64 bits, in two's complement.
    fn low(self) -> u64;

    fn power(exponent: u32) -> Self {
        Self::from(1) << exponent
    }

    /// The limbs as an unsigned number.
    fn read(limbs: &[Limb]) -> Self {
        limbs.iter().rev().fold(Self::from(0), |number, limb| number << 64 | Self::from(limb.bits))
    }

    /// The number, wrapped to `width` bits.
    fn write(self, width: u32) -> Limbs {
        let mut limbs = Limbs::new();
        for (part, start) in limb::widths(width).zip((0..).step_by(64)) {
            limbs.push(Limb::known((self.clone() >> start).low() & mask(part)));
        }
        limbs
    }

    /// The signed number that has the same `width` bits as this unsigned one.
    fn signed(self, width: u32) -> Self {
        (self ^ Self::power(width - 1)) - Self::power(width - 1)
    }

    fn fits_unsigned(&self, width: u32) -> bool {
        self.clone() >> width == Self::from(0)
    }

    fn fits_signed(&self, width: u32) -> bool {
        (self.clone() + Self::power(width - 1)).fits_unsigned(width)
    }
}

impl Number for i128 {
    fn low(self) -> u64 {
        self as u64
    }
}

impl Number for BigInt {
    fn low(self) -> u64 {
        (self & BigInt::from(u64::MAX)).iter_u64_digits().next().unwrap_or(0)
    }
}
