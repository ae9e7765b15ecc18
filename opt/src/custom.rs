//! Passes that the library's users add to the pipeline.

use std::fmt;
use std::sync::Arc;

use hardie_ir::{Bodies, Builder, Error, Function, Global, Module, verify, verify_definition, verify_structure};

use crate::{Level, Pass};

/// Where a [`CustomPass`] runs.
///
/// The optimizer draws conclusions from bodies: that a variable is never written, or that a call has no effect. So a
/// pass that changes what the program does with its own variables and functions belongs at [`Place::Start`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// On each body as it is loaded, at every level.
    Start,
    /// Before each run of this pass.
    Before(Pass),
    /// After each run of this pass.
    After(Pass),
    /// On each body that is compiled, once it is optimized, at every level.
    End,
}

impl Place {
    /// Before each run of the pass called `name`.
    pub fn before(name: &str) -> Result<Place, Error> {
        named(name).map(Place::Before)
    }

    /// After each run of the pass called `name`.
    pub fn after(name: &str) -> Result<Place, Error> {
        named(name).map(Place::After)
    }
}

fn named(name: &str) -> Result<Pass, Error> {
    name.parse::<Pass>().map_err(|unknown| Error::new(unknown.to_string()))
}

/// What a [`CustomPass`] knows beyond the body that it changes.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct PassContext<'a> {
    /// The symbols and data.
    pub module: &'a Module,
    /// The function that the body belongs to.
    pub global: Global,
    /// The level of optimization.
    pub level: Level,
}

type Transform = Box<dyn Fn(&mut Function, PassContext) -> Result<(), Error> + Sync>;
type Setup = dyn Fn(&mut Module, &dyn Bodies) -> Result<Transform, Error> + Send + Sync;

/// A transformation of one function at a time, which may run on several threads at once.
///
/// What it leaves is verified. An error of its own, or invalid IR, fails the compilation under the pass's name.
#[derive(Clone)]
pub struct CustomPass {
    name: &'static str,
    place: Place,
    setup: Arc<Setup>,
}

impl CustomPass {
    /// The pass that calls `transform` on each body.
    pub fn new(
        name: &'static str,
        place: Place,
        transform: impl Fn(&mut Function, PassContext) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        let shared = Arc::new(transform);
        Self::with_setup(name, place, move |_, _| {
            let transform = shared.clone();
            Ok(move |function: &mut Function, context: PassContext| transform(function, context))
        })
    }

    /// A pass with globals of its own. `setup` runs once for each module, before any pass: it may survey the bodies
    /// and add globals, and gives the transformation. The definitions that it adds are always kept.
    pub fn with_setup<T>(
        name: &'static str,
        place: Place,
        setup: impl Fn(&mut Module, &dyn Bodies) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Self
    where
        T: Fn(&mut Function, PassContext) -> Result<(), Error> + Sync + 'static,
    {
        Self { name, place, setup: Arc::new(move |module, bodies| Ok(Box::new(setup(module, bodies)?))) }
    }

    pub(crate) fn prepare(&self, module: &mut Module, bodies: &dyn Bodies) -> Result<Prepared, Error> {
        let known = module.globals.len();
        let transform = (self.setup)(module, bodies).map_err(|error| blame(self.name, &error))?;
        for data in module.globals.iter_mut().skip(known) {
            data.used |= data.is_defined();
        }
        hardie_ir::verify_module(module).map_err(|error| blame(self.name, &error))?;
        Ok(Prepared { name: self.name, place: self.place, transform })
    }
}

impl fmt::Debug for CustomPass {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} at {:?}", self.name, self.place)
    }
}

pub(crate) fn blame(pass: &str, error: &Error) -> Error {
    Error::new(format!("the pass `{pass}` failed: {}", error.message()))
}

/// A custom pass that is set up for one module.
pub(crate) struct Prepared {
    pub name: &'static str,
    pub place: Place,
    transform: Transform,
}

impl Prepared {
    /// Leaves a valid body even if it fails, since other threads may be waiting for it.
    pub fn run(&self, function: &mut Function, context: PassContext) -> Result<(), Error> {
        let (PassContext { module, global, .. }, signature) = (context, function.signature);
        let outcome = (self.transform)(function, context).and_then(|()| {
            verify_structure(function)?;
            verify(module, function)?;
            Ok(verify_definition(module, global, function)?)
        });
        if outcome.is_err() {
            *function = Function::new(&module.context, signature);
            Builder::new(function, hardie_ir::Block::ENTRY).unreachable();
        }
        function.remove_unreachable_blocks();
        outcome.map_err(|error| blame(self.name, &error).in_function(&module.globals[global].name))
    }
}
