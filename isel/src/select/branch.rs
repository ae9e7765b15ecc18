//! Control flow: the start of a block, the edges that carry phi operands, and the simple terminators.

use hardie_ir::{Block, Opcode, Type, Value};
use hardie_mir::{Condition, Inst, Op, Reg, Span, Width};
use smallvec::SmallVec;

use super::Lowering;
use crate::abi::class_of;
use crate::frequency::Heat;
use crate::stream::{Label, Start};

/// How deep a tree of `and` and `or` is taken apart into branches.
const MOST_SPLITS: u32 = 4;

/// Where a branch leads, and how often.
pub(super) type Target = (Label, Heat);

impl<'a> Lowering<'a> {
    /// The phis that become the parameters of `block`.
    fn live_phis(&self, block: Block) -> impl Iterator<Item = Value> + use<'a> {
        let function = self.function;
        function.phis(block).filter(|&phi| function.use_count(phi) > 0)
    }

    pub(super) fn block_regs(&mut self, regs: &[Reg]) -> Span {
        self.out.block_regs.extend_from_slice(regs);
        Span::new(self.out.block_regs.len() - regs.len(), self.out.block_regs.len())
    }

    pub(super) fn start_block(&mut self, block: Block) {
        let first = self.out.block_regs.len();
        for phi in self.live_phis(block) {
            let param = self.new_reg(class_of(self.function.ty(phi)));
            self.out.block_regs.push(param);
            self.define(phi, 0, param);
        }
        if let Some(pad) = self.landing_pad(block) {
            for (index, param) in self.exception_params().into_iter().enumerate() {
                self.out.block_regs.push(param);
                self.define(pad, index as u32, param);
            }
        }
        let params = Span::new(first, self.out.block_regs.len());
        self.stream.start(Start { params, ..Start::new(Label(block.0), self.heat) });
        if block == Block::ENTRY {
            self.receive_arguments();
            self.align_slots();
        }
    }

    pub(super) fn select_terminator(&mut self, terminator: Value) {
        match self.function.opcode(terminator) {
            Opcode::Jump => self.jump_along(0, &[]),
            Opcode::Branch => {
                let targets = [self.target(0), self.target(1)];
                self.branch_on(self.function.operand(terminator, 0), targets, MOST_SPLITS);
                self.emit_edges(&targets);
            }
            Opcode::Switch => self.select_switch(terminator),
            Opcode::IndirectBranch => self.select_indirect_branch(terminator),
            Opcode::Invoke => self.select_invoke(terminator),
            Opcode::Return => self.select_return(terminator, None),
            Opcode::Unreachable => self.stream.end(Inst::bare(Op::Unreachable), &[]),
            _ => self.not_legal(terminator),
        }
    }

    /// Ends the machine block with a jump along successor `index`, passing the phis' operands and then `extra`.
    pub(super) fn jump_along(&mut self, index: usize, extra: &[Reg]) {
        if let Some(edge) = self.early_return(index) {
            return self.select_return(self.function.terminator(edge.block), Some(edge));
        }
        let edge = self.function.successors(self.dag.block)[index];
        let first = self.out.block_regs.len();
        for phi in self.live_phis(edge.block) {
            let (operand, ty) = (self.function.operand(phi, edge.index as usize), self.function.ty(phi));
            let is_anything = self.function.opcode(operand) == Opcode::Undef && ty != Type::I1;
            let argument = if is_anything { self.undefined(class_of(ty)) } else { self.reg(operand) };
            self.out.block_regs.push(argument);
        }
        self.out.block_regs.extend_from_slice(extra);
        self.stream.jump(Label(edge.block.0), Span::new(first, self.out.block_regs.len()));
    }

    /// Where to branch for successor `index`: its block, or one that [`Self::emit_edges`] fills with its phis' operands.
    pub(super) fn target(&mut self, index: usize) -> Target {
        let next = self.function.successors(self.dag.block)[index].block;
        let has_code = self.live_phis(next).next().is_some() || self.early_return(index).is_some();
        let label = if has_code { self.stream.new_label() } else { Label(next.0) };
        (label, self.frequencies.edge(self.dag.block, index))
    }

    /// Emits the blocks that [`Self::target`] promised, given its answer for each successor.
    pub(super) fn emit_edges(&mut self, targets: &[Target]) {
        for (index, &(label, heat)) in targets.iter().enumerate() {
            if label.0 as usize >= self.function.block_count() {
                self.stream.start(Start::new(label, heat));
                self.jump_along(index, &[]);
            }
        }
    }

    pub(super) fn branch(&mut self, condition: Condition, if_true: Target, if_false: Target) {
        self.stream.end(Inst::bare(Op::Branch).when(condition), &[if_true, if_false]);
    }

    /// Branches on `test`. Two branches are cheaper than making two flags into values and combining them.
    fn branch_on(&mut self, test: Value, [if_true, if_false]: [Target; 2], splits: u32) {
        let (inner, negated) = self.strip_not(test);
        let Some((first, second, is_or)) = self.as_logic(inner).filter(|_| splits > 0) else {
            let condition = self.condition(test);
            return self.branch(condition, if_true, if_false);
        };
        let (if_true, if_false) = if negated { (if_false, if_true) } else { (if_true, if_false) };
        let (decided, other) = if is_or { (if_true, if_false) } else { (if_false, if_true) };
        let decided = (decided.0, decided.1.share(0.5));
        let undecided = (self.stream.new_label(), decided.1.join(other.1));
        let order = |unless_decided| if is_or { [decided, unless_decided] } else { [unless_decided, decided] };
        self.branch_on(first, order(undecided), splits - 1);
        self.stream.start(Start::new(undecided.0, undecided.1));
        let outer = std::mem::replace(&mut self.dominates_rest, false);
        self.branch_on(second, order(other), splits - 1);
        self.dominates_rest = outer;
    }

    /// The two sides of a private `and` or `or` of conditions, in either spelling, and whether it is an `or`.
    fn as_logic(&self, test: Value) -> Option<(Value, Value, bool)> {
        let node = (self.optimize && self.dag.is_private(test)).then(|| self.function.node(test))?;
        let bits = |value| self.function.as_bits(value);
        match node.opcode {
            Opcode::And | Opcode::Or => Some((node.operands()[0], node.operands()[1], node.opcode == Opcode::Or)),
            Opcode::Select => match *node.operands() {
                [first, one, second] if bits(one) == Some(1) => Some((first, second, true)),
                [first, second, zero] if bits(zero) == Some(0) => Some((first, second, false)),
                _ => None,
            },
            _ => None,
        }
    }

    /// Each label stands for a block of its own on its edge, where the allocator can put that edge's moves.
    fn select_indirect_branch(&mut self, terminator: Value) {
        let mut operands = self.function.operands(terminator);
        let address = operands.next().expect("verified");
        let targets: SmallVec<[Target; 8]> = (0..operands.len())
            .map(|index| (self.stream.new_label(), self.frequencies.edge(self.dag.block, index)))
            .collect();
        // With one target, the branch only serves to place a label.
        let jump = match *targets {
            [_] => Inst::bare(Op::Jump),
            _ => Inst::new(Op::JumpIndirect, Width::Quad, &[self.reg(address)]),
        };
        self.stream.end(jump, &targets);
        for (index, (label, (own, heat))) in operands.zip(targets).enumerate() {
            let address = self.function.as_global(label).map(|(global, _)| global);
            self.stream.start(Start { address, ..Start::new(own, heat) });
            self.jump_along(index, &[]);
        }
    }
}
