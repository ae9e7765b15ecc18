//! The library functions that generated code may call although the input never names them.

use std::sync::{LazyLock, Mutex, PoisonError};

use hardie_ir::{
    Attributes, FunctionInfo, Global, GlobalData, GlobalKind, Id, Linkage, MathFunction, Module, Signature, Type,
};
use hashbrown::HashMap;

/// From libc, libatomic and libgcc.
const PLAIN: &str = "memcpy memmove memset _Unwind_Resume __tls_get_addr __stack_chk_fail __stack_chk_guard \
    __atomic_load __atomic_store __atomic_compare_exchange __udivti3 __divti3 __umodti3 __modti3 \
    __addtf3 __subtf3 __multf3 __divtf3 __eqtf2 __netf2 __gttf2 __getf2 __lttf2 __letf2 __unordtf2 \
    __floatditf __floatunditf __fixtfdi __fixunstfdi __extendhfsf2 __extendsftf2 __extenddftf2 __extendxftf2 \
    __trunctfsf2 __trunctfdf2 __trunctfxf2";

/// From libgcc, once for each floating-point type, whose mode goes between the two halves.
const BY_MODE: &[(&str, &str)] =
    &[("__floatti", ""), ("__floatunti", ""), ("__fix", "ti"), ("__fixuns", "ti"), ("__powi", "2"), ("__trunc", "hf2")];

/// From libm, besides the [`MathFunction`]s.
const MATH: &[&str] = &["fmod", "fma", "sqrt"];

/// Each floating-point type with its mode in libgcc's names and its suffix in libm's.
const FLOATS: [(Type, &str, &str); 4] =
    [(Type::F32, "sf", "f"), (Type::F64, "df", ""), (Type::F80, "xf", "l"), (Type::F128, "tf", "f128")];

fn spellings(ty: Type) -> (&'static str, &'static str) {
    let (_, mode, suffix) = FLOATS.into_iter().find(|float| float.0 == ty).expect("the libraries know this type");
    (mode, suffix)
}

/// What libgcc calls the floating-point type `ty`.
pub(crate) fn mode(ty: Type) -> &'static str {
    spellings(ty).0
}

/// The name of libm's `function` for `ty`.
pub(crate) fn math_name(function: &str, ty: Type) -> String {
    [function, spellings(ty).1].concat()
}

fn names() -> impl Iterator<Item = String> {
    let math = MathFunction::ALL.iter().filter(|&&function| function != MathFunction::PowI);
    let math = math.map(|function| function.name()).chain(MATH.iter().copied());
    let by_type = FLOATS.into_iter().flat_map(move |(ty, mode, _)| {
        let gcc = BY_MODE.iter().map(move |(before, after)| [before, mode, after].concat());
        gcc.chain(math.clone().map(move |function| math_name(function, ty)))
    });
    PLAIN.split(' ').map(String::from).chain(by_type)
}

static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| names().collect());
/// The position of each of the [`NAMES`].
static POSITIONS: LazyLock<HashMap<&[u8], usize>> =
    LazyLock::new(|| NAMES.iter().map(String::as_bytes).zip(0..).collect());

/// The symbols of the library functions in one module.
pub struct Runtime {
    /// `__tls_get_addr`.
    pub tls_get_addr: Global,
    /// By position; `NONE` for what is not declared.
    symbols: Vec<Global>,
    /// The positions of those that [`Runtime::settle`] is to declare, the first of them as global number `next`.
    promised: Mutex<Vec<usize>>,
    next: usize,
}

/// Whether a symbol merely shares a library function's name, like a `static int round(int)`. A freestanding program's own
/// `memcpy`, or a function with a reserved name, is the real thing.
fn is_namesake(data: &GlobalData) -> bool {
    let stands_in = data.function().is_some() && (data.name.starts_with(b"mem") || data.name.starts_with(b"_"));
    data.linkage.is_local() && !data.used && !stands_in
}

fn rename(module: &mut Module, global: Global) {
    let mut name = module.globals[global].name.clone();
    while module.globals.iter().any(|other| other.name == name) {
        name.extend_from_slice(b".local");
    }
    module.globals[global].name = name;
}

impl Runtime {
    /// Finds each function by name, or appends a declaration of it. Call it once, before any body is optimized.
    ///
    /// A definition of such a name is marked as used, since calls of it appear only after dead code has gone. A new
    /// declaration has no parameters: each call carries its own signature.
    pub fn declare(module: &mut Module) -> Self {
        let mut runtime = Self::find(module);
        runtime.promised = Mutex::new((0..NAMES.len()).filter(|&at| runtime.symbols[at] == Global::NONE).collect());
        runtime.settle(module);
        runtime
    }

    /// Like [`Runtime::declare`], but declares only what comes to be called, which halves the time of a small module.
    /// Call [`Runtime::settle`] before and after each function is legalized.
    pub fn find(module: &mut Module) -> Self {
        crate::hardening::declare_properties(module);
        let mut symbols = vec![Global::NONE; NAMES.len()];
        for global in module.globals.ids() {
            let Some(&position) = POSITIONS.get(module.globals[global].name.as_slice()) else { continue };
            if is_namesake(&module.globals[global]) {
                rename(module, global);
            } else {
                symbols[position] = global;
                let data = &mut module.globals[global];
                data.used |=
                    data.is_defined() && data.variable().is_none() && data.linkage != Linkage::AvailableExternally;
            }
        }
        Self { tls_get_addr: Global::NONE, symbols, promised: Mutex::default(), next: module.globals.len() }
    }

    /// Declares the symbols that were handed out since the last call.
    pub fn settle(&mut self, module: &mut Module) {
        let promised = std::mem::take(self.promised.get_mut().unwrap_or_else(PoisonError::into_inner));
        if !promised.is_empty() {
            let mut signature = Signature::new(Type::VOID, &[]);
            signature.attributes.set(Attributes::NON_LAZY_BIND, module.runtime_calls_use_got);
            let info = FunctionInfo::new(module.context.intern_signature(&signature), false);
            for position in promised {
                let data = GlobalData::new(NAMES[position].as_str(), GlobalKind::Function(info.clone()));
                self.symbols[position] = module.globals.add(data);
            }
        }
        (self.tls_get_addr, self.next) = (self.symbols[position_of("__tls_get_addr")], module.globals.len());
    }

    /// The symbol of the library function `name`, which must be one of those known.
    pub fn symbol(&self, name: &str) -> Global {
        let position = position_of(name);
        self.symbols[position].some().unwrap_or_else(|| {
            let mut promised = self.promised.lock().unwrap_or_else(PoisonError::into_inner);
            let rank = promised.iter().position(|&other| other == position).unwrap_or_else(|| {
                promised.push(position);
                promised.len() - 1
            });
            Global::new(self.next + rank)
        })
    }
}

fn position_of(name: &str) -> usize {
    *POSITIONS.get(name.as_bytes()).unwrap_or_else(|| panic!("`{name}` is not among the runtime's functions"))
}
