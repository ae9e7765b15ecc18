//! Turns `llvm.instrprof.increment` into counters, and writes the records that LLVM's profile runtime reads.
//!
//! The records have the layout of LLVM 18 to 22 (raw version 10). Each object keeps its own counters, even for a
//! function that others define too: `llvm-profdata` adds up records of one name and hash.

use std::collections::BTreeMap;

use hardie_ir::{
    Align, Bodies, DataRelocation, DeclaredIntrinsic, Error, Function, Global, GlobalData, GlobalKind, Initializer,
    Linkage, Module, Opcode, Type, Value, Variable,
};
use rayon::prelude::*;

const WORD: Align = Align::of(8);
const RECORD_BYTES: usize = 64;
/// Where a record has the distance to its counters, and how many they are. The two hashes come first.
const COUNTERS_FIELD: u64 = 16;
const COUNT_FIELD: usize = 48;

/// One call of the intrinsic.
struct Increment {
    /// The variable that holds the name of the source function.
    name: Global,
    hash: u64,
    count: u32,
    index: u32,
    step: Option<Value>,
}

impl Increment {
    fn is_called_by(module: &Module, function: &Function, value: Value) -> bool {
        let callee = (function.opcode(value) == Opcode::Call).then(|| function.direct_callee(value)).flatten();
        callee.is_some_and(|callee| is_increment(&module.globals[callee]))
    }

    fn of(function: &Function, call: Value) -> Option<Self> {
        let operands: Vec<Value> = function.operands(call).collect();
        let &[_, name, hash, count, index, ref step @ ..] = &operands[..] else { return None };
        let number = |value| u32::try_from(function.as_bits(value)?).ok();
        let (name, hash, count, index) =
            (function.as_global(name)?.0, function.as_bits(hash)?, number(count)?, number(index)?);
        let step = step.first().copied();
        let is_sound =
            index < count && function.ty(call) == Type::VOID && step.is_none_or(|step| function.ty(step) == Type::I64);
        is_sound.then_some(Self { name, hash, count, index, step })
    }
}

fn is_increment(data: &GlobalData) -> bool {
    DeclaredIntrinsic::named(&data.name) == Some(DeclaredIntrinsic::Increment)
}

fn increments(module: &Module, function: &Function) -> Result<Vec<Increment>, Error> {
    let calls = function.values().filter(|&value| Increment::is_called_by(module, function, value));
    let malformed = || Error::new("the arguments do not fit `llvm.instrprof.increment`");
    calls.map(|call| Increment::of(function, call).ok_or_else(malformed)).collect()
}

/// The bodies of a module, counting.
pub struct Counters<'a> {
    source: &'a dyn Bodies,
    /// The counters for each name.
    counters: BTreeMap<Global, Global>,
}

impl<'a> Counters<'a> {
    /// Adds the counters and their records, for which it reads every body once. `None` if nothing is counted.
    pub fn declare(module: &mut Module, source: &'a dyn Bodies) -> Result<Option<Self>, Error> {
        let never_emitted = |data: &&GlobalData| data.name.starts_with(b"__llvm_coverage_names");
        if !module.globals.iter().any(|data| is_increment(data) || never_emitted(&data)) {
            return Ok(None);
        }
        let defined = module.globals.entries().filter(|(_, data)| data.function().is_some() && data.is_defined());
        let survey = |(global, data): (Global, &GlobalData)| {
            increments(module, &source.load(module, global)?).map_err(|error| error.in_function(&data.name))
        };
        let found: Vec<_> = defined.collect::<Vec<_>>().into_par_iter().map(survey).collect();
        let mut counted = BTreeMap::new();
        for increments in found {
            for Increment { name, hash, count, .. } in increments? {
                let entry = counted.entry(name).or_insert((hash, count));
                entry.1 = entry.1.max(count);
            }
        }
        let listed =
            module.globals.iter().filter(never_emitted).filter_map(|data| data.variable()?.initializer.as_ref());
        let uncounted = listed.flat_map(|list| &list.relocations).map(|entry| entry.target);
        let names = counted.keys().copied().chain(uncounted).map(|name| spelling(module, name));
        let names = names.collect::<Result<Vec<_>, _>>()?;
        let records = counted.into_iter().zip(&names);
        let counters =
            records.map(|((name, (hash, count)), text)| (name, add_record(module, text, hash, count))).collect();
        add_names(module, &names);
        Ok(Some(Self { source, counters }))
    }
}

fn spelling(module: &Module, name: Global) -> Result<Vec<u8>, Error> {
    let text = module.globals[name].variable().and_then(|variable| variable.initializer.as_ref());
    text.map(|text| text.bytes.clone()).ok_or_else(|| Error::new("the name of a counted function must be a string"))
}

fn add_data(module: &mut Module, section: &str, align: Align, size: u64, initializer: Initializer) -> Global {
    let constant = align == Align::ONE;
    let variable = Variable { size, constant, initializer: Some(initializer), ..Variable::default() };
    let (linkage, section) = (Linkage::Private, Some(section.into()));
    let data = GlobalData::new("", GlobalKind::Variable(variable));
    module.globals.add(GlobalData { linkage, section, align, used: true, retained: true, ..data })
}

/// Returns the counters.
fn add_record(module: &mut Module, name: &[u8], hash: u64, count: u32) -> Global {
    let counters = add_data(module, "__llvm_prf_cnts", WORD, 8 * u64::from(count), Initializer::default());
    let mut bytes = [&md5::compute(name).0[..8], &hash.to_le_bytes()].concat();
    bytes.resize(COUNT_FIELD, 0);
    bytes.extend(count.to_le_bytes());
    let minus = Some(Global(counters.0 + 1));
    let relocations = vec![DataRelocation { offset: COUNTERS_FIELD, size: 8, target: counters, minus, addend: 0 }];
    add_data(module, "__llvm_prf_data", WORD, RECORD_BYTES as u64, Initializer { bytes, relocations });
    counters
}

/// The names follow their length in LEB128, and a zero for "not compressed".
fn add_names(module: &mut Module, names: &[Vec<u8>]) {
    let joined = names.join(&1);
    let groups = std::iter::successors(Some(joined.len()), |rest| Some(rest >> 7).filter(|&rest| rest > 0));
    let length = groups.map(|rest| rest as u8 & 0x7f | u8::from(rest > 0x7f) << 7);
    let bytes: Vec<u8> = length.chain([0]).chain(joined).collect();
    add_data(
        module,
        "__llvm_prf_names",
        Align::ONE,
        bytes.len() as u64,
        Initializer { bytes, relocations: Vec::new() },
    );
}

impl Bodies for Counters<'_> {
    fn load(&self, module: &Module, global: Global) -> Result<Function, Error> {
        let mut function = self.source.load(module, global)?;
        let counts = |function: &Function, value| Increment::is_called_by(module, function, value);
        crate::edit::expand(&mut function, counts, |code, call| {
            let Increment { name, index, step, .. } = Increment::of(code, call).expect("each body has been surveyed");
            let counter = code.global(self.counters[&name], 8 * i64::from(index));
            let operands = [code.load(Type::I64, counter, WORD), step.unwrap_or_else(|| code.int(Type::I64, 1))];
            let sum = code.apply(Opcode::Add, &operands);
            code.store(counter, sum, WORD);
            None
        });
        Ok(function)
    }

    fn size(&self, global: Global) -> usize {
        self.source.size(global)
    }
}
