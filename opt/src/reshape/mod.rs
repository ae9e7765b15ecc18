//! Gives a local function a better signature: without unused parameters and results, and with values in place of
//! pointers that are only read.
//!
//! ```text
//! f(p, unused) { return p->a + p->b }    =>    f(a, b) { return a + b }
//! ```
//!
//! The function decides once it is optimized, and publishes its [`Shape`]. Each caller [adapts](adapt_calls) before it
//! does anything else, so only a function whose callers all wait for it can be reshaped.

mod parts;

use hardie_ir::{
    Attributes, Builder, Convention, Flags, Function, MemoryEffects, Opcode, Signature, SignatureId, Type, Value,
};
use smallvec::SmallVec;

use crate::summary::{Returned, returned};
use crate::unit::Unit;
use crate::{dce, edit};
use parts::Part;

/// What becomes of one of the original parameters.
#[derive(Clone)]
pub enum Passing {
    Kept,
    /// The caller loads these parts and passes them. An unused parameter has none.
    Parts(Vec<Part>),
}

/// How calls of the original signature become calls of the new one.
#[derive(Clone)]
pub struct Shape {
    pub signature: SignatureId,
    params: Vec<Passing>,
    /// What stands for the result, if that is no longer returned and some caller uses it.
    result: Option<Returned>,
}

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let Some(callers) = unit.callers.filter(|callers| callers.all_wait && unit.shape.is_none()) else { return false };
    let old = unit.module.context.signature(function.signature);
    let insists = |value| function.opcode(value) == Opcode::Call && function.flags(value).contains(Flags::MUST_TAIL);
    if !matches!(old.convention, Convention::C | Convention::Fast) || function.values().any(insists) {
        return false;
    }
    let result = returned(function, unit).filter(|_| callers.use_result);
    let drops_result = old.result.ty != Type::VOID && (result.is_some() || !callers.use_result);
    if drops_result {
        return_nothing(function);
        dce::run(function, unit);
    }
    let plan = parts::plan(function, unit, result.and_then(Returned::param));
    if !drops_result && plan.passings.iter().all(|passing| matches!(passing, Passing::Kept)) {
        return false;
    }
    let mut shape = Shape { signature: function.signature, params: plan.passings, result };
    shape.signature = unit.module.context.intern_signature(&shape.apply(old, drops_result));
    let is_recursive = |function: &Function, call| function.direct_callee(call) == Some(unit.global);
    rewrite_calls(function, unit, is_recursive, |builder, call| shape.adapt(builder, unit, call));
    shape.rebuild_params(function, &plan.loads);
    (function.signature, function.source.is_reshaped) = (shape.signature, true);
    unit.shape = Some(shape);
    true
}

fn return_nothing(function: &mut Function) {
    for value in function.values() {
        if function.opcode(value) == Opcode::Return {
            let node = function.list_node(Opcode::Return, &[]);
            function.set_node(value, node);
        }
    }
}

/// Rewrites the calls of reshaped functions in a body that has had nothing inlined. Says whether there were any.
pub fn adapt_calls(function: &mut Function, unit: &Unit) -> bool {
    let shape_of = |global| unit.summary(global)?.shape.as_ref();
    let shape = |function: &Function, call| shape_of(function.direct_callee(call)?);
    let plan = |builder: &mut Builder, call| shape(builder, call).expect("it was chosen").adapt(builder, unit, call);
    unit.visible.iter().any(|&global| shape_of(global).is_some())
        && rewrite_calls(function, unit, |function, call| shape(function, call).is_some(), plan)
}

impl Shape {
    /// The new form of the function's signature, or of a call's.
    fn apply(&self, old: &Signature, drops_result: bool) -> Signature {
        let mut new = Signature { params: SmallVec::new(), ..old.clone() };
        for (&param, passing) in old.params.iter().zip(&self.params) {
            match passing {
                Passing::Kept => new.params.push(param),
                Passing::Parts(parts) => new.params.extend(parts.iter().map(Part::param)),
            }
        }
        // What the body reached through a pointer that it loaded is now the memory of an argument.
        let adds_pointer = |passing: &Passing| matches!(passing, Passing::Parts(parts) if parts.iter().any(|part| part.ty == Type::PTR));
        if self.params.iter().any(adds_pointer) {
            for (other, own) in [
                (MemoryEffects::READ_OTHER, MemoryEffects::READ_ARGUMENTS),
                (MemoryEffects::WRITE_OTHER, MemoryEffects::WRITE_ARGUMENTS),
            ] {
                new.memory |= if old.memory.intersects(other) { own } else { MemoryEffects::empty() };
            }
        }
        new.result = if drops_result { Type::VOID.into() } else { old.result };
        new
    }

    fn adapt(&self, builder: &mut Builder, unit: &Unit, call: Value) -> NewCall {
        let context = &unit.module.context;
        let drops_result = context.signature(self.signature).result.ty == Type::VOID;
        let signature = self.apply(context.signature(builder.stored(call).signature()), drops_result);
        let (mut arguments, is_typed) = (SmallVec::new(), !signature.attributes.contains(Attributes::UNTYPED));
        for (index, passing) in self.params.iter().enumerate() {
            let argument = builder.operand(call, index + 1);
            match passing {
                Passing::Kept => arguments.push(argument),
                Passing::Parts(parts) => {
                    arguments.extend(parts.iter().map(|part| part.load(builder, argument, is_typed)))
                }
            }
        }
        let result = self.result.map(|returned| returned.at(builder, call));
        NewCall { signature: context.intern_signature(&signature), arguments, result }
    }

    /// `loads` holds each load that a new parameter replaces, with the positions of its old parameter and of its part.
    fn rebuild_params(&self, function: &mut Function, loads: &[(Value, usize, usize)]) {
        let (old, mut starts, old_count) = (function.take_params(), Vec::new(), function.value_count());
        for (&param, passing) in old.iter().zip(&self.params) {
            starts.push(function.params().len());
            match passing {
                Passing::Kept => {
                    let new = function.add_param(function.ty(param));
                    function.replace(param, new);
                }
                Passing::Parts(parts) => parts.iter().for_each(|part| _ = function.add_param(part.ty)),
            }
        }
        for &(load, position, part) in loads {
            function.replace(load, function.params()[starts[position] + part]);
        }
        let is_dropped = |function: &Function, value: Value| {
            function.opcode(value) == Opcode::Param && (value.0 as usize) < old_count
        };
        for value in function.values() {
            if function.opcode(value) == Opcode::Offset && is_dropped(function, function.operand(value, 0)) {
                function.remove(value);
            }
        }
        for &param in &old {
            if !function.is_gone(param) {
                function.remove(param);
            }
        }
    }
}

/// What replaces a call.
pub struct NewCall {
    pub signature: SignatureId,
    pub arguments: SmallVec<[Value; 8]>,
    /// What the users of the old call get, if not the new call's result.
    pub result: Option<Value>,
}

/// Replaces each chosen `Call` or `Invoke` by another of the same callee. `plan` may add instructions before it.
pub fn rewrite_calls(
    function: &mut Function,
    unit: &Unit,
    is_chosen: impl Fn(&Function, Value) -> bool,
    mut plan: impl FnMut(&mut Builder, Value) -> NewCall,
) -> bool {
    let mut make = |builder: &mut Builder, old: Value| {
        let NewCall { signature, arguments, result } = plan(builder, old);
        let (opcode, flags, callee) = (builder.opcode(old), builder.flags(old), builder.operand(old, 0));
        let node = builder.call_node(opcode, signature, callee, &arguments).with_flags(flags);
        let (ty, block, location) =
            (unit.module.context.signature(signature).result.ty, builder.block, builder.location);
        let new = builder.create(node, ty);
        builder.set_location(new, location);
        if opcode == Opcode::Invoke {
            builder.take_terminator(block);
            builder.set_terminator(block, new);
        } else {
            builder.append(block, new);
        }
        result.or((ty != Type::VOID).then_some(new))
    };
    let is_call = |function: &Function, value, opcode| function.opcode(value) == opcode && is_chosen(function, value);
    let invokes: Vec<Value> = function.values().filter(|&value| is_call(function, value, Opcode::Invoke)).collect();
    for &invoke in &invokes {
        let builder = &mut Builder::new(function, function.block_of(invoke));
        builder.location = builder.location(invoke);
        match make(builder, invoke) {
            Some(result) => builder.replace(invoke, result),
            None => builder.remove(invoke),
        }
    }
    edit::expand(function, |function, value| is_call(function, value, Opcode::Call), make) || !invokes.is_empty()
}
