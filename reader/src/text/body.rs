//! The frame of a body: its blocks, the names of its values, and operands.

use hardie_ir::{Error, Global, Id, IdVec, Module, Type, Value};
use hashbrown::HashMap;

use super::cursor::{Cursor, Name};
use super::globals::Definition;
use super::parser::{Parser, Scope};
use super::trace::Trace;
use crate::translate::{Body, Call, Label, Local, Site, Subscript, Tables, TypeCache, mismatch};
use crate::{Result, limits};

/// The memory that parsing a body needs, to be used again for the next.
#[derive(Default)]
pub struct Scratch<'a> {
    tables: Tables,
    types: TypeCache,
    lists: Lists,
    names: Names<'a>,
}

/// The parts of one instruction.
#[derive(Default)]
pub struct Lists {
    pub call: Call,
    pub values: Vec<Value>,
    pub subscripts: Vec<Subscript>,
    pub labels: Vec<Label>,
}

/// Gives each name of a value or block a dense id: even for numbers, odd for the rest.
#[derive(Default)]
struct Names<'a> {
    others: HashMap<Name<'a>, Local>,
    /// Numbers from here on are too large for a table.
    dense_end: u32,
    /// The number of the next value or block that has no name.
    next_number: u32,
    labels: IdVec<Local, Label>,
}

impl<'a> Names<'a> {
    fn reset(&mut self, body_size: usize) {
        // Clearing a table takes as long as it once was large.
        if self.others.capacity() > body_size {
            self.others = HashMap::new();
        }
        self.others.clear();
        self.labels.clear();
        (self.dense_end, self.next_number) = ((body_size / 4).min(limits::VALUES.most as usize) as u32 + 16, 0);
    }

    #[inline]
    fn local(&mut self, name: Name<'a>) -> Local {
        match name {
            Name::Number(number) if number < self.dense_end => Local(2 * number),
            _ => self.hashed(name),
        }
    }

    #[inline(never)]
    fn hashed(&mut self, name: Name<'a>) -> Local {
        let next = Local::new(2 * self.others.len() + 1);
        *self.others.entry(name).or_insert(next)
    }

    /// The name of a definition, which takes the next number if it has none.
    #[inline]
    fn defined(&mut self, name: Option<Name<'a>>) -> Result<Name<'a>> {
        let name = name.unwrap_or(Name::Number(self.next_number));
        if let Name::Number(number) = name {
            if number < self.next_number || number == u32::MAX {
                return Err(Error::new(format!(
                    "numbers must ascend, and this one must be {} or more",
                    self.next_number
                )));
            }
            self.next_number = number + 1;
        }
        Ok(name)
    }
}

/// What an instruction made.
#[derive(Clone, Copy)]
pub enum Made {
    /// Its result; `NONE` or a value of type `void` if it has none.
    Value(Value),
    /// A load or a store, which takes attachments.
    Access(Value),
}

impl Made {
    pub const NOTHING: Made = Made::Value(Value::NONE);
}

pub struct BodyParser<'s, 'a> {
    pub parser: Parser<'s, 'a>,
    pub body: Body<'s>,
    pub lists: &'s mut Lists,
    names: &'s mut Names<'a>,
    trace: Option<&'s mut Trace>,
}

impl<'a> Cursor<'a> {
    /// Takes the label that opens a block, if one is here.
    pub fn label(&mut self) -> Option<Name<'a>> {
        let (mut after, word) = (*self, self.word());
        let name = match self.digits(self.at) {
            _ if self.peek() == b'"' => Name::Text(after.string().ok()?),
            _ if word.is_empty() || self.byte(self.at + word.len()) != b':' => return None,
            Some((number, _)) => Name::Number(number.try_into().ok()?),
            None => Name::Text(word.into()),
        };
        after.at += word.len();
        after.eat(b':').then(|| *self = after).map(|()| name)
    }
}

impl<'s, 'a> BodyParser<'s, 'a> {
    /// The finished body of `global`.
    pub fn parse(
        scope: &'s Scope<'a>,
        module: &'s Module,
        global: Global,
        definition: &Definition<'a>,
        scratch: &'s mut Scratch<'a>,
        trace: Option<&'s mut Trace>,
    ) -> Result<Body<'s>> {
        let (Scratch { tables, types, lists, names }, size) = (scratch, definition.end - definition.start);
        names.reset(size);
        let parser = Parser::new(scope, &module.context, types, definition.start);
        let mut this =
            Self { parser, body: Body::new(module, global, definition.signature, tables), lists, names, trace };
        // Typical bytes for an instruction and for a block.
        this.body.reserve(size / 44, size / 400);
        this.blocks(definition)?;

        let (cursor, mut body) = (this.parser.cursor, this.body);
        let blame = |site: Site, predicate: &str| {
            let name = cursor.moved_to(site as usize);
            name.error(format!("{} {predicate}", name.quoted()))
        };
        cursor.blame(definition.start, body.finish(&blame))?;
        Ok(body)
    }

    fn blocks(&mut self, definition: &Definition<'a>) -> Result<()> {
        for (index, (name, place)) in definition.parameters.iter().enumerate() {
            let result = self.define(name.clone(), self.body.function.params()[index]);
            self.parser.blame(*place, result)?;
        }
        for (block, address, place) in &definition.labels {
            let label = self.label_named(block.clone(), *place);
            self.body.set_address(label, *address);
        }
        self.parser.expect(b'{')?;
        while self.parser.peek() != b'}' && !self.parser.is_at("uselistorder") {
            let start = self.parser.at;
            let result = self.begin_block();
            self.parser.blame(start, result)?;
            while self.body.is_open() {
                let start = self.parser.at;
                self.statement().map_err(|error| error.at(start..self.parser.at.max(start)))?;
            }
        }
        if let Some(subprogram) = definition.subprogram.filter(|_| self.body.has_debug_info()) {
            self.body.apply_notes(self.parser.scope, subprogram)?;
        }
        if self.body.has_scopes() { self.body.apply_scopes(self.parser.scope) } else { Ok(()) }
    }

    fn begin_block(&mut self) -> Result<()> {
        let start = self.parser.at;
        let name = self.names.defined(self.parser.label())?;
        let shown = self.trace.is_some().then(|| name.to_string());
        let label = self.label_named(name, start);
        self.body.begin(label)?;
        if let Some((trace, name)) = self.trace.as_mut().zip(shown) {
            trace.blocks.push((self.body.block_of(label), name, start));
        }
        Ok(())
    }

    /// An instruction with its name and attachments, or a debug record.
    #[inline]
    fn statement(&mut self) -> Result<()> {
        let (start, first) = (self.parser.at, Value::new(self.body.function.value_count()));
        // The next number is the usual name, and stands for the same as no name.
        let (name, is_named) = match self.parser.peek() {
            b'%' if self.eat_next_number() => (None, true),
            b'%' => {
                let name = self.parser.name()?;
                self.parser.expect(b'=')?;
                (Some(name), true)
            }
            b'#' if self.parser.rest().starts_with(b"#dbg_") => return self.record(),
            _ => (None, false),
        };
        let made = self.instruction(start)?;
        if self.parser.peek() == b',' {
            self.attachments(made, first)?;
        }
        if let Some(trace) = &mut self.trace {
            trace.instructions.push((first, start..self.parser.at));
        }
        let (Made::Value(value) | Made::Access(value)) = made;
        if value != Value::NONE && self.body.ty(value) != Type::VOID {
            let number = self.names.next_number;
            if name.is_some() || number >= self.names.dense_end || self.trace.is_some() {
                return self.define(name, value);
            }
            self.names.next_number += 1;
            self.body.define(Local(2 * number), value)
        } else if is_named {
            Err(Error::new("an instruction that has no result cannot have a name"))
        } else {
            Ok(())
        }
    }

    /// Takes `%7 = ` if 7 is the next number.
    #[inline(always)]
    fn eat_next_number(&mut self) -> bool {
        let mut after = self.parser.cursor;
        let Some((number, length)) = after.digits(after.at + 1) else { return false };
        after.at += 1 + length;
        let is_next = number == u64::from(self.names.next_number) && after.eat_phrase(" = ");
        if is_next {
            self.parser.at = after.at;
        }
        is_next
    }

    fn define(&mut self, name: Option<Name<'a>>, value: Value) -> Result<()> {
        let name = self.names.defined(name)?;
        if let Some(trace) = &mut self.trace {
            trace.values.push((value, name.to_string()));
        }
        self.body.define(self.names.local(name), value)
    }

    /// The id of the name whose `%` is here.
    #[inline(always)]
    pub fn local(&mut self) -> Result<Local> {
        match self.parser.digits(self.parser.at + 1) {
            Some((number, length)) if number < self.names.dense_end.into() => {
                self.parser.advance(1 + length);
                Ok(Local(2 * number as u32))
            }
            _ => self.parser.name().map(|name| self.names.hashed(name)),
        }
    }

    fn label_named(&mut self, name: Name<'a>, site: usize) -> Label {
        let local = self.names.local(name);
        self.label_of(local, site)
    }

    #[inline]
    fn label_of(&mut self, local: Local, site: usize) -> Label {
        let labels = &mut self.names.labels;
        if local.index() >= labels.len() {
            labels.resize(local.index() + 64, Label::NONE);
        }
        if labels[local] == Label::NONE {
            labels[local] = self.body.new_label(site as Site);
        }
        labels[local]
    }

    /// A block that is named here.
    #[inline]
    pub fn block(&mut self) -> Result<Label> {
        let site = self.parser.at;
        if self.parser.peek() != b'%' {
            return Err(self.parser.expected("the name of a block"));
        }
        self.local().map(|local| self.label_of(local, site))
    }

    /// A block after the word `label`.
    #[inline]
    pub fn target(&mut self) -> Result<Label> {
        self.parser.expect_word("label")?;
        self.block()
    }

    /// An operand that must have type `ty`.
    pub fn value(&mut self, ty: Type) -> Result<Value> {
        self.value_inline(ty)
    }

    #[inline(always)]
    fn value_inline(&mut self, ty: Type) -> Result<Value> {
        let site = self.parser.at;
        if self.parser.peek() != b'%' {
            return self.constant(ty);
        }
        let local = self.local()?;
        let value = self.body.use_local(local, ty, site as Site);
        self.checked(value, ty, site)
    }

    #[inline(always)]
    pub fn checked(&self, value: Value, ty: Type, site: usize) -> Result<Value> {
        if self.body.ty(value) == ty { Ok(value) } else { Err(self.ill_typed(value, ty, site)) }
    }

    #[cold]
    fn ill_typed(&self, value: Value, ty: Type, site: usize) -> Error {
        let name = self.parser.moved_to(site);
        mismatch(self.parser.context, &name.quoted(), self.body.ty(value), ty).at(name.span())
    }

    #[inline(never)]
    fn constant(&mut self, ty: Type) -> Result<Value> {
        if ty.is_int()
            && let Some(number) = self.parser.small_integer()
        {
            return Ok(self.body.int(ty, number));
        }
        let (start, constant) = (self.parser.at, self.parser.constant(ty)?);
        self.parser.blame(start, self.body.constant(&constant))
    }

    /// An operand after its type.
    #[inline(never)]
    pub fn typed_value(&mut self) -> Result<Value> {
        let ty = self.parser.value_type()?;
        self.value_inline(ty)
    }

    /// An index of `getelementptr`, after its type.
    pub fn subscript(&mut self) -> Result<Subscript> {
        let ty = self.parser.value_type()?;
        if self.parser.peek() == b'%' || !ty.is_int() || ty.bits() > 64 {
            return self.value(ty).map(Subscript::Value);
        } else if let Some(number) = self.parser.small_integer() {
            return Ok(Subscript::number(ty, number));
        }
        let constant = self.parser.constant(ty)?;
        constant
            .as_signed()
            .map_or_else(|| self.body.constant(&constant).map(Subscript::Value), |number| Ok(Subscript::Number(number)))
    }

    /// A comma, and an operand after its type.
    #[inline(always)]
    pub fn next_value(&mut self) -> Result<Value> {
        self.parser.expect(b',')?;
        self.typed_value()
    }

    /// Takes a comma, unless what follows it is an attachment.
    #[inline(always)]
    pub fn more_operands(&mut self) -> bool {
        let mut after = self.parser.cursor;
        let has_more = after.eat(b',') && after.peek() != b'!';
        if has_more {
            self.parser.at = after.at;
        }
        has_more
    }
}
