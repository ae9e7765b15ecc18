//! Tracks which registers hold the same value as one another or as a spill slot, to drop the moves that change nothing and
//! to turn reloads into copies.
//!
//! A block starts from what all its predecessors agree on, or from nothing if one of them comes later, so one walk in block
//! order suffices.

use hardie_mir::{Base, Block, Function, Inst, Reg, RegSet, Role, Slot, Span};

use super::Context;
use crate::operands::{self, Effects};

/// A spill slot, and a distance into it.
type Spill = (Slot, i32);
const NO_SPILL: Spill = (Slot::NONE, 0);

/// What is known of each physical register.
#[derive(Clone, Copy)]
struct State {
    /// Registers with the same number are equal, unless it is 0.
    numbers: [u32; 32],
    spills: [Spill; 32],
    /// Those that have a spill.
    mirroring: RegSet,
}

impl State {
    const UNKNOWN: State = State { numbers: [0; 32], spills: [NO_SPILL; 32], mirroring: RegSet::of(&[]) };

    fn meet(&mut self, other: &State) {
        self.numbers.iter_mut().zip(other.numbers).for_each(|(own, theirs)| *own *= u32::from(*own == theirs));
        let common = self.mirroring.intersection(other.mirroring).iter();
        let agreed = common.filter(|each| self.spills[each.position()] == other.spills[each.position()]);
        self.mirroring = agreed.fold(RegSet::default(), RegSet::with);
    }

    fn holders(&self, spill: Spill) -> RegSet {
        self.mirroring.iter().filter(|each| self.spills[each.position()] == spill).fold(RegSet::default(), RegSet::with)
    }

    fn spill_of(&self, register: Reg) -> Option<Spill> {
        self.mirroring.contains(register).then(|| self.spills[register.position()])
    }

    fn set_spill(&mut self, register: Reg, spill: Option<Spill>) {
        self.spills[register.position()] = spill.unwrap_or(NO_SPILL);
        self.mirroring = if spill.is_some() { self.mirroring.with(register) } else { self.mirroring.without(register) };
    }

    fn overwrite(&mut self, registers: RegSet) {
        registers.iter().for_each(|register| self.numbers[register.position()] = 0);
        self.mirroring = self.mirroring.minus(registers);
    }

    /// Notes a copy, and says whether it changes anything. `fresh` is a number that nothing has.
    fn copy(&mut self, destination: Reg, source: Reg, fresh: u32) -> bool {
        if self.numbers[source.position()] == 0 {
            self.numbers[source.position()] = fresh;
        }
        let (number, spill) = (self.numbers[source.position()], self.spill_of(source));
        if self.numbers[destination.position()] == number || (spill.is_some() && spill == self.spill_of(destination)) {
            return false;
        }
        self.numbers[destination.position()] = number;
        self.set_spill(destination, spill);
        true
    }
}

#[derive(Default)]
pub(super) struct Mirrors {
    /// At the end of each finished block.
    states: Vec<State>,
}

/// The spill slot that `inst` accesses.
#[inline]
fn spill(inst: &Inst, context: Context) -> Option<Spill> {
    match inst.address.base {
        Base::Slot(slot) if slot >= context.first_spill => Some((slot, inst.address.displacement)),
        _ => None,
    }
}

impl Mirrors {
    pub fn simplify(&mut self, function: &mut Function, context: Context) {
        self.states.clear();
        let mut kept = 0;
        for block in function.blocks.ids() {
            let (state, first) = (self.enter(block, context), kept);
            for index in function.blocks[block].insts.range() {
                if step(function, index, state, context) {
                    if kept != index {
                        function.insts[kept] = function.insts[index];
                    }
                    kept += 1;
                }
            }
            function.blocks[block].insts = Span::new(first, kept);
        }
        function.insts.truncate(kept);
    }

    /// Adds the state of `block`, as it is on entry.
    fn enter(&mut self, block: Block, context: Context) -> &mut State {
        let sources = if context.graph.is_header(block) { &[] } else { context.graph.predecessors(block) };
        match sources.first() {
            Some(first) => self.states.extend_from_within(first.0 as usize..=first.0 as usize),
            None => self.states.push(State::UNKNOWN),
        }
        let (state, earlier) = self.states.split_last_mut().expect("it was just added");
        sources.iter().skip(1).for_each(|other| state.meet(&earlier[other.0 as usize]));
        state
    }
}

/// Notes an instruction, perhaps improves it, and says whether it stays.
#[inline]
fn step(function: &mut Function, index: usize, state: &mut State, context: Context) -> bool {
    let (inst, vectors, fresh) = (&function.insts[index], function.vectors, index as u32 + 1);
    let [destination, source, ..] = inst.regs;
    let is_tracked = |register: Reg| register.is_physical() && context.registers.contains(register);
    match (operands::is_transfer(inst, vectors), spill(inst, context)) {
        (true, None) if is_tracked(destination) && is_tracked(source) => {
            return state.copy(destination, source, fresh);
        }
        (true, Some(spill)) if is_tracked(destination) => {
            if let Some(holder) = state.holders(spill).iter().next() {
                function.insts[index] = operands::copy(destination, holder, vectors);
                return state.copy(destination, holder, fresh);
            }
            state.numbers[destination.position()] = 0;
            state.set_spill(destination, Some(spill));
        }
        (true, Some(spill)) if is_tracked(source) => {
            if state.spill_of(source) == Some(spill) {
                return false;
            }
            state.mirroring = state.mirroring.minus(state.holders(spill));
            state.set_spill(source, Some(spill));
        }
        (_, spill) => {
            let mut operands = inst.op.row().operands().iter().zip(inst.regs);
            if let Some(spill) = spill.filter(|_| operands.any(|(own, at)| at == Reg::MEMORY && own.role != Role::Use))
            {
                state.mirroring = state.mirroring.minus(state.holders(spill));
            }
            state.overwrite(Effects::of(function, inst).writes);
        }
    }
    true
}
