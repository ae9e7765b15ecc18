//! Compiles modules into the running process.
//!
//! A [`Jit`] takes any number of built modules and links each to those before it. [`load`] takes one module of LLVM IR.

#![allow(unsafe_code, reason = "mapping memory and running what is in it")]

mod callable;
mod mapping;
mod program;
mod thread_locals;
mod tools;

use std::ffi::c_void;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

pub use callable::{Callable, FunctionType, Native};
use hardie_ir::{Attributes, Error, GlobalKind};
use hashbrown::{HashMap, HashSet};
#[cfg(feature = "check")]
pub(crate) use program::UNLOADING;
pub use program::{Program, host_symbol, load, load_module};
use smallvec::SmallVec;

use crate::build::Parts;
use crate::timing::Clock;
use crate::{Module, Options, Signature};

/// Code and data that are compiled into this process, one module after another.
///
/// A module's imports are found among the exports of earlier modules and what is [provided](Self::provide), the latest
/// first, and then with [`host_symbol`]. So a name can be defined again; what was linked to the old one stays so. The
/// calls that the compiler adds, as of `memcpy` or `floor`, go to the C library.
pub struct Jit {
    /// How the next module is compiled. A small one never starts a thread pool.
    pub options: Options,
    /// The definitions of each name, the latest last.
    names: HashMap<Box<[u8]>, SmallVec<[Definition; 1]>>,
    modules: HashMap<ModuleId, Arc<Loaded>>,
    /// The modules whose constructors have yet to run, in order.
    unstarted: Vec<Weak<Loaded>>,
}

/// A module that was added to a [`Jit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(u64);

struct Definition {
    address: usize,
    /// Known for a module's functions.
    signature: Option<Signature>,
    /// `None` for the host's.
    module: Option<ModuleId>,
}

/// A program, which keeps those that it was linked to.
struct Loaded {
    program: Mutex<Option<Program>>,
    needs: Vec<Arc<Loaded>>,
}

impl Drop for Loaded {
    /// Modules may form a long chain, so this does not recurse.
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.program));
        while let Some(needed) = self.needs.pop() {
            if let Some(mut last) = Arc::into_inner(needed) {
                self.needs.append(&mut last.needs);
            }
        }
    }
}

impl Loaded {
    fn with_program(&self, work: impl FnOnce(&mut Program)) {
        self.program.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work);
    }
}

impl fmt::Debug for Jit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Jit").field("modules", &self.modules.len()).finish_non_exhaustive()
    }
}

impl Default for Jit {
    fn default() -> Self {
        Jit::new(Options::default())
    }
}

impl Jit {
    /// A JIT without modules.
    pub fn new(options: Options) -> Jit {
        Jit { options, names: HashMap::new(), modules: HashMap::new(), unstarted: Vec::new() }
    }

    /// Lets later modules import the host's function or data at `address`, however far away, as `name`.
    pub fn provide(&mut self, name: &str, address: *const c_void) {
        let definition = Definition { address: address as usize, signature: None, module: None };
        self.names.entry(name.as_bytes().into()).or_default().push(definition);
    }

    /// Compiles and links `module`. None of its code runs yet. If it fails, the JIT stays as it was.
    pub fn add(&mut self, module: Module) -> Result<ModuleId, Error> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let mut parts = module.into_parts(&self.options)?;
        let imports = self.match_imports(&mut parts)?;
        let (Parts { mut module, symbols, is_small }, mut options) = (parts, self.options.clone());
        options.optimizer.single_thread |= is_small;
        let mut needs = Vec::new();
        let mut resolve = |name: &[u8]| {
            if !imports.contains(name)
                && let Some(address) = host_symbol(name)
            {
                return Some(address);
            }
            let definition = self.find(name)?;
            needs.extend(definition.module.map(|id| self.modules[&id].clone()));
            Some(definition.address as *const c_void)
        };
        let program = program::compile(&mut module, &symbols, &options, Clock::new(false), &mut resolve)?;
        let id = ModuleId(COUNT.fetch_add(1, Ordering::Relaxed));
        for (name, global, address) in program.symbols().filter(|symbol| !module.globals[symbol.1].linkage.is_local()) {
            let (address, signature) = (address as usize, symbols.signature(global).cloned());
            self.names.entry(name.into()).or_default().push(Definition { address, signature, module: Some(id) });
        }
        let needs_start = program.needs_start();
        let loaded = Arc::new(Loaded { program: Some(program).into(), needs });
        self.unstarted.extend(needs_start.then(|| Arc::downgrade(&loaded)));
        self.modules.insert(id, loaded);
        Ok(id)
    }

    /// Checks and lists the imports that this JIT has for `module`. They may be named like C's, and do something else.
    fn match_imports(&self, Parts { module, symbols, .. }: &mut Parts) -> Result<HashSet<Box<[u8]>>, Error> {
        let mut imports = HashSet::new();
        for global in module.globals.ids() {
            let data = &mut module.globals[global];
            let Some(definition) = self.find(&data.name).filter(|_| !data.is_defined()) else { continue };
            imports.insert(data.name.as_slice().into());
            let (GlobalKind::Function(info), Some(wanted)) = (&mut data.kind, symbols.signature(global)) else {
                continue;
            };
            if definition.module.is_some() && definition.signature.is_none() {
                return Err(Error::new(format!("`{}` is imported as `{wanted}`, but defined as data", data.name)));
            }
            if let Some(known) = definition.signature.as_ref().filter(|&known| known != wanted) {
                return Err(Error::new(format!("`{}` is imported as `{wanted}`, but defined as `{known}`", data.name)));
            }
            let mut signature = module.context.signature(info.signature).clone();
            signature.attributes |= Attributes::NO_BUILTIN;
            info.signature = module.context.intern_signature(&signature);
        }
        Ok(imports)
    }

    /// Runs the constructors that have not run yet. Only modules with constructors or destructors need this.
    ///
    /// # Safety
    ///
    /// Their code runs, now and when they are freed, and may do anything.
    pub unsafe fn start(&mut self) {
        for loaded in self.unstarted.drain(..).filter_map(|loaded| loaded.upgrade()) {
            // SAFETY: the caller vouches for the code.
            loaded.with_program(|program| unsafe { program.start() });
        }
    }

    /// The exported function `name`, whose signature must be that of `F`, as in `fn(i64, f64) -> bool`.
    pub fn function<F: FunctionType>(&self, name: &str) -> Result<Callable<F>, Error> {
        let refuse = |problem: String| Err(Error::new(format!("`{name}` {problem}")));
        match (self.find(name.as_bytes()), F::signature()) {
            _ if self.unstarted.iter().any(|loaded| loaded.strong_count() > 0) => {
                refuse("cannot be called before `Jit::start` runs the constructors".into())
            }
            (Some(Definition { address, signature: Some(known), module: Some(id) }), wanted) => {
                match *known == wanted {
                    true => Ok(Callable::new(*address, self.modules[id].clone())),
                    false => refuse(format!("is `{known}`, not `{wanted}`")),
                }
            }
            _ => refuse("is not a function that a module exports".into()),
        }
    }

    /// The address of the function or data `name`. It is valid until its module is freed.
    pub fn address(&self, name: &str) -> Option<*const c_void> {
        self.find(name.as_bytes()).map(|definition| definition.address as *const c_void)
    }

    /// Withdraws the names of a module, and says whether it was there. Its memory is freed as soon as no other module
    /// and no [`Callable`] needs it.
    pub fn remove(&mut self, module: ModuleId) -> bool {
        let Some(loaded) = self.modules.remove(&module) else { return false };
        loaded.with_program(|program| {
            for (name, ..) in program.symbols() {
                let Some(definitions) = self.names.get_mut(name) else { continue };
                definitions.retain(|definition| definition.module != Some(module));
                if definitions.is_empty() {
                    self.names.remove(name);
                }
            }
        });
        true
    }

    fn find(&self, name: &[u8]) -> Option<&Definition> {
        self.names.get(name)?.last()
    }
}

impl Drop for Jit {
    /// Later modules end first, as shared libraries do.
    fn drop(&mut self) {
        let mut modules: Vec<_> = self.modules.drain().collect();
        modules.sort_unstable_by_key(|(id, _)| std::cmp::Reverse(id.0));
    }
}
