//! Turns the stores of a loop that fill or copy a stretch of memory into one `memset`, `memcpy` or `memmove` before it.
//!
//! Stores at neighbouring addresses count as one. Nothing else in the loop may touch what they write.

use hardie_ir::{Align, Attributes, Builder, Function, Node, Opcode, Type, Value};
use smallvec::SmallVec;

use crate::analysis::alias::{Aliases, Place};
use crate::analysis::evolution::{Evolution, Expander, Expr};
use crate::analysis::nest::Outline;
use crate::unit::Unit;

/// The most instructions that touch memory in a loop that is looked at.
const MAX_ACCESSES: usize = 16;
/// A call does not pay for a loop that is known to write fewer bytes.
const MIN_BYTES: u64 = 32;

/// The functions that must not be made to call themselves, or each other.
const ROUTINES: [&str; 7] = ["memset", "memcpy", "memmove", "mempcpy", "bzero", "bcopy", "explicit_bzero"];

/// Where the bytes come from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Constant(u8),
    /// An invariant `i8`.
    Byte(Value),
    /// The first iteration's address.
    Memory(Expr),
}

/// Stores that write `size` bytes from `start` in the first iteration, and move by `step`.
struct Run {
    start: Expr,
    step: i64,
    size: i64,
    source: Source,
    /// The lowest first.
    stores: SmallVec<[Value; 2]>,
}

pub struct Idioms<'a> {
    unit: &'a Unit<'a>,
    aliases: Option<Aliases<'a>>,
}

impl<'a> Idioms<'a> {
    /// `None` where no call of the library may be invented.
    pub fn new(unit: &'a Unit<'a>) -> Option<Self> {
        let name = &unit.module.globals[unit.global].name;
        let is_barred =
            unit.attributes.contains(Attributes::NO_BUILTINS_INSIDE) || ROUTINES.iter().any(|own| name == own);
        (!is_barred).then_some(Self { unit, aliases: None })
    }

    /// Works on a closed loop that goes round `count` times and leaves only from its latch.
    pub fn apply(
        &mut self,
        function: &mut Function,
        evolution: &mut Evolution,
        expander: &mut Expander,
        outline: &Outline,
        count: Expr,
    ) -> bool {
        let nest = evolution.nest;
        let touches = |&value: &Value| function.opcode(value).may_read() || function.opcode(value).may_write();
        let mut accesses: Vec<Value> = nest.instructions(function, outline.of).filter(touches).collect();
        if accesses.len() > MAX_ACCESSES || !nest.runs_through(function, outline.of) {
            return false;
        }
        let mut changed = false;
        for run in self.runs(function, evolution, outline, &accesses) {
            let most = evolution.max_backedges(function, outline.of).saturating_add(1).saturating_mul(run.size as u64);
            if run.size == run.step.wrapping_abs()
                && (most >= MIN_BYTES || count.as_bits().is_some())
                && let Some(opcode) = self.operation(function, evolution, outline, &run, &accesses)
            {
                self.unit.remark(function, run.stores[0], || format!("a loop's stores became `{}`", opcode.name()));
                replace(function, evolution, expander, outline, &run, opcode, count);
                accesses.retain(|&access| !function.is_gone(access));
                changed = true;
            }
        }
        changed
    }

    fn runs(&self, function: &Function, evolution: &mut Evolution, outline: &Outline, accesses: &[Value]) -> Vec<Run> {
        let mut singles: Vec<Run> =
            accesses.iter().filter_map(|&access| self.single(function, evolution, outline, access)).collect();
        singles.sort_by_key(|run| run.start.offset());
        let mut runs: Vec<Run> = Vec::new();
        for single in singles {
            let continues = |run: &&mut Run| {
                let source = if let Source::Memory(from) = run.source {
                    Source::Memory(from.plus(run.size))
                } else {
                    run.source
                };
                (run.start.plus(run.size), run.step, source) == (single.start, single.step, single.source)
            };
            match runs.iter_mut().find(continues) {
                Some(run) => {
                    run.size += single.size;
                    run.stores.extend(single.stores);
                }
                None => runs.push(single),
            }
        }
        runs
    }

    fn single(&self, function: &Function, evolution: &mut Evolution, outline: &Outline, store: Value) -> Option<Run> {
        let nest = evolution.nest;
        if function.opcode(store) != Opcode::Store || !nest.always_passes(outline, function.block_of(store)) {
            return None;
        }
        let (value, ty) = (function.operand(store, 1), function.ty(function.operand(store, 1)));
        let size = self.unit.module.context.store_size(ty);
        let is_inside = nest.defines(function, outline.of, value);
        if u64::from(ty.bits()) != 8 * size || size == 0 || (is_inside && function.opcode(value) != Opcode::Load) {
            return None;
        }
        let address = evolution.affine_of(function, function.operand(store, 0), outline.of)?;
        let source = match function.as_bits(value) {
            _ if function.is_zero(value) => Source::Constant(0),
            Some(bits) if bits.to_le_bytes()[..size as usize].iter().all(|&byte| byte == bits as u8) => {
                Source::Constant(bits as u8)
            }
            _ if is_inside && function.use_count(value) == 1 => {
                let from = evolution.affine_of(function, function.operand(value, 0), outline.of)?;
                (from.step == address.step).then_some(Source::Memory(from.start))?
            }
            _ => (ty == Type::I8 && !is_inside).then_some(Source::Byte(value))?,
        };
        let step = address.step.as_signed()?;
        Some(Run { start: address.start, step, size: size as i64, source, stores: [store][..].into() })
    }

    /// What does the same as the run's stores, if they may be done ahead of the rest of the loop.
    fn operation(
        &mut self,
        function: &Function,
        evolution: &mut Evolution,
        outline: &Outline,
        run: &Run,
        accesses: &[Value],
    ) -> Option<Opcode> {
        let unit = self.unit;
        let aliases = self.aliases.get_or_insert_with(|| Aliases::new(function, unit));
        let aliases = aliases.in_loop(&evolution.nest.loops, outline.of);
        let place = |access| Place::around_access(function, unit, access);
        let is_copy = matches!(run.source, Source::Memory(_));
        let loads: SmallVec<[Value; 2]> =
            run.stores.iter().filter(|_| is_copy).map(|&store| function.operand(store, 1)).collect();
        let written: SmallVec<[Place; 2]> = run.stores.iter().map(|&store| place(store)).collect();
        let read: SmallVec<[Place; 2]> = loads.iter().map(|&load| place(load)).collect();
        let overlaps =
            |places: &[Place], other: &Place| places.iter().any(|own| aliases.may_overlap(function, own, other));
        for &other in accesses.iter().filter(|other| !run.stores.contains(other) && !loads.contains(other)) {
            let other_place = matches!(function.opcode(other), Opcode::Load | Opcode::Store).then(|| place(other))?;
            if overlaps(&written, &other_place)
                || (function.opcode(other) == Opcode::Store && overlaps(&read, &other_place))
            {
                return None;
            }
        }
        let Source::Memory(from) = run.source else { return Some(Opcode::Memset) };
        if !read.iter().any(|own| overlaps(&written, own)) {
            return Some(Opcode::Memcpy);
        }
        // Each byte must be read before it is overwritten.
        let lead = run.start.distance_to(from)?.saturating_mul(run.step.signum());
        (lead >= run.size).then_some(Opcode::Memmove)
    }
}

fn replace(
    function: &mut Function,
    evolution: &mut Evolution,
    expander: &mut Expander,
    outline: &Outline,
    run: &Run,
    opcode: Opcode,
    count: Expr,
) {
    expander.location = function.location(run.stores[0]);
    let back = evolution.scale(count, run.step.min(0));
    let mut lowest = |function: &mut Function, start: Expr| {
        let address = evolution.add(start, back);
        expander.expand(function, evolution, address, outline.preheader)
    };
    let destination = lowest(function, run.start);
    let (source, source_align) = match run.source {
        Source::Constant(byte) => (function.constant(Type::I8, byte.into()), Align::ONE),
        Source::Byte(byte) => (byte, Align::ONE),
        Source::Memory(from) => (lowest(function, from), function.stored(function.operand(run.stores[0], 1)).align()),
    };
    let bytes = evolution.scale(count.plus(1), run.size);
    let bytes = expander.expand(function, evolution, bytes, outline.preheader);
    let mut builder = Builder::new(function, outline.preheader);
    builder.location = expander.location;
    let align = builder.stored(run.stores[0]).align();
    builder.push(Node::bulk(opcode, [destination, source, bytes], align, source_align), Type::VOID);
    for &store in &run.stores {
        let value = function.operand(store, 1);
        function.remove(store);
        if opcode != Opcode::Memset {
            function.remove(value);
        }
    }
}
