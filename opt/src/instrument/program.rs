//! A module with all its bodies, as an instrumentation sees it.

use hardie_ir::{
    Align, Attributes, Block, Bodies, Error, Function, FunctionInfo, Global, GlobalData, GlobalKind, IdVec,
    Initializer, Linkage, MemoryEffects, Module, Signature, SignatureId, Value, Variable, verify, verify_definition,
    verify_module, verify_structure,
};
use rayon::prelude::*;

use super::{Instrumentation, Stage, is_call};
use crate::{Level, Options, in_function, in_stage};

/// The part of a body that was there before any instrumentation. It holds as long as nobody compacts the body.
#[derive(Clone, Copy, Debug)]
pub struct Original {
    values: usize,
    blocks: usize,
}

impl Original {
    /// All that `function` has now.
    pub fn of(function: &Function) -> Self {
        Self { values: function.value_count(), blocks: function.block_count() }
    }

    /// Whether nothing has been added to `function`.
    pub fn is_all_of(self, function: &Function) -> bool {
        (self.values, self.blocks) == (function.value_count(), function.block_count())
    }

    /// Whether `value` is the program's own.
    pub fn has_value(self, value: Value) -> bool {
        (value.0 as usize) < self.values
    }

    /// Whether `block` is the program's own.
    pub fn has_block(self, block: Block) -> bool {
        (block.0 as usize) < self.blocks
    }
}

/// What [`Program::edit`] tells about a body.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Subject<'a> {
    /// The symbols and data.
    pub module: &'a Module,
    /// The function that the body belongs to.
    pub global: Global,
    /// What may be instrumented in it.
    pub original: Original,
}

struct Body {
    function: Function,
    /// `None` if it is not to be instrumented.
    original: Option<Original>,
}

impl Subject<'_> {
    /// Moves what it can from stack slots into SSA values, so that analyses see it. The graph stays as it is.
    pub fn promote_slots(&self, function: &mut Function) {
        crate::Pass::Sroa.run(function, &mut crate::unit::Unit::new(self.module, self.global, Level::O2));
    }
}

/// A module with all its bodies in memory.
pub struct Program<'a> {
    /// The symbols, data and constructors.
    pub module: &'a mut Module,
    /// The level of optimization.
    pub level: Level,
    single_thread: bool,
    stage: Stage,
    /// Empty until the optimizer has run.
    live: IdVec<Global, bool>,
    bodies: IdVec<Global, Option<Body>>,
}

impl<'a> Program<'a> {
    /// Loads every body, splits coroutines and drops unreachable blocks: the program of [`Stage::Input`](super::Stage).
    ///
    /// For one input, the defined functions always come in the same order and with the same blocks and values. The
    /// numbers of globals may differ, since a code generator declares its run-time library.
    pub fn read(module: &'a mut Module, bodies: &dyn Bodies, options: &Options) -> Result<Self, Error> {
        let loaded = crate::driver::with_lowered(module, bodies, |module, bodies| {
            let defined = module.globals.entries().filter(|(_, data)| data.function().is_some_and(|info| info.defined));
            in_order(options.single_thread, defined.collect(), |(global, data)| {
                let mut function = in_function(data, || bodies.load(module, global))?;
                function.remove_unreachable_blocks();
                Ok((global, function))
            })
        })?;
        Ok(Self::new(module, loaded, Stage::Input, IdVec::default(), options))
    }

    /// Optimizes up to and including inlining, as `options` say: the program of [`Stage::Inlined`].
    pub fn inline(module: &'a mut Module, bodies: &dyn Bodies, options: &Options) -> Result<Self, Error> {
        crate::driver::inlined(module, bodies, options)
    }

    pub(crate) fn new(
        module: &'a mut Module,
        functions: Vec<(Global, Function)>,
        stage: Stage,
        live: IdVec<Global, bool>,
        options: &Options,
    ) -> Self {
        let mut program = Self {
            module,
            level: options.level,
            single_thread: options.single_thread,
            stage,
            live,
            bodies: IdVec::default(),
        };
        for (global, function) in functions {
            let is_naked = program.module.context.signature(function.signature).attributes.contains(Attributes::NAKED);
            let original = (!is_naked).then(|| Original::of(&function));
            program.set_body(global, function, original);
        }
        program
    }

    /// The stage that it is at.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// Whether the program may need `global`. The optimizer has dropped the others, so nothing may refer to them.
    pub fn is_live(&self, global: Global) -> bool {
        self.live.get(global.0 as usize) != Some(&false)
    }

    /// The functions that have a body here, in module order.
    pub fn functions(&self) -> impl Iterator<Item = (Global, &Function)> {
        self.bodies.entries().filter_map(|(global, body)| Some((global, &body.as_ref()?.function)))
    }

    /// Those that may be instrumented: all but the naked ones and those that instrumentation has added.
    pub fn subjects(&self) -> impl Iterator<Item = (Global, &Function)> {
        self.functions().filter(|&(global, _)| self.original(global).is_some())
    }

    /// What may be instrumented in the body of `global`, if anything.
    pub fn original(&self, global: Global) -> Option<Original> {
        self.bodies.get(global.0 as usize)?.as_ref()?.original
    }

    /// The body of `global`.
    pub fn body(&self, global: Global) -> Option<&Function> {
        Some(&self.bodies.get(global.0 as usize)?.as_ref()?.function)
    }

    /// Gives the function `global` a body, of which `original` may be instrumented. Returns the one that it had.
    pub fn set_body(&mut self, global: Global, function: Function, original: Option<Original>) -> Option<Function> {
        if let GlobalKind::Function(info) = &mut self.module.globals[global].kind {
            info.defined = true;
        }
        self.bodies.resize_with(self.module.globals.len(), || None);
        self.bodies[global].replace(Body { function, original }).map(|body| body.function)
    }

    /// Adds a local function that is never instrumented. Its `name` must be new to the module, or empty.
    pub fn add_function(&mut self, name: &str, function: Function) -> Global {
        let data = GlobalData::new(name, GlobalKind::Function(FunctionInfo::new(function.signature, true)));
        let global = self.module.globals.add(GlobalData { linkage: Linkage::Internal, ..data });
        self.set_body(global, function, None);
        global
    }

    /// Adds a nameless, writable variable. Mark it as `used` if something unseen reads or writes it.
    pub fn add_variable(&mut self, size: u64, align: Align, initializer: Initializer) -> Global {
        let variable = Variable { size, initializer: Some(initializer), ..Variable::default() };
        let data = GlobalData::new("", GlobalKind::Variable(variable));
        self.module.globals.add(GlobalData { linkage: Linkage::Private, align, ..data })
    }

    /// Calls `edit` on each of the [subjects](Self::subjects), in parallel. Results, and the error, go by module order.
    pub fn edit<T: Send>(
        &mut self,
        edit: impl Fn(&mut Function, Subject) -> Result<T, Error> + Sync,
    ) -> Result<Vec<(Global, T)>, Error> {
        self.each_body(|module, global, body| {
            let subject = body.original.map(|original| Subject { module, global, original });
            subject.map(|subject| Ok((global, edit(&mut body.function, subject)?))).transpose()
        })
        .map(|results| results.into_iter().flatten().collect())
    }

    fn each_body<T: Send>(
        &mut self,
        work: impl Fn(&Module, Global, &mut Body) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        let module = &*self.module;
        let bodies = self.bodies.ids().zip(self.bodies.iter_mut());
        let bodies = bodies.filter_map(|(global, body)| Some((global, body.as_mut()?))).collect();
        in_order(self.single_thread, bodies, |(global, body)| {
            let data = &module.globals[global];
            in_function(data, || work(module, global, body)).map_err(|error| error.in_function(&data.name))
        })
    }

    /// Runs `instrumentation`, and verifies what it leaves.
    pub(crate) fn apply(&mut self, instrumentation: &dyn Instrumentation) -> Result<(), Error> {
        let name = instrumentation.name();
        let blame = |error: Error| crate::custom::blame(name, &error);
        in_stage(name, || instrumentation.run(self)).map_err(blame)?;
        verify_module(self.module).map_err(blame)?;
        self.each_body(|module, global, Body { function, .. }| {
            verify_structure(function)
                .and_then(|()| verify(module, function))
                .and_then(|()| verify_definition(module, global, function))
                .map_err(|fault| blame(fault.into()))
        })
        .map(drop)
    }

    /// The bodies. Any of them may now write memory, whatever its attributes or those of its calls have said.
    pub(crate) fn into_bodies(mut self) -> Result<IdVec<Global, Option<Function>>, Error> {
        self.each_body(|module, _, body| {
            forget_effects(module, &mut body.function);
            Ok(())
        })?;
        let bodies: IdVec<Global, _> = self.bodies.into_iter().map(|body| Some(body?.function)).collect();
        for (global, _) in bodies.entries().filter(|(_, body)| body.is_some()) {
            let widened = self.module.globals[global].function().map(|info| with_effects(self.module, info.signature));
            if let (GlobalKind::Function(info), Some(widened)) = (&mut self.module.globals[global].kind, widened) {
                info.signature = widened;
            }
        }
        Ok(bodies)
    }
}

fn in_order<T: Send, R: Send>(
    single_thread: bool,
    items: Vec<T>,
    work: impl Fn(T) -> Result<R, Error> + Sync + Send,
) -> Result<Vec<R>, Error> {
    match single_thread {
        true => items.into_iter().map(work).collect(),
        false => items.into_par_iter().map(work).collect::<Vec<_>>().into_iter().collect(),
    }
}

fn with_effects(module: &Module, signature: SignatureId) -> SignatureId {
    match module.context.signature(signature) {
        known if known.memory.is_all() => signature,
        known => module.context.intern_signature(&Signature { memory: MemoryEffects::all(), ..known.clone() }),
    }
}

fn forget_effects(module: &Module, function: &mut Function) {
    function.signature = with_effects(module, function.signature);
    for call in function.values() {
        if !is_call(function, call)
            || function.direct_callee(call).is_some_and(|callee| !module.globals[callee].is_defined())
        {
            continue;
        }
        let node = *function.stored(call);
        let widened = with_effects(module, node.signature());
        if widened != node.signature() {
            let operands: Vec<Value> = function.operands(call).collect();
            let new = function.call_node(node.opcode, widened, operands[0], &operands[1..]);
            function.set_node(call, new.with_flags(node.flags));
        }
    }
}
