//! Values of illegal types, held as lists of parts.
//!
//! A type is split one level at a time, as its [`Class`] says, so a part may be illegal in its turn. The whole is named
//! by a placeholder: a value that has the type, but is born removed. The parts of a vector are its lanes, though its
//! placeholder may hold it in another way: see [`Holding`].

use hardie_ir::{Error, Node, Opcode, Type, Value};
use smallvec::SmallVec;

use super::Legalizer;
use super::rules::{Class, class, container};
use super::vector::Holding;

/// The most fields, lanes and limbs in one value.
const MAX_PARTS: u32 = 1 << 17;
/// How many values a function may come to have: this many, and [`MAX_FACTOR`] for each that it had.
const MAX_GROWTH: usize = 1 << 21;
const MAX_FACTOR: usize = 64;
/// A part that is only listed takes that much less memory than a value.
const PARTS_FOR_A_VALUE: usize = 16;

pub type Parts = SmallVec<[Value; 4]>;

#[derive(Default)]
pub struct Table {
    /// Where the parts of each placeholder start in `pool`, by its number among the new values.
    starts: Vec<u32>,
    pool: Vec<Value>,
}

impl Legalizer<'_> {
    /// Refuses a type with too many parts.
    pub fn check_size(&self, ty: Type) -> Result<(), Error> {
        if ty.is_scalar() || self.spend(ty, MAX_PARTS).is_some() {
            return Ok(());
        }
        Err(Error::unsupported(format_args!("a value with more than {MAX_PARTS} fields, lanes or limbs")))
    }

    /// Refuses a function that has grown out of all proportion.
    pub fn check_growth(&self) -> Result<(), Error> {
        let size = self.code.value_count().max(self.parts.pool.len() / PARTS_FOR_A_VALUE);
        if size <= MAX_GROWTH + MAX_FACTOR * self.first_new {
            return Ok(());
        }
        Err(Error::unsupported(format_args!("splitting wide values into more than {MAX_GROWTH} instructions")))
    }

    /// What is left of `budget` after one for each part of `ty`, at any level.
    fn spend(&self, ty: Type, budget: u32) -> Option<u32> {
        if self.rules.holds(ty) {
            return Some(budget);
        }
        let count = self.part_count(ty);
        (0..count).try_fold(budget.checked_sub(count)?, |left, index| self.spend(self.part_type(ty, index), left))
    }

    /// How many parts a vector or a value of an illegal type has.
    pub fn part_count(&self, ty: Type) -> u32 {
        match class(ty) {
            Class::Wide => ty.bits() / 64,
            _ if ty.is_aggregate() => self.rules.context.aggregate(ty).count(),
            _ => ty.lanes(),
        }
    }

    pub fn part_type(&self, ty: Type, index: u32) -> Type {
        match class(ty) {
            Class::Odd => container(ty.bits()),
            Class::Wide => Type::I64,
            Class::Half => Type::I16,
            _ if ty.is_aggregate() => self.rules.context.aggregate(ty).field(index),
            _ => ty.element(),
        }
    }

    /// Part `index` of `whole`. Only a vector in registers needs an instruction for it.
    pub fn part(&mut self, whole: Value, index: u32) -> Value {
        let (ty, opcode) = (self.ty(whole), self.code.opcode(whole));
        let part_type = self.part_type(ty, index);
        match opcode {
            Opcode::Removed if self.rules.holding(ty) == Holding::Lanes => self.held(whole, index),
            Opcode::Poison => self.code.poison(part_type),
            // An odd integer must have zeros above it.
            Opcode::Undef | Opcode::Zero => self.code.zero(part_type),
            Opcode::Compound => self.code.elements(whole)[index as usize],
            Opcode::Const => {
                let bits = self.code.stored(whole).bits();
                self.code.constant(part_type, bits)
            }
            Opcode::WideConst => {
                let words = &self.code.wide_words(whole)[index as usize..][..part_type.bits() as usize / 64];
                let words = SmallVec::<[u64; 4]>::from_slice(words);
                self.code.wide_constant(part_type, &words)
            }
            _ => self.extract_lane(whole, index),
        }
    }

    /// Value `index` of those that a placeholder holds.
    pub fn held(&self, whole: Value, index: u32) -> Value {
        let start = self.parts.starts[whole.0 as usize - self.first_new];
        self.parts.pool[(start + index) as usize]
    }

    pub fn parts(&mut self, whole: Value) -> Parts {
        (0..self.part_count(self.ty(whole))).map(|index| self.part(whole, index)).collect()
    }

    /// The value of type `ty` with these parts.
    pub fn join(&mut self, ty: Type, parts: &[Value]) -> Value {
        debug_assert_eq!(parts.len(), self.part_count(ty) as usize);
        if self.rules.holding(ty) == Holding::Lanes { self.hold(ty, parts) } else { self.build_vector(ty, parts) }
    }

    /// A new placeholder.
    pub fn hold(&mut self, ty: Type, parts: &[Value]) -> Value {
        let whole = self.code.create(Node::new(Opcode::Removed, &[]), ty);
        self.parts.starts.resize(whole.0 as usize - self.first_new + 1, self.parts.pool.len() as u32);
        self.parts.pool.extend_from_slice(parts);
        whole
    }

    /// The value of type `ty` whose parts `make` gives from their positions and types.
    pub fn join_with(&mut self, ty: Type, mut make: impl FnMut(&mut Self, u32, Type) -> Value) -> Value {
        let parts: Parts = (0..self.part_count(ty)).map(|index| make(self, index, self.part_type(ty, index))).collect();
        self.join(ty, &parts)
    }

    /// `whole` with `part` at `index`.
    pub fn with_part(&mut self, whole: Value, index: u32, part: Value) -> Value {
        let mut parts = self.parts(whole);
        parts[index as usize] = part;
        self.join(self.ty(whole), &parts)
    }

    /// Applies `node` part by part. A select's condition and the scalar operands of a vector operation serve all parts.
    pub fn map_parts(&mut self, node: Node, ty: Type) -> Value {
        self.join_with(ty, |this, index, part_type| {
            let mut own = node;
            for (position, operand) in own.operands_mut().iter_mut().enumerate() {
                let is_condition = node.opcode == Opcode::Select && position == 0;
                if this.ty(*operand).is_vector() || !(ty.is_vector() || is_condition) {
                    *operand = this.part(*operand, index);
                }
            }
            if node.opcode == Opcode::Select && !part_type.element().is_float() {
                own.flags = Default::default();
            }
            this.emit(own, part_type)
        })
    }

    /// Adds to the current block a phi of any type.
    pub fn add_phi(&mut self, ty: Type) -> Value {
        let block = self.code.block;
        match self.rules.holding(ty) {
            _ if self.rules.holds(ty) => self.code.add_phi(block, ty),
            Holding::Split => self.join_chunks(ty, |this, _, chunk| this.add_phi(chunk)),
            Holding::Mask => {
                let carrier = self.add_phi(self.usual_carrier(ty));
                self.mask_of(carrier)
            }
            _ => self.join_with(ty, |this, _, part_type| this.add_phi(part_type)),
        }
    }

    /// Sets an operand of a phi from [`Self::add_phi`]. A mask may need instructions, at the end of its predecessor.
    pub fn set_phi_operand(&mut self, phi: Value, index: usize, operand: Value) {
        let (phis, operands) = match self.rules.holding(self.ty(phi)) {
            _ if self.rules.holds(self.ty(phi)) => return self.code.set_operand(phi, index, operand),
            Holding::Split => (self.chunks(phi), self.chunks(operand)),
            Holding::Mask => {
                let carrier = self.carrier(phi);
                let phis = self.chunks(carrier);
                self.code.block = self.code.predecessors(self.code.block_of(phis[0]))[index].block;
                let operand = self.carrier_as(operand, self.ty(carrier));
                (phis, self.chunks(operand))
            }
            _ => (self.parts(phi), self.parts(operand)),
        };
        for (phi, operand) in phis.into_iter().zip(operands) {
            self.set_phi_operand(phi, index, operand);
        }
    }
}
