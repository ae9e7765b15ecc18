//! Replaces calls by the bodies of their callees.
//!
//! Callees are optimized first, so a decision sees their real size. A body is copied only if it is small, or if this is
//! its only call and it has not already absorbed a long chain of callees. Both bound the work per call, so a tree or a
//! chain of calls takes linear time.

mod cost;
mod splice;
mod unwind;

use hardie_ir::{Attributes, Block, Flags, Function, Global, Opcode, Signature, Value};

pub use cost::{LIKELY_INLINED_SIZE, size};

use crate::unit::Unit;
use cost::Budget;
use splice::Splicer;

/// A function stops taking in even `alwaysinline` callees at this many values, or this many levels deep.
const MAX_MANDATORY_VALUES: usize = 1 << 20;
const MAX_MANDATORY_DEPTH: usize = 256;

/// A caller must have these if its callee does. It takes them on for the sake of an `alwaysinline` callee.
pub const INHERITED: Attributes = Attributes::NULL_POINTER_IS_VALID
    .union(Attributes::NO_BUILTINS_INSIDE)
    .union(Attributes::PROBE_STACK)
    .union(Attributes::NO_JUMP_TABLES);

/// A finished body that may be copied into callers.
pub struct Inlinable {
    /// Compacted, with its blocks in reverse postorder.
    pub body: Function,
    global: Global,
    only_caller: Option<Global>,
    size: u32,
    /// The bytes of its slots.
    frame: u64,
    height: u32,
    /// The functions that it still calls and was allowed to know.
    visible: Vec<Global>,
    /// The alias scopes that it names.
    scopes: u64,
    has_landing_pads: bool,
    has_dynamic_allocas: bool,
    /// Whether it looks at its own frame or insists on reusing it, so that only `alwaysinline` justifies inlining.
    is_frame_bound: bool,
    has_must_tail: bool,
    /// Whether it passes a vector whose registers depend on the CPU features of the function that holds the call.
    passes_wide_vectors: bool,
}

impl Inlinable {
    /// Gives the body back if no caller could or would inline it.
    pub fn new(body: Function, unit: &Unit, only_caller: Option<Global>) -> Result<Self, Box<Function>> {
        let size = size(&body);
        let is_wanted = unit.attributes.contains(Attributes::ALWAYS_INLINE)
            || (cost::may_pay(size, only_caller.is_some())
                && !unit.attributes.intersects(Attributes::NO_INLINE | Attributes::OPT_NONE));
        let has_labels = unit.module.globals[unit.global].function().is_some_and(|info| !info.labels.is_empty());
        let insists = unit.attributes & (Attributes::ALWAYS_INLINE | Attributes::NAKED) == Attributes::ALWAYS_INLINE;
        if !is_wanted || has_labels || (unit.module.is_opaque(unit.global) && !insists) {
            return Err(Box::new(body));
        }
        let mut inlinable = Self {
            global: unit.global,
            only_caller,
            size,
            frame: cost::frame_size(&body),
            height: unit.height,
            visible: Vec::new(),
            scopes: crate::scopes::named(&body, &unit.module.context),
            has_landing_pads: false,
            has_dynamic_allocas: false,
            is_frame_bound: false,
            has_must_tail: false,
            passes_wide_vectors: false,
            body,
        };
        if inlinable.survey(unit) { Ok(inlinable) } else { Err(Box::new(inlinable.body)) }
    }

    /// Notes what the body holds, and says whether all of it can work in another frame.
    fn survey(&mut self, unit: &Unit) -> bool {
        let body = &self.body;
        for value in body.values() {
            match body.opcode(value) {
                Opcode::VaStart | Opcode::IndirectBranch => return false,
                Opcode::LandingPad => self.has_landing_pads = true,
                Opcode::DynamicAlloca => self.has_dynamic_allocas = true,
                Opcode::FrameAddress | Opcode::ReturnAddress => self.is_frame_bound = true,
                Opcode::Call | Opcode::Invoke => {
                    let (callee, attributes) = (body.direct_callee(value), unit.call(body, value).attributes);
                    let (context, must_tail) = (&unit.module.context, body.flags(value).contains(Flags::MUST_TAIL));
                    let signature = context.signature(body.stored(value).signature());
                    if callee == Some(self.global)
                        || (must_tail && signature.variadic.is_some())
                        || attributes.intersects(Attributes::RETURNS_TWICE | Attributes::NO_DUPLICATE)
                    {
                        return false;
                    }
                    self.has_must_tail |= must_tail;
                    self.is_frame_bound |= must_tail;
                    let mut parts = signature.params.iter().chain([&signature.result]);
                    self.passes_wide_vectors |= parts.any(|part| context.store_size(part.ty) > 16 && !part.ty.is_int());
                    self.visible.extend(callee.filter(|callee| unit.visible.binary_search(callee).is_ok()));
                }
                _ => {}
            }
        }
        true
    }
}

/// The callee of `call`, if inlining it there would be correct.
fn candidate<'a>(function: &Function, unit: &Unit<'a>, call: Value) -> Option<&'a Inlinable> {
    let summary = unit.summary(function.direct_callee(call)?)?;
    let callee = summary.inlinable.as_ref()?;
    let (inner, outer) = (unit.module.globals[callee.global].function()?, unit.module.globals[unit.global].function()?);
    let site = unit.module.context.signature(function.stored(call).signature());
    let insists = summary.signature.attributes.contains(Attributes::ALWAYS_INLINE);
    let is_correct = callee.global != unit.global
        && !site.attributes.contains(Attributes::NO_INLINE)
        && (!function.flags(call).contains(Flags::MUST_TAIL) || (insists && !callee.has_must_tail))
        && outer.features.includes(inner.features)
        && (!callee.passes_wide_vectors || outer.features == inner.features || insists)
        && (insists || unit.attributes.contains(summary.signature.attributes & INHERITED))
        && stays_protected(callee, summary.signature.attributes, unit.attributes)
        && (!callee.has_landing_pads || inner.personality == outer.personality)
        && unit.call(function, call).matches_callee();
    is_correct.then_some(callee)
}

/// Whether the objects of `callee` lose no stack protector in a caller with these attributes, unless it insists.
fn stays_protected(callee: &Inlinable, own: Attributes, caller: Attributes) -> bool {
    caller.contains(own & Attributes::PROTECT_ALWAYS)
        || own.contains(Attributes::ALWAYS_INLINE)
        || (callee.frame == 0 && !own.contains(Attributes::PROTECT_ALWAYS))
}

fn calls(function: &Function) -> impl Iterator<Item = Value> {
    function.values().filter(|&value| matches!(function.opcode(value), Opcode::Call | Opcode::Invoke))
}

/// Inlines the calls that are worth it.
pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let mut sites: Vec<_> = calls(function).filter_map(|call| Some((call, candidate(function, unit, call)?))).collect();
    if sites.is_empty() {
        return false;
    }
    let mut budget = Budget::new(function, unit);
    sites.retain(|&(call, callee)| {
        let admitted = budget.admits(function, unit, call, callee);
        let verdict = if admitted { "is inlined" } else { "is not inlined: it costs too much" };
        unit.remark(function, call, || format!("{} {verdict}", unit.name(callee.global)));
        admitted
    });
    inline_all(function, unit, &sites, |_, _| {});
    clean_up(function, !sites.is_empty())
}

/// Inlines the calls of `alwaysinline` functions, and those that this brings in, except around a cycle.
pub fn run_mandatory(function: &mut Function, unit: &mut Unit) -> bool {
    // Each inlined callee, with the entry for the callee that its call came from.
    let mut history: Vec<(Global, Option<usize>)> = Vec::new();
    let mut pending: Vec<(Value, Option<usize>)> = calls(function).map(|call| (call, None)).collect();
    let mut room = MAX_MANDATORY_VALUES;
    for _ in 0..MAX_MANDATORY_DEPTH {
        let (first, mut sites) = (history.len(), Vec::new());
        for (call, origin) in pending.drain(..) {
            let Some(callee) = candidate(function, unit, call) else { continue };
            let mut ancestors = std::iter::successors(origin, |&entry| history[entry].1);
            if unit.call(function, call).attributes.contains(Attributes::ALWAYS_INLINE)
                && ancestors.all(|entry| history[entry].0 != callee.global)
                && let Some(left) = room.checked_sub(callee.body.value_count())
            {
                room = left;
                history.push((callee.global, origin));
                sites.push((call, callee));
            }
        }
        if sites.is_empty() {
            break;
        }
        inline_all(function, unit, &sites, |site, call| pending.push((call, Some(first + site))));
        pending.sort_unstable();
    }
    clean_up(function, !history.is_empty())
}

/// A callee that never returns, or never unwinds, leaves blocks that nothing reaches.
fn clean_up(function: &mut Function, changed: bool) -> bool {
    if changed {
        function.remove_unreachable_blocks();
    }
    changed
}

/// Inlines `sites`, which are sorted by call. Tells `exposed` of each copied call, with the position of its site.
fn inline_all(
    function: &mut Function,
    unit: &mut Unit,
    sites: &[(Value, &Inlinable)],
    mut exposed: impl FnMut(usize, Value),
) {
    let mut splicer = Splicer::default();
    splicer.prepare_pads(function, sites);
    let mut blocks: Vec<Block> = sites.iter().map(|&(call, _)| function.block_of(call)).collect();
    blocks.sort_unstable();
    blocks.dedup();
    let bodies = sites.iter().map(|(_, callee)| &callee.body);
    function.reserve(bodies.clone().map(Function::value_count).sum(), bodies.map(|body| body.block_count() - 1).sum());
    let mut instructions = Vec::new();
    for mut block in blocks {
        function.take_body(block, &mut instructions);
        instructions.push(function.terminator(block));
        for &instruction in &instructions {
            let opcode = function.opcode(instruction);
            if matches!(opcode, Opcode::Call | Opcode::Invoke)
                && let Ok(site) = sites.binary_search_by_key(&instruction, |&(call, _)| call)
            {
                block = splicer.splice(function, unit, block, instruction, sites[site].1);
                splicer.copied_calls.drain(..).for_each(|call| exposed(site, call));
            } else if !opcode.is_terminator() {
                function.append(block, instruction);
            }
        }
    }
    inherit(function, unit, sites);
    for (_, callee) in sites {
        unit.height = unit.height.max(callee.height + 1);
        unit.visible.extend(&callee.visible);
    }
    unit.visible.sort_unstable();
    unit.visible.dedup();
}

/// Makes the caller's attributes true of the bodies that it has taken in.
fn inherit(function: &mut Function, unit: &mut Unit, sites: &[(Value, &Inlinable)]) {
    let context = &unit.module.context;
    let own = context.signature(function.signature);
    let mut attributes = own.attributes;
    for callee in sites.iter().filter_map(|(_, callee)| unit.summary(callee.global)) {
        let theirs = callee.signature.attributes;
        attributes |= theirs & INHERITED;
        if !theirs.intersects(Attributes::MUST_PROGRESS | Attributes::WILL_RETURN) {
            attributes -= Attributes::MUST_PROGRESS;
        }
    }
    if attributes != own.attributes {
        function.signature = context.intern_signature(&Signature { attributes, ..own.clone() });
        unit.attributes |= attributes & INHERITED;
    }
}
