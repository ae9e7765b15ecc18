//! Whether two accesses may overlap, from their objects, their offsets, escape and access types.
//!
//! Two addresses that name the same SSA value are taken to see the same instance of it. That holds between an access and
//! one that it dominates, and for an address that is invariant in the loop in question.

use std::cell::OnceCell;
use std::rc::Rc;

use hardie_ir::{
    AliasType, Attributes, Block, Builder, Flags, Function, Global, GlobalKind, Loop, Loops, MemoryEffects, Node,
    Opcode, Ordering, ParamFlags, Type, Value,
};
use smallvec::SmallVec;

use super::scopes::TrustedScopes;
use super::touches::{MAX_DERIVATIONS, Touch, Touches, argument_touch, is_choice, is_derivation, root_of};
use super::values::declared_flags;
use crate::unit::{GlobalUse, Unit};

/// The size of an access that goes on for an unknown length.
const UNBOUNDED: u64 = 1 << 62;
/// How far up the tree of access types a query climbs.
const MAX_TYPE_DEPTH: usize = 16;

/// What an address is computed from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Object {
    Global(Global),
    Value(Value),
}

/// The bytes `object + variable + offset ..+ size`.
#[derive(Clone, Copy)]
pub struct Place {
    pub object: Object,
    /// An index and its scale; or, with a scale of 0, a whole address that has several; or none.
    variable: (Value, u32),
    offset: i64,
    pub size: u64,
    alias_type: Option<AliasType>,
}

impl Place {
    #[inline]
    pub fn new(function: &Function, mut address: Value, size: u64) -> Self {
        let (mut variable, mut offset) = ((Value::NONE, 0), 0i64);
        // The outermost `Index`, and the offset outside it.
        let mut outer = None;
        for _ in 0..MAX_DERIVATIONS {
            let node = function.stored(address);
            match (node.opcode, outer) {
                (Opcode::Offset, _) => offset = offset.wrapping_add(node.displacement()),
                (Opcode::Index, None) if node.immediate() != 0 => {
                    (variable, outer) = ((function.operand(address, 1), node.immediate()), Some((address, offset)));
                }
                (Opcode::Index, Some((whole, _))) => variable = (whole, 0),
                _ => break,
            }
            address = function.operand(address, 0);
        }
        let (object, start) = function
            .as_global(address)
            .map_or((Object::Value(address), 0), |(global, start)| (Object::Global(global), start));
        let offset = outer.filter(|_| variable.1 == 0).map_or(offset.wrapping_add(start), |(_, outside)| outside);
        Self { object, variable, offset, size: size.min(UNBOUNDED), alias_type: None }
    }

    /// What a `Load` or `Store` accesses.
    #[inline]
    pub fn of_access(function: &Function, unit: &Unit, access: Value) -> Self {
        let value = if function.opcode(access) == Opcode::Load { access } else { function.operand(access, 1) };
        let size = unit.module.context.store_size(function.ty(value));
        Self { alias_type: function.facts(access).alias_type, ..Self::new(function, function.operand(access, 0), size) }
    }

    /// What operand `index` of a `Memcpy`, `Memmove` or `Memset` points to.
    pub fn of_bulk(function: &Function, bulk: Value, index: usize) -> Self {
        let size = function.as_bits(function.operand(bulk, 2)).unwrap_or(UNBOUNDED);
        Self::new(function, function.operand(bulk, index), size)
    }

    /// Any part of the object that `address` points into.
    pub fn around(function: &Function, address: Value) -> Self {
        // It lies at no constant distance from any access: a tagged pointer may be far from its object.
        let root = root_of(function, address);
        Self { variable: (root, 0), offset: -(UNBOUNDED as i64) / 2, ..Self::new(function, root, UNBOUNDED) }
    }

    /// All that a `Load` or `Store` may access, however often it runs.
    pub fn around_access(function: &Function, unit: &Unit, access: Value) -> Self {
        let Self { alias_type, .. } = Self::of_access(function, unit, access);
        Self { alias_type, ..Self::around(function, function.operand(access, 0)) }
    }

    /// All that the result of a `Call` depends on besides its arguments, if it does nothing but compute that.
    #[inline]
    pub fn read_by(function: &Function, unit: &Unit, call: Value) -> Option<SmallVec<[Place; 2]>> {
        let facts = (function.ty(call) != Type::VOID).then(|| unit.call(function, call))?;
        if facts.memory.intersects(MemoryEffects::WRITE)
            || facts.attributes.intersects(Attributes::NO_DUPLICATE | Attributes::RETURNS_TWICE)
            || facts.result().contains(ParamFlags::NO_ALIAS)
            || function.flags(call).contains(Flags::MUST_TAIL)
            || function.direct_callee(call).is_none()
        {
            return None;
        }
        let is_read = |&(index, argument): &(usize, Value)| {
            function.ty(argument) == Type::PTR && argument_touch(&facts, index).contains(Touch::READ)
        };
        let arguments =
            function.operands(call).skip(1).enumerate().filter(is_read).map(|(_, own)| Self::around(function, own));
        // As a plain value, the callee is a pointer of which nothing is known.
        let anywhere = Self {
            object: Object::Value(function.operand(call, 0)),
            ..Self::around(function, function.operand(call, 0))
        };
        Some(arguments.chain(facts.memory.contains(MemoryEffects::READ_OTHER).then_some(anywhere)).collect())
    }

    /// The same bytes, as an access of any type sees them.
    pub fn untyped(self) -> Self {
        Self { alias_type: None, ..self }
    }

    /// As many bytes, `distance` further on.
    pub fn moved(self, distance: i64) -> Self {
        Self { offset: self.offset.wrapping_add(distance), ..self }
    }

    /// Another number of bytes from the same start.
    pub fn resized(self, size: u64) -> Self {
        Self { size: size.min(UNBOUNDED), ..self }
    }

    fn parts(&self) -> [Value; 2] {
        [if let Object::Value(root) = self.object { root } else { Value::NONE }, self.variable.0]
    }

    /// Whether `block` computes something that the address is made of.
    pub fn depends_on(&self, function: &Function, block: Block) -> bool {
        self.parts().iter().any(|&part| part != Value::NONE && function.block_of(part) == block)
    }

    /// The same bytes, named as they are at the end of predecessor `position` of `block`.
    pub fn translated(&self, function: &Function, block: Block, position: usize) -> Option<Place> {
        let before = |part: Value| match part.some().filter(|&part| function.block_of(part) == block) {
            Some(own) => (function.opcode(own) == Opcode::Phi).then(|| Some(function.operand(own, position))),
            None => Some(None),
        };
        let (mut place, [base, index]) = (*self, self.parts().map(before));
        if let Some(mut index) = index? {
            let mut addend = 0;
            if let Some(number) = function.as_signed(index) {
                (index, addend) = (Value::NONE, number);
            } else if function.opcode(index) == Opcode::Add
                && let Some(number) = function.as_signed(function.operand(index, 1))
            {
                (index, addend) = (function.operand(index, 0), number);
            }
            place = place.moved(addend.wrapping_mul(self.variable.1.into()));
            place.variable = if index == Value::NONE { (index, 0) } else { (index, self.variable.1) };
        }
        let Some(base) = base? else { return Some(place) };
        let inner = Place::new(function, base, 0);
        let variable = match (place.variable.0.some(), inner.variable.0.some()) {
            (Some(_), Some(_)) => return None,
            (Some(_), None) => place.variable,
            (None, _) => inner.variable,
        };
        Some(Place { object: inner.object, variable, ..place.moved(inner.offset) })
    }

    /// Computes its address.
    pub fn address(&self, builder: &mut Builder) -> Value {
        let base = match self.object {
            Object::Value(root) => root,
            Object::Global(global) => builder.global(global, 0),
        };
        let indexed = match self.variable {
            (Value::NONE, _) => base,
            (whole, 0) => whole,
            (index, scale) => builder.push(Node::index(base, index, scale), Type::PTR),
        };
        builder.offset(indexed, self.offset)
    }

    pub fn constant_offset(&self) -> Option<i64> {
        (self.variable.0 == Value::NONE).then_some(self.offset)
    }

    /// How many bytes after `self` `other` starts, if that is a constant.
    #[inline]
    pub fn distance_to(&self, other: &Place) -> Option<i64> {
        (self.object == other.object && self.variable == other.variable).then(|| other.offset.wrapping_sub(self.offset))
    }

    /// Whether two places in one object miss each other whatever their indices, as two fields do in an array of structs.
    fn interleaves_with(&self, other: &Place) -> bool {
        let stride = |place: &Place| if place.variable.0 == Value::NONE { 0 } else { place.variable.1.max(1) };
        // Only a power of two survives the wrapping of addresses.
        let period = 1u64 << (stride(self) | stride(other)).trailing_zeros();
        let distance = other.offset.wrapping_sub(self.offset) as u64 % period;
        self.size <= distance && other.size <= period - distance
    }

    /// Where `inner` starts within `self`, if all of it surely lies there.
    pub fn position_of(&self, inner: &Place) -> Option<u64> {
        let start = u64::try_from(self.distance_to(inner)?).ok()?;
        (self.size < UNBOUNDED && start + inner.size <= self.size).then_some(start)
    }
}

/// What is known of where an object came from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// A slot, a fresh allocation or a `noalias` parameter, of which no copy gets away.
    Private,
    /// The same, but copies that only read may get away.
    Lent,
    /// The same, but it may have escaped.
    Local,
    Global,
    Parameter,
    Unknown,
}

pub struct Aliases<'a> {
    unit: &'a Unit<'a>,
    touches: Rc<OnceCell<Touches>>,
    scopes: TrustedScopes,
}

impl<'a> Aliases<'a> {
    pub fn new(function: &Function, unit: &'a Unit<'a>) -> Self {
        let aliases = Self::lazy(function, unit);
        aliases.survey(function);
        aliases
    }

    /// It looks for escapes only once a question depends on them. So the function must mean the same at every question.
    pub fn lazy(function: &Function, unit: &'a Unit<'a>) -> Self {
        Self { unit, touches: Rc::default(), scopes: TrustedScopes::new(function, unit) }
    }

    #[inline]
    fn survey(&self, function: &Function) -> &Touches {
        self.touches.get_or_init(|| {
            let is_local = |&param: &Value| {
                declared_flags(function, self.unit, param).intersects(ParamFlags::NO_ALIAS | ParamFlags::BY_VALUE)
            };
            let has_locals = function.slots().next().is_some() || function.params().iter().any(is_local);
            // After a second return, memory holds whatever was stored since the first, so nothing is private.
            has_locals
                .then(|| Touches::new(function, self.unit))
                .filter(|touches| !touches.returns_twice)
                .unwrap_or_default()
        })
    }

    /// An analysis that knows more, but only about accesses in one run of the loop `of`, in any of its iterations.
    pub fn in_loop(&self, loops: &Loops, of: Loop) -> Self {
        Self { unit: self.unit, touches: self.touches.clone(), scopes: self.scopes.in_loop(loops, of) }
    }

    fn source(&self, function: &Function, object: Object) -> Object {
        if let Object::Value(root) = object { Object::Value(self.source_of(function, root)) } else { object }
    }

    /// The slot, parameter or call that a root lies in, or else the root itself.
    pub fn source_of(&self, function: &Function, root: Value) -> Value {
        if is_choice(function.opcode(root)) { self.survey(function).source(root) } else { root }
    }

    /// Whether a root may point even into objects that have not escaped.
    pub fn is_untraced(&self, function: &Function, root: Value) -> bool {
        is_derivation(function.opcode(root))
            || (is_choice(function.opcode(root)) && !self.survey(function).has_seen(root))
    }

    /// What the function does with a slot or a parameter.
    pub fn touches(&self, function: &Function, root: Value) -> Touch {
        self.survey(function).of(root)
    }

    fn origin(&self, function: &Function, object: Object) -> Origin {
        let root = match self.source(function, object) {
            Object::Value(root) => root,
            Object::Global(global) => {
                let is_object = matches!(self.unit.module.globals[global].kind, GlobalKind::Variable(_));
                return if is_object { Origin::Global } else { Origin::Unknown };
            }
        };
        let is_local = match function.opcode(root) {
            Opcode::Slot => true,
            Opcode::Param | Opcode::Call | Opcode::Invoke => {
                declared_flags(function, self.unit, root).intersects(ParamFlags::NO_ALIAS | ParamFlags::BY_VALUE)
            }
            _ => return Origin::Unknown,
        };
        match (is_local, function.opcode(root)) {
            (true, _) if self.touches(function, root).contains(Touch::ESCAPE_TO_WRITER) => Origin::Local,
            (true, _) if self.touches(function, root).contains(Touch::ESCAPE) => Origin::Lent,
            (true, _) => Origin::Private,
            (false, Opcode::Param) => Origin::Parameter,
            _ => Origin::Unknown,
        }
    }

    /// Whether only this function's own instructions, and calls that are handed it, can reach `place`.
    pub fn is_private(&self, function: &Function, place: &Place) -> bool {
        self.origin(function, place.object) == Origin::Private
    }

    /// Whether only they can touch it in this way.
    fn is_hidden(&self, function: &Function, place: &Place, kind: Touch) -> bool {
        let origin = self.origin(function, place.object);
        origin == Origin::Private || (origin == Origin::Lent && kind == Touch::WRITE)
    }

    /// `errno` is an `int` that is reached through a pointer.
    fn may_be_errno(&self, function: &Function, place: &Place) -> bool {
        (place.size <= 4 || place.size == UNBOUNDED) && self.origin(function, place.object) != Origin::Global
    }

    /// Whether one object is a variable whose address never leaves an instruction, and the other comes from outside.
    fn is_unshared(&self, function: &Function, variable: Object, other: Object) -> bool {
        use Opcode::*;
        matches!((variable, other), (Object::Global(global), Object::Value(root))
            if matches!(function.opcode(root), Param | Load | Call | Invoke) && !self.unit.uses(global).contains(GlobalUse::SHARE))
    }

    /// Whether nothing changes `place` while the function runs.
    pub fn is_immutable(&self, function: &Function, place: &Place) -> bool {
        match self.source(function, place.object) {
            Object::Global(global) => self.unit.module.globals[global].variable().is_some_and(|data| data.constant),
            Object::Value(root) => {
                function.opcode(root) == Opcode::Param
                    && declared_flags(function, self.unit, root).contains(ParamFlags::NO_ALIAS | ParamFlags::NO_WRITE)
            }
        }
    }

    pub fn may_overlap(&self, function: &Function, first: &Place, second: &Place) -> bool {
        self.may_reach(function, first, second, Touch::READ)
    }

    /// Whether an access of this kind to `second` may touch `first`.
    fn may_reach(&self, function: &Function, first: &Place, second: &Place, kind: Touch) -> bool {
        if let Some(distance) = first.distance_to(second) {
            return distance.unsigned_abs() < if distance >= 0 { first.size } else { second.size };
        }
        self.types_may_alias(first.alias_type, second.alias_type)
            && match first.object == second.object {
                true => !first.interleaves_with(second),
                false => self.objects_may_alias(function, first.object, second.object, kind),
            }
    }

    fn objects_may_alias(&self, function: &Function, first: Object, second: Object, kind: Touch) -> bool {
        use Origin::*;
        let is_untraced = |object| matches!(object, Object::Value(root) if self.is_untraced(function, root));
        let is_related = || is_untraced(first) || is_untraced(second);
        self.source(function, first) == self.source(function, second)
            || match (self.origin(function, first), self.origin(function, second)) {
                (Private, _) | (_, Private) => is_related(),
                (Lent, Unknown) if kind == Touch::WRITE => is_related(),
                (Local | Lent | Global, Local | Lent | Global) => false,
                (Local | Lent, Parameter) | (Parameter, Local | Lent) => false,
                _ => !self.is_unshared(function, first, second) && !self.is_unshared(function, second, first),
            }
    }

    fn types_may_alias(&self, first: Option<AliasType>, second: Option<AliasType>) -> bool {
        let [(first, own), (second, other)] = [first, second].map(|tag| self.unit.module.context.split_scopes(tag));
        if self.scopes.separate(own, other) {
            return false;
        }
        let (Some(first), Some(second)) = (first, second) else { return true };
        // The root of `from`'s tree, unless the way there passes `other` or is too long.
        let root = |mut from: AliasType, other: AliasType| {
            for _ in 0..MAX_TYPE_DEPTH {
                match self.unit.module.context.alias_type(from).parent {
                    _ if from == other => break,
                    Some(parent) => from = parent,
                    None => return Some(from),
                }
            }
            None
        };
        root(first, second).is_none_or(|own| root(second, first) != Some(own))
    }

    pub fn may_write(&self, function: &Function, instruction: Value, place: &Place) -> bool {
        self.may_touch(function, instruction, place, Touch::WRITE)
    }

    pub fn may_read(&self, function: &Function, instruction: Value, place: &Place) -> bool {
        self.may_touch(function, instruction, place, Touch::READ)
    }

    fn may_touch(&self, function: &Function, instruction: Value, place: &Place, kind: Touch) -> bool {
        let node = function.stored(instruction);
        let overlaps = |other: Place| self.may_reach(function, place, &other, kind);
        let around = |operand| function.ty(operand) == Type::PTR && overlaps(Place::around(function, operand));
        match node.opcode {
            Opcode::Load | Opcode::Store if node.access().ordering == Ordering::NotAtomic => {
                let own = if node.opcode == Opcode::Load { Touch::READ } else { Touch::WRITE };
                (own == kind || node.flags.contains(Flags::VOLATILE))
                    && overlaps(Place::of_access(function, self.unit, instruction))
            }
            Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => {
                let index = usize::from(kind == Touch::READ);
                (index == 0 || node.opcode != Opcode::Memset) && overlaps(Place::of_bulk(function, instruction, index))
            }
            Opcode::LifetimeStart | Opcode::LifetimeEnd => {
                kind == Touch::WRITE && around(function.operand(instruction, 0))
            }
            Opcode::Call | Opcode::Invoke => {
                let call = self.unit.call(function, instruction);
                let other = if kind == Touch::READ { MemoryEffects::READ_OTHER } else { MemoryEffects::WRITE_OTHER };
                let mut arguments = function.operands(instruction).skip(1).enumerate();
                let sets_errno = || {
                    kind == Touch::WRITE
                        && call.memory.contains(MemoryEffects::WRITE_ERRNO)
                        && self.may_be_errno(function, place)
                };
                ((call.memory.contains(other) || sets_errno()) && !self.is_hidden(function, place, kind))
                    || arguments
                        .any(|(index, argument)| argument_touch(&call, index).contains(kind) && around(argument))
            }
            opcode => (opcode.may_read() || opcode.may_write()) && !self.is_hidden(function, place, kind),
        }
    }
}

/// Whether an instruction may change any memory, or let another thread's changes be seen.
#[inline]
pub fn is_write(function: &Function, instruction: Value) -> bool {
    let node = function.stored(instruction);
    node.opcode.may_write() | ((node.opcode == Opcode::Load) & !node.is_plain_access())
}
