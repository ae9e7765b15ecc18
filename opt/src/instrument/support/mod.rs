//! The run-time support of an instrumentation, written as IR.
//!
//! Every instrumented object carries the same support, as weak symbols in one comdat. The linker keeps one copy.

mod code;
mod probe;

use hardie_ir::{
    Align, Attributes, Comdat, DataRelocation, Error, FunctionInfo, Global, GlobalData, GlobalKind, Initializer,
    Linkage, Module, Signature, SignatureId, Structor, TlsModel, Type, Variable, Visibility,
};

use super::Program;
pub use code::{Code, Operand};
pub use probe::{branch_likely, call, fetch_add};

/// Before the program's own constructors, and after its destructors.
const PRIORITY: u32 = 1;

/// Adds the shared functions and variables of one instrumentation to a program.
pub struct Support<'a, 'p> {
    program: &'a mut Program<'p>,
    name: &'static str,
    comdat: Comdat,
}

impl<'a, 'p> Support<'a, 'p> {
    /// Support whose symbols start with `__hardie_NAME_`. It fails if the program already has it.
    pub fn new(program: &'a mut Program<'p>, name: &'static str) -> Result<Self, Error> {
        let group = format!("__hardie_{name}_support");
        if program.module.comdats.iter().any(|known| *known == group) {
            return Err(Error::new(format!("the module is already instrumented with `{name}`")));
        }
        let comdat = program.module.comdats.add(group.into());
        let mut support = Self { program, name, comdat };
        // A group is known by a symbol of its name.
        support.variable("support", 1);
        Ok(support)
    }

    /// Adds a variable of `size` zero bytes. Each executable and shared library has its own.
    pub fn variable(&mut self, name: &str, size: u64) -> Global {
        let variable = Variable { size, initializer: Some(Initializer::default()), ..Variable::default() };
        let data = self.symbol(name, GlobalKind::Variable(variable));
        self.program.module.globals.add(GlobalData { align: Align::of(16), ..data })
    }

    /// Like [`Self::variable`], for each thread. In an object, reaching it takes no call, so it is safe anywhere.
    pub fn thread_variable(&mut self, name: &str, size: u64) -> Global {
        let global = self.variable(name, size);
        let model = if self.program.module.target.is_loaded { TlsModel::LocalDynamic } else { TlsModel::InitialExec };
        self.program.module.globals[global].tls = Some(model);
        global
    }

    /// Adds a function that never unwinds, with the body that `write` gives it.
    pub fn function(&mut self, name: &str, signature: Signature, write: impl FnOnce(&Code)) -> Global {
        let function = Code::write(self.program.module, signature, write);
        let data = self.symbol(name, GlobalKind::Function(FunctionInfo::new(function.signature, true)));
        let global = self.program.module.globals.add(data);
        self.program.set_body(global, function, None);
        global
    }

    /// Lets all parts of a process use one copy of `function`: the first that the dynamic linker finds.
    pub fn export(&mut self, function: Global) -> Global {
        let module = &mut *self.program.module;
        let data = &mut module.globals[function];
        (data.visibility, data.dso_local) = (Visibility::Default, module.target.executable);
        function
    }

    /// Adds an [exported](Self::export) function under exactly this name, which the program may have declared.
    pub fn interface(&mut self, name: &str, signature: Signature, write: impl FnOnce(&Code)) -> Result<(), Error> {
        let function = Code::write(self.program.module, signature, write);
        let global = import(self.program.module, name, function.signature);
        if self.program.module.globals[global].is_defined() {
            return Err(Error::new(format!("the module defines `@{name}` itself")));
        }
        let data = self.symbol("", GlobalKind::Function(FunctionInfo::new(function.signature, true)));
        self.program.module.globals[global] = GlobalData { name: name.into(), ..data };
        self.program.set_body(global, function, None);
        self.export(global);
        Ok(())
    }

    /// Runs `start` before the program's constructors and `stop` after its destructors, once for this module.
    pub fn surround(&mut self, start: impl FnOnce(&Code), stop: impl FnOnce(&Code)) {
        let signature = Signature::new(Type::VOID, &[]);
        let start = Code::write(self.program.module, signature.clone(), start);
        let stop = Code::write(self.program.module, signature, stop);
        let [start, stop] = [start, stop].map(|function| self.program.add_function("", function));
        self.program.module.constructors.push(Structor { priority: PRIORITY, function: start, key: None });
        self.program.module.destructors.push(Structor { priority: PRIORITY, function: stop, key: None });
    }

    fn symbol(&self, name: &str, kind: GlobalKind) -> GlobalData {
        let data = GlobalData::new(format!("__hardie_{}_{name}", self.name), kind);
        GlobalData { linkage: Linkage::Weak, visibility: Visibility::Hidden, comdat: Some(self.comdat), ..data }
    }
}

/// The external symbol `name`. A local one of that name is another thing, and steps aside.
fn import(module: &mut Module, name: &str, signature: SignatureId) -> Global {
    if let Some(local) = module.global_named(name).filter(|&known| module.globals[known].linkage.is_local()) {
        let free = (1..).map(|number| format!("{name}.{number}")).find(|new| module.global_named(new).is_none());
        module.globals[local].name = free.unwrap_or_default().into();
    }
    module.import_function(name, signature)
}

/// Adds a private constant that holds `bytes`.
pub fn add_bytes(module: &mut Module, bytes: Vec<u8>) -> Global {
    let (size, initializer) = (bytes.len() as u64, Some(Initializer { bytes, relocations: Vec::new() }));
    let variable = Variable { size, constant: true, initializer, ..Variable::default() };
    module.globals.add(GlobalData { linkage: Linkage::Private, ..GlobalData::new("", GlobalKind::Variable(variable)) })
}

/// The field at `offset` in a variable, which holds the address of `target`.
pub fn pointer(offset: u64, target: Global) -> DataRelocation {
    DataRelocation { offset, size: 8, target, minus: None, addend: 0 }
}

/// The signature of a function that gives nothing and throws nothing, but through which a backtrace can go.
pub fn procedure(module: &Module, params: &[Type]) -> SignatureId {
    let attributes = Attributes::NO_UNWIND | Attributes::UNWIND_TABLE;
    module.context.intern_signature(&Signature { attributes, ..Signature::new(Type::VOID, params) })
}
