//! A module's symbols and data.

use std::collections::BTreeSet;
use std::sync::Arc;

use bstr::BString;

use crate::debug::DebugInfo;
use crate::{
    Align, Attributes, Context, Error, Features, Function, IdVec, Membership, Signature, SignatureId, Target,
    TypeMember, Value, define_id,
};

define_id! {
    /// A function, variable, alias or label of the module.
    Global, "@"
}

define_id! {
    /// A group of globals that the linker keeps or drops as one. Any copy of it may be chosen.
    Comdat, "$"
}

/// How the linker treats a symbol, as in LLVM. A declaration is `External` or `ExternWeak`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Linkage {
    #[default]
    External,
    ExternWeak,
    Private,
    Internal,
    AvailableExternally,
    LinkOnce,
    LinkOnceOdr,
    Weak,
    WeakOdr,
    Common,
}

impl Linkage {
    /// Whether no other module can name the symbol.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Private | Self::Internal)
    }

    /// Whether a definition may be dropped when this module does not refer to it.
    pub fn is_discardable(self) -> bool {
        self.is_local() || matches!(self, Self::AvailableExternally | Self::LinkOnce | Self::LinkOnceOdr)
    }
}

/// ELF symbol visibility.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Visibility {
    #[default]
    Default,
    Hidden,
    Protected,
}

/// Where a global's address is known not to matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UnnamedAddress {
    /// It may matter.
    #[default]
    No,
    /// `local_unnamed_addr`: not within this module.
    Local,
    /// `unnamed_addr`: nowhere, so it may share storage with an equal constant.
    Everywhere,
}

/// The most general way in which a thread-local variable may have to be reached, from slowest to fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum TlsModel {
    GeneralDynamic,
    LocalDynamic,
    InitialExec,
    LocalExec,
}

/// `size` bytes of an initializer that hold `target - minus + addend`, truncated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct DataRelocation {
    pub offset: u64,
    pub size: u8,
    pub target: Global,
    pub minus: Option<Global>,
    pub addend: i64,
}

/// The initial contents of a variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Initializer {
    /// Its first bytes; the rest are zero, as are those under a relocation.
    pub bytes: Vec<u8>,
    /// The addresses in it, by ascending offset.
    pub relocations: Vec<DataRelocation>,
}

/// A global variable.
#[derive(Clone, Debug, Default)]
pub struct Variable {
    /// Its size in bytes. A declaration may understate it.
    pub size: u64,
    /// Whether it is never written.
    pub constant: bool,
    /// Whether something outside the module may change it before the program starts.
    pub externally_initialized: bool,
    /// `None` for a declaration.
    pub initializer: Option<Initializer>,
}

/// A function's declaration. Its body, if it has one, comes from [`Bodies`].
#[derive(Clone, Debug)]
pub struct FunctionInfo {
    /// Its type and attributes.
    pub signature: SignatureId,
    /// Whether the module has its body.
    pub defined: bool,
    /// What its code may use.
    pub features: Features,
    /// The routine that handles exceptions in its frame.
    pub personality: Option<Global>,
    /// Its [`GlobalKind::Label`]s.
    pub labels: Vec<Global>,
}

impl FunctionInfo {
    /// A function for the baseline CPU.
    pub fn new(signature: SignatureId, defined: bool) -> Self {
        Self { signature, defined, features: Features::default(), personality: None, labels: Vec::new() }
    }
}

/// What a global is.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum GlobalKind {
    Function(FunctionInfo),
    Variable(Variable),
    /// Another name for an address inside a function or variable that this module defines.
    Alias {
        target: Global,
        offset: i64,
    },
    /// A function whose address `resolver` returns when the program is loaded.
    IFunc {
        resolver: Global,
    },
    /// A `blockaddress`: a private address in `function`, distinct from all others. At most one indirect branch lists it.
    Label {
        function: Global,
    },
}

/// One symbol.
#[derive(Clone, Debug)]
pub struct GlobalData {
    /// Its name in the object file, unique in the module. Only a local symbol's may be empty.
    pub name: BString,
    /// What it is.
    pub kind: GlobalKind,
    /// How the linker treats it.
    pub linkage: Linkage,
    /// Who can see it once linked.
    pub visibility: Visibility,
    /// `dso_local`; ask [`Module::is_dso_local`], which knows the other reasons too.
    pub dso_local: bool,
    /// Whether its address matters.
    pub unnamed_address: UnnamedAddress,
    /// Set for a thread-local variable, or an alias of one.
    pub tls: Option<TlsModel>,
    /// Its alignment. Code may be aligned further.
    pub align: Align,
    /// The section that it asks for.
    pub section: Option<BString>,
    /// Its group.
    pub comdat: Option<Comdat>,
    /// Listed in `llvm.used` or `llvm.compiler.used`: treated as if unseen code referred to it.
    pub used: bool,
    /// Listed in `llvm.used`: the linker must keep it too.
    pub retained: bool,
}

impl GlobalData {
    /// An external symbol with no attributes.
    pub fn new(name: impl Into<BString>, kind: GlobalKind) -> Self {
        Self {
            name: name.into(),
            kind,
            linkage: Linkage::External,
            visibility: Visibility::Default,
            dso_local: false,
            unnamed_address: UnnamedAddress::No,
            tls: None,
            align: Align::ONE,
            section: None,
            comdat: None,
            used: false,
            retained: false,
        }
    }

    /// The function that it is.
    #[inline]
    pub fn function(&self) -> Option<&FunctionInfo> {
        if let GlobalKind::Function(function) = &self.kind { Some(function) } else { None }
    }

    /// The variable that it is.
    #[inline]
    pub fn variable(&self) -> Option<&Variable> {
        if let GlobalKind::Variable(variable) = &self.kind { Some(variable) } else { None }
    }

    /// Whether the module has its body or contents, if only as `available_externally`.
    pub fn is_defined(&self) -> bool {
        match &self.kind {
            GlobalKind::Function(function) => function.defined,
            GlobalKind::Variable(variable) => variable.initializer.is_some(),
            _ => true,
        }
    }
}

/// An entry of `llvm.global_ctors` or `llvm.global_dtors`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Structor {
    /// Lower runs earlier at start-up.
    pub priority: u32,
    /// What to call.
    pub function: Global,
    /// The entry is dropped with this global.
    pub key: Option<Global>,
}

impl Structor {
    /// The priority of an entry that asks for none, which is also the highest.
    pub const DEFAULT_PRIORITY: u32 = 65535;
}

/// What a module's flags say about hardening.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hardening {
    /// `cf-protection-branch`: every target of an indirect branch is marked.
    pub tracks_branches: bool,
    /// `cf-protection-return`: the code works with a shadow stack.
    pub shadow_stack: bool,
    /// Whether stack protectors take their guard from `__stack_chk_guard`, not from the thread's own block.
    pub global_guard: bool,
    /// Where the guard is in the thread's block, if not where the C library keeps it.
    pub guard_offset: Option<i32>,
}

/// Everything in a module but the bodies of its functions.
#[derive(Default)]
pub struct Module {
    /// The source file's name.
    pub name: BString,
    /// The machine.
    pub target: Target,
    /// Interned types and signatures. Modules that are linked together share them.
    pub context: Arc<Context>,
    /// The symbols, in the order of the input.
    pub globals: IdVec<Global, GlobalData>,
    /// The name of each group.
    pub comdats: IdVec<Comdat, BString>,
    /// The groups that are `nodeduplicate`: they only tie their members together, and the linker keeps every copy.
    pub distinct_comdats: BTreeSet<Comdat>,
    /// Its own assembly, in lines. The definitions that this names must be marked as `used`.
    pub assembly: String,
    /// What runs at start-up.
    pub constructors: Vec<Structor>,
    /// What runs at exit.
    pub destructors: Vec<Structor>,
    /// The `SemanticInterposition` flag: a definition that can be preempted may be replaced by one that behaves otherwise.
    pub semantic_interposition: bool,
    /// The `RtLibUseGOT` flag: calls that the back end invents go through the GOT.
    pub runtime_calls_use_got: bool,
    /// The flags about hardening.
    pub hardening: Hardening,
    /// The source types of its functions and virtual tables. See [`Module::load_types`].
    pub types: Membership,
    /// Its debug information, apart from that of its functions.
    pub debug: DebugInfo,
}

impl Module {
    /// The signature of the function `global`.
    #[inline]
    pub fn signature(&self, global: Global) -> Option<&Signature> {
        self.globals[global].function().map(|function| self.context.signature(function.signature))
    }

    /// The attributes of a call in `function`, with those of its callee if that is known.
    #[inline]
    pub fn call_attributes(&self, function: &Function, call: Value) -> Attributes {
        let callee = function.direct_callee(call).and_then(|callee| self.signature(callee));
        let site = self.context.signature(function.stored(call).signature());
        site.attributes | callee.map_or(Attributes::empty(), |callee| callee.attributes)
    }

    /// The global called `name`. This searches all of them.
    pub fn global_named(&self, name: &str) -> Option<Global> {
        self.globals.ids().find(|&global| self.globals[global].name == name)
    }

    /// The global called `name`, which is declared as a function if it is new. A definition is marked as used, so that
    /// any pass may add calls of it.
    pub fn import_function(&mut self, name: &str, signature: SignatureId) -> Global {
        let declaration = || GlobalData::new(name, GlobalKind::Function(FunctionInfo::new(signature, false)));
        let global = self.global_named(name).unwrap_or_else(|| self.globals.add(declaration()));
        self.globals[global].used |= self.globals[global].is_defined();
        global
    }

    /// Adds an exported variable of `size` zero bytes.
    pub fn add_zeroed(&mut self, name: &str, size: u64, align: Align) -> Global {
        let variable = Variable { size, initializer: Some(Initializer::default()), ..Variable::default() };
        self.globals.add(GlobalData { align, ..GlobalData::new(name, GlobalKind::Variable(variable)) })
    }

    /// Whether `global` resolves inside the executable or library that this module is linked into.
    pub fn is_dso_local(&self, global: Global) -> bool {
        let data = &self.globals[global];
        data.dso_local
            || data.linkage.is_local()
            || (data.visibility != Visibility::Default && data.linkage != Linkage::ExternWeak)
    }

    /// Whether the definition in this module tells nothing about what the program will use.
    pub fn is_opaque(&self, global: Global) -> bool {
        let data = &self.globals[global];
        !data.is_defined()
            || self.signature(global).is_some_and(|signature| signature.attributes.contains(Attributes::NAKED))
            || matches!(data.linkage, Linkage::Weak | Linkage::LinkOnce | Linkage::Common)
            || (self.semantic_interposition && !self.is_dso_local(global))
    }
}

/// Where the bodies of a module's functions come from.
pub trait Bodies: Sync {
    /// The verified body of the defined function `global`. Any thread may ask, and may ask again.
    fn load(&self, module: &Module, global: Global) -> Result<Function, Error>;

    /// The `!type` attachments of that function which the module does not list yet.
    fn types(&self, _module: &Module, _global: Global) -> Result<Vec<TypeMember>, Error> {
        Ok(Vec::new())
    }

    /// A cheap guess at how many values that body has. Large ones are started first, and small ones together.
    fn size(&self, global: Global) -> usize;
}

/// Bodies held in memory.
impl Bodies for IdVec<Global, Option<Function>> {
    fn load(&self, module: &Module, global: Global) -> Result<Function, Error> {
        let missing = || Error::new("the function has no body").in_function(&module.globals[global].name);
        self.get(global.0 as usize).cloned().flatten().ok_or_else(missing)
    }

    fn size(&self, global: Global) -> usize {
        self.get(global.0 as usize).and_then(Option::as_ref).map_or(0, Function::value_count)
    }
}
