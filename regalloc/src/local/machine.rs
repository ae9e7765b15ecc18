//! Which value each register holds, and the moves that change that.
//!
//! A value that is still needed is in a *dirty* register, or else in its slot and perhaps in a clean register too.

use hardie_ir::Align;
use hardie_mir::{Address, Base, Class, Frame, Inst, Reg, RegSet, Slot, Vectors};

use super::uses::{NEVER, Uses};
use crate::groups::reset;
use crate::operands::{copy, spill_slot, transfer};

/// What a register holds at the end of a block.
#[derive(Clone, Copy)]
pub(super) struct Tenant {
    register: Reg,
    value: Reg,
    is_dirty: bool,
}

#[derive(Default)]
pub(super) struct Machine {
    pub uses: Uses,
    /// The new instructions.
    pub insts: Vec<Inst>,
    /// A value is needed if an instruction up to this one reads it.
    pub horizon: u32,
    /// The registers of the instruction at hand, which are the last to be taken from their values.
    pub inputs: RegSet,
    pub occupied: RegSet,
    dirty: RegSet,
    holders: Vec<Reg>,
    /// For each value, the register that last held it, and its slot.
    homes: Vec<(Reg, Slot)>,
    /// For each class, the slots that are free again.
    free_slots: [Vec<Slot>; 2],
    /// The size and alignment of each slot, those of the selected function first.
    slots: hardie_ir::IdVec<Slot, (u32, Align)>,
    registers: RegSet,
    vectors: Vectors,
}

fn at(slot: Slot) -> Address {
    Address::at(Base::Slot(slot), 0)
}

impl Machine {
    /// Takes the slots of `frame` until [`Self::finish`].
    pub fn start(&mut self, frame: &mut Frame, values: u32, registers: RegSet, vectors: Vectors) {
        std::mem::swap(&mut self.slots, &mut frame.slots);
        (self.registers, self.vectors) = (registers, vectors);
        self.insts.clear();
        reset(&mut self.holders, 32, Reg::NONE);
        reset(&mut self.homes, values as usize, (Reg::RAX, Slot::NONE));
        self.free_slots.iter_mut().for_each(Vec::clear);
    }

    pub fn finish(&mut self, frame: &mut Frame) {
        std::mem::swap(&mut self.slots, &mut frame.slots);
    }

    pub fn tenants(&self) -> impl Iterator<Item = Tenant> {
        self.occupied.iter().map(|register| Tenant {
            register,
            value: self.holders[register.position()],
            is_dirty: self.dirty.contains(register),
        })
    }

    /// Makes `tenants` all that the registers hold.
    pub fn restore(&mut self, tenants: &[Tenant]) {
        self.occupied = RegSet::default();
        tenants.iter().for_each(|tenant| self.occupy(tenant.register, tenant.value, tenant.is_dirty));
    }

    #[inline]
    pub fn is_needed(&self, value: Reg) -> bool {
        self.uses.next(value) <= self.horizon
    }

    #[inline]
    pub fn register_of(&self, value: Reg) -> Option<Reg> {
        let register = self.homes[value.virtual_index()].0;
        (self.occupied.contains(register) & (self.holders[register.position()] == value)).then_some(register)
    }

    /// For a value that is in no register.
    #[inline]
    pub fn address_of(&self, value: Reg) -> Address {
        at(self.homes[value.virtual_index()].1)
    }

    #[inline]
    pub fn occupy(&mut self, register: Reg, value: Reg, is_dirty: bool) {
        (self.holders[register.position()], self.homes[value.virtual_index()].0) = (value, register);
        self.occupied = self.occupied.with(register);
        self.dirty = self.dirty.without(register).union(RegSet::only(register, is_dirty));
    }

    #[inline]
    pub fn vacate(&mut self, register: Reg) {
        self.occupied = self.occupied.without(register);
    }

    /// Stores a new value that other trees read, and frees a register whose value is not needed.
    #[inline]
    pub fn settle(&mut self, register: Reg) {
        let value = self.holders[register.position()];
        if self.uses.escapes(value) {
            self.clean(register);
        }
        if !self.is_needed(value) {
            self.vacate(register);
        }
    }

    /// Frees the slot of a value that nothing reads any more. One that escapes may yet be read by a loop.
    #[inline]
    pub fn retire(&mut self, value: Reg) {
        let slot = &mut self.homes[value.virtual_index()].1;
        if *slot != Slot::NONE && self.uses.next(value) == NEVER && !self.uses.escapes(value) {
            self.free_slots[value.class() as usize].push(std::mem::replace(slot, Slot::NONE));
        }
    }

    pub fn new_slot(&mut self, class: Class) -> Slot {
        self.slots.add(spill_slot(class, self.vectors))
    }

    pub fn store(&mut self, slot: Slot, register: Reg) {
        self.insts.push(transfer(Reg::MEMORY, register, at(slot), self.vectors));
    }

    pub fn load(&mut self, register: Reg, slot: Slot) {
        self.insts.push(transfer(register, Reg::MEMORY, at(slot), self.vectors));
    }

    fn clean(&mut self, register: Reg) {
        if !self.dirty.contains(register) {
            return;
        }
        let (value, class) = (self.holders[register.position()], register.class());
        if self.homes[value.virtual_index()].1 == Slot::NONE {
            let used = if self.uses.escapes(value) { None } else { self.free_slots[class as usize].pop() };
            self.homes[value.virtual_index()].1 = used.unwrap_or_else(|| self.new_slot(class));
        }
        self.store(self.homes[value.virtual_index()].1, register);
        self.dirty = self.dirty.without(register);
    }

    fn evict(&mut self, register: Reg) {
        self.clean(register);
        self.vacate(register);
    }

    /// Frees `registers`, whose values the instruction at hand need not find any more.
    #[inline]
    pub fn give_up(&mut self, registers: RegSet) {
        for register in registers.intersection(self.occupied).iter() {
            if self.is_needed(self.holders[register.position()]) { self.evict(register) } else { self.vacate(register) }
        }
    }

    /// The registers that need no saving in the prologue.
    #[inline]
    pub fn volatile(&self, class: Class) -> RegSet {
        self.registers.intersection(RegSet::CALLER_SAVED).of_class(class)
    }

    /// A free register that is not `barred`, and `wish` if that is one.
    #[inline]
    pub fn take(&mut self, class: Class, barred: RegSet, wish: Reg) -> Reg {
        let free = self.volatile(class).minus(barred).minus(self.occupied);
        match free.iter().next() {
            Some(_) if wish.is_physical() && free.contains(wish) => wish,
            Some(first) => first,
            None => self.make_room(class, barred),
        }
    }

    /// Takes the register whose value is needed last.
    #[cold]
    fn make_room(&mut self, class: Class, barred: RegSet) -> Reg {
        let all = self.registers.of_class(class).minus(barred);
        let rank = |register: &Reg| {
            let next = self.occupied.contains(*register).then(|| self.uses.next(self.holders[register.position()]));
            (RegSet::CALLER_SAVED.contains(*register), !self.inputs.contains(*register), next.unwrap_or(NEVER))
        };
        let register = all.iter().max_by_key(rank).expect("an instruction leaves a register");
        if self.occupied.contains(register) {
            self.evict(register);
        }
        register
    }

    /// Copies or loads `value` into a free register, without noting that it is there.
    #[inline]
    pub fn fetch(&mut self, register: Reg, value: Reg) {
        match self.register_of(value) {
            Some(source) => self.insts.push(copy(register, source, self.vectors)),
            None => self.load(register, self.homes[value.virtual_index()].1),
        }
    }

    /// Has `value` in a register that is not `barred`. A new one is not `busy` either.
    #[inline]
    pub fn bring(&mut self, value: Reg, barred: RegSet, busy: RegSet) -> Reg {
        if let Some(own) = self.register_of(value).filter(|&own| !barred.contains(own)) {
            return own;
        }
        let wish = if self.is_needed(value) { self.uses.wish(value) } else { Reg::NONE };
        let register = self.take(value.class(), barred.union(busy), wish);
        let old = self.register_of(value);
        self.fetch(register, value);
        self.occupy(register, value, old.is_some_and(|old| self.dirty.contains(old)));
        old.into_iter().for_each(|old| self.vacate(old));
        register
    }

    /// Puts each value in the register before it, all at once, and empties the list.
    pub fn deliver(&mut self, orders: &mut Vec<(Reg, Reg)>) {
        orders.retain(|&(register, value)| self.register_of(value) != Some(register));
        while let Some(&(first, _)) = orders.first() {
            let sources =
                orders.iter().filter_map(|&(_, value)| self.register_of(value)).fold(RegSet::default(), RegSet::with);
            let Some(ready) = orders.iter().position(|&(register, _)| !sources.contains(register)) else {
                // A cycle is broken through memory, which takes no spare register.
                self.evict(first);
                continue;
            };
            let (register, value) = orders.swap_remove(ready);
            self.give_up(RegSet::only(register, true));
            self.fetch(register, value);
        }
    }
}
