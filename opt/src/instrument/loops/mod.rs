//! `loops`: counts the entries and iterations of each loop, and prints them at exit.
//!
//! Exact counts are taken on the input, so they are the source's at any level. Samples are taken after inlining, where
//! a second copy of each loop no longer changes what is inlined.

mod exact;
mod runtime;
mod sampled;
mod sampler;
mod sites;

use std::sync::Arc;

use hardie_ir::{Error, IdVec};

use super::{Instrumentation, Program, Stage, has_only_option, resolvers};
use runtime::Records;

/// The profile of loops.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoopProfile {
    /// Count only in a random few of the entries into each loop.
    pub is_sampled: bool,
}

pub(super) fn parse(options: &[&str]) -> Result<Arc<dyn Instrumentation>, String> {
    Ok(Arc::new(LoopProfile { is_sampled: has_only_option("loops", "sampled", options)? }))
}

impl Instrumentation for LoopProfile {
    fn name(&self) -> &'static str {
        "loops"
    }

    fn stage(&self) -> Stage {
        if self.is_sampled { Stage::Inlined } else { Stage::Input }
    }

    fn run(&self, program: &mut Program) -> Result<(), Error> {
        // Exact counting only adds to a variable, which is safe at any time.
        let resolvers = if self.is_sampled { resolvers(program) } else { Vec::new() };
        let found = program.edit(|function, subject| match resolvers.binary_search(&subject.global) {
            Ok(_) => Ok(Vec::new()),
            Err(_) => Ok(sites::find(function, subject, !self.is_sampled)),
        })?;
        let labels = found.iter().flat_map(|(_, sites)| sites).map(|site| site.label.as_str());
        let table = runtime::add_table(program, labels, self.is_sampled);
        let sampler = runtime::add(program, table)?;
        let (mut plans, mut first) = (IdVec::filled(program.module.globals.len(), (&[][..], 0)), 0);
        for (global, sites) in &found {
            plans[*global] = (sites, first);
            first += sites.len();
        }
        let level = program.level;
        program.edit(|function, subject| {
            let (sites, first) = plans[subject.global];
            let records = Records { table, first };
            match self.is_sampled {
                _ if sites.is_empty() => {}
                true => sampled::count(function, subject.module, sites, records, sampler),
                false => exact::count(function, subject, level, sites, records),
            }
            Ok(())
        })?;
        Ok(())
    }
}
