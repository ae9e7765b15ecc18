//! Analyses that several passes share.

pub mod alias;
pub mod cold;
pub mod region;
pub mod scopes;
pub mod ssa;
pub mod touches;
pub mod values;
