//! The library functions whose meaning is known.
//!
//! A signature is the result, a colon and the parameters, a letter each:
//!
//! | | |
//! |-|-|
//! | `v i l f d` | `void`, `i32`, `i64`, `float`, `double` |
//! | `p n` | Any pointer; a result that aliases nothing |
//! | `r w m` | A pointer that is not kept, and is only read, only written, or both |
//! | `R W` | One that is only read or only written, but may be kept or returned |
//! | `.` | Variadic arguments |

use hardie_ir::{Attributes, MathFunction, MemoryEffects, Opcode, Param, ParamFlags, Signature, Type};

/// What passes do with a function, beyond trusting its attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum Routine {
    Abs, Bcmp, Bzero, Fprintf, Fputs, Memchr, Memcmp, Mempcpy, Printf, Sprintf, Sqrt, Stpcpy, Strchr, Strcmp, Strcpy,
    Strlen, Strncmp, Strncpy, Strnlen, Strrchr,
    /// `memcpy`, `memmove` or `memset`.
    Bulk(Opcode),
    /// It computes this operation, and never sets `errno`.
    Exact(Opcode),
    Math(MathFunction),
    /// It is the function of this name, after a check against an object size in its last argument.
    Checked(&'static str),
    Allocate(Family),
    Release(Family),
    Other,
}

/// Allocators whose memory can be mixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    C,
    Cpp,
    Rust,
}

/// What a function may do besides returning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conduct {
    /// It touches only what its arguments point to.
    Contained,
    /// The same, and `errno` or the allocator's own state.
    SetsErrno,
    /// It reads the locale too.
    Local,
    /// Anything: it may run a stream's or the user's code.
    Open,
}

/// The entry of the function called `name`.
pub fn lookup(name: &str) -> Option<(Routine, &'static str, Conduct)> {
    use {Conduct::*, Family::*, Routine::*};
    Some(match name {
        "abs" => (Abs, "i:i", Contained),
        "labs" | "llabs" => (Abs, "l:l", Contained),
        "bcmp" => (Bcmp, "i:rrl", Contained),
        "bzero" => (Bzero, "v:wl", Contained),
        "memchr" => (Memchr, "p:Ril", Contained),
        "memrchr" => (Other, "p:Ril", Contained),
        "memcmp" => (Memcmp, "i:rrl", Contained),
        "memcpy" => (Bulk(Opcode::Memcpy), "p:Wrl", Contained),
        "memmove" => (Bulk(Opcode::Memmove), "p:Wrl", Contained),
        "mempcpy" => (Mempcpy, "p:Wrl", Contained),
        "memset" => (Bulk(Opcode::Memset), "p:Wil", Contained),
        "stpcpy" => (Stpcpy, "p:Wr", Contained),
        "strcat" => (Other, "p:pr", Contained),
        "strchr" => (Strchr, "p:Ri", Contained),
        "strcmp" => (Strcmp, "i:rr", Contained),
        "strcpy" => (Strcpy, "p:Wr", Contained),
        "strcspn" | "strspn" => (Other, "l:rr", Contained),
        "strlen" => (Strlen, "l:r", Contained),
        "strncat" => (Other, "p:prl", Contained),
        "strncmp" => (Strncmp, "i:rrl", Contained),
        "strncpy" => (Strncpy, "p:Wrl", Contained),
        "strnlen" => (Strnlen, "l:rl", Contained),
        "strpbrk" | "strstr" => (Other, "p:Rr", Contained),
        "strrchr" => (Strrchr, "p:Ri", Contained),
        "strcasecmp" => (Other, "i:rr", Local),
        "strncasecmp" => (Other, "i:rrl", Local),

        "__memcpy_chk" => (Checked("memcpy"), "p:Wrll", Open),
        "__memmove_chk" => (Checked("memmove"), "p:Wrll", Open),
        "__mempcpy_chk" => (Checked("mempcpy"), "p:Wrll", Open),
        "__memset_chk" => (Checked("memset"), "p:Will", Open),
        "__stpcpy_chk" => (Checked("stpcpy"), "p:Wrl", Open),
        "__strcat_chk" => (Checked("strcat"), "p:prl", Open),
        "__strcpy_chk" => (Checked("strcpy"), "p:Wrl", Open),
        "__strncat_chk" => (Checked("strncat"), "p:prll", Open),
        "__strncpy_chk" => (Checked("strncpy"), "p:Wrll", Open),

        "fgets" => (Other, "p:Wip", Open),
        "fprintf" => (Fprintf, "i:pr.", Open),
        "fputc" => (Other, "i:ip", Open),
        "fputs" => (Fputs, "i:rp", Open),
        "fread" => (Other, "l:mllp", Open),
        "fwrite" => (Other, "l:rllp", Open),
        "printf" => (Printf, "i:r.", Open),
        "putchar" => (Other, "i:i", Open),
        "puts" | "atoi" => (Other, "i:r", Open),
        "snprintf" => (Other, "i:mlr.", Open),
        "sprintf" => (Sprintf, "i:mr.", Open),
        "strtod" => (Other, "d:Rw", Open),
        "strtol" | "strtoll" | "strtoul" | "strtoull" => (Other, "l:Rwi", Open),

        "malloc" => (Allocate(C), "n:l", SetsErrno),
        "calloc" => (Allocate(C), "n:ll", SetsErrno),
        // It must fail on a bad alignment.
        "aligned_alloc" => (Other, "n:ll", SetsErrno),
        "realloc" => (Other, "n:ml", SetsErrno),
        "strdup" => (Allocate(C), "n:r", SetsErrno),
        "free" => (Release(C), "v:m", SetsErrno),
        "_Znwm" | "_Znam" => (Allocate(Cpp), "n:l", Open),
        "_ZnwmSt11align_val_t" | "_ZnamSt11align_val_t" => (Allocate(Cpp), "n:ll", Open),
        "_ZdlPv" | "_ZdaPv" => (Release(Cpp), "v:p", Open),
        "_ZdlPvm" | "_ZdaPvm" | "_ZdlPvSt11align_val_t" | "_ZdaPvSt11align_val_t" => (Release(Cpp), "v:pl", Open),
        "_ZdlPvmSt11align_val_t" | "_ZdaPvmSt11align_val_t" => (Release(Cpp), "v:pll", Open),
        _ => return rust_allocator(name).or_else(|| math(name, false)).or_else(|| math(name.strip_suffix('f')?, true)),
    })
}

/// Newer compilers mangle these names, with a hash of their version.
fn rust_allocator(name: &str) -> Option<(Routine, &'static str, Conduct)> {
    let mangled = name.strip_prefix("_RNvC").and_then(|path| path.split_once("7___rustc"));
    let plain =
        mangled.and_then(|(_, last)| last.trim_start_matches(|letter: char| letter.is_ascii_digit()).strip_prefix('_'));
    match plain.unwrap_or(name) {
        "__rust_alloc" | "__rust_alloc_zeroed" => Some((Routine::Allocate(Family::Rust), "n:ll", Conduct::Open)),
        "__rust_dealloc" => Some((Routine::Release(Family::Rust), "v:pll", Conduct::Open)),
        _ => None,
    }
}

fn math(name: &str, is_single: bool) -> Option<(Routine, &'static str, Conduct)> {
    use MathFunction::*;
    let (unary, binary) = if is_single { ("f:f", "f:ff") } else { ("d:d", "d:dd") };
    Some(match (name, MathFunction::from_name(name.as_bytes())) {
        ("sqrt", _) => (Routine::Sqrt, unary, Conduct::SetsErrno),
        ("fabs", _) => (Routine::Exact(Opcode::FAbs), unary, Conduct::Contained),
        ("copysign", _) => (Routine::Exact(Opcode::CopySign), binary, Conduct::Contained),
        ("fmin", _) => (Routine::Exact(Opcode::MinNum), binary, Conduct::Contained),
        ("fmax", _) => (Routine::Exact(Opcode::MaxNum), binary, Conduct::Contained),
        (_, Some(function @ (Floor | Ceil | Trunc | Round | RoundEven))) => {
            (Routine::Math(function), unary, Conduct::Contained)
        }
        (_, Some(function)) if function.gives_integer() || function.takes_integer() || function < Sin => return None,
        (_, Some(function)) => {
            (Routine::Math(function), if function.is_binary() { binary } else { unary }, Conduct::SetsErrno)
        }
        ("acosh" | "asinh" | "atanh" | "cbrt" | "erf" | "erfc" | "expm1" | "log1p" | "tgamma", _) => {
            (Routine::Other, unary, Conduct::SetsErrno)
        }
        ("fdim" | "fmod" | "hypot" | "nextafter" | "remainder", _) => (Routine::Other, binary, Conduct::SetsErrno),
        _ => return None,
    })
}

/// The signature that `letters` spell, with the attributes of `conduct`.
pub fn signature(letters: &str, conduct: Conduct) -> Signature {
    let mut params = letters.bytes().filter(u8::is_ascii_alphabetic).map(param);
    let mut signature = Signature::new(Type::VOID, &[]);
    (signature.result, signature.params) = (params.next().expect("there is a result"), params.collect());
    signature.variadic = letters.ends_with('.').then_some(signature.params.len() as u32);
    if conduct != Conduct::Open {
        signature.attributes = Attributes::NO_UNWIND | Attributes::WILL_RETURN;
        let any_without =
            |flag| signature.params.iter().any(|param| param.ty == Type::PTR && !param.flags.contains(flag));
        let (reads, writes) = (any_without(ParamFlags::NO_READ), any_without(ParamFlags::NO_WRITE));
        signature.memory = MemoryEffects::empty();
        signature.memory.set(MemoryEffects::READ_ARGUMENTS, reads);
        signature.memory.set(MemoryEffects::WRITE_ARGUMENTS, writes);
        signature.memory.set(MemoryEffects::READ_OTHER, conduct == Conduct::Local);
        signature.memory.set(MemoryEffects::WRITE_ERRNO, conduct == Conduct::SetsErrno);
    }
    signature
}

fn param(letter: u8) -> Param {
    let pointer = |flags| Param { flags, ..Type::PTR.into() };
    match letter {
        b'v' => Type::VOID.into(),
        b'i' => Type::I32.into(),
        b'l' => Type::I64.into(),
        b'f' => Type::F32.into(),
        b'd' => Type::F64.into(),
        b'n' => pointer(ParamFlags::NO_ALIAS),
        b'r' => pointer(ParamFlags::NO_CAPTURE | ParamFlags::NO_OBSERVE | ParamFlags::NO_WRITE),
        b'w' => pointer(ParamFlags::NO_CAPTURE | ParamFlags::NO_OBSERVE | ParamFlags::NO_READ),
        b'm' => pointer(ParamFlags::NO_CAPTURE),
        b'R' => pointer(ParamFlags::NO_WRITE),
        b'W' => pointer(ParamFlags::NO_READ),
        _ => Type::PTR.into(),
    }
}
