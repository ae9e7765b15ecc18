//! Floating-point arithmetic and conversions, on scalars and vectors.

use hardie_ir::Opcode::{self, *};
use hardie_ir::{Flags, FloatPredicate, IntPredicate, MathFunction, Node, Shape, Type, Value};

use crate::body::Body;
use crate::constant::{self, float_bits};

impl Body<'_> {
    fn float_type(&self) -> Option<Type> {
        self.type_where(|ty| ty.element().is_float())
    }

    fn fcmp(&self, predicate: FloatPredicate, left: Value, right: Value) -> Value {
        self.build(|builder| builder.fcmp(predicate, left, right))
    }

    /// `2^exponent`, or infinity if that is too large.
    pub fn power_of_two(&self, ty: Type, exponent: i64) -> Value {
        self.bits(ty, float_bits(ty.element(), false, exponent, 0))
    }

    /// A value whose bits are all determined: a number in place of any NaN.
    pub fn canonical(&self, value: Value) -> Value {
        let ty = self.ty(value);
        if !ty.element().is_float() {
            return value;
        }
        self.select(self.fcmp(FloatPredicate::Uno, value, value), self.power_of_two(ty, 3), value)
    }

    pub fn fresh_float(&self, ty: Type) -> Value {
        let source = self.value(self.pick(&[Type::I8, Type::I16, Type::I32]));
        if self.one_in(2) {
            self.select(self.cast(Trunc, source, Type::I1), self.constant(ty), self.constant(ty))
        } else {
            self.apply(FDiv, &[self.cast(SiToFp, source, ty), self.power_of_two(ty, self.below(6) as i64)])
        }
    }

    pub fn float_comparison(&self, ty: Type) -> Value {
        self.fcmp(self.pick(FloatPredicate::ALL), self.value(ty), self.operand(ty))
    }

    pub fn float_statement(&self) {
        if let Some(ty) = self.float_type() {
            self.keep(self.float_operation(ty));
        }
    }

    pub fn float_operation(&self, ty: Type) -> Value {
        use MathFunction::{Ceil, Floor, LdExp, NearbyInt, Rint, Round, RoundEven};
        let (first, other) = (self.value(ty), || self.operand(ty));
        // Which zero is the smaller is left open, so neither operand may be -0.
        let no_negative_zero = |value| self.apply(FAdd, &[value, self.zero(ty)]);
        match self.below(20) {
            0..=8 => self.apply(self.pick(&[FAdd, FSub, FMul, FDiv]), &[first, other()]),
            9 => self.apply(self.pick(&[FSub, FDiv, FRem]), &[other(), first]),
            10..=12 => self.apply(self.pick(&[FNeg, FAbs, Sqrt]), &[first]),
            13 => self.apply(CopySign, &[first, self.canonical(other())]),
            14 => self.apply(self.pick(&[MinNum, MaxNum]), &[first, other()].map(no_negative_zero)),
            15 => self.apply(Fma, &[first, other(), other()]),
            16 => {
                let function = self.pick(&[Floor, Ceil, MathFunction::Trunc, Rint, NearbyInt, Round, RoundEven]);
                self.push(Node::math(function, &[first]), ty)
            }
            17 => self.push(Node::math(LdExp, &[first, self.exponent(ty.with_element(Type::I32))]), ty),
            _ => {
                let second = other();
                let [if_true, if_false] = self.pick(&[[first, second], [second, first]]);
                self.select(self.fcmp(self.pick(FloatPredicate::ALL), first, second), if_true, if_false)
            }
        }
    }

    fn exponent(&self, ty: Type) -> Value {
        if self.one_in(2) { self.int(ty, self.below(9) as i64 - 3) } else { self.apply_int(AShr, self.value(ty), 28) }
    }

    pub fn float_cast(&self) {
        let Some(ty) = self.float_type() else { return };
        let (integer, bits) =
            (ty.with_element(self.int_type().element()), ty.with_element(Type::int(ty.element().bits())));
        self.keep(match self.below(9) {
            0 | 1 => self.cast(self.pick(&[SiToFp, UiToFp]), self.value(integer), ty),
            2 => {
                let positive = self.apply_int(SMax, self.value(integer), 0);
                self.with_flags(self.cast(UiToFp, positive, ty), Flags::NON_NEGATIVE)
            }
            3 | 4 => self.convert_in_range(self.value(ty), integer),
            5 => self.cast(Bitcast, self.canonical(self.value(ty)), bits),
            6 => self.float_from_bits(self.value(bits), ty),
            _ => self.change_precision(self.value(ty)),
        });
    }

    /// A clean value with the bits of an integer, unless they are a NaN's or break the rules of x87.
    pub fn float_from_bits(&self, mut bits: Value, ty: Type) -> Value {
        if ty.element() == Type::F80 {
            bits = self.apply(Or, &[bits, self.bits(self.ty(bits), 3 << 63)]);
        }
        self.canonical(self.cast(Bitcast, bits, ty))
    }

    fn change_precision(&self, value: Value) -> Value {
        let from = self.ty(value);
        let other = self.type_where(|ty| ty.is_float() && ty.bits() != from.element().bits());
        let to = from.with_element(other.unwrap_or(if from.element() == Type::F64 { Type::F32 } else { Type::F64 }));
        self.cast(if to.bits() > from.bits() { FpExt } else { FpTrunc }, value, to)
    }

    /// Converts to an integer, and drops the result where that is out of range.
    fn convert_in_range(&self, value: Value, mut integer: Type) -> Value {
        let (ty, width) = (self.ty(value), i64::from(integer.element().bits()));
        let below = |value, exponent| self.fcmp(FloatPredicate::Olt, value, self.power_of_two(ty, exponent));
        let magnitude = self.apply(FAbs, &[value]);
        let (result, fits) = match self.below(5) {
            0 | 1 => (self.cast(FpToSi, value, integer), below(magnitude, width - 1)),
            2 | 3 => (self.cast(FpToUi, magnitude, integer), below(magnitude, width)),
            _ => {
                use MathFunction::{LRint, LRound, LlRint, LlRound};
                integer = ty.with_element(Type::I64);
                (
                    self.push(Node::math(self.pick(&[LRound, LlRound, LRint, LlRint]), &[value]), integer),
                    below(magnitude, 62),
                )
            }
        };
        self.select(fits, result, self.operand(integer))
    }

    /// Any operation with any fast-math flags, on any operands.
    pub fn wild_float(&self) {
        let Some(ty) = self.float_type() else { return };
        let operand = || self.wild_operand(ty);
        let opcode: Opcode = self.opcode_of(|shape| matches!(shape, Shape::Float(_)));
        let result = match (self.below(12), opcode.shape()) {
            (0..=3, _) => self.any_math(ty),
            (4, _) => self.fcmp(self.pick(FloatPredicate::ALL), operand(), operand()),
            (5, _) => self.select(self.condition(), operand(), operand()),
            (6, _) => self.change_precision(operand()),
            (_, Shape::Float(count)) => self.apply(opcode, &[operand(), operand(), operand()][..count.into()]),
            _ => unreachable!("the opcode was chosen for its shape"),
        };
        self.keep_wild(
            self.with_flags(result, if self.one_in(2) { self.some_of(Flags::FAST) } else { Flags::empty() }),
        );
        if self.one_in(8) {
            let integer = ty.with_element(self.int_type().element());
            let converted = self.cast(self.pick(&[FpToSi, FpToUi]), operand(), integer);
            self.keep_wild(self.icmp(IntPredicate::Sgt, converted, self.int(integer, constant::integer(self, 8))));
        }
    }

    fn any_math(&self, ty: Type) -> Value {
        let function = self.pick(MathFunction::ALL);
        let mut operands = vec![self.wild_operand(ty)];
        operands.extend(match function {
            MathFunction::PowI => Some(self.exponent(Type::I32)),
            MathFunction::LdExp => Some(self.operand(ty.with_element(Type::I32))),
            _ => function.is_binary().then(|| self.wild_operand(ty)),
        });
        self.push(
            Node::math(function, &operands),
            if function.gives_integer() { ty.with_element(Type::I64) } else { ty },
        )
    }
}
