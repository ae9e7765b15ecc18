//! Shuffles, described byte by byte so that the types of the lanes do not matter.
//!
//! Most instructions work within each 128 bits, so the halves that are needed are first brought into place. What
//! [`super::permute`] then does within the halves is the same for 128 and 256 bits.

use hardie_ir::x86;
use hardie_mir::{Class, Op, Reg, Width};
use smallvec::SmallVec;

use super::Lowering;

/// A byte of the result that must be 0. It is also how `pshufb` says so.
pub(super) const ZERO: u8 = 0x80;
/// A byte of the result that may be anything.
pub(super) const ANY: u8 = 0xff;

/// For each byte of a result, which byte of the sources it is.
pub(super) type Bytes = SmallVec<[u8; 32]>;

/// Renames the bytes that come from a source.
pub(super) fn rename(bytes: &[u8], new: impl Fn(usize, u8) -> u8) -> Bytes {
    bytes.iter().enumerate().map(|(index, &byte)| if byte < ZERO { new(index, byte) } else { byte }).collect()
}

/// The same shuffle in lanes of `size` bytes, if it keeps those together.
pub(super) fn in_lanes(bytes: &[u8], size: u8) -> Option<Bytes> {
    let lane = |group: &[u8]| {
        let mut given = group.iter().zip(0..).filter(|&(&byte, _)| byte != ANY).map(|(&byte, offset)| match byte {
            ZERO => Some(ZERO),
            _ => (byte % size == offset).then_some(byte / size),
        });
        let first = given.next().unwrap_or(Some(ANY));
        given.all(|other| other == first).then_some(first)?
    };
    bytes.chunks(size.into()).map(lane).collect()
}

/// The immediate with two bits for each of four lanes.
pub(super) fn selector(lanes: &[u8]) -> i64 {
    lanes
        .iter()
        .zip(0..)
        .map(|(&lane, index)| i64::from(if lane == ANY { index } else { lane % 4 }) << (2 * index))
        .sum()
}

/// The different values of `byte / size` among the bytes that come from a source, in ascending order.
pub(super) fn groups(bytes: &[u8], size: u8) -> Bytes {
    let mut groups: Bytes = bytes.iter().filter(|&&byte| byte < ZERO).map(|byte| byte / size).collect();
    groups.sort_unstable();
    groups.dedup();
    groups
}

/// Renames bytes of the one or two `halves` as bytes 0 to 31 of two 128-bit sources.
fn localize(bytes: &[u8], halves: &[u8]) -> Bytes {
    rename(bytes, |_, byte| byte % 16 + 16 * u8::from(byte / 16 != halves[0]))
}

impl Lowering<'_> {
    /// Up to 32 `bytes`, where 0 to 31 name those of the first source and 32 to 63 those of the second.
    pub(super) fn shuffle(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Reg {
        let mut padded = [ANY; 32];
        padded[..bytes.len()].copy_from_slice(bytes);
        let (low, high) = padded.split_at(16);
        if high.iter().all(|&byte| byte == ANY) {
            self.shuffle_narrow(sources, low)
        } else if self.has(x86::AVX2) {
            self.shuffle_wide(sources, &padded)
        } else if let Some(result) = self.shuffle_halves(sources, &padded) {
            result
        } else {
            let lower = self.shuffle_narrow(sources, low);
            let upper = if low == high { lower } else { self.shuffle_narrow(sources, high) };
            self.join_halves(lower, upper)
        }
    }

    pub(super) fn upper_half(&mut self, vector: Reg) -> Reg {
        let op = if self.has(x86::AVX2) { Op::Vextracti128 } else { Op::Vextractf128 };
        self.op(op, Width::Ymm, &[vector.into(), 1.into()])
    }

    pub(super) fn join_halves(&mut self, lower: Reg, upper: Reg) -> Reg {
        let op = if self.has(x86::AVX2) { Op::Vinserti128 } else { Op::Vinsertf128 };
        self.op(op, Width::Ymm, &[lower.into(), upper.into(), 1.into()])
    }

    fn shuffle_narrow(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Reg {
        let halves = groups(bytes, 16);
        if halves.len() > 2 {
            return self.shuffle_apart(sources, bytes);
        }
        let mut regs = [Reg::NONE; 2];
        for (reg, &half) in regs.iter_mut().zip(&halves) {
            let source = sources[usize::from(half / 2)];
            *reg = if half % 2 == 0 { source } else { self.upper_half(source) };
        }
        self.permute(regs, &localize(bytes, &halves))
    }

    /// Shuffles each source by itself, and blends the two.
    fn shuffle_apart(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Reg {
        let sides = [0, 1].map(|side| {
            let own: Bytes = bytes.iter().map(|&byte| if byte / 32 == side { byte } else { ANY }).collect();
            self.shuffle(sources, &own)
        });
        self.permute(sides, &rename(bytes, |index, byte| index as u8 % 16 + byte / 32 * 16))
    }

    /// A shuffle that moves only whole halves.
    fn shuffle_halves(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Option<Reg> {
        let halves = in_lanes(bytes, 16)?;
        let source = |half: u8| sources[usize::from(half / 2)];
        let is = |half: u8, parity| half < ZERO && half % 2 == parity;
        Some(match halves[..] {
            [ANY, ANY] => self.undefined(Class::Vector),
            [ZERO | ANY, ZERO | ANY] => self.zero_vector(),
            [low, high] if is(low, 0) && (high == ANY || high == low + 1) => source(low),
            [ANY, high] if is(high, 1) => source(high),
            [low, high] if is(low, 0) && is(high, 0) => self.join_halves(source(low), source(high)),
            [low, high] if is(low, 0) && is(high, 1) => {
                self.op(Op::Blendps, Width::Ymm, &[source(low).into(), source(high).into(), 0xf0.into()])
            }
            _ => {
                let present = if halves[0] < ZERO { halves[0] } else { halves[1] };
                let [low, high] = [0, 1].map(|index| if halves[index] < ZERO { halves[index] } else { present });
                let field = |index: usize| if halves[index] < ZERO { halves[index] % 2 + 2 * index as u8 } else { 8 };
                let op = if self.has(x86::AVX2) { Op::Vperm2i128 } else { Op::Vperm2f128 };
                let fields = i64::from(field(1) << 4 | field(0));
                self.op(op, Width::Ymm, &[source(low).into(), source(high).into(), fields.into()])
            }
        })
    }

    fn shuffle_wide(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Reg {
        if let Some(result) = self.shuffle_halves(sources, bytes) {
            return result;
        }
        if bytes.iter().zip(0..).all(|(&byte, index)| byte >= ZERO || byte / 16 % 2 == index / 16) {
            return self.permute(sources, &rename(bytes, |_, byte| byte % 16 + byte / 32 * 16));
        }
        if let [side] = groups(bytes, 32)[..]
            && !bytes.contains(&ZERO)
            && let Some(result) = self.cross_halves(sources[usize::from(side)], &rename(bytes, |_, byte| byte % 32))
        {
            return result;
        }
        let (low, high) = bytes.split_at(16);
        let needed = [groups(low, 16), groups(high, 16)];
        if needed.iter().any(|halves| halves.len() > 2) {
            return self.shuffle_apart(sources, bytes);
        }
        let placed = [0, 1].map(|rank| {
            let whole = |halves: &Bytes| {
                halves.get(rank).map_or([ANY; 16], |half| std::array::from_fn(|at| half * 16 + at as u8))
            };
            let bytes = needed.each_ref().map(whole);
            let is_unused = needed.iter().all(|halves| halves.len() <= rank);
            if is_unused { Reg::NONE } else { self.shuffle(sources, bytes.as_flattened()) }
        });
        let mut local = localize(low, &needed[0]);
        local.extend(localize(high, &needed[1]));
        self.permute(placed, &local)
    }

    /// The instructions of AVX2 that move the lanes of one source between its halves.
    fn cross_halves(&mut self, source: Reg, bytes: &[u8]) -> Option<Reg> {
        if let Some(op) = broadcast(bytes) {
            return Some(self.op(op, Width::Ymm, &[source.into()]));
        } else if let Some(lanes) = in_lanes(bytes, 8) {
            return Some(self.op(Op::Vpermq, Width::Ymm, &[source.into(), selector(&lanes).into()]));
        }
        let positions: Bytes = in_lanes(bytes, 4)?.iter().flat_map(|lane| [lane % 8, 0, 0, 0]).collect();
        let positions = self.bytes_literal(&positions);
        let positions = self.op(Op::LoadVector, Width::Ymm, &[positions.into()]);
        Some(self.op(Op::Vpermd, Width::Ymm, &[positions.into(), source.into()]))
    }
}

/// The instruction of AVX2 for `bytes`, if they repeat the first lane of one source.
pub(super) fn broadcast(bytes: &[u8]) -> Option<Op> {
    let repeats = |size: u8| bytes.iter().zip(0..).all(|(&byte, index)| byte == ANY || byte == index % size);
    let rows = [(8, Op::Vpbroadcastq), (4, Op::Vpbroadcastd), (2, Op::Vpbroadcastw), (1, Op::Vpbroadcastb)];
    rows.into_iter().find(|&(size, _)| repeats(size)).map(|(_, op)| op)
}
