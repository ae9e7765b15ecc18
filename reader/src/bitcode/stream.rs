//! LLVM's bitstream container: blocks, abbreviations and records.
//!
//! Reading past the end gives zeros, so the bounds are checked once for each record and not for each field.

use std::ops::Range;

use hardie_ir::Error;

use crate::{Result, limits};

#[cold]
pub fn damaged(problem: &str) -> Error {
    Error::new(format!("the bitcode is damaged: {problem}"))
}

/// Fails as [`damaged`] unless `condition` holds.
#[inline]
pub fn sound(condition: bool, problem: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(damaged(problem)) }
}

/// A position in the input, in bits.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

impl Bits<'_> {
    /// At least the next 57 bits.
    #[inline(always)]
    fn window(&self) -> u64 {
        let word = match self.bytes.get(self.at / 8..self.at / 8 + 8).and_then(<[u8]>::first_chunk) {
            Some(&word) => u64::from_le_bytes(word),
            None => last_word(self.bytes, self.at / 8),
        };
        word >> (self.at % 8)
    }

    /// A field of at most 32 bits.
    #[inline(always)]
    fn fixed(&mut self, width: u8) -> u64 {
        let field = self.window() & ((1 << width) - 1);
        self.at += usize::from(width);
        field
    }

    /// A number in chunks of 2 to 32 bits, the top bit of each saying whether another follows.
    #[inline(always)]
    pub fn variable(&mut self, width: u8) -> u64 {
        let more = 1 << (width - 1);
        let (mut chunk, mut number, mut shift) = (self.fixed(width), 0, 0);
        while chunk & more != 0 && shift < 64 {
            number |= (chunk ^ more) << shift;
            shift += u32::from(width) - 1;
            chunk = self.fixed(width);
        }
        number | chunk.wrapping_shl(shift)
    }

    fn align(&mut self) {
        self.at = self.at.next_multiple_of(32);
    }

    #[inline(always)]
    fn scalar(&mut self, field: Field) -> u64 {
        const LETTERS: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match field {
            Field::Literal(number) => number,
            Field::Fixed(width) => self.fixed(width),
            Field::Variable(width) => self.variable(width),
            Field::Letter => LETTERS[self.fixed(6) as usize].into(),
        }
    }
}

#[cold]
fn last_word(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).unwrap_or_default().iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[derive(Clone, Copy)]
enum Field {
    Literal(u64),
    Fixed(u8),
    Variable(u8),
    Letter,
}

#[derive(Clone, Copy)]
enum Tail {
    Nothing,
    Array(Field),
    Blob,
}

/// The layout of a kind of record.
struct Abbreviation {
    code: Field,
    fields: Box<[Field]>,
    tail: Tail,
}

impl Abbreviation {
    fn read(bits: &mut Bits) -> Result<Self> {
        let count = bits.variable(5);
        limits::ABBREVIATION.check(count)?;
        let (mut fields, mut tail) = (Vec::new(), Tail::Nothing);
        for remaining in (0..count).rev() {
            let encoding = if bits.fixed(1) == 1 { None } else { Some(bits.fixed(3)) };
            match (encoding, remaining) {
                (None, _) => fields.push(Field::Literal(bits.variable(8))),
                (Some(kind @ (1 | 2)), _) => fields.push(match (kind, bits.variable(5)) {
                    (_, 0) => Field::Literal(0),
                    (1, width @ ..=32) => Field::Fixed(width as u8),
                    (_, width @ 2..=32) => Field::Variable(width as u8),
                    _ => return Err(damaged("a field has an impossible width")),
                }),
                (Some(3), 1) => tail = Tail::Array(Field::Letter),
                (Some(4), _) => fields.push(Field::Letter),
                (Some(5), 0) if matches!(tail, Tail::Nothing) => tail = Tail::Blob,
                _ => return Err(damaged("an abbreviation is malformed")),
            }
        }
        if let Tail::Array(element) = &mut tail {
            let field = fields.pop().filter(|field| !matches!(field, Field::Literal(_)));
            *element = field.ok_or_else(|| damaged("the elements of an array take no room"))?;
        }
        let (&code, fields) = fields.split_first().ok_or_else(|| damaged("an abbreviation has no code"))?;
        Ok(Self { code, fields: fields.into(), tail })
    }
}

/// The last record that was read, in memory that is used again.
#[derive(Default)]
pub struct Record {
    pub code: u64,
    pub operands: Vec<u64>,
    /// Where its blob is in the input, if it has one.
    pub blob: Range<usize>,
}

impl Record {
    /// The operands from `start` on, as characters.
    pub fn text(&self, start: usize) -> Vec<u8> {
        self.operands.iter().skip(start).map(|&letter| letter as u8).collect()
    }

    #[inline]
    pub fn fields(&self) -> Fields<'_> {
        Fields(&self.operands)
    }
}

/// The operands of a record that have not been taken yet.
#[derive(Clone, Copy)]
pub struct Fields<'r>(pub &'r [u64]);

impl<'r> Fields<'r> {
    #[inline(always)]
    pub fn take(&mut self) -> Result<u64> {
        self.take_array().map(|[field]| field)
    }

    #[inline(always)]
    pub fn take_array<const N: usize>(&mut self) -> Result<[u64; N]> {
        let (&taken, rest) = self.0.split_first_chunk().ok_or_else(too_short)?;
        self.0 = rest;
        Ok(taken)
    }

    /// Takes a field that may be missing, and is then zero.
    #[inline(always)]
    pub fn optional(&mut self) -> u64 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn skip(&mut self, count: u64) -> Result<()> {
        self.0 = self.0.get(count as usize..).ok_or_else(too_short)?;
        Ok(())
    }

    /// Skips the bounds of a range of integers of `width` bits.
    pub fn skip_range(&mut self, width: u64) -> Result<()> {
        let words = if width <= 64 { 2 } else { self.take().map(|counts| (counts >> 32) + (counts & 0xffff_ffff))? };
        self.skip(words)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cold]
pub fn too_short() -> Error {
    damaged("a record is too short")
}

/// A signed number as records hold it, with its sign in the lowest bit.
#[inline]
pub fn signed(field: u64) -> i64 {
    match field {
        1 => i64::MIN,
        _ if field & 1 == 0 => (field >> 1) as i64,
        _ => -((field >> 1) as i64),
    }
}

/// The input, and the abbreviations that all blocks of each kind share.
#[derive(Default)]
pub struct Stream<'a> {
    pub bytes: &'a [u8],
    shared: [Vec<Abbreviation>; 32],
}

/// Where a block's contents lie.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub id: u64,
    width: u8,
    start: usize,
    end: usize,
}

impl Extent {
    pub fn bits(self) -> usize {
        self.end - self.start
    }

    pub fn enter(self) -> Block {
        Block { extent: self, at: self.start, own: Vec::new() }
    }
}

pub enum Item {
    /// A record, which starts at this position.
    Record(usize),
    /// A block, which has been skipped.
    Block(Extent),
    End,
}

/// A block that is being read, or has been.
#[derive(Default)]
pub struct Block {
    extent: Extent,
    pub at: usize,
    own: Vec<Abbreviation>,
}

impl Block {
    /// The top level of `stream`, after the magic number.
    pub fn top(stream: &Stream) -> Self {
        Extent { id: u64::MAX, width: 2, start: 32, end: stream.bytes.len() * 8 }.enter()
    }

    /// Whether another block could follow at the top level, where padding may too.
    pub fn has_more(&self) -> bool {
        self.at + 64 < self.extent.end
    }

    /// The next record or block.
    #[inline]
    pub fn next(&mut self, stream: &Stream, record: &mut Record) -> Result<Item> {
        self.advance::<true>(stream, record)
    }

    /// Like [`Self::next`], but leaves out the elements of an abbreviated array.
    #[inline]
    pub fn skim(&mut self, stream: &Stream, record: &mut Record) -> Result<Item> {
        self.advance::<false>(stream, record)
    }

    /// Reads the next record, passing over blocks, and says whether there was one.
    pub fn next_record(&mut self, stream: &Stream, record: &mut Record) -> Result<bool> {
        loop {
            match self.next(stream, record)? {
                Item::Block(_) => {}
                item => return Ok(matches!(item, Item::Record(_))),
            }
        }
    }

    /// Reads the record at `at` again.
    pub fn record_at(&self, stream: &Stream, at: usize, record: &mut Record) -> Result<()> {
        let mut bits = Bits { bytes: stream.bytes, at };
        let id = bits.fixed(self.extent.width);
        self.record::<true>(stream, &mut bits, id, record)
    }

    #[inline(always)]
    fn advance<const WHOLE: bool>(&mut self, stream: &Stream, record: &mut Record) -> Result<Item> {
        loop {
            let (start, mut bits) = (self.at, Bits { bytes: stream.bytes, at: self.at });
            let id = bits.fixed(self.extent.width);
            if id > 2 {
                self.record::<WHOLE>(stream, &mut bits, id, record)?;
                self.at = bits.at;
                return Ok(Item::Record(start));
            } else if let Some(item) = self.structure(bits, id)? {
                return Ok(item);
            }
        }
    }

    /// Takes the end of the block, an inner block, or an abbreviation, which is no item.
    #[inline(never)]
    fn structure(&mut self, mut bits: Bits, id: u64) -> Result<Option<Item>> {
        let item = match id {
            0 => Some(Item::End),
            1 => {
                let (id, width) = (bits.variable(8), bits.variable(4));
                sound((2..=32).contains(&width), "a block has an impossible width")?;
                bits.align();
                let (words, start) = (bits.fixed(32) as usize, bits.at);
                bits.at += 32 * words;
                Some(Item::Block(Extent { id, width: width as u8, start, end: bits.at }))
            }
            _ => Abbreviation::read(&mut bits).map(|abbreviation| self.own.push(abbreviation)).map(|()| None)?,
        };
        self.at = bits.at;
        self.check_room(&bits, 0).map(|()| item)
    }

    #[inline(always)]
    fn check_room(&self, bits: &Bits, count: u64) -> Result<()> {
        sound((bits.at as u64).saturating_add(count) <= self.extent.end as u64, "it ends too early")
    }

    #[inline(always)]
    fn record<const WHOLE: bool>(&self, stream: &Stream, bits: &mut Bits, id: u64, record: &mut Record) -> Result<()> {
        record.operands.clear();
        if id == 3 {
            record.code = bits.variable(6);
            let count = bits.variable(6);
            self.check_room(bits, count)?;
            record.operands.extend((0..count as usize).map(|_| bits.variable(6)));
            return self.check_room(bits, 0);
        }
        let shared = stream.shared.get(self.extent.id as usize).map_or(&[][..], Vec::as_slice);
        let index = (id as usize).wrapping_sub(4);
        let abbreviation = shared.get(index).or_else(|| self.own.get(index - shared.len()));
        let abbreviation = abbreviation.ok_or_else(|| damaged("a record has an unknown abbreviation"))?;
        record.code = bits.scalar(abbreviation.code);
        record.operands.extend(abbreviation.fields.iter().map(|&field| bits.scalar(field)));
        if !matches!(abbreviation.tail, Tail::Nothing) {
            bits.at = self.tail(*bits, abbreviation.tail, WHOLE, record)?;
        }
        self.check_room(bits, 0)
    }

    /// Reads an array or a blob, and returns its end.
    fn tail(&self, mut bits: Bits, tail: Tail, whole: bool, record: &mut Record) -> Result<usize> {
        let count = bits.variable(6);
        self.check_room(&bits, count)?;
        let count = count as usize;
        match tail {
            Tail::Array(Field::Fixed(width)) if !whole => bits.at += count * usize::from(width),
            Tail::Array(Field::Letter) if !whole => bits.at += count * 6,
            Tail::Array(Field::Fixed(width)) => record.operands.extend((0..count).map(|_| bits.fixed(width))),
            Tail::Array(Field::Variable(6)) => record.operands.extend((0..count).map(|_| bits.variable(6))),
            Tail::Array(element) => record.operands.extend((0..count).map(|_| bits.scalar(element))),
            Tail::Blob | Tail::Nothing => {
                bits.align();
                record.blob = bits.at / 8..bits.at / 8 + count;
                bits.at += 8 * count;
                bits.align();
            }
        }
        Ok(bits.at)
    }
}

impl<'a> Stream<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// The blob of `record`.
    pub fn blob(&self, record: &Record) -> &'a [u8] {
        self.bytes.get(record.blob.clone()).unwrap_or_default()
    }

    /// Takes in the abbreviations of a `BLOCKINFO` block.
    pub fn share_abbreviations(&mut self, extent: Extent) -> Result<()> {
        const SET_BLOCK_ID: u64 = 1;
        let (mut block, mut record, mut owner) = (extent.enter(), Record::default(), u64::MAX);
        loop {
            let has_more = block.next_record(self, &mut record)?;
            let defined = std::mem::take(&mut block.own);
            if let Some(shared) = self.shared.get_mut(owner as usize) {
                shared.extend(defined);
            }
            if !has_more {
                return Ok(());
            } else if record.code == SET_BLOCK_ID {
                owner = record.fields().take()?;
            }
        }
    }
}
