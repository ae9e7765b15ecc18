//! Decides at which joins a property of one variable holds: that it is in its register, or that its slot is up to date.
//!
//! Some events spoil the property and others need it, and restoring it costs one instruction. That can be done right
//! before the event that needs it, or on the edges into a join. The best choice is a minimum cut. This estimate makes the
//! property hold at a join if less flow arrives spoiled than goes on to need it. It is linear in the variable's blocks.

use hardie_ir::{Id, IdVec};
use hardie_mir::{Block, Function};

use crate::graph::Graph;

/// Flows that are this close count as equal, and then the later repair wins.
const MARGIN: f32 = 0.95;
/// What each further instruction adds to the cost of a choice, in runs for each call of the function.
pub(super) const SIZE_COST: f32 = 0.03;
const ABSENT: u32 = u32::MAX;

/// The blocks that a variable lives in.
#[derive(Default)]
pub(super) struct Region {
    /// In ascending order, each with whether the variable is alive on entry.
    pub blocks: Vec<(Block, bool)>,
    positions: IdVec<Block, u32>,
    has_cycle: bool,
}

impl Region {
    pub fn reset(&mut self, function: &Function) {
        self.blocks.clear();
        self.positions.reset(function.blocks.len(), ABSENT);
    }

    pub fn clear(&mut self) {
        self.blocks.drain(..).for_each(|(block, _)| self.positions[block] = ABSENT);
        self.has_cycle = false;
    }

    /// Adds a block that is not below the last one.
    #[inline]
    pub fn add(&mut self, graph: &Graph, block: Block, is_entered: bool) {
        if self.positions[block] == ABSENT {
            self.positions[block] = self.blocks.len() as u32;
            self.blocks.push((block, is_entered));
            self.has_cycle |= is_entered && graph.is_header(block);
        }
    }

    /// The positions of the blocks that the variable enters the one at `position` from.
    #[inline]
    pub fn sources<'a>(&'a self, graph: &'a Graph, position: usize) -> impl ExactSizeIterator<Item = usize> + 'a {
        let (block, is_entered) = self.blocks[position];
        let sources = if is_entered { graph.predecessors(block) } else { &[] };
        sources.iter().map(|&source| self.positions[source] as usize)
    }
}

/// What one block means for the property.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    /// What it costs in the block if the property does not hold on entry; `None` if no event cares.
    pub demand: Option<f32>,
    /// Whether it holds after the block's events, if any of them decides that.
    pub outcome: Option<bool>,
    /// What the block's entry must be like, if it is a join.
    pub forced: Option<bool>,
    /// What it is expected to cost later if the property does not hold on exit.
    pub prospect: f32,
    /// Whether it holds on entry.
    pub on_entry: bool,
    /// Whether it holds after the block's events, before any repair for the next block.
    pub on_exit: bool,
    /// The prospect so far, while that is being summed.
    gathered: f32,
    /// The chance that it does not hold on exit.
    spoiled: f32,
}

impl Step {
    pub fn new(demand: Option<f32>, outcome: Option<bool>, forced: Option<bool>) -> Step {
        Step { demand, outcome, forced, ..Step::default() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub function: &'a Function,
    pub graph: &'a Graph,
    pub region: &'a Region,
    /// For each block, the chance that its predecessor goes on to it.
    pub shares: &'a [f32],
}

/// Computes [`Problem::shares`].
pub(super) fn find_shares(function: &Function, shares: &mut Vec<f32>) {
    crate::groups::reset(shares, function.blocks.len(), 1.0);
    for successors in function.blocks.ids().map(|block| function.successors(block)).filter(|list| list.len() > 1) {
        let total: f32 = successors.iter().map(|&next| function.blocks[next].frequency).sum();
        for &next in successors {
            shares[next.index()] = function.blocks[next].frequency / total.max(f32::MIN_POSITIVE);
        }
    }
}

impl Problem<'_> {
    #[inline]
    pub fn frequency(&self, position: usize) -> f32 {
        self.function.blocks[self.region.blocks[position].0].frequency.max(f32::MIN_POSITIVE)
    }

    /// Fills in the state on entry and exit of each of `steps`. `run` gives the latter from a position and its step.
    pub fn solve(&self, steps: &mut [Step], mut run: impl FnMut(usize, &Step) -> bool) {
        self.look_ahead(steps);
        if self.region.has_cycle {
            self.look_ahead(steps);
            self.estimate_latches(steps);
        }
        for position in 0..steps.len() {
            let mut sources = self.region.sources(self.graph, position);
            steps[position].on_entry = match (sources.len(), steps[position].forced) {
                (0 | 1, _) => sources.next().is_some_and(|only| steps[only].on_exit),
                (_, Some(forced)) => forced,
                _ => {
                    let ((spoiled, total, edges), step) = (self.inflow(steps, position), &steps[position]);
                    let extra = SIZE_COST * edges.saturating_sub(1) as f32;
                    edges == 0 || spoiled + extra < MARGIN * total * step.demand.unwrap_or(step.prospect)
                }
            };
            let holds = run(position, &steps[position]);
            (steps[position].on_exit, steps[position].spoiled) = (holds, f32::from(!holds));
        }
    }

    /// What a header passes to its latches counts in the next call.
    fn look_ahead(&self, steps: &mut [Step]) {
        for position in (0..steps.len()).rev() {
            let step = &mut steps[position];
            step.prospect = std::mem::take(&mut step.gathered);
            let passed = step.demand.unwrap_or(step.prospect) * self.shares[self.region.blocks[position].0.index()];
            self.region.sources(self.graph, position).for_each(|source| steps[source].gathered += passed);
        }
    }

    /// Finds how likely each loop is to spoil the property by itself.
    fn estimate_latches(&self, steps: &mut [Step]) {
        for position in 0..steps.len() {
            steps[position].spoiled = match steps[position].outcome {
                Some(holds) => f32::from(!holds),
                None if self.graph.is_header(self.region.blocks[position].0) => 0.0,
                None => {
                    let (spoiled, total, _) = self.inflow(steps, position);
                    spoiled / total
                }
            };
        }
    }

    /// The flow into a block that is spoiled, all of its flow, and the number of edges that may be spoiled.
    #[inline]
    fn inflow(&self, steps: &[Step], position: usize) -> (f32, f32, u32) {
        let (mut spoiled, mut total, mut edges) = (0.0, f32::MIN_POSITIVE, 0);
        for source in self.region.sources(self.graph, position) {
            spoiled += self.frequency(source) * steps[source].spoiled;
            total += self.frequency(source);
            edges += u32::from(steps[source].spoiled > 0.0);
        }
        (spoiled, total, edges)
    }
}
