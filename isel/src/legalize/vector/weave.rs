//! Shuffles between records and their fields, over several registers.
//!
//! A riffle, which interleaves the two halves of `n` lanes, sends lane `i` to `2i` modulo `n - 1`, and takes one unpack
//! for each register. So `log2(lanes in a register)` riffles part records of any length into their fields, and as many
//! inverse ones join them. Where something shorter exists, it is used.
//!
//! The instructions work within 128 bits, so 256-bit registers do two such problems side by side.

use hardie_ir::{Block, Opcode, Type, Value, Weave, x86};

use super::super::Legalizer;
use super::super::parts::Parts;

/// The registers of all fields of some records. The shuffles for their other fields usually follow.
pub struct Parted {
    key: (Block, [Value; 2], u32, u32),
    fields: Vec<Parts>,
}

/// How many sets of records are remembered.
const MOST_PARTED: usize = 8;

impl Legalizer<'_> {
    pub(super) fn weave(&mut self, sources: [Value; 2], choices: &[Option<u32>]) -> Option<Value> {
        let ty = self.ty(sources[0]).element().vector(choices.len() as u32);
        let pieces = match Weave::of(choices)? {
            Weave::Field { fields, index } => self.field(sources, ty, fields, index),
            Weave::Records { fields } => self.records(sources, ty, fields),
        };
        let whole = ty.element().vector(pieces.len() as u32 * self.ty(pieces[0]).lanes());
        let whole = self.concatenate(whole, &pieces);
        Some(self.slice(whole, 0, ty.lanes()))
    }

    /// How many of a field's `lanes` are handled at once.
    fn weaving_lanes(&self, element: Type, lanes: u32) -> u32 {
        let is_wide = lanes * element.bits() > 128 && self.rules.features.includes(x86::AVX2);
        (128 << u32::from(is_wide)) / element.bits()
    }

    /// `count` lanes of `sources` from `first` on, with poison from `end` on.
    fn run_of(&mut self, sources: [Value; 2], first: u32, count: u32, end: u32) -> Value {
        let length = self.ty(sources[0]).lanes();
        if first + count <= end.min(2 * length) && first % length + count <= length {
            return self.slice(sources[(first / length) as usize], first % length, count);
        }
        let lanes = (first..first + count).map(|lane| (lane < end.min(2 * length)).then_some(lane));
        self.pick(sources, &lanes.collect::<Vec<_>>())
    }

    fn field(&mut self, sources: [Value; 2], ty: Type, fields: u32, index: u32) -> Parts {
        let key = (self.code.block, sources, fields, ty.lanes());
        if let Some(known) = self.parted.iter().find(|known| known.key == key) {
            return known.fields.iter().map(|group| group[index as usize]).collect();
        }
        let step = self.weaving_lanes(ty.element(), ty.lanes());
        let part = |first: u32| {
            let register = |at: u32| self.run_of(sources, first * fields + at * step, step, ty.lanes() * fields);
            let registers: Parts = (0..fields).map(register).collect();
            self.part_records(&registers)
        };
        let fields: Vec<Parts> = (0..ty.lanes()).step_by(step as usize).map(part).collect();
        let own = fields.iter().map(|group| group[index as usize]).collect();
        self.parted.insert(0, Parted { key, fields });
        self.parted.truncate(MOST_PARTED);
        own
    }

    fn records(&mut self, sources: [Value; 2], ty: Type, fields: u32) -> Parts {
        let lanes = ty.lanes() / fields;
        let step = self.weaving_lanes(ty.element(), lanes);
        let join = |first: u32| {
            let register = |field: u32| self.run_of(sources, field * lanes + first, step, (field + 1) * lanes);
            let registers: Parts = (0..fields).map(register).collect();
            self.join_records(&registers)
        };
        (0..lanes).step_by(step as usize).flat_map(join).collect()
    }

    /// How many lanes of `vector` fill 128 bits.
    fn half_lanes(&self, vector: Value) -> u32 {
        128 / self.ty(vector).element().bits()
    }

    fn part_records(&mut self, registers: &[Value]) -> Parts {
        let (count, lanes) = (registers.len() as u32, self.half_lanes(registers[0]));
        let registers = self.regroup(registers, |register, half| half * count + register);
        match (&registers[..], lanes) {
            (&[first, second], _) => {
                (0..2).map(|field| self.within([first, second], |lane| 2 * lane + field)).collect()
            }
            (&[first, second, third], 4) => {
                let mut choose = |sources, lanes: [u32; 4]| self.within(sources, |lane| lanes[lane as usize]);
                let (early, late) = (choose([first, second], [1, 2, 4, 5]), choose([second, third], [2, 3, 5, 6]));
                let fields =
                    [([first, late], [0, 3, 4, 6]), ([early, late], [0, 2, 5, 7]), ([early, third], [1, 3, 4, 7])];
                fields.into_iter().map(|(sources, lanes)| choose(sources, lanes)).collect()
            }
            ([_, _, _], 8 | 16) if self.rules.features.includes(x86::SSSE3) => {
                (0..3).map(|field| self.collect_lanes(&registers, |lane| 3 * lane + field)).collect()
            }
            _ => (0..lanes.ilog2()).fold(registers, |registers, _| self.riffle(&registers)),
        }
    }

    fn join_records(&mut self, fields: &[Value]) -> Parts {
        let (count, lanes) = (fields.len() as u32, self.half_lanes(fields[0]));
        let joined: Parts = if count.is_power_of_two() {
            (0..count.ilog2()).fold(fields.into(), |registers: Parts, _| self.riffle(&registers))
        } else if count == 3 && lanes > 4 && self.rules.features.includes(x86::SSSE3) {
            let source = |at: u32| at % 3 * lanes + at / 3;
            (0..3).map(|register| self.collect_lanes(fields, |lane| source(register * lanes + lane))).collect()
        } else {
            (0..lanes.ilog2()).fold(fields.into(), |registers: Parts, _| self.unriffle(&registers))
        };
        self.regroup(&joined, |register, half| (2 * register + half) % count * 2 + (2 * register + half) / count)
    }

    /// Moves the halves of 256-bit `registers`. `source` numbers the old half for a half of a new register.
    fn regroup(&mut self, registers: &[Value], source: impl Fn(u32, u32) -> u32) -> Parts {
        let lanes = self.half_lanes(registers[0]);
        if self.ty(registers[0]).lanes() == lanes {
            return registers.into();
        }
        let register = |register: u32| {
            let halves = [source(register, 0), source(register, 1)];
            let choice =
                |lane: u32| Some((lane / lanes * 2 + halves[(lane / lanes) as usize] % 2) * lanes + lane % lanes);
            self.pick(halves.map(|half| registers[half as usize / 2]), &(0..2 * lanes).map(choice).collect::<Vec<_>>())
        };
        (0..registers.len() as u32).map(register).collect()
    }

    /// The same shuffle in each 128 bits. `choose` counts the lanes of the second source after those of the first.
    fn within(&mut self, sources: [Value; 2], choose: impl Fn(u32) -> u32) -> Value {
        let (half, lanes) = (self.half_lanes(sources[0]), self.ty(sources[0]).lanes());
        let choice =
            |lane: u32| Some(choose(lane % half) / half * lanes + lane / half * half + choose(lane % half) % half);
        self.pick(sources, &(0..lanes).map(choice).collect::<Vec<_>>())
    }

    /// The same for any number of sources, with one shuffle of each.
    fn collect_lanes(&mut self, sources: &[Value], choose: impl Fn(u32) -> u32) -> Value {
        let (lanes, zeros) = (self.half_lanes(sources[0]), self.int_like(sources[0], 0));
        sources.iter().zip(0..).fold(zeros, |sum, (&source, index)| {
            let own =
                self.within([source, zeros], |at| if choose(at) / lanes == index { choose(at) % lanes } else { lanes });
            if index == 0 { own } else { self.apply(Opcode::Or, &[sum, own]) }
        })
    }

    fn riffle(&mut self, registers: &[Value]) -> Parts {
        let (count, lanes) = (registers.len(), self.half_lanes(registers[0]));
        let register = |index: usize| {
            let halves = [index, index + count];
            let (mut sources, mut starts) =
                (halves.map(|half| registers[half / 2]), halves.map(|half| half as u32 % 2 * lanes / 2));
            if starts[0] != starts[1] && lanes > 2 {
                let high = usize::from(starts[1] != 0);
                (sources[high], starts[high]) = (self.within([sources[high]; 2], |lane| lane | (lanes / 2)), 0);
            }
            self.within(sources, |lane| lane % 2 * lanes + starts[lane as usize % 2] + lane / 2)
        };
        (0..count).map(register).collect()
    }

    fn unriffle(&mut self, registers: &[Value]) -> Parts {
        let (count, lanes) = (registers.len(), self.half_lanes(registers[0]));
        let register = |index: usize| {
            let halves = [2 * index, 2 * index + 1];
            let (mut sources, mut starts) =
                (halves.map(|half| registers[half % count]), halves.map(|half| (half / count) as u32));
            if starts[0] != starts[1] && lanes > 4 {
                let zeros = self.int_like(sources[1], 0);
                (sources[1], starts[1]) =
                    (self.within([sources[1], zeros], |lane| if lane % 2 == 0 { lane + 1 } else { lanes }), 0);
            }
            self.within(sources, |lane| 2 * lane + starts[(2 * lane / lanes) as usize])
        };
        (0..count).map(register).collect()
    }
}
