//! What the back end has special instructions or special control flow for.

use hardie_ir::IntPredicate::{self, *};
use hardie_ir::Opcode::*;
use hardie_ir::{Attributes, Case, Node, Signature, Type, Value};

use crate::body::Body;

const INTS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];
const ORDERS: [IntPredicate; 8] = [Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge];

impl Body<'_> {
    pub fn machine_idiom(&self) {
        let ty = self.pick(&INTS);
        let result = match self.below(9) {
            8 => {
                let quotient = self.apply(UDiv, &[self.value(ty), self.apply_int(Or, self.value(ty), 1)]);
                self.select(self.condition(), quotient, self.operand(ty))
            }
            0 | 1 => self.bit_idiom(ty),
            2 => self.apply(self.pick(&[Add, Sub]), &[self.value(ty), self.cast(ZExt, self.condition(), ty)]),
            3 => self.icmp_int(self.pick(IntPredicate::ALL), self.three_way(ty), self.between(0, 3) as i64 - 1),
            4 => return self.switch_over(self.three_way(ty), &[-1, 0, 1]),
            5 => self.select(self.ordered_words(), self.operand(ty), self.operand(ty)),
            6 => self.apply_int(Mul, self.value(ty), self.pick(&[6, 7, 10, 15, 17, 24, 31, 33, 45, 81])),
            _ => {
                let scattered: Vec<i64> =
                    (0..self.pick(&[12, 200])).map(|index| index * 3 + self.below(3) as i64).collect();
                let subject = self.apply_int(URem, self.value(Type::I32), 3 * scattered.len() as i64 + 5);
                return self.switch_over(subject, &scattered);
            }
        };
        self.keep(result);
    }

    /// Calls a function that may return before it needs a frame. Otherwise it keeps its arguments across a call, or gives
    /// that call's result to the shared return.
    pub fn guarded_call(&self) {
        let signature = |count| Signature::new(Type::I64, &vec![Type::I64; count]);
        let mix = |body: &Body, values: &[Value]| {
            let step = |sum, &value| body.apply(Add, &[body.apply_int(Mul, sum, 31), value]);
            values[1..].iter().fold(values[0], step)
        };
        let attributes = self.pick(&[Attributes::NO_INLINE, Attributes::empty()]);
        let inner = self.helper(Signature { attributes, ..signature(2) }, |body, params| Some(mix(body, params)));
        let count = self.between(2, 7) as usize;
        let outer = self.helper(Signature { attributes, ..signature(count) }, |body, params| {
            let (join, mut values) = (body.add_target(Some(Type::I64), &[]), params.to_vec());
            let (left, right) = (body.apply_int(And, params[0], 3), body.apply_int(And, params[1], 3));
            for _ in 0..body.between(1, 3) {
                values.push(mix(body, &[body.pick(&values), body.pick(&values)]));
                let test = body.icmp(body.pick(IntPredicate::ALL), left, right);
                body.divert(test, |start| body.jump(start, join, Some(body.pick(&values))));
            }
            let first = body.select(body.icmp(body.pick(&ORDERS), left, right), params[0], params[1]);
            let called = body.call_helper(&inner, &[first, body.pick(&values)]);
            values.push(called);
            body.jump(body.scope_size(), join, Some(if body.one_in(3) { called } else { mix(body, &values) }));
            body.enter(join)
        });
        self.keep(self.call_helper(&outer, &(0..count).map(|_| self.value(Type::I64)).collect::<Vec<_>>()));
    }

    /// A count below the width of `ty`, through steps that a shift ignores.
    fn roundabout_count(&self, ty: Type) -> Value {
        let source = self.value(self.pick(&INTS));
        let source = if self.one_in(3) {
            self.apply(Sub, &[self.int(self.ty(source), self.pick(&[0, 32, 64])), source])
        } else {
            source
        };
        self.resize(self.apply_int(And, source, i64::from(ty.bits()) - 1), ty)
    }

    fn bit_idiom(&self, ty: Type) -> Value {
        let value = self.value(ty);
        let shifted = |number| self.apply(Shl, &[self.int(ty, number), self.roundabout_count(ty)]);
        let (opcode, other) = match self.below(8) {
            0 => (And, self.apply_int(Xor, shifted(self.pick(&[1, -1])), -1)),
            1 => (And, self.apply_int(Add, shifted(1), -1)),
            2 => (self.pick(&[Or, Xor]), shifted(1)),
            3 => (self.pick(&[And, Xor]), self.apply_int(Add, value, -1)),
            4 => (And, self.apply(Sub, &[self.zero(ty), value])),
            5 => return self.cast(Trunc, self.apply(LShr, &[value, self.roundabout_count(ty)]), Type::I1),
            6 => return self.apply(self.pick(&[Fshl, Fshr]), &[value, value, self.roundabout_count(ty)]),
            _ => (self.pick(&[Shl, LShr, AShr]), self.roundabout_count(ty)),
        };
        self.apply(opcode, &[value, other])
    }

    /// Two values that are often equal.
    fn close_pair(&self) -> [Value; 2] {
        let left = self.value(self.pick(&INTS));
        [
            left,
            if self.one_in(4) {
                self.operand(self.ty(left))
            } else {
                self.select(self.condition(), left, self.operand(self.ty(left)))
            },
        ]
    }

    fn three_way(&self, ty: Type) -> Value {
        let ([left, right], above) = (self.close_pair(), self.pick(&[Ugt, Sgt, Ugt, Sgt, Ult, Uge]));
        self.apply(
            Sub,
            &[above, above.swapped()].map(|predicate| self.cast(ZExt, self.icmp(predicate, left, right), ty)),
        )
    }

    /// The order of two long numbers, word by word.
    fn ordered_words(&self) -> Value {
        let pairs: Vec<_> = (0..self.between(2, 3)).map(|_| self.close_pair()).collect();
        let order = |[left, right]: [Value; 2]| {
            let predicate = self.pick(&ORDERS);
            self.icmp(if self.one_in(3) { predicate } else { predicate.unsigned() }, left, right)
        };
        pairs[1..].iter().fold(order(pairs[0]), |lower, &pair| match self.one_in(4) {
            true => self.select(self.icmp(Ne, pair[1], pair[0]), order(pair), lower),
            false => self.select(self.icmp(Eq, pair[0], pair[1]), lower, order(pair)),
        })
    }

    /// Picks one of a few constants by a switch with these cases.
    fn switch_over(&self, subject: Value, numbers: &[i64]) {
        let mut numbers = numbers.to_vec();
        numbers.sort_by_key(|&number| number as u64);
        let (arms, join) = (numbers.len().min(5), self.add_target(Some(Type::I32), &[]));
        let targets: Vec<_> = (0..=arms).map(|_| self.plain_target()).collect();
        let case = |(index, &number): (usize, &i64)| Case {
            value: number as u64 & hardie_ir::mask(self.ty(subject).bits()),
            successor: if index < arms { index as u32 + 1 } else { self.between(1, arms as u64) as u32 },
        };
        let cases = numbers.iter().enumerate().map(case).collect();
        let node: Node = self.edit().switch_node(subject, cases);
        self.terminate(node, Type::VOID, &targets.iter().map(|&arm| self.edge(arm, None)).collect::<Vec<_>>());
        for arm in targets {
            self.enter(arm);
            self.jump(self.scope_size(), join, Some(self.constant(Type::I32)));
        }
        self.enter(join).into_iter().for_each(|chosen| _ = self.keep(chosen));
    }
}
