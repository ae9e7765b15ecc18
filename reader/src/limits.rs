//! How large an input may be. Each limit keeps a small file from asking for a deep stack or a vast allocation.

use hardie_ir::Error;

/// An upper bound, and what it counts.
#[derive(Clone, Copy)]
pub struct Limit {
    pub most: u64,
    counts: &'static str,
}

impl Limit {
    /// Refuses a `count` above the limit.
    #[inline]
    pub fn check(self, count: u64) -> Result<(), Error> {
        if count <= self.most { Ok(()) } else { Err(self.exceeded()) }
    }

    #[cold]
    pub fn exceeded(self) -> Error {
        Error::new(format!("the limit of {} {} is exceeded", self.most, self.counts))
    }
}

pub const INPUT: Limit = Limit { most: (1 << 31) - 1, counts: "bytes of input" };
pub const NESTING: Limit = Limit { most: 256, counts: "levels of nesting in a type, a constant or metadata" };
pub const INT_BITS: Limit = Limit { most: hardie_ir::Type::MAX_INT_BITS as u64, counts: "bits in an integer" };
pub const LANES: Limit = Limit { most: hardie_ir::Type::MAX_LANES as u64, counts: "lanes in a vector" };
pub const VECTOR_BITS: Limit = Limit { most: 1 << 20, counts: "bits in a vector" };
pub const SCALARS: Limit = Limit { most: (1 << 16) - 2, counts: "scalars in a value of aggregate type" };
pub const OBJECT: Limit = Limit { most: i64::MAX as u64, counts: "bytes in an object" };
pub const BY_VALUE: Limit = Limit { most: i32::MAX as u64, counts: "bytes in a `byval` argument" };
pub const VALUES: Limit = Limit { most: 1 << 24, counts: "values in a function" };
pub const ABBREVIATION: Limit = Limit { most: 256, counts: "fields in an abbreviation of bitcode" };
/// Longer chains of access types are ignored, not refused: they are hints.
pub const ALIAS_TYPE_DEPTH: usize = 64;

/// The zeros at the end of a variable are never stored, and do not count.
pub fn initialized_bytes(input_size: usize) -> Limit {
    Limit { most: (1 << 29) + 16 * input_size as u64, counts: "bytes of initialized data for an input of this size" }
}
