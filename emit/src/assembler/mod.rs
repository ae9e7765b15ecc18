//! The assembler for inline and module assembly, in AT&T's and Intel's syntax.
//!
//! A [`Parser`] reads text in one pass, into a [`Program`]: pieces of sections, the fields in them, and symbols. Each
//! function with inline assembly has a program, whose first piece lies over its own code, and the module has one. Names
//! are resolved only when all are known, by [`link_assembly`].

mod cursor;
mod directive;
mod expression;
mod forms;
mod instruction;
mod link;
mod macros;
mod operand;
mod piece;
mod switch;
mod unwind;

use hardie_ir::{Align, Error, IdVec, Linkage, Visibility, assembly, define_id};
use hashbrown::HashMap;
use object::elf::SymbolType;

use cursor::Cursor;
use expression::Value;
pub use link::{Placement, link_assembly};
pub use piece::Stretch;
use piece::{Header, Piece, Position};
pub use unwind::{Change, resolve_changes};

type Result<T> = std::result::Result<T, Error>;

/// How the operands of inline assembly name a global: this, and its number.
pub const GLOBAL_PREFIX: &str = ".Lglobal";
/// The most bytes that one program may assemble to.
const SIZE_LIMIT: u64 = 1 << 26;

define_id! {
    /// A symbol of one program.
    Symbol, "symbol"
}

define_id! {
    /// What one program puts in one section.
    PieceId, "piece"
}

/// Where assembly starts.
const FIRST: PieceId = PieceId(0);

#[derive(Clone, Copy, Debug, Default)]
enum Definition {
    #[default]
    Elsewhere,
    Place(PieceId, Position),
    Value(Value),
    Common(u64, Align),
}

#[derive(Clone, Debug, Default)]
struct SymbolData {
    /// A numeric label's name is its number, and a mere place has none. Neither is seen by other programs.
    name: String,
    is_shared: bool,
    /// Whether `.ifndef` has asked about it. That sees only its own program, so others may have defined it first.
    is_guarded: bool,
    /// Whether some value holds the symbol itself, and not what was assigned to it.
    is_mentioned: bool,
    /// Whether it stands alone as an operand in Intel's syntax, and was taken for an address to read.
    is_bare_operand: bool,
    definition: Definition,
    linkage: Option<Linkage>,
    visibility: Option<Visibility>,
    ty: Option<SymbolType>,
    size: Option<Value>,
}

/// What text assembles to.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pieces: IdVec<PieceId, Piece>,
    symbols: IdVec<Symbol, SymbolData>,
    /// Each `.symver`.
    versions: Vec<(Symbol, String)>,
}

/// Reads the assembly of a module, or the statements of one function.
pub struct Parser {
    program: Program,
    is_inline: bool,
    intel: bool,
    in_intel_operand: bool,
    names: HashMap<String, Symbol>,
    /// The last and the next definition of each numeric label.
    numbered: HashMap<u64, [Option<Symbol>; 2]>,
    sections: switch::Sections,
    macros: macros::Macros,
    frames: unwind::Frames,
    /// The gap that starts each inline statement, and where the statement ends.
    statements: Vec<(usize, Position)>,
    bytes: u64,
}

impl Parser {
    pub fn new(is_inline: bool) -> Parser {
        let mut program = Program::default();
        program.pieces.push(Piece::new(Header::named(".text"), 0));
        Parser {
            program,
            is_inline,
            intel: false,
            in_intel_operand: false,
            names: HashMap::new(),
            numbered: HashMap::new(),
            sections: switch::Sections::new(),
            macros: macros::Macros::default(),
            frames: unwind::Frames::default(),
            statements: Vec::new(),
            bytes: 0,
        }
    }

    /// Assembles the assembly of a module.
    fn module(text: &str) -> Result<Program> {
        let mut parser = Parser::new(false);
        parser.read(text)?;
        parser.program.relax(FIRST, 0, false);
        parser.finish(&[]).map(|finished| finished.program)
    }

    /// Assembles one statement of a function, and says what room it needs there.
    pub fn statement(&mut self, text: &str, intel: bool) -> Result<Vec<Stretch>> {
        let first = self.program.pieces[FIRST].start_statement();
        self.intel = intel;
        self.read(text)?;
        if self.sections.current != FIRST {
            return Err(Error::new("inline assembly must end in the section that it starts in"));
        }
        self.statements.push((first, self.here()));
        self.program.relax(FIRST, first, true);
        self.program.pieces[FIRST].stretches(first)
    }

    /// Lays everything out. `starts` has the offset of each inline statement in its function.
    pub fn finish(mut self, starts: &[u32]) -> Result<Finished> {
        for (&(gap, _), &start) in self.statements.iter().zip(starts) {
            self.program.pieces[FIRST].place_statement(gap, start);
        }
        for piece in self.program.pieces.ids().skip(1) {
            self.program.relax(piece, 0, false);
        }
        self.program.pieces[FIRST].measure(0, false);
        let first = &self.program.pieces[FIRST];
        let ends = self.statements.iter().map(|&(_, end)| first.offset(end)).collect();
        let changes = self.frames.own_changes(first);
        self.write_frames()?;
        for symbol in self.program.symbols.iter_mut().filter(|symbol| self.is_inline && symbol.linkage.is_none()) {
            // Each function may count with the same name.
            symbol.is_shared &= !matches!(symbol.definition, Definition::Value(value) if value.constant().is_some());
        }
        self.program.flatten();
        Ok(Finished { program: self.program, ends, changes })
    }

    fn read(&mut self, text: &str) -> Result<()> {
        self.macros.queue(assembly::statements(text).collect());
        while let Some(statement) = self.macros.next() {
            self.run(&mut Cursor::new(&statement)).map_err(|error| {
                let origin = if self.is_inline { "inline" } else { "module" };
                let shown = &statement[..statement.floor_char_boundary(200)];
                Error::new(format!("in the {origin} assembly `{}`: {}", shown.replace('\t', " "), error.message()))
            })?;
        }
        Ok(())
    }

    fn run(&mut self, cursor: &mut Cursor) -> Result<()> {
        while let Some(label) = cursor.label() {
            let symbol = match label.parse() {
                Ok(number) => self.next_numbered(number),
                Err(_) => self.symbol(&label),
            };
            self.define(symbol, Definition::Place(self.sections.current, self.here()))?;
        }
        if cursor.is_done() {
            return Ok(());
        }
        let name = cursor.name()?;
        if cursor.eat("=") {
            self.assign(&name, cursor)?;
        } else if self.macros.has(&name) {
            self.macros.invoke(&name, cursor.take_rest())?;
        } else if name.starts_with('.') {
            self.directive(&name.to_ascii_lowercase(), cursor)?;
        } else {
            self.instruction(name.to_ascii_lowercase(), cursor)?;
        }
        cursor.expect_end()
    }

    fn piece(&mut self) -> &mut Piece {
        &mut self.program.pieces[self.sections.current]
    }

    fn here(&self) -> Position {
        self.program.pieces[self.sections.current].end()
    }

    /// Counts `bytes` that are about to be added.
    fn spend(&mut self, bytes: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > SIZE_LIMIT { Err(Error::unsupported("assembly of more than 64 MiB")) } else { Ok(()) }
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.spend(bytes.len() as u64)?;
        self.piece().bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn symbol(&mut self, name: &str) -> Symbol {
        let new = || self.program.symbols.add(SymbolData { name: name.into(), is_shared: true, ..Default::default() });
        *self.names.entry_ref(name).or_insert_with(new)
    }

    /// A symbol for the current place.
    fn mark(&mut self) -> Symbol {
        let definition = Definition::Place(self.sections.current, self.here());
        self.program.symbols.add(SymbolData { definition, ..Default::default() })
    }

    fn forward_numbered(&mut self, number: u64) -> Symbol {
        let new = || self.program.symbols.add(SymbolData { name: number.to_string(), ..Default::default() });
        *self.numbered.entry(number).or_default()[1].get_or_insert_with(new)
    }

    /// The symbol of the numeric label that is being defined.
    fn next_numbered(&mut self, number: u64) -> Symbol {
        let symbol = self.forward_numbered(number);
        self.numbered.insert(number, [Some(symbol), None]);
        symbol
    }

    /// Only an assignment may be repeated.
    fn define(&mut self, symbol: Symbol, definition: Definition) -> Result<()> {
        let data = &mut self.program.symbols[symbol];
        match (std::mem::replace(&mut data.definition, definition), definition) {
            (Definition::Elsewhere, _) | (Definition::Value(_), Definition::Value(_)) => Ok(()),
            _ => Err(Error::new(format!("`{}` is defined twice", data.name))),
        }
    }

    fn assign(&mut self, name: &str, cursor: &mut Cursor) -> Result<()> {
        if name == "." {
            return Err(Error::unsupported("an assignment to `.`"));
        }
        let (value, mut symbol) = (self.expression(cursor)?, self.symbol(name));
        if let data @ SymbolData { is_mentioned: true, definition: Definition::Value(_), .. } =
            &mut self.program.symbols[symbol]
        {
            // What came before keeps the old value.
            let SymbolData { definition, is_bare_operand, .. } = *data;
            let old = SymbolData { name: name.into(), definition, is_bare_operand, ..Default::default() };
            let new = SymbolData { is_mentioned: false, is_bare_operand: false, ..std::mem::replace(data, old) };
            symbol = self.program.symbols.add(new);
            self.names.insert(name.into(), symbol);
        }
        self.define(symbol, Definition::Value(value))
    }
}

/// A program that is laid out.
pub struct Finished {
    pub program: Program,
    /// Where each inline statement ends in its function.
    pub ends: Vec<u32>,
    /// What the statements say of the function's frame: each change with its statement and its offset.
    pub changes: Vec<(usize, u32, Change)>,
}

impl Program {
    /// Takes the bytes that lie over the function. Between statements they are zero.
    pub fn take_inline_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pieces[FIRST].bytes)
    }

    /// What the function must be aligned to.
    pub fn inline_align(&self) -> Align {
        self.pieces[FIRST].align
    }
}
