//! How assembly spells symbols.
//!
//! The assembler's operands cannot hold every name, even in quotes, but its directives can. So code refers to a symbol
//! with an unusual name through a label of ours, which `.weakref` makes a synonym. All our labels start with `.L`.

use std::fmt::{self, Display};

use hardie_ir::{Error, Global, Module};
use hardie_mir::Literal;
use object::elf;

use crate::symbol;

/// `name`, if it may stand in an operand as it is.
pub fn plain(name: &[u8]) -> Option<&str> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$".contains(byte);
    let starts_well = name.first().is_some_and(|&first| first.is_ascii_alphabetic() || first == b'_');
    str::from_utf8(name).ok().filter(|_| starts_well && name.iter().all(is_plain))
}

/// The ways in which an operand refers to a global.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling<'a> {
    Name(&'a str),
    /// The label at its definition.
    Place(Global),
    /// The synonym of its symbol.
    Synonym(Global),
}

impl<'a> Spelling<'a> {
    /// For the symbol of `global`.
    pub fn of_symbol(module: &'a Module, global: Global) -> Spelling<'a> {
        let data = &module.globals[global];
        match plain(&data.name) {
            Some(name) if symbol::is_listed(data) => Spelling::Name(name),
            _ if symbol::binding(data) == elf::STB_LOCAL => Spelling::Place(global),
            _ => Spelling::Synonym(global),
        }
    }

    /// For the address of `global`.
    pub fn of_address(module: &'a Module, global: Global) -> Spelling<'a> {
        let is_exported = symbol::binding(&module.globals[global]) != elf::STB_LOCAL;
        if is_exported && symbol::is_bound_here(module, global) {
            Spelling::Place(global)
        } else {
            Spelling::of_symbol(module, global)
        }
    }
}

impl Display for Spelling<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Spelling::Name(name) => out.write_str(name),
            Spelling::Place(global) => write!(out, ".Lglobal{}", global.0),
            Spelling::Synonym(global) => write!(out, ".Lsymbol{}", global.0),
        }
    }
}

/// The synonym of the word that holds the address of `global`.
pub fn pointer(global: Global) -> impl Display {
    fmt::from_fn(move |out| write!(out, ".Lpointer{}", global.0))
}

/// The label of a literal. It is made of the value, so that functions agree on it without meeting.
pub fn literal(literal: Literal) -> impl Display {
    fmt::from_fn(move |out| write!(out, ".Lliteral{}_{literal:x}", literal.bytes))
}

/// `bytes` as a string constant, which is also how sections, groups and files are named.
pub fn string(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |out| {
        out.write_str("\"")?;
        for &byte in bytes {
            match byte {
                b'"' | b'\\' => write!(out, "\\{}", char::from(byte))?,
                b' '..=b'~' => write!(out, "{}", char::from(byte))?,
                _ => write!(out, "\\{byte:03o}")?,
            }
        }
        out.write_str("\"")
    })
}

/// `name` as a directive or a label spells a symbol. Quotes there know no escapes but `\"` and `\\`.
pub fn in_directive(name: &[u8]) -> Result<String, Error> {
    if let Some(name) = plain(name) {
        return Ok(name.into());
    }
    match str::from_utf8(name) {
        Ok(text) if !text.contains(['\0', '\n', '\r']) && !text.starts_with('%') && !text.starts_with(".L") => {
            Ok(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")))
        }
        _ => Err(Error::unsupported(format!("in assembly text, the symbol name `{}`", name.escape_ascii()))),
    }
}

/// The label of a point of `function`, for debug information.
pub fn point(function: Global, point: u32) -> impl Display {
    std::fmt::from_fn(move |out| write!(out, ".L{}_at{point}", function.0))
}
