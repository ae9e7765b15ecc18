//! What one cleaned body does with other globals: all that the whole-module step needs to know of it.

use hardie_ir::{Attributes, Flags, Function, Global, IdVec, MemoryEffects, Opcode, ParamFlags, Type, Value};

use super::reach::body_references;
use crate::analysis::alias::is_write;
use crate::analysis::touches::{Touch, argument_touch, is_derivation, root_of};
use crate::analysis::values::declared_flags;
use crate::inline;
use crate::summary::{Constant, catches_everything};
use crate::unit::{GlobalUse, Unit};

bitflags::bitflags! {
    /// What may happen during a call. A function is taken to be free of these until some callee shows otherwise.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct Effects: u8 {
        const UNWIND = 1;
        const WRITE = 2;
    }
}

/// What a call passes for one parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Argument {
    Constant(Constant),
    /// The caller's parameter at this position.
    Param(u32),
    Other,
}

/// A direct call of a function that the module defines.
pub struct Call {
    pub callee: Global,
    /// The callee's effects that would be the caller's too.
    pub lets_through: Effects,
    pub uses_result: bool,
    /// Whether it must stay as it is written. It then lists no arguments, and neither does a call of an exported function.
    pub is_fixed: bool,
    /// Its part of [`Usage::arguments`].
    pub arguments: std::ops::Range<usize>,
}

#[derive(Default)]
pub struct Usage {
    pub size: u32,
    /// Sorted, each once.
    pub references: Vec<Global>,
    pub calls: Vec<Call>,
    pub arguments: Vec<Argument>,
    /// What it does with local symbols, other than calling them.
    pub uses: Vec<(Global, GlobalUse)>,
    /// Those that it has whatever the functions in `calls` do.
    pub effects: Effects,
}

impl Usage {
    pub fn new(function: &Function, unit: &Unit) -> Self {
        let mut usage = Self { size: inline::size(function), references: body_references(function), ..Self::default() };
        usage.references.sort_unstable();
        usage.references.dedup();
        let names_locals = usage.references.iter().any(|&global| unit.module.globals[global].linkage.is_local());
        let has = |opcode| function.blocks().any(|block| function.opcode(function.terminator(block)) == opcode);
        let resumes = has(Opcode::Resume);
        usage.effects.set(Effects::UNWIND, resumes && !has(Opcode::Invoke));
        for value in function.values_where(|value, _| is_write(function, value)) {
            match function.opcode(value) {
                Opcode::Call | Opcode::Invoke => usage.add_call(function, unit, value, resumes),
                Opcode::LifetimeStart | Opcode::LifetimeEnd => {}
                Opcode::Store
                    if function.stored(value).is_plain_access()
                        && function.opcode(root_of(function, function.operand(value, 0))) == Opcode::Slot => {}
                _ => usage.effects |= Effects::WRITE,
            }
        }
        if names_locals {
            let is_local = |value| local_global(function, unit, value).is_some();
            let mut is_inside = IdVec::filled(function.value_count(), false);
            function
                .values_with([Opcode::Global, Opcode::Offset, Opcode::Index])
                .for_each(|own| is_inside[own] = is_local(own));
            let users = function
                .possible_users(|value| is_inside[value])
                .into_iter()
                .chain(function.values_with([Opcode::Compound]));
            users.for_each(|user| usage.add_uses(function, unit, user));
        }
        usage
    }

    fn add_call(&mut self, function: &Function, unit: &Unit, call: Value, resumes: bool) {
        let facts = unit.call(function, call);
        let mut effects = Effects::empty();
        let is_caught = !resumes && catches_everything(function, unit, call);
        effects.set(Effects::UNWIND, !is_caught && !facts.attributes.contains(Attributes::NO_UNWIND));
        effects.set(Effects::WRITE, facts.memory.intersects(MemoryEffects::WRITE));
        let Some(callee) = function.direct_callee(call).filter(|&callee| super::has_body(unit.module, callee)) else {
            return self.effects |= effects;
        };
        let is_fixed = !facts.matches_callee()
            || function.flags(call).contains(Flags::MUST_TAIL)
            || unit.attributes.contains(Attributes::OPT_NONE);
        let start = self.arguments.len();
        if !is_fixed && unit.module.globals[callee].linkage.is_local() {
            // A callee that promises to touch only its arguments' memory would break that promise by naming it.
            let is_free = |(index, argument)| {
                (function.ty(argument) != Type::PTR || facts.memory.is_all() || function.is_zero(argument))
                    && !facts.argument(index).contains(ParamFlags::BY_VALUE)
            };
            let describe = |(index, argument)| match Constant::of(function, unit.module, argument) {
                _ if !is_free((index, argument)) => Argument::Other,
                Some(constant) => Argument::Constant(constant),
                // Our own `noalias` would not cover a callee that names the memory.
                None if function.opcode(argument) == Opcode::Param
                    && !declared_flags(function, unit, argument).contains(ParamFlags::NO_ALIAS) =>
                {
                    Argument::Param(function.stored(argument).immediate())
                }
                None => Argument::Other,
            };
            self.arguments.extend(function.operands(call).skip(1).enumerate().map(describe));
        }
        let (uses_result, arguments) = (function.use_count(call) > 0, start..self.arguments.len());
        self.calls.push(Call { callee, lets_through: effects, uses_result, is_fixed, arguments });
    }

    fn add_uses(&mut self, function: &Function, unit: &Unit, user: Value) {
        let local = |address| local_global(function, unit, address);
        if !function.opcode(user).is_instruction() {
            let elements = function.elements(user).iter().filter_map(|&element| local(element));
            return self.uses.extend(elements.map(|global| (global, GlobalUse::all())));
        }
        for (index, operand) in function.operands(user).enumerate() {
            if let Some(global) = local(operand) {
                let kind = use_of(function, unit, user, index);
                if !kind.is_empty() && self.uses.last() != Some(&(global, kind)) {
                    self.uses.push((global, kind));
                }
            }
        }
    }
}

/// The local symbol that `address` points into.
fn local_global(function: &Function, unit: &Unit, address: Value) -> Option<Global> {
    let (global, _) = function.as_global(root_of(function, address))?;
    unit.module.globals[global].linkage.is_local().then_some(global)
}

/// What `user` does with the global that its operand `index` points into.
fn use_of(function: &Function, unit: &Unit, user: Value, index: usize) -> GlobalUse {
    use Opcode::*;
    let node = function.stored(user);
    let is_bulk = matches!(node.opcode, Memcpy | Memmove | Memset) && !node.flags.contains(Flags::VOLATILE);
    match node.opcode {
        _ if index == 0 && (is_bulk || (node.opcode == Store && node.is_plain_access())) => {
            let stays = unit.attributes.contains(Attributes::OPT_NONE);
            if stays { GlobalUse::READ | GlobalUse::WRITE } else { GlobalUse::WRITE }
        }
        Load if node.is_plain_access() => GlobalUse::READ,
        _ if is_bulk => GlobalUse::READ,
        ICmp => GlobalUse::READ | GlobalUse::SHARE,
        Offset | Index if !is_derivation(function.opcode(root_of(function, user))) => GlobalUse::DERIVE,
        Call | Invoke if index == 0 => match function.direct_callee(user) {
            Some(callee) if super::has_body(unit.module, callee) => GlobalUse::empty(),
            _ => GlobalUse::all(),
        },
        Call | Invoke
            if !argument_touch(&unit.call(function, user), index - 1).intersects(Touch::WRITE | Touch::ESCAPE) =>
        {
            GlobalUse::READ | GlobalUse::SHARE
        }
        _ => GlobalUse::all(),
    }
}
