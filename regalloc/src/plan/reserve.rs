//! Sets registers aside for the longest lives, out of regalloc2's reach.
//!
//! When a short life finds no register, regalloc2 evicts the value with the fewest uses for its length, and soon leaves all
//! of that in memory. In an interpreter, this is the program counter. So where registers are scarce, the long variables get
//! theirs here, first fit, and the gaps are filled with shorter ones. regalloc2 allocates the rest from the other registers,
//! and whatever it then has to spill is short.

use hardie_mir::{Class, Function, Op, Reg, RegSet};

use super::edits::{Edits, Moment};
use super::liveness::{Holder, Liveness, Mention, Range};
use super::variables::Variables;
use crate::groups::{Groups, reset};
use crate::operands::{Access, copy};

/// A life of this many points is long.
const LONG: u32 = 80;
/// The volatile registers with numbers below this always stay with regalloc2. Fixed operands need them.
const KEPT: u8 = 8;
/// How many of those there are at least.
pub(super) const FEWEST_LEFT: u32 = 5;
/// Gaps are filled where regalloc2 would have fewer registers than this to spare.
const SLACK: u32 = 1;
/// How many points may be looked at for each instruction.
const VISITS_PER_INST: usize = 256;

#[derive(Clone, Copy)]
struct Candidate {
    /// Any of its values, or `NONE` if there is no such variable.
    register: Reg,
    weight: f32,
    points: u32,
    crosses_call: bool,
    /// Whether an operand of it can be served only by regalloc2.
    is_bound: bool,
    assigned: Reg,
}

#[derive(Default)]
pub(super) struct Reserver {
    candidates: Vec<Candidate>,
    /// The points before their definitions at which variables need their registers.
    early: Groups<Range>,
    found: Vec<(usize, Range)>,
    order: Vec<usize>,
    /// The reserved registers in use at each point.
    busy: Vec<RegSet>,
    /// For each instruction and one more, how many before it need more registers than regalloc2 has left.
    crowded: Vec<u32>,
    /// For each class, and each of its tight instructions and one more: how often the calls before it run.
    calls_before: [Vec<f64>; 2],
    reserved: RegSet,
    /// Whether the variables that cross calls are all placed here.
    owns_calls: bool,
    budget: usize,
}

/// The registers that may be set aside, and those of them that survive all calls.
fn reservable(function: &Function, registers: RegSet) -> (RegSet, RegSet) {
    let is_high = |register: &Reg| register.number() >= KEPT || RegSet::CALLEE_SAVED.contains(*register);
    let (mut free, mut lost) =
        (registers.iter().filter(is_high).fold(RegSet::default(), RegSet::with), RegSet::default());
    for binding in function.bindings.iter().filter(|binding| binding.physical.is_physical()) {
        free = free.without(binding.physical);
    }
    function.sites.iter().for_each(|site| lost = lost.union(site.clobbers));
    (free, free.minus(lost))
}

pub(super) fn may_have_long_lives(function: &Function) -> bool {
    2 * function.insts.len() >= LONG as usize
}

impl Reserver {
    /// Gives the registers that it has taken.
    pub fn reserve(
        &mut self,
        function: &Function,
        live: &Liveness,
        variables: &Variables,
        registers: RegSet,
    ) -> RegSet {
        self.survey(function, live, variables);
        reset(&mut self.busy, 2 * function.insts.len(), RegSet::default());
        (self.reserved, self.budget) = (RegSet::default(), VISITS_PER_INST * function.insts.len());
        let (free, surviving) = reservable(function, registers);
        let order = std::mem::take(&mut self.order);
        let is_long = |own: Candidate| own.points >= LONG;
        self.owns_calls =
            order.iter().any(|&each| self.candidates[each].crosses_call && is_long(self.candidates[each]));
        for &variable in &order {
            if self.owns_calls && self.candidates[variable].crosses_call {
                self.fit(live, variables, variable, surviving, true);
            }
        }
        for &variable in &order {
            if !self.candidates[variable].crosses_call && is_long(self.candidates[variable]) {
                self.fit(live, variables, variable, free, true);
            }
        }
        for class in [Class::Int, Class::Vector] {
            self.find_crowded(live, class, registers.minus(self.reserved).of_class(class).len() - SLACK);
            for &variable in &order {
                let own = self.candidates[variable];
                let is_open = !own.crosses_call && !is_long(own) && own.register.class() == class;
                if is_open && self.is_crowded(variables.ranges(live, variable)) {
                    self.fit(live, variables, variable, self.reserved, false);
                }
            }
        }
        self.order = order;
        self.reserved
    }

    /// For each value, whether it crosses a call but has found no register that survives it; `None` if no long
    /// one has. regalloc2 does well enough with short ones.
    pub fn homeless(&self, live: &Liveness, variables: &Variables) -> Option<Vec<bool>> {
        let is_homeless = |own: &Candidate| own.crosses_call && own.assigned == Reg::NONE && !own.is_bound;
        let of_value = |value| is_homeless(&self.candidates[variables.of(Reg::virtual_at(Class::Int, value as u32))]);
        (self.owns_calls && self.candidates.iter().any(|own| is_homeless(own) && own.points >= LONG))
            .then(|| (0..live.value_count()).map(of_value).collect())
    }

    fn survey(&mut self, function: &Function, live: &Liveness, variables: &Variables) {
        let blank = Candidate {
            register: Reg::NONE,
            weight: 0.0,
            points: 0,
            crosses_call: false,
            is_bound: false,
            assigned: Reg::NONE,
        };
        reset(&mut self.candidates, function.virtual_count as usize, blank);
        let frequency = |inst: u32| function.blocks[live.blocks[inst as usize]].frequency;
        self.found.clear();
        self.order.clear();
        for (index, mention) in live.mentions.iter().enumerate() {
            let variable = variables.of(mention.register);
            let own = &mut self.candidates[variable];
            if std::mem::replace(&mut own.register, mention.register) == Reg::NONE {
                let ranges = variables.ranges(live, variable);
                own.points = ranges.iter().map(|range| range.end - range.start).sum();
                own.crosses_call = live.crosses_call(ranges);
                self.order.push(variable);
            }
            own.weight += frequency(mention.inst);
            let is_copied =
                mention.access.writes() && matches!(function.insts[mention.inst as usize].op, Op::Entry | Op::Call);
            own.is_bound |= matches!(mention.holder, Holder::Binding(_)) && !is_copied;
            own.is_bound |= mention.access == Access::EarlyWrite;
            if mention.access == Access::Tied {
                let result = variables.of(live.mentions[index - 1].register);
                let before = Range { start: 2 * mention.inst, end: 2 * mention.inst + 1 };
                self.found.extend((result != variable).then_some((result, before)));
            }
        }
        self.early.fill(self.candidates.len(), self.found.iter().copied());
        self.order.retain(|&variable| !self.candidates[variable].is_bound);
        self.cap_weights(function, live, variables);
        let urgency = |variable: usize| self.candidates[variable].weight * self.candidates[variable].points as f32;
        // Those are not negative, so their bits order them.
        self.order.sort_unstable_by_key(|&variable| (!urgency(variable).to_bits(), variable));
    }

    /// A variable that is left out is only saved around its calls, so it cannot gain more than that costs.
    fn cap_weights(&mut self, function: &Function, live: &Liveness, variables: &Variables) {
        for (calls_before, tights) in self.calls_before.iter_mut().zip(&live.tight) {
            let mut total = 0.0;
            reset(calls_before, 1, total);
            calls_before.extend(tights.iter().map(|tight| {
                if tight.clobbers {
                    total += f64::from(function.blocks[live.blocks[tight.inst as usize]].frequency);
                }
                total
            }));
        }
        for &variable in &self.order {
            let own = &mut self.candidates[variable];
            if own.crosses_call {
                let class = own.register.class();
                let crossed = variables.ranges(live, variable).iter().map(|&range| {
                    let within = live.tight_within(class, Range { end: range.end - 1, ..range });
                    self.calls_before[class as usize][within.end] - self.calls_before[class as usize][within.start]
                });
                own.weight = own.weight.min(2.0 * crossed.sum::<f64>() as f32);
            }
        }
    }

    fn find_crowded(&mut self, live: &Liveness, class: Class, room: u32) {
        let mut count = 0;
        self.crowded.clear();
        self.crowded.push(0);
        self.crowded.extend(live.pressure.iter().map(|pressure| {
            count += u32::from(pressure[class as usize] > room);
            count
        }));
    }

    fn is_crowded(&self, ranges: &[Range]) -> bool {
        ranges.iter().any(|range| self.crowded[range.end.div_ceil(2) as usize] > self.crowded[range.start as usize / 2])
    }

    /// Gives `variable` one of `choices`: a reserved one if that fits, or else perhaps a new one.
    fn fit(&mut self, live: &Liveness, variables: &Variables, variable: usize, choices: RegSet, may_reserve: bool) {
        let own = &mut self.candidates[variable];
        let Some(rest) = self.budget.checked_sub(own.points as usize) else { return };
        self.budget = rest;
        let ranges = variables.ranges(live, variable).iter().chain(self.early.get(variable));
        let points = ranges.map(|range| range.start as usize..range.end as usize);
        let taken =
            points.clone().flat_map(|points| &self.busy[points]).copied().fold(RegSet::default(), RegSet::union);
        let open = choices.of_class(own.register.class()).minus(taken);
        let fresh = || open.minus(RegSet::CALLEE_SAVED).iter().chain(open.iter()).next().filter(|_| may_reserve);
        let Some(register) = open.intersection(self.reserved).iter().next().or_else(fresh) else { return };
        (own.assigned, self.reserved) = (register, self.reserved.with(register));
        points.for_each(|points| self.busy[points].iter_mut().for_each(|busy| *busy = busy.with(register)));
    }

    /// Makes the variables that have registers name them. Tied operands and phis that then disagree get copies.
    pub fn apply(&self, function: &mut Function, live: &Liveness, variables: &Variables, edits: &mut Edits) {
        let assigned = |register: Reg| self.candidates[variables.of(register)].assigned;
        let params = function.blocks.iter().flat_map(|data| &function.block_regs[data.params.range()]);
        for &register in live.mentions.iter().map(|mention| &mention.register).chain(params) {
            edits.assign(register, assigned(register));
        }
        edits.drop_params(function, |param| assigned(param) != Reg::NONE);
        for (mention, receiver) in live.flows() {
            if assigned(receiver) == assigned(mention.register) {
                continue;
            }
            let mut own = live.mentions_of(mention.inst).iter();
            // A phi may have joined a result with an input that is not the tied one. The copy would destroy that input.
            let is_input = |other: &Mention| !other.access.writes() && assigned(other.register) == assigned(receiver);
            if mention.holder == Holder::Inst && assigned(receiver) != Reg::NONE && own.any(is_input) {
                let detour = edits.new_reg(function, receiver.class());
                let inst = &mut function.insts[mention.inst as usize];
                *inst.regs.iter_mut().find(|own| **own == receiver).expect("it is the result") = detour;
                edits.insert(mention.inst + 1, Moment::Result, copy(receiver, detour, function.vectors));
                hand_over(function, edits, mention, detour);
            } else {
                hand_over(function, edits, mention, receiver);
            }
        }
    }
}

/// Copies an operand into the phi or the result that it flows to, where at least one of the two has a reserved register.
fn hand_over(function: &mut Function, edits: &mut Edits, mention: &Mention, receiver: Reg) {
    let (vectors, is_assigned) = (function.vectors, edits.is_assigned(receiver));
    let is_argument = matches!(mention.holder, Holder::Argument(_));
    let mut source = mention.register;
    // The copies of one edge happen at once, so all are read before any is written.
    if edits.is_assigned(source) && (is_argument || !is_assigned) {
        source = edits.new_reg(function, source.class());
        edits.insert(mention.inst, Moment::Reload, copy(source, mention.register, vectors));
    }
    if is_assigned {
        edits.insert(mention.inst, Moment::JoinStore, copy(receiver, source, vectors));
        source = receiver;
    }
    if let Holder::Argument(at) = mention.holder {
        function.block_regs[at as usize] = source;
    } else {
        let inst = &mut function.insts[mention.inst as usize];
        let tied = inst.op.row().operands().iter().position(|operand| operand.place == hardie_mir::Place::Tied);
        inst.regs[tied.expect("the operand is tied")] = source;
    }
}
