//! LLVM's bitstream container: blocks, abbreviations and records.
//!
//! Reading past the end gives zeros, so the bounds are checked once for each record and not for each field.

use std::ops::{Deref, Range};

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

/// How many bits one load gives at any position.
const WINDOW: u32 = 57;

/// A position in the input, with the bits that follow it.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    bytes: &'a [u8],
    window: u64,
    /// How many bits of the window are valid, and the position after them.
    left: u32,
    window_end: usize,
}

impl<'a> Bits<'a> {
    /// At bit `at` of `bytes`.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        let word = match bytes.get(at / 8..at / 8 + 8).and_then(<[u8]>::first_chunk) {
            Some(&word) => u64::from_le_bytes(word),
            None => last_word(bytes, at / 8),
        };
        Self { bytes, window: word >> (at % 8), left: WINDOW, window_end: at + WINDOW as usize }
    }

    #[inline(always)]
    fn at(&self) -> usize {
        self.window_end - self.left as usize
    }

    fn aligned(&self) -> usize {
        self.at().next_multiple_of(32)
    }

    /// Takes at most 32 bits, and gives them with others above them.
    #[inline(always)]
    fn chunk(&mut self, width: u32) -> u64 {
        if self.left < width {
            *self = Self::new(self.bytes, self.at());
        }
        let chunk = self.window;
        (self.window, self.left) = (chunk >> width, self.left - width);
        chunk
    }

    #[inline(always)]
    fn fixed(&mut self, width: u8) -> u64 {
        self.chunk(width.into()) & ((1 << width) - 1)
    }

    /// A number in chunks of 2 to 32 bits, the top bit of each saying whether another follows.
    #[inline(always)]
    pub fn variable(&mut self, width: u8) -> u64 {
        self.field(&Field::variable(width))
    }

    /// The zeros past the end of the input stop any number, and the bits of an overlong one wrap around.
    #[inline(always)]
    fn field(&mut self, field: &Field) -> u64 {
        let mut chunk = self.chunk(field.width);
        let (mut number, mut shift) = (chunk & field.mask | field.literal, 0u32);
        while chunk & field.more != 0 {
            chunk = self.chunk(field.width);
            shift = shift.wrapping_add(field.width - 1);
            number |= (chunk & field.mask).wrapping_shl(shift);
        }
        number
    }
}

#[cold]
#[inline(never)]
fn last_word(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).unwrap_or_default().iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// How a number is written. All ways are one case, so that reading one does not branch on its kind.
#[derive(Clone, Copy)]
struct Field {
    width: u32,
    /// The bits of a chunk that hold data.
    mask: u64,
    /// The bit of a chunk that says that another follows, if it may.
    more: u64,
    literal: u64,
}

impl Field {
    const fn literal(literal: u64) -> Self {
        Self { width: 0, mask: 0, more: 0, literal }
    }

    const fn fixed(width: u8) -> Self {
        Self { width: width as u32, mask: (1 << width) - 1, more: 0, literal: 0 }
    }

    #[inline(always)]
    const fn variable(width: u8) -> Self {
        Self { width: width as u32, more: 1 << (width - 1), ..Self::fixed(width - 1) }
    }
}

#[derive(Clone, Copy)]
enum Tail {
    Nothing,
    Array(Field),
    /// An array of six-bit characters.
    Letters,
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
            match (encoding, remaining, tail) {
                (None, ..) => fields.push(Field::literal(bits.variable(8))),
                (Some(kind @ (1 | 2)), ..) => fields.push(match (kind, bits.variable(5)) {
                    (1, width @ ..=32) | (_, width @ 0) => Field::fixed(width as u8),
                    (_, width @ 2..=32) => Field::variable(width as u8),
                    _ => return Err(damaged("a field has an impossible width")),
                }),
                (Some(3), 1, _) => tail = Tail::Array(Field::literal(0)),
                (Some(4), 0, Tail::Array(_)) => tail = Tail::Letters,
                (Some(5), 0, Tail::Nothing) => tail = Tail::Blob,
                _ => return Err(damaged("an abbreviation is malformed")),
            }
        }
        if let Tail::Array(element) = &mut tail {
            let field = fields.pop().filter(|field| field.width > 0);
            *element = field.ok_or_else(|| damaged("the elements of an array take no room"))?;
        }
        let (&code, fields) = fields.split_first().ok_or_else(|| damaged("an abbreviation has no code"))?;
        Ok(Self { code, fields: fields.into(), tail })
    }
}

/// A list that keeps its whole buffer initialized, so that filling it checks its capacity only once.
#[derive(Default)]
pub struct Operands {
    buffer: Vec<u64>,
    length: usize,
}

impl Operands {
    /// Keeps the first `kept`, and gives the room for `count` more.
    #[inline(always)]
    fn room(&mut self, kept: usize, count: usize) -> &mut [u64] {
        self.length = kept + count;
        if self.buffer.len() < self.length {
            self.grow();
        }
        &mut self.buffer[kept..kept + count]
    }

    #[cold]
    fn grow(&mut self) {
        self.buffer.resize(self.length.max(16), 0);
    }
}

impl Deref for Operands {
    type Target = [u64];

    #[inline(always)]
    fn deref(&self) -> &[u64] {
        &self.buffer[..self.length]
    }
}

/// The last record that was read, in memory that is used again.
#[derive(Default)]
pub struct Record {
    pub code: u64,
    pub operands: Operands,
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
    pub fn next(&mut self, stream: &Stream, record: &mut Record) -> Result<Item> {
        self.advance::<true>(stream, record)
    }

    /// Like [`Self::next`], but leaves out the elements of an abbreviated array.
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
        let mut bits = Bits::new(stream.bytes, at);
        let id = bits.fixed(self.extent.width);
        self.record::<true>(stream, bits, id, record).map(drop)
    }

    /// The code of the record at `at`.
    #[inline]
    pub fn code_at(&self, stream: &Stream, at: usize) -> Option<u64> {
        let mut bits = Bits::new(stream.bytes, at);
        match bits.fixed(self.extent.width) {
            3 => Some(bits.variable(6)),
            id => self.abbreviation(stream, id).map(|abbreviation| bits.field(&abbreviation.code)),
        }
    }

    #[inline(always)]
    fn abbreviation<'a>(&'a self, stream: &'a Stream, id: u64) -> Option<&'a Abbreviation> {
        let shared = stream.shared.get(self.extent.id as usize).map_or(&[][..], Vec::as_slice);
        let index = (id as usize).wrapping_sub(4);
        shared.get(index).or_else(|| self.own.get(index - shared.len()))
    }

    /// [`Self::next`] or [`Self::skim`], for the one loop in which a call would show.
    #[inline(always)]
    pub fn advance<const WHOLE: bool>(&mut self, stream: &Stream, record: &mut Record) -> Result<Item> {
        loop {
            let (start, mut bits) = (self.at, Bits::new(stream.bytes, self.at));
            let id = bits.fixed(self.extent.width);
            if id > 2 {
                self.at = self.record::<WHOLE>(stream, bits, id, record)?;
                return Ok(Item::Record(start));
            } else if let Some(item) = self.structure(stream, bits.at(), id)? {
                return Ok(item);
            }
        }
    }

    /// Takes the end of the block, an inner block, or an abbreviation, which is no item.
    #[inline(never)]
    fn structure(&mut self, stream: &Stream, at: usize, id: u64) -> Result<Option<Item>> {
        let mut bits = Bits::new(stream.bytes, at);
        let item = match id {
            0 => Some(Item::End),
            1 => {
                let (id, width) = (bits.variable(8), bits.variable(4));
                sound((2..=32).contains(&width), "a block has an impossible width")?;
                let start = bits.aligned() + 32;
                let end = start + 32 * Bits::new(bits.bytes, start - 32).fixed(32) as usize;
                bits = Bits::new(bits.bytes, end);
                Some(Item::Block(Extent { id, width: width as u8, start, end }))
            }
            _ => Abbreviation::read(&mut bits).map(|abbreviation| self.own.push(abbreviation)).map(|()| None)?,
        };
        self.at = bits.at();
        self.check_room(bits.at(), 0).map(|()| item)
    }

    #[inline(always)]
    fn check_room(&self, at: usize, count: u64) -> Result<()> {
        sound(self.extent.end.checked_sub(at).is_some_and(|room| count <= room as u64), "it ends too early")
    }

    /// Reads the record with the abbreviation `id`, and returns its end.
    #[inline(always)]
    fn record<const WHOLE: bool>(
        &self,
        stream: &Stream,
        mut bits: Bits,
        id: u64,
        record: &mut Record,
    ) -> Result<usize> {
        if id == 3 {
            record.code = bits.variable(6);
            let count = bits.variable(6);
            self.check_room(bits.at(), count)?;
            for operand in record.operands.room(0, count as usize) {
                *operand = bits.variable(6);
            }
            return self.check_room(bits.at(), 0).map(|()| bits.at());
        }
        let Abbreviation { code, fields, tail } =
            self.abbreviation(stream, id).ok_or_else(|| damaged("a record has an unknown abbreviation"))?;
        record.code = if code.width == 0 { code.literal } else { bits.field(code) };
        for (operand, field) in record.operands.room(0, fields.len()).iter_mut().zip(fields) {
            *operand = bits.field(field);
        }
        let end = if let Tail::Nothing = tail { bits.at() } else { self.tail(stream, bits.at(), tail, WHOLE, record)? };
        self.check_room(end, 0).map(|()| end)
    }

    /// Reads an array or a blob, and returns its end.
    #[inline(never)]
    fn tail(&self, stream: &Stream, at: usize, tail: &Tail, whole: bool, record: &mut Record) -> Result<usize> {
        const LETTERS: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        let mut bits = Bits::new(stream.bytes, at);
        let count = bits.variable(6);
        self.check_room(bits.at(), count)?;
        let (kept, count) = (record.operands.length, count as usize);
        match *tail {
            Tail::Array(Field { width, more: 0, .. }) if !whole => return Ok(bits.at() + count * width as usize),
            Tail::Letters if !whole => return Ok(bits.at() + count * 6),
            Tail::Array(Field { width: 6, more: 32, .. }) => {
                record.operands.room(kept, count).fill_with(|| bits.variable(6))
            }
            Tail::Array(element) => record.operands.room(kept, count).fill_with(|| bits.field(&element)),
            Tail::Letters => record.operands.room(kept, count).fill_with(|| LETTERS[bits.fixed(6) as usize].into()),
            Tail::Blob | Tail::Nothing => {
                record.blob = bits.aligned() / 8..bits.aligned() / 8 + count;
                return Ok((8 * record.blob.end).next_multiple_of(32));
            }
        }
        Ok(bits.at())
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
