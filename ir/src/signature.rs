//! What a function, or one call of it, says about its parameters and its behaviour.

#![allow(missing_docs, reason = "flags and variants named after LLVM's need no gloss")]

use bitflags::bitflags;
use smallvec::SmallVec;

use crate::{Align, Type, define_id};

define_id! {
    /// An interned [`Signature`].
    SignatureId, "signature"
}

/// A calling convention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Convention {
    /// The System V convention.
    #[default]
    C,
    /// `fastcc`. Arguments and results travel as in [`Convention::C`].
    Fast,
    /// `coldcc`: the callee preserves all registers but `rax` and those of its result.
    Cold,
    /// `preserve_mostcc`: the callee preserves the integer registers, apart from `r11` and those of its result.
    PreserveMost,
    /// `preserve_nonecc`: the callee preserves only `rbp`, and twelve integer registers carry arguments.
    PreserveNone,
    /// `win64cc`: Microsoft's convention.
    Win64,
}

bitflags! {
    /// Attributes of a parameter or a result.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ParamFlags: u32 {
        /// Zero-extended to 32 bits by whoever passes it.
        const ZERO_EXTEND = 1 << 0;
        /// Sign-extended to 32 bits by whoever passes it.
        const SIGN_EXTEND = 1 << 1;
        /// The callee gets its own copy of the [`Param::bytes`] bytes that this points to.
        const BY_VALUE = 1 << 2;
        /// Points to [`Param::bytes`] bytes for the result.
        const STRUCT_RETURN = 1 << 3;
        /// A static chain, passed in a register of its own.
        const NEST = 1 << 4;
        /// Set by legalization on the low half of an `i128`: both halves go in registers, or both in an aligned slot.
        const PAIR = 1 << 5;
        /// `noalias`.
        const NO_ALIAS = 1 << 8;
        /// No copy of it that could access memory outlives the call.
        const NO_CAPTURE = 1 << 9;
        /// `nonnull`.
        const NON_NULL = 1 << 10;
        /// `noundef`.
        const NO_UNDEF = 1 << 11;
        /// Nothing is written through it.
        const NO_WRITE = 1 << 12;
        /// Nothing is read through it.
        const NO_READ = 1 << 13;
        /// No copy of it that outlives the call is written through.
        const NO_WRITE_CAPTURE = 1 << 24;
        /// Nothing depends on the address itself, except on whether it is null.
        const NO_OBSERVE = 1 << 25;
        /// `dead_on_unwind`: nobody reads what it points to after an exception.
        const DEAD_ON_UNWIND = 1 << 26;
    }
}

impl ParamFlags {
    /// The flags that change how a value is passed. The others are facts, which may be dropped.
    pub const ABI: Self = Self::from_bits_retain(0xff);
}

/// A parameter or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    /// Its type.
    pub ty: Type,
    /// Its attributes.
    pub flags: ParamFlags,
    /// The alignment of what it points to; always given for `BY_VALUE`.
    pub align: Align,
    /// The size of a `BY_VALUE` or `STRUCT_RETURN` object; otherwise how many bytes are dereferenceable.
    pub bytes: u32,
}

impl From<Type> for Param {
    fn from(ty: Type) -> Self {
        Self { ty, flags: ParamFlags::empty(), align: Align::ONE, bytes: 0 }
    }
}

impl Param {
    /// Whether both are passed in the same way.
    pub fn passes_like(&self, other: &Param) -> bool {
        self.ty == other.ty
            && self.flags & ParamFlags::ABI == other.flags & ParamFlags::ABI
            && (!self.flags.contains(ParamFlags::BY_VALUE) || (self.bytes, self.align) == (other.bytes, other.align))
    }
}

bitflags! {
    /// Attributes of a function or a call, named after LLVM's.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Attributes: u64 {
        const NO_UNWIND = 1 << 0;
        const NO_RETURN = 1 << 1;
        const WILL_RETURN = 1 << 2;
        const MUST_PROGRESS = 1 << 3;
        const NO_RECURSE = 1 << 4;
        const RETURNS_TWICE = 1 << 5;
        const COLD = 1 << 6;
        const HOT = 1 << 7;
        const NO_INLINE = 1 << 8;
        const ALWAYS_INLINE = 1 << 9;
        const INLINE_HINT = 1 << 10;
        const OPT_NONE = 1 << 11;
        const OPT_SIZE = 1 << 12;
        const MIN_SIZE = 1 << 13;
        /// `nobuiltin`: the callee is not the library function of that name.
        const NO_BUILTIN = 1 << 14;
        /// `builtin`: this call is of the library function, even if that is declared `nobuiltin`.
        const BUILTIN = 1 << 50;
        /// `"no-builtins"` or any `"no-builtin-*"`: in this body, no call is a known library function and none is invented.
        const NO_BUILTINS_INSIDE = 1 << 15;
        const NULL_POINTER_IS_VALID = 1 << 16;
        /// `uwtable`: unwind tables even where nothing unwinds.
        const UNWIND_TABLE = 1 << 17;
        /// `"frame-pointer"="all"`.
        const FRAME_POINTER = 1 << 18;
        /// `"frame-pointer"="non-leaf"`.
        const FRAME_POINTER_NON_LEAF = 1 << 19;
        const NO_RED_ZONE = 1 << 20;
        /// `"probe-stack"="inline-asm"`.
        const PROBE_STACK = 1 << 21;
        /// `nonlazybind`: called through the GOT.
        const NON_LAZY_BIND = 1 << 22;
        /// `"disable-tail-calls"="true"`.
        const NO_TAIL_CALLS = 1 << 23;
        /// `"stackrealign"`: the stack may be misaligned on entry.
        const REALIGN_STACK = 1 << 24;
        /// `noduplicate` or `convergent`: a call of it is never copied.
        const NO_DUPLICATE = 1 << 25;
        /// The body is assembly that takes the arguments and returns by itself.
        const NAKED = 1 << 31;
        /// `"no-jump-tables"="true"`.
        const NO_JUMP_TABLES = 1 << 26;
        /// `presplitcoroutine`.
        const COROUTINE = 1 << 32;
        /// `ssp`. Each of the two stronger protectors below includes the bits of the weaker ones.
        const PROTECT_BUFFERS = 1 << 33;
        /// `sspstrong`.
        const PROTECT_OBJECTS = 3 << 33;
        /// `sspreq`.
        const PROTECT_ALWAYS = 7 << 33;
        /// `nocf_check`: the function is no target for tracked branches, or the call is not tracked.
        const NO_BRANCH_TRACKING = 1 << 36;
        /// `"dontcall-error"`: a call of it that survives optimization is an error.
        const FORBIDDEN = 1 << 37;
        /// `nosanitize_coverage` or `disable_sanitizer_instrumentation`.
        const NO_COVERAGE = 1 << 44;
        /// `optforfuzzing`: branches tell a fuzzer more than selects do.
        const OPT_FOR_FUZZING = 1 << 45;
        /// `"cfi-canonical-jump-table"`: its symbol names its entry in the jump table, whatever the module's flag says.
        const CANONICAL_JUMP_TABLE = 1 << 46;
        /// `"hardie-untyped"`: the call got memory in place of a copy of it, which its callee's access types may not suit.
        const UNTYPED = 1 << 47;
    }
}

bitflags! {
    /// The memory that a call may touch, as in LLVM's `memory(...)`. "Other" is everything not reached through an argument.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct MemoryEffects: u8 {
        const READ_ARGUMENTS = 1;
        const WRITE_ARGUMENTS = 2;
        const READ_OTHER = 4;
        const WRITE_OTHER = 8 | 16;
        /// The part of other memory that is `errno` or the C library's private state.
        const WRITE_ERRNO = 16;
        const READ = 1 | 4;
        const WRITE = 2 | 8 | 16;
    }
}

/// The type and attributes of a function, or of one call.
///
/// A call's signature lists every argument, the variadic ones too. It holds only what the call itself says: for a
/// direct call, the callee's attributes apply as well.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// How arguments are passed.
    pub convention: Convention,
    /// The result, `void` if there is none.
    pub result: Param,
    /// The parameters or arguments.
    pub params: SmallVec<[Param; 4]>,
    /// For a variadic function, how many parameters are fixed.
    pub variadic: Option<u32>,
    /// What is known of its behaviour, and asked of its code.
    pub attributes: Attributes,
    /// The memory it may touch.
    pub memory: MemoryEffects,
}

impl Signature {
    /// Whether a call with this signature passes just what `callee` takes.
    pub fn passes_like(&self, callee: &Signature) -> bool {
        (self.convention, self.variadic, self.result.ty) == (callee.convention, callee.variadic, callee.result.ty)
            && (self.params.len() == callee.params.len() || self.variadic.is_some())
            && self.params.iter().zip(&callee.params).all(|(given, taken)| given.passes_like(taken))
    }

    /// A C signature with no attributes.
    pub fn new(result: Type, params: &[Type]) -> Self {
        Self {
            convention: Convention::C,
            result: result.into(),
            params: params.iter().map(|&ty| ty.into()).collect(),
            variadic: None,
            attributes: Attributes::empty(),
            memory: MemoryEffects::all(),
        }
    }
}
