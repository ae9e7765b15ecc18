//! Instrumentation: passes that see the whole module, and may add variables, functions and constructors to it.
//!
//! Each is an [`Instrumentation`] that edits a [`Program`]. Those that come with hardie use only the public API, and
//! [`parse`] finds them by name. All bodies are in memory at once, which is why other builds never come here.

mod calls;
mod cfi;
mod coverage;
pub mod loops;
mod place;
mod program;
pub mod support;
pub mod trace;
pub mod variants;

use std::fmt::Debug;
use std::sync::Arc;

use hardie_ir::{Bodies, Error, Module};

pub use crate::duplicate::RegionCopier;
pub use crate::edit::{at_start, duplicate, expand, expand_indirect_branch, is_movable};
pub use crate::loops::canonical::funnel;
pub use calls::{is_call, resolvers};
pub use place::{Printable, SourcePlace};
pub use program::{Original, Program, Subject};

/// Which form of the program an [`Instrumentation`] edits.
///
/// The chosen instrumentations all run at one stage, in their order, so that each can tell the program's own code from
/// what the others have added. That stage is the earliest that any of them asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Every body as [`Program::read`] gives it, at any level. The optimizer then works on the result.
    Input,
    /// The bodies that survive inlining, with their loops as yet untouched. The late passes then work on the result.
    Inlined,
    /// The bodies that survive optimization. The result goes straight to code generation.
    Optimized,
}

/// A pass over the whole module. What it leaves is verified, and its errors are reported under its name.
pub trait Instrumentation: Debug + Send + Sync {
    /// Its name in errors and in the table of times.
    fn name(&self) -> &'static str;

    /// The latest stage at which it can run.
    fn stage(&self) -> Stage;

    /// Sees the module before any body is loaded, whatever the stage.
    fn prepare(&self, _module: &mut Module, _bodies: &dyn Bodies) -> Result<(), Error> {
        Ok(())
    }

    /// Edits the program. The result must not depend on the order in which threads run.
    fn run(&self, program: &mut Program) -> Result<(), Error>;
}

/// Makes an instrumentation from its options.
type Parser = fn(&[&str]) -> Result<Arc<dyn Instrumentation>, String>;

const BUILT_IN: &[(&str, Parser)] = &[
    ("cfi", cfi::parse),
    ("coverage", coverage::parse),
    ("loops", loops::parse),
    ("trace", trace::parse),
    ("variants", variants::parse),
];

/// The instrumentation that `NAME` or `NAME:OPTION,OPTION...` describes, as after `--instrument=`.
pub fn parse(text: &str) -> Result<Arc<dyn Instrumentation>, Error> {
    let (name, options) = text.split_once(':').unwrap_or((text, ""));
    let Some((_, parser)) = BUILT_IN.iter().find(|known| known.0 == name) else {
        let names: Vec<_> = BUILT_IN.iter().map(|known| known.0).collect();
        return Err(Error::new(format!("there is no instrumentation `{name}`; there are {}", names.join(", "))));
    };
    parser(&options.split_terminator(',').collect::<Vec<_>>()).map_err(Error::new)
}

/// Whether the instrumentation `name` is given its `only` option.
fn has_only_option(name: &str, only: &str, options: &[&str]) -> Result<bool, String> {
    match options.iter().find(|&&option| option != only) {
        Some(option) => Err(format!("`{name}` has no option `{option}`; its only one is `{only}`")),
        None => Ok(!options.is_empty()),
    }
}
