//! Keeps long lives clear of fixed registers.
//!
//! regalloc2 merges the values that phis and tied operands connect, and one fixed operand pins all of them to its register.
//! If they cross a call or have a second pin it cuts them apart, and after two cuts leaves them in memory. So only a
//! value that can simply stay in the fixed register is pinned. Any other is copied at the last moment, and the clean-up
//! removes the copies that it can.

use hardie_mir::{Function, Op, Reg, RegSet};

use super::edits::{Edits, Moment};
use super::liveness::{Holder, Liveness, Mention};
use super::{Passing, Passings};
use crate::groups::{Partition, reset};
use crate::operands::{self, copy};

/// A life of at most this many points is unlikely to meet another that wants the same register.
const SHORT_LIFE: u32 = 12;

/// Values that regalloc2 may merge.
#[derive(Clone, Copy)]
struct Bundle {
    /// Whether it has a fixed operand. Nothing else is known of one that has none.
    is_wanted: bool,
    crosses_call: bool,
    points: u32,
    pin: Reg,
}

#[derive(Default)]
pub(super) struct Pins {
    partition: Partition,
    bundles: Vec<Bundle>,
    /// The registers that instructions other than calls insist on.
    contested: RegSet,
}

impl Pins {
    fn survey(&mut self, live: &Liveness, edits: &Edits) {
        let count = live.value_count();
        self.partition.reset(count);
        let in_rows = live.fixed_mentions().filter(|mention| mention.holder == Holder::Inst);
        self.contested = in_rows.map(|mention| mention.fixed).fold(RegSet::default(), RegSet::with);
        for (mention, receiver) in live.flows() {
            if (mention.dies || mention.holder != Holder::Inst)
                && !edits.is_assigned(receiver)
                && !edits.is_assigned(mention.register)
            {
                self.partition.join(receiver.virtual_index(), mention.register.virtual_index());
            }
        }
        reset(&mut self.bundles, count, Bundle { is_wanted: false, crosses_call: false, points: 0, pin: Reg::NONE });
        for mention in live.fixed_mentions() {
            self.bundles[self.partition.find(mention.register.virtual_index())].is_wanted = true;
        }
        for value in 0..count {
            let bundle = &mut self.bundles[self.partition.find(value)];
            if !bundle.is_wanted || bundle.crosses_call {
                continue;
            }
            bundle.crosses_call |= live.crosses_call(live.ranges(value));
            bundle.points += live.ranges(value).iter().map(|range| range.end - range.start).sum::<u32>();
        }
    }

    pub fn loosen(&mut self, function: &mut Function, live: &Liveness, edits: &mut Edits, passings: &mut Passings) {
        self.survey(live, edits);
        make_constants_late(live, edits, passings);
        for mention in live.fixed_mentions() {
            let op = function.insts[mention.inst as usize].op;
            let is_result = mention.access.writes() && matches!(op, Op::Entry | Op::Call);
            match mention.holder {
                Holder::LooseBinding(at)
                    if passings.of(at as usize) == Passing::Pinned
                        && (needs_room_for_target(function, mention) || !self.pin(mention, edits)) =>
                {
                    passings.bindings[at as usize] = Passing::Loose;
                }
                Holder::Binding(at) if is_result && !self.pin(mention, edits) => {
                    let received = edits.new_reg(function, mention.register.class());
                    function.bindings[at as usize].value = received;
                    edits.insert(mention.inst + 1, Moment::Result, copy(mention.register, received, function.vectors));
                }
                Holder::Inst if !self.pin(mention, edits) => separate(function, edits, mention),
                _ => {}
            }
        }
    }

    /// Pins the bundle of an operand to its fixed register, if that does no harm.
    fn pin(&mut self, mention: &Mention, edits: &Edits) -> bool {
        let bundle = &mut self.bundles[self.partition.find(mention.register.virtual_index())];
        let is_harmless = !bundle.crosses_call
            && !edits.is_assigned(mention.register)
            && (bundle.pin == Reg::NONE || bundle.pin == mention.fixed)
            && (bundle.points <= SHORT_LIFE || !self.contested.contains(mention.fixed));
        if is_harmless {
            bundle.pin = mention.fixed;
        }
        is_harmless
    }
}

/// Whether an argument belongs to a call whose target takes registers, of which too many pins could leave none.
fn needs_room_for_target(function: &Function, mention: &Mention) -> bool {
    let inst = &function.insts[mention.inst as usize];
    matches!(inst.op, Op::Call | Op::Invoke)
        && inst.regs[0] != Reg::NONE
        && function.sites[inst.immediate as usize].uses.range().len() as u32 + 2 > super::reserve::FEWEST_LEFT
}

/// Takes the constants among the arguments away from regalloc2.
pub(super) fn make_constants_late(live: &Liveness, edits: &Edits, passings: &mut Passings) {
    for mention in live.fixed_mentions() {
        if let Holder::LooseBinding(at) = mention.holder
            && let Some(recipe) = edits.recipe(mention.register)
        {
            passings.bindings[at as usize] = Passing::Made(recipe);
        }
    }
}

/// Gives a fixed operand in an instruction's row a register of its own.
fn separate(function: &mut Function, edits: &mut Edits, mention: &Mention) {
    let (own, vectors) = (edits.new_reg(function, mention.register.class()), function.vectors);
    let inst = &mut function.insts[mention.inst as usize];
    let is_it = |operand: &hardie_mir::Operand| {
        operands::fixed_register(operand) == mention.fixed && operand.defines_register() == mention.access.writes()
    };
    let position = inst.op.row().operands().iter().position(is_it).expect("the operand is in the row");
    let value = std::mem::replace(&mut inst.regs[position], own);
    match mention.access.writes() {
        true => edits.insert(mention.inst + 1, Moment::Result, copy(value, own, vectors)),
        false => edits.insert(mention.inst, Moment::Operand, copy(own, value, vectors)),
    }
}
