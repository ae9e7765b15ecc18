//! Where each virtual register is alive, and where more are alive than fit.
//!
//! Instruction `i` reads at point `2i` and writes at point `2i + 1`. The values that leave their blocks are numbered in the
//! order of their definitions, so those of one block are a run of bits in the sets that flow between blocks.

use hardie_ir::Id;
use hardie_mir::{Block, Class, Function, Inst, Op, Reg, RegSet, Site};

use crate::graph::{Graph, receivers};
use crate::groups::{Groups, reset};
use crate::operands::{self, Access, Effects};

/// How many words of sets may be visited for each instruction, beyond a number that any function may take.
const WORDS_PER_INST: usize = 512;
const FREE_WORDS: usize = 1 << 16;
/// Calls that together run less often than this are rare, and may save this many values.
const RARE: f32 = 0.2;
const MOST_RARE_SAVES: u32 = 6;
const NONE: u32 = u32::MAX;
/// In place of a bit that is still to be chosen.
const PENDING: u32 = NONE - 1;

/// The points from `start` up to `end`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    pub start: u32,
    pub end: u32,
}

/// Where an operand is kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Holder {
    /// In the instruction's row or address.
    Inst,
    /// In the binding with this index, which only its own register can serve.
    Binding(u32),
    /// In the binding with this index, which can be served from anywhere.
    LooseBinding(u32),
    /// At this index of the arguments of jumps.
    Argument(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Mention {
    pub register: Reg,
    pub inst: u32,
    pub access: Access,
    pub holder: Holder,
    /// The physical register that it must be in, or `NONE`.
    pub fixed: Reg,
    /// Whether the value is dead after the instruction.
    pub dies: bool,
}

/// An instruction at which some values must be out of their registers, or a call that some live across.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tight {
    pub inst: u32,
    /// How many.
    pub excess: u32,
    /// How many stay.
    kept: u32,
    /// Whether the registers are lost only once it has read its operands, as at a call.
    pub clobbers: bool,
}

#[derive(Default)]
pub(super) struct Liveness {
    /// In the order of the instructions.
    pub mentions: Vec<Mention>,
    /// The mentions that are arguments of jumps or tied, by index, each with the phi or the result that it flows to.
    flows: Vec<(u32, Reg)>,
    /// The indices of the mentions that must be in a given register.
    fixed: Vec<u32>,
    /// The block of each instruction.
    pub blocks: Vec<Block>,
    /// For each class, in order.
    pub tight: [Vec<Tight>; 2],
    /// How many registers of each class each instruction needs, with the values that live across it.
    pub pressure: Vec<[u32; 2]>,
    /// Whether some instruction leaves no register to spare.
    pub is_ever_full: bool,
    /// Whether some instruction may need more registers at once than regalloc2 is sure to keep.
    pub has_greedy_site: bool,
    /// Whether some instruction needs more than there are.
    pub has_excess: bool,
    /// For each instruction and one more: how many tight ones of each class, and how many that clobber, come before it.
    counts: Vec<([u32; 2], u32)>,
    /// For each instruction and one more, its first mention.
    first_mentions: Vec<u32>,
    ranges: Groups<Range>,
    /// The block that defines each value.
    homes: Vec<Block>,
    /// For each value its bit in the sets, or `NONE`.
    bits: Vec<u32>,
    crossing: Vec<Reg>,
    /// The mentions of values outside the blocks that define them.
    foreign: Vec<(Reg, Block)>,
    /// The first bit of each block's definitions, and one more.
    first_bits: Vec<u32>,
    words: usize,
    live_in: Vec<u64>,
    live_out: Vec<u64>,
    walk: Walk,
}

/// A number for each class, in the halves of one word, so that counting needs no array in memory.
type Counts = u64;

#[inline]
fn one_of(register: Reg) -> Counts {
    1 << (32 * register.class() as u32)
}

#[inline]
fn by_class(counts: Counts) -> [u32; 2] {
    [counts as u32, (counts >> 32) as u32]
}

/// The state of the backward walk that makes ranges.
#[derive(Default)]
struct Walk {
    /// For each value that is alive, the end of its range; otherwise 0.
    ends: Vec<u32>,
    alive: Counts,
    found: Vec<(usize, Range)>,
}

impl Walk {
    /// Makes a value alive up to `end`, and says whether it was dead.
    #[inline]
    fn open(&mut self, register: Reg, end: u32) -> bool {
        let own = &mut self.ends[register.virtual_index()];
        let was_dead = *own == 0;
        *own = if was_dead { end } else { *own };
        self.alive += one_of(register) * Counts::from(was_dead);
        was_dead
    }

    #[inline]
    fn close(&mut self, register: Reg, start: u32) {
        let end = std::mem::take(&mut self.ends[register.virtual_index()]);
        self.alive -= one_of(register);
        self.found.push((register.virtual_index(), Range { start, end }));
    }
}

/// Whether the arguments of `inst` can be moved into place at the last moment, which takes spare registers.
fn takes_loose_arguments(function: &Function, inst: &Inst) -> bool {
    let Effects { reads, writes } = Effects::of_site(function, inst);
    let disposable = match inst.op {
        Op::Call | Op::Invoke => writes,
        Op::Return | Op::TailCall => RegSet::CALLER_SAVED.minus(function.frame.preserved),
        _ => return false,
    };
    let mut spares = 1;
    operands::visit(inst, |register, _, _| spares += u32::from(register.is_virtual()));
    RegSet::CALLER_SAVED.minus(disposable).is_empty()
        && reads.minus(RegSet::CALLER_SAVED).is_empty()
        && RegSet::CALLER_SAVED.of_class(Class::Int).minus(reads).len() >= spares
}

/// Whether an instruction with fixed operands might not fit in the registers that are never reserved.
fn is_greedy(inst: &Inst, site: &Site) -> bool {
    let operands = (site.uses.range().len() + site.defs.range().len()) as u32;
    match inst.op {
        Op::Entry | Op::TlsAddress | Op::TlsModule => false,
        Op::Call | Op::Invoke => true,
        _ => operands + site.clobbers.len() > super::reserve::FEWEST_LEFT,
    }
}

/// Inline assembly that clobbers nothing, such as a barrier, is an instruction like any other.
#[inline]
fn is_like_call(function: &Function, inst: &Inst) -> bool {
    inst.op.has_site() && (inst.op != Op::Assembly || !function.sites[inst.immediate as usize].clobbers.is_empty())
}

/// How many of `registers` each class has.
fn room_in(registers: RegSet) -> [u32; 2] {
    [registers.of_class(Class::Int).len(), registers.of_class(Class::Vector).len()]
}

impl Liveness {
    /// Gives up, with false, if that would take too long.
    pub fn compute(&mut self, function: &Function, graph: &Graph, registers: RegSet) -> bool {
        self.find_mentions(function);
        self.number_crossing_values(function);
        let is_solved = self.solve(function, graph);
        if is_solved {
            self.find_ranges(function, registers);
            self.count(function);
        }
        is_solved
    }

    /// In ascending order.
    #[inline]
    pub fn ranges(&self, value: usize) -> &[Range] {
        self.ranges.get(value)
    }

    /// Makes rare calls save the values that live across them, where that spares each run of the function a push and a pop.
    pub fn spare_saved_registers(&mut self, function: &Function) {
        let calls = || self.tight[Class::Int as usize].iter().filter(|tight| tight.clobbers);
        let volatile = RegSet::CALLER_SAVED.of_class(Class::Int).len();
        let fewest = self.pressure.iter().map(|needed| needed[Class::Int as usize].saturating_sub(volatile)).max();
        let is_enough = |&count: &u32| {
            let frequency = |call: &Tight| function.blocks[self.blocks[call.inst as usize]].frequency;
            calls().filter(|call| call.kept > count).map(frequency).sum::<f32>() <= RARE
                && calls().map(|call| call.kept.saturating_sub(count)).sum::<u32>() <= MOST_RARE_SAVES
        };
        let most = calls().map(|call| call.kept).max().unwrap_or(0);
        let Some(count) = (fewest.unwrap_or(0)..most).rev().take_while(is_enough).last() else { return };
        for call in self.tight[Class::Int as usize].iter_mut().filter(|tight| tight.clobbers) {
            call.excess += call.kept.saturating_sub(count);
        }
        self.has_excess = true;
    }

    pub fn value_count(&self) -> usize {
        self.homes.len()
    }

    /// The arguments of jumps and the tied operands, each with the phi or the result that it flows to.
    #[inline]
    pub fn flows(&self) -> impl Iterator<Item = (&Mention, Reg)> {
        self.flows.iter().map(|&(index, receiver)| (&self.mentions[index as usize], receiver))
    }

    /// The mentions that must be in a given register.
    #[inline]
    pub fn fixed_mentions(&self) -> impl Iterator<Item = &Mention> {
        self.fixed.iter().map(|&index| &self.mentions[index as usize])
    }

    #[inline]
    pub fn mentions_of(&self, inst: u32) -> &[Mention] {
        &self.mentions[self.first_mentions[inst as usize] as usize..self.first_mentions[inst as usize + 1] as usize]
    }

    /// The positions in [`Self::tight`] of the instructions that read within `range`.
    #[inline]
    pub fn tight_within(&self, class: Class, range: Range) -> std::ops::Range<usize> {
        let before = |point: u32| self.counts[point.div_ceil(2) as usize].0[class as usize] as usize;
        before(range.start)..before(range.end)
    }

    /// Whether a value is alive on both sides of an instruction that clobbers registers.
    pub fn crosses_call(&self, ranges: &[Range]) -> bool {
        let crosses =
            |range: &Range| self.counts[range.end as usize / 2].1 > self.counts[range.start.div_ceil(2) as usize].1;
        ranges.iter().any(crosses)
    }

    fn find_mentions(&mut self, function: &Function) {
        self.mentions.clear();
        self.first_mentions.clear();
        self.foreign.clear();
        self.flows.clear();
        self.fixed.clear();
        self.blocks.clear();
        self.has_greedy_site = false;
        reset(&mut self.homes, function.virtual_count as usize, Block::NONE);
        for (block, data) in function.blocks.entries() {
            function.block_regs[data.params.range()].iter().for_each(|param| self.homes[param.virtual_index()] = block);
            self.blocks.resize(data.insts.end as usize, block);
            let first = self.mentions.len();
            let mut add = |mentions: &mut Vec<Mention>, inst: usize, register: Reg, access: Access, holder, fixed| {
                if register.is_virtual() {
                    if fixed != Reg::NONE {
                        self.fixed.push(mentions.len() as u32);
                    } else if access == Access::Tied {
                        self.flows.push((mentions.len() as u32, mentions[mentions.len() - 1].register));
                    }
                    mentions.push(Mention { register, inst: inst as u32, access, holder, fixed, dies: false });
                    let home = &mut self.homes[register.virtual_index()];
                    *home = if access.writes() { block } else { *home };
                }
            };
            let mentions = &mut self.mentions;
            for index in data.insts.range() {
                let inst = &function.insts[index];
                self.first_mentions.push(mentions.len() as u32);
                operands::visit(inst, |register, access, fixed| {
                    add(mentions, index, register, access, Holder::Inst, fixed)
                });
                if !inst.op.has_site() {
                    continue;
                }
                let site = &function.sites[inst.immediate as usize];
                let is_loose = takes_loose_arguments(function, inst);
                let used = if is_loose { Holder::LooseBinding } else { Holder::Binding };
                self.has_greedy_site |= !is_loose && is_greedy(inst, site);
                for at in site.uses.range() {
                    let binding = function.bindings[at];
                    add(mentions, index, binding.value, Access::Read, used(at as u32), binding.physical);
                }
                for at in site.defs.range() {
                    let binding = function.bindings[at];
                    add(mentions, index, binding.value, Access::Write, Holder::Binding(at as u32), binding.physical);
                }
            }
            for at in data.arguments.range() {
                let jump = data.insts.end as usize - 1;
                add(mentions, jump, function.block_regs[at], Access::Read, Holder::Argument(at as u32), Reg::NONE);
            }
            let params = if data.arguments.range().is_empty() { &[] } else { receivers(function, block) };
            self.flows.extend(((self.mentions.len() - params.len()) as u32..).zip(params.iter().copied()));
            let mentioned = self.mentions[first..].iter().map(|mention| (mention.register, block));
            self.foreign.extend(mentioned.filter(|(register, _)| self.homes[register.virtual_index()] != block));
        }
        self.first_mentions.push(self.mentions.len() as u32);
    }

    fn number_crossing_values(&mut self, function: &Function) {
        reset(&mut self.bits, self.homes.len(), NONE);
        reset(&mut self.first_bits, function.blocks.len() + 2, 0);
        for (register, _) in &self.foreign {
            let is_new = std::mem::replace(&mut self.bits[register.virtual_index()], PENDING) == NONE;
            self.first_bits[self.homes[register.virtual_index()].index() + 2] += u32::from(is_new);
        }
        let mut total = 0;
        for first in &mut self.first_bits {
            total += *first;
            *first = total;
        }
        reset(&mut self.crossing, total as usize, Reg::NONE);
        for &(register, _) in &self.foreign {
            if self.bits[register.virtual_index()] == PENDING {
                let next = &mut self.first_bits[self.homes[register.virtual_index()].index() + 1];
                (self.bits[register.virtual_index()], self.crossing[*next as usize]) = (*next, register);
                *next += 1;
            }
        }
        self.words = self.crossing.len().div_ceil(64);
    }

    fn set_of(&self, block: Block) -> std::ops::Range<usize> {
        block.index() * self.words..(block.index() + 1) * self.words
    }

    #[inline]
    fn find_live_out(&mut self, function: &Function, block: Block) {
        let Some((&first, others)) = function.successors(block).split_first() else { return self.live_out.fill(0) };
        let theirs = &self.live_in[self.set_of(first)];
        match (&mut self.live_out[..], theirs) {
            // Spares most functions a call of `memcpy`.
            ([own], [theirs]) => *own = *theirs,
            (own, _) => own.copy_from_slice(theirs),
        }
        for &successor in others {
            let theirs = &self.live_in[self.set_of(successor)];
            self.live_out.iter_mut().zip(theirs).for_each(|(own, theirs)| *own |= theirs);
        }
    }

    fn solve(&mut self, function: &Function, graph: &Graph) -> bool {
        let round = self.words * (function.blocks.len() + function.edges.len());
        let rounds = (FREE_WORDS + WORDS_PER_INST * function.insts.len()) / round.max(1);
        if rounds < 2 {
            return false;
        }
        reset(&mut self.live_out, self.words, 0);
        reset(&mut self.live_in, self.words * function.blocks.len(), 0);
        for &(register, block) in &self.foreign {
            let bit = self.bits[register.virtual_index()] as usize;
            self.live_in[block.index() * self.words + bit / 64] |= 1 << (bit % 64);
        }
        (0..rounds).any(|_| !self.flow_backward(function, graph))
    }

    /// One round, which says whether another is needed. Only what headers gain comes too late for their predecessors.
    fn flow_backward(&mut self, function: &Function, graph: &Graph) -> bool {
        let mut needs_another = false;
        for block in function.blocks.ids().rev() {
            self.find_live_out(function, block);
            for bit in self.first_bits[block.index()] as usize..self.first_bits[block.index() + 1] as usize {
                self.live_out[bit / 64] &= !(1 << (bit % 64));
            }
            let (set, mut gained) = (self.set_of(block), 0);
            for (own, &passing) in self.live_in[set].iter_mut().zip(&self.live_out) {
                gained |= passing & !*own;
                *own |= passing;
            }
            needs_another |= graph.is_header(block) && gained != 0;
        }
        needs_another
    }

    fn find_ranges(&mut self, function: &Function, registers: RegSet) {
        reset(&mut self.walk.ends, self.homes.len(), 0);
        self.walk.found.clear();
        self.tight.iter_mut().for_each(Vec::clear);
        reset(&mut self.pressure, function.insts.len(), [0; 2]);
        (self.is_ever_full, self.has_excess) = (false, false);
        let usual_room = room_in(registers);
        for (block, data) in function.blocks.entries().rev() {
            self.enter_from_below(function, block);
            for index in data.insts.range().rev() {
                let inst = &function.insts[index];
                let room = is_like_call(function, inst)
                    .then(|| room_in(registers.minus(Effects::of_site(function, inst).writes)));
                self.step(index, room.unwrap_or(usual_room), room.is_some());
            }
            for &param in &function.block_regs[data.params.range()] {
                self.walk.open(param, 2 * data.insts.start + 1);
                self.walk.close(param, 2 * data.insts.start);
            }
        }
        self.tight.iter_mut().for_each(|list| list.reverse());
        self.ranges.fill(self.homes.len(), self.walk.found.iter().rev().copied());
    }

    /// Goes from the start of the block after `block` to the end of `block`.
    fn enter_from_below(&mut self, function: &Function, block: Block) {
        if matches!(function.successors(block), [next] if next.0 == block.0 + 1) {
            return;
        }
        self.find_live_out(function, block);
        let (point, below) = (2 * function.blocks[block].insts.end, self.set_of(block).end);
        for (word, &live) in self.live_out.iter().enumerate() {
            let mut changed = live ^ self.live_in.get(below + word).copied().unwrap_or(0);
            while changed != 0 {
                let register = self.crossing[64 * word + changed.trailing_zeros() as usize];
                changed &= changed - 1;
                if !self.walk.open(register, point) {
                    self.walk.close(register, point);
                }
            }
        }
    }

    /// Walks back over an instruction.
    #[inline]
    fn step(&mut self, index: usize, room: [u32; 2], clobbers: bool) {
        let own = self.first_mentions[index] as usize..self.first_mentions[index + 1] as usize;
        let (walk, mentions, point) = (&mut self.walk, &mut self.mentions[own], 2 * index as u32);
        let (mut results, mut copies) = (0, 0);
        for mention in mentions.iter_mut().filter(|mention| mention.access.writes()) {
            mention.dies = walk.open(mention.register, point + 2);
            walk.close(mention.register, point + 1);
            results += one_of(mention.register);
        }
        let through = walk.alive;
        for mention in mentions.iter_mut().filter(|mention| !mention.access.writes()) {
            walk.open(mention.register, point + 1);
            mention.dies = walk.ends[mention.register.virtual_index()] == point + 1;
            let is_copied = !mention.dies & ((mention.access == Access::Tied) | (mention.fixed != Reg::NONE));
            copies += one_of(mention.register) * Counts::from(is_copied);
        }
        let [through, alive, before, after] =
            [through, walk.alive, walk.alive + copies, through + results].map(by_class);
        for (at, room) in room.into_iter().enumerate() {
            let needed = if clobbers { through[at] } else { before[at].max(after[at]) };
            let excess = needed.saturating_sub(room);
            self.pressure[index][at] = needed.max(alive[at]);
            self.is_ever_full |= needed >= room && room > 0;
            self.has_excess |= excess > 0;
            if excess > 0 || (clobbers && needed > 0) {
                self.tight[at].push(Tight { inst: index as u32, excess, kept: needed - excess, clobbers });
            }
        }
    }

    fn count(&mut self, function: &Function) {
        self.counts.clear();
        let (mut tight, mut calls) = ([0; 2], 0);
        let upcoming = |class: usize, count: u32| self.tight[class].get(count as usize).map_or(NONE, |next| next.inst);
        let mut next = [upcoming(0, 0), upcoming(1, 0)];
        for (index, inst) in (0..).zip(&function.insts) {
            self.counts.push((tight, calls));
            calls += u32::from(is_like_call(function, inst));
            for class in 0..2 {
                if next[class] == index {
                    tight[class] += 1;
                    next[class] = upcoming(class, tight[class]);
                }
            }
        }
        self.counts.push((tight, calls));
    }
}
