//! A module of one function, as a JIT mostly gets. Nothing can be inlined, and the module has nothing to tell its passes.

use hardie_ir::{Function, Global, GlobalData, IdVec, Module, Opcode};

use super::batch::Member;
use super::reach::{Reach, roots};
use super::runner::Runner;
use super::{Part, has_body};
use crate::loops;
use crate::passes::LONE;

/// The only function with a body, if it is exported and no variable could turn out to be constant or unread.
pub fn find(module: &Module, runner: &Runner) -> Option<Global> {
    let is_private = |data: &GlobalData| data.linkage.is_local() && data.variable().is_some_and(|own| !own.constant);
    let mut defined = module.globals.ids().filter(|&global| has_body(module, global));
    let (Some(only), None) = (defined.next(), defined.next()) else { return None };
    let is_standard = runner.part == Part::Whole && runner.options.passes.is_none() && runner.options.custom.is_empty();
    (is_standard && !module.globals[only].linkage.is_discardable() && !module.globals.iter().any(is_private))
        .then_some(only)
}

/// Returns the live globals. A body with slots, switches or loops is given back, as it gains from the early passes.
pub fn run(
    module: &Module,
    runner: &Runner,
    global: Global,
    function: Function,
) -> Result<IdVec<Global, bool>, Box<Function>> {
    let mut unit = runner.unit(module, global);
    if function.may_have(&[Opcode::Slot, Opcode::Switch]) || loops::has_loops(&function, &mut unit) {
        return Err(function.into());
    }
    let reach = Reach::new(module, false);
    reach.mark(roots(module), |_| {});
    let mut batch = vec![Member { function, unit }];
    runner.run(LONE, &mut batch);
    runner.finish(module, batch, |references| reach.mark(references, |_| {}));
    Ok(reach.into_set())
}
