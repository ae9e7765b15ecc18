//! What one program puts in one section: bytes of known size, and between them gaps for jumps and padding.

use hardie_ir::{Align, Error, Linkage};
use hardie_mir::Condition;
use object::elf::{self, SectionFlags, SectionType};

use super::{Definition, PieceId, Program, Result, Value};
use crate::encode::put_nops;
use crate::relocation::Kind;
use crate::section;

/// After so many rounds of growth, all jumps become long.
const ROUNDS: usize = 32;
const SHORT: u32 = 2;
/// The most that inline assembly may align the code of its function to.
const INLINE_ALIGN_LIMIT: Align = Align::of(256);

/// The section of a piece.
#[derive(Clone, Debug)]
pub struct Header {
    pub name: String,
    pub ty: SectionType,
    pub flags: SectionFlags,
    pub group: Group,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    None,
    Named(String),
    /// That of the function whose assembly this is.
    Inherited,
}

impl Header {
    /// With the type and flags that the name implies.
    pub fn named(name: &str) -> Header {
        let (ty, mut flags) = section::implied_by(name.as_bytes());
        if matches!(name, ".init" | ".fini") {
            flags |= elf::SHF_EXECINSTR;
        } else if flags == elf::SHF_ALLOC && name != ".eh_frame" && !section::is_in_family(name.as_bytes(), b".rodata")
        {
            flags = SectionFlags(0);
        }
        Header { name: name.into(), ty, flags, group: Group::None }
    }
}

/// A place in a piece: after so many bytes of known size, and so many gaps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub fixed: u32,
    pub gaps: u32,
}

/// Bytes that are to hold `value`. A relative kind counts from the field's start.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub position: Position,
    pub kind: Kind,
    pub value: Value,
}

#[derive(Clone, Copy, Debug)]
pub enum Filler {
    Jump(Option<Condition>, Value),
    /// It is left out if it would take more than `most` bytes. Without a `byte`, it does nothing when it is run.
    Padding {
        align: Align,
        most: u32,
        byte: Option<u8>,
    },
    /// The function's own code, up to this offset.
    Compiled(u32),
}

#[derive(Clone, Copy, Debug)]
struct Gap {
    fixed: u32,
    size: u32,
    /// The size of all gaps up to and with this one.
    shift: u32,
    filler: Filler,
}

/// Room that inline assembly needs in its function.
pub enum Stretch {
    Bytes(usize),
    /// With the most bytes that it may take.
    Padding(Align, u8),
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub header: Header,
    /// The pieces of a section are laid out in this order.
    pub subsection: i64,
    pub align: Align,
    pub bytes: Vec<u8>,
    pub fields: Vec<Field>,
    gaps: Vec<Gap>,
}

impl Piece {
    pub fn new(header: Header, subsection: i64) -> Piece {
        Piece { header, subsection, align: Align::ONE, bytes: Vec::new(), fields: Vec::new(), gaps: Vec::new() }
    }

    pub fn end(&self) -> Position {
        Position { fixed: self.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    /// Notes a field that starts `offset` bytes after the present end.
    pub fn add_field(&mut self, offset: usize, kind: Kind, value: Value) {
        let position = Position { fixed: (self.bytes.len() + offset) as u32, ..self.end() };
        self.fields.push(Field { position, kind, value });
    }

    pub fn add_gap(&mut self, filler: Filler) {
        let size = if let Filler::Jump(..) = filler { SHORT } else { 0 };
        self.gaps.push(Gap { fixed: self.bytes.len() as u32, size, shift: 0, filler });
    }

    /// Gives the number of the gap that will hold the compiled code before the statement.
    pub fn start_statement(&mut self) -> usize {
        self.add_gap(Filler::Compiled(0));
        self.gaps.len() - 1
    }

    pub fn place_statement(&mut self, gap: usize, offset: u32) {
        self.gaps[gap].filler = Filler::Compiled(offset);
    }

    /// The room for all that follows the gap `first`, whose jumps have their sizes.
    pub fn stretches(&self, first: usize) -> Result<Vec<Stretch>> {
        if self.align > INLINE_ALIGN_LIMIT {
            return Err(Error::unsupported("inline assembly that aligns its function's code to more than 256 bytes"));
        }
        let (mut stretches, mut start) = (Vec::new(), self.gaps[first].fixed as usize);
        for gap in &self.gaps[first + 1..] {
            stretches.push(Stretch::Bytes(gap.fixed as usize - start));
            start = gap.fixed as usize;
            stretches.push(match gap.filler {
                Filler::Padding { align, most, .. } => Stretch::Padding(align, most as u8),
                _ => Stretch::Bytes(gap.size as usize),
            });
        }
        stretches.push(Stretch::Bytes(self.bytes.len() - start));
        Ok(stretches)
    }

    /// Only after [`Piece::measure`].
    pub fn offset(&self, position: Position) -> u32 {
        position.fixed + position.gaps.checked_sub(1).map_or(0, |last| self.gaps[last as usize].shift)
    }

    /// Gives the gaps from `first` on their sizes. Padding that `floats` gets its largest.
    pub fn measure(&mut self, first: usize, floats: bool) {
        let mut shift = 0;
        for gap in &mut self.gaps[first..] {
            let offset = gap.fixed + shift;
            gap.size = match gap.filler {
                Filler::Padding { most, .. } if floats => most,
                Filler::Padding { align, most, .. } => {
                    Some(align.round_up(offset.into()) as u32 - offset).filter(|&size| size <= most).unwrap_or(0)
                }
                Filler::Compiled(end) if !floats => end - offset,
                _ => gap.size,
            };
            shift += gap.size;
            gap.shift = shift;
        }
    }

    /// Fills the gaps, after which a position is just an offset.
    fn flatten(&mut self) {
        let fields = std::mem::take(&mut self.fields);
        self.fields = fields.into_iter().map(|field| Field { position: self.flat(field.position), ..field }).collect();
        let (fixed, mut copied) = (std::mem::take(&mut self.bytes), 0);
        for gap in std::mem::take(&mut self.gaps) {
            self.bytes.extend_from_slice(&fixed[copied..gap.fixed as usize]);
            copied = gap.fixed as usize;
            let end = self.bytes.len() + gap.size as usize;
            match gap.filler {
                Filler::Jump(condition, target) => self.write_jump(condition, target, gap.size == SHORT),
                Filler::Padding { byte: Some(byte), .. } => self.bytes.resize(end, byte),
                Filler::Padding { .. } => put_nops(&mut self.bytes, gap.size as usize),
                Filler::Compiled(_) => self.bytes.resize(end, 0),
            }
        }
        self.bytes.extend_from_slice(&fixed[copied..]);
    }

    fn flat(&self, position: Position) -> Position {
        Position { fixed: self.offset(position), gaps: 0 }
    }

    fn write_jump(&mut self, condition: Option<Condition>, target: Value, is_short: bool) {
        let (opcode, kind): (&[u8], _) = match (is_short, condition) {
            (true, None) => (&[0xeb], Kind::Relative(1)),
            (true, Some(condition)) => (&[0x70 + condition as u8], Kind::Relative(1)),
            (false, None) => (&[0xe9], Kind::Call),
            (false, Some(condition)) => (&[0x0f, 0x80 + condition as u8], Kind::Call),
        };
        self.write_branch(opcode, kind, target);
    }

    /// Writes `opcode`, and a field for the distance from the instruction's end to `target`.
    pub fn write_branch(&mut self, opcode: &[u8], kind: Kind, target: Value) {
        self.add_field(opcode.len(), kind, Value { number: target.number.wrapping_sub(kind.size().into()), ..target });
        self.bytes.extend(opcode.iter().chain(&[0; 4][..kind.size().into()]));
    }
}

impl Program {
    /// Chooses the sizes of the jumps of `id`, from the gap `first` on. Where the code `floats`, its address is not known
    /// yet, and short jumps stay within it.
    pub(super) fn relax(&mut self, id: PieceId, first: usize, floats: bool) {
        for round in 0.. {
            self.pieces[id].measure(first, floats);
            let piece = &self.pieces[id];
            let reaches = |gap: &Gap, target: Value| {
                let symbol =
                    &self.symbols[target.plus.filter(|_| target.minus.is_none() && target.modifier.is_none())?];
                let Definition::Place(home, position) = symbol.definition else { return None };
                let is_near = home == id && (!floats || position.gaps as usize > first);
                (is_near && symbol.linkage.is_none_or(Linkage::is_local) && round < ROUNDS).then_some(())?;
                let distance = i64::from(piece.offset(position)) - i64::from(gap.fixed + gap.shift);
                i8::try_from(distance.wrapping_add(target.number)).ok()
            };
            let growth = |index: usize| match piece.gaps[index] {
                gap @ Gap { size: SHORT, filler: Filler::Jump(condition, target), .. }
                    if reaches(&gap, target).is_none() =>
                {
                    Some((index, 5 + u32::from(condition.is_some())))
                }
                _ => None,
            };
            let grown: Vec<_> = (first..piece.gaps.len()).filter_map(growth).collect();
            if grown.is_empty() {
                return;
            }
            grown.into_iter().for_each(|(index, size)| self.pieces[id].gaps[index].size = size);
        }
    }

    pub(super) fn flatten(&mut self) {
        for symbol in self.symbols.iter_mut() {
            if let Definition::Place(piece, position) = &mut symbol.definition {
                *position = self.pieces[*piece].flat(*position);
            }
        }
        self.pieces.iter_mut().for_each(Piece::flatten);
    }
}
