//! The words that qualify symbols, functions and parameters. Each list is padded so that it may be empty.

use std::fmt::{Display, from_fn};

use super::spelling::{commas, identifier, quoted, symbol, when};
use crate::{
    Align, Attributes, Convention, Global, GlobalData, Linkage, MemoryEffects, Module, Param, ParamFlags, Signature,
    TlsModel, Type, UnnamedAddress, Visibility,
};

const ATTRIBUTES: &[(Attributes, &str)] = &[
    (Attributes::ALWAYS_INLINE, "alwaysinline"),
    (Attributes::BUILTIN, "builtin"),
    (Attributes::COLD, "cold"),
    (Attributes::HOT, "hot"),
    (Attributes::INLINE_HINT, "inlinehint"),
    (Attributes::MIN_SIZE, "minsize"),
    (Attributes::MUST_PROGRESS, "mustprogress"),
    (Attributes::NAKED, "naked"),
    (Attributes::NO_BUILTIN, "nobuiltin"),
    (Attributes::NO_BRANCH_TRACKING, "nocf_check"),
    (Attributes::NO_DUPLICATE, "noduplicate"),
    (Attributes::NO_INLINE, "noinline"),
    (Attributes::NON_LAZY_BIND, "nonlazybind"),
    (Attributes::NO_RECURSE, "norecurse"),
    (Attributes::NO_RED_ZONE, "noredzone"),
    (Attributes::NO_RETURN, "noreturn"),
    (Attributes::NO_COVERAGE, "nosanitize_coverage"),
    (Attributes::NO_UNWIND, "nounwind"),
    (Attributes::NULL_POINTER_IS_VALID, "null_pointer_is_valid"),
    (Attributes::OPT_FOR_FUZZING, "optforfuzzing"),
    (Attributes::OPT_NONE, "optnone"),
    (Attributes::OPT_SIZE, "optsize"),
    (Attributes::COROUTINE, "presplitcoroutine"),
    (Attributes::RETURNS_TWICE, "returns_twice"),
    (Attributes::PROTECT_ALWAYS, "sspreq"),
    (Attributes::PROTECT_OBJECTS, "sspstrong"),
    (Attributes::PROTECT_BUFFERS, "ssp"),
    (Attributes::UNWIND_TABLE, "uwtable"),
    (Attributes::WILL_RETURN, "willreturn"),
    (Attributes::CANONICAL_JUMP_TABLE, r#""cfi-canonical-jump-table""#),
    (Attributes::NO_TAIL_CALLS, r#""disable-tail-calls"="true""#),
    (Attributes::FRAME_POINTER_NON_LEAF, r#""frame-pointer"="non-leaf""#),
    (Attributes::FRAME_POINTER, r#""frame-pointer"="all""#),
    (Attributes::UNTYPED, r#""hardie-untyped""#),
    (Attributes::NO_BUILTINS_INSIDE, r#""no-builtins""#),
    (Attributes::FORBIDDEN, r#""dontcall-error""#),
    (Attributes::NO_JUMP_TABLES, r#""no-jump-tables"="true""#),
    (Attributes::PROBE_STACK, r#""probe-stack"="inline-asm""#),
    (Attributes::REALIGN_STACK, r#""stackrealign""#),
];

/// The attributes of a function or call, each after a space.
pub(super) fn behaviour(signature: &Signature) -> impl Display {
    from_fn(move |out| {
        let mut left = signature.attributes;
        for &(bits, name) in ATTRIBUTES {
            if left.contains(bits) {
                left -= bits;
                write!(out, " {name}")?;
            }
        }
        let access = |read, write| {
            let index =
                usize::from(signature.memory.contains(read)) + 2 * usize::from(signature.memory.intersects(write));
            ["none", "read", "write", "readwrite"][index]
        };
        let arguments = access(MemoryEffects::READ_ARGUMENTS, MemoryEffects::WRITE_ARGUMENTS);
        match access(MemoryEffects::READ_OTHER, MemoryEffects::WRITE_OTHER) {
            _ if signature.memory.is_all() => Ok(()),
            other if other == arguments => write!(out, " memory({other})"),
            "none" => write!(out, " memory(argmem: {arguments})"),
            other => write!(out, " memory({other}, argmem: {arguments})"),
        }
    })
}

/// The attributes of a parameter or result that suit its type, each before a space.
fn param_attributes(param: &Param, is_result: bool) -> impl Display {
    from_fn(move |out| {
        let has = |flag| param.flags.contains(flag);
        let (is_pointer, is_int) = (param.ty == Type::PTR, param.ty.is_int());
        let is_pointer_param = is_pointer && !is_result;
        let (no_read, no_write) = (has(ParamFlags::NO_READ), has(ParamFlags::NO_WRITE));
        for (present, name) in [
            (is_int && has(ParamFlags::ZERO_EXTEND), "zeroext "),
            (is_int && has(ParamFlags::SIGN_EXTEND), "signext "),
            (has(ParamFlags::NEST), "nest "),
            // LLVM has no such attribute: it shows only in legalized code.
            (has(ParamFlags::PAIR), "\"pair\" "),
            (is_pointer && has(ParamFlags::NO_ALIAS), "noalias "),
            (param.ty != Type::VOID && has(ParamFlags::NO_UNDEF), "noundef "),
            (is_pointer && has(ParamFlags::NON_NULL), "nonnull "),
            (is_pointer_param && no_read && no_write, "readnone "),
            (is_pointer_param && !no_read && no_write, "readonly "),
            (is_pointer_param && no_read && !no_write, "writeonly "),
            (is_pointer_param && has(ParamFlags::DEAD_ON_UNWIND), "dead_on_unwind "),
            (is_pointer_param, captures(param.flags)),
        ] {
            out.write_str(when(present, name))?;
        }
        if has(ParamFlags::BY_VALUE) {
            write!(out, "byval([{} x i8]) ", param.bytes)?;
        } else if has(ParamFlags::STRUCT_RETURN) {
            write!(out, "sret([{} x i8]) ", param.bytes)?;
        } else if is_pointer && param.bytes > 0 {
            write!(out, "dereferenceable({}) ", param.bytes)?;
        }
        if is_pointer && (param.align > Align::ONE || has(ParamFlags::BY_VALUE)) {
            write!(out, "align {} ", param.align.bytes())?;
        }
        Ok(())
    })
}

/// A parameter or argument: its type, its attributes and `value`, which may be empty.
pub(super) fn param(module: &Module, param: &Param, value: impl Display) -> String {
    let mut text = format!("{} {}{value}", module.context.show(param.ty), param_attributes(param, false));
    text.truncate(text.trim_end().len());
    text
}

/// What comes before the name of a function or callee: its convention and its result.
pub(super) fn result(module: &Module, signature: &Signature) -> impl Display {
    from_fn(move |out| {
        let convention = match signature.convention {
            Convention::C => "",
            Convention::Fast => "fastcc ",
            Convention::Cold => "coldcc ",
            Convention::PreserveMost => "preserve_mostcc ",
            Convention::PreserveNone => "preserve_nonecc ",
            Convention::Win64 => "win64cc ",
        };
        let attributes = param_attributes(&signature.result, true);
        write!(out, "{convention}{attributes}{}", module.context.show(signature.result.ty))
    })
}

/// Linkage, preemption and visibility, each before a space.
pub(super) fn binding(data: &GlobalData, defines: bool) -> impl Display {
    from_fn(move |out| {
        out.write_str(match data.linkage {
            Linkage::ExternWeak => "extern_weak ",
            _ if !defines => when(data.variable().is_some(), "external "),
            Linkage::External => "",
            Linkage::Private => "private ",
            Linkage::Internal => "internal ",
            Linkage::AvailableExternally => "available_externally ",
            Linkage::LinkOnce => "linkonce ",
            Linkage::LinkOnceOdr => "linkonce_odr ",
            Linkage::Weak => "weak ",
            Linkage::WeakOdr => "weak_odr ",
            Linkage::Common => "common ",
        })?;
        out.write_str(when(data.dso_local && !data.linkage.is_local(), "dso_local "))?;
        out.write_str(match data.visibility {
            _ if data.linkage.is_local() => "",
            Visibility::Default => "",
            Visibility::Hidden => "hidden ",
            Visibility::Protected => "protected ",
        })?;
        out.write_str(match data.tls {
            None => "",
            Some(TlsModel::GeneralDynamic) => "thread_local ",
            Some(TlsModel::LocalDynamic) => "thread_local(localdynamic) ",
            Some(TlsModel::InitialExec) => "thread_local(initialexec) ",
            Some(TlsModel::LocalExec) => "thread_local(localexec) ",
        })
    })
}

/// The keyword for the significance of an address, after a space.
pub(super) fn unnamed_address(data: &GlobalData) -> &'static str {
    match data.unnamed_address {
        UnnamedAddress::No => "",
        UnnamedAddress::Local => " local_unnamed_addr",
        UnnamedAddress::Everywhere => " unnamed_addr",
    }
}

/// Whether `data` is printed with its comdat. LLVM allows none on what it will not emit.
pub(super) fn shows_comdat(data: &GlobalData) -> bool {
    (data.function().is_some() || data.variable().is_some())
        && data.is_defined()
        && data.linkage != Linkage::AvailableExternally
}

/// Section, comdat and alignment, each after `separator`.
pub(super) fn placement(module: &Module, data: &GlobalData, defines: bool, separator: &str) -> impl Display {
    from_fn(move |out| {
        if let Some(section) = &data.section {
            write!(out, "{separator}section {}", quoted(section))?;
        }
        if let Some(comdat) = data.comdat.filter(|_| defines && shows_comdat(data)) {
            write!(out, "{separator}comdat(${})", identifier(&module.comdats[comdat]))?;
        }
        if data.align > Align::ONE || data.variable().is_some() {
            write!(out, "{separator}align {}", data.align.bytes())?;
        }
        Ok(())
    })
}

/// Appends the header of a function's definition, which names its parameters, or of its declaration.
pub(super) fn header(module: &Module, global: Global, signature: &Signature, defines: bool, out: &mut String) {
    let data = &module.globals[global];
    let name = |position: usize| if defines { format!("%v{position}") } else { String::new() };
    let params = signature.params.iter().enumerate().map(|(position, own)| param(module, own, name(position)));
    let params = commas(params.chain(signature.variadic.map(|_| "...".into())));
    if defines {
        out.push_str("define ")
    } else {
        put!(out, "declare{} ", types(module, global, " "))
    }
    put!(out, "{}{} {}({params})", binding(data, defines), result(module, signature), symbol(module, global));
    put!(out, "{}{}", unnamed_address(data), behaviour(signature));
    let Some(info) = data.function() else { return };
    if info.features != Default::default() {
        put!(out, " \"target-features\"=\"{}\"", module.target.spell_features(info.features));
    }
    put!(out, "{}", placement(module, data, defines, " "));
    if let Some(personality) = info.personality.filter(|_| defines) {
        put!(out, " personality ptr {}", symbol(module, personality));
    }
    if defines {
        put!(out, "{}", types(module, global, " "));
    }
}

/// The `!type` attachments of `global`, each after `separator`.
pub(super) fn types(module: &Module, global: Global, separator: &str) -> impl Display {
    from_fn(move |out| {
        let mut members = module.types.of(global).iter();
        members.try_for_each(|own| write!(out, "{separator}!type !{{i64 {}, i64 {}}}", own.offset, own.key.0 as i64))
    })
}

fn captures(flags: ParamFlags) -> &'static str {
    match flags.contains(ParamFlags::NO_CAPTURE) {
        true if flags.contains(ParamFlags::NO_OBSERVE) => "captures(none) ",
        true => "captures(address) ",
        false => when(flags.contains(ParamFlags::NO_WRITE_CAPTURE), "captures(address, read_provenance) "),
    }
}
