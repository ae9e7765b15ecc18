//! What the functions of a program share: its variables, its types, and the functions made so far.

use std::cell::{Cell, RefCell};

use hardie_ir::{
    AliasType, AliasTypeData, Align, DataRelocation, Features, Function, FunctionInfo, Global, GlobalData, GlobalKind,
    IdVec, Initializer, Linkage, Module, Signature, TlsModel, Type, Variable,
};

use crate::call::Callee;
use crate::entropy::Entropy;
use crate::statement::Mix;
use crate::{Program, call, constant, palette};

/// The size of each raw variable.
pub(crate) const RAW_SIZE: u64 = 256;
/// The elements in each typed variable.
pub(crate) const ARRAY_LENGTH: u64 = 32;
/// Every byte of `@small` is below this.
pub(crate) const SMALL_LIMIT: u64 = 100;

/// A variable that holds only values of one type.
#[derive(Clone, Copy)]
pub(crate) struct Array {
    pub global: Global,
    /// An exported variable with its address, behind which the optimizer cannot see it.
    pub handle: Global,
    pub element: Type,
    pub alias_type: AliasType,
}

pub(crate) struct World<'a> {
    pub entropy: Entropy<'a>,
    pub module: RefCell<Module>,
    pub types: Vec<Type>,
    pub mix: Mix,
    /// Whether operands are constants wherever they can be.
    pub only_constants: bool,
    /// The features of every function, unless each has its own.
    pub features: Option<Features>,
    pub callees: RefCell<Vec<Callee>>,
    /// The bodies that statements have made to call.
    pub helpers: RefCell<Vec<(Global, Function)>>,
    pub hash: Global,
    /// An exported `i64` that stays 0.
    pub zero: Global,
    /// Constant bytes that the optimizer can read, and never-written ones that it cannot.
    pub tables: [Global; 2],
    /// A constant string of small bytes.
    pub small: Global,
    /// Writable bytes.
    pub raw: Vec<Global>,
    /// Four constant pointers into them.
    pub pointers: Global,
    pub thread_local: Global,
    pub arrays: Vec<Array>,
    /// Private integers whose address never escapes. Some will be only read, and some only written.
    pub scalars: [(Global, Type); 3],
    pub wild: Global,
    pub wild_size: Cell<u64>,
}

fn add_variable(module: &mut Module, name: &str, linkage: Linkage, constant: bool, initializer: Initializer) -> Global {
    let size = (initializer.bytes.len() as u64).max(initializer.relocations.last().map_or(0, |last| last.offset + 8));
    let variable = Variable { size, constant, externally_initialized: false, initializer: Some(initializer) };
    module.globals.add(GlobalData {
        linkage,
        align: Align::of(16),
        ..GlobalData::new(name, GlobalKind::Variable(variable))
    })
}

fn addresses(targets: impl IntoIterator<Item = (Global, i64)>) -> Initializer {
    let relocation = |((target, addend), offset)| DataRelocation { offset, size: 8, target, minus: None, addend };
    Initializer { bytes: Vec::new(), relocations: targets.into_iter().zip((0..).step_by(8)).map(relocation).collect() }
}

fn contents(bytes: Vec<u8>) -> Initializer {
    Initializer { bytes, relocations: Vec::new() }
}

/// Integers of mixed widths, each at its own alignment.
fn raw_contents(data: &Entropy) -> Initializer {
    let word = |_| {
        let size = data.pick(&[8, 8, 4, 4, 2, 1]);
        (0..8 / size).flat_map(move |_| constant::integer(data, 8 * size as u32).to_le_bytes().into_iter().take(size))
    };
    contents((0..RAW_SIZE / 8).flat_map(word).collect())
}

fn add_array(module: &mut Module, data: &Entropy, element: Type) -> Array {
    let size = module.context.size(element) as usize;
    let number = || {
        if element.is_int() { constant::integer(data, element.bits()) as u128 } else { constant::float(data, element) }
    };
    let bytes = (0..ARRAY_LENGTH).flat_map(|_| number().to_le_bytes().into_iter().take(size)).collect();
    let name = format!("{element:?}");
    let global = add_variable(module, &format!("array_{name}"), Linkage::External, false, contents(bytes));
    let handle = add_variable(module, &format!("handle_{name}"), Linkage::External, false, addresses([(global, 0)]));
    let alias_type = ["root", "char", &name].iter().fold(None, |parent, name| {
        Some(module.context.intern_alias_type(&AliasTypeData {
            name: name.as_bytes().into(),
            parent,
            scopes: Default::default(),
        }))
    });
    Array { global, handle, element, alias_type: alias_type.unwrap_or(AliasType::NONE) }
}

impl<'a> World<'a> {
    pub fn new(bytes: &'a [u8], only_constants: bool) -> Self {
        let (entropy, mut module) = (Entropy::new(bytes), Module { name: "generated".into(), ..Module::default() });
        let data = Entropy::seeded(entropy.word());
        let types = palette::choose(&entropy, &module.context);
        let mut add =
            |name, linkage, constant, initializer| add_variable(&mut module, name, linkage, constant, initializer);
        let [hash, zero] = ["hash", "zero"].map(|name| add(name, Linkage::External, false, contents(vec![0; 8])));
        let wild = add("wild", Linkage::External, false, Initializer::default());
        let table = add("table", Linkage::Internal, data.one_in(2), raw_contents(&data));
        let input = add("input", Linkage::External, false, raw_contents(&data));
        let text = (0..RAW_SIZE).map(|index| if index % 32 == 31 { 0 } else { data.below(SMALL_LIMIT) as u8 });
        let small = add("small", Linkage::Private, true, contents(text.collect()));
        let mut raw = vec![add("shared", Linkage::External, false, raw_contents(&data))];
        raw.push(add("own", Linkage::Internal, false, raw_contents(&data)));
        let targets = (0..4).map(|_| (data.pick(&raw), 16 * data.below(8) as i64));
        let pointers = add("pointers", Linkage::Internal, true, addresses(targets));
        let thread_local = add("per_thread", Linkage::Internal, false, raw_contents(&data));
        module.globals[thread_local].tls = Some(data.pick(&[TlsModel::GeneralDynamic, TlsModel::InitialExec]));
        module.globals[input].dso_local = data.one_in(2);
        module.globals[raw[0]].dso_local = data.one_in(2);
        if data.one_in(4) {
            raw.push(module.globals.add(GlobalData::new("alias", GlobalKind::Alias { target: raw[0], offset: 0 })));
        }
        module.hardening.tracks_branches = data.one_in(8);
        let scalar = |index| {
            let ty = data.pick(&palette::NATIVE_INTS);
            let bytes = constant::integer(&data, ty.bits()).to_le_bytes()[..ty.bits() as usize / 8].to_vec();
            (add_variable(&mut module, &format!("scalar{index}"), Linkage::Internal, false, contents(bytes)), ty)
        };
        let scalars = [0, 1, 2].map(scalar);
        let elements = [Type::I16, Type::I32, Type::I64, Type::F32, Type::F64, Type::F80, Type::HALF];
        let arrays = elements.into_iter().filter(|element| types.contains(element));
        let arrays = arrays.map(|element| add_array(&mut module, &data, element)).collect();
        Self {
            mix: Mix::new(&entropy),
            only_constants: entropy.one_in(32) || only_constants,
            features: (!entropy.one_in(3)).then(|| palette::features(&entropy)),
            entropy,
            module: RefCell::new(module),
            types,
            callees: RefCell::default(),
            helpers: RefCell::default(),
            hash,
            zero,
            tables: [table, input],
            small,
            raw,
            pointers,
            thread_local,
            arrays,
            scalars,
            wild,
            wild_size: Cell::new(0),
        }
    }

    pub fn into_program(self) -> Program {
        let count = self.entropy.between(1, (2 + self.entropy.remaining() as u64 / 400).min(12));
        let mut functions: Vec<(Global, Function)> = (0..count)
            .map(|index| call::define(&self, index, self.entropy.remaining() / (count - index) as usize))
            .collect();
        functions.push(call::define_main(&self));
        self.assemble(functions)
    }

    /// The program with these functions and their helpers.
    pub fn assemble(self, mut functions: Vec<(Global, Function)>) -> Program {
        functions.extend(self.helpers.take());
        let mut module = self.module.into_inner();
        if let GlobalKind::Variable(variable) = &mut module.globals[self.wild].kind {
            variable.size = self.wild_size.get().max(1);
        }
        let mut bodies = IdVec::filled(module.globals.len(), None);
        for (global, function) in functions {
            bodies[global] = Some(function);
        }
        Program { module, bodies }
    }

    pub fn add_global(&self, data: GlobalData) -> Global {
        self.module.borrow_mut().globals.add(data)
    }

    /// An exported variable with arbitrary bytes, many of which are near the ends of their range.
    pub fn add_buffer(&self, size: u64) -> Global {
        let (mut module, data) = (self.module.borrow_mut(), Entropy::seeded(self.entropy.word()));
        let byte = |_| if data.one_in(3) { data.pick(&[0, 0, 1, 127, 128, 255, 255]) } else { data.byte() };
        let name = format!("buffer{}", module.globals.len());
        add_variable(&mut module, &name, Linkage::External, false, contents((0..size).map(byte).collect()))
    }

    /// A constant array of these addresses.
    pub fn add_table(&self, targets: &[Global]) -> Global {
        let mut module = self.module.borrow_mut();
        let name = format!("targets{}", module.globals.len());
        add_variable(&mut module, &name, Linkage::Private, true, addresses(targets.iter().map(|&target| (target, 0))))
    }

    /// A constant string.
    pub fn add_string(&self, text: &str) -> Global {
        let mut module = self.module.borrow_mut();
        let name = format!("text{}", module.globals.len());
        add_variable(&mut module, &name, Linkage::Private, true, contents(text.bytes().chain([0]).collect()))
    }

    /// The library's symbol `name`, declared on first use. A variable has no signature.
    pub fn import(&self, name: &str, signature: Option<&Signature>) -> Global {
        let mut module = self.module.borrow_mut();
        let known = module.globals.iter().position(|data| data.name == name);
        let kind = match signature {
            Some(signature) => {
                GlobalKind::Function(FunctionInfo::new(module.context.intern_signature(signature), false))
            }
            None => GlobalKind::Variable(Variable { size: 16, constant: true, ..Variable::default() }),
        };
        known.map_or_else(|| module.globals.add(GlobalData::new(name, kind)), |index| Global(index as u32))
    }

    pub fn update_function(&self, global: Global, change: impl FnOnce(&mut FunctionInfo)) {
        if let GlobalKind::Function(info) = &mut self.module.borrow_mut().globals[global].kind {
            change(info);
        }
    }
}
