//! A module's symbols, and the ways out of it: to text, an object or the interpreter.

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use hardie_ir::{
    self as ir, Attributes, Bodies, DataRelocation, Error, FunctionInfo, GlobalData, GlobalKind, IdVec, Initializer,
    Linkage, TlsModel, UnnamedAddress, print,
};
use hashbrown::HashMap;

use super::abi::Lowered;
use super::debug_types::Descriptions;
use super::routines::{self, RETURNING_TWICE, Routines};
use super::{Builder, Call, Checked, Data, Owner, Signature, require};
use crate::{Options, Output};

/// Up to this many values, compiling takes less time than waking other threads.
const SMALL_MODULE: usize = 2_000;

/// Functions and data that are compiled together.
///
/// All methods that add to it take `&self`, so several threads can define functions at once. Symbols are emitted in the
/// order of their declaration: for reproducible output, declare them before the threads start.
pub struct Module {
    owner: Owner,
    state: Arc<RwLock<State>>,
}

/// A variable, a constant, a function or a label of a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Global {
    id: ir::Global,
    owner: Owner,
}

/// A function of a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function(Global);

impl From<Function> for Global {
    fn from(function: Function) -> Global {
        function.0
    }
}

pub(super) struct State {
    pub module: ir::Module,
    pub owner: Owner,
    pub descriptions: Descriptions,
    pub routines: Routines,
    names: HashMap<Box<str>, ir::Global>,
    pub symbols: Symbols,
    pub error: Option<Error>,
}

/// What the IR's module does not hold.
#[derive(Default)]
pub(crate) struct Symbols(pub(super) IdVec<ir::Global, Symbol>);

#[derive(Default)]
pub(super) struct Symbol {
    lowered: Option<Arc<Lowered>>,
    /// The call that began its body.
    begun: Option<Call>,
    body: Option<Box<ir::Function>>,
    /// The call that gave it a linkage that only a definition can have.
    pub restricted: Option<Call>,
    /// Whether it is a constructor, and whether a destructor.
    pub is_structor: [bool; 2],
}

impl Symbols {
    pub fn signature(&self, global: ir::Global) -> Option<&Signature> {
        Some(&self.0.get(global.0 as usize)?.lowered.as_ref()?.signature)
    }
}

impl Bodies for Symbols {
    fn load(&self, module: &ir::Module, global: ir::Global) -> Result<ir::Function, Error> {
        let data = &module.globals[global];
        match (self.0.get(global.0 as usize).and_then(|symbol| symbol.body.as_deref()), data.function()) {
            (Some(body), Some(info)) => {
                let mut body = body.clone();
                body.signature = info.signature;
                Ok(body)
            }
            _ => Err(Error::new("the function has no body").in_function(&data.name)),
        }
    }

    fn size(&self, global: ir::Global) -> usize {
        self.0.get(global.0 as usize).and_then(|symbol| symbol.body.as_ref()).map_or(0, |body| body.value_count())
    }
}

/// A finished module.
pub(crate) struct Parts {
    pub module: ir::Module,
    pub symbols: Symbols,
    /// Whether one thread compiles it sooner than several.
    pub is_small: bool,
}

impl Module {
    /// An empty module. Its `name` is that of its source file.
    pub fn new(name: &str) -> Module {
        let (module, owner) = (ir::Module { name: name.into(), ..ir::Module::default() }, Owner::new());
        let state = State {
            module,
            owner,
            descriptions: Descriptions::default(),
            routines: Routines::default(),
            names: HashMap::new(),
            symbols: Symbols::default(),
            error: None,
        };
        Module { owner, state: Arc::new(state.into()) }
    }

    /// Declares a function, or finds the one that has this name and signature. It is exported if it is
    /// [defined](Self::define), and else imported.
    #[track_caller]
    pub fn function(&self, name: &str, signature: &Signature) -> Function {
        Function(self.declare(Call::here("function"), |state| state.function(name, signature)))
    }

    /// Starts the body of `function`.
    #[track_caller]
    pub fn define(&self, function: Function) -> Builder {
        let call = Call::here("define");
        let begun = self.attempt(call, |state| {
            let (global, lowered) = (state.own(function)?, state.lowered(function)?);
            let name = &state.module.globals[global].name;
            routines::check_definition(name, &lowered.signature)?;
            require!(state.symbols.0[global].begun.replace(call).is_none(), "`{name}` has a body already");
            Ok((global, ir::Function::new(&state.module.context, lowered.id), lowered))
        });
        Builder::new(self.share(), call, begun)
    }

    /// Declares data, or finds the symbol that has this name. It is imported unless it is given contents later, which
    /// lets data refer to itself.
    #[track_caller]
    pub fn global(&self, name: &str) -> Global {
        self.declare(Call::here("global"), |state| state.named_data(name))
    }

    /// Defines writable data.
    #[track_caller]
    pub fn variable(&self, name: &str, contents: Data) -> Global {
        self.declare(Call::here("variable"), |state| state.define_data(name, contents, false))
    }

    /// Defines read-only data.
    #[track_caller]
    pub fn constant(&self, name: &str, contents: Data) -> Global {
        self.declare(Call::here("constant"), |state| state.define_data(name, contents, true))
    }

    /// Defines a variable of which each thread has its own, or without `contents` imports one.
    #[track_caller]
    pub fn thread_local(&self, name: &str, contents: Option<Data>) -> Global {
        self.declare(Call::here("thread_local"), |state| {
            let known = state.names.get(name).map(|&global| &state.module.globals[global]);
            require!(known.is_none_or(|data| data.tls.is_some()), "`{name}` is declared already, for all threads");
            let global = match contents {
                Some(contents) => state.define_data(name, contents, false)?,
                None => state.named_data(name)?,
            };
            state.module.globals[global].tls = Some(TlsModel::GeneralDynamic);
            Ok(global)
        })
    }

    /// Defines a nameless constant that holds `text` and a zero byte.
    #[track_caller]
    pub fn string(&self, text: impl AsRef<[u8]>) -> Global {
        let contents = Data::new().bytes(text).bytes([0]);
        self.declare(Call::here("string"), |state| {
            let data = GlobalData::new("", GlobalKind::Variable(ir::Variable::default()));
            let unnamed_address = UnnamedAddress::Everywhere;
            let global = state.add(GlobalData { linkage: Linkage::Private, unnamed_address, ..data });
            state.fill(global, contents, true)
        })
    }

    /// Optimizes and compiles the module to what [`Options::emit`] asks for: an object by default.
    pub fn compile(self, options: &Options) -> Result<Output, Error> {
        let Parts { module, symbols, is_small } = self.into_parts(options)?;
        let mut options = options.clone();
        options.optimizer.single_thread |= is_small;
        crate::compile_module(module, &symbols, &options)
    }

    /// Runs `main` in the reference interpreter, and gives its exit status. Undefined behaviour is an error with a
    /// backtrace. The first of the `arguments` is the program's name.
    #[cfg(feature = "interpreter")]
    pub fn interpret(
        self,
        arguments: &[&[u8]],
        stdout: impl std::io::Write,
        stderr: impl std::io::Write,
    ) -> Result<i32, Error> {
        let Parts { module, symbols, .. } = self.into_parts(&Options::default())?;
        let status = ir::interpret::Interpreter::new(&module, &symbols).and_then(|mut interpreter| {
            (interpreter.stdout, interpreter.stderr) = (Box::new(stdout), Box::new(stderr));
            interpreter.run_main(arguments)
        });
        status.map_err(|stop| Error::new(stop.to_string()))
    }

    pub(crate) fn into_parts(self, options: &Options) -> Result<Parts, Error> {
        self.read().finish()?;
        let state = Arc::into_inner(self.state).ok_or_else(|| Error::new("another thread is still in `finish`"))?;
        let State { mut module, symbols, .. } = state.into_inner().unwrap_or_else(PoisonError::into_inner);
        let wanted = &options.reader;
        if let Some(triple) = &wanted.triple {
            module.target = ir::Target::from_triple(triple)?;
        }
        let features = match (wanted.cpu.as_deref(), wanted.features.as_deref()) {
            (None, None) => ir::Features::default(),
            (cpu, changes) => module.target.features(cpu.unwrap_or(""), changes.unwrap_or(""))?,
        };
        for data in module.globals.iter_mut() {
            if data.linkage == Linkage::Weak && !data.is_defined() {
                data.linkage = Linkage::ExternWeak;
            }
            if let GlobalKind::Function(info) = &mut data.kind {
                info.features.0 |= features.0;
            }
        }
        ir::verify_module(&module)?;
        let is_small = symbols.0.ids().map(|global| symbols.size(global)).sum::<usize>() <= SMALL_MODULE
            || symbols.0.iter().filter(|symbol| symbol.body.is_some()).count() == 1;
        Ok(Parts { module, symbols, is_small })
    }

    /// A builder's own reference, which spares it a lifetime.
    pub(super) fn share(&self) -> Module {
        Module { owner: self.owner, state: self.state.clone() }
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn attempt<T>(&self, call: Call, work: impl FnOnce(&mut State) -> Checked<T>) -> Result<T, Error> {
        let mut state = self.write();
        work(&mut state).map_err(|complaint| state.error.get_or_insert_with(|| call.blame(&complaint)).clone())
    }

    fn declare(&self, call: Call, work: impl FnOnce(&mut State) -> Checked<ir::Global>) -> Global {
        self.attempt(call, work).map_or(Global::FAILED, |id| self.handle(id))
    }

    pub(super) fn handle(&self, id: ir::Global) -> Global {
        Global { id, owner: self.owner }
    }
}

impl Global {
    pub(super) const FAILED: Global = Global { id: ir::Global::NONE, owner: Owner::NOBODY };
}

/// The IR so far, as LLVM text.
impl fmt::Display for Module {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let State { module, symbols, .. } = &*self.read();
        let print_body = |global| {
            let mut text = String::new();
            print::described_function(module, global, &symbols.load(module, global).ok()?, &mut text);
            Some(text)
        };
        let bodies: IdVec<ir::Global, Option<String>> = module.globals.ids().map(print_body).collect();
        let mut text = String::new();
        print::module(module, |_| true, |global| bodies[global].as_deref(), &mut text);
        out.write_str(&text)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let State { module, error, .. } = &*self.read();
        out.debug_struct("Module").field("name", &module.name).field("mistake", error).finish_non_exhaustive()
    }
}

pub(super) fn check_name(name: &str) -> Checked<()> {
    require!(!name.is_empty() && !name.contains('\0'), "a name cannot be empty or hold a zero byte");
    Ok(())
}

impl State {
    fn finish(&self) -> Result<(), Error> {
        self.error.clone().map_or(Ok(()), Err)?;
        for (data, symbol) in self.module.globals.iter().zip(self.symbols.0.iter()) {
            if let (Some(call), None) = (symbol.begun, &symbol.body) {
                return Err(call.blame("the builder has not called `finish`").in_function(&data.name));
            }
            if let Some(call) = symbol.restricted.filter(|_| !data.is_defined()) {
                return Err(call.blame(&format!("`{}` is internal or shared, but has no definition", data.name)));
            }
        }
        self.routines.check(|name, wanted| {
            self.names.get(name).is_some_and(|&global| self.symbols.signature(global) != Some(wanted))
        })?;
        self.finish_descriptions();
        Ok(())
    }

    pub fn own(&self, symbol: impl Into<Global>) -> Checked<ir::Global> {
        let Global { id, owner } = symbol.into();
        require!(owner != Owner::NOBODY, "the declaration of the symbol failed");
        require!(owner == self.owner, "the symbol belongs to another module");
        Ok(id)
    }

    pub fn lowered(&self, function: Function) -> Checked<Arc<Lowered>> {
        Ok(self.symbols.0[self.own(function)?].lowered.clone().expect("a function has a signature"))
    }

    pub fn add(&mut self, data: GlobalData) -> ir::Global {
        self.symbols.0.push(Symbol::default());
        self.module.globals.add(data)
    }

    fn add_named(&mut self, name: &str, kind: GlobalKind) -> Checked<ir::Global> {
        check_name(name)?;
        require!(!name.starts_with("llvm."), "names that start with `llvm.` are reserved");
        let global = self.add(GlobalData::new(name, kind));
        self.names.insert(name.into(), global);
        Ok(global)
    }

    pub fn function(&mut self, name: &str, signature: &Signature) -> Checked<ir::Global> {
        if let Some(&global) = self.names.get(name) {
            return match self.symbols.signature(global) {
                Some(known) if known == signature => Ok(global),
                Some(known) => Err(format!("`{name}` is declared as `{known}` already, not as `{signature}`")),
                None => Err(format!("`{name}` is declared as data already")),
            };
        }
        let lowered = Lowered::new(&self.module.context, signature, &[])?;
        let global = self.add_named(name, GlobalKind::Function(FunctionInfo::new(lowered.id, false)))?;
        self.symbols.0[global].lowered = Some(lowered.into());
        if RETURNING_TWICE.contains(&name) {
            self.add_attributes(global, Attributes::RETURNS_TWICE)?;
        }
        Ok(global)
    }

    /// The declaration of the function `global`.
    pub fn info(&mut self, global: ir::Global) -> Checked<&mut FunctionInfo> {
        match &mut self.module.globals[global].kind {
            GlobalKind::Function(info) => Ok(info),
            _ => Err("the attribute applies only to functions".into()),
        }
    }

    /// Takes in a verified body. Its frames can always be unwound, and never skip the guard page.
    pub fn install(&mut self, global: ir::Global, body: ir::Function) -> Checked<()> {
        self.info(global)?.defined = true;
        self.symbols.0[global].body = Some(body.into());
        self.add_attributes(global, Attributes::UNWIND_TABLE | Attributes::PROBE_STACK)
    }

    fn named_data(&mut self, name: &str) -> Checked<ir::Global> {
        match self.names.get(name) {
            Some(&global) => Ok(global),
            None => self.add_named(name, GlobalKind::Variable(ir::Variable::default())),
        }
    }

    fn define_data(&mut self, name: &str, contents: Data, constant: bool) -> Checked<ir::Global> {
        let global = self.named_data(name)?;
        let data = &self.module.globals[global];
        require!(data.variable().is_some(), "`{name}` is declared as a function already");
        require!(!data.is_defined(), "`{name}` is defined already");
        self.fill(global, contents, constant)
    }

    fn fill(&mut self, global: ir::Global, contents: Data, constant: bool) -> Checked<ir::Global> {
        let Data { bytes, addresses, size, align, complaint } = contents;
        complaint.map_or(Ok(()), Err)?;
        let relocate = |(offset, target, addend)| {
            let target = self.own(target)?;
            let GlobalData { name, tls, .. } = &self.module.globals[target];
            require!(tls.is_none(), "`{name}` is thread-local, so data cannot hold its address");
            Ok(DataRelocation { offset, size: 8, target, minus: None, addend })
        };
        let relocations = addresses.into_iter().map(relocate).collect::<Checked<_>>()?;
        let (initializer, size) = (Some(Initializer { bytes, relocations }), align.round_up(size));
        let data = &mut self.module.globals[global];
        data.kind = GlobalKind::Variable(ir::Variable { size, constant, initializer, ..ir::Variable::default() });
        data.align = data.align.max(align);
        Ok(global)
    }
}
