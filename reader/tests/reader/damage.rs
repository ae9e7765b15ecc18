//! Whatever is done to an input, reading it and showing the error never panics.

use hardie_reader::render;

use crate::{EVERYTHING, EVERYTHING_BITCODE, try_load};

const ROUNDS: usize = 3000;

/// A seeded xorshift generator.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % bound as u64) as usize
    }
}

fn is_refused(input: &[u8]) -> bool {
    try_load(input).is_err_and(|error| render(&error, "input", input).starts_with("error: "))
}

#[test]
fn truncated_inputs_are_refused() {
    // From the first global on, the text always refers to something further down.
    let first_reference = EVERYTHING.find("@alias").unwrap();
    for length in (first_reference..EVERYTHING.trim_end().len()).step_by(7) {
        assert!(is_refused(&EVERYTHING.as_bytes()[..length]), "{length}");
    }
    for length in (1..EVERYTHING_BITCODE.len() - 4).step_by(7) {
        assert!(is_refused(&EVERYTHING_BITCODE[..length]), "{length}");
    }
}

#[test]
fn text_with_exchanged_words() {
    let (words, mut random): (Vec<&str>, _) = (EVERYTHING.split(' ').collect(), Random(1));
    let mut damaged = || {
        let mut words = words.clone();
        let (place, other) = (random.below(words.len()), random.below(words.len()));
        words[place] = words[other];
        words.join(" ")
    };
    let refused = (0..ROUNDS).filter(|_| is_refused(damaged().as_bytes())).count();
    assert!(refused > ROUNDS / 2, "{refused}");
}

#[test]
fn bitcode_with_flipped_bits() {
    let mut random = Random(2);
    let mut damaged = || {
        let (mut bytes, bit) = (EVERYTHING_BITCODE.to_vec(), random.below(8 * EVERYTHING_BITCODE.len()));
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    };
    let refused = (0..ROUNDS).filter(|_| is_refused(&damaged())).count();
    assert!(refused > ROUNDS / 10, "{refused}");
}
