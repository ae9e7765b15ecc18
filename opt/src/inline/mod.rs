//! Replaces calls by the bodies of their callees.
//!
//! Callees are optimized first, so a decision sees their real size. A body is copied only if it is small, or if this is
//! its only call and it has not already absorbed a long chain of callees. Both bound the work per call, so a tree or a
//! chain of calls takes linear time.

mod cost;
mod simulate;
mod splice;
mod unwind;

use hardie_ir::{Attributes, Block, Flags, Function, Global, Module, Opcode, Signature, Value};

pub use cost::{LIKELY_INLINED_SIZE, size, will_vanish};

use crate::unit::Unit;
use cost::{Budget, Verdict};
use splice::Splicer;

/// A function stops taking in even `alwaysinline` callees at this many values, or this many levels deep.
const MAX_MANDATORY_VALUES: usize = 1 << 20;
const MAX_MANDATORY_DEPTH: usize = 256;

/// A constant with more addresses is not taken for a table of virtual functions.
const MAX_TABLE_ENTRIES: usize = 32;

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
    /// The functions that it may still call and was allowed to know.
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
    /// Gives the body back, with the reason, if no caller could or would inline it.
    pub fn new(
        body: Function,
        unit: &Unit,
        only_caller: Option<Global>,
    ) -> Result<Self, (Box<Function>, &'static str)> {
        let size = size(&body);
        if let Err(reason) = check_declaration(unit, cost::may_pay(size, only_caller.is_some())) {
            return Err((Box::new(body), reason));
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
        match inlinable.survey(unit) {
            Ok(()) => Ok(inlinable),
            Err(reason) => Err((Box::new(inlinable.body), reason)),
        }
    }

    /// Notes what the body holds, and fails if some of it cannot work in another frame.
    fn survey(&mut self, unit: &Unit) -> Result<(), &'static str> {
        let body = &self.body;
        for value in body.values_where(|_, node| {
            (node.opcode == Opcode::Global)
                | (node.opcode.may_read() & (node.opcode != Opcode::Load))
                | matches!(node.opcode, Opcode::IndirectBranch | Opcode::Resume)
        }) {
            match body.opcode(value) {
                Opcode::VaStart => return Err("it uses `va_start`"),
                Opcode::IndirectBranch => return Err(HAS_LABELS),
                Opcode::Global => {
                    let callees = possible_callees(unit.module, body.stored(value).global());
                    self.visible.extend(callees.filter(|callee| unit.visible.binary_search(callee).is_ok()));
                }
                Opcode::LandingPad | Opcode::Resume => self.has_landing_pads = true,
                Opcode::DynamicAlloca => self.has_dynamic_allocas = true,
                Opcode::FrameAddress | Opcode::ReturnAddress => self.is_frame_bound = true,
                Opcode::Call | Opcode::Invoke => {
                    let (callee, attributes) = (body.direct_callee(value), unit.call(body, value).attributes);
                    let (context, must_tail) = (&unit.module.context, body.flags(value).contains(Flags::MUST_TAIL));
                    let signature = context.signature(body.stored(value).signature());
                    require(callee != Some(self.global), "it calls itself")?;
                    require(!must_tail || signature.variadic.is_none(), "it passes on variadic arguments")?;
                    require(!attributes.contains(Attributes::RETURNS_TWICE), "it calls a function that returns twice")?;
                    require(!attributes.contains(Attributes::NO_DUPLICATE), "it has a call that must not be copied")?;
                    self.has_must_tail |= must_tail;
                    self.is_frame_bound |= must_tail;
                    let mut parts = signature.params.iter().chain([&signature.result]);
                    self.passes_wide_vectors |= parts.any(|part| context.store_size(part.ty) > 16 && !part.ty.is_int());
                }
                _ => {}
            }
        }
        Ok(())
    }
}

const HAS_LABELS: &str = "it takes the address of a label";

fn require(condition: bool, reason: &'static str) -> Result<(), &'static str> {
    if condition { Ok(()) } else { Err(reason) }
}

fn check_declaration(unit: &Unit, may_pay: bool) -> Result<(), &'static str> {
    let insists = unit.attributes & (Attributes::ALWAYS_INLINE | Attributes::NAKED) == Attributes::ALWAYS_INLINE;
    require(insists || !unit.attributes.intersects(Attributes::NO_INLINE | Attributes::OPT_NONE), "it is `noinline`")?;
    require(insists || !unit.module.is_opaque(unit.global), "it is `naked`, or may be replaced at link time")?;
    require(unit.module.globals[unit.global].function().is_none_or(|info| info.labels.is_empty()), HAS_LABELS)?;
    require(insists || may_pay, "it is too large")
}

/// What a body that names `global` may turn out to call: the global itself, or the entries of a small constant table.
pub fn possible_callees(module: &Module, global: Global) -> impl Iterator<Item = Global> {
    let table = crate::fold::memory::constant_contents(module, global).map(|(contents, _)| &contents.relocations);
    let entries = table.filter(|entries| entries.len() <= MAX_TABLE_ENTRIES).into_iter().flatten();
    entries.map(|entry| entry.target).chain([global])
}

/// The callee of `call`, if inlining it there would be correct.
fn candidate<'a>(function: &Function, unit: &Unit<'a>, call: Value) -> Result<&'a Inlinable, &'static str> {
    let global = function.direct_callee(call).ok_or("the call is indirect")?;
    require(global != unit.global, "it calls itself")?;
    let summary = unit.summary(global).ok_or("it is optimized after this caller, as they may call each other")?;
    let callee = summary.inlinable.as_ref().map_err(|&reason| reason)?;
    let [inner, outer] = [global, unit.global].map(|own| unit.module.globals[own].function().expect("it has a body"));
    let site = unit.module.context.signature(function.stored(call).signature());
    let attributes = summary.signature.attributes;
    let insists = attributes.contains(Attributes::ALWAYS_INLINE);
    require(!site.attributes.contains(Attributes::NO_INLINE), "the call is `noinline`")?;
    let must_tail = function.flags(call).contains(Flags::MUST_TAIL);
    require(!must_tail || (insists && !callee.has_must_tail), "the call is `musttail`")?;
    require(outer.features.includes(inner.features), "it needs CPU features that the caller lacks")?;
    require(
        !callee.passes_wide_vectors || outer.features == inner.features || insists,
        "it passes vectors that the caller's CPU features would put in other registers",
    )?;
    require(insists || unit.attributes.contains(attributes & INHERITED), "the caller lacks one of its attributes")?;
    let differs = (unit.attributes ^ attributes).contains(Attributes::NO_COVERAGE);
    require(insists || !differs, "only one of the two is `nosanitize_coverage`")?;
    require(stays_protected(callee, attributes, unit.attributes), "the caller has a weaker stack protector")?;
    require(!callee.has_landing_pads || inner.personality == outer.personality, "it has another personality")?;
    require(site.passes_like(&summary.signature), "the call does not match its signature")?;
    Ok(callee)
}

/// Whether the objects of `callee` lose no stack protector in a caller with these attributes, unless it insists.
fn stays_protected(callee: &Inlinable, own: Attributes, caller: Attributes) -> bool {
    caller.contains(own & Attributes::PROTECT_ALWAYS)
        || own.contains(Attributes::ALWAYS_INLINE)
        || (callee.frame == 0 && !own.contains(Attributes::PROTECT_ALWAYS))
}

fn calls(function: &Function) -> impl Iterator<Item = Value> {
    function.values_with([Opcode::Call, Opcode::Invoke])
}

/// Whether a value is a constant or an address in a slot. Only such an argument makes a callee cheaper.
fn is_known(function: &Function, value: Value) -> bool {
    function.opcode(value).is_constant() || simulate::is_local(function, value)
}

/// The callee of a direct call is one of them.
fn known_operands(function: &Function, call: Value) -> u32 {
    function.operands(call).filter(|&operand| is_known(function, operand)).count() as u32
}

/// Inlines the calls that are worth it. A second run weighs a call again only if more of its operands are known.
pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let (mut budget, mut weighed, mut sites) = (Budget::new(unit), Vec::new(), Vec::new());
    let mut earlier = unit.weighed_calls.iter().peekable();
    for call in calls(function) {
        while earlier.next_if(|(own, _)| *own < call).is_some() {}
        let known = known_operands(function, call);
        if earlier.peek().is_none_or(|&&(own, before)| own != call || before < known)
            && let Ok(callee) = candidate(function, unit, call)
            && let Some(verdict) = Some(budget.judge(function, unit, call, callee)).filter(Verdict::is_favorable)
        {
            unit.remark(function, call, || format!("{} {verdict}", unit.name(callee.global)));
            sites.push((call, callee));
        } else {
            weighed.push((call, known));
        }
    }
    if !sites.is_empty() {
        inline_all(function, unit, &sites, |_, call, known| weighed.push((call, known)));
        weighed.sort_unstable();
    }
    unit.weighed_calls = weighed;
    clean_up(function, !sites.is_empty())
}

/// Remarks on each call of a defined function that is left once inlining is over.
pub fn explain(function: &Function, unit: &Unit) {
    let mut budget = Budget::new(unit);
    for call in calls(function) {
        let is_defined = |&global: &Global| unit.module.globals[global].function().is_some_and(|info| info.defined);
        let Some(global) = function.direct_callee(call).filter(is_defined) else { continue };
        let verdict = candidate(function, unit, call)
            .map_or_else(Verdict::Refused, |callee| budget.judge(function, unit, call, callee));
        let late = Verdict::Refused("it was not yet worth it when it was weighed");
        let verdict = if verdict.is_favorable() { late } else { verdict };
        unit.remark(function, call, || format!("{} {verdict}", unit.name(global)));
    }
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
            let Ok(callee) = candidate(function, unit, call) else { continue };
            let mut ancestors = std::iter::successors(origin, |&entry| history[entry].1);
            if unit.call(function, call).attributes.contains(Attributes::ALWAYS_INLINE)
                && ancestors.all(|entry| history[entry].0 != callee.global)
                && let Some(left) = room.checked_sub(callee.body.value_count())
            {
                room = left;
                unit.remark(function, call, || {
                    format!("{} is inlined: it is `alwaysinline`", unit.name(callee.global))
                });
                history.push((callee.global, origin));
                sites.push((call, callee));
            }
        }
        if sites.is_empty() {
            break;
        }
        inline_all(function, unit, &sites, |site, call, _| pending.push((call, Some(first + site))));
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

/// Inlines `sites`, which are sorted by call. Tells `exposed` of each copied call, with the position of its site and the
/// number of operands that the callee knew.
fn inline_all(
    function: &mut Function,
    unit: &mut Unit,
    sites: &[(Value, &Inlinable)],
    mut exposed: impl FnMut(usize, Value, u32),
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
                let copies = splicer.copied_calls.drain(..).zip(splicer.known_operands.drain(..));
                copies.for_each(|(call, known)| exposed(site, call, known));
            } else if !opcode.is_terminator() {
                function.append(block, instruction);
            }
        }
    }
    unit.settled.blocks.append(&mut splicer.settled_blocks);
    unit.settled.values = function.value_count();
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
