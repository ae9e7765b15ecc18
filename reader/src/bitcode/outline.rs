//! Finds the blocks of a module, and keeps the records that stand between them.

use std::ops::Range;

use hardie_ir::Error;

use super::stream::{Block, Extent, Fields, Item, Record, Stream, damaged, sound};
use crate::Result;
use crate::translate::symbol::Class;

const BLOCK_INFO: u64 = 0;
const MODULE: u64 = 8;
pub const ATTRIBUTE_LISTS: u64 = 9;
pub const ATTRIBUTE_GROUPS: u64 = 10;
pub const CONSTANTS: u64 = 11;
const FUNCTION: u64 = 12;
pub const METADATA: u64 = 15;
pub const ATTACHMENTS: u64 = 16;
pub const TYPES: u64 = 17;
pub const BUNDLE_TAGS: u64 = 21;
pub const METADATA_KINDS: u64 = 22;
const STRING_TABLE: u64 = 23;

/// A function, variable, alias or ifunc.
pub struct Entity<'a> {
    pub name: &'a [u8],
    pub class: Class,
    /// Its operands after the name, in [`Outline::operands`].
    fields: Range<usize>,
    pub body: Option<Extent>,
}

#[derive(Default)]
pub struct Outline<'a> {
    /// By their ids as values.
    pub entities: Vec<Entity<'a>>,
    operands: Vec<u64>,
    /// Each one's name and kind.
    pub comdats: Vec<(&'a [u8], u64)>,
    pub sections: Vec<Vec<u8>>,
    pub assembly: Vec<u8>,
    pub source_name: Vec<u8>,
    pub triple: Vec<u8>,
    pub layout: Vec<u8>,
    blocks: [Option<Extent>; 32],
}

impl<'a> Outline<'a> {
    pub fn of(stream: &mut Stream<'a>) -> Result<Self> {
        let (mut top, mut record) = (Block::top(stream), Record::default());
        let (mut module, mut names) = (None, None);
        while top.has_more() && names.is_none() {
            match top.next(stream, &mut record)? {
                Item::Block(extent) if extent.id == MODULE && module.replace(extent).is_some() => {
                    return Err(Error::unsupported("bitcode that holds several modules"));
                }
                Item::Block(extent) if extent.id == STRING_TABLE => {
                    extent.enter().next_record(stream, &mut record)?;
                    names = Some(stream.blob(&record));
                }
                Item::Block(_) => {}
                _ => break,
            }
        }
        let (module, names) = module.zip(names).ok_or_else(|| damaged("it ends too early"))?;
        let (mut outline, mut block, mut bodies) = (Self::default(), module.enter(), Vec::new());
        loop {
            match block.next(stream, &mut record)? {
                Item::Record(_) => outline.add_record(&record, names)?,
                Item::Block(extent) if extent.id == FUNCTION => bodies.push(extent),
                Item::Block(extent) if extent.id == BLOCK_INFO => stream.share_abbreviations(extent)?,
                Item::Block(extent) => {
                    outline.blocks.get_mut(extent.id as usize).into_iter().for_each(|slot| *slot = Some(extent))
                }
                Item::End => return outline.with_bodies(bodies),
            }
        }
    }

    /// The module's block of the kind `id`.
    pub fn block(&self, id: u64) -> Option<Extent> {
        self.blocks[id as usize]
    }

    pub fn fields(&self, entity: &Entity) -> Fields<'_> {
        Fields(&self.operands[entity.fields.clone()])
    }

    fn add_record(&mut self, record: &Record, names: &'a [u8]) -> Result<()> {
        let mut fields = record.fields();
        let mut name = || {
            let [start, length] = fields.take_array()?;
            names
                .get(start as usize..)
                .and_then(|rest| rest.get(..length as usize))
                .ok_or_else(|| damaged("a name is missing"))
        };
        match (record.code, &*record.operands) {
            (1, &[version]) if version != 2 => {
                return Err(Error::unsupported(format_args!("version {version} of bitcode")));
            }
            (2, _) => self.triple = record.text(0),
            (3, _) => self.layout = record.text(0),
            (4, _) => self.assembly = record.text(0),
            (5, _) => self.sections.push(record.text(0)),
            (7, _) => self.add_entity(name()?, Class::Variable, fields),
            (8, [_, _, _, _, 0, ..]) => self.add_entity(name()?, Class::Definition, fields),
            (8, _) => self.add_entity(name()?, Class::Declaration, fields),
            (12, _) => self.comdats.push((name()?, fields.take()?)),
            (14, _) => self.add_entity(name()?, Class::Alias, fields),
            (16, _) => self.source_name = record.text(0),
            (18, _) => self.add_entity(name()?, Class::IFunc, fields),
            _ => {}
        }
        Ok(())
    }

    fn add_entity(&mut self, name: &'a [u8], class: Class, fields: Fields) {
        let start = self.operands.len();
        self.operands.extend_from_slice(fields.0);
        self.entities.push(Entity { name, class, fields: start..self.operands.len(), body: None });
    }

    /// The bodies come in the order of their functions.
    fn with_bodies(mut self, bodies: Vec<Extent>) -> Result<Self> {
        let mut bodies = bodies.into_iter();
        for entity in self.entities.iter_mut().filter(|entity| entity.class == Class::Definition) {
            entity.body = Some(bodies.next().ok_or_else(|| damaged("a body is missing"))?);
        }
        sound(bodies.next().is_none(), "a body has no function").map(|()| self)
    }
}
