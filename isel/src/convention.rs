//! How the other calling conventions differ from System V's in their use of registers.

use hardie_ir::{Context, Convention, ParamFlags, Signature, Type};
use hardie_mir::{Reg, RegSet};

use crate::abi::{self, INT_ARGUMENTS};

/// Each of Win64's first four arguments has one integer register, one vector register and a home on the stack.
pub(crate) const WIN64_ARGUMENTS: [Reg; 4] = [Reg::RCX, Reg::RDX, Reg::R8, Reg::R9];

#[rustfmt::skip]
pub(crate) const PRESERVE_NONE_ARGUMENTS: [Reg; 12] = [
    Reg::gpr(12), Reg::gpr(13), Reg::gpr(14), Reg::gpr(15), Reg::RDI, Reg::RSI, Reg::RDX, Reg::RCX, Reg::R8, Reg::R9,
    Reg::R11, Reg::RAX,
];

/// The registers of which an integer argument of type `ty` takes the first free one.
#[inline]
pub(crate) fn int_arguments(signature: &Signature, ty: Type) -> &'static [Reg] {
    match signature.convention {
        Convention::PreserveNone if signature.variadic.is_none() && ty.bits() >= 32 => &PRESERVE_NONE_ARGUMENTS,
        _ => &INT_ARGUMENTS,
    }
}

/// The registers that a function must leave as it found them.
pub(crate) fn preserved(context: &Context, signature: &Signature) -> RegSet {
    let with = |set: RegSet, more: &[Reg]| set.union(RegSet::of(more));
    let vectors_from = |first| (first..16).map(Reg::xmm).fold(RegSet::default(), RegSet::with);
    let most = || with(with(RegSet::CALLEE_SAVED, &INT_ARGUMENTS), &[Reg::R10]);
    let set = match signature.convention {
        Convention::C | Convention::Fast => return RegSet::CALLEE_SAVED,
        Convention::Cold => most().with(Reg::R11).union(vectors_from(0)),
        Convention::PreserveMost
            if signature.params.iter().any(|own| own.flags.contains(ParamFlags::STRUCT_RETURN)) =>
        {
            most()
        }
        Convention::PreserveMost => most().with(Reg::RAX),
        Convention::PreserveNone => RegSet::of(&[Reg::RBP]),
        Convention::Win64 => with(RegSet::CALLEE_SAVED, &[Reg::RSI, Reg::RDI]).union(vectors_from(6)),
    };
    abi::results(context, signature.result.ty).into_iter().filter_map(|(_, place)| place).fold(set, RegSet::without)
}

/// The registers that a caller does not count on.
///
/// That is more than a callee may change: the dynamic linker's stubs keep only the argument registers, and an unwinder
/// restores only what System V preserves.
pub(crate) fn clobbered(context: &Context, signature: &Signature, unwinds: bool) -> RegSet {
    match signature.convention {
        Convention::PreserveNone => RegSet::CALLER_SAVED.union(RegSet::CALLEE_SAVED).without(Reg::RBP),
        Convention::PreserveMost if !unwinds => {
            let kept = preserved(context, signature);
            INT_ARGUMENTS
                .into_iter()
                .filter(|&register| kept.contains(register))
                .fold(RegSet::CALLER_SAVED, RegSet::without)
        }
        _ => RegSet::CALLER_SAVED,
    }
}

/// Whether a function of the convention `caller` may end by jumping to one of `callee`.
///
/// Its epilogue must not restore a register that holds an argument, and the callee must preserve all that it has to.
pub(crate) fn allows_jump(caller: Convention, callee: Convention) -> bool {
    use Convention::*;
    matches!((caller, callee), (C | Fast | PreserveNone, C | Fast) | (PreserveNone, PreserveNone) | (Win64, Win64))
}

/// What about `signature` cannot be compiled.
pub(crate) fn refusal(signature: &Signature) -> Option<&'static str> {
    let by_reference = |param: &hardie_ir::Param| {
        param.flags.contains(ParamFlags::BY_VALUE) || param.ty.bits() > Type::I64.bits() || param.ty.is_vector()
    };
    match signature.convention {
        Convention::Win64 if signature.params.iter().any(by_reference) => {
            Some("a `byval`, vector, `x86_fp80` or `fp128` argument under `win64cc`")
        }
        // LLVM passes the address and makes no copy, which is neither System V's way nor what `byval` means.
        Convention::PreserveNone if signature.params.iter().any(|param| param.flags.contains(ParamFlags::BY_VALUE)) => {
            Some("a `byval` argument under `preserve_nonecc`")
        }
        _ => None,
    }
}
