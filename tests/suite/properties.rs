//! The fuzzers' checks, on seeded random bytes.
//!
//! `HARDIE_SEED` chooses other cases, and `HARDIE_CASES` how many each property gets.

#[path = "../../fuzz/checks.rs"]
mod checks;

use std::panic::catch_unwind;
use std::sync::Mutex;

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

pub fn hold(cases: u64, check: impl Fn(&[u8]) + std::panic::RefUnwindSafe + 'static) {
    let (random, cases) = (Gen::from_size_and_seed(1, setting("HARDIE_SEED", 1)), setting("HARDIE_CASES", cases));
    QuickCheck::new().rng(random).tests(cases).max_tests(cases).quickcheck(Property(check));
}

#[test]
fn differential() {
    hold(200, checks::differential);
}

#[test]
fn passes() {
    hold(300, checks::passes);
}

#[test]
fn vectorizers() {
    static REMARKS: Mutex<String> = Mutex::new(String::new());
    hold(100, |bytes| REMARKS.lock().unwrap().push_str(&checks::vectorizers(&bytes[..bytes.len().min(1024)])));
    let remarks = REMARKS.lock().unwrap();
    for (remark, least) in [
        ("loop vectorized", 40),
        ("after 2 tests", 4),
        ("stores vectorized", 10),
        ("values vectorized", 2),
        ("accumulators vectorized", 1),
    ] {
        assert!(remarks.matches(remark).count() >= least, "too few cases with `{remark}`:\n{remarks}");
    }
}

#[test]
fn regalloc() {
    hold(60, checks::regalloc);
}

#[test]
fn coverage() {
    hold(40, checks::coverage);
}

#[test]
fn debug_info() {
    hold(40, checks::debug_info);
}

#[test]
fn round_trip() {
    hold(200, checks::round_trip);
}

#[test]
fn folding() {
    hold(200, checks::folding);
}

#[test]
fn endless() {
    hold(60, |bytes| {
        let hardie_generator::Program { module, bodies } = hardie_generator::generate_endless(bytes);
        let options = hardie::Options { emit: hardie::Emit::Llvm, ..Default::default() };
        let text = hardie::compile_module(module, &bodies, &options).unwrap().bytes;
        let (module, bodies) = hardie::read(&text, &Default::default()).unwrap();
        let mut interpreter = hardie::ir::interpret::Interpreter::new(&module, &bodies).unwrap();
        interpreter.fuel = 1000;
        assert!(interpreter.run_main(&[b"endless"]).is_err() && interpreter.fuel == 0, "the optimized program ends");
    });
}

/// A pass that no generated program needs is one that the fuzzers do not test.
#[test]
fn every_pass_changes_some_generated_program() {
    let optimized = |seed: u64, disabled: Option<hardie::Pass>| {
        let bytes = hardie_generator::random_bytes(seed, 1500);
        let hardie_generator::Program { module, bodies } = hardie_generator::generate(&bytes);
        let mut options = hardie::Options { emit: hardie::Emit::Llvm, ..Default::default() };
        options.optimizer.disabled.extend(disabled);
        hardie::compile_module(module, &bodies, &options).unwrap().bytes
    };
    let mut idle: Vec<_> = hardie::Pass::ALL.to_vec();
    // Nothing switches it off.
    idle.retain(|&pass| pass != hardie::Pass::AlwaysInline);
    for seed in 0..300 {
        let whole = optimized(seed, None);
        idle.retain(|&pass| optimized(seed, Some(pass)) == whole);
        if idle.is_empty() {
            return;
        }
    }
    panic!("these change nothing: {idle:?}");
}

/// Damages the fuzzer's seeds in a few places, mostly with pieces of themselves.
fn hold_near_seeds(target: &str, cases: u64, check: fn(&[u8])) {
    let folder = std::fs::read_dir(format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut seeds: Vec<_> = folder.map(|entry| std::fs::read(entry.unwrap().path()).unwrap()).collect();
    seeds.sort();
    hold(cases, move |bytes| {
        let mut numbers = bytes.chunks(2).map(|pair| usize::from(pair[0]) << 8 | usize::from(pair[1]));
        let mut below = |limit: usize| numbers.next().unwrap() % limit;
        let mut input = seeds[below(seeds.len())].clone();
        for _ in 0..=below(4) {
            let (length, kind) = (1 + below(12), below(4));
            let (to, from) = (below(input.len() - length), below(input.len() - length));
            match kind {
                0 => input[to] ^= 1 << below(8),
                1 => input[to] = input[from],
                2 => input.copy_within(from..from + length, to),
                _ => _ = input.drain(to..to + length),
            }
        }
        check(&input);
    });
}

#[test]
fn reader() {
    hold_near_seeds("reader", 3000, checks::reader);
}

#[test]
fn assembler() {
    hold_near_seeds("assembler", 300, checks::assembler);
}
