//! The frame of a body: its inner blocks, the ids of its values, and operands.

use hardie_ir::{Error, Global, Id, Module, Type, Value};

use super::constants::{Constants, Decoder, Slot};
use super::debug::{NEW_LOCATION, SAME_LOCATION, Trail};
use super::globals::Definition;
use super::metadata::{Metadata, View};
use super::stream::{Extent, Fields, Item, Record, damaged, sound};
use super::{Scope, outline};
use crate::Result;
use crate::translate::metadata::{Attachment, NodeId};
use crate::translate::{Allowance, Body, Call, Constant, DataBudget, Label, Local, Site, Subscript, Tables};

const DECLARE_BLOCKS: u64 = 1;
const OPERAND_BUNDLE: u64 = 55;

/// Bitcode has no names to show, so a site only tells what kind of thing an error is about.
const SUBJECTS: [&str; 3] = ["a value", "a branch's target", "a `phi`"];
pub const VALUE_SITE: Site = 0;
const BLOCK_SITE: Site = 1;
pub const PHI_SITE: Site = 2;

/// The memory that decoding a body needs, to be used again for the next.
#[derive(Default)]
pub struct Scratch {
    tables: Tables,
    record: Record,
    lists: Lists,
}

#[derive(Default)]
pub struct Lists {
    pub constants: Constants,
    /// What each instruction so far would take its attachments to.
    owners: Vec<Owner>,
    pub call: Call,
    pub values: Vec<Value>,
    pub subscripts: Vec<Subscript>,
    pub labels: Vec<Label>,
    /// The tags of the next call's bundles.
    pub bundles: Vec<u64>,
}

#[derive(Clone, Copy)]
enum Owner {
    Access(Value),
    Terminator(Label),
    Other(Value),
}

/// An operand that has been taken from a record, but not made yet.
#[derive(Clone, Copy)]
pub struct Operand {
    pub id: u32,
    /// Given only if it is defined later.
    ty: Type,
}

pub struct BodyDecoder<'s> {
    pub scope: &'s Scope<'s>,
    pub body: Body<'s>,
    pub lists: &'s mut Lists,
    /// The ids of the first parameter and of the next result.
    first_local: u32,
    pub next_id: u32,
    /// No value of this body can have a higher id.
    last_id: u32,
    block_count: u64,
    next_label: Label,
    budget: DataBudget,
    /// Its own metadata, once that has been needed.
    pub own: Option<Metadata>,
    /// Where that is, until then.
    unread: Option<Extent>,
    pub global: Global,
    pub trail: Trail,
}

impl<'s> BodyDecoder<'s> {
    /// The finished body of `global`.
    pub fn decode(
        scope: &'s Scope<'s>,
        module: &'s Module,
        global: Global,
        definition: &Definition,
        scratch: &'s mut Scratch,
    ) -> Result<Body<'s>> {
        let (Scratch { tables, record, lists }, bits) = (scratch, definition.body.bits());
        lists.constants.slots.clear();
        lists.owners.clear();
        lists.bundles.clear();
        let (body, first_local) =
            (Body::new(module, global, definition.signature, tables), scope.constants.slots.len() as u32);
        let last_id =
            (first_local as usize + body.function.params().len() + bits / 2).min(u32::MAX as usize / 2) as u32;
        let (next_label, budget) = (Label(0), DataBudget::new(bits / 8));
        let mut this = Self {
            scope,
            body,
            lists,
            first_local,
            next_id: first_local,
            last_id,
            block_count: 0,
            next_label,
            budget,
            own: None,
            unread: None,
            global,
            trail: Trail::default(),
        };
        for index in 0..this.body.function.params().len() {
            this.define(this.body.function.params()[index])?;
        }
        this.items(definition, record)?;
        this.body.finish(&|site, predicate| Error::new(format!("{} {predicate}", SUBJECTS[site as usize])))?;
        Ok(this.body)
    }

    fn items(&mut self, definition: &Definition, record: &mut Record) -> Result<()> {
        let (stream, mut block) = (&self.scope.stream, definition.body.enter());
        let has_debug_info = self.body.has_debug_info();
        loop {
            match block.advance::<true>(stream, record)? {
                Item::Record(_) => match record.code {
                    code @ (SAME_LOCATION | NEW_LOCATION) if has_debug_info => self.locate(code, record.fields())?,
                    code @ 61..=66 if has_debug_info => self.record(code, record.fields())?,
                    // Those without a compile unit, and a list of who takes the addresses of blocks.
                    SAME_LOCATION | NEW_LOCATION | 60..=66 => {}
                    DECLARE_BLOCKS => self.declare_blocks(record.fields().take()?, definition)?,
                    OPERAND_BUNDLE => self.lists.bundles.push(record.fields().take()?),
                    code => self.statement(code, record.fields())?,
                },
                Item::Block(extent) => match extent.id {
                    outline::CONSTANTS => {
                        let constants = &mut self.lists.constants;
                        sound(constants.slots.is_empty(), "a body has two blocks of constants")?;
                        constants.first = self.next_id;
                        constants.read(stream, extent, &self.scope.types, record)?;
                        self.next_id += constants.slots.len() as u32;
                    }
                    outline::METADATA if has_debug_info => {
                        let own = self.own.insert(Metadata::read(stream, extent, self.scope.metadata.end())?);
                        own.debug_nodes = definition.debug_nodes.get_or_init(|| own.node_map()).clone();
                    }
                    outline::METADATA => self.unread = Some(extent),
                    outline::ATTACHMENTS => self.attachments(extent, record)?,
                    _ => {}
                },
                Item::End => return self.apply_metadata(),
            }
        }
    }

    /// Reads the function's own metadata, unless it has been read.
    pub fn read_own(&mut self) -> Result<()> {
        if let Some(extent) = self.unread.take() {
            self.own = Some(Metadata::read(&self.scope.stream, extent, self.scope.metadata.end())?);
        }
        Ok(())
    }

    /// Applies what needs the whole body: alias scopes and debug information.
    fn apply_metadata(&mut self) -> Result<()> {
        if self.body.has_scopes() {
            self.read_own()?;
            self.body.apply_scopes(&View::new(self.scope, self.own.as_ref()))?;
        }
        let view = View { constants: Some(&self.lists.constants), ..View::new(self.scope, self.own.as_ref()) };
        let subprogram = self.trail.subprogram.filter(|_| self.body.has_debug_info());
        subprogram.map_or(Ok(()), |subprogram| self.body.apply_notes(&view, subprogram))
    }

    fn declare_blocks(&mut self, count: u64, definition: &Definition) -> Result<()> {
        let bits = definition.body.bits();
        sound(self.block_count == 0 && (1..=bits as u64 / 4).contains(&count), "a body miscounts its blocks")?;
        self.block_count = count;
        // Typical bits for an instruction.
        self.body.reserve(bits / 56, count as usize);
        for _ in 0..count {
            self.body.new_label(BLOCK_SITE);
        }
        let addresses = &self.scope.block_addresses;
        let first = addresses.partition_point(|address| address.0 < definition.id);
        for (index, address) in (first..).zip(&addresses[first..]).take_while(|(_, address)| address.0 == definition.id)
        {
            self.body.set_address(self.label(address.1)?, Global::new(self.scope.first_label + index));
        }
        Ok(())
    }

    #[inline]
    fn statement(&mut self, code: u64, fields: Fields) -> Result<()> {
        if !self.body.is_open() {
            self.body.begin(self.label(self.next_label.0.into())?)?;
            self.next_label.0 += 1;
        }
        if self.body.has_debug_info() {
            self.trail.start = (Value::new(self.body.function.value_count()), self.body.position());
        }
        let (value, is_access) = self.instruction(code, fields)?;
        self.lists.owners.push(match is_access {
            true => Owner::Access(value),
            false if self.body.is_open() => Owner::Other(value),
            false => Owner::Terminator(self.body.current_label()),
        });
        if value != Value::NONE && self.body.ty(value) != Type::VOID { self.define(value) } else { Ok(()) }
    }

    #[inline(always)]
    fn define(&mut self, value: Value) -> Result<()> {
        self.next_id += 1;
        self.body.define(Local(self.next_id - 1 - self.first_local), value)
    }

    /// The function's own metadata is read only once an attachment needs it.
    fn attachments(&mut self, extent: Extent, record: &mut Record) -> Result<()> {
        let (scope, mut block) = (self.scope, extent.enter());
        let first_own = scope.metadata.end();
        while let Item::Record(_) = block.next(&scope.stream, record)? {
            let (owner, pairs) = record.operands.as_rchunks::<2>();
            let &[instruction] = owner else {
                pairs.iter().try_for_each(|&[kind, _]| scope.check_global_attachment(kind))?;
                self.trail.subprogram =
                    pairs.iter().find(|pair| scope.kind(pair[0]) == Attachment::Debug).map(|pair| pair[1] as NodeId);
                continue;
            };
            let owner = *self
                .lists
                .owners
                .get(instruction as usize)
                .ok_or_else(|| damaged("an attachment has no instruction"))?;
            for &[kind, node] in pairs {
                let (kind, node) = (scope.kind(kind), node as NodeId);
                if kind == Attachment::Ignored {
                    continue;
                } else if node >= first_own {
                    self.read_own()?;
                }
                let view = &View::new(scope, self.own.as_ref());
                match owner {
                    Owner::Access(access) => self.body.describe_access(access, kind, view, node)?,
                    Owner::Other(slot) if kind == Attachment::OutsideFrame => self.body.keep_outside_frame(slot),
                    Owner::Terminator(label) if kind == Attachment::Profile => self.body.weigh(label, view, node)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn label(&self, field: u64) -> Result<Label> {
        sound(field < self.block_count, "a block is missing").map(|()| Label(field as u32))
    }

    /// Takes an operand that states its type if it is defined later.
    #[inline(always)]
    pub fn operand(&self, fields: &mut Fields) -> Result<Operand> {
        let id = self.next_id.wrapping_sub(fields.take()? as u32);
        let ty = if id < self.next_id { Type::VOID } else { self.scope.types.value(fields.take()?)? };
        Ok(Operand { id, ty })
    }

    /// The constant or global with this id.
    #[inline(always)]
    pub fn slot(&self, id: u32) -> Option<&Slot> {
        if id < self.first_local { self.scope.constants.get(id) } else { self.lists.constants.get(id) }
    }

    /// The local with this id, which is no constant's.
    #[inline(always)]
    pub fn local(&self, id: u32) -> Result<Local> {
        sound(id <= self.last_id, "a value is missing").map(|()| Local(id - self.first_local))
    }

    #[inline(always)]
    pub fn make(&mut self, Operand { id, ty }: Operand) -> Result<Value> {
        match self.slot(id) {
            None => Ok(self.body.use_local(self.local(id)?, ty, VALUE_SITE)),
            Some(&slot) => self.make_constant(id, slot),
        }
    }

    #[inline(never)]
    fn make_constant(&mut self, id: u32, slot: Slot) -> Result<Value> {
        match slot {
            Slot::Number(ty, number) => Ok(self.body.int(ty, number)),
            Slot::Symbol(symbol) => Ok(self.body.global(symbol.global()?, 0)),
            Slot::Record(ty, _) => {
                let constant = self.constant(id)?;
                self.scope.types.value(ty.into())?;
                self.body.constant(&constant)
            }
        }
    }

    pub fn constant(&self, id: u32) -> Result<Constant> {
        let (context, allowance) = (self.body.context(), Allowance::new(&self.budget));
        Decoder { scope: self.scope, context, own: &self.lists.constants, allowance }.constant(id.into())
    }

    /// Takes and makes an operand that states its type if it is defined later.
    #[inline(always)]
    pub fn typed_value(&mut self, fields: &mut Fields) -> Result<Value> {
        self.make(self.operand(fields)?)
    }

    /// Takes an index of `getelementptr`.
    #[inline]
    pub fn subscript(&mut self, fields: &mut Fields) -> Result<Subscript> {
        let operand = self.operand(fields)?;
        match self.slot(operand.id) {
            Some(&Slot::Number(ty, number)) if ty.is_int() && ty.bits() <= 64 => Ok(Subscript::number(ty, number)),
            _ => self.make(operand).map(Subscript::Value),
        }
    }

    /// The value with this id, which must have type `ty`.
    #[inline]
    pub fn absolute(&mut self, id: u64, ty: Type) -> Result<Value> {
        let value = self.make(Operand { id: id as u32, ty })?;
        self.body.expect_type("an operand", value, ty).map(|()| value)
    }

    /// The value that is `distance` ids before the next, which must have type `ty`.
    #[inline]
    pub fn relative(&mut self, distance: u64, ty: Type) -> Result<Value> {
        self.absolute(self.next_id.wrapping_sub(distance as u32).into(), ty)
    }
}
