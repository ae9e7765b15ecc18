//! Switches: cases are clustered into ranges, bit tests and jump tables, under a search tree balanced by weight.
//!
//! Cases are ordered as signed numbers, so that small negative ones lie beside the small positive ones. Clustering is
//! greedy and linear.

use std::ops::Range;

use bumpalo::Bump;
use bumpalo::collections::{CollectIn, Vec};
use hardie_ir::{Attributes, Opcode, Type, Value, sign_extend};
use hardie_mir::{Address, Base, Block, Condition, Inst, JumpTableData, Op, Reg, Width};
use smallvec::SmallVec;

use super::Lowering;
use super::branch::Target;
use super::carry::ThreeWay;
use super::condition::int_condition;
use crate::frequency::Heat;
use crate::stream::{Label, Start};

const FEWEST_TABLE_RUNS: usize = 4;
/// A table may have this many entries for each run of cases in it, and `TABLE_SLACK` more.
const ENTRIES_PER_RUN: u64 = 10;
const TABLE_SLACK: u64 = 24;
/// How many runs a bit test must replace to pay, by its number of destinations.
const FEWEST_BIT_TEST_RUNS: [usize; 3] = [3, 5, 6];
/// Up to this many clusters are tried one after another.
const LONGEST_CHAIN: usize = 3;
/// What a second level must save. Its load delays the recovery from a misprediction.
const FEWEST_SAVED_BYTES: usize = 16;
const FEWEST_SAVED_BYTES_IF_WARM: usize = 512;
const DEFAULT: usize = 0;
const NEVER: Heat = Heat { frequency: 0.0, cold: true };

/// Consecutive values with one successor.
#[derive(Clone, Copy)]
struct Run {
    low: i64,
    high: i64,
    successor: usize,
    heat: Heat,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Range,
    Bits,
    Table,
}

struct Cluster {
    method: Method,
    runs: Range<usize>,
    heat: Heat,
}

/// A subtree still to emit, with what the tests above it have shown of the value.
struct Pending {
    start: Option<Target>,
    clusters: Range<usize>,
    bounds: (i64, i64),
    /// The part of the default's heat that passes through it.
    default: Heat,
}

struct Switch<'a> {
    value: Reg,
    width: Width,
    runs: Vec<'a, Run>,
    targets: Vec<'a, Target>,
    /// Whether the value is sure to be one of the cases.
    exhaustive: bool,
}

fn span(runs: &[Run]) -> u64 {
    runs[runs.len() - 1].high.wrapping_sub(runs[0].low) as u64
}

/// How many of the first runs a table should take.
fn table_length(runs: &[Run]) -> usize {
    let is_dense = |count: usize| span(&runs[..count]) < count as u64 * ENTRIES_PER_RUN + TABLE_SLACK;
    if is_dense(runs.len()) { runs.len() } else { (1..=runs.len()).take_while(|&count| is_dense(count)).count() }
}

/// A table with these `entries`: in two levels, if that saves at least `fewest_saved` bytes.
fn shrink(entries: std::vec::Vec<Block>, targets: usize, fewest_saved: usize) -> JumpTableData {
    if targets > 256 || 3 * entries.len() < 4 * targets + fewest_saved {
        return JumpTableData { targets: entries, selectors: vec![] };
    }
    let mut selectors: std::vec::Vec<u8> = entries.iter().map(|entry| entry.0 as u8).collect();
    selectors.resize(selectors.len().next_multiple_of(4), 0);
    JumpTableData { targets: (0..targets as u32).map(Block).collect(), selectors }
}

/// How many of the first runs a bit test should take.
fn bit_test_length(runs: &[Run]) -> usize {
    let mut destinations = SmallVec::<[usize; 4]>::new();
    let mut best = 0;
    for (count, run) in (1..).zip(runs).take_while(|&(count, _)| span(&runs[..count]) < 64) {
        if !destinations.contains(&run.successor) {
            destinations.push(run.successor);
        }
        match FEWEST_BIT_TEST_RUNS.get(destinations.len() - 1) {
            Some(&fewest) if count >= fewest => best = count,
            Some(_) => {}
            None => break,
        }
    }
    best
}

fn cluster<'a>(arena: &'a Bump, runs: &[Run], tables: bool) -> Vec<'a, Cluster> {
    let (mut clusters, mut first) = (Vec::new_in(arena), 0);
    while first < runs.len() {
        let (bits, table) = (bit_test_length(&runs[first..]), if tables { table_length(&runs[first..]) } else { 0 });
        let (method, count) = match table {
            FEWEST_TABLE_RUNS.. if table > bits => (Method::Table, table),
            _ if bits > 0 => (Method::Bits, bits),
            _ => (Method::Range, 1),
        };
        let heat = runs[first..first + count].iter().fold(NEVER, |heat, run| heat.join(run.heat));
        clusters.push(Cluster { method, runs: first..first + count, heat });
        first += count;
    }
    clusters
}

fn total(clusters: &[Cluster], default: Heat) -> Heat {
    clusters.iter().fold(default, |heat, cluster| heat.join(cluster.heat))
}

/// Where to cut `clusters` so that both sides run about as often. Each keeps an eighth, which bounds the depth.
fn balance(clusters: &[Cluster]) -> usize {
    let mut remaining = total(clusters, NEVER).frequency / 2.0;
    let lighter = clusters.iter().take_while(|cluster| {
        remaining -= cluster.heat.frequency;
        remaining > -cluster.heat.frequency / 2.0
    });
    let margin = clusters.len().div_ceil(8);
    lighter.count().clamp(margin, clusters.len() - margin)
}

impl<'a> Lowering<'a> {
    pub(super) fn select_switch(&mut self, terminator: Value) {
        let operand = self.function.operand(terminator, 0);
        let successors = self.function.successors(self.dag.block);
        let arena = self.arena;
        let targets: Vec<Target> = (0..successors.len()).map(|index| self.target(index)).collect_in(arena);
        if let Some(order) = self.as_three_way(operand).filter(|_| !self.is_wanted(operand) && !self.keeps_edges) {
            self.switch_on_order(terminator, order, &targets);
            return self.emit_edges(&targets);
        }
        let fallback = successors[DEFAULT].block;
        let exhaustive = self.function.opcode(self.function.terminator(fallback)) == Opcode::Unreachable
            && self.function.body(fallback).next().is_none();
        let bits = self.function.ty(operand).bits();
        let value = self.widen(operand, false);
        let (value, width) = (self.in_register(value), self.width(operand));
        let switch = Switch { value, width, runs: self.runs(terminator, bits, &targets), targets, exhaustive };
        let clusters = cluster(arena, &switch.runs, !self.is(Attributes::NO_JUMP_TABLES));
        let bounds = if bits < 32 { (0, (1 << bits) - 1) } else { (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)) };
        let mut pending = bumpalo::vec![in arena; Pending { start: None, clusters: 0..clusters.len(), bounds, default: switch.targets[DEFAULT].1 }];
        while let Some(tree) = pending.pop() {
            if let Some((label, heat)) = tree.start {
                self.stream.start(Start::new(label, heat));
            }
            let own = &clusters[tree.clusters.clone()];
            if own.len() <= LONGEST_CHAIN {
                self.emit_chain(&switch, own, &tree);
                continue;
            }
            let (cut, default) = (balance(own), tree.default.share(0.5));
            let (middle, pivot) = (tree.clusters.start + cut, switch.runs[own[cut].runs.start].low);
            let [low, high] = [&own[..cut], &own[cut..]].map(|side| (self.stream.new_label(), total(side, default)));
            self.compare_with(switch.value, switch.width, pivot);
            self.branch(Condition::Less, low, high);
            pending.push(Pending {
                start: Some(high),
                clusters: middle..tree.clusters.end,
                bounds: (pivot, tree.bounds.1),
                default,
            });
            pending.push(Pending {
                start: Some(low),
                clusters: tree.clusters.start..middle,
                bounds: (tree.bounds.0, pivot - 1),
                default,
            });
        }
        self.emit_edges(&switch.targets);
    }

    /// Branches on the operands of a three-way compare.
    fn switch_on_order(&mut self, terminator: Value, order: ThreeWay, targets: &[Target]) {
        let ones = hardie_ir::mask(self.function.ty(self.function.operand(terminator, 0)).bits());
        let [less, equal, greater] = [ones, 0, 1].map(|outcome| {
            let case = self.function.cases(terminator).iter().find(|case| case.value == outcome);
            targets[case.map_or(DEFAULT, |case| case.successor as usize)]
        });
        let rest = (self.stream.new_label(), equal.1.join(less.1));
        for (outcomes, hit, miss) in [([false, false, true], greater, rest), ([true, false, false], less, equal)] {
            if hit.0 == miss.0 {
                return self.stream.jump(hit.0, Default::default());
            }
            self.subtract(order.left, order.right);
            self.branch(int_condition(order.predicate(outcomes).expect("one outcome is marked")), hit, miss);
            if miss.0 == rest.0 {
                self.stream.start(Start::new(rest.0, rest.1));
            }
        }
    }

    /// The cases as runs. Narrow values are zero-extended, wider ones taken as signed.
    fn runs(&self, terminator: Value, bits: u32, targets: &[Target]) -> Vec<'a, Run> {
        let cases = self.function.cases(terminator);
        let number = |value: u64| if bits < 32 { value as i64 } else { sign_extend(value, bits) };
        let (positive, negative) = cases.split_at(cases.partition_point(|case| number(case.value) >= 0));
        let sharers = self.arena.alloc_slice_fill_copy(targets.len(), 0.0);
        cases.iter().for_each(|case| sharers[case.successor as usize] += 1.0);
        let mut runs: Vec<Run> = Vec::with_capacity_in(cases.len(), self.arena);
        for case in negative.iter().chain(positive).filter(|case| case.successor as usize != DEFAULT) {
            let (value, successor) = (number(case.value), case.successor as usize);
            let heat = targets[successor].1.share(1.0 / sharers[successor]);
            match runs.last_mut() {
                Some(run) if run.successor == successor && run.high + 1 == value => {
                    (run.high, run.heat) = (value, run.heat.join(heat))
                }
                _ => runs.push(Run { low: value, high: value, successor, heat }),
            }
        }
        runs
    }

    /// Tries each cluster in turn, the hottest first.
    fn emit_chain(&mut self, switch: &Switch, clusters: &[Cluster], tree: &Pending) {
        let default = (switch.targets[DEFAULT].0, tree.default);
        let mut order: SmallVec<[&Cluster; LONGEST_CHAIN]> = clusters.iter().collect();
        order.sort_by(|first, second| second.heat.frequency.total_cmp(&first.heat.frequency));
        if order.is_empty() {
            return self.stream.jump(default.0, Default::default());
        }
        for (position, cluster) in order.iter().enumerate() {
            let (runs, later) = (&switch.runs[cluster.runs.clone()], &order[position + 1..]);
            let miss = match later {
                [] => default,
                _ => {
                    (self.stream.new_label(), later.iter().fold(tree.default, |heat, cluster| heat.join(cluster.heat)))
                }
            };
            let covers_all =
                !self.keeps_edges && runs[0].low <= tree.bounds.0 && runs[runs.len() - 1].high >= tree.bounds.1;
            let check = (!(later.is_empty() && (covers_all || switch.exhaustive))).then_some(miss);
            match cluster.method {
                Method::Range => self.emit_range(switch, runs[0], check),
                Method::Bits => self.emit_bit_tests(switch, runs, cluster.heat, check, default),
                Method::Table => self.emit_table(switch, runs, cluster.heat, check, default),
            }
            if !later.is_empty() {
                self.stream.start(Start::new(miss.0, miss.1));
            }
        }
    }

    fn emit_range(&mut self, switch: &Switch, run: Run, miss: Option<Target>) {
        let hit = (switch.targets[run.successor].0, run.heat);
        let Some(miss) = miss else { return self.stream.jump(hit.0, Default::default()) };
        if run.low == run.high {
            self.compare_with(switch.value, switch.width, run.low);
            return self.branch(Condition::Equal, hit, miss);
        }
        let distance = self.distance_from(switch, run.low);
        self.compare_with(distance, switch.width, run.high.wrapping_sub(run.low));
        self.branch(Condition::BelowOrEqual, hit, miss);
    }

    /// Gives the value minus `low`, having left for `miss` if the value is outside `low..=high`.
    fn enter_span(&mut self, switch: &Switch, (low, high): (i64, i64), heat: Heat, miss: Option<Target>) -> Reg {
        let distance = self.distance_from(switch, low);
        if let Some(miss) = miss {
            let inside = self.stream.new_label();
            self.compare_with(distance, switch.width, high.wrapping_sub(low));
            self.branch(Condition::BelowOrEqual, (inside, heat), miss);
            self.stream.start(Start::new(inside, heat));
        }
        distance
    }

    fn emit_bit_tests(&mut self, switch: &Switch, runs: &[Run], heat: Heat, miss: Option<Target>, default: Target) {
        let (low, high) = (runs[0].low, runs[runs.len() - 1].high);
        let position = self.enter_span(switch, (low, high), heat, miss);
        let mut masks = SmallVec::<[(usize, u64, Heat); 3]>::new();
        for run in runs {
            let bits = hardie_ir::mask((run.high - run.low) as u32 + 1) << (run.low - low);
            match masks.iter_mut().find(|(successor, ..)| *successor == run.successor) {
                Some((_, mask, heat)) => (*mask, *heat) = (*mask | bits, heat.join(run.heat)),
                None => masks.push((run.successor, bits, run.heat)),
            }
        }
        for (index, &(successor, mask, heat)) in masks.iter().enumerate() {
            let later = &masks[index + 1..];
            let next = match later {
                [] => default,
                _ => (self.stream.new_label(), later.iter().fold(default.1, |heat, mask| heat.join(mask.2))),
            };
            let mask = self.int(mask);
            self.op(Op::Bt, Width::Quad, &[mask.into(), position.into()]);
            self.branch(Condition::Below, (switch.targets[successor].0, heat), next);
            if !later.is_empty() {
                self.stream.start(Start::new(next.0, next.1));
            }
        }
    }

    fn emit_table(&mut self, switch: &Switch, runs: &[Run], heat: Heat, miss: Option<Target>, default: Target) {
        let (low, high) = (runs[0].low, runs[runs.len() - 1].high);
        let mut index = self.enter_span(switch, (low, high), heat, miss);
        if index == switch.value && switch.width == Width::Long && !self.is_clean_switch_value() {
            index = self.op(Op::Mov, Width::Long, &[index.into()]);
        }
        let mut successors: Vec<Target> = Vec::new_in(self.arena);
        let mut positions = hashbrown::HashMap::<Label, usize>::new();
        let mut entry_for = |label: Label, heat: Heat| {
            let position = *positions.entry(label).or_insert_with(|| {
                successors.push((label, NEVER));
                successors.len() - 1
            });
            successors[position].1 = successors[position].1.join(heat);
            Block(position as u32)
        };
        let mut entries = vec![];
        for run in runs {
            let (start, end) = (run.low.wrapping_sub(low) as usize, run.high.wrapping_sub(low) as usize + 1);
            if entries.len() < start {
                entries.resize(start, entry_for(default.0, default.1.share(0.5 / runs.len() as f32)));
            }
            entries.resize(end, entry_for(switch.targets[run.successor].0, run.heat));
        }
        let is_small = heat.cold || self.is(Attributes::OPT_SIZE | Attributes::MIN_SIZE);
        let data =
            shrink(entries, successors.len(), if is_small { FEWEST_SAVED_BYTES } else { FEWEST_SAVED_BYTES_IF_WARM });
        let selectors = (!data.selectors.is_empty()).then_some(4 * data.targets.len() as i32);
        let table = self.out.jump_tables.add(data);
        let start = self.lea(Address::at(Base::JumpTable(table), 0));
        if let Some(displacement) = selectors {
            index = self.load(Type::I8, Address { base: Base::Reg(start), index, scale: 1, displacement });
        }
        let entry = Address { base: Base::Reg(start), index, scale: 4, displacement: 0 };
        let distance = self.op(Op::MovSxLong, Width::Quad, &[entry.into()]);
        let destination = self.op(Op::Add, Width::Quad, &[distance.into(), start.into()]);
        self.stream.end_with_table(
            Inst::new(Op::JumpIndirect, Width::Quad, &[destination]).with(1),
            &successors,
            table,
        );
    }

    /// Whether the upper half of the register that the current switch tests is zero.
    fn is_clean_switch_value(&self) -> bool {
        let operand = self.function.operand(self.root, 0);
        self.function.ty(operand).bits() < 32 || self.is_zero_extended(operand)
    }

    fn distance_from(&mut self, switch: &Switch, low: i64) -> Reg {
        let negated = sign_extend(low.wrapping_neg() as u64, u32::from(switch.width.bytes()) * 8);
        match i32::try_from(negated) {
            Ok(0) => switch.value,
            Ok(_) => self.op(Op::AddImm, switch.width, &[switch.value.into(), negated.into()]),
            Err(_) => {
                let negated = self.int(negated as u64);
                self.op(Op::Add, Width::Quad, &[negated.into(), switch.value.into()])
            }
        }
    }

    fn compare_with(&mut self, value: Reg, width: Width, number: i64) {
        let number = sign_extend(number as u64, u32::from(width.bytes()) * 8);
        match i32::try_from(number) {
            Ok(_) => self.op(Op::CmpImm, width, &[value.into(), number.into()]),
            Err(_) => {
                let number = self.int(number as u64);
                self.op(Op::Cmp, width, &[value.into(), number.into()])
            }
        };
    }
}
