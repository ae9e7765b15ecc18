//! Follows the source variables that live in split slots. Each becomes one fragment for each cell that it overlaps, and
//! each write of that cell assigns the fragment.

use gimli::constants::{DW_OP_plus, DW_OP_shr};
use hardie_ir::debug::{Assignment, Fragment, Local, LocalData, Metadata, StaleBytes, Term, TermData};
use hardie_ir::{Block, Dominators, Function, Opcode, Type, Value};

/// The bytes of a slot that one value or one smaller slot stands for.
pub struct Span {
    pub cell: usize,
    pub start: u32,
    pub size: u32,
    pub ty: Type,
    /// The smaller slot, or none.
    pub memory: Value,
}

/// How the value of a cell gives that of a variable.
#[derive(Clone, Copy)]
enum Derivation {
    /// The variable starts this many bytes into it.
    Within(u32),
    /// It is a pointer, and the variable lies this many bytes from where that points.
    Behind(i64),
}

#[derive(Default)]
pub struct Variables {
    /// Each cell with a variable that depends on it, in order.
    followers: Vec<(usize, Local, Derivation)>,
    assignments: Vec<Assignment>,
    /// Those from phis, which come before any other in their blocks.
    joins: Vec<Assignment>,
}

impl Variables {
    /// `spans` gives the cells of a slot that is split, from the one that an offset lies in.
    pub fn new<I: Iterator<Item = Span>>(
        function: &mut Function,
        metadata: &Metadata,
        spans: impl Fn(Value, u32) -> Option<I>,
    ) -> Self {
        let mut this = Self::default();
        if function.source.locals.iter().all(|local| local.home == Term::NONE) {
            return this;
        }
        function.settle_terms();
        let stale = StaleBytes::new(&function.source);
        let source = &mut function.source;
        for local in source.locals.ids() {
            let data = source.locals[local];
            let (address, behind) = match source.terms.split_offset(data.home) {
                (TermData::Memory(pointer), offset) => (pointer, Some(offset)),
                _ => (data.home, None),
            };
            let (TermData::Value(slot), start) = source.terms.split_offset(address) else { continue };
            let Ok(start) = u32::try_from(start) else { continue };
            let Some(mut spans) = spans(slot, start) else { continue };
            source.locals[local].home = Term::NONE;
            if let Some(offset) = behind {
                let is_intact = stale.intact(source, address, 8).first() == Some(&(0..8));
                let pointer = spans.next().filter(|span| (span.start, span.size) == (start, 8) && is_intact);
                this.followers.extend(pointer.map(|span| (span.cell, local, Derivation::Behind(offset))));
                continue;
            }
            let bits = data.fragment.map(|fragment| fragment.size.into()).or_else(|| metadata.size_of(data.node));
            let Some(size) = bits.and_then(|bits| u32::try_from(bits).ok()).map(|bits| bits.div_ceil(8)) else {
                continue;
            };
            let intact = stale.intact(source, address, size);
            for span in spans.take_while(|span| span.start < start.saturating_add(size)) {
                let (from, to) = (span.start.max(start) - start, (span.start + span.size - start).min(size));
                let skipped = start.saturating_sub(span.start);
                let can_shift = span.memory != Value::NONE || (span.ty.is_scalar() && span.ty.bits() <= 64);
                if !intact.iter().any(|range| range.start <= from && to <= range.end) || (skipped > 0 && !can_shift) {
                    continue;
                }
                let part = if (from, to) == (0, size) {
                    local
                } else {
                    let offset = data.fragment.map_or(0, |outer| outer.offset).saturating_add(8 * from);
                    let fragment = Some(Fragment { offset, size: (to - from).saturating_mul(8) });
                    source.locals.add(LocalData { fragment, home: Term::NONE, ..data })
                };
                if span.memory == Value::NONE {
                    this.followers.push((span.cell, part, Derivation::Within(skipped)));
                } else {
                    let memory = source.terms.add(TermData::Value(span.memory));
                    source.locals[part].home = source.terms.apply_bits(DW_OP_plus, memory, skipped.into());
                }
            }
        }
        this.followers.sort_by_key(|follower| follower.0);
        this
    }

    /// Notes that `cell` gets `value` at the present end of `block`.
    #[inline]
    pub fn write(&mut self, function: &mut Function, cell: usize, block: Block, value: Value) {
        if !self.followers.is_empty() {
            let position = function.stored_body(block).len() as u32;
            assign(&self.followers, function, (cell, value), (block, position), &mut self.assignments);
        }
    }

    /// Notes the phis that have been made for `cell`, which are those from `first` on.
    pub fn join(&mut self, function: &mut Function, cell: usize, first: usize) {
        if !self.followers.is_empty() {
            for phi in function.phis_since(first).collect::<Vec<_>>() {
                assign(&self.followers, function, (cell, phi), (function.block_of(phi), 0), &mut self.joins);
            }
        }
    }

    pub fn finish(mut self, function: &mut Function, dominators: &Dominators) {
        self.joins.append(&mut self.assignments);
        function.assign_locals(dominators, self.joins);
    }
}

fn assign(
    followers: &[(usize, Local, Derivation)],
    function: &mut Function,
    (cell, value): (usize, Value),
    (block, position): (Block, u32),
    out: &mut Vec<Assignment>,
) {
    let own = &followers[followers.partition_point(|follower| follower.0 < cell)..];
    for &(_, local, derivation) in own.iter().take_while(|follower| follower.0 == cell) {
        let is_defined = !matches!(function.opcode(value), Opcode::Undef | Opcode::Poison);
        let terms = &mut function.source.terms;
        let whole = if is_defined { terms.add(TermData::Value(value)) } else { Term::NONE };
        let term = match derivation {
            Derivation::Within(bytes) => terms.apply_bits(DW_OP_shr, whole, 8 * u64::from(bytes)),
            Derivation::Behind(offset) => {
                let address = terms.apply_bits(DW_OP_plus, whole, offset as u64);
                address.some().map_or(address, |address| terms.add(TermData::Memory(address)))
            }
        };
        out.push(Assignment { block, position, local, term });
    }
}
