//! Tests of the IR through its public interface.

mod graph;
mod print;
mod verify;
