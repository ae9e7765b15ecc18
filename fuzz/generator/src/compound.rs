//! Taking vectors and aggregates apart, and putting them together.

use hardie_ir::Opcode::*;
use hardie_ir::{Flags, IntPredicate, Node, Type, Value};

use crate::body::Body;
use crate::palette::WIDEST;

impl Body<'_> {
    /// Lane or field `index`.
    pub fn extract(&self, whole: Value, index: u32) -> Value {
        let ty = self.ty(whole);
        let node = match ty.is_vector() {
            true => Node::new(ExtractElement, &[whole, self.int(Type::I64, index.into())]),
            false => Node::extract_value(whole, index),
        };
        self.push(node, self.parts(ty)[index as usize])
    }

    fn insert(&self, whole: Value, index: u32, part: Value) -> Value {
        match self.ty(whole) {
            ty if ty.is_vector() => self.apply(InsertElement, &[whole, part, self.int(Type::I64, index.into())]),
            ty => self.push(Node::insert_value(whole, part, index), ty),
        }
    }

    fn assemble(&self, ty: Type, part: impl Fn(Type) -> Value) -> Value {
        self.parts(ty)
            .into_iter()
            .zip(0..)
            .fold(self.blank(ty), |whole, (ty, index)| self.insert(whole, index, part(ty)))
    }

    fn shuffle(&self, first: Value, second: Value, lanes: u32, source: impl Fn(u64) -> Option<u64>) -> Value {
        let choice =
            |lane| source(lane).map_or_else(|| self.edit().poison(Type::I32), |at| self.int(Type::I32, at as i64));
        let choices: Vec<_> = (0..lanes.into()).map(choice).collect();
        let mask = self.edit().compound(Type::I32.vector(lanes), &choices);
        self.push(Node::new(Shuffle, &[first, second, mask]), self.ty(first).element().vector(lanes))
    }

    pub fn fresh_compound(&self, ty: Type) -> Value {
        let integers = ty.with_element(Type::int(ty.element().bits().max(1)));
        match self.below(4) {
            0 | 1 if ty.is_vector() && ty.bits().is_multiple_of(8) && ty.bits() <= WIDEST => {
                let loaded = self.load_raw(integers);
                if ty == integers { loaded } else { self.float_from_bits(loaded, ty) }
            }
            2 if ty.is_vector() => {
                let first = self.insert(self.blank(ty), 0, self.value(ty.element()));
                self.shuffle(first, self.blank(ty), ty.lanes(), |_| Some(0))
            }
            _ if ty.is_vector() && self.one_in(2) => self.sparse_vector(ty),
            _ => self.assemble(ty, |part| self.operand(part)),
        }
    }

    /// One scalar in some lanes or all, and constants in the others.
    fn sparse_vector(&self, ty: Type) -> Value {
        let (scalar, rarity, has_zeros) = (self.value(ty.element()), self.pick(&[0, 1, 2, 64]), self.one_in(2));
        let is_first = std::cell::Cell::new(rarity != 0);
        self.assemble(ty, |part| match is_first.replace(false) || (rarity != 0 && self.one_in(rarity)) {
            true => scalar,
            false if has_zeros => self.edit().zero(part),
            false => self.constant(part),
        })
    }

    pub fn vector_statement(&self) {
        let Some(ty) = self.type_where(Type::is_vector) else { return };
        let (vector, lanes) = (self.value(ty), u64::from(ty.lanes()));
        let index = || match self.one_in(3) {
            true => self.apply_int(URem, self.value(Type::I64), lanes as i64),
            false => self.int(Type::I64, self.below(lanes) as i64),
        };
        if self.one_in(10) {
            let source = |_| (!self.one_in(4)).then(|| self.below(2 * lanes));
            return self.keep_wild(self.shuffle(vector, self.wild_operand(ty), ty.lanes(), source));
        }
        self.keep(match self.below(9) {
            0 | 1 => self.push(Node::new(ExtractElement, &[vector, index()]), ty.element()),
            2 | 3 => self.apply(InsertElement, &[vector, self.operand(ty.element()), index()]),
            4 => self.comparison(ty),
            5 => self.reinterpret(vector),
            6 if self.one_in(2) => self.count_matches(),
            _ => self.any_shuffle(vector, self.operand(ty)),
        });
    }

    /// In how many lanes a comparison of loaded integers holds.
    fn count_matches(&self) -> Value {
        let (bits, lanes) = self.pick(&[(8, 8), (8, 16), (8, 32), (16, 16)]);
        let [left, right] = [(); 2].map(|()| self.load_raw(Type::int(bits).vector(lanes)));
        let matches = self.icmp(self.pick(&[IntPredicate::Eq, IntPredicate::Slt, IntPredicate::Uge]), left, right);
        let mask = self.cast(Bitcast, matches, Type::int(lanes));
        self.apply(Ctpop, &[self.resize(mask, Type::int(self.pick(&[lanes, 32, 64])))])
    }

    /// The usual patterns, and arbitrary ones.
    fn any_shuffle(&self, first: Value, second: Value) -> Value {
        let ty = self.ty(first);
        let (lanes, pattern, start) = (u64::from(ty.lanes()), self.below(8), self.below(ty.lanes().into()));
        let longer = if 2 * ty.bits() <= WIDEST && lanes <= 16 { 2 * ty.lanes() } else { ty.lanes() };
        let source = |lane: u64| match pattern {
            0 => start,
            1 => start + lane,
            2 => lanes - 1 - lane % lanes,
            3 => lane / 2 + lane % 2 * lanes + start % 2 * (lanes / 2),
            4 => 2 * lane + start % 2,
            5 => lane + lanes * self.below(2),
            6 => self.below(lanes),
            _ => self.below(2 * lanes),
        };
        let length = self.pick(&[ty.lanes(), ty.lanes(), ty.lanes(), ty.lanes().div_ceil(2), longer]);
        self.shuffle(first, second, length, |lane| Some(source(lane) % (2 * lanes)))
    }

    /// The same bits as other integers.
    fn reinterpret(&self, vector: Value) -> Value {
        let bits = self.ty(vector).bits();
        let lane = self.pick(&[8, 16, 32, 64, bits]);
        let ty = if lane < bits && bits.is_multiple_of(lane) {
            Type::int(lane).vector(bits / lane)
        } else {
            Type::int(bits)
        };
        self.cast(Bitcast, self.canonical(vector), ty)
    }

    pub fn aggregate_statement(&self) {
        let Some(ty) = self.type_where(Type::is_aggregate) else { return };
        let (whole, fields) = (self.value(ty), self.parts(ty));
        let index = self.below(fields.len() as u64) as u32;
        let insert = || self.insert(whole, index, self.operand(fields[index as usize]));
        self.keep(if self.one_in(2) { insert() } else { self.extract(whole, index) });
    }

    /// Address arithmetic on several pointers at once.
    pub fn pointer_vector(&self) {
        let ty = Type::PTR.vector(self.between(1, 4) as u32);
        let (pointers, integers) = (self.assemble(ty, |part| self.value(part)), ty.with_element(Type::I64));
        let indices = self.apply_int(And, self.value(integers), 3);
        let moved =
            self.push(Node::index(pointers, indices, 8).with_flags(self.some_of(Flags::INBOUNDS | Flags::NUW)), ty);
        let moved = self.push(Node::offset(moved, 8 * self.below(4) as i64), ty);
        self.keep(self.icmp(self.pick(&[IntPredicate::Eq, IntPredicate::Ugt]), moved, pointers));
        self.keep(self.apply(Sub, &[moved, pointers].map(|vector| self.cast(PtrToInt, vector, integers))));
        self.observe(self.extract(moved, self.below(ty.lanes().into()) as u32));
    }
}
