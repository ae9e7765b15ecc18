//! Making and reading shuffles.

use smallvec::SmallVec;

use crate::{Builder, Function, Node, Opcode, Type, Value};

/// A shuffle between records of several fields and one vector for each field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Weave {
    /// Takes one field of each record.
    Field { fields: u32, index: u32 },
    /// Makes records from vectors that stand one after another.
    Records { fields: u32 },
}

impl Weave {
    /// The longest record that is recognized.
    pub const MAX_FIELDS: u32 = 8;

    /// The pattern of `choices`, if they have one.
    pub fn of(choices: &[Option<u32>]) -> Option<Weave> {
        let follows = |model: &dyn Fn(u32) -> u32| choices.iter().zip(0..).all(|(&own, lane)| own == Some(model(lane)));
        let (count, &[Some(first), Some(second), ..]) = (choices.len() as u32, choices) else { return None };
        let step = second.checked_sub(first).filter(|&step| step >= 2)?;
        let is_field = step <= Self::MAX_FIELDS && first < step && follows(&|lane| first + lane * step);
        let fields = count / step;
        if is_field && count.is_power_of_two() {
            return Some(Weave::Field { fields: step, index: first });
        }
        let has_records = step.is_power_of_two() && fields * step == count && (2..=Self::MAX_FIELDS).contains(&fields);
        (has_records && follows(&|lane| lane % fields * step + lane / fields)).then_some(Weave::Records { fields })
    }
}

impl Function {
    /// For each lane of a `Shuffle`, the lane of its two operands that it takes, unless it is poison.
    pub fn choices(&self, shuffle: Value) -> impl Iterator<Item = Option<u32>> {
        let mask = self.operand(shuffle, 2);
        (0..self.ty(mask).lanes() as usize).map(move |lane| match self.elements(mask).get(lane) {
            Some(&choice) => self.as_bits(choice).map(|choice| choice as u32),
            None => self.is_zero(mask).then_some(0),
        })
    }
}

impl Builder<'_> {
    /// Adds a shuffle of two vectors of one type. `None` chooses poison.
    pub fn shuffle(&mut self, sources: [Value; 2], choices: impl IntoIterator<Item = Option<u32>>) -> Value {
        let choice = |choice: Option<u32>| match choice {
            Some(lane) => self.constant(Type::I32, lane.into()),
            None => self.poison(Type::I32),
        };
        let choices: SmallVec<[Value; 16]> = choices.into_iter().map(choice).collect();
        let mask = self.compound(Type::I32.vector(choices.len() as u32), &choices);
        let ty = self.ty(mask).with_element(self.ty(sources[0]).element());
        self.push(Node::new(Opcode::Shuffle, &[sources[0], sources[1], mask]), ty)
    }

    /// These lanes of `vector`. Those past its end are poison.
    pub fn pick(&mut self, vector: Value, lanes: impl Iterator<Item = u32> + Clone) -> Value {
        let ty = self.ty(vector);
        if lanes.clone().eq(0..ty.lanes()) {
            return vector;
        }
        if self.opcode(vector) == Opcode::Zero {
            return self.zero(ty.element().vector(lanes.count() as u32));
        }
        let known: Option<SmallVec<[Value; 16]>> =
            lanes.clone().map(|lane| self.elements(vector).get(lane as usize).copied()).collect();
        if let Some(known) = known {
            return self.compound(ty.element().vector(known.len() as u32), &known);
        }
        let poison = self.poison(ty);
        self.shuffle([vector, poison], lanes.map(|lane| (lane < ty.lanes()).then_some(lane)))
    }

    /// The lanes of `pieces` in a row. None is longer than the one before it.
    pub fn concatenate(&mut self, pieces: &[Value]) -> Value {
        if let &[only] = pieces {
            return only;
        }
        let (low, high) = pieces.split_at(pieces.len().next_power_of_two() / 2);
        let [low, high] = [self.concatenate(low), self.concatenate(high)];
        let (first, second) = (self.ty(low).lanes(), self.ty(high).lanes());
        let high = self.pick(high, 0..first);
        self.shuffle([low, high], (0..first + second).map(Some))
    }

    /// Lane `index` of `vector`.
    pub fn extract(&mut self, vector: Value, index: u32) -> Value {
        let position = self.constant(Type::I64, index.into());
        self.push(Node::new(Opcode::ExtractElement, &[vector, position]), self.ty(vector).element())
    }

    /// `vector` with `lane` at `index`.
    pub fn insert(&mut self, vector: Value, index: u32, lane: Value) -> Value {
        let position = self.constant(Type::I64, index.into());
        self.apply(Opcode::InsertElement, &[vector, lane, position])
    }

    /// `scalar` in each of `lanes` lanes.
    pub fn broadcast(&mut self, scalar: Value, lanes: u32) -> Value {
        let ty = self.ty(scalar).vector(lanes);
        if self.opcode(scalar) == Opcode::Const {
            return self.splat(ty, scalar);
        }
        let poison = self.poison(ty);
        let first = self.insert(poison, 0, scalar);
        self.pick(first, (0..lanes).map(|_| 0))
    }
}
