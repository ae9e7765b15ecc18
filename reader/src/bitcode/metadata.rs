//! Metadata. Reading a block only notes where each node is, and takes that from the block's own index if it has one.

use std::ops::Range;
use std::sync::atomic::AtomicU32;

use hardie_ir::{Context, mask};

use super::Scope;
use super::constants::Slot;
use super::stream::{Bits, Block, Extent, Item, Record, Stream, damaged, sound};
use crate::Result;
use crate::translate::metadata::{NodeId, Operand, Operands, Source, TagCache};

const VALUE: u64 = 2;
const TUPLE: u64 = 3;
const NAME: u64 = 4;
const DISTINCT_TUPLE: u64 = 5;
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
    /// The kinds that are attached to globals, with repeats.
    pub global_kinds: Vec<u64>,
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
                GLOBAL_ATTACHMENT => this.global_kinds.extend(record.operands.iter().skip(1).step_by(2)),
                KIND | INDEX => {}
                _ => this.nodes.push(at),
            }
        }
        this.tags = TagCache::new(this.nodes.len());
        Ok(this)
    }

    /// The id after its last.
    pub fn end(&self) -> NodeId {
        self.first_node() + self.nodes.len()
    }

    #[inline]
    fn first_node(&self) -> NodeId {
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

    fn string(&self, id: NodeId) -> Option<Range<usize>> {
        let index = id.checked_sub(self.first)?;
        Some(*self.strings.get(index)? as usize..*self.strings.get(index + 1)? as usize)
    }

    /// Reads the record of a node, and says whether `id` is one.
    fn record(&self, stream: &Stream, id: NodeId, record: &mut Record) -> Result<bool> {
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
}

impl View<'_> {
    #[inline]
    fn table(&self, id: NodeId) -> &Metadata {
        self.own.filter(|own| id >= own.first).unwrap_or(&self.scope.metadata)
    }

    fn operand(&self, id: NodeId, record: &mut Record) -> Result<Operand<'_>> {
        let (table, stream) = (self.table(id), &self.scope.stream);
        if let Some(range) = table.string(id) {
            let text = stream.bytes.get(range).ok_or_else(|| damaged("a string of metadata is out of bounds"))?;
            return Ok(Operand::String(text.into()));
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
    fn cached_tag(&self, node: NodeId) -> Option<&AtomicU32> {
        let table = self.table(node);
        table.tags.get(node.wrapping_sub(table.first_node()))
    }
}
