//! Analyses that several passes share.

pub mod cold;
pub mod touches;
