//! The records of debug nodes, of locations, and of the debug records in bodies.

use std::ops::Range;

use hardie_ir::debug::{DebugNode, Draft, Entry, Field, Key, Kind, TermData};
use hardie_ir::{Context, Value};
use smallvec::SmallVec;

use super::body::BodyDecoder;
use super::constants::{Decoder, Slot};
use super::metadata::{DISTINCT_TUPLE, TUPLE, VALUE, View};
use super::stream::{Fields, Record, damaged, signed, sound};
use crate::Result;
use crate::translate::debug::{self, Argument, NodeMap, Nodes, Place, Position, RecordKind, Whence};
use crate::translate::metadata::NodeId;
use crate::translate::{Allowance, Constant, DataBudget, Form};

const LOCATION: u64 = 7;
const ENUMERATOR: u64 = 14;
const EXPRESSION: u64 = 29;
const ARGUMENT_LIST: u64 = 46;

pub const SAME_LOCATION: u64 = 33;
pub const NEW_LOCATION: u64 = 35;
const VALUE_RECORD: u64 = 61;
const DECLARE_RECORD: u64 = 62;
const ASSIGN_RECORD: u64 = 63;
const SIMPLE_VALUE_RECORD: u64 = 64;
const LABEL_RECORD: u64 = 65;

/// What an operand of a node's record is.
#[derive(Clone, Copy)]
enum Operand {
    Skip,
    Number(Key),
    /// One more than the id of a node, a string or a constant.
    Id(Key),
    /// A size or an offset: an `Id` if the first operand has this bit, and else a `Number`.
    Measure(Key, u64),
    /// An `Id` of something that is not supported.
    Refused(&'static str),
}

/// The kind of node that has the record `code`, and its operands after the first.
#[rustfmt::skip]
fn layout(code: u64) -> Result<(Kind, &'static [Operand])> {
    use Key::*;
    use Operand::*;
    Ok(match code {
        13 => (Kind::Subrange, &[Id(Count), Id(LowerBound), Id(UpperBound)]),
        ENUMERATOR => (Kind::Enumerator, &[Skip, Id(Name)]),
        15 => (Kind::BasicType, &[Number(Tag), Id(Name), Measure(Size, 2), Number(Align), Number(Encoding), Number(Flags)]),
        16 => (Kind::File, &[Id(Filename), Id(Directory), Number(ChecksumKind), Id(Checksum)]),
        17 => (Kind::DerivedType, &[
            Number(Tag), Id(Name), Id(File), Number(Line), Id(Scope), Id(BaseType), Measure(Size, 2), Number(Align),
            Measure(Offset, 2), Number(Flags), Id(ExtraData),
        ]),
        18 => (Kind::CompositeType, &[
            Number(Tag), Id(Name), Id(File), Number(Line), Id(Scope), Id(BaseType), Measure(Size, 4), Number(Align),
            Measure(Offset, 4), Number(Flags), Id(Elements), Skip, Id(VtableHolder), Id(TemplateParams), Id(Identifier),
            Id(Discriminator),
        ]),
        19 => (Kind::SubroutineType, &[Number(Flags), Id(Types), Number(Convention)]),
        20 => (Kind::CompileUnit, &[
            Number(Language), Id(File), Id(Producer), Number(IsOptimized), Skip, Skip, Skip, Number(EmissionKind),
            Id(Enums), Id(RetainedTypes), Skip, Id(Globals), Id(Imports), Skip, Refused("macros"),
        ]),
        21 => (Kind::Subprogram, &[
            Id(Scope), Id(Name), Id(LinkageName), Id(File), Number(Line), Id(Type), Number(ScopeLine), Id(ContainingType),
            Number(SubprogramFlags), Number(VirtualIndex), Number(Flags), Id(Unit), Id(TemplateParams), Id(Declaration),
            Id(RetainedNodes),
        ]),
        22 => (Kind::LexicalBlock, &[Id(Scope), Id(File), Number(Line), Number(Column)]),
        23 => (Kind::LexicalBlockFile, &[Id(Scope), Id(File), Number(Discriminator)]),
        24 => (Kind::Namespace, &[Id(Scope), Id(Name)]),
        25 => (Kind::TemplateType, &[Id(Name), Id(Type), Number(Defaulted)]),
        26 => (Kind::TemplateValue, &[Number(Tag), Id(Name), Id(Type), Number(Defaulted), Id(Value)]),
        27 => (Kind::GlobalVariable, &[
            Id(Scope), Id(Name), Id(LinkageName), Id(File), Number(Line), Id(Type), Number(IsLocal), Number(IsDefinition),
            Id(Declaration), Id(TemplateParams), Number(Align),
        ]),
        28 => (Kind::LocalVariable, &[
            Id(Scope), Id(Name), Id(File), Number(Line), Id(Type), Number(Arg), Number(Flags), Number(Align),
        ]),
        31 => (Kind::ImportedEntity, &[Number(Tag), Id(Scope), Id(Entity), Number(Line), Id(Name), Id(File), Id(Elements)]),
        32 => (Kind::Module, &[Id(File), Id(Scope), Id(Name)]),
        37 => (Kind::GlobalExpression, &[Id(Variable), Id(Expression)]),
        40 => (Kind::Label, &[Id(Scope), Id(Name), Id(File), Number(Line)]),
        _ => {
            const OTHERS: [(u64, &str); 8] = [
                (LOCATION, "DILocation"), (12, "GenericDINode"), (30, "DIObjCProperty"), (41, "DIStringType"),
                (44, "DICommonBlock"), (45, "DIGenericSubrange"), (48, "DISubrangeType"), (49, "DIFixedPointType"),
            ];
            let name = OTHERS.iter().find(|other| other.0 == code).ok_or_else(|| damaged("a debug node is malformed"))?;
            return Err(debug::refuse_node(name.1.as_bytes()));
        }
    })
}

impl View<'_> {
    fn read(&self, node: NodeId, record: &mut Record) -> Result<()> {
        sound(self.table(node).record(&self.scope.stream, node, record)?, "a debug node is missing")
    }

    /// What `operand`, one more than an id, refers to.
    #[inline(always)]
    fn field(
        &self,
        context: &Context,
        operand: u64,
        scratch: &mut Record,
        claim: &mut impl FnMut(NodeId) -> DebugNode,
    ) -> Result<Field<'_>> {
        let Some(id) = (operand as NodeId).checked_sub(1) else { return Ok(Field::None) };
        let (table, stream) = (self.table(id), &self.scope.stream);
        if let Some(range) = table.string(id) {
            return stream
                .bytes
                .get(range)
                .map(Field::Text)
                .ok_or_else(|| damaged("a string of metadata is out of bounds"));
        }
        // Looking at the record would miss the cache, and a node that has a number is no constant.
        match table.debug_nodes.known(id.wrapping_sub(table.first_node())) {
            Some(node) => Ok(Field::Node(node)),
            None if table.code(stream, id) == Some(VALUE) => self.constant(context, id, scratch),
            None => Ok(Field::Node(claim(id))),
        }
    }

    fn constant(&self, context: &Context, id: NodeId, scratch: &mut Record) -> Result<Field<'static>> {
        self.read(id, scratch)?;
        let [_, value] = scratch.fields().take_array()?;
        let budget = DataBudget::new(0);
        let own = self.constants.unwrap_or(&self.scope.constants);
        let constant = Decoder { scope: self.scope, context, own, allowance: Allowance::new(&budget) }.constant(value);
        Ok(match constant {
            Ok(Constant { ty, form: Form::Bits(word) }) if ty.is_int() || ty.is_float() => {
                debug::integer(ty.bits().into(), [word].into_iter())
            }
            Ok(Constant { ty, form: Form::Wide(words) }) if ty.is_int() || ty.is_float() => {
                debug::integer(ty.bits().into(), words.into_iter())
            }
            _ => Field::None,
        })
    }
}

/// The fields that a record of `kind` has in its first operand, or in a list at its end.
fn packed_fields(kind: Kind, operands: &[u64], draft: &mut Draft) {
    match (kind, operands) {
        (Kind::Namespace, [first, ..]) => debug::set_field(draft, Key::ExportSymbols, Field::Number(first >> 1 & 1)),
        (Kind::Enumerator, [first, bits, _, words @ ..]) => {
            let is_unsigned = first >> 1 & 1;
            let width = if is_unsigned == 0 { *bits } else { 128 };
            if let Field::Integer(_, number) = debug::integer(width, words.iter().map(|&word| signed(word) as u64)) {
                draft.set(Key::Value, Field::Integer(128, number));
                debug::set_field(draft, Key::IsUnsigned, Field::Number(is_unsigned));
            }
        }
        _ => {}
    }
}

impl Nodes for View<'_> {
    type Scratch = [Record; 2];

    #[inline]
    fn home(&self, node: NodeId) -> (&NodeMap, usize) {
        let table = self.table(node);
        (&table.debug_nodes, node.wrapping_sub(table.first_node()))
    }

    fn entry(
        &self,
        context: &Context,
        node: NodeId,
        ([record, scratch], draft): (&mut [Record; 2], &mut Draft),
        claim: &mut impl FnMut(NodeId) -> DebugNode,
    ) -> Result<Entry> {
        self.read(node, record)?;
        if matches!(record.code, TUPLE | DISTINCT_TUPLE) {
            let mut items: SmallVec<[Field; 16]> = SmallVec::new();
            for &operand in record.operands.iter() {
                let item = self.field(context, operand, scratch, claim)?;
                items.push(if let Field::Text(_) = item { Field::None } else { item });
            }
            return Ok(Entry::list(Kind::List, &items));
        }
        let mut operands = record.fields();
        let first = operands.take()?;
        if record.code == EXPRESSION {
            return Ok(Entry::list(
                Kind::Expression,
                &operands.0.iter().copied().map(Field::Number).collect::<Vec<_>>(),
            ));
        }
        let (kind, layout) = layout(record.code)?;
        for (&meaning, &operand) in layout.iter().zip(operands.0) {
            // An operand of 0 is no id, and a number that need not be kept.
            match meaning {
                _ if operand == 0 => {}
                Operand::Measure(key, bit) if first & bit == 0 => draft.set(key, Field::Number(operand)),
                Operand::Number(key) => draft.set(key, Field::Number(operand)),
                Operand::Id(key) | Operand::Measure(key, _) => {
                    debug::set_field(draft, key, self.field(context, operand, scratch, claim)?)
                }
                Operand::Refused(name) => return Err(debug::refuse_node(name.as_bytes())),
                Operand::Skip => {}
            }
        }
        packed_fields(kind, &record.operands, draft);
        Ok(draft.finish(kind))
    }

    fn place(&self, _: &Context, node: NodeId, [record, _]: &mut [Record; 2]) -> Result<Place> {
        self.read(node, record)?;
        sound(record.code == LOCATION, "a location is malformed")?;
        let [_, line, column, scope, inlined_at] = record.fields().take_array()?;
        Ok(place([line, column, scope, inlined_at]))
    }

    fn expression(&self, _: &Context, node: NodeId, [record, _]: &mut [Record; 2], out: &mut Vec<u64>) -> Result<()> {
        self.read(node, record)?;
        out.extend(record.operands.iter().skip(1));
        sound(record.code == EXPRESSION, "an expression is malformed")
    }
}

fn place([line, column, scope, inlined_at]: [u64; 4]) -> Place {
    Place {
        line: line as u32,
        column: column as u32,
        scope: scope as NodeId,
        inlined_at: (inlined_at as NodeId).checked_sub(1),
    }
}

/// A record whose location is not known yet.
type Unplaced = (RecordKind, NodeId, [Option<(Range<usize>, NodeId)>; 2]);

/// What the records after an instruction need to know of it.
pub struct Trail {
    /// The first value that it made, and the place before it, where the debug records that follow it belong.
    pub start: (Value, Position),
    pub subprogram: Option<NodeId>,
    location: Option<Place>,
    /// The instruction, if it is a call that stands for a record.
    call: Option<Unplaced>,
    scratch: Record,
}

impl Default for Trail {
    fn default() -> Self {
        let start = (Value::NONE, (hardie_ir::Block::NONE, 0));
        Self { start, subprogram: None, location: None, call: None, scratch: Record::default() }
    }
}

impl BodyDecoder<'_> {
    /// Applies a record that gives the location of the last instruction.
    #[inline]
    pub fn locate(&mut self, code: u64, mut fields: Fields) -> Result<()> {
        if code == NEW_LOCATION {
            let [line, column, scope, inlined_at] = fields.take_array()?;
            self.trail.location = scope.checked_sub(1).map(|scope| place([line, column, scope, inlined_at]));
        }
        let Some(whence) = self.trail.location.map(Whence::Place) else { return Ok(()) };
        match self.trail.call.take() {
            Some((kind, variable, parts)) => {
                self.body.add_record((kind, self.trail.start.1), (variable, whence), parts)
            }
            None => self.body.locate(self.trail.start.0, whence),
        }
        Ok(())
    }

    pub fn record(&mut self, code: u64, mut fields: Fields) -> Result<()> {
        let [location, variable] = fields.take_array()?.map(|id| id as NodeId);
        let (kind, parts) = match (code, fields.0) {
            (LABEL_RECORD, _) => (RecordKind::Label, [None, None]),
            (SIMPLE_VALUE_RECORD, &[expression, distance, ..]) => {
                let start = self.body.notes().arguments.len();
                self.add_argument(self.next_id.wrapping_sub(distance as u32))?;
                (RecordKind::Value, [Some((start..start + 1, expression as NodeId)), None])
            }
            (VALUE_RECORD, &[expression, value, ..]) => (RecordKind::Value, [self.part(value, expression)?, None]),
            (DECLARE_RECORD, &[expression, value, ..]) => (RecordKind::Declare, [self.part(value, expression)?, None]),
            (ASSIGN_RECORD, &[expression, value, _, of_address, address]) => {
                (RecordKind::Assign, [self.part(value, expression)?, self.part(address, of_address)?])
            }
            (VALUE_RECORD..=LABEL_RECORD, _) => return Err(damaged("a debug record is malformed")),
            _ => return Err(debug::refuse_node(b"#dbg_declare_value")),
        };
        self.body.add_record((kind, self.trail.start.1), (variable, Whence::Node(location)), parts);
        Ok(())
    }

    /// Takes the arguments of a call that stands for a record. They are written as if they were values.
    pub fn record_call(&mut self, kind: RecordKind, fields: Fields) -> Result<()> {
        let ids: SmallVec<[u64; 6]> =
            fields.0.iter().map(|&distance| self.next_id.wrapping_sub(distance as u32).into()).collect();
        let (variable, parts) = match *ids {
            [label] => (label, [None, None]),
            [value, variable, expression] => (variable, [self.part(value, expression)?, None]),
            [value, variable, expression, _, address, of_address] => {
                (variable, [self.part(value, expression)?, self.part(address, of_address)?])
            }
            _ => return Err(damaged("a debug record is malformed")),
        };
        self.trail.call = Some((kind, variable as NodeId, parts));
        Ok(())
    }

    /// Notes the values that the node `values` stands for.
    fn part(&mut self, values: u64, expression: u64) -> Result<Option<(Range<usize>, NodeId)>> {
        let start = self.body.notes().arguments.len();
        let list: SmallVec<[u64; 4]> = match self.read_node(values)? {
            (ARGUMENT_LIST, items) => items.into(),
            _ => SmallVec::from_slice(&[values]),
        };
        for item in list {
            match self.read_node(item)? {
                (VALUE, &[_, id]) => self.add_argument(id as u32)?,
                _ => self.body.notes().arguments.push(Argument::LOST),
            }
        }
        Ok(Some((start..self.body.notes().arguments.len(), expression as NodeId)))
    }

    fn read_node(&mut self, node: u64) -> Result<(u64, &[u64])> {
        View::new(self.scope, self.own.as_ref()).read(node as NodeId, &mut self.trail.scratch)?;
        Ok((self.trail.scratch.code, &self.trail.scratch.operands))
    }

    fn add_argument(&mut self, id: u32) -> Result<()> {
        let argument = match self.slot(id) {
            None => Argument::Local(self.local(id)?),
            Some(&Slot::Number(ty, number)) => Argument::of(&Constant::int(ty, number)),
            Some(Slot::Symbol(symbol)) => {
                symbol.global().map_or(Argument::LOST, |global| Argument::Constant(TermData::Global(global, 0)))
            }
            Some(Slot::Record(..)) => self.constant(id).map_or(Argument::LOST, |constant| Argument::of(&constant)),
        };
        self.body.notes().arguments.push(argument);
        Ok(())
    }
}
