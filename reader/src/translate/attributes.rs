//! Every attribute that LLVM knows, and whether it is honoured, ignored as a hint, or refused.

use std::sync::Arc;

use bstr::ByteSlice;
use hardie_ir::{Align, Attributes, Context, Convention, Error, MemoryEffects, Param, ParamFlags, Type};

use super::{SourceType, require};
use crate::{Result, limits};

/// What an attribute of a parameter or result does.
#[derive(Clone, Copy)]
pub enum ParamAttribute {
    Flag(ParamFlags),
    Align,
    Dereferenceable,
    /// Takes the type of the object that is pointed to.
    Object(ParamFlags),
    Captures,
    Hint,
    Refused,
}

impl ParamAttribute {
    #[inline]
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"noundef" => Self::Flag(ParamFlags::NO_UNDEF),
            b"nonnull" => Self::Flag(ParamFlags::NON_NULL),
            b"noalias" => Self::Flag(ParamFlags::NO_ALIAS),
            b"zeroext" => Self::Flag(ParamFlags::ZERO_EXTEND),
            b"signext" => Self::Flag(ParamFlags::SIGN_EXTEND),
            b"nest" => Self::Flag(ParamFlags::NEST),
            b"nocapture" => Self::Flag(Captured::default().flags()),
            b"dead_on_unwind" => Self::Flag(ParamFlags::DEAD_ON_UNWIND),
            b"readonly" => Self::Flag(ParamFlags::NO_WRITE),
            b"writeonly" => Self::Flag(ParamFlags::NO_READ),
            b"readnone" => Self::Flag(ParamFlags::NO_READ | ParamFlags::NO_WRITE),
            b"align" => Self::Align,
            b"dereferenceable" => Self::Dereferenceable,
            b"byval" => Self::Object(ParamFlags::BY_VALUE),
            b"sret" => Self::Object(ParamFlags::STRUCT_RETURN),
            b"elementtype" => Self::Object(ParamFlags::empty()),
            b"captures" => Self::Captures,
            // `inreg` means nothing to the conventions that are supported.
            b"allocalign"
            | b"allocptr"
            | b"dead_on_return"
            | b"dereferenceable_or_null"
            | b"immarg"
            | b"initializes"
            | b"inreg"
            | b"noext"
            | b"nofpclass"
            | b"nofree"
            | b"range"
            | b"returned"
            | b"writable" => Self::Hint,
            b"alignstack" | b"byref" | b"inalloca" | b"preallocated" | b"swiftasync" | b"swifterror" | b"swiftself" => {
                Self::Refused
            }
            _ => return None,
        })
    }
}

/// What `captures(...)` lets the callee keep of a pointer, or return.
#[derive(Clone, Copy, Default)]
pub struct Captured {
    pub address: bool,
    pub right_to_read: bool,
    pub right_to_write: bool,
}

impl Captured {
    pub fn flags(self) -> ParamFlags {
        let mut flags = ParamFlags::empty();
        flags.set(ParamFlags::NO_CAPTURE, !self.right_to_read && !self.right_to_write);
        flags.set(ParamFlags::NO_WRITE_CAPTURE, self.right_to_read && !self.right_to_write);
        flags.set(ParamFlags::NO_OBSERVE, !self.address && flags.contains(ParamFlags::NO_CAPTURE));
        flags
    }
}

/// The attributes of a parameter or result, gathered in any order.
#[derive(Clone, Copy, Default)]
pub struct ParamAttributes {
    pub flags: ParamFlags,
    pub align: Option<Align>,
    pub dereferenceable: u64,
    object: Option<Type>,
}

impl ParamAttributes {
    /// Adds `byval` or `sret`.
    pub fn set_object(&mut self, flag: ParamFlags, ty: SourceType) -> Result<()> {
        self.flags |= flag;
        self.object = Some(ty.sized()?);
        Ok(())
    }

    #[inline]
    pub fn param(&self, context: &Context, ty: Type) -> Result<Param> {
        let (mut align, mut bytes) = (self.align.unwrap_or(Align::ONE), self.dereferenceable);
        if let Some(object) = self.object {
            require(ty == Type::PTR, "`byval` and `sret` apply only to pointers")?;
            bytes = context.size(object);
            if self.flags.contains(ParamFlags::BY_VALUE) {
                limits::BY_VALUE.check(bytes)?;
                align = self.align.unwrap_or_else(|| context.align(object));
            }
        }
        Ok(Param { ty, flags: self.flags, align, bytes: bytes.min(u32::MAX.into()) as u32 })
    }
}

/// What an attribute of a function or call does.
#[derive(Clone, Copy)]
pub enum FunctionAttribute {
    Flag(Attributes),
    /// One of the forerunners of `memory`.
    AtMost(MemoryEffects),
    Memory,
    AlignStack,
    Hint,
    Refused,
}

impl FunctionAttribute {
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"alwaysinline" => Self::Flag(Attributes::ALWAYS_INLINE),
            b"builtin" => Self::Flag(Attributes::BUILTIN),
            b"cold" => Self::Flag(Attributes::COLD),
            b"convergent" | b"noduplicate" => Self::Flag(Attributes::NO_DUPLICATE),
            b"hot" => Self::Flag(Attributes::HOT),
            b"inlinehint" => Self::Flag(Attributes::INLINE_HINT),
            b"minsize" => Self::Flag(Attributes::MIN_SIZE),
            b"mustprogress" => Self::Flag(Attributes::MUST_PROGRESS),
            b"naked" => Self::Flag(Attributes::NAKED),
            b"nobuiltin" => Self::Flag(Attributes::NO_BUILTIN),
            b"nocf_check" => Self::Flag(Attributes::NO_BRANCH_TRACKING),
            b"noinline" => Self::Flag(Attributes::NO_INLINE),
            b"nonlazybind" => Self::Flag(Attributes::NON_LAZY_BIND),
            b"norecurse" => Self::Flag(Attributes::NO_RECURSE),
            b"noredzone" => Self::Flag(Attributes::NO_RED_ZONE),
            b"noreturn" => Self::Flag(Attributes::NO_RETURN),
            b"nosanitize_coverage" | b"disable_sanitizer_instrumentation" => Self::Flag(Attributes::NO_COVERAGE),
            b"nounwind" => Self::Flag(Attributes::NO_UNWIND),
            b"null_pointer_is_valid" => Self::Flag(Attributes::NULL_POINTER_IS_VALID),
            b"optforfuzzing" => Self::Flag(Attributes::OPT_FOR_FUZZING),
            b"optnone" => Self::Flag(Attributes::OPT_NONE),
            b"optsize" => Self::Flag(Attributes::OPT_SIZE),
            b"presplitcoroutine" => Self::Flag(Attributes::COROUTINE),
            b"returns_twice" => Self::Flag(Attributes::RETURNS_TWICE),
            b"ssp" => Self::Flag(Attributes::PROTECT_BUFFERS),
            b"sspreq" => Self::Flag(Attributes::PROTECT_ALWAYS),
            b"sspstrong" => Self::Flag(Attributes::PROTECT_OBJECTS),
            b"uwtable" => Self::Flag(Attributes::UNWIND_TABLE),
            b"willreturn" => Self::Flag(Attributes::WILL_RETURN),
            b"readnone" => Self::AtMost(MemoryEffects::empty()),
            b"readonly" => Self::AtMost(MemoryEffects::READ),
            b"writeonly" => Self::AtMost(MemoryEffects::WRITE),
            b"argmemonly" => Self::AtMost(ARGUMENT_MEMORY),
            b"inaccessiblememonly" => Self::AtMost(ARGUMENT_MEMORY.complement()),
            b"memory" => Self::Memory,
            b"alignstack" => Self::AlignStack,
            _ => return Self::without_effect(name),
        })
    }

    /// Those that are ignored or refused.
    fn without_effect(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"allockind"
            | b"allocsize"
            | b"coro_elide_safe"
            | b"coro_only_destroy_when_complete"
            | b"inaccessiblemem_or_argmemonly"
            | b"nocallback"
            | b"nocreateundeforpoison"
            | b"nodivergencesource"
            | b"nofree"
            | b"nomerge"
            | b"nooutline"
            | b"noprofile"
            | b"nosanitize_bounds"
            | b"nosync"
            | b"optdebug"
            | b"skipprofile"
            | b"speculatable"
            | b"vscale_range" => Self::Hint,
            b"fn_ret_thunk_extern"
            | b"hybrid_patchable"
            | b"jumptable"
            | b"noimplicitfloat"
            | b"preallocated"
            | b"safestack"
            | b"sanitize_address"
            | b"sanitize_alloc_token"
            | b"sanitize_hwaddress"
            | b"sanitize_memory"
            | b"sanitize_memtag"
            | b"sanitize_numerical_stability"
            | b"sanitize_realtime"
            | b"sanitize_realtime_blocking"
            | b"sanitize_thread"
            | b"sanitize_type"
            | b"shadowcallstack"
            | b"speculative_load_hardening"
            | b"strictfp" => Self::Refused,
            _ => return None,
        })
    }
}

pub const ARGUMENT_MEMORY: MemoryEffects = MemoryEffects::READ_ARGUMENTS.union(MemoryEffects::WRITE_ARGUMENTS);

/// The attributes of a function or call.
#[derive(Clone)]
pub struct FunctionAttributes {
    pub flags: Attributes,
    pub memory: MemoryEffects,
    pub align: Option<Align>,
    pub cpu: Option<Arc<str>>,
    pub features: Option<Arc<str>>,
    /// Why code with these attributes cannot be compiled. A declaration may have them.
    pub refusal: Option<Error>,
}

impl Default for FunctionAttributes {
    #[inline]
    fn default() -> Self {
        let (flags, memory) = (Attributes::empty(), MemoryEffects::all());
        Self { flags, memory, align: None, cpu: None, features: None, refusal: None }
    }
}

impl FunctionAttributes {
    /// Adds the attribute called `name`. The `number` of `memory` is the bits of its [`MemoryEffects`].
    pub fn add(&mut self, attribute: FunctionAttribute, name: &[u8], number: u64) {
        match attribute {
            FunctionAttribute::Flag(flag) => self.flags |= flag,
            FunctionAttribute::AtMost(effects) => self.memory &= effects,
            FunctionAttribute::Memory => self.memory &= MemoryEffects::from_bits_truncate(number as u8),
            FunctionAttribute::AlignStack if number <= 16 => self.flags |= Attributes::REALIGN_STACK,
            FunctionAttribute::AlignStack | FunctionAttribute::Refused => self.refuse(name),
            FunctionAttribute::Hint => {}
        }
    }

    /// Adds `"key"="value"`. LLVM gives no meaning to keys that it does not know, and neither do we.
    pub fn add_string(&mut self, key: &[u8], value: &[u8]) {
        match (key, value) {
            (b"target-cpu", _) => self.cpu = Some(value.to_str_lossy().into()),
            (b"target-features", _) => self.features = Some(value.to_str_lossy().into()),
            (b"frame-pointer", b"none") | (b"zero-call-used-regs", b"skip") | (b"stack-probe-size", b"4096") => {}
            (b"patchable-function-entry" | b"patchable-function-prefix", b"0") => {}
            (b"frame-pointer", b"non-leaf-no-reserve" | b"non-leaf") => {
                self.flags |= Attributes::FRAME_POINTER_NON_LEAF
            }
            (b"frame-pointer", _) | (b"no-frame-pointer-elim", b"true") => self.flags |= Attributes::FRAME_POINTER,
            // Probing inline gives the same protection as the routine that is named.
            (b"probe-stack", _) => self.flags |= Attributes::PROBE_STACK,
            (b"disable-tail-calls", b"true") => self.flags |= Attributes::NO_TAIL_CALLS,
            (b"no-jump-tables", b"true") => self.flags |= Attributes::NO_JUMP_TABLES,
            (b"null-pointer-is-valid", b"true") => self.flags |= Attributes::NULL_POINTER_IS_VALID,
            (b"coroutine.presplit", _) => self.flags |= Attributes::COROUTINE,
            (b"dontcall-error", _) => self.flags |= Attributes::FORBIDDEN,
            (b"hardie-untyped", _) => self.flags |= Attributes::UNTYPED,
            (b"cfi-canonical-jump-table", _) => self.flags |= Attributes::CANONICAL_JUMP_TABLE,
            (b"stackrealign", _) => self.flags |= Attributes::REALIGN_STACK,
            _ if key == b"no-builtins" || key.starts_with(b"no-builtin-") => {
                self.flags |= Attributes::NO_BUILTINS_INSIDE
            }
            (b"use-soft-float" | b"fentry-call", b"true") | (b"function-instrument", b"xray-always") => {
                self.refuse(key)
            }
            _ if REFUSED_KEYS.iter().any(|refused| key.starts_with(refused.as_bytes())) => self.refuse(key),
            _ => {}
        }
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.flags |= other.flags;
        self.memory &= other.memory;
        self.align = other.align.or(self.align);
        if other.cpu.is_some() || other.features.is_some() || other.refusal.is_some() {
            self.merge_strings(other);
        }
    }

    fn merge_strings(&mut self, other: &Self) {
        self.cpu = other.cpu.clone().or(self.cpu.take());
        self.features = other.features.clone().or(self.features.take());
        self.refusal = self.refusal.take().or_else(|| other.refusal.clone());
    }

    /// Fails if code with these attributes cannot be compiled.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    fn refuse(&mut self, name: &[u8]) {
        self.refusal.get_or_insert_with(|| refuse_attribute(name));
    }
}

/// The beginnings of the string attributes that change code or data in ways that the IR cannot carry.
const REFUSED_KEYS: &[&str] = &[
    "bss-section",
    "data-section",
    "implicit-section-name",
    "indirect-tls-seg-refs",
    "instrument-function-",
    "no_callee_saved_registers",
    "no_caller_saved_registers",
    "patchable-function",
    "relro-section",
    "rodata-section",
    "split-stack",
    "stack-probe-size",
    "trap-func-name",
    "xray-instruction-threshold",
    "zero-call-used-regs",
];

pub fn refuse_attribute(name: &[u8]) -> Error {
    Error::unsupported(format_args!("the attribute `{}`", name.as_bstr()))
}

pub fn alignment(bytes: u64) -> Result<Align> {
    require(bytes.is_power_of_two() && bytes <= Align::MAX.bytes(), "an alignment is a power of two, at most 2^32")?;
    Ok(Align::of(bytes))
}

/// LLVM's numbers and names for the calling conventions of x86-64.
const CONVENTIONS: &[(u64, &str)] = &[
    (0, "ccc"),
    (8, "fastcc"),
    (9, "coldcc"),
    (10, "ghccc"),
    (13, "anyregcc"),
    (14, "preserve_mostcc"),
    (15, "preserve_allcc"),
    (16, "swiftcc"),
    (17, "cxx_fast_tlscc"),
    (18, "tailcc"),
    (20, "swifttailcc"),
    (21, "preserve_nonecc"),
    (77, "intel_ocl_bicc"),
    (78, "x86_64_sysvcc"),
    (79, "win64cc"),
    (80, "x86_vectorcallcc"),
    (83, "x86_intrcc"),
    (92, "x86_regcallcc"),
];

/// The calling convention with LLVM's number `number`.
#[inline]
pub fn convention(number: u64) -> Result<Convention> {
    match number {
        0 | 78 => Ok(Convention::C),
        8 => Ok(Convention::Fast),
        9 => Ok(Convention::Cold),
        14 => Ok(Convention::PreserveMost),
        21 => Ok(Convention::PreserveNone),
        79 => Ok(Convention::Win64),
        _ => Err(match CONVENTIONS.iter().find(|known| known.0 == number) {
            Some((_, name)) => refuse_convention(name.as_bytes()),
            None => refuse_convention(format!("cc {number}").as_bytes()),
        }),
    }
}

pub fn named_convention(name: &[u8]) -> Result<Convention> {
    convention(CONVENTIONS.iter().find(|known| known.1.as_bytes() == name).ok_or_else(|| refuse_convention(name))?.0)
}

fn refuse_convention(name: &[u8]) -> Error {
    Error::unsupported(format_args!("the calling convention `{}`", name.as_bstr()))
}
