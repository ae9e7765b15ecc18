//! Loops for scalar evolution: any compare, step and direction, on counters that may wrap.
//!
//! The numbers are chosen first and the loop is simulated, which shows that it ends, which wrap flags hold and which
//! checks pass. Most numbers are then hidden from the optimizer.

use hardie_ir::IntPredicate::{self, Eq, Ne, Sge, Sle, Uge, Ugt, Ule};
use hardie_ir::Opcode::*;
use hardie_ir::{Block, Case, Flags, Node, Type, Value, mask, sign_extend};

use crate::body::Body;
use crate::palette::NATIVE_INTS;

/// The most bytes that a loop walks through.
const MOST_BYTES: i128 = 256;

/// A loop goes on while its counter, before or after the step, compares like this with `bound`.
struct Course {
    ty: Type,
    step: i64,
    predicate: IntPredicate,
    bound: i64,
    tests_next: bool,
    /// The counter in each iteration.
    numbers: Vec<i64>,
}

fn number(bits: i64, ty: Type, signed: bool) -> i128 {
    if signed { sign_extend(bits as u64, ty.bits()).into() } else { (bits as u64 & mask(ty.bits())).into() }
}

fn holds(predicate: IntPredicate, left: i64, right: i64, ty: Type) -> bool {
    let order = number(left, ty, predicate.is_signed()).cmp(&number(right, ty, predicate.is_signed()));
    [order.is_eq(), order.is_ne(), order.is_gt(), order.is_ge(), order.is_lt(), order.is_le()]
        [predicate.unsigned() as usize]
}

impl Course {
    /// The least and the greatest counter.
    fn extent(&self, signed: bool) -> (i128, i128) {
        let numbers = self.numbers.iter().map(|&bits| number(bits, self.ty, signed));
        (numbers.clone().min().unwrap_or(0), numbers.max().unwrap_or(0))
    }

    /// The flags that its addition may have.
    fn flags(&self) -> Flags {
        let is_exact = |signed| {
            let of = |bits| number(bits, self.ty, signed);
            self.numbers.iter().all(|&bits| of(bits) + of(self.step) == of(bits.wrapping_add(self.step)))
        };
        [(true, Flags::NSW), (false, Flags::NUW)]
            .into_iter()
            .filter(|&(signed, _)| is_exact(signed))
            .map(|(_, flag)| flag)
            .collect()
    }
}

/// A loop under construction.
struct Walk<'a> {
    course: &'a Course,
    preheader: Block,
    header: Block,
    counter: Value,
    /// Each phi with its first and its next value.
    carried: Vec<[Value; 3]>,
}

impl Body<'_> {
    fn course(&self, most: u64) -> Option<Course> {
        let (ty, step) = (self.pick(&NATIVE_INTS), self.pick(&[1, 1, 1, 1, -1, -1, 2, -2, 3, 4, -4, 8, 24, 101]));
        let edge = self.pick(&[0, 0, 0, 1 << (ty.bits() - 1)]);
        let distance = step * self.below(most) as i64;
        let start = i64::wrapping_add(edge, self.pick(&[0, 0, 1, 5, -distance, -distance / 2, -distance - step]));
        let bound = start.wrapping_add(distance + self.pick(&[0, 0, 0, 1, -1]));
        let (predicate, tests_next) = (self.pick(IntPredicate::ALL), !self.one_in(3));
        let mut numbers = vec![start];
        while numbers.len() as u64 <= most {
            let (last, next) = (numbers[numbers.len() - 1], numbers[numbers.len() - 1].wrapping_add(step));
            if !holds(predicate, if tests_next { next } else { last }, bound, ty) {
                return Some(Course { ty, step, predicate, bound, tests_next, numbers });
            }
            numbers.push(next);
        }
        None
    }

    /// The integer `bits`: plainly, or hidden with or without a known range.
    fn disguised(&self, ty: Type, bits: i64) -> Value {
        if self.one_in(3) {
            return self.int(ty, bits);
        }
        let zero = self.resize(self.load(Type::I64, self.address(self.world.zero, 0), 8), ty);
        let hidden = self.apply_int(Xor, zero, bits);
        if (0..64).contains(&bits) && self.one_in(2) { self.apply_int(And, hidden, 63) } else { hidden }
    }

    fn before<T>(&self, walk: &Walk, build: impl FnOnce() -> T) -> T {
        let inside = self.block.replace(walk.preheader);
        let result = build();
        self.block.set(inside);
        result
    }

    fn invariant(&self, walk: &Walk, ty: Type, bits: i64) -> Value {
        self.before(walk, || self.disguised(ty, bits))
    }

    fn continue_in_new_block(&self, end: impl FnOnce(Block)) {
        let next = self.edit().add_block();
        end(next);
        self.block.set(next);
    }

    pub fn simulated_loop(&self) {
        let Some(most) = self.iterations() else { return };
        let Some(course) = (0..6).filter_map(|_| self.course(most)).max_by_key(|course| course.numbers.len().min(3))
        else {
            return;
        };
        let (ty, first) = (course.ty, course.numbers[0]);
        let (start, bound) = (self.disguised(ty, first), self.disguised(ty, course.bound));
        let step = if self.one_in(6) { self.disguised(ty, course.step) } else { self.int(ty, course.step) };
        if holds(course.predicate, first, course.bound, ty) && !self.one_in(3) {
            self.check(self.icmp(course.predicate, start, bound));
        }
        let (preheader, header) = (self.block.get(), self.edit().add_block());
        self.build(|builder| builder.jump(header));
        self.block.set(header);
        let counter = self.edit().add_phi(header, ty);
        let mut walk = Walk { course: &course, preheader, header, counter, carried: Vec::new() };
        self.repeated(most, || (0..self.between(1, 4)).for_each(|_| self.loop_part(&mut walk)));
        let next = self.with_flags(
            self.apply(Add, &[counter, step]),
            if self.one_in(4) { Flags::empty() } else { course.flags() },
        );
        walk.carried.push([counter, start, next]);
        self.close_loop(&walk, if course.tests_next { next } else { counter }, bound);
        for [phi, _, next] in walk.carried {
            if self.ty(phi).is_int() && !self.one_in(4) {
                self.observe(self.pick(&[phi, next]));
            }
        }
    }

    /// Counts the bits of a byte, by shifting them out or clearing them.
    pub fn bit_loop(&self) {
        let ty = self.pick(&NATIVE_INTS);
        let (start, header) = (self.apply_int(And, self.value(ty), 255), self.edit().add_block());
        self.build(|builder| builder.jump(header));
        self.block.set(header);
        let [left, count] = [ty, Type::I32].map(|ty| self.edit().add_phi(header, ty));
        let fewer = if self.one_in(2) {
            self.apply_int(LShr, left, 1)
        } else {
            self.apply(And, &[self.apply_int(Add, left, -1), left])
        };
        let more = self.apply_int(Add, count, 1);
        let (predicate, bound) = self.pick(&[(Ne, 0), (Ne, 0), (Ugt, 1), (Ugt, 2), (Uge, 4)]);
        let stays = self.icmp_int(predicate, self.pick(&[left, fewer]), bound);
        self.continue_in_new_block(|exit| _ = self.build(|builder| builder.branch(stays, header, exit)));
        self.connect(&[[left, start, fewer], [count, self.zero(Type::I32), more]]);
        self.keep(more);
    }

    /// A loop whose counter has one bit, in which a step of 1 is also one of -1.
    pub fn one_bit_loop(&self) {
        let (predicate, bound) = (self.pick(IntPredicate::ALL), self.below(2) as i64);
        if (0..2).all(|number| holds(predicate, number, bound, Type::I1)) {
            return;
        }
        let [start, step, bound] = [self.below(2) as i64, 1, bound].map(|bits| self.disguised(Type::I1, bits));
        let header = self.edit().add_block();
        self.build(|builder| builder.jump(header));
        self.block.set(header);
        let [counter, count] = [Type::I1, Type::I32].map(|ty| self.edit().add_phi(header, ty));
        let (next, more) = (self.apply(Add, &[counter, step]), self.apply_int(Add, count, 1));
        let stays = self.icmp(predicate, self.pick(&[counter, next]), bound);
        self.continue_in_new_block(|exit| _ = self.build(|builder| builder.branch(stays, header, exit)));
        self.connect(&[[counter, start, next], [count, self.zero(Type::I32), more]]);
        self.keep(more);
    }

    /// Gives each phi its first and its next value.
    fn connect(&self, carried: &[[Value; 3]]) {
        for &[phi, first, next] in carried {
            self.edit().set_operand(phi, 0, first);
            self.edit().set_operand(phi, 1, next);
        }
    }

    fn close_loop(&self, walk: &Walk, mut subject: Value, mut bound: Value) {
        let (course, header) = (walk.course, walk.header);
        let cases = vec![Case { value: course.bound as u64 & mask(course.ty.bits()), successor: 1 }];
        if self.one_in(5) {
            let extension = if course.predicate.is_signed() || self.one_in(2) { SExt } else { ZExt };
            subject = self.build(|builder| builder.resize(subject, Type::I64, extension));
            bound = self.before(walk, || self.build(|builder| builder.resize(bound, Type::I64, extension)));
        }
        let by_switch = course.predicate.is_equality() && self.ty(subject) == course.ty && self.one_in(3);
        let (predicate, form) = (course.predicate, self.below(3));
        self.continue_in_new_block(|exit| {
            self.build(|builder| match form {
                _ if by_switch => {
                    builder.switch(subject, cases, &if predicate == Ne { [header, exit] } else { [exit, header] })
                }
                0 => {
                    let leaves = builder.icmp(predicate.inverse().swapped(), bound, subject);
                    builder.branch(leaves, exit, header)
                }
                _ => {
                    let stays = builder.icmp(predicate, subject, bound);
                    builder.branch(stays, header, exit)
                }
            });
        });
        self.connect(&walk.carried);
    }

    /// Traps unless `condition` holds, which it does.
    fn check(&self, condition: Value) {
        let trap = self.edit().add_block();
        self.continue_in_new_block(|next| {
            self.build(|builder| builder.branch(condition, next, trap));
            self.block.set(trap);
            self.effect(Trap, &[]);
            self.build(|builder| builder.unreachable());
        });
    }

    fn loop_part(&self, walk: &mut Walk) {
        let (course, signed) = (walk.course, self.one_in(2));
        let (least, greatest) = course.extent(signed);
        match self.below(12) {
            0 | 1 => {
                let (predicate, bound) = match (signed, self.one_in(2)) {
                    (true, true) => (Sle, greatest),
                    (false, true) => (Ule, greatest),
                    (true, false) => (Sge, least),
                    (false, false) => (Uge, least),
                };
                self.check(self.icmp(predicate, walk.counter, self.invariant(walk, course.ty, bound as i64)));
            }
            2 | 3 => {
                let near = (self.pick(&[least, greatest]) as i64).wrapping_add(self.pick(&[-1, 0, 0, 1]));
                let (subject, bound) = (
                    self.apply_int(Add, walk.counter, self.pick(&[0, 0, 1, -1])),
                    self.invariant(walk, course.ty, near),
                );
                let opcode = self.pick(&[ICmp, ICmp, ICmp, UAddOverflow, SAddOverflow, USubOverflow, SSubOverflow]);
                let outcome = if opcode == ICmp {
                    self.icmp(self.pick(IntPredicate::ALL), subject, bound)
                } else {
                    self.apply(opcode, &[subject, bound])
                };
                self.add_up(walk, outcome);
            }
            4 => self.add_up(walk, walk.counter),
            5 => self.add_up(
                walk,
                self.apply_int(self.pick(&[Mul, Mul, Shl, SDiv, SRem, URem]), walk.counter, self.between(2, 7) as i64),
            ),
            6 => {
                let mut subject = self.invariant(walk, Type::I32, self.below(2) as i64);
                if self.one_in(2) {
                    let flag = self.edit().add_phi(walk.header, Type::I32);
                    walk.carried.push([flag, subject, self.zero(Type::I32)]);
                    subject = flag;
                }
                let test = || self.icmp_int(Eq, subject, 0);
                let condition =
                    if self.edit().block_of(subject) == walk.header { test() } else { self.before(walk, test) };
                let arm = self.edit().add_block();
                self.continue_in_new_block(|join| {
                    self.build(|builder| builder.branch(condition, arm, join));
                    self.block.set(arm);
                    self.observe(walk.counter);
                    self.build(|builder| builder.jump(join));
                });
            }
            _ => _ = self.walk_memory(walk, signed),
        }
    }

    fn add_up(&self, walk: &mut Walk, addend: Value) {
        let ty = self.pick(&NATIVE_INTS);
        let sum = self.edit().add_phi(walk.header, ty);
        let next = self.apply(self.pick(&[Add, Add, Sub]), &[sum, self.resize(addend, ty)]);
        walk.carried.push([sum, self.invariant(walk, ty, self.below(9) as i64), next]);
    }

    /// Reads, fills or copies elements, through the counter or through pointers of their own. A copy may overlap.
    fn walk_memory(&self, walk: &mut Walk, signed: bool) -> Option<()> {
        let (ty, fields) = (self.pick(&NATIVE_INTS), self.pick(&[1, 1, 1, 2]));
        let (size, (least, greatest)) = (i128::from(ty.bits() / 8), walk.course.extent(signed));
        let by_pointer = self.one_in(3);
        let span = if by_pointer { walk.course.numbers.len() as i128 } else { greatest - least + 1 };
        let bytes = Some((span + 3) * size * fields).filter(|&bytes| bytes <= MOST_BYTES)? as u64;
        let stride = (size * fields) as i64;
        let destination = self.before(walk, || self.raw_region(bytes, true)).base;
        let source =
            if self.one_in(2) { destination } else { self.before(walk, || self.raw_region(bytes, false)).base };
        let wide = self.build(|builder| builder.resize(walk.counter, Type::I64, if signed { SExt } else { ZExt }));
        let index = self.apply(Sub, &[wide, self.invariant(walk, Type::I64, least as i64)]);
        let is_backward = self.one_in(4);
        let [to, from] = [destination, source].map(|base| {
            let shift = self.pick(&[stride, stride, stride + 1, 2 * stride])
                + if by_pointer && is_backward { (span as i64 - 1) * stride } else { 0 };
            let base = self.before(walk, || self.offset(base, shift as u64));
            if !by_pointer {
                return self.push(
                    Node::index(base, index, stride as u32).with_flags(self.some_of(Flags::INBOUNDS)),
                    Type::PTR,
                );
            }
            let pointer = self.edit().add_phi(walk.header, Type::PTR);
            let next = Node::offset(pointer, if is_backward { -stride } else { stride })
                .with_flags(self.some_of(Flags::INBOUNDS));
            walk.carried.push([pointer, base, self.push(next, Type::PTR)]);
            pointer
        });
        let (kind, filler) =
            (self.below(5), self.invariant(walk, ty, self.pick(&[0, 0, -1, 0x0707_0707_0707_0707, 5])));
        for field in 0..fields {
            let [to, from] = [to, from].map(|element| self.offset(element, (field * size) as u64));
            match kind {
                0 => self.add_up(walk, self.load(ty, from, 1)),
                1 => self.store(to, filler, 1),
                2 => self.store(to, self.apply_int(Add, self.load(ty, from, 1), 3), 1),
                _ => self.store(to, self.load(ty, from, 1), 1),
            }
        }
        Some(())
    }
}
