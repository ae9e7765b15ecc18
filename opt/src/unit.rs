//! What a pass may know beyond the body that it changes.

use std::rc::Rc;

use hardie_ir::{
    Attributes, Block, Dominators, Function, Global, MemoryEffects, Module, ParamFlags, Signature, Value,
    reverse_postorder,
};

use crate::Level;
use crate::remarks::Transcript;
use crate::summary::Summary;

/// Where the summaries of other functions come from.
pub trait Summaries: Sync {
    /// The summary of `global`, if there is one. `visible` says whether the asker is sure to run after it.
    fn get(&self, global: Global, visible: bool) -> Option<&Summary>;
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
    /// How many levels of callees have been inlined into it.
    pub height: u32,
    /// The functions that are finished before it on every schedule, sorted. Reading others would depend on timing.
    pub visible: Vec<Global>,
    pub summaries: Option<&'a dyn Summaries>,
    /// Where [`Self::remark`] writes, if anywhere.
    pub remarks: Option<&'a Transcript>,
    /// The dominator tree, while it is valid.
    pub tree: Option<Rc<Dominators>>,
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
        self.callee.is_some_and(|callee| {
            let site = self.site;
            (site.convention, site.variadic, site.result.ty) == (callee.convention, callee.variadic, callee.result.ty)
                && (site.params.len() == callee.params.len() || site.variadic.is_some())
                && site.params.iter().zip(&callee.params).all(|(given, taken)| given.passes_like(taken))
        })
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
            height: 0,
            visible: Vec::new(),
            summaries: None,
            remarks: None,
            tree: None,
        }
    }

    pub fn dominators(&mut self, function: &Function) -> Rc<Dominators> {
        self.tree.get_or_insert_with(|| Dominators::new(function).into()).clone()
    }

    pub fn reverse_postorder(&self, function: &Function) -> Vec<Block> {
        self.tree.as_ref().map_or_else(|| reverse_postorder(function), |tree| tree.reverse_postorder().to_vec())
    }

    /// Whether smaller code matters more than faster code.
    pub fn favors_size(&self) -> bool {
        self.level == Level::Os || self.attributes.intersects(Attributes::OPT_SIZE | Attributes::MIN_SIZE)
    }

    pub fn summary(&self, global: Global) -> Option<&'a Summary> {
        self.summaries?.get(global, self.visible.binary_search(&global).is_ok())
    }

    /// The facts of a `Call` or `Invoke`.
    pub fn call(&self, function: &Function, call: Value) -> CallFacts<'a> {
        let site = self.module.context.signature(function.stored(call).signature());
        let callee = function.direct_callee(call).and_then(|global| {
            let inferred = self.summary(global).map(|summary| &summary.signature);
            inferred.or_else(|| self.module.signature(global))
        });
        let (attributes, memory) = callee.map_or((site.attributes, site.memory), |callee| {
            (site.attributes | callee.attributes, site.memory & callee.memory)
        });
        CallFacts { attributes, memory, site, callee }
    }
}
