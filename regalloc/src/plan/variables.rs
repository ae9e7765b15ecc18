//! Joins a phi with its operands where their lives do not overlap, the hottest edges first. The result is a *variable*:
//! it has one spill slot, so an edge costs nothing while the variable is in memory.

use hardie_mir::{Function, Reg};

use super::edits::Edits;
use super::liveness::{Holder, Liveness, Range};
use crate::groups::{Partition, reset};

/// A variable with more ranges than this takes in no further values.
const MOST_RANGES: usize = 4096;
const ALONE: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Variables {
    partition: Partition,
    /// For each value, the one that stands for its variable.
    roots: Vec<u32>,
    /// For each variable of several values, its place in `merged`.
    lists: Vec<u32>,
    merged: Vec<Vec<Range>>,
    /// How many of those are in use.
    merged_count: usize,
    /// The frequency, argument and parameter of each edge's copies.
    copies: Vec<(f32, Reg, Reg)>,
    absorbed: Vec<Range>,
}

impl Variables {
    /// `joins_tied` also joins each result with the operand that it overwrites.
    pub fn coalesce(&mut self, function: &Function, liveness: &Liveness, edits: &Edits, joins_tied: bool) {
        let count = function.virtual_count as usize;
        self.partition.reset(count);
        reset(&mut self.lists, count, ALONE);
        self.merged_count = 0;
        self.copies.clear();
        for (mention, receiver) in liveness.flows() {
            // A constant that may be spilled must stay a variable of its own, to be made again.
            if joins_tied || (mention.holder != Holder::Inst && edits.recipe(mention.register).is_none()) {
                let frequency = function.blocks[liveness.blocks[mention.inst as usize]].frequency;
                self.copies.push((frequency, mention.register, receiver));
            }
        }
        // Frequencies are not negative, so their bits order them.
        self.copies.sort_by_key(|&(frequency, ..)| !frequency.to_bits());
        for index in 0..self.copies.len() {
            let (_, argument, param) = self.copies[index];
            let ends = [argument, param].map(|end| self.partition.find(end.virtual_index()));
            self.try_joining(liveness, ends);
        }
        self.roots.clear();
        self.roots.extend((0..count).map(|value| self.partition.find(value) as u32));
    }

    /// The variable of a value that was there before any was spilled.
    #[inline]
    pub fn of(&self, register: Reg) -> usize {
        self.roots[register.virtual_index()] as usize
    }

    /// In ascending order.
    #[inline]
    pub fn ranges<'a>(&'a self, liveness: &'a Liveness, variable: usize) -> &'a [Range] {
        self.merged.get(self.lists[variable] as usize).map_or_else(|| liveness.ranges(variable), Vec::as_slice)
    }

    fn try_joining(&mut self, liveness: &Liveness, mut ends: [usize; 2]) {
        ends.sort_unstable_by_key(|&end| self.ranges(liveness, end).len());
        let ([small, large], [few, many]) = (ends, ends.map(|end| self.ranges(liveness, end)));
        let overlaps = |own: &Range| {
            many.get(many.partition_point(|other| other.end <= own.start)).is_some_and(|other| other.start < own.end)
        };
        if small == large || many.len() > MOST_RANGES || few.iter().any(overlaps) {
            return;
        }
        let mut absorbed = std::mem::take(&mut self.absorbed);
        absorbed.clear();
        absorbed.extend_from_slice(self.ranges(liveness, small));
        if self.lists[large] == ALONE {
            self.lists[large] = self.merged_count as u32;
            self.merged_count += 1;
            self.merged.resize_with(self.merged.len().max(self.merged_count), Vec::new);
            liveness.ranges(large).clone_into(&mut self.merged[self.merged_count - 1]);
        }
        let list = &mut self.merged[self.lists[large] as usize];
        let mut unmoved = list.len();
        list.extend_from_slice(&absorbed);
        for (earlier, &range) in absorbed.iter().enumerate().rev() {
            let at = list[..unmoved].partition_point(|other| other.start < range.start);
            list.copy_within(at..unmoved, at + earlier + 1);
            (list[at + earlier], unmoved) = (range, at);
        }
        self.absorbed = absorbed;
        self.partition.join(large, small);
    }
}
