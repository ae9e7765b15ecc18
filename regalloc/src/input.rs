//! A function as regalloc2 sees it.
//!
//! An instruction's operands are its virtual registers in this order: those of its row, its address's base and index,
//! then the uses and definitions of its site. `rewrite` reads the answers back in the same order.

use hardie_ir::Id;
use hardie_mir::{Class, Function, Inst, Op, Reg, RegSet, Span, Vectors};
use regalloc2::{Block, InstRange, Operand, OperandConstraint, OperandKind, OperandPos, PRegSet, RegClass, VReg};

use crate::graph::Graph;
use crate::groups::reset;
use crate::operands::{self, Access};
use crate::plan::{Passing, Passings};
use crate::registers::{self, physical, virtual_reg};

/// What most instructions clobber, in both spellings.
const USUAL_CLOBBERS: [(RegSet, PRegSet); 5] = {
    const fn both(own: RegSet) -> (RegSet, PRegSet) {
        (own, registers::set(own))
    }
    let (all, general) = (RegSet::CALLER_SAVED, RegSet::CALLER_SAVED.of_class(Class::Int));
    [both(all.minus(all)), both(general), both(general.without(Reg::RAX)), both(all), both(all.without(Reg::RAX))]
};

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Straight,
    Branch,
    Return,
}

#[derive(Clone, Copy)]
struct InstData {
    operands: Span,
    clobbers: RegSet,
    flow: Flow,
}

struct BlockData {
    insts: Span,
    successors: Span,
    predecessors: Span,
    params: Span,
    arguments: Span,
    cold: bool,
}

#[derive(Default)]
pub(crate) struct Input {
    insts: Vec<InstData>,
    operands: Vec<Operand>,
    blocks: Vec<BlockData>,
    successors: Vec<Block>,
    predecessors: Vec<Block>,
    block_regs: Vec<VReg>,
    virtual_count: usize,
    vectors: Vectors,
    /// For each vector value, the stretch between calls and labels that defines it.
    stretches: Vec<u32>,
}

impl Input {
    pub fn describe(&mut self, function: &Function, graph: &Graph, passings: &Passings) {
        self.virtual_count = function.virtual_count as usize;
        self.vectors = function.vectors;
        self.block_regs.clear();
        self.block_regs.extend(function.block_regs.iter().map(|&register| virtual_reg(register)));
        self.insts.clear();
        self.operands.clear();
        for inst in &function.insts {
            self.add_inst(function, inst, passings);
        }
        self.add_blocks(function, graph);
        // regalloc2 puts each lost register of each call into a B-tree, and two thirds of those are vector registers.
        if !function.sites.is_empty() && !self.may_keep_vectors() {
            for (data, inst) in self.insts.iter_mut().zip(&function.insts) {
                if matches!(inst.op, Op::Call | Op::Invoke) {
                    data.clobbers = data.clobbers.of_class(Class::Int);
                }
            }
        }
    }

    /// Whether a vector value may live across a call: any does that lives across a label.
    fn may_keep_vectors(&mut self) -> bool {
        let is_vector = |value: VReg| value.class() == RegClass::Float;
        if self.block_regs.iter().copied().any(is_vector) {
            return true;
        }
        reset(&mut self.stretches, self.virtual_count, 0);
        let mut stretch = 1;
        for data in &self.insts {
            let ends_stretch = !data.clobbers.is_empty() | (data.flow != Flow::Straight);
            for operand in self.operands[data.operands.range()].iter().filter(|operand| is_vector(operand.vreg())) {
                let own = &mut self.stretches[operand.vreg().vreg()];
                match operand.kind() {
                    OperandKind::Def => *own = stretch + u32::from(ends_stretch && data.flow == Flow::Straight),
                    OperandKind::Use if *own != stretch => return true,
                    OperandKind::Use => {}
                }
            }
            stretch += u32::from(ends_stretch);
        }
        false
    }

    fn add_blocks(&mut self, function: &Function, graph: &Graph) {
        self.successors.clear();
        self.successors.extend(function.edges.iter().map(|edge| Block::new(edge.index())));
        self.blocks.clear();
        self.predecessors.clear();
        for (block, data) in function.blocks.entries() {
            let hardie_mir::BlockData { insts, successors, params, arguments, cold, .. } = *data;
            self.insts[insts.end as usize - 1].flow =
                if successors.range().is_empty() { Flow::Return } else { Flow::Branch };
            let first = self.predecessors.len();
            self.predecessors.extend(graph.predecessors(block).iter().map(|source| Block::new(source.index())));
            let predecessors = Span::new(first, self.predecessors.len());
            self.blocks.push(BlockData { insts, successors, predecessors, params, arguments, cold });
        }
    }

    #[inline]
    fn add_inst(&mut self, function: &Function, inst: &Inst, passings: &Passings) {
        let first = self.operands.len();
        let mut previous = Reg::NONE;
        operands::visit(inst, |register, access, fixed| {
            if std::mem::replace(&mut previous, register).is_virtual() && access == Access::Tied {
                let count = self.operands.len() - first;
                let result = self.operands.last_mut().expect("a tied operand follows its result");
                *result = Operand::new(result.vreg(), OperandConstraint::Reuse(count), result.kind(), result.pos());
            }
            if !register.is_virtual() {
                return;
            }
            let constraint = match access {
                _ if fixed != Reg::NONE => OperandConstraint::FixedReg(physical(fixed)),
                // A reload folds into the instruction.
                Access::Foldable => OperandConstraint::Any,
                _ => OperandConstraint::Reg,
            };
            let kind = if access.writes() { OperandKind::Def } else { OperandKind::Use };
            let moment = if access == Access::Write { OperandPos::Late } else { OperandPos::Early };
            self.operands.push(Operand::new(virtual_reg(register), constraint, kind, moment));
        });
        let clobbers = if inst.op.has_site() { self.add_site(function, inst, passings) } else { RegSet::default() };
        self.insts.push(InstData { operands: Span::new(first, self.operands.len()), clobbers, flow: Flow::Straight });
        debug_assert!(inst.op != Op::Jump || first == self.operands.len());
    }

    fn add_site(&mut self, function: &Function, inst: &Inst, passings: &Passings) -> RegSet {
        if inst.op == Op::Assembly {
            return crate::assembly::describe(function, inst, &mut self.operands);
        }
        let site = function.sites[inst.immediate as usize];
        for (at, binding) in site.uses.range().zip(&function.bindings[site.uses.range()]) {
            self.operands.extend(match passings.of(at) {
                Passing::Pinned => Some(Operand::reg_fixed_use(virtual_reg(binding.value), physical(binding.physical))),
                _ => binding.value.is_virtual().then(|| Operand::any_use(virtual_reg(binding.value))),
            });
        }
        let results = function.bindings[site.defs.range()].iter();
        self.operands
            .extend(results.map(|each| Operand::reg_fixed_def(virtual_reg(each.value), physical(each.physical))));
        site.clobbers
    }
}

impl regalloc2::Function for Input {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let range = self.blocks[block.index()].insts.range();
        InstRange::new(regalloc2::Inst::new(range.start), regalloc2::Inst::new(range.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.successors[self.blocks[block.index()].successors.range()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.predecessors[self.blocks[block.index()].predecessors.range()]
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.block_regs[self.blocks[block.index()].params.range()]
    }

    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        self.insts[inst.index()].flow == Flow::Return
    }

    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        self.insts[inst.index()].flow == Flow::Branch
    }

    fn branch_blockparams(&self, block: Block, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &self.block_regs[self.blocks[block.index()].arguments.range()]
    }

    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        &self.operands[self.insts[inst.index()].operands.range()]
    }

    #[inline]
    fn inst_clobbers(&self, inst: regalloc2::Inst) -> PRegSet {
        let clobbers = self.insts[inst.index()].clobbers;
        let usual = USUAL_CLOBBERS.iter().find(|(own, _)| *own == clobbers);
        usual.map_or_else(|| registers::set(clobbers), |&(_, theirs)| theirs)
    }

    fn num_vregs(&self) -> usize {
        self.virtual_count
    }

    /// In units of 8 bytes.
    fn spillslot_size(&self, class: RegClass) -> usize {
        match (class, self.vectors) {
            (RegClass::Int, _) => 1,
            (_, Vectors::Ymm) => 4,
            _ => 2,
        }
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].cold
    }
}
