//! Applies an allocation: physical registers, moves, spills and reloads, and the arguments that are passed loosely.

use hardie_ir::Align;
use hardie_mir::{Address, Base, Binding, Class, Function, Inst, Op, Reg, RegSet, Slot, Span, Vectors};
use regalloc2::{Allocation, Edit, Output, ProgPoint};

use crate::assembly;
use crate::operands::{self, Effects, copy, redirected, transfer};
use crate::plan::{Passing, Passings};
use crate::registers::ours;

#[derive(Default)]
pub(crate) struct Rewriter {
    insts: Vec<Inst>,
    /// The destination and source of each copy that is still to be made, as if all at once.
    copies: Vec<(Reg, Reg)>,
    loads: Vec<Inst>,
    /// The slot that holds all of regalloc2's spills.
    spills: Option<Slot>,
    vectors: Vectors,
}

impl Rewriter {
    pub fn rewrite(&mut self, function: &mut Function, passings: &Passings, output: &Output) {
        let bytes = 8 * output.num_spillslots as u32;
        self.spills = (bytes > 0).then(|| function.frame.slots.add((bytes, Align::of(if bytes > 8 { 16 } else { 8 }))));
        self.vectors = function.vectors;
        assembly::apply(function, output);
        self.insts.clear();
        self.insts.reserve(function.insts.len() + output.edits.len());
        let mut edits = output.edits.iter().peekable();
        for block in function.blocks.ids() {
            let (first, old) = (self.insts.len(), function.blocks[block].insts);
            for index in old.range() {
                let at = regalloc2::Inst::new(index);
                while let Some((_, Edit::Move { from, to })) =
                    edits.next_if(|(point, _)| *point <= ProgPoint::before(at))
                {
                    self.insts.push(self.move_between(*from, *to));
                }
                self.add_inst(function, passings, &function.insts[index], output.inst_allocs(at));
            }
            // The single-pass allocator stores an `Invoke`'s results after it, and again where each successor starts.
            while edits.next_if(|(point, _)| point.inst().index() < old.end as usize).is_some() {}
            function.blocks[block].insts = Span::new(first, self.insts.len());
        }
        std::mem::swap(&mut function.insts, &mut self.insts);
        function.virtual_count = 0;
    }

    #[inline]
    fn address_of(&self, allocation: Allocation) -> Option<Address> {
        Some(Address::at(Base::Slot(self.spills?), 8 * allocation.as_stack()?.index() as i32))
    }

    /// A move may fall between a compare and its use, so it must keep the flags.
    fn move_between(&self, from: Allocation, to: Allocation) -> Inst {
        let [source, destination] = [from, to].map(|end| end.as_reg().map_or(Reg::MEMORY, ours));
        transfer(
            destination,
            source,
            self.address_of(from).or(self.address_of(to)).unwrap_or(Address::NONE),
            self.vectors,
        )
    }

    #[inline]
    fn add_inst(&mut self, function: &Function, passings: &Passings, old: &Inst, allocations: &[Allocation]) {
        let (mut allocations, mut folded, at) = (allocations.iter(), Allocation::none(), self.insts.len());
        self.insts.push(*old);
        operands::edit(&mut self.insts[at], |register| {
            if register.is_virtual() {
                let allocation = *allocations.next().expect("an allocation for each operand");
                *register = allocation.as_reg().map_or(Reg::MEMORY, ours);
                if allocation.is_stack() {
                    folded = allocation;
                }
            }
        });
        if let Some(address) = self.address_of(folded) {
            self.insts[at].address = address;
        }
        if matches!(old.op, Op::Call | Op::Invoke | Op::TailCall | Op::Return) {
            let mut inst = self.insts.remove(at);
            self.pass_arguments(function, passings, &mut inst, allocations.copied());
            self.insts.push(inst);
        }
    }

    fn pass_arguments(
        &mut self,
        function: &Function,
        passings: &Passings,
        inst: &mut Inst,
        mut allocations: impl Iterator<Item = Allocation>,
    ) {
        let mut overwritten = RegSet::default();
        for at in function.sites[inst.immediate as usize].uses.range() {
            let Binding { value, physical: destination } = function.bindings[at];
            if let Passing::Made(recipe) = passings.of(at) {
                self.loads.push(redirected(passings.recipes[recipe as usize], destination));
            } else if value.is_physical() {
                self.copies.push((destination, value));
            } else {
                let allocation = allocations.next().expect("an allocation for each operand");
                match (allocation.as_reg().map(ours), self.address_of(allocation)) {
                    (Some(source), _) if source == destination => continue,
                    (Some(source), _) => self.copies.push((destination, source)),
                    (None, slot) => {
                        let slot = slot.expect("an operand is in a register or a slot");
                        self.loads.push(transfer(destination, Reg::MEMORY, slot, self.vectors));
                    }
                }
            }
            overwritten = overwritten.with(destination);
        }
        if overwritten.is_empty() {
            return;
        }
        let mut spare = RegSet::CALLER_SAVED.minus(Effects::of(function, inst).reads);
        // A tail call's target is one of its bindings.
        if inst.op != Op::TailCall {
            operands::edit(inst, |register| {
                if overwritten.contains(*register) {
                    let refuge = spare.of_class(Class::Int).iter().next_back().expect("the plan has left one");
                    spare = spare.without(refuge);
                    self.copies.push((refuge, std::mem::replace(register, refuge)));
                }
            });
        }
        self.order_copies(spare);
        self.insts.append(&mut self.loads);
    }

    /// Once only cycles remain, no register in `spare` holds a source.
    fn order_copies(&mut self, spare: RegSet) {
        while let Some(&(_, first)) = self.copies.first() {
            let sources = self.copies.iter().map(|&(_, source)| source).fold(RegSet::default(), RegSet::with);
            if let Some(ready) = self.copies.iter().position(|&(destination, _)| !sources.contains(destination)) {
                let (destination, source) = self.copies.remove(ready);
                self.insts.push(copy(destination, source, self.vectors));
            } else {
                let refuge = spare.of_class(first.class()).iter().next().expect("the plan has left one");
                self.insts.push(copy(refuge, first, self.vectors));
                self.copies[0].1 = refuge;
            }
        }
    }
}
