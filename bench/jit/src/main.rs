//! The time from starting to build a function to the return of its first call, in a JIT that is already running.
//!
//!     cargo run --release --manifest-path bench/jit/Cargo.toml [ROUNDS]
//!
//! The compilers take turns, and each figure is a median. Cranelift gets the faster of its two register allocators when
//! it does not optimize. The run fails if hardie is ever the slower.

mod cranelift;
mod ours;
mod program;

use std::process::ExitCode;
use std::time::Instant;

use cranelift::Cranelift;
use hardie::{Jit, Level, Options};
use program::{CELLS, Compiler};

/// How many functions a compiler gets in one turn, so that it is measured with warm caches.
const TURN: usize = 20;

/// The median of each compiler, in microseconds.
fn measure(compilers: &mut [Box<dyn Compiler>], length: usize, rounds: usize) -> Vec<f64> {
    let (program, mut times) = (program::generate(length), vec![Vec::new(); compilers.len()]);
    for _ in 0..rounds {
        for (compiler, times) in compilers.iter_mut().zip(&mut times) {
            for _ in 0..TURN {
                let (name, seed) = (format!("f{}", times.len()), times.len() as i64);
                let (mut cells, mut expected_cells) = ([3; CELLS], [3; CELLS]);
                let start = Instant::now();
                let result = compiler.run(&name, &program, &mut cells, seed);
                times.push(start.elapsed().as_secs_f64() * 1e6);
                assert_eq!((result, cells), (program::evaluate(&program, &mut expected_cells, seed), expected_cells));
            }
        }
    }
    times.iter_mut().map(|times| *times.select_nth_unstable_by(rounds * TURN / 2, f64::total_cmp).1).collect()
}

fn main() -> ExitCode {
    let rounds = std::env::args().nth(1).map_or(25, |word| word.parse().expect("the argument is a number of rounds"));
    let mut is_never_slower = true;
    println!("instructions  optimized  hardie (µs)  Cranelift (µs)  faster by");
    for length in [20, 2000] {
        for (level, settings) in [
            (Level::O0, &[("none", "single_pass"), ("none", "backtracking")][..]),
            (Level::O2, &[("speed", "backtracking")]),
        ] {
            let mut compilers: Vec<Box<dyn Compiler>> = vec![Box::new(Jit::new(Options::at(level)))];
            compilers.extend(settings.iter().map(|(level, allocator)| Box::new(Cranelift::new(level, allocator)) as _));
            let medians = measure(&mut compilers, length, rounds);
            let (ours, theirs) = (medians[0], medians[1..].iter().copied().fold(f64::INFINITY, f64::min));
            let optimized = if level == Level::O0 { "no" } else { "yes" };
            println!("{length:>12}  {optimized:>9}  {ours:>11.1}  {theirs:>14.1}  {:>8.2}×", theirs / ours);
            is_never_slower &= ours <= theirs;
        }
    }
    if is_never_slower { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
