//! Compares that can be decided, and pairs of them that can be one.

use hardie_ir::{IntPredicate, Linkage, Node, Opcode, Type, UnnamedAddress, Value};

use super::Simplifier;
use crate::analysis::alias::{Object, Place};
use crate::analysis::region::{Region, implication};
use crate::analysis::values::{is_never_poison, is_non_null};
use crate::fold;

impl Simplifier<'_> {
    pub(super) fn simplify_compare(&mut self, node: Node, ty: Type) -> Option<Value> {
        let (predicate, &[left, right]) = (node.int_predicate(), node.operands()) else { return None };
        if ty.is_vector() {
            return None;
        }
        if let Some(holds) = self.decide(predicate, left, right) {
            return Some(self.truth(holds));
        }
        // A cast between a pointer and an integer changes no bits.
        let uncast = |this: &mut Self, value: Value, cast: Opcode, ty: Type| match this.as_bits(value) {
            Some(bits) => Some(this.function.constant(ty, bits)),
            None => (this.opcode(value) == cast).then(|| this.operand(value, 0)),
        };
        let cast = Some(self.opcode(left)).filter(|cast| matches!(cast, Opcode::PtrToInt | Opcode::IntToPtr))?;
        let left = self.operand(left, 0);
        let right = uncast(self, right, cast, self.ty(left))?;
        Some(self.build(Node::icmp(predicate, left, right), ty))
    }

    fn decide(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        let ty = self.ty(left);
        if left == right {
            return implication(IntPredicate::Eq, predicate);
        }
        if let Some(holds) = self.implied(predicate, left, right) {
            return Some(holds);
        }
        if ty == Type::PTR {
            return self.decide_pointers(predicate, left, right);
        }
        let (first, second) = (self.known_bits(left), self.known_bits(right));
        if predicate.is_equality() && (first.ones & second.zeros) | (first.zeros & second.ones) != 0 {
            return Some(predicate == IntPredicate::Ne);
        }
        let is_sign_test =
            matches!((predicate, self.as_signed(right)), (IntPredicate::Slt, Some(0)) | (IntPredicate::Sgt, Some(-1)));
        if is_sign_test && self.is_non_negative(left) {
            return Some(predicate == IntPredicate::Sgt);
        }
        (ty.bits() <= 64).then(|| self.range(left).decides(predicate, self.range(right))).flatten()
    }

    fn decide_pointers(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        if self.is_zero(right) {
            return is_non_null(self, self.unit, left).then(|| implication(IntPredicate::Ne, predicate)).flatten();
        }
        let (first, second) = (Place::new(self, left, 0), Place::new(self, right, 0));
        let inside = |place: &Place| {
            let (offset, size) = (u64::try_from(place.constant_offset()?).ok()?, self.distinct_size(place.object)?);
            (offset <= size).then_some(offset < size)
        };
        match second.distance_to(&first) {
            Some(distance) if predicate.is_equality() => Some(fold::compare(predicate, distance as u64, 0, 64)),
            Some(distance) if !predicate.is_signed() && inside(&first).and(inside(&second)).is_some() => {
                let least = distance.min(0);
                Some(fold::compare(predicate, (distance - least) as u64, -least as u64, 64))
            }
            None if inside(&first)? && inside(&second)? && predicate.is_equality() => {
                Some(predicate == IntPredicate::Ne)
            }
            _ => None,
        }
    }

    /// The size of an object that shares its addresses with no other.
    fn distinct_size(&self, object: Object) -> Option<u64> {
        match object {
            Object::Value(root) => (self.opcode(root) == Opcode::Slot).then(|| self.stored(root).bits()),
            Object::Global(global) => {
                let data = &self.unit.module.globals[global];
                let may_merge = data.unnamed_address == UnnamedAddress::Everywhere
                    || matches!(data.linkage, Linkage::ExternWeak | Linkage::Weak | Linkage::LinkOnce);
                let size = data.variable().map(|variable| variable.size).or(data.function().map(|_| 1));
                size.filter(|_| !may_merge)
            }
        }
    }

    /// Whether a node of type `i1` is a conjunction or a disjunction, and its two parts.
    pub(super) fn as_logic(&self, node: Node) -> Option<(bool, [Value; 2])> {
        if !matches!(node.opcode, Opcode::And | Opcode::Or | Opcode::Select) {
            return None;
        }
        match *node.operands() {
            [left, right] => Some((node.opcode == Opcode::And, [left, right])),
            [left, right, otherwise] if self.as_bits(otherwise) == Some(0) => Some((true, [left, right])),
            [left, then, right] if self.as_bits(then) == Some(1) => Some((false, [left, right])),
            _ => None,
        }
    }

    /// `x > 47 && x < 58` becomes `x - 48 <u 10`. Both parts are poison together, so a select qualifies too.
    pub(super) fn merge_tests(&mut self, node: Node) -> Option<Value> {
        let (is_and, [first, second]) = self.as_logic(node)?;
        let ((subject, first), (other, second)) = Region::of_test(self, first).zip(Region::of_test(self, second))?;
        if subject != other || !self.ty(subject).is_int() {
            return None;
        }
        let merged = match is_and {
            true => first.intersection(second)?,
            false => first.complement().intersection(second.complement())?.complement(),
        };
        Some(merged.test(subject, self, Self::build))
    }

    /// A select may ignore an undefined arm, unless that would let poison in.
    pub(super) fn simplify_select(&mut self, node: Node) -> Option<Value> {
        let &[condition, first, second] = node.operands() else { return None };
        if matches!(self.opcode(condition), Opcode::Undef | Opcode::Poison) {
            return Some(second);
        }
        let absorbs = |&(own, other): &(Value, Value)| match self.opcode(other) {
            Opcode::Undef => is_never_poison(self, self.unit, own),
            opcode => opcode == Opcode::Poison,
        };
        [(first, second), (second, first)].into_iter().find(absorbs).map(|(own, _)| own)
    }
}
