//! Values as bytes: in memory, through a `bitcast`, and in and out of the interpreter.

use std::fmt;

use super::limb::{self, JUNK, Limb, Limbs, State};
use crate::{Context, Type, mask};

/// One byte, and what is known of each bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Byte {
    pub value: u8,
    pub unknown: u8,
    pub poison: u8,
    /// `PLAIN`, `DOUBTFUL` or an `address_tag`.
    tag: u8,
}

const PLAIN: u8 = 0;
const DOUBTFUL: u8 = 1;

/// Marks byte `position` of an address, with enough of a hash to notice the bytes of two addresses being mixed.
fn address_tag(address: u64, position: usize) -> u8 {
    0x80 | ((address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as u8) << 3 | position as u8
}

impl Byte {
    pub const UNINITIALIZED: Byte = Byte { value: JUNK as u8, unknown: 0xff, poison: 0, tag: PLAIN };
    const PADDING: Byte = Byte { value: 0, ..Byte::UNINITIALIZED };

    pub const fn known(value: u8) -> Byte {
        Byte { value, unknown: 0, poison: 0, tag: PLAIN }
    }

    /// Byte `position` of a limb of `width` bits.
    pub fn of(limb: Limb, width: u32, position: usize) -> Byte {
        let (value, unknown) = ((limb.bits >> (8 * position)) as u8, (limb.unknown >> (8 * position)) as u8);
        match limb.state {
            State::Plain => Byte { value, unknown, poison: 0, tag: PLAIN },
            State::Address if width == 64 => {
                Byte { value, unknown: 0xff, poison: 0, tag: address_tag(limb.bits, position) }
            }
            State::Address | State::Sign | State::Doubtful => Byte { value, unknown: 0xff, poison: 0, tag: DOUBTFUL },
            State::Poison => Byte { value, unknown: 0xff, poison: 0xff, tag: PLAIN },
        }
    }
}

/// Writes a limb of `width` bits at bit `start`.
#[inline]
pub(super) fn put(bytes: &mut [Byte], start: usize, width: u32, limb: Limb) {
    if start.is_multiple_of(8) && width.is_multiple_of(8) {
        for (position, byte) in bytes[start / 8..][..width as usize / 8].iter_mut().enumerate() {
            *byte = Byte::of(limb, width, position);
        }
        return;
    }
    for bit in 0..width as usize {
        let (source, target) = (Byte::of(limb, 0, bit / 8), &mut bytes[(start + bit) / 8]);
        let shift = (start + bit) % 8;
        let copy = |to: u8, from: u8| to & !(1 << shift) | (from >> (bit % 8) & 1) << shift;
        *target = Byte {
            value: copy(target.value, source.value),
            unknown: copy(target.unknown, source.unknown),
            poison: copy(target.poison, source.poison),
            tag: target.tag | source.tag,
        };
    }
}

/// Reads a limb of `width` bits from bit `start`.
#[inline]
pub(super) fn get(bytes: &[Byte], start: usize, width: u32) -> Limb {
    let bytes = &bytes[start / 8..(start + width as usize).div_ceil(8)];
    let field = |part: fn(&Byte) -> u8| {
        (bytes.iter().rev().fold(0, |all: u128, byte| all << 8 | u128::from(part(byte))) >> (start % 8)) as u64
            & mask(width)
    };
    let bits = field(|byte| byte.value);
    if bytes.iter().all(|byte| byte.unknown == 0) {
        Limb::known(bits)
    } else if field(|byte| byte.poison) != 0 {
        Limb::POISON
    } else if width == 64 && bytes.iter().enumerate().all(|(position, byte)| byte.tag == address_tag(bits, position)) {
        Limb::address(bits)
    } else {
        let plain = Limb { bits, unknown: field(|byte| byte.unknown), state: State::Plain };
        plain.doubted_if(bytes.iter().any(|byte| byte.tag == DOUBTFUL))
    }
}

/// Writes a value over all of `bytes`. Padding becomes unknown.
pub(super) fn encode(context: &Context, ty: Type, limbs: &[Limb], bytes: &mut [Byte]) {
    if limbs.len() == 1 && ty.bits() as usize == 8 * bytes.len() {
        return put(bytes, 0, ty.bits(), limbs[0]);
    }
    bytes.fill(Byte::PADDING);
    let mut limbs = limbs.iter();
    for (offset, leaf) in limb::leaves(context, ty) {
        let mut start = 8 * offset;
        for (width, &limb) in (0..leaf.lanes()).flat_map(|_| limb::widths(leaf.element().bits())).zip(&mut limbs) {
            put(bytes, start, width, limb);
            start += width as usize;
        }
    }
}

/// Reads a value. One poison bit makes its whole lane poison.
pub(super) fn decode(context: &Context, ty: Type, bytes: &[Byte]) -> Limbs {
    let mut limbs = Limbs::new();
    if ty.is_scalar() && matches!(ty.bits(), 8 | 16 | 32 | 64) {
        limbs.push(get(bytes, 0, ty.bits()));
        return limbs;
    }
    for (offset, leaf) in limb::leaves(context, ty) {
        let (mut start, end) = (8 * offset, 8 * offset + leaf.bits() as usize);
        // A value that ends inside a byte must have been stored as such, which leaves zeros after it.
        let foreign = !end.is_multiple_of(8) && bytes[end / 8].value >> (end % 8) != 0;
        for _ in 0..leaf.lanes() {
            let first = limbs.len();
            for width in limb::widths(leaf.element().bits()) {
                limbs.push(get(bytes, start, width).doubted_if(foreign));
                start += width as usize;
            }
            let lane = &mut limbs[first..];
            let worst = lane.iter().map(|limb| limb.state).max().filter(|&state| state > State::Address);
            limb::degrade(lane, worst.unwrap_or(State::Plain));
        }
    }
    limbs
}

/// A value as it would lie in memory, or the contents of a variable, with what is known of each bit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data(pub(super) Vec<Byte>);

impl Data {
    /// These bytes, all known.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.iter().map(|&byte| Byte::known(byte)).collect())
    }

    /// The bytes that it has in this execution.
    pub fn bytes(&self) -> Vec<u8> {
        self.0.iter().map(|byte| byte.value).collect()
    }

    /// For each byte, the bits that are the same in every execution.
    pub fn known_bits(&self) -> Vec<u8> {
        self.0.iter().map(|byte| !byte.unknown).collect()
    }

    /// Whether any of it is poison.
    pub fn has_poison(&self) -> bool {
        self.0.iter().any(|byte| byte.poison != 0)
    }

    /// The bytes in `range`, as far as it has them.
    pub fn part(&self, range: std::ops::Range<usize>) -> Data {
        Self(self.0.iter().copied().skip(range.start).take(range.len()).collect())
    }

    /// The first byte in which `other`, from another execution, cannot be a legal outcome if `self` is one.
    pub fn first_conflict(&self, other: &Data) -> Option<usize> {
        let conflicts = |(own, other): (&Byte, &Byte)| ((own.value ^ other.value) | other.poison) & !own.unknown != 0;
        let shorter = (other.0.len() < self.0.len()).then_some(other.0.len());
        self.0.iter().zip(&other.0).position(conflicts).or(shorter)
    }

    pub(super) fn from_limbs(context: &Context, ty: Type, limbs: &[Limb]) -> Self {
        let mut bytes = vec![Byte::PADDING; context.store_size(ty) as usize];
        encode(context, ty, limbs, &mut bytes);
        Self(bytes)
    }

    pub(super) fn to_limbs(&self, context: &Context, ty: Type) -> Limbs {
        let mut bytes = self.0.clone();
        bytes.resize(context.store_size(ty) as usize, Byte::known(0));
        if let Some(last) = bytes.last_mut().filter(|_| !ty.bits().is_multiple_of(8)) {
            last.value &= mask(ty.bits() % 8) as u8;
        }
        decode(context, ty, &bytes)
    }
}

/// The little-endian number.
impl From<u64> for Data {
    fn from(number: u64) -> Self {
        Self::from_bytes(&number.to_le_bytes())
    }
}

/// One hexadecimal number, with `p` for a poison digit and `?` for a wholly unknown one.
impl fmt::Display for Data {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("0x")?;
        for (byte, shift) in self.0.iter().rev().flat_map(|byte| [(byte, 4), (byte, 0)]) {
            match (byte.poison >> shift & 15, byte.unknown >> shift & 15) {
                (1.., _) => out.write_str("p")?,
                (_, 15) => out.write_str("?")?,
                _ => write!(out, "{:x}", byte.value >> shift & 15)?,
            }
        }
        Ok(())
    }
}
