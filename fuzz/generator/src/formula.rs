//! Formulas for one lane of a vectorizable loop or group. Each can be built several times, for different fields.

use hardie_ir::IntPredicate::{self, Sgt, Slt};
use hardie_ir::Opcode::{self, *};
use hardie_ir::{Type, Value};

use crate::body::Body;
use crate::entropy::Entropy;

/// An integer that is never poison.
pub(crate) enum Formula {
    /// Something that the surrounding code supplies, by an arbitrary number.
    Input(u8),
    /// The first number, plus the second for each field.
    Constant(i64, i64),
    /// The first opcode for even fields, and the second for odd ones.
    Binary([Opcode; 2], Box<[Formula; 2]>),
    /// A shift or a division.
    ByConstant(Opcode, Box<Formula>, i64),
    Absolute(Box<Formula>),
    /// Truncated to so many bits, and extended again.
    Narrow(Box<Formula>, u32, Opcode),
    /// Between two bounds, by selects if the flag is set.
    Clamp(Box<Formula>, [i64; 2], bool),
    /// Compares the first two and gives one of the others, by a branch if the flag is set.
    Choose(IntPredicate, Box<[Formula; 4]>, bool),
    /// An operation on two short numbers as floats.
    Floats(Opcode, Type, Box<[Formula; 2]>),
}

const NUMBERS: [i64; 16] = [0, 1, 2, 3, 15, 26, 77, 97, 127, 128, 255, 256, 32767, 65535, -1, -128];
const BOUNDS: [[i64; 2]; 7] = [[0, 255], [0, 255], [-128, 127], [-32768, 32767], [0, 65535], [16, 235], [-1, 256]];

impl Formula {
    /// One for integers of `bits` bits.
    pub fn new(entropy: &Entropy, bits: u32, depth: u32) -> Self {
        use Formula::*;
        let constant = || Constant(entropy.pick(&NUMBERS), entropy.pick(&[0, 0, 0, 1, 8]));
        let inner = || Self::new(entropy, bits, depth.saturating_sub(entropy.between(1, 2) as u32));
        let second = || if entropy.one_in(3) { constant() } else { inner() };
        let binary = |opcode, left, right| Binary([opcode; 2], Box::new([left, right]));
        let shifted =
            |formula, count: u32| ByConstant(entropy.pick(&[LShr, AShr]), Box::new(formula), (count % bits).into());
        match entropy.below(20) {
            _ if depth == 0 => Input(entropy.byte()),
            0..=5 => binary(entropy.pick(&[Add, Add, Sub, Mul, Mul, And, Or, Xor]), inner(), second()),
            6 => binary(entropy.pick(&[UMin, UMax, SMin, SMax]), inner(), second()),
            7 => Binary([Add, Sub], Box::new([inner(), inner()])),
            8 | 9 => {
                ByConstant(entropy.pick(&[Shl, LShr, AShr]), inner().into(), entropy.below(bits.min(20).into()) as i64)
            }
            10 => ByConstant(entropy.pick(&[UDiv, SDiv, URem, SRem]), inner().into(), entropy.pick(&[3, 8, 10, 127])),
            11 => Absolute(if entropy.one_in(3) { inner() } else { binary(Sub, inner(), inner()) }.into()),
            12 => Narrow(inner().into(), entropy.pick(&[8, 16, 32]).min(bits), entropy.pick(&[ZExt, SExt])),
            13 | 14 => Clamp(
                binary(entropy.pick(&[Add, Sub, Mul]), inner(), second()).into(),
                entropy.pick(&BOUNDS),
                entropy.one_in(2),
            ),
            15 => shifted(binary(Add, binary(Add, inner(), inner()), Constant(1, 0)), 1),
            16 => shifted(binary(Mul, inner(), second()), entropy.pick(&[8, 15, 16, 17])),
            17 if bits >= 32 => Floats(
                entropy.pick(&[FAdd, FSub, FMul]),
                entropy.pick(&[Type::F32, Type::F64]),
                Box::new([inner(), inner()]),
            ),
            _ => Choose(
                entropy.pick(IntPredicate::ALL),
                Box::new([inner(), second(), second(), second()]),
                entropy.one_in(2),
            ),
        }
    }

    pub fn build(&self, body: &Body, ty: Type, field: u64, input: &dyn Fn(u8) -> Value) -> Value {
        let build = |formula: &Formula| formula.build(body, ty, field, input);
        match self {
            &Self::Input(number) => input(number),
            &Self::Constant(first, step) => body.int(ty, first + step * field as i64),
            Self::Binary(opcodes, sides) => {
                body.apply(opcodes[field as usize % 2], &[build(&sides[0]), build(&sides[1])])
            }
            Self::ByConstant(opcode, inner, number) => body.apply_int(*opcode, build(inner), *number),
            Self::Absolute(inner) => body.apply(Abs, &[build(inner)]),
            Self::Narrow(inner, bits, extension) => {
                body.extend(body.extend(build(inner), Type::int(*bits), ZExt), ty, *extension)
            }
            Self::Clamp(inner, bounds, by_selects) => {
                let (value, [low, high]) = (build(inner), bounds.map(|bound| body.int(ty, bound)));
                if !by_selects {
                    return body.apply(SMin, &[body.apply(SMax, &[value, low]), high]);
                }
                body.select(body.icmp(Slt, value, low), low, body.select(body.icmp(Sgt, value, high), high, value))
            }
            Self::Choose(predicate, parts, by_branch) => {
                let condition = body.icmp(*predicate, build(&parts[0]), build(&parts[1]));
                if *by_branch {
                    body.diamond(condition, |side| build(&parts[2 + side]))
                } else {
                    body.select(condition, build(&parts[2]), build(&parts[3]))
                }
            }
            Self::Floats(opcode, float, sides) => {
                let short = |side| {
                    body.cast(SiToFp, body.extend(body.extend(build(side), Type::I16, ZExt), Type::I32, SExt), *float)
                };
                body.extend(
                    body.cast(FpToSi, body.apply(*opcode, &[short(&sides[0]), short(&sides[1])]), Type::I32),
                    ty,
                    SExt,
                )
            }
        }
    }
}

impl Body<'_> {
    /// Brings an integer to the width of `ty`.
    pub fn extend(&self, value: Value, ty: Type, extension: Opcode) -> Value {
        self.build(|builder| builder.resize(value, ty, extension))
    }

    /// The result of `arm`, which gets 0 if `condition` holds and else 1.
    pub fn diamond(&self, condition: Value, arm: impl Fn(usize) -> Value) -> Value {
        let [yes, no, join] = [(); 3].map(|()| self.edit().add_block());
        self.build(|builder| builder.branch(condition, yes, no));
        let results = [(yes, 0), (no, 1)].map(|(block, side)| {
            self.block.set(block);
            let result = arm(side);
            self.build(|builder| builder.jump(join));
            result
        });
        self.block.set(join);
        self.build(|builder| {
            let (node, ty) = (builder.list_node(Phi, &results), builder.ty(results[0]));
            let phi = builder.create(node, ty);
            builder.append_phi(join, phi);
            phi
        })
    }
}
