//! Single lanes: taking them out of vectors, putting them in, and building vectors of them.

use hardie_ir::{Align, IntPredicate, Node, Opcode, Type, Value};

use super::super::Legalizer;
use super::super::parts::Parts;
use super::Holding;

impl Legalizer<'_> {
    /// Lowers `ExtractElement`, `InsertElement` or `Shuffle`.
    pub fn move_lanes(&mut self, node: Node, ty: Type) -> Value {
        let (vector, position) = (node.operands()[0], node.operands()[node.operands().len() - 1]);
        let (second, count) = (node.operands()[1], self.ty(vector).lanes());
        let known = self.code.as_bits(position);
        match (node.opcode, known) {
            (Opcode::Shuffle, _) => self.shuffle([vector, second], position, ty),
            (_, Some(lane)) if lane >= count.into() => self.code.poison(ty),
            (Opcode::ExtractElement, Some(lane)) => self.part(vector, lane as u32),
            (_, Some(lane)) => self.insert_lane(vector, lane as u32, second),
            (Opcode::ExtractElement, None) => (1..count).fold(self.part(vector, 0), |earlier, index| {
                let (here, lane) = (self.icmp_int(IntPredicate::Eq, position, index), self.part(vector, index));
                self.select(here, lane, earlier)
            }),
            (_, None) => self.join_with(ty, |this, index, _| {
                let (here, lane) = (this.icmp_int(IntPredicate::Eq, position, index), this.part(vector, index));
                this.select(here, second, lane)
            }),
        }
    }

    fn shuffle(&mut self, sources: [Value; 2], mask: Value, ty: Type) -> Value {
        let count = self.ty(sources[0]).lanes();
        self.join_with(ty, |this, index, lane_type| {
            let choice = this.part(mask, index);
            match this.code.as_bits(choice) {
                Some(lane) => this.part(sources[(lane as u32 / count) as usize], lane as u32 % count),
                None => this.code.poison(lane_type),
            }
        })
    }

    /// Lowers `ExtractElement` or `InsertElement` at a position that is not constant.
    pub(super) fn index_through_memory(&mut self, node: Node, ty: Type) -> Option<Value> {
        let (vector, position) = (node.operands()[0], node.operands()[node.operands().len() - 1]);
        if self.code.opcode(position).is_constant() {
            return None;
        }
        let (whole, align) = (self.ty(vector), Align::of(16));
        let (room, size) = (whole.lanes().next_power_of_two(), whole.element().bits() / 8);
        let slot = self.scratch_slot((room * size).into(), align);
        self.store(slot, 0, vector, align);
        // A position out of range gives poison, and must do no harm.
        let position = self.apply(Opcode::Freeze, &[position]);
        let position = self.apply_int(Opcode::And, position, room - 1);
        let place = self.emit(Node::index(slot, position, size), Type::PTR);
        if node.opcode == Opcode::ExtractElement {
            return Some(self.load(ty, place, 0, Align::ONE));
        }
        self.store(place, 0, node.operands()[1], Align::ONE);
        Some(self.load(ty, slot, 0, align))
    }

    fn insert_lane(&mut self, vector: Value, index: u32, lane: Value) -> Value {
        let ty = self.ty(vector);
        match self.rules.holding(ty) {
            Holding::Lanes => self.with_part(vector, index, lane),
            Holding::Mask => {
                let carrier = self.carrier(vector);
                let lane = self.cast(Opcode::SExt, lane, self.ty(carrier).element());
                let carrier = self.insert_lane(carrier, index, lane);
                self.mask_of(carrier)
            }
            Holding::Whole | Holding::Split => self.join_chunks(ty, |this, first, chunk_type| {
                let chunk = this.chunk_at(vector, first);
                match index.checked_sub(first).filter(|&own| own < chunk_type.lanes()) {
                    Some(own) => this.code.insert(chunk, own, lane),
                    None => chunk,
                }
            }),
        }
    }

    /// A lane of a vector that is in registers. It looks through the instructions of [`Self::build_vector`].
    pub fn extract_lane(&mut self, vector: Value, index: u32) -> Value {
        let ty = self.ty(vector);
        if self.rules.holding(ty) == Holding::Mask {
            let carrier = self.carrier(vector);
            let lane = self.part(carrier, index);
            return self.cast(Opcode::Trunc, lane, Type::I1);
        }
        let (chunk, index) = (self.chunk_at(vector, index), index % self.chunk_lanes(ty));
        if self.code.opcode(chunk).is_constant() {
            return self.part(chunk, index);
        }
        let mut source = chunk;
        for _ in 0..self.ty(chunk).lanes() {
            if self.code.opcode(source) != Opcode::InsertElement {
                break;
            } else if self.code.as_bits(self.code.operand(source, 2)) == Some(index.into()) {
                return self.code.operand(source, 1);
            }
            source = self.code.operand(source, 0);
        }
        self.code.extract(chunk, index)
    }

    /// The vector of these lanes, in registers.
    pub fn build_vector(&mut self, ty: Type, lanes: &[Value]) -> Value {
        if lanes.iter().all(|&lane| self.code.as_bits(lane).is_some()) {
            return self.code.compound(ty, lanes);
        }
        if self.rules.holding(ty) == Holding::Mask {
            let carrier = self.usual_carrier(ty);
            let lanes: Parts = lanes.iter().map(|&lane| self.cast(Opcode::SExt, lane, carrier.element())).collect();
            let carrier = self.build_vector(carrier, &lanes);
            return self.mask_of(carrier);
        }
        self.join_chunks(ty, |this, first, chunk| {
            let own = lanes[first as usize..].iter().zip(0..chunk.lanes());
            own.fold(this.code.poison(chunk), |vector, (&lane, index)| this.code.insert(vector, index, lane))
        })
    }
}
