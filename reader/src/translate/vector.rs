//! The instructions on lanes, and the vector intrinsics that become them.

use hardie_ir::{Align, Flags, IntPredicate, Node, Opcode, Type, Value};

use super::attributes::alignment;
use super::expand::{check_arguments, wrong_arguments};
use super::float::Extreme;
use super::{Body, Call, Intrinsic, require};
use crate::Result;

/// How `llvm.vector.reduce.*` joins two lanes.
#[derive(Clone, Copy)]
pub enum Reduction {
    Apply(Opcode),
    Extreme(Extreme),
}

impl Reduction {
    pub fn named(name: &[u8]) -> Option<Self> {
        Self::all().find(|(known, _)| known.as_bytes() == name).map(|(_, reduction)| reduction)
    }

    /// Each one with its name.
    pub fn all() -> impl Iterator<Item = (&'static str, Self)> {
        use Opcode::*;
        let plain = [Add, Mul, And, Or, Xor, UMin, UMax, SMin, SMax, FAdd, FMul];
        plain.into_iter().map(|opcode| (opcode.name(), Self::Apply(opcode))).chain([
            ("fmin", Self::Apply(MinNum)),
            ("fmax", Self::Apply(MaxNum)),
            ("fminimum", Self::Extreme(Extreme::Minimum)),
            ("fmaximum", Self::Extreme(Extreme::Maximum)),
        ])
    }
}

/// An access to the lanes that a mask selects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Masked {
    Load,
    Store,
    Gather,
    Scatter,
    Expand,
    Compress,
}

/// Halving a vector that fits a register would gain nothing.
const REGISTER_BITS: u32 = 128;

impl Body<'_> {
    pub fn extract_element(&mut self, vector: Value, index: Value) -> Result<Value> {
        require(self.ty(vector).is_vector(), "`extractelement` needs a vector")?;
        let index = self.unsigned_word(index)?;
        Ok(self.push(Node::new(Opcode::ExtractElement, &[vector, index]), self.ty(vector).element()))
    }

    pub fn insert_element(&mut self, vector: Value, lane: Value, index: Value) -> Result<Value> {
        let index = self.unsigned_word(index)?;
        Ok(self.build().apply(Opcode::InsertElement, &[vector, lane, index]))
    }

    pub fn shuffle(&mut self, left: Value, right: Value, mask: Value) -> Result<Value> {
        require(self.ty(left).is_vector() && self.ty(mask).is_vector(), "`shufflevector` needs vectors")?;
        let ty = self.ty(mask).with_element(self.ty(left).element());
        Ok(self.push(Node::new(Opcode::Shuffle, &[left, right, mask]), ty))
    }

    pub(super) fn lane(&mut self, vector: Value, index: u32) -> Value {
        let index = self.function.constant(Type::I64, index.into());
        self.push(Node::new(Opcode::ExtractElement, &[vector, index]), self.ty(vector).element())
    }

    pub(super) fn insert_lane(&mut self, vector: Value, lane: Value, index: u32) -> Value {
        let index = self.function.constant(Type::I64, index.into());
        self.build().apply(Opcode::InsertElement, &[vector, lane, index])
    }

    /// The vector of these lanes of `vector`.
    fn pick(&mut self, vector: Value, lanes: impl Iterator<Item = u32>) -> Value {
        let lanes: Vec<Value> = lanes.map(|lane| self.function.constant(Type::I32, lane.into())).collect();
        let (source, mask_type) = (self.ty(vector), Type::I32.vector(lanes.len() as u32));
        let operands = [vector, self.function.poison(source), self.function.compound(mask_type, &lanes)];
        self.push(Node::new(Opcode::Shuffle, &operands), mask_type.with_element(source.element()))
    }

    /// `value` if it has type `ty`, and otherwise the scalar `value` in every lane of `ty`.
    pub(super) fn broadcast(&mut self, value: Value, ty: Type) -> Value {
        if self.ty(value) == ty {
            return value;
        }
        let empty = self.function.poison(ty);
        let first = self.insert_lane(empty, value, 0);
        self.pick(first, (0..ty.lanes()).map(|_| 0))
    }

    pub(super) fn expand_vector(&mut self, intrinsic: Intrinsic, call: &Call) -> Result<Value> {
        let is_vector = |value| self.ty(value).is_vector();
        let ty = call.signature.result.ty;
        match (intrinsic, &*call.arguments) {
            (Intrinsic::Masked(kind), _) => self.masked(kind, call),
            (Intrinsic::Reduce(Reduction::Apply(opcode @ (Opcode::FAdd | Opcode::FMul))), arguments) => {
                let &[start, vector] = arguments else { return Err(wrong_arguments()) };
                check_arguments(is_vector(vector))?;
                Ok(self.accumulate(opcode, start, vector, call.fast_math))
            }
            (Intrinsic::Reduce(reduction), &[vector]) if is_vector(vector) => {
                check_arguments(matches!(reduction, Reduction::Apply(_)) || self.ty(vector).element().is_float())?;
                Ok(self.reduce(reduction, vector, call.fast_math))
            }
            (Intrinsic::Reverse, &[vector]) if is_vector(vector) => {
                Ok(self.pick(vector, (0..self.ty(vector).lanes()).rev()))
            }
            (Intrinsic::CountTrailingLanes, &[vector, _]) if is_vector(vector) && ty.is_int() => {
                let zero = self.function.zero(self.ty(vector));
                let set = self.build().icmp(IntPredicate::Ne, vector, zero);
                let bits = self.mask_bits(set);
                let count = self.build().apply(Opcode::Cttz, &[bits]);
                Ok(self.build().resize(count, ty, Opcode::ZExt))
            }
            _ => Err(wrong_arguments()),
        }
    }

    /// A vector of `i1` as one integer.
    fn mask_bits(&mut self, mask: Value) -> Value {
        self.push(Node::new(Opcode::Bitcast, &[mask]), Type::int(self.ty(mask).lanes()))
    }

    /// Sums or multiplies the lanes onto `start`, in order unless the flags allow otherwise.
    fn accumulate(&mut self, opcode: Opcode, start: Value, vector: Value, flags: Flags) -> Value {
        if flags.contains(Flags::REASSOCIATE) {
            let total = self.reduce(Reduction::Apply(opcode), vector, flags);
            return self.apply(opcode, &[start, total], flags);
        }
        (0..self.ty(vector).lanes()).fold(start, |total, index| {
            let lane = self.lane(vector, index);
            self.apply(opcode, &[total, lane], flags)
        })
    }

    fn reduce(&mut self, reduction: Reduction, mut vector: Value, flags: Flags) -> Value {
        if let (Reduction::Apply(opcode @ (Opcode::And | Opcode::Or)), Type::I1) =
            (reduction, self.ty(vector).element())
        {
            let bits = self.mask_bits(vector);
            let (predicate, number) =
                if opcode == Opcode::And { (IntPredicate::Eq, -1) } else { (IntPredicate::Ne, 0) };
            return self.build().icmp_int(predicate, bits, number);
        }
        let join = |body: &mut Self, left, right| match reduction {
            Reduction::Apply(opcode) if body.ty(left).element().is_float() => body.apply(opcode, &[left, right], flags),
            Reduction::Apply(opcode) => body.apply(opcode, &[left, right], Flags::empty()),
            Reduction::Extreme(kind) => body.extreme(kind, left, right),
        };
        // Only the first `live` lanes still matter.
        let mut live = self.ty(vector).lanes();
        while live.is_multiple_of(2) {
            live /= 2;
            let ty = self.ty(vector);
            let lanes = if ty.bits() > REGISTER_BITS { live } else { ty.lanes() };
            let low = if lanes == live { self.pick(vector, 0..live) } else { vector };
            let high = self.pick(vector, (0..lanes).map(|lane| live + lane % live));
            vector = join(self, low, high);
        }
        let first = self.lane(vector, 0);
        (1..live).fold(first, |total, index| {
            let lane = self.lane(vector, index);
            join(self, total, lane)
        })
    }

    /// Branches around the access to each lane.
    fn masked(&mut self, kind: Masked, call: &Call) -> Result<Value> {
        let is_load = matches!(kind, Masked::Load | Masked::Gather | Masked::Expand);
        // Before LLVM 22 the alignment was an argument, after the address.
        let (mut data, mut address, mask, align) = match (is_load, &*call.arguments) {
            (true, &[address, mask, data]) => (data, address, mask, call.signature.params[0].align),
            (false, &[data, address, mask]) => (data, address, mask, call.signature.params[1].align),
            (true, &[address, align, mask, data]) | (false, &[data, address, align, mask]) => {
                (data, address, mask, alignment(self.immediate(align)?.max(1))?)
            }
            _ => return Err(wrong_arguments()),
        };
        let (ty, is_scattered) = (self.ty(data), matches!(kind, Masked::Gather | Masked::Scatter));
        check_arguments(ty.is_vector() && self.ty(mask) == ty.with_element(Type::I1))?;
        check_arguments(self.ty(address) == if is_scattered { ty.with_element(Type::PTR) } else { Type::PTR })?;
        require(
            ty.element().bits().is_multiple_of(8),
            "a masked access to lanes that are not whole bytes is not supported",
        )?;
        let (size, is_packed) = (ty.element().bits() / 8, matches!(kind, Masked::Expand | Masked::Compress));
        let align: Align = if is_scattered { align } else { align.at_offset(size.into()) };
        for index in 0..ty.lanes() {
            let enabled = self.lane(mask, index);
            let access = |body: &mut Self| {
                let place = match kind {
                    _ if is_scattered => body.lane(address, index),
                    _ if is_packed => address,
                    _ => body.build().offset(address, (index * size).into()),
                };
                if is_load {
                    let lane = body.build().load(ty.element(), place, align);
                    return body.insert_lane(data, lane, index);
                }
                let lane = body.lane(data, index);
                body.build().store(place, lane, align)
            };
            data = self.conditionally(enabled, is_load.then_some(data), access).unwrap_or(data);
            if is_packed {
                let step = self.build().cast(Opcode::ZExt, enabled, Type::I64);
                address = self.push(Node::index(address, step, size), Type::PTR);
            }
        }
        Ok(if is_load { data } else { Value::NONE })
    }
}
