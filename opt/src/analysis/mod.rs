//! Analyses that several passes share.

pub mod alias;
pub mod bases;
pub mod bytes;
pub mod cold;
pub mod evolution;
pub mod nest;
pub mod order;
pub mod ranges;
pub mod region;
pub mod scopes;
pub mod ssa;
pub mod touches;
pub mod values;
