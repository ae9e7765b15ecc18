//! Turns a variable with several definitions into SSA form.
//!
//! The iterated dominance frontier of the definitions says where a phi may be needed, and one is made only when a read
//! reaches it. A read finds its definition by binary search over the dominator tree's preorder. So the work for a
//! variable is proportional to its own accesses and phis, not to the function.

use hardie_ir::{Block, Dominators, Frontiers, Function, IdVec, Type, Value};

#[derive(Clone, Copy)]
struct Mark {
    /// The variable that the other fields are about.
    variable: u32,
    /// Its value at the end of the block, if the block defines it.
    definition: Value,
    is_join: bool,
    phi: Value,
}

const UNMARKED: Mark = Mark { variable: 0, definition: Value::NONE, is_join: false, phi: Value::NONE };

/// Builds SSA form for one variable after another, while the control-flow graph stays as it is.
pub struct Ssa<'a> {
    dominators: &'a Dominators,
    /// Without them, every join within a variable's scope is a candidate for a phi.
    frontiers: Option<Frontiers>,
    marks: IdVec<Block, Mark>,
    variable: u32,
    ty: Type,
    marked: Vec<Block>,
    /// From each of these positions on, the nearest marked dominator.
    regions: Vec<(u32, Block)>,
    /// Blocks with a phi that has no operands yet.
    unfinished: Vec<Block>,
}

impl<'a> Ssa<'a> {
    /// Prepares for the variables of `function`.
    pub fn new(function: &Function, dominators: &'a Dominators) -> Self {
        Self {
            dominators,
            frontiers: Frontiers::new(function, dominators),
            marks: IdVec::filled(function.block_count(), UNMARKED),
            variable: 0,
            ty: Type::VOID,
            marked: Vec::new(),
            regions: Vec::new(),
            unfinished: Vec::new(),
        }
    }

    /// Starts on a variable, with its values at the ends of reachable blocks. Of two for one block, the later counts.
    ///
    /// The value on entry to `scope`, which dominates every read, is never read.
    pub fn start(
        &mut self,
        function: &Function,
        ty: Type,
        scope: Block,
        definitions: impl Iterator<Item = (Block, Value)>,
    ) {
        (self.variable, self.ty) = (self.variable + 1, ty);
        self.marked.clear();
        for (block, value) in definitions {
            self.mark(block).definition = value;
        }
        let (dominators, frontiers) = (self.dominators, self.frontiers.take());
        if let Some(frontiers) = &frontiers {
            let mut next = 0;
            while let Some(&block) = self.marked.get(next) {
                for join in frontiers.of(block).filter(|&join| join != scope && dominators.dominates(scope, join)) {
                    self.mark(join).is_join = true;
                }
                next += 1;
            }
        } else {
            for &join in dominators.subtree(scope)[1..].iter().filter(|&&block| function.predecessors(block).len() > 1)
            {
                self.mark(join).is_join = true;
            }
        }
        self.frontiers = frontiers;
        self.find_regions();
    }

    fn mark(&mut self, block: Block) -> &mut Mark {
        if self.marks[block].variable != self.variable {
            self.marks[block] = Mark { variable: self.variable, ..UNMARKED };
            self.marked.push(block);
        }
        &mut self.marks[block]
    }

    fn find_regions(&mut self) {
        self.marked.sort_unstable_by_key(|&block| self.dominators.position(block));
        self.regions.clear();
        self.regions.push((0, Block::NONE));
        let open = &mut self.unfinished;
        let end = |block: Block| self.dominators.position(block) + self.dominators.subtree(block).len() as u32;
        for block in self.marked.iter().copied().map(Some).chain([None]) {
            let position = block.map_or(u32::MAX, |block| self.dominators.position(block));
            while let Some(closed) = open.pop_if(|&mut inner| end(inner) <= position) {
                self.regions.push((end(closed), open.last().copied().unwrap_or(Block::NONE)));
            }
            open.extend(block);
            self.regions.extend(block.map(|block| (position, block)));
        }
    }

    /// The variable's value at the top of `block`. Call [`Self::finish`] after the last read.
    pub fn on_entry(&mut self, function: &mut Function, block: Block) -> Value {
        let mark = &mut self.marks[block];
        if mark.variable != self.variable || !mark.is_join {
            return match self.dominators.parent(block) {
                Some(parent) => self.on_exit(function, parent),
                None => function.undef(self.ty),
            };
        }
        if mark.phi == Value::NONE {
            mark.phi = function.add_phi(block, self.ty);
            self.unfinished.push(block);
        }
        mark.phi
    }

    /// The variable's value at the end of `block`.
    pub fn on_exit(&mut self, function: &mut Function, block: Block) -> Value {
        let position = self.dominators.position(block);
        match self.regions[self.regions.partition_point(|&(start, _)| start <= position) - 1].1.some() {
            Some(owner) => self.marks[owner].definition.some().unwrap_or_else(|| self.on_entry(function, owner)),
            None => function.undef(self.ty),
        }
    }

    /// Gives the new phis their operands.
    pub fn finish(&mut self, function: &mut Function) {
        while let Some(block) = self.unfinished.pop() {
            for index in 0..function.predecessors(block).len() {
                let operand = self.on_exit(function, function.predecessors(block)[index].block);
                function.set_operand(self.marks[block].phi, index, operand);
            }
        }
    }
}
