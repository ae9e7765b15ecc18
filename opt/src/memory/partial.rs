//! Removes a load whose value is known on every way to it, or on all ways but one, which then gets the load.
//!
//! ```text
//! loop: n = load p; ...; store p, m   =>   first = load p; loop: n = phi(first, m); ...; store p, m
//! ```
//!
//! The search goes backward, and translates the address through the phis that it passes. No path gets more loads.

use hardie_ir::{Block, Builder, Facts, Flags, Function, IdVec, Opcode, Type, Value};
use smallvec::SmallVec;

use crate::analysis::alias::{Aliases, Object, Place, is_write};
use crate::analysis::scopes::may_repeat;
use crate::analysis::values::{goes_on, is_place_dereferenceable};
use crate::edit::{is_movable, share_facts};
use crate::unit::Unit;

/// How many blocks and memory operations the search for one load may pass. It also bounds the recursion.
const MAX_STEPS: u32 = 48;
/// Outside loops a load is worth less.
const MAX_STEPS_ONCE: u32 = 16;
/// How many instructions of a block are looked at, and how many predecessors a block may have.
const MAX_LENGTH: usize = 128;
const MAX_PREDECESSORS: usize = 8;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    if !function.blocks().any(|block| function.predecessors(block).len() > 1) {
        return false;
    }
    let order = unit.reverse_postorder(function);
    let (census, repeats) = (Census::new(function, unit), may_repeat(function, &order));
    let mut positions = IdVec::filled(function.block_count(), 0);
    order.iter().zip(0..).for_each(|(&block, position)| positions[block] = position);
    let (aliases, ty) = (Aliases::new(function, unit), Type::VOID);
    let mut search = Search { unit, aliases, positions, ty, steps: 0, tops: Vec::new() };
    let mut changed = false;
    for block in order.into_iter().skip(1) {
        for index in 0..function.stored_body(block).len().min(MAX_LENGTH) {
            let load = function.stored_body(block)[index];
            if function.opcode(load) == Opcode::Load && function.stored(load).is_plain_access() {
                let place = Place::of_access(function, unit, load);
                search.steps = if repeats[block] { MAX_STEPS } else { MAX_STEPS_ONCE };
                changed |= census.may_repeat(function, &place) && search.replace(function, load, index, place);
            }
        }
    }
    if function.block_count() != repeats.len() {
        unit.tree = None;
    }
    changed
}

/// Roughly how often each place is accessed.
struct Census(Vec<u8>);

impl Census {
    fn new(function: &Function, unit: &Unit) -> Self {
        let mut census = Self(vec![0; function.value_count().next_power_of_two()]);
        for access in function.values_with([Opcode::Load, Opcode::Store]) {
            let index = census.index(&Place::of_access(function, unit, access));
            census.0[index] = census.0[index].saturating_add(1);
        }
        census
    }

    fn index(&self, place: &Place) -> usize {
        let (Object::Global(hardie_ir::Global(id)) | Object::Value(Value(id))) = place.object;
        let key = u64::from(id) << 20 ^ place.constant_offset().unwrap_or(-1) as u64;
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize & (self.0.len() - 1)
    }

    fn may_repeat(&self, function: &Function, place: &Place) -> bool {
        self.0[self.index(place)] > 1
            || matches!(place.object, Object::Value(root) if function.opcode(root) == Opcode::Phi)
    }
}

/// What a backward scan of a block finds first.
enum Found {
    Access(Value),
    Change,
    Nothing,
}

/// A block whose top the search has reached.
struct Top {
    block: Block,
    place: Place,
    phi: Value,
    /// The way in that got a new load. A scan might not recognize its address.
    added: Option<(usize, Value)>,
}

struct Search<'a> {
    unit: &'a Unit<'a>,
    aliases: Aliases<'a>,
    positions: IdVec<Block, u32>,
    ty: Type,
    steps: u32,
    tops: Vec<Top>,
}

impl Search<'_> {
    fn replace(&mut self, function: &mut Function, load: Value, index: usize, place: Place) -> bool {
        self.ty = function.ty(load);
        let Some((join, is_sure)) = self.climb(function, load, index, &place) else { return false };
        self.tops.clear();
        self.tops.push(Top { block: join, place, phi: Value::NONE, added: None });
        let mut missing = None;
        for position in 0..function.predecessors(join).len() {
            let mark = self.tops.len();
            if !self.is_known_along(function, join, position, &place) {
                self.tops.truncate(mark);
                if missing.replace(position).is_some() {
                    return false;
                }
            }
        }
        if let Some(position) = missing {
            let Some(copy) = self.add_load(function, load, join, position, is_sure) else { return false };
            self.tops[0].added = Some((position, copy));
        }
        self.steps = u32::MAX;
        let value = self.value_at_top(function, load, join);
        function.replace(load, value);
        true
    }

    /// The nearest block above `load` where ways join, and whether the load surely follows its top.
    fn climb(&mut self, function: &Function, load: Value, index: usize, place: &Place) -> Option<(Block, bool)> {
        let (mut block, mut is_sure) = (function.block_of(load), true);
        let mut earlier = &function.stored_body(block)[..index];
        loop {
            let Found::Nothing = self.scan(function, earlier, place) else { return None };
            is_sure &= earlier.iter().all(|&instruction| goes_on(function, self.unit, instruction));
            match function.predecessors(block) {
                &[edge] if !place.depends_on(function, block) => {
                    let Found::Nothing = self.scan(function, &[function.terminator(edge.block)], place) else {
                        return None;
                    };
                    is_sure &= function.successors(edge.block).len() == 1;
                    (block, earlier) = (edge.block, function.stored_body(edge.block));
                }
                edges => return (2..=MAX_PREDECESSORS).contains(&edges.len()).then_some((block, is_sure)),
            }
        }
    }

    fn scan(&mut self, function: &Function, instructions: &[Value], place: &Place) -> Found {
        self.steps = self.steps.saturating_sub(1);
        for &instruction in instructions.iter().rev().take(MAX_LENGTH) {
            let (opcode, writes) = (function.opcode(instruction), is_write(function, instruction));
            if matches!(opcode, Opcode::Load | Opcode::Store)
                && function.stored(instruction).is_plain_access()
                && function.ty(held(function, instruction)) == self.ty
                && Place::of_access(function, self.unit, instruction).distance_to(place) == Some(0)
            {
                return Found::Access(instruction);
            }
            self.steps = self.steps.saturating_sub(writes.into());
            if writes && (self.steps == 0 || self.aliases.may_write(function, instruction, place)) {
                return Found::Change;
            }
        }
        if self.steps == 0 || instructions.len() > MAX_LENGTH { Found::Change } else { Found::Nothing }
    }

    fn scan_block(&mut self, function: &Function, block: Block, place: &Place) -> Found {
        match self.scan(function, &[function.terminator(block)], place) {
            Found::Nothing => self.scan(function, function.stored_body(block), place),
            found => found,
        }
    }

    fn goes_back(&self, from: Block, to: Block) -> bool {
        self.positions[from] >= self.positions[to]
    }

    fn is_known_along(&mut self, function: &Function, block: Block, position: usize, place: &Place) -> bool {
        let Some(before) = place.translated(function, block, position) else { return false };
        let source = function.predecessors(block)[position].block;
        match self.scan_block(function, source, &before) {
            // What an earlier iteration loaded is cheaper to load again than to carry, and vectorizes better.
            Found::Access(access) => {
                function.opcode(access) == Opcode::Store
                    || !self.goes_back(source, block)
                    || !place.depends_on(function, block)
            }
            Found::Change => false,
            Found::Nothing => match self.tops.iter().find(|top| top.block == source) {
                Some(top) => top.place.distance_to(&before) == Some(0),
                None => {
                    let count = function.predecessors(source).len();
                    self.tops.push(Top { block: source, place: before, phi: Value::NONE, added: None });
                    (1..=MAX_PREDECESSORS).contains(&count)
                        && (0..count).all(|position| self.is_known_along(function, source, position, &before))
                }
            },
        }
    }

    /// Copies `load` to the way into `join` at `position`.
    fn add_load(
        &mut self,
        function: &mut Function,
        load: Value,
        join: Block,
        position: usize,
        is_sure: bool,
    ) -> Option<Value> {
        let (edge, node) = (function.predecessors(join)[position], *function.stored(load));
        let place = self.tops[0].place.translated(function, join, position)?;
        let is_safe = is_sure || is_place_dereferenceable(function, self.unit, &place, node.align());
        let is_jump = function.opcode(function.terminator(edge.block)) == Opcode::Jump;
        let is_worthwhile = !self.goes_back(edge.block, join) && (is_jump || !self.unit.favors_size());
        if !is_safe || !is_worthwhile || !is_movable(function, edge) {
            return None;
        }
        let block = if is_jump { edge.block } else { function.split_edge(edge.block, edge.index as usize) };
        let rank = self.positions[edge.block];
        self.positions.resize(function.block_count(), rank);
        let mut builder = Builder::new(function, block);
        let address = place.address(&mut builder);
        let flags = if is_sure { node.flags } else { node.flags & Flags::BYTEWISE };
        let copy = builder.push(hardie_ir::Node::load(address, node.access()).with_flags(flags), self.ty);
        function.set_location(copy, function.location(load));
        function.set_facts(copy, if is_sure { function.facts(load) } else { Facts::default() });
        Some(copy)
    }

    fn value_at_top(&mut self, function: &mut Function, load: Value, block: Block) -> Value {
        let index = self.tops.iter().position(|top| top.block == block).expect("the search was here");
        let (place, count) = (self.tops[index].place, function.predecessors(block).len());
        if self.tops[index].phi != Value::NONE {
            return self.tops[index].phi;
        }
        if count > 1 {
            self.tops[index].phi = function.add_phi(block, self.ty);
        }
        let along = |position: usize| {
            if let Some((_, copy)) = self.tops[index].added.filter(|&(at, _)| at == position) {
                return copy;
            }
            let source = function.predecessors(block)[position].block;
            let before = place.translated(function, block, position).expect("the search passed this edge");
            match self.scan_block(function, source, &before) {
                Found::Access(access) => {
                    let value = held(function, access);
                    share_facts(function, value, load);
                    value
                }
                _ => self.value_at_top(function, load, source),
            }
        };
        let values: SmallVec<[Value; 4]> = (0..count).map(along).collect();
        let Some(phi) = self.tops[index].phi.some() else { return values[0] };
        values.into_iter().enumerate().for_each(|(position, value)| function.set_operand(phi, position, value));
        phi
    }
}

/// What memory holds after a load or store.
fn held(function: &Function, access: Value) -> Value {
    if function.opcode(access) == Opcode::Load { access } else { function.operand(access, 1) }
}
