//! The emitter against two oracles: the decoder iced-x86, and GNU `as`.

mod assembler;
mod forms;
mod harness;
mod layout;
mod symbols;
mod table;
