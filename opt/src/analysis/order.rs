//! Values that depend only on how two numbers compare, as the result of `<=>` or `Ord::cmp` does.

use hardie_ir::{Function, IntPredicate, Opcode, Value};

use crate::fold;

/// How many levels of operands are followed.
const MAX_DEPTH: u32 = 4;

/// A function of how `left` compares with `right`.
#[derive(Clone, Copy)]
pub struct Order {
    pub left: Value,
    pub right: Value,
    is_signed: Option<bool>,
    /// Its results for less, equal and greater.
    pub results: [u64; 3],
}

impl Order {
    /// `value` as such a function, if it is more than one compare.
    pub fn of(function: &Function, value: Value) -> Option<Order> {
        let mut order = Order { left: Value::NONE, right: Value::NONE, is_signed: None, results: [0; 3] };
        order.results = order.combine(function, value, MAX_DEPTH)?;
        (order.left != Value::NONE).then_some(order)
    }

    /// The predicate that accepts these of less, equal and greater, unless that is all or none.
    pub fn predicate(&self, accepted: [bool; 3]) -> Option<IntPredicate> {
        use IntPredicate::*;
        let signed = match accepted {
            [false, true, false] => Eq,
            [true, false, true] => Ne,
            [true, false, false] => Slt,
            [true, true, false] => Sle,
            [false, false, true] => Sgt,
            [false, true, true] => Sge,
            _ => return None,
        };
        Some(if self.is_signed == Some(true) { signed } else { signed.unsigned() })
    }

    fn evaluate(&mut self, function: &Function, value: Value, depth: u32) -> Option<[u64; 3]> {
        if let Some(number) = function.as_bits(value) {
            return Some([number; 3]);
        }
        let before = *self;
        self.combine(function, value, depth).or_else(|| {
            *self = before;
            self.compare(function, value)
        })
    }

    fn combine(&mut self, function: &Function, value: Value, depth: u32) -> Option<[u64; 3]> {
        use Opcode::*;
        let is_followed =
            matches!(function.opcode(value), Select | ICmp | ZExt | SExt | Trunc | Add | Sub | And | Or | Xor);
        if !is_followed || depth == 0 {
            return None;
        }
        let mut operands = [(Value::NONE, [0; 3]); 3];
        for (entry, operand) in operands.iter_mut().zip(function.operands(value)) {
            *entry = (operand, self.evaluate(function, operand, depth - 1)?);
        }
        let result = |outcome: usize| {
            let number = |operand| operands.iter().find(|entry| entry.0 == operand).map(|entry| entry.1[outcome]);
            fold::evaluate(function, value, number)
        };
        Some([result(0)?, result(1)?, result(2)?])
    }

    fn compare(&mut self, function: &Function, value: Value) -> Option<[u64; 3]> {
        if function.opcode(value) != Opcode::ICmp || function.ty(value).is_vector() {
            return None;
        }
        let pair = (function.operand(value, 0), function.operand(value, 1));
        let mut predicate = function.stored(value).int_predicate();
        if self.left == Value::NONE {
            (self.left, self.right) = pair;
        } else if pair == (self.right, self.left) {
            predicate = predicate.swapped();
        } else if pair != (self.left, self.right) {
            return None;
        }
        let agrees =
            predicate.is_equality() || *self.is_signed.get_or_insert(predicate.is_signed()) == predicate.is_signed();
        agrees.then(|| [0, 1, 2].map(|left| fold::compare(predicate, left, 1, 8).into()))
    }
}
