//! The vector loops of a plan: how wide they are, and how they are joined to the loop.
//!
//! ```text
//! enough iterations, and no overlap? -- no ------------------------------+
//!     | yes                                                              v
//! wide loop --> narrow loop --> all done? -- no --> the loop itself, from where they stopped
//!                                   | yes                                |
//!                                   +----------------> exit <------------+
//! ```

use hardie_ir::{Block, Builder, Function, IntPredicate, Location, Node, Opcode, Type, Value};
use smallvec::smallvec;

use super::body::{Bases, Stage, advanced};
use super::plan::{CarryKind, Origin, Plan};
use super::{Verdict, require};
use crate::analysis::evolution::{Affine, Evolution, Expander, Expr};
use crate::analysis::nest::target;
use crate::edit::{add_edge_with, set_incoming};
use crate::vectorize::widen::price;

/// No term fills more registers than this, unless it has many fields.
const MAX_REGISTERS: u32 = 4;
/// The body is copied while a round costs no more than this.
const ROUND_BUDGET: u32 = 32;
const MAX_COPIES: u32 = 4;
const MAX_STEP: u32 = 64;
/// The cost of counting and branching in each round, of one test before the loop, and of the rest of the way in and out.
const ROUND_COST: u32 = 3;
const TEST_COST: u32 = 4;
const ENTRY_COST: u32 = 6;
/// How much more often the tests pass than they fail.
const TEST_ODDS: u32 = 16;
/// The same for having enough iterations, and for the wide loop's going round. Registers go to what seems hot.
const LENGTH_ODDS: u32 = 4;
const WIDE_ROUNDS: u32 = 32;

/// The scalars that are computed before the vector loops.
pub struct Entry {
    whole: Value,
    total: Option<Value>,
    /// An open block that nothing leads to yet, with the bases and the result of the tests.
    block: Block,
    passes: Value,
    bases: Bases,
    location: Location,
}

impl Plan {
    /// The cost of one copy of the body, and of what comes before and after the loop.
    fn estimate(&self, function: &mut Function, lanes: u32) -> [u32; 2] {
        let (first, before) = (function.value_count(), function.add_block());
        let mut stand_in = |expr: Expr| match expr.as_bits() {
            Some(bits) => function.constant(expr.ty(), bits),
            None => function.undef(expr.ty()),
        };
        let mut pair = |affine: Affine| [stand_in(affine.start), stand_in(affine.step)];
        let groups = self.groups.iter().map(|group| pair(group.address)).collect();
        let bases = Bases { groups, counters: self.counters.iter().map(|&counter| pair(counter)).collect() };
        let mut carried: Vec<Value> = self.carries.iter().map(|carry| function.undef(carry.ty)).collect();
        let range = [function.zero(Type::I64), function.undef(Type::I64)];
        let blocks = self.build_stage(
            &mut Builder::new(function, before),
            &bases,
            Stage { lanes, copies: 1 },
            range,
            &mut carried,
        );
        let [body, rest] = price(function, self.graph.unit, first, blocks.body);
        [blocks.before, blocks.body, blocks.after].into_iter().for_each(|block| function.remove_block(block));
        [body - ROUND_COST, rest]
    }

    /// So many lanes fill whole registers with every term, unless the widest would then take too many.
    fn natural_lanes(&self) -> u32 {
        let (graph, mut least, mut most) = (&self.graph, 2, u32::MAX);
        for term in self.live().into_iter().filter(|&term| graph[term].varies && graph.bits(term) > 1) {
            let (ty, register) = (graph[term].ty, graph.unit.register_bits(graph[term].ty.element()));
            let filling = register >> ty.bits().trailing_zeros();
            (least, most) = (least.max(filling), most.min(MAX_REGISTERS * filling.max(1)));
        }
        least.min(most)
    }

    /// Improves the terms in the style that costs least for each lane. Gives the number of lanes, and the estimate.
    fn choose_style(&mut self, function: &mut Function, most_lanes: u32) -> (u32, [u32; 2]) {
        let (original, mut trials) = ((self.stores.clone(), self.carries.clone()), Vec::new());
        for style in self.styles() {
            (self.stores, self.carries) = original.clone();
            self.improve(style);
            let widest = self.natural_lanes().min(most_lanes);
            for lanes in [widest, widest / 2].into_iter().filter(|&lanes| lanes >= 2) {
                trials.push((lanes, self.estimate(function, lanes), self.stores.clone(), self.carries.clone()));
            }
        }
        let best = trials.into_iter().min_by_key(|&(lanes, [cost, _], ..)| (cost + 1) * (most_lanes / lanes));
        let (lanes, costs, stores, carries) = best.expect("two lanes fit");
        (self.stores, self.carries) = (stores, carries);
        (lanes, costs)
    }

    /// `most_lanes` is what the dependences allow, and `most` bounds the number of iterations.
    pub fn choose_stages(
        &mut self,
        function: &mut Function,
        scalar_cost: u32,
        most_lanes: u32,
        most: u64,
        tests: usize,
    ) -> Verdict<()> {
        let most = most.saturating_sub(self.reads_ahead.into()).min(u32::MAX.into()) as u32;
        require(most >= 2, "it has too few iterations")?;
        // The scalar loop may be unrolled, and then counts and branches less often.
        let scalar_cost = scalar_cost.saturating_sub(ROUND_COST - 1);
        let (lanes, [cost, setup]) = self.choose_style(function, 1 << most_lanes.min(most).ilog2());
        let gain = |lanes: u32, cost: u32| {
            (lanes * scalar_cost).checked_sub(cost + 1).filter(|&gain| 6 * gain >= lanes * scalar_cost && gain > 0)
        };
        let saved = gain(lanes, cost).ok_or("vectors would not be faster")?;
        let is_slow =
            |carry: &super::plan::Carry| carry.ty.is_float() && matches!(carry.kind, CarryKind::Reduce { .. });
        let budget = if self.carries.iter().any(is_slow) { 2 * ROUND_BUDGET } else { ROUND_BUDGET };
        let copies = (budget / cost.max(1))
            .min(MAX_COPIES >> u32::from(self.is_incidental))
            .min(MAX_STEP.min(most) / lanes)
            .max(1);
        self.stages = smallvec![Stage { lanes, copies: 1 << copies.ilog2() }];
        let step = self.stages[0].step();
        let rest = self
            .counts
            .whole
            .as_bits()
            .map_or(step - 1, |count| (count.saturating_sub(self.reads_ahead.into()) % u64::from(step)) as u32);
        let narrow = lanes.min(if step > 32 || lanes > 8 { 8 } else { 4 });
        if narrow <= rest && 4 * narrow <= step && gain(narrow, self.estimate(function, narrow)[0]).is_some() {
            self.stages.push(Stage { lanes: narrow, copies: 1 });
        }
        let overhead = setup + TEST_COST * (tests + self.tests.len()) as u32;
        let overhead = overhead + if self.counts.whole.as_bits().is_some() { 0 } else { ENTRY_COST };
        self.least = (overhead * lanes).div_ceil(saved).max(self.stages[self.stages.len() - 1].step());
        require(self.least <= most, "it has too few iterations")
    }

    /// Computes what the vector loops need, and leaves the graph as it is.
    pub fn expand(&self, function: &mut Function, evolution: &mut Evolution, expander: &mut Expander) -> Entry {
        let location = function.location(function.terminator(self.outline.latch));
        expander.location = location;
        let whole = expander.expand(function, evolution, self.counts.whole, self.outline.preheader);
        let block = function.add_block();
        let passes = expander.test(function, evolution, &self.tests, block);
        let mut expand = |expr: Expr| expander.expand(function, evolution, expr, block);
        let groups = self
            .groups
            .iter()
            .map(|group| [group.address.start.without_offset(), group.address.step].map(&mut expand))
            .collect();
        let counters = self.counters.iter().map(|counter| [counter.start, counter.step].map(&mut expand)).collect();
        Entry {
            whole,
            total: self.counts.total.map(expand),
            block,
            passes,
            bases: Bases { groups, counters },
            location,
        }
    }

    pub fn build(&self, function: &mut Function, entry: Entry) {
        let (outline, scalar) = (&self.outline, function.add_block());
        let initial: Vec<Value> = function.phis(outline.header).map(|phi| outline.initial(function, phi)).collect();
        function.move_terminator(outline.preheader, scalar);
        let code = &mut Builder::new(function, outline.preheader);
        code.location = entry.location;
        let phi = |&value: &Value| {
            let ty = code.ty(value);
            code.add_phi(scalar, ty)
        };
        let resumed: Vec<Value> = initial.iter().map(phi).collect();
        let position = code.successors(scalar)[0].index as usize;
        set_incoming(code, outline.header, position, resumed);

        let whole = if code.opcode(entry.whole).is_constant() {
            entry.whole
        } else {
            code.apply(Opcode::Freeze, &[entry.whole])
        };
        let is_long = code.icmp_int(IntPredicate::Uge, whole, i64::from(self.least) + i64::from(self.reads_ahead));
        branch_or(code, is_long, entry.block, [LENGTH_ODDS, 1], scalar, &initial);
        let tested = code.add_block();
        branch_or(code, entry.passes, tested, [TEST_ODDS, 1], scalar, &initial);

        let mut carried: Vec<Value> = self.carries.iter().map(|carry| code.poison(carry.ty)).collect();
        for (origin, &value) in self.entering.iter().zip(&initial) {
            if let &Origin::Carry(index) = origin {
                carried[index] = value;
            }
        }
        let done = self.build_stages(code, &entry.bases, whole, &mut carried);
        self.leave(code, &entry, scalar, done, &carried);
    }

    /// Gives the number of iterations that they did.
    fn build_stages(&self, code: &mut Builder, bases: &Bases, whole: Value, carried: &mut Vec<Value>) -> Value {
        let fold = |code: &mut Builder, opcode: Opcode, value: Value, number: i64| match code.as_signed(value) {
            Some(known) => {
                code.int(Type::I64, if opcode == Opcode::Add { known.wrapping_add(number) } else { known & number })
            }
            None => code.apply_int(opcode, value, number),
        };
        let count = if self.reads_ahead { fold(code, Opcode::Add, whole, -1) } else { whole };
        let mut done = code.zero(Type::I64);
        for &stage in &self.stages {
            let end = fold(code, Opcode::And, count, -i64::from(stage.step()));
            let (has_rounds, before, after) =
                (code.icmp(IntPredicate::Ne, done, end), code.add_block(), code.add_block());
            let phis: Vec<Value> = self.carries.iter().map(|carry| code.add_phi(after, carry.ty)).collect();
            let is_sure = code.is_zero(done) && self.least >= stage.step();
            let has_rounds = if is_sure { code.constant(Type::I1, 1) } else { has_rounds };
            branch_or(code, has_rounds, before, [LENGTH_ODDS, 1], after, carried);
            let body = self.build_stage(code, bases, stage, [done, end], carried).body;
            if code.is_zero(done) {
                code.set_weight(body, 0, WIDE_ROUNDS);
                code.set_weight(body, 1, 1);
            }
            let last = code.block;
            code.terminate(Node::new(Opcode::Jump, &[]), Type::VOID, &[]);
            add_edge_with(code, last, after, 0, std::mem::replace(carried, phis));
            (code.block, done) = (after, end);
        }
        done
    }

    /// Goes on to the scalar loop, or past it if nothing is left.
    fn leave(&self, code: &mut Builder, entry: &Entry, scalar: Block, done: Value, carried: &[Value]) {
        let value = |code: &mut Builder, origin: Origin, iteration: Value| match origin {
            Origin::Carry(index) => Some(carried[index]),
            Origin::Counter(index) => Some(advanced(code, entry.bases.counters[index], iteration)),
            Origin::Unchanged => None,
        };
        let latch = self.outline.latch;
        if let (Some(total), Some(&exit)) = (entry.total, self.outline.exits.iter().find(|exit| exit.block == latch)) {
            let (block, last, rest) = (target(code, exit), code.apply_int(Opcode::Add, done, -1), code.add_block());
            let own: Vec<Value> = code.phis(block).map(|phi| code.operand(phi, 0)).collect();
            let results: Vec<Value> =
                self.leaving.iter().zip(own).map(|(&origin, own)| value(code, origin, last).unwrap_or(own)).collect();
            let has_rest = code.icmp(IntPredicate::Ne, done, total);
            branch_or(code, has_rest, rest, [0, 0], block, &results);
        }
        // What is left is short, and not worth unrolling.
        if let [first, _] = *code.successors(latch) {
            let back = usize::from(first.block != self.outline.header);
            (0..2).for_each(|index| code.set_weight(latch, index, if index == back { 3 } else { 1 }));
        }
        let resumed: Vec<Value> = self.entering.iter().filter_map(|&origin| value(code, origin, done)).collect();
        let last = code.block;
        code.terminate(Node::new(Opcode::Jump, &[]), Type::VOID, &[]);
        add_edge_with(code, last, scalar, 0, resumed);
    }
}

/// Goes on building in `next` if `condition` holds, and else leads to `other`, whose phis get `operands`.
fn branch_or(code: &mut Builder, condition: Value, next: Block, weights: [u32; 2], other: Block, operands: &[Value]) {
    let block = code.block;
    code.terminate(Node::new(Opcode::Branch, &[condition]), Type::VOID, &[]);
    code.add_edge(block, next, weights[0]);
    add_edge_with(code, block, other, weights[1], operands.iter().copied());
    code.block = next;
}
