//! Gives loads the values that memory is known to hold, and drops stores of what it already holds.
//!
//! Addresses are numbered like other values, so an earlier access is found by its address in a table. Only then are
//! the writes in between examined: a load without a candidate costs next to nothing.

use hardie_ir::{
    AliasType, Align, Block, Builder, Facts, Flags, Function, KnownBits, Node, Opcode, Ordering, Type, Value,
};
use smallvec::SmallVec;

use super::writes::Point;
use super::{Simplifier, Table};
use crate::analysis::alias::{Object, Place};
use crate::analysis::touches::root_of;
use crate::analysis::values::is_place_dereferenceable;
use crate::edit::{hide_facts, reinterpret, share_facts};
use crate::fold;

/// How many earlier accesses of an address, and how many earlier copies and fills, a query considers.
const MAX_CANDIDATES: usize = 8;
const MAX_BULKS: usize = 4;
/// The most predecessors whose values are merged by a phi.
const MAX_MERGED: usize = 4;
const NO_ENTRY: u32 = u32::MAX;

/// At `point`, memory at some address held `value`.
#[derive(Clone, Copy)]
struct Entry {
    value: Value,
    point: Point,
    /// The tag of the access, and whether that was a load.
    alias_type: Option<AliasType>,
    is_loaded: bool,
    /// The previous entry for the address, and the last one that dominates this one.
    previous: u32,
    parent: u32,
}

pub struct Available {
    entries: Vec<Entry>,
    latest: Table<u32>,
    /// The copies and fills above the current instruction, each with the point after it.
    bulks: Vec<(Value, Point)>,
    /// Likewise the calls that write nothing.
    pub calls: Vec<(Value, Point)>,
}

impl Available {
    pub fn new(function: &Function) -> Self {
        Self {
            entries: Vec::with_capacity(function.value_count() / 4),
            latest: Table::new(function, NO_ENTRY),
            bulks: Vec::new(),
            calls: Vec::new(),
        }
    }
}

impl Simplifier<'_> {
    pub(super) fn leave_scopes(&mut self) {
        let is_out_of_scope =
            |&mut (_, point): &mut (Value, Point)| !self.dominators.dominates(point.block, self.block);
        while self.available.bulks.pop_if(is_out_of_scope).is_some() {}
        while self.available.calls.pop_if(is_out_of_scope).is_some() {}
    }

    /// The last entry for `address` that dominates the current block.
    #[inline]
    fn dominating_entry(&self, address: Value) -> u32 {
        let mut index = self.available.latest.get(address);
        while let Some(entry) = self.available.entries.get(index as usize)
            && !self.dominators.dominates(entry.point.block, self.block)
        {
            index = entry.parent;
        }
        index
    }

    fn remember(&mut self, access: Value, value: Value, point: Point, parent: u32) {
        let (address, alias_type) = (self.operand(access, 0), self.facts(access).alias_type);
        let is_loaded = self.opcode(access) == Opcode::Load;
        let Available { entries, latest, .. } = &mut self.available;
        entries.push(Entry { value, point, alias_type, is_loaded, previous: latest.get(address), parent });
        latest.set(address, entries.len() as u32 - 1);
    }

    /// The value of an entry, unless it has been removed.
    fn value_of(&self, entry: &Entry) -> Option<Value> {
        Some(self.resolve(entry.value)).filter(|&value| !self.is_gone(value))
    }

    pub(super) fn simplify_load(&mut self, load: Value) -> Option<Value> {
        if !self.stored(load).is_plain_access() {
            return None;
        }
        let (address, ty) = (self.operand(load, 0), self.ty(load));
        if let Some((global, offset)) = self.as_global(address)
            && let Some(constant) = fold::memory::load(self.function, self.unit.module, global, offset, ty)
        {
            return Some(constant);
        }
        let parent = self.dominating_entry(address);
        let known = self
            .forward(load, parent)
            .or_else(|| self.forward_from_bulk(load))
            .or_else(|| self.merge_predecessors(load))
            .or_else(|| self.load_each_choice(load));
        if known.is_none() && self.flags(load).contains(Flags::NO_UNDEF) {
            self.learn_bits(load);
        }
        self.remember(load, known.unwrap_or(load), self.here(), parent);
        known
    }

    fn forward(&mut self, load: Value, entry: u32) -> Option<Value> {
        let entry = *self.available.entries.get(entry as usize)?;
        let (value, ty) = (self.value_of(&entry)?, self.ty(load));
        let from = self.ty(value);
        let is_plain = |ty: Type| ty.is_scalar() && ty.bits().is_multiple_of(8);
        // A narrow load must not get the poison of other bytes in a wider one.
        let is_narrower = ty.bits() < from.bits() && from.is_int() && !entry.is_loaded;
        if from != ty && !(is_plain(from) && is_plain(ty) && (from.bits() == ty.bits() || is_narrower)) {
            return None;
        }
        if !self.still_holds(load, entry.point, self.here()) {
            return None;
        }
        (if from == ty { share_facts } else { hide_facts })(self.function, value, load);
        Some(reinterpret(self, value, ty, Self::build))
    }

    fn still_holds(&mut self, load: Value, from: Point, to: Point) -> bool {
        let place = Place::of_access(self, self.unit, load);
        self.flags(load).contains(Flags::INVARIANT)
            || self.aliases.is_immutable(self, &place)
            || self.is_unchanged(&place, from, to)
    }

    /// Whether memory still holds what `load` gave.
    pub(super) fn is_current(&mut self, load: Value) -> bool {
        self.current_value(load, self.operand(load, 0)) == Some(load)
    }

    /// The value that a load like `load` would give at `address` here, if an earlier access tells.
    fn current_value(&mut self, load: Value, address: Value) -> Option<Value> {
        let entry = *self.available.entries.get(self.dominating_entry(address) as usize)?;
        let value = self.value_of(&entry).filter(|&value| self.ty(value) == self.ty(load))?;
        let place = Place::new(self, address, self.unit.module.context.store_size(self.ty(load)));
        self.is_unchanged(&place, entry.point, self.here()).then_some(value)
    }

    /// Gives a load the type that its only user casts it to.
    pub(super) fn retype_load(&mut self, cast: Node, ty: Type) -> Option<Value> {
        let load = cast.operands()[0];
        let is_copy = self.flags(load).contains(Flags::BYTEWISE);
        if self.use_count(load) != 1 || !self.can_access_as(load, self.ty(load), ty) || (ty == Type::PTR && !is_copy) {
            return None;
        }
        self.function.set_type(load, ty);
        self.function.set_facts(load, Facts { range: None, ..self.function.facts(load) });
        self.known.set(load, KnownBits::default());
        Some(load)
    }

    /// Whether a load or store of `from` may become one of `to`, which has the same size.
    fn can_access_as(&self, access: Value, from: Type, to: Type) -> bool {
        let is_atomic = self.stored(access).access().ordering != Ordering::NotAtomic;
        let is_bytes = |ty: Type| ty.element().bits().is_power_of_two() && ty.element().bits() >= 8;
        is_bytes(from)
            && is_bytes(to)
            && !self.flags(access).contains(Flags::VOLATILE)
            && (!is_atomic || (to.is_scalar() && to.bits() <= 64 && (to.is_int() || to.bits() >= 32)))
    }

    /// A phi of what each predecessor knows, if they all know.
    fn merge_predecessors(&mut self, load: Value) -> Option<Value> {
        let (block, address, ty) = (self.block, self.operand(load, 0), self.ty(load));
        let count = self.predecessors(block).len();
        let latest = self.available.latest.get(address);
        if latest == NO_ENTRY || !(2..=MAX_MERGED).contains(&count) || self.block_of(address) == block {
            return None;
        }
        let mut found: SmallVec<[(Value, Point, Block); MAX_MERGED]> = SmallVec::new();
        for edge in self.predecessors(block) {
            let entries = &self.available.entries;
            let earlier =
                std::iter::successors(entries.get(latest as usize), |entry| entries.get(entry.previous as usize));
            let entry =
                earlier.take(MAX_CANDIDATES).find(|entry| self.dominators.dominates(entry.point.block, edge.block))?;
            found.push((self.value_of(entry).filter(|&value| self.ty(value) == ty)?, entry.point, edge.block));
        }
        if found.iter().any(|&(.., source)| self.dominators.dominates(block, source))
            || !self.still_holds(load, self.start_of(block), self.here())
            || !found.iter().all(|&(_, point, source)| self.still_holds(load, point, self.end_of(source)))
        {
            return None;
        }
        found.iter().for_each(|&(value, ..)| hide_facts(self.function, value, load));
        let operands: SmallVec<[Value; MAX_MERGED]> = found.iter().map(|&(value, ..)| value).collect();
        Some(self.add_phi_of(block, &operands))
    }

    /// Turns a load from a choice between addresses into a choice between values. That frees slots to become registers,
    /// and saves the load where both values are at hand, as after `std::max`.
    fn load_each_choice(&mut self, load: Value) -> Option<Value> {
        let address = self.operand(load, 0);
        let (choice, offset) = match self.opcode(address) {
            Opcode::Offset => (self.operand(address, 0), self.stored(address).displacement()),
            _ => (address, 0),
        };
        match self.opcode(choice) {
            Opcode::Select => self.load_both_arms(load, self.function.node(choice), offset),
            Opcode::Phi if self.block_of(choice) == self.block => self.load_in_predecessors(load, choice, offset),
            _ => None,
        }
    }

    fn is_in_slot(&self, address: Value) -> bool {
        self.opcode(root_of(self, address)) == Opcode::Slot
    }

    fn load_both_arms(&mut self, load: Value, select: Node, offset: i64) -> Option<Value> {
        let (&[condition, first, second], ty) = (select.operands(), self.ty(load)) else { return None };
        let (size, align) = (self.unit.module.context.store_size(ty), self.stored(load).align());
        let known = [first, second].map(|base| if offset == 0 { self.current_value(load, base) } else { None });
        let is_safe =
            |base| is_place_dereferenceable(self, self.unit, &Place::new(self, base, size).moved(offset), align);
        let frees_slot = self.is_in_slot(first) || self.is_in_slot(second);
        if ![first, second].iter().zip(known).all(|(&base, known)| known.is_some() || (frees_slot && is_safe(base))) {
            return None;
        }
        let [first, second] = [(first, known[0]), (second, known[1])].map(|(base, known)| {
            let value = known.unwrap_or_else(|| {
                let address = self.offset(base, offset);
                self.reload(load, address, align)
            });
            hide_facts(self.function, value, load);
            value
        });
        Some(self.apply(Opcode::Select, &[condition, first, second], ty))
    }

    fn load_in_predecessors(&mut self, load: Value, phi: Value, offset: i64) -> Option<Value> {
        let (block, node, ty) = (self.block, *self.stored(load), self.ty(load));
        let size = self.unit.module.context.store_size(ty);
        if self.operands(phi).len() > MAX_MERGED || !self.operands(phi).any(|base| self.is_in_slot(base)) {
            return None;
        }
        let ways: SmallVec<[(Block, Value); MAX_MERGED]> =
            self.predecessors(block).iter().map(|edge| edge.block).zip(self.operands(phi)).collect();
        let is_first = self.is_before_any_write();
        let can_load = |&(source, base): &(Block, Value)| {
            let place = Place::new(self, base, size).moved(offset);
            let opcode = self.opcode(self.terminator(source));
            !self.dominators.dominates(block, source)
                && opcode != Opcode::Invoke
                && ((is_first && opcode == Opcode::Jump)
                    || is_place_dereferenceable(self, self.unit, &place, node.align()))
        };
        if !ways.iter().all(can_load) || !self.still_holds(load, self.start_of(block), self.here()) {
            return None;
        }
        let location = self.location;
        let reload = |&(source, base): &(Block, Value)| {
            let mut builder = Builder::new(self.function, source);
            builder.location = location;
            let address = builder.offset(base, offset);
            builder.push(Node::load(address, node.access()).with_flags(node.flags & Flags::BYTEWISE), ty)
        };
        let operands: SmallVec<[Value; MAX_MERGED]> = ways.iter().map(reload).collect();
        Some(self.add_phi_of(block, &operands))
    }

    /// A load like `load` from another address.
    fn reload(&mut self, load: Value, address: Value, align: Align) -> Value {
        self.build(Node::load(address, align.into()).with_flags(self.flags(load) & Flags::BYTEWISE), self.ty(load))
    }

    /// The last copy or fill whose destination covers `place` and still holds, with the position of `place` in it.
    /// A copy's source still holds too.
    fn covering_bulk(&mut self, place: &Place) -> Option<(Node, u64)> {
        let mut recent = self.available.bulks.iter().rev().take(MAX_BULKS).filter(|&&(bulk, _)| !self.is_gone(bulk));
        let locate =
            |&(bulk, point): &(Value, Point)| Some((bulk, point, Place::of_bulk(self, bulk, 0).position_of(place)?));
        let (bulk, point, position) = recent.find_map(locate)?;
        let node = self.function.node(bulk);
        let source_holds = node.opcode == Opcode::Memset || {
            let source = Place::of_bulk(self, bulk, 1);
            self.aliases.is_immutable(self, &source) || self.is_unchanged(&source, point, self.here())
        };
        (source_holds && self.is_unchanged(place, point, self.here())).then_some((node, position))
    }

    fn forward_from_bulk(&mut self, load: Value) -> Option<Value> {
        if self.available.bulks.is_empty() {
            return None;
        }
        let (bulk, position) = self.covering_bulk(&Place::of_access(self, self.unit, load))?;
        if bulk.opcode == Opcode::Memset {
            let (byte, ty) = (self.as_bits(bulk.operands()[1])? as u8, self.ty(load));
            return fold::memory::from_bytes(self.function, ty, &|_| byte);
        }
        let address = self.offset(bulk.operands()[1], position as i64);
        Some(self.reload(load, address, bulk.source_align().at_offset(position)))
    }

    pub(super) fn visit_store(&mut self, store: Value) {
        if !self.stored(store).is_plain_access() {
            return;
        }
        let (address, mut value) = (self.operand(store, 0), self.operand(store, 1));
        if self.opcode(value) == Opcode::Bitcast
            && self.can_access_as(store, self.ty(value), self.ty(self.operand(value, 0)))
        {
            self.release_operands(store);
            value = self.operand(value, 0);
            self.function.set_operand(store, 1, value);
        }
        let parent = self.dominating_entry(address);
        let entry = self.available.entries.get(parent as usize).copied();
        let repeats = entry
            .filter(|entry| self.value_of(entry) == Some(value) && entry.alias_type == self.facts(store).alias_type);
        // A store may change the type of memory, so an earlier write of any type counts.
        let place = |this: &Self| Place::of_access(this, this.unit, store).untyped();
        if matches!(self.opcode(value), Opcode::Undef | Opcode::Poison)
            || repeats.is_some_and(|entry| self.is_unchanged(&place(self), entry.point, self.here()))
        {
            return self.discard(store);
        }
        self.remember(store, value, self.after_write(), parent);
    }

    pub(super) fn visit_bulk(&mut self, bulk: Value) {
        let node = self.function.node(bulk);
        let &[destination, _, length] = node.operands() else { return };
        if node.flags.contains(Flags::VOLATILE) {
            return;
        }
        if node.opcode != Opcode::Memset {
            self.copy_from_origin(bulk, node);
        }
        if self.is_zero(length) || destination == self.operand(bulk, 1) {
            return self.discard(bulk);
        }
        // After a move, the source may no longer hold what was copied.
        if self.opcode(bulk) != Opcode::Memmove && self.opcode(length) == Opcode::Const {
            let point = self.after_write();
            self.available.bulks.push((bulk, point));
        }
    }

    /// Makes a copy of a copy read the original, so that the one in the middle may die.
    fn copy_from_origin(&mut self, bulk: Value, node: Node) {
        let (destination, mut source) = (Place::of_bulk(self, bulk, 0), Place::of_bulk(self, bulk, 1));
        let (mut operands, mut align) = ([0, 1, 2].map(|index| node.operands()[index]), node.source_align());
        let is_temporary = matches!(source.object, Object::Value(root) if self.opcode(root) == Opcode::Slot);
        if is_temporary && let Some((earlier, position)) = self.covering_bulk(&source) {
            if earlier.opcode == Opcode::Memset {
                operands[1] = earlier.operands()[1];
                return self.update(
                    bulk,
                    Node::bulk(Opcode::Memset, operands, node.align(), Align::ONE).with_flags(node.flags),
                );
            }
            operands[1] = self.offset(earlier.operands()[1], position as i64);
            (source, align) = (Place::new(self, operands[1], source.size), earlier.source_align().at_offset(position));
        }
        let is_apart =
            self.aliases.is_immutable(self, &source) || !self.aliases.may_overlap(self, &destination, &source);
        let opcode = if is_apart { Opcode::Memcpy } else { Opcode::Memmove };
        let is_better = if operands[1] == node.operands()[1] {
            is_apart && opcode != node.opcode
        } else {
            is_apart
                || (node.flags.is_empty() && !self.unit.attributes.contains(hardie_ir::Attributes::NO_BUILTINS_INSIDE))
        };
        if is_better {
            self.update(bulk, Node::bulk(opcode, operands, node.align(), align).with_flags(node.flags));
        }
    }
}
