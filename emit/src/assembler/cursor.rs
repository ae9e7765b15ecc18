//! The tokens of one statement.

use hardie_ir::Error;
use hardie_ir::assembly::{in_symbol, quoted_length};

use super::Result;

/// What is left of a statement. It never starts with a space.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Cursor { rest: text.trim_start() }
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    /// Whether an operand ends here.
    pub fn is_at_separator(&self) -> bool {
        self.is_done() || self.rest.starts_with(',')
    }

    pub fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    pub fn take_rest(&mut self) -> &'a str {
        self.take(self.rest.len())
    }

    pub fn take_while(&mut self, accepts: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|next| !accepts(next)).unwrap_or(self.rest.len()))
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.rest.starts_with(token).then(|| self.take(token.len())).is_some()
    }

    pub fn expected(&self, what: &str) -> Error {
        match self.rest.floor_char_boundary(40) {
            0 => Error::new(format!("expected {what} at the end")),
            shown => Error::new(format!("expected {what} at `{}`", &self.rest[..shown])),
        }
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.is_done() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    /// A run of the characters of symbols, which may be empty.
    pub fn word(&mut self) -> &'a str {
        self.take_while(in_symbol)
    }

    /// Takes `keyword`, in any case.
    pub fn eat_word(&mut self, keyword: &str) -> bool {
        self.attempt(|cursor| cursor.word().eq_ignore_ascii_case(keyword).then_some(())).is_some()
    }

    /// Stays in place unless `read` gives something.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    /// A word, or any name in quotes.
    pub fn name(&mut self) -> Result<String> {
        let name = match self.rest.starts_with('"') {
            true => String::from_utf8_lossy(&self.string()?).into_owned(),
            false => self.word().to_owned(),
        };
        if name.is_empty() { Err(self.expected("a name")) } else { Ok(name) }
    }

    /// A name and a colon.
    pub fn label(&mut self) -> Option<String> {
        self.attempt(|cursor| cursor.name().ok().filter(|_| cursor.eat(":")))
    }

    pub fn string(&mut self) -> Result<Vec<u8>> {
        if !self.rest.starts_with('"') {
            return Err(self.expected("a string"));
        }
        let (start, quoted) = (*self, self.take(quoted_length(self.rest)));
        quoted[1..].strip_suffix('"').and_then(unescape).ok_or_else(|| start.expected("a well-formed string"))
    }

    /// A character constant, whose closing quote is optional.
    pub fn character(&mut self) -> Result<u8> {
        let (start, quoted) = (*self, &self.take(quoted_length(self.rest))[1..]);
        let inner = quoted.strip_suffix('\'').filter(|inner| !matches!(*inner, "" | "\\")).unwrap_or(quoted);
        if let Some(&[byte]) = unescape(inner).as_deref() { Ok(byte) } else { Err(start.expected("a character")) }
    }
}

fn unescape(mut text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = text.split_once('\\') {
        let digits = |start: usize, radix, most| {
            let digits = escape[start..].chars().take(most).map_while(|digit| digit.to_digit(radix));
            digits.fold((0u8, start), |(sum, end), digit| {
                (sum.wrapping_mul(radix as u8).wrapping_add(digit as u8), end + 1)
            })
        };
        let (byte, length) = match *escape.as_bytes().first()? {
            b'0'..=b'7' => digits(0, 8, 3),
            b'x' | b'X' => digits(1, 16, usize::MAX),
            letter => (b"\x08\x0c\n\r\t\"'\\"[b"bfnrt\"'\\".iter().position(|&known| known == letter)?], 1),
        };
        bytes.extend(plain.bytes().chain([byte]));
        text = &escape[length..];
    }
    bytes.extend(text.bytes());
    Some(bytes)
}
