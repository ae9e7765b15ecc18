//! Finds which registers and spill slots hold which virtual registers, by running the final code symbolically.
//!
//! An instruction's result takes over its register, a move copies what its source holds, and where paths meet only what
//! they agree on is kept. A block's parameter is wherever every predecessor has its argument. This trusts nothing that
//! came before but each instruction's note of its result, so no clean-up after allocation can make it wrong. It also finds
//! a value past its last use, for as long as nothing has overwritten it.

use hardie_ir::{Id, IdVec, Value};
use hardie_mir::{Address, Block, Class, FrameShape, Function, Inst, Op, Reg, RegSet, Role, Storage};

/// The most facts that are kept at once, about registers and about spill slots.
const MOST_FACTS: usize = 160;
/// If the facts have not settled after this many passes over the function, every block starts with none.
const MOST_PASSES: usize = 24;

/// A value that is followed: a virtual register's index, or past those a holder's own, if it only arrives somewhere.
pub type Label = u32;

/// Where a value is.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Register(Reg),
    Spill(Address),
}

/// What registers and spill slots hold. Of the places of one value, the oldest comes first.
#[derive(Clone, Default, PartialEq)]
pub struct Facts {
    registers: Vec<(Label, Reg)>,
    /// By their displacements.
    spills: Vec<(Label, i32)>,
}

pub struct Values<'a> {
    function: &'a Function,
    frame: &'a FrameShape,
    /// How many bytes of each label matter; 0 for one that is not followed.
    widths: Vec<u8>,
    starts: IdVec<Block, Option<Facts>>,
    facts: Facts,
    /// The labels whose places have changed.
    pub changed: Vec<Label>,
}

impl<'a> Values<'a> {
    pub fn new(function: &'a Function, frame: &'a FrameShape) -> Self {
        let widths = vec![0; function.debug.virtual_count as usize + function.debug.holders.len()];
        let starts = IdVec::filled(function.blocks.len(), None);
        let mut this = Self { function, frame, widths, starts, facts: Facts::default(), changed: Vec::new() };
        let mut entry = Facts::default();
        for (value, holder) in function.debug.holders.entries() {
            let Some(label) = this.label(value) else { continue };
            this.widths[label as usize] = this.widths[label as usize].max(holder.bytes);
            entry.registers.extend((holder.arrives_in != Reg::NONE).then_some((label, holder.arrives_in)));
        }
        if this.widths.iter().any(|&width| width > 0) {
            this.follow_arguments();
            this.starts[Block::new(0)] = Some(entry);
            this.settle();
        }
        (this.facts, this.changed) = Default::default();
        this
    }

    /// The label of a holder that registers hold.
    pub fn label(&self, value: Value) -> Option<Label> {
        match self.function.debug.holders[value].storage {
            Storage::Register(register) => Some(register.virtual_index() as Label),
            Storage::None => Some(self.function.debug.virtual_count + value.0),
            Storage::Memory(_) | Storage::Address(_) => None,
        }
    }

    pub fn label_count(&self) -> usize {
        self.widths.len()
    }

    /// Where `label` is now. A spill slot comes first, as it changes less often and survives calls.
    pub fn place(&self, label: Label) -> Option<Place> {
        let spill = self.facts.spills.iter().find(|fact| fact.0 == label);
        let spill = spill.map(|&(_, displacement)| Place::Spill(Address::at(self.frame.spill_base, displacement)));
        spill.or_else(|| self.facts.registers.iter().find(|fact| fact.0 == label).map(|fact| Place::Register(fact.1)))
    }

    /// Each parameter of the successor of `block`, with its argument.
    fn passed(&self, block: Block, next: Block) -> impl Iterator<Item = (Label, Label)> + use<'a> {
        let (regs, blocks) = (&self.function.debug.block_regs, &self.function.blocks);
        let (params, arguments) = (&regs[blocks[next].selected[0].range()], &regs[blocks[block].selected[1].range()]);
        let pairs = params.iter().zip(arguments).filter(move |_| params.len() == arguments.len());
        pairs.map(|(param, argument)| (param.virtual_index() as Label, argument.virtual_index() as Label))
    }

    /// A parameter can be found only through its arguments.
    fn follow_arguments(&mut self) {
        for _ in 0..MOST_PASSES {
            let mut changed = false;
            for block in self.function.blocks.ids().rev() {
                let &[next] = self.function.successors(block) else { continue };
                for (param, argument) in self.passed(block, next) {
                    let wanted = self.widths[param as usize];
                    changed |= self.widths[argument as usize] < wanted;
                    self.widths[argument as usize] = self.widths[argument as usize].max(wanted);
                }
            }
            if !changed {
                return;
            }
        }
    }

    fn settle(&mut self) {
        let function = self.function;
        let mut is_due = IdVec::filled(function.blocks.len(), false);
        is_due[Block::new(0)] = true;
        for _ in 0..MOST_PASSES {
            for block in function.blocks.ids() {
                if !std::mem::take(&mut is_due[block]) || function.successors(block).is_empty() {
                    continue;
                }
                self.load(block);
                function.insts_of(block).iter().for_each(|inst| self.run(inst));
                self.changed.clear();
                for &next in function.successors(block) {
                    is_due[next] |= self.flow(block, next);
                }
            }
            if !is_due.contains(&true) {
                return;
            }
        }
        self.starts.iter_mut().skip(1).for_each(|start| *start = None);
    }

    /// Passes the facts on to `next`, and says whether that has changed what it starts with.
    fn flow(&mut self, block: Block, next: Block) -> bool {
        fn pass<P: Copy>(
            facts: &[(Label, P)],
            params: &[Reg],
            passed: impl Iterator<Item = (Label, Label)>,
        ) -> Vec<(Label, P)> {
            let is_param = |label: Label| params.iter().any(|param| param.virtual_index() as Label == label);
            let mut out: Vec<_> = facts.iter().copied().filter(|fact| !is_param(fact.0)).collect();
            for (param, argument) in passed {
                out.extend(facts.iter().filter(|fact| fact.0 == argument).map(|fact| (param, fact.1)));
            }
            out.drain(..out.len().saturating_sub(MOST_FACTS));
            out
        }
        let params = &self.function.debug.block_regs[self.function.blocks[next].selected[0].range()];
        let passed = || self.passed(block, next).filter(|pair| self.widths[pair.0 as usize] > 0);
        let translated = (!params.is_empty()).then(|| Facts {
            registers: pass(&self.facts.registers, params, passed()),
            spills: pass(&self.facts.spills, params, passed()),
        });
        let Some(start) = &mut self.starts[next] else {
            self.starts[next] = Some(translated.unwrap_or_else(|| self.facts.clone()));
            return true;
        };
        let (arriving, before) =
            (translated.as_ref().unwrap_or(&self.facts), start.registers.len() + start.spills.len());
        keep_common(&mut start.registers, &arriving.registers);
        keep_common(&mut start.spills, &arriving.spills);
        start.registers.len() + start.spills.len() < before
    }

    fn load(&mut self, block: Block) {
        self.facts.registers.clear();
        self.facts.spills.clear();
        if let Some(start) = &self.starts[block] {
            self.facts.registers.extend_from_slice(&start.registers);
            self.facts.spills.extend_from_slice(&start.spills);
        }
    }

    /// Goes to the start of `block`.
    pub fn enter(&mut self, block: Block) {
        let none = Facts::default();
        let start = self.starts[block].as_ref().unwrap_or(&none);
        note_differences(&self.facts.registers, &start.registers, &mut self.changed);
        note_differences(&self.facts.spills, &start.spills, &mut self.changed);
        self.load(block);
    }

    /// Goes into `inst`, a call or inline assembly: what it may change is lost, and its results are not there yet.
    pub fn call(&mut self, inst: &Inst) {
        let site = &self.function.sites[inst.immediate as usize];
        let results = self.function.bindings[site.defs.range()].iter().filter(|result| result.physical.is_physical());
        self.clobber(results.fold(site.clobbers, |set, result| set.with(result.physical)));
    }

    /// Goes past `inst`.
    pub fn run(&mut self, inst: &Inst) {
        if inst.op.has_site() {
            return self.run_site(inst);
        }
        let spill = self.spill_at(inst.address);
        let (to, from, known) = (inst.regs[0], inst.regs[1], (self.facts.registers.len(), self.facts.spills.len()));
        let copied = copied_bytes(inst);
        let is_copied = |label: Label| self.widths[label as usize] <= copied;
        let mut copies: smallvec::SmallVec<[Label; 8]> = smallvec::SmallVec::new();
        match (from, spill) {
            _ if copied == 0 || known == (0, 0) => {}
            (Reg::MEMORY, Some(at)) => {
                copies.extend(labels_at(&self.facts.spills, at).filter(|&label| is_copied(label)))
            }
            _ => copies.extend(labels_at(&self.facts.registers, from).filter(|&label| is_copied(label))),
        }
        let operands = || inst.op.row().operands().iter().zip(inst.regs);
        let results = || operands().filter(|(operand, register)| operand.defines_register() && register.is_physical());
        self.clobber(results().fold(RegSet::default(), |set, (_, register)| set.with(register)));
        let writes = |(operand, register): (&hardie_mir::Operand, Reg)| {
            register == Reg::MEMORY && matches!(operand.role, Role::Def | Role::EarlyDef | Role::Modify)
        };
        if let Some(at) = spill.filter(|_| operands().any(writes)) {
            forget(&mut self.facts.spills, |own| own == at, &mut self.changed);
            let result = Some(inst.origin.result).filter(|&own| own != Reg::NONE && results().next().is_none());
            copies.extend(result.map(|own| own.virtual_index() as Label).filter(|&own| self.widths[own as usize] > 0));
            copies.iter().for_each(|&label| learn(&mut self.facts.spills, (label, at), &mut self.changed));
        } else if to.is_physical() {
            copies.iter().for_each(|&label| learn(&mut self.facts.registers, (label, to), &mut self.changed));
        }
        if inst.origin.result != Reg::NONE {
            for (index, (_, register)) in (inst.origin.result.virtual_index()..).zip(results()) {
                self.define(index, register);
            }
        }
    }

    pub fn forget_all(&mut self) {
        forget(&mut self.facts.registers, |_| true, &mut self.changed);
        forget(&mut self.facts.spills, |_| true, &mut self.changed);
    }

    fn run_site(&mut self, inst: &Inst) {
        self.call(inst);
        let site = &self.function.sites[inst.immediate as usize];
        if site.returns_twice {
            self.forget_all();
        }
        let function = self.function;
        for (result, binding) in function
            .debug
            .bound
            .iter()
            .zip(&function.bindings)
            .take(site.defs.end as usize)
            .skip(site.defs.start as usize)
        {
            if result.is_virtual() && binding.physical.is_physical() {
                self.define(result.virtual_index(), binding.physical);
            }
        }
    }

    fn define(&mut self, index: usize, register: Reg) {
        if index < self.function.debug.virtual_count as usize && self.widths[index] > 0 {
            learn(&mut self.facts.registers, (index as Label, register), &mut self.changed);
        }
    }

    fn clobber(&mut self, registers: RegSet) {
        if registers != RegSet::default() {
            forget(&mut self.facts.registers, |own| registers.contains(own), &mut self.changed);
        }
    }

    /// The displacement of `address`, if it is a spill slot's.
    fn spill_at(&self, address: Address) -> Option<i32> {
        let (spills, at) = (&self.frame.spills, address.displacement);
        if address.base != self.frame.spill_base || address.index != Reg::NONE {
            return None;
        }
        let &(start, size) = spills[..spills.partition_point(|spill| spill.0 <= at)].last()?;
        (at.abs_diff(start) < size).then_some(at)
    }
}

/// How many bytes `inst` copies from its second operand to its first, if it is a move.
fn copied_bytes(inst: &Inst) -> u8 {
    const VECTOR_MOVES: [Op; 3] = [Op::Movaps, Op::LoadVector, Op::StoreVector];
    let is_vector = |register: &Reg| register.is_physical() && register.class() == Class::Vector;
    let is_form_of = |&op: &Op| inst.op == op || inst.op == op.vex() || Some(inst.op) == op.ymm();
    match inst.op {
        Op::Mov | Op::Store => inst.width.bytes(),
        _ if inst.regs[..2].iter().any(is_vector) && VECTOR_MOVES.iter().any(is_form_of) => 16,
        _ => 0,
    }
}

fn labels_at<P: PartialEq>(facts: &[(Label, P)], place: P) -> impl Iterator<Item = Label> {
    facts.iter().filter(move |fact| fact.1 == place).map(|fact| fact.0)
}

fn learn<P: PartialEq>(facts: &mut Vec<(Label, P)>, fact: (Label, P), changed: &mut Vec<Label>) {
    if facts.len() >= MOST_FACTS {
        changed.push(facts.remove(0).0);
    }
    changed.push(fact.0);
    facts.push(fact);
}

#[inline]
fn forget<P: Copy>(facts: &mut Vec<(Label, P)>, is_lost: impl Fn(P) -> bool, changed: &mut Vec<Label>) {
    if facts.iter().any(|fact| is_lost(fact.1)) {
        changed.extend(facts.extract_if(.., |fact| is_lost(fact.1)).map(|fact| fact.0));
    }
}

/// Whether `facts` has `fact`. Two lists mostly have one order, so the search starts where the last one ended.
fn has<T: PartialEq>(facts: &[T], fact: &T, from: &mut usize) -> bool {
    let found = (*from..facts.len()).chain(0..*from).find(|&index| facts[index] == *fact);
    found.inspect(|index| *from = index + 1).is_some()
}

fn keep_common<T: PartialEq>(facts: &mut Vec<T>, others: &[T]) {
    let mut from = 0;
    facts.retain(|fact| has(others, fact, &mut from));
}

fn note_differences<P: PartialEq>(old: &[(Label, P)], new: &[(Label, P)], changed: &mut Vec<Label>) {
    if old != new {
        for (these, those) in [(old, new), (new, old)] {
            let mut from = 0;
            changed.extend(these.iter().filter(|fact| !has(those, fact, &mut from)).map(|fact| fact.0));
        }
    }
}
