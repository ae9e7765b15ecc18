//! The values that a run computed, for a reducer to put in the place of their computation.

use super::limb::State;
use super::memory::Region;
use super::{Data, Interpreter};
use crate::{Global, Type, Value};

/// What a value was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sample {
    /// As it would lie in memory.
    Bytes(Vec<u8>),
    /// An offset into a global.
    Address(Global, i64),
}

impl Interpreter<'_> {
    /// What `value` held when `function` was last left, if [`Self::keeps_samples`] was set and a constant can stand for
    /// it. It is arbitrary if that call did not compute the value.
    pub fn sample(&self, function: Global, value: Value) -> Option<Sample> {
        let routine = self.routines[function].as_ref()?;
        let (limbs, ty) =
            (routine.read(self.samples.get(&function)?, routine.places[value]), routine.function.ty(value));
        if limbs.iter().all(|limb| limb.state != State::Address && !limb.is_poison()) {
            return Some(Sample::Bytes(Data::from_limbs(&self.module.context, ty, limbs).bytes()));
        }
        let object = self.memory.object_at(limbs[0].bits).filter(|_| ty == Type::PTR)?;
        let Region::Global(global) = object.region else { return None };
        Some(Sample::Address(global, limbs[0].bits.wrapping_sub(object.base) as i64))
    }
}
