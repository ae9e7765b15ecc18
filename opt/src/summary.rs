//! What a finished function tells its callers: its inferred attributes and result, and its body if they may want it.

use hardie_ir::{
    Attributes, Block, Flags, Function, Global, GlobalKind, KnownBits, Linkage, MemoryEffects, Module, Node, Opcode,
    ParamFlags, Signature, Type, Value,
};
use smallvec::SmallVec;

use crate::analysis::bases::{Bases, MAX_ROOTS};
use crate::analysis::touches::{Touch, Touches};
use crate::analysis::values::{declared_flags, is_non_null};
use crate::inline::Inlinable;
use crate::loops::goes_backward;
use crate::reshape::Shape;
use crate::unit::Unit;

const OTHER: MemoryEffects = MemoryEffects::READ_OTHER.union(MemoryEffects::WRITE_OTHER);
const UNTOUCHED: ParamFlags =
    ParamFlags::NO_CAPTURE.union(ParamFlags::NO_OBSERVE).union(ParamFlags::NO_READ).union(ParamFlags::NO_WRITE);
/// How often a function that calls itself is examined under weaker assumptions, before it gets none.
const MAX_ROUNDS: usize = 4;
/// How many values a result is traced to, behind returns, phis and selects.
const MAX_RESULTS: usize = MAX_ROOTS;
/// How many clauses of a landing pad are looked at, for each call that unwinds to it.
const MAX_CLAUSES: usize = 64;

pub struct Summary {
    /// The signature that it is compiled with, with all that could be inferred.
    pub signature: Signature,
    /// How that differs from the declared one.
    pub shape: Option<Shape>,
    pub returned: Option<Returned>,
    /// The least and the greatest result, as unsigned numbers.
    pub bounds: Option<(u64, u64)>,
    /// The body, or why it is never inlined.
    pub inlinable: Result<Inlinable, &'static str>,
}

/// A scalar constant that means the same in every function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Constant {
    Bits(u64),
    Address(Global, i64),
}

impl Constant {
    pub fn of(function: &Function, module: &Module, value: Value) -> Option<Self> {
        match function.as_global(value) {
            Some((global, _)) if matches!(module.globals[global].kind, GlobalKind::Label { .. }) => None,
            Some((global, offset)) => Some(Self::Address(global, offset)),
            None => function.as_bits(value).map(Self::Bits),
        }
    }

    pub fn make(self, function: &mut Function, ty: Type) -> Value {
        match self {
            Self::Bits(bits) => function.constant(ty, bits),
            Self::Address(global, offset) => function.global(global, offset),
        }
    }

    pub fn global(&self) -> Option<Global> {
        if let Self::Address(global, _) = *self { Some(global) } else { None }
    }
}

/// What a function gives whenever it returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Returned {
    Constant(Constant),
    Param(u32),
}

impl Returned {
    pub fn param(self) -> Option<u32> {
        if let Self::Param(position) = self { Some(position) } else { None }
    }

    /// The result of `call`.
    pub fn at(self, function: &mut Function, call: Value) -> Value {
        match self {
            Self::Constant(constant) => constant.make(function, function.ty(call)),
            Self::Param(position) => function.operand(call, position as usize + 1),
        }
    }
}

/// Whether the body of `global` is the one that runs, and may be reasoned about.
///
/// An `*_odr` or `available_externally` body proves nothing: the linker may choose a copy that was optimized otherwise.
pub fn is_exact(module: &Module, global: Global) -> bool {
    !module.is_opaque(global)
        && module.signature(global).is_some_and(|signature| !signature.attributes.contains(Attributes::OPT_NONE))
        && !matches!(
            module.globals[global].linkage,
            Linkage::LinkOnceOdr | Linkage::WeakOdr | Linkage::AvailableExternally
        )
}

fn returns(function: &Function) -> impl Iterator<Item = Value> {
    let ends = function.blocks().map(|block| function.terminator(block));
    ends.filter(|&end| function.opcode(end) == Opcode::Return).flat_map(|end| function.operands(end))
}

/// The constant or the parameter that every return gives.
pub fn returned(function: &Function, unit: &Unit) -> Option<Returned> {
    let mut results = returns(function);
    let only =
        results.next().filter(|&first| results.all(|other| other == first) && is_exact(unit.module, unit.global))?;
    if function.opcode(only) == Opcode::Param && !declared_flags(function, unit, only).contains(ParamFlags::BY_VALUE) {
        return Some(Returned::Param(function.stored(only).immediate()));
    }
    Constant::of(function, unit.module, only).map(Returned::Constant)
}

/// All that the result may be, if that is something and not too much.
fn results(function: &Function) -> Option<SmallVec<[Value; MAX_RESULTS]>> {
    let mut seen: SmallVec<[Value; MAX_RESULTS]> = SmallVec::new();
    let mut pending: SmallVec<[Value; MAX_RESULTS]> = returns(function).collect();
    let is_choice = |value| matches!(function.opcode(value), Opcode::Phi | Opcode::Select);
    while let Some(value) = pending.pop() {
        if !seen.contains(&value) {
            seen.push(value);
            (seen.len() <= MAX_RESULTS).then_some(())?;
            let choices = function.operands(value).skip((function.opcode(value) == Opcode::Select).into());
            pending.extend(choices.filter(|_| is_choice(value)));
        }
    }
    seen.retain(|&mut value| !is_choice(value));
    (!seen.is_empty()).then_some(seen)
}

/// The least and the greatest result of a function that gives an integer.
pub fn result_bounds(function: &Function, unit: &Unit) -> Option<(u64, u64)> {
    let ty = unit.module.context.signature(function.signature).result.ty;
    let is_wanted = ty.is_int() && (2..=64).contains(&ty.bits()) && is_exact(unit.module, unit.global);
    let bounds = |value| match function.opcode(value) {
        Opcode::Call | Opcode::Invoke => unit.result_bounds(function, value),
        _ => Some(KnownBits::of(function, value)).map(|known| (known.ones, known.max(ty.bits()))),
    };
    let widen = |(least, most): (u64, u64), value| bounds(value).map(|own| (least.min(own.0), most.max(own.1)));
    is_wanted
        .then(|| results(function))??
        .into_iter()
        .try_fold((u64::MAX, 0), widen)
        .filter(|(least, most)| least <= most)
}

/// The signature of a compacted function, with the attributes that its body proves.
pub fn infer_signature(function: &Function, unit: &mut Unit) -> Signature {
    let context = &unit.module.context;
    let declared = context.signature(function.signature);
    if !is_exact(unit.module, unit.global) {
        return declared.clone();
    }
    // What holds of the body whenever it holds of the calls to itself is true, by induction over their depth.
    let is_own = |value| {
        matches!(function.opcode(value), Opcode::Call | Opcode::Invoke)
            && function.direct_callee(value) == Some(unit.global)
    };
    if unit.recursive && function.values().any(is_own) {
        let mut assumed = Signature { memory: MemoryEffects::empty(), ..declared.clone() };
        assumed.attributes |= Attributes::NO_UNWIND;
        assumed.params.iter_mut().filter(|param| param.ty == Type::PTR).for_each(|param| param.flags |= UNTOUCHED);
        for _ in 0..MAX_ROUNDS {
            unit.assumed = Some(context.signature(context.intern_signature(&assumed)));
            let found = infer(function, unit);
            unit.assumed = None;
            if !weaken(&mut assumed, &found) {
                return found;
            }
        }
    }
    infer(function, unit)
}

/// Withdraws what `found` does not confirm, and says whether there was any.
fn weaken(assumed: &mut Signature, found: &Signature) -> bool {
    let old = assumed.clone();
    assumed.attributes &= found.attributes;
    assumed.memory |= found.memory;
    assumed.params.iter_mut().zip(&found.params).for_each(|(own, found)| own.flags &= found.flags);
    *assumed != old
}

fn infer(function: &Function, unit: &Unit) -> Signature {
    let mut signature = unit.module.context.signature(function.signature).clone();
    let touches = Touches::new(function, unit);
    let (attributes, memory) = infer_behavior(function, unit);
    signature.attributes |= attributes;
    let mut memory = memory | accessed_memory(function, unit, &touches);
    // A callee that finds an escaped argument in memory counts it as other memory, but to our callers it is an argument.
    if function.params().iter().any(|&param| touches.of(param).contains(Touch::ESCAPE)) {
        for kind in [MemoryEffects::READ, MemoryEffects::WRITE] {
            memory |= if memory.intersects(kind & OTHER) { kind } else { MemoryEffects::empty() };
        }
    }
    signature.memory &= memory;
    if signature.attributes.contains(Attributes::MUST_PROGRESS) && !signature.memory.intersects(MemoryEffects::WRITE) {
        signature.attributes.set(Attributes::WILL_RETURN, !attributes.contains(Attributes::NO_RETURN));
    }
    for (param, &value) in signature.params.iter_mut().zip(function.params()) {
        let touch = touches.of(value);
        if param.ty == Type::PTR && !touch.contains(Touch::ESCAPE) {
            param.flags |= ParamFlags::NO_CAPTURE;
            param.flags |= if touch.contains(Touch::OBSERVE) { ParamFlags::empty() } else { ParamFlags::NO_OBSERVE };
            param.flags |= if touch.contains(Touch::WRITE) { ParamFlags::empty() } else { ParamFlags::NO_WRITE };
            param.flags |= if touch.contains(Touch::READ) { ParamFlags::empty() } else { ParamFlags::NO_READ };
        }
    }
    signature.result.flags |= infer_result(function, unit, signature.result.ty);
    signature
}

fn infer_result(function: &Function, unit: &Unit, ty: Type) -> ParamFlags {
    let mut flags = ParamFlags::empty();
    let Some(mut results) = (ty == Type::PTR).then(|| results(function)).flatten() else { return flags };
    flags.set(ParamFlags::NON_NULL, results.iter().all(|&result| is_non_null(function, unit, result)));
    results.retain(|&mut result| !function.is_zero(result));
    let is_fresh = |&result: &Value| {
        function.opcode(result).is_instruction()
            && declared_flags(function, unit, result).contains(ParamFlags::NO_ALIAS)
    };
    if !results.is_empty() && results.iter().all(is_fresh) {
        let order: Vec<Block> = function.block_ids().collect();
        let bases = Bases::new(function, &order, &results);
        flags.set(ParamFlags::NO_ALIAS, bases.is_some_and(|bases| bases.escaped(function, unit) == 0));
    }
    flags
}

/// Whether `call` is an `Invoke` whose landing pad is known to stop every exception.
pub fn catches_everything(function: &Function, unit: &Unit, call: Value) -> bool {
    // A null pointer catches everything, and an empty filter lets nothing pass.
    let catches_all = |clause| match function.ty(clause) {
        Type::PTR => function.is_zero(clause),
        filter => unit.module.context.store_size(filter) == 0,
    };
    function.opcode(call) == Opcode::Invoke
        && function
            .body(function.successors(function.block_of(call))[1].block)
            .take(1)
            .flat_map(|pad| function.operands(pad).take(MAX_CLAUSES))
            .any(catches_all)
}

/// How the function ends, and the memory that it touches other than through the pointers in its own body.
fn infer_behavior(function: &Function, unit: &Unit) -> (Attributes, MemoryEffects) {
    let mut attributes = Attributes::NO_UNWIND | Attributes::NO_RETURN | Attributes::WILL_RETURN;
    let mut memory = MemoryEffects::empty();
    attributes.set(Attributes::WILL_RETURN, !function.blocks().any(|block| goes_backward(function, block)));
    let is_usual = |node: &Node| matches!(node.opcode, Opcode::Load | Opcode::Store) & node.is_plain_access();
    for instruction in
        function.values_where(|_, node| node.opcode.is_instruction() & !node.opcode.is_pure() & !is_usual(node))
    {
        let node = function.stored(instruction);
        match node.opcode {
            Opcode::Return => attributes -= Attributes::NO_RETURN,
            Opcode::Resume => attributes -= Attributes::NO_UNWIND,
            Opcode::Call | Opcode::Invoke => {
                let call = unit.call(function, instruction);
                let caught = if catches_everything(function, unit, instruction) {
                    Attributes::NO_UNWIND
                } else {
                    Attributes::empty()
                };
                attributes &= call.attributes | caught | Attributes::NO_RETURN;
                memory |= call.memory & OTHER;
                // It hands on arguments that no value here stands for.
                if node.flags.contains(Flags::MUST_TAIL)
                    && unit.module.context.signature(node.signature()).variadic.is_some()
                {
                    memory = MemoryEffects::all();
                }
            }
            Opcode::Memcpy | Opcode::Memmove | Opcode::Memset if !node.flags.contains(Flags::VOLATILE) => {}
            Opcode::LifetimeStart | Opcode::LifetimeEnd => {}
            opcode if opcode.may_read() || opcode.may_write() => {
                attributes -= Attributes::WILL_RETURN;
                memory = MemoryEffects::all();
            }
            _ => {}
        }
    }
    (attributes, memory)
}

fn accessed_memory(function: &Function, unit: &Unit, touches: &Touches) -> MemoryEffects {
    let arguments = MemoryEffects::READ_ARGUMENTS | MemoryEffects::WRITE_ARGUMENTS;
    let is_constant = |global: Global| unit.module.globals[global].variable().is_some_and(|variable| variable.constant);
    let mut memory = MemoryEffects::empty();
    for root in function.values_where(|value, _| touches.of(value).intersects(Touch::READ | Touch::WRITE)) {
        let mut kinds = MemoryEffects::empty();
        kinds.set(MemoryEffects::READ, touches.of(root).contains(Touch::READ));
        kinds.set(MemoryEffects::WRITE, touches.of(root).contains(Touch::WRITE));
        memory |= match function.opcode(root) {
            Opcode::Slot => MemoryEffects::empty(),
            Opcode::Param => kinds & arguments,
            Opcode::Global if is_constant(function.stored(root).global()) => kinds - MemoryEffects::READ - arguments,
            Opcode::Global => kinds - arguments,
            _ => kinds,
        };
    }
    memory
}
