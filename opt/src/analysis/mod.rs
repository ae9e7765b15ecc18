//! Analyses that several passes share.

pub mod alias;
pub mod cold;
pub mod region;
pub mod ssa;
pub mod touches;
pub mod values;
