//! Applies an allocation: physical registers, moves, spills and reloads, and the frame.

use hardie_mir::{Base, Class, Function, Inst, Op, Reg, RegSet, Span, Vectors, Width};
use regalloc2::{Allocation, Edit, Output, ProgPoint};

use crate::assembly;
use crate::frame::{self, Layout};
use crate::input::Input;
use crate::mirrors::Mirrors;
use crate::registers::ours;
use crate::tidy::tidy;

#[derive(Default)]
pub(crate) struct Rewriter {
    layout: Layout,
    mirrors: Mirrors,
    /// Whether `mirrors` is in use.
    tracks: bool,
    insts: Vec<Inst>,
}

impl Rewriter {
    pub fn rewrite(&mut self, function: &mut Function, input: &Input, output: &Output, optimize: bool) {
        self.tracks = optimize && output.num_spillslots > 0;
        self.mirrors.clear();
        self.layout.compute(function, saved_registers(function, output), 8 * output.num_spillslots as u64);
        assembly::apply(function, output, &self.layout);
        self.insts.clear();
        self.insts.reserve(function.insts.len() + output.edits.len());
        self.layout.prologue(&mut self.insts);
        let (mut edits, mut first) = (output.edits.iter().peekable(), 0);
        for block in function.blocks.iter_mut() {
            if self.tracks {
                self.mirrors.enter(input);
            }
            for index in block.insts.range() {
                let at = regalloc2::Inst::new(index);
                while let Some((_, Edit::Move { from, to })) =
                    edits.next_if(|(point, _)| *point <= ProgPoint::before(at))
                {
                    self.add_move(*from, *to, function.vectors);
                }
                self.add_inst(function.insts[index], output.inst_allocs(at));
                if self.tracks {
                    self.mirrors.execute(input, at, output.inst_allocs(at));
                }
            }
            // The single-pass allocator stores an `Invoke`'s results after it, and again where each successor starts.
            while edits.next_if(|(point, _)| point.inst().index() < block.insts.end as usize).is_some() {}
            tidy(&mut self.insts, first);
            block.insts = Span::new(first, self.insts.len());
            first = self.insts.len();
        }
        std::mem::swap(&mut function.insts, &mut self.insts);
        function.virtual_count = 0;
    }

    #[inline]
    fn add_inst(&mut self, mut inst: Inst, allocations: &[Allocation]) {
        let mut allocations = allocations.iter();
        let mut next = || *allocations.next().expect("an allocation for each operand");
        for register in
            inst.regs.iter_mut().take(inst.op.row().operands().len()).filter(|register| register.is_virtual())
        {
            let allocation = next();
            *register = allocation.as_reg().map_or(Reg::MEMORY, ours);
            if let Some(slot) = allocation.as_stack() {
                inst.address = self.layout.spill(slot.index());
            }
        }
        let base = if let Base::Reg(base) = &mut inst.address.base { Some(base) } else { None };
        for register in base.into_iter().chain([&mut inst.address.index]).filter(|register| register.is_virtual()) {
            *register = ours(next().as_reg().expect("an address takes registers"));
        }
        self.layout.resolve(&mut inst.address);
        match inst.op {
            Op::Entry | Op::UndefinedInt | Op::UndefinedVector => return,
            Op::ProbeDown => return frame::probe_down(inst.regs[0], &mut self.insts),
            Op::Return | Op::TailCall => self.layout.epilogue(&mut self.insts),
            _ => {}
        }
        self.insts.push(inst);
    }

    /// A move may fall between a compare and its use, so it must keep the flags.
    fn add_move(&mut self, from: Allocation, to: Allocation, vectors: Vectors) {
        let Some(from) = (if self.tracks { self.mirrors.copy(from, to) } else { Some(from) }) else { return };
        let [source, destination] = [from, to].map(|end| end.as_reg().map_or(Reg::MEMORY, ours));
        let class = if source == Reg::MEMORY { destination.class() } else { source.class() };
        let op = match (class, source, destination) {
            _ if source == destination => return,
            (Class::Int, _, Reg::MEMORY) => Op::Store,
            (Class::Int, ..) => Op::Mov,
            (Class::Vector, _, Reg::MEMORY) => vectors.widest(Op::StoreVector),
            (Class::Vector, Reg::MEMORY, _) => vectors.widest(Op::LoadVector),
            (Class::Vector, ..) => vectors.widest(Op::Movaps),
        };
        let inst = Inst::new(op, Width::Quad, &[destination, source]);
        self.insts
            .push(from.as_stack().or(to.as_stack()).map_or(inst, |slot| inst.at(self.layout.spill(slot.index()))));
    }
}

/// The registers that the function changes although it must preserve them.
fn saved_registers(function: &Function, output: &Output) -> RegSet {
    let moved = output.edits.iter().map(|(_, Edit::Move { to, .. })| to);
    let used = output.allocs.iter().chain(moved).filter_map(|allocation| allocation.as_reg()).map(ours);
    let probe = function.frame.probe.then_some(Reg::R11);
    let changed = used.chain(probe).chain(function.frame.base_pointer()).fold(RegSet::default(), RegSet::with);
    function.sites.iter().map(|site| site.clobbers).fold(changed, RegSet::union).intersection(function.frame.preserved)
}
