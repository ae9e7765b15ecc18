//! Turns a function's blocks into one line of [`Step`]s, which the encoder and the assembly writer both follow.
//!
//! `graph` threads jumps through empty blocks and merges equal ones, and `order` puts the rest in order. This file copies small blocks over the
//! jumps that lead to them, and chooses the jumps that remain. All of it is linear in the size of the function.

mod graph;
mod order;

use hardie_ir::{Attributes, Global, IdVec};
use hardie_mir::{Block, Condition, Function, Inst, Op, Span};

use crate::Job;
use graph::Graph;
use order::Order;

/// The alignment of functions and of hot loops, in bytes.
pub const CODE_ALIGN: u32 = 16;

/// The most instructions that are copied before an indirect jump. Each copy is predicted on its own, which is what makes
/// an interpreter fast.
const DISPATCH_COPY_LIMIT: usize = 12;
/// The most instructions that are copied before a return, where a good share of the calls leave that way.
const EPILOGUE_COPY_LIMIT: usize = 8;
/// That share.
const COMMON_EXIT: f32 = 0.3;
/// The most instructions that are copied before a branch in a loop, to save a jump.
const LOOP_COPY_LIMIT: usize = 4;
/// How many blocks one copy may run through.
const MOST_COPIED_BLOCKS: usize = 3;
/// The most instructions that are copied to save any other jump.
const COPY_LIMIT: usize = 2;

/// One piece of a function's code.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// No-ops up to a multiple of [`CODE_ALIGN`].
    Align,
    /// Where a block starts.
    Block(Block),
    /// From here to the next block, the code stands for several places of the source.
    Shared,
    /// Where a label points. At least one byte follows before the next.
    Label(Global),
    /// These of the function's instructions.
    Run(Span),
    /// The call at this index, which unwinds to `pad`.
    Invoke { inst: u32, pad: Block, handler: u32 },
    /// A jump, taken always or on one of the hardware's conditions.
    Jump(Option<Condition>, Block),
    /// `endbr64`.
    EndBranch,
    /// One byte that does nothing.
    Nop,
    /// One byte that is never reached.
    Trap,
}

/// The layout of one function, and the memory to compute it in.
#[derive(Default)]
pub struct Layout {
    graph: Graph,
    order: Order,
    /// The block after each, before any is copied.
    followers: IdVec<Block, Block>,
    steps: Vec<Step>,
    placed_labels: Vec<Global>,
}

impl Layout {
    /// Lays out the function of `job`.
    pub fn arrange(&mut self, job: Job) {
        self.graph.build(job.function, job.options.optimize);
        if job.options.optimize {
            self.order.by_frequency(&self.graph, job.function);
        } else {
            self.order.as_given(&self.graph);
        }
        let for_speed = job.options.optimize && !job.prefers_small_code();
        if for_speed {
            self.copy_tails(job.function);
        }
        self.steps.clear();
        self.placed_labels.clear();
        for index in 0..self.order.blocks.len() {
            let block = self.order.blocks[index];
            if for_speed && self.order.starts_hot_loop(block) {
                self.steps.push(Step::Align);
            }
            self.add_block(job, block, self.order.blocks.get(index + 1).copied().unwrap_or(Block::NONE));
        }
        self.add_unplaced_labels(&job.info().labels);
    }

    /// The function's code, in order.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The block that stands for `block`, unless it is unreachable.
    pub fn destination(&self, block: Block) -> Option<Block> {
        let target = self.graph.nodes[block].forward;
        (self.graph.nodes[target].references > 0).then_some(target)
    }

    fn copy_tails(&mut self, function: &Function) {
        self.followers.reset(function.blocks.len(), Block::NONE);
        self.order.blocks.windows(2).for_each(|pair| self.followers[pair[0]] = pair[1]);
        for &block in &self.order.blocks {
            let &[edge] = self.graph.successors(block) else { continue };
            if self.graph.nodes[block].exit == Op::Jump
                && edge.target != self.followers[block]
                && self.order.is_warm(block)
                && self.is_worth_copying(function, block, edge.target)
            {
                self.graph.nodes[block].tail = edge.target;
                self.graph.nodes[edge.target].references -= 1;
            }
        }
        self.order.blocks.retain(|&block| self.graph.nodes[block].references > 0);
    }

    /// Whether `block` should end in a copy of `tail`, and of the blocks that this jumps on to.
    fn is_worth_copying(&self, function: &Function, block: Block, tail: Block) -> bool {
        let chain = self.graph.jumps_from(tail).take(MOST_COPIED_BLOCKS);
        let last = chain.clone().last().expect("it starts with the tail");
        let share = function.blocks[block].frequency / function.blocks[graph::ENTRY].frequency;
        let limit = match (self.graph.nodes[last].exit, self.graph.successors(last)) {
            (Op::JumpIndirect, _) => DISPATCH_COPY_LIMIT,
            (Op::Return | Op::TailCall, _) if share >= COMMON_EXIT => EPILOGUE_COPY_LIMIT,
            (Op::Return, _) => COPY_LIMIT,
            (Op::Branch, &[first, second]) => {
                let falls_through = [first, second].iter().any(|edge| edge.target == self.followers[block]);
                let likelier = if first.weight >= second.weight { first } else { second };
                match falls_through {
                    _ if share > 1.0 && (falls_through || likelier.target != self.followers[last]) => LOOP_COPY_LIMIT,
                    true => COPY_LIMIT,
                    false => return false,
                }
            }
            _ => return false,
        };
        let bodies = chain.flat_map(|each| function.insts_of(each).split_last().expect("a block has a terminator").1);
        let mut code = bodies.filter(|inst| takes_bytes(inst) || inst.op.has_site());
        code.by_ref().take(limit).all(|inst| !inst.op.has_site()) && code.next().is_none()
    }

    fn add_block(&mut self, job: Job, block: Block, next: Block) {
        let function = job.function;
        let node = self.graph.nodes[block];
        self.steps.push(Step::Block(block));
        if let Some(label) = node.label.some() {
            self.steps.push(Step::Label(label));
            self.placed_labels.push(label);
        }
        let is_entered = block == graph::ENTRY && !job.attributes().contains(Attributes::NO_BRANCH_TRACKING);
        if job.module.hardening.tracks_branches && (is_entered || node.is_pad || node.label != Global::NONE) {
            self.steps.push(Step::EndBranch);
        }
        let first_step = self.steps.len();
        let mut last = block;
        while node.tail != Block::NONE && self.graph.nodes[last].exit == Op::Jump {
            self.add_body(function, last);
            last = self.graph.successors(last)[0].target;
        }
        self.add_body(function, last);
        self.add_exit(function, last, next);

        if self.graph.nodes[last].exit == Op::Unreachable && next == Block::NONE {
            // Return addresses, landing pads and the function's own address must all lie inside it.
            if function.insts_of(last).iter().rfind(|inst| takes_bytes(inst)).is_none_or(|inst| inst.op != Op::Ud2) {
                self.steps.push(Step::Trap);
            }
        } else if node.label != Global::NONE || (block == graph::ENTRY && !job.info().labels.is_empty()) {
            let is_empty = |step: &Step| match step {
                Step::Run(span) => !function.insts[span.range()].iter().any(takes_bytes),
                other => matches!(other, Step::Shared),
            };
            if self.steps[first_step..].iter().all(is_empty) {
                self.steps.push(Step::Nop);
            }
        }
    }

    /// Adds the instructions of `block`, with its terminator unless that names a successor.
    fn add_body(&mut self, function: &Function, block: Block) {
        let mut span = function.blocks[block].insts;
        if self.graph.nodes[block].is_shared {
            self.steps.push(Step::Shared);
        }
        if !matches!(self.graph.nodes[block].exit, Op::Return | Op::TailCall | Op::JumpIndirect) {
            span.end -= 1;
        }
        if span.start < span.end {
            self.steps.push(Step::Run(span));
        }
    }

    fn add_exit(&mut self, function: &Function, block: Block, next: Block) {
        let inst = function.blocks[block].insts.end - 1;
        let rest = match (self.graph.nodes[block].exit, self.graph.successors(block)) {
            (Op::Jump, [edge]) => edge.target,
            (Op::Invoke, [normal, unwind]) => {
                let handler = function.blocks[function.successors(block)[1]].handler;
                let handler = handler.expect("a landing block has a handler");
                self.steps.push(Step::Invoke { inst, pad: unwind.target, handler });
                normal.target
            }
            (Op::Branch, &[on_true, on_false]) => {
                let condition = function.insts[inst as usize].condition;
                if on_true.target == next || (on_false.target != next && on_false.weight > on_true.weight) {
                    self.add_branch(condition.inverse(), on_false.target, on_true.target)
                } else {
                    self.add_branch(condition, on_true.target, on_false.target)
                }
            }
            _ => return,
        };
        if rest != next {
            self.steps.push(Step::Jump(None, rest));
        }
    }

    /// Adds the jumps to `taken`, and returns where control must go after them.
    fn add_branch(&mut self, condition: Condition, taken: Block, otherwise: Block) -> Block {
        let mut jump = |condition, target| self.steps.push(Step::Jump(Some(condition), target));
        match condition {
            Condition::NotEqualOrParity => {
                jump(Condition::NotEqual, taken);
                jump(Condition::Parity, taken);
            }
            Condition::EqualAndNoParity => {
                jump(Condition::NotEqual, otherwise);
                jump(Condition::NoParity, taken);
            }
            _ => jump(condition, taken),
        }
        otherwise
    }

    /// A label whose block is gone can still be compared with others.
    fn add_unplaced_labels(&mut self, labels: &[Global]) {
        self.placed_labels.sort_unstable();
        for &label in labels.iter().filter(|label| self.placed_labels.binary_search(label).is_err()) {
            self.steps.extend([Step::Label(label), Step::Trap]);
        }
    }
}

fn takes_bytes(inst: &Inst) -> bool {
    // Inline assembly may be empty.
    !matches!(inst.op, Op::Assembly | Op::Mark | Op::CfiFrame | Op::CfiSaved | Op::CfiRestored | Op::Unreachable)
}
