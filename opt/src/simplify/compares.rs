//! Compares that can be decided, and pairs of them that can be one.

use hardie_ir::{Flags, IntPredicate, Linkage, Node, Opcode, Type, UnnamedAddress, Value};

use super::Simplifier;
use crate::analysis::alias::{Object, Place};
use crate::analysis::order::Order;
use crate::analysis::region::{Region, implication};
use crate::analysis::values::is_non_null_given;
use crate::fold;

impl Simplifier<'_> {
    pub(super) fn simplify_compare(&mut self, value: Value, node: Node, ty: Type) -> Option<Value> {
        let (predicate, &[left, right]) = (node.int_predicate(), node.operands()) else { return None };
        if ty.is_vector() {
            return None;
        }
        if let Some(holds) = self.decide(predicate, left, right) {
            return Some(self.truth(holds));
        }
        let simpler = match self.opcode(left) {
            Opcode::Phi => self.fold_into_phi(node, ty),
            Opcode::Select => self.compare_arms(predicate, left, right).or_else(|| self.as_one_compare(value)),
            Opcode::Sub | Opcode::Add | Opcode::ICmp => self.as_one_compare(value),
            Opcode::Offset | Opcode::Index => self.compare_offsets(predicate, left, right),
            _ if self.opcode(right) == Opcode::Index => self.compare_offsets(predicate.swapped(), right, left),
            _ => None,
        };
        if simpler.is_some() {
            return simpler;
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

    /// The one compare that a condition stands for, if it only depends on how two numbers compare.
    pub(super) fn as_one_compare(&mut self, condition: Value) -> Option<Value> {
        let order = Order::of(self, condition)?;
        Some(match order.predicate(order.results.map(|result| result != 0)) {
            Some(predicate) => self.build(Node::icmp(predicate, order.left, order.right), Type::I1),
            None => self.truth(order.results[0] != 0),
        })
    }

    /// The end of a slice is its start only if it is empty.
    fn compare_offsets(&mut self, predicate: IntPredicate, end: Value, start: Value) -> Option<Value> {
        let node = self.function.node(end);
        let is_end = node.opcode == Opcode::Index && node.operands()[0] == start && node.immediate() != 0;
        if !is_end || !predicate.is_equality() || !node.flags.intersects(Flags::INBOUNDS | Flags::NSW | Flags::NUW) {
            return None;
        }
        let zero = self.function.zero(Type::I64);
        Some(self.build(Node::icmp(predicate, node.operands()[1], zero), Type::I1))
    }

    /// An overflow test whose operands' ranges decide it.
    pub(super) fn decide_overflow(&mut self, value: Value) -> Option<Value> {
        self.range(value).only().map(|holds| self.truth(holds != 0))
    }

    /// A division of small numbers is done narrow, which is faster.
    pub(super) fn simplify_division(&mut self, node: Node, ty: Type) -> Option<Value> {
        let &[left, right] = node.operands() else { return None };
        if self.decide(IntPredicate::Ult, left, right) == Some(true) {
            return Some(if node.opcode == Opcode::URem { left } else { self.function.zero(ty) });
        }
        let is_small = |operand| self.range(operand).bounds().1 <= u32::MAX.into();
        if ty != Type::I64 || self.opcode(right).is_constant() || !is_small(left) || !is_small(right) {
            return None;
        }
        let operands = [left, right].map(|operand| self.apply(Opcode::Trunc, &[operand], Type::I32));
        let narrow = self.apply(node.opcode, &operands, Type::I32);
        Some(self.apply(Opcode::ZExt, &[narrow], ty))
    }

    pub(super) fn decide(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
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
        if ty.bits() > 64 {
            return None;
        }
        let by_order = || self.as_bits(right).is_none().then(|| self.decide_order(predicate, left, right)).flatten();
        self.range(left).decides(predicate, self.range(right)).or_else(by_order)
    }

    fn decide_pointers(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        if self.is_zero(right) {
            let is_tested = |pointer| self.implied(IntPredicate::Ne, pointer, right).filter(|&holds| holds);
            return is_non_null_given(self, self.unit, left, &is_tested)
                .then(|| implication(IntPredicate::Ne, predicate))?;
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
}
