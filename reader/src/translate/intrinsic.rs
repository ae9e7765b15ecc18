//! The table of intrinsics.

use bstr::ByteSlice;
use hardie_ir::{Error, Flags, IntPredicate, MathFunction, Opcode};

use super::debug::RecordKind;
use super::float::Extreme;
use super::vector::{Masked, Reduction};

/// How a call of an intrinsic is translated.
#[derive(Clone, Copy)]
pub enum Intrinsic {
    /// The opcode of the same name, with the same operands.
    Plain(Opcode),
    /// An opcode of one operand, which gets this flag if the second argument is true.
    Flagged(Opcode, Flags),
    Math(MathFunction),
    /// The operation, and the test of its overflow.
    WithOverflow(Opcode, Opcode),
    Bulk(Opcode, Flags),
    Lifetime(Opcode),
    Frame(Opcode),
    /// The predicate for "greater".
    ThreeWay(IntPredicate),
    /// The shift that undoes it.
    SaturatingShift(Opcode),
    SaturatingConversion(Opcode),
    Extreme(Extreme),
    Reduce(Reduction),
    Masked(Masked),
    Target(hardie_ir::Intrinsic),
    /// Gives its first argument.
    Identity,
    /// A hint. Its arguments are not even read.
    Dropped,
    /// Its argument is metadata, which the readers hand to `declare_scopes`.
    ScopeStart,
    /// The older form of a debug record. The readers take its arguments.
    Record(RecordKind),
    /// Like the next, it ends in a type. The readers pass its key as a constant.
    TypeTest,
    CheckedLoad,
    AddressOfReturnAddress,
    Assume,
    Canonicalize,
    CountTrailingLanes,
    Expect,
    ExpectWithProbability,
    Frexp,
    IsClass,
    LoadRelative,
    Modf,
    ObjectSize,
    Prefetch,
    Reverse,
    SideEffect,
    SinCos,
    Trap,
    True,
    VaCopy,
    Unsupported,
}

impl Intrinsic {
    /// The intrinsic called `llvm.` and then `name`, with or without the types that it is overloaded on.
    pub fn named(name: &[u8]) -> Self {
        if let Some(own) = name.strip_prefix(hardie_ir::Intrinsic::PREFIX.as_bytes()) {
            return hardie_ir::Intrinsic::named(own).map_or(Self::Unsupported, Self::Target);
        }
        let name = without_types(name);
        Self::all()
            .find(|(known, _)| known.as_bytes() == name)
            .map(|(_, intrinsic)| intrinsic)
            .or_else(|| Reduction::named(name.strip_prefix(REDUCE.as_bytes())?).map(Self::Reduce))
            .unwrap_or(Self::Unsupported)
    }

    /// Each one with its name, apart from the reductions.
    pub(super) fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let plain = PLAIN.iter().map(|&opcode| (opcode.name(), Self::Plain(opcode)));
        let math = MathFunction::ALL.iter().map(|&function| (function.name(), Self::Math(function)));
        NAMED.iter().copied().chain(plain).chain(math)
    }

    /// Refuses the unsupported intrinsic with this whole name.
    pub fn refuse(name: &[u8]) -> Error {
        Error::unsupported(format_args!("the intrinsic `{}`", name.as_bstr()))
    }
}

/// What comes before the name of a [`Reduction`].
pub(super) const REDUCE: &str = "vector.reduce.";

const NAMED: &[(&str, Intrinsic)] = {
    use Opcode::*;
    &[
        ("abs", Intrinsic::Flagged(Abs, Flags::NSW)),
        ("ctlz", Intrinsic::Flagged(Ctlz, Flags::NON_ZERO)),
        ("cttz", Intrinsic::Flagged(Cttz, Flags::NON_ZERO)),
        ("uadd.with.overflow", Intrinsic::WithOverflow(Add, UAddOverflow)),
        ("sadd.with.overflow", Intrinsic::WithOverflow(Add, SAddOverflow)),
        ("usub.with.overflow", Intrinsic::WithOverflow(Sub, USubOverflow)),
        ("ssub.with.overflow", Intrinsic::WithOverflow(Sub, SSubOverflow)),
        ("umul.with.overflow", Intrinsic::WithOverflow(Mul, UMulOverflow)),
        ("smul.with.overflow", Intrinsic::WithOverflow(Mul, SMulOverflow)),
        ("memcpy", Intrinsic::Bulk(Memcpy, Flags::empty())),
        ("memcpy.inline", Intrinsic::Bulk(Memcpy, Flags::INLINE)),
        ("memmove", Intrinsic::Bulk(Memmove, Flags::empty())),
        ("memset", Intrinsic::Bulk(Memset, Flags::empty())),
        ("memset.inline", Intrinsic::Bulk(Memset, Flags::INLINE)),
        ("lifetime.start", Intrinsic::Lifetime(LifetimeStart)),
        ("lifetime.end", Intrinsic::Lifetime(LifetimeEnd)),
        ("frameaddress", Intrinsic::Frame(FrameAddress)),
        ("returnaddress", Intrinsic::Frame(ReturnAddress)),
        ("ucmp", Intrinsic::ThreeWay(IntPredicate::Ugt)),
        ("scmp", Intrinsic::ThreeWay(IntPredicate::Sgt)),
        ("ushl.sat", Intrinsic::SaturatingShift(LShr)),
        ("sshl.sat", Intrinsic::SaturatingShift(AShr)),
        ("fptoui.sat", Intrinsic::SaturatingConversion(FpToUi)),
        ("fptosi.sat", Intrinsic::SaturatingConversion(FpToSi)),
        ("minimum", Intrinsic::Extreme(Extreme::Minimum)),
        ("maximum", Intrinsic::Extreme(Extreme::Maximum)),
        ("minimumnum", Intrinsic::Extreme(Extreme::MinimumNumber)),
        ("maximumnum", Intrinsic::Extreme(Extreme::MaximumNumber)),
        ("masked.load", Intrinsic::Masked(Masked::Load)),
        ("masked.store", Intrinsic::Masked(Masked::Store)),
        ("masked.gather", Intrinsic::Masked(Masked::Gather)),
        ("masked.scatter", Intrinsic::Masked(Masked::Scatter)),
        ("masked.expandload", Intrinsic::Masked(Masked::Expand)),
        ("masked.compressstore", Intrinsic::Masked(Masked::Compress)),
        ("arithmetic.fence", Intrinsic::Plain(Freeze)),
        // The address of a thread-local global is already this thread's once it is an operand.
        ("threadlocal.address", Intrinsic::Identity),
        ("annotation", Intrinsic::Identity),
        ("ptr.annotation", Intrinsic::Identity),
        ("ssa.copy", Intrinsic::Identity),
        ("launder.invariant.group", Intrinsic::Identity),
        ("strip.invariant.group", Intrinsic::Identity),
        ("dbg.declare", Intrinsic::Record(RecordKind::Declare)),
        ("dbg.value", Intrinsic::Record(RecordKind::Value)),
        ("dbg.assign", Intrinsic::Record(RecordKind::Assign)),
        ("dbg.label", Intrinsic::Record(RecordKind::Label)),
        ("dbg.addr", Intrinsic::Record(RecordKind::Declare)),
        ("donothing", Intrinsic::Dropped),
        ("va_end", Intrinsic::Dropped),
        ("experimental.noalias.scope.decl", Intrinsic::ScopeStart),
        ("invariant.start", Intrinsic::Dropped),
        ("invariant.end", Intrinsic::Dropped),
        ("var.annotation", Intrinsic::Dropped),
        ("codeview.annotation", Intrinsic::Dropped),
        ("fake.use", Intrinsic::Dropped),
        ("pseudoprobe", Intrinsic::Dropped),
        ("clear_cache", Intrinsic::Dropped),
        ("addressofreturnaddress", Intrinsic::AddressOfReturnAddress),
        ("assume", Intrinsic::Assume),
        ("canonicalize", Intrinsic::Canonicalize),
        ("experimental.cttz.elts", Intrinsic::CountTrailingLanes),
        ("expect", Intrinsic::Expect),
        ("expect.with.probability", Intrinsic::ExpectWithProbability),
        ("frexp", Intrinsic::Frexp),
        ("is.fpclass", Intrinsic::IsClass),
        ("load.relative", Intrinsic::LoadRelative),
        ("modf", Intrinsic::Modf),
        ("objectsize", Intrinsic::ObjectSize),
        ("prefetch", Intrinsic::Prefetch),
        ("vector.reverse", Intrinsic::Reverse),
        ("experimental.vector.reverse", Intrinsic::Reverse),
        ("sideeffect", Intrinsic::SideEffect),
        ("sincos", Intrinsic::SinCos),
        ("trap", Intrinsic::Trap),
        ("ubsantrap", Intrinsic::Trap),
        ("allow.runtime.check", Intrinsic::True),
        ("allow.ubsan.check", Intrinsic::True),
        ("type.test", Intrinsic::TypeTest),
        ("type.checked.load", Intrinsic::CheckedLoad),
        // Code that we never see may derive from a public class.
        ("public.type.test", Intrinsic::True),
        ("va_copy", Intrinsic::VaCopy),
    ]
};

const PLAIN: &[Opcode] = {
    use Opcode::*;
    &[
        UMin,
        UMax,
        SMin,
        SMax,
        UAddSat,
        SAddSat,
        USubSat,
        SSubSat,
        Fshl,
        Fshr,
        Ctpop,
        Bswap,
        BitReverse,
        FAbs,
        Sqrt,
        CopySign,
        MinNum,
        MaxNum,
        Fma,
        FMulAdd,
        IsConstant,
        PtrMask,
        StackSave,
        StackRestore,
        VaStart,
        DebugTrap,
        TypeId,
    ]
};

/// Cuts `name` before its first part that spells a type, such as `i32`, `v4f32`, `p0` or `sl_i64i64s`.
fn without_types(name: &[u8]) -> &[u8] {
    let is_type = |part: &[u8]| match part {
        [b'i' | b'f' | b'v' | b'p' | b'a', digit, ..] | [b'b', b'f', digit, ..] => digit.is_ascii_digit(),
        _ => false,
    };
    let is_struct = |part: &[u8]| part.starts_with(b"sl_") || part.starts_with(b"s_");
    let end = memchr::memchr_iter(b'.', name).find(|&dot| is_type(&name[dot + 1..]) || is_struct(&name[dot + 1..]));
    &name[..end.unwrap_or(name.len())]
}
