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
            let (mut state, first) = (self.on_entry(block, context), kept);
            for index in function.blocks[block].insts.range() {
                if let Some(inst) = step(function, index, &mut state, context) {
                    function.insts[kept] = inst;
                    kept += 1;
                }
            }
            function.blocks[block].insts = Span::new(first, kept);
            self.states.push(state);
        }
        function.insts.truncate(kept);
    }

    fn on_entry(&self, block: Block, context: Context) -> State {
        match context.graph.predecessors(block) {
            [first, others @ ..] if !context.graph.is_header(block) => {
                let mut state = self.states[first.0 as usize];
                others.iter().for_each(|other| state.meet(&self.states[other.0 as usize]));
                state
            }
            _ => State::UNKNOWN,
        }
    }
}

/// Notes an instruction, and gives what should stand in its place.
#[inline]
fn step(function: &Function, index: usize, state: &mut State, context: Context) -> Option<Inst> {
    let (inst, vectors, fresh) = (function.insts[index], function.vectors, index as u32 + 1);
    let [destination, source, ..] = inst.regs;
    let is_tracked = |register: Reg| register.is_physical() && context.registers.contains(register);
    match (operands::is_transfer(&inst, vectors), spill(&inst, context)) {
        (true, None) if is_tracked(destination) && is_tracked(source) => {
            return state.copy(destination, source, fresh).then_some(inst);
        }
        (true, Some(spill)) if is_tracked(destination) => {
            if let Some(holder) = state.holders(spill).iter().next() {
                return state.copy(destination, holder, fresh).then(|| operands::copy(destination, holder, vectors));
            }
            state.numbers[destination.position()] = 0;
            state.set_spill(destination, Some(spill));
        }
        (true, Some(spill)) if is_tracked(source) => {
            if state.spill_of(source) == Some(spill) {
                return None;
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
            state.overwrite(Effects::of(function, &inst).writes);
        }
    }
    Some(inst)
}
