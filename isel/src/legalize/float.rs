//! Floating-point operations that have no instruction.

use hardie_ir::Opcode::*;
use hardie_ir::{Flags, FloatPredicate, IntPredicate, MathFunction, Node, Type, Value, x86};

use super::Legalizer;
use super::rules::{Class, class};
use crate::runtime::{math_name, mode};

impl Legalizer<'_> {
    pub fn lower_float(&mut self, node: Node, ty: Type) -> Value {
        let operands = node.operands();
        let source = self.ty(operands[0]);
        match node.opcode {
            FNeg | FAbs | CopySign => self.change_sign(node, ty),
            FMulAdd if matches!(ty.element(), Type::F32 | Type::F64) && self.rules.features.includes(x86::FMA) => {
                self.emit(Node::new(Fma, operands).with_flags(node.flags), ty)
            }
            FMulAdd => {
                let product = self.emit(Node::new(FMul, &operands[..2]).with_flags(node.flags), ty);
                self.emit(Node::new(FAdd, &[product, operands[2]]).with_flags(node.flags), ty)
            }
            _ if class(source) == Class::Half => self.promote_half(node, ty),
            MinNum | MaxNum => self.extremum(node),
            FCmp => self.compare_softly(node.float_predicate(), operands),
            FAdd | FSub | FMul | FDiv => self.call_library(&format!("__{}tf3", &node.opcode.name()[1..]), ty, operands),
            FRem => self.call_library(&math_name("fmod", ty), ty, operands),
            Fma | Sqrt => self.call_library(&math_name(node.opcode.name(), ty), ty, operands),
            _ => match node.math_function() {
                MathFunction::PowI => self.call_library(&format!("__powi{}2", mode(ty)), ty, operands),
                function if function.gives_integer() => {
                    let long = self.call_library(&math_name(function.name(), source), Type::I64, operands);
                    self.resize(long, ty, SExt)
                }
                function => self.call_library(&math_name(function.name(), ty), ty, operands),
            },
        }
    }

    /// Works on the bits, so that a NaN keeps its payload.
    fn change_sign(&mut self, node: Node, ty: Type) -> Value {
        let bits = self.bits_of(node.operands()[0]);
        let held = self.ty(bits);
        let (sign, rest) = (self.single_bit(held, ty.bits() - 1), self.code.low_ones(held, ty.bits() - 1));
        let mut result =
            if node.opcode == FNeg { self.apply(Xor, &[bits, sign]) } else { self.apply(And, &[bits, rest]) };
        if node.opcode == CopySign {
            let model = self.bits_of(node.operands()[1]);
            let sign = self.apply(And, &[model, sign]);
            result = self.apply(Or, &[result, sign]);
        }
        self.reinterpret(result, ty)
    }

    /// A `float` has over twice the precision of either short type, so rounding twice does no harm. A fused product
    /// needs more.
    fn promote_half(&mut self, mut node: Node, ty: Type) -> Value {
        let wide = if node.opcode == Fma { Type::F64 } else { Type::F32 };
        for operand in node.operands_mut() {
            if self.ty(*operand).is_float() {
                *operand = self.cast(FpExt, *operand, wide);
            }
        }
        if !ty.is_float() {
            return self.emit(node, ty);
        }
        let result = if node.opcode == Fma { self.fuse_halves(node.operands()) } else { self.emit(node, wide) };
        self.cast(FpTrunc, result, ty)
    }

    /// Their product is exact in a `double`. The sum is rounded to an odd number, so that it is no false tie later.
    fn fuse_halves(&mut self, operands: &[Value]) -> Value {
        let (product, addend) = (self.apply(FMul, &operands[..2]), operands[2]);
        let sum = self.apply(FAdd, &[product, addend]);
        // Knuth's two-sum.
        let addend_part = self.apply(FSub, &[sum, product]);
        let product_part = self.apply(FSub, &[sum, addend_part]);
        let errors = [[product, product_part], [addend, addend_part]].map(|pair| self.apply(FSub, &pair));
        let (error, zero) = (self.apply(FAdd, &errors), self.code.zero(Type::F64));
        let is_inexact = self.fcmp(FloatPredicate::One, error, zero);

        let both = [sum, error].map(|number| self.bits_of(number));
        let signs = self.apply(Xor, &both);
        let step_back = self.sign_mask(signs);
        let toward_zero = self.apply(Add, &[both[0], step_back]);
        let odd = self.apply_int(Or, toward_zero, 1);
        let bits = self.select(is_inexact, odd, both[0]);
        self.reinterpret(bits, Type::F64)
    }

    fn extremum(&mut self, node: Node) -> Value {
        let (left, right) = (node.operands()[0], node.operands()[1]);
        let predicate = if node.opcode == MinNum { FloatPredicate::Olt } else { FloatPredicate::Ogt };
        let prefers_right = self.fcmp(predicate, right, left);
        let chosen = self.select(prefers_right, right, left);
        if node.flags.contains(Flags::NO_NANS) {
            return chosen;
        }
        let is_nan = self.fcmp(FloatPredicate::Uno, left, left);
        self.select(is_nan, right, chosen)
    }

    /// Each of libgcc's routines gives a number that relates to zero as the operands do, and fails its test on a NaN.
    fn compare_softly(&mut self, predicate: FloatPredicate, operands: &[Value]) -> Value {
        use FloatPredicate::*;
        let (name, test) = match predicate {
            False | True => return self.code.constant(Type::I1, (predicate == True).into()),
            Oeq => ("__eqtf2", IntPredicate::Eq),
            Une => ("__netf2", IntPredicate::Ne),
            Ogt => ("__gttf2", IntPredicate::Sgt),
            Oge => ("__getf2", IntPredicate::Sge),
            Olt => ("__lttf2", IntPredicate::Slt),
            Ole => ("__letf2", IntPredicate::Sle),
            Uno => ("__unordtf2", IntPredicate::Ne),
            Ueq => {
                let either = [Uno, Oeq].map(|part| self.compare_softly(part, operands));
                return self.apply(Or, &either);
            }
            One | Ord | Ugt | Uge | Ult | Ule => {
                let inverse = self.compare_softly(predicate.inverse(), operands);
                return self.apply_int(Xor, inverse, 1);
            }
        };
        let relation = self.call_library(name, Type::I32, operands);
        self.icmp_int(test, relation, 0)
    }
}
