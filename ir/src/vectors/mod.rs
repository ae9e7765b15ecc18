//! What the vectorizers may ask of the target: the size of its registers, what an instruction costs, and its idioms.

mod cost;
mod idiom;
mod shuffle;

pub use idiom::Idiom;
pub use shuffle::Weave;

use crate::{Features, Target, Type, x86};

/// The vector instructions of one CPU.
#[derive(Clone, Copy, Debug)]
pub struct VectorUnit {
    features: Features,
}

impl Target {
    /// The vector instructions of a CPU with `features`.
    pub fn vector_unit(&self, features: Features) -> VectorUnit {
        VectorUnit { features }
    }
}

impl VectorUnit {
    /// How many bits of `lane`s one instruction computes.
    pub fn register_bits(self, lane: Type) -> u32 {
        if self.has(if lane.is_float() { x86::AVX } else { x86::AVX2 }) { 256 } else { 128 }
    }

    /// How many registers a vector fills.
    pub fn registers(self, vector: Type) -> u32 {
        vector.bits().div_ceil(self.register_bits(vector.element()))
    }

    /// Whether registers hold vectors of `lane`.
    pub fn has_lanes(self, lane: Type) -> bool {
        matches!(lane, Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::PTR | Type::F32 | Type::F64)
    }

    /// Whether one instruction loads lanes and extends them.
    pub fn extends_loads(self) -> bool {
        self.has(x86::SSE41)
    }

    /// Whether integers of `bits` bits that are not negative are best ordered as unsigned by a minimum or maximum.
    pub fn prefers_unsigned_extremes(self, bits: u32) -> bool {
        bits == 8
    }

    fn has(self, feature: Features) -> bool {
        self.features.includes(feature)
    }
}
