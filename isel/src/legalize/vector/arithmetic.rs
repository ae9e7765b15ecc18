//! Arithmetic that no instruction does on a whole register, by other operations on it.

use hardie_ir::IntPredicate::{Sgt, Slt, Ugt, Ult};
use hardie_ir::Opcode::*;
use hardie_ir::{Node, Opcode, Type, Value, x86};

use super::super::Legalizer;
use super::as_integers;
use crate::splat;

impl Legalizer<'_> {
    pub(super) fn expand_lanes(&mut self, node: Node, ty: Type) -> Option<Value> {
        let (opcode, bits) = (node.opcode, ty.element().bits());
        Some(match (opcode, node.operands()) {
            (Offset | Index | PtrMask, _) => self.address_lanes(node, ty),
            (FMulAdd | MinNum | MaxNum, _) => self.lower_float(node, ty),
            (UMin | UMax, &[left, right]) if bits == 16 => {
                let excess = self.apply(USubSat, &[left, right]);
                if opcode == UMin { self.apply(Sub, &[left, excess]) } else { self.apply(Add, &[excess, right]) }
            }
            (Abs, &[value]) if bits <= 16 => {
                let negated = self.subtract_from(0, value);
                self.apply(if bits == 8 { UMin } else { SMax }, &[negated, value])
            }
            (UMin | UMax | SMin | SMax, &[left, right]) => {
                let predicate =
                    [(UMin, Ult), (UMax, Ugt), (SMin, Slt), (SMax, Sgt)].into_iter().find(|p| p.0 == opcode)?;
                let keeps_left = self.icmp(predicate.1, left, right);
                self.select(keeps_left, left, right)
            }
            (Abs, &[value]) => {
                let sign = self.sign_mask(value);
                let flipped = self.apply(Xor, &[value, sign]);
                self.apply(Sub, &[flipped, sign])
            }
            (UAddSat | SAddSat | USubSat | SSubSat | Fshl | Fshr, _) => self.lower_integer(node, ty),
            (UMulHigh, &[left, right]) if bits == 32 && ty.lanes().is_multiple_of(2) => {
                self.multiply_high_in_pairs([left, right], ty)
            }
            (UMulHigh | SMulHigh, _) if bits < 64 => self.multiply_high(node, ty),
            (Shl | LShr | AShr, &[value, count]) => self.shift_lanes(opcode, value, count)?,
            (Ctpop, &[value]) => self.count_lane_ones(value),
            (Ctlz, &[value]) => {
                let distances = (0..bits.ilog2()).map(|step| 1 << step);
                let smeared = distances.fold(value, |value, distance: u32| {
                    let lower = self.apply_int(LShr, value, distance);
                    self.apply(Or, &[value, lower])
                });
                let leading = self.apply_int(Xor, smeared, -1);
                self.count_lane_ones(leading)
            }
            (Cttz, &[value]) => {
                let sides = [self.apply_int(Add, value, -1), self.apply_int(Xor, value, -1)];
                let trailing = self.apply(And, &sides);
                self.count_lane_ones(trailing)
            }
            (Bswap, &[value]) => {
                let bytes = self.cast(Bitcast, value, Type::I8.vector(ty.bits() / 8));
                let choices: Vec<_> = (0..ty.bits() / 8).map(|byte| Some(byte ^ (bits / 8 - 1))).collect();
                let swapped = self.pick([bytes; 2], &choices);
                self.cast(Bitcast, swapped, ty)
            }
            (BitReverse, &[value]) => self.reverse_bits(value),
            _ => return None,
        })
    }

    fn address_lanes(&mut self, node: Node, ty: Type) -> Value {
        let base = self.cast(PtrToInt, node.operands()[0], as_integers(ty));
        let numbers = match (node.opcode, node.operands()) {
            (Index, &[_, index]) => {
                let distance = match node.immediate() {
                    scale if scale.is_power_of_two() => self.apply_int(Shl, index, scale.ilog2()),
                    scale => self.apply_int(Mul, index, scale),
                };
                self.apply(Add, &[base, distance])
            }
            (PtrMask, &[_, mask]) => self.apply(And, &[base, mask]),
            _ => self.apply_int(Add, base, node.displacement()),
        };
        self.cast(IntToPtr, numbers, ty)
    }

    fn multiply_high(&mut self, node: Node, ty: Type) -> Value {
        let (bits, extension) = (ty.element().bits(), if node.opcode == SMulHigh { SExt } else { ZExt });
        let factors =
            [0, 1].map(|side| self.cast(extension, node.operands()[side], ty.with_element(Type::int(2 * bits))));
        let product = self.apply(Mul, &factors);
        let high = self.apply_int(LShr, product, bits);
        self.cast(Trunc, high, ty)
    }

    /// One instruction multiplies the even lanes, and another the odd ones.
    fn multiply_high_in_pairs(&mut self, factors: [Value; 2], ty: Type) -> Value {
        let pairs = Type::I64.vector(ty.lanes() / 2);
        let [even, odd] = [(And, 0xffff_ffff_i64), (LShr, 32)].map(|(opcode, operand)| {
            let halves = factors.map(|factor| match splat::constant(&self.code, factor) {
                Some(known) => self.code.int(pairs, known as i64),
                None => {
                    // One lane's poison must not reach its neighbour.
                    let frozen = self.apply(Freeze, &[factor]);
                    let both = self.cast(Bitcast, frozen, pairs);
                    self.apply_int(opcode, both, operand)
                }
            });
            let products = self.apply(Mul, &halves);
            self.cast(Bitcast, products, ty)
        });
        let highs = (0..ty.lanes()).map(|lane| Some(lane % 2 * ty.lanes() + (lane | 1)));
        self.pick([even, odd], &highs.collect::<Vec<_>>())
    }

    fn shift_lanes(&mut self, opcode: Opcode, value: Value, count: Value) -> Option<Value> {
        let (ty, shared) = (self.ty(value), splat::scalar(&self.code, count));
        let (bits, has_avx2) = (ty.element().bits(), self.rules.features.includes(x86::AVX2));
        if opcode == Shl && bits < 64 && self.code.opcode(count) == Compound {
            let counts = self.parts(count);
            let factor = |lane| {
                let count = self.code.as_bits(lane).unwrap_or(0);
                self.code.constant(ty.element(), 1 << (count % 64))
            };
            let factors: Vec<Value> = counts.into_iter().map(factor).collect();
            let factors = self.code.compound(ty, &factors);
            return Some(self.apply(Mul, &[value, factors]));
        } else if !has_avx2 && shared.is_none() {
            return None;
        } else if bits == 64 {
            // Flipping the shifted sign bit and subtracting it extends it.
            let sign = self.int_like(value, i64::MIN);
            let [shifted, sign] = [value, sign].map(|side| self.apply(LShr, &[side, count]));
            let flipped = self.apply(Xor, &[shifted, sign]);
            return Some(self.apply(Sub, &[flipped, sign]));
        }
        let wide = ty.with_element(if shared.is_some() { Type::I16 } else { Type::I32 });
        let count = match shared {
            Some(count) => {
                let count = self.cast(ZExt, count, wide.element());
                self.broadcast(count, ty.lanes())
            }
            None => self.cast(ZExt, count, wide),
        };
        let value = self.cast(if opcode == AShr { SExt } else { ZExt }, value, wide);
        let shifted = self.apply(opcode, &[value, count]);
        Some(self.cast(Trunc, shifted, ty))
    }

    fn count_lane_ones(&mut self, value: Value) -> Value {
        let (bits, bytes) = (self.ty(value).element().bits(), self.count_byte_ones(value));
        let sums = (3..bits.ilog2()).fold(bytes, |sums, step| {
            let lower = self.apply_int(Shl, sums, 1 << step);
            self.apply(Add, &[sums, lower])
        });
        if bits == 8 { sums } else { self.apply_int(LShr, sums, bits - 8) }
    }
}
