//! Choices, read from the input. Past its end they are pseudo-random, so whatever has begun can be finished.

use std::cell::Cell;

pub(crate) struct Entropy<'a> {
    bytes: &'a [u8],
    position: Cell<usize>,
    seed: u64,
}

/// The finalizer of SplitMix64.
fn scramble(word: u64) -> u64 {
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

impl<'a> Entropy<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: Cell::new(0), seed: 0 }
    }

    pub fn seeded(seed: u64) -> Self {
        Self { seed: scramble(seed), ..Self::new(&[]) }
    }

    /// How many bytes have been read.
    pub fn position(&self) -> usize {
        self.position.get()
    }

    pub fn remaining(&self) -> usize {
        self.bytes.len().saturating_sub(self.position())
    }

    pub fn byte(&self) -> u8 {
        let position = self.position.replace(self.position() + 1);
        let invented = || scramble(self.seed.wrapping_add((position as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        self.bytes.get(position).copied().unwrap_or_else(|| invented() as u8)
    }

    /// 64 arbitrary bits, for the price of two bytes.
    pub fn word(&self) -> u64 {
        scramble(self.below(1 << 16) + 1)
    }

    pub fn below(&self, limit: u64) -> u64 {
        let bytes = (64 - (limit - 1).leading_zeros()).div_ceil(8);
        (0..bytes).fold(0, |number, _| number << 8 | u64::from(self.byte())) % limit
    }

    pub fn between(&self, least: u64, most: u64) -> u64 {
        least + self.below(most - least + 1)
    }

    /// False for a zero byte, so that shrinking an input takes things away.
    pub fn one_in(&self, cases: u64) -> bool {
        self.below(cases) == cases - 1
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// One of `choices`, most often one of the last.
    pub fn recent<T: Copy>(&self, choices: &[T]) -> Option<T> {
        let byte = usize::from(self.byte());
        let window = [1, 2, 4, 64][byte >> 6].min(choices.len());
        choices.iter().rev().nth(byte.checked_rem(window)?).copied()
    }

    /// Up to `most` things.
    pub fn some<T>(&self, most: u64, make: impl Fn() -> T) -> Vec<T> {
        (0..self.between(0, most)).map(|_| make()).collect()
    }
}
