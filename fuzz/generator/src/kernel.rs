//! Functions for the vectorizers: loops over arrays, and the same work written out for a few elements.
//!
//! An array either fills a variable exactly, so that any access past it is seen, or overlaps the others in a common one.

use std::cell::Cell;

use hardie_ir::IntPredicate::{self, Ne, Slt, Ult};
use hardie_ir::Opcode::{self, *};
use hardie_ir::{Attributes, Block, Flags, Node, ParamFlags, Signature, Type, Value};

use crate::body::Body;
use crate::formula::Formula;

/// Around the sizes of vectors and rounds.
const COUNTS: [u64; 16] = [1, 3, 4, 7, 8, 9, 16, 17, 31, 32, 33, 40, 63, 64, 72, 131];
/// An access may be this many elements past its record.
const REACH: u64 = 2;
/// The most bytes between the starts of arrays that overlap.
const SPREAD: u64 = 160;
/// A kernel takes its arrays, then a count, a number, and the place for its scalar results.
const ARRAYS: usize = 3;

#[derive(Clone, Copy)]
struct Array {
    element: Type,
    extension: Opcode,
    /// The elements of a record, of which only the first `used` are accessed.
    fields: u64,
    used: u64,
    reach: u64,
    walk: Walk,
}

#[derive(Clone, Copy, PartialEq)]
enum Walk {
    Up,
    Down,
    /// By a pointer of its own.
    Pointer,
    Still,
    /// By an unsigned byte that starts here, and may wrap.
    Wrapping(u64),
}

struct Kernel<'a> {
    body: &'a Body<'a>,
    arrays: [Array; ARRAYS],
    params: &'a [Value],
    /// The type in which it computes.
    ty: Type,
    count: u64,
    align: u64,
    /// The record at hand in each array.
    records: Cell<[Value; ARRAYS]>,
    /// Inputs besides the arrays and the number.
    others: Vec<Value>,
}

impl Array {
    fn size(self) -> u64 {
        u64::from(self.element.bits() / 8)
    }

    fn bytes(self, count: u64) -> u64 {
        let records = match self.walk {
            Walk::Still => 1,
            Walk::Wrapping(start) => (start + count).min(256),
            _ => count,
        };
        ((records - 1) * self.fields + self.used + self.reach) * self.size()
    }
}

impl Body<'_> {
    pub fn kernel_call(&self) {
        if self.is_pure || self.weight.get() > 4 {
            return;
        }
        let is_loop = !self.one_in(4);
        let (count, fields) = match is_loop {
            true => (self.pick(&COUNTS), self.pick(&[1, 1, 1, 1, 1, 2, 2, 3, 3, 4, 5, 8])),
            false => (1, self.pick(&[2, 4, 4, 6, 8, 16])),
        };
        let elements = [Type::I8, Type::I8, Type::I8, Type::I16, Type::I16, Type::I32, Type::I32, Type::I64, Type::F32];
        let usual = self.pick(&elements);
        let arrays = [true, false, false].map(|is_stored| {
            let fields = if is_loop && self.one_in(4) { self.between(1, 4) } else { fields };
            let walks = [
                Walk::Down,
                Walk::Down,
                Walk::Pointer,
                Walk::Pointer,
                Walk::Wrapping(self.pick(&[3, 250])),
                Walk::Still,
            ];
            Array {
                element: if self.one_in(3) { self.pick(&elements) } else { usual },
                extension: self.pick(&[ZExt, ZExt, SExt]),
                fields,
                used: if self.one_in(6) { self.between(1, fields) } else { fields },
                reach: if self.one_in(4) { REACH } else { 0 },
                walk: if self.one_in(3) { self.pick(&walks[..walks.len() - usize::from(is_stored)]) } else { Walk::Up },
            }
        });
        let (align, overlap) = (self.pick(&[1, 8, 8]), self.one_in(2));
        let mut signature =
            Signature::new(Type::VOID, &[Type::PTR, Type::PTR, Type::PTR, Type::I64, Type::I32, Type::PTR]);
        signature.attributes = self.pick(&[Attributes::NO_INLINE, Attributes::NO_INLINE, Attributes::empty()]);
        if !overlap && (!is_loop || self.one_in(2)) {
            signature.params[0].flags = ParamFlags::NO_ALIAS;
        }
        let helper = self.helper(signature, |body, params| {
            let ty = body.pick(&[Type::I32, Type::I32, Type::I32, Type::I32, Type::I64, Type::I16, Type::I8]);
            let records = Cell::new([params[0], params[1], params[2]]);
            let kernel = Kernel { body, arrays, params, ty, count, align, records, others: Vec::new() };
            if is_loop {
                kernel.build_loop()
            } else {
                kernel.build_group()
            }
            None
        });
        let common = overlap
            .then(|| self.world.add_buffer(arrays.iter().map(|own| own.bytes(count)).fold(0, u64::max) + SPREAD));
        let place = |array: Array| {
            let start = self.pick(&[0, 0, 0, 1, 2, 8, 16, 24, 32, 64, 128, SPREAD]) / align * align;
            let address = common.map_or_else(
                || self.address(self.world.add_buffer(array.bytes(count)), 0),
                |own| self.address(own, start),
            );
            self.push(Node::index(address, self.hidden(0), 1), Type::PTR)
        };
        let [first, second, third] = arrays.map(place);
        let results = self.address(self.world.add_buffer(32), 0);
        self.call_helper(&helper, &[first, second, third, self.hidden(count), self.value(Type::I32), results]);
        self.cost.set(self.cost.get() + count * fields * self.weight.get());
    }

    /// The `i64` `number`, though no optimizer can tell.
    fn hidden(&self, number: u64) -> Value {
        self.apply_int(Add, self.load(Type::I64, self.address(self.world.zero, 0), 8), number as i64)
    }
}

impl Kernel<'_> {
    fn formula(&self) -> Formula {
        Formula::new(self.body, self.ty.bits(), self.body.pick(&[0, 1, 1, 1, 2, 2, 3, 4]))
    }

    fn compute(&self, formula: &Formula, field: u64) -> Value {
        formula.build(self.body, self.ty, field, &|number| self.input(number, field))
    }

    fn address(&self, index: usize, element: u64) -> (Value, u64) {
        let size = self.arrays[index].size();
        (
            self.body.build(|builder| builder.offset(self.records.get()[index], (element * size) as i64)),
            self.align.min(size),
        )
    }

    fn input(&self, number: u8, field: u64) -> Value {
        let (body, variant) = (self.body, u64::from(number / 16));
        let index = match number % 16 {
            0..=5 => 1,
            6..=10 => 2,
            11 | 12 => 0,
            13 | 14 if !self.others.is_empty() => {
                return body.extend(self.others[variant as usize % self.others.len()], self.ty, ZExt);
            }
            _ => {
                return body.extend(
                    body.extend(self.params[ARRAYS + 1], Type::int(8 << (variant % 3)), ZExt),
                    self.ty,
                    SExt,
                );
            }
        };
        let array = self.arrays[index];
        let element = match variant {
            0 => field ^ 1,
            1 => 0,
            2 => array.used - 1 - field % array.used,
            _ => field,
        };
        let (address, align) = self.address(index, element % array.used + variant % (array.reach + 1));
        let loaded = body.load(array.element, address, align);
        body.extend(
            if array.element.is_int() { loaded } else { body.cast(Bitcast, loaded, Type::I32) },
            self.ty,
            array.extension,
        )
    }

    fn store(&self, index: usize, element: u64, value: Value) {
        let (body, ty, (address, align)) = (self.body, self.arrays[index].element, self.address(index, element));
        let value = if ty.is_int() {
            body.extend(value, ty, SExt)
        } else {
            body.cast(SiToFp, body.extend(value, Type::I32, SExt), ty)
        };
        body.store(address, value, align);
    }

    /// Writes the fields of a record, by one formula or by several, and perhaps under a condition.
    fn write(&self, index: usize) {
        let (body, array) = (self.body, self.arrays[index]);
        let (shared, ahead, style) = (self.formula(), body.below(array.reach + 1), body.below(12));
        let value =
            |field| if style == 0 { self.compute(&self.formula(), field) } else { self.compute(&shared, field) };
        let all = || (0..array.used).for_each(|field| self.store(index, field + ahead, value(field)));
        match style {
            1..=4 => (0..array.used)
                .map(value)
                .collect::<Vec<_>>()
                .into_iter()
                .zip(ahead..)
                .for_each(|(own, at)| self.store(index, at, own)),
            5 | 6 if self.count > 1 => {
                body.diamond(self.condition(), |side| {
                    (side == 0 || style == 6).then(all);
                    body.zero(Type::I1)
                });
            }
            _ => all(),
        }
    }

    fn condition(&self) -> Value {
        let [left, right] = [1, 0].map(|depth| self.compute(&Formula::new(self.body, self.ty.bits(), depth), 0));
        self.body.icmp(self.body.pick(IntPredicate::ALL), left, right)
    }

    fn reduction(&self) -> Opcode {
        self.body.pick(&[Add, Add, Add, Add, Add, Sub, Mul, And, Or, Xor, UMin, UMax, SMin, SMax])
    }

    /// Stores scalar result number `index`.
    fn report(&self, index: usize, value: Value) {
        self.body.store(self.body.offset(self.params[ARRAYS + 2], 8 * index as u64), value, 8);
    }

    fn build_group(&self) {
        if self.body.one_in(3) {
            let (formula, opcode) = (self.formula(), self.reduction());
            let values = (0..self.arrays[0].fields).map(|field| self.compute(&formula, field));
            self.report(0, values.fold(self.input(15, 0), |sum, value| self.body.apply(opcode, &[sum, value])));
        } else {
            self.write(0);
        }
    }

    /// The next value of a variable of the loop.
    fn update(&self, phi: Value, counter: Value) -> Value {
        let (body, ty, opcode) = (self.body, self.body.ty(phi), self.reduction());
        let extension = body.pick(&[ZExt, SExt]);
        let term = || body.extend(self.compute(&self.formula(), 0), ty, extension);
        match body.below(12) {
            0 | 1 => term(),
            2 => body.select(self.condition(), body.extend(counter, ty, ZExt), phi),
            3 => body.select(self.condition(), phi, body.int(ty, 7)),
            4 => {
                body.diamond(self.condition(), |side| if side == 0 { body.apply(opcode, &[phi, term()]) } else { phi })
            }
            5 => body.apply(opcode, &[body.apply(opcode, &[phi, term()]), term()]),
            6 => body.extend(
                body.apply(opcode, &[phi, term()].map(|side| body.extend(side, Type::I64, extension))),
                ty,
                ZExt,
            ),
            _ => body.apply(opcode, &[phi, term()]),
        }
    }

    /// A phi for each field with its next value, and perhaps a second row that adds up the first.
    fn accumulators(&self, header: Block) -> Vec<(Value, Value)> {
        let (body, formula, opcode) = (self.body, self.formula(), self.reduction());
        let row = |opcode, term: &dyn Fn(usize) -> Value| -> Vec<_> {
            let phis = (0..self.arrays[1].used as usize).map(|field| self.phi(header, body.int(self.ty, field as i64)));
            phis.enumerate().map(|(field, phi)| (phi, body.apply(opcode, &[phi, term(field)]))).collect()
        };
        let first = row(opcode, &|field| self.compute(&formula, field as u64));
        let second = body.one_in(3).then(|| row(opcode, &|field| first[field].1));
        [first, second.unwrap_or_default()].concat()
    }

    fn phi(&self, header: Block, initial: Value) -> Value {
        self.body.build(|builder| {
            let ty = builder.ty(initial);
            let phi = builder.add_phi(header, ty);
            builder.set_operand(phi, 0, initial);
            phi
        })
    }

    /// Finds the record of array `index`. A pointer that walks is listed in `phis`, with its next value.
    fn record(&self, index: usize, counter: Value, phis: &mut Vec<(Value, Value)>) -> Value {
        let (body, array, base) = (self.body, self.arrays[index], self.params[index]);
        let size = array.fields * array.size();
        let position = match array.walk {
            Walk::Up => body.extend(counter, Type::I64, body.pick(&[ZExt, SExt])),
            Walk::Down => {
                body.apply(Sub, &[body.int(Type::I64, self.count as i64 - 1), body.extend(counter, Type::I64, ZExt)])
            }
            Walk::Wrapping(start) => {
                body.extend(body.apply_int(Add, body.extend(counter, Type::I8, ZExt), start as i64), Type::I64, ZExt)
            }
            Walk::Still => return base,
            Walk::Pointer => {
                let pointer = self.phi(body.block.get(), base);
                phis.push((pointer, body.push(Node::offset(pointer, size as i64), Type::PTR)));
                return pointer;
            }
        };
        body.push(Node::index(base, position, size as u32).with_flags(body.some_of(Flags::INBOUNDS)), Type::PTR)
    }

    fn build_loop(mut self) {
        let (body, counter_type) = (self.body, self.body.pick(&[Type::I64, Type::I64, Type::I32, Type::I16]));
        let count = if body.one_in(5) {
            body.int(counter_type, self.count as i64)
        } else {
            body.extend(self.params[ARRAYS], counter_type, ZExt)
        };
        let limit = body.one_in(5).then(|| body.apply_int(Sub, count, body.pick(&[0, 0, 1, 5])));
        let initial = body.some(2, || {
            body.extend(self.params[ARRAYS + 1], body.pick(&[self.ty, self.ty, Type::I64, Type::I8]), SExt)
        });
        let [header, exit] = [(); 2].map(|()| body.edit().add_block());
        body.build(|builder| builder.jump(header));
        body.block.set(header);
        let counter = self.phi(header, body.zero(counter_type));
        let (variables, mut phis): (Vec<Value>, _) =
            (initial.into_iter().map(|value| self.phi(header, value)).collect(), Vec::new());
        self.records.set([0, 1, 2].map(|index| self.record(index, counter, &mut phis)));
        self.others = [counter].into_iter().chain(variables.first().copied().filter(|_| body.one_in(3))).collect();
        if let Some(limit) = limit {
            self.leave_unless(body.icmp(Ult, counter, limit), counter);
        }
        (variables.is_empty() || body.one_in(2)).then(|| self.write(0));
        body.one_in(8).then(|| self.write(body.below(2) as usize * usize::from(self.arrays[1].walk != Walk::Still)));
        phis.extend(variables.iter().map(|&phi| (phi, self.update(phi, counter))));
        let sums = if variables.len() < 2 && self.arrays[1].used >= 4 { self.accumulators(header) } else { Vec::new() };
        let next = body.with_flags(body.apply_int(Add, counter, 1), body.some_of(Flags::NUW | Flags::NSW));
        let last = if body.one_in(4) { self.compute(&self.formula(), 0) } else { next };
        let goes_on = body.icmp(body.pick(&[Ne, Ult, Slt]), next, count);
        body.build(|builder| builder.branch(goes_on, header, exit));
        phis.iter()
            .chain(&sums)
            .chain([&(counter, next)])
            .for_each(|&(phi, next)| body.edit().set_operand(phi, 1, next));
        body.block.set(exit);
        let results = phis[phis.len() - variables.len()..].iter().map(|own| own.1);
        let totals = sums.iter().map(|&(phi, next)| if body.one_in(8) { phi } else { next });
        let total = totals.reduce(|all, own| body.apply(Xor, &[body.apply_int(Mul, all, 3), own]));
        results.chain(total).chain([last]).enumerate().for_each(|(index, value)| self.report(index, value));
    }

    /// A bounds check, which reports `counter` and returns if it fails.
    fn leave_unless(&self, condition: Value, counter: Value) {
        let [stay, leave] = [(); 2].map(|()| self.body.edit().add_block());
        self.body.build(|builder| builder.branch(condition, stay, leave));
        self.body.block.set(leave);
        self.report(3, counter);
        self.body.build(|builder| builder.ret(None));
        self.body.block.set(stay);
    }
}
