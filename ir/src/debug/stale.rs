//! The bytes of variables in memory that a removed write would have changed, and that therefore must not be shown.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::{Source, Term, TermData};
use crate::{Function, Opcode, Value};

/// How many of the newest values may be the replacement of a write.
const RECENT: usize = 12;
/// How far an address is traced towards its object.
const LONGEST_TRACE: u32 = 16;
/// How many operands of phis and selects are traced.
const MOST_CHOICES: usize = 12;
/// Stands for an offset or a length that is not known.
const FAR: i64 = 1 << 40;

/// A write that has been removed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Write {
    pub base: Term,
    pub offset: i64,
    pub length: i64,
}

impl Function {
    /// Notes that `value`, if it is a write that no new one stands for, is about to be removed.
    pub(crate) fn note_removal(&mut self, value: Value) {
        let is_write = |opcode| matches!(opcode, Opcode::Store | Opcode::Memcpy | Opcode::Memmove | Opcode::Memset);
        let replaces = |other| is_write(self.opcode(other)) && self.location(other) == self.location(value);
        let mut newer = self.values().rev().take(RECENT).take_while(|&other| other > value);
        if is_write(self.opcode(value)) && !newer.any(replaces) {
            drop(newer);
            self.hide_write(value);
        }
    }

    /// Says that the bytes of a store, copy or fill will not be written when the source says so.
    pub fn hide_write(&mut self, write: Value) {
        let length = match self.opcode(write) {
            Opcode::Store => Some(self.ty(self.operand(write, 1)))
                .filter(|ty| !ty.is_aggregate())
                .map(|ty| ty.bits().div_ceil(8).into()),
            _ => self.as_bits(self.operand(write, 2)),
        };
        self.hide_bytes(self.operand(write, 0), 0..length.unwrap_or(u64::MAX));
    }

    /// Says that these `bytes` from `address` on do not always hold what the source says.
    pub fn hide_bytes(&mut self, address: Value, bytes: Range<u64>) {
        if !self.source.is_present() {
            return;
        }
        let [start, end] = [bytes.start, bytes.end].map(|bound| bound.min(FAR as u64) as i64);
        let mut pending: SmallVec<[Value; 4]> = smallvec![address];
        for step in 0..MOST_CHOICES {
            let Some(&address) = pending.get(step) else { break };
            let (root, offset) = self.address_root(address, LONGEST_TRACE);
            let (offset, length) = offset
                .filter(|_| step == 0)
                .map_or((-FAR, 2 * FAR), |offset| (offset.clamp(-FAR, FAR) + start, end - start));
            match self.opcode(root) {
                Opcode::Phi | Opcode::Select => pending.extend(self.operands(root).take(MOST_CHOICES)),
                opcode if may_hold_variables(opcode) => {
                    let base = self.source.terms.add(TermData::Value(root));
                    self.source.removed_writes.push(Write { base, offset, length });
                }
                _ => {}
            }
        }
    }
}

pub(super) fn may_hold_variables(root: Opcode) -> bool {
    matches!(root, Opcode::Slot | Opcode::Param | Opcode::DynamicAlloca)
}

/// The bytes that removed writes would have changed: disjoint ranges from each base, in order.
pub struct StaleBytes(Vec<(Value, i64, i64)>);

impl StaleBytes {
    /// Those of `source`, whose terms are settled.
    pub fn new(source: &Source) -> Self {
        let place = |write: &Write| match source.terms.split_offset(write.base) {
            (TermData::Value(base), offset) => {
                let start = offset.clamp(-FAR, FAR) + write.offset;
                Some((base, start, start + write.length))
            }
            _ => None,
        };
        let mut ranges: Vec<_> = source.removed_writes.iter().filter_map(place).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 == kept.0 && next.1 <= kept.2;
            if touches {
                kept.2 = kept.2.max(next.2);
            }
            touches
        });
        Self(ranges)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Which of the `size` bytes at the address `home` are up to date.
    pub fn intact(&self, source: &Source, home: Term, size: u32) -> SmallVec<[Range<u32>; 2]> {
        let (mut intact, mut start) = (SmallVec::new(), 0);
        if let (TermData::Value(base), offset) = source.terms.split_offset(home) {
            let within = |bound: i64| bound.saturating_sub(offset).clamp(0, size.into()) as u32;
            let first = self.0.partition_point(|range| (range.0, range.2) <= (base, offset));
            for &(_, from, to) in self.0[first..].iter().take_while(|range| range.0 == base && within(range.1) < size) {
                intact.extend((start < within(from)).then(|| start..within(from)));
                start = within(to);
            }
        }
        intact.extend((start < size).then_some(start..size));
        intact
    }
}
