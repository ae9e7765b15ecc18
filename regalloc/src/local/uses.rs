//! Where each value is read next, and whether it leaves its tree.

use hardie_ir::IdVec;
use hardie_mir::{Block, Function, Inst, Reg};

use crate::graph::Graph;
use crate::groups::reset;
use crate::operands::{self, Access};

pub(super) const NEVER: u32 = u32::MAX;
/// Through how many tied operands a wish for a register is followed.
const MOST_TIES: usize = 4;

#[derive(Clone, Copy)]
struct Value {
    /// The instruction that reads it next, in the order of the blocks. While links are made, its latest link.
    next: u32,
    /// The root of the tree that defines it.
    root: Block,
    escapes: bool,
    /// The fixed register or the tied result that it first goes to, or `NONE`.
    wish: Reg,
}

#[derive(Default)]
pub(super) struct Uses {
    values: Vec<Value>,
    /// For each mention, the instruction of that value's next one.
    links: Vec<u32>,
    passed: usize,
    roots: IdVec<Block, Block>,
    /// For each block, the last instruction of the part of its tree that lies below it.
    horizons: IdVec<Block, u32>,
}

/// Visits the virtual registers of `inst` and then of its site, each with the physical one that it must be, or `NONE`.
#[inline(always)]
pub(super) fn visit_mentions(function: &Function, inst: &Inst, mut visitor: impl FnMut(Reg, Access, Reg)) {
    operands::visit(inst, |register, access, fixed| {
        if register.is_virtual() {
            visitor(register, access, fixed);
        }
    });
    if inst.op.has_site() {
        let site = &function.sites[inst.immediate as usize];
        for (span, access) in [(site.uses, Access::Read), (site.defs, Access::Write)] {
            function.bindings[span.range()].iter().for_each(|binding| visitor(binding.value, access, binding.physical));
        }
    }
}

/// The block that `block` inherits its registers from.
#[inline]
pub(super) fn parent(function: &Function, graph: &Graph, block: Block) -> Option<Block> {
    let &[only] = graph.predecessors(block) else { return None };
    function.blocks[block].params.range().is_empty().then_some(only)
}

impl Uses {
    /// Links the mentions of each block's parameters, instructions and arguments, in that order.
    pub fn find(&mut self, function: &Function, graph: &Graph) {
        let blank = Value { next: NEVER, root: Block::NONE, escapes: false, wish: Reg::NONE };
        reset(&mut self.values, function.virtual_count as usize, blank);
        self.links.clear();
        self.passed = 0;
        self.roots.clear();
        self.horizons.clear();
        for (block, data) in function.blocks.entries() {
            let (root, last) =
                (parent(function, graph, block).map_or(block, |only| self.roots[only]), data.insts.end - 1);
            self.roots.push(root);
            self.horizons.push(last);
            function.block_regs[data.params.range()].iter().for_each(|&param| self.define(param, root));
            for (index, inst) in (data.insts.start..).zip(function.insts_of(block)) {
                let mut previous = Reg::NONE;
                visit_mentions(function, inst, |value, access, fixed| {
                    let wish = if access == Access::Tied { previous } else { fixed };
                    if access.writes() {
                        self.define(value, root)
                    } else {
                        self.read(value, index, root, wish)
                    }
                    previous = value;
                });
            }
            function.block_regs[data.arguments.range()]
                .iter()
                .for_each(|&value| self.read(value, last, root, Reg::NONE));
        }
        for block in function.blocks.ids().rev() {
            if let Some(only) = parent(function, graph, block) {
                self.horizons[only] = self.horizons[only].max(self.horizons[block]);
            }
        }
    }

    #[inline]
    fn define(&mut self, value: Reg, root: Block) {
        let own = &mut self.values[value.virtual_index()];
        (own.next, own.root) = (self.links.len() as u32, root);
        self.links.push(NEVER);
    }

    #[inline]
    fn read(&mut self, value: Reg, inst: u32, root: Block, wish: Reg) {
        let own = &mut self.values[value.virtual_index()];
        let latest = std::mem::replace(&mut own.next, self.links.len() as u32);
        self.links[latest as usize] = inst;
        self.links.push(NEVER);
        own.escapes |= own.root != root;
        own.wish = if own.wish == Reg::NONE { wish } else { own.wish };
    }

    /// Moves past a mention. All must be passed, in the order in which they were linked.
    #[inline]
    pub fn pass(&mut self, value: Reg) {
        self.values[value.virtual_index()].next = self.links[self.passed];
        self.passed += 1;
    }

    /// For a value whose definition has been passed.
    #[inline]
    pub fn next(&self, value: Reg) -> u32 {
        self.values[value.virtual_index()].next
    }

    #[inline]
    pub fn escapes(&self, value: Reg) -> bool {
        self.values[value.virtual_index()].escapes
    }

    /// The register in which `value` will be wanted, or else one that is not physical.
    #[inline]
    pub fn wish(&self, value: Reg) -> Reg {
        let follow = |own: &Reg| own.is_virtual().then(|| self.values[own.virtual_index()].wish);
        std::iter::successors(Some(value), follow).take(MOST_TIES + 2).last().unwrap_or(Reg::NONE)
    }

    #[inline]
    pub fn horizon(&self, block: Block) -> u32 {
        self.horizons[block]
    }

    #[inline]
    pub fn is_root(&self, block: Block) -> bool {
        self.roots[block] == block
    }
}
