//! Describes one function, from the instructions that it has in the end.

mod expression;
mod lines;
mod scopes;
mod values;
mod variables;

use hardie_ir::debug::{DebugNode, Key, Kind};
use hardie_ir::{Global, Location};
use hardie_mir::{Block, Span};

use super::Point;
use crate::Job;
use scopes::Scopes;

/// What starts at a point of the code.
#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Block(Block),
    /// Code that stands for several places of the source, up to the next block. It has no line and shows no values.
    Shared,
    /// The instruction at this index.
    Inst(u32),
    /// The last byte of a call, which stands for the whole time until it returns.
    Callee,
    /// A jump between blocks.
    Jump,
}

/// A row of the line table.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub point: Point,
    pub line: u32,
    pub file: DebugNode,
    pub column: u16,
    pub is_statement: bool,
    pub ends_prologue: bool,
}

/// Where a variable is from `start` up to `end`.
#[derive(Clone, Copy, Debug)]
pub struct Stay {
    pub start: Point,
    pub end: Point,
    pub expression: Expression,
}

/// An expression of DWARF.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expression {
    /// In [`Description::bytes`].
    pub bytes: Span,
    /// In [`Description::addresses`].
    pub addresses: Span,
}

/// Eight bytes at this offset in an expression hold the address of this global, plus an offset.
pub type GlobalAddress = (u32, Global, i64);

/// The tree of a function's scopes, in preorder.
#[derive(Clone, Copy, Debug)]
pub enum Item {
    /// Opens a lexical block, with a span of [`Description::ranges`].
    Block(DebugNode, Span),
    /// Opens an inlined call of a subprogram.
    Inlined {
        callee: DebugNode,
        ranges: Span,
        file: DebugNode,
        line: u32,
        column: u32,
    },
    Close,
    /// With a span of [`Description::stays`], which may be empty.
    Variable(DebugNode, Span),
    /// A variable that is in one place throughout its scope.
    Settled(DebugNode, Expression),
    Label(DebugNode, Option<Point>),
}

/// All that DWARF says of one function's code.
#[derive(Clone, Debug)]
pub struct Description {
    pub subprogram: DebugNode,
    /// Whether a debugger must neither call it nor trust its result.
    pub is_reshaped: bool,
    pub end: Point,
    pub rows: Vec<Row>,
    pub items: Vec<Item>,
    pub ranges: Vec<(Point, Point)>,
    pub stays: Vec<Stay>,
    pub bytes: Vec<u8>,
    pub addresses: Vec<GlobalAddress>,
}

/// An event, with the point of the source that it counts as. In the prologue that is none.
#[derive(Clone, Copy)]
struct Mark {
    point: Point,
    event: Event,
    location: Location,
}

/// Describes the function of `job`, whose code has these `events` and ends at `end`, unless its unit wants no DWARF.
pub fn describe(job: Job, events: impl Iterator<Item = (Point, Event)>, end: Point) -> Option<Box<Description>> {
    let (metadata, subprogram) = (&job.module.context.metadata, job.function.debug.source.subprogram);
    let unit = metadata.get(metadata.get(subprogram).node(Key::Unit));
    if metadata.get(subprogram).kind != Kind::Subprogram || unit.number(Key::EmissionKind) == 0 {
        return None;
    }
    let mut marks: Vec<Mark> = events.map(|(point, event)| Mark { point, event, location: Location::NONE }).collect();
    let rows = lines::locate(job, &mut marks, end);
    let (items, ranges, stays, bytes, addresses) = Default::default();
    let is_reshaped = job.function.debug.source.is_reshaped;
    let mut out = Description { subprogram, is_reshaped, end, rows, items, ranges, stays, bytes, addresses };
    let mut scopes = Scopes::new(job, &marks, end);
    variables::describe(job, &marks, &mut scopes, &mut out);
    scopes.flatten(&mut out);
    out.items.shrink_to_fit();
    Some(Box::new(out))
}
