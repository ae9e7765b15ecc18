//! Moves between lanes. Every other operation on vectors is done lane by lane in `parts`.

use hardie_ir::{IntPredicate, Node, Opcode, Type, Value};

use super::Legalizer;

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
            (_, Some(lane)) => self.with_part(vector, lane as u32, second),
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

    /// A lane of a legal vector. It looks through the instructions of [`Self::build_vector`].
    pub fn extract_lane(&mut self, vector: Value, index: u32) -> Value {
        let ty = self.ty(vector);
        let mut source = vector;
        for _ in 0..ty.lanes() {
            if self.code.opcode(source) != Opcode::InsertElement {
                break;
            } else if self.code.as_bits(self.code.operand(source, 2)) == Some(index.into()) {
                return self.code.operand(source, 1);
            }
            source = self.code.operand(source, 0);
        }
        let position = self.code.constant(Type::I64, index.into());
        self.code.push(Node::new(Opcode::ExtractElement, &[vector, position]), ty.element())
    }

    /// The legal vector of these lanes.
    pub fn build_vector(&mut self, ty: Type, lanes: &[Value]) -> Value {
        if lanes.iter().all(|&lane| self.code.as_bits(lane).is_some()) {
            return self.code.compound(ty, lanes);
        }
        lanes.iter().zip(0..).fold(self.code.poison(ty), |vector, (&lane, index)| {
            let position = self.code.constant(Type::I64, index);
            self.code.push(Node::new(Opcode::InsertElement, &[vector, lane, position]), ty)
        })
    }
}
