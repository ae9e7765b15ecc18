//! Inline assembly as LLVM writes it: a template, and a list of constraints. What their letters mean is the target's affair.
//!
//! A statement is a `Call` of an `Assembly` constant. Its arguments are its indirect outputs and its inputs, in the order
//! of the constraints, and its result holds the other outputs. An indirect operand is always memory. Each global that the
//! text names is an argument too, under the constraint `X`, so that it stays alive and is known to escape.

use crate::{Error, define_id};

define_id! {
    /// An interned [`Assembly`].
    AssemblyId, "assembly"
}

/// One statement of inline assembly.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Assembly {
    /// The text, with `$0` or `${0:modifier}` for operands.
    pub template: String,
    /// Separated by commas: the outputs, the inputs, then the clobbers.
    pub constraints: String,
    /// `sideeffect`.
    pub has_side_effects: bool,
    /// `alignstack`: the text may push and call.
    pub uses_stack: bool,
    /// `inteldialect`.
    pub intel: bool,
}

/// What a constraint is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Purpose {
    Output,
    Input,
    Label,
    Clobber,
}

/// One entry of a list of constraints.
#[derive(Clone, Copy, Debug)]
pub struct Constraint<'a> {
    /// What it is about.
    pub purpose: Purpose,
    /// Whether the output is written before all inputs are read.
    pub early: bool,
    /// Whether the argument is the operand's address.
    pub indirect: bool,
    /// The ways to meet it, with `|` between alternatives.
    pub codes: &'a str,
}

impl<'a> Constraint<'a> {
    fn parse(text: &'a str) -> Self {
        let purpose = match text.as_bytes().first() {
            Some(b'=') => Purpose::Output,
            Some(b'!') => Purpose::Label,
            Some(b'~') => Purpose::Clobber,
            _ => Purpose::Input,
        };
        let codes = text.trim_start_matches(['=', '!', '~', '&', '*', '%']);
        let marks = &text[..text.len() - codes.len()];
        Constraint { purpose, early: marks.contains('&'), indirect: marks.contains('*'), codes }
    }

    /// Whether the call has an argument for it.
    pub fn takes_argument(&self) -> bool {
        self.purpose == Purpose::Input || (self.purpose == Purpose::Output && self.indirect)
    }

    /// Whether the call's result has a field for it.
    pub fn gives_result(&self) -> bool {
        self.purpose == Purpose::Output && !self.indirect
    }

    /// The codes of one alternative: letters, pairs of letters, numbers of outputs, and names in braces.
    pub fn alternative(&self, index: usize) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let mut rest = self.codes.split('|').nth(index).or_else(|| self.codes.split('|').next_back()).unwrap_or("");
        std::iter::from_fn(move || {
            let length = match rest.chars().next()? {
                '{' => rest.find('}').map_or(rest.len(), |end| end + 1),
                '^' => rest.ceil_char_boundary(3),
                '0'..='9' => rest.find(|next: char| !next.is_ascii_digit()).unwrap_or(rest.len()),
                letter => letter.len_utf8(),
            };
            let code;
            (code, rest) = rest.split_at(length);
            Some(code.trim_start_matches('^'))
        })
    }

    /// How many alternatives it lists.
    pub fn alternative_count(&self) -> usize {
        self.codes.split('|').count()
    }

    /// The codes of all alternatives.
    pub fn all_codes(&self) -> impl Iterator<Item = &'a str> {
        (0..self.alternative_count()).flat_map(|index| self.alternative(index))
    }

    /// Whether `code` allows memory, as it does on all targets.
    pub fn is_memory(code: &str) -> bool {
        matches!(code, "m" | "o" | "V" | "<" | ">" | "g" | "X")
    }
}

impl std::fmt::Display for Constraint<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mark = |present, mark| if present { mark } else { "" };
        let purpose = ["=", "", "!", "~"][self.purpose as usize];
        write!(out, "{purpose}{}{}{}", mark(self.indirect, "*"), mark(self.early, "&"), self.codes)
    }
}

/// A part of a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Itself.
    Text(&'a str),
    /// The operand of the constraint at this position, with a modifier that may be empty.
    Operand(usize, &'a str),
    /// A number that no other copy of any statement has.
    Unique,
}

impl Assembly {
    /// Its constraints.
    pub fn constraints(&self) -> impl Iterator<Item = Constraint<'_>> + Clone {
        self.constraints.split_terminator(',').map(Constraint::parse)
    }

    /// Its template, without what is written for the other dialect.
    pub fn pieces(&self) -> Result<Vec<Piece<'_>>, Error> {
        let (mut pieces, mut rest, mut variant) = (Vec::new(), self.template.as_str(), None);
        while !rest.is_empty() {
            let (piece, length) = match rest.as_bytes() {
                [b'$', b'$', ..] => (Piece::Text("$"), 2),
                [b'$', mark @ (b'(' | b'|' | b')'), ..] => {
                    let is_literal = *mark == b'|' && variant.is_none();
                    variant = match mark {
                        b'(' => Some(0),
                        b'|' => variant.map(|index| index + 1),
                        _ => None,
                    };
                    (Piece::Text(if is_literal { "|" } else { "" }), 2)
                }
                [b'$', ..] => reference(rest).ok_or_else(|| {
                    let line = rest.lines().next().unwrap_or(rest);
                    Error::new(format!("`{line}` in inline assembly does not start with an operand"))
                })?,
                _ => rest.find('$').map_or((Piece::Text(rest), rest.len()), |end| (Piece::Text(&rest[..end]), end)),
            };
            if variant.is_none_or(|index| index == usize::from(self.intel)) {
                pieces.push(piece);
            }
            rest = &rest[length..];
        }
        Ok(pieces)
    }
}

/// The `$0` or `${...}` that `text` starts with, and its length.
fn reference(text: &str) -> Option<(Piece<'_>, usize)> {
    let Some(braced) = text.strip_prefix("${") else {
        let end = text[1..].find(|next: char| !next.is_ascii_digit()).map_or(text.len(), |end| end + 1);
        return Some((Piece::Operand(text[1..end].parse().ok()?, ""), end));
    };
    let inner = braced.split_once('}')?.0;
    let piece = match inner.split_once(':').unwrap_or((inner, "")) {
        ("", "uid") => Piece::Unique,
        ("", "comment") => Piece::Text("#"),
        ("", "private") => Piece::Text(".L"),
        (number, modifier) => Piece::Operand(number.parse().ok()?, modifier),
    };
    Some((piece, inner.len() + 3))
}

/// The length of the string or character constant that `text` starts with.
pub fn quoted_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let step = |at: usize| at + 1 + usize::from(bytes.get(at) == Some(&b'\\'));
    let mut end = if bytes[0] == b'"' { 1 } else { step(1) };
    while bytes[0] == b'"' && bytes.get(end).is_some_and(|byte| !b"\"\n".contains(byte)) {
        end = step(end);
    }
    text.ceil_char_boundary(end + usize::from(bytes.get(end) == Some(&bytes[0])))
}

/// The statements of assembly text, without comments and without empty ones.
pub fn statements(mut text: &str) -> impl Iterator<Item = String> {
    let next = move || {
        let mut statement = String::new();
        (!text.is_empty()).then_some(())?;
        loop {
            let (kept, skipped) = match text.as_bytes() {
                [] => break,
                [b'\n' | b';', ..] => break text = &text[1..],
                [b'#', ..] | [b'/', b'/', ..] => (0, text.find('\n').unwrap_or(text.len())),
                [b'/', b'*', ..] => {
                    statement.push(' ');
                    (0, text[2..].find("*/").map_or(text.len(), |end| end + 4))
                }
                [b'"' | b'\'', ..] => (quoted_length(text), 0),
                _ => (text.ceil_char_boundary(1), 0),
            };
            statement.push_str(&text[..kept]);
            text = &text[kept + skipped..];
        }
        Some(statement.trim().to_owned())
    };
    std::iter::from_fn(next).filter(|statement| !statement.is_empty())
}

/// Whether `character` may be part of a symbol that is not in quotes.
pub fn in_symbol(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '$') || !character.is_ascii()
}

/// Calls `visit` with each word of `text` that may name a symbol, and with some that do not.
pub fn visit_names(text: &str, mut visit: impl FnMut(&str)) {
    for statement in statements(text) {
        let mut rest = statement.trim_start_matches(in_symbol);
        while let Some(first) = rest.chars().next() {
            let word = rest[first.len_utf8()..].find(|next| !in_symbol(next)).map(|end| end + first.len_utf8());
            let length = match first {
                '"' => quoted_length(rest),
                _ if first == '%' || in_symbol(first) => word.unwrap_or(rest.len()),
                _ => 1,
            };
            let name = rest[..length].trim_start_matches('$').trim_matches('"');
            if name.starts_with(|first: char| in_symbol(first) && !first.is_ascii_digit()) {
                visit(name);
            }
            rest = &rest[length..];
        }
    }
}
