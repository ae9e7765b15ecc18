//! Finds the *webs* of one class of registers in allocated code. A web is a set of definitions and uses that must name the
//! same register, so it can be given another as a whole.
//!
//! There is a point at the start of each block and after each instruction. Two webs may share a register if they share no
//! point.

use hardie_ir::{Id, IdVec};
use hardie_mir::{Block, Function, Inst, Reg, RegSet};

use super::Liveness;
use crate::groups::{Groups, Partition};
use crate::operands::{self, Access, Effects};

const NONE: u32 = u32::MAX;

/// The points from `start` up to `end`.
#[derive(Clone, Copy, Default)]
pub(super) struct Segment {
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Web {
    /// The hardware's number of its register.
    pub color: u8,
    pub is_fixed: bool,
}

/// A copy between two webs.
#[derive(Clone, Copy)]
pub(super) struct Affinity {
    pub ends: [u32; 2],
    pub frequency: f32,
    /// The point after the copy.
    pub point: u32,
}

#[derive(Default)]
pub(super) struct Webs {
    /// Those that have been found to be part of another have no segments.
    pub webs: Vec<Web>,
    pub segments: Groups<Segment>,
    pub affinities: Vec<Affinity>,
    /// The points where registers are lost to no web, and those registers.
    pub clobbers: Vec<(u32, RegSet)>,
    pub points: usize,
    partition: Partition,
    /// The web of each operand, in order.
    operands: Vec<u32>,
    /// For each register, its web and that web's last segment so far.
    open: [(u32, Segment); 16],
    entries: IdVec<Block, [u32; 16]>,
    found: Vec<(usize, Segment)>,
}

impl Webs {
    pub fn find(&mut self, function: &Function, liveness: &Liveness, registers: RegSet) {
        self.webs.clear();
        self.affinities.clear();
        self.clobbers.clear();
        self.operands.clear();
        self.found.clear();
        self.partition.reset(0);
        self.open = [(NONE, Segment::default()); 16];
        self.entries.reset(function.blocks.len(), [NONE; 16]);
        self.points = function.insts.len() + function.blocks.len();
        for (block, data) in function.blocks.entries() {
            let mut point = data.insts.start + block.0;
            for register in liveness.on_entry(block).intersection(registers).iter() {
                self.enter(block, register, point);
            }
            for inst in function.insts_of(block) {
                point += 1;
                self.add_inst(function, inst, point, registers, data.frequency);
            }
            for &next in function.successors(block) {
                for register in liveness.on_entry(next).intersection(registers).iter() {
                    let own = self.read(register, point + 1);
                    match &mut self.entries[next][usize::from(register.number())] {
                        vacant @ &mut NONE => *vacant = own,
                        &mut other => self.partition.join(other as usize, own as usize),
                    }
                }
            }
        }
        (0..16).for_each(|number| self.close(number));
        self.settle();
    }

    /// Makes everything name the web that stands for its set.
    fn settle(&mut self) {
        for web in 0..self.webs.len() {
            let (root, is_fixed) = (self.partition.find(web), self.webs[web].is_fixed);
            self.webs[root].is_fixed |= is_fixed;
        }
        let ends = self.affinities.iter_mut().flat_map(|affinity| &mut affinity.ends);
        ends.chain(&mut self.operands).for_each(|web| *web = self.partition.find(*web as usize) as u32);
        self.found.iter_mut().for_each(|(web, _)| *web = self.partition.find(*web));
        self.segments.fill(self.webs.len(), self.found.iter().copied());
    }

    #[inline]
    fn close(&mut self, number: usize) {
        let (web, segment) = self.open[number];
        if web != NONE {
            self.found.push((web as usize, segment));
        }
    }

    fn enter(&mut self, block: Block, register: Reg, point: u32) {
        let number = usize::from(register.number());
        match (self.entries[block][number], self.open[number]) {
            (NONE, _) => self.entries[block][number] = self.write(register, point, point + 1),
            (web, (open, segment)) if web == open && segment.end == point => self.open[number].1.end += 1,
            (web, _) => {
                self.close(number);
                self.open[number] = (web, Segment { start: point, end: point + 1 });
            }
        }
        debug_assert!(block.index() > 0, "{register:?} is read before it is written");
    }

    #[inline]
    fn read(&mut self, register: Reg, end: u32) -> u32 {
        let (web, segment) = &mut self.open[usize::from(register.number())];
        segment.end = segment.end.max(end);
        *web
    }

    #[inline]
    fn write(&mut self, register: Reg, start: u32, end: u32) -> u32 {
        let (number, web) = (usize::from(register.number()), self.partition.add() as u32);
        self.close(number);
        self.webs.push(Web { color: register.number(), is_fixed: false });
        self.open[number] = (web, Segment { start, end });
        web
    }

    #[inline]
    fn add_inst(&mut self, function: &Function, inst: &Inst, point: u32, registers: RegSet, frequency: f32) {
        let first = self.operands.len();
        let (mut results, mut count) = ([(Reg::NONE, Access::Write, false, 0); 4], 0);
        operands::visit(inst, |register, access, fixed| {
            if !registers.contains(register) {
                return;
            }
            if access.writes() {
                results[count] = (register, access, fixed != Reg::NONE, self.operands.len());
                count += 1;
                return self.operands.push(NONE);
            }
            let web = self.read(register, point + u32::from(access == Access::Tied));
            self.webs[web as usize].is_fixed |= fixed != Reg::NONE;
            if access == Access::Tied {
                count -= 1;
                self.operands[results[count].3] = web;
            }
            self.operands.push(web);
        });
        if inst.op.has_site() {
            self.add_site(function, inst, point, registers);
        }
        for &(register, access, is_fixed, at) in &results[..count] {
            self.operands[at] = self.write(register, point - u32::from(access == Access::EarlyWrite), point + 1);
            self.webs[self.operands[at] as usize].is_fixed = is_fixed;
        }
        if let &[destination, source] = &self.operands[first..]
            && operands::is_copy(inst, function.vectors)
        {
            self.affinities.push(Affinity { ends: [destination, source], frequency, point });
        }
    }

    fn add_site(&mut self, function: &Function, inst: &Inst, point: u32, registers: RegSet) {
        let Effects { reads, writes } = Effects::of_site(function, inst);
        for register in reads.intersection(registers).iter() {
            let web = self.read(register, point);
            self.webs[web as usize].is_fixed = true;
        }
        let clobbers = function.sites[inst.immediate as usize].clobbers;
        for register in writes.minus(clobbers).intersection(registers).iter() {
            let web = self.write(register, point, point + 1);
            self.webs[web as usize].is_fixed = true;
        }
        self.clobbers.push((point, clobbers.intersection(registers)));
    }

    /// Gives each operand the register of its web.
    pub fn rename(&self, function: &mut Function, registers: RegSet, mut register_of: impl FnMut(u32) -> Reg) {
        let mut webs = self.operands.iter();
        for inst in &mut function.insts {
            operands::edit(inst, |register| {
                if registers.contains(*register) {
                    *register = register_of(*webs.next().expect("a web for each operand"));
                }
            });
        }
    }
}
