//! Conditional propagation of constants and ranges, around loops.
//!
//! ```text
//! mode = 0; loop: if mode != 0 { mode = 2; ... }   =>   the branch is never taken
//! ```
//!
//! The simplifier knows nothing of a phi before it has seen all its operands. This pass assumes that no edge is taken
//! and no value occurs, and gives up only what it must. It finds constants, which the simplifier then puts to use.

use hardie_ir::{Block, Function, IdVec, Opcode, Predecessor, Value};

use crate::analysis::ranges::{self, has_range, is_followed, under_condition};
use crate::analysis::region::Region;
use crate::loops::goes_backward;
use crate::unit::Unit;

/// After growing this often, a loop's phi is bounded only by its constants and by the conditions on its edges.
const MAX_GROWTH: u8 = 2;
/// Without a fixed point after this many sweeps, nothing is learned.
const MAX_ROUNDS: usize = 12;
const UNTRACKED: u32 = u32::MAX;

/// An integer that depends on a phi.
struct Tracked {
    value: Value,
    range: Region,
    growth: u8,
    /// When it last changed, and when it was last computed.
    changed: u32,
    computed: u32,
}

struct Solver<'a> {
    function: &'a Function,
    tracked: Vec<Tracked>,
    indices: IdVec<Value, u32>,
    is_reached: IdVec<Block, bool>,
    is_header: IdVec<Block, bool>,
    clock: u32,
}

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let is_seed =
        |phi: Value| function.ty(phi).is_int() && function.operands(phi).any(|own| function.as_bits(own).is_some());
    if !function.blocks().any(|block| goes_backward(function, block)) {
        return false;
    }
    let order = unit.reverse_postorder(function);
    let is_header = crate::cfg::find_headers(function, &order);
    if !order.iter().any(|&block| is_header[block] && function.phis(block).any(is_seed)) {
        return false;
    }
    let mut solver = Solver::new(function, &order, is_header);
    if !(0..MAX_ROUNDS).any(|_| !solver.sweep(&order)) {
        return false;
    }
    let constants: Vec<_> = solver.tracked.iter().filter_map(|own| Some((own.value, own.range.only()?))).collect();
    for &(value, number) in &constants {
        let constant = function.constant(function.ty(value), number);
        function.replace(value, constant);
    }
    !constants.is_empty()
}

impl<'a> Solver<'a> {
    fn new(function: &'a Function, order: &[Block], is_header: IdVec<Block, bool>) -> Self {
        let (mut tracked, mut indices) = (Vec::new(), IdVec::filled(function.value_count(), UNTRACKED));
        for value in order.iter().flat_map(|&block| function.phis(block).chain(function.body(block))) {
            let opcode = function.opcode(value);
            let depends =
                || is_followed(opcode) && function.operands(value).any(|operand| indices[operand] != UNTRACKED);
            if function.ty(value).is_int() && has_range(function, value) && (opcode == Opcode::Phi || depends()) {
                indices[value] = tracked.len() as u32;
                tracked.push(Tracked {
                    value,
                    range: Region::empty(function.ty(value).bits()),
                    growth: 0,
                    changed: 0,
                    computed: 0,
                });
            }
        }
        Self {
            function,
            tracked,
            indices,
            is_reached: IdVec::filled(function.block_count(), false),
            is_header,
            clock: 1,
        }
    }

    fn range(&self, value: Value) -> Region {
        let tracked = self.tracked.get(self.indices[value] as usize);
        tracked.map_or_else(|| ranges::at_a_glance(self.function, value), |tracked| tracked.range)
    }

    /// Says whether anything changed that an earlier block has seen.
    fn sweep(&mut self, order: &[Block]) -> bool {
        let (function, before, mut next) = (self.function, self.clock, 0);
        for &block in order {
            if !self.is_reached[block]
                && (block == Block::ENTRY || function.predecessors(block).iter().any(|&edge| self.is_taken(edge)))
            {
                (self.is_reached[block], self.clock) = (true, self.clock + 1);
            }
            while self.tracked.get(next).is_some_and(|own| function.block_of(own.value) == block) {
                if self.is_reached[block] {
                    self.update(next);
                }
                next += 1;
            }
        }
        self.clock != before
    }

    fn is_taken(&self, edge: Predecessor) -> bool {
        let (function, end) = (self.function, self.function.terminator(edge.block));
        self.is_reached[edge.block]
            && match function.opcode(end) {
                Opcode::Branch => self.range(function.operand(end, 0)).contains((edge.index == 0).into()),
                Opcode::Switch => self.range(function.operand(end, 0)).only().is_none_or(|number| {
                    crate::fold::taken_successor(function, end, number) == Some(edge.index as usize)
                }),
                _ => true,
            }
    }

    fn update(&mut self, index: usize) {
        let (function, Tracked { value, range: old, growth, computed, .. }) = (self.function, &self.tracked[index]);
        let (value, old) = (*value, *old);
        let is_newer = |operand: Value| {
            self.tracked.get(self.indices[operand] as usize).is_some_and(|own| own.changed > *computed)
        };
        let is_phi = function.opcode(value) == Opcode::Phi;
        if old == Region::all(old.width()) || !(is_phi || *computed == 0 || function.operands(value).any(is_newer)) {
            return;
        }
        let new = match is_phi {
            true => self.merge(value, *growth),
            false => ranges::of_value(function, value, |operand| self.range(operand)),
        };
        let (grown, tracked) = (old.hull(new), &mut self.tracked[index]);
        tracked.computed = self.clock;
        if grown.count() != old.count() {
            self.clock += 1;
            let range =
                if grown.count() == Region::all(old.width()).count() { Region::all(old.width()) } else { grown };
            let growth = tracked.growth + u8::from(self.is_header[function.block_of(value)]);
            (tracked.range, tracked.growth, tracked.changed) = (range, growth, self.clock);
        }
    }

    fn merge(&self, phi: Value, growth: u8) -> Region {
        let (function, width) = (self.function, self.function.ty(phi).bits());
        let along = |(operand, &edge): (Value, &Predecessor)| {
            let (end, mut range) = (function.terminator(edge.block), self.range(operand));
            if growth >= MAX_GROWTH
                && matches!(function.opcode(operand), Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Shl)
            {
                range = Region::all(width);
            }
            let tested = (function.opcode(end) == Opcode::Branch)
                .then(|| under_condition(function, operand, function.operand(end, 0), edge.index == 0));
            tested.flatten().map_or(range, |allowed| range.narrowed(allowed))
        };
        let taken = function
            .operands(phi)
            .zip(function.predecessors(function.block_of(phi)))
            .filter(|&(_, &edge)| self.is_taken(edge));
        let merged = taken.map(along).fold(Region::empty(width), Region::hull);
        let is_settled = self.range(phi).hull(merged).count() == self.range(phi).count();
        if growth > MAX_GROWTH && !is_settled { Region::all(width) } else { merged }
    }
}
