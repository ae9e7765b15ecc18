//! How names, types and constants are spelled.

use std::fmt::{self, Display, Write, from_fn};

use crate::{Aggregate, Context, Function, Global, GlobalKind, Module, Opcode, Type, Value, sign_extend};

/// The items with commas between them.
pub(super) fn commas<I: IntoIterator<Item: Display> + Clone>(items: I) -> impl Display {
    from_fn(move |out| {
        let mut separator = "";
        items.clone().into_iter().try_for_each(|item| write!(out, "{}{item}", std::mem::replace(&mut separator, ", ")))
    })
}

/// `text` if `condition` holds.
pub(super) fn when(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

/// A string literal. It never holds a quote or a line break.
pub(super) fn quoted(bytes: &[u8]) -> impl Display {
    from_fn(move |out| {
        out.write_char('"')?;
        for &byte in bytes {
            match byte {
                b' '..=b'~' if byte != b'"' && byte != b'\\' => out.write_char(byte.into())?,
                _ => write!(out, "\\{byte:02X}")?,
            }
        }
        out.write_char('"')
    })
}

/// A name without its sigil, in quotes if it needs them.
pub(super) fn identifier(name: &[u8]) -> impl Display {
    from_fn(move |out| {
        let plain = name.first().is_some_and(|first| !first.is_ascii_digit())
            && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte));
        if plain { name.iter().try_for_each(|&byte| out.write_char(byte.into())) } else { quoted(name).fmt(out) }
    })
}

/// The name of the block that stands for the label at this position in its function's list.
pub(super) fn label_name(position: usize) -> impl Display {
    from_fn(move |out| write!(out, "label{position}"))
}

/// The position of `label` in the list of `function`.
pub(super) fn label_position(module: &Module, function: Global, label: Global) -> usize {
    let labels = module.globals[function].function().map_or(&[][..], |info| &info.labels);
    // Labels are usually listed as they were made, in ascending order.
    let position = labels.binary_search(&label).ok().or_else(|| labels.iter().position(|&listed| listed == label));
    position.expect("a function lists its labels")
}

/// The address of `global`.
pub(super) fn symbol(module: &Module, global: Global) -> impl Display {
    from_fn(move |out| {
        let name = |global: Global| {
            from_fn(move |out| match module.globals[global].name.as_slice() {
                [] => write!(out, "@.unnamed.{}", global.0),
                name => write!(out, "@{}", identifier(name)),
            })
        };
        match module.globals[global].kind {
            GlobalKind::Label { function } => {
                write!(
                    out,
                    "blockaddress({}, %{})",
                    name(function),
                    label_name(label_position(module, function, global))
                )
            }
            _ => name(global).fmt(out),
        }
    })
}

/// The address `offset` bytes into `global`.
pub(super) fn address(module: &Module, global: Global, offset: i64) -> impl Display {
    from_fn(move |out| match offset {
        0 => symbol(module, global).fmt(out),
        _ => write!(out, "getelementptr (i8, ptr {}, i64 {offset})", symbol(module, global)),
    })
}

/// The brackets around the fields or elements of a constant of this type.
fn brackets(context: &Context, ty: Type) -> [&'static str; 2] {
    match ty.is_aggregate().then(|| context.aggregate(ty)) {
        None => ["<", ">"],
        Some(Aggregate::Array { .. }) => ["[", "]"],
        Some(Aggregate::Struct { packed: true, .. }) => ["<{ ", " }>"],
        Some(Aggregate::Struct { .. }) => ["{ ", " }"],
    }
}

impl Context {
    /// Displays `ty` as LLVM does.
    pub fn show(&self, ty: Type) -> impl Display {
        from_fn(move |out| write_type(self, ty, out))
    }
}

fn write_type(context: &Context, ty: Type, out: &mut fmt::Formatter) -> fmt::Result {
    if !ty.is_aggregate() {
        return write!(out, "{ty:?}");
    }
    let [open, close] = brackets(context, ty);
    match context.aggregate(ty) {
        Aggregate::Array { element, count } => write!(out, "[{count} x {}]", context.show(*element)),
        Aggregate::Struct { fields, .. } if fields.is_empty() => write!(out, "{}{}", open.trim(), close.trim()),
        Aggregate::Struct { fields, .. } => {
            write!(out, "{open}{}{close}", commas(fields.iter().map(|&field| context.show(field))))
        }
    }
}

/// Appends the suffix for `ty` in the name of an overloaded intrinsic, without its dot.
pub(super) fn mangle(context: &Context, ty: Type, out: &mut String) {
    match ty {
        Type::PTR => out.push_str("p0"),
        Type::BFLOAT => out.push_str("bf16"),
        _ if ty.is_float() => put!(out, "f{}", ty.bits()),
        _ if ty.is_int() => put!(out, "i{}", ty.bits()),
        _ if ty.is_vector() => {
            put!(out, "v{}", ty.lanes());
            mangle(context, ty.element(), out);
        }
        _ => match context.aggregate(ty) {
            Aggregate::Array { element, count } => {
                put!(out, "a{count}");
                mangle(context, *element, out);
            }
            Aggregate::Struct { fields, .. } => {
                out.push_str("sl_");
                fields.iter().for_each(|&field| mangle(context, field, out));
                out.push('s');
            }
        },
    }
}

/// A constant, without its type.
pub(super) fn write_constant(
    module: &Module,
    function: &Function,
    value: Value,
    out: &mut fmt::Formatter,
) -> fmt::Result {
    let (node, ty) = (function.stored(value), function.ty(value));
    match node.opcode {
        Opcode::Const => write_scalar(ty, node.bits(), out),
        Opcode::WideConst => write_wide(ty, function.wide_words(value), out),
        Opcode::Global => address(module, node.global(), node.displacement()).fmt(out),
        Opcode::Compound => {
            let typed = |&element: &Value| {
                from_fn(move |out| {
                    write!(out, "{} ", module.context.show(function.ty(element)))?;
                    write_constant(module, function, element, out)
                })
            };
            let (elements, [open, close]) = (function.elements(value), brackets(&module.context, ty));
            if ty.is_vector() && elements.iter().all(|&element| element == elements[0]) {
                return write!(out, "splat ({})", typed(&elements[0]));
            }
            write!(out, "{open}{}{close}", commas(elements.iter().map(typed)))
        }
        opcode => out.write_str(opcode.name()),
    }
}

fn write_scalar(ty: Type, bits: u64, out: &mut fmt::Formatter) -> fmt::Result {
    match ty {
        Type::I1 => write!(out, "{}", bits != 0),
        Type::PTR if bits == 0 => out.write_str("null"),
        Type::PTR => write!(out, "inttoptr (i64 {} to ptr)", bits as i64),
        Type::HALF => write!(out, "0xH{bits:04X}"),
        Type::BFLOAT => write!(out, "0xR{bits:04X}"),
        // A conversion would quiet a signalling NaN.
        Type::F32 if f32::from_bits(bits as u32).is_nan() => {
            write_scalar(Type::F64, bits >> 31 << 63 | 0x7ff << 52 | (bits & 0x7f_ffff) << 29, out)
        }
        Type::F32 => write_scalar(Type::F64, f64::from(f32::from_bits(bits as u32)).to_bits(), out),
        Type::F64 => {
            let decimal = format!("{:?}", f64::from_bits(bits));
            if decimal.contains('.') && decimal.len() <= 12 {
                out.write_str(&decimal)
            } else {
                write!(out, "0x{bits:016X}")
            }
        }
        _ => write!(out, "{}", sign_extend(bits, ty.bits())),
    }
}

fn write_wide(ty: Type, words: &[u64], out: &mut fmt::Formatter) -> fmt::Result {
    match ty {
        Type::F80 => return write!(out, "0xK{:04X}{:016X}", words[1], words[0]),
        Type::F128 => return write!(out, "0xL{:016X}{:016X}", words[0], words[1]),
        _ => {}
    }
    let mut magnitude = words.to_vec();
    let top = words.len() - 1;
    magnitude[top] = sign_extend(words[top], (ty.bits() - 1) % 64 + 1) as u64;
    if (magnitude[top] as i64) < 0 {
        out.write_char('-')?;
        let mut carry = true;
        for word in &mut magnitude {
            (*word, carry) = (!*word).overflowing_add(carry.into());
        }
    }
    const CHUNK: u128 = 10u128.pow(19);
    let mut chunks = Vec::new();
    while magnitude.iter().any(|&word| word != 0) {
        let mut remainder = 0;
        for word in magnitude.iter_mut().rev() {
            let current = remainder << 64 | u128::from(*word);
            (*word, remainder) = ((current / CHUNK) as u64, current % CHUNK);
        }
        chunks.push(remainder);
    }
    write!(out, "{}", chunks.pop().unwrap_or(0))?;
    chunks.iter().rev().try_for_each(|chunk| write!(out, "{chunk:019}"))
}
