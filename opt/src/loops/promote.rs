//! Keeps in a register what a loop stores to one address.
//!
//! ```text
//! loop: *p += a[i]   =>   sum = *p; loop: sum += a[i]; *p = sum
//! ```
//!
//! The accesses are led to a new slot, which `sroa` then dissolves. No store is added to a path that had none, unless
//! the memory is a slot that no other thread can see.

use hardie_ir::{
    AliasType, Align, Block, Builder, Dominators, Facts, Flags, Function, Loop, Loops, Node, Opcode, Predecessor, Type,
    Value,
};
use smallvec::SmallVec;

use super::hoist::preheader;
use crate::analysis::alias::{Aliases, Object, Place};
use crate::analysis::values::{goes_on, is_place_dereferenceable};
use crate::edit::is_movable;
use crate::unit::Unit;

/// The largest loop that is looked at, and how many of its addresses get registers.
const MAX_BLOCKS: usize = 48;
const MAX_ACCESSES: usize = 96;
const MAX_EXITS: usize = 8;
const MAX_PROMOTED: usize = 6;

struct Plan {
    preheader: Block,
    exits: SmallVec<[Predecessor; 2]>,
    /// A store comes first.
    accesses: SmallVec<[Value; 4]>,
    /// The slot that gets a store on a path that had none. There it may be dead, or hold another type.
    invented: Option<Value>,
}

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let Some((dominators, loops)) = super::find(function, unit) else { return false };
    let (mut aliases, mut plans, mut is_taken) = (None, Vec::new(), Vec::new());
    for of in loops.all().rev().filter(|&of| loops.blocks(of).len() <= MAX_BLOCKS) {
        let Some(candidate) = Candidate::new(function, unit, &dominators, &loops, of) else { continue };
        let aliases = aliases.get_or_insert_with(|| Aliases::new(function, unit)).in_loop(&loops, of);
        is_taken.resize(function.value_count(), false);
        let limit = plans.len() + MAX_PROMOTED;
        for &store in &candidate.stores {
            if plans.len() < limit
                && !is_taken[store.0 as usize]
                && let Some(plan) = candidate.plan(&aliases, store)
            {
                plan.accesses.iter().for_each(|access| is_taken[access.0 as usize] = true);
                plans.push(plan);
            }
        }
    }
    drop(aliases);
    plans.iter().for_each(|plan| apply(function, unit, plan));
    let mut immortal: Vec<Value> = plans.iter().filter_map(|plan| plan.invented).collect();
    if !immortal.is_empty() {
        immortal.sort_unstable();
        let markers = function.values_with([Opcode::LifetimeStart, Opcode::LifetimeEnd]);
        let markers: Vec<Value> =
            markers.filter(|&marker| immortal.binary_search(&function.operand(marker, 0)).is_ok()).collect();
        markers.into_iter().for_each(|marker| function.remove(marker));
    }
    !plans.is_empty()
}

struct Candidate<'a> {
    function: &'a Function,
    unit: &'a Unit<'a>,
    dominators: &'a Dominators,
    header: Block,
    preheader: Block,
    has_inner_cycle: bool,
    exits: SmallVec<[Predecessor; 2]>,
    /// All that touches memory, and the plain stores to invariant addresses.
    accesses: Vec<Value>,
    stores: SmallVec<[Value; 4]>,
}

impl<'a> Candidate<'a> {
    fn new(
        function: &'a Function,
        unit: &'a Unit,
        dominators: &'a Dominators,
        loops: &Loops,
        of: Loop,
    ) -> Option<Self> {
        let instructions = || loops.blocks(of).iter().flat_map(|&block| function.instructions(block));
        let is_invariant = |value| function.block_of(value).some().is_none_or(|home| !loops.contains(of, home));
        let is_promotable = |&store: &Value| {
            function.opcode(store) == Opcode::Store
                && function.stored(store).is_plain_access()
                && is_invariant(function.operand(store, 0))
                && function.ty(function.operand(store, 1)).bits().is_multiple_of(8)
                && !function.ty(function.operand(store, 1)).is_aggregate()
        };
        let stores: SmallVec<[Value; 4]> = instructions().filter(is_promotable).collect();
        stores.first()?;
        let touches_memory = |&value: &Value| function.opcode(value).may_read() || function.opcode(value).may_write();
        let accesses: Vec<Value> = instructions().filter(touches_memory).collect();
        let leaving = |&block: &Block| {
            let edges = function.successors(block).iter().zip(0..);
            edges
                .filter(|(edge, _)| !loops.contains(of, edge.block))
                .map(move |(_, index)| Predecessor { block, index })
        };
        let exits: SmallVec<[Predecessor; 2]> = loops.blocks(of).iter().flat_map(leaving).collect();
        let is_small = accesses.len() <= MAX_ACCESSES && (1..=MAX_EXITS).contains(&exits.len());
        let (header, preheader) = (loops.header(of), preheader(function, loops, of)?);
        let goes_back = |&block: &Block| {
            let is_inner = |to: Block| to != header && loops.contains(of, to);
            function
                .successors(block)
                .iter()
                .any(|edge| is_inner(edge.block) && dominators.position(edge.block) <= dominators.position(block))
        };
        (is_small && exits.iter().all(|&edge| is_movable(function, edge))).then_some(Self {
            function,
            unit,
            dominators,
            header,
            preheader,
            has_inner_cycle: loops.blocks(of).iter().any(goes_back),
            exits,
            accesses,
            stores,
        })
    }

    fn plan(&self, aliases: &Aliases, store: Value) -> Option<Plan> {
        let (function, unit) = (self.function, self.unit);
        let (mut place, ty) = (Place::of_access(function, unit, store), function.ty(function.operand(store, 1)));
        let is_own = |&access: &Value| {
            let opcode = function.opcode(access);
            matches!(opcode, Opcode::Load | Opcode::Store)
                && function.stored(access).is_plain_access()
                && function.ty(if opcode == Opcode::Load { access } else { function.operand(access, 1) }) == ty
                && place.distance_to(&Place::of_access(function, unit, access)) == Some(0)
        };
        let (mut accesses, others): (SmallVec<[Value; 4]>, SmallVec<[Value; 4]>) =
            self.accesses.iter().copied().partition(is_own);
        let is_store = |access: &&Value| function.opcode(**access) == Opcode::Store;
        let follows_store = |exit: &Predecessor| {
            accesses.iter().filter(is_store).any(|&own| self.dominators.dominates(function.block_of(own), exit.block))
        };
        let invents = !self.exits.iter().all(follows_store);
        if invents || shared_type(function, &accesses).is_none() {
            place = place.untyped();
        }
        let slot = match place.object {
            Object::Value(root) if function.opcode(root) == Opcode::Slot => Some(root),
            _ => None,
        };
        let is_readable = is_place_dereferenceable(function, unit, &place, function.stored(store).align());
        let is_hidden = slot.is_some() && is_readable && aliases.is_private(function, &place);
        let disturbs = |&other: &Value| {
            aliases.may_read(function, other, &place)
                || aliases.may_write(function, other, &place)
                || (!is_hidden && !goes_on(function, unit, other))
        };
        let may_load = is_readable
            || accesses.iter().all(|access| is_store(&access))
            || accesses.iter().any(|&access| self.is_sure(access));
        if !may_load || (invents && !is_hidden) || others.iter().any(disturbs) {
            return None;
        }
        let position = accesses.iter().position(|&access| access == store)?;
        accesses.swap(0, position);
        Some(Plan {
            preheader: self.preheader,
            exits: self.exits.clone(),
            accesses,
            invented: slot.filter(|_| invents),
        })
    }

    /// Whether `access` runs in the first iteration of a loop in which every call returns. An inner cycle may never end.
    fn is_sure(&self, access: Value) -> bool {
        let home = self.function.block_of(access);
        let mut latches = self.function.predecessors(self.header).iter().filter(|edge| edge.block != self.preheader);
        home == self.header
            || (!self.has_inner_cycle
                && latches.by_ref().chain(&self.exits).all(|edge| self.dominators.dominates(home, edge.block)))
    }
}

fn shared_type(function: &Function, accesses: &[Value]) -> Option<AliasType> {
    let first = function.facts(accesses[0]).alias_type;
    first.filter(|_| accesses.iter().all(|&access| function.facts(access).alias_type == first))
}

fn apply(function: &mut Function, unit: &Unit, plan: &Plan) {
    let store = plan.accesses[0];
    let (address, ty) = (function.operand(store, 0), function.ty(function.operand(store, 1)));
    let align = plan.accesses.iter().map(|&access| function.stored(access).align()).fold(Align::MAX, Align::min);
    let alias_type = shared_type(function, &plan.accesses).filter(|_| plan.invented.is_none());
    let greatest = plan.accesses.iter().map(|&access| function.stored(access).align()).fold(align, Align::max);
    let slot = function.add_slot(unit.module.context.store_size(ty), greatest);
    let copy = |function: &mut Function, block, from, to| {
        let mut builder = Builder::new(function, block);
        builder.location = builder.location(store);
        let value = builder.push(Node::load(from, align.into()).with_flags(Flags::empty()), ty);
        let written = builder.push(Node::store(to, value, align.into()), Type::VOID);
        builder.set_facts(if from == slot { written } else { value }, Facts { alias_type, range: None });
    };
    let is_read = plan.accesses.iter().any(|&access| function.opcode(access) == Opcode::Load);
    let place = Place::of_access(function, unit, store);
    if is_read || is_place_dereferenceable(function, unit, &place, align) {
        copy(function, plan.preheader, address, slot);
    }
    for exit in &plan.exits {
        let block = function.split_edge(exit.block, exit.index as usize);
        copy(function, block, slot, address);
    }
    for &access in &plan.accesses {
        if function.opcode(access) == Opcode::Store {
            function.hide_write(access);
        }
        function.set_operand(access, 0, slot);
        function.set_facts(access, Facts::default());
    }
}
