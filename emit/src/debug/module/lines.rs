//! The line program of a unit, with its table of files.

use gimli::write::{Address, DebugLine, FileId, FileInfo, LineProgram, LineString, LineStringTable, StringTable};
use gimli::{Encoding, LineEncoding};
use hardie_ir::debug::{DebugNode, Entry, Key, Metadata};
use hashbrown::HashMap;

use super::section::Section;
use crate::debug::{Description, Point};

pub struct Lines {
    program: LineProgram,
    /// The unit's own file.
    main: DebugNode,
    /// Each file with the number that attributes know it by.
    files: HashMap<DebugNode, (FileId, u64)>,
    numbers: HashMap<FileId, u64>,
    last: Option<(DebugNode, (FileId, u64))>,
}

/// A name as gimli accepts it: not empty, and without a zero byte.
fn name(text: &[u8], default: &[u8]) -> LineString {
    let text = text.split(|&byte| byte == 0).next().filter(|text| !text.is_empty());
    LineString::String(text.unwrap_or(default).into())
}

fn checksum(file: &Entry) -> Option<FileInfo> {
    const MD5: u64 = 1;
    let digits = str::from_utf8(file.text(Key::Checksum)).ok().filter(|_| file.number(Key::ChecksumKind) == MD5)?;
    Some(FileInfo { md5: u128::from_str_radix(digits, 16).ok()?.to_be_bytes(), ..FileInfo::default() })
}

impl Lines {
    pub fn new(metadata: &Metadata, main: DebugNode, encoding: Encoding) -> Self {
        let file = metadata.get(main);
        let (directory, filename) =
            (name(file.text(Key::Directory), b"."), name(file.text(Key::Filename), b"<unknown>"));
        let mut program = LineProgram::new(encoding, LineEncoding::default(), directory, None, filename, None);
        program.file_has_md5 = encoding.version >= 5;
        let mut lines = Self { program, main, files: HashMap::new(), numbers: HashMap::new(), last: None };
        lines.file(metadata, main);
        lines
    }

    /// The file `node`, and its number.
    #[inline]
    pub fn file(&mut self, metadata: &Metadata, node: DebugNode) -> (FileId, u64) {
        match self.last {
            Some((last, known)) if last == node => known,
            _ => {
                let known = self.files.get(&node).copied().unwrap_or_else(|| self.add_file(metadata, node));
                self.last.insert((node, known)).1
            }
        }
    }

    fn add_file(&mut self, metadata: &Metadata, node: DebugNode) -> (FileId, u64) {
        let (file, main) = (metadata.get(node.some().unwrap_or(self.main)), metadata.get(self.main));
        let directory = match file.text(Key::Directory) {
            own if own.is_empty() || own == main.text(Key::Directory) => self.program.default_directory(),
            own => self.program.add_directory(name(own, b".")),
        };
        let info = checksum(file);
        self.program.file_has_md5 &= info.is_some();
        let id = self.program.add_file(name(file.text(Key::Filename), b"<unknown>"), directory, info);
        // Files count from 0 in DWARF 5, and from 1 before.
        let next = self.numbers.len() as u64 + u64::from(self.program.version() < 5);
        let known = (id, *self.numbers.entry(id).or_insert(next));
        self.files.insert(node, known);
        known
    }

    /// Appends the program to `out`, with a sequence for each of `functions`.
    pub fn write<'a>(
        &mut self,
        metadata: &Metadata,
        functions: impl Iterator<Item = (u32, &'a Description)>,
        is_symbolic: bool,
        out: Section,
    ) -> Section {
        for (function, description) in functions {
            let address = |point: Point| Address::Symbol { symbol: function as usize, addend: point.into() };
            // A label can only be named as a whole address.
            let advance = |program: &mut LineProgram, point: Point| match is_symbolic {
                true => {
                    program.set_address(address(point));
                    0
                }
                false => u64::from(point),
            };
            self.program.begin_sequence((!is_symbolic).then(|| address(0)));
            for own in &description.rows {
                let (file, offset) = (self.file(metadata, own.file).0, advance(&mut self.program, own.point));
                let row = self.program.row();
                (row.address_offset, row.file, row.line, row.column) =
                    (offset, file, own.line.into(), own.column.into());
                (row.is_statement, row.prologue_end) = (own.is_statement, own.ends_prologue);
                self.program.generate_row();
            }
            let end = advance(&mut self.program, description.end);
            self.program.end_sequence(end);
        }
        let (program, mut out) = (std::mem::replace(&mut self.program, LineProgram::none()), DebugLine(out));
        let written =
            program.write(&mut out, program.encoding(), &mut LineStringTable::default(), &mut StringTable::default());
        written.expect("the program has its own encoding, and its strings are in place");
        out.0
    }
}
