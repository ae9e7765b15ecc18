//! The table of passes, and the pipeline.
//!
//! Between passes a function is valid and has no unreachable blocks. A pass says whether it changed anything.

use std::fmt;
use std::str::FromStr;

use hardie_ir::Function;

use crate::unit::Unit;
use crate::{
    Level, cfg, common, dce, divide, expect, inline, loops, lower, memory, propagate, reassociate, recursion, returns,
    scopes, simplify, sink, sroa, tables, thread, vectorize,
};

macro_rules! passes {
    ($($(#[$doc:meta])* $pass:ident $name:literal $run:path,)*) => {
        /// A transformation of one function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Pass { $($(#[$doc])* $pass,)* }

        impl Pass {
            /// Every pass.
            pub const ALL: &[Pass] = &[$(Pass::$pass,)*];

            /// Its name on the command line.
            pub fn name(self) -> &'static str {
                match self { $(Pass::$pass => $name,)* }
            }

            pub(crate) fn run(self, function: &mut Function, unit: &mut Unit) -> bool {
                match self { $(Pass::$pass => $run(function, unit),)* }
            }
        }
    };
}

passes! {
    /// Inlines `alwaysinline` calls. It is needed for correctness, so nothing switches it off.
    AlwaysInline "always-inline" inline::run_mandatory,
    /// Inlines the calls that the cost model favors.
    Inline "inline" inline::run,
    /// Uses constant arguments and results, and drops writes to variables that are never read.
    Specialize "specialize" crate::specialize::run,
    /// Drops a local function's unused parameters and result, and passes values in place of pointers.
    Reshape "reshape" crate::reshape::run,
    /// Lets a function become an alias of an equal one.
    Merge "merge" crate::merge::run,
    /// Replaces calls of the library by cheaper code, and removes unused allocations.
    Library "library" crate::library::run,
    /// Restates `noalias` parameters as scopes, which survive inlining.
    Scopes "scopes" scopes::run,
    /// Splits stack slots, and keeps their pieces in SSA values.
    Sroa "sroa" sroa::run,
    /// Turns `llvm.expect` into branch weights.
    Expect "expect" expect::run,
    /// Folds, numbers values, forwards loads and removes dead stores.
    Simplify "simplify" simplify::run,
    /// Simplifies what has changed since the last time.
    Tidy "tidy" simplify::tidy,
    /// Lets predecessors skip the branches that they have already decided.
    Thread "thread" thread::run,
    /// Cleans up the control-flow graph.
    Cfg "cfg" cfg::run,
    /// Lets a temporary be the memory that it is copied from or to.
    Copies "copies" memory::copies::run,
    /// Turns a function's last calls of itself into a loop.
    Recursion "recursion" recursion::run,
    /// Finds the constants that only hold by induction over a loop.
    Propagate "propagate" propagate::run,
    /// Removes the loads that are redundant on all paths, or on all but one.
    Loads "loads" memory::partial::run,
    /// Keeps one copy of the code that several paths share.
    Common "common" common::run,
    /// Reorders and balances sums and products.
    Reassociate "reassociate" reassociate::run,
    /// Merges stores to neighbouring addresses.
    Stores "stores" memory::merge::run,
    /// Moves computations into the branches that need them.
    Sink "sink" sink::run,
    /// Turns switches that choose constants into arithmetic and lookups.
    Tables "tables" tables::run,
    /// Removes dead code.
    Dce "dce" dce::run,
    /// Drops assumptions, answers open questions, and turns small copies into loads and stores.
    Lower "lower" lower::run,
    /// Moves the tests of loops to their bottoms.
    Rotate "rotate" loops::rotate::run,
    /// Moves invariant code out of loops.
    Hoist "hoist" loops::hoist::run,
    /// Unrolls short loops completely.
    Unroll "unroll" loops::unroll::run_early,
    /// Moves invariant branches out of loops.
    Unswitch "unswitch" loops::unswitch::run,
    /// Removes the checks that a loop's counters cannot fail.
    Checks "checks" loops::checks::run,
    /// Replaces loops, or parts of them, by their results and by `memset` and `memcpy`.
    Induction "induction" loops::induction::run,
    /// Does several iterations of a loop at once.
    Vectorize "vectorize" vectorize::looped::run,
    /// Does like operations of straight-line code at once.
    Bundle "bundle" vectorize::straight::run,
    /// Unrolls what the vectorizer has left, completely or in part.
    UnrollLate "unroll-late" loops::unroll::run_late,
    /// Keeps in a register what one iteration stores and the next one loads.
    Carry "carry" loops::carry::run,
    /// Chooses the counters of loops.
    Reduce "reduce" loops::reduce::run,
    /// Keeps in a register what a loop stores to one address.
    Promote "promote" loops::promote::run,
    /// Turns division by constants into multiplication.
    Divide "divide" divide::run,
    /// Puts calls in tail position next to a return.
    Returns "returns" returns::run,
}

/// A line of the pipeline.
pub(crate) enum Step {
    /// Runs the pass.
    Run(Pass),
    /// Runs the pass and, if it changed something, the steps that clean up after it.
    Then(Pass, &'static [Step]),
    /// Runs these steps.
    All(&'static [Step]),
    /// Runs the first steps and, if any of them changed something, the second.
    Any(&'static [Step], &'static [Step]),
    /// Runs the first steps on a function that has loops, and the second on any other.
    IfLoops(&'static [Step], &'static [Step]),
}

use Pass::*;
use Step::{Run, Then};

/// Runs on each body as it is loaded, so that whole-module facts and inlining costs are those of clean code.
pub(crate) const EARLY: &[Step] = &[
    Run(Sroa),
    Run(Expect),
    Run(Library),
    Run(Simplify),
    Then(Sroa, &[Run(Tidy)]),
    Run(Thread),
    Run(Cfg),
    Run(Tables),
    Run(Recursion),
];

/// Runs on each function, callees first.
pub(crate) const MAIN: &[Step] = &[
    Step::Any(
        &[Run(AlwaysInline), Run(Specialize), Run(Inline)],
        &[Step::All(INLINED), Step::Any(&[Run(Library), Run(Inline)], INLINED)],
    ),
    Run(Copies),
    Run(Reshape),
    Run(Scopes),
    Run(Merge),
];

/// Inlining frees slots, whose values may then free more slots, decide branches and make calls direct.
const INLINED: &[Step] = &[Run(Sroa), Run(Tidy), Then(Sroa, &[Run(Tidy)]), Run(Thread), Run(Cfg)];

/// Runs on the functions that survive inlining.
pub(crate) const LATE: &[Step] = &[
    Run(Lower),
    Run(Library),
    Run(Recursion),
    Run(Propagate),
    Run(Rotate),
    Run(Loads),
    // Without loops, nothing later makes sums, and this one needs no clean-up of its own.
    Step::IfLoops(&[], &[Run(Reassociate)]),
    Run(Simplify),
    Step::Any(&[Run(Thread), Run(Common), Run(Cfg), Run(Tables), Step::IfLoops(LOOPS, &[]), Run(Divide)], TIDY),
    Run(Stores),
    Run(Dce),
    Then(Bundle, &[Run(Tidy), Run(Hoist)]),
    Step::IfLoops(&[Then(Reduce, &[Run(Dce)]), Run(Cfg)], &[]),
    Run(Sink),
    Run(Returns),
];

/// The whole pipeline of a module's only function, if that has no slots, switches or loops.
pub(crate) const LONE: &[Step] = &[Run(Sroa), Run(Expect), Run(Cfg), Step::All(LATE)];

/// Checks go before the passes that want a single exit.
const LOOPS: &[Step] = &[
    Run(Hoist),
    Then(Promote, &[Run(Sroa)]),
    Then(Unroll, &[Run(Simplify), Run(Cfg), Then(Unroll, TIDY), Then(Sroa, TIDY), Run(Hoist)]),
    Then(Unswitch, &[Run(Unswitch), Step::All(TIDY), Then(Rotate, TIDY), Run(Dce), Run(Hoist)]),
    Then(Checks, &[Step::All(TIDY), Run(Dce), Run(Hoist)]),
    Run(Induction),
    Then(Vectorize, &[Step::All(TIDY), Run(Hoist)]),
    Run(Carry),
    Run(UnrollLate),
    Run(Reassociate),
];

const TIDY: &[Step] = &[Run(Tidy), Run(Cfg)];

/// The whole pipeline of `-O0`.
pub(crate) const UNOPTIMIZED: &[Step] = &[Run(AlwaysInline)];

impl Pass {
    /// Reads names separated by commas; `none` is the empty list.
    pub fn parse_list(list: &str) -> Result<Vec<Pass>, UnknownPass> {
        if list == "none" { Ok(Vec::new()) } else { list.split(',').map(|name| name.trim().parse()).collect() }
    }

    /// Whether it leaves the dominator tree valid, or else sees to that itself.
    pub(crate) fn keeps_dominators(self) -> bool {
        matches!(self, Scopes | Sroa | Expect | Simplify | Tidy | Dce | Lower | Divide | Reduce | Hoist | Induction)
            || matches!(self, Specialize | Reshape | Copies | Propagate | Reassociate | Stores | Sink | Carry | Bundle)
            || matches!(self, Thread | Rotate | Loads)
    }

    /// Whether the standard pipeline of `level` has it.
    pub(crate) fn belongs_to(self, level: Level) -> bool {
        match level {
            Level::O0 => self == AlwaysInline,
            Level::O1 => {
                matches!(self, AlwaysInline | Inline | Specialize | Library | Sroa | Expect | Simplify | Tidy | Copies)
                    || matches!(self, Cfg | Dce | Lower | Recursion | Divide | Stores | Sink | Returns)
            }
            Level::Os => !matches!(self, Unswitch | UnrollLate | Vectorize),
            Level::O2 | Level::O3 => true,
        }
    }
}

impl FromStr for Pass {
    type Err = UnknownPass;

    fn from_str(name: &str) -> Result<Pass, UnknownPass> {
        Pass::ALL.iter().copied().find(|pass| pass.name() == name).ok_or_else(|| UnknownPass(name.into()))
    }
}

/// A name that is not in the table of passes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownPass(String);

impl fmt::Display for UnknownPass {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = Pass::ALL.iter().map(|pass| pass.name()).collect();
        write!(out, "there is no pass `{}`; the passes are {}", self.0, names.join(", "))
    }
}

impl std::error::Error for UnknownPass {}
