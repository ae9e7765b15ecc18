//! Estimates how often each block runs, from branch weights where there are some and from heuristics elsewhere.
//!
//! One pass in reverse postorder pushes flow along the forward edges, starting each loop with 1 at its header. Once a loop
//! is complete, the flow that has left it tells how often it repeats, and its exits are scaled to add up to what entered. A
//! second pass multiplies each block by the counts of the loops around it.

use hardie_ir::{Attributes, Block, Function, IdVec, IntPredicate, Loop, Loops, Module, Opcode, Type, Value};
use smallvec::SmallVec;

/// Of an edge that leaves a loop, beside 1 for one that stays.
const EXIT_WEIGHT: f32 = 1.0 / 15.0;
const MOST_TRIPS: f32 = 4096.0;
/// An edge that leaves more loops than this is scaled by only so many, which keeps deep nests linear.
const MOST_LEVELS: u32 = 8;
/// Of an edge on which a value equals a given constant, or two pointers are equal.
const EQUALITY_WEIGHT: f32 = 0.6;
/// Of an edge to a block that calls, and has no other way in. Slow paths are mostly out of line.
const CALL_WEIGHT: f32 = 0.5;
const COLD_WEIGHT: f32 = 1e-4;
/// An edge taken less often than this is cold. `__builtin_expect` gives 1 in 2001.
const COLD_PROBABILITY: f32 = 1e-3;
const RANGE: (f32, f32) = (1e-12, 1e12);

/// How often a block or an edge runs for each call of the function.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Heat {
    pub frequency: f32,
    pub cold: bool,
}

impl Heat {
    pub const NORMAL: Heat = Heat { frequency: 1.0, cold: false };

    /// The part of it that takes an edge with this probability.
    pub fn share(self, probability: f32) -> Heat {
        Heat { frequency: self.frequency * probability, cold: self.cold }
    }

    /// The heat of a place that both reach.
    pub fn join(self, other: Heat) -> Heat {
        Heat { frequency: self.frequency + other.frequency, cold: self.cold && other.cold }
    }
}

/// Without an estimate, everything is [`Heat::NORMAL`].
#[derive(Default)]
pub(crate) struct Frequencies {
    blocks: IdVec<Block, Heat>,
    /// Where each block's edges start in `edges`.
    first_edge: IdVec<Block, u32>,
    edges: Vec<Heat>,
    /// Whether every path from the block ends in a failure.
    doomed: IdVec<Block, bool>,
    calls: IdVec<Block, bool>,
    /// For each loop: the flow that enters it, and then how often its header runs.
    scales: IdVec<Loop, f32>,
    /// The loops around the current block, each with where its edges start in `exits`.
    open: Vec<(Loop, usize)>,
    exits: Vec<Exit>,
}

/// An edge out of a loop that is not complete yet.
#[derive(Clone, Copy)]
struct Exit {
    target: Block,
    flow: f32,
    levels: u32,
}

impl Frequencies {
    pub fn block(&self, block: Block) -> Heat {
        if self.blocks.is_empty() { Heat::NORMAL } else { self.blocks[block] }
    }

    pub fn edge(&self, block: Block, successor: usize) -> Heat {
        if self.blocks.is_empty() { Heat::NORMAL } else { self.edges[self.first_edge[block] as usize + successor] }
    }

    pub fn forget(&mut self) {
        self.blocks.clear();
    }

    pub fn estimate(&mut self, module: &Module, function: &Function, loops: &Loops) {
        self.find_doomed(module, function, loops.order());
        self.blocks.reset(function.block_count(), Heat { frequency: 0.0, cold: true });
        self.first_edge.reset(function.block_count(), u32::MAX);
        self.edges.clear();
        self.blocks[Block::ENTRY] = Heat::NORMAL;
        self.scales.reset(loops.all().len(), 0.0);
        for &block in loops.order() {
            self.close_loops(loops, Some(block));
            if let Some(own) = loops.innermost(block).filter(|&own| loops.header(own) == block) {
                self.scales[own] = std::mem::replace(&mut self.blocks[block].frequency, 1.0);
                self.open.push((own, self.exits.len()));
            }
            self.distribute(function, loops, block);
        }
        self.close_loops(loops, None);
        for each in loops.all().rev() {
            self.scales[each] =
                (self.scales[each] * loops.parent(each).map_or(1.0, |outer| self.scales[outer])).min(RANGE.1);
        }
        for &block in loops.order() {
            let scale = loops.innermost(block).map_or(1.0, |own| self.scales[own]);
            let edges = &mut self.edges[self.first_edge[block] as usize..][..function.successors(block).len()];
            for heat in edges.iter_mut().chain([&mut self.blocks[block]]) {
                heat.frequency = (heat.frequency * scale).max(RANGE.0);
            }
        }
    }

    /// Shares the flow of `block` among its edges.
    fn distribute(&mut self, function: &Function, loops: &Loops, block: Block) {
        let heat = self.blocks[block];
        self.first_edge[block] = self.edges.len() as u32;
        let weights = self.weights(function, loops, block);
        let total: f32 = weights.iter().sum();
        let heaviest = weights.iter().copied().fold(0.0, f32::max);
        for (edge, weight) in function.successors(block).iter().zip(weights) {
            let cold = heat.cold || weight < heaviest * COLD_PROBABILITY;
            let flow = heat.frequency * weight / total;
            self.edges.push(Heat { frequency: flow, cold });
            if self.first_edge[edge.block] == u32::MAX {
                self.blocks[edge.block].cold &= cold;
            }
            self.deliver(loops, Exit { target: edge.block, flow, levels: 0 });
        }
    }

    /// Adds an edge's flow to its target, unless that lies behind, or outside the innermost open loop.
    fn deliver(&mut self, loops: &Loops, edge: Exit) {
        if edge.levels < MOST_LEVELS && self.open.last().is_some_and(|&(own, _)| !loops.contains(own, edge.target)) {
            self.exits.push(edge);
        } else if self.first_edge[edge.target] == u32::MAX {
            self.blocks[edge.target].frequency += edge.flow;
        }
    }

    /// Completes the loops that `next` is not in.
    fn close_loops(&mut self, loops: &Loops, next: Option<Block>) {
        while let Some((own, first)) = self.open.pop_if(|(own, _)| next.is_none_or(|next| !loops.contains(*own, next)))
        {
            let exits: SmallVec<[Exit; 8]> = self.exits.drain(first..).collect();
            let (entering, leaving) = (self.scales[own], exits.iter().map(|exit| exit.flow).sum::<f32>());
            self.scales[own] = entering * (1.0 / leaving).clamp(1.0, MOST_TRIPS);
            for exit in exits {
                let flow = entering * exit.flow / leaving.max(RANGE.0);
                self.deliver(loops, Exit { flow, levels: exit.levels + 1, ..exit });
            }
        }
    }

    fn find_doomed(&mut self, module: &Module, function: &Function, order: &[Block]) {
        self.doomed.reset(function.block_count(), false);
        self.calls.reset(function.block_count(), false);
        for &block in order.iter().rev() {
            let is_call = |value| matches!(function.opcode(value), Opcode::Call | Opcode::Invoke);
            self.calls[block] = function.predecessors(block).len() == 1 && function.instructions(block).any(is_call);
            let successors = function.successors(block);
            self.doomed[block] = match function.opcode(function.terminator(block)) {
                Opcode::Unreachable => true,
                Opcode::Return => false,
                Opcode::Invoke => self.doomed[successors[0].block],
                _ => successors.iter().all(|edge| self.doomed[edge.block]),
            } || function.body(block).any(|value| is_cold_call(module, function, value));
        }
    }

    fn weights(&self, function: &Function, loops: &Loops, block: Block) -> SmallVec<[f32; 4]> {
        let (successors, terminator) = (function.successors(block), function.terminator(block));
        if successors.len() <= 1 {
            return successors.iter().map(|_| 1.0).collect();
        }
        if function.opcode(terminator) == Opcode::Invoke {
            return [1.0, COLD_WEIGHT].into_iter().collect();
        }
        if successors.iter().any(|edge| edge.weight > 0) {
            return successors.iter().map(|edge| (edge.weight as f32).max(COLD_WEIGHT)).collect();
        }
        let leaves = |target| loops.innermost(block).is_some_and(|own| !loops.contains(own, target));
        let unlikely = equality_edge(function, terminator);
        let weight = |(index, edge): (usize, &hardie_ir::Successor)| match edge.block {
            target if self.doomed[target] => COLD_WEIGHT,
            target if leaves(target) => EXIT_WEIGHT,
            target => {
                let factor = |applies, factor| if applies { factor } else { 1.0 };
                factor(unlikely == Some(index), EQUALITY_WEIGHT) * factor(self.calls[target], CALL_WEIGHT)
            }
        };
        successors.iter().enumerate().map(weight).collect()
    }
}

fn is_cold_call(module: &Module, function: &Function, value: Value) -> bool {
    if function.opcode(value) != Opcode::Call {
        return false;
    }
    let callee = function.direct_callee(value).and_then(|callee| module.signature(callee));
    let own = module.context.signature(function.stored(value).signature());
    callee.into_iter().chain([own]).any(|signature| signature.attributes.contains(Attributes::COLD))
}

/// The successor that a branch takes when a value equals a constant or is negative, or when two pointers are equal.
fn equality_edge(function: &Function, terminator: Value) -> Option<usize> {
    let condition = (function.opcode(terminator) == Opcode::Branch).then(|| function.operand(terminator, 0))?;
    let right = (function.opcode(condition) == Opcode::ICmp).then(|| function.operand(condition, 1))?;
    let predicate = function.stored(condition).int_predicate();
    let is_identity = function.ty(right) == Type::PTR && predicate.is_equality();
    match (predicate, if is_identity { 0 } else { function.as_signed(right)? }) {
        (IntPredicate::Eq, _) | (IntPredicate::Slt, 0) => Some(0),
        (IntPredicate::Ne, _) | (IntPredicate::Sgt, -1) | (IntPredicate::Sge, 0) => Some(1),
        _ => None,
    }
}
