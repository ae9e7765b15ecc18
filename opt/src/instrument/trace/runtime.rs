//! The functions that write the log.
//!
//! The file is mapped, and each thread claims chunks of it. So nothing is ever flushed, and a crash loses nothing.
//! While a thread is in one of these functions it is *busy*, and logs nothing else: neither a signal handler, nor a
//! traced `malloc` that the C library calls.

use hardie_ir::IntPredicate::{Eq, Ne, Sge, Slt, Ugt, Ult};
use hardie_ir::Opcode::{AShr, Add, And, LShr, Or, PtrToInt, Shl, Sub, Trunc, UMax, UMin, Xor};
use hardie_ir::{Error, Global, Signature, Type, Value};

use super::format::{MAGIC, UNIT, VERSION, chunk, header, tag};
use crate::instrument::Program;
use crate::instrument::support::{Code, Operand, Support};

/// The fields of a thread. Those before `DEPTH` start afresh after a `fork`.
const CURSOR: i64 = 0;
const END: i64 = 8;
const NUMBER: i64 = 16;
const CHUNK_SIZE: i64 = 24;
const MODULE: i64 = 32;
const ADDRESS: i64 = 40;
const DEPTH: i64 = 48;
const IS_BUSY: i64 = 56;
const IS_FORKED: i64 = 64;
const THREAD_BYTES: u64 = 72;

/// The fields of the process.
const MAPPING: i64 = 0;
const LIMIT: i64 = 8;
const FILE: i64 = 16;
const ONCE: i64 = 24;
const RUNNING_MODULES: i64 = 32;
const PROCESS_BYTES: u64 = 40;

/// A thread's chunks double in size, so that a short thread wastes little.
const FIRST_CHUNK: i64 = 256;
const LARGEST_CHUNK: i64 = 1 << 18;
/// What one call may write: three words.
const ROOM: i64 = 30;
const DEFAULT_MEBIBYTES: i64 = 4096;
const MOST_MEBIBYTES: i64 = 1 << 24;
const PATH_BYTES: i64 = 4096;
/// How many names are tried while other processes hold the files.
const MOST_NAMES: i64 = 100;
const LOWEST_DESCRIPTOR: i32 = 200;

/// `O_RDWR | O_CREAT | O_CLOEXEC`, `F_DUPFD_CLOEXEC`, `LOCK_EX | LOCK_NB`, `PROT_READ | PROT_WRITE` and `MAP_SHARED`.
const CREATE: i32 = 0o2000102;
const DUPLICATE: i32 = 1030;
const TRY_TO_LOCK: i32 = 6;
const READ_AND_WRITE: i32 = 3;
const SHARED: i32 = 1;
const PTHREAD_CANCEL_DISABLE: i32 = 1;

/// What traced code calls. All arguments are `i64`.
pub struct Runtime {
    /// Takes the module's fingerprint, whether it logs addresses, and the function's number. Gives the frame's depth.
    pub enter: Global,
    pub leave: Global,
    pub number: Global,
    pub address: Global,
    /// Takes the frame's depth.
    pub back: Global,
    /// Takes the frame's depth and the landing's number.
    pub land: Global,
}

impl Runtime {
    pub fn add(program: &mut Program) -> Result<Self, Error> {
        let support = &mut Support::new(program, "trace")?;
        let (process, thread) =
            (support.variable("process", PROCESS_BYTES), support.thread_variable("thread", THREAD_BYTES));
        let nothing = Signature::new(Type::VOID, &[]);
        let forked = support.function("forked", nothing.clone(), |code| {
            (CURSOR..DEPTH).step_by(8).for_each(|field| code.store(code.at(thread, field), 0i64));
            code.store(code.at(thread, IS_FORKED), 1i64);
        });
        let open = support.function("open", nothing.clone(), |code| open(code, process));
        let claim =
            support.function("claim", Signature::new(Type::I32, &[]), |code| claim(code, process, thread, open));
        let grow = support.function("grow", Signature::new(Type::I32, &[]), |code| undisturbed(code, claim));
        let start = support.function("start", nothing.clone(), |code| {
            let is_first = code.is(code.fetch_add(code.at(process, RUNNING_MODULES), 1i64), Eq, 0);
            code.when(is_first, || code.on_fork(forked));
        });
        let stop = support.function("stop", nothing, |code| stop(code, process));
        let [start, stop] = [start, stop].map(|function| support.export(function));
        support.surround(|code| _ = code.call(start, &[]), |code| _ = code.call(stop, &[]));
        Ok(Self::add_events(support, thread, grow))
    }

    fn add_events(support: &mut Support, thread: Global, grow: Global) -> Self {
        let mut event = |name: &str, result: Type, params: usize, write: &dyn Fn(&Writer)| {
            let signature = Signature::new(result, &vec![Type::I64; params]);
            let function =
                support.function(name, signature, |code| write(&Writer { code, thread: thread.value(code), grow }));
            support.export(function)
        };
        Self {
            enter: event("enter", Type::I64, 3, &|writer| writer.enter()),
            leave: event("leave", Type::VOID, 0, &|writer| writer.leave()),
            number: event("number", Type::VOID, 1, &|writer| writer.number()),
            address: event("address", Type::VOID, 1, &|writer| writer.address()),
            back: event("back", Type::VOID, 1, &|writer| writer.back()),
            land: event("land", Type::VOID, 2, &|writer| writer.land()),
        }
    }
}

/// The body of one function that logs.
struct Writer<'a, 'm> {
    code: &'a Code<'m>,
    thread: Value,
    grow: Global,
}

impl Writer<'_, '_> {
    fn get(&self, field: i64) -> Value {
        self.code.load(Type::I64, self.code.at(self.thread, field))
    }

    fn set(&self, field: i64, value: impl Operand) {
        self.code.store(self.code.at(self.thread, field), value);
    }

    /// Runs `write` with room for its words. A thread that gets no more room stays busy.
    fn log(&self, write: impl FnOnce()) {
        let code = self.code;
        code.leave_if(code.is(self.get(IS_BUSY), Ne, 0));
        self.set(IS_BUSY, 1i64);
        code.signal_fence();
        code.when(code.is(code.apply(Sub, self.get(END), self.get(CURSOR)), Ult, ROOM), || {
            code.leave_if(code.is(code.call(self.grow, &[]), Eq, 0));
        });
        write();
        code.signal_fence();
        self.set(IS_BUSY, 0i64);
    }

    fn put(&self, tag: u8, payload: impl Operand) {
        let (code, payload) = (self.code, payload.value(self.code));
        let low = code.apply(Shl, code.apply(And, payload, 15), 3);
        let (byte, rest) = (code.local(code.apply(Or, low, i64::from(tag))), code.local(code.apply(LShr, payload, 4)));
        let cursor = code.local(code.load(Type::PTR, code.at(self.thread, CURSOR)));
        let write = |flag: i64| {
            let (address, bits) = (code.load(Type::PTR, cursor), code.apply(Or, code.load(Type::I64, byte), flag));
            code.store(address, code.cast(Trunc, bits, Type::I8));
            code.store(cursor, code.at(address, 1i64));
        };
        code.repeat(
            || code.is(code.load(Type::I64, rest), Ne, 0),
            || {
                write(0x80);
                code.store(byte, code.apply(And, code.load(Type::I64, rest), 0x7f));
                code.update(rest, LShr, 7);
            },
        );
        write(0);
        self.set(CURSOR, code.load(Type::PTR, cursor));
    }

    fn enter(&self) {
        let (code, [fingerprint, has_addresses, function]) = (self.code, self.code.params());
        self.log(|| {
            let module = code.apply(Xor, fingerprint, code.apply(Shl, has_addresses, 1));
            code.when(code.is(self.get(MODULE), Ne, module), || {
                self.set(MODULE, module);
                self.put(tag::MODULE, has_addresses);
                self.put(tag::NUMBER, fingerprint);
            });
            self.put(tag::ENTER, function);
            code.update(code.at(self.thread, DEPTH), Add, 1);
        });
        code.give(self.get(DEPTH));
    }

    fn leave(&self) {
        self.log(|| {
            self.put(tag::LEAVE, 0i64);
            self.code.update(self.code.at(self.thread, DEPTH), Sub, 1);
        });
    }

    fn number(&self) {
        let [number] = self.code.params();
        self.log(|| self.put(tag::NUMBER, number));
    }

    fn address(&self) {
        let (code, [address]) = (self.code, self.code.params());
        self.log(|| {
            let distance = code.apply(Sub, address, self.get(ADDRESS));
            self.put(tag::ADDRESS, code.apply(Xor, code.apply(Shl, distance, 1), code.apply(AShr, distance, 63)));
            self.set(ADDRESS, address);
        });
    }

    /// Says how many frames above that of `depth` are gone without having returned.
    fn resume(&self, tag: u8, depth: Value) {
        self.put(tag, self.code.apply(Sub, self.get(DEPTH), depth));
        self.set(DEPTH, depth);
    }

    fn back(&self) {
        let [depth] = self.code.params();
        self.log(|| self.resume(tag::BACK, depth));
    }

    fn land(&self) {
        let [depth, landing] = self.code.params();
        // A frame that was entered while the thread was busy has the depth 0. Any other shows that a signal handler
        // has jumped out of one of these functions.
        self.code.when(self.code.is(depth, Ne, 0), || self.set(IS_BUSY, 0i64));
        self.log(|| {
            self.resume(tag::LAND, depth);
            self.put(tag::NUMBER, landing);
        });
    }
}

/// Gives the result of `claim`, during which `errno` is kept and the thread cannot be cancelled.
fn undisturbed(code: &Code, claim: Global) {
    let (errno, state) = (code.library(Type::PTR, "__errno_location", &[]), code.buffer(8));
    let saved = code.load(Type::I32, errno);
    code.library(Type::I32, "pthread_setcancelstate", &[&PTHREAD_CANCEL_DISABLE, &state]);
    let result = code.call(claim, &[]);
    code.library(Type::I32, "pthread_setcancelstate", &[&code.load(Type::I32, state), &state]);
    code.store(errno, saved);
    code.give(result);
}

/// Opens and maps the file, or warns. The lock keeps another process from emptying it under the mapping.
fn open(code: &Code, process: Global) {
    let (chosen, path) = (code.setting("HARDIE_TRACE_FILE"), code.buffer(PATH_BYTES as u64));
    let (chosen, id) =
        (code.select(code.is(chosen, Eq, 0), "hardie.trace", chosen), code.library(Type::I32, "getpid", &[]));
    let limit = code.apply(Shl, code.number_setting("HARDIE_TRACE_LIMIT", DEFAULT_MEBIBYTES, MOST_MEBIBYTES), 20);
    let fail_if = |condition: Value| {
        code.when(condition, || {
            code.warn("cannot write the trace to `%s`: %m", &[&path]);
            code.leave();
        });
    };
    code.count(MOST_NAMES, |attempt| {
        let pattern = code.select(code.is(attempt, Eq, 0), "%s", "%s.%d-%ld");
        code.variadic("snprintf", 3, &[&path, &PATH_BYTES, &pattern, &chosen, &id, &attempt]);
        let file = code.variadic("open", 2, &[&path, &CREATE, &0o666]);
        fail_if(code.is(file, Slt, 0));
        let file = move_aside(code, file);
        code.when(code.is(code.library(Type::I32, "flock", &[&file, &TRY_TO_LOCK]), Eq, 0), || {
            fail_if(code.is(code.library(Type::I32, "ftruncate", &[&file, &0i64]), Ne, 0));
            let head = first_header(code, id);
            fail_if(code.is(code.library(Type::I64, "write", &[&file, &head, &UNIT]), Ne, UNIT));
            let mapping =
                code.library(Type::PTR, "mmap", &[&code.null(), &limit, &READ_AND_WRITE, &SHARED, &file, &0i64]);
            fail_if(code.is(code.cast(PtrToInt, mapping, Type::I64), Eq, -1));
            code.store(code.at(process, LIMIT), limit);
            code.store(code.at(process, FILE), file);
            code.store(code.at(process, MAPPING), mapping);
            code.leave();
        });
        code.library(Type::I32, "close", &[&file]);
    });
    fail_if(code.int(Type::I1, 1));
}

/// Frees the lowest descriptor again. The program may count on getting it, or write to it as its standard output.
fn move_aside(code: &Code, file: Value) -> Value {
    let moved = code.variadic("fcntl", 2, &[&file, &DUPLICATE, &LOWEST_DESCRIPTOR]);
    let has_moved = code.is(moved, Sge, 0);
    code.when(has_moved, || _ = code.library(Type::I32, "close", &[&file]));
    code.select(has_moved, moved, file)
}

fn first_header(code: &Code, id: Value) -> Value {
    let head = code.buffer(UNIT as u64);
    (0..UNIT).step_by(8).for_each(|offset| code.store(code.at(head, offset), 0i64));
    code.store(head, i64::from_le_bytes(*MAGIC));
    code.store(code.at(head, header::VERSION), VERSION as i32);
    code.store(code.at(head, header::PROCESS), id);
    code.store(code.at(head, header::CLAIMED), UNIT);
    head
}

/// Gives the thread its next chunk, and says whether there was one.
fn claim(code: &Code, process: Global, thread: Global, open: Global) {
    code.library(Type::I32, "pthread_once", &[&code.at(process, ONCE), &open]);
    let (mapping, file) =
        (code.load(Type::PTR, code.at(process, MAPPING)), code.load(Type::I32, code.at(process, FILE)));
    code.leave_if(code.is(mapping, Eq, 0));
    let cut_if = |condition: Value| {
        code.when(condition, || {
            code.store(code.at(mapping, header::IS_CUT), 1);
            code.leave();
        });
    };
    code.leave_if(code.is(code.load(Type::I32, code.at(mapping, header::IS_CUT)), Ne, 0));
    // The program may have closed the descriptor, and opened a file of its own under that number.
    let (seen, length) = (code.buffer(header::CLAIMED as u64), header::CLAIMED);
    cut_if(code.is(code.library(Type::I64, "pread", &[&file, &seen, &length, &0i64]), Ne, length));
    cut_if(code.is(code.library(Type::I32, "memcmp", &[&seen, &mapping, &length]), Ne, 0));

    let field = |offset: i64| code.at(thread, offset);
    let doubled = code.apply(Shl, code.load(Type::I64, field(CHUNK_SIZE)), 1);
    let size = code.apply(UMin, code.apply(UMax, doubled, FIRST_CHUNK), LARGEST_CHUNK);
    let offset = code.fetch_add(code.at(mapping, header::CLAIMED), size);
    cut_if(code.is(code.apply(Add, offset, size), Ugt, code.load(Type::I64, code.at(process, LIMIT))));
    cut_if(code.is(code.library(Type::I32, "posix_fallocate", &[&file, &offset, &size]), Ne, 0));
    code.when(code.is(code.load(Type::I32, field(NUMBER)), Eq, 0), || {
        code.store(field(NUMBER), code.apply(Add, code.fetch_add(code.at(mapping, header::THREADS), 1), 1));
    });
    let start = code.at(mapping, offset);
    code.store(code.at(start, chunk::SIZE), code.cast(Trunc, size, Type::I32));
    code.store(code.at(start, chunk::IS_FORKED), code.load(Type::I32, field(IS_FORKED)));
    code.store(code.at(start, chunk::THREAD), code.load(Type::I32, field(NUMBER)));
    code.store(field(CHUNK_SIZE), size);
    code.store(field(CURSOR), code.at(start, chunk::EVENTS));
    code.store(field(END), code.at(start, size));
    code.give(1);
}

/// Marks the log as complete when the last module of the process that opened it is done.
fn stop(code: &Code, process: Global) {
    code.leave_if(code.is(code.fetch_add(code.at(process, RUNNING_MODULES), -1i64), Ne, 1));
    let mapping = code.load(Type::PTR, code.at(process, MAPPING));
    code.leave_if(code.is(mapping, Eq, 0));
    let owner = code.load(Type::I32, code.at(mapping, header::PROCESS));
    code.leave_if(code.is(code.library(Type::I32, "getpid", &[]), Ne, owner));
    code.store(code.at(mapping, header::HAS_EXITED), 1);
}
