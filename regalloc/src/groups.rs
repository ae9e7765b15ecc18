//! Lists under dense keys, in two flat arrays.

use std::ops::Range;

pub(crate) struct Groups<T> {
    /// Where the list of each key starts, and where the last ends.
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { starts: Vec::new(), items: Vec::new() }
    }
}

impl<T: Copy> Groups<T> {
    /// Sorts `pairs` by their keys, which are below `keys`. Items of one key keep their order.
    pub fn fill(&mut self, keys: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) {
        self.starts.clear();
        self.starts.resize(keys + 2, 0);
        self.items.clear();
        let Some((_, filler)) = pairs.clone().next() else { return };
        pairs.clone().for_each(|(key, _)| self.starts[key + 2] += 1);
        let mut total = 0;
        for start in &mut self.starts {
            total += *start;
            *start = total;
        }
        self.items.resize(total as usize, filler);
        pairs.for_each(|(key, item)| {
            let next = &mut self.starts[key + 1];
            self.items[*next as usize] = item;
            *next += 1;
        });
    }

    #[inline]
    fn range(&self, key: usize) -> Range<usize> {
        self.starts[key] as usize..self.starts[key + 1] as usize
    }

    #[inline]
    pub fn get(&self, key: usize) -> &[T] {
        &self.items[self.range(key)]
    }

    #[inline]
    pub fn get_mut(&mut self, key: usize) -> &mut [T] {
        let range = self.range(key);
        &mut self.items[range]
    }
}

/// Makes `list` hold `length` copies of `value`.
#[inline]
pub(crate) fn reset<T: Clone>(list: &mut Vec<T>, length: usize, value: T) {
    list.clear();
    list.resize(length, value);
}

/// Disjoint sets of dense numbers.
#[derive(Default)]
pub(crate) struct Partition {
    parents: Vec<u32>,
}

impl Partition {
    /// Puts each number below `count` in a set of its own.
    pub fn reset(&mut self, count: usize) {
        self.parents.clear();
        self.parents.extend(0..count as u32);
    }

    /// Adds the next number, in a set of its own.
    #[inline]
    pub fn add(&mut self) -> usize {
        self.parents.push(self.parents.len() as u32);
        self.parents.len() - 1
    }

    /// The number that stands for the set of `member`.
    #[inline]
    pub fn find(&mut self, mut member: usize) -> usize {
        while self.parents[member] as usize != member {
            self.parents[member] = self.parents[self.parents[member] as usize];
            member = self.parents[member] as usize;
        }
        member
    }

    /// Moves the set of `absorbed` into that of `kept`.
    #[inline]
    pub fn join(&mut self, kept: usize, absorbed: usize) {
        let (kept, absorbed) = (self.find(kept), self.find(absorbed));
        self.parents[absorbed] = kept as u32;
    }
}
