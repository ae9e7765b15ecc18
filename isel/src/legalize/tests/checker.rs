//! The selector's contract, written out a second time, apart from the rules that the pass follows.

use hardie_ir::Opcode::*;
use hardie_ir::{Context, Features, Flags, Function, MathFunction, Opcode, Ordering, RmwOperation, Type, Value, x86};

const INTS: &[Type] = &[Type::I8, Type::I16, Type::I32, Type::I64];
const WORDS: &[Type] = &[Type::I32, Type::I64];
const SSE: &[Type] = &[Type::F32, Type::F64];
const REALS: &[Type] = &[Type::F32, Type::F64, Type::F80];

fn is_held(ty: Type) -> bool {
    let among = |groups: [&[Type]; 3]| groups.iter().any(|group| group.contains(&ty.element()));
    match ty.is_vector() {
        true => among([INTS, SSE, &[Type::I1, Type::PTR]]) && ty.bits() <= 256,
        false => among([INTS, REALS, &[Type::I1, Type::PTR, Type::F128]]),
    }
}

/// The first parameter or instruction that the selector would not accept.
pub fn first_illegal(context: &Context, features: Features, function: &Function) -> Option<Value> {
    let mut instructions = function.blocks().flat_map(|block| function.instructions(block));
    let param = function.params().iter().copied().find(|&param| !is_held(function.ty(param)));
    param.or_else(|| {
        instructions.find(|&value| !has_legal_types(context, function, value) || !is_legal(features, function, value))
    })
}

fn has_legal_types(context: &Context, function: &Function, value: Value) -> bool {
    let (opcode, ty) = (function.opcode(value), function.ty(value));
    let is_flat = |ty| (0..context.aggregate(ty).count()).all(|index| is_held(context.aggregate(ty).field(index)));
    let may_take = |operand| match (opcode, function.opcode(operand)) {
        _ if is_held(function.ty(operand)) => true,
        (ExtractValue, producer) if is_intrinsic(producer) => true,
        (Shuffle, _) => operand == function.operand(value, 2),
        (ExtractValue, Call | Invoke | LandingPad) | (InsertValue, Poison) | (LandingPad, _) => true,
        (InsertValue | Return, InsertValue) => function.block_of(operand) == function.block_of(value),
        (Return, Call) => function.flags(operand).contains(Flags::MUST_TAIL),
        _ => false,
    };
    let gives_struct = ty.is_aggregate()
        && (is_intrinsic(opcode) || matches!(opcode, Call | Invoke | LandingPad | InsertValue))
        && is_flat(ty);
    (ty == Type::VOID || is_held(ty) || gives_struct) && function.operands(value).all(may_take)
}

fn is_legal(features: Features, function: &Function, value: Value) -> bool {
    let (node, ty) = (function.stored(value), function.ty(value));
    let operand = |index| function.operand(value, index);
    let source = function.operands(value).next().map_or(Type::VOID, |first| function.ty(first));
    let among = |group: &[Type]| group.contains(&source);
    let is_word_sized = |ty: Type| INTS.contains(&ty) || ty == Type::PTR;
    let converts = |int, real| (WORDS.contains(&int) && SSE.contains(&real)) || (int, real) == (Type::I64, Type::F80);
    match node.opcode {
        ExtractElement | InsertElement => {
            function.as_bits(operand(node.operands().len() - 1)).is_some_and(|lane| lane < source.lanes().into())
        }
        // Which operations on vectors the selector has is tested by running them.
        _ if ty.is_vector() || source.is_vector() => true,
        And | Or | Xor => among(INTS) || ty == Type::I1,
        Add | Sub | Mul | Shl | LShr | AShr | UDiv | SDiv | URem | SRem | UMin | UMax | SMin | SMax | Abs | Switch
        | UAddOverflow | SAddOverflow | USubOverflow | SSubOverflow | Trunc => among(INTS),
        ZExt | SExt => INTS.contains(&ty),
        ICmp => is_word_sized(source),
        Fshl | Fshr => among(WORDS) || (among(INTS) && operand(0) == operand(1)),
        UMulHigh | SMulHigh | UMulOverflow | SMulOverflow | Bswap | Ctlz | Cttz => among(WORDS),
        Ctpop => among(WORDS) && features.includes(x86::POPCNT),
        FAdd | FSub | FMul | FDiv | FNeg | FAbs | Sqrt | FCmp => among(REALS),
        FpExt | FpTrunc => among(REALS) && REALS.contains(&ty),
        CopySign => among(SSE),
        Fma => among(SSE) && features.includes(x86::FMA),
        UnaryMath => {
            let rounds = node.math_function() <= MathFunction::RoundEven && node.math_function() != MathFunction::Round;
            among(SSE) && features.includes(x86::SSE41) && rounds
        }
        SiToFp => converts(source, ty),
        FpToSi => converts(ty, source),
        Bitcast => source != ty && (among(WORDS) || among(SSE) || ty.bits() == 128),
        Select => source == Type::I1,
        Load | Store => {
            let accessed = if node.opcode == Load { ty } else { function.ty(operand(1)) };
            // With AVX, an aligned load of one register is atomic.
            let is_double_word = node.opcode == Load && ty == Type::F128 && features.includes(x86::AVX);
            accessed != Type::I1
                && (node.access().ordering == Ordering::NotAtomic || is_word_sized(accessed) || is_double_word)
        }
        CmpXchg => is_word_sized(ty) || (ty == Type::F128 && features.includes(x86::CX16)),
        AtomicRmw => match node.rmw_operation() {
            RmwOperation::Xchg | RmwOperation::Add | RmwOperation::Sub => is_word_sized(ty),
            RmwOperation::And | RmwOperation::Or | RmwOperation::Xor => {
                is_word_sized(ty) && function.use_count(value) == 0
            }
            _ => false,
        },
        Memcpy | Memmove | Memset => {
            let length = function.as_bits(operand(2)).unwrap_or(u64::MAX);
            let has_byte = node.opcode != Memset || function.as_bits(operand(1)).is_some();
            node.flags.contains(Flags::INLINE) || (has_byte && length <= if node.opcode == Memmove { 64 } else { 128 })
        }
        opcode => passes_through(opcode),
    }
}

fn passes_through(opcode: Opcode) -> bool {
    matches!(opcode, Phi | Freeze | PtrToInt | IntToPtr | ExtractValue | InsertValue | Fence)
        || is_intrinsic(opcode)
        || (Offset..=ThreadLocal).contains(&opcode)
        || (opcode >= LifetimeStart && opcode != Resume)
}

fn is_intrinsic(opcode: Opcode) -> bool {
    matches!(opcode, UnaryIntrinsic | BinaryIntrinsic | TernaryIntrinsic | OpaqueIntrinsic)
}
