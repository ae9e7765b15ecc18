//! Terminators and phis. Both are noted as they are read, and completed once every block is known.

use std::ops::Range;

use hardie_ir::{Block, Case, Global, IdVec, IntPredicate, Node, Opcode, Type, Value};

use super::body::Blame;
use super::{Body, Constant, Label, Local, Site, require};
use crate::Result;

/// What remains to be done for the terminator of a block.
#[derive(Clone, Copy)]
pub enum Exit {
    /// It is in place, and needs an edge to each target.
    Edges,
    /// It is a jump that stands for an `invoke` that cannot unwind.
    FirstEdge,
    /// A switch on `value`, whose cases start at `cases` in their table.
    Switch {
        value: Value,
        cases: u32,
    },
    Indirect {
        address: Value,
    },
}

#[derive(Clone, Copy)]
pub struct Target {
    label: Label,
    weight: u32,
}

pub struct PendingPhi {
    phi: Value,
    label: Label,
    incoming: Range<u32>,
    site: Site,
}

#[derive(Clone, Copy)]
pub struct Incoming {
    predecessor: Label,
    value: Value,
    /// Whether it computes a constant expression, so that equal operands are not the same value.
    computed: bool,
}

impl Body<'_> {
    /// Ends the block with `node`, which leads to `targets`.
    #[inline]
    pub fn terminate(&mut self, node: Node, ty: Type, targets: &[Label]) -> Value {
        let terminator = self.build().terminate(node, ty, &[]);
        self.leave(Exit::Edges, targets);
        terminator
    }

    #[inline]
    pub fn jump(&mut self, target: Label) {
        self.terminate(Node::new(Opcode::Jump, &[]), Type::VOID, &[target]);
    }

    #[inline]
    pub fn branch(&mut self, condition: Value, targets: [Label; 2]) {
        self.terminate(Node::new(Opcode::Branch, &[condition]), Type::VOID, &targets);
    }

    /// Ends the block with `Unreachable` or `Resume`.
    pub fn dead_end(&mut self, opcode: Opcode, operands: &[Value]) {
        self.terminate(Node::new(opcode, operands), Type::VOID, &[]);
    }

    pub fn ret(&mut self, result: Option<Value>) {
        let node = self.function.list_node(Opcode::Return, result.as_slice());
        self.terminate(node, Type::VOID, &[]);
    }

    /// Ends the block with a switch. The default comes first in `targets`, then one target for each case.
    pub fn switch(&mut self, value: Value, cases: &[Value], targets: &[Label]) -> Result<()> {
        require(self.ty(value).is_int(), "`switch` needs an integer")?;
        for &case in cases {
            self.expect_type("the case", case, self.ty(value))?;
            let is_number = matches!(self.function.opcode(case), Opcode::Const | Opcode::WideConst);
            require(is_number, "the cases of a `switch` must be integer constants")?;
        }
        let mut sorted = cases.to_vec();
        sorted.sort_unstable();
        require(sorted.windows(2).all(|pair| pair[0] != pair[1]), "the `switch` has the same case twice")?;
        self.build().unreachable();
        self.leave(Exit::Switch { value, cases: self.tables.cases.len() as u32 }, targets);
        self.tables.cases.extend_from_slice(cases);
        Ok(())
    }

    pub fn indirect_branch(&mut self, address: Value, targets: &[Label]) -> Result<()> {
        self.expect_type("the address", address, Type::PTR)?;
        self.build().unreachable();
        self.leave(Exit::Indirect { address }, targets);
        Ok(())
    }

    #[inline]
    pub(super) fn leave(&mut self, exit: Exit, targets: &[Label]) {
        let tables = &mut *self.tables;
        let start = tables.targets.len() as u32;
        for &label in targets {
            tables.targets.push(Target { label, weight: 0 });
            tables.blocks[label].entries += 1;
        }
        let block = &mut tables.blocks[self.label];
        (block.last, block.exit, block.targets) = (self.block, exit, start..tables.targets.len() as u32);
        self.block = Block::NONE;
    }

    /// Gives each target of the terminator of `label` its weight.
    pub(super) fn set_weights(&mut self, label: Label, weights: &[u32]) {
        let range = &self.tables.blocks[label].targets;
        if range.len() == weights.len() {
            for (target, &weight) in self.tables.targets[range.start as usize..].iter_mut().zip(weights) {
                target.weight = weight;
            }
        }
    }

    /// Starts a phi, whose operands follow.
    pub fn phi(&mut self, ty: Type, site: Site) -> Result<Value> {
        require(self.at_start, "a `phi` must come before the other instructions of its block")?;
        let node = self.function.list_node(Opcode::Phi, &[]);
        let (phi, start) = (self.function.create(node, ty), self.tables.incoming.len() as u32);
        self.tables.phis.push(PendingPhi { phi, label: self.label, incoming: start..start, site });
        Ok(phi)
    }

    /// Adds a constant to the last phi. What has to be computed goes in the entry block, which every path has passed.
    pub fn incoming_constant(&mut self, constant: &Constant, predecessor: Label) -> Result<()> {
        let block = std::mem::replace(&mut self.block, Block::ENTRY);
        let value = self.constant(constant)?;
        self.block = block;
        self.add_incoming(value, predecessor, !self.function.opcode(value).is_constant());
        Ok(())
    }

    /// Adds `local` to the last phi, and gives its value. The caller checks the type.
    pub fn incoming_local(&mut self, local: Local, ty: Type, predecessor: Label, site: Site) -> Value {
        let value = self.use_in(local, ty, Some(predecessor), site);
        self.add_incoming(value, predecessor, false);
        value
    }

    fn add_incoming(&mut self, value: Value, predecessor: Label, computed: bool) {
        self.tables.incoming.push(Incoming { predecessor, value, computed });
        if let Some(phi) = self.tables.phis.last_mut() {
            phi.incoming.end += 1;
        }
    }

    /// Adds the edges, and the terminators that depend on them.
    pub(super) fn link(&mut self) -> Result<()> {
        require(self.tables.blocks[self.entry].entries == 0, "the entry block cannot be branched to")?;
        let targets = std::mem::take(&mut self.tables.targets);
        let mut marks = Marks::default();
        for position in 0..self.tables.order.len() {
            self.label = self.tables.order[position];
            let source = &self.tables.blocks[self.label];
            let own = &targets[source.targets.start as usize..source.targets.end as usize];
            self.block = source.last;
            match source.exit {
                Exit::Edges => own.iter().for_each(|&target| self.add_edge(target)),
                Exit::FirstEdge => self.add_edge(own[0]),
                Exit::Switch { value, cases } => {
                    let cases = self.tables.cases[cases as usize..][..own.len() - 1].to_vec();
                    self.replace_stand_in(|body| body.link_switch(value, &cases, own, &mut marks));
                }
                Exit::Indirect { address } => {
                    self.replace_stand_in(|body| body.link_indirect(address, own, &mut marks))
                }
            }
        }
        self.tables.targets = targets;
        Ok(())
    }

    /// Until now an `unreachable` has ended the block, to take the source location for what `link` adds.
    fn replace_stand_in(&mut self, link: impl FnOnce(&mut Self)) {
        let location = self.function.location(self.function.terminator(self.block));
        self.function.remove_terminator(self.block);
        let first = self.function.value_count() as u32;
        link(self);
        for value in (first..self.function.value_count() as u32).map(Value) {
            if self.function.opcode(value).is_instruction() {
                self.function.set_location(value, location);
            }
        }
    }

    #[inline]
    fn add_edge(&mut self, target: Target) {
        self.function.add_edge(self.block, self.block_of(target.label), target.weight);
    }

    /// Leaves for `target` if `condition` holds, and otherwise goes on in a new block.
    fn leave_if(&mut self, condition: Value, target: Label) {
        let (taken, rest) = (self.block_of(target), self.extra_block());
        self.build().branch(condition, taken, rest);
        self.block = rest;
    }

    fn link_switch(&mut self, mut value: Value, cases: &[Value], targets: &[Target], marks: &mut Marks) {
        let (ty, default) = (self.ty(value), targets[0]);
        let mut narrow: Vec<(u64, Target)> = Vec::with_capacity(cases.len());
        for (&case, &target) in cases.iter().zip(&targets[1..]) {
            let words = self.function.wide_words(case);
            let fits = || words[1..].iter().all(|&word| word == 0).then_some(words[0]);
            match self.function.as_bits(case).or_else(fits) {
                Some(bits) => narrow.push((bits, target)),
                None => {
                    let equal = self.build().icmp(IntPredicate::Eq, value, case);
                    self.leave_if(equal, target.label);
                }
            }
        }
        if ty.bits() > 64 {
            let largest = self.function.constant(ty, u64::MAX);
            let beyond = self.build().icmp(IntPredicate::Ugt, value, largest);
            self.leave_if(beyond, default.label);
            value = self.build().cast(Opcode::Trunc, value, Type::I64);
        }

        // Cases with one target share an edge.
        let mut edges = vec![default];
        marks.start(self.tables.blocks.len());
        marks.first_or(default.label, 0);
        let case = |(value, target): (u64, Target)| {
            let successor = marks.first_or(target.label, edges.len() as u32);
            match edges.get_mut(successor as usize) {
                Some(edge) => edge.weight = edge.weight.saturating_add(target.weight),
                None => edges.push(target),
            }
            Case { value, successor }
        };
        let cases = narrow.into_iter().map(case).collect();
        self.build().switch(value, cases, &[]);
        edges.into_iter().for_each(|edge| self.add_edge(edge));
    }

    /// A label belongs to the first indirect branch that lists it; the others compare. No branch can reach a block
    /// whose address is never taken.
    fn link_indirect(&mut self, address: Value, targets: &[Target], marks: &mut Marks) {
        let (mut operands, mut edges) = (vec![address], Vec::new());
        marks.start(self.tables.blocks.len());
        for (position, &target) in (0..).zip(targets) {
            let global = self.tables.blocks[target.label].address;
            if global == Global::NONE || marks.first_or(target.label, position) != position {
                continue;
            }
            let label = self.function.global(global, 0);
            if std::mem::replace(&mut marks.owned[target.label], true) {
                let equal = self.build().icmp(IntPredicate::Eq, address, label);
                self.leave_if(equal, target.label);
            } else {
                operands.push(label);
                edges.push(target);
            }
        }
        if edges.is_empty() {
            self.build().unreachable();
        } else {
            let node = self.function.list_node(Opcode::IndirectBranch, &operands);
            self.build().terminate(node, Type::VOID, &[]);
            edges.into_iter().for_each(|edge| self.add_edge(edge));
        }
    }

    /// Orders the operands of each phi like the predecessors of its block, and puts it there.
    pub(super) fn fill_phis(&mut self, blame: Blame) -> Result<()> {
        let (tables, function) = (&*self.tables, &mut self.function);
        let (mut marks, mut operands) = (Marks::default(), Vec::new());
        for pending in &tables.phis {
            let fail = |problem| Err(blame(pending.site, problem));
            let (source, Range { start, end }) = (&tables.blocks[pending.label], pending.incoming.clone());
            marks.start(tables.blocks.len());
            for position in start..end {
                let this = tables.incoming[position as usize];
                let first = tables.incoming[marks.first_or(this.predecessor, position) as usize];
                if !this.computed && function.resolve(first.value) != function.resolve(this.value) {
                    return fail("has two values for one predecessor");
                }
            }
            operands.clear();
            for edge in function.predecessors(source.first) {
                match tables.incoming.get(marks.first_or(tables.origins[edge.block], u32::MAX) as usize) {
                    Some(incoming) => operands.push(incoming.value),
                    None => return fail("has no value for one of its block's predecessors"),
                }
            }
            if end - start != source.entries {
                return fail("must have one value for each edge into its block");
            }
            let node = function.list_node(Opcode::Phi, &operands);
            function.set_node(pending.phi, node);
            function.append_phi(source.first, pending.phi);
        }
        Ok(())
    }
}

/// A number for some of the labels, all forgotten in constant time.
#[derive(Default)]
struct Marks {
    round: u32,
    numbers: IdVec<Label, (u32, u32)>,
    /// Whether an indirect branch lists the label. This is never forgotten.
    owned: IdVec<Label, bool>,
}

impl Marks {
    fn start(&mut self, labels: usize) {
        self.round += 1;
        self.numbers.resize(labels, (0, 0));
        self.owned.resize(labels, false);
    }

    /// The number of `label`, which becomes `number` if it has none.
    fn first_or(&mut self, label: Label, number: u32) -> u32 {
        if self.numbers[label].0 != self.round {
            self.numbers[label] = (self.round, number);
        }
        self.numbers[label].1
    }
}
