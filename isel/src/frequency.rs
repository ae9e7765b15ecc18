//! Estimates how often each block runs, from branch weights where there are some and from heuristics elsewhere.
//!
//! One pass in reverse postorder pushes frequency along the forward edges. A loop's header multiplies what enters by a
//! fixed trip count, and no block runs more often than the header of its loop.

use hardie_ir::{Attributes, Block, Function, IdVec, IntPredicate, Loops, Module, Opcode, Value};
use smallvec::SmallVec;

const TRIP_COUNT: f32 = 8.0;
/// Of an edge that leaves a loop, beside 1 for one that stays.
const EXIT_WEIGHT: f32 = 1.0 / (TRIP_COUNT - 1.0);
/// Of an edge on which a value equals a given constant.
const EQUALITY_WEIGHT: f32 = 0.6;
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
        for &block in loops.order() {
            let mut heat = self.blocks[block];
            heat.frequency = match loops.innermost(block).map(|innermost| loops.header(innermost)) {
                Some(header) if header == block => heat.frequency * TRIP_COUNT,
                Some(header) => heat.frequency.min(self.blocks[header].frequency),
                None => heat.frequency.min(1.0),
            }
            .clamp(RANGE.0, RANGE.1);
            self.blocks[block] = heat;
            self.first_edge[block] = self.edges.len() as u32;
            let weights = self.weights(function, loops, block);
            let total: f32 = weights.iter().sum();
            let heaviest = weights.iter().copied().fold(0.0, f32::max);
            for (edge, weight) in function.successors(block).iter().zip(weights) {
                let cold = heat.cold || weight < heaviest * COLD_PROBABILITY;
                let taken = Heat { cold, ..heat.share(weight / total) };
                self.edges.push(taken);
                if self.first_edge[edge.block] == u32::MAX {
                    self.blocks[edge.block] = self.blocks[edge.block].join(taken);
                }
            }
        }
    }

    fn find_doomed(&mut self, module: &Module, function: &Function, order: &[Block]) {
        self.doomed.reset(function.block_count(), false);
        for &block in order.iter().rev() {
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
            _ if unlikely == Some(index) => EQUALITY_WEIGHT,
            _ => 1.0,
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

/// The successor that a branch takes when a value equals a constant, or is negative.
fn equality_edge(function: &Function, terminator: Value) -> Option<usize> {
    let condition = (function.opcode(terminator) == Opcode::Branch).then(|| function.operand(terminator, 0))?;
    let right = (function.opcode(condition) == Opcode::ICmp).then(|| function.operand(condition, 1))?;
    match (function.stored(condition).int_predicate(), function.as_signed(right)?) {
        (IntPredicate::Eq, _) | (IntPredicate::Slt, 0) => Some(0),
        (IntPredicate::Ne, _) | (IntPredicate::Sgt, -1) | (IntPredicate::Sge, 0) => Some(1),
        _ => None,
    }
}
