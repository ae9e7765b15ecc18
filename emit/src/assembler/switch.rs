//! The directives that switch between sections.

use hardie_ir::Error;
use hashbrown::HashMap;
use object::elf::{self, SectionFlags};

use super::piece::{Group, Header, Piece};
use super::{Cursor, FIRST, Parser, PieceId, Result};
use crate::section::{FLAG_LETTERS, TYPE_NAMES};

/// What tells pieces apart: the section's name and group, and the subsection or unique number.
type Key = (String, Group, i64);

/// The number of what inline assembly pushes into `.text`, which is not meant to run as a part of its function.
const APART: i64 = i64::MIN;

pub struct Sections {
    pub current: PieceId,
    previous: PieceId,
    pushed: Vec<[PieceId; 2]>,
    known: HashMap<Key, PieceId>,
}

impl Sections {
    /// Inline assembly that says `.text` means to go back to its function, so the first piece has that name there too.
    pub fn new() -> Sections {
        let known = HashMap::from_iter([((".text".into(), Group::None, 0), FIRST)]);
        Sections { current: FIRST, previous: FIRST, pushed: Vec::new(), known }
    }
}

impl Parser {
    /// Runs the directive `name` if it is about sections.
    pub(super) fn section_directive(&mut self, name: &str, cursor: &mut Cursor) -> Result<bool> {
        let Sections { current, previous, .. } = self.sections;
        match name {
            ".text" | ".data" | ".bss" | ".rodata" | ".tdata" | ".tbss" => {
                let number = if cursor.is_done() { 0 } else { self.constant(cursor)? };
                self.enter(Header::named(name), number);
            }
            ".subsection" => {
                let (number, header) = (self.constant(cursor)?, self.piece().header.clone());
                self.enter(header, number);
            }
            ".section" | ".pushsection" => {
                self.sections.pushed.extend((name == ".pushsection").then_some([current, previous]));
                let (header, number) = self.header(cursor)?;
                let is_apart = self.is_inline && name == ".pushsection" && header.name == ".text" && number == 0;
                self.enter(header, if is_apart { APART } else { number });
            }
            ".popsection" => {
                let pushed = self.sections.pushed.pop().ok_or_else(|| Error::new("no section has been pushed"))?;
                [self.sections.current, self.sections.previous] = pushed;
            }
            ".previous" => (self.sections.current, self.sections.previous) = (previous, current),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn enter(&mut self, mut header: Header, number: i64) {
        let mut key = (header.name.clone(), header.group.clone(), number);
        if self.is_inline && header.name == ".text" && matches!(header.group, Group::None | Group::Inherited) {
            (key.1, header.group) = (Group::None, Group::Inherited);
        }
        let new = || self.program.pieces.add(Piece::new(header, number.max(0)));
        let piece = *self.sections.known.entry(key).or_insert_with(new);
        self.sections.previous = std::mem::replace(&mut self.sections.current, piece);
    }

    /// The arguments of `.section`. Merging is never asked of the linker, which changes only the size of its output.
    fn header(&mut self, cursor: &mut Cursor) -> Result<(Header, i64)> {
        let mut header = Header::named(&loose_name(cursor)?);
        if !cursor.eat(",") {
            return Ok((header, 0));
        }
        let letters = cursor.string()?;
        let mut flags = SectionFlags(0);
        for &letter in letters.iter().filter(|&&letter| letter != b'?') {
            let known = FLAG_LETTERS.iter().find(|known| known.1 == char::from(letter));
            flags |= known.ok_or_else(|| Error::unsupported(format_args!("the flag `{}`", letter.escape_ascii())))?.0;
        }
        header.flags |= SectionFlags(flags.0 & !(elf::SHF_MERGE | elf::SHF_STRINGS | elf::SHF_GROUP).0);
        if cursor.eat(",") {
            let _ = cursor.eat("@") || cursor.eat("%");
            let name = cursor.name()?;
            let known = TYPE_NAMES.iter().find(|known| known.1 == name);
            header.ty = known.ok_or_else(|| Error::unsupported(format_args!("the type of section `{name}`")))?.0;
        }
        if flags.contains(elf::SHF_MERGE) {
            cursor.expect(",").and_then(|()| self.constant(cursor))?;
        }
        if flags.contains(elf::SHF_GROUP) {
            header.group = Group::Named(cursor.expect(",").and_then(|()| loose_name(cursor))?);
            if !(cursor.eat(",") && cursor.eat_word("comdat")) {
                return Err(Error::unsupported("a group that is no `comdat`"));
            }
        } else if letters.contains(&b'?') {
            header.group =
                if self.sections.current == FIRST { Group::Inherited } else { self.piece().header.group.clone() };
        }
        let is_unique =
            cursor.attempt(|cursor| (cursor.eat(",") && cursor.eat_word("unique") && cursor.eat(",")).then_some(()));
        Ok((header, if is_unique.is_some() { !self.constant(cursor)? } else { 0 }))
    }
}

/// The name of a section, a group or a version, which may hold nearly anything.
pub fn loose_name(cursor: &mut Cursor) -> Result<String> {
    if cursor.rest.starts_with('"') || cursor.is_at_separator() {
        return cursor.name();
    }
    Ok(cursor.take_while(|next| next != ',' && !next.is_whitespace()).into())
}
