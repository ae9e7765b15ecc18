//! Moves constants out of loops, and merges the equal ones. Where that leaves too few registers, `place` makes them again
//! near their uses, which costs no more than before.
//!
//! A constant that is overwritten or passed on stays: it would have to be copied instead.

use hardie_ir::Id;
use hardie_mir::{Block, Function, Inst, Op, Reg, Span};

use crate::graph::{Graph, Loop};
use crate::groups::{Groups, reset};
use crate::operands::{self, Access, redirected};

/// How many times more often a constant must be made than it would be outside the loop. It may cost a push and a pop.
const LEAST_GAIN: f32 = 3.0;
/// How many loops a constant may leave.
const MOST_LEVELS: usize = 3;
/// How many constants may go before one loop.
const MOST_CONSTANTS: usize = 32;

#[derive(Default)]
pub(super) struct Hoister {
    /// Each constant that may move, by its instruction, after the block that it would go to.
    candidates: Vec<(usize, u32)>,
    by_target: Groups<u32>,
    /// For each virtual register: whether it is read in a way that a copy would have to serve.
    consumed: Vec<bool>,
    /// For each register of a constant that has moved, the one that holds it now.
    moved: Vec<Reg>,
    insts: Vec<Inst>,
}

/// The block before the loops around `block` where its constants are best made.
fn target(function: &Function, graph: &Graph, block: Block) -> Option<Block> {
    let frequency = |block: Block| function.blocks[block].frequency;
    let around = graph.ancestors(graph.innermost[block]).take_while(|&each| each != Loop::ROOT).take(MOST_LEVELS);
    let best =
        around.filter_map(|each| graph.preheader(each)).min_by(|&a, &b| frequency(a).total_cmp(&frequency(b)))?;
    (frequency(block) >= LEAST_GAIN * frequency(best).max(1.0)).then_some(best)
}

impl Hoister {
    pub fn hoist(&mut self, function: &mut Function, graph: &Graph) {
        // A second return would find the spill slot of a hoisted constant given to something else.
        if function.sites.iter().any(|site| site.returns_twice)
            || function.insts.iter().any(|inst| inst.op == Op::SetJump)
        {
            return;
        }
        self.candidates.clear();
        for block in function.blocks.ids().filter(|&block| graph.innermost[block] != Loop::ROOT) {
            let Some(target) = target(function, graph, block) else { continue };
            let is_worthy = |inst: &Inst| operands::is_constant(inst) && !operands::is_undefined(inst);
            let worthy = function.blocks[block].insts.range().filter(|&index| is_worthy(&function.insts[index]));
            self.candidates.extend(worthy.map(|index| (target.index(), index as u32)));
        }
        if self.candidates.is_empty() {
            return;
        }
        self.find_consumed(function);
        self.candidates.retain(|&(_, index)| !self.consumed[function.insts[index as usize].regs[0].virtual_index()]);
        if !self.candidates.is_empty() {
            self.by_target.fill(function.blocks.len(), self.candidates.iter().copied());
            self.rebuild(function);
        }
    }

    fn find_consumed(&mut self, function: &Function) {
        reset(&mut self.consumed, function.virtual_count as usize, false);
        let mut consume = |register: Reg| {
            if register.is_virtual() {
                self.consumed[register.virtual_index()] = true;
            }
        };
        function.block_regs.iter().for_each(|&register| consume(register));
        function.bindings.iter().for_each(|binding| consume(binding.value));
        for inst in &function.insts {
            operands::visit(inst, |register, access, fixed| {
                if access == Access::Tied || fixed != Reg::NONE {
                    consume(register);
                }
            });
        }
    }

    fn rebuild(&mut self, function: &mut Function) {
        reset(&mut self.moved, function.virtual_count as usize, Reg::NONE);
        self.insts.clear();
        for block in function.blocks.ids() {
            let first = self.insts.len();
            for mut inst in function.insts_of(block).iter().copied() {
                if inst.op.is_terminator() {
                    self.receive(function, block);
                }
                let mut has_moved = false;
                operands::edit(&mut inst, |register| {
                    if register.is_virtual() && self.moved[register.virtual_index()] != Reg::NONE {
                        (*register, has_moved) = (self.moved[register.virtual_index()], true);
                    }
                });
                if !(has_moved && operands::is_constant(&inst)) {
                    self.insts.push(inst);
                }
            }
            function.blocks[block].insts = Span::new(first, self.insts.len());
        }
        std::mem::swap(&mut function.insts, &mut self.insts);
    }

    /// Appends the constants that move to `block`.
    fn receive(&mut self, function: &Function, block: Block) {
        let first = self.insts.len();
        for &index in self.by_target.get(block.index()) {
            let inst = function.insts[index as usize];
            let (own, made) = (inst.regs[0], &self.insts[first..]);
            match made.iter().find(|earlier| redirected(**earlier, own) == inst) {
                Some(earlier) => self.moved[own.virtual_index()] = earlier.regs[0],
                None if made.len() < MOST_CONSTANTS => {
                    self.moved[own.virtual_index()] = own;
                    self.insts.push(inst);
                }
                None => {}
            }
        }
    }
}
