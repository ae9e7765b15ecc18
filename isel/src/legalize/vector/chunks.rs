//! Vectors that span several registers: cutting and joining them, shuffles, and memory.

use hardie_ir::{Access, Node, Opcode, Type, Value};

use super::super::Legalizer;
use super::super::parts::Parts;
use super::Holding;
use crate::splat;

/// A lane of a vector that is in one register, or `None` for poison.
type Source = Option<(Value, u32)>;

impl Legalizer<'_> {
    /// How many lanes of `ty` fill a register.
    pub(super) fn chunk_lanes(&self, ty: Type) -> u32 {
        self.rules.vector_bits() / ty.element().bits()
    }

    /// The first lane and the type of each register of `ty`.
    pub fn chunk_types(&self, ty: Type) -> impl Iterator<Item = (u32, Type)> + use<> {
        cuts(ty, self.chunk_lanes(ty))
    }

    /// The register of `vector` that holds `lane`.
    pub(super) fn chunk_at(&mut self, vector: Value, lane: u32) -> Value {
        let (ty, size) = (self.ty(vector), self.chunk_lanes(self.ty(vector)));
        if self.rules.holds(ty) {
            return vector;
        } else if !self.code.opcode(vector).is_constant() {
            return self.held(vector, lane / size);
        }
        let first = lane - lane % size;
        let lanes: Parts = (first..ty.lanes().min(first + size)).map(|lane| self.constant_lane(vector, lane)).collect();
        let chunk_type = ty.element().vector(lanes.len() as u32);
        match self.code.opcode(vector) {
            Opcode::Poison => self.code.poison(chunk_type),
            _ => self.code.compound(chunk_type, &lanes),
        }
    }

    fn constant_lane(&mut self, vector: Value, lane: u32) -> Value {
        self.code.constant_element(self.rules.context, vector, lane)
    }

    pub fn chunks(&mut self, vector: Value) -> Parts {
        self.chunk_types(self.ty(vector)).map(|(first, _)| self.chunk_at(vector, first)).collect()
    }

    /// The vector of type `ty` whose registers `make` gives from their first lanes and their types.
    pub fn join_chunks(&mut self, ty: Type, mut make: impl FnMut(&mut Self, u32, Type) -> Value) -> Value {
        let chunks: Parts = self.chunk_types(ty).map(|(first, chunk)| make(self, first, chunk)).collect();
        if chunks.len() > 1 && self.split_blocks.last() != Some(&self.code.block) {
            self.split_blocks.push(self.code.block);
        }
        if self.rules.holds(ty) { chunks[0] } else { self.hold(ty, &chunks) }
    }

    /// Applies `node` to `step` lanes at a time, by `apply`, and joins the results into a `ty`.
    pub(super) fn in_slices(
        &mut self,
        node: Node,
        ty: Type,
        step: u32,
        apply: fn(&mut Self, Node, Type) -> Value,
    ) -> Value {
        let piece = |(first, piece): (u32, Type)| {
            let mut own = node;
            for operand in own.operands_mut() {
                if self.ty(*operand).is_vector() {
                    *operand = self.slice(*operand, first, piece.lanes());
                }
            }
            apply(self, own, piece)
        };
        let pieces: Parts = cuts(ty, step).map(piece).collect();
        self.concatenate(ty, &pieces)
    }

    /// `count` lanes of `vector` from `first` on.
    pub(super) fn slice(&mut self, vector: Value, first: u32, count: u32) -> Value {
        if self.code.opcode(vector) == Opcode::Shuffle && splat::is_run(&self.code, vector, 0) {
            let size = self.ty(self.code.operand(vector, 0)).lanes();
            if count == size && first.is_multiple_of(size) {
                return self.code.operand(vector, (first / size) as usize);
            }
        }
        self.pick([vector; 2], &(first..first + count).map(Some).collect::<Vec<_>>())
    }

    /// The lanes of `pieces` in a row, as a `ty`. All but the last have the same number of lanes, a power of two.
    pub(super) fn concatenate(&mut self, ty: Type, pieces: &[Value]) -> Value {
        let pieces: Parts = pieces.iter().flat_map(|&piece| self.chunks(piece)).collect();
        let mut groups = pieces.chunks((self.chunk_lanes(ty) / self.ty(pieces[0]).lanes()) as usize);
        self.join_chunks(ty, |this, _, _| this.concatenate_whole(groups.next().expect("a piece for each register")))
    }

    fn concatenate_whole(&mut self, pieces: &[Value]) -> Value {
        if let &[only] = pieces {
            return only;
        }
        let (low, high) = pieces.split_at(pieces.len().next_power_of_two() / 2);
        let halves = [self.concatenate_whole(low), self.concatenate_whole(high)];
        let lanes = halves.iter().flat_map(|&half| (0..self.ty(half).lanes()).map(move |lane| Some((half, lane))));
        self.gather_lanes(self.ty(pieces[0]).element(), &lanes.collect::<Vec<_>>())
    }

    pub(super) fn shuffle_chunks(&mut self, node: Node) -> Value {
        let choices = self.choices(node.operands()[2]);
        let sources = [node.operands()[0], node.operands()[1]];
        self.weave(sources, &choices).unwrap_or_else(|| self.pick(sources, &choices))
    }

    fn choices(&mut self, mask: Value) -> Vec<Option<u32>> {
        let lanes = 0..self.ty(mask).lanes();
        let choice = |lane| {
            let choice = self.constant_lane(mask, lane);
            self.code.as_bits(choice).map(|choice| choice as u32)
        };
        lanes.map(choice).collect()
    }

    /// A shuffle of two vectors of one type.
    pub(super) fn pick(&mut self, sources: [Value; 2], choices: &[Option<u32>]) -> Value {
        let source = self.ty(sources[0]);
        let (count, size) = (source.lanes(), self.chunk_lanes(source));
        let mut previous = (Vec::new(), Value::NONE);
        self.join_chunks(source.element().vector(choices.len() as u32), |this, first, chunk| {
            let mut locate = |choice: u32| {
                let (vector, lane) = (sources[(choice / count) as usize], choice % count);
                (this.code.opcode(vector) != Opcode::Poison).then(|| (this.chunk_at(vector, lane), lane % size))
            };
            let own = &choices[first as usize..][..chunk.lanes() as usize];
            let lanes: Vec<Source> = own.iter().map(|choice| choice.and_then(&mut locate)).collect();
            // All registers of a broadcast are the same.
            if lanes != previous.0 {
                let gathered = this.gather_lanes(source.element(), &lanes);
                previous = (lanes, gathered);
            }
            previous.1
        })
    }

    /// One register with these lanes.
    fn gather_lanes(&mut self, element: Type, lanes: &[Source]) -> Value {
        let ty = element.vector(lanes.len() as u32);
        let mut sources = Parts::new();
        for &(source, _) in lanes.iter().flatten() {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let is_in_place = lanes.iter().zip(0..).all(|(lane, index)| lane.is_none_or(|(_, lane)| lane == index));
        match sources[..] {
            [] => self.code.poison(ty),
            [only] if is_in_place && self.ty(only) == ty => only,
            _ if sources.iter().all(|&source| self.code.opcode(source).is_constant()) => {
                let constant = |lane: &Source| match *lane {
                    Some((source, lane)) => self.constant_lane(source, lane),
                    None => self.code.poison(element),
                };
                let constants: Parts = lanes.iter().map(constant).collect();
                self.code.compound(ty, &constants)
            }
            [only] => self.shuffle_whole([only; 2], lanes),
            [first, second] => self.shuffle_whole([first, second], lanes),
            _ => {
                let is_early = |source| sources[..sources.len().div_ceil(2)].contains(&source);
                let sides = [true, false].map(|early| {
                    let own: Vec<Source> =
                        lanes.iter().map(|lane| lane.filter(|lane| is_early(lane.0) == early)).collect();
                    self.gather_lanes(element, &own)
                });
                let blend =
                    |(lane, index): (&Source, u32)| lane.map(|lane| (sides[usize::from(!is_early(lane.0))], index));
                self.gather_lanes(element, &lanes.iter().zip(0..).map(blend).collect::<Vec<_>>())
            }
        }
    }

    /// One `Shuffle` for lanes of two registers, the shorter of which is padded first.
    fn shuffle_whole(&mut self, sources: [Value; 2], lanes: &[Source]) -> Value {
        let count = self.ty(sources[0]).lanes().max(self.ty(sources[1]).lanes());
        let padded = sources.map(|source| match self.ty(source).lanes() {
            own if own == count => source,
            own => self.code.shuffle([source; 2], (0..count).map(|lane| (lane < own).then_some(lane))),
        });
        let choice = |lane: &Source| lane.map(|(source, lane)| lane + count * u32::from(source != sources[0]));
        self.code.shuffle(padded, lanes.iter().map(choice))
    }

    /// `scalar` in each of `lanes` lanes.
    pub(super) fn broadcast(&mut self, scalar: Value, lanes: u32) -> Value {
        let single = self.build_vector(self.ty(scalar).vector(1), &[scalar]);
        self.pick([single; 2], &vec![Some(0); lanes as usize])
    }

    /// How many lanes the first of the accesses that cover `ty` has, unless it is one of a small integer.
    fn access_lanes(&self, ty: Type) -> Option<u32> {
        match self.rules.holding(ty) {
            Holding::Split => Some(self.chunk_lanes(ty)),
            _ => (!ty.lanes().is_power_of_two()).then(|| 1 << ty.lanes().ilog2()),
        }
    }

    pub(super) fn load_chunks(&mut self, ty: Type, address: Value, access: Access) -> Value {
        let Some(step) = self.access_lanes(ty) else {
            let bits = self.load(Type::int(ty.bits()), address, 0, access);
            return self.cast(Opcode::Bitcast, bits, ty);
        };
        let load = |(first, piece): (u32, Type)| self.load(piece, address, lane_offset(ty, first), access);
        let pieces: Parts = cuts(ty, step).map(load).collect();
        self.concatenate(ty, &pieces)
    }

    pub(super) fn store_chunks(&mut self, address: Value, vector: Value, access: Access) -> Value {
        let ty = self.ty(vector);
        let Some(step) = self.access_lanes(ty) else {
            let bits = self.cast(Opcode::Bitcast, vector, Type::int(ty.bits()));
            self.store(address, 0, bits, access);
            return Value::NONE;
        };
        for (first, piece) in cuts(ty, step) {
            let piece = self.slice(vector, first, piece.lanes());
            self.store(address, lane_offset(ty, first), piece, access);
        }
        Value::NONE
    }
}

/// The first lane and the type of each piece of `ty`, cut after every `step` lanes.
fn cuts(ty: Type, step: u32) -> impl Iterator<Item = (u32, Type)> {
    (0..ty.lanes()).step_by(step as usize).map(move |first| (first, ty.element().vector(step.min(ty.lanes() - first))))
}

fn lane_offset(ty: Type, lane: u32) -> u64 {
    (lane * ty.element().bits() / 8).into()
}
