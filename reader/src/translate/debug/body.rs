//! The locations and variables of one body. The readers only take notes, and those are applied once the body is whole,
//! since a record may name a value that is defined later.

use std::ops::Range;

use hardie_ir::debug::{self, Assignment, DebugNode, Fragment, LocalData, Source, Term, TermData};
use hardie_ir::{Block, Dominators, Error, Flags, Location, Opcode, Value};
use hashbrown::HashMap;

use super::expression::evaluate;
use super::{Decoder, Nodes};
use crate::Result;
use crate::translate::metadata::NodeId;
use crate::translate::{Body, Constant, Form, Local};

/// With more fragments than this, a variable whose fragments overlap gets no values.
const MOST_OVERLAPPING: usize = 64;

/// The fields of a `DILocation`.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub line: u32,
    pub column: u32,
    pub scope: NodeId,
    pub inlined_at: Option<NodeId>,
}

/// How an instruction gives its location.
#[derive(Clone, Copy, PartialEq)]
pub enum Whence {
    Node(NodeId),
    Place(Place),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    /// Gives a variable's address.
    Declare,
    /// Gives its value from here on.
    Value,
    /// Gives its value, and its address in case that is a slot.
    Assign,
    Label,
}

/// An operand of a record. A constant does not become a value of the function, which would change their numbers.
#[derive(Clone, Copy)]
pub enum Argument {
    Local(Local),
    Constant(TermData),
}

impl Argument {
    pub const LOST: Argument = Argument::Constant(TermData::Lost);

    pub fn of(constant: &Constant) -> Argument {
        Argument::Constant(match constant.form {
            Form::Bits(bits) if constant.ty.bits() <= 64 => TermData::Bits(bits),
            Form::Address(global, offset) => TermData::Global(global, offset),
            _ => TermData::Lost,
        })
    }
}

/// A block, and how much of its body there is.
pub type Position = (Block, u32);

struct Record {
    kind: RecordKind,
    position: Position,
    variable: NodeId,
    location: Whence,
    /// Arguments and an expression: for the value or the address, and for the address of an `Assign`.
    parts: [Option<(Range<usize>, NodeId)>; 2],
}

/// What a body says about its source.
#[derive(Default)]
pub struct Notes {
    /// The values that each instruction made.
    spans: Vec<(Range<u32>, Whence)>,
    records: Vec<Record>,
    /// The arguments of all records.
    pub arguments: Vec<Argument>,
    assignments: Vec<Assignment>,
    numbers: Vec<u64>,
}

impl Notes {
    pub fn clear(&mut self) {
        self.spans.clear();
        self.records.clear();
        self.arguments.clear();
        self.assignments.clear();
    }
}

impl Body<'_> {
    /// Whether the module has debug information.
    #[inline]
    pub fn has_debug_info(&self) -> bool {
        !self.module.debug.units.is_empty()
    }

    #[inline]
    pub fn notes(&mut self) -> &mut Notes {
        &mut self.tables.notes
    }

    /// Where the next instruction goes.
    #[inline]
    pub fn position(&self) -> Position {
        (self.block, self.block.some().map_or(0, |block| self.function.stored_body(block).len() as u32))
    }

    /// Gives a location to the instructions from `first` on.
    #[inline]
    pub fn locate(&mut self, first: Value, whence: Whence) {
        let values = first.0..self.function.value_count() as u32;
        match self.tables.notes.spans.last_mut() {
            _ if values.is_empty() => {}
            Some((last, same)) if last.end == values.start && *same == whence => last.end = values.end,
            _ => self.tables.notes.spans.push((values, whence)),
        }
    }

    /// Notes a record about a variable or a label. `parts` has ranges of [`Notes::arguments`], with expressions.
    pub fn add_record(
        &mut self,
        (kind, position): (RecordKind, Position),
        (variable, location): (NodeId, Whence),
        parts: [Option<(Range<usize>, NodeId)>; 2],
    ) {
        self.tables.notes.records.push(Record { kind, position, variable, location, parts });
    }

    /// Applies the notes of a body whose last instruction has been read.
    pub fn apply_notes(&mut self, nodes: &impl Nodes, subprogram: NodeId) -> Result<()> {
        let mut notes = std::mem::take(&mut self.tables.notes);
        let decoder = Decoder::new(self.context(), nodes);
        let (source, calls, locals) = Default::default();
        let mut builder = Builder { decoder, source, calls, locals, path: Vec::new() };
        let result = self.context().metadata.while_defining(|| {
            builder.source.subprogram = builder.decoder.claim(subprogram);
            let result = builder.apply(self, &mut notes);
            builder.decoder.drain(usize::MAX);
            result
        });
        (self.function.source, self.tables.notes) = (builder.source, notes);
        result
    }

    /// Gives the variables their values, once the blocks are linked.
    pub(in crate::translate) fn assign_locals(&mut self) {
        if !self.tables.notes.assignments.is_empty() {
            let assignments = std::mem::take(&mut self.tables.notes.assignments);
            let assignments = without_overlaps(&self.function.source, assignments);
            self.function.assign_locals(&Dominators::new(&self.function), assignments);
        }
    }
}

struct Builder<'a, N: Nodes> {
    decoder: Decoder<'a, N>,
    source: Source,
    /// The location of each inlined call.
    calls: HashMap<NodeId, Location>,
    /// The variables, each with the term for its home left out.
    locals: HashMap<LocalData, debug::Local>,
    path: Vec<(NodeId, Place)>,
}

impl<N: Nodes> Builder<'_, N> {
    fn apply(&mut self, body: &mut Body, notes: &mut Notes) -> Result<()> {
        self.source.locations.reserve(notes.spans.len());
        for (values, whence) in &notes.spans {
            let place = self.place(*whence)?;
            let inlined_at = self.call(place.inlined_at)?;
            let location = self.add_location(place, inlined_at);
            for value in values.clone().map(Value) {
                if body.function.opcode(value).is_instruction() {
                    body.function.set_location(value, location);
                }
            }
        }
        let Notes { records, arguments, assignments, numbers, .. } = notes;
        for record in records.iter().filter(|record| record.position.0 != Block::NONE) {
            let place = self.place(record.location)?;
            let (node, inlined_at) = (self.decoder.claim(record.variable), self.call(place.inlined_at)?);
            let mut part = |index: usize, is_address| match &record.parts[index] {
                Some((range, expression)) => {
                    self.term(body, &arguments[range.clone()], *expression, is_address, numbers)
                }
                None => Ok((self.source.terms.add(TermData::Bits(0)), None)),
            };
            let (term, fragment) = part(0, record.kind == RecordKind::Declare)?;
            let home = match record.kind {
                RecordKind::Declare => term,
                RecordKind::Assign => {
                    let address = part(1, true)?.0;
                    self.start_of_slot(body, address, fragment)
                }
                _ => Term::NONE,
            };
            let is_whole = record.kind == RecordKind::Assign && home != Term::NONE;
            let local = self.local(node, inlined_at, fragment.filter(|_| !is_whole));
            // A coroutine's parameter is declared twice, and only its copy outlives the first suspension.
            let is_replaced = match self.source.terms.data(self.source.locals[local].home) {
                TermData::Value(slot) if body.function.opcode(slot) == Opcode::Slot => {
                    body.function.flags(slot).contains(Flags::OUTSIDE_FRAME)
                }
                known => known == TermData::Lost,
            };
            if is_replaced && home != Term::NONE {
                self.source.locals[local].home = home;
            }
            if record.kind != RecordKind::Declare && home == Term::NONE {
                assignments.push(Assignment { block: record.position.0, position: record.position.1, local, term });
            }
        }
        Ok(())
    }

    /// The address of a whole variable, given that of a fragment, if the variable fills a slot from its start.
    fn start_of_slot(&mut self, body: &Body, address: Term, fragment: Option<Fragment>) -> Term {
        let (TermData::Value(mut base), mut offset) = self.source.terms.split_offset(address) else {
            return Term::NONE;
        };
        if body.function.opcode(base) == Opcode::Offset {
            offset = offset.wrapping_add(body.function.stored(base).displacement());
            base = body.function.operand(base, 0);
        }
        let size = body.function.stored(base).bits().saturating_mul(8);
        let is_there = body.function.opcode(base) == Opcode::Slot
            && fragment.is_none_or(|part| i64::from(part.offset / 8) == offset && u64::from(part.size) < size);
        match fragment {
            _ if !is_there => Term::NONE,
            None => address,
            Some(_) => self.source.terms.add(TermData::Value(base)),
        }
    }

    fn local(&mut self, node: DebugNode, inlined_at: Location, fragment: Option<Fragment>) -> debug::Local {
        let data = LocalData { node, inlined_at, fragment, home: Term::NONE };
        *self.locals.entry(data).or_insert_with(|| self.source.locals.add(data))
    }

    fn term(
        &mut self,
        body: &Body,
        arguments: &[Argument],
        expression: NodeId,
        is_address: bool,
        numbers: &mut Vec<u64>,
    ) -> Result<(Term, Option<Fragment>)> {
        numbers.clear();
        self.decoder.nodes.expression(self.decoder.context, expression, &mut self.decoder.scratch, numbers)?;
        let argument = |index: usize| match *arguments.get(index)? {
            Argument::Local(local) => body.defined(local).map(TermData::Value),
            Argument::Constant(constant) => Some(constant),
        };
        Ok(evaluate(&mut self.source.terms, numbers, is_address, argument))
    }

    #[inline]
    fn place(&mut self, whence: Whence) -> Result<Place> {
        match whence {
            Whence::Node(node) => self.decoder.nodes.place(self.decoder.context, node, &mut self.decoder.scratch),
            Whence::Place(place) => Ok(place),
        }
    }

    #[inline]
    fn add_location(&mut self, place: Place, inlined_at: Location) -> Location {
        self.source.add_location(place.line, place.column, self.decoder.claim(place.scope), inlined_at)
    }

    #[inline]
    fn call(&mut self, call: Option<NodeId>) -> Result<Location> {
        let (mut next, mut outer) = (call, Location::NONE);
        while let Some(node) = next {
            if let Err(known) = self.calls.try_insert(node, Location::NONE) {
                outer = known.entry.get().some().ok_or_else(|| Error::new("a location is inlined at itself"))?;
                break;
            }
            let place = self.place(Whence::Node(node))?;
            self.path.push((node, place));
            next = place.inlined_at;
        }
        while let Some((node, place)) = self.path.pop() {
            outer = self.add_location(place, outer);
            self.calls.insert(node, outer);
        }
        Ok(outer)
    }
}

/// Makes an assignment to one fragment take the value from those that it overlaps, and drops the assignments to variables
/// that have a home.
fn without_overlaps(source: &Source, assignments: Vec<Assignment>) -> Vec<Assignment> {
    let mut siblings: HashMap<_, Vec<debug::Local>> = HashMap::new();
    source
        .locals
        .entries()
        .for_each(|(local, data)| siblings.entry((data.node, data.inlined_at)).or_default().push(local));
    let bits = |local| match source.locals[local].fragment {
        Some(Fragment { offset, size }) => (u64::from(offset), u64::from(offset) + u64::from(size)),
        None => (0, u64::MAX),
    };
    siblings.retain(|_, group| {
        group.sort_unstable_by_key(|&local| (bits(local), local));
        group.windows(2).any(|pair| bits(pair[1]).0 < bits(pair[0]).1)
    });
    let mut all = Vec::with_capacity(assignments.len());
    for assignment in assignments {
        let (data, own) = (&source.locals[assignment.local], bits(assignment.local));
        let group = siblings.get(&(data.node, data.inlined_at)).map_or(&[][..], Vec::as_slice);
        if data.home != Term::NONE || group.len() > MOST_OVERLAPPING {
            continue;
        }
        let overlapped = group.iter().copied().filter(|&other| bits(other).0 < own.1 && own.0 < bits(other).1);
        if overlapped.clone().all(|other| source.locals[other].home == Term::NONE) {
            let others = overlapped.filter(|&other| other != assignment.local);
            all.extend(others.map(|local| Assignment { local, term: Term::NONE, ..assignment }).chain([assignment]));
        }
    }
    all
}
