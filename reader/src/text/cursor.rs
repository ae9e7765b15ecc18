//! Tokens, read straight from the bytes as the parser asks for them.
//!
//! Between calls the cursor stands at the start of a token: whatever takes a token also takes the space after it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use bstr::ByteSlice;
use hardie_ir::Error;

use crate::Result;
use crate::limits::NESTING;

/// The name of a value, block, type or global, without its sigil.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Name<'a> {
    Number(u32),
    Text(Cow<'a, [u8]>),
}

impl Name<'_> {
    /// Empty for a number.
    pub fn text(&self) -> &[u8] {
        if let Name::Text(text) = self { text } else { &[] }
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Name::Number(number) => number.fmt(out),
            Name::Text(text) => text.as_bstr().fmt(out),
        }
    }
}

const NAME: u8 = 1;
/// White space, or the start of a comment.
const GAP: u8 = 2;
/// What would make the word before it something other than a keyword.
const JOINED: u8 = 4;
/// What may go on with the type before it.
const TYPE_SUFFIX: u8 = 8;

const fn classify(byte: u8) -> u8 {
    match byte {
        b'a' => NAME | JOINED | TYPE_SUFFIX,
        b'b'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'$' | b'.' | b'_' => NAME | JOINED,
        b':' => JOINED,
        b' ' | b'\n' | b'\t' | b'\r' | b';' | b'/' => GAP,
        b'*' | b'(' => TYPE_SUFFIX,
        _ => 0,
    }
}

static CLASSES: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0);
    while byte < 256 {
        table[byte] = classify(byte as u8);
        byte += 1;
    }
    table
};

#[inline(always)]
fn is(byte: u8, classes: u8) -> bool {
    CLASSES[usize::from(byte)] & classes != 0
}

/// Whether `byte` may be part of a keyword or an unquoted name.
#[inline(always)]
pub fn in_name(byte: u8) -> bool {
    is(byte, NAME)
}

/// Whether `byte`, after a type and a space, surely starts a token that is no part of that type.
#[inline(always)]
pub fn ends_type(byte: u8) -> bool {
    !is(byte, GAP | TYPE_SUFFIX)
}

/// How much of a token an error quotes.
const QUOTED: usize = 60;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub input: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    /// At the first token from `at` on.
    pub fn new(input: &'a [u8], at: usize) -> Self {
        let mut cursor = Self { input, at };
        cursor.skip_space();
        cursor
    }

    /// The next byte, or 0 at the end.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.byte(self.at)
    }

    #[inline(always)]
    pub fn byte(&self, at: usize) -> u8 {
        self.input.get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.input.get(self.at..).unwrap_or_default()
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.input.len()
    }

    /// Takes a token of `length` bytes.
    #[inline(always)]
    pub fn advance(&mut self, length: usize) {
        self.at += length;
        match self.rest() {
            [next, ..] if !is(*next, GAP) => {}
            [b' ', next, ..] if !is(*next, GAP) => self.at += 1,
            _ => self.skip_space(),
        }
    }

    /// Takes `text` if it is here, spelled just so. It spans several tokens in the layout that LLVM prints, and ends
    /// in punctuation or a space.
    #[inline(always)]
    pub fn eat_phrase(&mut self, text: &str) -> bool {
        let is_there = self.rest().starts_with(text.as_bytes());
        if is_there {
            self.advance(text.len());
        }
        is_there
    }

    #[inline(never)]
    fn skip_space(&mut self) {
        match self.rest() {
            [b'\n', b' ', b' ', next, ..] if !is(*next, GAP) => self.at += 3,
            _ => self.skip_gaps(),
        }
    }

    #[inline(never)]
    fn skip_gaps(&mut self) {
        let mut at = self.at;
        loop {
            match self.byte(at) {
                // LLVM pads a label's comment to column 50.
                b' ' if self.input[at..].starts_with(&[b' '; 8]) => at += 8,
                b' ' | b'\n' | b'\t' | b'\r' => at += 1,
                b';' => at += memchr::memchr2(b'\n', b'\r', &self.input[at..]).unwrap_or(self.input.len() - at),
                b'/' if self.byte(at + 1) == b'*' => match self.input[at + 2..].find("*/") {
                    Some(length) => at += length + 4,
                    None => break,
                },
                _ => break,
            }
        }
        self.at = at;
    }

    #[inline(always)]
    pub fn eat(&mut self, punctuation: u8) -> bool {
        let is_there = self.peek() == punctuation;
        if is_there {
            self.advance(1);
        }
        is_there
    }

    #[inline(always)]
    pub fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected_token(&[punctuation])) }
    }

    #[inline(always)]
    pub fn is_at(&self, keyword: &str) -> bool {
        let rest = self.rest();
        match rest.get(keyword.len()) {
            Some(&next) => rest.starts_with(keyword.as_bytes()) && !is(next, JOINED),
            None => rest == keyword.as_bytes(),
        }
    }

    #[inline(always)]
    pub fn eat_word(&mut self, keyword: &str) -> bool {
        let is_there = self.is_at(keyword);
        if is_there {
            self.advance(keyword.len());
        }
        is_there
    }

    #[inline(always)]
    pub fn expect_word(&mut self, keyword: &str) -> Result<()> {
        if self.eat_word(keyword) { Ok(()) } else { Err(self.expected_token(keyword.as_bytes())) }
    }

    /// The keyword, number or unquoted name here, which may be empty. It is not taken.
    #[inline(always)]
    pub fn word(&self) -> &'a [u8] {
        let rest = self.rest();
        let mut length = 0;
        // Symbols are long, and four bytes at a time share one check of the bounds.
        while let Some(&[a, b, c, d]) = rest[length..].first_chunk()
            && in_name(a) & in_name(b) & in_name(c) & in_name(d)
        {
            length += 4;
        }
        while rest.get(length).copied().is_some_and(in_name) {
            length += 1;
        }
        &rest[..length]
    }

    /// Takes the keyword here, if `meaning` knows it and it is no label.
    #[inline(always)]
    pub fn keyword<T>(&mut self, meaning: impl FnOnce(&'a [u8]) -> Option<T>) -> Option<T> {
        let word = self.word();
        if word.is_empty() || self.byte(self.at + word.len()) == b':' {
            return None;
        }
        let meaning = meaning(word)?;
        self.advance(word.len());
        Some(meaning)
    }

    /// The digits here and how many they are, unless they are more than 19 or part of a longer token.
    #[inline(always)]
    pub fn digits(&self, start: usize) -> Option<(u64, usize)> {
        let (mut number, rest) = (0u64, self.input.get(start..)?);
        let mut length = 0;
        while let Some(digit @ 0..=9) = rest.get(length).map(|byte| byte.wrapping_sub(b'0')) {
            number = number.wrapping_mul(10).wrapping_add(digit.into());
            length += 1;
        }
        (length.wrapping_sub(1) < 19 && !rest.get(length).copied().is_some_and(in_name)).then_some((number, length))
    }

    #[inline]
    pub fn number(&mut self) -> Result<u64> {
        match self.digits(self.at) {
            Some((number, length)) => {
                self.advance(length);
                Ok(number)
            }
            None => self.keyword(|word| word.to_str().ok()?.parse().ok()).ok_or_else(|| self.expected("a number")),
        }
    }

    /// A number of 32 bits that follows a sigil, as in `#3` and `!7`.
    #[inline(always)]
    pub fn id(&mut self) -> Result<u32> {
        match self.digits(self.at + 1) {
            Some((number, length)) if number < u32::MAX.into() => {
                self.advance(1 + length);
                Ok(number as u32)
            }
            _ => Err(self.expected("a number of at most 32 bits")),
        }
    }

    /// The name after the sigil here.
    #[inline]
    pub fn name(&mut self) -> Result<Name<'a>> {
        if self.byte(self.at + 1).is_ascii_digit() {
            return self.id().map(Name::Number);
        }
        self.at += 1;
        let word = self.word();
        if word.is_empty() {
            return if self.peek() == b'"' { self.string().map(Name::Text) } else { Err(self.expected("a name")) };
        }
        self.advance(word.len());
        Ok(Name::Text(word.into()))
    }

    /// The name after `sigil`, which must be here.
    #[inline]
    pub fn name_after(&mut self, sigil: u8, what: &str) -> Result<Name<'a>> {
        if self.peek() == sigil { self.name() } else { Err(self.expected(what)) }
    }

    /// A string, as it is written.
    pub fn raw_string(&mut self) -> Result<&'a [u8]> {
        let Some(rest) = self.rest().strip_prefix(b"\"") else { return Err(self.expected("a string")) };
        let length = memchr::memchr(b'"', rest).ok_or_else(|| self.error("the string never ends"))?;
        self.advance(length + 2);
        Ok(&rest[..length])
    }

    pub fn string(&mut self) -> Result<Cow<'a, [u8]>> {
        self.raw_string().map(unescape)
    }

    /// Takes any one token, or the sigil of a quoted name.
    pub fn skip_token(&mut self) -> Result<()> {
        match self.peek() {
            b'"' => self.raw_string().map(drop),
            _ if self.is_done() => Err(self.error("the file ends too early")),
            _ => {
                self.advance(self.token().len());
                Ok(())
            }
        }
    }

    /// Takes the bracket here and all up to its match, showing `visit` each token.
    pub fn visit_group(&mut self, mut visit: impl FnMut(&Self)) -> Result<()> {
        let (start, open, mut depth) = (*self, self.peek(), 0);
        loop {
            visit(self);
            depth = depth + u64::from(self.peek() == open) - u64::from(self.peek() == closing(open));
            // Each level of a node that is written in place is skipped again for each level around it.
            NESTING.check(depth.saturating_sub(1)).map_err(|error| error.at(self.span()))?;
            if self.is_done() {
                return Err(start.error(format!("the file ends before this `{}` is closed", char::from(open))));
            }
            self.skip_token()?;
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Takes a list in parentheses, whatever it holds.
    pub fn skip_parentheses(&mut self) -> Result<()> {
        let Some(inside) = self.rest().strip_prefix(b"(") else { return self.expect(b'(') };
        let mut depth = 1;
        for (index, &byte) in inside.iter().enumerate() {
            match byte {
                b'(' if depth < NESTING.most => depth += 1,
                b')' if depth > 1 => depth -= 1,
                b')' => {
                    self.advance(index + 2);
                    return Ok(());
                }
                b'(' | b'"' | b';' | b'/' => break,
                _ => {}
            }
        }
        self.visit_group(|_| {})
    }

    /// The bytes of the token here: a word or a name with its sigil, or else one byte.
    pub fn token(&self) -> &'a [u8] {
        let sigil = usize::from(matches!(self.peek(), b'%' | b'@' | b'!' | b'#' | b'^'));
        let length = sigil + Self { at: self.at + sigil, ..*self }.word().len();
        &self.rest()[..length.max(1).min(self.rest().len())]
    }

    /// The token here, whole if it is quoted or not ASCII.
    pub fn span(&self) -> Range<usize> {
        let rest = self.rest();
        let length = match rest {
            [b'"', tail @ ..] => tail.find_byte(b'"').map_or(1, |end| end + 2),
            [b'%' | b'@' | b'$' | b'c' | b'!', b'"', tail @ ..] => tail.find_byte(b'"').map_or(2, |end| end + 3),
            _ => self.token().len().max(bstr::decode_utf8(rest).1),
        };
        self.at..self.at + length
    }

    /// The token here, as a message shows it.
    pub fn quoted(&self) -> String {
        let token = &self.rest()[..self.span().len()];
        let shown = token[..token.len().min(QUOTED)].to_str_lossy().replace(char::is_control, "\u{fffd}");
        format!("`{shown}{}`", if token.len() > QUOTED { "..." } else { "" })
    }

    /// An error at the token here.
    #[cold]
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::new(message).at(self.span())
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        let found = if self.is_done() { "the end of the file".into() } else { self.quoted() };
        self.error(format!("expected {what}, but found {found}"))
    }

    #[cold]
    fn expected_token(&self, token: &[u8]) -> Error {
        self.expected(&format!("`{}`", token.as_bstr()))
    }

    /// This input at another token.
    #[inline]
    pub fn moved_to(&self, at: usize) -> Self {
        Self { at, ..*self }
    }

    /// Places an error without a place at the token that starts at `at`.
    #[inline]
    pub fn blame<T>(&self, at: usize, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.at(self.moved_to(at).span()))
    }
}

pub fn closing(bracket: u8) -> u8 {
    match bracket {
        b'(' => b')',
        b'[' => b']',
        _ => b'}',
    }
}

/// Replaces `\\` and `\XX`. Any other backslash stands for itself.
fn unescape(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(b'\\', text).is_none() {
        return text.into();
    }
    let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or(0) as u8;
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text);
    loop {
        let (byte, length) = match *rest {
            [] => return bytes.into(),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                (digit(high) << 4 | digit(low), 3)
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
