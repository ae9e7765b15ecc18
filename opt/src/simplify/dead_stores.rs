//! Removes the writes that are overwritten, or whose object dies, on every path before anything can read them.
//!
//! One backward sweep over the blocks. Nothing is dead along an edge that goes around a loop, so an address always names
//! the same bytes as where its death was seen.

use std::ops::Range;

use hardie_ir::{Block, Flags, IdVec, Node, Opcode, Type, Value};
use smallvec::SmallVec;

use super::Simplifier;
use crate::analysis::alias::{Object, Place};
use crate::analysis::touches::{Touch, root_of};

/// How many overwritten places are tracked within a block, and how many are passed on to its predecessors.
const MAX_PLACES: usize = 32;
const MAX_PLACES_AT_TOP: usize = 8;
/// A fill or copy is cut short by whole multiples of this, so that it stays aligned and takes fewer stores.
const TRIM_STEP: u64 = 16;

/// A set of the function's first slots.
type Slots = u128;

/// What is dead at a point of the backward scan.
#[derive(Default)]
struct Dead {
    places: SmallVec<[Place; MAX_PLACES_AT_TOP]>,
    slots: Slots,
}

impl Dead {
    fn add(&mut self, place: Place) {
        if self.places.len() == MAX_PLACES {
            self.places.remove(0);
        }
        self.places.push(place);
    }
}

struct Sweep {
    /// The slots that have a bit, sorted.
    slots: SmallVec<[Value; 16]>,
    escaped: Slots,
    /// What is dead at the top of each block, with its places in `places`.
    tops: IdVec<Block, (Slots, Range<u32>)>,
    places: Vec<Place>,
}

impl Sweep {
    fn bit(&self, root: Value) -> Slots {
        self.slots.binary_search(&root).map_or(0, |position| 1 << position)
    }

    fn top(&self, block: Block) -> (Slots, &[Place]) {
        let (slots, range) = &self.tops[block];
        (*slots, &self.places[range.start as usize..range.end as usize])
    }
}

impl Simplifier<'_> {
    pub(super) fn remove_dead_stores(&mut self) {
        if !self.writes.has_stores {
            return;
        }
        let mut slots: SmallVec<[Value; 16]> = self.slots().take(Slots::BITS as usize).collect();
        slots.sort_unstable();
        let escapes = |&(_, &slot): &(usize, &Value)| self.aliases.touches(self, slot).contains(Touch::ESCAPE);
        let escaped = slots.iter().enumerate().filter(escapes).fold(0, |set, (position, _)| set | 1 << position);
        let tops = IdVec::filled(self.block_count(), (0, 0..0));
        let mut sweep = Sweep { slots, escaped, tops, places: Vec::new() };
        for &block in self.dominators.reverse_postorder().iter().rev() {
            if self.is_terminated(block) {
                let mut dead = self.dead_on_exit(&sweep, block);
                self.revive(&sweep, &mut dead, self.terminator(block));
                for index in (0..self.stored_body(block).len()).rev() {
                    self.sweep_instruction(&sweep, &mut dead, self.stored_body(block)[index]);
                }
                let start = sweep.places.len() as u32;
                sweep.places.extend(&dead.places[dead.places.len().saturating_sub(MAX_PLACES_AT_TOP)..]);
                sweep.tops[block] = (dead.slots, start..sweep.places.len() as u32);
            }
        }
        self.remove_released();
    }

    fn dead_on_exit(&self, sweep: &Sweep, block: Block) -> Dead {
        let Some((first, others)) = self.successors(block).split_first() else {
            return Dead { slots: Slots::MAX, ..Dead::default() };
        };
        let (slots, places) = sweep.top(first.block);
        let mut dead = Dead { slots, places: SmallVec::from_slice(places) };
        for (slots, places) in others.iter().map(|edge| sweep.top(edge.block)) {
            dead.slots &= slots;
            dead.places.retain(|place| self.is_dead(sweep, slots, places, place));
        }
        dead
    }

    fn is_dead(&self, sweep: &Sweep, slots: Slots, places: &[Place], place: &Place) -> bool {
        matches!(place.object, Object::Value(root) if slots & sweep.bit(root) != 0)
            || places.iter().any(|dead| dead.position_of(place).is_some())
    }

    #[inline]
    fn sweep_instruction(&mut self, sweep: &Sweep, dead: &mut Dead, instruction: Value) {
        let node = *self.stored(instruction);
        let written = match node.opcode {
            Opcode::Store if node.is_plain_access() => Place::of_access(self, self.unit, instruction).untyped(),
            Opcode::Memcpy | Opcode::Memmove | Opcode::Memset if !node.flags.contains(Flags::VOLATILE) => {
                Place::of_bulk(self, instruction, 0)
            }
            Opcode::LifetimeStart => return,
            Opcode::LifetimeEnd => {
                let slot = self.operand(instruction, 0);
                match sweep.bit(slot) {
                    0 => dead.add(Place::new(self, slot, self.stored(slot).bits())),
                    bit => dead.slots |= bit,
                }
                return;
            }
            _ => return self.revive(sweep, dead, instruction),
        };
        if self.is_dead(sweep, dead.slots, &dead.places, &written) {
            return self.discard(instruction);
        }
        if node.opcode != Opcode::Store {
            self.trim(instruction, &written, dead);
        }
        dead.add(written);
        if node.opcode.may_read() {
            self.revive(sweep, dead, instruction);
        }
    }

    /// Shortens a fill or a copy whose end is dead.
    fn trim(&mut self, bulk: Value, written: &Place, dead: &Dead) {
        let mut node: Node = self.function.node(bulk);
        let Some(length) = self.as_bits(node.operands()[2]) else { return };
        let covered_from = |place: &Place| {
            let start = u64::try_from(written.distance_to(place)?).ok().filter(|&start| start < length)?;
            place.position_of(&written.moved(start as i64).resized(length - start)).map(|_| start)
        };
        let kept = dead.places.iter().filter_map(covered_from).min().map(|start| start.next_multiple_of(TRIM_STEP));
        if let Some(kept) = kept.filter(|&kept| kept < length) {
            self.function.hide_bytes(node.operands()[0], kept..length);
            node.operands_mut()[2] = self.function.constant(Type::I64, kept);
            self.update(bulk, node);
        }
    }

    /// Forgets whatever `instruction` may read, or may let others see by not returning.
    #[inline]
    fn revive(&self, sweep: &Sweep, dead: &mut Dead, instruction: Value) {
        let opcode = self.opcode(instruction);
        if !opcode.may_read() && !opcode.may_write() {
            return;
        }
        if dead.slots != 0 && !sweep.slots.is_empty() {
            dead.slots &= !self.slots_read(sweep, instruction);
        }
        if !dead.places.is_empty() {
            let is_call = matches!(opcode, Opcode::Call | Opcode::Invoke);
            let goes_on = !is_call || self.unit.call(self, instruction).always_returns();
            dead.places.retain(|place| {
                let is_in_slot = matches!(place.object, Object::Value(root) if self.opcode(root) == Opcode::Slot);
                (goes_on || (is_in_slot && self.aliases.is_private(self, place)))
                    && !self.aliases.may_read(self, instruction, place)
            });
        }
    }

    fn slots_read(&self, sweep: &Sweep, instruction: Value) -> Slots {
        let through = |address: Value| {
            let root = self.aliases.source_of(self, root_of(self, address));
            match self.opcode(root) {
                Opcode::Slot => sweep.bit(root),
                Opcode::Param | Opcode::Global => 0,
                _ if self.aliases.is_untraced(self, root) => Slots::MAX,
                _ => sweep.escaped,
            }
        };
        let node = self.stored(instruction);
        match node.opcode {
            Opcode::Load if node.is_plain_access() => through(self.operand(instruction, 0)),
            Opcode::Memcpy | Opcode::Memmove if !node.flags.contains(Flags::VOLATILE) => {
                through(self.operand(instruction, 1))
            }
            _ => {
                let pointers = self.operands(instruction).filter(|&operand| self.ty(operand) == Type::PTR);
                pointers.map(through).fold(sweep.escaped, |set, own| set | own)
            }
        }
    }
}
