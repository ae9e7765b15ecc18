//! Tracks which registers hold the same value as a spill slot, to drop spills and reloads that change nothing.
//!
//! regalloc2 does this only within a block. Here a block starts from what all its predecessors agree on, or from nothing
//! if one of them comes later, so one walk in block order suffices.

use regalloc2::{Allocation, Block, Function, Inst, OperandKind, PReg, RegClass, SpillSlot};

use crate::input::Input;

/// For each general and then each vector register, the slot that it equals.
type State = [SpillSlot; 32];

#[derive(Default)]
pub(crate) struct Mirrors {
    /// At the end of each finished block, then at the current place.
    states: Vec<State>,
}

fn position(register: PReg) -> usize {
    register.hw_enc() + if register.class() == RegClass::Int { 0 } else { 16 }
}

impl Mirrors {
    pub fn clear(&mut self) {
        self.states.clear();
    }

    /// Starts the next block.
    pub fn enter(&mut self, input: &Input) {
        let nothing = [SpillSlot::invalid(); 32];
        let agree = |first: State, second: State| {
            std::array::from_fn(|at| if first[at] == second[at] { first[at] } else { SpillSlot::invalid() })
        };
        let sources = input.block_preds(Block::new(self.states.len())).iter();
        let state = sources.map(|source| *self.states.get(source.index()).unwrap_or(&nothing)).reduce(agree);
        self.states.push(state.unwrap_or(nothing));
    }

    fn current(&mut self) -> &mut State {
        self.states.last_mut().expect("a block has been entered")
    }

    /// A register that equals `place`, or `place` itself.
    fn nearest(&mut self, place: Allocation) -> Allocation {
        let found = place.as_stack().and_then(|slot| self.current().iter().position(|&held| held == slot));
        found.map_or(place, |at| Allocation::reg(PReg::new(at % 16, [RegClass::Int, RegClass::Float][at / 16])))
    }

    /// Notes a move, and gives the best source for it, or `None` if it changes nothing.
    pub fn copy(&mut self, from: Allocation, to: Allocation) -> Option<Allocation> {
        let state = self.current();
        let [old, new] = [to, from].map(|end| end.as_reg().map_or(end.as_stack(), |held| Some(state[position(held)])));
        let (old, new) = (old?, new?);
        if old == new && new.is_valid() {
            return None;
        }
        let source = self.nearest(from);
        self.overwrite(to);
        match (to.as_reg(), from.as_reg()) {
            (Some(register), _) => self.current()[position(register)] = new,
            (None, Some(register)) => self.current()[position(register)] = old,
            (None, None) => unreachable!("regalloc2 never moves between slots"),
        }
        Some(source)
    }

    /// Notes what an instruction writes.
    pub fn execute(&mut self, input: &Input, inst: Inst, allocations: &[Allocation]) {
        for (operand, &allocation) in input.inst_operands(inst).iter().zip(allocations) {
            if operand.kind() == OperandKind::Def {
                self.overwrite(allocation);
            }
        }
        for register in input.inst_clobbers(inst) {
            self.overwrite(Allocation::reg(register));
        }
    }

    fn overwrite(&mut self, place: Allocation) {
        let state = self.current();
        match place.as_reg() {
            Some(register) => state[position(register)] = SpillSlot::invalid(),
            None => state
                .iter_mut()
                .filter(|held| Some(**held) == place.as_stack())
                .for_each(|held| *held = SpillSlot::invalid()),
        }
    }
}
