//! What the user can ask of the middle end.

use std::str::FromStr;
use std::sync::Arc;

use crate::instrument::Instrumentation;
use crate::{CustomPass, Pass, Watch};

/// How hard to optimize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    /// Only `alwaysinline`.
    O0,
    /// Scalar clean-up, and inlining only where it is nearly free.
    O1,
    /// The whole pipeline.
    #[default]
    O2,
    /// More inlining.
    O3,
    /// Little that makes code larger.
    Os,
}

/// The settings of [`optimize`](crate::optimize).
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Chooses the pipeline and its thresholds.
    pub level: Level,
    /// Replaces the pipeline; an empty list runs nothing. See [`Pass::parse_list`].
    pub passes: Option<Vec<Pass>>,
    /// The user's own passes. Those at one place run in this order.
    pub custom: Vec<CustomPass>,
    /// What to instrument the program with, in this order. See [`parse`](crate::instrument::parse).
    pub instrument: Vec<Arc<dyn Instrumentation>>,
    /// Do all work on the calling thread, and start no thread pool.
    pub single_thread: bool,
    /// Passes that are switched off.
    pub disabled: Vec<Pass>,
    /// Verify after each pass, and load even the bodies that nothing reaches.
    pub verify_each: bool,
    /// Print each function after each run of these passes.
    pub print_after: Vec<Pass>,
    /// Print what the passes decide, and why.
    pub remarks: bool,
    /// Collects the text of one function after each pass.
    pub watch: Option<Arc<Watch>>,
    /// Measure the time of each pass.
    pub time_passes: bool,
    /// Optimize only some functions, or only so far.
    pub bisect: Option<Bisection>,
}

/// Narrows a miscompile down to a function, then to a pass. It is written `BITS` or `BITS:STEPS`.
///
/// Only the functions whose name's hash ends in the binary digits `BITS` are optimized, and only by the first `STEPS`
/// runs of a pass. Prepending `0` or `1` to `BITS` halves the set; the empty string selects every function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bisection {
    /// The low bits of the hash.
    pub suffix: u64,
    /// How many bits count, at most 64.
    pub length: u32,
    /// How many passes may run on each chosen function.
    pub steps: Option<usize>,
}

impl Bisection {
    /// Whether pass number `step`, from 0, may run on the function called `name`.
    pub(crate) fn admits(&self, name: &[u8], step: usize) -> bool {
        // FNV-1a, with its well-mixed half turned down. It must never vary between runs.
        let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = name.iter().chain(&[0; 4]).fold(0xcbf2_9ce4_8422_2325, mix).rotate_left(32);
        (hash ^ self.suffix).trailing_zeros() >= self.length && self.steps.is_none_or(|steps| step < steps)
    }
}

impl FromStr for Bisection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (bits, steps) = text.split_once(':').map_or((text, None), |(bits, steps)| (bits, Some(steps)));
        let suffix = u64::from_str_radix(&format!("0{bits}"), 2).ok().filter(|_| bits.len() <= 64);
        match (suffix, steps.map(str::parse).transpose()) {
            (Some(suffix), Ok(steps)) => Ok(Self { suffix, length: bits.len() as u32, steps }),
            _ => Err(format!("`{text}` is not up to 64 binary digits with an optional `:STEPS`")),
        }
    }
}
