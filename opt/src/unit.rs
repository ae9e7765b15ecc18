//! What a pass may know beyond the body that it changes.

use std::rc::Rc;

use hardie_ir::{
    Attributes, Block, Dominators, Function, Global, Loops, MemoryEffects, Module, ParamFlags, Signature, Value,
    reverse_postorder,
};

use crate::Level;
use crate::analysis::nest::Nest;
use crate::library::{Known, Library};
use crate::remarks::Transcript;
use crate::reshape::Shape;
use crate::summary::{Constant, Summary};

/// Where the summaries of other functions come from.
pub trait Summaries: Sync {
    /// The summary of `global`, if there is one. `visible` says whether the asker is sure to run after it.
    fn get(&self, global: Global, visible: bool) -> Option<&Summary>;
}

bitflags::bitflags! {
    /// What the whole program does with a global, apart from calling it directly.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct GlobalUse: u8 {
        const READ = 1;
        const WRITE = 2;
        /// It computes addresses inside it.
        const DERIVE = 4;
        /// It passes, keeps or compares its address.
        const SHARE = 8;
    }
}

/// What the calls of a function have in common, if all are known.
#[derive(Clone, Default)]
pub struct Callers {
    /// The constant that each parameter always gets.
    pub arguments: Vec<Option<Constant>>,
    pub use_result: bool,
    /// Whether all callers wait for its summary.
    pub all_wait: bool,
}

/// Blocks that need no simplifying while they only have the first `values` values.
#[derive(Default)]
pub struct Settled {
    /// Sorted.
    pub blocks: Vec<Block>,
    pub values: usize,
}

/// One function on its way through the pipeline.
pub struct Unit<'a> {
    pub module: &'a Module,
    pub global: Global,
    pub level: Level,
    /// Its declared attributes.
    pub attributes: Attributes,
    /// Whether it lies on a cycle of the call graph.
    pub recursive: bool,
    /// Whether other functions name it, and it is not inlined at an only call.
    pub has_several_calls: bool,
    /// How many levels of callees have been inlined into it.
    pub height: u32,
    /// The functions that are finished before it on every schedule, sorted. Reading others would depend on timing.
    pub visible: Vec<Global>,
    pub summaries: Option<&'a dyn Summaries>,
    pub library: Option<&'a Library>,
    /// Empty until all bodies have been seen.
    pub global_uses: &'a [GlobalUse],
    pub callers: Option<&'a Callers>,
    /// Whether its body has changed, or more is known of what it names, since it was last cleaned up.
    pub has_news: bool,
    /// Set once its signature has been changed.
    pub shape: Option<Shape>,
    /// Whether it may become an alias of an equal function.
    pub may_merge: bool,
    /// What its calls of itself are taken to do, in place of its signature.
    pub assumed: Option<&'a Signature>,
    /// Where [`Self::remark`] writes, if anywhere.
    pub remarks: Option<&'a Transcript>,
    /// How many values it had when it was last simplified.
    pub simplified_values: usize,
    /// Whether a switch waits for a table in memory.
    pub wants_tables: bool,
    /// The calls that the inliner has weighed, here or in a callee, each with how many operands it knew then. Sorted.
    pub weighed_calls: Vec<(Value, u32)>,
    /// The blocks that came out of a callee, where they were simplified, and have met no known argument.
    pub settled: Settled,
    /// The dominator tree, while it is valid.
    pub tree: Option<Rc<Dominators>>,
    /// The loops that were found last, with the tree that they were found from.
    pub loops: Option<(Rc<Dominators>, Rc<Loops>)>,
    /// The canonical loops, until a pass changes anything.
    pub nest: Option<Rc<Nest>>,
}

/// What is known of one call, from its own signature and its callee's.
#[derive(Clone, Copy)]
pub struct CallFacts<'a> {
    pub attributes: Attributes,
    pub memory: MemoryEffects,
    site: &'a Signature,
    callee: Option<&'a Signature>,
}

impl CallFacts<'_> {
    /// The flags of argument `index`.
    pub fn argument(&self, index: usize) -> ParamFlags {
        let declared = self.callee.and_then(|callee| callee.params.get(index));
        self.site.params[index].flags | declared.map_or(ParamFlags::empty(), |param| param.flags - ParamFlags::ABI)
    }

    /// The flags of the result.
    pub fn result(&self) -> ParamFlags {
        self.site.result.flags | self.callee.map_or(ParamFlags::empty(), |callee| callee.result.flags)
    }

    /// Whether execution always goes on after it.
    pub fn always_returns(&self) -> bool {
        self.attributes.contains(Attributes::NO_UNWIND | Attributes::WILL_RETURN)
    }

    /// Whether the call is made with the callee's own signature.
    pub fn matches_callee(&self) -> bool {
        self.callee.is_some_and(|callee| self.site.passes_like(callee))
    }
}

impl<'a> Unit<'a> {
    /// A unit that knows nothing of other bodies.
    pub fn new(module: &'a Module, global: Global, level: Level) -> Self {
        let attributes = module.signature(global).map_or(Attributes::empty(), |signature| signature.attributes);
        Self {
            module,
            global,
            level,
            attributes,
            recursive: false,
            has_several_calls: false,
            height: 0,
            visible: Vec::new(),
            summaries: None,
            library: None,
            global_uses: &[],
            callers: None,
            has_news: false,
            shape: None,
            may_merge: false,
            assumed: None,
            remarks: None,
            simplified_values: 0,
            wants_tables: false,
            weighed_calls: Vec::new(),
            settled: Settled::default(),
            tree: None,
            loops: None,
            nest: None,
        }
    }

    pub fn dominators(&mut self, function: &Function) -> Rc<Dominators> {
        self.tree.get_or_insert_with(|| Dominators::new(function).into()).clone()
    }

    pub fn loops(&mut self, function: &Function) -> Rc<Loops> {
        let tree = self.dominators(function);
        self.loops.take_if(|(own, _)| !Rc::ptr_eq(own, &tree));
        self.loops.get_or_insert_with(|| (tree.clone(), Loops::new(function, &tree).into())).1.clone()
    }

    pub fn reverse_postorder(&self, function: &Function) -> Vec<Block> {
        self.tree.as_ref().map_or_else(|| reverse_postorder(function), |tree| tree.reverse_postorder().to_vec())
    }

    /// Whether smaller code matters more than faster code.
    pub fn favors_size(&self) -> bool {
        self.level == Level::Os || self.attributes.intersects(Attributes::OPT_SIZE | Attributes::MIN_SIZE)
    }

    /// Whether a loop without side effects is sure to end. One that was inlined may come from a language where it need not.
    pub fn idle_loops_end(&self) -> bool {
        self.attributes.contains(Attributes::WILL_RETURN)
            || (self.attributes.contains(Attributes::MUST_PROGRESS) && self.height == 0)
    }

    pub fn summary(&self, global: Global) -> Option<&'a Summary> {
        self.summaries?.get(global, self.visible.binary_search(&global).is_ok())
    }

    pub fn uses(&self, global: Global) -> GlobalUse {
        self.global_uses.get(global.0 as usize).copied().unwrap_or(GlobalUse::all())
    }

    /// The library's function that a call of `global` with the signature `site` may be taken for.
    #[inline]
    pub fn known(&self, global: Global, site: &Signature) -> Option<&'a Known> {
        let known = self.library?.get(global)?;
        let attributes = site.attributes | known.signature.attributes;
        let is_allowed = attributes.contains(Attributes::BUILTIN) || !attributes.contains(Attributes::NO_BUILTIN);
        (is_allowed && !self.attributes.contains(Attributes::NO_BUILTINS_INSIDE)).then_some(known)
    }

    /// The least and the greatest result of a `Call` or `Invoke`, as unsigned numbers.
    pub fn result_bounds(&self, function: &Function, call: Value) -> Option<(u64, u64)> {
        let summary = self.summary(function.direct_callee(call)?)?;
        summary.bounds.filter(|_| summary.signature.result.ty == function.ty(call))
    }

    /// The facts of a `Call` or `Invoke`.
    pub fn call(&self, function: &Function, call: Value) -> CallFacts<'a> {
        let site = self.module.context.signature(function.stored(call).signature());
        let callee = function.direct_callee(call).and_then(|global| match self.module.globals[global].function()? {
            _ if global == self.global => self.assumed.or(Some(self.module.context.signature(function.signature))),
            info if info.defined
                && let Some(summary) = self.summary(global) =>
            {
                Some(&summary.signature)
            }
            info => Some(
                self.known(global, site)
                    .map_or(self.module.context.signature(info.signature), |known| &known.signature),
            ),
        });
        let attributes = callee.map_or(site.attributes, |callee| site.attributes | callee.attributes);
        // What a callee does with its parameters says nothing of arguments that are passed otherwise.
        let callee = callee.filter(|callee| {
            site.params.len() >= callee.params.len()
                && site.params.iter().zip(&callee.params).all(|(given, taken)| given.ty == taken.ty)
        });
        let memory = callee.map_or(site.memory, |callee| site.memory & callee.memory);
        CallFacts { attributes, memory, site, callee }
    }
}
