//! Spills the variables that have lost claims: places their reloads and stores, and gives each stay in a register a value
//! of its own, with phis where they meet.
//!
//! A constant has no slot and no stores. It is made again where another variable would be reloaded.

use hardie_ir::Id;
use hardie_mir::{Address, Block, Function, Op, Reg};

use super::choose::{Choice, Event, FOLD_COST, Happening, PASS_COST};
use super::edits::{Edits, Moment};
use super::flow::{self, Problem, Region, SIZE_COST, Step};
use super::liveness::{Holder, Range};
use super::{Context, Passings};
use crate::graph::Graph;
use crate::groups::reset;
use crate::operands::{self, redirected, transfer};

/// An operand that could be memory is reloaded all the same if a reload is at least this likely later on.
const RELOAD_PROSPECT: f32 = 0.7;
/// Each definition of a variable is followed by a store unless later stores cost this much less.
const LATE_STORE_GAIN: f32 = 0.9;

/// An event, and what is done about it.
#[derive(Clone, Copy)]
struct Action {
    event: Event,
    /// For a tight instruction, its claim. One that has not lost changes nothing.
    claim: Option<u32>,
    loses: bool,
    /// The variable is reloaded before this use.
    reloads: bool,
    /// This use reads the slot.
    reads_slot: bool,
    /// The variable is stored before this loss, or after this definition.
    stores: bool,
}

impl Action {
    fn new(event: Event, claim: Option<u32>, loses: bool) -> Action {
        Action { event, claim, loses, reloads: false, reads_slot: false, stores: false }
    }

    fn defines(&self) -> bool {
        self.event.happening == Happening::Defined
    }

    fn is_use(&self) -> bool {
        self.claim.is_none() && !self.defines()
    }

    /// Whether a register must hold the variable before it, given whether one must after it.
    fn needs_register(&self, afterwards: bool) -> bool {
        match self {
            _ if self.reloads || self.defines() => false,
            _ => afterwards || self.stores || (self.is_use() && !self.reads_slot),
        }
    }
}

/// The variable in one of its blocks.
#[derive(Clone, Default)]
struct Stay {
    actions: std::ops::Range<usize>,
    is_resident_on_entry: bool,
    /// What is done before the jump, for the join that follows.
    reloads_at_end: bool,
    stores_at_end: bool,
    /// Whether a register must hold it on entry; before the reload or store at the end; and after those.
    needed_on_entry: bool,
    needed_at_end: bool,
    needed_on_exit: bool,
    /// How many of the earlier blocks make a new value.
    makers_before: u32,
    /// Its value on exit.
    last: Option<Reg>,
}

#[derive(Default)]
pub(super) struct Placer {
    region: Region,
    shares: Vec<f32>,
    actions: Vec<Action>,
    stays: Vec<Stay>,
    steps: Vec<Step>,
    pending: Vec<usize>,
    /// The joins that have been given a phi.
    phis: Vec<usize>,
    /// For each variable, whether its values have been replaced.
    replaced: Vec<bool>,
}

/// Where a variable is while it is not in a register.
#[derive(Clone, Copy)]
enum Home {
    Slot(Address),
    /// It is made by the recipe with this index.
    Recipe(u32),
}

impl Placer {
    pub fn place_all(
        &mut self,
        function: &mut Function,
        context: Context,
        choice: &mut Choice,
        edits: &mut Edits,
        passings: &mut Passings,
    ) {
        reset(&mut self.replaced, function.virtual_count as usize, false);
        self.region.reset(function);
        flow::find_shares(function, &mut self.shares);
        for index in 0..choice.losers.len() {
            let number = choice.losers[index];
            let (variable, register) = (choice.candidates[number].variable, choice.candidates[number].register);
            let recipe = edits.recipe(register);
            if !self.gather_actions(choice, number, recipe.is_some()) {
                continue;
            }
            self.replaced[variable] = true;
            self.gather_stays(function, context, context.variables.ranges(context.liveness, variable));
            self.place_reloads(function, context.graph);
            if recipe.is_none() {
                self.place_stores(function, context.graph);
            }
            self.find_needs(context.graph);
            self.return_registers(choice);
            let home = recipe.map_or_else(|| Home::Slot(edits.new_slot(register, self.hull(function))), Home::Recipe);
            Writer { function, edits, passings, home, like: register }.write(self, context.graph);
        }
        edits.drop_params(function, |param| self.replaced[context.variables.of(param)]);
    }

    /// Lists what happens to a candidate, and says whether it still loses anywhere.
    fn gather_actions(&mut self, choice: &mut Choice, number: usize, is_made: bool) -> bool {
        self.actions.clear();
        for index in choice.candidates[number].claims.clone() {
            let claim = &mut choice.claims[index];
            let spare = &mut choice.spare[claim.place as usize];
            if claim.loses && *spare > 0 {
                (claim.loses, *spare) = (false, *spare - 1);
            }
            let event =
                Event { inst: claim.inst, happening: claim.happening, register: Reg::NONE, holder: Holder::Inst };
            self.actions.push(Action::new(event, Some(claim.place), claim.loses));
        }
        if !self.actions.iter().any(|action| action.loses) {
            return false;
        }
        self.actions.extend(choice.events.get(number).iter().map(|&event| {
            let is_unfoldable = is_made && event.happening == Happening::Folded;
            Action::new(if is_unfoldable { Event { happening: Happening::Used, ..event } } else { event }, None, false)
        }));
        self.actions.sort_by_key(|action| (action.event.inst, action.event.happening));
        true
    }

    fn gather_stays(&mut self, function: &Function, context: Context, ranges: &[Range]) {
        let block_of = |inst: u32| context.liveness.blocks[inst as usize];
        self.region.clear();
        // A copy to a phi may lie in a block that no range reaches.
        let mut others = self.actions.iter().map(|action| block_of(action.event.inst)).peekable();
        for range in ranges {
            let (first, last) = (block_of(range.start / 2), block_of((range.end - 1) / 2));
            while let Some(block) = others.next_if(|&block| block < first) {
                self.region.add(context.graph, block, false);
            }
            for block in (first.0..=last.0).map(Block) {
                self.region.add(context.graph, block, range.start <= 2 * function.blocks[block].insts.start);
            }
        }
        others.for_each(|block| self.region.add(context.graph, block, false));
        self.stays.clear();
        let mut start = 0;
        for &(block, _) in &self.region.blocks {
            let end = function.blocks[block].insts.end;
            let count = self.actions[start..].iter().take_while(|action| action.event.inst < end).count();
            self.stays.push(Stay { actions: start..start + count, ..Stay::default() });
            start += count;
        }
    }

    /// The instructions from the first of the variable's blocks to the last.
    fn hull(&self, function: &Function) -> Range {
        let [first, last] = [0, self.stays.len() - 1].map(|at| function.blocks[self.region.blocks[at].0].insts);
        Range { start: first.start, end: last.end }
    }

    fn place_reloads(&mut self, function: &Function, graph: &Graph) {
        self.steps.clear();
        for (stay, &(block, _)) in self.stays.iter().zip(&self.region.blocks) {
            let own = &self.actions[stay.actions.clone()];
            let mut relevant = own.iter().filter(|action| action.claim.is_none() || action.loses);
            let outcome = relevant.clone().rfind(|action| action.event.happening != Happening::Passed);
            let is_crowded_at_once = relevant.next().is_some_and(|first| {
                first.event.happening == Happening::Crowded && first.event.inst == function.blocks[block].insts.start
            });
            let forced = is_crowded_at_once.then_some(false);
            self.steps.push(Step::new(reload_demand(own, None), outcome.map(|last| !last.loses), forced));
        }
        let problem = Problem { function, graph, region: &self.region, shares: &self.shares };
        problem
            .solve(&mut self.steps, |at, step| decide_reloads(&mut self.actions[self.stays[at].actions.clone()], step));
        for (at, step) in self.steps.iter().enumerate() {
            self.stays[at].is_resident_on_entry = step.on_entry;
            for source in self.region.sources(graph, at).filter(|&source| step.on_entry && !self.steps[source].on_exit)
            {
                self.stays[source].reloads_at_end = true;
            }
        }
    }

    fn place_stores(&mut self, function: &Function, graph: &Graph) {
        let (mut early_cost, mut sure_cost, mut home) = (0.0, 0.0, None);
        for (stay, &(block, _)) in self.stays.iter().zip(&self.region.blocks) {
            let cost = function.blocks[block].frequency + SIZE_COST;
            for action in &self.actions[stay.actions.clone()] {
                if action.defines() {
                    let ends_block = function.insts[action.event.inst as usize].op == Op::Invoke;
                    early_cost += if ends_block { f32::INFINITY } else { cost };
                    home = Some(graph.innermost[block]);
                } else if action.loses && home == Some(graph.innermost[block]) {
                    sure_cost = cost.max(sure_cost);
                }
            }
        }
        let least = LATE_STORE_GAIN * early_cost;
        if sure_cost >= least || self.place_late_stores(function, graph) >= least {
            self.actions.iter_mut().for_each(|action| action.stores = action.defines());
            self.stays.iter_mut().for_each(|stay| stay.stores_at_end = false);
        }
    }

    /// Stores the variable only on the way to where it leaves its register, and gives the cost.
    fn place_late_stores(&mut self, function: &Function, graph: &Graph) -> f32 {
        self.steps.clear();
        for (at, stay) in self.stays.iter().enumerate() {
            let mut relevant = self.actions[stay.actions.clone()].iter().filter(|each| each.defines() || each.loses);
            let outcome = relevant.clone().next_back().map(|last| last.loses);
            let is_evicted = !stay.is_resident_on_entry && self.region.sources(graph, at).len() > 1;
            let demand = if is_evicted { Some(1.0) } else { relevant.next().map(|first| f32::from(first.loses)) };
            self.steps.push(Step::new(demand, outcome, is_evicted.then_some(true)));
        }
        let problem = Problem { function, graph, region: &self.region, shares: &self.shares };
        let mut cost = 0.0;
        problem.solve(&mut self.steps, |at, step| {
            let mut is_current = step.on_entry;
            for action in self.actions[self.stays[at].actions.clone()].iter_mut() {
                action.stores = action.loses && !is_current;
                cost += if action.stores { problem.frequency(at) + SIZE_COST } else { 0.0 };
                is_current = action.loses || (is_current && !action.defines());
            }
            is_current
        });
        for (at, step) in self.steps.iter().enumerate() {
            for source in self.region.sources(graph, at).filter(|&source| step.on_entry && !self.steps[source].on_exit)
            {
                self.stays[source].stores_at_end = true;
                cost += problem.frequency(source) + SIZE_COST;
            }
        }
        cost
    }

    /// Finds where a register must really hold the variable.
    fn find_needs(&mut self, graph: &Graph) {
        self.pending.extend(0..self.stays.len());
        while let Some(at) = self.pending.pop() {
            let stay = &mut self.stays[at];
            stay.needed_at_end = stay.stores_at_end || (stay.needed_on_exit && !stay.reloads_at_end);
            let own = self.actions[stay.actions.clone()].iter();
            let is_needed = own.rev().fold(stay.needed_at_end, |afterwards, action| action.needs_register(afterwards));
            if is_needed && !std::mem::replace(&mut stay.needed_on_entry, true) {
                for source in self.region.sources(graph, at) {
                    if !std::mem::replace(&mut self.stays[source].needed_on_exit, true) {
                        self.pending.push(source);
                    }
                }
            }
        }
    }

    /// Offers to weaker variables the registers that this one has claimed but does not need.
    fn return_registers(&self, choice: &mut Choice) {
        for stay in &self.stays {
            let mut is_needed = stay.needed_at_end;
            for action in self.actions[stay.actions.clone()].iter().rev() {
                if let Some(place) = action.claim.filter(|_| !action.loses && !is_needed) {
                    choice.spare[place as usize] += 1;
                }
                is_needed = action.needs_register(is_needed);
            }
        }
    }
}

/// What `actions` cost if the variable is not in its register before them. `beyond` is that cost after them.
fn reload_demand(actions: &[Action], beyond: Option<f32>) -> Option<f32> {
    let mut cost = None;
    for action in actions.iter().filter(|action| action.claim.is_none() || action.loses) {
        let sum = cost.unwrap_or(0.0)
            + match action.event.happening {
                Happening::Used => 1.0,
                Happening::Folded => FOLD_COST,
                Happening::Passed => PASS_COST,
                _ => return cost.or(Some(0.0)),
            };
        if sum >= 1.0 {
            return Some(1.0);
        }
        cost = Some(sum);
    }
    cost.map_or(beyond, |cost| Some((cost + beyond.unwrap_or(0.0)).min(1.0)))
}

/// Decides how each use in a block is served, and says whether the variable is in its register afterwards.
fn decide_reloads(actions: &mut [Action], step: &Step) -> bool {
    let (mut is_resident, mut crowded) = (step.on_entry, None);
    for index in 0..actions.len() {
        let Action { event, loses, .. } = actions[index];
        if loses {
            (is_resident, crowded) = (false, Some(event.inst));
        } else if event.happening == Happening::Defined {
            is_resident = true;
        } else if actions[index].is_use() && !is_resident {
            let pays = || reload_demand(&actions[index + 1..], Some(step.prospect)) >= Some(RELOAD_PROSPECT);
            is_resident = match event.happening {
                Happening::Used => true,
                Happening::Folded => crowded != Some(event.inst) && pays(),
                _ => false,
            };
            (actions[index].reloads, actions[index].reads_slot) = (is_resident, !is_resident);
        }
    }
    is_resident
}

/// Turns the decisions for one variable into edits.
struct Writer<'a> {
    function: &'a mut Function,
    edits: &'a mut Edits,
    passings: &'a mut Passings,
    home: Home,
    /// A register of the variable's class.
    like: Reg,
}

impl Writer<'_> {
    fn write(mut self, placer: &mut Placer, graph: &Graph) {
        let mut makers = 0;
        for stay in &mut placer.stays {
            stay.makers_before = makers;
            let makes = placer.actions[stay.actions.clone()].iter().any(|action| action.reloads || action.defines());
            makers += u32::from(stay.needed_on_exit && (makes || stay.reloads_at_end));
        }
        for at in 0..placer.stays.len() {
            let mut value = placer.stays[at].needed_on_entry.then(|| self.value_on_entry(placer, graph, at, makers));
            let stay = &mut placer.stays[at];
            for action in &mut placer.actions[stay.actions.clone()] {
                value = self.write_action(action, value);
            }
            let jump = self.function.blocks[placer.region.blocks[at].0].insts.end - 1;
            if stay.stores_at_end {
                self.store(jump, Moment::JoinStore, value);
            }
            let reloads = stay.reloads_at_end && stay.needed_on_exit;
            stay.last = if reloads { Some(self.reload(jump, Moment::JoinReload)) } else { value };
        }
        for at in placer.phis.drain(..) {
            for source in placer.region.sources(graph, at) {
                let value = placer.stays[source].last.expect("a phi's operands are in registers");
                self.edits.arguments.push((placer.region.blocks[source].0.index(), value));
            }
        }
    }

    fn value_on_entry(&mut self, placer: &mut Placer, graph: &Graph, at: usize, makers: u32) -> Reg {
        let (stays, blocks) = (&placer.stays, &placer.region.blocks);
        let block = blocks[at].0;
        let changes_in_loop = graph.is_header(block) && {
            let around = &graph.loops[graph.innermost[block]];
            let after = blocks.partition_point(|&(other, _)| other <= around.last);
            !around.is_natural() || stays.get(after).map_or(makers, |stay| stay.makers_before) > stays[at].makers_before
        };
        let mut arriving =
            placer.region.sources(graph, at).filter(|&source| source < at).map(|source| stays[source].last);
        let first = arriving.next().flatten().expect("a value that is needed has been made");
        if !changes_in_loop && arriving.all(|other| other == Some(first)) {
            return first;
        }
        let param = self.edits.new_reg(self.function, self.like.class());
        self.edits.params.push((block.index(), param));
        placer.phis.push(at);
        param
    }

    /// Gives the variable's value after `action`, from that before it.
    fn write_action(&mut self, action: &mut Action, value: Option<Reg>) -> Option<Reg> {
        let Event { inst, register, holder, .. } = action.event;
        if action.defines() {
            let (made, place) = match holder {
                Holder::Argument(at) => {
                    (self.edits.new_alias(self.function, register.class(), at), (inst, Moment::JoinStore))
                }
                _ => (register, (inst + 1, Moment::DefinitionStore)),
            };
            if action.stores {
                self.store(place.0, place.1, Some(made));
            }
            return Some(made);
        }
        if action.stores {
            self.store(inst, Moment::LossStore, value);
        }
        let value = if action.reloads { Some(self.reload(inst, Moment::Reload)) } else { value };
        if action.is_use() {
            self.redirect_use(action.event, value.filter(|_| !action.reads_slot));
        }
        value
    }

    /// Makes a use read `value`, or else the variable's home.
    fn redirect_use(&mut self, event: Event, value: Option<Reg>) {
        let inst = &mut self.function.insts[event.inst as usize];
        match (event.holder, value, self.home) {
            (Holder::Inst, Some(value), _) => {
                operands::edit(inst, |own| *own = if *own == event.register { value } else { *own });
            }
            (Holder::Inst, None, Home::Slot(address)) => {
                operands::edit(inst, |own| *own = if *own == event.register { Reg::MEMORY } else { *own });
                inst.address = address;
            }
            (Holder::Argument(at), Some(value), _) => self.function.block_regs[at as usize] = value,
            (Holder::Binding(at) | Holder::LooseBinding(at), Some(value), _) => {
                self.function.bindings[at as usize].value = value;
            }
            (Holder::LooseBinding(at), None, _) => {
                let recipe = self.recipe();
                self.passings.bindings[at as usize] = super::Passing::Made(recipe);
            }
            _ => unreachable!("{event:?} needs a register"),
        }
    }

    fn recipe(&mut self) -> u32 {
        match self.home {
            Home::Recipe(index) => index,
            Home::Slot(address) => {
                self.passings.recipes.push(transfer(self.like, Reg::MEMORY, address, self.function.vectors));
                self.passings.recipes.len() as u32 - 1
            }
        }
    }

    fn reload(&mut self, before: u32, moment: Moment) -> Reg {
        let result = self.edits.new_reg(self.function, self.like.class());
        let inst = match self.home {
            Home::Slot(address) => transfer(result, Reg::MEMORY, address, self.function.vectors),
            Home::Recipe(index) => {
                self.edits.set_recipe(result, index);
                redirected(self.passings.recipes[index as usize], result)
            }
        };
        self.edits.insert(before, moment, inst);
        result
    }

    fn store(&mut self, before: u32, moment: Moment, value: Option<Reg>) {
        let (Home::Slot(address), Some(value)) = (self.home, value) else { unreachable!("nothing to store") };
        self.edits.insert(before, moment, transfer(Reg::MEMORY, value, address, self.function.vectors));
    }
}
