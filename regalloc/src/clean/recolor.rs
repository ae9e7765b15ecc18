//! Gives webs other registers, so that both ends of a copy get the same one and fewer registers have to be saved.
//!
//! regalloc2 takes no hints, and picks among the free registers at random. Here the copies are visited from the hottest
//! down. One end moves to the register of the other, or both to a third, if need be after the few webs in the way have moved
//! aside. From then on the two move as one *chunk*. Last, each chunk takes the cheapest register that is free for it.
//!
//! The code is valid after every step, so the work can stop whenever its budget is spent.

use hardie_mir::{Class, Function, Reg, RegSet};

use super::webs::{Affinity, Segment, Webs};
use crate::groups::{Partition, reset};
use crate::wrap::Wrapping;

/// How many points may be looked at, for each that the function has.
const VISITS_PER_POINT: usize = 400;
/// What looking at a segment costs beyond its points.
const SEGMENT_COST: usize = 16;
/// How many chunks may be moved aside for one copy.
const MOST_BLOCKERS: usize = 4;
/// First the registers that need no saving, and among those and the others the ones with short encodings.
const PREFERENCE: [u8; 16] = [0, 1, 2, 6, 7, 8, 9, 10, 11, 3, 5, 14, 15, 12, 13, 4];
const NO_WEB: u32 = u32::MAX;

/// A set of the hardware's register numbers.
type Mask = u16;

fn mask(registers: RegSet) -> Mask {
    registers.iter().fold(0, |mask, register| mask | 1 << register.number())
}

fn cheapest(colors: Mask) -> Option<u8> {
    PREFERENCE.into_iter().find(|color| colors >> color & 1 != 0)
}

#[derive(Clone, Copy)]
struct Chunk {
    color: u8,
    is_fixed: bool,
    /// What it costs to look at.
    size: u32,
    /// The next web in its ring.
    next: u32,
}

#[derive(Default)]
pub(super) struct Colors {
    partition: Partition,
    chunks: Vec<Chunk>,
    /// The registers in use at each point.
    busy: Vec<Mask>,
    /// For each of those registers, its web at each point, or `NO_WEB` if it is clobbered.
    owners: [Vec<u32>; 16],
    allowed: Mask,
    budget: usize,
    affinities: Vec<Affinity>,
    blockers: Vec<(usize, u8)>,
}

/// The segments of the chunk that `first` is in.
fn segments<'a>(
    chunks: &'a [Chunk],
    webs: &'a Webs,
    first: usize,
) -> impl Iterator<Item = std::ops::Range<usize>> + 'a {
    let ring =
        std::iter::successors(Some(first), move |&web| Some(chunks[web].next as usize).filter(|&next| next != first));
    ring.flat_map(|web| webs.segments.get(web)).map(|&Segment { start, end }| start as usize..end as usize)
}

impl Colors {
    pub fn improve(&mut self, function: &Function, webs: &Webs, registers: RegSet, wrapping: &Wrapping) {
        self.start(webs);
        let used = self.busy.iter().fold(0, |all, busy| all | busy);
        let preserved = mask(function.frame.preserved.intersection(registers));
        self.allowed = mask(registers) & (used | !preserved);
        for (block, data) in function.blocks.entries().filter(|&(block, _)| !wrapping.has_frame(block)) {
            (data.insts.start + block.0..=data.insts.end + block.0)
                .for_each(|point| self.bar(webs, point as usize, preserved));
        }
        self.affinities.clone_from(&webs.affinities);
        self.affinities.sort_by(|first, second| second.frequency.total_cmp(&first.frequency));
        for index in 0..self.affinities.len() {
            self.coalesce(webs, self.affinities[index]);
        }
        self.budget = VISITS_PER_POINT * webs.points;
        for web in 0..self.chunks.len() {
            if self.chunks[web].size > 0 && self.chunks[web].color != PREFERENCE[0] && self.partition.find(web) == web {
                let choices = self.free_for(webs, web) | 1 << self.chunks[web].color;
                self.paint(webs, web, cheapest(choices).expect("it has its own"));
            }
        }
    }

    pub fn register(&mut self, web: u32, class: Class) -> Reg {
        Reg::physical(class, self.chunks[self.partition.find(web as usize)].color)
    }

    fn start(&mut self, webs: &Webs) {
        self.partition.reset(webs.webs.len());
        self.budget = VISITS_PER_POINT * webs.points;
        reset(&mut self.busy, webs.points, 0);
        // Entries mean something only where the register is busy.
        self.owners.iter_mut().for_each(|owners| owners.resize(owners.len().max(webs.points), NO_WEB));
        for &(point, lost) in &webs.clobbers {
            self.busy[point as usize] = mask(lost);
            self.owners.iter_mut().for_each(|owners| owners[point as usize] = NO_WEB);
        }
        self.chunks.clear();
        for (index, web) in webs.webs.iter().enumerate() {
            let size = webs.segments.get(index).iter().map(|own| own.end - own.start + SEGMENT_COST as u32).sum();
            self.chunks.push(Chunk { color: web.color, is_fixed: web.is_fixed, size, next: index as u32 });
            self.occupy(webs, index);
        }
    }

    /// Keeps `colors` free at `point`, as far as the chunks there can move.
    fn bar(&mut self, webs: &Webs, point: usize, colors: Mask) {
        for color in (0..16).filter(|color| colors >> color & 1 != 0) {
            if let Some(chunk) = self.owner(point, color) {
                let Some(refuge) = cheapest(self.free_for(webs, chunk) & !colors) else { continue };
                self.paint(webs, chunk, refuge);
            }
            self.busy[point] |= 1 << color;
            self.owners[usize::from(color)][point] = NO_WEB;
        }
    }

    fn occupy(&mut self, webs: &Webs, chunk: usize) {
        let color = self.chunks[chunk].color;
        for points in segments(&self.chunks, webs, chunk) {
            self.busy[points.clone()].iter_mut().for_each(|busy| *busy |= 1 << color);
            self.owners[usize::from(color)][points].fill(chunk as u32);
        }
    }

    fn vacate(&mut self, webs: &Webs, chunk: usize) {
        let others = !(1 << self.chunks[chunk].color);
        for points in segments(&self.chunks, webs, chunk) {
            self.busy[points].iter_mut().for_each(|busy| *busy &= others);
        }
    }

    fn paint(&mut self, webs: &Webs, chunk: usize, color: u8) {
        if self.chunks[chunk].color != color {
            self.vacate(webs, chunk);
            self.chunks[chunk].color = color;
            self.occupy(webs, chunk);
        }
    }

    /// Pays for a look at `chunk`, and says whether that may move.
    fn may_move(&mut self, chunk: usize) -> bool {
        let rest = self.budget.checked_sub(self.chunks[chunk].size as usize).filter(|_| !self.chunks[chunk].is_fixed);
        rest.map(|rest| self.budget = rest).is_some()
    }

    /// The other registers that `chunk` could have.
    fn free_for(&mut self, webs: &Webs, chunk: usize) -> Mask {
        if !self.may_move(chunk) {
            return 0;
        }
        let taken = |points: std::ops::Range<usize>| self.busy[points].iter().fold(0, |all, busy| all | busy);
        let narrow = |free: Mask, points| Some(free & !taken(points)).filter(|&free| free != 0);
        segments(&self.chunks, webs, chunk).try_fold(self.allowed, narrow).unwrap_or(0)
    }

    fn owner(&mut self, point: usize, color: u8) -> Option<usize> {
        let web = self.owners[usize::from(color)][point];
        (self.busy[point] >> color & 1 != 0 && web != NO_WEB).then(|| self.partition.find(web as usize))
    }

    fn coalesce(&mut self, webs: &Webs, affinity: Affinity) {
        let mut ends = affinity.ends.map(|web| self.partition.find(web as usize));
        let source_lives_on = self.owner(affinity.point as usize, self.chunks[ends[1]].color) == Some(ends[1]);
        if source_lives_on {
            return;
        }
        ends.sort_unstable_by_key(|&end| self.chunks[end].size);
        let [small, large] = ends;
        if self.chunks[small].color == self.chunks[large].color
            || self.move_together(webs, small, large)
            || self.push_into(webs, small, large)
            || self.push_into(webs, large, small)
        {
            self.partition.join(large, small);
            let absorbed = self.chunks[small];
            self.chunks[small].next = std::mem::replace(&mut self.chunks[large].next, absorbed.next);
            self.chunks[large].is_fixed |= absorbed.is_fixed;
            self.chunks[large].size += absorbed.size;
        }
    }

    /// Gives two chunks a register that is free for both.
    fn move_together(&mut self, webs: &Webs, small: usize, large: usize) -> bool {
        let [small_color, large_color] = [small, large].map(|chunk| self.chunks[chunk].color);
        let for_small = self.free_for(webs, small);
        if for_small >> large_color & 1 != 0 {
            self.paint(webs, small, large_color);
            return true;
        }
        let Some(color) = cheapest((for_small | 1 << small_color) & self.free_for(webs, large)) else { return false };
        self.paint(webs, small, color);
        // The two may overlap each other.
        let fits = self.free_for(webs, large) >> color & 1 != 0;
        if fits {
            self.paint(webs, large, color);
        } else {
            self.paint(webs, small, small_color);
        }
        fits
    }

    /// Gives `chunk` the register of `partner`, by moving aside what is in the way.
    fn push_into(&mut self, webs: &Webs, chunk: usize, partner: usize) -> bool {
        let color = self.chunks[partner].color;
        if !self.may_move(chunk) || !self.find_blockers(webs, chunk, partner) {
            return false;
        }
        self.vacate(webs, chunk);
        let is_possible = (0..self.blockers.len()).all(|index| {
            let refuge = cheapest(self.free_for(webs, self.blockers[index].0));
            refuge.map(|refuge| self.blockers[index].1 = refuge).is_some()
        });
        if is_possible {
            // They had one register, so they do not overlap each other.
            (0..self.blockers.len()).for_each(|index| self.paint(webs, self.blockers[index].0, self.blockers[index].1));
            self.chunks[chunk].color = color;
        }
        self.occupy(webs, chunk);
        is_possible
    }

    fn find_blockers(&mut self, webs: &Webs, chunk: usize, partner: usize) -> bool {
        let (color, mut last) = (self.chunks[partner].color, None);
        self.blockers.clear();
        for point in segments(&self.chunks, webs, chunk).flatten().filter(|&point| self.busy[point] >> color & 1 != 0) {
            let web = self.owners[usize::from(color)][point];
            if web == NO_WEB {
                return false;
            }
            if last.replace(web) == Some(web) {
                continue;
            }
            let blocker = self.partition.find(web as usize);
            if !self.blockers.iter().any(|&(known, _)| known == blocker) {
                if blocker == partner || self.chunks[blocker].is_fixed || self.blockers.len() == MOST_BLOCKERS {
                    return false;
                }
                self.blockers.push((blocker, color));
            }
        }
        true
    }
}
