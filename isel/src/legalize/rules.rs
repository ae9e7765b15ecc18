//! What is legal.
//!
//! | Type | Besides phis, selects, `freeze`, arguments and results |
//! |---|---|
//! | `i1` | `and`, `or`, `xor`, `trunc` to it, extensions from it |
//! | `i8` to `i64`, `ptr` | memory, atomics, arithmetic; a few operations need 32 bits or a CPU feature |
//! | `float`, `double` | memory, arithmetic, signed conversions with `i32` and `i64` |
//! | `x86_fp80` | memory, arithmetic, signed conversions with `i64` |
//! | `fp128` | memory, casts to and from vectors |
//! | Vectors that fit a register | what `vector/rules.rs` says |
//!
//! No aggregate is legal here, though the output has some: a call or landing pad may give a flat struct that only
//! `extractvalue` uses, and a return takes one from a chain of `insertvalue` or from a `musttail` call.

use hardie_ir::{
    Context, Features, Flags, Function, MathFunction, Node, Opcode, Ordering, RmwOperation, SignatureId, Type, Value,
    x86,
};

/// The type that stands for the contents of a vector register.
pub const REGISTER: Type = Type::I64.vector(2);

/// The longest `memcpy` or `memset`, and the longest `memmove`, that the selector spells out.
const INLINE_BYTES: u64 = 128;
const INLINE_MOVE_BYTES: u64 = 64;

/// How values of a type are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// As they are.
    Legal,
    /// An integer of an odd width: zero-extended in its [`container`].
    Odd,
    /// An integer of several whole limbs: as `i64`s, the least significant first.
    Wide,
    /// `half` or `bfloat`: by its bits, in an `i16`.
    Half,
    /// An aggregate, field by field; or a vector, as its [`Holding`](super::vector::Holding) says.
    Compound,
}

#[inline]
pub fn class(ty: Type) -> Class {
    match ty {
        Type::VOID | Type::I1 | Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::PTR => Class::Legal,
        Type::HALF | Type::BFLOAT => Class::Half,
        _ if ty.is_int() && ty.bits().is_multiple_of(64) => Class::Wide,
        _ if ty.is_int() => Class::Odd,
        _ if ty.is_float() => Class::Legal,
        _ => Class::Compound,
    }
}

/// The integer in which one of `bits` bits is computed.
pub fn container(bits: u32) -> Type {
    if bits <= 32 { Type::I32 } else { Type::int(bits.next_multiple_of(64)) }
}

#[inline]
fn is_int(ty: Type) -> bool {
    matches!(ty, Type::I8 | Type::I16 | Type::I32 | Type::I64)
}

#[inline]
fn is_word(ty: Type) -> bool {
    matches!(ty, Type::I32 | Type::I64)
}

#[inline]
fn is_sse(ty: Type) -> bool {
    matches!(ty, Type::F32 | Type::F64)
}

#[inline]
fn is_real(ty: Type) -> bool {
    is_sse(ty) || ty == Type::F80
}

/// Whether one instruction can access this type atomically at this alignment.
pub fn is_lock_free(ty: Type, node: &Node) -> bool {
    (is_int(ty) || ty == Type::PTR) && node.align().bytes() * 8 >= ty.bits().into()
}

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub context: &'a Context,
    pub features: Features,
}

impl Rules<'_> {
    #[inline]
    pub fn accepts_signature(&self, signature: SignatureId) -> bool {
        let signature = self.context.signature(signature);
        signature.params.iter().chain([&signature.result]).all(|param| self.passes_whole(param.ty))
    }

    /// Whether the instruction `value` may stay.
    #[inline(always)]
    pub fn accepts(&self, function: &Function, value: Value) -> bool {
        let node = function.stored(value);
        match node.opcode {
            Opcode::Return => function.operands(value).all(|result| self.passes_whole(function.ty(result))),
            _ => self.accepts_node(function, node, function.ty(value), function.use_count(value) > 0),
        }
    }

    /// Whether `cmpxchg16b` can do the sixteen-byte atomic access `node`. With AVX, so can a plain load.
    pub fn has_double_word(&self, node: &Node) -> bool {
        self.features.includes(x86::CX16) && node.align().bytes() >= 16
    }

    #[inline(always)]
    pub fn accepts_node(&self, function: &Function, node: &Node, ty: Type, is_used: bool) -> bool {
        use Opcode::*;
        let operand = |index: usize| function.resolve(node.operands()[index]);
        // A replaced value has the type of its replacement.
        let source = || function.ty(node.operands()[0]);
        let has = |feature| self.features.includes(feature);
        let converts = |int: Type, real: Type| (is_word(int) && is_sse(real)) || (int, real) == (Type::I64, Type::F80);
        match node.opcode {
            Call | Invoke => self.accepts_signature(node.signature()),
            Phi => self.holds(ty),
            UnaryIntrinsic | BinaryIntrinsic | TernaryIntrinsic | OpaqueIntrinsic => self.accepts_intrinsic(node, ty),
            _ if ty.is_vector() => self.accepts_lanes(function, node, ty),
            Load | Store => {
                let accessed = if node.opcode == Load { ty } else { function.ty(node.operands()[1]) };
                match if node.is_plain_access() { Ordering::NotAtomic } else { node.access().ordering } {
                    _ if accessed.is_vector() => self.accepts_vector_access(node, accessed),
                    Ordering::NotAtomic => accessed != Type::I1 && class(accessed) == Class::Legal,
                    _ if (node.opcode, accessed) == (Load, Type::F128) => self.has_double_word(node) && has(x86::AVX),
                    _ => is_lock_free(accessed, node),
                }
            }
            Freeze => class(ty) == Class::Legal,
            Select => class(ty) == Class::Legal && source() == Type::I1,
            Offset | Index | PtrMask | IntToPtr => ty == Type::PTR,
            PtrToInt => ty == Type::I64,
            And | Or | Xor => is_int(ty) || ty == Type::I1,
            Add | Sub | Mul | UDiv | SDiv | URem | SRem | Shl | LShr | AShr | UMin | UMax | SMin | SMax | Abs => {
                is_int(ty)
            }
            ICmp => is_int(source()) || source() == Type::PTR,
            Trunc => is_int(source()) && class(ty) == Class::Legal,
            ZExt | SExt => is_int(ty) && class(source()) == Class::Legal,
            Switch | UAddOverflow | SAddOverflow | USubOverflow | SSubOverflow => is_int(source()),
            Fshl | Fshr => is_word(ty) || (is_int(ty) && operand(0) == operand(1)),
            UMulHigh | SMulHigh | UMulOverflow | SMulOverflow | Bswap | Ctlz | Cttz => is_word(source()),
            Ctpop => is_word(ty) && has(x86::POPCNT),
            FAdd | FSub | FMul | FDiv | FNeg | FAbs | Sqrt | FCmp => is_real(source()),
            CopySign => is_sse(ty),
            Fma => is_sse(ty) && has(x86::FMA),
            UnaryMath => is_sse(ty) && has(x86::SSE41) && is_rounding(node.math_function()),
            FpExt | FpTrunc => is_real(ty) && is_real(source()),
            SiToFp => converts(source(), ty),
            FpToSi => converts(ty, source()),
            Bitcast | ExtractElement if source().is_vector() => self.accepts_lanes(function, node, ty),
            Bitcast => [(ty, source()), (source(), ty)]
                .into_iter()
                .any(|pair| matches!(pair, (Type::I32, Type::F32) | (Type::I64, Type::F64))),
            CmpXchg => is_lock_free(ty, node) || (ty == Type::F128 && self.has_double_word(node)),
            AtomicRmw => {
                use RmwOperation::*;
                let operation = node.rmw_operation();
                is_lock_free(ty, node)
                    && (matches!(operation, Xchg | Add | Sub) || (matches!(operation, And | Or | Xor) && !is_used))
            }
            Memcpy | Memmove | Memset => {
                let limit = if node.opcode == Memmove { INLINE_MOVE_BYTES } else { INLINE_BYTES };
                let is_short = function.as_bits(operand(2)).is_some_and(|length| length <= limit);
                node.flags.contains(Flags::INLINE)
                    || (is_short && (node.opcode != Memset || function.as_bits(operand(1)).is_some()))
            }
            UAddSat | SAddSat | USubSat | SSubSat | BitReverse | FRem | MinNum | MaxNum | FMulAdd | BinaryMath
            | FpToUi | UiToFp | Expect | IsConstant | ObjectSize | ExtractValue | InsertValue | LandingPad | Resume => {
                false
            }
            _ => true,
        }
    }
}

/// Whether SSE4.1 has an instruction for it.
pub fn is_rounding(function: MathFunction) -> bool {
    use MathFunction::*;
    matches!(function, Floor | Ceil | Trunc | Rint | NearbyInt | RoundEven)
}
