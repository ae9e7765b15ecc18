//! Removes a copy into or out of a temporary, by letting the temporary be the memory at the other end.
//!
//! ```text
//! f(&t); memcpy(p, t)   =>   f(p)              memcpy(t, p); g(&t)   =>   g(p)
//! ```
//!
//! Rust moves every large value in this way. The copy must cover the whole temporary, and the two must never hold
//! different contents that are both needed. Each test walks the graph from the copy, within a budget for the function.

use hardie_ir::{Align, Block, Dominators, Flags, Function, IdVec, Node, Opcode, ParamFlags, Type, Value};
use smallvec::SmallVec;

use crate::analysis::alias::{Aliases, Object, Place};
use crate::analysis::touches::{Touch, is_derivation, root_of};
use crate::analysis::values::{goes_on, parameter};
use crate::edit::forget_types;
use crate::unit::Unit;

/// How many instructions one walk may pass, and all walks for each value of the function.
const MAX_STEPS: usize = 2000;
const STEPS_PER_VALUE: usize = 40;
/// The most instructions that may name a temporary.
const MAX_USERS: usize = 64;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let is_candidate = |&copy: &Value| (0..2).any(|end| temporary(function, copy, end).is_some());
    let copies: Vec<Value> = function.values_with([Opcode::Memcpy]).filter(is_candidate).collect();
    if copies.is_empty() {
        return false;
    }
    let dominators = unit.dominators(function);
    let mut merger = Merger::new(function, unit, &dominators);
    let mut changed = false;
    for copy in copies {
        changed |= (0..2).any(|end| merger.try_merge(function, copy, end));
    }
    crate::edit::prepend(function, Block::ENTRY, merger.addresses.into_iter().rev());
    changed
}

/// The slot that operand `end` of `copy` is, if all of it is copied.
fn temporary(function: &Function, copy: Value, end: usize) -> Option<Value> {
    let slot = (function.opcode(copy) == Opcode::Memcpy).then(|| function.operand(copy, end))?;
    let is_whole = || function.as_bits(function.operand(copy, 2)) == Some(function.stored(slot).bits());
    (function.opcode(slot) == Opcode::Slot && is_whole() && !function.flags(copy).contains(Flags::VOLATILE))
        .then_some(slot)
}

fn is_marker(function: &Function, instruction: Value) -> bool {
    matches!(function.opcode(instruction), Opcode::LifetimeStart | Opcode::LifetimeEnd)
}

#[derive(Default)]
struct SlotUse {
    users: Vec<Value>,
    markers: Vec<Value>,
    is_observed: bool,
}

enum Verdict {
    Onward,
    /// This path needs no further look.
    Settled,
    Failed,
}

struct Walker<'a> {
    dominators: &'a Dominators,
    positions: IdVec<Value, u32>,
    /// The last walk that entered each block.
    seen: IdVec<Block, u32>,
    walk: u32,
    budget: usize,
    /// Whether the last walk forwards may have gone round a cycle.
    went_back: bool,
}

impl Walker<'_> {
    /// Whether `judge` fails none of the memory operations and exits that follow `starts`, or with `backward` that
    /// precede them. To get back to the entry is to fail.
    fn all(
        &mut self,
        function: &Function,
        starts: &[Value],
        backward: bool,
        mut judge: impl FnMut(Value) -> Verdict,
    ) -> bool {
        (self.walk, self.went_back) = (self.walk + 1, false);
        let floor = self.budget.saturating_sub(MAX_STEPS);
        let mut pending: SmallVec<[(Block, Option<usize>); 8]> =
            starts.iter().map(|&start| (function.block_of(start), Some(self.positions[start] as usize))).collect();
        'paths: while let Some((block, start)) = pending.pop() {
            let body = function.stored_body(block);
            let mut range = start.map_or(0..body.len() + 1, |at| if backward { 0..at } else { at + 1..body.len() + 1 });
            while let Some(index) = if backward { range.next_back() } else { range.next() } {
                let instruction = body.get(index).copied().unwrap_or(function.terminator(block));
                let opcode = function.opcode(instruction);
                let matters = opcode.may_read()
                    || opcode.may_write()
                    || (index == body.len() && function.successors(block).is_empty());
                match if matters { judge(instruction) } else { Verdict::Onward } {
                    Verdict::Onward if self.budget > floor => self.budget -= 1,
                    Verdict::Settled => continue 'paths,
                    _ => return false,
                }
            }
            let mut enter = |next: Block| {
                if std::mem::replace(&mut self.seen[next], self.walk) != self.walk {
                    pending.push((next, None));
                }
            };
            match backward {
                true if block == Block::ENTRY => return false,
                true => function.predecessors(block).iter().for_each(|edge| enter(edge.block)),
                false => {
                    for edge in function.successors(block) {
                        self.went_back |= self.dominators.position(edge.block) <= self.dominators.position(block);
                        enter(edge.block);
                    }
                }
            }
        }
        true
    }
}

/// A copy, the temporary at one end, and the place at the other.
struct Pair {
    copy: Value,
    slot: Value,
    own: Place,
    other: Place,
    /// The root of the other end, if that is a slot.
    other_slot: Option<Value>,
    /// What touches the temporary, apart from the copy and its markers; and which of these write it.
    accesses: SmallVec<[Value; 8]>,
    writes: SmallVec<[Value; 8]>,
}

struct Merger<'a> {
    unit: &'a Unit<'a>,
    dominators: &'a Dominators,
    aliases: Aliases<'a>,
    /// Sorted.
    slots: Vec<(Value, SlotUse)>,
    walker: Walker<'a>,
    /// New addresses, which go first in the entry block. An earlier one may come to use a later one.
    addresses: Vec<Value>,
    /// Whether the walks for the pair at hand passed a marker of the other slot, which must then live longer.
    outlives: bool,
}

impl<'a> Merger<'a> {
    fn new(function: &Function, unit: &'a Unit, dominators: &'a Dominators) -> Self {
        let aliases = Aliases::new(function, unit);
        let describe = |slot| {
            (
                slot,
                SlotUse { is_observed: aliases.touches(function, slot).contains(Touch::OBSERVE), ..SlotUse::default() },
            )
        };
        let mut slots: Vec<_> = function.slots().map(describe).collect();
        slots.sort_unstable_by_key(|&(slot, _)| slot);
        let mut positions = IdVec::filled(function.value_count(), 0);
        for block in function.blocks() {
            let ordered = function.stored_body(block).iter().copied().chain([function.terminator(block)]);
            ordered.zip(0..).for_each(|(instruction, position)| positions[instruction] = position);
            for user in function.instructions(block) {
                for operand in function.operands(user).filter(|&operand| function.ty(operand) == Type::PTR) {
                    if let Ok(index) = slots.binary_search_by_key(&root_of(function, operand), |&(slot, _)| slot) {
                        let SlotUse { users, markers, .. } = &mut slots[index].1;
                        (if is_marker(function, user) { markers } else { users }).push(user);
                    }
                }
            }
        }
        let (seen, budget) =
            (IdVec::filled(function.block_count(), 0), MAX_STEPS + STEPS_PER_VALUE * function.value_count());
        let walker = Walker { dominators, positions, seen, walk: 0, budget, went_back: false };
        Self { unit, dominators, aliases, slots, walker, addresses: Vec::new(), outlives: false }
    }

    fn use_of(&mut self, slot: Value) -> &mut SlotUse {
        let index = self.slots.binary_search_by_key(&slot, |&(own, _)| own).expect("every slot is listed");
        &mut self.slots[index].1
    }

    fn try_merge(&mut self, function: &mut Function, copy: Value, end: usize) -> bool {
        let Some(pair) = self.pair(function, copy, end) else { return false };
        if end == 1 && pair.writes.is_empty() {
            function.remove(copy);
            return true;
        }
        self.outlives = false;
        let is_safe = self.can_share(function, &pair, end)
            && if end == 0 {
                self.can_read_in_place(function, &pair)
            } else {
                self.can_build_in_place(function, &pair)
            };
        if is_safe {
            if end == 0 && !pair.writes.is_empty() {
                function.hide_bytes(function.operand(copy, 1), 0..pair.other.size);
            }
            self.merge(function, &pair, function.operand(copy, 1 - end));
        }
        is_safe
    }

    fn pair(&mut self, function: &Function, copy: Value, end: usize) -> Option<Pair> {
        let slot = temporary(function, copy, end)?;
        let (own, other) = (Place::of_bulk(function, copy, end), Place::of_bulk(function, copy, 1 - end));
        if !self.aliases.is_private(function, &own) || self.aliases.may_overlap(function, &own, &other) {
            return None;
        }
        let users = &self.use_of(slot).users;
        let is_access =
            |&user: &Value| user != copy && !function.is_gone(user) && !is_derivation(function.opcode(user));
        let accesses: SmallVec<[Value; 8]> =
            (users.len() <= MAX_USERS).then(|| users.iter().copied().filter(is_access).collect())?;
        if accesses.iter().any(|&user| !function.opcode(user).may_read() && !function.opcode(user).may_write()) {
            return None;
        }
        let writes = accesses.iter().copied().filter(|&user| self.aliases.may_write(function, user, &own)).collect();
        let root = root_of(function, function.operand(copy, 1 - end));
        let other_slot = (function.opcode(root) == Opcode::Slot).then_some(root);
        Some(Pair { copy, slot, own, other, other_slot, accesses, writes })
    }

    /// Whether the other end is aligned enough and at hand for every user, and nobody can tell the addresses apart.
    fn can_share(&mut self, function: &Function, pair: &Pair, end: usize) -> bool {
        let (node, address) = (function.stored(pair.copy), function.operand(pair.copy, 1 - end));
        let offset = pair.other.constant_offset();
        let by_slot =
            pair.other_slot.zip(offset).map(|(slot, offset)| function.stored(slot).align().at_offset(offset as u64));
        let align = by_slot.unwrap_or(Align::ONE).max(if end == 0 { node.source_align() } else { node.align() });
        let is_other_observed = match (pair.other_slot, pair.other.object) {
            (Some(slot), _) => self.use_of(slot).is_observed,
            _ => true,
        };
        let (dominators, home) = (self.dominators, function.block_of(address));
        let is_at_hand = fixed_base(function, &pair.other).is_some()
            || home == Block::NONE
            || (end == 0 && function.opcode(address) != Opcode::Invoke && {
                let is_below = |&user: &Value| match function.block_of(user) {
                    _ if function.is_gone(user) || !is_derivation(function.opcode(user)) => true,
                    block if block == home => function.opcode(address) == Opcode::Phi || self.follows(user, address),
                    block => block != Block::NONE && dominators.dominates(home, block),
                };
                let index = self.slots.binary_search_by_key(&pair.slot, |&(own, _)| own).expect("it is listed");
                self.slots[index].1.users.iter().all(is_below)
            });
        align >= function.stored(pair.slot).align()
            && is_at_hand
            && !(is_other_observed && self.use_of(pair.slot).is_observed)
    }

    fn follows(&self, later: Value, earlier: Value) -> bool {
        self.walker.positions[later] > self.walker.positions[earlier]
    }

    /// The temporary is the destination. The source must stay as it is, and be dead if the temporary changes.
    fn can_read_in_place(&mut self, function: &Function, pair: &Pair) -> bool {
        let Self { aliases, walker, outlives, unit, .. } = self;
        let is_constant = aliases.is_immutable(function, &pair.other);
        let changes = |instruction| !is_constant && aliases.may_write(function, instruction, &pair.other);
        let judge = |instruction| match is_marker(function, instruction) {
            _ if instruction == pair.copy => Verdict::Settled,
            true if Some(function.operand(instruction, 0)) == pair.other_slot => {
                *outlives = true;
                Verdict::Onward
            }
            _ if changes(instruction) => Verdict::Failed,
            _ => Verdict::Onward,
        };
        let may_be_dead = pair.other_slot.is_some() && aliases.is_private(function, &pair.other);
        (pair.writes.is_empty() || may_be_dead)
            && !pair.accesses.iter().any(|&access| changes(access))
            && walker.all(function, &pair.accesses, true, judge)
            && (pair.writes.is_empty() || is_dead_after(function, unit, aliases, walker, pair.copy, &pair.other))
    }

    /// The temporary is the source. The destination must be dead from each write on, and the temporary after the copy.
    fn can_build_in_place(&mut self, function: &Function, pair: &Pair) -> bool {
        let Self { aliases, walker, outlives, unit, .. } = self;
        let Some((base, offset)) = fixed_base(function, &pair.other) else { return false };
        let is_result = parameter(function, unit, base).is_some_and(|param| {
            param.flags.contains(ParamFlags::STRUCT_RETURN | ParamFlags::DEAD_ON_UNWIND)
                && u64::try_from(offset).is_ok_and(|offset| offset + pair.own.size <= param.bytes.into())
        });
        let may_be_left = pair.other_slot.is_some() || (is_result && aliases.is_private(function, &pair.other));
        let disturbs = |instruction| {
            let is_exit = matches!(function.opcode(instruction), Opcode::Resume | Opcode::Unreachable);
            aliases.may_read(function, instruction, &pair.other)
                || aliases.may_write(function, instruction, &pair.other)
                || (function.opcode(instruction) == Opcode::Return && pair.other_slot.is_none())
                || (!may_be_left && (is_exit || !goes_on(function, unit, instruction)))
        };
        let judge = |instruction| match is_marker(function, instruction) {
            _ if instruction == pair.copy => Verdict::Settled,
            true if Some(function.operand(instruction, 0)) == pair.other_slot => Verdict::Onward,
            _ if disturbs(instruction) => Verdict::Failed,
            _ => Verdict::Onward,
        };
        // The temporary may be read on a path where the destination never comes to life.
        *outlives = true;
        // Nor may it exist at all on a path without a write.
        let reads: SmallVec<[Value; 8]> =
            pair.accesses.iter().copied().filter(|own| !pair.writes.contains(own)).collect();
        let finds_write = |instruction| match pair.writes.contains(&instruction) {
            true => Verdict::Settled,
            false if instruction == pair.copy => Verdict::Failed,
            false => Verdict::Onward,
        };
        !pair.writes.iter().any(|&write| disturbs(write))
            && (may_be_left || walker.all(function, &reads, true, finds_write))
            && walker.all(function, &pair.writes, false, judge)
            && (may_be_left || !walker.went_back || unit.idle_loops_end())
            && is_dead_after(function, unit, aliases, walker, pair.copy, &pair.own)
    }

    fn merge(&mut self, function: &mut Function, pair: &Pair, mut address: Value) {
        if let Some((base, offset)) = fixed_base(function, &pair.other).filter(|&(base, _)| base != address) {
            address = function.create(Node::offset(base, offset).with_flags(Flags::INBOUNDS | Flags::NSW), Type::PTR);
            self.addresses.push(address);
        }
        function.remove(pair.copy);
        let SlotUse { users, markers, is_observed } = std::mem::take(self.use_of(pair.slot));
        markers.into_iter().for_each(|marker| function.remove(marker));
        // The copy kept accesses of different types apart.
        pair.accesses.iter().for_each(|&access| forget_types(function, self.unit, access));
        function.replace(pair.slot, address);
        let (Some(slot), outlives) = (pair.other_slot, self.outlives) else { return };
        let other = self.use_of(slot);
        if outlives {
            other.markers.drain(..).for_each(|marker| function.remove(marker));
        }
        other.users.extend(
            users.into_iter().filter(|&user| !function.is_gone(user)).chain((address != slot).then_some(address)),
        );
        other.is_observed |= is_observed;
    }
}

/// The slot or parameter that a place is a constant distance from, which is known all through the function.
fn fixed_base(function: &Function, place: &Place) -> Option<(Value, i64)> {
    let Object::Value(base) = place.object else { return None };
    place
        .constant_offset()
        .filter(|_| matches!(function.opcode(base), Opcode::Slot | Opcode::Param))
        .map(|offset| (base, offset))
}

/// Whether nothing reads what a place in a slot holds at `copy`.
fn is_dead_after(
    function: &Function,
    unit: &Unit,
    aliases: &Aliases,
    walker: &mut Walker,
    copy: Value,
    place: &Place,
) -> bool {
    let covers = |address, size| Place::new(function, address, size).position_of(place).is_some();
    let overwrites = |instruction: Value| match function.opcode(instruction) {
        Opcode::LifetimeStart | Opcode::LifetimeEnd => place.object == Object::Value(function.operand(instruction, 0)),
        Opcode::Memcpy | Opcode::Memset => Place::of_bulk(function, instruction, 0).position_of(place).is_some(),
        Opcode::Store => covers(function.operand(instruction, 0), Place::of_access(function, unit, instruction).size),
        _ => false,
    };
    walker.all(function, &[copy], false, |instruction| match aliases.may_read(function, instruction, place) {
        true => Verdict::Failed,
        false if overwrites(instruction) => Verdict::Settled,
        false => Verdict::Onward,
    })
}
