//! The intrinsics on general registers: carries, bit fields and checksums.

use super::Call;
use crate::interpret::limb::{Limb, Limbs};
use crate::mask;

/// Castagnoli's polynomial, with its bits reversed.
const CRC_POLYNOMIAL: u64 = 0x82f6_3b78;

pub(super) fn model(call: &Call) -> Option<Limbs> {
    let (first, second) = call.pair();
    let (a, b) = (first.unsigned(0), second.unsigned(0));
    let low_bits = |number: u64, count: u64| if count < 64 { number & ((1 << count) - 1) } else { number };
    let set_bits = (0..64).filter(|bit| b >> bit & 1 == 1).enumerate();
    let number = match call.operation {
        "addcarry" | "subborrow" => {
            let change = i128::from(call.arguments[2].unsigned(0)) + i128::from(a != 0);
            let exact = i128::from(b) + if call.operation == "addcarry" { change } else { -change };
            let fields = [(exact >> second.width() != 0).into(), exact as u64 & mask(second.width())];
            return Some(fields.into_iter().map(Limb::known).collect());
        }
        "bextr" => low_bits(a.checked_shr(b as u32 & 0xff).unwrap_or(0), b >> 8 & 0xff),
        "bzhi" => low_bits(a, b & 0xff),
        "pdep" => set_bits.map(|(rank, bit)| (a >> rank & 1) << bit).sum(),
        "pext" => set_bits.map(|(rank, bit)| (a >> bit & 1) << rank).sum(),
        "crc32" => {
            (0..second.width()).fold(a & mask(32), |sum, bit| sum >> 1 ^ (((sum ^ b >> bit) & 1) * CRC_POLYNOMIAL))
        }
        _ => return None,
    };
    Some(call.each(|_| number))
}
