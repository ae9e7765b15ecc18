//! Decides at which joins a property of one variable holds: that it is in its register, or that its slot is up to date.
//!
//! Some events spoil the property and others need it, and restoring it costs one instruction. That can be done right
//! before the event that needs it, or on the edges into a join. The best choice is a minimum cut. This estimate makes the
//! property hold at a join if less flow arrives spoiled than goes on to need it. It is linear in the variable's blocks.
//!
//! In most of those nothing can change. So the work is done on a sparse graph, whose nodes are the blocks where something
//! happens to the variable and the joins where different nodes meet. One more node stands for all the code in which the
//! variable is surely in memory.

use hardie_ir::IdVec;
use hardie_mir::{Block, Function, Span};

/// Flows that are this close count as equal, and then the later repair wins.
const MARGIN: f32 = 0.95;
/// What each further instruction adds to the cost of a choice, in runs for each call of the function.
pub(super) const SIZE_COST: f32 = 0.03;
/// The node that stands for the code where the variable is in memory. It has no block and no edges into it.
pub(super) const LOST: usize = 0;

/// A block that matters to a variable.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub block: Block,
    pub is_header: bool,
    /// The edges into it. There are none if the variable is dead on entry.
    pub edges: Span,
}

/// The last node before some point.
#[derive(Clone, Copy, Default)]
pub(super) struct Trail {
    node: u32,
    /// The chance of getting from there to the point.
    share: f32,
}

impl Trail {
    #[inline]
    pub fn node(self) -> usize {
        self.node as usize
    }
}

/// A way into a node.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    /// The predecessor of the node's block.
    pub block: Block,
    pub frequency: f32,
    pub source: Trail,
}

/// The sparse graph of one variable.
#[derive(Default)]
pub(super) struct Region {
    /// In the order of their blocks, after [`LOST`].
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// At the end of each block that has been added or passed. Other entries are stale.
    trails: IdVec<Block, Trail>,
    /// For each block, the chance that its predecessor goes on to it.
    shares: IdVec<Block, f32>,
    has_cycle: bool,
}

impl Region {
    pub fn reset(&mut self, function: &Function) {
        self.trails.reset(function.blocks.len(), Trail::default());
        self.shares.reset(function.blocks.len(), 1.0);
        for successors in function.blocks.ids().map(|block| function.successors(block)).filter(|list| list.len() > 1) {
            let total: f32 = successors.iter().map(|&next| function.blocks[next].frequency).sum();
            for &next in successors {
                self.shares[next] = function.blocks[next].frequency / total.max(f32::MIN_POSITIVE);
            }
        }
    }

    /// Starts a variable. Its blocks are then added or passed in ascending order.
    pub fn start(&mut self) {
        self.nodes.clear();
        self.nodes.push(Node { block: Block(0), is_header: false, edges: Span::default() });
        self.edges.clear();
        self.has_cycle = false;
    }

    /// The trail to the start of `block`, if all of its predecessors are known to have the same node.
    #[inline]
    pub fn arrival(&self, block: Block, predecessors: &[Block]) -> Option<Trail> {
        let (&last, others) = predecessors.split_last().filter(|&(&last, _)| last < block)?;
        let Trail { node, mut share } = self.trails[last];
        for &other in others {
            share += Some(self.trails[other]).filter(|trail| trail.node == node)?.share;
        }
        Some(Trail { node, share: share * self.shares[block] })
    }

    /// Notes a block that changes nothing.
    #[inline]
    pub fn pass(&mut self, block: Block, arrival: Trail) {
        self.trails[block] = arrival;
    }

    /// Makes a node of `block`, which the variable enters from `predecessors`.
    #[inline]
    pub fn add(&mut self, function: &Function, block: Block, predecessors: &[Block], ends_lost: bool) {
        let (first, is_header) = (self.edges.len(), predecessors.last().is_some_and(|&latch| latch >= block));
        self.edges.extend(predecessors.iter().map(|&block| Edge {
            block,
            frequency: function.blocks[block].frequency.max(f32::MIN_POSITIVE),
            source: Trail::default(),
        }));
        self.trails[block] = Trail { node: if ends_lost { LOST } else { self.nodes.len() } as u32, share: 1.0 };
        self.nodes.push(Node { block, is_header, edges: Span::new(first, self.edges.len()) });
        self.has_cycle |= is_header;
    }

    /// Finds the sources of the edges, now that latches have their trails too.
    pub fn finish(&mut self) {
        for node in &self.nodes {
            for edge in &mut self.edges[node.edges.range()] {
                edge.source = self.trails[edge.block];
                edge.source.share *= self.shares[node.block];
            }
        }
    }

    #[inline]
    pub fn edges_into(&self, node: usize) -> &[Edge] {
        &self.edges[self.nodes[node].edges.range()]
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

    /// The step of [`LOST`].
    pub fn lost(holds: bool) -> Step {
        Step { on_exit: holds, spoiled: f32::from(!holds), ..Step::new(None, Some(holds), None) }
    }
}

impl Region {
    /// Fills in the state on entry and exit of each of `steps`. `run` gives the latter from a node and its step.
    pub fn solve(&self, steps: &mut [Step], mut run: impl FnMut(usize, &Step) -> bool) {
        self.look_ahead(steps);
        if self.has_cycle {
            self.look_ahead(steps);
            self.estimate_latches(steps);
        }
        for node in LOST + 1..steps.len() {
            steps[node].on_entry = match (self.edges_into(node), steps[node].forced) {
                ([], _) => false,
                ([only], _) => steps[only.source.node()].on_exit,
                (_, Some(forced)) => forced,
                _ => {
                    let ((spoiled, total, edges), step) = (self.inflow(steps, node), &steps[node]);
                    let extra = SIZE_COST * edges.saturating_sub(1) as f32;
                    edges == 0 || spoiled + extra < MARGIN * total * step.demand.unwrap_or(step.prospect)
                }
            };
            let holds = run(node, &steps[node]);
            (steps[node].on_exit, steps[node].spoiled) = (holds, f32::from(!holds));
        }
    }

    /// The indices of the edges on which the property must be restored, once `steps` are solved.
    pub fn repairs<'a>(&'a self, steps: &'a [Step]) -> impl Iterator<Item = usize> + 'a {
        let entered = self.nodes.iter().zip(steps).filter(|(_, step)| step.on_entry);
        entered.flat_map(|(node, _)| node.edges.range()).filter(|&edge| !steps[self.edges[edge].source.node()].on_exit)
    }

    /// What a header passes to its latches counts in the next call.
    fn look_ahead(&self, steps: &mut [Step]) {
        for node in (0..steps.len()).rev() {
            let step = &mut steps[node];
            step.prospect = std::mem::take(&mut step.gathered);
            let passed = step.demand.unwrap_or(step.prospect);
            for edge in self.edges_into(node) {
                steps[edge.source.node()].gathered += passed * edge.source.share;
            }
        }
    }

    /// Finds how likely each loop is to spoil the property by itself.
    fn estimate_latches(&self, steps: &mut [Step]) {
        for node in 0..steps.len() {
            steps[node].spoiled = match steps[node].outcome {
                Some(holds) => f32::from(!holds),
                None if self.nodes[node].is_header => 0.0,
                None => {
                    let (spoiled, total, _) = self.inflow(steps, node);
                    spoiled / total
                }
            };
        }
    }

    /// The flow into a node that is spoiled, all of its flow, and the number of edges that may be spoiled.
    #[inline]
    fn inflow(&self, steps: &[Step], node: usize) -> (f32, f32, u32) {
        let (mut spoiled, mut total, mut edges) = (0.0, f32::MIN_POSITIVE, 0);
        for edge in self.edges_into(node) {
            let chance = steps[edge.source.node()].spoiled;
            spoiled += edge.frequency * chance;
            total += edge.frequency;
            edges += u32::from(chance > 0.0);
        }
        (spoiled, total, edges)
    }
}
