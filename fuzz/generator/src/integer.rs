//! Integer arithmetic, on scalars and vectors: single operations, small trees, idioms, and flags that hold.

use hardie_ir::IntPredicate::{self, Eq, Ne, Sge, Sgt, Slt, Ugt, Ult};
use hardie_ir::Opcode::{self, *};
use hardie_ir::{Flags, Shape, Type, Value, mask};

use crate::body::{Body, Known};
use crate::constant;

const COMMON: &[Opcode] = &[Add, Sub, And, Or, Xor, Mul, Shl, LShr, AShr, Add, And];

impl Body<'_> {
    pub fn integer_statement(&self) {
        self.keep(self.integer_operation(self.int_type()));
    }

    fn integer_opcode(&self, ty: Type) -> Opcode {
        let opcode =
            if self.one_in(3) { self.opcode_of(|shape| matches!(shape, Shape::Int(_))) } else { self.pick(COMMON) };
        if opcode == Bswap && !ty.element().bits().is_multiple_of(16) { Ctpop } else { opcode }
    }

    pub fn integer_operation(&self, ty: Type) -> Value {
        let first = if self.one_in(12) { self.constant(ty) } else { self.value(ty) };
        self.operate_on(first, || self.operand(ty))
    }

    /// Any clean operation on `first` and values from `other`.
    pub fn operate_on(&self, first: Value, other: impl Fn() -> Value) -> Value {
        let opcode = self.integer_opcode(self.ty(first));
        self.apply(opcode, &self.defined_operands(opcode, first, other))
    }

    /// Operands on which `opcode`, without flags, is defined and gives no poison.
    fn defined_operands(&self, opcode: Opcode, first: Value, other: impl Fn() -> Value) -> Vec<Value> {
        let ty = self.ty(first);
        match (opcode, opcode.shape()) {
            (Shl | LShr | AShr, _) => vec![first, self.amount(ty, other)],
            (UDiv | URem, _) => vec![first, self.divisor(ty, false, other)],
            // The only signed divisor of one bit is -1.
            (SDiv | SRem, _) if ty.element() == Type::I1 => vec![self.zero(ty), self.int(ty, 1)],
            (SDiv | SRem, _) => vec![first, self.divisor(ty, true, other)],
            (_, Shape::Int(1)) => vec![first],
            (_, Shape::Int(3)) => vec![first, if self.one_in(2) { first } else { other() }, other()],
            _ => vec![first, other()],
        }
    }

    fn constant_amount(&self, ty: Type) -> Value {
        let width = u64::from(ty.element().bits());
        let last = self.last_constant.get() as u64;
        let usual = [last, last, width.wrapping_sub(last), width - 1, 1, 2, 3, 8, 16, width / 2];
        self.lanes_of(ty, || (if self.one_in(3) { self.below(width) } else { self.pick(&usual) % width }) as i64)
    }

    /// A shift amount below the width.
    fn amount(&self, ty: Type, variable: impl Fn() -> Value) -> Value {
        let width = ty.element().bits();
        match self.below(8) {
            _ if width == 1 => self.zero(ty),
            0..=4 => self.constant_amount(ty),
            5 => self.apply_int(URem, variable(), width.into()),
            _ => self.apply_int(And, variable(), (1 << width.ilog2()) - 1),
        }
    }

    /// Neither 0 nor, if `signed`, -1.
    fn divisor(&self, ty: Type, signed: bool, variable: impl Fn() -> Value) -> Value {
        let all = mask(ty.element().bits().min(64));
        let is_safe = |number: &i64| *number as u64 & all != 0 && (!signed || *number as u64 & all != all);
        let constant =
            self.lanes_of(ty, || Some(constant::integer(self, ty.element().bits())).filter(is_safe).unwrap_or(1));
        match self.below(4) {
            0 | 1 => constant,
            2 if !signed => self.apply_int(Or, variable(), 1),
            _ => {
                let value = variable();
                let is_safe = self.icmp_int(Ugt, self.apply_int(Add, value, signed.into()), signed.into());
                self.select(is_safe, value, constant)
            }
        }
    }

    /// An expression over a few leaves whose inner values have one use, or are shared: what peephole rules match.
    pub fn integer_tree(&self) {
        let ty = self.int_type();
        let mut leaves = vec![self.value(ty), self.value(ty)];
        if self.one_in(3) {
            leaves.push(self.tree(&leaves, 1));
        }
        let depth = self.between(1, 3) as u32;
        self.keep(if self.one_in(4) { self.tree_condition(&leaves, depth) } else { self.tree(&leaves, depth.max(2)) });
    }

    fn subtree(&self, leaves: &[Value], depth: u32) -> Value {
        match self.below(6) {
            0 | 1 => self.constant(self.ty(leaves[0])),
            2 | 3 => self.pick(leaves),
            _ => self.tree(leaves, depth),
        }
    }

    fn tree(&self, leaves: &[Value], depth: u32) -> Value {
        let Some(depth) = depth.checked_sub(1) else { return self.pick(leaves) };
        let (ty, other) = (self.ty(leaves[0]), || self.subtree(leaves, depth));
        match self.below(16) {
            0 => self.apply_int(Xor, self.tree(leaves, depth), -1),
            1 => self.apply(
                Sub,
                &[if self.one_in(2) { self.zero(ty) } else { self.constant(ty) }, self.tree(leaves, depth)],
            ),
            2 | 3 => self.select(self.tree_condition(leaves, depth), other(), other()),
            4 => self.resize(self.tree_condition(leaves, depth), ty),
            5 | 6 => {
                let inner = ty.with_element(self.int_type().element());
                let leaves: Vec<_> = [self.tree(leaves, depth), leaves[1]].map(|leaf| self.resize(leaf, inner)).into();
                self.resize(if self.one_in(3) { leaves[0] } else { self.tree(&leaves, 1) }, ty)
            }
            7 => self.flagged(self.tree(leaves, depth), other),
            _ => self.operate_on(self.tree(leaves, depth), other),
        }
    }

    fn tree_condition(&self, leaves: &[Value], depth: u32) -> Value {
        if depth > 0 && self.one_in(4) {
            return self.combine(self.tree_condition(leaves, depth - 1), self.tree_condition(leaves, depth - 1));
        }
        self.icmp(self.predicate(), self.tree(leaves, depth), self.subtree(leaves, depth))
    }

    fn predicate(&self) -> IntPredicate {
        if self.one_in(4) { self.pick(&[Eq, Ne]) } else { self.pick(IntPredicate::ALL) }
    }

    fn combine(&self, left: Value, right: Value) -> Value {
        match self.below(4) {
            0 => self.select(left, right, self.zero(self.ty(left))),
            1 => self.select(left, self.int(self.ty(left), 1), right),
            _ => self.apply(self.pick(&[And, Or, Xor]), &[left, right]),
        }
    }

    /// A clean `i1`.
    pub fn condition(&self) -> Value {
        let ty = self.type_where(|ty| ty.is_scalar()).unwrap_or(Type::I32);
        let earlier =
            || self.find(|known| if let Known::Compared(left, right) = known { Some((left, right)) } else { None });
        match self.below(12) {
            0 => self.value(Type::I1),
            1 => self.combine(self.comparison(ty), self.comparison(ty)),
            2 | 3 if let Some((left, right)) = earlier() => {
                self.icmp(self.predicate(), left, if self.one_in(2) { right } else { self.constant(self.ty(left)) })
            }
            4 if self.one_in(2) => self.apply(Expect, &[self.comparison(ty), self.constant(Type::I1)]),
            _ => self.comparison(ty),
        }
    }

    /// A clean test of values of type `ty`, lane by lane.
    pub fn comparison(&self, ty: Type) -> Value {
        if ty.element().is_float() {
            return self.float_comparison(ty);
        }
        let left = self.value(ty);
        if ty == Type::PTR {
            return self.icmp(self.pick(&[Eq, Ne]), left, if self.one_in(4) { self.zero(ty) } else { self.value(ty) });
        }
        let against_zero = |value| self.icmp_int(self.pick(&[Eq, Ne, Eq, Ne, Slt, Sgt, Sge, Ugt]), value, 0);
        match self.below(10) {
            0 => against_zero(self.apply(And, &[left, self.operand(ty)])),
            1 => against_zero(self.keep(self.operate_on(left, || self.operand(ty)))),
            2 => against_zero(
                self.apply(And, &[left, self.apply(Shl, &[self.int(ty, 1), self.amount(ty, || self.value(ty))])]),
            ),
            3 => {
                let (opcode, operands) = (self.opcode_of(|shape| shape == Shape::Overflow), [left, self.operand(ty)]);
                let plain = [Add, Sub, Mul][(opcode as usize - UAddOverflow as usize) / 2];
                self.keep(self.apply(plain, &operands));
                self.apply(opcode, &operands)
            }
            _ => {
                let right = self.operand(ty);
                if ty.is_scalar() {
                    self.learn(Known::Compared(left, right));
                }
                self.icmp(self.predicate(), left, right)
            }
        }
    }

    pub fn select_statement(&self) {
        let ty = self.type_where(|_| true).unwrap_or(Type::I32);
        let condition = if ty.is_vector() && !self.one_in(4) { self.comparison(ty) } else { self.condition() };
        let chosen = self.keep(self.select(condition, self.operand(ty), self.operand(ty)));
        if self.one_in(8) {
            self.keep(self.apply(Freeze, &[chosen]));
        }
    }

    pub fn integer_cast(&self) {
        let from = self.int_type();
        let (value, to) = (self.value(from), from.with_element(Type::int(self.any_type().element().bits().max(1))));
        let (result, is_wider) = (self.resize(value, to), to.bits() > from.bits());
        if to == from || self.one_in(2) {
            self.keep(result);
        } else if is_wider {
            let flagged = self.with_flags(self.cast(ZExt, value, to), Flags::NON_NEGATIVE);
            self.keep(self.select(self.icmp_int(Sge, value, 0), flagged, result));
        } else {
            let (flag, extension) = self.pick(&[(Flags::NUW, ZExt), (Flags::NSW, SExt)]);
            let fitting = self.cast(extension, result, from);
            self.keep(self.with_flags(self.cast(Trunc, self.apply_int(AShr, fitting, 1), to), flag));
        }
    }

    pub fn flagged_statement(&self) {
        let ty = self.int_type();
        if self.one_in(8) {
            let (left, right) = (self.value(ty), self.operand(ty));
            let flagged = self.with_flags(self.icmp(self.predicate(), left, right), Flags::SAME_SIGN);
            let holds = self.icmp_int(Sge, self.apply(Xor, &[left, right]), 0);
            self.keep(self.select(holds, flagged, self.zero(self.ty(holds))));
        } else if self.one_in(2) && ty.element().bits() >= 16 {
            // Operands of a quarter of the width leave room for two operations.
            let small = || self.apply_int(LShr, self.operand(ty), (ty.element().bits() * 3 / 4 + 1).into());
            let step = |left| {
                self.with_flags(self.apply(self.pick(&[Add, Mul]), &[left, small()]), self.some_of(Add.allowed_flags()))
            };
            let sum = step(step(small()));
            self.keep(self.with_flags(self.apply(Sub, &[self.keep(sum), small()]), Flags::NSW));
        } else {
            self.keep(self.flagged(self.value(ty), || self.operand(ty)));
        }
    }

    /// An operation with a flag, and a select that drops its result where that is poison.
    fn flagged(&self, first: Value, other: impl Fn() -> Value) -> Value {
        let opcode = self.pick(&[Add, Sub, Mul, Shl, Add, Sub, Or, LShr, AShr, UDiv, SDiv, Abs, Ctlz, Cttz]);
        let operands = self.defined_operands(opcode, first, &other);
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let wrap = self.pick(&[Flags::NSW, Flags::NUW]);
        let flag = if opcode.allowed_flags().contains(Flags::NUW) { wrap } else { opcode.allowed_flags() };
        let choose = |signed, unsigned| if flag == Flags::NSW { signed } else { unsigned };
        let loses_bits = |back| self.icmp(Ne, self.apply(back, &[self.apply(opcode, &operands), last]), first);
        let is_poison = match opcode {
            Add => self.apply(choose(SAddOverflow, UAddOverflow), &operands),
            Sub => self.apply(choose(SSubOverflow, USubOverflow), &operands),
            Mul => self.apply(choose(SMulOverflow, UMulOverflow), &operands),
            Shl => loses_bits(choose(AShr, LShr)),
            LShr | AShr => loses_bits(Shl),
            UDiv | SDiv => loses_bits(Mul),
            Or => self.icmp_int(Ne, self.apply(And, &operands), 0),
            Abs => self.icmp_int(Slt, self.apply(Abs, &operands), 0),
            _ => self.icmp_int(Eq, first, 0),
        };
        let width = self.int(self.ty(first), self.ty(first).element().bits().into());
        let instead = if self.one_in(3) { width } else { other() };
        let result = self.select(is_poison, instead, self.with_flags(self.apply(opcode, &operands), flag));
        // The same without the flag, which must not inherit it.
        if self.one_in(3) {
            self.keep(self.apply(opcode, &operands));
        }
        result
    }

    /// Any operation that cannot trap, with any flags, on any operands.
    pub fn wild_integer(&self) {
        let ty = self.int_type();
        let (opcode, operand) = (self.integer_opcode(ty), || self.wild_operand(ty));
        let result = match (self.below(8), opcode.shape()) {
            (0, _) => self.icmp(self.predicate(), operand(), operand()),
            (1, _) => self.select(self.wild_operand(ty.with_element(Type::I1)), operand(), operand()),
            (2, _) => self.apply(Freeze, &[operand()]),
            (_, Shape::Int(count)) if opcode.is_speculatable() => {
                self.apply(opcode, &[operand(), operand(), operand()][..count.into()])
            }
            _ => self.apply(opcode, &self.defined_operands(opcode, self.value(ty), || self.operand(ty))),
        };
        let allowed = self.edit().opcode(result).allowed_flags();
        let is_select = self.edit().opcode(result) == Select;
        self.keep_wild(self.with_flags(result, if is_select { Flags::empty() } else { self.some_of(allowed) }));
    }

    /// Shapes that one instruction, or one shorter expression, can compute.
    pub fn integer_idiom(&self) {
        let ty = self.int_type();
        let (x, y, width) = (self.value(ty), self.value(ty), i64::from(ty.element().bits()));
        let binary = |opcode, left, right| self.apply(opcode, &[left, right]);
        let (negated, inverted) = (|value| binary(Sub, self.zero(ty), value), |value| self.apply_int(Xor, value, -1));
        let (amount, shift) = (|| self.amount(ty, || y), self.below(width as u64) as i64);
        let one_bit = || binary(Shl, self.int(ty, 1), amount());
        let double = ty.with_element(Type::int(2 * width as u32));
        self.keep(match self.below(15) {
            0 => binary(self.pick(&[And, Xor, Or]), x, self.apply_int(Add, x, -1)),
            1 => binary(And, x, negated(x)),
            2 => binary(self.pick(&[And, Or]), inverted(x), y),
            3 => binary(
                Or,
                self.apply_int(Shl, x, shift),
                self.apply_int(LShr, self.pick(&[x, y]), (width - shift) % width),
            ),
            4 => {
                let left = amount();
                let right = self.apply_int(And, negated(left), width - 1);
                binary(Or, binary(Shl, x, left), binary(LShr, x, right))
            }
            5 => binary(And, binary(LShr, x, amount()), self.int(ty, mask(self.between(1, 64) as u32) as i64)),
            6 => binary(And, x, self.apply_int(Add, one_bit(), -1)),
            7 => {
                if self.one_in(3) {
                    binary(And, x, inverted(one_bit()))
                } else {
                    binary(self.pick(&[Or, Xor]), x, one_bit())
                }
            }
            8 => binary(Add, binary(Add, x, self.apply_int(Shl, y, shift % 4)), self.constant(ty)),
            9 => self.select(self.icmp(self.predicate(), x, y), self.pick(&[x, y]), self.pick(&[y, x])),
            10 => self.select(self.icmp_int(self.pick(&[Slt, Sgt, Sge]), x, self.pick(&[0, -1, 1])), negated(x), x),
            11 => {
                let sum = self.keep(binary(Add, x, y));
                binary(self.pick(&[Add, Sub]), self.value(ty), self.resize(self.icmp(Ult, sum, x), ty))
            }
            12 => {
                let extension = self.pick(&[ZExt, SExt]);
                let product = binary(Mul, self.cast(extension, x, double), self.cast(extension, y, double));
                self.cast(Trunc, self.apply_int(LShr, product, width), ty)
            }
            13 if self.one_in(2) => {
                let divisor = self.int(ty, self.pick(&[3, 6, 7, 12, 100]));
                let remainder = self.pick(&[URem, SRem]);
                let operands = self.defined_operands(remainder, x, || divisor);
                self.resize(self.icmp(self.pick(&[Eq, Ne]), self.apply(remainder, &operands), self.int(ty, 0)), ty)
            }
            13 => {
                let (quotient, remainder) = self.pick(&[(UDiv, URem), (SDiv, SRem)]);
                let operands = self.defined_operands(quotient, x, || y);
                self.keep(self.apply(quotient, &operands));
                self.apply(remainder, &operands)
            }
            _ => binary(self.pick(&[AShr, LShr]), self.apply_int(Shl, x, shift), self.constant_amount(ty)),
        });
    }
}
