//! The fuzzers' checks, on seeded random bytes.

#[path = "../../fuzz/checks.rs"]
mod checks;

use std::sync::Mutex;

use crate::random::hold;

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
