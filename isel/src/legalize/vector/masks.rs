//! Vectors of `i1`. Each is held in a carrier: a vector of integers with all bits set or none, as a compare leaves them.
//!
//! In the output, a `<N x i1>` stands for its carrier's register, right beside its one user. A compare makes it, and
//! `sext` gives the carrier. `trunc nsw` of a carrier makes it too, for a `select` or for a `bitcast` to an integer;
//! the latter may take it through a shuffle that pads it with zeros.

use hardie_ir::Opcode::*;
use hardie_ir::{Flags, FloatPredicate, IntPredicate, Intrinsic, Node, Type, Value, x86};

use super::super::Legalizer;
use super::super::bits::Stream;
use super::as_integers;
use crate::splat;

impl Legalizer<'_> {
    /// The carrier for a mask that comes from no compare.
    pub fn usual_carrier(&self, mask: Type) -> Type {
        mask.with_element(Type::int((self.rules.vector_bits() / mask.lanes().next_power_of_two()).clamp(8, 64)))
    }

    pub fn mask_of(&mut self, carrier: Value) -> Value {
        self.hold(self.ty(carrier).with_element(Type::I1), &[carrier])
    }

    pub fn carrier(&mut self, mask: Value) -> Value {
        match self.code.opcode(mask).is_constant() {
            true => self.carrier_as(mask, self.usual_carrier(self.ty(mask))),
            false => self.held(mask, 0),
        }
    }

    /// The carrier of `mask`, with the type `ty`.
    pub fn carrier_as(&mut self, mask: Value, ty: Type) -> Value {
        if self.code.opcode(mask).is_constant() {
            let lanes = self.parts(mask).into_iter().map(|lane| self.code.as_bits(lane) == Some(1)).collect::<Vec<_>>();
            let lanes: Vec<Value> = lanes.into_iter().map(|set| self.code.int(ty.element(), -i64::from(set))).collect();
            return self.code.compound(ty, &lanes);
        }
        let carrier = self.held(mask, 0);
        match self.ty(carrier).bits() > ty.bits() {
            true => self.emit(Node::new(Trunc, &[carrier]).with_flags(Flags::NSW), ty),
            false => self.cast(SExt, carrier, ty),
        }
    }

    /// The carriers of `masks`, all as narrow as the narrowest.
    fn common_carriers<const N: usize>(&mut self, masks: [Value; N]) -> [Value; N] {
        let computed = masks.iter().filter(|&&mask| !self.code.opcode(mask).is_constant());
        let narrowest = computed.map(|&mask| self.ty(self.held(mask, 0))).min_by_key(|ty| ty.bits());
        let ty = narrowest.unwrap_or_else(|| self.usual_carrier(self.ty(masks[0])));
        masks.map(|mask| self.carrier_as(mask, ty))
    }

    /// An operation, other than a compare, that takes or gives a mask.
    pub(super) fn lower_mask(&mut self, mut node: Node, ty: Type) -> Option<Value> {
        let operands = node.operands();
        let carrier = match (node.opcode, operands) {
            (Select, &[condition, if_true, if_false]) if ty.element() != Type::I1 => {
                let carrier = self.carrier_as(condition, as_integers(ty));
                return Some(self.blend(carrier, if_true, if_false));
            }
            (Select, &[condition, if_true, if_false]) if self.ty(condition) == Type::I1 => {
                let [if_true, if_false] = self.common_carriers([if_true, if_false]);
                self.select(condition, if_true, if_false)
            }
            (Select, &[condition, if_true, if_false]) => {
                let [condition, if_true, if_false] = self.common_carriers([condition, if_true, if_false]);
                self.blend(condition, if_true, if_false)
            }
            (SExt, &[mask]) => return Some(self.carrier_as(mask, ty)),
            (ZExt, &[mask]) => {
                let carrier = self.carrier_as(mask, ty);
                return Some(self.apply_int(And, carrier, 1));
            }
            (SiToFp | UiToFp, &[mask]) => {
                let numbers =
                    self.cast(if node.opcode == SiToFp { SExt } else { ZExt }, mask, ty.with_element(Type::I32));
                return Some(self.cast(SiToFp, numbers, ty));
            }
            (Trunc, &[numbers]) => {
                let low = self.apply_int(And, numbers, 1);
                return Some(self.icmp_int(IntPredicate::Eq, low, 1));
            }
            (Freeze, &[mask]) => {
                // A poison lane may hold any bits.
                let carrier = self.carrier(mask);
                let frozen = self.apply(Freeze, &[carrier]);
                return Some(self.icmp_int(IntPredicate::Slt, frozen, 0));
            }
            (Shuffle, &[first, second, _]) => {
                let carriers = self.common_carriers([first, second]);
                node.operands_mut()[..2].copy_from_slice(&carriers);
                self.shuffle_chunks(node)
            }
            (And | Mul | UMin | SMax, &[left, right]) => self.combine(And, [left, right]),
            (Or | UMax | SMin, &[left, right]) => self.combine(Or, [left, right]),
            (Xor | Add | Sub, &[left, right]) => self.combine(Xor, [left, right]),
            _ => return None,
        };
        Some(self.mask_of(carrier))
    }

    fn combine(&mut self, opcode: hardie_ir::Opcode, masks: [Value; 2]) -> Value {
        let carriers = self.common_carriers(masks);
        self.apply(opcode, &carriers)
    }

    /// The `<N x i1>` that the selector reads from the register of `carrier`.
    fn view(&mut self, carrier: Value) -> Value {
        self.code.push(Node::new(Trunc, &[carrier]).with_flags(Flags::NSW), self.ty(carrier).with_element(Type::I1))
    }

    /// What `carrier` is the complement of.
    fn complemented(&self, carrier: Value) -> Option<Value> {
        let ones = hardie_ir::mask(self.ty(carrier).element().bits());
        let is_not = self.code.opcode(carrier) == Xor
            && splat::constant(&self.code, self.code.operand(carrier, 1)) == Some(ones);
        is_not.then(|| self.code.operand(carrier, 0))
    }

    fn blend(&mut self, carrier: Value, if_true: Value, if_false: Value) -> Value {
        let (ty, node) = (self.ty(if_true), Node::new(Select, &[carrier, if_true, if_false]));
        self.in_slices(node, ty, self.chunk_lanes(ty), |this, node, ty| {
            let &[carrier, if_true, if_false] = node.operands() else { unreachable!("a select has three operands") };
            let operands = match this.complemented(carrier) {
                Some(inverse) => [this.view(inverse), if_false, if_true],
                None => [this.view(carrier), if_true, if_false],
            };
            this.code.push(Node::new(Select, &operands), ty)
        })
    }

    pub(super) fn compare_vectors(&mut self, mut node: Node, ty: Type) -> Option<Value> {
        let source = self.ty(node.operands()[0]);
        if source.element() == Type::I1 {
            return None;
        } else if source.element() == Type::PTR {
            node.operands_mut().iter_mut().for_each(|side| *side = self.cast(PtrToInt, *side, as_integers(source)));
        }
        let is_wide = node.opcode == FCmp || self.rules.features.includes(x86::AVX2);
        let step = if is_wide { self.chunk_lanes(source) } else { 128 / source.element().bits() };
        let carrier = self.in_slices(node, ty.with_element(as_integers(source).element()), step, |this, node, _| {
            let (left, right) = (node.operands()[0], node.operands()[1]);
            match node.opcode {
                ICmp => this.compare_integers(node.int_predicate(), left, right),
                _ => this.compare_floats(node.float_predicate(), left, right),
            }
        });
        Some(self.mask_of(carrier))
    }

    /// The carrier of a compare that the selector has.
    fn push_compare(&mut self, node: Node) -> Value {
        let source = self.ty(node.operands()[0]);
        let mask = self.code.push(node, source.with_element(Type::I1));
        self.code.cast(SExt, mask, as_integers(source))
    }

    fn compare_integers(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        use IntPredicate::*;
        let bits = self.ty(left).element().bits();
        match predicate {
            Eq | Sgt => self.push_compare(Node::icmp(predicate, left, right)),
            Slt | Ult | Uge => self.compare_integers(predicate.swapped(), right, left),
            Ule if self.rules.has_lane_operation(UMin, bits) => {
                let least = self.apply(UMin, &[left, right]);
                self.compare_integers(Eq, least, left)
            }
            Ugt => {
                let sign = -1i64 << (bits - 1);
                let [left, right] = [left, right].map(|side| match splat::constant(&self.code, side) {
                    Some(known) => self.int_like(side, known as i64 ^ sign),
                    // Flipping the sign is adding it.
                    None if self.code.opcode(side) == Add
                        && let Some(added) = splat::constant(&self.code, self.code.operand(side, 1)) =>
                    {
                        self.apply_int(Add, self.code.operand(side, 0), added as i64 ^ sign)
                    }
                    None => self.apply_int(Xor, side, sign),
                });
                self.compare_integers(Sgt, left, right)
            }
            Ne | Sge | Sle | Ule => {
                let inverse = self.compare_integers(predicate.inverse(), left, right);
                self.apply_int(Xor, inverse, -1)
            }
        }
    }

    fn compare_floats(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Value {
        use FloatPredicate::*;
        let (opcode, parts) = match predicate {
            Oeq | Olt | Ole | Uno | Une | Uge | Ugt | Ord => {
                return self.push_compare(Node::fcmp(predicate, left, right));
            }
            Ogt | Oge | Ule | Ult => return self.compare_floats(predicate.swapped(), right, left),
            False | True => {
                let ty = as_integers(self.ty(left));
                return self.code.int(ty, -i64::from(predicate == True));
            }
            One => (And, [Ord, Une]),
            Ueq => (Or, [Uno, Oeq]),
        };
        let carriers = parts.map(|part| self.compare_floats(part, left, right));
        self.apply(opcode, &carriers)
    }

    /// Appends one bit for each lane of `mask`.
    pub fn pour_mask(&mut self, mask: Value, stream: &mut Stream) {
        let mut carrier = self.carrier(mask);
        let ty = self.ty(carrier);
        if ty.element() == Type::I16 || !self.rules.holds(ty) {
            carrier = self.carrier_as(mask, ty.with_element(Type::I8));
        }
        let has_bytes = self.ty(carrier).element() == Type::I8;
        let step = if has_bytes && !self.rules.features.includes(x86::AVX2) { 16 } else { 32 };
        for first in (0..ty.lanes()).step_by(step as usize) {
            let piece = self.slice(carrier, first, step.min(ty.lanes() - first));
            stream.push(self.sign_bits(piece));
        }
    }

    /// The integer with a bit for each lane of a carrier in one register.
    fn sign_bits(&mut self, carrier: Value) -> Value {
        let (mut view, lanes) = (self.view(carrier), self.ty(carrier).lanes());
        let padded = lanes.next_power_of_two().max(8);
        if padded == lanes {
            return self.code.cast(Bitcast, view, Type::int(lanes));
        }
        let zeros = self.ty(view);
        let zeros = self.code.zero(zeros);
        view = self.code.shuffle([view, zeros], (0..padded).map(|lane| Some(lane.min(lanes))));
        let bits = self.code.cast(Bitcast, view, Type::int(padded));
        let bits = self.cast(ZExt, bits, Type::I32);
        self.narrow_exactly(bits, Type::int(lanes))
    }

    /// The number of ones in `bits`, if those are the lanes of a mask of 16 or 32 bytes. Without `popcnt`, summing the
    /// lanes takes half as many instructions as counting in a word.
    pub fn count_set_lanes(&mut self, bits: Value) -> Option<Value> {
        let source = |value, opcode| (self.code.opcode(value) == opcode).then(|| self.code.operand(value, 0));
        let view = source(source(bits, ZExt).unwrap_or(bits), Bitcast)?;
        let carrier = source(view, Trunc).filter(|_| self.ty(view).element() == Type::I1)?;
        if ![16, 32].map(|lanes| Type::I8.vector(lanes)).contains(&self.ty(carrier)) {
            return None;
        }
        let mut ones = self.apply_int(And, carrier, 1);
        if self.ty(ones).lanes() == 32 {
            let halves = [0, 16].map(|first| self.slice(ones, first, 16));
            ones = self.apply(Add, &halves);
        }
        let operands = [ones, self.int_like(ones, 0)];
        let node = Intrinsic::named(b"sse2.psad.bw").expect("it is in the table").node(&mut self.code, &operands);
        let sums = self.code.push(node, Type::I64.vector(2));
        let swapped = self.pick([sums; 2], &[Some(1), Some(0)]);
        let totals = self.apply(Add, &[sums, swapped]);
        let total = self.extract_lane(totals, 0);
        Some(self.cast(Trunc, total, self.ty(bits)))
    }

    /// Takes one bit for each lane of a mask of type `ty`: each lane gets the byte with its bit, and tests that.
    pub fn draw_mask(&mut self, ty: Type, stream: &mut Stream) -> Value {
        let bytes = self.join_chunks(ty.with_element(Type::I8), |this, _, chunk| {
            let bits = this.draw(Type::int(chunk.lanes()), stream);
            let bits = this.cast(ZExt, bits, Type::I32);
            let bytes = this.cast(Bitcast, bits, Type::I8.vector(4));
            this.pick([bytes; 2], &(0..chunk.lanes()).map(|lane| Some(lane / 8)).collect::<Vec<_>>())
        });
        let bits: Vec<Value> = (0..ty.lanes()).map(|lane| self.code.constant(Type::I8, 1 << (lane % 8))).collect();
        let bits = self.code.compound(ty.with_element(Type::I8), &bits);
        let own = self.apply(And, &[bytes, bits]);
        self.icmp(IntPredicate::Eq, own, bits)
    }
}
