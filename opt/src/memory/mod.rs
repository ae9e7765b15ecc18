//! Passes on loads, stores and copies that look further than the simplifier does.

pub mod copies;
pub mod merge;
pub mod partial;
