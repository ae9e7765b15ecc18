//! Shapes that the middle end looks for: work that is done twice, in vain, or in small pieces.

use hardie_ir::IntPredicate::{self, *};
use hardie_ir::Opcode::*;
use hardie_ir::{Align, Case, Facts, Flags, Node, Type, Value};

use crate::body::{Body, Known};
use crate::memory::Region;
use crate::palette::NATIVE_INTS;

impl Body<'_> {
    /// An access at a computed place, which keeps a slot in memory.
    fn touch(&self, region: Region) {
        let address = self.push(Node::index(region.base, self.index(region.size - 1).0, 1), Type::PTR);
        match self.one_in(2) {
            true => self.store(address, self.operand(Type::I8), 1),
            false => self.observe(self.load(Type::I8, address, 1)),
        }
    }

    /// A value that is moved from buffer to buffer, while either may still be used.
    pub fn moved_value(&self) {
        let size = self.pick(&[8, 24, 40, 64]);
        let mut from = if self.one_in(3) {
            self.raw_region(size, true)
        } else {
            self.private_buffer(size + self.pick(&[0, 0, 8]), 8)
        };
        for _ in 0..self.between(1, 3) {
            self.touch(from);
            let spare = self.pick(&[0, 0, 0, 16]);
            let to = match spare != 0 || self.one_in(4) {
                true => self.private_buffer(size + spare, 8),
                false => Region::raw(self.slot(size, 8), size, 8),
            };
            let [source, target] =
                [from, to].map(|region| self.offset(region.base, (region.size - size).min(16) / 8 * 8));
            let operands = [target, source, self.int(Type::I64, size as i64)];
            self.push(Node::bulk(Memcpy, operands, Align::of(8), Align::of(from.align.min(8))), Type::VOID);
            self.scoped(|start| {
                [from, to].into_iter().filter(|_| self.one_in(3)).for_each(|region| self.learn(Known::Region(region)));
                self.nested_statements();
                self.settle(start, &[]);
            });
            if self.one_in(4) {
                self.touch(from);
            }
            from = to;
        }
        self.touch(from);
        self.observe(self.load(Type::I64, from.base, 8));
    }

    /// One cell that a branch or a loop keeps reading and writing.
    pub fn busy_cell(&self) {
        let (ty, region) = (self.pick(&NATIVE_INTS), self.raw_region(8, true));
        let (base, align) = self.locate(region, 8, 8);
        let cell = Region { base, size: u64::from(ty.bits() / 8), align, element: Some(ty), alias_type: None };
        self.scoped(|start| {
            self.learn(Known::Region(cell));
            self.statements(self.below(2));
            if self.one_in(2) {
                self.fan()
            } else {
                self.counted_loop()
            }
            self.observe(self.load(ty, base, 1));
            self.settle(start, &[]);
        });
    }

    /// Loads whose range may not hold, on both ways to one that promises nothing.
    pub fn broken_promises(&self) {
        let (address, join) = (self.raw_region(8, false).base, self.plain_target());
        let promise = || {
            let value = self.load(Type::I8, address, 1);
            self.edit().set_facts(value, Facts { alias_type: None, range: Some((0, 16)) });
            value
        };
        let arm = |start| {
            self.keep_wild(promise());
            self.jump(start, join, None);
        };
        self.divert(self.condition(), arm);
        self.scoped(arm);
        self.enter(join);
        let doubtful = promise();
        self.keep(self.icmp_int(Ult, self.load(Type::I8, address, 1), 16));
        self.keep_wild(doubtful);
    }

    /// Two arms that differ in one operand, or not at all.
    pub fn like_arms(&self) {
        let (ty, region, join) = (self.pick(&NATIVE_INTS), self.raw_region(24, true), self.any_target());
        let (opcode, shared, is_last) = (self.pick(&[Add, Xor, Mul]), self.value(ty), self.one_in(2));
        let arm = |start| {
            let old = self.load(ty, self.offset(region.base, self.pick(&[8, 8, 8, 16])), 1);
            let new = self.apply(opcode, &[old, if self.one_in(2) { shared } else { self.operand(ty) }]);
            self.store(self.offset(region.base, self.pick(&[8, 8, 8, 9])), new, 1);
            if !is_last {
                self.nested_statements();
            }
            self.jump(start, join, None);
        };
        self.divert(self.condition(), arm);
        self.scoped(arm);
        self.enter(join);
    }

    /// Neighbouring stores of constants, or of neighbouring loads.
    pub fn row_of_stores(&self) {
        let (to, from) = (self.raw_region(64, true), self.raw_region(64, false));
        let (kind, byte, shift) =
            (self.below(4), self.pick(&[0, 0, -1, 0x0101_0101_0101_0101]), self.pick(&[0, 0, 1, 8]));
        let (mut pieces, mut offset) = (Vec::new(), self.below(3));
        while offset < self.pick(&[8, 24, 48, 48, 48]) {
            let ty = self.pick(&NATIVE_INTS);
            pieces.insert(if self.one_in(4) { 0 } else { pieces.len() }, (ty, offset));
            offset += u64::from(ty.bits() / 8 + u32::from(self.one_in(16)));
        }
        let content = |&(ty, offset): &(Type, u64)| match kind {
            0 => self.int(ty, byte),
            1 => self.constant(ty),
            _ => {
                self.with_flags(self.load(ty, self.offset(from.base, offset + shift), 1), self.some_of(Flags::BYTEWISE))
            }
        };
        let early: Vec<_> = pieces.iter().map(|piece| (kind == 3).then(|| content(piece))).collect();
        for (piece, value) in pieces.iter().zip(early) {
            self.store(self.offset(to.base, piece.1), value.unwrap_or_else(|| content(piece)), 1);
            self.statements(self.one_in(12).into());
        }
    }

    /// Stores of vectors and of scalars that overlap.
    pub fn overlapping_lanes(&self) {
        let (to, from, ty) = (self.raw_region(48, true), self.raw_region(32, false), Type::I32.vector(4));
        let lane = |index: u64| match self.one_in(4) {
            true => self.value(Type::I32),
            false => self.apply_int(Mul, self.load(Type::I32, self.offset(from.base, 4 * (index % 8)), 1), 3),
        };
        let insert = |vector, index: u64| {
            self.push(Node::new(InsertElement, &[vector, lane(index), self.int(Type::I64, index as i64)]), ty)
        };
        let poison = self.edit().poison(ty);
        let vector = (0..4).fold(poison, insert);
        let scalars: Vec<_> =
            (self.below(4)..self.between(5, 9)).filter(|_| !self.one_in(4)).map(|index| (index, lane(index))).collect();
        self.store(to.base, vector, 1);
        scalars.into_iter().for_each(|(index, value)| self.store(self.offset(to.base, 4 * index), value, 1));
    }

    /// A long chain of one operation, in which leaves repeat.
    pub fn long_chain(&self) {
        let (ty, operations) =
            (self.int_type(), self.pick(&[[Add, Sub], [Add, Add], [Xor, Xor], [And, And], [Or, Or], [Mul, Mul]]));
        let mut chain = self.value(ty);
        for _ in 0..self.pick(&[2, 3, 5, 9, 40]) {
            let leaf = if self.one_in(4) { self.integer_operation(ty) } else { self.operand(ty) };
            chain = self.apply(self.pick(&operations), &self.pick(&[[chain, leaf], [chain, leaf], [leaf, chain]]));
        }
        self.keep(chain);
    }

    /// The result of a three-way compare, tested or switched on.
    pub fn tested_order(&self) {
        let (ty, result) = (self.pick(&NATIVE_INTS), self.pick(&NATIVE_INTS));
        let (left, right, [less, greater]) =
            (self.value(ty), self.operand(ty), self.pick(&[[Ult, Ugt], [Slt, Sgt], [Slt, Ugt]]));
        let test = |predicate| self.icmp(predicate, left, right);
        let order = match self.one_in(2) {
            true => self.apply(Sub, &[greater, less].map(|predicate| self.cast(ZExt, test(predicate), result))),
            false => self.select(
                test(Eq),
                self.zero(result),
                self.select(test(less), self.int(result, -1), self.int(result, 1)),
            ),
        };
        if self.one_in(2) {
            self.keep(self.icmp_int(self.pick(IntPredicate::ALL), order, self.pick(&[-1, 0, 1])));
            return;
        }
        let (join, arms) = (self.any_target(), [(); 3].map(|()| self.plain_target()));
        let cases = vec![
            Case { value: 0, successor: 1 },
            Case { value: self.pick(&[1, 2, hardie_ir::mask(result.bits())]), successor: 2 },
        ];
        let node = self.edit().switch_node(order, cases);
        self.terminate(node, Type::VOID, &arms.map(|arm| self.edge(arm, None)));
        for (arm, mark) in arms.into_iter().zip(1..) {
            self.scoped(|start| {
                self.enter(arm);
                self.observe(self.int(Type::I64, mark));
                self.jump(start, join, None);
            });
        }
        self.enter(join);
    }

    /// Tests among a few related numbers, each under those before it: bounds checks, some of them needless.
    pub fn related_checks(&self) {
        let (ty, join) = (self.pick(&[Type::I8, Type::I8, Type::I32, Type::I64]), self.any_target());
        let small = || self.apply_int(Add, self.apply_int(And, self.value(ty), 3), self.pick(&[0, 0, -2, 126]));
        let numbers = [(); 3].map(|()| if self.one_in(2) { small() } else { self.value(ty) });
        let term = || match self.below(8) {
            0..=3 => self.pick(&numbers),
            4 | 5 => self.apply_int(Add, self.pick(&numbers), self.pick(&[1, 1, -1, 2, -4])),
            _ => self.apply(
                self.pick(&[UMin, UMax, SMin, SMax, And, Or, Sub, Add, USubSat]),
                &[(); 2].map(|()| self.pick(&numbers)),
            ),
        };
        let predicates = self.pick(&[[Ult, Ule, Ugt, Uge, Ne], [Slt, Sle, Sgt, Sge, Ne], [Ult, Slt, Ule, Sge, Eq]]);
        self.scoped(|start| {
            for mark in 0..self.between(2, 5) {
                let bound = if self.one_in(5) { self.int(ty, self.pick(&[0, 1, 4])) } else { term() };
                self.divert(self.icmp(self.pick(&predicates), term(), bound), |start| self.jump(start, join, None));
                self.observe(if self.one_in(2) { term() } else { self.int(ty, mark as i64) });
            }
            self.jump(start, join, None);
        });
        self.enter(join);
    }

    /// The bytes of a number in another order.
    pub fn shuffled_bytes(&self) {
        let ty = self.pick(&[Type::I16, Type::I32, Type::I64]);
        let (number, last, is_swap) = (self.value(ty), i64::from(ty.bits()) - 8, !self.one_in(4));
        let moved = |from: i64| {
            let to = if is_swap { last - from } else { (from + 8) % (last + 8) };
            self.apply_int(Shl, self.apply_int(And, self.apply_int(LShr, number, from), 255), to)
        };
        let parts = (0..=last).step_by(8).filter(|_| !self.one_in(16)).map(moved);
        self.keep(
            parts.fold(self.zero(ty), |whole: Value, part| self.apply(self.pick(&[Or, Or, Xor, Add]), &[whole, part])),
        );
    }

    /// A load through a choice between two places, as `std::max` makes.
    pub fn chosen_place(&self) {
        let ty = self.pick(&NATIVE_INTS);
        let place = || if self.one_in(2) { self.private_buffer(16, 8).base } else { self.raw_region(16, false).base };
        let [first, second] = [place(), place()];
        let condition = self.icmp(Ult, self.load(ty, first, 1), self.load(ty, second, 1));
        self.statements(self.below(2));
        self.keep(self.load(ty, self.offset(self.select(condition, first, second), self.pick(&[0, 0, 8])), 1));
    }
}
