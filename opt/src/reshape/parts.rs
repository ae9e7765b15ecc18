//! Finds the parameters that a function does not need, and the pointers through which it only reads a few values.
//!
//! A caller can load such a value instead if the load is safe there, and gives the same. It is safe if the parameter is
//! dereferenceable, or if the function would surely do it too. It gives the same if nothing in the function can have
//! written there before.

use hardie_ir::{
    AliasType, Align, Block, Builder, Facts, Flags, Function, Node, Opcode, Param, ParamFlags, Type, Value,
};

use super::Passing;
use crate::analysis::alias::{Aliases, Place, is_write};
use crate::analysis::values::is_dereferenceable;
use crate::unit::Unit;

/// The most values that replace one pointer.
const MAX_PARTS: usize = 3;
/// A signature does not grow past this many parameters, as more would travel on the stack.
const MAX_PARAMS: usize = 6;
/// A function with more parameters, or more writes that need asking about, is left as it is.
const MAX_EXAMINED: usize = 64;
const MAX_WRITES: usize = 32;

/// A value that the caller loads.
#[derive(Clone, Copy)]
pub struct Part {
    offset: i64,
    pub ty: Type,
    align: Align,
    flags: Flags,
    alias_type: Option<AliasType>,
}

impl Part {
    pub fn load(&self, builder: &mut Builder, base: Value, is_typed: bool) -> Value {
        let address = builder.offset(base, self.offset);
        let load = builder.push(Node::load(address, self.align.into()).with_flags(self.flags), self.ty);
        builder.set_facts(load, Facts { alias_type: self.alias_type.filter(|_| is_typed), range: None });
        load
    }

    pub fn param(&self) -> Param {
        let mut param = Param::from(self.ty);
        param.flags.set(ParamFlags::NON_NULL, self.flags.contains(Flags::NON_NULL));
        param.flags.set(ParamFlags::NO_UNDEF, self.flags.contains(Flags::NO_UNDEF));
        param
    }

    /// Makes it serve for another load too. Only what both promise stays.
    fn absorb(&mut self, other: &Part) {
        self.flags = (self.flags & other.flags) | ((self.flags | other.flags) & Flags::BYTEWISE);
        self.alias_type = self.alias_type.filter(|_| self.alias_type == other.alias_type);
        self.align = self.align.min(other.align);
    }
}

pub struct Plan {
    pub passings: Vec<Passing>,
    /// Each load that goes away, with the positions of its parameter and of its part.
    pub loads: Vec<(Value, usize, usize)>,
}

/// The uses of one parameter.
#[derive(Clone, Default)]
struct Uses {
    loads: Vec<(Value, i64)>,
    /// Whether the function passes it to itself, in the same position.
    is_passed_on: bool,
    has_others: bool,
}

/// The parameter at `returned` is about to stand for the results of the function's calls of itself.
pub fn plan(function: &Function, unit: &Unit, returned: Option<u32>) -> Plan {
    let declared = &unit.module.context.signature(function.signature).params;
    let mut plan = Plan { passings: vec![Passing::Kept; declared.len()], loads: Vec::new() };
    if declared.len() > MAX_EXAMINED {
        return plan;
    }
    let uses = find_uses(function, unit, returned);
    let is_dead = |uses: &Uses| !uses.has_others && uses.loads.is_empty();
    let mut count = uses.iter().filter(|uses| !is_dead(uses)).count();
    // `sret` must stay among the first two.
    let first = declared.iter().position(|param| param.flags.contains(ParamFlags::STRUCT_RETURN)).unwrap_or(0);
    let mut memory = None;
    for (position, own) in uses.iter().enumerate() {
        if is_dead(own) {
            plan.passings[position] = Passing::Parts(Vec::new());
        } else if !own.has_others && !own.is_passed_on && position >= first {
            let memory = memory.get_or_insert_with(|| Memory::new(function, unit));
            let Some(parts) = memory.parts(function, unit, declared[position].flags, &own.loads) else { continue };
            if parts.len() == 1 || count + parts.len() - 1 <= MAX_PARAMS {
                count += parts.len() - 1;
                let part = |offset| parts.iter().position(|part| part.offset == offset).expect("each load has a part");
                plan.loads.extend(own.loads.iter().map(|&(load, offset)| (load, position, part(offset))));
                plan.passings[position] = Passing::Parts(parts);
            }
        }
    }
    plan
}

fn find_uses(function: &Function, unit: &Unit, returned: Option<u32>) -> Vec<Uses> {
    let mut uses = vec![Uses::default(); function.params().len()];
    for user in function.values() {
        let node = function.stored(user);
        for (index, operand) in function.operands(user).enumerate() {
            let (base, offset) = match function.opcode(operand) {
                Opcode::Offset => (function.operand(operand, 0), function.stored(operand).displacement()),
                _ => (operand, 0),
            };
            if function.opcode(base) != Opcode::Param {
                continue;
            }
            let position = function.stored(base).immediate() as usize;
            let own = &mut uses[position];
            match node.opcode {
                Opcode::Offset if base == operand => {}
                Opcode::Load if node.is_plain_access() => own.loads.push((user, offset)),
                Opcode::Call | Opcode::Invoke
                    if base == operand
                        && index == position + 1
                        && function.direct_callee(user) == Some(unit.global) =>
                {
                    own.is_passed_on = true;
                    own.has_others |= returned == Some(position as u32) && function.use_count(user) > 0;
                }
                _ => own.has_others = true,
            }
        }
    }
    uses
}

/// What may happen before a load.
struct Memory<'a> {
    aliases: Aliases<'a>,
    /// The loads that run before anything can write or stop, sorted.
    first_loads: Vec<Value>,
    /// All writes, unless there are too many.
    writes: Option<Vec<Value>>,
}

impl<'a> Memory<'a> {
    fn new(function: &Function, unit: &'a Unit<'a>) -> Self {
        let is_marker = |value| matches!(function.opcode(value), Opcode::LifetimeStart | Opcode::LifetimeEnd);
        let writes = |&value: &Value| is_write(function, value) && !is_marker(value);
        let first = function.body(Block::ENTRY).take_while(|value| !writes(value));
        let mut first_loads: Vec<Value> = first.filter(|&value| function.opcode(value) == Opcode::Load).collect();
        first_loads.sort_unstable();
        let writes: Vec<Value> = function.values().filter(writes).take(MAX_WRITES + 1).collect();
        Self {
            aliases: Aliases::new(function, unit),
            first_loads,
            writes: (writes.len() <= MAX_WRITES).then_some(writes),
        }
    }

    fn parts(&self, function: &Function, unit: &Unit, flags: ParamFlags, loads: &[(Value, i64)]) -> Option<Vec<Part>> {
        let mut parts: Vec<Part> = Vec::new();
        let is_first = |load: &Value| self.first_loads.binary_search(load).is_ok();
        let (sure, others): (Vec<_>, Vec<_>) = loads.iter().partition(|(load, _)| is_first(load));
        for &&(load, offset) in sure.iter().chain(&others) {
            let (node, ty) = (function.stored(load), function.ty(load));
            let place = Place::of_access(function, unit, load);
            let is_spared =
                |writes: &Vec<Value>| !writes.iter().any(|&write| self.aliases.may_write(function, write, &place));
            let is_unchanged = is_first(&load)
                || flags.intersects(ParamFlags::NO_ALIAS | ParamFlags::BY_VALUE)
                || self.writes.as_ref().is_some_and(is_spared);
            // The original of a `byval` copy may be less aligned, and of any type.
            let is_copy = flags.contains(ParamFlags::BY_VALUE);
            let promised = if is_first(&load) { Flags::NO_UNDEF | Flags::NON_NULL } else { Flags::empty() };
            let part = Part {
                offset,
                ty,
                align: if is_copy { Align::ONE } else { node.align() },
                flags: node.flags & (promised | Flags::BYTEWISE),
                alias_type: unit
                    .module
                    .context
                    .split_scopes(function.facts(load).alias_type)
                    .0
                    .filter(|_| is_first(&load) && !is_copy),
            };
            let is_safe = || {
                is_first(&load)
                    || is_dereferenceable(function, unit, function.operand(load, 0), place.size, node.align())
            };
            match parts.iter_mut().find(|known| known.offset == offset) {
                _ if !is_unchanged || !ty.is_scalar() || ty.bits() > 64 => return None,
                Some(known) if known.ty == ty => known.absorb(&part),
                None if is_safe() => parts.push(part),
                _ => return None,
            }
            (parts.len() <= MAX_PARTS).then_some(())?;
        }
        parts.sort_unstable_by_key(|part| part.offset);
        Some(parts)
    }
}
