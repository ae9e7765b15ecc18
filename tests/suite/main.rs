//! The tests of the whole compiler.

mod linking;
mod loading;
