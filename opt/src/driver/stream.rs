//! The unoptimized build: each body goes from the reader to the code generator in one task.

use std::sync::OnceLock;

use hardie_ir::{Global, IdVec, Module};

use super::batch::Member;
use super::queue::Task;
use super::reach::{Reach, roots};
use super::runner::{Chore, Runner};
use super::{Part, has_body, is_always_inline, queue, share_personality};
use crate::inline::Inlinable;
use crate::passes::UNOPTIMIZED;
use crate::summary::Summary;
use crate::unit::{Summaries, Unit};

/// A batch goes on once it is this large, which inlining may make it long before its tasks are done.
const MOST_VALUES: usize = 4000;

/// The `alwaysinline` bodies as they are in the input, each loaded when it is first asked for.
struct Mandatory<'a> {
    module: &'a Module,
    runner: &'a Runner<'a>,
    loaded: IdVec<Global, OnceLock<Option<Box<Summary>>>>,
}

impl Summaries for Mandatory<'_> {
    fn get(&self, global: Global, _visible: bool) -> Option<&Summary> {
        let Self { module, runner, .. } = *self;
        if !has_body(module, global) || !is_always_inline(module, global) {
            return None;
        }
        let summarize = || {
            let mut body = runner.load(module, global)?;
            let unit = runner.unit(module, global);
            runner.chore(Chore::Compact, || body.compact(&unit.reverse_postorder(&body)));
            let signature = module.context.signature(body.signature).clone();
            let inlinable = Inlinable::new(body, &unit, None).map_err(|(_, reason)| reason);
            Some(Box::new(Summary { signature, shape: None, returned: None, bounds: None, inlinable }))
        };
        self.loaded[global].get_or_init(summarize).as_deref()
    }
}

/// Returns the live globals.
pub fn run(module: &mut Module, runner: &Runner) -> IdVec<Global, bool> {
    let steps = if runner.options.passes.is_some() || runner.part == Part::Late { &[] } else { UNOPTIMIZED };
    share_personality(module, |module, global| !steps.is_empty() && is_always_inline(module, global));
    let module = &*module;
    let reach = Reach::new(module, false);
    let mandatory = Mandatory { module, runner, loaded: module.globals.ids().map(|_| OnceLock::new()).collect() };
    queue::run(
        runner.options,
        |submit| reach.mark(roots(module), |global| submit(runner.loading(global))),
        |tasks, submit| {
            let finish =
                |batch| runner.finish(module, batch, |next| reach.mark(next, |global| submit(runner.loading(global))));
            let (mut batch, mut values) = (Vec::new(), 0);
            for &Task { global, .. } in tasks {
                let Some(function) = runner.load(module, global) else { continue };
                let mut member =
                    [Member { function, unit: Unit { summaries: Some(&mandatory), ..runner.unit(module, global) } }];
                runner.run(steps, &mut member);
                values += member[0].function.value_count();
                batch.extend(member);
                if values > MOST_VALUES {
                    finish(std::mem::take(&mut batch));
                    values = 0;
                }
            }
            finish(batch);
        },
    );
    reach.into_set()
}
