//! Collects changes to a function and makes them all at once. That also drops the constants that nothing needs any more,
//! and numbers the virtual registers densely, since regalloc2 pays for each number.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hardie_ir::Id;
use hardie_mir::{Address, Base, Class, Function, Inst, Op, Origin, Reg, Slot, Span, Width};

use super::liveness::Range;
use super::{Passing, Passings};
use crate::graph::receivers;
use crate::groups::{Groups, reset};
use crate::operands;

const NONE: u32 = u32::MAX;

/// The order of what is inserted between two instructions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Moment {
    /// The copy of a result out of its fixed register.
    Result,
    DefinitionStore,
    LossStore,
    Reload,
    /// The copy of an operand into its fixed register.
    Operand,
    JoinStore,
    JoinReload,
}

#[derive(Clone, Copy)]
struct Value {
    /// The recipe that makes it, or `NONE`.
    recipe: u32,
    /// The index of the argument that it is another name for, or `NONE`.
    alias: u32,
    /// Its final register, once something needs it.
    renumbered: Reg,
}

impl Value {
    const PLAIN: Value = Value { recipe: NONE, alias: NONE, renumbered: Reg::NONE };
}

#[derive(Default)]
pub(super) struct Edits {
    /// New parameters, each after its block.
    pub params: Vec<(usize, Reg)>,
    /// New arguments, each after its block, in the order of their parameters.
    pub arguments: Vec<(usize, Reg)>,
    values: Vec<Value>,
    /// Each after the instruction that it precedes, and its index in `inserted`.
    order: Vec<(u32, Moment, u32)>,
    inserted: Vec<Inst>,
    /// For each of the function's parameters and arguments, whether it goes.
    dropped: Vec<bool>,
    /// The instructions over which each spilled variable lives, and its class. The first has the slot `first_slot`.
    spills: Vec<(Range, Class)>,
    first_slot: usize,
    shared_slots: Vec<Slot>,
    count: u32,
    by_block: [Groups<Reg>; 2],
    block_regs: Vec<Reg>,
}

impl Edits {
    pub fn start(&mut self, function: &Function, passings: &mut Passings) {
        reset(&mut self.values, function.virtual_count as usize, Value::PLAIN);
        reset(&mut self.dropped, function.block_regs.len(), false);
        self.params.clear();
        self.arguments.clear();
        self.order.clear();
        self.inserted.clear();
        self.spills.clear();
        self.first_slot = function.frame.slots.len();
        for inst in function.insts.iter().filter(|inst| operands::is_constant(inst) && inst.regs[0].is_virtual()) {
            self.set_recipe(inst.regs[0], passings.recipes.len() as u32);
            passings.recipes.push(Inst { origin: Origin { result: inst.origin.result, ..Origin::NONE }, ..*inst });
        }
    }

    /// The index of the instruction that makes a constant.
    #[inline]
    pub fn recipe(&self, register: Reg) -> Option<u32> {
        Some(self.values[register.virtual_index()].recipe).filter(|&index| index != NONE)
    }

    pub fn set_recipe(&mut self, register: Reg, index: u32) {
        self.values[register.virtual_index()].recipe = index;
    }

    /// Gives a value a physical register, unless that is `NONE`.
    pub fn assign(&mut self, register: Reg, physical: Reg) {
        self.values[register.virtual_index()].renumbered = physical;
    }

    #[inline]
    pub fn is_assigned(&self, register: Reg) -> bool {
        self.values[register.virtual_index()].renumbered.is_physical()
    }

    pub fn new_reg(&mut self, function: &mut Function, class: Class) -> Reg {
        self.values.push(Value::PLAIN);
        function.virtual_count += 1;
        Reg::virtual_at(class, function.virtual_count - 1)
    }

    /// A name for whatever the argument at `index` ends up being.
    pub fn new_alias(&mut self, function: &mut Function, class: Class, index: u32) -> Reg {
        let register = self.new_reg(function, class);
        self.values[register.virtual_index()].alias = index;
        register
    }

    /// A spill slot for a variable like `register`, which lives within the instructions `hull`.
    pub fn new_slot(&mut self, register: Reg, hull: Range) -> Address {
        self.spills.push((hull, register.class()));
        Address::at(Base::Slot(Slot::new(self.first_slot + self.spills.len() - 1)), 0)
    }

    pub fn insert(&mut self, before: u32, moment: Moment, inst: Inst) {
        self.order.push((before, moment, self.inserted.len() as u32));
        self.inserted.push(inst);
    }

    /// Removes some of the parameters that the function had at first, with their arguments.
    pub fn drop_params(&mut self, function: &Function, goes: impl Fn(Reg) -> bool) {
        for (block, data) in function.blocks.entries() {
            data.params.range().for_each(|at| self.dropped[at] = goes(function.block_regs[at]));
            data.arguments
                .range()
                .zip(receivers(function, block))
                .for_each(|(at, &param)| self.dropped[at] = goes(param));
        }
    }

    /// Works backwards, so that the uses of a constant are known when it is reached.
    pub fn apply(&mut self, function: &mut Function, passings: &mut Passings) {
        self.share_slots(function);
        passings.recipes.iter_mut().for_each(|recipe| self.settle_slot(recipe));
        self.order.sort_unstable();
        self.count = 0;
        self.rewrite_block_regs(function);
        for (at, binding) in function.bindings.iter_mut().enumerate() {
            if matches!(passings.of(at), Passing::Made(_)) {
                binding.value = Reg::NONE;
            } else if binding.value.is_virtual() {
                binding.value = self.renumber(&mut function.block_regs, binding.value);
            }
        }
        function.insts.extend_from_slice(&self.inserted);
        // The instructions from here on are finished.
        let mut done = function.insts.len();
        for block in function.blocks.ids().rev() {
            let end = done;
            for index in function.blocks[block].insts.range().rev() {
                function.insts[done - 1] = function.insts[index];
                done -= usize::from(self.finish(&mut function.block_regs, &mut function.insts[done - 1]));
                while let Some((_, _, at)) = self.order.pop_if(|(before, ..)| *before as usize == index) {
                    let inst = self.inserted[at as usize];
                    if let Some(inst) = self.store_constant(function, inst, &passings.recipes) {
                        function.insts[done - 1] = inst;
                        done -= usize::from(self.finish(&mut function.block_regs, &mut function.insts[done - 1]));
                    }
                }
            }
            function.blocks[block].insts = Span::new(done, end);
        }
        crate::drop_first(function, done);
        std::mem::swap(&mut function.block_regs, &mut self.block_regs);
        function.virtual_count = self.count;
    }

    /// Variables whose hulls do not meet share a slot.
    fn share_slots(&mut self, function: &mut Function) {
        let mut order: Vec<usize> = (0..self.spills.len()).collect();
        order.sort_by_key(|&index| self.spills[index].0.start);
        reset(&mut self.shared_slots, order.len(), Slot::NONE);
        let mut taken = [(); 2].map(|()| BinaryHeap::<Reverse<(u32, Slot)>>::new());
        for index in order {
            let (hull, class) = self.spills[index];
            let taken = &mut taken[class as usize];
            let slot = match taken.peek() {
                Some(&Reverse((end, slot))) if end <= hull.start => {
                    taken.pop();
                    slot
                }
                _ => function.frame.slots.add(operands::spill_slot(class, function.vectors)),
            };
            taken.push(Reverse((hull.end, slot)));
            self.shared_slots[index] = slot;
        }
    }

    #[inline]
    fn settle_slot(&self, inst: &mut Inst) {
        if let Base::Slot(slot) = &mut inst.address.base
            && let Some(index) = slot.index().checked_sub(self.first_slot)
        {
            *slot = self.shared_slots[index];
        }
    }

    fn rewrite_block_regs(&mut self, function: &mut Function) {
        let mut by_block = std::mem::take(&mut self.by_block);
        by_block[0].fill(function.blocks.len(), self.params.iter().copied());
        by_block[1].fill(function.blocks.len(), self.arguments.iter().copied());
        self.block_regs.clear();
        for (index, data) in function.blocks.iter_mut().enumerate() {
            for (span, added) in [&mut data.params, &mut data.arguments].into_iter().zip(&by_block) {
                let first = self.block_regs.len();
                for at in span.range() {
                    if !self.dropped[at] {
                        let register = function.block_regs[at];
                        let register = self.renumber(&mut function.block_regs, register);
                        self.block_regs.push(register);
                    }
                }
                for &register in added.get(index) {
                    let register = self.renumber(&mut function.block_regs, register);
                    self.block_regs.push(register);
                }
                *span = Span::new(first, self.block_regs.len());
            }
        }
        self.by_block = by_block;
    }

    #[cold]
    fn resolve(&mut self, arguments: &mut [Reg], register: Reg) -> Reg {
        let mut end = register;
        while let Some(&argument) = arguments.get(self.values[end.virtual_index()].alias as usize) {
            end = argument;
        }
        let mut link = register;
        while let Some(argument) = arguments.get_mut(self.values[link.virtual_index()].alias as usize) {
            link = std::mem::replace(argument, end);
        }
        end
    }

    #[inline]
    fn renumber(&mut self, arguments: &mut [Reg], register: Reg) -> Reg {
        let is_alias = self.values[register.virtual_index()].alias != NONE;
        let register = if is_alias { self.resolve(arguments, register) } else { register };
        let value = &mut self.values[register.virtual_index()];
        if value.renumbered == Reg::NONE {
            value.renumbered = Reg::virtual_at(register.class(), self.count);
            self.count += 1;
        }
        value.renumbered
    }

    /// An inserted instruction, or a better one if it stores a constant, or none if it stores an undefined value.
    fn store_constant(&mut self, function: &mut Function, inst: Inst, recipes: &[Inst]) -> Option<Inst> {
        if inst.regs[0] != Reg::MEMORY {
            return Some(inst);
        }
        let stored = self.resolve(&mut function.block_regs, inst.regs[1]);
        let Some(recipe) = self.recipe(stored).map(|index| &recipes[index as usize]) else { return Some(inst) };
        match operands::number(recipe).filter(|&number| i32::try_from(number).is_ok()) {
            Some(number) => Some(
                Inst::new(Op::StoreImm, Width::Quad, &[Reg::MEMORY]).at(inst.address).with(number).replacing(recipe),
            ),
            None => (!operands::is_undefined(recipe)).then_some(inst),
        }
    }

    /// Gives `inst` its final registers and slot, unless it makes a constant that nothing needs.
    #[inline(always)]
    fn finish(&mut self, arguments: &mut [Reg], inst: &mut Inst) -> bool {
        let result = inst.regs[0];
        if operands::is_constant(inst)
            && result.is_virtual()
            && self.values[result.virtual_index()].renumbered == Reg::NONE
        {
            return false;
        }
        operands::edit(inst, |register| {
            if register.is_virtual() {
                *register = self.renumber(arguments, *register);
            }
        });
        self.settle_slot(inst);
        true
    }
}
