//! Analyses that several passes share.

pub mod alias;
pub mod cold;
pub mod evolution;
pub mod nest;
pub mod region;
pub mod scopes;
pub mod ssa;
pub mod touches;
pub mod values;
