//! Allocates unoptimized code in one walk forwards.
//!
//! A block with one predecessor inherits its registers, so the blocks form *trees*, whose roots are the joins. A value that
//! *escapes*, being read in another tree, is stored where it is defined. Any other is stored only if a call or a lack of
//! registers takes its place. A join receives its parameters where its first predecessor had them.
//!
//! regalloc2's single-pass mode takes longer, and sends every result of a call and every phi through memory.
//! It serves the functions with inline assembly, whose operands may be constrained in any way.

mod machine;
mod uses;

use hardie_ir::IdVec;
use hardie_mir::{Block, Function, Inst, Reg, RegSet, Slot, Span};

use crate::graph::Graph;
use crate::groups::reset;
use crate::operands::{self, Access};
use machine::{Machine, Tenant};

#[derive(Clone, Copy)]
struct Operand {
    value: Reg,
    access: Access,
    /// Its register or [`Reg::MEMORY`], once that is known.
    place: Reg,
}

/// What an instruction demands of particular registers.
#[derive(Clone, Copy, Default)]
struct Demands {
    /// Those that it reads.
    wanted: RegSet,
    /// Those that it overwrites.
    lost: RegSet,
    /// Those that its other inputs must avoid.
    barred: RegSet,
    /// Whether it may write its results before it has read all inputs.
    is_tied: bool,
}

/// Where a block receives a parameter.
#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Unknown,
    Register(Reg),
    /// Only jumps write this slot, and only the start of the block reads it.
    Slot(Slot),
}

#[derive(Default)]
pub(crate) struct LocalAllocator {
    machine: Machine,
    operands: Vec<Operand>,
    /// Registers, each with the value that it must get.
    orders: Vec<(Reg, Reg)>,
    /// By index in the function's parameters and arguments.
    arrivals: Vec<Arrival>,
    /// For each finished block, what the registers hold at its end.
    exits: IdVec<Block, Span>,
    tenants: Vec<Tenant>,
}

impl LocalAllocator {
    pub fn can_allocate(function: &Function) -> bool {
        function.statements.is_empty()
    }

    pub fn allocate(&mut self, function: &mut Function, graph: &Graph, registers: RegSet) {
        self.machine.uses.find(function, graph);
        self.machine.start(&mut function.frame, function.virtual_count, registers, function.vectors);
        self.machine.insts.reserve(function.insts.len() * 5 / 4);
        reset(&mut self.arrivals, function.block_regs.len(), Arrival::Unknown);
        self.exits.clear();
        self.tenants.clear();
        for block in function.blocks.ids() {
            let first = self.machine.insts.len();
            self.enter(function, graph, block);
            let (terminator, body) = function.insts_of(block).split_last().expect("a block has a terminator");
            for inst in body {
                let results = self.add_inst(function, inst);
                results.iter().for_each(|register| self.machine.settle(register));
            }
            self.pass_arguments(function, block);
            self.add_inst(function, terminator);
            self.leave(function, block);
            function.blocks[block].insts = Span::new(first, self.machine.insts.len());
        }
        self.machine.finish(&mut function.frame);
        std::mem::swap(&mut function.insts, &mut self.machine.insts);
        function.virtual_count = 0;
    }

    fn enter(&mut self, function: &Function, graph: &Graph, block: Block) {
        let machine = &mut self.machine;
        let inherited = uses::parent(function, graph, block).map_or(0..0, |parent| self.exits[parent].range());
        machine.restore(&self.tenants[inherited]);
        machine.horizon = machine.uses.horizon(block);
        let params = function.blocks[block].params.range();
        let params = function.block_regs[params.clone()].iter().zip(&self.arrivals[params]);
        for (&param, &arrival) in params.clone() {
            machine.uses.pass(param);
            match arrival {
                Arrival::Register(register) => machine.occupy(register, param, true),
                Arrival::Slot(_) => {}
                Arrival::Unknown => unreachable!("{block:?} comes before its predecessors"),
            }
        }
        // This is also the first chance to store what a terminator has defined.
        machine.occupied.iter().for_each(|register| machine.settle(register));
        for (&param, &arrival) in params {
            if let Arrival::Slot(slot) = arrival {
                let register = machine.take(param.class(), RegSet::default(), Reg::NONE);
                machine.load(register, slot);
                machine.occupy(register, param, true);
                machine.settle(register);
            }
        }
    }

    fn leave(&mut self, function: &Function, block: Block) {
        let first = self.tenants.len();
        if function.successors(block).iter().any(|&next| !self.machine.uses.is_root(next)) {
            self.tenants.extend(self.machine.tenants());
        }
        self.exits.push(Span::new(first, self.tenants.len()));
    }

    fn pass_arguments(&mut self, function: &Function, block: Block) {
        let (machine, arguments) = (&mut self.machine, &function.block_regs[function.blocks[block].arguments.range()]);
        if arguments.is_empty() {
            return;
        }
        let arrivals = &mut self.arrivals[function.blocks[function.successors(block)[0]].params.range()];
        let mut taken = RegSet::default();
        for (&value, arrival) in arguments.iter().zip(arrivals) {
            if *arrival == Arrival::Unknown {
                let open = machine.volatile(value.class()).minus(taken);
                let own = machine.register_of(value).filter(|&own| open.contains(own));
                let register = own.or_else(|| open.minus(machine.occupied).iter().chain(open.iter()).next());
                taken = register.map_or(taken, |register| taken.with(register));
                *arrival = register.map_or_else(|| Arrival::Slot(machine.new_slot(value.class())), Arrival::Register);
            }
            match *arrival {
                Arrival::Register(register) => self.orders.push((register, value)),
                Arrival::Slot(slot) => {
                    let register = machine.bring(value, RegSet::default(), RegSet::default());
                    machine.store(slot, register);
                }
                Arrival::Unknown => unreachable!("it has just been chosen"),
            }
        }
        arguments.iter().for_each(|&value| machine.uses.pass(value));
        machine.deliver(&mut self.orders);
        arguments.iter().for_each(|&value| machine.retire(value));
    }

    /// Adds `old` and the moves before it, and gives the registers of its results.
    #[inline]
    fn add_inst(&mut self, function: &Function, old: &Inst) -> RegSet {
        let demands = self.gather(function, old);
        let read = self.place_inputs(demands);
        if !demands.wanted.union(demands.lost).is_empty() {
            self.machine.deliver(&mut self.orders);
            self.machine.give_up(demands.lost);
        }
        let results = self.place_results(demands, read, operands::is_copy(old, function.vectors));
        let machine = &mut self.machine;
        let (mut placed, mut folded, at) = (self.operands.iter(), None, machine.insts.len());
        machine.insts.push(*old);
        operands::edit(&mut machine.insts[at], |register| {
            if register.is_virtual() {
                let operand = placed.next().expect("a place for each operand");
                *register = operand.place;
                folded = if operand.place == Reg::MEMORY { Some(operand.value) } else { folded };
            }
        });
        if let Some(value) = folded {
            machine.insts[at].address = machine.address_of(value);
        }
        self.operands.iter().for_each(|operand| machine.retire(operand.value));
        results
    }

    #[inline]
    fn gather(&mut self, function: &Function, inst: &Inst) -> Demands {
        let (machine, mut demands) = (&mut self.machine, Demands::default());
        self.operands.clear();
        machine.inputs = RegSet::default();
        uses::visit_mentions(function, inst, |value, access, mut place| {
            machine.uses.pass(value);
            machine.inputs = machine.register_of(value).map_or(machine.inputs, |own| machine.inputs.with(own));
            if access == Access::Tied {
                (demands.is_tied, place) = (true, self.operands.last().expect("it follows its result").place);
            }
            self.operands.push(Operand { value, access, place });
            if place == Reg::NONE {
                return;
            }
            if access.writes() {
                demands.lost = demands.lost.with(place);
            } else {
                demands.wanted = demands.wanted.with(place);
                self.orders.push((place, value));
            }
            demands.barred = demands.barred.union(RegSet::only(place, access != Access::Write));
        });
        if inst.op.has_site() {
            demands.lost = demands.lost.union(function.sites[inst.immediate as usize].clobbers);
        }
        if demands.is_tied {
            demands.barred = demands.barred.union(demands.lost);
        }
        demands
    }

    /// Places the inputs that may be in any register, with the results that are tied to them. Gives those registers.
    #[inline]
    fn place_inputs(&mut self, Demands { barred, .. }: Demands) -> RegSet {
        let (machine, mut read) = (&mut self.machine, RegSet::default());
        for at in 0..self.operands.len() {
            let Operand { value, access, place } = self.operands[at];
            if access.writes() || place != Reg::NONE {
                continue;
            }
            let own = machine.register_of(value);
            let place = match access {
                Access::Tied => {
                    let spent = own.filter(|&own| !barred.union(read).contains(own) && !machine.is_needed(value));
                    self.operands[at - 1].place = spent.unwrap_or_else(|| {
                        let wish = machine.uses.wish(self.operands[at - 1].value);
                        let register = machine.take(value.class(), barred.union(read), wish);
                        machine.fetch(register, value);
                        register
                    });
                    self.operands[at - 1].place
                }
                Access::Foldable if own.is_none() => Reg::MEMORY,
                _ => machine.bring(value, barred, read),
            };
            self.operands[at].place = place;
            read = read.union(RegSet::only(place, true));
        }
        read
    }

    /// Frees the inputs that are not needed again, and gives the registers of the results.
    #[inline]
    fn place_results(&mut self, demands: Demands, read: RegSet, is_copy: bool) -> RegSet {
        let (machine, mut results) = (&mut self.machine, RegSet::default());
        for &Operand { value, access, place } in &self.operands {
            if access.writes() {
                results = results.union(RegSet::only(place, true));
            } else if let Some(own) = machine.register_of(value).filter(|_| !machine.is_needed(value)) {
                machine.vacate(own);
            }
        }
        let source = self.operands.last().filter(|_| is_copy).map(|source| source.place);
        for Operand { value, access, place } in self.operands.iter_mut().filter(|operand| operand.access.writes()) {
            if *place == Reg::NONE {
                let is_early = demands.is_tied || *access == Access::EarlyWrite;
                let inputs = if is_early { read.union(demands.wanted) } else { RegSet::default() };
                let wish = source.unwrap_or_else(|| machine.uses.wish(*value));
                *place = machine.take(value.class(), results.union(demands.lost).union(inputs), wish);
                results = results.with(*place);
            }
            machine.occupy(*place, *value, true);
        }
        results
    }
}
