//! The choice of each function's variant, and the C interface that changes it.
//!
//! Each module has a table: a link to the next, the number of its functions, and the addresses of their choices, of
//! their names and of the variants' names. Names lie one after another, and the variants' end with an empty one.

use hardie_ir::IntPredicate::{Eq, Ne};
use hardie_ir::{Align, Error, Global, Initializer, Opcode, Signature, Type, Value};

use crate::instrument::Program;
use crate::instrument::cfi::BODY_SUFFIX;
use crate::instrument::support::{Code, Support, add_bytes, pointer};

const COUNT: i64 = 8;
const CHOICES: i64 = 16;
const FUNCTIONS: i64 = 24;
const VARIANTS: i64 = 32;
const TABLE_BYTES: u64 = 40;

const PLAIN: &str = "plain";
/// Enough for a `pthread_mutex_t`, which is ready when it is all zeros.
const MUTEX_BYTES: u64 = 64;

/// Returns the table and the choices: a byte for each function, with 0 for its plain body.
pub fn add_table(program: &mut Program, functions: &[Global], variants: &[&str]) -> (Global, Global) {
    let choices = program.add_variable(functions.len() as u64, Align::ONE, Initializer::default());
    let symbols = functions.iter().map(|&global| &program.module.globals[global].name[..]);
    let names = symbols.flat_map(|name| name.strip_suffix(BODY_SUFFIX).unwrap_or(name).iter().copied().chain([0]));
    let variants = [PLAIN].iter().chain(variants).chain(&[""]).flat_map(|name| name.bytes().chain([0]));
    let [names, variants] = [names.collect(), variants.collect()].map(|text| add_bytes(program.module, text));
    let fields = [(CHOICES, choices), (FUNCTIONS, names), (VARIANTS, variants)];
    let relocations = fields.map(|(offset, target)| pointer(offset as u64, target)).into();
    let bytes = [0, functions.len() as u64].map(u64::to_le_bytes).concat();
    (program.add_variable(TABLE_BYTES, Align::of(8), Initializer { bytes, relocations }), choices)
}

pub fn add(program: &mut Program, table: Global) -> Result<(), Error> {
    let support = &mut Support::new(program, "variants")?;
    let registry = Registry { tables: support.variable("tables", 8), mutex: support.variable("mutex", MUTEX_BYTES) };
    let choose = support.function("choose", Signature::new(Type::I32, &[Type::PTR; 3]), choose);
    let of_table = Signature::new(Type::VOID, &[Type::PTR]);
    let start = support.function("start", of_table.clone(), |code| registry.start(code, choose));
    let stop = support.function("stop", of_table, |code| registry.stop(code));
    let [start, stop] = [start, stop].map(|function| support.export(function));
    support.surround(|code| _ = code.call(start, &[&table]), |code| _ = code.call(stop, &[&table]));
    let (set, get) = (Signature::new(Type::I32, &[Type::PTR; 2]), Signature::new(Type::PTR, &[Type::PTR]));
    support.interface("hardie_variant_set", set, |code| registry.set(code, choose))?;
    support.interface("hardie_variant_get", get, |code| registry.get(code))
}

/// The tables of all modules that are loaded.
#[derive(Clone, Copy)]
struct Registry {
    tables: Global,
    mutex: Global,
}

impl Registry {
    fn locked(self, code: &Code, body: impl FnOnce()) {
        code.library(Type::I32, "pthread_mutex_lock", &[&self.mutex]);
        body();
        code.library(Type::I32, "pthread_mutex_unlock", &[&self.mutex]);
    }

    fn start(self, code: &Code, choose: Global) {
        let [table] = code.params();
        let variant = code.setting("HARDIE_VARIANT");
        let switched = code.cast(Opcode::ZExt, code.call(choose, &[&table, &code.null(), &variant]), Type::I64);
        code.when(code.is(switched, Ne, code.load(Type::I64, code.at(table, COUNT))), || {
            code.warn("HARDIE_VARIANT is `%s`, but a module has no such variant", &[&variant]);
        });
        self.locked(code, || code.push_node(self.tables, table));
    }

    fn stop(self, code: &Code) {
        let ([table], link) = (code.params(), code.local(self.tables));
        let next = || code.load(Type::PTR, code.load(Type::PTR, link));
        self.locked(code, || {
            code.repeat(|| code.is(next(), Ne, table), || code.store(link, next()));
            code.store(code.load(Type::PTR, link), code.load(Type::PTR, table));
        });
    }

    fn set(self, code: &Code, choose: Global) {
        let ([function, variant], count) = (code.params(), code.local(0));
        self.locked(code, || {
            code.each_node(self.tables, |table| {
                let switched = code.call(choose, &[&table, &function, &variant]);
                code.store(count, code.apply(Opcode::Add, code.load(Type::I32, count), switched));
            });
        });
        code.give(code.load(Type::I32, count));
    }

    fn get(self, code: &Code) {
        let ([function], name) = (code.params(), code.local(code.null()));
        self.locked(code, || {
            code.each_node(self.tables, |table| {
                each_choice(code, table, function, |choice| {
                    code.store(name, code.load(Type::PTR, code.at(table, VARIANTS)));
                    code.count(code.cast(Opcode::ZExt, code.load(Type::I8, choice), Type::I64), |_| skip(code, name));
                });
            });
        });
        code.give(code.load(Type::PTR, name));
    }
}

/// Takes a table, a function's name and a variant's, and gives the number of functions that it has switched.
fn choose(code: &Code) {
    let [table, function, variant] = code.params();
    let wanted = code.select(code.is(variant, Eq, 0), PLAIN, variant);
    let (name, number) = (code.local(code.load(Type::PTR, code.at(table, VARIANTS))), code.local(0i64));
    code.repeat(
        || code.is(code.library(Type::I32, "strcmp", &[&code.load(Type::PTR, name), &wanted]), Ne, 0),
        || {
            skip(code, name);
            code.leave_if(code.is(code.load(Type::I8, code.load(Type::PTR, name)), Eq, 0));
            code.update(number, Opcode::Add, 1);
        },
    );
    let count = code.local(0i64);
    each_choice(code, table, function, |choice| {
        code.store(choice, code.cast(Opcode::Trunc, code.load(Type::I64, number), Type::I8));
        code.update(count, Opcode::Add, 1);
    });
    code.give(code.cast(Opcode::Trunc, code.load(Type::I64, count), Type::I32));
}

/// Runs `body` on the address of the choice of each function that is called `wanted`, or of all if that is null.
fn each_choice(code: &Code, table: Value, wanted: Value, body: impl FnOnce(Value)) {
    let name = code.local(code.load(Type::PTR, code.at(table, FUNCTIONS)));
    code.count(code.load(Type::I64, code.at(table, COUNT)), |index| {
        let own = code.load(Type::PTR, name);
        let order = code.library(Type::I32, "strcmp", &[&own, &code.select(code.is(wanted, Eq, 0), own, wanted)]);
        code.when(code.is(order, Eq, 0), || body(code.at(code.load(Type::PTR, code.at(table, CHOICES)), index)));
        skip(code, name);
    });
}

/// Moves the pointer at `name` on to the next name.
fn skip(code: &Code, name: Value) {
    let own = code.load(Type::PTR, name);
    code.store(name, code.at(code.at(own, code.library(Type::I64, "strlen", &[&own])), 1i64));
}
