//! Seeded cases. `HARDIE_SEED` chooses other ones, and `HARDIE_CASES` how many each test gets.

use std::panic::catch_unwind;

use quickcheck::{Arbitrary, Gen, QuickCheck, TestResult, Testable};

/// The bytes of one case. They are not shrunk: `hardie reduce` shrinks the program, which is quicker and goes further.
#[derive(Clone, Debug)]
struct Input {
    seed: u64,
    length: usize,
}

impl Arbitrary for Input {
    /// Byte by byte, since quickcheck's own numbers are often 0, 1 or the greatest.
    fn arbitrary(random: &mut Gen) -> Self {
        Self {
            seed: (0..8).fold(0, |seed, _| seed << 8 | u64::from(u8::arbitrary(random))),
            length: 64 << (u8::arbitrary(random) % 7),
        }
    }
}

struct Property<F>(F);

impl<F: Fn(&[u8]) + std::panic::RefUnwindSafe + 'static> Testable for Property<F> {
    fn result(&self, random: &mut Gen) -> TestResult {
        let input = Input::arbitrary(random);
        match catch_unwind(|| self.0(&hardie_generator::random_bytes(input.seed, input.length))) {
            Ok(()) => TestResult::passed(),
            Err(_) => TestResult::error(format!("{input:?}")),
        }
    }
}

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Calls `check` on the bytes of each case, of which there are usually so many.
pub fn hold(cases: u64, check: impl Fn(&[u8]) + std::panic::RefUnwindSafe + 'static) {
    let (random, cases) = (Gen::from_size_and_seed(1, setting("HARDIE_SEED", 1)), setting("HARDIE_CASES", cases));
    QuickCheck::new().rng(random).tests(cases).max_tests(cases).quickcheck(Property(check));
}

/// The seed of each case, of which there are usually so many.
pub fn seeds(cases: u64) -> impl Iterator<Item = u64> {
    (setting("HARDIE_SEED", 1) << 32..).take(setting("HARDIE_CASES", cases) as usize)
}

/// Gives a number below each limit. Two are mixed, since quickcheck's own are often 0, 1 or the greatest.
pub fn picker(seed: u64) -> impl FnMut(usize) -> usize {
    let mut random = Gen::from_size_and_seed(1, seed);
    move |limit| usize::from(u16::arbitrary(&mut random) ^ u16::arbitrary(&mut random)) % limit
}
