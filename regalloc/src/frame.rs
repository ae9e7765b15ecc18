//! Lays out the frame, and writes the prologue and epilogues with their unwind information.
//!
//! ```text
//! stack arguments     <- the canonical frame address (CFA), aligned to 16
//! return address
//! saved rbp           <- rbp, if it points to the frame
//! saved registers
//! guard and arrays       under a stack protector
//! slots and spills       the small and busy ones nearest to the register that addresses them
//! outgoing arguments  <- rsp
//! ```

use hardie_ir::{Align, IdVec};
use hardie_mir::{Address, Base, Condition, FlagUse, Fragment, Function, Inst, Op, Reg, RegSet, Slot, Span, Width};

use crate::graph::Graph;
use crate::operands::Effects;
use crate::wrap::Wrapping;

const PAGE: i64 = 4096;
const RED_ZONE: i64 = 128;
/// More pages than this are probed by a loop.
const MOST_UNROLLED_PROBES: i64 = 4;
const STACK_ALIGN: Align = Align::of(16);

#[derive(Default)]
pub(crate) struct Framer {
    layout: Layout,
    wrapping: Wrapping,
    insts: Vec<Inst>,
}

impl Framer {
    /// Gives an allocated function its frame, and its slots their addresses.
    pub fn add_frame(&mut self, function: &mut Function, graph: &Graph, optimize: bool) {
        let saved = saved_registers(function);
        self.layout.compute(function, saved);
        self.wrapping.forget();
        // A loop of probes would overwrite `r11` and the flags.
        if optimize && self.layout.has_prologue() && !(self.layout.probe && self.layout.reserved >= PAGE) {
            self.wrapping.compute(function, graph, saved, saved.len());
        }
        crate::debug::describe_frame(function, |address| self.layout.resolve(address));
        self.insts.clear();
        for block in function.blocks.ids() {
            let first = self.insts.len();
            if self.wrapping.starts_frame(graph, block) {
                self.layout.prologue(&mut self.insts, reads_flags(function.insts_of(block)));
            }
            for inst in function.insts_of(block) {
                match inst.op {
                    Op::Entry => continue,
                    Op::ProbeDown => {
                        probe_down(inst.regs[0], &mut self.insts);
                        continue;
                    }
                    Op::Return | Op::TailCall if self.wrapping.has_frame(block) => {
                        self.layout.epilogue(&mut self.insts)
                    }
                    _ => {}
                }
                let at = self.insts.len();
                self.insts.push(*inst);
                self.layout.resolve(&mut self.insts[at].address);
            }
            function.blocks[block].insts = Span::new(first, self.insts.len());
        }
        std::mem::swap(&mut function.insts, &mut self.insts);
        for fragment in function.statements.iter_mut().flat_map(|statement| &mut statement.fragments) {
            if let Fragment::Memory(address, _) = fragment {
                self.layout.resolve(address);
            }
        }
    }
}

/// Whether a block reads the flags that it starts with.
fn reads_flags(insts: &[Inst]) -> bool {
    let first = insts.iter().map(|inst| inst.op.row().flags).find(|&flags| flags != FlagUse::Keeps);
    matches!(first, Some(FlagUse::Reads | FlagUse::Updates))
}

/// The registers that the function changes although it must preserve them.
fn saved_registers(function: &Function) -> RegSet {
    let frame = &function.frame;
    let reserved =
        frame.probe.then_some(Reg::R11).into_iter().chain(frame.base_pointer()).fold(RegSet::default(), RegSet::with);
    let changed = function.insts.iter().map(|inst| Effects::of(function, inst).writes).fold(reserved, RegSet::union);
    let saved = changed.intersection(frame.preserved);
    if frame.frame_pointer { saved.without(Reg::RBP) } else { saved }
}

#[derive(Default)]
struct Layout {
    /// Without `rbp`, if that points to the frame.
    saved: RegSet,
    /// The vector registers to preserve, which cannot be pushed, and where the first one goes.
    saved_vectors: RegSet,
    vector_area: i32,
    frame_pointer: bool,
    /// Whether the distance from `rsp` to the frame is unknown.
    floating: bool,
    realign: bool,
    probe: bool,
    argument_in_r11: bool,
    /// The bytes from the CFA to the last saved register.
    pushed: i64,
    /// How far `rsp` moves after the pushes.
    reserved: i64,
    outgoing: i32,
    /// Whether slots are addressed from `rbp`.
    from_top: bool,
    base_pointer: Option<Reg>,
    slots: IdVec<Slot, i32>,
    order: Vec<Slot>,
}

fn adjust(op: Op, bytes: i64) -> Inst {
    Inst::new(op, Width::Quad, &[Reg::RSP, Reg::RSP]).with(bytes)
}

fn frame_is_at(register: Reg, offset: i64) -> Inst {
    Inst::new(Op::CfiFrame, Width::Quad, &[register]).with(offset)
}

fn lea(destination: Reg, base: Reg, displacement: i64) -> Inst {
    Inst::new(Op::Lea, Width::Quad, &[destination, Reg::MEMORY]).at(Address::at(Base::Reg(base), displacement as i32))
}

/// Touches the memory at `register` without changing it.
fn touch(register: Reg) -> Inst {
    Inst::new(Op::OrMemoryImm, Width::Long, &[Reg::MEMORY]).at(Address::at(Base::Reg(register), 0))
}

impl Layout {
    fn compute(&mut self, function: &Function, saved: RegSet) {
        let frame = &function.frame;
        let mut received = function.sites.iter().flat_map(|site| &function.bindings[site.defs.range()]);
        self.argument_in_r11 = frame.probe && received.any(|binding| binding.physical == Reg::R11);
        self.saved_vectors = saved.intersection(RegSet::VECTORS);
        let saved = self.saved_vectors.iter().fold(saved, RegSet::without);
        self.saved = saved;
        (self.frame_pointer, self.realign, self.probe) = (frame.frame_pointer, frame.realign, frame.probe);
        self.base_pointer = frame.base_pointer();
        self.floating = frame.dynamic || frame.realign;
        self.from_top = frame.frame_pointer && !frame.realign;
        self.pushed = 8 * (1 + i64::from(frame.frame_pointer) + saved.iter().count() as i64);
        self.outgoing = STACK_ALIGN.round_up(frame.outgoing_bytes.into()) as i32;

        // Each object gets its distance from the aligned end of the frame that it is addressed from.
        let start = if self.from_top { self.pushed } else { self.outgoing.into() } as u64;
        let (mut used, from_top) = (start, self.from_top);
        let mut place = |bytes: u64, align: Align| {
            let near = if from_top { align.round_up(used + bytes) } else { align.round_up(used) };
            used = if from_top { near } else { near + bytes };
            near as i32
        };
        self.order.clear();
        self.order.extend(frame.slots.ids());
        self.order_by_density(function);
        self.slots.reset(frame.slots.len(), 0);
        if !frame.guarded.is_empty() {
            frame.guarded.iter().for_each(|&slot| self.slots[slot] = -1);
            self.order.retain(|&slot| self.slots[slot] == 0);
        }
        let (before, after) = if from_top { (&frame.guarded[..], &[][..]) } else { (&[][..], &frame.guarded[..]) };
        for &slot in before {
            self.slots[slot] = place(frame.slots[slot].0.into(), frame.slots[slot].1);
        }
        self.vector_area = 0;
        if self.saved_vectors != RegSet::default() {
            self.vector_area = place(16 * self.saved_vectors.iter().count() as u64, STACK_ALIGN);
        }
        for &slot in self.order.iter().chain(after.iter().rev()) {
            self.slots[slot] = place(frame.slots[slot].0.into(), frame.slots[slot].1);
        }

        let is_empty = used == start && self.outgoing == 0;
        let total = used + if from_top { self.outgoing.into() } else { self.pushed } as u64;
        self.reserved = match is_empty && !frame.calls && !self.floating {
            true => 0,
            false if frame.realign => STACK_ALIGN.round_up(used) as i64,
            false => STACK_ALIGN.round_up(total) as i64 - self.pushed,
        };
        let fits_red_zone = frame.red_zone && !frame.calls && !self.floating && self.reserved <= RED_ZONE;
        let lowered = if fits_red_zone { std::mem::take(&mut self.reserved) as i32 } else { 0 };
        for offset in self.slots.iter_mut().chain([&mut self.vector_area]) {
            *offset = if from_top { 16 - *offset } else { *offset - lowered };
        }
    }

    /// Only the nearest slots can be reached with a displacement of one byte.
    fn order_by_density(&mut self, function: &Function) {
        let sizes = &function.frame.slots;
        self.slots.reset(sizes.len(), 1);
        if sizes.iter().map(|&(bytes, _)| u64::from(bytes)).sum::<u64>() > i8::MAX as u64 {
            for inst in &function.insts {
                if let Base::Slot(slot) = inst.address.base {
                    self.slots[slot] += 1;
                }
            }
        }
        self.order.sort_by_key(|&slot| (u64::from(sizes[slot].0) << 16) / self.slots[slot] as u64);
    }

    fn slot_base(&self) -> Base {
        Base::Reg(self.base_pointer.unwrap_or(if self.from_top { Reg::RBP } else { Reg::RSP }))
    }

    /// Replaces a base in the frame by a register.
    #[inline]
    fn resolve(&self, address: &mut Address) {
        let (base, offset) = match address.base {
            Base::Slot(slot) => (self.slot_base(), self.slots[slot]),
            Base::Incoming if self.frame_pointer => (Base::Reg(Reg::RBP), 16),
            Base::Incoming => (Base::Reg(Reg::RSP), (self.pushed + self.reserved) as i32),
            Base::AboveOutgoing => (Base::Reg(Reg::RSP), self.outgoing),
            _ => return,
        };
        *address = Address { base, ..address.plus(offset) };
    }

    /// Says that the CFA is now `depth` bytes above `rsp`, unless it is found through `rbp`.
    fn note_depth(&self, depth: i64, out: &mut Vec<Inst>) {
        if !self.frame_pointer {
            out.push(frame_is_at(Reg::RSP, depth));
        }
    }

    fn has_prologue(&self) -> bool {
        self.pushed > 8 || self.reserved > 0
    }

    fn prologue(&self, out: &mut Vec<Inst>, keeps_flags: bool) {
        let saved_at = |register, depth: i64| Inst::new(Op::CfiSaved, Width::Quad, &[register]).with(-depth);
        let mut depth = 8;
        if self.frame_pointer {
            depth = 16;
            out.extend([
                Inst::new(Op::Push, Width::Quad, &[Reg::RBP]),
                frame_is_at(Reg::RSP, depth),
                saved_at(Reg::RBP, depth),
            ]);
            out.extend([Inst::new(Op::Mov, Width::Quad, &[Reg::RBP, Reg::RSP]), frame_is_at(Reg::RBP, depth)]);
        }
        for register in self.saved.iter() {
            depth += 8;
            out.push(Inst::new(Op::Push, Width::Quad, &[register]));
            self.note_depth(depth, out);
            out.push(saved_at(register, depth));
        }
        if self.realign {
            out.push(adjust(Op::AndImm, -16));
        }
        let probed = if self.probe { self.reserved / PAGE * PAGE } else { 0 };
        self.probe_pages(probed, out);
        if self.reserved > probed {
            let rest = self.reserved - probed;
            out.push(if keeps_flags { lea(Reg::RSP, Reg::RSP, -rest) } else { adjust(Op::SubImm, rest) });
            self.note_depth(self.pushed + self.reserved, out);
        }
        out.extend(self.base_pointer.map(|base| Inst::new(Op::Mov, Width::Quad, &[base, Reg::RSP])));
        self.move_vectors(|register| Inst::new(Op::StoreVector, Width::Quad, &[Reg::MEMORY, register]), out);
    }

    /// Saves or restores the vector registers.
    fn move_vectors(&self, inst: impl Fn(Reg) -> Inst, out: &mut Vec<Inst>) {
        if self.saved_vectors != RegSet::default() {
            let homes = (0..).map(|index| Address::at(self.slot_base(), self.vector_area + 16 * index));
            out.extend(self.saved_vectors.iter().zip(homes).map(|(register, home)| inst(register).at(home)));
        }
    }

    /// Moves `rsp` down by whole pages, touching each. The loop keeps its limit in `r11`.
    fn probe_pages(&self, bytes: i64, out: &mut Vec<Inst>) {
        if bytes <= MOST_UNROLLED_PROBES * PAGE || self.argument_in_r11 {
            for page in 1..=bytes / PAGE {
                out.push(adjust(Op::SubImm, PAGE));
                self.note_depth(self.pushed + page * PAGE, out);
                out.push(touch(Reg::RSP));
            }
            return;
        }
        out.push(lea(Reg::R11, Reg::RSP, -bytes));
        if !self.frame_pointer {
            out.push(frame_is_at(Reg::R11, self.pushed + bytes));
        }
        out.extend([Inst::bare(Op::Mark), adjust(Op::SubImm, PAGE), touch(Reg::RSP)]);
        out.extend(repeat_while_above(Reg::R11));
        self.note_depth(self.pushed + bytes, out);
    }

    fn epilogue(&self, out: &mut Vec<Inst>) {
        self.move_vectors(|register| Inst::new(Op::LoadVector, Width::Quad, &[register, Reg::MEMORY]), out);
        if !self.has_prologue() {
            return;
        }
        let pop = |register| [Op::Pop, Op::CfiRestored].map(|op| Inst::new(op, Width::Quad, &[register]));
        if self.floating {
            out.push(lea(Reg::RSP, Reg::RBP, 16 - self.pushed));
        } else if self.reserved > 0 {
            out.push(adjust(Op::AddImm, self.reserved));
            self.note_depth(self.pushed, out);
        }
        let mut depth = self.pushed;
        for register in self.saved.iter().rev() {
            depth -= 8;
            out.extend(pop(register));
            self.note_depth(depth, out);
        }
        if self.frame_pointer {
            out.extend(pop(Reg::RBP).into_iter().chain([frame_is_at(Reg::RSP, 8)]));
        }
    }
}

fn repeat_while_above(limit: Reg) -> [Inst; 2] {
    [Inst::new(Op::Cmp, Width::Quad, &[Reg::RSP, limit]), Inst::bare(Op::BranchToMark).when(Condition::Above)]
}

/// Moves `rsp` down past `limit`, touching each page on the way and then `limit` itself.
fn probe_down(limit: Reg, out: &mut Vec<Inst>) {
    out.extend([Inst::bare(Op::Mark), touch(Reg::RSP), adjust(Op::SubImm, PAGE)]);
    out.extend(repeat_while_above(limit));
    out.push(touch(limit));
}
