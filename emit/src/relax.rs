//! Chooses the size of each jump, and of the padding before aligned loops.
//!
//! Instructions of known size are encoded first, with [`Gap`]s noted between them. Every jump starts short and grows if
//! its target is out of reach, which may push another's out of reach. A chain of those would take a round each, so
//! after a few rounds all jumps that might ever have to grow do so at once.

use hardie_ir::{Align, IdVec};
use hardie_mir::{Block, Condition};

use crate::encode::put_nops;
use crate::layout::CODE_ALIGN;

const ROUNDS: usize = 8;
const SHORT: u8 = 2;

/// A place in the code, before the gaps have sizes.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The bytes of known size before it.
    fixed: u32,
    /// The gaps before it.
    gaps: u32,
}

impl Position {
    /// The place whose offset is known.
    pub fn settled(offset: u32) -> Position {
        Position { fixed: offset, gaps: 0 }
    }
}

/// A jump, or padding if it has no target.
#[derive(Clone, Copy)]
struct Gap {
    fixed: u32,
    target: Block,
    condition: Option<Condition>,
    size: u8,
    /// For padding: what it aligns to, and the most bytes that it may take.
    align: Align,
    most: u8,
}

impl Gap {
    fn longest(&self) -> u8 {
        match (self.target, self.condition) {
            (Block::NONE, _) => self.most,
            (_, None) => 5,
            (_, Some(_)) => 6,
        }
    }
}

#[derive(Default)]
pub struct Relaxation {
    gaps: Vec<Gap>,
    /// The bytes in the first 0, 1, 2... gaps.
    shifts: Vec<u32>,
    blocks: IdVec<Block, Position>,
}

impl Relaxation {
    pub fn reset(&mut self, block_count: usize) {
        self.gaps.clear();
        self.blocks.reset(block_count, Position::default());
    }

    /// The place after `fixed` bytes and all gaps so far.
    #[inline]
    pub fn position(&self, fixed: usize) -> Position {
        Position { fixed: fixed as u32, gaps: self.gaps.len() as u32 }
    }

    pub fn start_block(&mut self, fixed: usize, block: Block) {
        self.blocks[block] = self.position(fixed);
    }

    pub fn add_jump(&mut self, fixed: usize, condition: Option<Condition>, target: Block) {
        self.gaps.push(Gap { fixed: fixed as u32, target, condition, size: SHORT, align: Align::ONE, most: 0 });
    }

    pub fn add_padding(&mut self, fixed: usize) {
        self.add_alignment(fixed, Align::of(CODE_ALIGN.into()), CODE_ALIGN as u8 - 1);
    }

    /// Padding that is left out if it would take more than `most` bytes.
    pub fn add_alignment(&mut self, fixed: usize, align: Align, most: u8) {
        self.gaps.push(Gap { fixed: fixed as u32, target: Block::NONE, condition: None, size: 0, align, most });
    }

    /// Where `position` ends up. Only after [`Relaxation::settle`].
    #[inline]
    pub fn offset(&self, position: Position) -> u32 {
        position.fixed + self.shifts[position.gaps as usize]
    }

    /// Where `block` ends up. Only after [`Relaxation::settle`].
    #[inline]
    pub fn block_offset(&self, block: Block) -> u32 {
        self.offset(self.blocks[block])
    }

    pub fn settle(&mut self) {
        self.shifts.clear();
        self.shifts.resize(self.gaps.len() + 1, 0);
        for _ in 0..ROUNDS {
            self.measure();
            if !self.grow() {
                return;
            }
        }
        for (index, gap) in self.gaps.iter().enumerate() {
            self.shifts[index + 1] = self.shifts[index] + u32::from(gap.longest());
        }
        self.grow();
        self.measure();
    }

    fn measure(&mut self) {
        let mut shift = 0;
        for (gap, after) in self.gaps.iter_mut().zip(&mut self.shifts[1..]) {
            if gap.target == Block::NONE {
                let size = ((gap.fixed + shift).wrapping_neg() & (gap.align.bytes() as u32 - 1)) as u8;
                gap.size = if size <= gap.most { size } else { 0 };
            }
            shift += u32::from(gap.size);
            *after = shift;
        }
    }

    /// Lengthens the short jumps that do not reach, and tells whether there were any.
    fn grow(&mut self) -> bool {
        let mut grown = false;
        for (gap, after) in self.gaps.iter_mut().zip(&self.shifts[1..]) {
            if gap.size == SHORT && gap.target != Block::NONE {
                let target = self.blocks[gap.target];
                let distance = (target.fixed + self.shifts[target.gaps as usize]).wrapping_sub(gap.fixed + after);
                if i8::try_from(distance as i32).is_err() {
                    gap.size = gap.longest();
                    grown = true;
                }
            }
        }
        grown
    }

    /// Appends `fixed` to `out` with its gaps filled. Only after [`Relaxation::settle`].
    pub fn write(&self, fixed: &[u8], out: &mut Vec<u8>) {
        let mut copied = 0;
        for (gap, after) in self.gaps.iter().zip(&self.shifts[1..]) {
            out.extend_from_slice(&fixed[copied..gap.fixed as usize]);
            copied = gap.fixed as usize;
            if gap.target == Block::NONE {
                put_nops(out, gap.size.into());
                continue;
            }
            let [a, b, c, d] = self.block_offset(gap.target).wrapping_sub(gap.fixed + after).to_le_bytes();
            match (gap.size, gap.condition) {
                (SHORT, None) => out.extend_from_slice(&[0xeb, a]),
                (SHORT, Some(condition)) => out.extend_from_slice(&[0x70 + condition as u8, a]),
                (_, None) => out.extend_from_slice(&[0xe9, a, b, c, d]),
                (_, Some(condition)) => out.extend_from_slice(&[0x0f, 0x80 + condition as u8, a, b, c, d]),
            }
        }
        out.extend_from_slice(&fixed[copied..]);
    }
}
