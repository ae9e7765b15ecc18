//! Turns any bytes into a valid, terminating program that is free of undefined behaviour.
//!
//! A program's `main` takes nothing and returns 0. What it computes ends up in its exported variables:
//!
//! - A *clean* value is never poison, and is the same in every execution but for a quiet NaN's sign and payload. Clean
//!   values steer branches and addresses, and each one that nothing else uses is mixed into `@hash`.
//! - A *wild* value may be poison or left open. It feeds only other wild values and a cell of its own in `@wild`, where
//!   the interpreter can tell how much of it to compare.
//!
//! Each program draws its own types and its own mix of statements, so that rare combinations come up densely. Its size
//! grows with the number of bytes: about one instruction for every three.

mod across;
mod body;
mod call;
mod compound;
mod constant;
mod control;
mod counting;
mod entropy;
mod exception;
mod float;
mod formula;
mod helper;
mod integer;
mod intrinsic;
mod kernel;
mod library;
mod machine;
mod memory;
mod palette;
mod promises;
mod redundancy;
mod stack;
mod statement;
mod world;

use hardie_ir::{Function, Global, IdVec, Module};

/// A module with its bodies.
pub struct Program {
    /// Its symbols and data.
    pub module: Module,
    /// The body of each defined function.
    pub bodies: IdVec<Global, Option<Function>>,
}

/// The program that `bytes` stand for, on this host: its functions use only CPU features that the host has.
pub fn generate(bytes: &[u8]) -> Program {
    world::World::new(bytes, false).into_program()
}

/// Like [`generate`], but nearly all operands are constants.
pub fn generate_constant(bytes: &[u8]) -> Program {
    world::World::new(bytes, true).into_program()
}

/// A program that is free of undefined behaviour but never ends, though it has no effects.
pub fn generate_endless(bytes: &[u8]) -> Program {
    let world = world::World::new(bytes, false);
    let main = across::define_endless(&world);
    world.assemble(vec![main])
}

/// A program of nothing but loops and groups for the vectorizers.
pub fn generate_kernels(bytes: &[u8]) -> Program {
    world::World { mix: statement::Mix::of_kernels(), ..world::World::new(bytes, false) }.into_program()
}

/// `length` pseudo-random bytes.
pub fn random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let entropy = entropy::Entropy::seeded(seed);
    (0..length).map(|_| entropy.byte()).collect()
}
