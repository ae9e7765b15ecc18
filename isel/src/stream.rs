//! Collects machine instructions while the function is walked backwards, and assembles them into blocks.
//!
//! Each IR instruction emits its sequence forwards, and may end and start blocks in it. [`Stream::finish_group`]
//! reverses that sequence, so the whole stream reads backwards and is turned once at the end. Assembling also splits
//! critical edges and applies the renamings of virtual registers.

use hardie_ir::{Global, Id, IdVec, Location, define_id};
use hardie_mir::{Base, Block, BlockData, Class, Function, Inst, JumpTable, Op, Reg, Span};

use crate::frequency::Heat;

define_id! {
    /// A block before its place is known. The IR's blocks have their own numbers.
    Label, "label"
}

impl Label {
    const ENTRY: Label = Label(0);
}

/// What is known of a block where it starts.
pub(crate) struct Start {
    pub label: Label,
    pub heat: Heat,
    pub params: Span,
    pub address: Option<Global>,
    pub handler: Option<u32>,
}

impl Start {
    pub fn new(label: Label, heat: Heat) -> Self {
        Self { label, heat, params: Span::default(), address: None, handler: None }
    }
}

/// What is known of a block where it ends.
struct Exit {
    is_jump: bool,
    successors: Span,
    arguments: Span,
    /// Its entries are positions among the successors until the blocks are numbered.
    table: Option<JumpTable>,
}

#[derive(Default)]
pub(crate) struct Stream {
    insts: Vec<Inst>,
    starts: Vec<Start>,
    exits: Vec<Exit>,
    /// How much of each of the three lists above is already reversed.
    finished: [usize; 3],
    edges: Vec<(Label, Heat)>,
    entries: IdVec<Label, u32>,
    blocks: IdVec<Label, Block>,
    pending: Vec<Label>,
    is_entered: IdVec<Label, bool>,
    is_in_order: bool,
    /// For each virtual register, the one that stands for it, or `NONE`.
    renamed: Vec<Reg>,
}

impl Stream {
    pub fn reset(&mut self, ir_blocks: usize) {
        self.insts.clear();
        self.starts.clear();
        self.exits.clear();
        self.finished = [0; 3];
        self.edges.clear();
        self.entries.reset(ir_blocks, 0);
        self.renamed.clear();
    }

    #[inline]
    pub fn new_reg(&mut self, class: Class) -> Reg {
        self.renamed.push(Reg::NONE);
        Reg::virtual_at(class, self.renamed.len() as u32 - 1)
    }

    /// Makes every mention of `old`, which nothing defines, mean `new`.
    #[inline]
    pub fn rename(&mut self, old: Reg, new: Reg) {
        debug_assert!(old.class() == new.class() && new.is_virtual());
        self.renamed[old.virtual_index()] = new;
    }

    /// What stands for `reg`, after all renamings.
    pub fn current_name(&mut self, mut reg: Reg) -> Reg {
        resolve(&mut self.renamed, &mut reg);
        reg
    }

    pub fn new_label(&mut self) -> Label {
        self.entries.add(0)
    }

    #[inline]
    pub fn push(&mut self, inst: Inst) {
        self.insts.push(inst);
    }

    #[inline]
    pub fn start(&mut self, start: Start) {
        self.starts.push(start);
    }

    /// Ends the block with a terminator that passes no arguments.
    pub fn end(&mut self, terminator: Inst, successors: &[(Label, Heat)]) {
        self.insts.push(terminator);
        let span = Span::new(self.edges.len(), self.edges.len() + successors.len());
        self.exits.push(Exit {
            is_jump: terminator.op == Op::Jump,
            successors: span,
            arguments: Span::default(),
            table: None,
        });
        self.edges.extend_from_slice(successors);
    }

    /// Ends the block with a jump through `table`.
    pub fn end_with_table(&mut self, terminator: Inst, successors: &[(Label, Heat)], table: JumpTable) {
        self.end(terminator, successors);
        self.exits.last_mut().expect("just added").table = Some(table);
    }

    /// Ends the block with a jump.
    pub fn jump(&mut self, target: Label, arguments: Span) {
        self.end(Inst::bare(Op::Jump), &[(target, Heat::NORMAL)]);
        self.exits.last_mut().expect("just added").arguments = arguments;
    }

    /// Places all that was emitted since the last call before everything emitted earlier, and gives it `location`.
    #[inline]
    pub fn finish_group(&mut self, location: Location) {
        if location != Location::NONE {
            self.insts[self.finished[0]..].iter_mut().for_each(|inst| inst.origin.location = location);
        }
        self.insts[self.finished[0]..].reverse();
        self.starts[self.finished[1]..].reverse();
        self.exits[self.finished[2]..].reverse();
        self.finished = [self.insts.len(), self.starts.len(), self.exits.len()];
    }

    /// Fills in the blocks, edges and instructions of `out`, and renames the registers in its other arrays.
    pub fn assemble(&mut self, out: &mut Function) {
        self.count_entries();
        self.number_blocks();
        let renamed = &mut self.renamed;
        out.virtual_count = renamed.len() as u32;
        out.block_regs.iter_mut().for_each(|reg| resolve(renamed, reg));
        out.bindings.iter_mut().for_each(|binding| resolve(renamed, &mut binding.value));
        out.insts.reserve(self.insts.len() + self.edges.len());
        while let (Some(start), Some(exit)) = (self.starts.pop(), self.exits.pop()) {
            let first = out.insts.len();
            self.take_block(&mut out.insts);
            match self.blocks[start.label].some() {
                Some(_) => self.add_block(out, &start, &exit, Span::new(first, out.insts.len())),
                None => out.insts.truncate(first),
            }
        }
    }

    /// Whether each assembled block comes after one of its predecessors, which the allocator counts on.
    pub fn is_in_order(&self) -> bool {
        self.is_in_order
    }

    /// Whether the edge from `exit` to `target` needs a block of its own.
    fn is_critical(&self, exit: &Exit, target: Label) -> bool {
        !exit.is_jump && self.entries[target] > 1
    }

    /// Counts the entries of each block afresh, from those that are reached: a switch may have bypassed its default, and
    /// tail calls a return.
    fn count_entries(&mut self) {
        // Until blocks are numbered, this gives each label's position in `starts` and `exits`.
        self.blocks.reset(self.entries.len(), Block::NONE);
        for (position, start) in self.starts.iter().enumerate() {
            self.blocks[start.label] = Block::new(position);
        }
        self.entries[Label::ENTRY] = 1;
        self.pending.push(Label::ENTRY);
        while let Some(label) = self.pending.pop() {
            for &(target, _) in &self.edges[self.exits[self.blocks[label].index()].successors.range()] {
                self.entries[target] += 1;
                if self.entries[target] == 1 {
                    self.pending.push(target);
                }
            }
        }
    }

    /// Each block is followed by those that split its edges. One that is not reached gets no number.
    fn number_blocks(&mut self) {
        self.blocks.fill(Block::NONE);
        self.is_entered.reset(self.entries.len(), false);
        (self.is_entered[Label::ENTRY], self.is_in_order) = (true, true);
        let mut count = 0;
        for (start, exit) in self.starts.iter().zip(&self.exits).rev() {
            if self.entries[start.label] > 0 {
                self.blocks[start.label] = Block::new(count);
                let edges = self.edges[exit.successors.range()].iter();
                self.is_in_order &= self.is_entered[start.label];
                edges.clone().for_each(|&(target, _)| self.is_entered[target] = true);
                count += 1 + edges.filter(|(target, _)| self.is_critical(exit, *target)).count();
            }
        }
    }

    fn take_block(&mut self, insts: &mut Vec<Inst>) {
        loop {
            let mut inst = self.insts.pop().expect("every block has a terminator");
            for reg in inst.regs.iter_mut().take_while(|reg| **reg != Reg::NONE) {
                resolve(&mut self.renamed, reg);
            }
            resolve(&mut self.renamed, &mut inst.address.index);
            if let Base::Reg(base) = &mut inst.address.base {
                resolve(&mut self.renamed, base);
            }
            insts.push(inst);
            if inst.op.is_terminator() {
                return;
            }
        }
    }

    fn add_block(&self, out: &mut Function, start: &Start, exit: &Exit, insts: Span) {
        let edges = &self.edges[exit.successors.range()];
        let successors = Span::new(out.edges.len(), out.edges.len() + edges.len());
        out.edges.extend(edges.iter().map(|&(target, _)| self.blocks[target]));
        out.blocks.push(BlockData {
            insts,
            successors,
            params: start.params,
            arguments: exit.arguments,
            frequency: start.heat.frequency,
            cold: start.heat.cold,
            label: start.address,
            handler: start.handler,
            ..BlockData::default()
        });
        for (position, &(target, heat)) in successors.range().zip(edges) {
            if self.is_critical(exit, target) {
                out.edges[position] = out.blocks.add(BlockData {
                    insts: Span::new(out.insts.len(), out.insts.len() + 1),
                    successors: Span::new(out.edges.len(), out.edges.len() + 1),
                    frequency: heat.frequency,
                    cold: heat.cold,
                    is_edge: true,
                    ..BlockData::default()
                });
                out.insts.push(Inst::bare(Op::Jump));
                out.edges.push(self.blocks[target]);
            }
        }
        if let Some(table) = exit.table {
            for entry in &mut out.jump_tables[table].targets {
                *entry = out.edges[successors.range().start + entry.index()];
            }
        }
    }
}

/// Follows the renamings from `reg`, and shortens them for the next time.
#[inline]
fn resolve(renamed: &mut [Reg], reg: &mut Reg) {
    if !reg.is_virtual() {
        return;
    }
    let mut link = *reg;
    while renamed[reg.virtual_index()] != Reg::NONE {
        *reg = renamed[reg.virtual_index()];
    }
    while link != *reg {
        link = std::mem::replace(&mut renamed[link.virtual_index()], *reg);
    }
}
