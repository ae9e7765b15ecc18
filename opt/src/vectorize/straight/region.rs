//! Vectorizes the seeds of one run of instructions that holds no call or other barrier.
//!
//! New instructions are built at the end of the block, where they can be priced and dropped again. Those that stay are
//! moved to their places once the block is done.

use std::ops::Range;

use hardie_ir::{Block, Builder, Function, IdVec, Opcode, Type, Value, VectorUnit};
use smallvec::SmallVec;

use super::seeds::{Field, Seed};
use super::tree::Tree;
use crate::analysis::alias::{Aliases, Place};
use crate::unit::Unit;
use crate::vectorize::reduce::{Operation, Part};
use crate::vectorize::widen::discard;

/// The least cost that a change must save.
const MIN_GAIN: u32 = 2;
/// How many accesses a load or store may move past.
const MAX_PASSED: usize = 96;

/// The new values with these numbers go before the old instruction.
pub type Placement = (Value, Range<u32>);

pub struct Region<'a> {
    pub function: &'a mut Function,
    pub vectors: VectorUnit,
    pub unit: &'a Unit<'a>,
    aliases: &'a Aliases<'a>,
    pub block: Block,
    run: &'a [Value],
    /// Holds the position of each value of the run, and anything for the others.
    positions: &'a IdVec<Value, u32>,
    /// The loads and stores, by position. New ones have that of the instruction that they go before.
    accesses: Vec<(usize, Value, Place)>,
    placed: Vec<Placement>,
}

impl<'a> Region<'a> {
    pub fn new(
        function: &'a mut Function,
        unit: &'a Unit,
        aliases: &'a Aliases,
        run: &'a [Value],
        positions: &'a mut IdVec<Value, u32>,
    ) -> Self {
        positions.resize(function.value_count(), 0);
        run.iter().zip(0..).for_each(|(&value, position)| positions[value] = position);
        let (vectors, block) = (crate::vectorize::vector_unit(unit), function.block_of(run[0]));
        let mut region =
            Self { function, vectors, unit, aliases, block, run, positions, accesses: Vec::new(), placed: Vec::new() };
        run.iter().enumerate().for_each(|(position, &value)| region.note(position, value));
        region
    }

    fn note(&mut self, position: usize, value: Value) {
        if matches!(self.function.opcode(value), Opcode::Load | Opcode::Store) {
            let index = self.accesses.partition_point(|access| access.0 <= position);
            self.accesses.insert(index, (position, value, Place::of_access(self.function, self.unit, value)));
        }
    }

    pub fn position(&self, value: Value) -> Option<usize> {
        let position = *self.positions.get(value.0 as usize)? as usize;
        (self.run.get(position) == Some(&value)).then_some(position)
    }

    /// Whether a load or store can be done at position `end` instead. The stores of `moving` go there too, after the loads.
    pub fn can_sink(&self, access: Value, end: usize, moving: &[Field]) -> bool {
        let (function, Some(start)) = (&*self.function, self.position(access)) else { return false };
        let from = self.accesses.partition_point(|own| own.0 <= start);
        let passed = &self.accesses[from..self.accesses.partition_point(|own| own.0 <= end).max(from)];
        let (place, is_store) =
            (Place::of_access(function, self.unit, access), function.opcode(access) == Opcode::Store);
        let blocks = |(_, other, there): &(usize, Value, Place)| {
            (function.opcode(*other) == Opcode::Store || (is_store && !function.is_gone(*other)))
                && self.aliases.may_overlap(function, &place, there)
                && !moving.iter().any(|field| field.store == *other)
        };
        passed.len() <= MAX_PASSED && !passed.iter().any(blocks)
    }

    pub fn vectorize(mut self, seeds: Vec<Seed>) -> Vec<Placement> {
        for seed in seeds {
            match seed {
                Seed::Stores(fields) => self.store_row(&fields),
                Seed::Reduction(root, operation, leaves) if !self.function.is_gone(root) => {
                    _ = self.reduce(root, operation, leaves)
                }
                Seed::Reduction(..) => {}
            }
        }
        self.placed
    }

    /// Covers a row from its start, with the longest vectors that pay.
    fn store_row(&mut self, mut fields: &[Field]) {
        let lane = self.function.ty(fields[0].value);
        let most = (self.vectors.register_bits(lane) / lane.bits()).max(if lane.is_float() { 2 } else { 4 }) as usize;
        while fields.len() >= 2 {
            let mut lengths = (1..=fields.len().min(most).ilog2()).rev().map(|power| 1 << power);
            let is_whole = |length: usize| fields[0].lane == 0 && fields.get(length).is_none_or(|next| next.lane == 0);
            let done = lengths.find(|&length| is_whole(length) && self.store(&fields[..length]).is_some());
            fields = &fields[done.unwrap_or(1)..];
        }
    }

    /// Whether a vector of `values` can be better than they are, by a look at them alone.
    fn are_promising(&self, values: &[Value]) -> bool {
        let (function, ty) = (&*self.function, self.function.ty(values[0]));
        let bits = ty.bits() * values.len() as u32;
        if values.iter().all(|&value| function.as_bits(value).is_some()) {
            return bits >= 128 && values.len() >= 4;
        }
        let like =
            |model: Value| values.iter().filter(|&&value| function.opcode(value) == function.opcode(model)).count();
        let is_computed = |&value: &Value| self.position(value).is_some() && 2 * like(value) >= values.len();
        let is_repeated = values.len() >= 4 && values.iter().all(|&value| value == values[0]);
        (ty.is_float() || values.len() >= 4) && bits >= 32 && (is_repeated || values[..2].iter().any(is_computed))
    }

    fn store(&mut self, fields: &[Field]) -> Option<()> {
        let values: SmallVec<[Value; 8]> = fields.iter().map(|field| self.function.resolve(field.value)).collect();
        let mut stores: SmallVec<[Value; 8]> = fields.iter().map(|field| field.store).collect();
        stores.dedup();
        // Each store goes, so the row must hold all its lanes.
        let lanes: u32 = stores.iter().map(|&store| self.function.ty(self.function.operand(store, 1)).lanes()).sum();
        (lanes as usize == fields.len()).then_some(())?;
        (stores.len() > 1 && self.are_promising(&values)).then_some(())?;
        let end = stores.iter().filter_map(|&store| self.position(store)).max()?;
        stores.iter().all(|&store| self.can_sink(store, end, fields)).then_some(())?;
        let tree = Tree::grow(self, &values, end, fields)?;
        let (first, node) = (self.function.value_count(), self.function.node(stores[0]));
        let mut widener = tree.widener(self.function, self.block);
        let vector = widener.vector(tree.roots[0]);
        widener.code.location = widener.code.location(self.run[end]);
        widener.code.store(node.operands()[0], vector, node.align());
        let dead = self.dying(end, &stores);
        self.settle(first, end, &dead)?;
        self.unit.remark(self.function, self.run[end], || format!("{} stores vectorized", stores.len()));
        dead.into_iter().for_each(|value| self.function.remove(value));
        Some(())
    }

    fn reduce(&mut self, root: Value, operation: Operation, mut leaves: Vec<Value>) -> Option<()> {
        let (ty, end) = (self.function.ty(root), self.position(root)?);
        leaves.iter_mut().for_each(|leaf| *leaf = self.function.resolve(*leaf));
        let kind = |leaf: Value| self.position(leaf).map(|_| self.function.opcode(leaf));
        let common = leaves
            .iter()
            .filter_map(|&leaf| kind(leaf))
            .max_by_key(|&own| leaves.iter().filter(|&&leaf| kind(leaf) == Some(own)).count());
        leaves.sort_by_key(|&leaf| (kind(leaf) != common, self.position(leaf)));
        let alike = leaves.iter().filter(|&&leaf| kind(leaf) == common).count();
        (common.is_some() && alike >= 4 && (self.vectors.has_lanes(ty) || ty == Type::I1)).then_some(())?;
        let (lanes, rest) = leaves.split_at(1 << alike.ilog2());
        let mut tree = Tree::grow(self, lanes, end, &[])?;
        let (part, first) = (Part::new(&mut tree.graph, operation, tree.roots[0], false), self.function.value_count());
        let mut widener = tree.widener(self.function, self.block);
        let partial = part.accumulate(&mut widener, |_, _| None);
        let code = &mut widener.code;
        code.location = code.location(root);
        let others = rest.iter().copied().reduce(|sum, leaf| operation.apply(code, sum, leaf));
        let total = part.finish.apply(code, partial, operation, others, ty);
        let dead = self.dying(end, &[root]);
        self.settle(first, end, &dead)?;
        self.unit.remark(self.function, root, || format!("a reduction of {} values vectorized", lanes.len()));
        self.function.replace(root, total);
        dead[1..].iter().for_each(|&value| self.function.remove(value));
        Some(())
    }

    /// The cost of the values from number `first` on. In a loop of one block, what `hoist` will take out of it is free.
    fn running_cost(&self, first: usize) -> u32 {
        let (function, mut stays, mut cost) = (&*self.function, Vec::<bool>::new(), 0);
        let is_loop = function.successors(self.block).iter().any(|edge| edge.block == self.block);
        for value in (first as u32..function.value_count() as u32).map(Value) {
            let is_inside = |operand: Value| match (operand.0 as usize).checked_sub(first) {
                Some(new) => stays[new],
                None => function.block_of(operand) == self.block,
            };
            let opcode = function.opcode(value);
            let own =
                opcode.is_instruction() && (!is_loop || !opcode.is_pure() || function.operands(value).any(is_inside));
            cost += if own { self.vectors.cost(function, value) } else { 0 };
            stays.push(own);
        }
        cost
    }

    /// `replaced`, which lie up to position `end`, and then what only they need.
    pub fn dying(&self, end: usize, replaced: &[Value]) -> Vec<Value> {
        let (function, mut dead, mut next) = (&*self.function, replaced.to_vec(), 0);
        let mut lost = vec![0; end];
        while let Some(&value) = dead.get(next) {
            next += 1;
            for (operand, position) in
                function.operands(value).filter_map(|operand| Some((operand, self.position(operand)?)))
            {
                lost[position] += 1;
                let dies = lost[position] == function.use_count(operand) && !replaced.contains(&operand);
                dead.extend(dies.then_some(operand));
            }
        }
        dead
    }

    /// Keeps the values from number `first` on if they cost less than the `dead` ones.
    pub fn settle(&mut self, first: usize, end: usize, dead: &[Value]) -> Option<()> {
        let saved: u32 = dead.iter().map(|&value| self.vectors.cost(self.function, value)).sum();
        let cost = self.running_cost(first);
        if saved < cost + MIN_GAIN.max(cost / 8) {
            discard(self.function, first);
            return None;
        }
        let made = first as u32..self.function.value_count() as u32;
        made.clone().for_each(|value| self.note(end, Value(value)));
        self.placed.push((self.run[end], made));
        Some(())
    }
}

/// Rebuilds `block`, which held `body` before anything was added.
pub fn place(function: &mut Function, block: Block, body: &[Value], mut placed: Vec<Placement>) {
    if placed.is_empty() {
        return;
    }
    placed.sort_by_key(|own| own.0);
    function.retain_body(block, |_, _| false);
    let code = &mut Builder::new(function, block);
    for &old in body {
        let own = placed[placed.partition_point(|own| own.0 < old)..].iter().take_while(|own| own.0 == old);
        for value in own.flat_map(|own| own.1.clone()).map(Value).chain([old]) {
            if code.opcode(value).is_instruction() {
                code.append(block, value);
            }
        }
    }
}
