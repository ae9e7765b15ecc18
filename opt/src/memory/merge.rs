//! Merges stores to neighbouring addresses.
//!
//! ```text
//! p[0] = 1; p[1] = 2            =>   one wider store, or a `memset` if all bytes are alike
//! p[0] = x >> 8; p[1] = x       =>   one store of x, swapped
//! p[0] = q[0]; p[1] = q[1]      =>   one wider load and store, or a `memcpy`
//! ```
//!
//! The merged store stands where the last of its parts stood, so the others move down past what cannot see them.

use hardie_ir::{Align, Attributes, Block, Builder, Flags, Function, Node, Opcode, Type, Value};
use smallvec::SmallVec;

use crate::analysis::alias::{Aliases, Place};
use crate::analysis::bytes::{self, Byte};
use crate::analysis::values::goes_on;
use crate::unit::Unit;

/// How many objects are collected at once, and how many stores to one.
const MAX_GROUPS: usize = 4;
const MAX_PIECES: usize = 64;
/// How many instructions a load may move down.
const MAX_DISTANCE: usize = 256;
const WORD: u64 = 8;
const VECTOR: u64 = 16;
/// From this size on a run of loads and stores is a copy. A wide load that reads two recent stores has to wait for
/// them, so a shorter run is moved as a vector only if it was one copy before.
const MIN_COPY: u64 = 48;

/// A store, or a fill of constant length and content.
#[derive(Clone, Copy)]
struct Piece {
    write: Value,
    position: usize,
    /// From the first piece of its group.
    offset: i64,
    size: u64,
}

struct Group {
    origin: Place,
    /// All bytes from its first to its last.
    hull: Place,
    pieces: SmallVec<[Piece; 4]>,
}

enum Content {
    Number(u64),
    Fill(u8),
    /// The bytes of a value from this one on, perhaps in reverse.
    Slice(Byte, bool),
    /// What lies at the address of this load.
    Loaded(Value),
}

/// One write in place of several.
struct Plan {
    /// The last of them, and the one with the lowest address.
    position: usize,
    first: Value,
    size: u64,
    content: Content,
}

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let (mut aliases, mut changed) = (None, false);
    let (mut body, mut plans, mut merged) = (Vec::new(), Vec::new(), Vec::new());
    for block in function.block_ids() {
        if function.stored_body(block).iter().filter(|&&write| is_piece(function, write)).nth(1).is_none() {
            continue;
        }
        let aliases = aliases.get_or_insert_with(|| Aliases::new(function, unit));
        body.clear();
        body.extend(function.body(block));
        Planner { function, unit, aliases, body: &body, plans: &mut plans, merged: &mut merged }.scan();
        if !plans.is_empty() {
            apply(function, unit, block, &mut body, &mut plans);
            merged.drain(..).for_each(|write| function.remove(write));
            changed = true;
        }
    }
    changed
}

fn is_piece(function: &Function, write: Value) -> bool {
    let node = function.stored(write);
    let is_constant = |index| function.opcode(function.operand(write, index)) == Opcode::Const;
    match node.opcode {
        Opcode::Store => {
            let ty = function.ty(function.operand(write, 1));
            node.is_plain_access() && ty.is_scalar() && ty.bits().is_multiple_of(8) && ty.bits() <= 64
        }
        Opcode::Memset => {
            node.flags.is_empty() && is_constant(1) && is_constant(2) && !function.is_zero(function.operand(write, 2))
        }
        _ => false,
    }
}

struct Planner<'a> {
    function: &'a Function,
    unit: &'a Unit<'a>,
    aliases: &'a Aliases<'a>,
    body: &'a [Value],
    plans: &'a mut Vec<Plan>,
    merged: &'a mut Vec<Value>,
}

impl Planner<'_> {
    fn scan(&mut self) {
        let (function, mut groups) = (self.function, SmallVec::<[Group; MAX_GROUPS]>::new());
        for (position, &instruction) in self.body.iter().enumerate() {
            let opcode = function.opcode(instruction);
            if !opcode.may_read() && !opcode.may_write() {
                continue;
            }
            let place = is_piece(function, instruction).then(|| match opcode {
                Opcode::Store => Place::of_access(function, self.unit, instruction).untyped(),
                _ => Place::of_bulk(function, instruction, 0),
            });
            let mut is_placed = false;
            for index in (0..groups.len()).rev() {
                if !is_placed && place.is_some_and(|place| groups[index].join(instruction, position, &place)) {
                    is_placed = true;
                } else if self.disturbs(instruction, &groups[index].hull) {
                    self.close(groups.remove(index));
                }
            }
            if let Some(place) = place.filter(|_| !is_placed) {
                if groups.len() == MAX_GROUPS {
                    self.close(groups.remove(0));
                }
                let piece = Piece { write: instruction, position, offset: 0, size: place.size };
                groups.push(Group { origin: place, hull: place, pieces: SmallVec::from_elem(piece, 1) });
            }
        }
        groups.into_iter().for_each(|group| self.close(group));
    }

    fn disturbs(&self, instruction: Value, place: &Place) -> bool {
        !goes_on(self.function, self.unit, instruction)
            || self.aliases.may_write(self.function, instruction, place)
            || self.aliases.may_read(self.function, instruction, place)
    }

    fn close(&mut self, mut group: Group) {
        group.pieces.sort_unstable_by_key(|piece| piece.offset);
        for mut run in group.pieces.chunk_by(|low, high| low.offset + low.size as i64 == high.offset) {
            while run.len() > 1 {
                let found =
                    self.fill(run).or_else(|| self.number(run)).or_else(|| self.slice(run)).or_else(|| self.copy(run));
                let (taken, rest) = run.split_at(found.as_ref().map_or(1, |&(count, _)| count));
                if let Some((_, content)) = found {
                    self.plans.push(Plan {
                        position: last_position(taken),
                        first: taken[0].write,
                        size: size(taken),
                        content,
                    });
                    self.merged.extend(taken.iter().map(|piece| piece.write));
                }
                run = rest;
            }
        }
    }

    fn stored(&self, piece: &Piece) -> Value {
        self.function.operand(piece.write, 1)
    }

    /// The bits of a constant piece, or those of the first word of a fill.
    fn bits(&self, piece: &Piece) -> Option<u64> {
        let bits = self.function.as_bits(self.stored(piece))?;
        let repeated = if self.function.opcode(piece.write) == Opcode::Memset { bits * (u64::MAX / 255) } else { bits };
        Some(repeated & hardie_ir::mask(8 * piece.size.min(WORD) as u32))
    }

    fn fill(&self, run: &[Piece]) -> Option<(usize, Content)> {
        let byte = self.bits(&run[0])? as u8;
        let repeats = |piece: &&Piece| {
            self.bits(piece)
                .is_some_and(|bits| bits.to_le_bytes().iter().take(piece.size as usize).all(|&own| own == byte))
        };
        let count = run.iter().take_while(repeats).count();
        (count > 1 && size(&run[..count]) > WORD).then_some((count, Content::Fill(byte)))
    }

    fn number(&self, run: &[Piece]) -> Option<(usize, Content)> {
        let constant = run.iter().take_while(|piece| self.bits(piece).is_some()).count();
        words(&run[..constant], WORD).find_map(|pieces| {
            let shifted = |piece: &Piece| self.bits(piece).unwrap_or(0) << (8 * (piece.offset - run[0].offset));
            let number = pieces.iter().map(shifted).fold(0, |all, own| all | own);
            // A wide number takes an instruction of its own.
            let is_short = i32::try_from(number as i64).is_ok() || size(pieces) < WORD;
            (is_short || pieces.len() > 2).then_some((pieces.len(), Content::Number(number)))
        })
    }

    fn slice(&self, run: &[Piece]) -> Option<(usize, Content)> {
        let is_part = |piece: &&Piece| {
            self.function.opcode(self.stored(piece)) == Opcode::Trunc
                && bytes::size_of(self.function, self.stored(piece)).is_some()
        };
        words(&run[..run.iter().take(WORD as usize).take_while(is_part).count()], WORD).find_map(|pieces| {
            let traced =
                |piece: &Piece| bytes::trace(self.function, self.stored(piece)).into_iter().take(piece.size as usize);
            let all: SmallVec<[Byte; 8]> = pieces.iter().flat_map(traced).collect();
            let (is_swapped, first) = bytes::direction(all.iter().map(|byte| byte.index.into()))?;
            let first = Byte { index: first as u8, ..all[0] };
            all.iter()
                .all(|byte| byte.source == first.source)
                .then_some((pieces.len(), Content::Slice(first, is_swapped)))
        })
    }

    fn copy(&self, run: &[Piece]) -> Option<(usize, Content)> {
        let (function, first) = (self.function, self.stored(&run[0]));
        let source = |load| Place::of_access(function, self.unit, load);
        let is_next = |piece: &&Piece| {
            let load = self.stored(piece);
            function.opcode(load) == Opcode::Load
                && function.stored(load).is_plain_access()
                && function.use_count(load) == 1
                && function.block_of(load) == function.block_of(piece.write)
                && source(first).distance_to(&source(load)) == Some(piece.offset - run[0].offset)
        };
        let run = &run[..run.iter().take_while(is_next).count()];
        let was_copy = run.iter().all(|piece| function.flags(self.stored(piece)).contains(Flags::BYTEWISE));
        let whole = (size(run) >= MIN_COPY).then_some(run);
        let mut choices = whole.into_iter().chain(words(run, if was_copy { VECTOR } else { WORD }));
        choices.find(|pieces| self.can_copy(pieces)).map(|pieces| (pieces.len(), Content::Loaded(first)))
    }

    /// Whether the source is apart from the destination, and still the same at the last store.
    fn can_copy(&self, pieces: &[Piece]) -> bool {
        let whole = |access| Place::of_access(self.function, self.unit, access).untyped().resized(size(pieces));
        let source = whole(self.stored(&pieces[0]));
        let mut loads = pieces.len();
        for &instruction in self.body[..=last_position(pieces)].iter().rev().take(MAX_DISTANCE) {
            loads -= usize::from(pieces.iter().any(|piece| self.stored(piece) == instruction));
            if loads == 0 {
                return true;
            }
            if self.function.opcode(instruction).may_write()
                && self.aliases.may_write(self.function, instruction, &source)
            {
                // A word is loaded whole before it is stored, so it may overlap where the loads came first.
                let is_own = pieces.iter().any(|piece| piece.write == instruction);
                if !is_own || loads < pieces.len() || size(pieces) > VECTOR {
                    return false;
                }
            }
        }
        false
    }
}

impl Group {
    fn join(&mut self, write: Value, position: usize, place: &Place) -> bool {
        let Some(offset) = self.origin.distance_to(place).filter(|offset| offset.unsigned_abs() < 1 << 20) else {
            return false;
        };
        let (start, end) = (offset, offset + place.size as i64);
        let overlaps = |piece: &Piece| piece.offset < end && start < piece.offset + piece.size as i64;
        if self.pieces.len() == MAX_PIECES
            || place.size.max(self.hull.size) >> 20 != 0
            || self.pieces.iter().any(overlaps)
        {
            return false;
        }
        let low = self.origin.distance_to(&self.hull).expect("the hull starts at a piece");
        let (low, high) = (low.min(start), (low + self.hull.size as i64).max(end));
        self.hull = self.origin.moved(low).resized((high - low) as u64);
        self.pieces.push(Piece { write, position, offset, size: place.size });
        true
    }
}

fn size(pieces: &[Piece]) -> u64 {
    pieces.iter().map(|piece| piece.size).sum()
}

fn last_position(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| piece.position).max().unwrap_or(0)
}

/// The beginnings of `run` with several pieces that fill a power of two up to `limit`, the longest first.
fn words(run: &[Piece], limit: u64) -> impl Iterator<Item = &[Piece]> {
    let beginnings = (2..=run.len().min(limit as usize)).rev().map(|count| &run[..count]);
    beginnings.filter(move |pieces| size(pieces).is_power_of_two() && size(pieces) <= limit)
}

fn apply(function: &mut Function, unit: &Unit, block: Block, body: &mut Vec<Value>, plans: &mut Vec<Plan>) {
    plans.sort_unstable_by_key(|plan| std::cmp::Reverse(plan.position));
    function.take_body(block, body);
    let builder = &mut Builder::new(function, block);
    for (position, &instruction) in body.iter().enumerate() {
        if let Some(plan) = plans.pop_if(|plan| plan.position == position) {
            builder.location = builder.location(instruction);
            write(builder, unit, &plan);
        }
        builder.append(block, instruction);
    }
}

fn write(builder: &mut Builder, unit: &Unit, plan: &Plan) {
    let (address, align) = (builder.operand(plan.first, 0), builder.stored(plan.first).align());
    let word = || if plan.size == VECTOR { Type::I64.vector(2) } else { Type::int(8 * plan.size as u32) };
    let bulk = |builder: &mut Builder, opcode, source, source_align| {
        let operands = [address, source, builder.constant(Type::I64, plan.size)];
        let flags =
            if unit.attributes.contains(Attributes::NO_BUILTINS_INSIDE) { Flags::INLINE } else { Flags::empty() };
        builder.push(Node::bulk(opcode, operands, align, source_align).with_flags(flags), Type::VOID);
    };
    let value = match plan.content {
        Content::Fill(byte) => {
            let byte = builder.constant(Type::I8, byte.into());
            return bulk(builder, Opcode::Memset, byte, Align::ONE);
        }
        Content::Number(number) => builder.constant(word(), number),
        Content::Slice(Byte { source, index }, is_swapped) => {
            let shifted =
                if index == 0 { source } else { builder.apply_int(Opcode::LShr, source, 8 * i64::from(index)) };
            let slice = builder.resize(shifted, word(), Opcode::ZExt);
            if is_swapped { builder.apply(Opcode::Bswap, &[slice]) } else { slice }
        }
        Content::Loaded(load) => {
            let (source, source_align) = (builder.operand(load, 0), builder.stored(load).align());
            if plan.size > VECTOR {
                return bulk(builder, Opcode::Memcpy, source, source_align);
            }
            builder.push(Node::load(source, source_align.into()).with_flags(Flags::BYTEWISE), word())
        }
    };
    builder.store(address, value, align);
}
