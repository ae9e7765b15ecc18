//! Conversions to, from and between floating-point types. Each rounds once.

use hardie_ir::IntPredicate::{Slt, Ult};
use hardie_ir::Opcode::*;
use hardie_ir::{Flags, FloatPredicate, Node, Type, Value};

use super::Legalizer;
use super::rules::{Class, class};
use crate::runtime::mode;

/// The layout of `float`, `double`, `x86_fp80` or `fp128`.
struct Format {
    /// The significant bits, the leading one included.
    precision: u32,
    exponent_start: u32,
    bias: u32,
}

impl Format {
    fn of(ty: Type) -> Self {
        let (precision, exponent_start) = match ty {
            Type::F32 => (24, 23),
            Type::F64 => (53, 52),
            Type::F80 => (64, 64),
            _ => (113, 112),
        };
        Self { precision, exponent_start, bias: (1 << (ty.bits() - exponent_start - 2)) - 1 }
    }
}

impl Legalizer<'_> {
    pub fn convert(&mut self, node: Node, ty: Type) -> Value {
        let value = node.operands()[0];
        match node.opcode {
            FpExt => self.extend_float(value, ty),
            FpTrunc => self.truncate_float(value, ty),
            FpToSi | FpToUi => self.float_to_int(value, ty, node.opcode == FpToSi),
            opcode => self.int_to_float(value, ty, opcode == SiToFp || node.flags.contains(Flags::NON_NEGATIVE)),
        }
    }

    fn extend_float(&mut self, value: Value, ty: Type) -> Value {
        let single = match self.ty(value) {
            Type::HALF => self.call_library("__extendhfsf2", Type::F32, &[value]),
            Type::BFLOAT => {
                let bits = self.reinterpret(value, Type::I32);
                let bits = self.apply_int(Shl, bits, 16);
                self.reinterpret(bits, Type::F32)
            }
            source => return self.call_library(&format!("__extend{}tf2", mode(source)), ty, &[value]),
        };
        self.cast(FpExt, single, ty)
    }

    fn truncate_float(&mut self, value: Value, ty: Type) -> Value {
        if ty != Type::BFLOAT {
            let target = if ty == Type::HALF { "hf" } else { mode(ty) };
            return self.call_library(&format!("__trunc{}{target}2", mode(self.ty(value))), ty, &[value]);
        }
        // Older libgccs lack `bfloat`. Adding just under half a unit, and the last bit, rounds to nearest even.
        let single = if self.ty(value) == Type::F32 { value } else { self.round_to_odd(value) };
        let bits = self.bits_of(single);
        let upper = self.apply_int(LShr, bits, 16);
        let (last, biased) = (self.apply_int(And, upper, 1), self.apply_int(Add, bits, 0x7fff));
        let rounded = self.apply(Add, &[biased, last]);
        let (rounded, quiet) = (self.apply_int(LShr, rounded, 16), self.apply_int(Or, upper, 0x40));
        let is_nan = self.fcmp(FloatPredicate::Uno, single, single);
        let result = self.select(is_nan, quiet, rounded);
        self.reinterpret(result, ty)
    }

    /// The `float` next to `value` that is exact or has its last bit set, which a second rounding cannot mistake for a tie.
    fn round_to_odd(&mut self, value: Value) -> Value {
        let nearest = self.cast(FpTrunc, value, Type::F32);
        let back = self.cast(FpExt, nearest, self.ty(value));
        let [wanted, got] = [value, back].map(|number| self.apply(FAbs, &[number]));
        let [overshot, inexact] = [FloatPredicate::Ogt, FloatPredicate::One].map(|predicate| {
            let holds = self.fcmp(predicate, got, wanted);
            self.cast(ZExt, holds, Type::I32)
        });
        let bits = self.bits_of(nearest);
        let toward_zero = self.apply(Sub, &[bits, overshot]);
        let odd = self.apply(Or, &[toward_zero, inexact]);
        self.reinterpret(odd, Type::F32)
    }

    /// 2 to the power of the `i32` `exponent`, which is within the normal range of `ty`.
    fn power_of_two(&mut self, ty: Type, exponent: Value) -> Value {
        let (format, int) = (Format::of(ty), Type::int(ty.bits()));
        let biased = self.apply_int(Add, exponent, format.bias);
        let biased = self.cast(ZExt, biased, int);
        let mut bits = self.apply_int(Shl, biased, format.exponent_start);
        if format.precision == format.exponent_start {
            let leading = self.single_bit(int, format.precision - 1);
            bits = self.apply(Or, &[bits, leading]);
        }
        self.reinterpret(bits, ty)
    }

    /// 2^63 as a `float`, `double` or `x86_fp80`.
    fn signed_limit(&mut self, ty: Type) -> Value {
        let format = Format::of(ty);
        let leading = u128::from(format.precision == format.exponent_start) << 63;
        let bits = u128::from(format.bias + 63) << format.exponent_start | leading;
        self.code.wide_constant(ty, &[bits as u64, (bits >> 64) as u64])
    }

    fn int_to_float(&mut self, value: Value, ty: Type, is_signed: bool) -> Value {
        let bits = self.ty(value).bits();
        let (opcode, extension, un) = if is_signed { (SiToFp, SExt, "") } else { (UiToFp, ZExt, "un") };
        if class(ty) == Class::Half {
            // What a `float` cannot hold exactly is infinite as a `half`.
            let single = match ty == Type::HALF || bits <= 24 {
                true => self.cast(opcode, value, Type::F32),
                false => self.shorten_to_float(value, Type::F32, is_signed, 24),
            };
            return self.cast(FpTrunc, single, ty);
        }
        if bits > 128 {
            return self.shorten_to_float(value, ty, is_signed, 128);
        }
        if bits > 64 || ty == Type::F128 {
            let (int, int_mode) = if bits > 64 { (Type::I128, "ti") } else { (Type::I64, "di") };
            let value = self.cast(extension, value, int);
            return self.call_library(&format!("__float{un}{int_mode}{}", mode(ty)), ty, &[value]);
        }
        if is_signed || bits < 64 {
            let is_short = bits + u32::from(!is_signed) <= 32 && ty != Type::F80;
            let value = self.cast(extension, value, if is_short { Type::I32 } else { Type::I64 });
            return self.cast(SiToFp, value, ty);
        }
        let is_large = self.icmp_int(Slt, value, 0);
        if ty == Type::F80 {
            let (signed, limit) = (self.cast(SiToFp, value, ty), self.signed_limit(ty));
            let raised = self.apply(FAdd, &[signed, limit]);
            let raised = self.apply(FAdd, &[raised, limit]);
            return self.select(is_large, raised, signed);
        }
        // A large number is halved, with its last bit kept for the rounding, and doubled again.
        let halves = [self.apply_int(LShr, value, 1), self.apply_int(And, value, 1)];
        let half = self.apply(Or, &halves);
        let signed = self.select(is_large, half, value);
        let converted = self.cast(SiToFp, signed, ty);
        let doubled = self.apply(FAdd, &[converted, converted]);
        self.select(is_large, doubled, converted)
    }

    /// Converts the top `kept` bits of the magnitude, with the last one set if any below it is, and scales the result.
    fn shorten_to_float(&mut self, value: Value, ty: Type, is_signed: bool, kept: u32) -> Value {
        let int = self.ty(value);
        let magnitude = if is_signed { self.apply(Abs, &[value]) } else { value };
        let zeros = self.apply(Ctlz, &[magnitude]);
        let zeros = self.resize(zeros, Type::I32, ZExt);
        let excess = self.subtract_from(int.bits() - kept, zeros);
        let excess = self.apply_int(SMax, excess, 0);
        let amount = self.resize(excess, int, ZExt);
        let (top, trailing) = (self.apply(LShr, &[magnitude, amount]), self.apply(Cttz, &[magnitude]));
        let is_inexact = self.icmp(Ult, trailing, amount);
        let pieces = [self.cast(Trunc, top, Type::int(kept)), self.cast(ZExt, is_inexact, Type::int(kept))];
        let top = self.apply(Or, &pieces);
        let exponent = self.apply_int(UMin, excess, Format::of(ty).bias);
        let factors = [self.cast(UiToFp, top, ty), self.power_of_two(ty, exponent)];
        let result = self.apply(FMul, &factors);
        if !is_signed {
            return result;
        }
        let (is_negative, negated) = (self.icmp_int(Slt, value, 0), self.apply(FNeg, &[result]));
        self.select(is_negative, negated, result)
    }

    fn float_to_int(&mut self, value: Value, ty: Type, is_signed: bool) -> Value {
        let (source, bits) = (self.ty(value), ty.bits());
        if class(source) == Class::Half {
            let single = self.cast(FpExt, value, Type::F32);
            return self.cast(if is_signed { FpToSi } else { FpToUi }, single, ty);
        }
        let result = if bits > 128 {
            self.decode(value, ty)
        } else if bits > 64 || source == Type::F128 {
            let (int, int_mode) = if bits > 64 { (Type::I128, "ti") } else { (Type::I64, "di") };
            let uns = if is_signed { "" } else { "uns" };
            self.call_library(&format!("__fix{uns}{}{int_mode}", mode(source)), int, &[value])
        } else if is_signed || bits < 64 {
            let is_short = bits + u32::from(!is_signed) <= 32 && source != Type::F80;
            self.cast(FpToSi, value, if is_short { Type::I32 } else { Type::I64 })
        } else {
            let limit = self.signed_limit(source);
            let (is_small, lowered) = (self.fcmp(FloatPredicate::Olt, value, limit), self.apply(FSub, &[value, limit]));
            let [small, large] = [value, lowered].map(|number| self.cast(FpToSi, number, ty));
            let large = self.apply_int(Xor, large, i64::MIN);
            self.select(is_small, small, large)
        };
        self.cast(Trunc, result, ty)
    }

    /// Shifts the significand into an integer that is wider than it.
    fn decode(&mut self, value: Value, ty: Type) -> Value {
        let (format, bits) = (Format::of(self.ty(value)), self.bits_of(value));
        let exponent = self.apply_int(LShr, bits, format.exponent_start);
        let exponent = self.cast(Trunc, exponent, Type::I32);
        let exponent = self.apply_int(And, exponent, 2 * format.bias + 1);
        let fraction = self.cast(Trunc, bits, Type::int(format.precision - 1));
        let pieces = [self.cast(ZExt, fraction, ty), self.single_bit(ty, format.precision - 1)];
        let significand = self.apply(Or, &pieces);
        let up = self.apply_int(Sub, exponent, format.bias + format.precision - 1);
        let down = self.subtract_from(0, up);
        let down = self.apply_int(SMin, down, format.precision);
        let magnitude = [(Shl, up), (LShr, down)].into_iter().fold(significand, |number, (shift, amount)| {
            let amount = self.apply_int(SMax, amount, 0);
            let amount = self.cast(ZExt, amount, ty);
            self.apply(shift, &[number, amount])
        });
        let is_negative = self.icmp_int(Slt, bits, 0);
        let sign = self.cast(SExt, is_negative, ty);
        self.negate_by(magnitude, sign)
    }
}
