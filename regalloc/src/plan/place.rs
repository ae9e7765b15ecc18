//! Spills the variables that have lost claims: places their reloads and stores, and gives each stay in a register a value
//! of its own, with phis where they meet.
//!
//! A constant has no slot and no stores. It is made again where another variable would be reloaded.

use hardie_ir::Id;
use hardie_mir::{Address, Block, Function, Op, Reg, Span};

use super::choose::{Choice, Claim, Event, FOLD_COST, Happening, PASS_COST};
use super::edits::{Edits, Moment};
use super::flow::{LOST, Node, Region, SIZE_COST, Step};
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

    fn of_claim(claim: &Claim) -> Action {
        let event = Event { inst: claim.inst, happening: claim.happening, register: Reg::NONE, holder: Holder::Inst };
        Action::new(event, Some(claim.place), claim.loses)
    }

    fn defines(&self) -> bool {
        self.event.happening == Happening::Defined
    }

    fn is_relevant(&self) -> bool {
        self.claim.is_none() || self.loses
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

/// The variable in the block of a node.
#[derive(Clone, Copy, Default)]
struct Stay {
    actions: Span,
    is_resident_on_entry: bool,
    /// Whether a register must hold it.
    needed_on_entry: bool,
    needed_on_exit: bool,
    /// How many of the earlier nodes make a new value, in their blocks or on the edges into them.
    makers_before: u32,
    /// Its value on exit.
    last: Option<Reg>,
}

/// What is done before a jump, for the join that follows.
#[derive(Clone, Copy, Default)]
struct Crossing {
    reloads: bool,
    stores: bool,
    /// The result of the reload.
    reloaded: Option<Reg>,
}

#[derive(Default)]
pub(super) struct Placer {
    region: Region,
    actions: Vec<Action>,
    /// One for each node of the region.
    stays: Vec<Stay>,
    /// One for each of its edges.
    crossings: Vec<Crossing>,
    /// The claims in the blocks that are no nodes, each after the last node before them.
    passed: Vec<(usize, Span)>,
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
        for index in 0..choice.losers.len() {
            let number = choice.losers[index];
            let (variable, register) = (choice.candidates[number].variable, choice.candidates[number].register);
            let recipe = edits.recipe(register);
            if !self.gather_actions(choice, number, recipe.is_some()) {
                continue;
            }
            self.replaced[variable] = true;
            let ranges = context.variables.ranges(context.liveness, variable);
            let hull = self.gather_stays(function, context, ranges);
            self.place_reloads(function);
            if recipe.is_none() {
                self.place_stores(function, context);
            }
            self.find_needs();
            self.return_registers(choice);
            let home = recipe.map_or_else(|| Home::Slot(edits.new_slot(register, hull)), Home::Recipe);
            Writer { function, edits, passings, home, like: register }.write(self, context.graph);
        }
        edits.drop_params(function, |param| self.replaced[context.variables.of(param)]);
    }

    /// Lists what happens to a candidate, and says whether it still loses anywhere.
    fn gather_actions(&mut self, choice: &mut Choice, number: usize, is_made: bool) -> bool {
        let claims = &mut choice.claims[choice.candidates[number].claims.clone()];
        let mut loses = false;
        for claim in claims.iter_mut() {
            let spare = &mut choice.spare[claim.place as usize];
            let is_spared = claim.loses & (*spare > 0);
            (claim.loses, *spare) = (claim.loses & !is_spared, *spare - u32::from(is_spared));
            loses |= claim.loses;
        }
        if !loses {
            return false;
        }
        let (events, moment) = (choice.events.get_mut(number), |event: &Event| (event.inst, event.happening));
        for event in events.iter_mut().filter(|event| is_made && event.happening == Happening::Folded) {
            event.happening = Happening::Used;
        }
        events.sort_by_key(moment);
        let mut claims = &claims[..];
        self.actions.clear();
        for event in events {
            let count = claims.iter().take_while(|claim| (claim.inst, claim.happening) < moment(event)).count();
            self.actions.extend(claims[..count].iter().map(Action::of_claim));
            self.actions.push(Action::new(*event, None, false));
            claims = &claims[count..];
        }
        self.actions.extend(claims.iter().map(Action::of_claim));
        true
    }

    /// Builds the region, and gives the instructions from the first of the variable's blocks to the last.
    fn gather_stays(&mut self, function: &Function, context: Context, ranges: &[Range]) -> Range {
        let block_of = |inst: u32| context.liveness.blocks[inst as usize];
        let action_block = |actions: &[Action], at: usize| actions.get(at).map(|action| block_of(action.event.inst));
        self.region.start();
        self.passed.clear();
        reset(&mut self.stays, LOST + 1, Stay::default());
        let (mut done, mut busy, mut next) = (0, action_block(&self.actions, 0), Block(0));
        let lowest = block_of(ranges[0].start / 2).min(busy.expect("it loses somewhere"));
        let mut ranges = ranges.iter().peekable();
        while busy.is_some() || ranges.peek().is_some() {
            let (first, last, is_entered) =
                match ranges.next_if(|range| busy.is_none_or(|busy| block_of(range.start / 2) <= busy)) {
                    Some(range) => {
                        let first = block_of(range.start / 2);
                        (first, block_of((range.end - 1) / 2), range.start <= 2 * function.blocks[first].insts.start)
                    }
                    // A copy to a phi may lie in a block that no range reaches.
                    None => busy.map(|block| (block, block, false)).expect("something is left"),
                };
            for block in (first.max(next).0..last.0 + 1).map(Block) {
                let predecessors = if is_entered || block > first { context.graph.predecessors(block) } else { &[] };
                let start = done;
                while busy == Some(block) {
                    done += 1;
                    busy = action_block(&self.actions, done);
                }
                self.add_block(function, block, predecessors, Span::new(start, done));
            }
            next = Block(last.0 + 1);
        }
        self.region.finish();
        reset(&mut self.crossings, self.region.edges.len(), Crossing::default());
        Range { start: function.blocks[lowest].insts.start, end: function.blocks[Block(next.0 - 1)].insts.end }
    }

    #[inline]
    fn add_block(&mut self, function: &Function, block: Block, sources: &[Block], actions: Span) {
        let (arrival, own) = (self.region.arrival(block, sources), &self.actions[actions.range()]);
        let starts_lost = arrival.is_some_and(|trail| trail.node() == LOST);
        let is_idle = |action: &Action| action.claim.is_some() && (starts_lost || !action.loses);
        if let Some(trail) = arrival.filter(|_| own.iter().all(is_idle)) {
            if !own.is_empty() {
                self.passed.push((trail.node(), actions));
            }
            return self.region.pass(block, trail);
        }
        let ends_lost = reload_outcome(own).map_or(starts_lost, |is_resident| !is_resident);
        self.region.add(function, block, if starts_lost { &sources[..1] } else { sources }, ends_lost);
        self.stays.push(Stay { actions, ..Stay::default() });
    }

    fn place_reloads(&mut self, function: &Function) {
        reset(&mut self.steps, LOST + 1, Step::lost(false));
        self.steps.extend(self.stays.iter().zip(&self.region.nodes).skip(LOST + 1).map(|(stay, node)| {
            let own = &self.actions[stay.actions.range()];
            let is_crowded_at_once =
                own.iter().find(|action| action.is_relevant()).is_some_and(|Action { event, .. }| {
                    event.happening == Happening::Crowded && event.inst == function.blocks[node.block].insts.start
                });
            Step::new(reload_demand(own, None), reload_outcome(own), is_crowded_at_once.then_some(false))
        }));
        self.region.solve(&mut self.steps, |at, step| {
            self.stays[at].is_resident_on_entry = step.on_entry;
            decide_reloads(&mut self.actions[self.stays[at].actions.range()], step)
        });
        self.region.repairs(&self.steps).for_each(|edge| self.crossings[edge].reloads = true);
    }

    fn place_stores(&mut self, function: &Function, Context { graph, liveness, .. }: Context) {
        let (mut early_cost, mut sure_cost, mut home) = (0.0, 0.0, None);
        for action in &self.actions {
            let block = liveness.blocks[action.event.inst as usize];
            let cost = function.blocks[block].frequency + SIZE_COST;
            if action.defines() {
                let ends_block = function.insts[action.event.inst as usize].op == Op::Invoke;
                early_cost += if ends_block { f32::INFINITY } else { cost };
                home = Some(graph.innermost[block]);
            } else if action.loses && home == Some(graph.innermost[block]) {
                sure_cost = cost.max(sure_cost);
            }
        }
        let least = LATE_STORE_GAIN * early_cost;
        if sure_cost >= least || self.place_late_stores(function) >= least {
            self.actions.iter_mut().for_each(|action| action.stores = action.defines());
            self.crossings.iter_mut().for_each(|crossing| crossing.stores = false);
        }
    }

    /// Stores the variable only on the way to where it leaves its register, and gives the cost.
    fn place_late_stores(&mut self, function: &Function) -> f32 {
        reset(&mut self.steps, LOST + 1, Step::lost(true));
        self.steps.extend(self.stays.iter().zip(&self.region.nodes).skip(LOST + 1).map(|(stay, node)| {
            let mut relevant = self.actions[stay.actions.range()].iter().filter(|each| each.defines() || each.loses);
            let outcome = relevant.clone().next_back().map(|last| last.loses);
            let is_evicted = !stay.is_resident_on_entry && node.edges.range().len() > 1;
            let demand = if is_evicted { Some(1.0) } else { relevant.next().map(|first| f32::from(first.loses)) };
            Step::new(demand, outcome, is_evicted.then_some(true))
        }));
        let mut cost = 0.0;
        self.region.solve(&mut self.steps, |at, step| {
            let mut is_current = step.on_entry;
            for action in &mut self.actions[self.stays[at].actions.range()] {
                action.stores = action.loses && !is_current;
                if action.stores {
                    cost += function.blocks[self.region.nodes[at].block].frequency + SIZE_COST;
                }
                is_current = action.loses || (is_current && !action.defines());
            }
            is_current
        });
        for edge in self.region.repairs(&self.steps) {
            self.crossings[edge].stores = true;
            cost += self.region.edges[edge].frequency + SIZE_COST;
        }
        cost
    }

    /// Finds where a register must really hold the variable.
    fn find_needs(&mut self) {
        for (edge, _) in self.region.edges.iter().zip(&self.crossings).filter(|(_, crossing)| crossing.stores) {
            self.stays[edge.source.node()].needed_on_exit = true;
        }
        for start in (0..self.stays.len()).rev() {
            let mut next = Some(start);
            while let Some(at) = next.take().or_else(|| self.pending.pop()) {
                let stay = &mut self.stays[at];
                let own = self.actions[stay.actions.range()].iter();
                let is_needed = own.rfold(stay.needed_on_exit, |afterwards, action| action.needs_register(afterwards));
                if !is_needed || std::mem::replace(&mut stay.needed_on_entry, true) {
                    continue;
                }
                for edge in self.region.nodes[at].edges.range().filter(|&edge| !self.crossings[edge].reloads) {
                    let source = self.region.edges[edge].source.node();
                    if !std::mem::replace(&mut self.stays[source].needed_on_exit, true) && source >= start {
                        self.pending.push(source);
                    }
                }
            }
        }
    }

    /// Offers to weaker variables the registers that this one has claimed but does not need.
    fn return_registers(&self, choice: &mut Choice) {
        for (_, claims) in self.passed.iter().filter(|&&(node, _)| node == LOST || !self.stays[node].needed_on_exit) {
            let won =
                self.actions[claims.range()].iter().filter(|action| !action.loses).filter_map(|action| action.claim);
            won.for_each(|place| choice.spare[place as usize] += 1);
        }
        for stay in &self.stays {
            let mut is_needed = stay.needed_on_exit;
            for action in self.actions[stay.actions.range()].iter().rev() {
                if let Some(place) = action.claim.filter(|_| !action.loses && !is_needed) {
                    choice.spare[place as usize] += 1;
                }
                is_needed = action.needs_register(is_needed);
            }
        }
    }

    /// The variable's value at the end of an edge.
    fn value_across(&self, edge: usize) -> Option<Reg> {
        self.crossings[edge].reloaded.or(self.stays[self.region.edges[edge].source.node()].last)
    }

    /// Whether the block of a node gives later ones a new value.
    fn makes_value(&self, stay: &Stay) -> bool {
        stay.needed_on_exit && self.actions[stay.actions.range()].iter().any(|each| each.reloads || each.defines())
    }
}

/// Whether the variable is expected in its register after `actions`, if any of them decides that.
fn reload_outcome(actions: &[Action]) -> Option<bool> {
    let last = actions.iter().rfind(|action| action.is_relevant() && action.event.happening != Happening::Passed)?;
    Some(!last.loses)
}

/// What `actions` cost if the variable is not in its register before them. `beyond` is that cost after them.
fn reload_demand(actions: &[Action], beyond: Option<f32>) -> Option<f32> {
    let mut cost = None;
    for action in actions.iter().filter(|action| action.is_relevant()) {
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
        for at in 0..placer.stays.len() {
            placer.stays[at].makers_before = makers;
            makers += u32::from(placer.makes_value(&placer.stays[at]));
            let edges = if placer.stays[at].needed_on_entry { placer.region.nodes[at].edges } else { Span::default() };
            for edge in edges.range() {
                if placer.crossings[edge].reloads {
                    let jump = self.jump_of(placer.region.edges[edge].block);
                    placer.crossings[edge].reloaded = Some(self.reload(jump, Moment::JoinReload));
                    makers += 1;
                }
            }
        }
        for at in 0..placer.stays.len() {
            let mut value = placer.stays[at].needed_on_entry.then(|| self.value_on_entry(placer, graph, at, makers));
            for action in &mut placer.actions[placer.stays[at].actions.range()] {
                value = self.write_action(action, value);
            }
            placer.stays[at].last = value;
        }
        for (edge, _) in placer.region.edges.iter().zip(&placer.crossings).filter(|(_, crossing)| crossing.stores) {
            self.store(self.jump_of(edge.block), Moment::JoinStore, placer.stays[edge.source.node()].last);
        }
        for edge in placer.phis.iter().flat_map(|&at| placer.region.nodes[at].edges.range()) {
            let value = placer.value_across(edge).expect("a phi's operands are in registers");
            self.edits.arguments.push((placer.region.edges[edge].block.index(), value));
        }
        placer.phis.clear();
    }

    fn jump_of(&self, block: Block) -> u32 {
        self.function.blocks[block].insts.end - 1
    }

    fn value_on_entry(&mut self, placer: &mut Placer, graph: &Graph, at: usize, makers: u32) -> Reg {
        let (stays, Node { block, is_header, edges }) = (&placer.stays, placer.region.nodes[at]);
        let forward = edges.range().take_while(|&edge| placer.region.edges[edge].block < block);
        let changes_in_loop = is_header && {
            let around = &graph.loops[graph.innermost[block]];
            let after = placer.region.nodes.partition_point(|other| other.block <= around.last);
            let outside =
                stays[at].makers_before + forward.clone().filter(|&edge| placer.crossings[edge].reloads).count() as u32;
            !around.is_natural() || stays.get(after).map_or(makers, |stay| stay.makers_before) > outside
        };
        let mut arriving = forward.map(|edge| placer.value_across(edge));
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
