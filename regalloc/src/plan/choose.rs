//! Chooses the variables that are out of their registers at each tight instruction.
//!
//! Each variable that is alive there makes a *claim*. Its strength is what spilling the variable in the surrounding loop
//! would cost, over how much tight code that would relieve. The weakest claims lose. Strength is the same throughout a loop,
//! so the same variables lose all over it; and it differs between loops, so a variable gives way where it is idle.

use hardie_ir::IdVec;
use hardie_mir::{Class, Function, Reg};

use super::Context;
use super::edits::Edits;
use super::liveness::{Holder, Liveness, Mention, Range};
use super::variables::Variables;
use crate::graph::{Graph, Loop};
use crate::groups::{Groups, reset};
use crate::operands::Access;

/// How many claims there may be for each instruction, beyond a number that any function may have.
const CLAIMS_PER_INST: usize = 64;
const FREE_CLAIMS: usize = 1 << 16;
/// How many loops around a use are charged for it.
const MOST_LEVELS: usize = 6;
/// What it costs, beside a reload, to read memory as an operand or as an argument, and to make a constant again.
pub(super) const FOLD_COST: f32 = 0.6;
pub(super) const PASS_COST: f32 = 0.3;
const REMAKE_COST: f32 = 0.6;
/// What it costs to leave a variable in memory each time that a loop is entered.
const ENTRY_COST: f32 = 0.3;
const NONE: u32 = u32::MAX;

/// What happens to a variable at an instruction, in the order in which it happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Happening {
    /// The instruction needs the register for something else.
    Crowded,
    Used,
    /// It is read by an operand that may be memory.
    Folded,
    /// It is read as an argument that may come from anywhere.
    Passed,
    /// The instruction overwrites the register.
    Clobbered,
    Defined,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    pub inst: u32,
    pub happening: Happening,
    pub register: Reg,
    /// A definition in an argument is the copy of that argument to a phi.
    pub holder: Holder,
}

#[derive(Clone, Copy)]
pub(super) struct Claim {
    /// Among the tight instructions of both classes.
    pub place: u32,
    pub inst: u32,
    pub happening: Happening,
    pub loses: bool,
    strength: f32,
}

/// A variable that is alive at a tight instruction.
#[derive(Clone)]
pub(super) struct Candidate {
    pub variable: usize,
    /// Any of its values.
    pub register: Reg,
    pub claims: std::ops::Range<usize>,
    strength: f32,
}

#[derive(Clone, Copy, Default)]
struct Account {
    cost: f32,
    relief: f32,
}

#[derive(Default)]
pub(super) struct Choice {
    pub candidates: Vec<Candidate>,
    pub claims: Vec<Claim>,
    /// The uses and definitions of each candidate.
    pub events: Groups<Event>,
    /// The candidates that lose somewhere, the strongest first.
    pub losers: Vec<usize>,
    /// For each tight instruction: how many registers have turned out to be free.
    pub spare: Vec<u32>,
    /// For each variable, its place in `candidates`.
    numbers: Vec<u32>,
    found: Vec<(usize, Event)>,
    /// For each tight instruction, its loop and its frequency.
    places: Vec<(Loop, f32)>,
    /// The claims to each, as their strengths above their indices.
    by_place: Groups<u64>,
    accounts: IdVec<Loop, Account>,
    charged: Vec<Loop>,
}

impl Choice {
    /// If some values are marked `homeless`, just those lose, and only at calls.
    pub fn choose(&mut self, function: &Function, context: Context, edits: &Edits, homeless: Option<&[bool]>) {
        let Context { graph, liveness: live, variables } = context;
        self.losers.clear();
        if !self.find_candidates(function, live, variables, homeless) {
            return;
        }
        self.find_events(live, variables);
        self.claims.clear();
        self.places.clear();
        let blocks = live.tight.iter().flatten().map(|tight| live.blocks[tight.inst as usize]);
        self.places.extend(blocks.map(|block| (graph.innermost[block], function.blocks[block].frequency)));
        self.accounts.reset(graph.loops.len(), Account::default());
        for number in 0..self.candidates.len() {
            let Candidate { variable, register, .. } = self.candidates[number];
            let ranges = variables.ranges(live, variable);
            self.add_claims(live, number, ranges, homeless.is_some());
            if homeless.is_none() {
                self.weigh(function, graph, live, number, ranges[0].start / 2, edits.recipe(register).is_some());
            }
        }
        reset(&mut self.spare, live.tight[0].len() + live.tight[1].len(), 0);
        match homeless {
            Some(_) => self.claims.iter_mut().for_each(|claim| claim.loses = true),
            None => self.decide(live),
        }
        let loses = |candidate: &Candidate| self.claims[candidate.claims.clone()].iter().any(|claim| claim.loses);
        self.losers.extend((0..self.candidates.len()).filter(|&number| loses(&self.candidates[number])));
        self.losers.sort_by(|&a, &b| self.candidates[b].strength.total_cmp(&self.candidates[a].strength));
    }

    fn find_candidates(
        &mut self,
        function: &Function,
        live: &Liveness,
        variables: &Variables,
        only: Option<&[bool]>,
    ) -> bool {
        const IDLE: u32 = NONE - 1;
        reset(&mut self.numbers, function.virtual_count as usize, NONE);
        self.candidates.clear();
        let mut claims = 0;
        for &Mention { register, .. } in &live.mentions {
            let variable = variables.of(register);
            if self.numbers[variable] != NONE || only.is_some_and(|only| !only[register.virtual_index()]) {
                continue;
            }
            let ranges = variables.ranges(live, variable).iter();
            let count: usize = ranges.map(|&range| live.tight_within(register.class(), range).len()).sum();
            self.numbers[variable] = if count == 0 { IDLE } else { self.candidates.len() as u32 };
            if count > 0 {
                self.candidates.push(Candidate { variable, register, claims: 0..0, strength: 0.0 });
                claims += count;
            }
        }
        claims <= FREE_CLAIMS + CLAIMS_PER_INST * function.insts.len()
    }

    fn find_events(&mut self, live: &Liveness, variables: &Variables) {
        self.found.clear();
        let mut params = live.flows().filter(|(mention, _)| mention.holder != Holder::Inst).map(|(_, param)| param);
        for &Mention { register, inst, access, holder, .. } in &live.mentions {
            let mut add = |register: Reg, happening| {
                let number = self.numbers[variables.of(register)] as usize;
                if number < self.candidates.len() {
                    self.found.push((number, Event { inst, happening, register, holder }));
                }
            };
            match (holder, access) {
                (Holder::Argument(_), _) => {
                    let param = params.next().expect("an argument has one");
                    if variables.of(param) != variables.of(register) {
                        add(register, Happening::Used);
                        add(param, Happening::Defined);
                    }
                }
                (_, Access::Write | Access::EarlyWrite) => add(register, Happening::Defined),
                (Holder::LooseBinding(_), _) => add(register, Happening::Passed),
                (_, Access::Foldable) => add(register, Happening::Folded),
                _ => add(register, Happening::Used),
            }
        }
        self.events.fill(self.candidates.len(), self.found.iter().copied());
    }

    fn add_claims(&mut self, live: &Liveness, number: usize, ranges: &[Range], at_all_calls: bool) {
        let class = self.candidates[number].register.class();
        let (first, offset) = (self.claims.len(), if class == Class::Int { 0 } else { live.tight[0].len() });
        let mut events = self.events.get(number);
        for &range in ranges {
            for at in live.tight_within(class, range) {
                let tight = live.tight[class as usize][at];
                let is_contested = if at_all_calls { tight.clobbers } else { tight.excess > 0 };
                if !is_contested {
                    continue;
                }
                let (can_yield, happening) = if tight.clobbers {
                    (range.end > 2 * tight.inst + 1, Happening::Clobbered)
                } else {
                    events = &events[events.iter().take_while(|event| event.inst < tight.inst).count()..];
                    let mut own = events.iter().take_while(|event| event.inst == tight.inst);
                    (own.all(|event| event.happening != Happening::Used), Happening::Crowded)
                };
                if can_yield {
                    let place = (offset + at) as u32;
                    self.claims.push(Claim { place, inst: tight.inst, happening, loses: false, strength: 0.0 });
                }
            }
        }
        self.candidates[number].claims = first..self.claims.len();
    }

    /// Gives its strength to each claim of a candidate, which comes to life at the instruction `birth`.
    fn weigh(&mut self, function: &Function, graph: &Graph, live: &Liveness, number: usize, birth: u32, is_made: bool) {
        let claims = &mut self.claims[self.candidates[number].claims.clone()];
        let Some(first_claim) = claims.first().map(|claim| claim.inst) else { return };
        let block = |inst: u32| live.blocks[inst as usize];
        let (mut previous, mut upcoming) = (None, &claims[..]);
        for event in self.events.get(number) {
            let passed = upcoming.iter().take_while(|claim| claim.inst < event.inst).count();
            upcoming = &upcoming[passed..];
            // One reload serves all uses up to the next tight instruction.
            let is_served = previous.replace(block(event.inst)) == Some(block(event.inst)) && passed == 0;
            let mut cost = match event.happening {
                Happening::Defined => f32::from(!is_made),
                _ if is_served => continue,
                Happening::Passed => PASS_COST,
                _ if is_made => REMAKE_COST,
                Happening::Folded => FOLD_COST,
                _ => 1.0,
            };
            let mut frequency = function.blocks[block(event.inst)].frequency;
            for around in graph.ancestors(graph.innermost[block(event.inst)]).take(MOST_LEVELS) {
                let data = &graph.loops[around];
                let is_carried = around != Loop::ROOT && birth <= function.blocks[data.header].insts.start;
                if event.inst <= first_claim && !is_carried && event.happening != Happening::Defined {
                    cost = 0.0;
                }
                self.accounts[around].cost += cost * frequency;
                self.charged.push(around);
                frequency = frequency.min(data.entries);
            }
        }
        for claim in claims.iter() {
            let (around, frequency) = self.places[claim.place as usize];
            self.accounts[around].relief += frequency;
        }
        let (mut weakest, mut current, mut strength) = (f32::MAX, Loop::NONE, 0.0);
        for claim in claims.iter_mut() {
            let (around, _) = self.places[claim.place as usize];
            if std::mem::replace(&mut current, around) != around {
                let Account { cost, relief } = self.accounts[around];
                let entries = if around == Loop::ROOT || is_made { 0.0 } else { graph.loops[around].entries };
                strength = (cost + ENTRY_COST * entries) / relief.max(f32::MIN_POSITIVE);
                weakest = weakest.min(strength);
                self.charged.push(around);
            }
            claim.strength = strength;
        }
        self.charged.drain(..).for_each(|around| self.accounts[around] = Account::default());
        self.candidates[number].strength = weakest;
    }

    fn decide(&mut self, live: &Liveness) {
        // Strengths are not negative, so their bits order them.
        let ranked = |(index, claim): (usize, &Claim)| {
            (claim.place as usize, u64::from(claim.strength.to_bits()) << 32 | index as u64)
        };
        self.by_place.fill(self.spare.len(), self.claims.iter().enumerate().map(ranked));
        for (place, tight) in live.tight.iter().flatten().enumerate() {
            let rivals = self.by_place.get_mut(place);
            let count = rivals.len().min(tight.excess as usize);
            if (1..rivals.len()).contains(&count) {
                rivals.select_nth_unstable(count);
            }
            rivals[..count].iter().for_each(|&rank| self.claims[rank as u32 as usize].loses = true);
        }
    }
}
