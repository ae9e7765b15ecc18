//! The tests of the whole compiler.

mod assembly;
mod cargo;
mod command_line;
mod coverage_and_cfi;
mod huge_functions;
mod interpreter;
mod ir_files;
mod library;
mod limits;
mod linking;
mod loading;
#[cfg(feature = "oracles")]
mod oracles;
mod outputs;
mod profiling;
mod properties;
mod random;
mod reducer;
mod sandbox;
mod selection;
mod surroundings;
mod vectors;
