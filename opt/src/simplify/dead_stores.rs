//! Removes the stores of a block that are overwritten, or whose object dies, before anything can read them.

use hardie_ir::{Flags, Opcode, Value};
use smallvec::SmallVec;

use super::Simplifier;
use crate::analysis::alias::{Object, Place};

/// How many overwritten places are tracked at once.
const MAX_PLACES: usize = 8;

/// What is dead at a point of the backward scan.
#[derive(Default)]
struct Dead {
    places: SmallVec<[Place; MAX_PLACES]>,
    /// The function returns, and nothing on the way reads a slot.
    all_slots: bool,
}

impl Dead {
    fn add(&mut self, place: Place) {
        if self.places.len() == MAX_PLACES {
            self.places.remove(0);
        }
        self.places.push(place);
    }
}

impl Simplifier<'_> {
    pub(super) fn remove_dead_stores(&mut self) {
        let mut dead =
            Dead { all_slots: self.opcode(self.terminator(self.block)) == Opcode::Return, ..Dead::default() };
        for index in (0..self.stored_body(self.block).len()).rev() {
            let instruction = self.stored_body(self.block)[index];
            let node = *self.stored(instruction);
            let written = match node.opcode {
                Opcode::Store if node.is_plain_access() => Place::of_access(self, self.unit, instruction).untyped(),
                Opcode::Memcpy | Opcode::Memmove | Opcode::Memset if !node.flags.contains(Flags::VOLATILE) => {
                    Place::of_bulk(self, instruction, 0)
                }
                Opcode::LifetimeStart => continue,
                Opcode::LifetimeEnd => {
                    let slot = self.operand(instruction, 0);
                    dead.add(Place::new(self, slot, self.stored(slot).bits()));
                    continue;
                }
                opcode if opcode.may_read() || opcode.may_write() => {
                    self.revive(&mut dead, instruction);
                    continue;
                }
                _ => continue,
            };
            if (dead.all_slots && self.is_in_slot(&written))
                || dead.places.iter().any(|place| place.position_of(&written).is_some())
            {
                self.discard(instruction);
                continue;
            }
            dead.add(written);
            if node.opcode.may_read() {
                self.revive(&mut dead, instruction);
            }
        }
    }

    fn is_in_slot(&self, place: &Place) -> bool {
        matches!(place.object, Object::Value(root) if self.opcode(root) == Opcode::Slot)
    }

    /// Forgets whatever `instruction` may read, or may let others see by not returning.
    fn revive(&self, dead: &mut Dead, instruction: Value) {
        if dead.places.is_empty() && !dead.all_slots {
            return;
        }
        let goes_on = self.opcode(instruction) != Opcode::Call || self.unit.call(self, instruction).always_returns();
        dead.all_slots = false;
        dead.places.retain(|place| {
            (goes_on || (self.is_in_slot(place) && self.aliases.is_private(self, place)))
                && !self.aliases.may_read(self, instruction, place)
        });
    }
}
