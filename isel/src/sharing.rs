//! Finds the stack slots that are never alive together, so that they can share their place in the frame.
//!
//! A slot is alive from each `lifetime.start` along every path up to a `lifetime.end`. Its life is a list of ranges over
//! the markers and blocks, numbered in order. The largest slots choose first, each joining the first group that it does
//! not overlap. Tracing costs slots times blocks at worst, so it has a budget; a slot past the budget shares nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use bumpalo::Bump;
use bumpalo::collections::{CollectIn, Vec};
use hardie_ir::{Block, Function, IdVec, Opcode, Value};

const VISITS_PER_VALUE: usize = 16;
/// How many groups a slot tries to join.
const MOST_TRIES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Marker {
    slot: Value,
    position: u32,
    block: Block,
    starts: bool,
}

struct Tracer<'a> {
    arena: &'a Bump,
    function: &'a Function,
    extents: IdVec<Block, Range<u32>>,
    /// The slot that was last found alive on entering each block.
    entered: IdVec<Block, Value>,
    budget: usize,
}

/// Slots that share a place, the largest first, and the ranges in which one of them is alive, by their start.
struct Group<'a> {
    slots: Vec<'a, Value>,
    busy: BTreeMap<u32, u32>,
}

impl Group<'_> {
    fn is_free(&self, range: &Range<u32>) -> bool {
        self.busy.range(..range.end).next_back().is_none_or(|(_, &end)| end <= range.start)
    }
}

/// Groups of slots that can share a place, each with its largest first. Slots that `may_share` rejects, and those
/// without markers, are in none.
pub(crate) fn groups<'a>(
    arena: &'a Bump,
    function: &'a Function,
    order: &[Block],
    may_share: impl Fn(Value) -> bool,
) -> Vec<'a, Vec<'a, Value>> {
    let mut extents = IdVec::filled(function.block_count(), 0..0);
    let (mut markers, mut position) = (Vec::new_in(arena), 0);
    for &block in order {
        let first = position;
        for value in function.body(block) {
            let opcode = function.opcode(value);
            if matches!(opcode, Opcode::LifetimeStart | Opcode::LifetimeEnd) && may_share(function.operand(value, 0)) {
                position += 1;
                markers.push(Marker {
                    slot: function.operand(value, 0),
                    position,
                    block,
                    starts: opcode == Opcode::LifetimeStart,
                });
            }
        }
        position += 1;
        extents[block] = first..position;
    }
    markers.sort_unstable();
    let mut by_slot: Vec<&[Marker]> = markers.chunk_by(|first, second| first.slot == second.slot).collect_in(arena);
    by_slot.sort_by_key(|own| std::cmp::Reverse(function.stored(own[0].slot).bits()));
    let entered = IdVec::filled(function.block_count(), Value::NONE);
    let mut tracer = Tracer { arena, function, extents, entered, budget: VISITS_PER_VALUE * function.value_count() };
    let mut groups: Vec<Group> = Vec::new_in(arena);
    for own in by_slot {
        let Some(life) = tracer.life(own) else { continue };
        let recent = groups.len().saturating_sub(MOST_TRIES);
        let chosen = (recent..groups.len()).find(|&index| life.iter().all(|range| groups[index].is_free(range)));
        let chosen = chosen.unwrap_or_else(|| {
            groups.push(Group { slots: Vec::new_in(arena), busy: BTreeMap::new() });
            groups.len() - 1
        });
        let group = &mut groups[chosen];
        group.slots.push(own[0].slot);
        group.busy.extend(life.into_iter().map(|range| (range.start, range.end)));
    }
    groups.into_iter().map(|group| group.slots).collect_in(arena)
}

impl<'a> Tracer<'a> {
    /// The disjoint ranges in which a slot is alive, given its markers in order.
    fn life(&mut self, markers: &[Marker]) -> Option<Vec<'a, Range<u32>>> {
        let slot = markers[0].slot;
        let mut pending: Vec<(Block, u32)> =
            markers.iter().filter(|own| own.starts).map(|own| (own.block, own.position)).collect_in(self.arena);
        let mut ranges = Vec::new_in(self.arena);
        while let Some((block, from)) = pending.pop() {
            self.budget = self.budget.checked_sub(1 + self.function.successors(block).len())?;
            // A further start carries the life on by itself.
            let next =
                markers.get(markers.partition_point(|own| own.position <= from)).filter(|own| own.block == block);
            ranges.push(from..next.map_or(self.extents[block].end, |own| own.position));
            for edge in self.function.successors(block).iter().filter(|_| next.is_none()) {
                if std::mem::replace(&mut self.entered[edge.block], slot) != slot {
                    pending.push((edge.block, self.extents[edge.block].start));
                }
            }
        }
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| {
            let touches = later.start == earlier.end;
            if touches {
                earlier.end = later.end;
            }
            touches
        });
        // Without a start, it is alive throughout.
        (!ranges.is_empty()).then_some(ranges)
    }
}
