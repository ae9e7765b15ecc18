//! Whole generated programs.

use hardie_generator::{generate, generate_constant, random_bytes};
use hardie_ir::interpret::Interpreter;
use hardie_ir::{Features, x86};

use super::Program;

#[test]
fn generated_programs_keep_their_meaning() {
    for seed in 0..600 {
        let generated = if seed % 4 == 0 { generate_constant } else { generate }(&random_bytes(seed, 600));
        let mut program = Program { module: generated.module, bodies: generated.bodies };
        let features = if seed % 3 == 0 { Features(x86::SSE41.0 | x86::POPCNT.0) } else { Features::default() };
        let legal = program.legalized(features).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let [before, after] = [&program.bodies, &legal].map(|bodies| {
            let mut interpreter = Interpreter::new(&program.module, bodies).unwrap();
            assert_eq!(interpreter.run_main(&[b"test"]), Ok(0), "seed {seed}");
            interpreter
        });
        for name in ["hash", "wild"] {
            let [expected, found] = [&before, &after].map(|interpreter| interpreter.variable(program.find(name)));
            assert_eq!(expected.first_conflict(&found), None, "`@{name}` of seed {seed}");
        }
    }
}
