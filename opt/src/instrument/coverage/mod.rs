//! Coverage with the interface of SanitizerCoverage, which libFuzzer, AFL++ and honggfuzz build on.
//!
//! It takes three steps. In parallel, `points` chooses where each body is counted. Serially, `tables` adds the arrays
//! that those points need. In parallel again, `probes` adds the code. All of it is linear in the program.
//!
//! It runs after the optimizer, so that it counts the branches that are left and hinders no pass.

mod points;
mod probes;
mod tables;

use std::sync::Arc;

use hardie_ir::{Attributes, Error, Global, IdVec, Linkage, Module};

use super::{Instrumentation, Program, Stage};

bitflags::bitflags! {
    /// The options of `-fsanitize-coverage`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    struct Modes: u16 {
        const FUNCTIONS = 1;
        const BLOCKS = 1 << 1;
        const EDGES = 1 << 2;
        const NO_PRUNE = 1 << 3;
        const PC = 1 << 4;
        const GUARDS = 1 << 5;
        const COUNTERS = 1 << 6;
        const FLAGS = 1 << 7;
        const PC_TABLE = 1 << 8;
        const STACK_DEPTH = 1 << 9;
        const COMPARES = 1 << 10;
        const DIVISIONS = 1 << 11;
        const INDICES = 1 << 12;
        const LOADS = 1 << 13;
        const STORES = 1 << 14;
        const INDIRECT_CALLS = 1 << 15;
    }
}

const NAMES: [(&str, Modes); 16] = [
    ("func", Modes::FUNCTIONS),
    ("bb", Modes::BLOCKS),
    ("edge", Modes::EDGES),
    ("no-prune", Modes::NO_PRUNE),
    ("trace-pc", Modes::PC),
    ("trace-pc-guard", Modes::GUARDS),
    ("inline-8bit-counters", Modes::COUNTERS),
    ("inline-bool-flag", Modes::FLAGS),
    ("pc-table", Modes::PC_TABLE),
    ("stack-depth", Modes::STACK_DEPTH),
    ("trace-cmp", Modes::COMPARES),
    ("trace-div", Modes::DIVISIONS),
    ("trace-gep", Modes::INDICES),
    ("trace-loads", Modes::LOADS),
    ("trace-stores", Modes::STORES),
    ("indirect-calls", Modes::INDIRECT_CALLS),
];

impl Modes {
    const LEVELS: Self = Self::FUNCTIONS.union(Self::BLOCKS).union(Self::EDGES);
    /// Those with an element for each point.
    const ARRAYS: Self = Self::GUARDS.union(Self::COUNTERS).union(Self::FLAGS);
    /// Those that do something at each point.
    const MARKS: Self = Self::ARRAYS.union(Self::PC);
}

#[derive(Debug)]
struct Coverage(Modes);

pub fn parse(options: &[&str]) -> Result<Arc<dyn Instrumentation>, String> {
    let mut modes = Modes::empty();
    for option in options {
        let all = || NAMES.map(|known| known.0).join(", ");
        let unknown = || format!("the coverage mode `{option}` is not supported; the modes are {}", all());
        modes |= NAMES.iter().find(|known| known.0 == *option).ok_or_else(unknown)?.1;
    }
    match (modes & Modes::LEVELS).iter().count() {
        0 => modes |= Modes::EDGES,
        1 => {}
        _ => return Err("coverage is by one of `func`, `bb` and `edge`".into()),
    }
    if !modes.intersects(Modes::MARKS | Modes::STACK_DEPTH | Modes::LOADS | Modes::STORES) {
        modes |= Modes::GUARDS;
    }
    if modes.contains(Modes::PC_TABLE) && !modes.intersects(Modes::ARRAYS) {
        return Err("`pc-table` needs `trace-pc-guard`, `inline-8bit-counters` or `inline-bool-flag`".into());
    }
    Ok(Arc::new(Coverage(modes)))
}

impl Instrumentation for Coverage {
    fn name(&self) -> &'static str {
        "coverage"
    }

    fn stage(&self) -> Stage {
        Stage::Optimized
    }

    fn run(&self, program: &mut Program) -> Result<(), Error> {
        let modes = self.0;
        let chosen = program.edit(|function, subject| {
            Ok(is_covered(subject.module, subject.global).then(|| points::choose(function, subject.original, modes)))
        })?;
        let mut tables: IdVec<Global, Option<tables::Tables>> = program.module.globals.ids().map(|_| None).collect();
        for (global, points) in chosen {
            tables[global] = points.map(|points| tables::add(program, global, points, modes));
        }
        if tables.iter().flatten().any(|own| !own.blocks.is_empty()) {
            tables::add_constructors(program, modes)?;
        }
        let runtime = probes::Runtime::import(program.module, modes);
        program.edit(|function, subject| {
            tables[subject.global].iter().for_each(|tables| probes::add(function, subject, tables, &runtime, modes));
            Ok(())
        })?;
        Ok(())
    }
}

/// The callbacks themselves would never return if they were covered.
fn is_covered(module: &Module, global: Global) -> bool {
    let data = &module.globals[global];
    data.linkage != Linkage::AvailableExternally
        && !data.name.starts_with(b"__sanitizer_")
        && module.signature(global).is_some_and(|signature| !signature.attributes.contains(Attributes::NO_COVERAGE))
}
