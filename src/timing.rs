//! The time that each stage takes.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// A stage outside the middle end, which times its own passes.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Scan,
    Legalize,
    Select,
    Allocate,
    Encode,
    Write,
}

const NAMES: [&str; 6] = ["scan", "legalize", "select", "allocate", "encode", "write"];

/// Runs stages on any thread, naming them for a panic and timing them if asked to.
pub(crate) struct Clock(Option<[AtomicU64; NAMES.len()]>);

impl Clock {
    pub fn new(enabled: bool) -> Self {
        Self(enabled.then(Default::default))
    }

    pub fn run<T>(&self, stage: Stage, work: impl FnOnce() -> T) -> T {
        let timer = self.0.as_ref().map(|totals| (&totals[stage as usize], Instant::now()));
        let result = hardie_opt::in_stage(NAMES[stage as usize], work);
        if let Some((total, start)) = timer {
            total.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        }
        result
    }

    /// The stages that ran, with the middle end's `passes` in their place.
    pub fn into_times(self, passes: Vec<(&'static str, Duration)>) -> Times {
        let totals = self.0.into_iter().flatten().map(|total| Duration::from_nanos(total.into_inner()));
        let mut stages = NAMES.into_iter().zip(totals);
        Times(stages.next().into_iter().chain(passes).chain(stages).filter(|(_, time)| !time.is_zero()).collect())
    }
}

/// The time of each stage and pass, summed over all threads, in the order of the pipeline. It prints as a table.
#[derive(Clone, Debug, Default)]
pub struct Times(pub Vec<(&'static str, Duration)>);

impl fmt::Display for Times {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let total: Duration = self.0.iter().map(|&(_, time)| time).sum();
        for &(name, time) in self.0.iter().chain(&[("total", total)]) {
            writeln!(
                out,
                "{name:<16}{:>10.1} ms{:>7.1}%",
                time.as_secs_f64() * 1e3,
                100.0 * time.div_duration_f64(total)
            )?;
        }
        Ok(())
    }
}
