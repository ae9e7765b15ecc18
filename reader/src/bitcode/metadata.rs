//! Metadata. Reading a block only notes where each node is, and takes that from the block's own index if it has one.

use std::ops::Range;
use std::sync::Arc;

use hardie_ir::{Context, mask};

use super::Scope;
use super::constants::{Constants, Slot};
use super::stream::{Bits, Block, Extent, Item, Record, Stream, damaged, sound};
use crate::Result;
use crate::translate::access_types::TagCache;
use crate::translate::debug::{NodeMap, UNITS};
use crate::translate::metadata::{NodeId, Operand, Operands, Source};

pub const VALUE: u64 = 2;
pub const TUPLE: u64 = 3;
const NAME: u64 = 4;
pub const DISTINCT_TUPLE: u64 = 5;
const KIND: u64 = 6;
const NAMED_LIST: u64 = 10;
const STRINGS: u64 = 35;
const GLOBAL_ATTACHMENT: u64 = 36;
const INDEX_OFFSET: u64 = 38;
const INDEX: u64 = 39;

/// The metadata of a module or a function: its strings, and then its nodes.
#[derive(Default)]
pub struct Metadata {
    /// The id of its first string.
    first: NodeId,
    /// Where each string starts in the input, and then where the last ends.
    strings: Vec<u32>,
    /// Where each node's record is.
    nodes: Vec<usize>,
    block: Block,
    tags: TagCache,
    pub lists: Vec<(Vec<u8>, Vec<NodeId>)>,
    /// What is attached to globals: the id of each, a kind and a node.
    pub attachments: Vec<[u64; 3]>,
    pub debug_nodes: Arc<NodeMap>,
}

impl Metadata {
    /// Reads a block whose ids start at `first`.
    pub fn read(stream: &Stream, extent: Extent, first: NodeId) -> Result<Self> {
        let (mut this, mut record) = (Self { first, block: extent.enter(), ..Self::default() }, Record::default());
        while let Item::Record(at) = this.block.skim(stream, &mut record)? {
            match record.code {
                STRINGS => this.read_strings(stream, &record)?,
                INDEX_OFFSET => this.read_index(stream, &mut record)?,
                NAME => {
                    this.block.record_at(stream, at, &mut record)?;
                    this.lists.push((record.text(0), Vec::new()));
                }
                NAMED_LIST => {
                    let list = this.lists.last_mut().ok_or_else(|| damaged("a list of metadata has no name"))?;
                    list.1 = record.operands.iter().map(|&node| node as NodeId).collect();
                }
                GLOBAL_ATTACHMENT => {
                    let mut fields = record.fields();
                    let global = fields.take()?;
                    this.attachments.extend(fields.0.as_chunks().0.iter().map(|&[kind, node]| [global, kind, node]));
                }
                KIND | INDEX => {}
                _ => this.nodes.push(at),
            }
        }
        this.tags = TagCache::new(this.nodes.len());
        if this.lists.iter().any(|(name, _)| name == UNITS) {
            this.debug_nodes = this.node_map();
        }
        Ok(this)
    }

    /// An empty map for its debug nodes.
    pub fn node_map(&self) -> Arc<NodeMap> {
        NodeMap::new(self.nodes.len()).into()
    }

    /// The code of the record of the node `id`.
    #[inline]
    pub fn code(&self, stream: &Stream, id: NodeId) -> Option<u64> {
        self.block.code_at(stream, *self.nodes.get(id.wrapping_sub(self.first_node()))?)
    }

    /// The id after its last.
    pub fn end(&self) -> NodeId {
        self.first_node() + self.nodes.len()
    }

    #[inline]
    pub fn first_node(&self) -> NodeId {
        self.first + self.strings.len().saturating_sub(1)
    }

    /// The blob holds the lengths, and from an offset on the characters.
    fn read_strings(&mut self, stream: &Stream, record: &Record) -> Result<()> {
        let ([count, offset], blob) = (record.fields().take_array()?, stream.blob(record));
        sound(offset <= blob.len() as u64 && count <= 2 * offset, "the strings of metadata are out of bounds")?;
        let (mut lengths, mut end) = (Bits::new(blob, 0), (record.blob.start + offset as usize) as u32);
        self.strings = vec![end];
        self.strings.extend((0..count).map(|_| {
            end = end.wrapping_add(lengths.variable(6) as u32);
            end
        }));
        Ok(())
    }

    /// Leaps over the nodes to their index, which holds the distance from each to the next.
    fn read_index(&mut self, stream: &Stream, record: &mut Record) -> Result<()> {
        let ([low, high], mut at) = (record.fields().take_array()?, self.block.at);
        let limit = 8 * stream.bytes.len();
        self.block.at = at.saturating_add((high << 32 | low) as usize).min(limit);
        let is_there = self.block.next_record(stream, record)? && record.code == INDEX;
        sound(is_there, "the index of metadata is missing")?;
        self.nodes.extend(record.operands.iter().map(|&distance| {
            at = at.saturating_add(distance as usize).min(limit);
            at
        }));
        Ok(())
    }

    pub fn string(&self, id: NodeId) -> Option<Range<usize>> {
        let index = id.checked_sub(self.first)?;
        Some(*self.strings.get(index)? as usize..*self.strings.get(index + 1)? as usize)
    }

    /// Reads the record of a node, and says whether `id` is one.
    pub fn record(&self, stream: &Stream, id: NodeId, record: &mut Record) -> Result<bool> {
        let place = self.nodes.get(id.wrapping_sub(self.first_node()));
        place.map_or(Ok(false), |&at| self.block.record_at(stream, at, record).map(|()| true))
    }
}

/// The name of each kind of attachment, by its id.
pub fn read_kinds(stream: &Stream, extent: Option<Extent>) -> Result<Vec<Vec<u8>>> {
    let (mut kinds, mut record, mut block) = (Vec::new(), Record::default(), extent.map(Extent::enter));
    while let Some(block) = &mut block
        && block.next_record(stream, &mut record)?
    {
        sound(record.fields().take()? == kinds.len() as u64, "the kinds of metadata are out of order")?;
        kinds.push(record.text(1));
    }
    Ok(kinds)
}

/// The metadata of a module, together with that of one of its functions.
pub struct View<'v> {
    pub scope: &'v Scope<'v>,
    pub own: Option<&'v Metadata>,
    /// The function's constants, which its debug nodes may name.
    pub constants: Option<&'v Constants>,
}

impl<'v> View<'v> {
    pub fn new(scope: &'v Scope<'v>, own: Option<&'v Metadata>) -> Self {
        Self { scope, own, constants: None }
    }

    #[inline]
    pub fn table(&self, id: NodeId) -> &Metadata {
        self.own.filter(|own| id >= own.first).unwrap_or(&self.scope.metadata)
    }

    pub fn operand(&self, id: NodeId, record: &mut Record) -> Result<Operand<'_>> {
        let (table, stream) = (self.table(id), &self.scope.stream);
        if let Some(range) = table.string(id) {
            let text = stream.bytes.get(range).ok_or_else(|| damaged("a string of metadata is out of bounds"))?;
            return Ok(Operand::String(text.into()));
        }
        // A node may be long, and be named by many others.
        if table.code(stream, id).is_some_and(|code| code != VALUE) {
            return Ok(Operand::Node(id));
        }
        Ok(match (table.record(stream, id, record)?, record.code, &*record.operands) {
            (false, ..) => Operand::Other,
            (_, VALUE, &[_, value]) => match self.scope.constants.get(value as u32) {
                Some(&Slot::Number(ty, number)) if ty.is_int() && ty.bits() <= 64 => {
                    Operand::Int(ty, number as u64 & mask(ty.bits()))
                }
                _ => Operand::Other,
            },
            _ => Operand::Node(id),
        })
    }
}

impl Source for View<'_> {
    fn operands(&self, _: &Context, node: NodeId) -> Result<Operands<'_>> {
        let (mut tuple, mut scratch) = (Record::default(), Record::default());
        if !self.table(node).record(&self.scope.stream, node, &mut tuple)?
            || !matches!(tuple.code, TUPLE | DISTINCT_TUPLE)
        {
            return Ok(Operands::new());
        }
        // Ids count from 1 here, so that 0 can be `null`.
        let operand =
            |&id: &u64| if id == 0 { Ok(Operand::Other) } else { self.operand(id as NodeId - 1, &mut scratch) };
        tuple.operands.iter().map(operand).collect()
    }

    #[inline]
    fn tag_cache(&self, node: NodeId) -> (&TagCache, usize) {
        let table = self.table(node);
        (&table.tags, node.wrapping_sub(table.first_node()))
    }
}
