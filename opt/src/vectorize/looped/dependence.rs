//! Whether a round may do all its loads before its stores, and its stores in any order.
//!
//! Two cells with the same step conflict only if their distance lies in a short window, which one subtraction and one
//! compare can test. The window leaves out a load that runs ahead of a store, so a loop that works in place passes.
//! Cells with different steps must not overlap anywhere in the loop.

use std::ops::RangeInclusive;

use hardie_ir::{Function, IntPredicate, Opcode, Type};

use super::memory::{Cell, Memory};
use super::{Verdict, require};
use crate::analysis::alias::{Aliases, Place};
use crate::analysis::evolution::{Affine, Evolution, Expr, Relation};
use crate::unit::Unit;

const MAX_TESTS: usize = 12;
pub const MAX_LANES: u32 = 32;

/// A cell that is stored, and another whose order with it matters.
#[derive(Clone, Copy)]
struct Conflict<'a> {
    store: &'a Cell,
    other: &'a Cell,
    /// How many iterations after the store the other access must come at least, for a round to swap the two.
    /// There is no such bound if both are stores.
    least_delay: Option<i64>,
}

pub struct Dependences<'a> {
    /// The most iterations that constant distances let run at once.
    pub most_lanes: u32,
    /// What only a test can rule out. One test covers each list.
    open: Vec<Vec<Conflict<'a>>>,
}

/// An address without its constant part. Cells that share it move together.
fn cluster(cell: &Cell) -> Affine {
    Affine { start: cell.address.start.without_offset(), step: cell.address.step }
}

impl Conflict<'_> {
    fn common_step(&self) -> Option<i64> {
        self.store.address.step.as_signed().filter(|_| self.store.address.step == self.other.address.step)
    }

    /// How far the store's cluster is above the other's, if they touch the same byte this many iterations apart.
    fn distances(&self, step: i64, delay: i64) -> RangeInclusive<i64> {
        let centre = self.other.address.start.offset() - self.store.address.start.offset() + delay * step;
        centre - self.store.size() + 1..=centre + self.other.size() - 1
    }

    /// The first and the last delay that matter to a round of `lanes` iterations.
    fn delays(&self, lanes: u32) -> [i64; 2] {
        [self.least_delay.unwrap_or(1 - i64::from(lanes)), i64::from(lanes) - 1]
    }
}

impl<'a> Dependences<'a> {
    pub fn find(function: &Function, unit: &Unit, aliases: &Aliases, memory: &'a Memory) -> Verdict<Self> {
        let mut found = Self { most_lanes: MAX_LANES, open: Vec::new() };
        let places =
            |cell: &'a Cell| cell.accesses.iter().map(|&(access, _)| Place::around_access(function, unit, access));
        for (index, store) in memory.cells.iter().enumerate() {
            let Some((_, position)) = store.all(function, Opcode::Store).next() else { continue };
            for (own, other) in memory.cells.iter().enumerate().filter(|&(own, _)| own != index) {
                let least_delay = match other.all(function, Opcode::Load).next_back() {
                    _ if other.has(function, Opcode::Store) => None,
                    last => Some(i64::from(last.is_some_and(|(_, load)| load < position))),
                };
                let may_overlap = || {
                    places(store).any(|here| places(other).any(|there| aliases.may_overlap(function, &here, &there)))
                };
                if (least_delay.is_some() || own > index) && may_overlap() {
                    found.add(Conflict { store, other, least_delay });
                }
            }
        }
        require(found.most_lanes > 1, "an iteration depends on memory that the one before it touches")?;
        require(found.open.len() <= MAX_TESTS, "it needs too many tests for overlap")?;
        Ok(found)
    }

    fn add(&mut self, conflict: Conflict<'a>) {
        let clusters = |conflict: &Conflict| [cluster(conflict.store), cluster(conflict.other)];
        let [own, other] = clusters(&conflict);
        if let Some(step) = conflict.common_step().filter(|_| own == other) {
            let [first, last] = conflict.delays(MAX_LANES);
            let nearest =
                (first..=last).filter(|&delay| conflict.distances(step, delay).contains(&0)).map(i64::abs).min();
            self.most_lanes = nearest.map_or(self.most_lanes, |delay| self.most_lanes.min(delay as u32));
            return;
        }
        match self.open.iter_mut().find(|list| [[own, other], [other, own]].contains(&clusters(&list[0]))) {
            Some(list) => list.push(conflict),
            None => self.open.push(vec![conflict]),
        }
    }

    pub fn test_count(&self) -> usize {
        self.open.len()
    }

    /// What must hold for rounds of `lanes` iterations, in a loop whose last iteration is `backedges`.
    pub fn tests(&self, evolution: &mut Evolution, lanes: u32, backedges: Expr) -> Vec<Relation> {
        let test = |list: &Vec<Conflict>| match list[0].common_step() {
            Some(step) => outside_window(evolution, list, step, lanes),
            None => disjoint(evolution, list, backedges),
        };
        self.open.iter().map(test).collect()
    }
}

fn outside_window(evolution: &mut Evolution, conflicts: &[Conflict], step: i64, lanes: u32) -> Relation {
    let (own, other) = (cluster(conflicts[0].store), cluster(conflicts[0].other));
    let (mut low, mut high) = (i64::MAX, i64::MIN);
    for conflict in conflicts {
        let sign = if cluster(conflict.store) == own { 1 } else { -1 };
        for (first, last) in conflict.delays(lanes).map(|delay| conflict.distances(step, delay).into_inner()) {
            (low, high) = (low.min(sign * first).min(sign * last), high.max(sign * first).max(sign * last));
        }
    }
    let left = evolution.subtract(own.start, other.start).plus(-low);
    Relation { predicate: IntPredicate::Ugt, left, right: Expr::int(Type::I64, high - low) }
}

fn disjoint(evolution: &mut Evolution, conflicts: &[Conflict], backedges: Expr) -> Relation {
    let sides = [conflicts[0].store, conflicts[0].other].map(cluster);
    let [(first, first_size), (second, second_size)] = sides.map(|side| {
        let cells = conflicts.iter().flat_map(|own| [own.store, own.other]).filter(|cell| cluster(cell) == side);
        let (low, high) = cells.fold((i64::MAX, i64::MIN), |(low, high), cell| {
            let offset = cell.address.start.offset();
            (low.min(offset), high.max(offset + cell.size()))
        });
        let (travel, zero) = (evolution.multiply(side.step, backedges), Expr::int(Type::I64, 0));
        let back = match side.step.as_signed() {
            Some(step) => {
                if step < 0 {
                    travel
                } else {
                    zero
                }
            }
            None => evolution.extreme(Opcode::SMin, travel, zero),
        };
        let forth = evolution.subtract(travel, back);
        (evolution.add(side.start, back).plus(low), evolution.subtract(forth, back).plus(high - low))
    });
    // They overlap if the second starts less than its size below the first, and less than the first's size above it.
    let distance = evolution.subtract(second, first);
    let (left, right) =
        (evolution.add(distance, second_size).plus(-1), evolution.add(first_size, second_size).plus(-1));
    Relation { predicate: IntPredicate::Uge, left, right }
}
