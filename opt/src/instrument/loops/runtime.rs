//! The counters of loops, and their report.
//!
//! Each module has a table: a link to the next, the number of its records, whether they are samples, and the records.

use hardie_ir::IntPredicate::{Eq, Ne, Slt, Ugt};
use hardie_ir::Opcode::{Add, And, Mul};
use hardie_ir::{Align, DataRelocation, Error, Function, Global, Initializer, Opcode, Signature, Type, Value};

use super::sampler::Sampler;
use crate::instrument::Program;
use crate::instrument::support::{Code, Operand, Support, add_bytes, pointer};

const COUNT: i64 = 8;
const IS_SAMPLED: i64 = 16;
const FIRST_RECORD: i64 = 24;

pub const ENTRIES: i64 = 0;
pub const ITERATIONS: i64 = 8;
const LABEL: i64 = 16;
const RECORD_BYTES: i64 = 24;

const DEFAULT_RATE: i64 = 1000;
const MOST_RATE: i64 = 1_000_000_000;

/// `O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC`.
const APPEND: i32 = 0o2002101;

/// The records of one function's loops.
#[derive(Clone, Copy)]
pub struct Records {
    pub table: Global,
    pub first: usize,
}

impl Records {
    pub fn field(self, function: &mut Function, index: usize, field: i64) -> Value {
        function.global(self.table, FIRST_RECORD + RECORD_BYTES * (self.first + index) as i64 + field)
    }
}

pub fn add_table<'a>(program: &mut Program, labels: impl Iterator<Item = &'a str>, is_sampled: bool) -> Global {
    let (mut text, mut starts) = (Vec::new(), Vec::new());
    for label in labels {
        starts.push(text.len() as i64);
        text.extend(label.bytes().chain([0]));
    }
    let (target, count) = (add_bytes(program.module, text), starts.len() as u64);
    let offsets = (FIRST_RECORD + LABEL..).step_by(RECORD_BYTES as usize);
    let label = |(addend, offset)| DataRelocation { addend, ..pointer(offset as u64, target) };
    let relocations = starts.into_iter().zip(offsets).map(label).collect();
    let bytes = [0, count, is_sampled.into()].map(u64::to_le_bytes).concat();
    let size = FIRST_RECORD as u64 + RECORD_BYTES as u64 * count;
    program.add_variable(size, Align::of(8), Initializer { bytes, relocations })
}

pub fn add(program: &mut Program, table: Global) -> Result<Sampler, Error> {
    let support = &mut Support::new(program, "loops")?;
    let (tables, rate) = (support.variable("tables", 8), support.variable("rate", 8));
    let sampler = Sampler::add(support);
    // What ran before a `fork` is the parent's to report.
    let forked = support.function("forked", Signature::new(Type::VOID, &[]), |code| {
        each_record(code, tables, |_, record| {
            [ENTRIES, ITERATIONS].into_iter().for_each(|offset| code.store(code.at(record, offset), 0i64));
        });
    });
    let start = support.function("start", Signature::new(Type::VOID, &[Type::PTR]), |code| {
        let [table] = code.params();
        code.when(code.is(code.load(Type::PTR, tables), Eq, 0), || code.on_fork(forked));
        code.push_node(tables, table);
        code.leave_if(code.is(code.load(Type::I64, code.at(table, IS_SAMPLED)), Eq, 0));
        code.leave_if(code.is(code.load(Type::I64, rate), Ne, 0));
        code.store(rate, code.number_setting("HARDIE_LOOPS_RATE", DEFAULT_RATE, MOST_RATE));
        sampler.start(code, code.load(Type::I64, rate));
    });
    let report = add_report(support, tables, rate);
    support.surround(|code| _ = code.call(start, &[&table]), |code| _ = code.call(report, &[]));
    Ok(sampler)
}

fn record_at(code: &Code, first: impl Operand, index: Value) -> Value {
    code.at(first, code.apply(Mul, index, RECORD_BYTES))
}

/// Runs `body` on each table with each of its records.
fn each_record(code: &Code, tables: Global, body: impl FnOnce(Value, Value)) {
    code.each_node(tables, |table| {
        let first = code.at(table, FIRST_RECORD);
        code.count(field(code, table, COUNT), |index| body(table, record_at(code, first, index)));
    });
}

fn field(code: &Code, record: Value, offset: i64) -> Value {
    code.load(if offset == LABEL { Type::PTR } else { Type::I64 }, code.at(record, offset))
}

/// The child of a `fork` iterates the loops that it was born in without having entered them.
fn has_counts(code: &Code, record: Value) -> Value {
    code.is(code.apply(Opcode::Or, field(code, record, ENTRIES), field(code, record, ITERATIONS)), Ne, 0)
}

/// The first call prints all tables. Records with one label, such as those of an inlined loop, make one line.
fn add_report(support: &mut Support, tables: Global, rate: Global) -> Global {
    let order = Signature::new(Type::I32, &[Type::PTR, Type::PTR]);
    let by_label = support.function("by_label", order.clone(), |code| {
        let [left, right] = code.params().map(|record: Value| field(code, record, LABEL));
        code.give(code.library(Type::I32, "strcmp", &[&left, &right]));
    });
    let by_iterations = support.function("by_iterations", order, |code| {
        let [left, right] = code.params();
        let [own, other] = [left, right].map(|record| field(code, record, ITERATIONS));
        code.when(code.is(own, Eq, other), || code.give(code.call(by_label, &[&left, &right])));
        code.give(code.select(code.is(own, Ugt, other), -1, 1));
    });
    support.function("report", Signature::new(Type::VOID, &[]), |code| {
        code.leave_if(code.is(code.load(Type::PTR, tables), Eq, 0));
        let (lines, count) = gather(code, tables, rate);
        code.library(Type::VOID, "qsort", &[&lines, &count, &RECORD_BYTES, &by_label]);
        merge(code, lines, count, by_label);
        code.library(Type::VOID, "qsort", &[&lines, &count, &RECORD_BYTES, &by_iterations]);
        code.when(code.is(count, Ne, 0), || print(code, lines, count, code.load(Type::I64, rate)));
        code.library(Type::VOID, "free", &[&lines]);
    })
}

/// Empties the list of tables into an array of the records that have counts, with samples scaled up.
fn gather(code: &Code, tables: Global, rate: Global) -> (Value, Value) {
    let (total, count) = (code.local(1i64), code.local(0i64));
    code.each_node(tables, |table| _ = code.update(total, Add, field(code, table, COUNT)));
    let lines = code.library(Type::PTR, "calloc", &[&code.load(Type::I64, total), &RECORD_BYTES]);
    code.leave_if(code.is(lines, Eq, 0));
    each_record(code, tables, |table, record| {
        code.when(has_counts(code, record), || {
            let scale = code.select(code.is(field(code, table, IS_SAMPLED), Ne, 0), code.load(Type::I64, rate), 1);
            let line = record_at(code, lines, code.load(Type::I64, count));
            for offset in [ENTRIES, ITERATIONS] {
                code.store(code.at(line, offset), code.apply(Mul, field(code, record, offset), scale));
            }
            code.store(code.at(line, LABEL), field(code, record, LABEL));
            code.update(count, Add, 1);
        });
    });
    code.store(tables, code.null());
    (lines, code.load(Type::I64, count))
}

/// Moves the counts of each line to the next, if that has the same label.
fn merge(code: &Code, lines: Value, count: Value, by_label: Global) {
    code.count(code.apply(Opcode::USubSat, count, 1), |index| {
        let line = record_at(code, lines, index);
        let next = code.at(line, RECORD_BYTES);
        code.when(code.is(code.call(by_label, &[&line, &next]), Eq, 0), || {
            for offset in [ENTRIES, ITERATIONS] {
                code.update(code.at(next, offset), Add, field(code, line, offset));
                code.update(code.at(line, offset), And, 0);
            }
        });
    });
}

fn print(code: &Code, lines: Value, count: Value, rate: Value) {
    let (path, file) = (code.setting("HARDIE_LOOPS_FILE"), code.local(2));
    code.when(code.is(path, Ne, 0), || {
        let opened = code.variadic("open", 2, &[&path, &APPEND, &0o666]);
        let has_failed = code.is(opened, Slt, 0);
        code.when(has_failed, || code.warn("cannot write `%s`: %m", &[&path]));
        code.store(file, code.select(has_failed, 2, opened));
    });
    let file = code.load(Type::I32, file);
    let note = code.select(code.is(rate, Ugt, 1), " (estimated from 1 entry in %lu)\n", "\n");
    code.variadic("dprintf", 2, &[&file, &"       entries     iterations  loop"]);
    code.variadic("dprintf", 2, &[&file, &note, &rate]);
    code.count(count, |index| {
        let line = record_at(code, lines, index);
        let [entries, iterations, label] = [ENTRIES, ITERATIONS, LABEL].map(|offset| field(code, line, offset));
        code.when(has_counts(code, line), || {
            code.variadic("dprintf", 2, &[&file, &"%14lu %14lu  %s\n", &entries, &iterations, &label]);
        });
    });
    code.when(code.is(file, Ne, 2), || _ = code.library(Type::I32, "close", &[&file]));
}
