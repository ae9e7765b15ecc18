//! Decides which slots are split, where they are cut, and the type of each piece.

use std::ops::Range;

use hardie_ir::{Block, Context, Flags, Function, IdVec, Opcode, Type, Value};
use smallvec::SmallVec;

/// A slot with more cuts stays in memory.
const MAX_CUTS: usize = 256;
/// So does one in which a copy, or a load or store, would fall into more pieces than this.
const MAX_PIECES_PER_COPY: usize = 32;
const MAX_PIECES_PER_ACCESS: usize = 8;
/// A piece that is only copied becomes words up to this size, and stays in memory above it.
const MAX_UNTYPED_BYTES: u32 = 32;
/// The largest value that a piece holds.
const MAX_VALUE_BYTES: u64 = 64;
/// How often cuts are passed along all copies. Two slots that still disagree stay in memory.
const MAX_ROUNDS: usize = 8;

/// An address at a constant offset in a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    slot: u32,
    pub offset: u32,
}

const NOWHERE: Pointer = Pointer { slot: u32::MAX, offset: 0 };

struct Slot {
    value: Value,
    size: u32,
    is_split: bool,
    /// Sorted, from 0 to its size.
    cuts: SmallVec<[u32; 4]>,
    first_piece: usize,
}

/// A load or store, or with the type `void` one side of a copy or fill.
struct Access {
    at: Pointer,
    size: u32,
    ty: Type,
}

/// The bytes of a slot between two cuts.
#[derive(Clone, Copy)]
pub struct Piece {
    pub slot: Value,
    pub start: u32,
    pub size: u32,
    /// The type of its loads and stores, or `void` if it has none.
    pub ty: Type,
}

impl Piece {
    pub fn stays_in_memory(&self) -> bool {
        self.ty == Type::VOID && self.size > MAX_UNTYPED_BYTES
    }
}

pub struct Partition {
    pointers: IdVec<Value, Pointer>,
    slots: Vec<Slot>,
    pub pieces: Vec<Piece>,
    accesses: Vec<Access>,
    /// The two ends and the length of each copy between slots.
    copies: Vec<(Pointer, Pointer, u32)>,
}

/// Whether every bit pattern of its bytes is a value of `ty` that a cast can turn into an integer.
fn is_convertible(ty: Type) -> bool {
    ty.bits().is_multiple_of(8) && !ty.is_aggregate() && (!ty.is_vector() || ty.element() != Type::PTR)
}

/// The type for a piece of `size` bytes that is accessed as both. More lanes keep more poison apart.
fn common_type(first: Type, second: Type, size: u32) -> Type {
    let rank = |ty: Type| (ty.lanes(), ty == Type::PTR, ty.is_int());
    match (first, second) {
        (Type::VOID, other) | (other, Type::VOID) => other,
        _ if first == second => first,
        _ if !is_convertible(first) || !is_convertible(second) => Type::int(8 * size),
        _ => std::cmp::max_by_key(second, first, |&ty| rank(ty)),
    }
}

impl Partition {
    /// `None` if no slot can be split.
    pub fn new(function: &Function, context: &Context, order: &[Block]) -> Option<Self> {
        let mut partition = Self {
            pointers: IdVec::filled(function.value_count(), NOWHERE),
            slots: Vec::new(),
            pieces: Vec::new(),
            accesses: Vec::with_capacity(function.value_count() / 4),
            copies: Vec::new(),
        };
        for value in function.slots() {
            let size = u32::try_from(function.stored(value).bits()).unwrap_or(0);
            partition.pointers[value] = Pointer { slot: partition.slots.len() as u32, offset: 0 };
            let cuts = SmallVec::from_slice(&[0, size]);
            partition.slots.push(Slot { value, size, is_split: size > 0, cuts, first_piece: 0 });
        }
        for &block in order {
            function.body(block).for_each(|instruction| partition.survey(function, context, instruction));
        }
        for block in function.blocks() {
            let edges = function.phis(block).chain([function.terminator(block)]);
            edges.flat_map(|instruction| function.operands(instruction)).for_each(|operand| partition.keep(operand));
        }
        if !partition.slots.iter().any(|slot| slot.is_split) {
            return None;
        }
        partition.spread_cuts();
        partition.cut();
        partition.slots.iter().any(|slot| slot.is_split).then_some(partition)
    }

    /// Where `address` points, if that is in a slot that is split.
    #[inline]
    pub fn pointer(&self, address: Value) -> Option<Pointer> {
        self.pointers.get(address.0 as usize).copied().filter(|&pointer| self.is_split(pointer))
    }

    #[inline]
    fn is_split(&self, pointer: Pointer) -> bool {
        self.slots.get(pointer.slot as usize).is_some_and(|slot| slot.is_split)
    }

    /// The pieces that `size` bytes from `at` fall into.
    #[inline]
    pub fn pieces_of(&self, at: Pointer, size: u32) -> Range<usize> {
        let slot = &self.slots[at.slot as usize];
        let position = |offset| slot.first_piece + slot.cuts.partition_point(|&cut| cut < offset);
        position(at.offset)..position(at.offset + size)
    }

    /// All pieces of the slot that `at` points into.
    pub fn pieces_around(&self, at: Pointer) -> Range<usize> {
        let slot = &self.slots[at.slot as usize];
        slot.first_piece..slot.first_piece + slot.cuts.len() - 1
    }

    pub fn split_slots(&self) -> impl Iterator<Item = Value> {
        self.slots.iter().filter(|slot| slot.is_split).map(|slot| slot.value)
    }

    /// Leaves in memory the slot, if any, that `address` points into.
    #[inline]
    fn keep(&mut self, address: Value) {
        self.keep_at(self.pointers[address]);
    }

    #[inline]
    fn keep_at(&mut self, at: Pointer) {
        if let Some(slot) = self.slots.get_mut(at.slot as usize) {
            slot.is_split = false;
        }
    }

    #[inline]
    fn survey(&mut self, function: &Function, context: &Context, instruction: Value) {
        let node = function.stored(instruction);
        let operand = |index| function.operand(instruction, index);
        match node.opcode {
            Opcode::Load | Opcode::Store if node.is_plain_access() => {
                let value = if node.opcode == Opcode::Load { instruction } else { operand(1) };
                self.keep(value);
                self.add_access(operand(0), context.store_size(function.ty(value)), function.ty(value));
            }
            Opcode::Offset => {
                let Some(base) = self.pointer(operand(0)) else { return };
                match i64::from(base.offset).checked_add(node.displacement()).and_then(|sum| u32::try_from(sum).ok()) {
                    Some(offset) => self.pointers[instruction] = Pointer { offset, ..base },
                    None => self.keep_at(base),
                }
            }
            Opcode::LifetimeStart | Opcode::LifetimeEnd => {}
            Opcode::Memcpy | Opcode::Memmove | Opcode::Memset
                if !node.flags.contains(Flags::VOLATILE)
                    && (node.opcode != Opcode::Memset || function.opcode(operand(1)) == Opcode::Const)
                    && let Some(size) = function.as_bits(operand(2)) =>
            {
                self.add_access(operand(0), size, Type::VOID);
                self.add_access(operand(1), size, Type::VOID);
                match (self.pointer(operand(0)), self.pointer(operand(1))) {
                    (Some(to), Some(from)) if to.slot == from.slot => self.keep_at(to),
                    (Some(to), Some(from)) => self.copies.push((to, from, size as u32)),
                    _ => {}
                }
            }
            _ => function.operands(instruction).for_each(|operand| self.keep(operand)),
        }
    }

    #[inline]
    fn add_access(&mut self, address: Value, size: u64, ty: Type) {
        let Some(at) = self.pointer(address) else { return };
        let slot = &mut self.slots[at.slot as usize];
        let has_bytes = ty == Type::VOID || (is_convertible(ty.element()) || ty.is_int()) && size <= MAX_VALUE_BYTES;
        let is_supported = has_bytes && (ty.is_scalar() || is_convertible(ty));
        if size.saturating_add(at.offset.into()) > slot.size.into() || !is_supported {
            slot.is_split = false;
            return;
        }
        if size != slot.size.into() {
            slot.add_cut(at.offset);
            slot.add_cut(at.offset + size as u32);
        }
        self.accesses.push(Access { at, size: size as u32, ty });
    }

    /// Makes both ends of each copy agree on their cuts.
    fn spread_cuts(&mut self) {
        let mut copies = std::mem::take(&mut self.copies);
        for round in 0..=MAX_ROUNDS {
            let mut changed = false;
            for &(to, from, size) in &copies {
                let differs = self.pass_cuts(from, to, size) | self.pass_cuts(to, from, size);
                changed |= differs;
                if differs && round == MAX_ROUNDS {
                    self.keep_at(to);
                    self.keep_at(from);
                }
            }
            if !changed {
                break;
            }
            copies.reverse();
        }
        self.copies = copies;
    }

    fn pass_cuts(&mut self, from: Pointer, to: Pointer, size: u32) -> bool {
        let [source, target] = self.slots.get_disjoint_mut([from.slot as usize, to.slot as usize]).expect("two slots");
        let before = target.cuts.len();
        if source.is_split && target.is_split {
            let inside =
                source.cuts.iter().filter_map(|cut| cut.checked_sub(from.offset)).take_while(|&cut| cut < size);
            inside.for_each(|cut| target.add_cut(to.offset + cut));
        }
        target.cuts.len() != before
    }

    /// Makes the pieces, and gives them types.
    fn cut(&mut self) {
        for slot in self.slots.iter_mut().filter(|slot| slot.is_split) {
            slot.first_piece = self.pieces.len();
            let piece =
                |cuts: &[u32]| Piece { slot: slot.value, start: cuts[0], size: cuts[1] - cuts[0], ty: Type::VOID };
            self.pieces.extend(slot.cuts.windows(2).map(piece));
        }
        let accesses = std::mem::take(&mut self.accesses);
        for access in &accesses {
            if self.is_split(access.at) && !self.type_pieces(access) {
                self.keep_at(access.at);
            }
        }
        self.share_types();
        if !self.pieces.iter().all(|piece| is_convertible(piece.ty)) {
            accesses.iter().for_each(|access| self.widen_to_bytes(access));
        }
        for slot in self.slots.iter_mut().filter(|slot| slot.is_split && slot.cuts.len() == 2) {
            slot.is_split = !self.pieces[slot.first_piece].stays_in_memory();
        }
    }

    /// Says whether the access can be served from its pieces.
    #[inline]
    fn type_pieces(&mut self, &Access { at, size, ty }: &Access) -> bool {
        let range = self.pieces_of(at, size);
        match &mut self.pieces[range] {
            pieces if ty == Type::VOID => pieces.len() <= MAX_PIECES_PER_COPY,
            [piece] => {
                piece.ty = common_type(piece.ty, ty, size);
                true
            }
            pieces if ty.is_vector() => {
                pieces.iter_mut().for_each(|piece| piece.ty = common_type(piece.ty, ty.element(), piece.size));
                pieces.iter().all(|piece| 8 * piece.size == ty.element().bits())
            }
            pieces => {
                for piece in pieces.iter_mut().filter(|piece| piece.ty == Type::VOID && piece.size > 8) {
                    piece.ty = Type::int(8 * piece.size);
                }
                pieces.len() <= MAX_PIECES_PER_ACCESS
            }
        }
    }

    /// An `i1` piece cannot hold all of its byte, which an access of another type needs.
    fn widen_to_bytes(&mut self, access: &Access) {
        if self.is_split(access.at) {
            let range = self.pieces_of(access.at, access.size);
            for piece in
                self.pieces[range].iter_mut().filter(|piece| piece.ty != access.ty && !is_convertible(piece.ty))
            {
                piece.ty = Type::int(8 * piece.size);
            }
        }
    }

    /// Gives a piece that is only copied the type of one that it is copied to or from, so that both ends have one shape.
    fn share_types(&mut self) {
        if self.copies.is_empty() {
            return;
        }
        let mut leaders: Vec<usize> = (0..self.pieces.len()).collect();
        let find = |leaders: &mut [usize], mut piece: usize| {
            while leaders[piece] != piece {
                leaders[piece] = leaders[leaders[piece]];
                piece = leaders[piece];
            }
            piece
        };
        for &(to, from, size) in self.copies.iter().filter(|copy| self.is_split(copy.0) && self.is_split(copy.1)) {
            for (first, second) in self.pieces_of(to, size).zip(self.pieces_of(from, size)) {
                let (first, second) = (find(&mut leaders, first), find(&mut leaders, second));
                if self.pieces[first].ty == Type::VOID { leaders[first] = second } else { leaders[second] = first }
            }
        }
        for piece in 0..self.pieces.len() {
            if self.pieces[piece].ty == Type::VOID {
                self.pieces[piece].ty = self.pieces[find(&mut leaders, piece)].ty;
            }
        }
    }
}

impl Slot {
    fn add_cut(&mut self, offset: u32) {
        match self.cuts.binary_search(&offset) {
            Ok(_) => {}
            Err(_) if self.cuts.len() == MAX_CUTS => self.is_split = false,
            Err(position) => self.cuts.insert(position, offset),
        }
    }
}
