//! Finds where everything at the top level starts and ends, without understanding any of it.
//!
//! A large input is cut before lines that look like the start of something, and the pieces are scanned in parallel. A
//! cut is right if the piece before it ends cleanly. From the first one that does not, the rest is scanned in one go.

use std::borrow::Cow;

use memchr::memmem::Finder;
use rayon::prelude::*;

use super::cursor::{Cursor, Name, closing};
use crate::Result;
use crate::translate::symbol::Class;

/// Small enough for a piece to stay in the cache between the searches through it.
const PIECE: usize = 1 << 17;

/// A function, variable, alias or ifunc.
pub struct Entity<'a> {
    pub name: Name<'a>,
    pub class: Class,
    /// Its first token.
    pub start: usize,
    /// The `{` of its body, or else its end.
    pub header_end: usize,
    pub end: usize,
}

/// Places are those after the `=`.
#[derive(Default)]
pub struct Outline<'a> {
    pub entities: Vec<Entity<'a>>,
    pub types: Vec<(Name<'a>, usize)>,
    pub comdats: Vec<(Name<'a>, usize)>,
    pub attribute_groups: Vec<(u32, usize)>,
    pub nodes: Vec<(u32, u32)>,
    pub lists: Vec<(&'a [u8], usize)>,
    /// Each `blockaddress`, wherever it is.
    pub block_addresses: Vec<usize>,
    pub assembly: Vec<u8>,
    pub source_name: Option<Cow<'a, [u8]>>,
    pub layout: Option<Cow<'a, [u8]>>,
    pub triple: Option<Cow<'a, [u8]>>,
}

impl<'a> Outline<'a> {
    pub fn of(input: &'a [u8]) -> Result<Self> {
        let mut cuts = vec![if input.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 }];
        while let Some(cut) = next_cut(input, cuts[cuts.len() - 1] + PIECE) {
            cuts.push(cut);
        }
        if let [start] = *cuts {
            return scan(input, start);
        }
        cuts.push(input.len());
        let pieces: Vec<_> = cuts.par_windows(2).map(|ends| scan(&input[..ends[1]], ends[0])).collect();
        let mut whole = Self::default();
        for (piece, &start) in pieces.into_iter().zip(&cuts) {
            let Ok(piece) = piece else { return Ok(whole.followed_by(scan(input, start)?)) };
            whole = whole.followed_by(piece);
        }
        Ok(whole)
    }

    fn followed_by(mut self, mut next: Self) -> Self {
        self.entities.append(&mut next.entities);
        self.types.append(&mut next.types);
        self.comdats.append(&mut next.comdats);
        self.attribute_groups.append(&mut next.attribute_groups);
        self.nodes.append(&mut next.nodes);
        self.assembly.append(&mut next.assembly);
        self.lists.append(&mut next.lists);
        self.block_addresses.append(&mut next.block_addresses);
        self.source_name = next.source_name.or(self.source_name);
        self.layout = next.layout.or(self.layout);
        self.triple = next.triple.or(self.triple);
        self
    }
}

fn next_cut(input: &[u8], from: usize) -> Option<usize> {
    let is_cut = |&at: &usize| match input.get(at) {
        Some(b'd') => input[at..].starts_with(b"define ") || input[at..].starts_with(b"declare "),
        Some(b'@' | b'!') => {
            let line = input[at..].iter().take_while(|&&byte| !matches!(byte, b' ' | b'\n' | b';')).count();
            input[at + line..].starts_with(b" = ") && is_assignment(Cursor { input: &input[..at + line + 2], at })
        }
        _ => false,
    };
    memchr::memchr_iter(b'\n', input.get(from..)?).map(|newline| from + newline + 1).find(is_cut)
}

fn is_assignment(mut cursor: Cursor) -> bool {
    cursor.name().is_ok() && cursor.peek() == b'='
}

fn scan(input: &[u8], start: usize) -> Result<Outline<'_>> {
    let mut scanner = Scanner {
        cursor: Cursor::new(input, start),
        outline: Outline::default(),
        finders: [Finder::new("/*"), Finder::new("blockaddress")],
        next_rarities: [0; 2],
        next_semicolon: 0,
    };
    while !scanner.cursor.is_done() {
        scanner.item()?;
    }
    Ok(scanner.outline)
}

struct Scanner<'a> {
    cursor: Cursor<'a>,
    outline: Outline<'a>,
    /// Search for the two things that a group cannot be skipped past blindly.
    finders: [Finder<'static>; 2],
    /// Like `next_semicolon`, stale once they are behind the cursor.
    next_rarities: [usize; 2],
    next_semicolon: usize,
}

impl<'a> Scanner<'a> {
    fn item(&mut self) -> Result<()> {
        let start = self.cursor.at;
        match self.cursor.peek() {
            b'!' => self.metadata(),
            b'#' => Err(self.cursor.expected("a declaration or a definition")),
            sigil @ (b'@' | b'%' | b'$' | b'^') => {
                let name = self.cursor.name()?;
                self.cursor.expect(b'=')?;
                let (value, class) = (self.cursor.at, self.skip_rest()?);
                let end = self.cursor.at;
                match sigil {
                    b'@' => self.outline.entities.push(Entity { name, class, start, header_end: end, end }),
                    b'%' => self.outline.types.push((name, value)),
                    b'$' => self.outline.comdats.push((name, value)),
                    _ => {}
                }
                Ok(())
            }
            _ if self.cursor.eat_word("define") => self.function(Class::Definition, start),
            _ if self.cursor.eat_word("declare") => self.function(Class::Declaration, start),
            _ => self.directive(),
        }
    }

    fn directive(&mut self) -> Result<()> {
        let cursor = &mut self.cursor;
        if cursor.eat_word("attributes") {
            let id = if cursor.peek() == b'#' { cursor.id()? } else { return Err(cursor.expected("`#`")) };
            cursor.expect(b'=')?;
            self.outline.attribute_groups.push((id, cursor.at));
            return self.skip_rest().map(drop);
        } else if cursor.eat_word("module") {
            cursor.expect_word("asm")?;
            self.outline.assembly.extend(cursor.string()?.iter().chain(b"\n"));
            return Ok(());
        } else if cursor.eat_word("uselistorder") || cursor.eat_word("uselistorder_bb") {
            return self.skip_rest().map(drop);
        }
        let setting = if cursor.eat_word("source_filename") {
            &mut self.outline.source_name
        } else if !cursor.eat_word("target") {
            return Err(cursor.expected("a declaration or a definition"));
        } else if cursor.eat_word("triple") {
            &mut self.outline.triple
        } else {
            cursor.expect_word("datalayout")?;
            &mut self.outline.layout
        };
        cursor.expect(b'=')?;
        *setting = Some(cursor.string()?);
        Ok(())
    }

    fn metadata(&mut self) -> Result<()> {
        let cursor = &mut self.cursor;
        if cursor.byte(cursor.at + 1).is_ascii_digit() {
            let id = cursor.id()?;
            cursor.expect(b'=')?;
            self.outline.nodes.push((id, cursor.at as u32));
        } else {
            let name = cursor.metadata_name();
            cursor.expect(b'=')?;
            self.outline.lists.push((name, cursor.at));
        }
        cursor.eat_word("distinct");
        if cursor.peek() == b'!' {
            cursor.metadata_name();
        }
        if matches!(cursor.peek(), b'(' | b'{') { self.skip_group() } else { Err(cursor.expected("a metadata node")) }
    }

    fn function(&mut self, class: Class, start: usize) -> Result<()> {
        while self.cursor.peek() != b'@' {
            self.skip_part()?;
        }
        let name = self.cursor.name()?;
        let header_end = if class == Class::Declaration {
            self.skip_rest()?;
            self.cursor.at
        } else {
            while self.cursor.peek() != b'{' {
                if let word @ (b"prefix" | b"prologue") = self.cursor.word() {
                    return Err(crate::translate::module::refuse_property(word).at(self.cursor.span()));
                }
                self.skip_part()?;
            }
            let body = self.cursor.at;
            self.skip_group()?;
            body
        };
        self.outline.entities.push(Entity { name, class, start, header_end, end: self.cursor.at });
        Ok(())
    }

    /// Skips to the next item, and says what class of global the keywords on the way would make it.
    fn skip_rest(&mut self) -> Result<Class> {
        let mut class = Class::Variable;
        while !self.cursor.is_done() {
            match self.cursor.peek() {
                b'@' | b'%' | b'$' | b'!' | b'^' if is_assignment(self.cursor) => break,
                b'a'..=b'z' => match self.cursor.word() {
                    // A field of a summary.
                    word if self.cursor.byte(self.cursor.at + word.len()) == b':' => {}
                    b"define" | b"declare" | b"attributes" | b"module" | b"source_filename" | b"uselistorder"
                    | b"uselistorder_bb" => break,
                    b"target" if Cursor::new(self.cursor.input, self.cursor.at + 6).peek() != b'(' => break,
                    b"alias" => class = Class::Alias,
                    b"ifunc" => class = Class::IFunc,
                    _ => {}
                },
                _ => {}
            }
            self.skip_part()?;
        }
        Ok(class)
    }

    /// Skips a token, or a whole group.
    fn skip_part(&mut self) -> Result<()> {
        match self.cursor.peek() {
            b'(' | b'[' | b'{' => return self.skip_group(),
            b'!' if self.cursor.byte(self.cursor.at + 1) == b'{' => {
                self.cursor.at += 1;
                return self.skip_group();
            }
            _ => note_block_address(&self.cursor, &mut self.outline.block_addresses),
        }
        self.cursor.skip_token()
    }

    fn skip_group(&mut self) -> Result<()> {
        match self.find_end_of_group() {
            Some(end) => {
                self.cursor.advance(end - self.cursor.at);
                Ok(())
            }
            None => self.cursor.visit_group(|token| note_block_address(token, &mut self.outline.block_addresses)),
        }
    }

    /// Leaps from one bracket or quote to the next. It gives up at anything rare, and at the end of the input.
    fn find_end_of_group(&mut self) -> Option<usize> {
        let (input, open) = (self.cursor.input, self.cursor.peek());
        let (mut at, mut depth) = (self.cursor.at + 1, 1usize);
        for (next, finder) in self.next_rarities.iter_mut().zip(&self.finders).filter(|(next, _)| **next < at) {
            *next = finder.find(&input[at..]).map_or(input.len(), |distance| at + distance);
        }
        let clear = &input[..self.next_rarities[0].min(self.next_rarities[1])];
        while depth > 0 {
            let hit = at + memchr::memchr3(open, closing(open), b'"', clear.get(at..)?)?;
            at = if self.is_in_comment(at, hit) {
                hit + memchr::memchr2(b'\n', b'\r', &clear[hit..])?
            } else if input[hit] == b'"' {
                hit + 2 + memchr::memchr(b'"', &clear[hit + 1..])?
            } else {
                depth = if input[hit] == open { depth + 1 } else { depth - 1 };
                hit + 1
            };
        }
        Some(at)
    }

    /// Whether `hit` is in a comment, given that `from` is not and that no quote lies between them.
    fn is_in_comment(&mut self, from: usize, hit: usize) -> bool {
        let input = self.cursor.input;
        if self.next_semicolon < from {
            self.next_semicolon = memchr::memchr(b';', &input[from..]).map_or(input.len(), |distance| from + distance);
        }
        let between = input.get(self.next_semicolon..hit).unwrap_or_default();
        !between.is_empty() && memchr::memrchr3(b';', b'\n', b'\r', between).is_some_and(|last| between[last] == b';')
    }
}

#[inline]
fn note_block_address(token: &Cursor, places: &mut Vec<usize>) {
    if token.is_at("blockaddress") {
        places.push(token.at);
    }
}
