//! The vectorizers: one for [loops](looped), and one for [straight-line code](straight).
//!
//! Both describe what a lane computes as a [`graph`], [`bundle`] like terms, find [`idioms`], [`narrow`] the integers and
//! [`widen`] the result. They learn its cost by building it and asking the target about each instruction, so there is no
//! second model of what they emit.

mod bundle;
mod graph;
mod idioms;
pub mod looped;
mod narrow;
mod range;
mod reduce;
pub mod straight;
mod widen;

use hardie_ir::VectorUnit;

use crate::unit::Unit;

fn vector_unit(unit: &Unit) -> VectorUnit {
    let features = unit.module.globals[unit.global].function().map(|info| info.features);
    unit.module.target.vector_unit(features.unwrap_or_default())
}
