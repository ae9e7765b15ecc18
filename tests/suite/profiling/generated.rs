//! Generated programs keep their result, and their paths and counts are the interpreter's.
//!
//! The last program of each test stays in `target/tmp`.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use hardie::instrument::trace::{Log, Replay, Step};
use hardie::instrument::{Program, Stage};
use hardie::ir::interpret::Interpreter;
use hardie::ir::{Block, Dominators, Function, Global, IdVec, Loop, Loops, Opcode};
use hardie::{Level, Options, check};

use super::{Profile, profile};
use crate::random::hold;
use crate::sandbox::Sandbox;

const SAVE_HASH: &str = r#"
#include <stdio.h>
extern char hash[8];
__attribute__((destructor)) static void save(void) { fwrite(hash, 8, 1, fopen("hash", "w")); }
"#;

/// A block that is entered, after its function and the block that is left.
type Edge = (Global, Option<Block>, Block);

/// Builds programs with `instrumentation`, and gives `judge` each as that saw it, with the interpreter's path.
/// `judge` runs `a.out`, and says how much it has compared.
fn compare(instrumentation: &'static str, cases: u64, judge: fn(&Sandbox, Program, &[Edge]) -> usize) {
    let (sandbox, compared) = (Sandbox::new(&[("save.c", SAVE_HASH)]), std::sync::Arc::new(AtomicUsize::new(0)));
    sandbox.run("cc -c save.c");
    let total = compared.clone();
    hold(cases, move |bytes| {
        let hardie_generator::Program { module, bodies } = hardie_generator::generate(&bytes[1..]);
        let text = check::text(&module, &bodies, |_| true);
        let mut options = Options::at([Level::O0, Level::O2, Level::O2, Level::Os][usize::from(bytes[0] % 4)]);
        let kept = format!("{}/{instrumentation}-{:?}.ll", env!("CARGO_TARGET_TMPDIR"), options.optimizer.level);
        std::fs::write(kept, &text).unwrap();

        let chosen = hardie::instrument::parse(instrumentation).unwrap();
        let load = if chosen.stage() == Stage::Input { Program::read } else { Program::inline };
        let (mut module, bodies) = hardie::read(text.as_bytes(), &options.reader).unwrap();
        let program = load(&mut module, &bodies, &options.optimizer).unwrap();
        let (edges, hash) = interpret(&program);

        options.optimizer.instrument.push(chosen);
        options.optimizer.verify_each = true;
        sandbox.write("program.o", hardie::compile(text.as_bytes(), &options).unwrap().bytes);
        sandbox.run("cc program.o save.o -lm -l:libstdc++.so.6 -l:libatomic.so.1");
        let assert_hash = || assert_eq!(sandbox.read("hash"), hash);
        // Here the samples are mixed with plain entries, and the variants are off.
        sandbox.run("HARDIE_LOOPS_RATE=3 ./a.out");
        assert_hash();
        compared.fetch_add(judge(&sandbox, program, &edges), Ordering::Relaxed);
        assert_hash();
    });
    assert!(total.load(Ordering::Relaxed) >= 10, "the programs do too little");
}

fn interpret(program: &Program) -> (Vec<Edge>, Vec<u8>) {
    let module = &*program.module;
    let bodies: IdVec<Global, _> = module.globals.ids().map(|global| program.body(global).cloned()).collect();
    let edges = RefCell::new(Vec::new());
    let mut interpreter = Interpreter::new(module, &bodies).unwrap();
    interpreter.on_block = Some(Box::new(|global, from, to| edges.borrow_mut().push((global, from, to))));
    assert_eq!(interpreter.run_main(&[b"program"]), Ok(0));
    assert!(interpreter.is_determined());
    (edges.take(), interpreter.variable(module.global_named("hash").unwrap()).bytes())
}

fn judge_path(sandbox: &Sandbox, program: Program, edges: &[Edge]) -> usize {
    sandbox.run("HARDIE_VARIANT=trace ./a.out");
    let bytes = sandbox.read("hardie.trace");
    let (log, mut replay, mut path) = (Log::new(&bytes).unwrap(), Replay::default(), Vec::new());
    assert!(replay.add(program, &log.modules()) && log.early_end.is_none());
    let mut note = |step: Step| {
        if let Step::Block(visit, block) = step {
            path.push((visit.global, block));
        }
        ControlFlow::Continue(())
    };
    replay.walk(&log, &mut note).unwrap();
    assert_eq!(path, edges.iter().map(|&(global, _, block)| (global, block)).collect::<Vec<_>>());
    path.len()
}

/// The block whose branch decides whether an iteration begins, as the manual defines it.
fn test_at_top(function: &Function, dominators: &Dominators, loops: &Loops, of: Loop) -> Option<Block> {
    let stays = |block: Block| function.successors(block).iter().filter(|edge| loops.contains(of, edge.block)).count();
    let test = *loops.blocks(of).iter().take(32).find(|&&block| stays(block) < function.successors(block).len())?;
    let branch = Some(function.terminator(test)).filter(|&last| function.opcode(last) == Opcode::Branch)?;
    let is_gathered = function.phis(test).any(|phi| phi == function.operand(branch, 0));
    let mut latches = function.predecessors(loops.header(of)).iter().filter(|edge| loops.contains(of, edge.block));
    let is_before = latches.all(|latch| latch.block != test && dominators.dominates(test, latch.block));
    (is_before && (test == loops.header(of) || is_gathered)).then_some(test)
}

fn judge_counts(sandbox: &Sandbox, program: Program, edges: &[Edge]) -> usize {
    let mut expected = Profile::new();
    for (global, function) in program.functions() {
        let dominators = Dominators::new(function);
        let loops = Loops::new(function, &dominators);
        let mut all: Vec<Loop> = loops.all().collect();
        all.sort_by_key(|&of| loops.header(of));
        let own: Vec<(Block, Block)> =
            edges.iter().filter(|edge| edge.0 == global).filter_map(|&(_, from, to)| Some((from?, to))).collect();
        for (of, number) in all.into_iter().zip(1..) {
            let (header, test) = (loops.header(of), test_at_top(function, &dominators, &loops, of));
            let entries = own.iter().filter(|&&(from, to)| to == header && !loops.contains(of, from)).count();
            let begins = |&&(from, to): &&_| test.map_or(to == header, |test| from == test && loops.contains(of, to));
            let label = format!("{}: {}, loop {number}", program.module.name, program.module.globals[global].name);
            expected.extend((entries > 0).then(|| (label, [entries as u64, own.iter().filter(begins).count() as u64])));
        }
    }
    assert_eq!(profile(&sandbox.run("HARDIE_LOOPS_RATE=1 HARDIE_VARIANT=loops ./a.out")), expected);
    expected.len()
}

#[test]
fn paths() {
    compare("trace", 24, judge_path);
}

#[test]
fn exact_counts() {
    compare("loops", 24, judge_counts);
}

#[test]
fn samples_of_every_entry() {
    compare("loops:sampled", 24, judge_counts);
}

#[test]
fn paths_of_variants() {
    compare("variants:trace+branches", 12, judge_path);
}

#[test]
fn counts_of_variants() {
    compare("variants:trace,loops", 12, judge_counts);
}
