//! Shuffles within each 128 bits. Bytes 0 to 15 name those of the first source's half, and 16 to 31 the second's.
//!
//! Single instructions are tried first, each by comparing the shuffle with what it would do. Then come short
//! sequences, and `pshufb`. The last resort for SSE2 alone shifts and masks the bytes that move equally far.

use hardie_ir::{Flags, x86};
use hardie_mir::{Class, Op, Reg, Width};

use super::Lowering;
use super::shuffle::{ANY, Bytes, ZERO, broadcast, groups, in_lanes, rename, selector};

/// What an instruction's operand may be: the first byte of a source, or zeros.
const OPERANDS: [[u8; 2]; 5] = [[0, 0], [0, 16], [16, 0], [0, ZERO], [ZERO, 0]];

/// The size of the lanes, and the instructions that interleave those of the low and of the high 64 bits.
const UNPACKS: [(u8, Op, Op); 4] = [
    (8, Op::Punpcklqdq, Op::Punpckhqdq),
    (4, Op::Punpckldq, Op::Punpckhdq),
    (2, Op::Punpcklwd, Op::Punpckhwd),
    (1, Op::Punpcklbw, Op::Punpckhbw),
];

/// The size of the lanes, the instructions that shift them up and down, and their count for one byte.
const SHIFTS: [(u8, Op, Op, i64); 4] = [
    (2, Op::PsllwImm, Op::PsrlwImm, 8),
    (4, Op::PslldImm, Op::PsrldImm, 8),
    (8, Op::PsllqImm, Op::PsrlqImm, 8),
    (16, Op::Pslldq, Op::Psrldq, 1),
];

fn width_for(bytes: &[u8]) -> Width {
    if bytes.len() > 16 { Width::Ymm } else { Width::Quad }
}

/// Whether `model` gives each byte from its position in its half.
fn follows(bytes: &[u8], model: impl Fn(u8) -> u8) -> bool {
    bytes.iter().zip(0..).all(|(&byte, index)| byte == ANY || byte == model(index % 16))
}

/// The operands with which an instruction does the shuffle. `model` names the bytes of its operands 0 to 31.
fn operands_for(bytes: &[u8], model: impl Fn(u8) -> u8) -> Option<[u8; 2]> {
    let fits = |operands: &[u8; 2]| {
        follows(bytes, |index| match operands[usize::from(model(index) / 16)] {
            ZERO => ZERO,
            first => first + model(index) % 16,
        })
    };
    OPERANDS.into_iter().find(fits)
}

/// The shuffle of one half, if all halves agree on it.
fn common_half(bytes: &[u8]) -> Option<Bytes> {
    let (low, high) = (&bytes[..16], &bytes[bytes.len() - 16..]);
    low.iter()
        .zip(high)
        .map(|(&low, &high)| (low == high || low == ANY || high == ANY).then(|| low.min(high)))
        .collect()
}

impl Lowering<'_> {
    /// 16 or 32 `bytes`. The latter need AVX2.
    pub(super) fn permute(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Reg {
        match groups(bytes, 16)[..] {
            [] if bytes.contains(&ZERO) => self.zero_vector(),
            [] => self.undefined(Class::Vector),
            [1] => self.permute([sources[1]; 2], &rename(bytes, |_, byte| byte - 16)),
            _ if follows(bytes, |index| index) => sources[0],
            _ if let Some(result) = self.in_one_step(sources, bytes) => result,
            [_] => self.permute_one(sources[0], bytes),
            _ => self.permute_two(sources, bytes),
        }
    }

    fn operand_regs(&mut self, sources: [Reg; 2], operands: [u8; 2]) -> [Reg; 2] {
        operands.map(|first| if first == ZERO { self.zero_vector() } else { sources[usize::from(first / 16)] })
    }

    fn apply(&mut self, op: Op, width: Width, operands: &[Reg], immediate: Option<i64>) -> Reg {
        let operands = operands.iter().map(|&reg| reg.into()).chain(immediate.map(Into::into));
        self.op(op, width, &operands.collect::<smallvec::SmallVec<[_; 3]>>())
    }

    fn in_one_step(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Option<Reg> {
        let width = width_for(bytes);
        if let Some(result) =
            self.in_one_step_from(sources[0], bytes).or_else(|| self.blend_by_immediate(sources, bytes))
        {
            return Some(result);
        }
        let unpacks = UNPACKS.into_iter().flat_map(|(size, low, high)| [(size, low, 0), (size, high, 8)]);
        let unpack = unpacks.into_iter().find_map(|(size, op, start)| {
            let model = |index: u8| start + index / (2 * size) * size + index % size + index / size % 2 * 16;
            Some((op, operands_for(bytes, model)?, None))
        });
        let rotation = || {
            let fits = |distance: u8| Some((distance, operands_for(bytes, |index| index + distance)?));
            let (distance, [low, high]) = (1..16).find_map(fits).filter(|_| self.has(x86::SSSE3))?;
            Some((Op::Palignr, [high, low], Some(distance.into())))
        };
        let pairs = || {
            let lanes = in_lanes(&common_half(bytes)?, 4)?;
            let model = |index: u8| lanes[usize::from(index / 4)] % 4 * 4 + index % 4 + index / 8 * 16;
            Some((Op::Shufps, operands_for(bytes, model)?, Some(selector(&lanes))))
        };
        let low_lane = || {
            let operands = operands_for(bytes, |index| if index < 4 { index + 16 } else { index })?;
            (width != Width::Ymm).then_some((Op::MergeSs, operands, None))
        };
        let (op, operands, immediate) = unpack.or_else(rotation).or_else(pairs).or_else(low_lane)?;
        let operands = self.operand_regs(sources, operands);
        Some(self.apply(op, width, &operands, immediate))
    }

    /// The instructions that take one source.
    fn in_one_step_from(&mut self, source: Reg, bytes: &[u8]) -> Option<Reg> {
        let (width, half) = (width_for(bytes), common_half(bytes)?);
        let within =
            |lanes: &[u8], range: std::ops::Range<u8>| lanes.iter().all(|lane| *lane == ANY || range.contains(lane));
        let stay = |lanes: &[u8], first: u8| lanes.iter().zip(first..).all(|(&lane, own)| lane == ANY || lane == own);
        let (op, immediate) = match (in_lanes(&half, 4), in_lanes(&half, 2)) {
            (Some(lanes), _) if within(&lanes, 0..4) => (Op::Pshufd, Some(selector(&lanes))),
            (_, Some(lanes)) if within(&lanes[..4], 0..4) && stay(&lanes[4..], 4) => {
                (Op::Pshuflw, Some(selector(&lanes[..4])))
            }
            (_, Some(lanes)) if within(&lanes[4..], 4..8) && stay(&lanes[..4], 0) => {
                (Op::Pshufhw, Some(selector(&lanes[4..])))
            }
            _ if let Some(op) = broadcast(bytes).filter(|_| self.has(x86::AVX2) && width != Width::Ymm) => (op, None),
            _ => SHIFTS.into_iter().find_map(|(size, up, down, unit)| {
                (1..size).find_map(|distance| {
                    let raised = |index: u8| if index % size >= distance { index - distance } else { ZERO };
                    let lowered = |index: u8| if index % size + distance < size { index + distance } else { ZERO };
                    let op = if follows(&half, raised) { up } else { follows(&half, lowered).then_some(down)? };
                    Some((op, Some(i64::from(distance) * unit)))
                })
            })?,
        };
        Some(self.apply(op, width, &[source], immediate))
    }

    fn blend_by_immediate(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Option<Reg> {
        let stays = bytes.iter().zip(0..).all(|(&byte, index)| byte == ANY || (byte < ZERO && byte % 16 == index % 16));
        let (op, lanes, count) = match in_lanes(bytes, 4) {
            _ if !stays || !self.has(x86::SSE41) => return None,
            Some(lanes) => (if self.has(x86::AVX2) { Op::Vpblendd } else { Op::Blendps }, lanes, 4),
            None => (Op::Pblendw, in_lanes(&common_half(bytes)?, 2)?, 8),
        };
        let bits = lanes.iter().zip(0..).map(|(&lane, index)| i64::from(lane >= count) << index).sum();
        Some(self.apply(op, width_for(bytes), &sources, Some(bits)))
    }

    /// A literal whose bytes are all ones where `keep` says so.
    fn byte_mask(&mut self, bytes: &[u8], keep: impl Fn(u8) -> bool) -> super::operand::Arg {
        self.bytes_literal(&bytes.iter().map(|&byte| if keep(byte) { 0xff } else { 0 }).collect::<Bytes>()).into()
    }

    fn permute_one(&mut self, source: Reg, bytes: &[u8]) -> Reg {
        let width = width_for(bytes);
        let unzeroed: Bytes = bytes.iter().map(|&byte| if byte == ZERO { ANY } else { byte }).collect();
        if self.has(x86::SSSE3) && !follows(&unzeroed, |index| index) {
            let positions = self.bytes_literal(bytes);
            return self.op(Op::Pshufb, width, &[source.into(), positions.into()]);
        } else if bytes.contains(&ZERO) {
            let (moved, kept) = (self.permute([source; 2], &unzeroed), self.byte_mask(bytes, |byte| byte < ZERO));
            return self.op(Op::Pand, width, &[moved.into(), kept]);
        }
        (self.by_words(source, bytes))
            .or_else(|| self.by_packing([source; 2], bytes))
            .or_else(|| self.by_byte_pairs(source, bytes))
            .unwrap_or_else(|| self.by_distances(source, bytes))
    }

    fn permute_two(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Reg {
        if let Some(result) = self.by_pairs(sources, bytes).or_else(|| self.by_packing(sources, bytes)) {
            return result;
        }
        let width = width_for(bytes);
        let in_place = rename(bytes, |index, byte| index as u8 % 16 + byte / 16 * 16);
        let has_blend = !bytes.contains(&ZERO) && self.has(x86::SSE41) && in_lanes(&in_place, 4).is_some();
        let rest = if has_blend { ANY } else { ZERO };
        let sides = [0, 1].map(|side| {
            let own = bytes.iter().map(|&byte| if byte / 16 == side || byte == ANY { byte } else { rest });
            self.permute(sources, &own.collect::<Bytes>())
        });
        if has_blend { self.permute(sides, &in_place) } else { self.apply(Op::Por, width, &sides, None) }
    }

    /// `shufps` collects up to two 32-bit lanes of each source, for another instruction to put in order.
    fn by_pairs(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Option<Reg> {
        let half = common_half(bytes).filter(|half| in_lanes(half, 4).is_some() && !half.contains(&ZERO))?;
        let lanes = groups(&half, 4);
        let (first, second) = lanes.split_at(lanes.partition_point(|&lane| lane < 4));
        (first.len() <= 2 && second.len() <= 2).then_some(())?;
        let collected = [first[0], first[first.len() - 1], second[0], second[second.len() - 1]];
        let pairs = self.apply(Op::Shufps, width_for(bytes), &sources, Some(selector(&collected)));
        Some(self.permute([pairs; 2], &rename(bytes, |_, byte| relocate(byte, &collected, 0))))
    }

    /// The even or the odd lanes of one or two bytes.
    fn by_packing(&mut self, sources: [Reg; 2], bytes: &[u8]) -> Option<Reg> {
        let width = width_for(bytes);
        let fits = |(size, start): (u8, u8)| {
            Some((size, start, operands_for(bytes, |index| index / size * 2 * size + start + index % size)?))
        };
        let (size, start, operands) = [(1, 0), (1, 1), (2, 0), (2, 2)].into_iter().find_map(fits)?;
        let (mut operands, bits) = (self.operand_regs(sources, operands), 8 * u32::from(size));
        if start == 0 {
            return Some(self.pack(width, operands, 2 * bits, Flags::empty()));
        }
        let op = if size == 1 { Op::PsrawImm } else { Op::PsradImm };
        let first = self.apply(op, width, &operands[..1], Some(bits.into()));
        operands[1] =
            if operands[0] == operands[1] { first } else { self.apply(op, width, &operands[1..], Some(bits.into())) };
        Some(self.pack(width, [first, operands[1]], 2 * bits, Flags::NSW))
    }

    /// A shuffle of 16-bit lanes, where each 64 bits of the result draw on two 32-bit lanes at most.
    fn by_words(&mut self, source: Reg, bytes: &[u8]) -> Option<Reg> {
        in_lanes(bytes, 2)?;
        let mut collected = [0, 1, 2, 3];
        for (own, pair) in bytes.chunks(8).zip(collected.chunks_mut(2)) {
            match groups(own, 4)[..] {
                [_, _, _, ..] => return None,
                ref lanes if lanes.iter().all(|lane| pair.contains(lane)) => {}
                ref lanes => pair.copy_from_slice(&[lanes[0], lanes[lanes.len() - 1]]),
            }
        }
        let gathering: Bytes = (0..16).map(|index| collected[usize::from(index / 4)] * 4 + index % 4).collect();
        let placed = rename(bytes, |index, byte| relocate(byte, &collected, index / 8 * 2));
        let only =
            |side: u8| (0..16).map(|at| if at / 8 == side { placed[usize::from(at)] } else { at }).collect::<Bytes>();
        Some([gathering, only(0), only(1)].iter().fold(source, |vector, step| self.permute([vector; 2], step)))
    }

    /// Makes a shuffle of bytes into one of 16-bit lanes, by doubling each byte or by swapping each pair.
    fn by_byte_pairs(&mut self, source: Reg, bytes: &[u8]) -> Option<Reg> {
        let doubled = rename(bytes, |index, byte| byte % 8 * 2 + index as u8 % 2);
        let swapped = rename(bytes, |_, byte| byte ^ 1);
        let (vector, bytes) = match groups(bytes, 8)[..] {
            _ if in_lanes(bytes, 2).is_some() => return None,
            [side] if in_lanes(&doubled, 2).is_some() => {
                let op = if side == 0 { Op::Punpcklbw } else { Op::Punpckhbw };
                (self.apply(op, Width::Quad, &[source; 2], None), doubled)
            }
            _ if in_lanes(&swapped, 2).is_some() => {
                let sides = [Op::PsllwImm, Op::PsrlwImm].map(|op| self.apply(op, Width::Quad, &[source], Some(8)));
                (self.apply(Op::Por, Width::Quad, &sides, None), swapped)
            }
            _ => return None,
        };
        Some(self.permute([vector; 2], &bytes))
    }

    fn by_distances(&mut self, source: Reg, bytes: &[u8]) -> Reg {
        // 16 stands for no distance.
        let distances = rename(bytes, |index, byte| 16 + byte - index as u8);
        let mut result = None;
        for distance in groups(&distances, 1) {
            let op = if distance < 16 { Op::Pslldq } else { Op::Psrldq };
            let moved = match distance.abs_diff(16) {
                0 => source,
                count => self.apply(op, Width::Quad, &[source], Some(count.into())),
            };
            let kept = self.byte_mask(&distances, |own| own == distance);
            let part = self.op(Op::Pand, Width::Quad, &[moved.into(), kept]);
            result = Some(result.map_or(part, |sum| self.apply(Op::Por, Width::Quad, &[sum, part], None)));
        }
        result.expect("the source is used")
    }
}

/// Where `byte` is once the 32-bit lanes `collected` stand in that order, looking from position `first` on.
fn relocate(byte: u8, collected: &[u8; 4], first: usize) -> u8 {
    let position = (first..4).find(|&position| collected[position] == byte / 4).expect("its lane was collected");
    position as u8 * 4 + byte % 4
}
