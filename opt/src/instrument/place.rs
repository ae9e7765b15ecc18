//! Where in the source an instruction comes from.

use std::fmt;

use hardie_ir::debug::{Key, Kind};
use hardie_ir::{Function, Module, Value};

/// The source of an instruction. It prints as `FILE:LINE:COLUMN`, with control characters escaped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourcePlace<'a> {
    /// The file, as the front end names it.
    pub file: &'a [u8],
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1; 0 if unknown.
    pub column: u32,
    /// The source function, which may have been inlined.
    pub function: &'a [u8],
}

impl<'a> SourcePlace<'a> {
    /// The place of `instruction`, if the debug information gives it a line.
    pub fn of(module: &'a Module, function: &Function, instruction: Value) -> Option<Self> {
        let location = function.source.locations[function.location(instruction).some()?];
        let metadata = &module.context.metadata;
        let scopes = || metadata.chain(location.scope, Key::Scope).map(|(_, scope)| scope);
        let file = scopes().find_map(|scope| scope.node(Key::File).some());
        let subprogram = scopes().find(|scope| scope.kind == Kind::Subprogram);
        (location.line != 0).then(|| Self {
            file: file.map_or(&module.name, |file| metadata.get(file).text(Key::Filename)),
            line: location.line,
            column: location.column,
            function: subprogram.map_or(&[], |subprogram| subprogram.text(Key::Name)),
        })
    }
}

impl fmt::Display for SourcePlace<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", Printable(self.file), self.line)?;
        if self.column == 0 { Ok(()) } else { write!(out, ":{}", self.column) }
    }
}

/// Prints a name on one line, whatever it holds.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        String::from_utf8_lossy(self.0).chars().try_for_each(|each| match each.is_control() {
            true => each.escape_default().fmt(out),
            false => each.fmt(out),
        })
    }
}
