//! The settings of a compilation.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use hardie_ir::RelocationModel;
pub use hardie_opt::Options as OptimizerOptions;
pub use hardie_reader::Options as ReaderOptions;

use crate::Level;

/// What to produce.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Emit {
    /// An ELF object.
    #[default]
    Object,
    /// Assembly for GNU `as`.
    Assembly,
    /// The optimized IR, as LLVM text.
    Llvm,
    /// Each function's selection DAGs, for Graphviz.
    Dag,
    /// Machine IR, before and after register allocation.
    Mir,
    /// A web page with the stages of the function that the optimizer's `watch` is on.
    Html,
}

/// The settings of [`compile`](crate::compile). The default is a position-independent object at `-O2`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What to produce.
    pub emit: Emit,
    /// What to assume of the target, beyond what the input says.
    pub reader: ReaderOptions,
    /// The level, which the back end follows too, and the passes.
    pub optimizer: OptimizerOptions,
    /// Where the code may be loaded.
    pub relocation_model: RelocationModel,
    /// Give each function a section of its own.
    pub function_sections: bool,
    /// Give each variable a section of its own.
    pub data_sections: bool,
    /// Counts the functions that are finished, for another thread to show.
    pub progress: Option<Arc<AtomicUsize>>,
    /// Name the code that is loaded into this process in `/tmp/perf-PID.map`, where `perf` looks for it.
    pub perf_map: bool,
    /// Prove each register allocation with regalloc2's checker. This is slow.
    pub check_allocation: bool,
    /// Allocate only the registers that calls need, to provoke spills in tests.
    pub few_registers: bool,
}

impl Options {
    /// The defaults at `level`.
    pub fn at(level: Level) -> Self {
        Self { optimizer: OptimizerOptions { level, ..Default::default() }, ..Default::default() }
    }

    /// These options for the highest level of x86-64 that this machine has, up to AVX2. That suits a JIT.
    #[cfg(target_arch = "x86_64")]
    pub fn for_this_cpu(mut self) -> Self {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        let cpu = match (has!("sse4.2" "popcnt" "cmpxchg16b"), has!("avx2" "fma" "f16c" "lzcnt" "bmi1" "bmi2" "movbe"))
        {
            (true, true) => "x86-64-v3",
            (true, false) => "x86-64-v2",
            (false, _) => "x86-64",
        };
        self.reader.cpu = Some(cpu.into());
        self
    }
}
